"""The parts of a date that a formula can ask for. They are read from the local clock."""

from typing import Literal, TypeAlias

import numpy as np

from tenfold.arrays import Vector
from tenfold.data.zones import as_moments

Part: TypeAlias = Literal["hour", "weekday", "month"]
PARTS: tuple[Part, ...] = ("hour", "weekday", "month")

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
# The name of each number that a part can be.
LEVELS: dict[Part, dict[int, str]] = {
    "hour": {hour: str(hour) for hour in range(24)},
    "weekday": dict(enumerate(_WEEKDAYS)),
    "month": dict(enumerate(_MONTHS, 1)),
}
_WEEKDAY_OF_DAY_0 = _WEEKDAYS.index("Thursday")  # 1970-01-01


def part_of(local: Vector, part: str) -> Vector:
    """From days since 1970: the hour from 0, the weekday from 0 for Monday, or the month from 1."""
    moments = as_moments(local)
    if part == "hour":
        numbers = moments.astype("datetime64[h]").astype(np.int64) % 24
    elif part == "weekday":
        numbers = (moments.astype("datetime64[D]").astype(np.int64) + _WEEKDAY_OF_DAY_0) % 7
    else:
        numbers = moments.astype("datetime64[M]").astype(np.int64) % 12 + 1
    return np.where(np.isnan(local), np.nan, numbers)
