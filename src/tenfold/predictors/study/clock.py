"""Times that are written as something other than dates."""

import numpy as np
import pandas as pd

from tenfold.arrays import Matrix, Vector
from tenfold.data.columns import convert_column
from tenfold.data.table import Schema, Table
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

    def days(self, frame: pd.DataFrame) -> Vector | None:
        """Each row's time, unless the frame lacks it or holds it as dates already."""
        if self.form == "index":
            own = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and self.name not in frame
            return convert_column(frame.index.to_series(), self.name).values if own else None
        named = {str(name): name for name in frame.columns}
        if not set(self.columns) <= set(named):
            return None
        cells = frame[[named[name] for name in self.columns]]
        if any(dtype.kind == "M" for dtype in cells.dtypes):
            return None
        if self.numeric:
            numbers = cells.apply(pd.to_numeric, errors="coerce")
            return self.of_numbers(numbers.to_numpy(np.float64, na_value=np.nan))
        text = cells.iloc[:, 0].astype(object)
        if self.form == "quarter":
            parts = text.astype(str).str.extract(_QUARTER).astype(np.float64)
            return _civil(parts[0].fillna(parts[3]).to_numpy(), 3 * parts[1].fillna(parts[2]).to_numpy() - 2)
        return convert_column(pd.to_datetime(text, format=self.form, errors="coerce", utc=True), self.name)[0]

    def dated(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with dates under `name`. A column that is written in another way stays as it is."""
        days = self.days(frame)
        if days is None or (self.name in frame and (np.isnan(days) & frame[self.name].notna()).any()):
            return frame
        dated = frame.copy(deep=False)
        dated[self.name] = np.round(days * 86_400e6).astype("datetime64[us]")
        return dated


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
