"""The arrays that boosting's compiled loops share.

The first rows train, and the rest are held out: they follow the trees, and teach them nothing.

Splits are found on one or a few *planes*, each a gradient and a curvature for every row. A *cell* holds
those two as whole numbers, so that sums do not depend on their order, or on the number of threads, and a
sibling's histogram is an exact subtraction. The low `count_bits` of the curvature count rows.

A tree's leaves are numbered as they arise. Split s parts a leaf, whose left side keeps its number. The right
side becomes leaf s + 1.
"""

from typing import NamedTuple

from tenfold.arrays import Array, Indices, Mask, Matrix, Vector

MOST_CODES = 256
# The fields of a split. A row goes right if its code is above BIN, unless it is a gap and GAP_LEFT is set.
LEAF, COLUMN, BIN, GAP_LEFT = 0, 1, 2, 3
# The losses whose derivatives are compiled. For any other, the caller gives them before each tree.
GIVEN, SQUARED, LOGISTIC, SOFTMAX = 0, 1, 2, 3
# A row's codes are read eight to a word, and this many rows at a time are copied next to each other.
CODES_PER_WORD, ROWS_PER_CHUNK = 8, 2048


class Binned(NamedTuple):
    """Codes as bytes: `n_bins` of a column's for its numbers, and the next for a gap.

    `by_column` has a line for each column and `by_row` one for each training row. A column may come in
    several versions, of which tree t reads line `versions[t % len(versions), column]`. `median` is the bin
    of the median, and `signs` holds 1 or −1 where predictions must rise or fall.
    """

    by_column: Array
    by_row: Array
    versions: Array
    n_bins: Indices
    has_gaps: Mask
    median: Indices
    signs: Indices


class Rules(NamedTuple):
    """`n_drawn` columns are tried for each split. `noise` scales a random term in the gains of symmetric trees."""

    symmetric: bool
    max_depth: int
    max_leaves: int
    min_leaf: int
    count_bits: int
    n_drawn: int
    subsample: float
    l2: float
    noise: float
    rate: float
    max_step: float
    loss: int
    seed: int
    moves_scores: bool


class Rows(NamedTuple):
    """Arrays of outputs or planes × rows. The planes are the outputs, or else their products with `sketch`.

    The training rows are cut at `blocks`. Sums of floats are taken block by block, into `block_sums` and
    `leaf_sums`, and so do not depend on which thread had a block.
    """

    y: Vector
    weights: Vector
    scores: Matrix
    gradient: Matrix
    curvature: Matrix
    plane_gradient: Matrix
    plane_curvature: Matrix
    sketch: Matrix
    cells: Array
    leaf: Array
    blocks: Indices
    block_sums: Matrix
    leaf_sums: Array


class Room(NamedTuple):
    """Memory for finding splits. The first four are shared, and the others are each thread's own.

    `tallies` holds each thread's histogram of its rows, and `running` the running sums of each leaf's.
    `proposals` holds each thread's best splits, and `order` the rows, leaf by leaf.
    """

    tallies: Array
    running: Array
    proposals: Array
    order: Array
    spare: Array
    words: Array
    pairs: Array
    gains: Array
    normals: Array
    columns: Indices
    leaves: Array
    best: Matrix
    values: Matrix


class Grown(NamedTuple):
    """A batch of trees. A symmetric tree has one split for each level. `values` are trees × leaves × outputs."""

    n_splits: Indices
    splits: Array
    gains: Matrix
    values: Array
    weights: Matrix


class Units(NamedTuple):
    """What a tree's sums are multiplied by to make cells, and the typical gain of a split of pure noise."""

    gradient: float
    curvature: float
    chance_gain: float
