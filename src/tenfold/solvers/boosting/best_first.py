"""Growing a tree best first: the leaf with the highest gain is split next.

Only the smaller child's rows are tallied, and its sibling's sums are the parent's less its own. Threads
share out the rows to part and tally them, and the columns to search them.
"""

from typing import Any

from tenfold.arrays import Array
from tenfold.runtime.intrinsics import add_pair, move_running_pairs, prefer_wide_vectors, prefetch
from tenfold.runtime.loops import Signed, Unsigned, routine, step
from tenfold.runtime.team import Member, meet
from tenfold.solvers.boosting.gains import (
    CURVATURE_UNIT,
    GRADIENT_UNIT,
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
    CODES_PER_WORD,
    COLUMN,
    GAP_LEFT,
    LEAF,
    MOST_CODES,
    ROWS_PER_CHUNK,
    Binned,
    Grown,
    Room,
    Rows,
    Rules,
    Units,
)

# What a thread knows of a leaf: where in `order` its drawn rows lie, then its other training rows, then its
# held-out rows, each as a start and a stop; its depth; and the place of its running sums.
N_LISTS, DEPTH, SUMS = 3, 6, 7
_ROWS_AHEAD = 24
# A gain below this share of the leaf's own score is only the rounding of single precision.
_ROUNDING = 1e-12


@step
def _add_code(tally: Array, word: Any, byte: int, gradient: int, curvature: int) -> None:
    code = Signed((word >> Unsigned(8 * byte)) & Unsigned(255))
    add_pair(tally, 2 * (byte * MOST_CODES + code), gradient, curvature)


@routine
def _tally_words(words: Array, pairs: Array, n_columns: int, tally: Array) -> None:
    """The histograms of one word's columns fit in the nearest cache."""
    for i in range(len(words)):
        word, gradient, curvature = words[i], pairs[2 * i], pairs[2 * i + 1]
        for byte in range(2):
            _add_code(tally, word, byte, gradient, curvature)
        if n_columns > 2:
            for byte in range(2, 4):
                _add_code(tally, word, byte, gradient, curvature)
        if n_columns > 4:
            for byte in range(4, CODES_PER_WORD):
                _add_code(tally, word, byte, gradient, curvature)


@routine
def _tally(binned: Binned, rows: Rows, room: Room, chosen: Array, tallies: Array) -> None:
    n_words, by_row, words = binned.by_row.shape[1], binned.by_row, room.words
    for start in range(0, len(chosen), ROWS_PER_CHUNK):
        chunk = chosen[start : start + ROWS_PER_CHUNK]
        for i in range(len(chunk)):
            ahead = Signed(chunk[Unsigned(min(i + _ROWS_AHEAD, len(chunk) - 1))])
            prefetch(by_row, ahead * n_words)
            prefetch(by_row, ahead * n_words + n_words - 1)
            prefetch(rows.cells, 2 * ahead)
            own = by_row[chunk[i]]
            for word in range(n_words):
                words[word, i] = own[word]
        for plane in range(len(rows.cells)):
            cells, pairs = rows.cells[plane], room.pairs
            for i in range(len(chunk)):
                at = Unsigned(2) * chunk[i]
                pairs[2 * i], pairs[2 * i + 1] = cells[at], cells[at + Unsigned(1)]
            for word in range(n_words):
                first = word * CODES_PER_WORD
                tally = tallies[plane][2 * first * MOST_CODES :]
                _tally_words(words[word][: len(chunk)], pairs, len(binned.n_bins) - first, tally)


@step
def _gather_sums(binned: Binned, room: Room, member: Member, column: int, tallied: int, parent: int) -> None:
    """Add up the threads' histograms of a column, and take the running sums from the parent's, if there is one."""
    n_codes, first = binned.n_bins[column] + 1, 2 * column * MOST_CODES
    for plane in range(room.running.shape[2]):
        tally = room.tallies[member.rank, plane][first:]
        for rank in range(member.size):
            other = room.tallies[rank, plane][first:]
            for place in range(2 * n_codes if rank != member.rank else 0):
                tally[place] += other[place]
                other[place] = 0
        sums = room.running[tallied, column, plane]
        move_running_pairs(tally, sums, n_codes)
        siblings = room.running[parent, column, plane]
        for place in range(2 * ((n_codes + 15) & ~15) if parent >= 0 else 0):
            siblings[place] -= sums[place]


