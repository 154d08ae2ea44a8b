"""Regression under losses that grow linearly: minimise Σ w loss(y − Zθ) + ½ Σ pⱼθⱼ².

An intercept is a column of ones in Z with no penalty. The unpenalised columns must be linearly
independent, and y should be centred if there is an intercept.

Huber's loss is smooth, and goes to the Newton driver. The absolute, quantile and ε-insensitive losses
have kinks, and go to a primal-dual interior-point method (Portnoy and Koenker's, with Mehrotra's
corrector). Where the minimum is not unique, that ends inside the set of minima and not at a corner.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from tenfold.arrays import EPSILON, Array, Matrix, Vector
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers import newton
from tenfold.solvers.distributions import ScalarCurvature
from tenfold.solvers.newton import Curvature

# In units of the noise's scale, the threshold that is 95% efficient when the noise is Gaussian.
HUBER_THRESHOLD = 1.345
# For Gaussian noise of standard deviation σ, the ε-insensitive fit varies least at ε = 0.612σ.
_BEST_EPSILON = 0.612
_MEDIAN_ABSOLUTE_NORMAL = 0.6745


@dataclass(frozen=True)
class RobustSolution:
    """θ and the evidence for it.

    `gap` is how far the objective may be above its minimum, as a share of its typical size. `scale` is
    Huber's estimate of the noise's standard deviation, and NaN for the other losses.
    """

    coefficients: Vector
    objective: float
    gap: float
    iterations: int
    converged: bool
    scale: float = np.nan


def weighted_median(values: Vector, weights: Vector) -> float:
    """The median of values that are each repeated as often as their weight."""
    if (weights == weights[0]).all():
        return float(np.median(values))
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    middle = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())


def robust_scale(residuals: Vector, weights: Vector) -> float:
    """median |r| / 0.6745, which estimates the standard deviation of Gaussian noise."""
    return weighted_median(np.abs(residuals), weights) / _MEDIAN_ABSOLUTE_NORMAL


def typical_size(values: Vector, weights: Vector) -> float:
    """A size that neither outliers nor a majority of zeros can decide. It is 0 only if all values are."""
    some = values != 0
    return robust_scale(values[some], weights[some]) if some.any() else 0.0


def _first_guess(design: Matrix, y: Vector, weights: Vector, penalty: Vector, unit: float) -> Vector:
    """Least squares, with wild targets pulled in."""
    factor = newton.cholesky(newton.weighted_gram(design, weights) + np.diag(penalty))
    moments = (weights * np.clip(y, -10 * unit, 10 * unit)) @ design
    return np.asarray(linalg.cho_solve((factor, True), moments, check_finite=False))


@dataclass(frozen=True)
class Huber:
    """Σ w ρ(y − s), where ρ(r) is r²/2 up to |r| = δ, the `threshold`, and δ|r| − δ²/2 beyond."""

    y: Vector
    weights: Vector
    threshold: float
    n_outputs: int = 1

    def value(self, scores: Matrix) -> float:
        residuals = self.y - scores[:, 0]
        pull = np.clip(residuals, -self.threshold, self.threshold)
        return float(self.weights @ (pull * (residuals - pull / 2)))

    def derivatives(self, scores: Matrix) -> tuple[Matrix, Curvature]:
        residuals = self.y - scores[:, 0]
        share = self.threshold / np.maximum(np.abs(residuals), self.threshold)
        # The true curvature past δ is 0, which leaves no Newton step for a term whose rows are all
        # outliers. A little of the reweighted least-squares curvature δ/|r| gives it one.
        curvature = np.where(share == 1, 1.0, 0.01 * share)
        return -(self.weights * share * residuals)[:, None], ScalarCurvature(self.weights * curvature)


def fit_huber(
    design: Matrix,
    y: Vector,
    weights: Vector,
    penalty: Vector | None = None,
    *,
    threshold: float = HUBER_THRESHOLD,
    start: Vector | None = None,
) -> RobustSolution:
    """Huber's fit at δ = threshold × scale, where the scale is `robust_scale` of the fit's own residuals.

    With no outliers, a penalty of α on each column gives the fit of RSS + α‖θ‖². If more than half of the
    rows can be fitted exactly, the scale is 0 and the fit is its limit, that of the absolute loss.
    """
    penalty = np.zeros(design.shape[1]) if penalty is None else penalty
    unit = typical_size(y, weights)
    if unit == 0:
        return RobustSolution(np.zeros(design.shape[1]), 0.0, 0.0, 0, True, 0.0)
    theta = _first_guess(design, y, weights, penalty, unit) if start is None else start
    search = _ScaleSearch(design, y, weights, penalty, threshold, unit, theta)
    scale = search.run()
    if scale == 0:
        limit = fit_absolute(design, y, weights, penalty / (threshold * search.smallest))
        return replace(limit, objective=0.0, iterations=limit.iterations + search.iterations, scale=0.0)
    theta = search.theta
    objective = Huber(y, weights, threshold * scale).value(design @ theta[:, None]) + penalty @ theta**2 / 2
    return RobustSolution(theta, float(objective), search.gap, search.iterations, search.converged, scale)


@dataclass
class _ScaleSearch:
    """Finds the scale that reproduces itself, starting each fit from the one before."""

    design: Matrix
    y: Vector
    weights: Vector
    penalty: Vector
    threshold: float
    unit: float
    theta: Vector
    gap: float = np.inf
    iterations: int = 0
    converged: bool = False

    @property
    def smallest(self) -> float:
        """Below this, a scale is little more than rounding."""
        return 1e-10 * self.unit

    def run(self) -> float:
        scale = max(robust_scale(self.y - self.design @ self.theta, self.weights), self.smallest)
        excess = self.excess(scale)
        # Plain iteration takes the next scale from the residuals. Ever longer strides bracket its limit.
        for stride in 1.5 ** np.arange(1, 80):
            if excess == 0:
                return scale
            if excess < 0 and scale == self.smallest:
                return 0.0
            other = max(scale + stride * excess, scale / 10, self.smallest)
            other_excess = self.excess(other)
            if np.sign(other_excess) == -np.sign(excess):
                return self._root({scale: excess, other: other_excess})
            scale, excess = other, other_excess
        self.converged = False
        return scale

    def _root(self, ends: dict[float, float]) -> float:
        root = optimize.brentq(
            lambda scale: ends.get(scale) or self.excess(scale), *ends, xtol=1e-10 * min(ends), disp=False
        )
        self.excess(root)
        return float(root)

    def excess(self, scale: float) -> float:
        """Fit at this scale, and say by how much the residuals' scale exceeds it; 0 if only by rounding."""
        excess = robust_scale(self._fit(self.threshold * scale), self.weights) - scale
        return excess if abs(excess) > 1e-10 * scale else 0.0

    def _fit(self, delta: float) -> Vector:
        """The residuals of the minimum at δ.

        A wild target would swamp the objective by which Newton's method judges its progress. Moving it
        closer changes nothing so long as it stays an outlier on the same side, which is then checked.
        """
        tolerance = max(1e-18, (100 * EPSILON * self.unit / delta) ** 2)
        fitted = self.design @ self.theta
        for reach in delta * 10.0 ** np.arange(3, 30):
            near = np.clip(self.y, fitted - reach, fitted + reach)
            loss = Huber(near, self.weights, delta)
            solution = newton.minimize(
                self.design, loss, self.penalty, self.theta[:, None], tolerance=tolerance, iterative=False
            )
            self.theta, fitted = solution.coefficients[:, 0], solution.scores[:, 0]
            self.gap, self.converged = solution.gap, solution.converged
            self.iterations += solution.iterations
            if np.array_equal(np.clip(near - fitted, -delta, delta), np.clip(self.y - fitted, -delta, delta)):
                break
        return self.y - fitted


