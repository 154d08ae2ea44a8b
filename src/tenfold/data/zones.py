"""The zone of a column of dates, which says how its local clock relates to UTC.

An offset is the seconds by which a clock is ahead of UTC.
"""

import datetime
import re
from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Vector
from tenfold.errors import InputError, quote
from tenfold.store.records import require, saveable

SECONDS_A_DAY = 86_400
MICROSECONDS_A_DAY = 86_400e6

_NAME = re.compile(r"[\w+-]+(/[\w+-]+)*", re.ASCII)
# Python has no dates outside the years 1 to 9999, so a zone's rules are looked up well inside them.
_EARLIEST, _LATEST = np.datetime64("0002", "us"), np.datetime64("9999", "us")
_MOST_OFFSETS_SHOWN = 3


@saveable("zone")
@dataclass(frozen=True)
class Zone:
    """A `name` such as "Europe/Berlin", or else the distinct `offsets` that were written, in order.

    Times that had no zone have neither.
    """

    name: str = ""
    offsets: tuple[int, ...] = ()

    def check(self) -> None:
        require(not self.name or (_NAME.fullmatch(self.name) and not self.offsets), "the name of a time zone")
        require(all(abs(offset) < SECONDS_A_DAY for offset in self.offsets), "offsets of less than a day")

    @classmethod
    def of_offsets(cls, offsets: Array) -> "Zone":
        """The zone of times that were written with these offsets. If all are 0, it is UTC."""
        distinct = tuple(int(offset) for offset in np.unique(offsets))
        return UTC if distinct == (0,) else cls(offsets=distinct)

    @classmethod
    def of_tzinfo(cls, tzinfo: datetime.tzinfo) -> "Zone | None":
        """None for a zone whose offset changes by rules that have no name."""
        # The standard library, pytz and dateutil each keep the name in their own way.
        path = str(getattr(tzinfo, "_filename", "")).rpartition("zoneinfo/")[2]
        name = getattr(tzinfo, "key", None) or getattr(tzinfo, "zone", None) or path
        if _NAME.fullmatch(name):
            return cls(name)
        fixed = tzinfo.utcoffset(None)
        return None if fixed is None else cls.of_offsets(np.array([fixed.total_seconds()]))

    def __str__(self) -> str:
        shown = [offset_text(offset) for offset in self.offsets]
        if len(shown) > _MOST_OFFSETS_SHOWN:
            return f"{shown[0]} to {shown[-1]}"
        return self.name or ", ".join(shown) or "no zone"

    @property
    def is_naive(self) -> bool:
        return not (self.name or self.offsets)

    @property
    def usual_offset(self) -> int:
        """The offset of a time that has none of its own: the middle one or, of two, that of winter."""
        return self.offsets[(len(self.offsets) - 1) // 2] if self.offsets else 0

    @property
    def tzinfo(self) -> datetime.tzinfo:
        if self.name in ("", "UTC"):
            return fixed_tzinfo(self.usual_offset)
        try:
            return ZoneInfo(self.name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InputError(
                f"This computer does not know the time zone {quote(self.name)}. Install or upgrade tzdata."
            ) from None

    def offsets_at(self, instants: Array) -> Vector:
        """The zone's offset at each of some datetime64 in UTC."""
        return offsets_in(self.tzinfo, instants)

    def offsets_of_clocks(self, clocks: Array) -> Vector:
        """The zone's offset when its clock shows each of some datetime64.

        An hour that the clock repeats or skips gets the offset from before the change.
        """
        day = np.timedelta64(1, "D")
        before, after = self.offsets_at(clocks - day), self.offsets_at(clocks + day)
        near = np.flatnonzero(before != after)
        fits_before = self.offsets_at(clocks[near] - as_duration(before[near])) == before[near]
        fits_after = self.offsets_at(clocks[near] - as_duration(after[near])) == after[near]
        before[near] = np.where(fits_after & ~fits_before, after[near], before[near])
        return before


NAIVE, UTC = Zone(), Zone("UTC")


def joined_zone(zones: set[Zone]) -> Zone | None:
    """The zone of a column whose parts have these zones. None if their names differ."""
    aware = zones - {NAIVE}
    if len(aware) <= 1:
        return next(iter(aware), NAIVE)
    if any(zone.name for zone in aware - {UTC}):
        return None
    return Zone.of_offsets(np.concatenate([zone.offsets or (0,) for zone in aware]))


def offsets_in(tzinfo: datetime.tzinfo, instants: Array) -> Vector:
    """The offset at each of some datetime64 in UTC, and 0 for a gap."""
    inside = np.clip(instants, _EARLIEST, _LATEST)
    clocks = pd.DatetimeIndex(inside).tz_localize("UTC").tz_convert(tzinfo).tz_localize(None).to_numpy()
    return np.asarray(np.nan_to_num((clocks - inside) / np.timedelta64(1, "s")))


def fixed_tzinfo(offset: float) -> datetime.tzinfo:
    return datetime.timezone(datetime.timedelta(seconds=offset))


def offset_text(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def as_duration(offsets: Vector) -> Array:
    """Offsets as timedelta64, with 0 for NaN."""
    return np.asarray(np.nan_to_num(offsets).astype("timedelta64[s]"))


def as_moments(days: Vector) -> Array:
    """Days since 1970 as datetime64."""
    return np.round(days * MICROSECONDS_A_DAY).astype("datetime64[us]")


def as_days(moments: Array) -> Vector:
    return np.asarray((moments - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def local_days(days: Vector, offsets: Vector) -> Vector:
    """Instants on their local clocks. The sum is of whole microseconds, so 10:00 never becomes 09:59:59.999."""
    return np.asarray((np.round(days * MICROSECONDS_A_DAY) + offsets * 1e6) / MICROSECONDS_A_DAY)
