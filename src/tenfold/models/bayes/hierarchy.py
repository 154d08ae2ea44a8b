"""A normal likelihood under a prior whose scales are unknown: their mode, and the integral over them.

The coordinates of batch g are N(0, τ_g²). Each τ_g has a half-t prior on three degrees of freedom: flat
near 0 and heavy-tailed, like the half-Cauchy, but with a variance, which the single levels of a category
inherit. With Λ = σ²/τ² on the diagonal, and Q the least penalised sum of squares, minus twice the log
evidence is

    size · log σ² + Q/σ² + log|G + Λ| − log|Λ|.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.models.bayes.batches import FLAT
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers import newton

_PRIOR_DF = 3
_LONGEST_STEP, _MOST_STEPS = 3.0, 200
# The integral over log τ² takes this many nodes, out to this distance from the mode.
_NODES, _REACH = 121, 30.0
_TRUSTED_MOVE = 3.0


def half_t(log_ratio: Array) -> tuple[Array, Array, Array]:
    """Minus twice the log prior density of log τ², and two derivatives, at log(τ² / typical²)."""
    shifted = log_ratio - np.log(_PRIOR_DF)
    share, power = special.expit(shifted), _PRIOR_DF + 1
    return power * np.logaddexp(0, shifted) - log_ratio, power * share - 1, power * share * (1 - share)


@dataclass(frozen=True)
class Gaussian:
    """A posterior's `mean`, and its covariance in two parts.

    `within` is the inverse of the rows' precision plus the prior's. `between` is a root of the covariance
    of the mean over the values of τ. `scales` are the batches' root mean square τ.
    """

    mean: Vector
    within: Matrix
    between: Matrix
    scales: Vector

    @property
    def covariance(self) -> Matrix:
        return self.within + self.between @ self.between.T


@dataclass(frozen=True)
class Hierarchy:
    """The loss θᵀGθ − 2θᵀb, each coordinate's batch, and the `typical` τ of each batch.

    Regression adds `rss`, the whole loss of a θ, on `size` degrees of freedom. If σ is unknown, it also
    adds `typical_noise`.
    """

    gram: Matrix
    moments: Vector
    batch: Indices
    typical: Vector
    rss: Callable[[Vector], float] | None = None
    size: int = 0
    typical_noise: float | None = None

    @cached_property
    def member(self) -> Matrix:
        """Coordinates × batches, with a 1 where they belong together."""
        return np.equal.outer(self.batch, np.arange(len(self.typical))).astype(np.float64)


class Conditional:
    """The posterior at one value of the scales. `logs` holds each log τ², and then log σ²."""

    def __init__(self, problem: Hierarchy, logs: Vector) -> None:
        self.problem, self.logs = problem, logs
        self.scales, self.noise = np.exp(logs[:-1] / 2), float(np.exp(logs[-1]))
        self.penalty = problem.member @ np.exp(logs[-1] - logs[:-1])
        self.factor = newton.cholesky(problem.gram + np.diag(self.penalty))
        self.theta: Vector = linalg.cho_solve((self.factor, True), problem.moments, check_finite=False)
        if problem.rss is None:
            self.misfit = -float(self.theta @ problem.moments)
        else:
            self.misfit = (problem.rss(self.theta) + float(self.penalty @ self.theta**2)) / self.noise
        volume = 2 * np.log(self.factor.diagonal()).sum() - np.log(self.penalty[problem.batch != FLAT]).sum()
        self.deviance = float(problem.size * logs[-1] + self.misfit + volume)
        self.criterion = self.deviance + float(self._prior[0].sum())

    @cached_property
    def _prior(self) -> Matrix:
        """`half_t` of each log. σ has Jeffreys's prior, unless the terms can fit every row: that needs a proper one."""
        problem = self.problem
        typical = np.append(problem.typical, problem.typical_noise or 1)
        terms = np.array(half_t(self.logs - 2 * np.log(typical)))
        terms[:, -1] *= problem.typical_noise is not None and len(self.theta) >= problem.size
        return terms

    @cached_property
    def inverse(self) -> Matrix:
        """(G + Λ)⁻¹."""
        return newton.inverse_from_factor(self.factor)

    @cached_property
    def _prior_shares(self) -> Matrix:
        """A = √Λ (G + Λ)⁻¹ √Λ, whose eigenvalues are the shares of the precision that the prior gives."""
        roots = np.sqrt(self.penalty)
        return np.asarray(self.inverse * np.outer(roots, roots))

    @property
    def df(self) -> float:
        """The trace of the hat matrix."""
        return max(len(self.theta) - float(np.trace(self._prior_shares)), 0.0)

    @property
    def residual_df(self) -> float:
        """Satterthwaite's degrees of freedom of the RSS: tr(I − H)² / tr((I − H)²), for the hat matrix H."""
        spare, shares = self.problem.size - len(self.theta), self._prior_shares
        return max(float((spare + np.trace(shares)) ** 2 / max(spare + np.vdot(shares, shares), 1e-300)), 1.0)

    def mode(self, steps: int = _MOST_STEPS) -> "Conditional":
        """The peak of the posterior of the logs of the scales, by Newton's method from here.

        The density of a log falls to 0 with its scale, so unlike the evidence it never peaks at τ = 0.
        """
        point = self
        for _ in range(steps):
            checkpoint()
            step, decrement = point.newton_step()
            for length in 0.5 ** np.arange(10):
                trial = Conditional(self.problem, point.logs - length * step)
                if trial.criterion <= point.criterion + 1e-12 * (1 + abs(point.criterion)):
                    break
            else:
                break
            point = trial
            if length * decrement < 1e-10:
                break
        return point

    def newton_step(self) -> tuple[Vector, float]:
        """The step to subtract from `logs`, and its decrement."""
        member, a = self.problem.member, self._prior_shares
        u = np.sqrt(self.penalty / self.noise) * self.theta
        sizes, traces = u**2 @ member, a.diagonal() @ member
        # First in log Λ and log σ², as in Wood (2011). Then log Λ = log σ² − log τ².
        gradient = np.append(sizes + traces - member.sum(axis=0), self.problem.size - self.misfit)
        hessian = np.diag(np.append(sizes + traces, self.misfit))
        hessian[:-1, :-1] -= member.T @ (a * (a + 2 * np.outer(u, u))) @ member
        hessian[-1, :-1] = hessian[:-1, -1] = -sizes
        change = -np.eye(len(gradient))
        change[:, -1] = 1
        gradient = change.T @ gradient + self._prior[1]
        hessian = change.T @ hessian @ change + np.diag(self._prior[2])
        free = len(gradient) - (self.problem.typical_noise is None)
        step = np.zeros(len(gradient))
        step[:free] = newton.damped_step(hessian[:free, :free], gradient[:free], _LONGEST_STEP)
        return step, float(gradient @ step)

    def gaussian(self) -> Gaussian:
        """The posterior if these scales were known."""
        return Gaussian(self.theta, self.noise * self.inverse, np.zeros((len(self.theta), 0)), self.scales)

    def integrated(self) -> Gaussian:
        """The posterior's mean and covariance over the values of τ, at this σ.

        Each batch is integrated with the others at their modes, which is exact if there is only one.
        """
        precision, between, scales = self.problem.gram / self.noise, [], []
        for batch in range(len(self.scales)):
            own = np.flatnonzero(self.problem.batch == batch)
            prior, moves, scale = self._integrate(batch, own)
            precision[np.ix_(own, own)] += prior
            between.append(moves)
            scales.append(scale)
        factor = newton.cholesky(precision)
        mean = linalg.cho_solve((factor, True), self.problem.moments / self.noise, check_finite=False)
        return Gaussian(mean, newton.inverse_from_factor(factor), np.hstack(between), np.array(scales))

    def _integrate(self, batch: int, own: Indices) -> tuple[Matrix, Matrix, float]:
        """For one batch: the prior precision that gives the average mean and variance, `between`, and √E τ².

        Let s be a variance of the batch along its posterior's principal axes. If the prior precision 1/τ²
        grows by δ, then s and the mean along that axis are both multiplied by 1 / (1 + sδ).
        """
        covariance = self.noise * self.inverse[:, own]
        variances, vectors = np.linalg.eigh(covariance[own])
        means, at_mode = self.theta[own] @ vectors, self.scales[batch] ** -2
        variances = np.clip(variances, 0, 1 / at_mode)
        # The nodes crowd within √(2/d) of the mode, the least spread that d coordinates can give log τ².
        width = np.sqrt(2 / max(len(own), 1))
        even = np.linspace(-1, 1, _NODES) * np.arcsinh(_REACH / width)
        logs = self.logs[batch] + width * np.sinh(even)
        precisions = np.exp(-logs)[:, None]
        factors = 1 / (np.maximum(1 - variances * at_mode, 0) + variances * precisions)
        pulls = (at_mode - precisions) * factors * means
        evidence = (pulls * means + np.log(factors * precisions / at_mode)).sum(axis=1)
        if self.problem.rss is None:
            # A quadratic that stands for a log loss holds only near the mode. Further out it can promise a
            # likelihood above 1, so nodes that move the mean by many deviations fade out.
            evidence -= 2 * np.square(pulls**2 @ variances / _TRUSTED_MOVE**2)
        prior = half_t(logs - 2 * np.log(self.problem.typical[batch]))[0]
        chances = special.softmax((evidence - prior) / 2 + np.log(np.cosh(even)))
        average = chances @ (factors * precisions) / (chances @ factors)
        moves = (pulls - chances @ pulls).T * np.sqrt(chances)
        scale = float(np.sqrt(chances @ np.exp(logs)))
        return vectors * average @ vectors.T, covariance @ (vectors @ moves), scale
