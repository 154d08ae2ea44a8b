"""The compiled loops that send rows down trees. They trust the trees: see `Ensemble.check`.

All the rows of a block advance one level at a time. No step waits for another or branches on the
data, so the processor overlaps many of them. Indices are unsigned where it counts, which spares
Numba's test for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.jit import kernel_with
from tenfold.models.trees.nodes import CHILD, COLUMN, MASK_BITS, SIDES

entry = kernel_with(_nrt=False)
step = kernel_with(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)

# Rows that go down a tree together: few enough that their cells stay in the nearest caches.
ROWS_IN_STEP = 256
# Levels between the sweeps that set aside the rows that have reached a leaf.
LEVELS_PER_SWEEP = 4

Unsigned: Any = np.uint64
Signed: Any = np.int64


class Block(NamedTuple):
    """Rows as flat cells, `width` to a row, of which the first is the blank that leaves read.

    `marks` is empty if there is no gap or category. The marks of a column whose splits list their
    levels are raised by `MASK_BITS`. `start` is the first row's position in its table.
    """

    numbers: Vector
    marks: Array
    has_lists: bool
    width: int
    start: int


@step
def _is_listed(lists: Vector, position: int, mark: int) -> bool:
    found, width = position + 1, int(lists[position])
    if width == 0:
        return False
    while width > 1:
        half = width >> 1
        found += half * (lists[Unsigned(found + half)] <= mark)
        width -= half
    return bool(lists[found] == mark)


@step
def _read(links: Array, values: Vector, block: Block, walkers: Array, i: int) -> tuple[Any, Any, Any, Any]:
    """A walker's cell, its node's sides and child, and whether the cell is above the node's value."""
    node = Unsigned(walkers[2 * i + 1])
    link = Unsigned(3) * node
    cell = Unsigned(walkers[2 * i]) + links[link + Unsigned(COLUMN)]
    above = Unsigned(block.numbers[cell] > values[node])
    return cell, links[link + Unsigned(SIDES)], links[link + Unsigned(CHILD)], above


@step
def _advance(links: Array, values: Vector, lists: Vector, block: Block, walkers: Array, count: int) -> None:
    """Move each walker, a pair of a row's first cell and its node, down one level.

    Each kind of block has its own loop, because one more test in a step is a large share of its cost.
    """
    if len(block.marks) == 0:
        for i in range(count):
            _, _, child, above = _read(links, values, block, walkers, i)
            walkers[2 * i + 1] = child + above
    elif not block.has_lists:
        for i in range(count):
            cell, sides, child, above = _read(links, values, block, walkers, i)
            walkers[2 * i + 1] = child + (above | ((sides >> block.marks[cell]) & Unsigned(1)))
    else:
        for i in range(count):
            cell, sides, child, above = _read(links, values, block, walkers, i)
            if block.marks[cell] < MASK_BITS:
                right = above | ((sides >> block.marks[cell]) & Unsigned(1))
            else:
                right = Unsigned(_is_listed(lists, Signed(sides), block.marks[cell] - MASK_BITS))
            walkers[2 * i + 1] = child + right


@step
def _descend(
    links: Array, values: Vector, lists: Vector, block: Block, walkers: Array, count: int, arrived: Array
) -> None:
    """Take the walkers to their leaves, and list them in `arrived`, in any order."""
    n_arrived, levels = Unsigned(0), 2 * LEVELS_PER_SWEEP
    while count:
        for _ in range(levels):
            _advance(links, values, lists, block, walkers, count)
        kept, levels = Unsigned(0), LEVELS_PER_SWEEP
        for i in range(count):
            cell, node = walkers[2 * i], walkers[2 * i + 1]
            walkers[kept] = arrived[n_arrived] = cell
            walkers[kept + Unsigned(1)] = arrived[n_arrived + Unsigned(1)] = node
            at_leaf = Unsigned(2) * Unsigned(links[Unsigned(3) * node + Unsigned(COLUMN)] == 0)
            n_arrived += at_leaf
            kept += Unsigned(2) - at_leaf
        count = int(Signed(kept)) >> 1


