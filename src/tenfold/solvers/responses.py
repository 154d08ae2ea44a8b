"""Distributions of a target that is a number, and the robust losses that stand in for one."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tenfold.arrays import Array, Matrix, Vector
from tenfold.solvers.distributions import Distribution, ScalarCurvature
from tenfold.solvers.newton import Curvature

_HUBER_DEVIATIONS = 1.345  # for 95% efficiency under normal errors
_NORMAL_SCALE = 1.4826  # the deviation of normal errors whose median size is 1


class Normal(Distribution):
    """The score is the mean, and the loss is half the squared error."""

    def link(self, mean: Vector) -> Vector:
        return mean

    def mean(self, scores: Matrix) -> Matrix:
        return scores

    def losses(self, y: Array, scores: Matrix) -> Vector:
        return np.asarray(np.square(y - scores[:, 0]) / 2)

    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        return (weights * (scores[:, 0] - y))[:, None], ScalarCurvature(weights)


class LogLinked(Distribution):
    """The score is the logarithm of the mean."""

    def link(self, mean: Vector) -> Vector:
        return np.log(mean)

    def mean(self, scores: Matrix) -> Matrix:
        return np.exp(scores)


class Poisson(LogLinked):
    """For counts, or any target of 0 or more whose variance is in proportion to its mean."""

    def losses(self, y: Array, scores: Matrix) -> Vector:
        return np.asarray(special.xlogy(y, y) - y * scores[:, 0] - y + np.exp(scores[:, 0]))

    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        mean = np.exp(scores[:, 0])
        return (weights * (mean - y))[:, None], ScalarCurvature(weights * mean)


@dataclass(frozen=True)
class NegativeBinomial(LogLinked):
    """For counts whose variance is μ + μ² / `theta`."""

    theta: float

    def losses(self, y: Array, scores: Matrix) -> Vector:
        mean = np.exp(scores[:, 0])
        rest = (y + self.theta) * (np.log1p(y / self.theta) - np.log1p(mean / self.theta))
        return np.asarray(special.xlogy(y, y) - y * scores[:, 0] - rest)

    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        mean = np.exp(scores[:, 0])
        damping = 1 / (1 + mean / self.theta)
        curvature = weights * mean * (1 + y / self.theta) * np.square(damping)
        return (weights * (mean - y) * damping)[:, None], ScalarCurvature(curvature)


class Gamma(LogLinked):
    """For a positive target whose deviation is in proportion to its mean. The curvature is the expected one."""

    def losses(self, y: Array, scores: Matrix) -> Vector:
        log_ratio = np.log(y) - scores[:, 0]
        return np.asarray(np.expm1(log_ratio) - log_ratio)

    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        return (weights * (1 - y * np.exp(-scores[:, 0])))[:, None], ScalarCurvature(weights)


@dataclass(frozen=True)
class Quantile(Normal):
    """The pinball loss, whose best constant is that quantile. It has no curvature, so the weights stand in."""

    level: float = 0.5

    def losses(self, y: Array, scores: Matrix) -> Vector:
        residuals = y - scores[:, 0]
        return np.asarray(residuals * (self.level - (residuals < 0)))

    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        slopes = np.where(y == scores[:, 0], 0, (y < scores[:, 0]) - self.level)
        return (weights * slopes)[:, None], ScalarCurvature(weights)

    def start(self, y: Array, weights: Vector, offset: Matrix | None = None) -> Vector:
        residuals = y if offset is None else y - offset[:, 0]
        return self.best_constants(residuals, weights, np.zeros(len(y), dtype=np.int64), 1)

    def best_constants(self, residuals: Vector, weights: Vector, sets: Array, n_sets: int) -> Vector:
        """The least residual of each set of rows that has `level` of their weight at or below it, or 0 if empty."""
        order = np.argsort(residuals)
        order = order[np.argsort(sets[order], kind="stable")]
        totals, sizes = np.bincount(sets, weights, n_sets), np.bincount(sets, minlength=n_sets)
        # As shares of its own set, a light set's weights are not lost beside a heavy one's.
        below, stops = np.cumsum(weights[order] / totals[sets[order]]), np.cumsum(sizes)
        places = np.searchsorted(below, np.cumsum(sizes > 0) - 1 + self.level - 1e-9)
        return np.append(residuals[order], 0)[
            np.where(sizes > 0, np.clip(places, stops - sizes, stops - 1), -1)
        ]


class Huber(Quantile):
    """Squared near the fit, and absolute beyond 1.345 robust deviations of the residuals.

    The threshold follows the residuals as a fit improves, so fits are compared by `losses` at the median.
    """

    def derivatives(self, y: Array, weights: Vector, scores: Matrix) -> tuple[Matrix, Curvature]:
        residuals = y - scores[:, 0]
        threshold = _threshold(residuals, weights)
        return (-weights * np.clip(residuals, -threshold, threshold))[:, None], ScalarCurvature(weights)

    def start(self, y: Array, weights: Vector, offset: Matrix | None = None) -> Vector:
        """The median, since there are no residuals yet to give a threshold."""
        return Quantile().start(y, weights, offset)

    def best_constants(self, residuals: Vector, weights: Vector, sets: Array, n_sets: int) -> Vector:
        """One step from each set's median (Friedman 2001)."""
        medians, threshold = (
            super().best_constants(residuals, weights, sets, n_sets),
            _threshold(residuals, weights),
        )
        pulls = np.bincount(sets, weights * np.clip(residuals - medians[sets], -threshold, threshold), n_sets)
        return medians + pulls / np.maximum(np.bincount(sets, weights, n_sets), np.finfo(float).tiny)


def _threshold(residuals: Vector, weights: Vector) -> float:
    """Residuals of 0 are left out of it, or a target that is mostly one value would give none."""
    moved = residuals != 0
    if not moved.any():
        return 0.0
    return (
        _HUBER_DEVIATIONS
        * _NORMAL_SCALE
        * float(Quantile().start(np.abs(residuals[moved]), weights[moved])[0])
    )
