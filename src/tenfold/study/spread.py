"""Prediction intervals for any regression model, from its held-out residuals.

A small forest learns the typical size of a residual from the row and its prediction. Residuals
divided by that size are close to exchangeable, and their quantiles give the limits: normalised
conformal prediction. The shape of the residuals may still change with the prediction, so the sizes
are then corrected to give each band of predictions the same upper quantile.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from tenfold.arrays import Indices, Mask, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.findings import collecting, notify
from tenfold.models.forests.forest import RandomForestRegressor
from tenfold.resampling.bootstrap import design_effect, resampling_units
from tenfold.resampling.folds import make_folds
from tenfold.runtime.parallel import running_on, task_rng
from tenfold.store.records import record, require

# The level at which the report and `evaluate` check the limits.
CHECKED_LEVEL = 0.9
_MOST_ROWS = 20_000
_MOST_BANDS, _ROWS_A_BAND = 8, 200


@record("residual_spread")
class ResidualSpread:
    """`ratios` are the sorted residuals over their predicted sizes, and `ranks` their cumulative shares.

    Where the rows were dependent, they tell as much of the spread as `degrees` + 1 independent ones would.
    """

    forest: Any
    floor: float
    centres: Vector
    corrections: Vector
    ratios: Vector
    ranks: Vector
    degrees: float | None = None

    def check(self) -> None:
        require(isinstance(self.forest, RandomForestRegressor), "a forest of residual sizes")
        require(len(self.ratios) == len(self.ranks) > 0, "a rank for each residual")
        require(len(self.centres) == len(self.corrections) > 0, "a correction for each band")
        require(self.degrees is None or self.degrees > 0, "positive degrees of freedom")

    def check_schema(self, schema: Schema) -> None:
        require(
            self.forest._state.schema.kinds == (*schema.kinds, "number"), "residual sizes of the same columns"
        )

    def sizes(self, table: Table, predictions: Vector) -> Vector:
        """The typical size of each row's residual."""
        sizes = _sizes(self.forest, _with_prediction(table, predictions), self.floor)
        return sizes * np.interp(predictions, self.centres, self.corrections)

    def ends(self, level: float) -> Vector:
        """The limits of a residual of size 1. They never leave out the prediction itself."""
        count, upper = len(self.ratios), (1 + level) / 2
        ends = np.interp([1 - upper, upper], self.ranks, self.ratios)
        # What the residuals' quantiles reach, and what is needed, were the residuals normal. The two differ
        # if the level lies past the last residual, or if dependent rows leave their deviation uncertain.
        reached = special.ndtri(min(upper, max(count, 2) / (max(count, 2) + 1)))
        if upper > count / (count + 1):
            message = (
                f"{count:,} held-out rows show the errors only up to a level of {(count - 1) / (count + 1):.3f}, "
                f"so limits at {level:g} assume normal tails."
            )
            notify("level", message)
            ends *= special.stdtrit(self.degrees or max(count - 1, 1), upper) / reached
        elif self.degrees is not None:
            ends *= special.stdtrit(self.degrees, upper) / reached
        return np.array([min(ends[0], 0), max(ends[1], 0)])

    def covers(self, residuals: Vector, sizes: Vector) -> Mask:
        """Whether each residual lies within its limits at `CHECKED_LEVEL`."""
        with collecting():
            lower, upper = np.outer(self.ends(CHECKED_LEVEL), sizes)
        return np.asarray((lower <= residuals) & (residuals <= upper))


def learn_spread(
    rows: Sample, predictions: Vector, time_column: int | None, seed: int, jobs: int
) -> tuple[ResidualSpread, Vector]:
    """The spread, and the size of each row's residual, from a forest that saw neither it nor the rows that it
    depends on. Otherwise its ratio would be too small.
    """
    residuals, table = rows.y - predictions, _with_prediction(rows.table, predictions)
    if time_column is not None:  # every new row would get the size that the last few happened to have
        table.values[:, time_column] = 0
    units = _dependent_units(rows)
    sample = replace(rows, table=table, y=np.abs(residuals), groups=units, times=None, metric=None)
    floor = 0.02 * float(np.average(sample.y, weights=sample.weights))

    def fit(train: Indices) -> RandomForestRegressor:
        part = sample.take(np.sort(task_rng(seed, 4).permutation(train)[:_MOST_ROWS]))
        part = replace(part, weights=part.weights / part.weights.mean(), groups=None).renumbered()
        leaf = max(15, round(np.sqrt(len(part)) / 2))
        forest = RandomForestRegressor(
            n_estimators=60, max_features=0.5, min_samples_leaf=leaf, random_state=seed, n_jobs=jobs
        )
        with collecting(), running_on(None):  # too small to be worth sending to a cluster
            return forest._fit_sample(part)

    sizes = np.empty(len(sample))
    for train, test in make_folds(sample, 5, seed):
        sizes[test] = _sizes(fit(train), table.take(test), floor)
    centres, corrections = _band_corrections(predictions, np.abs(_ratios(residuals, sizes)))
    sizes *= np.interp(predictions, centres, corrections)
    ratios = _ratios(residuals, sizes)
    degrees = None if units is None else len(ratios) / design_effect(ratios, units) - 1
    if rows.times is not None and units is not None:
        # Which way a stretch drifted from its predictions says nothing of the next one, so half are turned.
        drift = (np.bincount(units, ratios) / np.bincount(units))[units]
        ratios = ratios - 2 * drift * (np.arange(len(ratios)) % 2)
    used = task_rng(seed, 4).permutation(len(rows))[:_MOST_ROWS]
    order = used[np.argsort(ratios[used], kind="stable")]
    weights = rows.weights[order] / rows.weights[order].mean()
    shares = (np.cumsum(weights) - weights / 2 + 0.5) / (len(weights) + 1)
    forest = fit(np.arange(len(sample)))
    return ResidualSpread(forest, floor, centres, corrections, ratios[order], shares, degrees), sizes


def _dependent_units(rows: Sample) -> Indices | None:
    """The groups or stretches of time, if there are several."""
    if rows.groups is None and rows.times is None:
        return None
    units = resampling_units(rows)
    return units if units.any() else None


def _band_corrections(predictions: Vector, ratios: Vector) -> tuple[Vector, Vector]:
    """Each band's median prediction, and the 90th percentile of its ratios as a share of all rows'."""
    count = int(np.clip(len(ratios) // _ROWS_A_BAND, 1, _MOST_BANDS))
    band = np.searchsorted(np.sort(predictions), predictions) * count // len(ratios)
    members = [band == each for each in np.unique(band)]
    upper = np.array([np.quantile(ratios[rows], 0.9) for rows in members])
    corrections = np.clip(upper / (np.quantile(ratios, 0.9) or 1), 0.25, 4)
    return np.array([np.median(predictions[rows]) for rows in members]), corrections


def _ratios(residuals: Vector, sizes: Vector) -> Vector:
    return np.asarray(np.divide(residuals, sizes, out=np.zeros(len(sizes)), where=sizes > 0))


def _sizes(forest: RandomForestRegressor, table: Table, floor: float) -> Vector:
    with collecting():  # the model itself reports unseen levels and gaps
        return np.maximum(forest.predict(table), floor)


def _with_prediction(table: Table, predictions: Vector) -> Table:
    """The table with one more column. Names are positions, so none can clash with it."""
    schema = table.schema
    names = tuple(map(str, range(len(schema) + 1)))
    wider = Schema(names, (*schema.kinds, "number"), (*schema.levels, ()))
    return Table(np.column_stack([table.values, predictions]), wider)
