"""The bin of each number."""

import numpy as np

from tenfold.arrays import Indices, Vector
from tenfold.runtime.loops import Unsigned, entry


def find_bins(values: Vector, lowest: Vector) -> Indices:
    """The last bin whose `lowest` value is not above each number, or else the first. A gap gets one past the last."""
    codes = np.zeros(len(values), dtype=np.int64)
    fill_bins(np.require(values, requirements="CW"), lowest, codes)  # one layout, so that it compiles once
    return codes


@entry
def fill_bins(values: Vector, lowest: Vector, codes: Indices) -> None:
    """Binary searches that advance together and without branches, unlike those of `np.searchsorted`."""
    for start in range(0, len(values), 512):
        part, found, width = values[start : start + 512], codes[start : start + 512], len(lowest)
        while width > 1:
            half = width >> 1
            for i in range(len(part)):
                found[i] += half * (lowest[Unsigned(found[i] + half)] <= part[i])
            width -= half
        for i in range(len(part)):
            if np.isnan(part[i]):
                found[i] = len(lowest)
