"""Text as spans of time, as pandas, Python and spreadsheets write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tenfold.arrays import Array
from tenfold.data.read.cells import Strings, extract, flags, matches, to_numpy
from tenfold.data.read.parsed import Parsed

# The days and the clock each have their own sign: pandas writes minus half an hour as "-1 days +23:30:00".
_DURATION = (
    r"^(?:(?P<days>-?\d{1,6}) days?,? ?)?"
    r"(?:(?P<sign>[-+−]?)(?P<hours>\d{1,7}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)?)?$"
)
# No time of day has a count of days, a minus or more than 24 hours. "36:00" may be minutes and seconds.
_NO_TIME_OF_DAY = r"^(-?\d+ days?,? [-+]?\d+|[-−]\d+|2[5-9]|[3-9]\d|[1-9]\d{2,}):\d\d:\d\d([.,]\d+)?$"


def shows_durations(cells: Strings) -> bool:
    """Whether some cell can only be a duration."""
    # pandas leaves out the clock if all are whole days. People do not write "1 days" as it does.
    return bool(matches(cells, rf"{_NO_TIME_OF_DAY}|^-?1 days$").any())


def written_durations(cells: Strings, counts: Array) -> Parsed:
    """Cells and counts are as for `written_numbers`. "1:30" is an hour and a half."""
    found = extract(cells, _DURATION)
    part = {each.name: pc.struct_field(found, each.name).fill_null("") for each in found.type}
    days, hours, minutes, seconds = (_count(part[name]) for name in ("days", "hours", "minutes", "seconds"))
    microseconds = _count(pc.utf8_rpad(part["fraction"], 9, "0")) // 1000
    clock = ((hours * 60 + minutes) * 60 + seconds) * 10**6 + microseconds
    total = days * 86_400 * 10**6 + np.where(matches(part["sign"], "[-−]"), -clock, clock)
    valid = flags(found.is_valid()) & (counts > 0)
    values = np.where(valid, total.astype("timedelta64[us]"), np.timedelta64("NaT", "us"))
    return Parsed({None: values}, ~valid & (counts > 0))


def _count(digits: Strings) -> Array:
    return to_numpy(pc.cast(pc.utf8_lpad(digits, 1, "0"), pa.int64()))