@entry
def add_leaves(
    links: Array,
    values: Vector,
    lists: Vector,
    node_starts: Indices,
    list_starts: Indices,
    block: Block,
    chosen: Array,
    scratch: Array,
    totals: Matrix,
    counts: Vector,
    centre: float,
    scale: float,
) -> None:
    """Add each row's leaf in each tree to `totals`. `links` is flat.

    Unless `chosen` is empty, a tree takes only the rows whose bit it has set there, and `counts` them.
    If `totals` has two columns, the second sums the squares of the leaves, less `centre` and times `scale`.
    """
    walkers, arrived = scratch[0], scratch[1]
    per_cell = 1 / block.width
    for tree in range(len(node_starts) - 1):
        first, last = node_starts[tree], node_starts[tree + 1]
        own_links, own_values = links[3 * first : 3 * last], values[first:last]
        own_lists = lists[list_starts[tree] :]
        # Reading a tree from end to end fetches it far faster than the rows would, a node at a time.
        # The sum is never used; storing it stops the compiler from dropping the reads.
        if 8 * len(totals) > len(own_values):
            for node in range(0, len(own_values), 5):
                walkers[0] = walkers[0] + own_links[3 * node] + (own_values[node] > 0)
        row = 0
        while row < len(totals):
            count = 0
            while row < len(totals) and count < ROWS_IN_STEP:
                walkers[Unsigned(2 * count)], walkers[Unsigned(2 * count + 1)] = row * block.width, 0
                taken, bit = 1, block.start + row
                if len(chosen):
                    taken = (chosen[tree, Unsigned(bit >> 3)] >> (bit & 7)) & 1
                    counts[Unsigned(row)] += taken
                count += taken
                row += 1
            _descend(own_links, own_values, own_lists, block, walkers, count, arrived)
            for i in range(count):
                at, leaf = Unsigned(int(arrived[2 * i] * per_cell + 0.5)), arrived[2 * i + 1]
                position = Signed(own_links[3 * leaf + SIDES])
                if totals.shape[1] == 1:
                    totals[at, 0] += own_values[leaf]
                elif totals.shape[1] == 2:
                    deviation = (own_values[leaf] - centre) * scale
                    totals[at, 0] += own_values[leaf]
                    totals[at, 1] += deviation * deviation
                elif position == 0:
                    totals[at, int(own_values[leaf])] += 1
                else:
                    for pair in range(position + 1, position + 1 + int(own_lists[position]), 2):
                        totals[at, int(own_lists[pair])] += own_lists[pair + 1]


class Shuffle(NamedTuple):
    """Rows to score, and for each the row that lends it cells. Set g is `columns[starts[g] : starts[g + 1]]`."""

    rows: Indices
    donors: Indices
    targets: Vector
    weights: Vector
    columns: Indices
    starts: Indices
    classifies: bool


@entry
def _first_splits(links: Array, columns: Indices, flags: Array, first: Array) -> int:
    """For each node, one more than its highest ancestor that splits on one of `columns`, or 0.

    Returns the number of such splits.
    """
    count = first[0] = 0
    for k in range(len(columns)):
        flags[columns[k]] = 1
    for node in range(len(links) // 3):
        at = Unsigned(3 * node)
        child, splits, above = links[at + Unsigned(CHILD)], flags[links[at + Unsigned(COLUMN)]], first[node]
        count += splits
        first[child] = first[child + Unsigned(child != node)] = above + (above == 0) * splits * (node + 1)
    for k in range(len(columns)):
        flags[columns[k]] = 0
    return int(count)


@entry
def _lend(
    source: Block, block: Block, columns: Indices, rows: Indices, donors: Indices, which: Array
) -> None:
    for k in range(len(columns)):
        for i in range(len(which)):
            to = Unsigned(rows[which[i]] * block.width + columns[k])
            start = Unsigned(donors[which[i]] * block.width + columns[k])
            block.numbers[to] = source.numbers[start]
            if len(block.marks):
                block.marks[to] = source.marks[start]


@entry
def shuffled_losses(
    links: Array, values: Vector, lists: Vector, source: Block, block: Block, shuffle: Shuffle, scratch: Array,
    by_row: Array, flags: Array, first: Array, losses: Vector, rises: Vector,
) -> None:  # fmt: skip
    """Add to `rises` how much one tree's weighted loss rises when each set of columns comes from the donors.

    A row moves only from the first split on those columns, so it starts there, or not at all if its path has
    none. `block` is a copy of `source`, and is so again at the end. `by_row` has two lines for the table's rows.
    """
    walkers, arrived, which = scratch[0], scratch[1], scratch[2]
    leaves, place, rows, per_cell = by_row[0], by_row[1], shuffle.rows, 1 / block.width
    for i in range(len(rows)):
        place[rows[i]] = i
    for g in range(-1, len(rises)):  # the first round shuffles nothing
        columns = shuffle.columns[shuffle.starts[max(g, 0)] : shuffle.starts[g + 1]]
        if g >= 0 and _first_splits(links, columns, flags, first) == 0:
            continue
        i = 0
        while i < len(rows):
            count = 0
            while i < len(rows) and count < ROWS_IN_STEP:
                node = Signed(first[leaves[Unsigned(i)]]) - 1 if g >= 0 else 0
                walkers[Unsigned(2 * count)], walkers[Unsigned(2 * count + 1)] = rows[i] * block.width, node
                which[Unsigned(count)] = i
                count += node >= 0
                i += 1
            _lend(source, block, columns, rows, shuffle.donors, which[:count])
            _descend(links, values, lists, block, walkers, count, arrived)
            _lend(source, block, columns, rows, rows, which[:count])
            rise = 0.0
            for j in range(count):
                at, leaf = place[Unsigned(int(arrived[2 * j] * per_cell + 0.5))], arrived[2 * j + 1]
                miss = values[leaf] - shuffle.targets[at]
                loss = shuffle.weights[at] * (abs(miss) > 0.25 if shuffle.classifies else miss * miss)
                if g < 0:
                    leaves[at], losses[at] = leaf, loss
                rise += loss - losses[at]
            if g >= 0:
                rises[g] += rise
