"""Metrics of held-out predictions, pooled over folds, under any number of reweightings at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tenfold.arrays import Array, Indices, Vector
from tenfold.data.families import ResponseFamily
from tenfold.numerics.probabilities import Costs, decide
from tenfold.resampling.losses import ROW_LOSSES, ratio

REGRESSION_METRICS = ("rmse", "mae", "r2")
CLASSIFICATION_METRICS = ("log_loss", "brier", "error", "auc")
LARGER_IS_BETTER = ("r2", "auc")

# Maps how often each bundle of rows is drawn (..., bundles) to the metric's loss (...): see `as_score`.
Scorer = Callable[[Array], Array]

_MOST_BUNDLES = 5000


@dataclass(frozen=True)
class HeldOut:
    """The truth about rows that models did not see. Rows of one `unit` are resampled together."""

    y: Array
    weights: Vector
    folds: Indices
    units: Indices
    costs: Costs | None = None
    n_classes: int = 0
    family: ResponseFamily | None = None

    @cached_property
    def bundles(self) -> Indices:
        """What is resampled: the units or, if they are many, random bundles of them.

        The bundles' sums vary just as the units' would, and a resample then costs the same at any size.
        """
        n_units = int(self.units.max()) + 1
        if n_units <= _MOST_BUNDLES:
            return self.units
        return (np.random.default_rng(0).permutation(n_units) % _MOST_BUNDLES)[self.units]

    @property
    def once(self) -> Vector:
        """The counts that take every row once."""
        return np.ones(self.bundles.max() + 1)

    def scorer(self, metric: str, predictions: Array) -> Scorer:
        if metric == "auc":
            from tenfold.resampling.auc import area_under_curve  # only this metric should pay for Numba

            area = area_under_curve(self.y, predictions, self.weights, self.folds, self.bundles)
            return lambda counts: 1 - area(counts)
        losses, sizes = self.bundle_losses(metric, predictions), self._totals(1.0)
        if metric != "r2":
            return lambda counts: ratio(counts @ losses, counts @ sizes)
        y = self.y - np.average(self.y, weights=self.weights)
        sums, squares = self._totals(y), self._totals(np.square(y))

        def unexplained(counts: Array) -> Array:
            about_zero = counts @ squares
            about_mean = about_zero - ratio(np.square(counts @ sums), counts @ sizes)
            # Rows that all have one value have no R², but rounding leaves them a trace of variance.
            return ratio(counts @ losses, np.where(about_mean > 1e-12 * about_zero, about_mean, 0))

        return unexplained

    def bundle_losses(self, metric: str, predictions: Array) -> Vector:
        return self._totals(self.row_losses(metric, predictions))

    def _totals(self, values: Vector | float) -> Vector:
        return np.bincount(self.bundles, self.weights * values).astype(np.float64, copy=False)

    def score(self, metric: str, predictions: Array) -> float:
        return float(as_score(metric, self.scorer(metric, predictions)(self.once)))

    def row_losses(self, metric: str, predictions: Array) -> Vector:
        if metric == "deviance" and self.family is not None:
            return self.family.deviances(self.y, predictions)
        if metric not in ("error", "cost"):
            return ROW_LOSSES[row_loss_name(metric)](self.y, predictions)
        wrong: Vector = (decide(predictions, self.costs) != self.y).astype(np.float64)
        if metric == "error" or self.costs is None:
            return wrong
        return wrong * np.where(self.y == 1 - self.costs.positive, self.costs.false_alarm, self.costs.miss)


def row_loss_name(metric: str) -> str:
    """The loss that a metric averages over rows."""
    return "mse" if metric in ("rmse", "r2") else metric


def as_score(metric: str, loss: Array | float) -> Array:
    """A metric from its loss, which is never negative and is better when smaller.

    The losses are the mean squared error for "rmse", 1 − R² and 1 − AUC, and otherwise the metric itself.
    """
    loss = np.asarray(loss)
    return np.sqrt(loss) if metric == "rmse" else 1 - loss if metric in LARGER_IS_BETTER else loss
