"""Scoring one fitted model on labelled rows, under every metric of its task."""

from dataclasses import replace

import numpy as np
from scipy import stats

from tenfold.arrays import Array, Indices, Vector
from tenfold.data.sample import Sample
from tenfold.errors import plural, quote
from tenfold.findings import notify
from tenfold.resampling.bootstrap import Estimate, resampling_units, score_with_interval
from tenfold.resampling.scores import HeldOut
from tenfold.study.prepare import Roles
from tenfold.study.target import Target

ORIGINAL_SCALE = "rmse_original"
_FEW_UNITS = 5


def held_out_of(rows: Sample, target: Target, folds: Indices | None = None) -> HeldOut:
    folds = np.zeros(len(rows), dtype=np.int64) if folds is None else folds
    return HeldOut(rows.y, rows.weights, folds, resampling_units(rows), target.costs, rows.n_classes)


def note_few_units(rows: Sample, roles: Roles) -> None:
    """Say so if the intervals of these rows' scores rest on a handful of groups or stretches of time."""
    if rows.groups is not None:
        column, unit = str(roles.group), ("group", "groups")
    elif rows.times is not None:
        column, unit = str(roles.time), ("stretch of time", "stretches of time")
    else:
        return
    if (count := int(resampling_units(rows).max()) + 1) >= _FEW_UNITS:
        return
    effect = (
        "so the scores have no intervals, and no difference can be tested"
        if count == 1
        else "so the intervals may be far too narrow or too wide"
    )
    message = (
        f"By {quote(column)}, the scored rows are only {plural(count, *unit)}, {effect}. Trust intervals "
        f"and ties only with {_FEW_UNITS} or more."
    )
    notify("few_units", message, [column], quiet=True)


def in_original_units(held_out: HeldOut) -> HeldOut:
    return replace(held_out, y=np.exp(held_out.y))


def smearing(held_out: HeldOut, predictions: Vector) -> float:
    """The factor that turns exp(predicted logarithm), a median, into a mean: the mean of exp(residual)."""
    factor = float(np.average(_ratios(held_out, predictions), weights=held_out.weights))
    plain = float(np.average(_bounded_exp(held_out.y - predictions), weights=held_out.weights))
    if plain > 1.02 * factor:
        message = (
            f"A few rows are predicted far too low. They would raise the factor that turns logarithms into means from "
            f"{factor:.3g} to {plain:.3g} for every row, so they are capped in it. Check those rows in held_out.csv."
        )
        notify("smearing", message, quiet=True)
    return factor


def smeared(held_out: HeldOut, predictions: Vector) -> Vector:
    """Held-out predictions in the original units. With several folds, each takes its factor from the others."""
    folds = np.unique(held_out.folds, return_inverse=True)[1]
    sums = np.bincount(folds, held_out.weights * _ratios(held_out, predictions))
    totals = np.bincount(folds, held_out.weights)
    factors = (sums.sum() - sums) / (totals.sum() - totals) if folds.any() else sums / totals
    return np.asarray(_bounded_exp(predictions) * factors[folds])


def _ratios(held_out: HeldOut, predictions: Vector) -> Vector:
    """exp(residual), capped so that one wild row cannot inflate every prediction.

    A residual is capped only if it is both five robust deviations out and among the largest 1%, or two.
    """
    residuals = held_out.y - predictions
    far = np.median(residuals) + 5 * stats.median_abs_deviation(residuals, scale="normal")
    rare = np.sort(residuals)[-min(max(3, len(residuals) // 100), len(residuals))]
    return _bounded_exp(np.minimum(residuals, max(far, rare)))


def assess_once(
    held_out: HeldOut, predictions: Array, target: Target, factor: float, seed: int
) -> dict[str, Estimate]:
    """Every metric with its interval, on rows that had no part in fitting or choosing the model."""
    scores = {metric: score_with_interval(held_out, metric, predictions, seed) for metric in target.metrics}
    if target.log:
        original = _bounded_exp(predictions) * factor
        scores[ORIGINAL_SCALE] = score_with_interval(in_original_units(held_out), "rmse", original, seed)
    return scores


def plain_scores(held_out: HeldOut, predictions: Array, target: Target) -> dict[str, float]:
    """Every metric without an interval."""
    scores = {metric: held_out.score(metric, predictions) for metric in target.metrics}
    if target.log:
        scores[ORIGINAL_SCALE] = in_original_units(held_out).score("rmse", smeared(held_out, predictions))
    return scores


def _bounded_exp(values: Vector) -> Vector:
    """A wild prediction must make its model lose, and not overflow when it is squared."""
    return np.exp(np.minimum(values, 150))
