"""Columns made of dates and of times of day."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.features.part import Form, Part
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, quote
from tenfold.store.records import record, require

Unit = Literal["hour", "weekday", "day", "month"]

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_THURSDAY = 3  # 1970-01-01
_TIME_OF_DAY = r"(?i)^\s*(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?\s*$"


@record("calendar_cycle")
class Cycle(Part):
    """Where a row lies in the day, the week, the month or the year, by its local clock.

    The columns are the plain number, then a sine and a cosine for each of `waves`. The weekday also comes as levels.
    """

    unit: Unit
    waves: int

    @staticmethod
    def labels(unit: Unit, waves: int) -> list[str]:
        curves = [f"{unit} {curve} {wave + 1}" for wave in range(waves) for curve in ("sin", "cos")]
        return [unit, *curves, *["day of the week"] * (unit == "weekday")]

    def check(self) -> None:
        require(0 < self.waves <= 12, "a few waves")
        require(len(self.names) == len(self.labels(self.unit, self.waves)), "a name for each column")

    def check_sources(self, kinds: tuple[str, ...]) -> None:
        require(kinds == ("date",) or (kinds == ("category",) and self.unit == "hour"), "a column of times")

    @property
    def schema(self) -> Schema:
        numbers = super().schema
        if self.unit != "weekday":
            return numbers
        with_levels = numbers.select(range(len(numbers) - 1)).with_column(
            self.names[-1], "category", WEEKDAYS
        )
        return replace(with_levels, declared=self.names[-1:])

    def names_for(self, form: Form) -> tuple[str, ...]:
        if form == "linear":
            return self.names[-1:] if self.unit == "weekday" else self.names[1:]
        return self.names[: 3 if form == "smooth" else 1]

    def values(self, table: Table) -> Matrix:
        number, turn = place_in_cycle(local_days(table, self.sources[0]), self.unit)
        angles = 2 * np.pi * np.outer(turn, np.arange(1, self.waves + 1))
        # Rounded, or a sine that should be 0 throughout would be scaled up into a column of noise.
        curves = (
            np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(table), 2 * self.waves).round(12)
        )
        return np.column_stack([number, curves, *[number] * (self.unit == "weekday")])


@record("days_between")
class Between(Part):
    """The days from one column of dates to another."""

    def check(self) -> None:
        require(len(self.names) == 1, "one column")

    def check_sources(self, kinds: tuple[str, ...]) -> None:
        require(kinds == ("date", "date"), "two columns of dates")

    def values(self, table: Table) -> Matrix:
        start, end = (table.values[:, table.schema.names.index(name)] for name in self.sources)
        return np.asarray(np.round((end - start) * 86_400e3) / 86_400e3)[:, None]  # equal spans stay equal


def local_days(table: Table, name: str) -> Vector:
    """A column of dates on its local clock, or times of day as fractions of one."""
    column = table.schema.names.index(name)
    if table.schema.kinds[column] == "date":
        return table.local(column)
    levels, codes = table.schema.levels[column], table.codes(column)
    hours = np.append(hours_of(levels), np.nan)[codes]
    if len(bad := np.flatnonzero(np.isnan(hours) & (codes < len(levels)))):
        raise InputError(
            f"Column {quote(name)} held times of day in training, but row {bad[0] + 1} has "
            f"{quote(levels[codes[bad[0]]])}. Write it as 14:30, or leave the cell empty."
        )
    return np.asarray(hours / 24)


def hours_of(texts: tuple[str, ...]) -> Vector:
    """Times such as 14:30 or 2:30 pm as hours. Any other text gives a gap."""
    parts = pd.Series(texts, dtype=object).str.extract(_TIME_OF_DAY)
    hour, minute = parts[0].astype(np.float64), parts[1].astype(np.float64)
    second = parts[2].fillna("0").astype(str).str.replace(",", ".").astype(np.float64)
    halved = parts[3].notna()
    hour = hour.where(~halved, (hour % 12 + 12 * parts[3].isin(["p", "P"])).where(hour <= 12))
    hours = (hour + minute / 60 + second / 3600).to_numpy(dtype=np.float64)
    return np.where(hours <= 24, hours, np.nan)


def place_in_cycle(days: Vector, unit: Unit) -> tuple[Vector, Vector]:
    """The number that people use, and the share of the cycle that has passed.

    Monday is 0. The hour and the month run on through their fractions, so mid-June is 6.5.
    """
    known = ~np.isnan(days)
    whole, seconds = np.divmod(np.round(np.where(known, days, 0) * 86_400).astype(np.int64), 86_400)
    number: Array
    if unit == "hour":
        number, turn = seconds / 3600, seconds / 86_400
    elif unit == "weekday":
        number = (whole + _THURSDAY) % 7
        turn = number / 7
    else:
        months = whole.astype("datetime64[D]").astype("datetime64[M]")
        first, following = ((months + ahead).astype("datetime64[D]").astype(np.int64) for ahead in (0, 1))
        number, turn = whole - first + 1, (whole - first) / (following - first)
        if unit == "month":
            number = months.astype(np.int64) % 12 + 1 + turn
            turn = (number - 1) / 12
    return np.where(known, number, np.nan), np.where(known, turn, np.nan)
