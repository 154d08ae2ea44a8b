"""The summaries of the training rows that `drift` needs."""

from dataclasses import replace

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.data.features.part import FEWEST_ROWS
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.numerics.bands import equal_bands
from tenfold.predictors.study.model import Winner
from tenfold.predictors.study.profile import ColumnProfile, Profile, Watch, watched_numbers

_MOST_EDGES, _ROWS_AN_EDGE, _ROWS_FOR_EDGES = 20, 10, 20_000
_ROWS_PREDICTED = 3000
_STRETCHES, _FEWEST_ROWS_A_STRETCH = 10, 10
_YEARS, _FEWEST_YEARS = (1900, 2200), 3
_MONTHS_AND_DAYS = (1.0, 31.0)


def learn_profile(winner: Winner, rows: Sample, held_out: Array) -> Profile:
    """`rows` are those that the winner learnt from, with its own columns. `held_out` are its held-out predictions."""
    stretches = _stretches(rows)
    columns = tuple(_column(winner, rows.table, at, stretches) for at in range(len(winner.schema)))
    few = rows.thinned(_ROWS_PREDICTED)
    own = winner.outputs(few.table).reshape(len(few), -1)
    # A model follows its own rows too closely, and its fold fits are other models. New rows lie between the two.
    held_out = held_out[:, winner.target.positive] if held_out.shape[1:] == (2,) else held_out
    both = [own, held_out.reshape(len(held_out), -1)]
    means, spreads = (
        np.array([each.mean(axis=0) for each in both]),
        np.array([each.std(axis=0) for each in both]),
    )
    if len(parts := _stretches(few)) > 1:
        along = np.array([own[part].mean(axis=0) for part in parts])
        stride = np.abs(np.diff(along, axis=0)).max(axis=0)  # the next stretch may go one further
        means = np.vstack([means, along - stride, along + stride])
    rows_a_unit = 1.0 if rows.groups is None else len(rows) / len(np.unique(rows.groups))
    return Profile(columns, min(len(few), len(held_out)), _range(means), _range(spreads), rows_a_unit)


def _range(values: Matrix) -> Matrix:
    return np.array([values.min(axis=0), values.max(axis=0)])


def _stretches(rows: Sample) -> list[Indices]:
    """A later file is one stretch of time, so it may differ from the whole as much as those of training did."""
    count = min(_STRETCHES, len(rows) // _FEWEST_ROWS_A_STRETCH)
    if rows.times is None or count < 2:
        return []
    band = equal_bands(rows.times, count)
    return [np.flatnonzero(band == each) for each in np.unique(band)]


def _column(winner: Winner, table: Table, column: int, stretches: list[Indices]) -> ColumnProfile:
    name, known = table.schema.names[column], winner.schema.level_codes[column]
    values = table.values[:, column]
    watch = _watch(winner, column, values)
    edges = np.empty(0) if watch == "levels" else _edges(watched_numbers(table, column), watch)
    if watch == "time" and winner.clock is not None and name in winner.clock.columns[1:]:
        edges = np.array(_MONTHS_AND_DAYS)  # they start again, so a lower one is no earlier time
    n_times = len(np.unique(values[~np.isnan(values)])) if watch == "time" else 0
    blank = ColumnProfile(watch, edges, np.zeros(1, dtype=np.int64), 0, n_times=n_times)
    profile = blank.holding(blank.count(table, column, known))
    if watch == "levels":
        step, cells = winner.estimator.fitted.derivation, profile.cells
        least = FEWEST_ROWS if step is not None and name in step.pooled else 1
        profile = replace(profile, unfamiliar=int(cells[-1] + least * np.count_nonzero(cells[:-1] == least)))
    own = table.select([column])
    parts = [(blank.count(own.take(rows), 0, known), len(rows)) for rows in stretches]
    usual = max((profile.distance(counts.cells) for counts, _ in parts), default=0.0)
    usual_gaps = max(
        (abs(counts.gaps / size - profile.gaps / len(table)) for counts, size in parts), default=0.0
    )
    return replace(profile, usual=usual, usual_gaps=usual_gaps)


def _watch(winner: Winner, column: int, values: Vector) -> Watch:
    name, kind, step = (
        winner.schema.names[column],
        winner.schema.kinds[column],
        winner.estimator.fitted.derivation,
    )
    if kind == "category":
        return "text" if step is not None and name in step.hidden else "levels"
    tells_time = name == winner.roles.time or (winner.clock is not None and name in winner.clock.columns)
    return "time" if kind == "date" or tells_time or _are_years_in_order(values) else "number"


def _are_years_in_order(values: Vector) -> bool:
    """Whether the rows follow these years, with none left out. A year of birth is in no such order."""
    values = values[~np.isnan(values)]
    if len(values) == 0 or not _YEARS[0] <= values.min() <= values.max() <= _YEARS[1]:
        return False
    steps = np.diff(values)
    steps = steps[steps != 0]
    return len(steps) + 1 >= _FEWEST_YEARS and bool(np.all(steps == 1) or np.all(steps == -1))


def _edges(values: Vector, watch: Watch) -> Vector:
    """A time's two ends. Otherwise 0, and quantiles of the other values."""
    values = values[~np.isnan(values)]
    if watch == "time":
        return np.unique([values.min(), values.max()]) if len(values) else np.zeros(1)
    values = values[values != 0]
    values = values[:: 1 + len(values) // _ROWS_FOR_EDGES]
    count = int(np.clip(len(values) // _ROWS_AN_EDGE, 1, _MOST_EDGES))
    shares = (np.arange(count) + 0.5) / count
    return np.unique([0.0, *(np.quantile(values, shares, method="inverted_cdf") if len(values) else ())])
