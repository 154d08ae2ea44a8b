"""A penalty λ for each group of columns, by restricted maximum likelihood (REML).

The penalty is the prior θⱼ ~ N(0, φ/λ), and the intercept, which is last, has a flat one. With
H = ZᵀWZ + Λ and D the least penalised sum of squares, minus twice the log likelihood of ρ = log λ is

    D/φ + log|H| − log|Λ|,    or, with φ profiled out,    (n − 1) log D + log|H| − log|Λ|.

Newton's method minimises it (Wood 2011). A logistic model alternates steps in ρ, on the quadratic
approximation to its loss, with steps in θ; this has the fixed point of Fellner and Schall's updates.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.data.scaling import mean_of
from tenfold.parallel import checkpoint
from tenfold.solvers import newton
from tenfold.solvers.losses import Logistic

# A vague normal prior on ρ. Without it the best penalty of a straight line is infinite, and that of a
# column which separates the classes is 0.
_PRIOR_MEAN, _PRIOR_VARIANCE = np.log(10.0), 100.0
_LEAST, _GREATEST = -15.0, 25.0
_LONGEST_STEP, _MOST_STEPS = 3.0, 200


@dataclass(frozen=True, eq=False)
class Smoothed:
    """A fit at the penalties `alphas`. `inverse` is H⁻¹, and `edf` is each coefficient's diag(H⁻¹ZᵀWZ)."""

    theta: Vector
    alphas: Vector
    inverse: Matrix
    edf: Vector
    deviance: float
    converged: bool


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """The loss θᵀGθ − 2θᵀb. If the scale is unknown, `rss` gives the whole loss, on `freedom` degrees."""

    gram: Matrix
    target: Vector
    groups: Indices
    rss: Callable[[Vector], float] | None = None
    freedom: int = 0


class _Point:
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
        lower = np.tril(linalg.lapack.dpotri(self.factor, lower=True)[0])
        return np.asarray(lower + np.tril(lower, -1).T)

    def derivatives(self) -> tuple[Vector, Matrix]:
        """The criterion's gradient and Hessian in ρ, in terms of A = √Λ H⁻¹ √Λ and u = √Λ θ / √φ."""
        member = np.equal.outer(self.problem.groups, np.arange(len(self.rho))).astype(np.float64)
        roots = np.sqrt(self.penalty[:-1])
        a, u = self.inverse[:-1, :-1] * np.outer(roots, roots), roots * self.theta[:-1] / np.sqrt(self.scale)
        sizes, traces = u**2 @ member, np.diag(a) @ member
        gradient = sizes + traces - member.sum(axis=0) + 2 * (self.rho - _PRIOR_MEAN) / _PRIOR_VARIANCE
        hessian = (
            np.diag(sizes + traces + 2 / _PRIOR_VARIANCE) - member.T @ (a * (a + 2 * np.outer(u, u))) @ member
        )
        if self.problem.rss is not None:
            hessian -= np.outer(sizes, sizes) / self.problem.freedom
        return gradient, hessian

    def improve(self) -> "tuple[_Point, float]":
        """The point after a damped Newton step, and by how much the criterion fell."""
        checkpoint()
        gradient, hessian = self.derivatives()
        free = np.where(gradient > 0, self.rho > _LEAST, self.rho < _GREATEST)
        values, vectors = np.linalg.eigh(hessian[np.ix_(free, free)])
        # The criterion need not be convex, so negative curvature is reflected; a flat direction is damped.
        along = vectors.T @ gradient[free]
        step = np.zeros(len(free))
        step[free] = vectors @ (along / np.maximum(np.abs(values), np.abs(along) / _LONGEST_STEP + 1e-12))
        for length in 0.5 ** np.arange(12):
            if length * (gradient @ step) < 1e-9:
                break
            trial = _Point(self.problem, np.clip(self.rho - length * step, _LEAST, _GREATEST))
            if trial.criterion < self.criterion:
                return trial, self.criterion - trial.criterion
        return self, 0.0

    @property
    def edf(self) -> Vector:
        return np.asarray(np.clip(1 - self.penalty * np.diag(self.inverse), 0, 1))


def _penalty(rho: Vector, groups: Indices) -> Vector:
    return np.append(np.exp(rho)[groups], 0.0)


def _start(groups: Indices, alpha: float | None) -> Vector:
    return np.full(groups.max(initial=0) + 1, _PRIOR_MEAN if alpha is None else np.log(alpha))


def smooth_regression(
    design: Matrix, groups: Indices, y: Vector, weights: Vector, alpha: float | None
) -> Smoothed:
    """Penalised least squares, at `alpha` or else by REML. Weights are precisions: only their ratios steer REML."""
    unit, mean = float(weights.mean()), mean_of(y, weights)
    weights, y = weights / unit, y - mean

    def rss(theta: Vector) -> float:
        return float(weights @ np.square(y - design @ theta))

    gram = newton.weighted_gram(design, weights)
    problem = _Quadratic(gram, (weights * y) @ design, groups, rss, max(len(y) - 1, 1))
    point = _Point(problem, _start(groups, None if alpha is None else alpha / unit))
    converged = alpha is not None or not y.any()
    for _ in range(_MOST_STEPS):
        if converged:
            break
        point, gain = point.improve()
        converged = gain < 1e-6
    theta = np.append(point.theta[:-1], point.theta[-1] + mean)
    return Smoothed(
        theta, unit * np.exp(point.rho), point.inverse / unit, point.edf, unit * rss(point.theta), converged
    )


def smooth_logistic(
    design: Matrix, groups: Indices, y: Indices, weights: Vector, alpha: float | None
) -> Smoothed:
    """Penalised logistic regression, at `alpha` or else by REML. Weights count rows."""
    if alpha is None:
        weights = weights / min(1.0, weights.mean())  # weights that sum to 1 do not mean a single row
    loss, rho = Logistic(y, weights), _start(groups, alpha)
    theta = np.zeros((design.shape[1], 1))
    theta[-1] = np.log(weights[y == 1].sum() / weights[y == 0].sum())

    def solve(tolerance: float) -> newton.Solution:
        return newton.minimize(
            design, loss, _penalty(rho, groups), theta, tolerance=tolerance, iterative=False
        )

    def approximate(solution: newton.Solution) -> _Point:
        gradient, curvature = loss.derivatives(solution.scores)
        working = curvature.entry(0, 0) * solution.scores[:, 0] - gradient[:, 0]
        gram = newton.weighted_gram(design, curvature.entry(0, 0))
        return _Point(_Quadratic(gram, working @ design, groups), rho)

    converged = alpha is not None
    for _ in range(_MOST_STEPS):
        if converged:
            break
        solution = solve(1e-2)
        point, gain = approximate(solution).improve()
        theta, rho, converged = solution.coefficients, point.rho, gain < 1e-3
    solution = solve(1e-14)
    point, deviance = approximate(solution), 2 * loss.value(solution.scores)
    theta = solution.coefficients
    return Smoothed(
        theta[:, 0], np.exp(rho), point.inverse, point.edf, deviance, converged and solution.converged
    )
