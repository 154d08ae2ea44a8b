"""A penalty λ for each group of columns, by restricted maximum likelihood (REML).

The penalty is the prior θⱼ ~ N(0, φ/λ), and the intercept, which is last, has a flat one. With
H = ZᵀWZ + Λ and D the least penalised sum of squares, minus twice the log likelihood of ρ = log λ is

    D/φ + log|H| − log|Λ|,    or, with φ profiled out,    (n − 1) log D + log|H| − log|Λ|.

Newton's method minimises it (Wood 2011). A logistic model alternates steps in ρ, on the quadratic
approximation to its loss, with steps in θ; this has the fixed point of Fellner and Schall's updates.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers import newton
from tenfold.solvers.distributions import Bernoulli
from tenfold.solvers.rows import Block, Rows, add_each

# A vague normal prior on ρ. Without it the best penalty of a straight line is infinite, and that of a
# column which separates the classes is 0.
_PRIOR_MEAN, _PRIOR_VARIANCE = np.log(10.0), 100.0
_LEAST, _GREATEST = -15.0, 25.0
_LONGEST_STEP, _MOST_STEPS = 3.0, 200
# A quadratic serves for further steps in ρ while they change it by less than this share of the log loss.
_TRUSTED_CHANGE = 1e-3
# The fewest rows for each column in the subsample that gives a tall logistic problem its start.
_PILOT_ROWS, _MOST_PILOT_CELLS = 20, 1 << 24

# One penalty for all groups, one for each, or None to choose them.
Penalties = float | Vector | None


@dataclass(frozen=True, eq=False)
class Smoothed:
    """A fit at the penalties `alphas`. `inverse` is H⁻¹, and `edf` is each coefficient's diag(H⁻¹ZᵀWZ).

    `robust` is the covariance of θ if the rows are in clusters. Otherwise that is φH⁻¹.
    """

    theta: Vector
    alphas: Vector
    inverse: Matrix
    edf: Vector
    deviance: float
    converged: bool
    point: "_AtPenalties"
    robust: Matrix | None = None


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """The loss θᵀGθ − 2θᵀb. If the scale is unknown, `rss` gives the whole loss, on `freedom` degrees."""

    gram: Matrix
    target: Vector
    groups: Indices
    rss: Callable[[Vector], float] | None = None
    freedom: int = 0


class _AtPenalties:
    """A quadratic's solution at one ρ, and the criterion there."""

    def __init__(self, problem: _Quadratic, rho: Vector) -> None:
        self.problem, self.rho, self.penalty = problem, rho, _penalty(rho, problem.groups)
        self.factor = newton.cholesky(problem.gram + np.diag(self.penalty))
        self.theta: Vector = linalg.cho_solve((self.factor, True), problem.target, check_finite=False)
        if problem.rss is None:
            misfit, self.scale = -float(self.theta @ problem.target), 1.0
        else:
            total = problem.rss(self.theta) + float(self.penalty @ self.theta**2) or 1.0
            misfit, self.scale = problem.freedom * np.log(total), total / problem.freedom
        determinants = 2 * np.log(np.diag(self.factor)).sum() - rho[problem.groups].sum()
        self.criterion = misfit + determinants + np.square(rho - _PRIOR_MEAN).sum() / _PRIOR_VARIANCE

    @cached_property
    def inverse(self) -> Matrix:
        return newton.inverse_from_factor(self.factor)

    def derivatives(self, inflation: Vector | None = None) -> tuple[Vector, Matrix]:
        """The criterion's gradient and Hessian in ρ, in terms of A = √Λ H⁻¹ √Λ and u = √Λ θ / √φ.

        `inflation` multiplies φ in each group of columns.
        """
        member = np.equal.outer(self.problem.groups, np.arange(len(self.rho))).astype(np.float64)
        roots = np.sqrt(self.penalty[:-1])
        a, u = self.inverse[:-1, :-1] * np.outer(roots, roots), roots * self.theta[:-1] / np.sqrt(self.scale)
        u = u if inflation is None else u / np.sqrt(inflation[self.problem.groups])
        sizes, traces = u**2 @ member, np.diag(a) @ member
        gradient = sizes + traces - member.sum(axis=0) + 2 * (self.rho - _PRIOR_MEAN) / _PRIOR_VARIANCE
        coupling = member.T @ (a * (a + 2 * np.outer(u, u))) @ member
        hessian = np.diag(sizes + traces + 2 / _PRIOR_VARIANCE) - coupling
        if self.problem.rss is not None:
            hessian -= np.outer(sizes, sizes) / self.problem.freedom
        return gradient, hessian

    def _newton_step(self, inflation: Vector | None = None) -> tuple[Vector, Vector]:
        """The gradient, and the step to subtract from ρ."""
        checkpoint()
        gradient, hessian = self.derivatives(inflation)
        free = np.where(gradient > 0, self.rho > _LEAST, self.rho < _GREATEST)
        step = np.zeros(len(free))
        step[free] = newton.damped_step(hessian[np.ix_(free, free)], gradient[free], _LONGEST_STEP)
        return gradient, step

    def improve(self) -> "tuple[_AtPenalties, float]":
        """The point after a damped Newton step, and by how much the criterion fell."""
        gradient, step = self._newton_step()
        for length in 0.5 ** np.arange(12):
            if length * (gradient @ step) < 1e-9:
                break
            trial = _AtPenalties(self.problem, np.clip(self.rho - length * step, _LEAST, _GREATEST))
            if trial.criterion < self.criterion:
                return trial, self.criterion - trial.criterion
        return self, 0.0

    def balanced(self, inflation: Vector) -> "_AtPenalties":
        """The point where the gradient under this `inflation` is 0.

        That is the gradient of no criterion, so there is no line search. Each ρ's steps shorten when they turn back.
        """
        point, lengths, last = self, np.ones(len(self.rho)), np.zeros(len(self.rho))
        for _ in range(_MOST_STEPS):
            gradient, step = point._newton_step(inflation)
            lengths[step * last < 0] *= 0.6
            last = lengths * step
            point = _AtPenalties(self.problem, np.clip(point.rho - last, _LEAST, _GREATEST))
            if np.abs(gradient * last).sum() < 1e-2:
                break
        return point

    @property
    def edf(self) -> Vector:
        return np.asarray(np.clip(1 - self.penalty * np.diag(self.inverse), 0, 1))


