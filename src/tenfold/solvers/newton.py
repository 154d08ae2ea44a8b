"""The one Newton driver: minimise loss(Zθ) + ½θᵀPθ, where θ has a column for each of the loss's outputs.

An intercept is a column of ones in Z with no penalty.
Small problems solve each step by Cholesky. Large ones use conjugate gradients, and never form the
Hessian; they want a design whose columns are close to orthogonal. `minimize` takes a design
in memory, and `descend` any `Point`, such as one whose terms are summed over blocks of rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from tenfold.arrays import EPSILON, Array, Mask, Matrix, Vector, row_blocks
from tenfold.findings import notify
from tenfold.runtime.parallel import cached_without_lock, checkpoint


class Curvature(Protocol):
    """The second derivatives of each row's loss in its scores: one small matrix for each row."""

    def entry(self, first: int, second: int) -> Vector:
        """That entry of every row's matrix."""

    def times(self, directions: Matrix) -> Matrix:
        """Each row's matrix times that row of `directions`."""


class Loss(Protocol):
    """A convex sum over rows."""

    @property
    def n_outputs(self) -> int: ...

    def value(self, scores: Matrix) -> float: ...

    def derivatives(self, scores: Matrix) -> tuple[Matrix, Curvature]: ...


@dataclass(frozen=True)
class Solution:
    """θ (columns × outputs) and the evidence for it.

    `gap` is the last Newton decrement as a share of the objective: about twice the share by which
    the objective could still fall before the final step.
    """

    coefficients: Matrix
    scores: Matrix
    objective: float
    gap: float
    iterations: int
    converged: bool


class Point(Protocol):
    """A value of θ in some problem, which may keep its rows anywhere."""

    @property
    def objective(self) -> float: ...

    @property
    def gradient(self) -> Matrix: ...

    def line(self, step: Matrix) -> Callable[[float], Self]:
        """The points θ − length × step, by length."""


Place = TypeVar("Place", bound=Point)


@dataclass(frozen=True)
class Descent(Generic[Place]):
    """Where the driver stopped, with the evidence of a `Solution`."""

    point: Place
    gap: float
    iterations: int
    converged: bool


def is_large(n_columns: int, n_outputs: int) -> bool:
    """Whether conjugate gradients beat Cholesky. The Hessian's cost grows with the square of both sizes."""
    return n_columns * n_outputs > (1000 if n_outputs == 1 else 200)


def minimize(
    design: Matrix,
    loss: Loss,
    penalty: Vector,
    start: Matrix,
    *,
    tolerance: float = 1e-16,
    iterative: bool | None = None,
) -> Solution:
    """Damped Newton steps from `start`, until the decrement is below `tolerance` times the objective."""
    if iterative is None:
        iterative = is_large(design.shape[1], loss.n_outputs)
    point = _ScoredPoint(design, loss, penalty, start, design @ start)
    end = descend(point, _conjugate_step, tolerance=tolerance) if iterative else point.descend(tolerance)
    point = end.point
    return Solution(point.theta, point.scores, point.objective, end.gap, end.iterations, end.converged)


def ridge_path(
    design: Matrix,
    loss: Loss,
    penalised: Mask,
    alphas: Vector,
    start: Matrix,
    *,
    tolerance: float,
    iterative: bool,
) -> Iterator[Solution]:
    """A solution for each alpha, each started from the one before."""
    for alpha in alphas:
        solution = minimize(design, loss, alpha * penalised, start, tolerance=tolerance, iterative=iterative)
        if not solution.converged:
            note_unconverged(alpha)
        start = solution.coefficients
        yield solution


def note_unconverged(alpha: float) -> None:
    notify("convergence", f"The fit at alpha={alpha:.3g} did not converge. Try a larger alpha.")


def descend(
    point: Place,
    direction: Callable[[Place, float], Matrix],
    *,
    tolerance: float = 1e-16,
    max_iter: int = 100,
    floor: float = -np.inf,
    scale: float | None = None,
) -> Descent[Place]:
    """The driver itself. `direction` gives the step at a point, knowing the decrement of the one before.

    It stops early once the objective is below `floor`. An objective that may pass through 0 needs a
    `scale` to measure the gap by.
    """
    gap, decrement, iteration = np.inf, np.inf, 0
    while iteration < max_iter and gap > tolerance and (objective := point.objective) >= floor:
        checkpoint()
        iteration += 1
        unit = scale or objective or 1.0
        step = direction(point, decrement)
        decrement = float(np.vdot(point.gradient, step))
        gap = decrement / unit
        at, length = point.line(step), 1.0
        for _ in range(60):
            trial = at(length)
            if trial.objective <= objective - 1e-4 * length * decrement + 1e3 * EPSILON * unit:
                break
            length /= 2
        else:
            break
        point = trial
    return Descent(point, gap, iteration, gap <= max(tolerance, 1e3 * EPSILON))


