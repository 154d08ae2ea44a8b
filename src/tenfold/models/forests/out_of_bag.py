"""What the rows that a member did not draw can tell: errors, the best settings, and intervals."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import special

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.errors import InputError, plural
from tenfold.estimator.tuning import Curve, cross_validate_path, curve_from_rows, tuning_metric
from tenfold.findings import notify
from tenfold.models.forests.calibration import Calibration, fit_calibration
from tenfold.models.forests.committee import Committee, CommitteePlan
from tenfold.models.trees.growing import Plan, bootstrap_draws, group_codes, left_out, member_seeds
from tenfold.predictors.trees.ensemble import Ensemble
from tenfold.resampling.bootstrap import design_effect
from tenfold.resampling.folds import Split, make_folds
from tenfold.resampling.losses import ROW_LOSSES, misclassified, squared_error
from tenfold.store.records import record, require

Members: TypeAlias = Ensemble | Committee
Recipe: TypeAlias = Plan | CommitteePlan

CALIBRATION_FOLDS = 4
CALIBRATION_TREES = 60
TUNING_MEMBERS = 100
# An interval's scale is the members' spread at the row, plus this share of its mean over the training rows.
SPREAD_FLOOR = 0.25


@record("out_of_bag")
class OutOfBag:
    """Held-out predictions, and enough to draw each member's bag again and to know the training rows.

    `prediction` and `weights` (None if all were 1) cover every row given. `ratios` are the residuals of those
    that had weight, each over `floor` plus the members' spread. `groups` are those rows' codes, if
    the members drew whole groups. Only an older file is `dependent`: it drew single rows, although they had
    groups or times.
    """

    prediction: Array
    error: float
    seeds: Indices
    weights: Vector | None
    checksum: int
    dependent: bool
    ratios: Vector | None
    floor: float
    groups: Indices | None = None
    # Whether limits may pass the most extreme residual. Those of a file of format 1 stay as they were.
    extrapolates: bool = False

    def check(self) -> None:
        require(self.prediction.dtype == np.float64 and self.prediction.ndim > 0, "out-of-bag predictions")
        require(self.weights is None or len(self.weights) == len(self.prediction), "a weight for each row")
        require(self.ratios is None or len(self.ratios) == len(self.kept_weights), "a residual for each row")
        require((self.seeds >= 0).all(), "seeds of 0 or more")
        if self.groups is not None:
            require(len(self.groups) == len(self.kept_weights), "a group for each row")
            codes = np.unique(self.groups)
            require(len(codes) > 1 and (codes == np.arange(len(codes))).all(), "groups numbered from 0")

    @classmethod
    def of(cls, sample: Sample, recipe: Recipe, held_out: Array, spreads: Vector | None) -> "OutOfBag":
        if missed := int(np.isnan(held_out.reshape(len(sample), -1)[:, 0]).sum()):
            message = f"The out-of-bag error leaves out {plural(missed, 'row')} that every member drew."
            notify("never_out_of_bag", f"{message} Raise n_estimators.", quiet=True)
        ratios, floor = None, 0.0
        if spreads is not None and (known := ~np.isnan(spreads)).any():
            floor = SPREAD_FLOOR * float(np.average(spreads[known], weights=sample.weights[known])) or 1.0
            with np.errstate(invalid="ignore"):
                ratios = (sample.y - held_out) / (spreads + floor)
        plain = len(sample) == sample.n_given and not sample.weighted
        return cls(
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

    @property
    def kept_weights(self) -> Vector:
        return np.ones(len(self.prediction)) if self.weights is None else self.weights[self.weights > 0]

    def training_rows(self, table: Table, y: Array, classes: Array | None) -> Sample:
        """The sample that the members were drawn from, if these are its rows."""
        weights = self.kept_weights
        if self.weights is not None and len(table) == len(self.weights):
            table, y = table.take(self.weights > 0), y[self.weights > 0]
        sample = Sample(table, y, weights, np.arange(len(y)), len(y), classes, self.groups)
        if len(y) != len(weights) or _checksum(sample) != self.checksum:
            raise InputError(
                "Out-of-bag results need the X and y that the model was fitted on, in the same order, and "
                "these differ. For other rows, use tenfold.assess."
            )
        return sample

    def bags(self) -> Iterator[Array]:
        """The rows that each member `left_out`."""
        n_rows = len(self.kept_weights)
        return (left_out(bootstrap_draws(seed, n_rows, self.groups)) for seed in self.seeds)

    def offsets(self, spreads: Vector, level: float) -> Matrix:
        """From predictions to their limits: quantiles of the ratios, ranked as in conformal prediction."""
        if self.ratios is None or (known := ~np.isnan(self.ratios)).sum() < 2:
            raise InputError("Intervals need rows that two or more members left out. Raise n_estimators.")
        ratios, count = self.ratios[known], int(known.sum())
        tail = math.floor((1 - level) / 2 * (count + 1) * (1 + 1e-12))
        share, weights = max(tail - 0.5, 0) / count, self.kept_weights[known]
        ends = np.quantile(ratios, [share, 1 - share], weights=weights, method="inverted_cdf")
        stretch = 1.0
        if tail == 0 and not self.extrapolates:
            most = f"{plural(count, 'out-of-bag row')} support a level of at most {(count - 1) / (count + 1):.3f}"
            notify("level", f"{most}, so these intervals may cover less than {level:g}. Fit the model again.")
        elif tail == 0:
            # A new row falls beyond the extremes with chance 2 / (count + 1), which is too often. Under
            # exponential tails, the distance that is passed with chance p is proportional to log p.
            stretch = math.log(1 - level) / math.log(2 / (count + 1))
        if self.groups is not None:
            independent = max(count / design_effect(ratios, self.groups[known]), 2)
            stretch *= _normal_reach(independent, level) / _normal_reach(count, level)
        if stretch > 1:
            middle = np.quantile(ratios, 0.5, weights=weights, method="inverted_cdf")
            ends = middle + stretch * (ends - middle)
        return np.outer(spreads + self.floor, ends)


def _normal_reach(n_rows: float, level: float) -> float:
    """Half of a normal prediction interval from so many rows, in their standard deviations."""
    return float(special.stdtrit(n_rows - 1, (1 + level) / 2)) * math.sqrt(1 + 1 / n_rows)


def _checksum(sample: Sample) -> int:
    """Of the target and of a few hundred rows, which is enough to notice other rows or another order."""
    cells = sample.table.values[:: 1 + len(sample) // 256]
    return zlib.crc32(
        np.where(np.isnan(cells), np.inf, cells + 0.0).tobytes(), zlib.crc32((sample.y + 0.0).tobytes())
    )


def held_out_error(sample: Sample, held_out: Array) -> float:
    """The mean squared error or the error rate, over the rows that have a prediction."""
    known = ~np.isnan(held_out.reshape(len(sample), -1)[:, 0])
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
    for each in members.each(sample.table, results.bags()):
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
    sample: Sample, recipes: Sequence[Recipe], folds: list[Split] | None, calibrate: bool, n_jobs: int | None
) -> Curve:
    """Each recipe's error with few members, out of bag or on `folds`. All draw the same bags."""
    full, seed = recipes[0].n_members, recipes[0].seed
    small = [replace(recipe, n_members=min(full, TUNING_MEMBERS), seed=seed) for recipe in recipes]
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
    missed = np.isnan(held_out.reshape(len(sample), -1)[:, 0])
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
