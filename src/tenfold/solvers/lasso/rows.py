"""The path from the rows, for wide or sparse least squares and for every logistic fit.

At each alpha the strong rule (Tibshirani et al. 2012) guesses a working set, proximal Newton steps solve
the problem on it, and the KKT conditions of all other columns check the guess.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.numerics.probabilities import probabilities
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers.distributions import Logistic, Softmax
from tenfold.solvers.lasso.gram import MOST_IN_GRAM, Effort, Evidence, Penalty, Solutions, Thresholds
from tenfold.solvers.lasso.working import Lookout, WorkingSet

# A warm start is worth having only from an alpha at most this many times larger.
_LONGEST_STRIDE = 2.0
# The curvature is computed again when a step leaves more than this share of the violation.
_SLOW = 0.2
_MOST_NEWTON_STEPS = 200
# A problem with this few coordinates stops screening once a third of them are in use.
_FEW = 500


@dataclass(frozen=True)
class RowProblem:
    """Scaled `columns` (terms × rows, dense or CSR), of which the last is the intercept's, and their target.

    `shares` are weights that sum to 1, and are 0 for held-out rows. `n_classes` is 0 for least squares,
    where y has had `level` taken from it.
    """

    columns: Any
    y: Array
    shares: Vector
    n_classes: int
    level: float
    penalty: Penalty

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    @cached_property
    def _log_loss(self) -> Logistic | Softmax:
        if self.n_classes == 2:
            return Logistic(self.y, self.shares)
        return Softmax(self.y, self.shares, np.eye(self.n_classes))

    @cached_property
    def _signed(self) -> tuple[Vector, Vector]:
        signs = 2.0 * self.y - 1
        return signs, signs * self.shares

    def loss(self, scores: Matrix) -> float:
        """The mean log loss."""
        return self._log_loss.value(scores)

    def residuals(self, scores: Matrix) -> Matrix:
        """The loss's downhill gradient in each score."""
        if self.n_classes == 2:  # the innermost step, so without the curvature that `derivatives` adds
            signs, signed_shares = self._signed
            return np.asarray(signed_shares / (1 + np.exp(np.minimum(signs * scores[:, 0], 700))))[:, None]
        if self.n_classes:
            return -self._log_loss.derivatives(scores)[0]
        return (self.shares * (self.y - scores[:, 0]))[:, None]

    def curvature(self, scores: Matrix) -> tuple[Matrix, Matrix]:
        """d and a (scores × rows), such that a row's curvature is diag(d) − aaᵀ. It is kept above 0."""
        if self.n_classes > 2:
            chances = np.ascontiguousarray(probabilities(scores).T)
            return self.shares * (chances + 1e-12), np.sqrt(self.shares) * chances
        odds = np.exp(-np.abs(scores.T))
        spread = odds / np.square(1 + odds) + 1e-12 if self.n_classes else 1.0
        return self.shares[None] * spread, np.zeros((1, len(scores)))

    @cached_property
    def target(self) -> Vector:
        """c = ZᵀWy, for least squares."""
        return np.asarray(self.columns @ (self.shares * self.y))

    def times(self, columns: Indices, values: Matrix) -> Matrix:
        """values @ G[columns], for least squares."""
        return np.asarray((values @ self.columns[columns] * self.shares) @ self.columns.T)

    def largest_alpha(self) -> float:
        return self.penalty.largest_alpha(_Walk(self).residuals.T @ self.columns.T)

    def path(self, alphas: Vector, ratio: float, effort: Effort) -> Solutions:
        return paths_together([self], alphas, ratio, [effort])[0]

    def solutions(
        self, alphas: Vector, columns: Indices, betas: Array, evidence: Sequence[Evidence]
    ) -> Solutions:
        """From the coefficients (columns × alphas, or columns × scores × alphas) of some columns."""
        betas = betas.reshape(len(columns), self.n_outputs, len(alphas))
        intercept = columns == self.columns.shape[0] - 1
        used, levels = betas.any(axis=(1, 2)) & ~intercept, self.level + betas[intercept].sum(axis=0)
        if self.n_outputs > 1:
            levels -= levels.mean(axis=0)  # only their differences matter
        return Solutions(alphas, columns[used], betas[used], levels, evidence)