@step
def _search(
    binned: Binned, rules: Rules, room: Room, penalty: float, column: int, sums: Array, proposal: Array
) -> None:
    """Replace the proposal if this column has a better split. Its second field says which child is the smaller."""
    n_bins, has_gaps, gains = binned.n_bins[column], binned.has_gaps[column], room.gains[0]
    count_mask = (1 << rules.count_bits) - 1
    counts = sums[0, 1::2]
    if (counts[n_bins] & count_mask) < 2 * rules.min_leaf:
        return
    clear_gains(gains, n_bins, has_gaps)
    price = 0.0  # two leaves pay the penalty twice
    for plane in range(len(sums)):
        add_gains(
            sums[plane], n_bins, has_gaps, binned.signs[column], penalty, rules.count_bits,
            rules.min_leaf, gains,
        )  # fmt: skip
        square = (sums[plane, 2 * n_bins] * GRADIENT_UNIT) ** 2
        penalised = sums[plane, 2 * n_bins + 1] * CURVATURE_UNIT + penalty
        price += square / penalised * (penalty / (penalised + penalty) + _ROUNDING)
    gain = highest_gain(gains, n_bins, has_gaps)
    if gain - price > proposal[0]:
        cut, gap_left = place_of(gains, gain, n_bins, has_gaps, binned.median[column])
        left = (counts[cut] + gap_left * (counts[n_bins] - counts[n_bins - 1])) & count_mask
        proposal[0], proposal[1] = gain - price, 2 * left <= (counts[n_bins] & count_mask)
        proposal[1 + COLUMN], proposal[1 + BIN], proposal[1 + GAP_LEFT] = column, cut, gap_left


