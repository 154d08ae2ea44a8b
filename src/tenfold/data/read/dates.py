"""Text as dates and times."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tenfold.arrays import Array, Mask, Vector
from tenfold.data.read.cells import Strings, extract, flags, matches, to_numpy
from tenfold.data.read.parsed import Parsed, best_readings
from tenfold.data.zones import SECONDS_A_DAY, as_duration

_MONTHS = (
    "jan january januar janvier enero",
    "feb february februar février febrero",
    "mar march märz mär mrz mars marzo",
    "apr april avril abril",
    "may mai mayo",
    "jun june juni juin junio",
    "jul july juli juillet julio",
    "aug august août agosto",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember décembre diciembre",
)
_MONTH_NUMBERS = {name: number for number, names in enumerate(_MONTHS, 1) for name in names.split()}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?"
)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_FORMS = (
    r"(?P<year>\d{4})[-/.年] ?(?P<month>\d\d?|\pL{3,})[-/.月] ?(?P<day>\d\d?)日?",
    rf"(?P<either>\d\d?)[-/.] ?(?P<other>\d\d?)[-/.] ?{_YEAR}",
    rf"{_DAY}[-/. ]*(?P<month>\pL{{3,}})[-/., ]*{_YEAR}",
    rf"(?P<month>\pL{{3,}})[-/. ]+{_DAY}[-/, ]+{_YEAR}",
)
# These count only if every cell fits: 2011-12 may be a season.
_MONTH_FORMS = (
    r"(?P<year>(?:19|20)\d\d)[-/年](?P<month>\d\d)月?",
    r"(?P<month>\pL{3,})[-. ]+(?P<year>\d{4})",
)
_COMPACT = r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"
_SERIAL = r"^[1-6]\d{4}(\.\d+)?$"
_NO_DATE = np.datetime64("NaT", "us")


def iso_dates(cells: Strings) -> Parsed | None:
    """The quick route, for a column in which each cell is null or like 2024-01-31 12:00:00."""
    with suppress(pa.ArrowInvalid):
        pc.cast(cells.slice(0, 50), pa.timestamp("us"))
        return Parsed({None: to_numpy(pc.cast(cells, pa.timestamp("us")))}, np.zeros(len(cells), dtype=bool))
    return None


def written_dates(
    cells: Strings, counts: Array, day_first: bool | None = None, *, sure: bool = False
) -> Parsed:
    """Any spelling, of cells and counts as for `written_numbers`. If `sure` of dates, 20240131 and 45322 count."""
    cells, wanted = pc.utf8_lower(cells), counts > 0
    orders = [True, False] if day_first is None else [day_first]
    readings = {order: np.full(len(cells), _NO_DATE) for order in orders}
    left, remark, warning = wanted.copy(), "", ""
    offsets = np.full(len(cells), np.nan)
    sides = np.zeros(2, dtype=bool)  # whether some short year is from 50 to 68, and some from 69 to 99
    for form in (*_FORMS, *_MONTH_FORMS, *[_COMPACT] * sure):
        rows = np.flatnonzero(left)
        found = extract(cells.take(rows), f"^{_WEEKDAY}{form}{_TIME}$")
        valid = flags(found.is_valid())
        if not valid.any():
            continue
        part = {each.name: pc.struct_field(found.filter(valid), each.name) for each in found.type}
        moments = {order: _moments(part, order) for order in orders}
        if form in _MONTH_FORMS and (valid.sum() < wanted.sum() or np.isnat(moments[orders[0]]).any()):
            continue
        for order in orders:
            readings[order][rows[valid]] = moments[order]
        offsets[rows[valid]] = _offsets(part["zone"])
        left[rows[valid]] = False
        if matches(part["year"], r"^\d\d$").any():
            remark = "In {}, years of two digits are taken to lie from 1969 to 2068."
            sides |= [matches(part["year"], years).any() for years in (r"^(5\d|6[0-8])$", r"^(69|[7-9]\d)$")]
            if sides.all():
                warning = (
                    "In {}, the year 69 is taken for 1969, but 68 for 2068, so the dates may be out of order. "
                    "Write the years with four digits."
                )
            elif not sure and "either" in part and _year_may_lead(part, moments.values()):
                warning = (
                    "In {}, the last two digits are taken for the year, but the first two would fit better. "
                    "If 24-01-31 is in 2024, write the years with four digits."
                )
    if sure and (serial := left & matches(cells, _SERIAL)).any():
        seconds = np.round(to_numpy(pc.cast(cells.filter(serial), pa.float64())) * 86400)
        for values in readings.values():
            values[serial] = np.datetime64("1899-12-30") + seconds.astype("timedelta64[s]")
        remark = "In {}, numbers are taken for a spreadsheet's count of days: 45292 is 2024-01-01."
    parsed = best_readings(readings, counts)
    # 1.2.10 is as likely a version, and 18.05.00 a time: with such cells, any failure means text.
    if not sure and parsed.strays.any() and matches(cells, r"^\d\d?\.\d\d?\.\d\d$").any():
        return Parsed({None: np.full(len(cells), _NO_DATE)}, wanted)
    if len(parsed.readings) > 1 and not matches(cells, r"^\d\d?[-/]").any():  # no country writes 12.31.2024
        parsed = replace(parsed, readings={True: parsed.readings[True]})
    return replace(
        parsed, remark=remark, warning=warning, offsets=None if np.isnan(offsets).all() else offsets
    )


def _year_may_lead(part: dict[str, Any], readings: Iterable[Array]) -> bool:
    """Whether cells such as 24-01-31 are all dates with the year first too, and lie closer together so."""
    turned = _moments({**part, "either": part["year"], "year": part["either"]}, day_first=True)
    if np.isnat(turned).any() or not matches(part["either"], r"^\d\d$").all():
        return False
    return all(np.isnat(values).any() or 2 * np.ptp(turned) < np.ptp(values) for values in readings)


def _integers(digits: Strings) -> Array:
    return to_numpy(pc.cast(pc.utf8_lpad(digits, 1, "0"), pa.int64()))


def _moments(part: dict[str, Any], day_first: bool) -> Array:
    if "either" in part:
        day, month = (_integers(part[name]) for name in ("either", "other")[:: 1 if day_first else -1])
    else:
        coded = part["month"].dictionary_encode()
        names = coded.dictionary.to_pylist()
        numbers = [int(name) if name.isdecimal() else _MONTH_NUMBERS.get(name, 0) for name in names]
        month = np.array(numbers)[to_numpy(coded.indices)]
        day = _integers(part["day"]) if "day" in part else np.ones_like(month)
    year = _integers(part["year"])
    year = np.where(matches(part["year"], r"^\d\d$"), year + np.where(year < 69, 2000, 1900), year)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    since_midnight, valid = _times(part)
    valid &= (month >= 1) & (month <= 12) & (year >= 1) & (days.astype("datetime64[M]") == months)
    return np.where(valid, days + since_midnight, _NO_DATE)


def _times(part: dict[str, Any]) -> tuple[Array, Mask]:
    hour, minute, second = (_integers(part[name]) for name in ("hour", "minute", "second"))
    halves = matches(part["half"], "m")
    valid = (hour <= np.where(halves, 12, 24)) & (minute < 60) & (second <= 60)
    hour = np.where(halves, hour % 12 + 12 * matches(part["half"], "p"), hour)
    offsets = np.nan_to_num(_offsets(part["zone"]))
    valid &= np.abs(offsets) < SECONDS_A_DAY
    micro = _integers(pc.utf8_rpad(part["fraction"], 9, "0")) // 1000
    clock = (((hour * 60 + minute) * 60 + second) * 10**6 + micro).astype("timedelta64[us]")
    return clock - as_duration(offsets), valid


def _offsets(zones: Strings) -> Vector:
    """Text such as z or +02:00 in seconds, and NaN where there is none."""
    coded = zones.dictionary_encode()
    distinct = coded.dictionary
    digits = _integers(pc.utf8_rpad(pc.replace_substring_regex(distinct, r"\D", ""), 4, "0"))
    seconds = (digits // 100 * 3600 + digits % 100 * 60) * np.where(matches(distinct, "-"), -1, 1)
    return np.asarray(np.where(matches(distinct, "."), seconds, np.nan)[to_numpy(coded.indices)])
