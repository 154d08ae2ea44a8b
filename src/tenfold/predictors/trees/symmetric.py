"""Symmetric trees, in which all the nodes of a level share one split. A row's leaf is its answers, read as bits."""

from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold.arrays import Array, Indices, Layout, Matrix, Vector
from tenfold.numerics.bins import fill_bins
from tenfold.runtime.loops import entry
from tenfold.store.records import record, require

MAX_DEPTH = 12
# No number is above it. It parts gaps from numbers or, with gaps on the left, pads a shallower tree.
ABOVE_ALL = float(np.finfo(np.float64).max)
_MOST_BINS = 255
# Their codes stay in the nearest caches while every tree reads them.
_ROWS_AT_A_TIME = 1024


class _Coding(NamedTuple):
    """The splits as comparisons of bytes. The `used` columns' bins begin at `lowest[starts[j]:starts[j + 1]]`.

    A split reads the codes of `lines`, and a row goes right if its code is above `cuts`, and at most `lasts`.
    """

    used: Indices
    lowest: Vector
    starts: Indices
    lines: Array
    cuts: Array
    lasts: Array


@record("symmetric_trees")
class SymmetricTrees:
    """The first three are trees × levels, `values` are trees × outputs × leaves, and `weights` trees × leaves.

    A row goes right if its number is above the threshold, and that sets the level's bit of its leaf. A node's
    weight of training rows is the sum of its leaves'.
    """

    columns: Annotated[NDArray[np.int32], Layout("int32", 2)]
    thresholds: Matrix
    gaps_left: Annotated[NDArray[np.bool_], Layout("bool", 2)]
    values: Annotated[NDArray[np.float32], Layout("float32", 3)]
    weights: Annotated[NDArray[np.float32], Layout("float32", 2)]

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[1])

    def check(self) -> None:
        n_trees, depth = self.columns.shape
        require(n_trees > 0 and 0 < depth <= MAX_DEPTH, "some trees, of a depth within the limit")
        require(self.thresholds.shape == self.gaps_left.shape == self.columns.shape, "a split for each level")
        require(
            self.values.shape[::2] == self.weights.shape == (n_trees, 1 << depth), "a value for each leaf"
        )
        require(
            np.isfinite(self.thresholds).all() and np.isfinite(self.values).all(), "finite splits and leaves"
        )
        require((np.isfinite(self.weights) & (self.weights >= 0)).all(), "weights of 0 or more")
        require(np.diff(self._coding.starts).max() <= _MOST_BINS, "codes that fit in a byte")

    def check_width(self, width: int) -> None:
        require(0 <= self.columns.min() <= self.columns.max() < width, "splits on columns that exist")

    @cached_property
    def _coding(self) -> _Coding:
        used, lines = np.unique(self.columns, return_inverse=True)
        lines, cuts, lowest = (
            lines.reshape(self.columns.shape),
            np.empty(self.columns.shape, dtype=np.uint8),
            [],
        )
        for line in range(len(used)):
            own = lines == line
            thresholds, cuts[own] = np.unique(self.thresholds[own], return_inverse=True)
            lowest.append(np.append(-np.inf, np.nextafter(thresholds[thresholds < ABOVE_ALL], np.inf)))
        n_bins = np.array([len(each) for each in lowest])
        lasts = (n_bins[lines] - self.gaps_left).astype(np.uint8)
        starts = np.append(0, np.cumsum(n_bins))
        return _Coding(
            used.astype(np.int64), np.concatenate(lowest), starts, lines.astype(np.uint32), cuts, lasts
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_coding"}

    def sums(self, numbers: Matrix) -> Matrix:
        """Each row's sum of its leaves, as rows × outputs."""
        coding, size = self._coding, min(len(numbers), _ROWS_AT_A_TIME)
        sums = np.zeros((self.n_outputs, len(numbers)))
        room = (
            np.empty(size),
            np.empty(size, dtype=np.int64),
            np.empty((len(coding.used), size), dtype=np.uint8),
        )
        numbers, values = (np.ascontiguousarray(each).view() for each in (numbers, self.values))
        numbers.flags.writeable = values.flags.writeable = (
            False  # one kind of array, so that it compiles once
        )
        _add_leaves(numbers, coding, values, *room, np.empty(size, dtype=np.uint16), sums)
        return sums.T


@entry
def _add_leaves(
    numbers: Matrix, coding: _Coding, values: Array, column: Vector, bins: Indices, codes: Array, room: Array,
    sums: Matrix,
) -> None:  # fmt: skip
    for start in range(0, len(numbers), _ROWS_AT_A_TIME):
        rows = numbers[start : start + _ROWS_AT_A_TIME]
        leaves = room[: len(rows)]
        for line in range(len(coding.used)):
            for i in range(len(rows)):
                column[i], bins[i] = rows[i, coding.used[line]], 0
            fill_bins(column[: len(rows)], coding.lowest[coding.starts[line] : coding.starts[line + 1]], bins)
            for i in range(len(rows)):
                codes[line, i] = bins[i]
        for tree in range(len(values)):
            for i in range(len(leaves)):
                leaves[i] = 0
            for level in range(coding.lines.shape[1]):
                own, bit = codes[coding.lines[tree, level]], np.uint16(1 << level)
                cut, last = coding.cuts[tree, level], coding.lasts[tree, level]
                for i in range(len(leaves)):
                    leaves[i] |= bit if (own[i] > cut) & (own[i] <= last) else np.uint16(0)
            for k in range(len(sums)):
                totals, leaf_values = sums[k][start:], values[tree, k]
                for i in range(len(leaves)):
                    totals[i] += leaf_values[leaves[i]]
