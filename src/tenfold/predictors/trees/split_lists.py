"""Boosted trees, each as a short list of splits.

A forest's trees are deep, so each row walks its own path. A boosted tree is small, and it is several times
quicker to put each of its splits to all the rows, dozens to an instruction.
"""

from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold.arrays import Array, Indices, Layout, Matrix, Vector
from tenfold.numerics.bins import fill_bins
from tenfold.predictors.trees.layout import CHILD, COLUMN, SIDES
from tenfold.predictors.trees.shapley import Trees
from tenfold.runtime.intrinsics import prefer_wide_vectors
from tenfold.runtime.loops import Unsigned, entry
from tenfold.store.records import record, require

MAX_DEPTH, MAX_LEAVES = 12, 1 << 15
# No number is above it. It parts gaps from numbers or, with gaps on the left, pads a smaller tree.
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


@record("split_lists")
class SplitLists:
    """`values` are trees × outputs × leaves, `weights` trees × leaves, and the others trees × splits.

    Every row starts in leaf 0, and goes right if its number is above the threshold. Split s takes such rows from
    the leaf `parted[s]` to leaf s + 1. Symmetric trees have no `parted`: split s applies to every leaf, and sets
    bit s of its number. A node's share of the training weight is the sum of its leaves'.
    """

    columns: Annotated[NDArray[np.int32], Layout("int32", 2)]
    thresholds: Matrix
    gaps_left: Annotated[NDArray[np.bool_], Layout("bool", 2)]
    parted: Annotated[NDArray[np.uint16], Layout("uint16", 2)] | None
    values: Annotated[NDArray[np.float32], Layout("float32", 3)]
    weights: Annotated[NDArray[np.float32], Layout("float32", 2)]

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[1])

    def check(self) -> None:
        n_trees, n_splits = self.columns.shape
        require(
            n_trees > 0 and 0 < n_splits <= (MAX_DEPTH if self.parted is None else MAX_LEAVES),
            "some small trees",
        )
        require(
            self.thresholds.shape == self.gaps_left.shape == self.columns.shape, "a threshold for each split"
        )
        if self.parted is not None:
            require(self.parted.shape == self.columns.shape, "a leaf for each split")
            require((self.parted <= np.arange(n_splits)).all(), "splits of leaves that exist")
        n_leaves = 1 << n_splits if self.parted is None else n_splits + 1
        require(self.values.shape[::2] == self.weights.shape == (n_trees, n_leaves), "a value for each leaf")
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

    def as_nodes(self) -> tuple[Trees, Matrix]:
        """The trees in the forests' layout, and their outputs × nodes."""
        n_trees, n_splits = self.columns.shape
        n_leaves, trees = self.values.shape[2], np.arange(n_trees)[:, None]
        # The s-th node to be split has the children 2s + 1 and 2s + 2.
        nodes = np.empty((n_trees, n_leaves - 1), dtype=np.int64)
        node_of = np.zeros((n_trees, n_leaves), dtype=np.int64)  # of each leaf
        if self.parted is None:
            nodes[:], splits = (
                np.arange(n_leaves - 1),
                np.repeat(np.arange(n_splits), 1 << np.arange(n_splits)),
            )
            for split in range(n_splits):
                node_of = 2 * node_of + 1 + (np.arange(n_leaves) >> split & 1)
        else:
            splits = np.arange(n_splits)
            for split, parted in enumerate(self.parted.T):
                nodes[:, split] = node_of[trees[:, 0], parted]
                node_of[trees[:, 0], parted], node_of[:, split + 1] = 2 * split + 1, 2 * split + 2
        shape = n_trees, 2 * n_leaves - 1
        links, (thresholds, weights) = np.zeros((*shape, 3), dtype=np.uint32), np.zeros((2, *shape))
        links[trees, nodes, CHILD] = 2 * np.arange(n_leaves - 1) + 1
        links[trees, nodes, COLUMN] = self.columns[:, splits] + 1
        links[trees, nodes, SIDES] = 2 * ~self.gaps_left[:, splits]
        thresholds[trees, nodes], weights[trees, node_of] = self.thresholds[:, splits], self.weights
        leaves = np.zeros((self.n_outputs, *shape))
        leaves[:, trees, node_of] = self.values.transpose(1, 0, 2)
        starts = np.arange(n_trees + 1) * shape[1]
        flat = Trees(
            links.reshape(-1, 3), thresholds.ravel(), np.zeros(1), starts, 0 * starts, weights.ravel()
        )
        return flat, leaves.reshape(self.n_outputs, -1)

    def sums(self, numbers: Matrix) -> Matrix:
        """Each row's sum of its leaves, as rows × outputs."""
        coding, size = self._coding, min(len(numbers), _ROWS_AT_A_TIME)
        sums = np.zeros((self.n_outputs, len(numbers)))
        room = (
            np.empty(size),
            np.empty(size, dtype=np.int64),
            np.empty((len(coding.used), size), dtype=np.uint8),
        )
        parted = np.empty((0, 0), dtype=np.uint16) if self.parted is None else self.parted
        fixed: list[Array] = [np.ascontiguousarray(each).view() for each in (numbers, self.values, parted)]
        for each in fixed:
            each.flags.writeable = False  # one kind of array, so that it compiles once
        _add_leaves(fixed[0], coding, fixed[1], fixed[2], *room, np.empty(size, dtype=np.uint16), sums)
        return sums.T


@entry
def _add_leaves(
    numbers: Matrix, coding: _Coding, values: Array, parted: Array, column: Vector, bins: Indices, codes: Array,
    room: Array, sums: Matrix,
) -> None:  # fmt: skip
    prefer_wide_vectors()
    for start in range(0, len(numbers), _ROWS_AT_A_TIME):
        rows = numbers[start : start + _ROWS_AT_A_TIME]
        leaves = room[: len(rows)]
        for line in range(len(coding.used)):
            for i in range(len(rows)):
                column[i], bins[i] = rows[i, Unsigned(coding.used[line])], 0
            fill_bins(column[: len(rows)], coding.lowest[coding.starts[line] : coding.starts[line + 1]], bins)
            for i in range(len(rows)):
                codes[line, i] = bins[i]
        for tree in range(len(values)):
            for i in range(len(leaves)):
                leaves[i] = 0
            for split in range(coding.lines.shape[1]):
                own, cut, last = (
                    codes[coding.lines[tree, split]],
                    coding.cuts[tree, split],
                    coding.lasts[tree, split],
                )
                if len(parted):
                    source, change = parted[tree, split], np.uint16(parted[tree, split] ^ (split + 1))
                    for i in range(len(leaves)):
                        moves = (leaves[i] == source) & (own[i] > cut) & (own[i] <= last)
                        leaves[i] ^= change if moves else np.uint16(0)
                else:
                    bit = np.uint16(1 << split)
                    for i in range(len(leaves)):
                        leaves[i] |= bit if (own[i] > cut) & (own[i] <= last) else np.uint16(0)
            for k in range(len(sums)):
                totals, leaf_values = sums[k][start:], values[tree, k]
                for i in range(len(leaves)):
                    totals[i] += leaf_values[leaves[i]]
