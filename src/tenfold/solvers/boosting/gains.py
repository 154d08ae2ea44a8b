"""The gain of every split of one column, from the running sums of its histogram.

With a = H_left + λ and b = H_right + λ, a split's score is

    G_left² / a + G_right² / b = (G_left · b − G_right · a)² / (ab(a + b)) + G² / (a + b).

Only the first term depends on the split. It has no cancellation of squares, so single precision is enough,
and the sign of its root says whether the right side's value is the higher.
"""

from typing import Any

import numpy as np

from tenfold.arrays import Array, Indices
from tenfold.runtime.intrinsics import prefer_wide_vectors
from tenfold.runtime.loops import Signed, Unsigned, routine, step
from tenfold.solvers.boosting.gradients import SUM_BITS, random_bits
from tenfold.solvers.boosting.state import MOST_CODES, Binned, Rules, Units

Single: Any = np.float32
# Gains are found with G under 2 ** 20 and H under 1, so that no product leaves the range of single precision.
GRADIENT_UNIT, CURVATURE_UNIT = 2.0 ** (20 - SUM_BITS), 2.0**-SUM_BITS
_LEAST_PENALTY = 2.0**-40
# With more bins, it pays to find those that leave enough rows on both sides first.
_BINS_WORTH_NARROWING = 128


@step
def penalty_in_cells(rules: Rules, units: Units) -> float:
    return float(
        min(max(rules.l2 * units.curvature * 2.0**rules.count_bits * CURVATURE_UNIT, _LEAST_PENALTY), 1e9)
    )


@step
def gain_unit(rules: Rules, units: Units) -> float:
    """A gain in cells, over the same gain in the loss's own units."""
    gradient = units.gradient * GRADIENT_UNIT
    return float(gradient / (units.curvature * 2.0**rules.count_bits * CURVATURE_UNIT) * gradient)


@step
def _in_whole_vectors(n_bins: int) -> int:
    """Whole vectors are quicker than a remainder. What is found past the last bin is never used."""
    return n_bins if n_bins < 6 else (n_bins + 7) & ~7


@step
def _first_reaching(sums: Array, n_bins: int, count_mask: int, count: int) -> int:
    """The first bin up to which there are `count` rows, by a binary search without branches."""
    found = 0
    for level in range(7, -1, -1):
        probe = min(((2 * found + 1) << level) - 1, n_bins)
        found = 2 * found + ((sums[Unsigned(2 * probe + 1)] & count_mask) < count)
    return min(found, n_bins)


@routine
def add_gains(
    sums: Array, n_bins: int, has_gaps: bool, sign: int, penalty: float,
    count_bits: int, min_leaf: int, gains: Array,
) -> None:  # fmt: skip
    """Add to `gains[b]` the gain of a split after bin b, and to `gains[MOST_CODES + b]` that with gaps on the left."""
    prefer_wide_vectors()
    total_g, total_h, count_mask = sums[2 * n_bins], sums[2 * n_bins + 1], (1 << count_bits) - 1
    per_total = 1 / (total_h * CURVATURE_UNIT + 2 * penalty)
    to_share, share_of_penalty = Single(CURVATURE_UNIT * per_total), Single(penalty * per_total)
    factor, direction = Single(per_total), Single(sign)
    for side in range(1 + has_gaps):
        gap_g, gap_h = side * (total_g - sums[2 * n_bins - 2]), side * (total_h - sums[2 * n_bins - 1])
        first, last = 0, n_bins
        if n_bins > _BINS_WORTH_NARROWING:
            first = _first_reaching(sums, n_bins, count_mask, min_leaf - (gap_h & count_mask)) & ~7
            last = _first_reaching(sums, n_bins, count_mask, ((total_h - gap_h) & count_mask) - min_leaf + 1)
        own, part = gains[side * MOST_CODES + first :], sums[2 * first :]
        for code in range(_in_whole_vectors(last - first)):
            left_g, left_h = part[2 * code] + gap_g, part[2 * code + 1] + gap_h
            right_h = total_h - left_h
            a = Single(left_h) * to_share + share_of_penalty
            b = Single(right_h) * to_share + share_of_penalty
            contrast = (Single(left_g) * b - Single(total_g - left_g) * a) * Single(GRADIENT_UNIT)
            enough = ((left_h & count_mask) >= min_leaf) & ((right_h & count_mask) >= min_leaf)
            gain = contrast * contrast / (a * b) * factor
            own[code] += gain if enough & (contrast * direction >= 0) else Single(0)


@step
def clear_gains(gains: Array, n_bins: int, has_gaps: bool) -> None:
    for side in range(1 + has_gaps):
        own = gains[side * MOST_CODES :]
        for code in range(_in_whole_vectors(n_bins)):
            own[code] = 0


@routine
def highest_gain(gains: Array, n_bins: int, has_gaps: bool) -> Any:
    # Floats that are not negative have the order of their bits, and a search among integers is vectorised.
    prefer_wide_vectors()
    top = np.int32(0)
    for side in range(1 + has_gaps):
        own = gains[side * MOST_CODES :]
        for code in range(n_bins):
            bits = np.int32(Single(own[code]).view(np.int32))
            top = bits if bits > top else top
    return np.int32(top).view(np.float32)


@routine
def place_of(gains: Array, gain: Any, n_bins: int, has_gaps: bool, median: int) -> tuple[int, int]:
    """The bin that has this gain, and whether gaps go left.

    Of a run of bins with no rows, it is the middle. Where gaps make no difference, they go with the median.
    """
    first = 0
    while first < n_bins and gains[Unsigned(first)] != gain:
        first += 1
    if first == n_bins:
        first = MOST_CODES
        while gains[Unsigned(first)] != gain:
            first += 1
    last = first
    while (last + 1) % MOST_CODES < n_bins and gains[last + 1] == gain:
        last += 1
    middle = (first + last) // 2
    if middle >= MOST_CODES:
        return middle - MOST_CODES, 1
    indifferent = not has_gaps or gains[MOST_CODES + middle] == gain
    return middle, int(indifferent and middle >= median)


@routine
def draw_columns(columns: Indices, count: int, seed: int) -> None:
    """Put `count` random columns first. All columns stay in order if all are wanted."""
    for place in range(len(columns)):
        columns[place] = place
    for place in range(count if count < len(columns) else 0):
        other = place + Signed(Unsigned(random_bits(seed, Signed(place))) % Unsigned(len(columns) - place))
        columns[place], columns[other] = columns[other], columns[place]


@step
def last_code_on_the_right(binned: Binned, column: int, gap_left: int) -> Any:
    return binned.n_bins[column] - gap_left
