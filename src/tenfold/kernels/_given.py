"""Kernels that the user supplies, as a function or as a Gram matrix, and the check that they are kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.errors import InputError, InputTypeError, suggestion
from tenfold.kernels._algebra import Kernel
from tenfold.kernels._columns import Columns, to_points
from tenfold.kernels._standard import Gaussian, Laplacian, Linear, Polynomial
from tenfold.store.records import saveable

# Loose enough for a matrix that was computed in single precision.
_TOLERANCE = 1e-6


@saveable("function_kernel")
class Function(Kernel):
    """A function of your own as a kernel. A model that uses one can be pickled, but not saved.

    Parameters
    ----------
    function : callable
        Takes two matrices of rows and returns their Gram matrix. One that takes two rows and
        returns a number works too, slowly. `check_kernel` says whether it is a kernel.
    columns : name, position, list of them, or None
        The columns that the function sees. By default, all.
    """

    def __init__(self, function: Callable[[Any, Any], Any], *, columns: Any = None) -> None:
        self.function = function
        self.columns = columns

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        X, Z = columns.pick(X, self.columns), columns.pick(Z, self.columns)
        if self._takes_matrices(X[0]):
            return np.array(self.function(X, Z), dtype=np.float64)
        return np.array([[self.function(x, z) for z in Z] for x in X], dtype=np.float64)

    def diagonal_of(self, X: Matrix, columns: Columns) -> Vector:
        X = columns.pick(X, self.columns)
        rows = X[:, None] if self._takes_matrices(X[0]) else X
        return np.array([self.function(row, row) for row in rows], dtype=np.float64).reshape(len(X))

    def _takes_matrices(self, row: Vector) -> bool:
        """Which of its two forms the function has. Only one for matrices can turn 2 and 3 rows into 2 × 3."""
        failure = None
        for X, Z, shape in ((np.tile(row, (2, 1)), np.tile(row, (3, 1)), (2, 3)), (row, row, ())):
            try:
                if np.shape(self.function(X, Z)) == shape:
                    return bool(shape)
            except (IndexError, TypeError, ValueError) as error:
                failure = failure or error
        raise InputError(
            "A kernel function must take two matrices and return a value for each pair of their rows, or "
            "take two rows and return a number." + (f" This one failed: {failure}" if failure else "")
        ) from failure


@saveable("precomputed_kernel")
class Precomputed(Kernel):
    """A Gram matrix that you have computed, between strings, graphs or anything else.

    Parameters
    ----------
    gram : square array, optional
        The kernel between all the objects, those to be predicted included. A column of X then holds
        each row's position in it. Without `gram`, X itself is the kernel between its rows and the
        training rows, as with scikit-learn's `kernel="precomputed"`.
    columns : name or position, optional
        The column of positions, if X has others.
    """

    def __init__(self, gram: Any = None, *, columns: Any = None) -> None:
        self.gram = gram
        self.columns = columns

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        pairs = np.ix_(self._positions(X, columns), self._positions(Z, columns))
        return np.asarray(np.asarray(self.gram)[pairs], dtype=np.float64)

    def diagonal_of(self, X: Matrix, columns: Columns) -> Vector:
        positions = self._positions(X, columns)
        return np.asarray(np.diagonal(self.gram)[positions], dtype=np.float64)

    def _positions(self, X: Matrix, columns: Columns) -> Indices:
        if self.gram is None:
            raise InputError(
                "Precomputed() without a matrix serves only as the whole kernel of an estimator. "
                "Use Precomputed(gram), with each row's position in a column of X."
            )
        shape = np.shape(self.gram)
        if len(shape) != 2 or shape[0] != shape[1]:
            raise InputError(f"gram must be a square matrix; its shape is {shape}.")
        values = columns.pick(X, self.columns, own_units=True)
        whole = np.rint(values)
        invalid = (np.abs(values - whole) > 1e-6) | (whole < 0) | (whole >= shape[0])
        if values.shape[1] != 1 or invalid.any():
            raise InputError(
                f"Precomputed(gram) needs one column of positions in gram: whole numbers from 0 to "
                f"{shape[0] - 1:,}, without gaps. If X has other columns, name it with columns=."
            )
        return np.asarray(whole[:, 0], dtype=np.int64)

    def __repr__(self) -> str:
        gram = [] if self.gram is None else [f"<{' × '.join(map(str, np.shape(self.gram)))} matrix>"]
        return f"Precomputed({', '.join(gram + [f'columns={self.columns!r}'] * (self.columns is not None))})"


@saveable("gram_rows_kernel")
class GramRows(Kernel):
    """What an estimator makes of `Precomputed()`: X holds rows of the Gram matrix, and Z positions in them."""

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        return X[:, Z[:, 0].astype(np.int64)]


_NAMED: dict[str, Callable[[], Kernel]] = {
    "gaussian": Gaussian,
    "laplacian": Laplacian,
    "linear": Linear,
    "polynomial": Polynomial,
    "precomputed": Precomputed,
    "rbf": Gaussian,
}


def to_kernel(kernel: Any) -> Kernel:
    """The kernel that a name or a function stands for. None is the Gaussian."""
    if kernel is None:
        return Gaussian()
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, str):
        if kernel not in _NAMED:
            raise InputError(f"There is no kernel {kernel!r}. {suggestion(kernel, _NAMED)}")
        return _NAMED[kernel]()
    if isinstance(kernel, type) or not callable(kernel):
        raise InputTypeError(
            f"kernel must be a kernel such as tenfold.kernels.Gaussian(), its name, or a function; got {kernel!r}."
        )
    return Function(kernel)


def takes_gram(kernel: Any) -> bool:
    """Whether an estimator with this `kernel` is given Gram matrices as X."""
    if isinstance(kernel, str):
        return kernel == "precomputed"
    return isinstance(kernel, Precomputed) and kernel.gram is None


def is_given(kernel: Kernel) -> bool:
    """Whether some part of a kernel is the user's, and so is not known to be positive semi-definite."""
    return any(isinstance(leaf, Function | Precomputed | GramRows) for _, leaf in kernel.leaves())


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
