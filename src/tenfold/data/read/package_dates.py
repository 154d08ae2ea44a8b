"""Dates and durations of Stata, SPSS and SAS, which are numbers that a column's display format explains.

pyreadstat can convert them, but it wraps a duration at 24 hours and leaves months and many date formats as numbers.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tenfold.arrays import Array
from tenfold.errors import InputError, quote

_MILLISECOND, _SECOND, _DAY = 1_000, 1_000_000, 86_400_000_000  # in microseconds
_LONGEST = 10_000 * 366 * _DAY
_1960, _1582 = np.datetime64("1960-01-01", "us"), np.datetime64("1582-10-14", "us")


class _Clock(NamedTuple):
    """The formats whose numbers count steps of `step` microseconds. A duration has no origin."""

    formats: str
    step: int
    origin: np.datetime64 | None


_WIDTH = r"[\d.]*"
_CLOCKS = {
    "Stata": [
        _Clock(r"%-?t[cC][Hh][HhMmSsAaPp:._]*", _MILLISECOND, None),
        _Clock(r"%-?t[cC].*", _MILLISECOND, _1960),
        _Clock(r"%-?t?d.*", _DAY, _1960),
    ],
    "SPSS": [
        _Clock(rf"[DM]?TIME{_WIDTH}", _SECOND, None),
        _Clock(rf"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR){_WIDTH}", _SECOND, _1582),
    ],
    "SAS": [
        _Clock(rf"(TIME|TIMEAMPM|TOD|HHMM|MMSS|HOUR|(E|B|IS)8601TM){_WIDTH}", _SECOND, None),
        _Clock(
            rf"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM\w*|(E|B|IS)8601D[NTXZ]){_WIDTH}",
            _SECOND,
            _1960,
        ),
        _Clock(
            r"(DATE|(DDMMYY|MMDDYY|YYMMDD|YYMM|MMYY|YYQR?)[BCDNPS]?|MONYY|YYMON|(WEEK|WORD)DAT[EX]|JULIAN|NLDATE\w*"
            rf"|(E|B|IS)8601DA){_WIDTH}",
            _DAY,
            _1960,
        ),
    ],
}
_STATA_PERIODS_A_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}


def with_dates(name: str, cells: Any, package: str, display: str) -> Any:
    """The cells as dates or durations if their display format says so, and otherwise as they are."""
    if cells.type == pa.string():
        return cells
    if package == "Stata" and (period := re.match(r"%-?t([wmqh])", display)):
        count = _STATA_PERIODS_A_YEAR[period[1]]
        numbers, gaps = _numbers(name, cells, 366 * _DAY // count)
        return pa.array(_period_starts(np.floor(numbers).astype(np.int64), count), mask=gaps)
    for clock in _CLOCKS[package]:
        if re.fullmatch(clock.formats, display if package == "Stata" else display.upper()):
            numbers, gaps = _numbers(name, cells, clock.step)
            whole = np.floor(
                numbers
            )  # apart from the fraction, since the product has more digits than a float
            steps = whole.astype(np.int64) * clock.step + np.rint((numbers - whole) * clock.step).astype(
                np.int64
            )
            spans = steps.astype("timedelta64[us]")
            return pa.array(spans if clock.origin is None else clock.origin + spans, mask=gaps)
    return cells


def _numbers(name: str, cells: Any, step: int) -> tuple[Array, Array]:
    """The numbers, with 0 for a gap, and where the gaps are."""
    numbers = cells.fill_null(0).to_numpy().astype(np.float64)
    if (np.abs(numbers) > _LONGEST / step).any():
        raise InputError(
            f"Column {quote(name)} has the format of a date or time, but a value of over 10,000 years. "
            "Correct its values or its format."
        )
    return numbers, cells.is_null().to_numpy(zero_copy_only=False)


def _period_starts(periods: Array, count: int) -> Array:
    """The first day of each of Stata's weeks, months, quarters or half-years, of which a year has `count`."""
    years, within = np.divmod(periods, count)
    months, days = (0, 7 * within) if count == 52 else (within * (12 // count), 0 * within)
    starts: Array = _1960.astype("datetime64[M]") + (12 * years + months).astype("timedelta64[M]")
    return np.asarray(starts + days.astype("timedelta64[D]"), dtype="datetime64[us]")
