"""What the rows that a member did not draw can tell: errors, the best settings, intervals and probabilities.

A forest's votes can be exactly 0, and are often too sure or too shy, so probabilities are calibrated.
"""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar

from tenfold.arrays import Array, Indices, Mask, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.errors import InputError, plural
from tenfold.estimator.tuning import Curve, cross_validate_path, curve_from_rows, tuning_metric
from tenfold.findings import notify
from tenfold.models.forests.committee import CommitteePlan
from tenfold.models.trees.growing import TreePlan, bootstrap_draws, group_codes, left_out, member_seeds
from tenfold.predictors.trees.bagged import TEMPERATURES, Calibration, OutOfBag
from tenfold.predictors.trees.committee import Committee
from tenfold.predictors.trees.ensemble import Ensemble
from tenfold.resampling.folds import Split, make_folds
from tenfold.resampling.losses import ROW_LOSSES, misclassified, squared_error

Members: TypeAlias = Ensemble | Committee
Recipe: TypeAlias = TreePlan | CommitteePlan

CALIBRATION_FOLDS = 4
CALIBRATION_TREES = 60
# An interval's scale is the members' spread at the row, plus this share of its mean over the training rows.
SPREAD_FLOOR = 0.25
SMOOTHINGS = (0.003, 0.03, 0.3)
# Two numbers are settled long before this many rows.
MOST_ROWS = 20_000


def results_of(sample: Sample, recipe: Recipe, held_out: Array, spreads: Vector | None) -> OutOfBag:
    if missed := int(_is_missed(held_out).sum()):
        message = f"The out-of-bag error leaves out {plural(missed, 'row')} that every member drew."
        notify("never_out_of_bag", f"{message} Raise n_estimators.", quiet=True)
    ratios, floor = None, 0.0
    if spreads is not None and (known := ~np.isnan(spreads)).any():
        floor = SPREAD_FLOOR * float(np.average(spreads[known], weights=sample.weights[known])) or 1.0
        with np.errstate(invalid="ignore"):
            ratios = (sample.y - held_out) / (spreads + floor)
    plain = len(sample) == sample.n_given and not sample.weighted
    return OutOfBag(
        sample.spread(held_out),
        held_out_error(sample, held_out),
        member_seeds(recipe.seed, recipe.n_members),
        None if plain else np.nan_to_num(sample.spread(sample.weights)),
        _checksum(sample),
        dependent=False,
        ratios=ratios,
        floor=floor,
        groups=group_codes(sample),
        extrapolates=True,
    )


def _is_missed(held_out: Array) -> Mask:
    """The rows that every member drew, which therefore have no prediction."""
    return np.asarray(np.isnan(held_out.reshape(len(held_out), -1)[:, 0]))


def training_rows(results: OutOfBag, table: Table, y: Array, classes: Array | None) -> Sample:
    """The sample that the members were drawn from, if these are its rows."""
    weights = results.kept_weights
    if results.weights is not None and len(table) == len(results.weights):
        table, y = table.take(results.weights > 0), y[results.weights > 0]
    sample = Sample(table, y, weights, np.arange(len(y)), len(y), classes, results.groups)
    if len(y) != len(weights) or _checksum(sample) != results.checksum:
        raise InputError(
            "Out-of-bag results need the X and y that the model was fitted on, in the same order, and "
            "these differ. For other rows, use tenfold.assess."
        )
    return sample


def bags(results: OutOfBag) -> Iterator[Array]:
    """The rows that each member `left_out`."""
    n_rows = len(results.kept_weights)
    return (left_out(bootstrap_draws(seed, n_rows, results.groups)) for seed in results.seeds)


