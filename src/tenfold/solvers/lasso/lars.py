"""The exact lasso path, by least angle regression with the lasso's modification (Efron et al. 2004).

While the active set A and its signs s stay the same, β_A(α) = G_AA⁻¹(c_A − α w s) = u − αv, where w are
the penalty's weights. Every column's gradient is then a + αb. The next knot is the largest alpha at which
a coefficient reaches 0, or an idle column's gradient reaches ±αw.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from tenfold.arrays import Indices, Mask, Matrix, Vector
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers.lasso.gram import ROUNDING, GramProblem, Solutions
from tenfold.solvers.lasso.rows import RowProblem

LassoProblem = GramProblem | RowProblem


@dataclass(frozen=True)
class ExactPath:
    """The coefficients (`columns` × `alphas`) at each knot and at the path's end, and what happens there.

    Event i is column `movers[i]` entering, or else leaving, at `event_alphas[i]`.
    """

    problem: LassoProblem
    alphas: Vector
    columns: Indices
    betas: Matrix
    event_alphas: Vector
    movers: Indices
    enters: Mask

    def at(self, alphas: Vector, tol: float) -> Solutions:
        """The solutions at any alphas, by interpolation, each checked against the KKT conditions."""
        problem, penalty = self.problem, self.problem.penalty
        lines = [np.interp(alphas, self.alphas[::-1], line[::-1]) for line in self.betas]
        betas = np.reshape(lines, (len(self.columns), len(alphas)))
        beta, evidence = np.zeros(len(problem.target)), []
        for alpha, values in zip(alphas, betas.T, strict=True):
            beta[self.columns] = values
            pull = problem.target - problem.times(self.columns, values[None])[0]
            steps = 1 + int(np.count_nonzero(self.event_alphas > alpha))
            evidence.append(penalty.judge(penalty.at(alpha, 1.0, tol), beta, pull, steps))
        return problem.solutions(alphas, self.columns, betas, evidence)


class _ActiveSet:
    """The active columns, their signs (0 if unpenalised), and the Cholesky factor of their Gram matrix."""

    def __init__(self, problem: LassoProblem) -> None:
        self.problem = problem
        self.columns, self.signs, self.factor = np.zeros(0, dtype=np.int64), np.zeros(0), np.zeros((0, 0))

    def add(self, column: int, sign: float) -> bool:
        """Add a column, unless it depends on the others."""
        products, size = self.problem.times(np.array([column]), np.ones((1, 1)))[0], len(self.columns)
        inside = products[self.columns]
        if size:
            inside = linalg.solve_triangular(self.factor, inside, trans="T", check_finite=False)
        pivot = products[column] - inside @ inside
        if pivot <= 1e-13 * products[column]:
            return False
        factor = np.zeros((size + 1, size + 1), order="F")
        factor[:size, :size], factor[:size, size], factor[size, size] = self.factor, inside, np.sqrt(pivot)
        self.columns, self.signs = np.append(self.columns, column), np.append(self.signs, sign)
        self.factor = factor
        return True

    def remove(self, column: int) -> None:
        place = int(np.argmax(self.columns == column))
        self.columns, self.signs = np.delete(self.columns, place), np.delete(self.signs, place)
        self.factor = linalg.qr_delete(np.eye(len(self.factor)), self.factor, place, which="col")[1][:-1]

    def line(self) -> Matrix:
        """u and v."""
        slopes = self.problem.penalty.weights[self.columns] * self.signs
        sides = np.array([self.problem.target[self.columns], slopes])
        if not len(self.columns):
            return sides
        return np.asarray(linalg.cho_solve((self.factor, False), sides.T, check_finite=False).T)

    def next_events(self, line: Matrix) -> tuple[Vector, Vector]:
        """The alpha at which each column would enter or leave (0 for never), and its sign on entering."""
        penalty, (u, v) = self.problem.penalty, line
        fitted, b = self.problem.times(self.columns, line)
        a = self.problem.target - fitted
        closing = penalty.weights - np.sign(a) * b
        # A column in the span of the active ones has a = 0, and never needs to enter.
        able = (penalty.reach > 0) & (np.abs(a) > ROUNDING * penalty.sizes) & (closing > 0)
        alphas = np.divide(np.abs(a), closing, out=np.zeros(len(a)), where=able)
        shrinking = (self.signs * u < 0) & (self.signs * v < 0)
        alphas[self.columns] = np.divide(u, v, out=np.zeros(len(u)), where=shrinking)
        return alphas, np.sign(a)


def exact_path(problem: LassoProblem, smallest: float = 0.0, budget: float = np.inf) -> ExactPath:
    """The path down to the alpha `smallest`, or to where the penalised L1 norm reaches `budget`."""
    active, weights = _ActiveSet(problem), problem.penalty.weights
    for free in np.flatnonzero(problem.penalty.free).tolist():
        active.add(free, 0.0)
    knots: dict[float, tuple[Indices, Vector]] = {}
    events: list[tuple[float, int, bool]] = []
    dependent: list[int] = []
    alpha = np.inf
    for _ in range(50 * len(weights) + 100):  # ties could cycle; the KKT check would then say so
        checkpoint()
        u, v = line = active.line()
        candidates, signs = active.next_events(line)
        candidates = np.append(candidates, 0.0)  # the path's end, which even a design of no columns has
        candidates[dependent] = 0
        column = int(np.argmax(candidates >= candidates.max() * (1 - 1e-12)))
        norm = weights[active.columns] * active.signs
        end = max(smallest, float((norm @ u - budget) / (norm @ v))) if norm.any() else smallest
        if candidates[column] <= end or alpha <= end:
            knots.setdefault(min(end, alpha), (active.columns, u - end * v))
            break
        columns, enters = active.columns, column not in active.columns
        if enters and not active.add(column, signs[column]):
            dependent.append(column)
            continue
        alpha = alpha if candidates[column] > alpha * (1 - 1e-12) else float(candidates[column])
        held, values = knots.setdefault(alpha, (columns, u - alpha * v))
        events.append((alpha, column, enters))
        if not enters:
            values[held == column], dependent = 0.0, []
            active.remove(column)
    return _gathered(problem, knots, events)


def _gathered(
    problem: LassoProblem, knots: dict[float, tuple[Indices, Vector]], events: list[tuple[float, int, bool]]
) -> ExactPath:
    columns = np.unique(np.concatenate([held for held, _ in knots.values()]))
    betas = np.zeros((len(columns), len(knots)))
    for step, (held, values) in enumerate(knots.values()):
        betas[np.searchsorted(columns, held), step] = values
    alphas, movers, enters = np.array(events, dtype=float).reshape(-1, 3).T
    changes = alphas.copy(), movers.astype(np.int64), enters == 1
    return ExactPath(problem, np.array(list(knots)), columns, betas, *changes)
