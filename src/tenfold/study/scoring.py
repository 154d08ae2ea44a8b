"""Scoring one fitted model on labelled rows, under every metric of its task."""

from dataclasses import replace

import numpy as np

from tenfold.arrays import Array, Indices, Vector
from tenfold.data.sample import Sample
from tenfold.resampling.bootstrap import Estimate, resampling_units, score_with_interval
from tenfold.resampling.scores import HeldOut
from tenfold.study.target import Target

ORIGINAL_SCALE = "rmse_original"


def held_out_of(rows: Sample, target: Target, folds: Indices | None = None) -> HeldOut:
    folds = np.zeros(len(rows), dtype=np.int64) if folds is None else folds
    return HeldOut(rows.y, rows.weights, folds, resampling_units(rows), target.costs)


def in_original_units(held_out: HeldOut) -> HeldOut:
    return replace(held_out, y=np.exp(held_out.y))


def smearing(held_out: HeldOut, predictions: Vector) -> float:
    """The factor that turns exp(predicted logarithm), a median, into a mean."""
    return float(np.average(_bounded_exp(held_out.y - predictions), weights=held_out.weights))


def smeared(held_out: HeldOut, predictions: Vector) -> Vector:
    """Held-out predictions in the original units. With several folds, each takes its factor from the others."""
    folds = np.unique(held_out.folds, return_inverse=True)[1]
    if not folds.any():
        return _bounded_exp(predictions) * smearing(held_out, predictions)
    sums = np.bincount(folds, held_out.weights * _bounded_exp(held_out.y - predictions))
    totals = np.bincount(folds, held_out.weights)
    return np.asarray(_bounded_exp(predictions) * ((sums.sum() - sums) / (totals.sum() - totals))[folds])


def assess_once(
    held_out: HeldOut, predictions: Array, target: Target, factor: float, seed: int
) -> dict[str, Estimate]:
    """Every metric with its interval, on rows that had no part in fitting or choosing the model."""
    scores = {metric: score_with_interval(held_out, metric, predictions, seed) for metric in target.metrics}
    if target.log:
        original = _bounded_exp(predictions) * factor
        scores[ORIGINAL_SCALE] = score_with_interval(in_original_units(held_out), "rmse", original, seed)
    return scores


def _bounded_exp(values: Vector) -> Vector:
    """A wild prediction must make its model lose, and not overflow when it is squared."""
    return np.exp(np.minimum(values, 150))
