"""Growing a symmetric tree: all the leaves of a level take the same split.

Each level tries other columns, so no histogram is kept for a sibling. Rows are never moved, and each holds
the number of its leaf. Threads share out the columns.
"""

import numpy as np

from tenfold.arrays import Array
from tenfold.runtime.intrinsics import PAIRS_AT_ONCE, add_pair, move_running_pairs, prefer_wide_vectors
from tenfold.runtime.loops import Signed, Unsigned, routine
from tenfold.runtime.team import Member, meet
from tenfold.solvers.boosting.gains import (
    Single,
    add_gains,
    clear_gains,
    draw_columns,
    gain_unit,
    highest_gain,
    last_code_on_the_right,
    penalty_in_cells,
    place_of,
)
from tenfold.solvers.boosting.gradients import random_bits
from tenfold.solvers.boosting.state import (
    BIN,
    COLUMN,
    GAP_LEFT,
    MOST_CODES,
    Binned,
    Grown,
    Room,
    Rows,
    Rules,
    Units,
)

# Columns are tallied side by side, so that rows which fall in one cell do not each wait for the last.
ABREAST = 4


@routine
def _tally(cells: Array, leaves: Array, codes: Array, lines: Array, widths: Array, tallies: Array) -> None:
    a, b, c, d = codes[lines[0]], codes[lines[1]], codes[lines[2]], codes[lines[3]]
    to_a, to_b, to_c, to_d = tallies[0], tallies[1], tallies[2], tallies[3]
    width_a, width_b, width_c, width_d = widths[0], widths[1], widths[2], widths[3]
    for i in range(len(cells) // 2):
        leaf, gradient, curvature = Signed(leaves[i]), cells[2 * i], cells[2 * i + 1]
        add_pair(to_a, 2 * (leaf * width_a + a[i]), gradient, curvature)
        add_pair(to_b, 2 * (leaf * width_b + b[i]), gradient, curvature)
        add_pair(to_c, 2 * (leaf * width_c + c[i]), gradient, curvature)
        add_pair(to_d, 2 * (leaf * width_d + d[i]), gradient, curvature)


@routine
def _tally_one(cells: Array, leaves: Array, codes: Array, width: int, tally: Array) -> None:
    for i in range(len(cells) // 2):
        add_pair(tally, 2 * (Signed(leaves[i]) * width + codes[i]), cells[2 * i], cells[2 * i + 1])


@routine
def _propose(
    binned: Binned, rows: Rows, rules: Rules, room: Room, member: Member, units: Units, tree: int, level: int,
    seed: int,
) -> None:  # fmt: skip
    """Write this thread's best split of the level: its gain, column, bin, side for gaps, and gain without noise."""
    prefer_wide_vectors()
    draw_columns(room.columns, rules.n_drawn, seed)
    first, last = member.rank * rules.n_drawn // member.size, (member.rank + 1) * rules.n_drawn // member.size
    penalty, noise = (
        penalty_in_cells(rules, units),
        Single(rules.noise * units.chance_gain * gain_unit(rules, units)),
    )
    proposal, tallies = room.proposals[member.rank, 0], room.tallies[member.rank]
    lines, widths, versions = room.leaves[0], room.leaves[1], binned.versions[tree % len(binned.versions)]
    sums = room.running[member.rank, 0, 0]
    proposal[0] = 0
    for start in range(first, last, ABREAST):
        columns = room.columns[start : min(start + ABREAST, last)]
        for j in range(len(columns)):
            lines[j], widths[j] = versions[columns[j]], (binned.n_bins[columns[j]] | (PAIRS_AT_ONCE - 1)) + 1
            clear_gains(room.gains[j], binned.n_bins[columns[j]], binned.has_gaps[columns[j]])
        for plane in range(len(rows.cells)):
            if len(columns) == ABREAST:
                _tally(rows.cells[plane], rows.leaf, binned.by_column, lines, widths, tallies)
            for j in range(len(columns)):
                column, width = columns[j], widths[j]
                if len(columns) < ABREAST:
                    _tally_one(rows.cells[plane], rows.leaf, binned.by_column[lines[j]], width, tallies[j])
                for leaf in range(1 << level):
                    if room.leaves[2 + leaf, 0]:
                        move_running_pairs(tallies[j][2 * leaf * width :], sums, width)
                        add_gains(
                            sums, binned.n_bins[column], binned.has_gaps[column], binned.signs[column],
                            penalty, rules.count_bits, rules.min_leaf, room.gains[j],
                        )  # fmt: skip
        for j in range(len(columns)):
            column, plain, noisy = columns[j], room.gains[j], room.gains[ABREAST]
            n_bins, has_gaps = binned.n_bins[column], binned.has_gaps[column]
            offset = Unsigned(random_bits(seed, -1 - column)) % Unsigned(len(room.normals) - MOST_CODES)
            for side in range(1 + has_gaps):
                own, out, normals = (
                    plain[side * MOST_CODES :],
                    noisy[side * MOST_CODES :],
                    room.normals[offset:],
                )
                for code in range(n_bins):
                    out[code] = own[code] + noise * normals[code] if own[code] > 0 else Single(0)
            gain = highest_gain(noisy, n_bins, has_gaps)
            if gain > proposal[0]:
                cut, gap_left = place_of(noisy, gain, n_bins, has_gaps, binned.median[column])
                proposal[0], proposal[1 + COLUMN], proposal[1 + BIN], proposal[1 + GAP_LEFT] = (
                    gain,
                    column,
                    cut,
                    gap_left,
                )
                proposal[1] = plain[cut + MOST_CODES * (gap_left and has_gaps)]


@routine
def _descend(leaves: Array, codes: Array, cut: int, last_right: int, level: int) -> None:
    lowest, highest, bit = np.uint8(cut), np.uint8(last_right), np.uint16(1 << level)
    for i in range(len(leaves)):
        leaves[i] |= bit if (codes[i] > lowest) & (codes[i] <= highest) else np.uint16(0)


@routine
def grow_symmetric(
    binned: Binned, rows: Rows, rules: Rules, room: Room, member: Member, units: Units, grown: Grown, at: int,
    tree: int, seed: int,
) -> int:  # fmt: skip
    """Grow tree `at` of the batch, and give each row its leaf. It returns the leaves' number, or 0 if abandoned."""
    prefer_wide_vectors()
    start, stop = (
        member.rank * len(rows.leaf) // member.size,
        (member.rank + 1) * len(rows.leaf) // member.size,
    )
    leaves, depth = rows.leaf[start:stop], 0
    for i in range(len(leaves)):
        leaves[i] = 0
    while depth < rules.max_depth:
        if not meet(member):
            return 0
        # With few rows, many leaves are empty, and finding them saves their search.
        occupied = room.leaves[2:]
        for leaf in range(1 << depth):
            occupied[leaf, 0] = depth < 3 or len(rows.y) > 100 << depth
        if not occupied[0, 0]:
            for i in range(len(rows.y)):
                occupied[rows.leaf[i], 0] = 1
        _propose(binned, rows, rules, room, member, units, tree, depth, random_bits(seed, depth))
        if not meet(member):
            return 0
        best = room.proposals[0, 0]
        for rank in range(1, member.size):
            best = room.proposals[rank, 0] if room.proposals[rank, 0, 0] > best[0] else best
        if best[0] <= 0:
            break
        column, cut, gap_left = int(best[1 + COLUMN]), int(best[1 + BIN]), int(best[1 + GAP_LEFT])
        codes = binned.by_column[binned.versions[tree % len(binned.versions), column]]
        _descend(leaves, codes[start:stop], cut, last_code_on_the_right(binned, column, gap_left), depth)
        if member.rank == 0:
            split = grown.splits[at, depth]
            split[COLUMN], split[BIN], split[GAP_LEFT] = column, cut, gap_left
            grown.gains[at, depth] = best[1] / gain_unit(rules, units)
        depth += 1
    grown.n_splits[at] = depth
    return 1 << depth if meet(member) else 0
