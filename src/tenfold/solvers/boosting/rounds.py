"""Rounds of boosting: derivatives, a tree, its leaves' values, and new scores."""

import numpy as np

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.runtime.intrinsics import prefer_wide_vectors
from tenfold.runtime.loops import Signed, entry
from tenfold.runtime.team import Member, meet
from tenfold.solvers.boosting.best_first import grow_best_first
from tenfold.solvers.boosting.gradients import (
    choose_units,
    fill_cells,
    find_derivatives,
    move_scores,
    newton_steps,
    random_bits,
    sum_leaves,
)
from tenfold.solvers.boosting.state import Binned, Grown, Room, Rows, Rules
from tenfold.solvers.boosting.symmetric import grow_symmetric


@entry
def boost(
    binned: Binned,
    rows: Rows,
    rules: Rules,
    room: Room,
    member: Member,
    grown: Grown,
    first_tree: int,
    symmetric: bool | None,
    best_first: bool | None,
) -> None:
    """Fill `grown` with the next trees. Every member of a team runs this, on its own blocks of rows.

    One of the last two is None, so that Numba compiles only the growth that is wanted.
    """
    prefer_wide_vectors()
    n_blocks, n_train, n_outputs = len(rows.blocks) - 1, len(rows.y), len(rows.scores)
    first, last = member.rank * n_blocks // member.size, (member.rank + 1) * n_blocks // member.size
    start, stop, n_held = rows.blocks[first], rows.blocks[last], len(rows.leaf) - n_train
    for at in range(len(grown.n_splits)):
        tree = first_tree + at
        row_seed, column_seed = random_bits(rules.seed, 2 * tree), random_bits(rules.seed, 2 * tree + 1)
        for block in range(first, last):
            find_derivatives(rows, rules, block, row_seed)
        if not meet(member):
            return
        units = choose_units(rows, rules)
        fill_cells(rows, rules, units, start, stop, row_seed)
        n_leaves = 0
        if symmetric is not None:
            n_leaves = grow_symmetric(binned, rows, rules, room, member, units, grown, at, tree, column_seed)
        if best_first is not None:
            n_leaves = grow_best_first(
                binned, rows, rules, room, member, units, grown, at, start, stop, column_seed
            )
        for block in range(first, last if n_leaves else first):
            sum_leaves(rows, rules, block, n_leaves)
        if n_leaves == 0 or not meet(member):
            return
        newton_steps(rows, rules, n_leaves, room.values)
        for leaf in range(n_leaves if member.rank == 0 else 0):
            grown.weights[at, leaf] = room.values[n_outputs, leaf]
            for k in range(n_outputs):
                grown.values[at, leaf, k] = room.values[k, leaf]
        if rules.moves_scores:
            move_scores(rows, room.values, start, stop)
            held = n_train + member.rank * n_held // member.size
            move_scores(rows, room.values, held, n_train + (member.rank + 1) * n_held // member.size)


@entry
def make_monotonic(parted: Indices, signs: Indices, weights: Vector, values: Vector, work: Matrix) -> None:
    """Clip a tree's leaves so that, at each split with a sign, all on one side are at most all on the other.

    Split s parts the leaf `parted[s]`. The bound between its sides is the weighted mean of the leaves under it.
    `work` has five lines, as long as `values`.
    """
    sums, totals, middles, lowest, highest = work[0], work[1], work[2], work[3], work[4]
    for leaf in range(len(values)):
        sums[leaf], totals[leaf] = weights[leaf] * values[leaf], weights[leaf]
    for split in range(len(parted) - 1, -1, -1):
        leaf = parted[split]
        sums[leaf] += sums[split + 1]
        totals[leaf] += totals[split + 1]
        middles[split] = sums[leaf] / totals[leaf] if totals[leaf] > 0 else 0.0
    lowest[0], highest[0] = -np.inf, np.inf
    for split in range(len(parted)):
        left, right = parted[split], Signed(split + 1)
        lowest[right], highest[right] = lowest[left], highest[left]
        if signs[split]:
            below, above = (left, right) if signs[split] > 0 else (right, left)
            highest[below] = lowest[above] = min(max(middles[split], lowest[left]), highest[left])
    for leaf in range(len(values)):
        values[leaf] = min(max(values[leaf], lowest[leaf]), highest[leaf])
