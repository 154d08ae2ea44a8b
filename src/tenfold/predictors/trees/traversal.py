"""The compiled loops that send rows down trees. They trust the trees: see `Ensemble.check`.

Eight rows go down a tree abreast. No step waits for another's or branches on the data, so the processor
overlaps them. Memory sets the pace, so a step reads small copies: a node is its CHILD, its COLUMN and
one *word*, and a cell is a *key* and a *mask*. For every kind of column,

    a row goes right if (word & mask) − key < 0.

- A number's key is its nearest float32, as a whole number of the same order, with the two lowest bits clear.
  A threshold's word is its key + 1. Rounding keeps order, so only equal keys, whose difference is
  then 1, need the exact numbers. The mask hides bit 1 of the word, which is set if gaps go left.
- For a gap or a level, both key and mask are its mark's bit, which the word has if that mark goes left.
- A mark that is looked up in a list is its own key, and has the mask 0.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.data.table import UNSEEN
from tenfold.predictors.trees.layout import CHILD, COLUMN, MASK_BITS, SIDES
from tenfold.runtime.loops import Signed, Unsigned, entry, routine, step

ABREAST = 8
# Rows between two sweeps, which set aside those that have reached a leaf, and levels between them.
ROWS_IN_STEP = 256
LEVELS_PER_SWEEP = 5
# A walker is a pair of a row's first cell and its node.
ROOM_FOR_WALKERS = 2 * (ROWS_IN_STEP + ABREAST)

WORD = SIDES
NUMBER_MASK = 0xFFFFFFFD


class Block(NamedTuple):
    """Rows as flat cells, `width` to a row, of which the first is the blank that leaves read.

    `keys` has each cell's key, and then its mask if the block is `marked`, as one with a gap or a category
    is. `start` is the first row's position in its table.
    """

    numbers: Vector
    keys: Array
    marked: bool
    has_lists: bool
    width: int
    start: int


@intrinsic  # type: ignore[untyped-decorator]
def _seldom(_context: Any, _condition: Any) -> Any:
    """The condition, with a hint that keeps the code under it out of the loop's way."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bit = ir.IntType(1)
        expect = builder.module.declare_intrinsic("llvm.expect", [bit], ir.FunctionType(bit, [bit, bit]))
        return builder.call(expect, [arguments[0], bit(0)])

    return types.boolean(types.boolean), generate


@step
def _key(number: float) -> Any:
    rounded: Any = np.float32(np.float32(number) + np.float32(0))  # the sum turns −0 into 0
    bits = Signed(rounded.view(np.int32))
    return (bits ^ ((bits >> 31) | 0x80000000)) & 0xFFFFFFFC


@entry
def pack_nodes(links: Array, values: Vector, nodes: Array) -> None:
    """Copy flat `links`, with each node's word in place of its SIDES."""
    for node in range(len(values)):
        at = 3 * node
        word = _key(values[node]) | 1 | (~Signed(links[at + SIDES]) & 2)
        word = ~Signed(links[at + SIDES]) if values[node] == np.inf else word
        nodes[at + CHILD], nodes[at + COLUMN] = links[at + CHILD], links[at + COLUMN]
        nodes[at + WORD] = word | -Signed(links[at + COLUMN] == 0)


@entry
def fill_keys(numbers: Vector, gap_marks: Indices, is_category: Array, keys: Array) -> None:
    """Give each cell its key and, if `keys` has the room, its mask. The others describe each cell of a row."""
    if len(keys) == len(numbers):
        for cell in range(len(numbers)):
            keys[cell] = _key(numbers[cell])
        return
    column = 0
    for cell in range(len(numbers)):
        number, gap = numbers[cell], gap_marks[column]
        key, mask = _key(number), NUMBER_MASK
        if is_category[column] or np.isnan(number):
            mark = gap if np.isnan(number) else gap + 1 if number == UNSEEN else Signed(number)
            key, mask = (mark, 0) if gap + 2 > MASK_BITS else (1 << mark, 1 << mark)
        keys[2 * cell], keys[2 * cell + 1] = key, mask
        column = column + 1 if column + 1 < len(gap_marks) else 0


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
def _next(
    nodes: Array, values: Vector, numbers: Vector, keys: Array, marked: int, row: Any, node: Any
) -> Any:
    """The node after this one, for the row whose first cell is `row`."""
    at = Unsigned(3) * node
    cell = Unsigned(row) + nodes[at + Unsigned(COLUMN)]
    mask = keys[Unsigned(2) * cell + Unsigned(1)] if marked else np.uint32(NUMBER_MASK)
    difference = Unsigned(nodes[at + Unsigned(WORD)] & mask) - Unsigned(keys[cell << Unsigned(marked)])
    after = nodes[at + Unsigned(CHILD)] + (difference >> Unsigned(63))
    if _seldom(difference == Unsigned(1)):
        after += Unsigned(numbers[cell] > values[node])
    return after


@step
def _advance_abreast(
    nodes: Array, values: Vector, numbers: Vector, keys: Array, marked: int, walkers: Array, levels: int
) -> None:
    """Move the first eight walkers down. Their nodes stay in registers, which is nearly twice as fast."""
    a, b, c, d = Unsigned(walkers[1]), Unsigned(walkers[3]), Unsigned(walkers[5]), Unsigned(walkers[7])
    e, f, g, h = Unsigned(walkers[9]), Unsigned(walkers[11]), Unsigned(walkers[13]), Unsigned(walkers[15])
    for _ in range(levels):
        a = _next(nodes, values, numbers, keys, marked, walkers[0], a)
        b = _next(nodes, values, numbers, keys, marked, walkers[2], b)
        c = _next(nodes, values, numbers, keys, marked, walkers[4], c)
        d = _next(nodes, values, numbers, keys, marked, walkers[6], d)
        e = _next(nodes, values, numbers, keys, marked, walkers[8], e)
        f = _next(nodes, values, numbers, keys, marked, walkers[10], f)
        g = _next(nodes, values, numbers, keys, marked, walkers[12], g)
        h = _next(nodes, values, numbers, keys, marked, walkers[14], h)
    walkers[1], walkers[3], walkers[5], walkers[7] = a, b, c, d
    walkers[9], walkers[11], walkers[13], walkers[15] = e, f, g, h


