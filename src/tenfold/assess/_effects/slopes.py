"""A column's average slope, by central differences: (f(x + h) − f(x − h)) / 2h in each row."""

import numpy as np

from tenfold.arrays import EPSILON, Array, Vector
from tenfold.assess._effects.population import Effect, Population, with_values
from tenfold.data.formula.design import FormulaBlueprint
from tenfold.data.formula.factors import NumericFactor
from tenfold.errors import plural, quote
from tenfold.findings import notify

_SECONDS_A_DAY = 86_400
# A transform counts as straight over a step if it bends by less than this share of its size.
_MOST_BEND = 1e-8
_MOST_SHORTENINGS = 40


def average_slope(population: Population, column: int) -> Effect:
    """Over the rows that have a value. A date's slope is per day."""
    rows, name = population.rows, population.rows.schema.names[column]
    known, nothing = ~np.isnan(rows.values[:, column]), population.take(slice(1))
    if not known.any():
        notify("no_slope", f"{quote(name)} has only gaps in these rows, so it has no slope.", [name])
        return nothing.difference(nothing.rows, nothing.rows).undefined()
    population = population.take(known)
    rows, x = population.rows, population.rows.values[:, column]
    steps = _shortened(population, column, _first_steps(population, column))
    widths = (x + steps) - (x - steps)  # as rounded
    if n_edges := int(np.count_nonzero(~(widths > 0))):
        message = (
            f"{quote(name)} has no average slope: in {plural(n_edges, 'row')} it is at the very edge of what a "
            "term allows, as 0 is for sqrt(). Compare two of its values with assess.contrast."
        )
        notify("no_slope", message, [name])
        return nothing.difference(nothing.rows, nothing.rows).undefined()
    if rows.schema.kinds[column] != "date":
        before, after = (with_values(rows, column, x + h) for h in (-steps, steps))
        return population.difference(before, after, widths)
    # Hours, weekdays and months move in jumps. The offset undoes the step on the local clock, so they stay put.
    offsets = rows.offsets_of(column)
    offsets = np.zeros(len(x)) if offsets is None else offsets
    before, after = (
        with_values(rows, column, x + h, offsets=offsets - h * _SECONDS_A_DAY) for h in (-steps, steps)
    )
    return population.difference(before, after, widths)


def _first_steps(population: Population, column: int) -> Vector:
    """The error of a central difference is h² from bending plus ε / h from rounding, so h goes as ε^(1/3)."""
    schema, x = population.rows.schema, population.rows.values[:, column]
    size = float(np.abs(x).max()) or 1.0
    spread = float(x.std()) if np.ptp(x) > 1e-12 * size else size
    step = spread * np.cbrt(EPSILON * max(size / spread, 1))
    if schema.kinds[column] == "date":
        # A power of 2 moves a date without rounding. The longest is 84 seconds, which is short beside a daily wave.
        step = 2.0 ** np.clip(np.round(np.log2(step)), -30, -10)
    derivation = population.state.derivation
    is_exposure = derivation is not None and derivation.exposure == schema.names[column]
    return np.asarray(np.minimum(step, 1e-4 * x) if is_exposure else np.full(len(x), step))


def _shortened(population: Population, column: int, first: Vector) -> Vector:
    """Shorter steps for the rows near a pole or an edge, such as log(x) has at 0. A row on the edge gets NaN."""
    blueprint, name = population.response.blueprint, population.rows.schema.names[column]
    at = population.state.schema.positions.get(name)
    if at is None or not isinstance(blueprint, FormulaBlueprint):
        return first
    numeric = (each for each in blueprint.factors if isinstance(each, NumericFactor))
    factors = [each for each in numeric if at in each.columns and (each.steps or each.program)]
    if not factors or population.rows.schema.kinds[column] == "date":
        return first
    table = population.as_met(population.rows)

    def variables(rows: Array, moves: Vector) -> Array:
        some = table.take(rows)
        moved = with_values(some, at, some.values[:, at] + moves)
        return np.array([factor.where_defined(moved) for factor in factors])

    rows, steps = np.arange(len(table)), first.copy()
    middle = variables(rows, 0 * steps)
    filled = np.isnan(middle)  # by a gap in another column of the same arithmetic
    allowed = _MOST_BEND * (np.abs(middle) + np.abs(np.nan_to_num(middle)).mean(axis=1, keepdims=True))
    for _ in range(_MOST_SHORTENINGS):
        with np.errstate(invalid="ignore"):
            bend = variables(rows, steps[rows]) + variables(rows, -steps[rows]) - 2 * middle[:, rows]
        rough = ~((np.abs(bend) <= allowed[:, rows]) | filled[:, rows]).all(axis=0)
        rows, defined = rows[rough], (np.isfinite(bend) | filled[:, rows]).all(axis=0)[rough]
        if not len(rows):
            return steps
        steps[rows] /= 10
    # What is defined on both sides and never straightens has a size of 0, as x² has at 0. Any step will do.
    steps[rows] = np.where(defined, first[rows], np.nan)
    return steps