def _checksum(sample: Sample) -> int:
    """Of the target and of a few hundred rows, which is enough to notice other rows or another order."""
    cells = sample.table.values[:: 1 + len(sample) // 256]
    comparable = np.where(np.isnan(cells), np.inf, cells + 0.0)
    return zlib.crc32(comparable.tobytes(), zlib.crc32((sample.y + 0.0).tobytes()))


def held_out_error(sample: Sample, held_out: Array) -> float:
    """The mean squared error or the error rate, over the rows that have a prediction."""
    known = ~_is_missed(held_out)
    if not known.any():
        return math.nan
    loss = misclassified if sample.n_classes else squared_error
    with np.errstate(over="ignore"):
        return float(np.average(loss(sample.y[known], held_out[known]), weights=sample.weights[known]))


def error_curve(
    members: Members, results: OutOfBag, sample: Sample, finish: Callable[[Array], Array]
) -> Iterator[tuple[float, int]]:
    """The error of the first 1, 2, ... members, and the rows that it covers. `finish` takes their mean."""
    totals = counts = np.zeros(1)
    for each in members.each(sample.table, bags(results)):
        known = ~np.isnan(each)
        totals, counts = totals + np.where(known, each, 0), counts + known
        error = held_out_error(sample, finish(totals / np.where(counts > 0, counts, np.nan)))
        yield error, int(np.count_nonzero(counts)) // max(sample.n_classes, 1)


def calibration_of(
    sample: Sample, recipe: Recipe, out_of_bag: Matrix | None, n_jobs: int | None
) -> Calibration:
    """Fitted to the out-of-bag votes. Without those, folds give the votes."""
    votes = out_of_bag
    if votes is None:
        votes = np.full((len(sample), sample.n_classes), np.nan)
        small = replace(recipe, n_members=min(recipe.n_members, CALIBRATION_TREES))
        for train, test in make_folds(sample, CALIBRATION_FOLDS, recipe.seed):
            votes[test] = small.grow(sample.take(train), n_jobs)[0].predict(sample.table.take(test), n_jobs)
    return fit_calibration(votes, sample.y, sample.weights, sample.class_weights)


def tuning_curve(
    sample: Sample,
    recipes: Sequence[Recipe],
    members: int,
    folds: list[Split] | None,
    calibrate: bool,
    n_jobs: int | None,
) -> Curve:
    """Each recipe's error with at most so many `members`, out of bag or on `folds`. All draw the same bags."""
    full, seed = recipes[0].n_members, recipes[0].seed
    small = [replace(recipe, n_members=min(full, members), seed=seed) for recipe in recipes]
    if folds is not None:
        return cross_validate_path(partial(_path, small, calibrate), len(small), sample, folds, n_jobs)
    losses = np.array([_row_losses(sample, recipe, full, calibrate, n_jobs) for recipe in small])
    known = ~np.isnan(losses).any(axis=0)
    if not known.any():
        raise InputError(
            f"No row of {plural(len(sample), 'sample')} was out of bag, so there is nothing to tune by. "
            "Raise n_estimators, or give single values."
        )
    return curve_from_rows([(losses[:, known], sample.weights[known])], "out-of-bag error")


def _row_losses(sample: Sample, recipe: Recipe, full: int, calibrate: bool, n_jobs: int | None) -> Vector:
    (members, out_of_bag, _), metric = recipe.grow(sample, n_jobs), tuning_metric(sample)
    if metric == "mse" and full > len(members):
        # A mean of k members is noisier by their variance / k. Left in, that favours smooth members.
        held_out, spreads = members.predict_with_spread(sample.table, n_jobs, out_of_bag)
        counts = np.unpackbits(out_of_bag, axis=1, count=len(sample), bitorder="little").sum(axis=0)
        return np.asarray(squared_error(sample.y, held_out) - spreads**2 / counts * (1 - len(members) / full))
    held_out = members.predict(sample.table, n_jobs, out_of_bag)
    missed = _is_missed(held_out)
    if calibrate:
        held_out = calibration_of(sample, recipe, held_out, n_jobs).apply(held_out)
    return np.where(missed, np.nan, ROW_LOSSES[metric](sample.y, held_out))


def _path(recipes: Sequence[Recipe], calibrate: bool, train: Sample, test: Table) -> Array:
    predictions = []
    for recipe in recipes:
        members, out_of_bag, _ = recipe.grow(train, 1)
        predictions.append(members.predict(test, 1))
        if calibrate:
            votes = members.predict(train.table, 1, out_of_bag) if recipe.bootstrap else None
            predictions[-1] = calibration_of(train, recipe, votes, 1).apply(predictions[-1])
    return np.array(predictions)


def fit_calibration(votes: Matrix, y: Indices, weights: Vector, class_weights: Vector) -> Calibration:
    """The calibration of least log loss on held-out votes. Rows of NaN have none."""
    shares = np.maximum(class_weights / class_weights.sum(), 1e-100)
    rows = np.flatnonzero(~np.isnan(votes[:, 0]))
    if len(rows) == 0:
        return Calibration(shares, SMOOTHINGS[-1], 1.0)
    if len(rows) > MOST_ROWS:
        rows = np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False)
    votes, y, weights = votes[rows], y[rows], weights[rows] / weights[rows].sum()
    # One more row's worth of doubt keeps the temperature up when every held-out vote is right.
    doubt = 1 / (len(rows) + 1)
    targets = weights[:, None] * ((1 - doubt) * (y[:, None] == np.arange(len(shares))) + doubt * shares)

    def loss(log_temperature: float, smoothing: float) -> float:
        calibration = Calibration(shares, smoothing, np.exp(log_temperature))
        return -float(np.vdot(targets, calibration.log_probabilities(votes)))

    searches = [
        minimize_scalar(loss, args=(smoothing,), bounds=np.log(TEMPERATURES), options={"xatol": 0.01})
        for smoothing in SMOOTHINGS
    ]
    best = int(np.argmin([search.fun for search in searches]))
    return Calibration(shares, SMOOTHINGS[best], float(np.exp(searches[best].x)))
