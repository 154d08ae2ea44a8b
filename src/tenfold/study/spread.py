"""Prediction intervals for any regression model, from its held-out residuals.

A small forest learns the typical size of a residual from the row and its prediction. Residuals
divided by that size are close to exchangeable, and their quantiles give the limits: normalised
conformal prediction. The shape of the residuals may still change with the prediction, so the sizes
are then corrected to give each band of predictions the same upper quantile.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tenfold.arrays import Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.findings import collecting, notify
from tenfold.models.trees.forest import RandomForestRegressor
from tenfold.parallel import running_on, task_rng
from tenfold.resampling.folds import make_folds
from tenfold.store.records import record, require

_MOST_ROWS = 20_000
_MOST_BANDS, _ROWS_A_BAND = 8, 200


@record("residual_spread")
class ResidualSpread:
    """`ratios` are the sorted residuals over their predicted sizes, and `ranks` their cumulative shares."""

    forest: Any
    floor: float
    centres: Vector
    corrections: Vector
    ratios: Vector
    ranks: Vector

    def check(self) -> None:
        require(isinstance(self.forest, RandomForestRegressor), "a forest of residual sizes")
        require(len(self.ratios) == len(self.ranks) > 0, "a rank for each residual")
        require(len(self.centres) == len(self.corrections) > 0, "a correction for each band")

    def check_schema(self, schema: Schema) -> None:
        require(
            self.forest._state.schema.kinds == (*schema.kinds, "number"), "residual sizes of the same columns"
        )

    def limits(self, table: Table, predictions: Vector, level: float) -> Matrix:
        count = len(self.ratios)
        if (1 - level) / 2 < 1 / (count + 1):
            message = (
                f"{count:,} held-out rows support a level of at most {(count - 1) / (count + 1):.3f}, so "
                f"these intervals may cover less than {level:g}."
            )
            notify("level", message)
        ends = np.interp([(1 - level) / 2, (1 + level) / 2], self.ranks, self.ratios)
        return np.asarray(predictions[:, None] + np.outer(self._sizes(table, predictions), ends))

    def ranks_of(self, rows: Sample, predictions: Vector) -> Vector:
        """Where the residuals of new rows fall among the held-out ones, from 0 to 1."""
        sizes = self._sizes(rows.table, predictions)
        return np.interp(_ratios(rows.y - predictions, sizes), self.ratios, self.ranks, left=0, right=1)

    def _sizes(self, table: Table, predictions: Vector) -> Vector:
        sizes = _sizes(self.forest, _with_prediction(table, predictions), self.floor)
        return sizes * np.interp(predictions, self.centres, self.corrections)


def learn_spread(rows: Sample, predictions: Vector, seed: int, jobs: int) -> tuple[ResidualSpread, Vector]:
    """The spread, and for each row the rank of its residual (NaN for the rows that a large table skips).

    A row's size comes from a forest that did not see it, or its ratio would be too small.
    """
    used = np.sort(task_rng(seed, 4).permutation(len(rows))[:_MOST_ROWS])
    ranks, rows, predictions = np.full(len(rows), np.nan), rows.take(used), predictions[used]
    residuals = rows.y - predictions
    table = _with_prediction(rows.table, predictions)
    sample = replace(rows, table=table, y=np.abs(residuals), times=None, metric=None).renumbered()
    sample = replace(sample, weights=sample.weights / sample.weights.mean())
    if sample.groups is not None and len(np.unique(sample.groups)) < 2:
        sample = replace(sample, groups=None)
    floor = 0.02 * float(np.average(sample.y, weights=sample.weights))

    def fit(train: Sample) -> RandomForestRegressor:
        leaf = max(15, round(np.sqrt(len(train)) / 2))
        forest = RandomForestRegressor(
            n_estimators=60, max_features=0.5, min_samples_leaf=leaf, random_state=seed, n_jobs=jobs
        )
        with collecting(), running_on(None):  # too small to be worth sending to a cluster
            return forest._fit_sample(train.renumbered())

    sizes = np.empty(len(sample))
    for train, test in make_folds(sample, 5, seed):
        sizes[test] = _sizes(fit(sample.take(train)), table.take(test), floor)
    centres, corrections = _band_corrections(predictions, np.abs(_ratios(residuals, sizes)))
    ratios = _ratios(residuals, sizes * np.interp(predictions, centres, corrections))
    order = np.argsort(ratios, kind="stable")
    weights = sample.weights[order]
    ranks[used[order]] = shares = (np.cumsum(weights) - weights / 2 + 0.5) / (len(weights) + 1)
    return ResidualSpread(fit(sample), floor, centres, corrections, ratios[order], shares), ranks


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
