"""The elastic net's penalty, its exact solver for a quadratic loss, and the path from a Gram matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tenfold.arrays import EPSILON, Array, Indices, Mask, Matrix, Vector
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers.lasso import loops as kernels

# A Gram matrix and its factor for this many coordinates take 64 MB.
MOST_IN_GRAM = 2000
# Below this share of its natural size, a gradient is rounding.
ROUNDING = 1e-12


class Effort(NamedTuple):
    """The KKT violation to allow, as a share of alpha, and the most iterations at one alpha."""

    tol: float
    max_iter: int


class Evidence(NamedTuple):
    """How well one fit meets the KKT conditions, and the work that it took."""

    violation: float
    converged: bool
    iterations: int


class Thresholds(NamedTuple):
    """The penalty Σ l1|β| + ½ Σ l2 β² at one alpha, and the violation that each coordinate may keep."""

    l1: Vector
    l2: Vector
    tolerance: Vector

    def change(self, old: Vector, new: Vector) -> float:
        return float(self.l1 @ (np.abs(new) - np.abs(old)) + self.l2 @ ((new - old) * (new + old)) / 2)

    def excess(self, beta: Vector, pull: Vector) -> float:
        """The worst KKT violation, in tolerances. `pull` is the loss's downhill gradient."""
        return kernels.worst_violation(beta, pull, *self)

    def tightened(self, share: float) -> "Thresholds":
        return Thresholds(self.l1, self.l2, share * self.tolerance)


@dataclass(frozen=True)
class Penalty:
    """α Σ fⱼ (ρ|uⱼβⱼ| + (1 − ρ)(uⱼβⱼ)² / 2s), with f the `factors`, u the `units` and s the `target_scale`.

    Units let a fold that shares its columns with others penalise them on its own scale. `sizes` are
    the gradients' natural sizes, a column's root mean square times the target's; 0 bars a column.
    """

    factors: Vector
    units: Vector
    sizes: Vector
    target_scale: float

    def take(self, columns: Indices) -> "Penalty":
        return Penalty(self.factors[columns], self.units[columns], self.sizes[columns], self.target_scale)

    @cached_property
    def weights(self) -> Vector:
        """Each coefficient's multiple in the L1 norm."""
        return self.factors * self.units

    @cached_property
    def free(self) -> Mask:
        return np.asarray((self.factors == 0) & (self.sizes > 0))

    @cached_property
    def reach(self) -> Vector:
        """|gradient| times this is the αρ at which a penalised column would enter. It is 0 for others."""
        usable = (self.factors > 0) & (self.sizes > 0)
        return np.divide(1, self.weights, out=np.zeros(len(usable)), where=usable)

    def at(self, alpha: float, ratio: float, tol: float) -> Thresholds:
        tolerance = np.maximum(tol * np.minimum(alpha * self.units, self.sizes), ROUNDING * self.sizes)
        l2 = alpha * (1 - ratio) / self.target_scale * self.weights * self.units
        return Thresholds(alpha * ratio * self.weights, l2, tolerance)

    def judge(self, limits: Thresholds, beta: Vector, pull: Vector, iterations: int = 0) -> Evidence:
        converged = limits.excess(beta, pull) <= 1
        if not converged:  # large coefficients that cancel leave this much in any computed gradient
            roots = self.sizes / self.target_scale
            noise = 8 * EPSILON * (roots @ np.abs(beta)) * roots
            converged = limits._replace(tolerance=limits.tolerance + noise).excess(beta, pull) <= 1
        violation = kernels.worst_violation(beta, pull, limits.l1, limits.l2, self.units)
        return Evidence(violation, converged, iterations)

    def largest_alpha(self, pull: Array) -> float:
        """The least αρ that keeps every penalised coefficient at 0, from the gradient there."""
        return float((np.abs(pull) * self.reach * (np.abs(pull) > ROUNDING * self.sizes)).max(initial=0.0))


@dataclass(frozen=True)
class Solutions:
    """Fits along `alphas`: `slopes` (terms × scores × alphas) for the `terms` that are ever non-zero."""

    alphas: Vector
    terms: Indices
    slopes: Array
    levels: Matrix
    evidence: Sequence[Evidence]


