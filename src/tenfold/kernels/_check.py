"""Whether a function behaves as a kernel on some rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold.arrays import Matrix
from tenfold.errors import InputError
from tenfold.kernels._columns import to_points
from tenfold.kernels._given import takes_gram, to_kernel

# Loose enough for a matrix that was computed in single precision.
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class KernelCheck:
    """True if the Gram matrix is symmetric and positive semi-definite, to within rounding."""

    symmetric: bool
    positive_semidefinite: bool
    smallest_eigenvalue: float

    def __bool__(self) -> bool:
        return self.symmetric and self.positive_semidefinite


def check_kernel(kernel: Any, X: Any) -> KernelCheck:
    """Say whether a kernel is symmetric and positive semi-definite on the rows of X.

    Parameters
    ----------
    kernel : kernel, function or "precomputed"
        With "precomputed", X is the Gram matrix.
    X : array or frame
        The work grows with the cube of its rows, so pass a sample of a large table.

    Returns
    -------
    KernelCheck
        It has `symmetric`, `positive_semidefinite` and `smallest_eigenvalue`, and is true if both
        conditions hold. A failure proves that the function is no kernel; a pass speaks only for these rows.
    """
    return check_gram(to_points(X)[0] if takes_gram(kernel) else to_kernel(kernel)(X))


def check_gram(gram: Matrix) -> KernelCheck:
    if gram.shape[0] != gram.shape[1] or not gram.size or np.isnan(gram).any():
        raise InputError(
            f"A Gram matrix must be square, with numbers and no gaps; its shape is {gram.shape}."
        )
    values = np.linalg.eigvalsh((gram + gram.T) / 2)
    symmetric = np.abs(gram - gram.T).max() <= _TOLERANCE * np.abs(gram).max()
    semidefinite = values[0] >= -_TOLERANCE * np.abs(values).max()
    return KernelCheck(bool(symmetric), bool(semidefinite), float(values[0]))
