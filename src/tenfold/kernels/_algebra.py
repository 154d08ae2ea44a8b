"""What every kernel can do, and the sums, products and multiples that are kernels again."""

import math
import re
from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from tenfold.arrays import Matrix, Vector, row_blocks
from tenfold.errors import InputError
from tenfold.kernels._columns import Columns, to_points
from tenfold.runtime.parallel import checkpoint
from tenfold.store.records import saveable

_BLOCK_CELLS = 1 << 19


class Kernel(BaseEstimator):
    """The base of all kernels. To make one of your own, wrap a function in `Function`.

    X and Z are arrays or frames of numbers, with a row for each point. Z defaults to X.
    """

    __array_ufunc__: ClassVar[None] = None  # so that a NumPy number times a kernel reaches __rmul__

    def __call__(self, X: Any, Z: Any = None) -> Matrix:
        """The Gram matrix: k(x, z) for each row x of X and each row z of Z."""
        X, Z, columns = to_points(X, Z)
        return self._settled(Z, columns)._matrix(X, Z, columns)

    def blocks(self, X: Any, Z: Any = None) -> Iterator[tuple[slice, Matrix]]:
        """The Gram matrix a few megabytes at a time, as pairs of a slice of X's rows and their part of it."""
        X, Z, columns = to_points(X, Z)
        return self._settled(Z, columns)._blocks(X, Z, columns)

    def diag(self, X: Any) -> Vector:
        """The diagonal of the Gram matrix, k(x, x), without the rest."""
        X, _, columns = to_points(X)
        return self._settled(X, columns)._diagonal(X, columns)

    def distances(self, X: Any, Z: Any = None) -> Matrix:
        """Distances in feature space: ‖φ(x) − φ(z)‖ = √(k(x, x) − 2k(x, z) + k(z, z))."""
        X, Z, columns = to_points(X, Z)
        kernel = self._settled(Z, columns)
        squares = kernel._diagonal(X, columns)[:, None] - 2 * kernel._matrix(X, Z, columns)
        squares += kernel._diagonal(Z, columns)
        if X is Z:
            np.fill_diagonal(squares, 0)
        return np.asarray(np.sqrt(np.maximum(squares, 0)))

    def __add__(self, other: object) -> "Kernel":
        if isinstance(other, Kernel):
            return Sum(self, other)
        if not isinstance(other, Real):
            return NotImplemented
        if other != 0:
            raise InputError(
                f"Only a kernel can be added to a kernel; got {other!r}. An estimator's intercept does the "
                "work of a constant."
            )
        return self  # `sum` starts from 0

    def __radd__(self, other: object) -> "Kernel":
        return self.__add__(other)

    def __mul__(self, other: object) -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other)
        return Multiple(_check_factor(other), self) if isinstance(other, Real) else NotImplemented

    def __rmul__(self, other: object) -> "Kernel":
        return self.__mul__(other)

    def __repr__(self) -> str:
        return re.sub(r"\n *", " ", super().__repr__())  # on one line, since it stands in sums and sentences

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        """The formula, as a new matrix."""
        raise NotImplementedError

    def _diagonal(self, X: Matrix, columns: Columns) -> Vector:
        raise NotImplementedError

    def _leaves(self, prefix: str = "") -> Iterator[tuple[str, "Kernel"]]:
        """The kernels that this one is built from, each with the prefix of its names in `set_params`."""
        parts = {name: part for name, part in self.get_params(deep=False).items() if isinstance(part, Kernel)}
        for name, part in parts.items():
            yield from part._leaves(f"{prefix}{name}__")
        if not parts:
            yield prefix, self

    def _settled(self, points: Matrix, columns: Columns) -> "Kernel":
        """This kernel with each "auto" replaced by a number, so that all blocks use the same one."""
        parts = self.get_params(deep=False)
        settled = {
            name: each._settled(points, columns) for name, each in parts.items() if isinstance(each, Kernel)
        }
        return self._with(**settled)

    def _with(self, **changes: Any) -> "Kernel":
        return type(self)(**{**self.get_params(deep=False), **changes})

    def _blocks(self, X: Matrix, Z: Matrix, columns: Columns) -> Iterator[tuple[slice, Matrix]]:
        for rows in row_blocks(len(X), len(Z), _BLOCK_CELLS):
            checkpoint()
            with np.errstate(over="ignore", invalid="ignore"):
                block = self._gram(X[rows], Z, columns)
            if not np.isfinite(block).all():
                raise InputError(
                    f"The kernel {self!r} is infinite or undefined for some rows. Rescale the columns, "
                    "or change the kernel."
                )
            yield rows, block

    def _matrix(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        gram = np.empty((len(X), len(Z)))
        for rows, block in self._blocks(X, Z, columns):
            gram[rows] = block
        return gram


class _Pair(Kernel):
    _combine: ClassVar[np.ufunc]

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1 = k1
        self.k2 = k2

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        return np.asarray(self._combine(self.k1._gram(X, Z, columns), self.k2._gram(X, Z, columns)))

    def _diagonal(self, X: Matrix, columns: Columns) -> Vector:
        return np.asarray(self._combine(self.k1._diagonal(X, columns), self.k2._diagonal(X, columns)))


@saveable("sum_kernel")
class Sum(_Pair):
    """k1 + k2, whose features are those of both."""

    _combine = np.add

    def __repr__(self) -> str:
        return f"{self.k1!r} + {self.k2!r}"


@saveable("product_kernel")
class Product(_Pair):
    """k1 * k2, whose features are the products of one of each."""

    _combine = np.multiply

    def __repr__(self) -> str:
        return f"{_as_factor(self.k1)} * {_as_factor(self.k2)}"


@saveable("multiple_kernel")
class Multiple(Kernel):
    """factor * kernel."""

    def __init__(self, factor: float, kernel: Kernel) -> None:
        self.factor = factor
        self.kernel = kernel

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        return _check_factor(self.factor) * self.kernel._gram(X, Z, columns)

    def _diagonal(self, X: Matrix, columns: Columns) -> Vector:
        return _check_factor(self.factor) * self.kernel._diagonal(X, columns)

    def __repr__(self) -> str:
        return f"{self.factor!r} * {_as_factor(self.kernel)}"


def _check_factor(factor: object) -> float:
    if not (isinstance(factor, Real) and 0 <= float(factor) < math.inf):
        raise InputError(
            f"A kernel's factor must be a finite number, 0 or more; got {factor!r}. A negative multiple "
            "is not positive semi-definite, so it is not a kernel."
        )
    return float(factor)


def _as_factor(kernel: Kernel) -> str:
    return f"({kernel!r})" if isinstance(kernel, Sum) else repr(kernel)
