"""Trees that predict by their mean, in the layout of `nodes`. A single tree is an ensemble of one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold.arrays import Array, Indices, Layout, Matrix, Vector
from tenfold.data.table import Schema, Table
from tenfold.predictors.explain.shares import Contributions, too_old, weighted_sum
from tenfold.predictors.trees import traversal
from tenfold.predictors.trees.layout import CHILD, COLUMN, MASK_BITS, SIDES
from tenfold.predictors.trees.shapley import Trees, tree_shapley
from tenfold.predictors.trees.traversal import ROOM_FOR_WALKERS, ROWS_IN_STEP, Block
from tenfold.runtime.parallel import checkpoint, run_tasks, thread_count
from tenfold.store.records import record, require

Links = Annotated[NDArray[np.uint32], Layout("uint32", 2)]
Weights = Annotated[NDArray[np.float32], Layout("float32", 1)]
# The centre and the scale of leaves whose squares are wanted.
Squares = tuple[float, float] | None

# A block should stay in cache while every tree visits it, and yet repay fetching each tree.
CELLS_PER_BLOCK = 1 << 19
MOST_ROWS_PER_BLOCK = 1 << 14
# Contributions take the trees a few at a time, with about so many outputs of nodes.
_LEAF_CELLS = 1 << 20


class Tree(NamedTuple):
    links: Links
    values: Vector
    lists: Vector
    weights: Weights | None = None


@record("tree_ensemble")
class Ensemble:
    """Trees end to end. Positions within a tree count from its own starts. `n_classes` may be 0.

    `weights` are each node's training weight, for contributions. Files of format 1 have none.
    """

    links: Links
    values: Vector
    lists: Vector
    node_starts: Indices
    list_starts: Indices
    n_classes: int
    weights: Weights | None = None

    @classmethod
    def of(cls, trees: Iterable[Tree], n_classes: int, expected: int = 1) -> "Ensemble":
        """Copy in each tree as it comes, with room for the `expected` number, so that none is held twice."""
        room: list[Array] = [
            np.empty((0, 3), dtype=np.uint32),
            np.empty(0),
            np.empty(0),
            np.empty(0, dtype=np.float32),
        ]
        starts = [[0], [0], [0], [0]]
        for count, tree in enumerate(trees, 1):
            for k, part in enumerate(each for each in tree if each is not None):
                start, end = starts[k][-1], starts[k][-1] + len(part)
                if end > len(room[k]):  # spare room costs nothing until it is written to
                    size = end + end * max(expected - count, 0) * 5 // (4 * count)
                    room[k], filled = np.empty((size, *part.shape[1:]), dtype=part.dtype), room[k][:start]
                    room[k][:start] = filled
                room[k][start:end] = part
                starts[k].append(end)
        links, values, lists, weights = (each[: own[-1]] for each, own in zip(room, starts, strict=True))
        return cls(
            links,
            values,
            lists,
            np.array(starts[1]),
            np.array(starts[2]),
            n_classes,
            weights if len(weights) else None,
        )

    def __len__(self) -> int:
        return len(self.node_starts) - 1

    @cached_property
    def nodes(self) -> Array:
        """The flat copy of the nodes that `traversal` walks. It is made on first use, and never stored."""
        nodes = np.empty(self.links.size, dtype=np.uint32)
        traversal.pack_nodes(self.links.reshape(-1), self.values, nodes)
        return nodes

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "nodes"}

    def tree(self, index: int) -> Tree:
        nodes, lists = (slice(*starts[index : index + 2]) for starts in (self.node_starts, self.list_starts))
        return Tree(self.links[nodes], self.values[nodes], self.lists[lists])

    def voting(self) -> "Ensemble":
        """The same trees, with each leaf giving all of its share to its heaviest class."""
        links, is_leaf = self.links.copy(), self.links[:, COLUMN] == 0
        links[is_leaf, SIDES] = 0
        return replace(self, links=links, values=np.where(is_leaf, np.rint(self.values), self.values))

    def predict(self, table: Table, n_jobs: int | None, chosen: Array | None = None) -> Array:
        """The mean of the trees' numbers or probabilities.

        `chosen` has, for each tree, a packed bit for every row that it should predict. A row that no tree
        predicts gets NaN. Each row adds its trees in order, so blocks and threads change nothing.
        """
        return self._shaped(self._averages(table, n_jobs, chosen, None))

    def predict_with_spread(
        self, table: Table, n_jobs: int | None, chosen: Array | None = None
    ) -> tuple[Vector, Vector]:
        """`predict` for a number, and the standard deviation among the trees: NaN for fewer than two."""
        first = self.tree(0)
        leaves = first.values[first.links[:, COLUMN] == 0]
        centre, unit = leaves[0], float(np.ptp(leaves)) or 1.0  # so that squares keep their digits and range
        means, squares, counts = self._averages(table, n_jobs, chosen, (centre, 1 / unit)).T
        variances = np.maximum(squares - np.square((means - centre) / unit), 0) * counts
        return means.copy(), unit * np.sqrt(variances / np.where(counts > 1, counts - 1, np.nan))

    def each(self, table: Table, chosen: Iterable[Array]) -> Iterator[Array]:
        """Each tree's own `predict`, for the rows of its packed bits."""
        block = as_block(table)
        for index, bits in enumerate(chosen):
            checkpoint()
            tree = Ensemble.of([self.tree(index)], self.n_classes)
            yield self._shaped(tree._walk(block, bits[None], None))

    def contributions(self, table: Table, n_jobs: int | None) -> Contributions:
        """To the mean of the trees' numbers or probabilities."""
        if self.weights is None:
            raise too_old("the sizes of its trees' nodes, which contributions need")
        found = []
        for index in range(
            0,
            len(self),
            step := max(_LEAF_CELLS * len(self) // (len(self.values) * max(self.n_classes, 1)), 1),
        ):
            some = range(index, min(index + step, len(self)))
            trees, nodes = (
                Ensemble.of(map(self.tree, some), self.n_classes),
                self.node_starts[[some.start, some.stop]],
            )
            found.append(trees.shapley(trees._leaves(), self.weights[slice(*nodes)], table, n_jobs))
        mean = weighted_sum(found, np.full(len(found), 1 / len(self)))
        if self.n_classes != 2:
            return mean
        return Contributions(np.append(1 - mean.base, mean.base), mean.parts * [-1, 1])

    def shapley(self, leaves: Matrix, weights: Array, table: Table, n_jobs: int | None) -> Contributions:
        """To the sum of the trees, if these are their outputs × nodes and their nodes' weights."""
        schema = table.schema
        n_levels = np.array(
            [len(schema.levels[at]) if at in schema.categories else -1 for at in range(len(schema))]
        )
        trees = Trees(self.links, self.values, self.lists, self.node_starts, self.list_starts, weights)
        return tree_shapley(trees, leaves, table.values, n_levels, np.arange(len(schema)), n_jobs)

    def _leaves(self) -> Matrix:
        """Outputs × nodes: each leaf's number, or its share of each class."""
        if self.n_classes <= 2:
            return self.values[None]
        shares, leaves = (
            np.zeros((self.n_classes, len(self.values))),
            np.flatnonzero(self.links[:, COLUMN] == 0),
        )
        pure, mixed = leaves[self.links[leaves, SIDES] == 0], leaves[self.links[leaves, SIDES] > 0]
        shares[self.values[pure].astype(np.int64), pure] = 1
        starts = (
            self.links[mixed, SIDES] + self.list_starts[np.searchsorted(self.node_starts, mixed, "right") - 1]
        )
        pairs = self.lists[starts].astype(np.int64) // 2
        firsts = _pair_positions(starts, pairs)
        shares[self.lists[firsts].astype(np.int64), np.repeat(mixed, pairs)] = self.lists[firsts + 1]
        return shares

    def _shaped(self, means: Matrix) -> Array:
        if self.n_classes == 2:
            second = np.clip(means, 0, 1)
            return np.hstack([1 - second, second])
        return means if self.n_classes else means[:, 0]

    def _averages(self, table: Table, n_jobs: int | None, chosen: Array | None, squares: Squares) -> Matrix:
        size = min(max(CELLS_PER_BLOCK // (len(table.schema) + 1), 16), MOST_ROWS_PER_BLOCK)
        size *= 1 if chosen is None else 3  # a tree reads about a third of the rows: those out of its bag
        threads = min(thread_count(n_jobs), 1 + len(table) // ROWS_IN_STEP)
        count = threads * (1 + len(table) // (size * threads))  # the same number for each thread
        blocks = [slice(k * len(table) // count, (k + 1) * len(table) // count) for k in range(count)]
        _ = self.nodes  # once, before the threads need it
        task = partial(self._block_averages, table, _is_marked(table), chosen, squares)
        return np.concatenate(run_tasks(task, blocks, n_jobs))

    def _block_averages(
        self, table: Table, marked: bool, chosen: Array | None, squares: Squares, rows: slice
    ) -> Matrix:
        return self._walk(as_block(table.take(rows), marked, rows.start), chosen, squares)

    def _walk(self, block: Block, chosen: Array | None, squares: Squares) -> Matrix:
        """Each row's mean leaf and, with `squares`, also its mean square and its number of trees."""
        n_rows = len(block.numbers) // block.width
        totals = np.zeros((n_rows, self.n_classes if self.n_classes > 2 else 2 if squares else 1))
        counts = np.full(n_rows, float(len(self)) if chosen is None else 0.0)
        trees = self.nodes, self.links.reshape(-1), self.values, self.lists
        starts = self.node_starts, self.list_starts
        chosen = np.empty((0, 0), dtype=np.uint8) if chosen is None else chosen
        scratch = np.empty((2, ROOM_FOR_WALKERS), dtype=np.uint32)
        traversal.add_leaves(
            *trees, *starts, block, chosen, scratch, totals, counts, *(squares or (0.0, 0.0))
        )
        totals /= np.where(counts > 0, counts, np.nan)[:, None]
        return np.column_stack([totals, counts]) if squares else totals

    def check(self) -> None:
        require(self.links.shape == (len(self.values), 3), "three links and a value for each node")
        if self.weights is not None:
            require(
                len(self.weights) == len(self.values) and (self.weights >= 0).all(), "a weight for each node"
            )
        require(len(self.node_starts) == len(self.list_starts) > 1, "at least one tree")
        require(self.n_classes == 0 or self.n_classes >= 2, "no classes, or at least two")
        for starts, total in ((self.node_starts, len(self.values)), (self.list_starts, len(self.lists))):
            ascending = (starts[1:] > starts[:-1]).all()
            require(starts[0] == 0 and starts[-1] == total and ascending, "trees that lie end to end")
        for index in range(len(self)):
            _check_tree(self.tree(index), self.n_classes)

    def check_schema(self, schema: Schema) -> None:
        require(self.links[:, COLUMN].max() <= len(schema), "splits on columns that exist")
        listed = np.append(False, lists_levels(schema))
        if listed.any():
            for tree in map(self.tree, range(len(self))):
                _list_lengths(tree.lists, tree.links[listed[tree.links[:, COLUMN]], SIDES])


def lists_levels(schema: Schema) -> Array:
    """For each column, whether it has too many marks for a mask."""
    return np.array([len(levels) + 2 > MASK_BITS for levels in schema.levels], dtype=bool)


def _is_marked(table: Table) -> bool:
    return bool(table.schema.categories or table.has_gaps.any())


def as_block(table: Table, marked: bool | None = None, start: int = 0) -> Block:
    """Rows for the compiled loops. They need masks if they have a gap or a category."""
    marked = _is_marked(table) if marked is None else marked
    schema, width = table.schema, len(table.schema) + 1
    numbers = np.empty((len(table), width))
    keys = np.empty(len(table) * width * (1 + marked), dtype=np.uint32)
    numbers[:, 0], numbers[:, 1:] = -np.inf, table.values
    is_category = np.array([False, *(kind == "category" for kind in schema.kinds)])
    gap_marks = np.where(is_category, [0, *map(len, schema.levels)], 1)
    traversal.fill_keys(numbers.reshape(-1), gap_marks, is_category, keys)
    return Block(numbers.reshape(-1), keys, marked, bool(gap_marks.max() + 2 > MASK_BITS), width, start)


def _check_tree(tree: Tree, n_classes: int) -> None:
    """Every split leads onward within the tree, so every row comes to a leaf and stays there.

    Importance and the rules also work down from each node's parent, so each needs exactly one.
    """
    require(tree.lists[0] == 0, "an empty list at the start of each tree")
    child, own = tree.links[:, CHILD], np.arange(len(tree.links))
    is_leaf = tree.links[:, COLUMN] == 0
    onward = (child > own) & (child < len(own) - 1)
    require(np.where(is_leaf, child == own, onward).all(), "tree indices that lead onward to a leaf")
    require(len(own) % 2 and np.array_equal(np.sort(child[~is_leaf]), own[1::2]), "one parent a node")
    values, positions = tree.values[is_leaf], tree.links[is_leaf, SIDES]
    require(np.isfinite(values).all(), "a finite value in each leaf")
    require((positions < 1 << (MASK_BITS - 1)).all(), "leaves that send no row onward")
    if n_classes > 2:
        positions = positions[positions > 0].astype(np.int64)
        lengths = _list_lengths(tree.lists, positions)
        require((lengths % 2 == 0).all() and lengths.sum() < len(tree.lists), "pairs of a class and a share")
        pairs = lengths // 2
        firsts = _pair_positions(positions, pairs)
        classes, shares = np.append(values, tree.lists[firsts]), tree.lists[firsts + 1]
        require(((classes >= 0) & (classes < n_classes)).all(), "leaves of classes that exist")
        require((np.isfinite(shares) & (shares >= 0)).all(), "shares of classes in each leaf")


def _pair_positions(starts: Indices, pairs: Indices) -> Indices:
    """Where each pair begins, in the lists at `starts` that have so many."""
    return np.asarray(
        np.repeat(starts + 1 - 2 * (np.cumsum(pairs) - pairs), pairs) + 2 * np.arange(pairs.sum())
    )


def _list_lengths(lists: Vector, positions: Array) -> Indices:
    """The lengths of the lists at some positions, which must lie within the tree's own."""
    require((positions < len(lists)).all(), "lists that start within their tree")
    lengths = lists[positions]
    require(((lengths >= 0) & (positions + lengths < len(lists))).all(), "lists that end within their tree")
    return lengths.astype(np.int64)
