"""What every kernel can do, and the sums, products and multiples that are kernels again."""

import inspect
import math
import re
from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from tenfold.arrays import Matrix, Vector, row_blocks
from tenfold.errors import InputError, quote, suggestion
from tenfold.kernels._columns import Columns, to_points
from tenfold.runtime.parallel import checkpoint
from tenfold.store.records import saveable

_BLOCK_CELLS = 1 << 19


class Kernel:
    """The base of all kernels. To make one of your own, wrap a function in `Function`.

    X and Z are arrays or frames of numbers, with a row for each point. Z defaults to X.
    """

    __array_ufunc__: ClassVar[None] = None  # so that a NumPy number times a kernel reaches __rmul__

    def __call__(self, X: Any, Z: Any = None) -> Matrix:
        """The Gram matrix: k(x, z) for each row x of X and each row z of Z."""
        X, Z, columns = to_points(X, Z)
        return self._settled(Z, columns).gram_of(X, Z, columns)

    def blocks(self, X: Any, Z: Any = None) -> Iterator[tuple[slice, Matrix]]:
        """The Gram matrix a few megabytes at a time, as pairs of a slice of X's rows and their part of it."""
        X, Z, columns = to_points(X, Z)
        return self._settled(Z, columns).blocks_of(X, Z, columns)

    def diag(self, X: Any) -> Vector:
        """The diagonal of the Gram matrix, k(x, x), without the rest."""
        X, _, columns = to_points(X)
        return self._settled(X, columns).diagonal_of(X, columns)

    def distances(self, X: Any, Z: Any = None) -> Matrix:
        """Distances in feature space: ‖φ(x) − φ(z)‖ = √(k(x, x) − 2k(x, z) + k(z, z))."""
        X, Z, columns = to_points(X, Z)
        kernel = self._settled(Z, columns)
        squares = kernel.diagonal_of(X, columns)[:, None] - 2 * kernel.gram_of(X, Z, columns)
        squares += kernel.diagonal_of(Z, columns)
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

    __radd__ = __add__

    def __mul__(self, other: object) -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other)
        return Multiple(_check_factor(other), self) if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = [f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name].default)]
        # On one line, since it stands in sums and sentences.
        return re.sub(r"\n *", " ", f"{type(self).__name__}({', '.join(changed)})")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, as in scikit-learn. With `deep`, also those of the parts, such as `k1__bandwidth`."""
        own = {name: getattr(self, name) for name in sorted(inspect.signature(type(self)).parameters)}
        for name, part in list(own.items()):
            if deep and isinstance(part, Kernel):
                own |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return own

    def set_params(self, **settings: Any) -> Self:
        """Change settings in place, by the names that `get_params` gives."""
        for key in sorted(settings):  # a new part comes before its own settings
            if key not in (known := self.get_params()):
                raise InputError(f"{self!r} has no parameter {quote(key)}. {suggestion(key, known)}")
            owner, _, name = key.rpartition("__")
            setattr(known[owner] if owner else self, name, settings[key])
        return self

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        """The formula, as a new matrix."""
        raise NotImplementedError

    def diagonal_of(self, X: Matrix, columns: Columns) -> Vector:
        """Internal. `diag`, of points that are already converted."""
        raise NotImplementedError

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, "Kernel"]]:
        """Internal. The kernels that this one is built from, each with the prefix of its names in `set_params`."""
        parts = self.parts()
        for name, part in parts.items():
            yield from part.leaves(f"{prefix}{name}__")
        if not parts:
            yield prefix, self

    def parts(self) -> dict[str, "Kernel"]:
        """Internal. The settings that are kernels themselves."""
        return {name: part for name, part in self.get_params(deep=False).items() if isinstance(part, Kernel)}

    def _settled(self, points: Matrix, columns: Columns) -> "Kernel":
        """This kernel with each "auto" replaced by a number, so that all blocks use the same one."""
        settled = {name: part._settled(points, columns) for name, part in self.parts().items()}
        return self.with_settings(**settled)

    def with_settings(self, **changes: Any) -> "Kernel":
        """Internal. A copy with other settings."""
        return type(self)(**{**self.get_params(deep=False), **changes})

    def blocks_of(self, X: Matrix, Z: Matrix, columns: Columns) -> Iterator[tuple[slice, Matrix]]:
        """Internal. `blocks`, of points that are already converted."""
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

    def gram_of(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        """Internal. The Gram matrix of points that are already converted."""
        gram = np.empty((len(X), len(Z)))
        for rows, block in self.blocks_of(X, Z, columns):
            gram[rows] = block
        return gram


class _Pair(Kernel):
    _combine: ClassVar[np.ufunc]

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1 = k1
        self.k2 = k2

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        return np.asarray(self._combine(self.k1._gram(X, Z, columns), self.k2._gram(X, Z, columns)))

    def diagonal_of(self, X: Matrix, columns: Columns) -> Vector:
        return np.asarray(self._combine(self.k1.diagonal_of(X, columns), self.k2.diagonal_of(X, columns)))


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

    def diagonal_of(self, X: Matrix, columns: Columns) -> Vector:
        return _check_factor(self.factor) * self.kernel.diagonal_of(X, columns)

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