def fit_quantile(
    design: Matrix, y: Vector, weights: Vector, penalty: Vector | None = None, *, quantile: float
) -> RobustSolution:
    """The loss is τr above the fit and (τ − 1)r below it, for a `quantile` τ strictly between 0 and 1."""
    return _interior_point(design, weights, penalty, _Kinks.of([y], [quantile - 1], [quantile], [0.0]))


def fit_absolute(design: Matrix, y: Vector, weights: Vector, penalty: Vector | None = None) -> RobustSolution:
    """The loss is |r|."""
    return _interior_point(design, weights, penalty, _Kinks.of([y], [-1.0], [1.0], [0.0]))


def fit_epsilon(
    design: Matrix, y: Vector, weights: Vector, penalty: Vector | None = None, *, epsilon: float
) -> RobustSolution:
    """The loss is max(|r| − ε, 0). With a penalty of 1/C, this is support vector regression."""
    if epsilon == 0:
        return fit_absolute(design, y, weights, penalty)
    kinks = _Kinks.of([y - epsilon, y + epsilon], [0.0, -1.0], [1.0, 0.0], [0.5, -0.5])
    return _interior_point(design, weights, penalty, kinks)


def automatic_epsilon(design: Matrix, y: Vector, weights: Vector, penalty: Vector | None = None) -> float:
    """The best ε for Gaussian noise, whose scale is taken from the residuals of the median fit."""
    residuals = y - design @ fit_absolute(design, y, weights, penalty).coefficients
    return _BEST_EPSILON * robust_scale(residuals, weights)


class _Kinks(NamedTuple):
    """A row's loss as Σ max(low·r, high·r) over its kinks, with r = target − score. Arrays are kinks × rows.

    `inside` are slopes strictly between `low` and `high` that sum to 0 over the kinks.
    """

    targets: Matrix
    low: Matrix
    high: Matrix
    inside: Matrix

    @classmethod
    def of(cls, targets: list[Vector], *slopes: list[float]) -> "_Kinks":
        return cls(np.array(targets), *np.array(slopes)[:, :, None])

    def losses(self, scores: Vector) -> Vector:
        residuals = self.targets - scores
        return np.asarray(np.maximum(self.low * residuals, self.high * residuals).sum(axis=0))