class PenalisedPoint:
    """The `Point` of a loss plus ½θᵀPθ. A subclass gives the loss and its derivatives, from wherever its rows are.

    `penalty` is P's diagonal, with an entry for each column of the design. It may also be the whole of P, for θ
    flattened output by output.
    """

    theta: Matrix
    penalty: Array | None
    loss: float
    loss_gradient: Matrix
    information: Matrix  # the Hessian of the loss alone
    # A cheap stand-in for the Hessian, to take the first step from here.
    guess: Matrix | None = None

    def line(self, step: Matrix) -> Callable[[float], Self]:
        raise NotImplementedError

    def penalty_times(self, theta: Matrix) -> Matrix:
        """Pθ."""
        if self.penalty is None:
            return np.zeros_like(theta)
        if self.penalty.ndim == 1:
            return self.penalty[:, None] * theta
        return (self.penalty @ theta.T.ravel()).reshape(theta.T.shape).T

    @property
    def objective(self) -> float:
        return self.loss + float(np.vdot(self.theta, self.penalty_times(self.theta))) / 2

    @property
    def gradient(self) -> Matrix:
        return self.loss_gradient + self.penalty_times(self.theta)

    @property
    def hessian(self) -> Matrix:
        if self.penalty is None:
            return self.information
        if self.penalty.ndim == 2:
            return self.information + self.penalty
        total = self.information.copy()
        total.flat[:: len(total) + 1] += np.tile(self.penalty, self.theta.shape[1])  # its diagonal
        return total

    def descend(self, tolerance: float = 1e-16, floor: float = -np.inf) -> Descent[Self]:
        """Newton steps from here, which keep an old Hessian while each still gains a digit and a half."""
        factor = None if self.guess is None else cholesky(self.guess)

        def direction(point: Self, last_decrement: float) -> Matrix:
            nonlocal factor
            gradient = point.gradient
            step = None if factor is None else solve_factored(factor, gradient)
            if step is None or np.vdot(gradient, step) > 1e-3 * last_decrement:
                factor = cholesky(point.hessian)
                step = solve_factored(factor, gradient)
            return step

        return descend(self, direction, tolerance=tolerance, floor=floor)


@dataclass(frozen=True, eq=False)
class _ScoredPoint(PenalisedPoint):
    """A point of a problem in memory. It keeps its scores, so a line search never touches the design."""

    design: Matrix
    row_loss: Loss
    penalty: Vector
    theta: Matrix
    scores: Matrix

    @cached_without_lock
    def loss(self) -> float:
        return self.row_loss.value(self.scores)

    @cached_without_lock
    def derivatives(self) -> tuple[Matrix, Curvature]:
        return self.row_loss.derivatives(self.scores)

    @cached_without_lock
    def loss_gradient(self) -> Matrix:
        return self.design.T @ self.derivatives[0]

    @cached_without_lock
    def information(self) -> Matrix:
        return hessian(self.design, self.derivatives[1], None, self.row_loss.n_outputs)

    def line(self, step: Matrix) -> Callable[[float], Self]:
        change = self.design @ step
        return lambda length: replace(
            self, theta=self.theta - length * step, scores=self.scores - length * change
        )


def left_out_scores(design: Matrix, loss: Loss, penalty: Vector, scores: Matrix) -> Matrix:
    """Each row's score in the fit without it, approximately, for a loss with one output (Rad and Maleki 2020).

    One Newton step without row i moves its score by gᵢqᵢ / (1 − cᵢqᵢ), where g and c are its
    loss's gradient and curvature, and qᵢ = zᵢᵀH⁻¹zᵢ.
    """
    return scores_without_each(design, loss, scores, hessian(design, loss.derivatives(scores)[1], penalty, 1))


def scores_without_each(design: Matrix, loss: Loss, scores: Matrix, whole_hessian: Matrix) -> Matrix:
    """`left_out_scores`, for some of the rows."""
    gradient, curvature = loss.derivatives(scores)
    root = linalg.lapack.dtrtri(cholesky(whole_hessian), lower=True)[0].T
    blocks = row_blocks(len(design), design.shape[1], cells=max(1 << 17, 512 * design.shape[1]))
    q = np.concatenate([np.square(design[rows] @ root).sum(axis=1) for rows in blocks])
    slack = np.maximum(1 - curvature.entry(0, 0) * q, 1e-12)
    return np.asarray(scores + gradient * (q / slack)[:, None])