def paths_together(
    problems: Sequence[RowProblem], alphas: Vector, ratio: float, efforts: Sequence[Effort]
) -> list[Solutions]:
    """The paths of problems that share their columns. One matrix product checks them all at each alpha."""
    walks = [_Walk(problem) for problem in problems]
    lookout = Lookout(problems[0].columns, single=len(problems) > 1)
    _look_outside(walks, lookout)
    previous = max(float(walk.entry.max()) for walk in walks) / max(ratio, 1e-3)
    for alpha, wanted in _with_steps_between(previous, alphas):
        pending = list(zip(walks, efforts, strict=True))
        for walk in walks:
            walk.screen(ratio * max(2 * alpha - previous, 0.8 * alpha))
        while pending:
            checkpoint()
            for walk, effort in pending:
                walk.solve(alpha, ratio, effort if wanted else effort._replace(tol=max(effort.tol, 1e-2)))
            _look_outside([walk for walk, _ in pending], lookout)
            pending = [(walk, effort) for walk, effort in pending if walk.admit(ratio * alpha)]
        previous = alpha
        for walk in walks if wanted else ():
            walk.record()
    return [walk.solutions(alphas) for walk in walks]


def _with_steps_between(start: float, alphas: Vector) -> list[tuple[float, bool]]:
    """The alphas that are wanted, and others that break up a long stride between them."""
    steps, last, least = [], start, 1e-6 * start
    for alpha in alphas.tolist():
        while last > _LONGEST_STRIDE * max(alpha, least):
            last /= _LONGEST_STRIDE
            steps.append((last, False))
        steps.append((alpha, True))
        last = min(last, alpha)
    return steps


def _look_outside(walks: Sequence["_Walk"], lookout: Lookout) -> None:
    """Show each walk its whole gradient, unless its working set already holds every coordinate."""
    walks = [walk for walk in walks if len(walk.working) < walk.n_usable]
    if walks:
        bounds = lookout.bounds(np.concatenate([walk.residuals.T for walk in walks]))
        for walk, pull in zip(walks, bounds.reshape(len(walks), -1, bounds.shape[1]), strict=True):
            walk.see(pull)