class _Iterate(NamedTuple):
    """An iterate, or a step between two. Each residual is `above` − `below`, and has a slope d.

    The minimum is where Zᵀ(wd) = Pθ and above·(high − d) = below·(d − low) = 0. `headroom` is
    high − d and `footroom` is d − low; keeping both saves the digits of whichever is near 0.
    """

    theta: Vector
    above: Matrix
    below: Matrix
    headroom: Matrix
    footroom: Matrix

    def gap(self, shares: Vector) -> float:
        """The mean over rows of the duality gap."""
        return float((self.above * self.headroom + self.below * self.footroom).sum(axis=0) @ shares)

    def moved(self, step: "_Iterate", share: float, *, together: bool) -> tuple["_Iterate", float]:
        """Go that `share` of the way to the boundary, and at most the whole step. Also the dual's length."""
        falls = [-float((change / value).min()) for value, change in zip(self[1:], step[1:], strict=True)]
        primal, dual = (share / max(*pair, share) for pair in (falls[:2], falls[2:]))
        if together:
            primal = dual = min(primal, dual)
        lengths = (primal, primal, primal, dual, dual)
        return _Iterate(*(at + length * by for at, length, by in zip(self, lengths, step, strict=True))), dual


def _interior_point(
    design: Matrix, weights: Vector, penalty: Vector | None, kinks: _Kinks, max_iter: int = 500
) -> RobustSolution:
    """Follow the central path. A row's barrier has its weight, so weights act as repeats even among ties."""
    penalty = np.zeros(design.shape[1]) if penalty is None else penalty
    y, shares = kinks.targets.mean(axis=0), weights / weights.sum()
    unit = typical_size(y, weights)
    if unit == 0:
        return RobustSolution(np.zeros(design.shape[1]), 0.0, 0.0, 0, True)
    theta = _first_guess(design, y, weights, penalty * unit, unit)
    residuals = kinks.targets - design @ theta
    margin = max(typical_size(residuals[0], weights), 1e-6 * unit)
    limits = kinks.high - kinks.inside, kinks.inside - kinks.low
    room = (np.broadcast_to(each, residuals.shape) for each in limits)
    point = _Iterate(theta, np.maximum(residuals, 0) + margin, np.maximum(-residuals, 0) + margin, *room)
    # The share that is left of the start's error in Zᵀ(wd) = Pθ, which each step reduces by its length.
    infeasible = float((penalty * theta).any())
    for iteration in range(max_iter + 1):
        checkpoint()
        scores = design @ point.theta
        losses = kinks.losses(scores)
        size = max(float(np.minimum(losses, 10 * unit) @ shares), 1e-3 * unit)  # outliers must not set it
        gap = max(point.gap(shares) / size, infeasible)
        if gap <= 1e-12 or iteration == max_iter:
            break
        point, length = _predict_and_correct(design, weights, penalty, kinks, point, scores)
        infeasible *= 1 - length
    objective = float(weights @ losses + penalty @ point.theta**2 / 2)
    return RobustSolution(point.theta, objective, gap, iteration, gap <= 1e-9)


def _predict_and_correct(
    design: Matrix, weights: Vector, penalty: Vector, kinks: _Kinks, point: _Iterate, scores: Vector
) -> tuple[_Iterate, float]:
    """One of Mehrotra's steps: two Newton directions from one factorisation."""
    theta, above, below, headroom, footroom = point
    upward, downward = above / headroom, below / footroom
    stiffness = 1 / (upward + downward)
    gram = newton.weighted_gram(design, weights * stiffness.sum(axis=0))
    factor = newton.cholesky(gram + np.diag(penalty))
    residuals, slopes = kinks.targets - scores, kinks.low + footroom

    def direction(aim_above: Array | float, aim_below: Array | float) -> _Iterate:
        """Towards above·headroom = aim_above·headroom, and likewise below."""
        pull = stiffness * (residuals - aim_above + aim_below)
        moments = (weights * (pull + slopes).sum(axis=0)) @ design - penalty * theta
        change = linalg.cho_solve((factor, True), moments, check_finite=False)
        turn = pull - stiffness * (design @ change)
        rise, fall = aim_above - above + upward * turn, aim_below - below - downward * turn
        return _Iterate(change, rise, fall, -turn, turn)

    # A penalty ties θ to the slopes, so they must then take steps of one length.
    together, shares = bool(penalty.any()), weights / weights.sum()
    bold, gap = direction(0.0, 0.0), point.gap(shares)
    progress = point.moved(bold, 1.0, together=together)[0].gap(shares) / gap
    barrier = progress**3 * gap / (2 * len(residuals))
    aim_above = (barrier - bold.above * bold.headroom) / headroom
    aim_below = (barrier - bold.below * bold.footroom) / footroom
    return point.moved(direction(aim_above, aim_below), 0.99, together=together)
