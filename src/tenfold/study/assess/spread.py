"""Prediction intervals for any regression model, from its held-out residuals.

A small forest learns the typical size of a residual from the row and its prediction. Residuals
divided by that size are close to exchangeable, and their quantiles give the limits: normalised
conformal prediction. The shape of the residuals may still change with the prediction, so the sizes
are then corrected to give each band of predictions the same upper quantile.
"""

from dataclasses import replace

import numpy as np

from tenfold.arrays import Indices, Vector
from tenfold.data.sample import Sample
from tenfold.estimator.base import fit_sample, predictor_of
from tenfold.findings import collecting
from tenfold.models.forests.forest import RandomForestRegressor
from tenfold.numerics.bands import equal_bands
from tenfold.numerics.design_effect import design_effect
from tenfold.predictors.base import Predictor
from tenfold.predictors.study.limits import ResidualSpread, typical_sizes, with_prediction
from tenfold.resampling.bootstrap import resampling_units
from tenfold.resampling.folds import make_folds
from tenfold.runtime.parallel import running_on, task_rng

_MOST_ROWS = 20_000
# No size is below this share of the mean, so that a run of exact fits cannot close an interval.
_LEAST_SHARE_OF_MEAN = 0.02
_MOST_BANDS, _ROWS_A_BAND = 8, 200


def learn_spread(
    rows: Sample, predictions: Vector, time_columns: list[int], seed: int, jobs: int
) -> tuple[ResidualSpread, Vector]:
    """The spread, and the size of each row's residual, from a forest that saw neither it nor the rows that it
    depends on. Otherwise its ratio would be too small.
    """
    residuals, table = rows.y - predictions, with_prediction(rows.table, predictions)
    table.values[:, time_columns] = (
        0  # or every new row would get the size that the last few happened to have
    )
    units = _dependent_units(rows)
    sample = replace(
        rows, table=table, y=np.abs(residuals), groups=units, times=None, metric=None, family=None
    )
    floor = _LEAST_SHARE_OF_MEAN * float(np.average(sample.y, weights=sample.weights))

    def fit(train: Indices) -> Predictor:
        part = sample.take(np.sort(task_rng(seed, 4).permutation(train)[:_MOST_ROWS]))
        part = replace(part, weights=part.weights / part.weights.mean(), groups=None).renumbered()
        leaf = max(15, round(np.sqrt(len(part)) / 2))
        forest = RandomForestRegressor(
            n_estimators=60, max_features=0.5, min_samples_leaf=leaf, random_state=seed, n_jobs=jobs
        )
        with collecting(), running_on(None):  # too small to be worth sending to a cluster
            return predictor_of(fit_sample(forest, part))

    sizes = np.empty(len(sample))
    for train, test in make_folds(sample, 5, seed):
        sizes[test] = typical_sizes(fit(train), table.take(test), floor)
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
    band = equal_bands(predictions, count)
    members = [band == each for each in np.unique(band)]
    upper = np.array([np.quantile(ratios[rows], 0.9) for rows in members])
    corrections = np.clip(upper / (np.quantile(ratios, 0.9) or 1), 0.25, 4)
    return np.array([np.median(predictions[rows]) for rows in members]), corrections


def _ratios(residuals: Vector, sizes: Vector) -> Vector:
    return np.asarray(np.divide(residuals, sizes, out=np.zeros(len(sizes)), where=sizes > 0))
