"""Names for the arrays that pass between layers. The model file checks fields against them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_CACHE_LINE = 64


@dataclass(frozen=True)
class Layout:
    """The dtype and number of dimensions that an array in a record must have."""

    dtype: str
    ndim: int


Array = NDArray[Any]
Vector = Annotated[NDArray[np.float64], Layout("float64", 1)]
Matrix = Annotated[NDArray[np.float64], Layout("float64", 2)]
Indices = Annotated[NDArray[np.int64], Layout("int64", 1)]
Mask = Annotated[NDArray[np.bool_], Layout("bool", 1)]

# What a block of rows adds to a total, and how two such terms are joined.
Term = TypeVar("Term")
Combine = Callable[[Term, Term], Term]

EPSILON = float(np.finfo(np.float64).eps)


def row_blocks(n_rows: int, width: int, cells: int = 1 << 17) -> Iterator[slice]:
    """Slices of rows holding about `cells` numbers each: by default 1 MB, which stays in cache."""
    step = max(16, cells // max(width, 1))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def spread_rows(n_rows: int, count: int) -> Indices:
    """At most `count` positions from all over a table, in order, and the same ones each time."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(count, n_rows), replace=False))


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> Array:
    """Zeros that begin a line of the cache. What lies across two lines takes twice as long to read."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + _CACHE_LINE, dtype=np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)