def hessian(design: Matrix, curvature: Curvature, penalty: Vector | None, n_outputs: int) -> Matrix:
    """The second derivatives of the loss and of any penalty, with θ flattened output by output."""
    width = design.shape[1]
    blocks = np.zeros((n_outputs, width, n_outputs, width))
    for first in range(n_outputs):
        blocks[first, :, first] = weighted_gram(design, curvature.entry(first, first))
        if penalty is not None:
            blocks[first, :, first] += np.diag(penalty)
        for second in range(first):
            across = weighted_gram(design, curvature.entry(first, second))
            blocks[first, :, second] = blocks[second, :, first] = across
    return blocks.reshape(n_outputs * width, -1)


def weighted_gram(design: Matrix, weights: Array) -> Matrix:
    """Zᵀ diag(w) Z, in blocks that stay in cache. Non-negative weights allow the symmetric product."""
    width = design.shape[1]
    roots = np.sqrt(weights) if weights.min() >= 0 else None
    gram = np.zeros((width, width))
    for rows in row_blocks(len(design), width, cells=max(1 << 16, 512 * width)):
        block = design[rows] * (weights if roots is None else roots)[rows, None]
        gram += block.T @ (design[rows] if roots is None else block)
    return gram


def cholesky(matrix: Matrix) -> Matrix:
    """A lower factor. If rounding has made the matrix singular, its diagonal is raised until it is not."""
    if not len(matrix):
        return matrix
    diagonal = np.diag(matrix)
    diagonal = np.maximum(diagonal, EPSILON * (diagonal.max() or 1.0))
    for lift in (0.0, *np.geomspace(1e-14, 1e-2, 7)):
        try:
            lifted = matrix + np.diag(lift * diagonal)
            return np.asarray(linalg.cholesky(lifted, lower=True, check_finite=False))
        except linalg.LinAlgError:
            continue
    return np.diag(np.sqrt(diagonal))


def inverse_from_factor(factor: Matrix) -> Matrix:
    """The inverse of a matrix, from its lower Cholesky factor."""
    if not len(factor):
        return factor
    lower = np.tril(linalg.lapack.dpotri(factor, lower=True)[0])
    return np.asarray(lower + np.tril(lower, -1).T)


def damped_step(hessian: Matrix, gradient: Vector, longest: float) -> Vector:
    """Newton's step for a criterion that need not be convex.

    Negative curvature is reflected, and the step along each of the Hessian's axes is at most `longest`.
    """
    values, vectors = np.linalg.eigh(hessian)
    along = vectors.T @ gradient
    return np.asarray(vectors @ (along / np.maximum(np.abs(values), np.abs(along) / longest + 1e-12)))


def solve_factored(factor: Matrix, gradient: Matrix) -> Matrix:
    """H⁻¹g from H's lower factor, in the shape of θ."""
    flat: Array = linalg.cho_solve((factor, True), gradient.T.ravel(), check_finite=False)
    return flat.reshape(gradient.shape[::-1]).T


def _conjugate_step(point: _ScoredPoint, last_decrement: float) -> Matrix:
    """An inexact Newton step, in coordinates scaled to give the Hessian a unit diagonal."""
    design, curvature, gradient = point.design, point.derivatives[1], point.gradient
    accuracy = min(0.2, max((last_decrement / (point.objective or 1.0)) ** 0.25, 1e-4))
    entries = np.column_stack([curvature.entry(output, output) for output in range(gradient.shape[1])])
    diagonal = sum(np.square(design[rows]).T @ entries[rows] for rows in row_blocks(*design.shape))
    diagonal = diagonal + point.penalty[:, None]
    unit: Matrix = 1 / np.sqrt(np.maximum(diagonal, EPSILON * (diagonal.max() or 1.0)))

    def product(flat: Array) -> Array:
        checkpoint()
        direction = unit * flat.reshape(gradient.shape)
        bent = (curvature.times(design @ direction).T @ design).T
        return (unit * (bent + point.penalty_times(direction))).ravel()

    operator = LinearOperator((gradient.size, gradient.size), product, dtype=np.float64)
    flat: Array = cg(operator, (unit * gradient).ravel(), rtol=accuracy, maxiter=500)[0]
    return unit * flat.reshape(gradient.shape)