@routine
def _descend(
    nodes: Array, links: Array, values: Vector, lists: Vector, block: Block, scratch: Array, count: int,
    levels: int,
) -> None:  # fmt: skip
    """Take the walkers of `scratch[0]` to their leaves, and list them in `scratch[1]`, in any order.

    The first sweep comes after `levels`. Each kind of block has its own loop, because one more test in a
    step is a large share of its cost.
    """
    numbers, keys = block.numbers, block.keys
    walkers, arrived, n_arrived = scratch[0], scratch[1], Unsigned(0)
    while count:
        for i in range(2 * count, 2 * (count + ABREAST)):  # copies of the first walker fill the last eight
            walkers[i] = walkers[i & 1]
        if block.has_lists:
            for _ in range(levels):
                for i in range(count):
                    row, node = walkers[2 * i], Unsigned(walkers[2 * i + 1])
                    at = 3 * Signed(node)
                    cell = 2 * (Signed(row) + nodes[at + COLUMN])
                    if keys[cell + 1]:
                        walkers[2 * i + 1] = _next(nodes, values, numbers, keys, Signed(1), row, node)
                    else:
                        goes_right = _is_listed(lists, Signed(links[at + SIDES]), keys[cell])
                        walkers[2 * i + 1] = nodes[at + CHILD] + goes_right
        elif block.marked:
            for i in range(0, count, ABREAST):
                _advance_abreast(nodes, values, numbers, keys, Signed(1), walkers[2 * i :], levels)
        else:
            for i in range(0, count, ABREAST):
                _advance_abreast(nodes, values, numbers, keys, Signed(0), walkers[2 * i :], levels)
        kept, levels = Unsigned(0), LEVELS_PER_SWEEP
        for i in range(count):
            row, leaf = walkers[2 * i], walkers[2 * i + 1]
            walkers[kept] = arrived[n_arrived] = row
            walkers[kept + Unsigned(1)] = arrived[n_arrived + Unsigned(1)] = leaf
            at_leaf = Unsigned(2) * Unsigned(nodes[Unsigned(3) * leaf + Unsigned(COLUMN)] == 0)
            n_arrived += at_leaf
            kept += Unsigned(2) - at_leaf
        count = int(Signed(kept)) >> 1


@entry
def add_leaves(
    nodes: Array,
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
    """Add each row's leaf in each tree to `totals`. `nodes` and `links` are flat.

    Unless `chosen` is empty, a tree takes only the rows whose bit it has set there, and `counts` them.
    If `totals` has two columns, the second sums the squares of the leaves, less `centre` and times `scale`.
    """
    walkers, arrived = scratch[0], scratch[1]
    per_cell = 1 / block.width
    for tree in range(len(node_starts) - 1):
        first, last = node_starts[tree], node_starts[tree + 1]
        own_links, own_values = links[3 * first : 3 * last], values[first:last]
        own_nodes, own_lists = nodes[3 * first : 3 * last], lists[list_starts[tree] :]
        levels = Signed(math.frexp(float(len(own_values)))[1] + 2)  # about half of the rows need no more
        # Reading a tree from end to end fetches it far faster than the rows would, a node at a time.
        # The sum is never used; storing it stops the compiler from dropping the reads.
        if 8 * len(totals) > len(own_values):
            for node in range(0, len(own_values), 5):
                walkers[0] = walkers[0] + own_nodes[Unsigned(3 * node)]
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
            _descend(own_nodes, own_links, own_values, own_lists, block, scratch, Signed(count), levels)
            for i in range(count):
                at, leaf = Unsigned(int(arrived[2 * i] * per_cell + 0.5)), arrived[2 * i + 1]
                if totals.shape[1] == 1:
                    totals[at, 0] += own_values[leaf]
                elif totals.shape[1] == 2:
                    deviation = (own_values[leaf] - centre) * scale
                    totals[at, 0] += own_values[leaf]
                    totals[at, 1] += deviation * deviation
                elif own_links[3 * leaf + SIDES] == 0:
                    totals[at, int(own_values[leaf])] += 1
                else:
                    position = Signed(own_links[3 * leaf + SIDES])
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


@routine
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


@routine
def _lend(
    source: Block, block: Block, columns: Indices, rows: Indices, donors: Indices, which: Array
) -> None:
    for k in range(len(columns)):
        for i in range(len(which)):
            to = Unsigned(rows[which[i]] * block.width + columns[k])
            start = Unsigned(donors[which[i]] * block.width + columns[k])
            block.numbers[to] = source.numbers[start]
            if block.marked:
                to, start = Unsigned(2) * to, Unsigned(2) * start
                block.keys[to + Unsigned(1)] = source.keys[start + Unsigned(1)]
            block.keys[to] = source.keys[start]


@entry
def shuffled_losses(
    nodes: Array, links: Array, values: Vector, lists: Vector, source: Block, block: Block, shuffle: Shuffle,
    scratch: Array, by_row: Array, flags: Array, first: Array, losses: Vector, rises: Vector,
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
        if g >= 0 and _first_splits(nodes, columns, flags, first) == 0:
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
            _descend(nodes, links, values, lists, block, scratch, Signed(count), Signed(2 * LEVELS_PER_SWEEP))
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