class _Walk:
    """One problem's progress down its path. It starts at the fit of the unpenalised columns."""

    _penalty: Penalty  # of the working set, like `_beta` and `_pull`
    _limits: Thresholds

    def __init__(self, problem: RowProblem) -> None:
        self.problem, n_outputs = problem, problem.n_outputs
        self.working = WorkingSet(problem.columns, n_outputs)
        self.entry = np.zeros((n_outputs, problem.columns.shape[0]))
        self.n_usable = n_outputs * np.count_nonzero(problem.penalty.sizes)
        self._beta = self._pull = self._drift = np.zeros(0)
        self._scores = np.zeros((len(problem.y), n_outputs))
        self.residuals = problem.residuals(self._scores)
        self._records: list[tuple[Indices, Indices, Vector, Evidence]] = []
        self._steps = 0
        self._add(*np.nonzero(np.tile(problem.penalty.free, (n_outputs, 1))))
        self._refresh()
        self.solve(0.0, 1.0, Effort(0.0, 1000))

    def see(self, pull: Matrix) -> None:
        """Find, for each coordinate outside the working set, the αρ at which it would enter."""
        np.multiply(pull, self.problem.penalty.reach, out=self.entry)
        self.entry[self.working.outputs, self.working.terms] = 0

    def screen(self, threshold: float) -> None:
        """Admit what the strong rule expects to enter, and let go of the idle once they are many."""
        self._steps = 0
        if 3 * np.count_nonzero(self._beta) > self.n_usable and self.n_usable <= _FEW:
            self.admit(0.0)  # carrying the rest costs less than checking on them
            return
        needed = np.flatnonzero((self._beta != 0) | (np.abs(self._pull) >= threshold * self._penalty.weights))
        if len(self.working) > 1.5 * len(needed) + 50:
            self.working.keep(needed)
            self._beta, self._pull, self._drift = self._beta[needed], self._pull[needed], self._drift[needed]
            self._penalty = self._penalty.take(needed)
            self._refresh()
        self.admit(threshold)

    def admit(self, threshold: float) -> bool:
        """Add coordinates that would enter above a threshold, and say whether there were any."""
        entry = self.entry.ravel()
        found, most = np.flatnonzero(entry > threshold), 100 + len(self.working)
        if len(found) > most:
            found = np.sort(found[np.argsort(-entry[found], kind="stable")[:most]])
        if len(found):
            entry[found] = 0
            self._add(*np.divmod(found, self.entry.shape[1]))
        return len(found) > 0

    def _add(self, outputs: Indices, terms: Indices) -> None:
        self.working.add(terms, outputs)
        self._beta = np.concatenate([self._beta, np.zeros(len(terms))])
        self._drift = np.concatenate([self._drift, np.zeros(len(terms))])
        self._pull = np.concatenate([self._pull, self.working.products(self.residuals, len(self._pull))])
        self._penalty = self.problem.penalty.take(self.working.terms)

    def _refresh(self) -> None:
        self.working.set_curvature(*self.problem.curvature(self._scores))
        self._fresh, self._drift = True, np.zeros(len(self._beta))

    def solve(self, alpha: float, ratio: float, effort: Effort) -> None:
        """Meet the KKT conditions on the working set."""
        self._limits = limits = self._penalty.at(alpha, ratio, effort.tol)
        excess, slow = limits.excess(self._beta, self._pull), False
        for _ in range(min(effort.max_iter, _MOST_NEWTON_STEPS)):
            if excess <= 1:
                break
            checkpoint()
            if slow and not self._fresh:
                self._refresh()
            # A model that is only approximate is not worth solving to the end.
            aim = limits.tightened(max(0.1, 1e-3 * excess) if self.problem.n_classes else 0.1)
            fresh, moved = self._fresh, self._step(aim, effort.max_iter)
            before, excess = excess, limits.excess(self._beta, self._pull)
            slow = excess > _SLOW * before
            if fresh and slow and (not moved or self._evidence().converged):
                break

    def _step(self, aim: Thresholds, max_iter: int) -> bool:
        """One proximal Newton step.

        A stale model errs in much the same way from one alpha to the next. `_drift` adds up its errors
        in the gradient at one alpha, and corrects the first step at the next.
        """
        expected = self._pull.copy() if self._steps else self._pull + self._drift
        self._steps += 1
        goal = self.working.minimise(self._beta, expected, aim, max_iter)  # it moves `expected` to the goal
        moved = self._move(goal)
        trusted = self._beta is goal and self.problem.n_classes and len(goal) <= MOST_IN_GRAM
        self._drift = self._drift + self._pull - expected if trusted else np.zeros(len(goal))
        return moved

    def _move(self, goal: Vector) -> bool:
        """Go to `goal` or, halving the step, as far towards it as lowers the objective."""
        for _ in range(50):
            scores = self.working.scores(goal)
            residuals = self.problem.residuals(scores)
            pull = self.working.products(residuals)
            if not self.problem.n_classes or self._is_downhill(goal, scores, pull):
                self._beta, self._scores, self.residuals, self._pull = goal, scores, residuals, pull
                self._fresh = not self.problem.n_classes  # least squares is its own quadratic model
                return True
            goal = (goal + self._beta) / 2
        return False

    def _is_downhill(self, goal: Vector, scores: Matrix, pull: Vector) -> bool:
        """While no score moves by 1, the log loss's curvature changes so little that the trapezoid rule
        gives its change to within a quarter of the second-order term. That spares the logarithms.
        """
        step, rise = goal - self._beta, self._limits.change(self._beta, goal)
        first, last = -float(self._pull @ step), -float(pull @ step)
        if rise + (first + 3 * last) / 4 <= 0 and np.abs(scores - self._scores).max() < 1:
            return True
        return self.problem.loss(scores) + rise <= self.problem.loss(self._scores) * (1 + 1e-13)

    def _evidence(self) -> Evidence:
        return self._penalty.judge(self._limits, self._beta, self._pull, self._steps)

    def record(self) -> None:
        used = np.flatnonzero(self._beta)
        terms, outputs = self.working.terms[used], self.working.outputs[used]
        self._records.append((terms, outputs, self._beta[used], self._evidence()))

    def solutions(self, alphas: Vector) -> Solutions:
        terms, outputs, values, evidence = zip(*self._records, strict=True)
        columns, places = np.unique(np.concatenate(terms), return_inverse=True)
        betas = np.zeros((len(columns), self.problem.n_outputs, len(alphas)))
        steps = np.repeat(np.arange(len(alphas)), [len(each) for each in terms])
        betas[places, np.concatenate(outputs), steps] = np.concatenate(values)
        return self.problem.solutions(alphas, columns, betas, evidence)
