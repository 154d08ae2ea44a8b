"""Times that are written as something other than dates."""

import numpy as np
import pandas as pd

from tenfold.arrays import Matrix, Vector
from tenfold.data.columns import Column, date_column
from tenfold.data.stamps import Stamps, stamps_of, stamps_of_text
from tenfold.data.table import Schema, Table
from tenfold.data.zones import NAIVE, as_moments
from tenfold.store.records import record, require

# The number that each count reaches on 1970-01-01, and its step in a day.
COUNTS = {
    "year": (1970, 1 / 365.2425),
    "serial": (25569, 1),
    **{unit: (0, 86400 * 1000**power) for power, unit in enumerate(("s", "ms", "us", "ns"))},
}
_QUARTER = r"^\s*(?:(\d{4})\W?[Qq]([1-4])|[Qq]([1-4])\W?(\d{4}))\s*$"


@record("clock")
class Clock:
    """How `columns` tell the time. The `form` is one of these:

    - for numbers: a key of `COUNTS`, "digits" for 202401 or 20240131, or "parts" for year, month and any day;
    - for text: "quarter", or a format of `pandas.to_datetime`;
    - "index", for a frame's own.
    """

    columns: tuple[str, ...]
    form: str

    def check(self) -> None:
        require(len(self.columns) in ((2, 3) if self.form == "parts" else (1,)), "the columns of a time")

    @property
    def name(self) -> str:
        return ", ".join(self.columns)

    @property
    def numeric(self) -> bool:
        return self.form in (*COUNTS, "digits", "parts")

    def of_numbers(self, values: Matrix) -> Vector:
        """Days since 1970, or gaps where the numbers are no date."""
        if self.form in COUNTS:
            start, step = COUNTS[self.form]
            return np.asarray((values[:, 0] - start) / step)
        if self.form == "parts":
            return _civil(*values.T)
        digits = np.where(values[:, 0] < 1e6, 100 * values[:, 0] + 1, values[:, 0])
        return _civil(digits // 10_000, digits // 100 % 100, digits % 100)

    def dates(self, frame: pd.DataFrame) -> Column | None:
        """Each row's time, unless the frame lacks it or holds it as dates already."""
        if not self.numeric:
            stamps = self._stamps(frame)
            return None if stamps is None else date_column(stamps, self.name)
        if (cells := self._cells(frame)) is None:
            return None
        numbers = cells.apply(pd.to_numeric, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        return Column(self.of_numbers(numbers), "date", zone=NAIVE)

    def days(self, frame: pd.DataFrame) -> Vector | None:
        """The same times as days since 1970."""
        dates = self.dates(frame)
        return None if dates is None else dates.values

    def dated(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with dates under `name`. A column that is written in another way stays as it is."""
        stamps = self._stamps(frame)
        if stamps is None or (
            self.name in frame and (np.isnat(stamps.moments) & frame[self.name].notna()).any()
        ):
            return frame
        dated = frame.copy(deep=False)
        dated[self.name] = stamps.to_series().set_axis(frame.index)
        return dated

    def _cells(self, frame: pd.DataFrame) -> pd.DataFrame | None:
        named = {str(name): name for name in frame.columns}
        if not set(self.columns) <= set(named):
            return None
        cells = frame[[named[name] for name in self.columns]]
        return None if any(_holds_dates(column) for _, column in cells.items()) else cells

    def _stamps(self, frame: pd.DataFrame) -> Stamps | None:
        """The times as they are written, each with its own offset or with none."""
        if self.numeric:
            days = self.days(frame)
            return None if days is None else Stamps.naive(as_moments(days))
        if self.form == "index":
            own = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and self.name not in frame
            return stamps_of(frame.index.to_series()) if own else None
        if (cells := self._cells(frame)) is None:
            return None
        text = cells.iloc[:, 0].astype(object)
        if self.form != "quarter":
            return stamps_of_text(text, self.form)
        parts = text.astype(str).str.extract(_QUARTER).astype(np.float64)
        year, quarter = parts[0].fillna(parts[3]).to_numpy(), parts[1].fillna(parts[2]).to_numpy()
        return Stamps.naive(as_moments(_civil(year, 3 * quarter - 2)))


def _holds_dates(column: pd.Series) -> bool:
    return bool(column.dtype.kind == "M" or pd.api.types.infer_dtype(column) == "datetime")


def time_columns(schema: Schema, time: str | None, clock: Clock | None) -> list[int]:
    """The features that tell the time, if they are all there and are no categories."""
    names = clock.columns if clock is not None else (time,)
    usable = {name: at for at, name in enumerate(schema.names) if schema.kinds[at] != "category"}
    return [usable[str(name)] for name in names] if set(names) <= set(usable) else []


def times_of(table: Table, column: int, clock: Clock | None) -> Vector:
    """The rows' times: a column's own values, unless a clock turns numbers into days."""
    if clock is None or not clock.numeric:
        return np.asarray(table.values[:, column])
    return clock.of_numbers(table.values[:, time_columns(table.schema, clock.name, clock)])


def _civil(year: Vector, month: Vector, day: Vector | float = 1.0) -> Vector:
    valid = (year >= 1) & (year < 9999) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    months = np.where(valid, 12 * (year - 1970) + month - 1, 0).astype(np.int64).astype("datetime64[M]")
    return np.asarray(np.where(valid, months.astype("datetime64[D]").astype(np.int64) + day - 1, np.nan))