class Quadratic:
    """A Gram matrix that can grow, and the Cholesky factor of its active part, kept from solve to solve."""

    def __init__(self, gram: Matrix) -> None:
        self.width, self.iterations = len(gram), 0
        self._gram = np.ascontiguousarray(gram)
        self._factor = np.empty(gram.shape)
        self._active = np.empty(len(gram), dtype=np.int64)
        self._size = 0
        self._l2: Vector | None = None

    def extend(self, rows: Matrix) -> None:
        """Add coordinates, given their products with the old ones and then with each other."""
        old, new, size = self.width, rows.shape[1], self._size
        if new > len(self._gram):
            room = new + new // 2 + 16
            gram, factor = np.empty((room, room)), np.empty((room, room))
            gram[:old, :old], factor[:size, :size] = self._gram[:old, :old], self._factor[:size, :size]
            self._gram, self._factor, self._active = gram, factor, np.resize(self._active, room)
        self._gram[old:new, :new] = rows
        self._gram[:old, old:new] = rows[:, :old].T
        self.width = new

    def solve(self, beta: Vector, pull: Vector, limits: Thresholds, max_iter: int) -> Vector:
        """The minimum, from a start `beta` at which the downhill gradient is `pull`, which is overwritten."""
        beta = beta.copy()
        if self._l2 is None or (limits.l2 is not self._l2 and (limits.l2.any() or self._l2.any())):
            self._factorise(beta, limits.l2)
        rounds = self._run(beta, pull, limits, max_iter)
        self.iterations = rounds or max_iter
        if not rounds:
            # Rounding can stall the exact method among nearly dependent columns. Descent cannot go uphill.
            for _ in range(max_iter):
                checkpoint()
                kernels.sweep_gram(self._gram, beta, pull, limits.l1, limits.l2)
                if limits.excess(beta, pull) <= 1:
                    break
            self._l2 = None
        return beta

    def _run(self, beta: Vector, pull: Vector, limits: Thresholds, rounds: int) -> int:
        scratch = np.empty((4, self.width))
        self._size, used = kernels.active_set(
            self._gram, self._factor, self._active, self._size, beta, pull, *limits, scratch, rounds
        )
        return used

    def _factorise(self, beta: Vector, l2: Vector) -> None:
        """Start the factor afresh. LAPACK is faster at a large one; the kernel adds whatever is left out."""
        self._size, self._l2 = 0, l2
        active = np.flatnonzero(beta)
        if len(active) > 150:
            block = self._gram[active][:, active]
            diagonal = block.diagonal() + l2[active]
            np.fill_diagonal(block, diagonal)
            lower, failed = lapack.dpotrf(block.T, lower=True, overwrite_a=True, clean=False)
            if not failed and (lower.diagonal() ** 2 > kernels.DEPENDENT * diagonal).all():
                self._size = size = len(active)
                self._factor[:size, :size], self._active[:size] = lower.T, active


@dataclass(frozen=True)
class GramProblem:
    """Least squares as G = ZᵀWZ and c = ZᵀWy, for weights that sum to 1. `level` is the score at Z = 0."""

    gram: Matrix
    target: Vector
    level: float
    penalty: Penalty

    def times(self, columns: Indices, values: Matrix) -> Matrix:
        """values @ G[columns]."""
        return values @ self.gram[columns]

    def _start(self) -> tuple[Vector, Vector]:
        """The fit of the unpenalised columns alone, and the downhill gradient there."""
        limits = self.penalty.at(0.0, 1.0, 0.0)._replace(l1=np.where(self.penalty.free, 0.0, np.inf))
        beta = Quadratic(self.gram).solve(np.zeros(len(self.gram)), self.target.copy(), limits, 1000)
        return beta, self.target - self.gram @ beta

    def largest_alpha(self) -> float:
        return self.penalty.largest_alpha(self._start()[1])

    def path(self, alphas: Vector, ratio: float, effort: Effort) -> Solutions:
        """A solution for each alpha, from the largest, each started from the one before."""
        quadratic, (beta, pull) = Quadratic(self.gram), self._start()
        betas, evidence = [], []
        for alpha in alphas:
            checkpoint()
            limits = self.penalty.at(alpha, ratio, effort.tol)
            beta = quadratic.solve(beta, pull, limits.tightened(0.1), effort.max_iter)
            pull = self.target - self.gram @ beta
            betas.append(beta)
            evidence.append(self.penalty.judge(limits, beta, pull, quadratic.iterations))
        return self.solutions(alphas, np.arange(len(beta)), np.array(betas).T, evidence)

    def solutions(
        self, alphas: Vector, columns: Indices, betas: Matrix, evidence: Sequence[Evidence]
    ) -> Solutions:
        """From the coefficients (columns × alphas) of some columns."""
        used, levels = betas.any(axis=1), np.full((1, len(alphas)), self.level)
        return Solutions(alphas, columns[used], betas[used, None], levels, evidence)
