"""The one Newton driver: minimise loss(Zθ) + ½ Σ θᵀPθ, the sum being over the loss's outputs.

An intercept is a column of ones in Z with no penalty. P is a matrix, or a vector for its diagonal.
Small problems solve each step by Cholesky. Large ones use conjugate gradients, and never form the
Hessian; they want a design whose columns are close to orthogonal.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from tenfold.arrays import EPSILON, Array, Matrix, row_blocks
from tenfold.parallel import checkpoint
from tenfold.solvers.losses import Curvature, Loss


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


def is_large(n_columns: int, n_outputs: int) -> bool:
    """Whether conjugate gradients beat Cholesky. The Hessian's cost grows with the square of both sizes."""
    return n_columns * n_outputs > (1000 if n_outputs == 1 else 200)


def minimize(
    design: Matrix,
    loss: Loss,
    penalty: Array,
    start: Matrix,
    *,
    tolerance: float = 1e-16,
    max_iter: int = 100,
    iterative: bool | None = None,
) -> Solution:
    """Damped Newton steps from `start`, until the decrement is below `tolerance` times the objective."""
    if iterative is None:
        iterative = is_large(design.shape[1], loss.n_outputs)
    theta, scores = start, design @ start
    objective = _objective(loss, penalty, theta, scores)
    factor, gap, iteration = None, np.inf, 0
    while iteration < max_iter and gap > tolerance:
        checkpoint()
        iteration += 1
        row_gradient, curvature = loss.derivatives(scores)
        gradient = design.T @ row_gradient + _penalise(penalty, theta)
        scale = objective or 1.0
        step: Matrix | None
        if iterative:
            step = _conjugate_step(design, curvature, penalty, gradient, min(0.2, max(gap**0.25, 1e-4)))
        else:
            # An old Hessian is kept for as long as each step still gains a digit and a half.
            step = None if factor is None else _solve(factor, gradient)
            if step is None or np.vdot(gradient, step) / scale > 1e-3 * gap:
                factor = cholesky(hessian(design, curvature, penalty, loss.n_outputs))
                step = _solve(factor, gradient)
        decrement = float(np.vdot(gradient, step))
        gap = decrement / scale
        change, length = design @ step, 1.0
        for _ in range(60):
            trial, trial_scores = theta - length * step, scores - length * change
            value = _objective(loss, penalty, trial, trial_scores)
            if value <= objective - 1e-4 * length * decrement + 1e3 * EPSILON * scale:
                break
            length /= 2
        else:
            break
        theta, scores, objective = trial, trial_scores, value
    return Solution(theta, scores, objective, gap, iteration, gap <= max(tolerance, 1e3 * EPSILON))


def hessian(design: Matrix, curvature: Curvature, penalty: Array, n_outputs: int) -> Matrix:
    """The objective's second derivatives, with θ flattened output by output."""
    width = design.shape[1]
    blocks = np.zeros((n_outputs, width, n_outputs, width))
    for first in range(n_outputs):
        blocks[first, :, first] = weighted_gram(design, curvature.entry(first, first))
        blocks[first, :, first] += np.diag(penalty) if penalty.ndim == 1 else penalty
        for second in range(first):
            blocks[first, :, second] = blocks[second, :, first] = weighted_gram(
                design, curvature.entry(first, second)
            )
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
    diagonal = np.diag(matrix)
    diagonal = np.maximum(diagonal, EPSILON * (diagonal.max() or 1.0))
    for lift in (0.0, *np.geomspace(1e-14, 1e-2, 7)):
        try:
            return np.asarray(
                linalg.cholesky(matrix + np.diag(lift * diagonal), lower=True, check_finite=False)
            )
        except linalg.LinAlgError:
            continue
    return np.diag(np.sqrt(diagonal))


def _objective(loss: Loss, penalty: Array, theta: Matrix, scores: Matrix) -> float:
    return loss.value(scores) + float(np.vdot(theta, _penalise(penalty, theta))) / 2


def _penalise(penalty: Array, theta: Matrix) -> Matrix:
    return penalty[:, None] * theta if penalty.ndim == 1 else penalty @ theta


def _solve(factor: Matrix, gradient: Matrix) -> Matrix:
    flat: Array = linalg.cho_solve((factor, True), gradient.T.ravel(), check_finite=False)
    return flat.reshape(gradient.shape[::-1]).T


def _conjugate_step(
    design: Matrix, curvature: Curvature, penalty: Array, gradient: Matrix, accuracy: float
) -> Matrix:
    """An inexact Newton step, in coordinates scaled to give the Hessian a unit diagonal."""
    entries = np.column_stack([curvature.entry(output, output) for output in range(gradient.shape[1])])
    diagonal = sum(np.square(design[rows]).T @ entries[rows] for rows in row_blocks(*design.shape))
    diagonal = diagonal + (penalty if penalty.ndim == 1 else np.diag(penalty))[:, None]
    unit: Matrix = 1 / np.sqrt(np.maximum(diagonal, EPSILON * (diagonal.max() or 1.0)))

    def product(flat: Array) -> Array:
        checkpoint()
        direction = unit * flat.reshape(gradient.shape)
        bent = (curvature.times(design @ direction).T @ design).T
        return (unit * (bent + _penalise(penalty, direction))).ravel()

    operator = LinearOperator((gradient.size, gradient.size), product, dtype=np.float64)
    flat: Array = cg(operator, (unit * gradient).ravel(), rtol=accuracy, maxiter=500)[0]
    return unit * flat.reshape(gradient.shape)
