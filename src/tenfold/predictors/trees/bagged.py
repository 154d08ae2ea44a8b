"""Bags and forests: their members, calibration and out-of-bag results."""

import math

import numpy as np
from scipy import special
from scipy.special import log_softmax

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, plural
from tenfold.findings import notify
from tenfold.numerics.design_effect import design_effect
from tenfold.predictors.base import Fit
from tenfold.predictors.explain.shares import Contributions
from tenfold.predictors.trees.committee import Committee
from tenfold.predictors.trees.ensemble import Ensemble
from tenfold.predictors.tuning import Tuning
from tenfold.store.records import record, require

TEMPERATURES = (0.1, 100.0)


@record("forest_calibration")
class Calibration:
    """p ∝ π·(q/π)^(1/T), where q = (1 − s)·votes + s·π and π holds the classes' shares.

    As the temperature T rises, p tends to π, so a forest with no skill does no worse than the baseline.
    """

    shares: Vector
    smoothing: float
    temperature: float

    def check(self) -> None:
        require(((self.shares > 0) & (self.shares <= 1)).all(), "a positive share for each class")
        require(0 < self.smoothing <= 1, "a smoothing between 0 and 1")
        require(TEMPERATURES[0] / 2 < self.temperature < np.inf, "a positive temperature")

    def log_probabilities(self, votes: Matrix) -> Matrix:
        lift = np.log((1 - self.smoothing) * votes / self.shares + self.smoothing)
        logs: Matrix = log_softmax(np.log(self.shares) + lift / self.temperature, axis=1)
        return logs

    def apply(self, votes: Matrix) -> Matrix:
        return np.exp(self.log_probabilities(votes))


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

    @property
    def kept_weights(self) -> Vector:
        return np.ones(len(self.prediction)) if self.weights is None else self.weights[self.weights > 0]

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


@record("bagging_fit")
class Bagged(Fit):
    """The members, and their out-of-bag results if they were fitted on bootstrap samples."""

    members: Ensemble | Committee
    max_features: int
    min_leaf: int
    impurity_shares: Vector | None
    out_of_bag: OutOfBag | None
    calibration: Calibration | None
    tuning: Tuning | None

    def check(self) -> None:
        classes = (self.members.n_classes,) if self.members.n_classes else ()
        if (results := self.out_of_bag) is not None:
            require(results.prediction.shape[1:] == classes, "an out-of-bag prediction for each row")
            require(len(results.seeds) == len(self.members), "a seed for each member")
        require(self.calibration is None or self.calibration.shares.shape == classes, "a share a class")

    def check_schema(self, schema: Schema) -> None:
        self.members.check_schema(schema)
        require(1 <= self.max_features <= len(schema) and self.min_leaf >= 1, "settings within their range")
        require(self.impurity_shares is None or len(self.impurity_shares) == len(schema), "a share a column")

    def typical(self, sample: Sample) -> None:
        """It needs nothing more."""

    def contributions(self, table: Table, typical: Matrix | None, n_jobs: int | None) -> Contributions:
        return self.members.contributions(table, n_jobs)

    def from_own_scale(self, scores: Matrix, n_classes: int) -> Matrix:
        return self.finish(np.maximum(scores, 0) if n_classes else scores)

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        return self.finish(self.members.predict(table, n_jobs))

    @property
    def fallback(self) -> str:
        return self._fits[0].fallback if self._fits else "take the larger branch"

    @property
    def holds_rows(self) -> bool:
        return any(fit.holds_rows for fit in self._fits)

    @property
    def _fits(self) -> list[Fit]:
        """The members' records, unless they are compiled trees."""
        if isinstance(self.members, Ensemble):
            return []
        return [each.fitted.model for each in self.members.estimators]

    def check_classes(self, n_classes: int) -> None:
        require(self.members.n_classes == n_classes, "members of the model's own classes")

    def finish(self, means: Array) -> Array:
        return means if self.calibration is None else self.calibration.apply(means)
