"""Scoring one fitted model on labelled rows, under every metric of its task."""

from dataclasses import replace

import numpy as np

from tenfold.arrays import Array
from tenfold.data.sample import Sample
from tenfold.errors import plural, quote
from tenfold.findings import notify
from tenfold.numerics.probabilities import over_all_classes
from tenfold.predictors.study.target import Roles, Target
from tenfold.resampling.bootstrap import Estimate, resampling_units, score_with_interval
from tenfold.resampling.scores import HeldOut
from tenfold.study.assess.smearing import smeared
from tenfold.study.prepare.splits import held_out_of
from tenfold.study.prepare.target import metrics_of

ORIGINAL_SCALE = "rmse_original"
_FEW_UNITS = 5


def note_few_units(rows: Sample, roles: Roles) -> None:
    """Say so if the intervals of these rows' scores rest on a handful of groups or stretches of time."""
    if rows.groups is not None and roles.group is not None:
        column, unit = str(roles.group), ("group", "groups")
    elif rows.times is not None:
        column, unit = str(roles.time), ("stretch of time", "stretches of time")
    else:
        return
    if (count := int(resampling_units(rows).max()) + 1) >= _FEW_UNITS:
        return
    if count == 1:
        effect = "so the scores have no intervals, and no difference can be tested"
    else:
        effect = "so the intervals may be far too narrow or too wide"
    message = (
        f"By {quote(column)}, the scored rows are only {plural(count, *unit)}, {effect}. Trust intervals "
        f"and ties only with {_FEW_UNITS} or more."
    )
    notify("few_units", message, [column], quiet=True)


def in_original_units(held_out: HeldOut) -> HeldOut:
    return replace(held_out, y=np.exp(held_out.y))


def assess_once(
    held_out: HeldOut, predictions: Array, target: Target, in_units: Array, seed: int
) -> dict[str, Estimate]:
    """Every metric with its interval, on rows that had no part in fitting or choosing the model."""
    metrics = metrics_of(target)
    scores = {metric: score_with_interval(held_out, metric, predictions, seed) for metric in metrics}
    if target.log:
        scores[ORIGINAL_SCALE] = score_with_interval(in_original_units(held_out), "rmse", in_units, seed)
    return scores


def assess_classes(rows: Sample, chances: Array, target: Target, n_trained: int) -> dict[str, Estimate]:
    """`assess_once` for rows that may be of a class after the last, which training lacked.

    Each such row is a miss, whose class had the chance of half a training row. It has no place in the AUC.
    """
    held_out, known = held_out_of(rows, target), rows.y < rows.n_classes
    if known.all():
        return assess_once(held_out, chances, target, chances, seed=0)
    wider = over_all_classes(chances, np.arange(rows.n_classes + 1) < rows.n_classes, n_trained)
    scores = assess_once(replace(held_out, n_classes=rows.n_classes + 1), wider, target, wider, seed=0)
    if rows.n_classes == 2:  # whose Brier score is half the sum over the classes
        scores["brier"] = Estimate(*(each / 2 for each in scores["brier"]))
    scores["auc"] = score_with_interval(held_out_of(rows.take(known), target), "auc", chances[known], seed=0)
    return scores


def plain_scores(held_out: HeldOut, predictions: Array, target: Target) -> dict[str, float]:
    """Every metric without an interval."""
    scores = {metric: held_out.score(metric, predictions) for metric in metrics_of(target)}
    if target.log:
        scores[ORIGINAL_SCALE] = in_original_units(held_out).score("rmse", smeared(held_out, predictions))
    return scores