def _penalty(rho: Vector, groups: Indices) -> Vector:
    return np.append(np.exp(rho)[groups], 0.0)


def _start(groups: Indices, alpha: Penalties) -> Vector:
    return np.full(groups.max(initial=0) + 1, _PRIOR_MEAN if alpha is None else np.log(alpha))


def smooth_regression(rows: Rows, covariance: Matrix, groups: Indices, alpha: Penalties) -> Smoothed:
    """Penalised least squares, at `alpha` or else by REML. Weights have a mean of 1.

    y and the columns before the intercept are centred, and `covariance` is theirs, with y last.
    """
    gram = len(rows) * linalg.block_diag(covariance[:-1, :-1], 1.0)
    problem = _Quadratic(gram, len(rows) * np.append(covariance[-1, :-1], 0.0), groups)
    rho = _start(groups, alpha)
    anchor = _AtPenalties(problem, rho).theta
    least, pull = _residual_sums(rows, anchor)

    def rss(theta: Vector) -> float:
        """Expanded about a good fit, and not about 0, it loses few digits and needs no pass over the rows."""
        step = theta - anchor
        return max(least + float(step @ (gram @ step - 2 * pull)), 0.0)

    point = _AtPenalties(replace(problem, rss=rss, freedom=max(len(rows) - 1, 1)), rho)
    converged = alpha is not None or not covariance[-1, -1]
    for _ in range(_MOST_STEPS):
        if converged:
            break
        point, gain = point.improve()
        converged = gain < 1e-6
    deviance = rss(point.theta)
    if deviance < 1e-4 * least:
        deviance = _residual_sums(rows, point.theta)[0]
    return Smoothed(point.theta, np.exp(point.rho), point.inverse, point.edf, deviance, converged, point)


