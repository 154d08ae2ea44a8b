"""The bin of each number."""

import math

import numpy as np

from tenfold.arrays import Indices, Vector
from tenfold.runtime.loops import Unsigned, entry


def find_bins(values: Vector, lowest: Vector) -> Indices:
    """The last bin whose `lowest` value is not above each number, or else the first. A gap gets one past the last."""
    codes = np.zeros(len(values), dtype=np.int64)
    fill_bins(
        np.require(values, requirements=["C", "W"]), lowest, codes
    )  # one layout, so that it compiles once
    return codes


@entry
def fill_bins(values: Vector, lowest: Vector, codes: Indices) -> None:
    """Binary searches that advance together and without branches, unlike those of `np.searchsorted`."""
    last, n_levels = len(lowest) - 1, math.frexp(float(max(len(lowest) - 1, 0)))[1]
    for start in range(0, len(values), 512):
        part, found = values[start : start + 512], codes[start : start + 512]
        # Each comparison gives the next bit. Adding half of the range or nothing would be compiled to a branch.
        for level in range(n_levels - 1, -1, -1):
            for i in range(len(part)):
                probe = min((2 * found[i] + 1) << level, last)
                found[i] = 2 * found[i] + (lowest[Unsigned(probe)] <= part[i])
        for i in range(len(part)):
            found[i] = len(lowest) if np.isnan(part[i]) else min(found[i], last)
