"""A column's values under each convention that it might follow."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenfold.arrays import Array, Indices, Mask, Vector

# A decimal mark, or whether the day comes first. None: the cells read the same either way.
Convention = Any


@dataclass(frozen=True)
class Parsed:
    """`readings` has two entries if the cells leave the convention open. `strays` are cells that did not parse.

    `unit` stood beside the numbers. `remark` is a sentence for the user, with {} for the columns, and
    `warning` is one that must not go unseen. If some dates have a zone, the readings are in UTC, and
    `offsets` are the seconds by which each cell's clock is ahead of it, or NaN for a cell with no zone.
    """

    readings: dict[Convention, Array]
    strays: Mask
    unit: str = ""
    remark: str = ""
    warning: str = ""
    offsets: Vector | None = None

    @property
    def first_doubt(self) -> int:
        """The first row at which two readings differ."""
        one, other = self.readings.values()
        return int(np.argmax((one != other) & ~np.isnan(one)))

    def take(self, rows: Indices) -> "Parsed":
        readings = {convention: values[rows] for convention, values in self.readings.items()}
        offsets = None if self.offsets is None else self.offsets[rows]
        return replace(self, readings=readings, strays=self.strays[rows], offsets=offsets)


def best_readings(readings: dict[Convention, Array], counts: Array) -> Parsed:
    """Keep the conventions under which most cells parse. `counts` is how often each occurs, and 0 for a gap."""
    failed = {convention: np.isnan(values) & (counts > 0) for convention, values in readings.items()}
    best, *others = sorted(readings, key=lambda convention: counts[failed[convention]].sum())
    if not others or not np.array_equal(failed[best], failed[others[0]]):
        return Parsed({best: readings[best]}, failed[best])
    if np.array_equal(readings[best], readings[others[0]], equal_nan=True):
        return Parsed({None: readings[best]}, failed[best])
    return Parsed(readings, failed[best])


def whole_if_exact(values: Array) -> Array:
    """Floats as integers, if all are whole and none is a gap."""
    exact = (np.abs(values) < 2**53).all() and (values == np.floor(values)).all()
    return values.astype(np.int64) if exact else values