@routine
def _evaluate(
    binned: Binned, rows: Rows, rules: Rules, room: Room, member: Member, penalty: float, smaller: int,
    larger: int, seed: int,
) -> bool:  # fmt: skip
    """Find the best splits of two new leaves. For the root, `larger` is −1. It returns false if abandoned."""
    prefer_wide_vectors()
    leaves, n_columns = room.leaves, len(binned.n_bins)
    _tally(binned, rows, room, room.order[leaves[smaller, 0] : leaves[smaller, 1]], room.tallies[member.rank])
    if not meet(member):
        return False
    tried = room.columns[n_columns:]
    for column in range(n_columns):
        tried[column] = rules.n_drawn == n_columns
    if rules.n_drawn < n_columns:
        draw_columns(room.columns[:n_columns], rules.n_drawn, seed)
        for place in range(rules.n_drawn):
            tried[room.columns[place]] = 1
    proposals, parent = room.proposals[member.rank], leaves[larger, SUMS] if larger >= 0 else -1
    proposals[0, 0] = proposals[1, 0] = 0
    for column in range(member.rank * n_columns // member.size, (member.rank + 1) * n_columns // member.size):
        _gather_sums(binned, room, member, column, leaves[smaller, SUMS], parent)
        for child in range((1 + (larger >= 0)) * tried[column]):
            sums = room.running[parent if child else leaves[smaller, SUMS], column]
            _search(binned, rules, room, penalty, column, sums, proposals[child])
    if not meet(member):
        return False
    for child in range(1 + (larger >= 0)):
        best = room.best[larger if child else smaller]
        for rank in range(member.size):
            if rank == 0 or room.proposals[rank, child, 0] > best[0]:
                for field in range(len(best)):
                    best[field] = room.proposals[rank, child, field]
    return True


@routine
def _partition(order: Array, spare: Array, codes: Array, cut: int, last_right: int) -> int:
    """Move the rows that go left to the front, keeping their order, and return their number."""
    left = right = Unsigned(0)
    first_right, n_right = Unsigned(cut + 1), Unsigned(max(last_right - cut, 0))
    for i in range(len(order)):
        row = order[i]
        order[left] = spare[right] = row
        moves = Unsigned(
            Unsigned(codes[row]) - first_right < n_right
        )  # a lower code wraps around to a huge one
        left += Unsigned(1) - moves
        right += moves
    rest = order[left:]
    for i in range(len(rest)):
        rest[i] = spare[i]
    return int(Signed(left))


@routine
def _list_rows(rows: Rows, room: Room, member: Member, start: int, stop: int) -> None:
    """Give the root this thread's rows: those from `start` to `stop`, and its share of the held-out ones."""
    cells, order, root, n_train = rows.cells[0], room.order, room.leaves[0], len(rows.y)
    drawn, others = Unsigned(start), Unsigned(0)
    for row in range(start, stop):
        order[drawn] = room.spare[others] = row
        is_drawn = Unsigned(cells[Unsigned(2 * row + 1)] != 0)
        drawn += is_drawn
        others += Unsigned(1) - is_drawn
    for i in range(stop - Signed(drawn)):
        order[Signed(drawn) + i] = room.spare[i]
    n_held = len(order) - n_train
    root[0], root[1], root[2], root[3] = start, drawn, drawn, stop
    root[4], root[5] = (
        n_train + member.rank * n_held // member.size,
        n_train + (member.rank + 1) * n_held // member.size,
    )
    for row in range(root[4], root[5]):
        order[row] = row
    root[DEPTH] = root[SUMS] = 0


@routine
def _free_sums(room: Room, n_leaves: int, parted: int, splits_left: int, unused: int) -> int:
    """A place for a new leaf's sums: that of a leaf which can never be split now, or else an `unused` one.

    So at most half of the leaves keep their sums, which then stay in the cache.
    """
    weakest, n_kept = -1, 0
    for leaf in range(n_leaves):
        if leaf != parted and room.leaves[leaf, SUMS] >= 0:
            n_kept += 1
            weakest = leaf if weakest < 0 or room.best[leaf, 0] <= room.best[weakest, 0] else weakest
    if weakest < 0 or (n_kept <= splits_left and room.best[weakest, 0] > 0):
        return unused
    place, room.leaves[weakest, SUMS], room.best[weakest, 0] = room.leaves[weakest, SUMS], -1, 0
    return int(place)


@routine
def grow_best_first(
    binned: Binned, rows: Rows, rules: Rules, room: Room, member: Member, units: Units, grown: Grown, at: int,
    start: int, stop: int, seed: int,
) -> int:  # fmt: skip
    """Grow tree `at` of the batch, and give each row its leaf. It returns the leaves' number, or 0 if abandoned."""
    leaves, penalty = room.leaves, penalty_in_cells(rules, units)
    _list_rows(rows, room, member, start, stop)
    smaller, larger, n_leaves, n_places = Signed(0), Signed(-1), Signed(1), Signed(1)
    while n_leaves < rules.max_leaves:
        if leaves[smaller, DEPTH] >= rules.max_depth:
            room.best[smaller, 0] = room.best[larger, 0] = 0
        elif not _evaluate(
            binned, rows, rules, room, member, penalty, smaller, larger, random_bits(seed, n_leaves)
        ):
            return 0
        leaf = 0
        for other in range(1, n_leaves):
            leaf = other if room.best[other, 0] > room.best[leaf, 0] else leaf
        best, left, right = room.best[leaf], leaves[leaf], leaves[n_leaves]
        if best[0] <= 0:
            break
        column, cut, gap_left = int(best[1 + COLUMN]), int(best[1 + BIN]), int(best[1 + GAP_LEFT])
        codes, last_right = (
            binned.by_column[binned.versions[0, column]],
            last_code_on_the_right(binned, column, gap_left),
        )
        for first in range(0, 2 * N_LISTS, 2):
            own = room.order[left[first] : left[first + 1]]
            middle = left[first] + _partition(own, room.spare, codes, cut, last_right)
            right[first], right[first + 1], left[first + 1] = middle, left[first + 1], middle
        if member.rank == 0:
            split = grown.splits[at, n_leaves - 1]
            split[LEAF], split[COLUMN], split[BIN], split[GAP_LEFT] = leaf, column, cut, gap_left
            grown.gains[at, n_leaves - 1] = best[0] / gain_unit(rules, units)
        spare_sums = _free_sums(room, n_leaves, leaf, rules.max_leaves - n_leaves - 1, n_places)
        smaller, larger = (leaf, n_leaves) if best[1] else (n_leaves, leaf)
        left[DEPTH] = right[DEPTH] = left[DEPTH] + 1
        leaves[larger, SUMS], leaves[smaller, SUMS] = left[SUMS], spare_sums
        n_places = max(n_places, spare_sums + 1)
        n_leaves += 1
    for leaf in range(n_leaves):
        for first in range(0, 2 * N_LISTS, 2):
            own = room.order[leaves[leaf, first] : leaves[leaf, first + 1]]
            for i in range(len(own)):
                rows.leaf[own[i]] = leaf
    grown.n_splits[at] = n_leaves - 1
    return int(n_leaves)
