"""The cells of a sheet that hold a number, a date or a duration, and not text.

Such a cell has two forms. Its spelling serves to find the table's layout, to name a level and to word a
message. Its value is kept here, and is what a column of numbers, dates or durations gets. Only cells of
text are parsed, so no decimal mark or order of dates can change a stored value.
"""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tenfold.arrays import Array, Indices, Mask
from tenfold.data.read.parsed import Parsed, whole_if_exact

UNSAVED = object()  # stands for a formula whose value the file does not hold

_TYPES = {"number": pa.float64(), "date": pa.timestamp("us"), "duration": pa.duration("us")}
_KINDS = {
    float: "number",
    int: "number",
    datetime.date: "date",
    datetime.datetime: "date",
    datetime.timedelta: "duration",
}
_LONGEST = datetime.timedelta(days=10**8)  # about what 64 bits of microseconds hold. A longer one is a stray
_MONEY = re.compile(r"[$€£¥₹₩₽]")


@dataclass(frozen=True)
class Stored:
    """One column. `values` has an array for each kind that occurs, with NaN or NaT in the other rows."""

    values: dict[str, Array]
    unsaved: Mask

    @classmethod
    def of(cls, cells: Sequence[Any]) -> "Stored":
        values = {}
        for kind in {_KINDS[held] for held in set(map(type, cells)) if held in _KINDS}:
            own = [cell if _KINDS.get(type(cell)) == kind else None for cell in cells]
            if kind == "date":
                own = [cell and _as_datetime(cell) for cell in own]
            elif kind == "duration":
                own = [None if cell is None or abs(cell) > _LONGEST else cell for cell in own]
            # Arrow refuses an integer that a float would round, and NumPy takes None for NaN.
            array = np.array(own, float) if kind == "number" else pa.array(own, _TYPES[kind])
            values[kind] = np.asarray(array)
        return cls(values, np.array([cell is UNSAVED for cell in cells], dtype=bool))

    def take(self, rows: Indices) -> "Stored":
        """Some rows, without the kinds that none of them has."""
        taken = {kind: values[rows] for kind, values in self.values.items()}
        present = {kind: values for kind, values in taken.items() if not np.isnan(values).all()}
        return Stored(present, self.unsaved[rows])

    def rows(self, *kinds: str) -> Mask:
        """Which cells hold a value of these kinds, or of any kind if none is named."""
        held = np.zeros(len(self.unsaved), dtype=bool)
        for kind in set(kinds or self.values) & set(self.values):
            held |= ~np.isnan(self.values[kind])
        return held

    def among(self, text: Parsed, kind: str, rows: Mask) -> Parsed:
        """The parsed text cells, with the stored values in `rows`. A value of another kind is a stray."""
        own = rows & self.rows(kind)
        text = replace(text, strays=text.strays | (rows & ~own))
        if not own.any():
            return text
        values = self.values[kind]
        readings = {mark: np.where(own, values, each) for mark, each in text.readings.items()}
        if kind != "number":
            return replace(text, readings=readings)
        if not _may_omit(text.unit, values[own]):
            # As in a text file, "5 kg" and a bare 7 do not mix, and the rarer of the two is at fault.
            with_unit = ~np.isnan(next(iter(text.readings.values())))
            if with_unit.sum() > own.sum():
                text = replace(text, strays=text.strays | (own & (values != 0)))
            else:
                text = replace(text, strays=text.strays | with_unit, unit="")
        return replace(text, readings={mark: whole_if_exact(each) for mark, each in readings.items()})


def spell(cell: Any) -> str:
    """Any cell of a sheet as text. A boolean has only this form, since no setting reads "True" otherwise."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else repr(cell)
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
        return f"{'-' if cell.days < 0 else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "" if cell is UNSAVED else str(cell)


def _as_datetime(day: datetime.date) -> datetime.datetime:
    return day if isinstance(day, datetime.datetime) else datetime.datetime(day.year, day.month, day.day)


def _may_omit(unit: str, numbers: Array) -> bool:
    """Whether stored numbers can be in the unit that text cells show. A sheet stores 12% as 0.12."""
    return not unit or bool(_MONEY.search(unit)) or (unit == "%" and bool((np.abs(numbers) <= 1).all()))
