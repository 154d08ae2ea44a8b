"""Ridge regression at many penalties for the price of one, by conjugate gradients.

A + αI spans the same Krylov space whatever α is, and the residuals at all α point the same way. So one run
on the least α serves the others, with no further product by A (Jegerlehner 1996).
"""

from collections.abc import Callable

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.runtime.parallel import checkpoint


def solve_shifted(
    times: Callable[[Matrix], Matrix], b: Matrix, alphas: Vector, tolerance: float, most_steps: int
) -> Array:
    """The solution of (A + αI) x = b for each α and each column of b. `times` multiplies by the semidefinite A.

    A column is done when its residual is `tolerance` times its first, or after `most_steps`.
    """
    least = int(alphas.argmin())
    shifts = (alphas - alphas[least])[:, None]
    residual, squares = b.copy(), np.square(b).sum(axis=0)
    solutions, directions = np.zeros((len(alphas), *b.shape)), np.repeat(b[None], len(alphas), axis=0)
    # Each shifted residual is `scale` times the least α's own, and `ratio` is the last change in that.
    scale, ratio = np.ones((2, len(alphas), b.shape[1]))
    last_step, momentum, enough = np.ones_like(squares), np.zeros_like(squares), tolerance**2 * squares
    for _ in range(most_steps):
        if not (running := squares > enough).any():
            break
        checkpoint()
        product = times(directions[least]) + alphas[least] * directions[least]
        step = _where(running, squares, (directions[least] * product).sum(axis=0))
        ratio = 1 / (1 + shifts * step + _where(running, step * momentum, last_step) * (1 - ratio))
        solutions += (step * ratio)[:, None] * directions
        residual -= step * product
        before, squares = squares, np.square(residual).sum(axis=0)
        last_step, momentum, scale = step, _where(running, squares, before), scale * ratio
        directions *= (momentum * ratio**2)[:, None]
        directions += scale[:, None] * residual
    return solutions


def _where(running: Array, numerator: Vector, denominator: Vector) -> Vector:
    """A quotient, or 0 for a column that is done."""
    return np.asarray(np.divide(numerator, denominator, out=np.zeros_like(numerator), where=running))
