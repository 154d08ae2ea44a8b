"""Times as the user gave them, each with its own offset or with none, to and from pandas."""

import datetime
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Vector
from tenfold.data.zones import NAIVE, Zone, as_duration, fixed_tzinfo, offsets_in

# A time of day, and then its zone.
_ZONE_IN_TEXT = re.compile(
    r"(?:\d:\d\d|\d[T ]\d\d)[\d:.,]*\s*(?:[AP]M\s*)?(Z|UTC|GMT|[+-]\d\d?(?::?\d\d){0,2})", re.IGNORECASE
)
_EPOCH, _MICROSECOND = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC), datetime.timedelta(microseconds=1)
_FIRST, _LAST = np.datetime64(datetime.datetime.min), np.datetime64(datetime.datetime.max)


class Stamps(NamedTuple):
    """`moments` are datetime64 in UTC. A time without a zone has NaN for its offset, and its clock as its moment.

    `declared` is the zone that the column's type gives, if it gives one.
    """

    moments: Array
    offsets: Vector
    declared: Zone | None = None

    @classmethod
    def naive(cls, clocks: Array) -> "Stamps":
        return cls(clocks, np.full(len(clocks), np.nan))

    @property
    def clocks(self) -> Array:
        """What each time's own clock showed."""
        return np.asarray(self.moments + as_duration(self.offsets))

    @property
    def written_offsets(self) -> Vector:
        """The offset of each time that is no gap."""
        return np.asarray(self.offsets[~np.isnat(self.moments)])

    @property
    def zone(self) -> Zone:
        """The zone that a model learns from these times."""
        offsets = self.written_offsets
        return self.declared or Zone.of_offsets(offsets[~np.isnan(offsets)])

    def to_series(self) -> pd.Series:
        """A column of datetime64 if one zone serves all the rows, and otherwise of Python's datetimes."""
        zone, offsets = self.zone, self.written_offsets
        if zone == NAIVE:
            return pd.Series(self.moments)
        if len(zone.offsets) <= 1 and not np.isnan(offsets).any():
            return pd.Series(self.moments).dt.tz_localize("UTC").dt.tz_convert(zone.tzinfo)
        tzinfos = {offset: fixed_tzinfo(offset) for offset in np.unique(offsets[~np.isnan(offsets)])}
        clocks = np.clip(self.clocks, _FIRST, _LAST).tolist()
        cells = [
            None if clock is None else clock.replace(tzinfo=tzinfos.get(offset))
            for clock, offset in zip(clocks, self.offsets.tolist(), strict=True)
        ]
        return pd.Series(cells, dtype=object)


def stamps_of(series: pd.Series) -> Stamps:
    """A column of dates, of any type that pandas has for them."""
    dtype = series.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return Stamps.naive(series.array.asfreq("us", how="start").asi8.view("datetime64[us]"))
    if isinstance(dtype, pd.DatetimeTZDtype):
        moments = _in_utc(series)
        return Stamps(moments, offsets_in(dtype.tz, moments), Zone.of_tzinfo(dtype.tz))
    if isinstance(dtype, np.dtype) and dtype.kind == "M":
        return Stamps.naive(_in_utc(series))
    return _of_objects(series.astype(object))


def _in_utc(series: pd.Series) -> Array:
    return np.asarray(pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy(dtype="datetime64[us]"))


def _of_objects(cells: pd.Series) -> Stamps:
    objects = cells.to_numpy()
    tzinfos = [getattr(cell, "tzinfo", None) for cell in objects]
    aware = np.array([tzinfo is not None for tzinfo in tzinfos], dtype=bool)
    moments, offsets = np.empty(len(cells), dtype="datetime64[us]"), np.full(len(cells), np.nan)
    # Unless it is told the unit, pandas 2 counts nanoseconds, which reach only from 1677 to 2262.
    moments[~aware] = _in_utc(cells[~aware].astype("datetime64[us, UTC]"))
    # Subtracting works where converting to UTC would pass the year 9999.
    moments[aware] = np.array([(cell - _EPOCH) // _MICROSECOND for cell in objects[aware]], dtype=np.int64)
    offsets[aware] = [cell.utcoffset().total_seconds() for cell in objects[aware]]
    # dateutil's zones cannot be hashed, so they are told apart by their text.
    by_object = {id(tzinfo): tzinfo for tzinfo in tzinfos if tzinfo is not None}
    distinct = {repr(tzinfo): tzinfo for tzinfo in by_object.values()}
    zones = {Zone.of_tzinfo(tzinfo) for tzinfo in distinct.values()}
    return Stamps(moments, offsets, zones.pop() if len(zones) == 1 else None)


def stamps_of_text(text: pd.Series, form: str = "ISO8601") -> Stamps:
    """Text in a format of `pandas.to_datetime`. A cell that does not fit it is a gap."""
    cells = text.astype(object)
    moments = _in_utc(pd.to_datetime(cells, format=form, errors="coerce", utc=True)).copy()
    if form == "ISO8601":
        missed = np.isnat(moments) & cells.notna().to_numpy()  # pandas 2 misses dates such as 9999-12-31
        dates = pd.Series([_iso_date(cell) for cell in cells[missed]], dtype=object)
        moments[missed] = _of_objects(dates).moments
    elif "%z" not in form.lower():
        return Stamps.naive(moments)
    codes, zones = pd.factorize(cells.astype(str).str.extract(_ZONE_IN_TEXT)[0])
    return Stamps(moments, np.array([*map(_seconds, zones), np.nan])[codes])  # pandas codes a gap as -1


def _iso_date(cell: object) -> datetime.datetime | None:
    try:
        return datetime.datetime.fromisoformat(cell) if isinstance(cell, str) else None
    except ValueError:
        return None


def _seconds(zone: str) -> float:
    """The offset that text such as Z, +02 or -03:30 stands for."""
    parts = map(int, re.findall(r"\d\d?", zone))
    seconds = sum(part * unit for part, unit in zip(parts, (3600, 60, 1), strict=False))
    return -seconds if zone.startswith("-") else seconds