def _residual_sums(rows: Rows, theta: Vector) -> tuple[float, Vector]:
    """rᵀWr and ZᵀWr."""

    def term(block: Block) -> tuple[float, Vector]:
        residuals = block.y - block.design @ theta
        return float(block.weights @ np.square(residuals)), (block.weights * residuals) @ block.design

    sums: tuple[float, Vector] = rows.total(term, add_each)
    return sums


@dataclass(frozen=True, eq=False)
class _LogLoss(newton.PenalisedPoint):
    """A point of the log loss. A pass may have to build the rows, so one pass gives the loss and both derivatives."""

    rows: Rows
    penalty: Vector
    theta: Matrix
    loss: float
    loss_gradient: Matrix
    information: Matrix

    @classmethod
    def at(cls, rows: Rows, penalty: Vector, theta: Matrix) -> Self:
        def term(block: Block) -> tuple[float, Matrix, Matrix]:
            loss, scores = Bernoulli().on(block.y, block.weights), block.design @ theta
            errors, curvature = loss.derivatives(scores)
            gram = newton.weighted_gram(block.design, curvature.entry(0, 0))
            return loss.value(scores), block.design.T @ errors, gram

        return cls(rows, penalty, theta, *rows.total(term, add_each))

    def line(self, step: Matrix) -> Callable[[float], Self]:
        return lambda length: self.at(self.rows, self.penalty, self.theta - length * step)

    def refit(self, penalty: Vector, tolerance: float) -> "newton.Descent[_LogLoss]":
        """Newton steps from here under another penalty. Every point has a Hessian already, so none is reused."""

        def direction(point: _LogLoss, _: float) -> Matrix:
            return newton.solve_factored(newton.cholesky(point.hessian), point.gradient)

        return newton.descend(replace(self, penalty=penalty), direction, tolerance=tolerance)

    def approximate(self, groups: Indices, rho: Vector) -> _AtPenalties:
        target = self.information @ self.theta - self.loss_gradient
        return _AtPenalties(_Quadratic(self.information, target[:, 0], groups), rho)


def smooth_logistic(
    rows: Rows, groups: Indices, log_odds: float, alpha: Penalties, start: Vector | None = None
) -> Smoothed:
    """Penalised logistic regression, at `alpha` or else by REML. `log_odds` is the fit with no columns."""
    if start is None or alpha is None:
        fit, rho, converged = _settle(rows, groups, log_odds, alpha)
    else:
        rho, converged = _start(groups, alpha), True
        fit = _LogLoss.at(rows, _penalty(rho, groups), start[:, None])
    end = fit.refit(_penalty(rho, groups), 1e-14)
    fit, point = end.point, end.point.approximate(groups, rho)
    converged = converged and end.converged
    return Smoothed(fit.theta[:, 0], np.exp(rho), point.inverse, point.edf, 2 * fit.loss, converged, point)


def _settle(rows: Rows, groups: Indices, log_odds: float, alpha: Penalties) -> tuple[_LogLoss, Vector, bool]:
    """A rough fit, its ρ, and whether that has settled. Many rows start from a subsample's."""
    theta, rho = np.append(np.zeros(len(groups)), log_odds)[:, None], _start(groups, alpha)
    count = min(len(rows) // 8, _MOST_PILOT_CELLS // len(theta))
    if count > max(_PILOT_ROWS * len(theta), 5000) and np.ptp((pilot := rows.thinned(count)).y):
        rough, rho, _ = _settle(pilot, groups, log_odds, alpha)
        theta = rough.refit(_penalty(rho, groups), 1e-2).point.theta
    fit = _LogLoss.at(rows, _penalty(rho, groups), theta)
    if alpha is not None:
        return fit, rho, True
    for _ in range(_MOST_STEPS):
        fit = fit.refit(_penalty(rho, groups), 1e-2).point
        point, gain = fit.approximate(groups, rho).improve()
        if gain < 1e-3:
            return fit, point.rho, True
        for _ in range(_MOST_STEPS):
            step = point.theta - fit.theta[:, 0]
            if gain < 1e-4 or step @ fit.information @ step > _TRUSTED_CHANGE * fit.loss:
                break
            point, gain = point.improve()
        rho = point.rho
    return fit, rho, False
