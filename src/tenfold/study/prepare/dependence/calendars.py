"""The times that a table's rows follow, known by their values alone."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from tenfold.arrays import Vector
from tenfold.data.columns import convert_column
from tenfold.errors import InputError
from tenfold.predictors.study.clock import Clock

FEWEST_DATES = 20
# A real log has a few late entries and gaps, and a panel starts again with each of its members.
_LEAST_SHARE_IN_ORDER = 0.9
_YEARS = (1500, 2200)
_RANGES = (
    ("year", *_YEARS),
    ("serial", 20_000, 60_000),
    ("digits", 1800_01, 2200_12),
    ("digits", 1800_01_01, 2200_12_31),
    *((unit, 3e8 * 1000**power, 4e9 * 1000**power) for power, unit in enumerate(("s", "ms", "us", "ns"))),
)
# Those that pandas does not guess.
_FORMATS = ("quarter", "%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y", "%b-%y", "%b %Y", "%B %Y", "%m/%Y")


def ordered_times(frame: pd.DataFrame) -> Iterator[tuple[str, Clock | None]]:
    """The name and the clock of each time that orders the rows. Plain dates need no clock."""
    for key, column in frame.items():
        name, head = str(key), column.iloc[:100].dropna()
        if head.empty or column.dtype.kind in "bcm":
            continue
        try:
            if column.dtype.kind in "iuf":
                yield from _best(frame, _number_clocks(frame, name, float(head.iloc[0])))
            elif isinstance(head.iloc[0], str):
                yield from _best(frame, _text_clocks(head.to_frame(name), name))
            elif (found := convert_column(column, name)).kind == "date" and _in_order(found.values):
                yield name, None
        except InputError:  # a dropped column may hold anything
            continue
    yield from _best(frame, [Clock((str(frame.index.name or "index"),), "index")])


def _best(frame: pd.DataFrame, clocks: list[Clock]) -> Iterator[tuple[str, Clock]]:
    """Of several readings, the one in order with the most even steps: 01/02 after 01/01 may be a month later."""
    read = [(each, days) for each in clocks if (days := each.days(frame)) is not None and _in_order(days)]
    if read:
        clock, _ = max(read, key=lambda each: (len(each[0].columns), -_steps(each[1]).max()))
        yield clock.name, clock


def _text_clocks(head: pd.DataFrame, name: str) -> list[Clock]:
    first = head[name].iloc[0]
    if re.match(r"\d{4}-\d\d", first):
        return [Clock((name,), "ISO8601")]
    if len(first) > 40 or not re.search(r"\d{8}|\d\W\d|\w\W+\d\d|\d[Qq]|[Qq]\d", first):
        return []
    with warnings.catch_warnings(action="ignore"):  # that the day cannot come first, or must
        guesses = [guess_datetime_format(first, dayfirst=each) for each in (False, True)]
    clocks = [Clock((name,), form) for form in dict.fromkeys([*guesses, *_FORMATS]) if form]
    return [each for each in clocks if (days := each.days(head)) is not None and _mostly_known(days)]


def _number_clocks(frame: pd.DataFrame, name: str, first: float) -> list[Clock]:
    """An amount may lie in a calendar's range too, but seldom moves in its even steps."""
    form, low, high = next((each for each in _RANGES if each[1] <= first <= each[2]), ("", 0, 0))
    if not form or not frame[name].dropna().between(low, high).all():
        return []
    values = convert_column(frame[name], name).values
    if share_in_order(values) < _LEAST_SHARE_IN_ORDER and np.nanmin(values) < np.nanmax(values):
        return []
    steps = _steps(values)
    even = len(steps) > 0 and bool(np.mean(np.abs(steps / np.median(steps) - 1) < 0.15) >= 0.6)
    # Events come at any moment. Their ten digits are told from an amount's by how little they differ.
    close = low > 1e8 and np.nanmax(values) < 1.5 * np.nanmin(values)
    if form == "year":  # a series or a panel has as many rows each year, and a year of birth does not
        rows = frame[name].value_counts()
        even = even and bool(np.mean(rows >= 0.8 * rows.max()) >= 0.7)
    clocks = [Clock((name,), form)] if even or close or form == "digits" else []
    return clocks + _part_clocks(frame, name) if form == "year" else clocks


def _part_clocks(frame: pd.DataFrame, year: str) -> list[Clock]:
    """The year with each column that could be its month, and each that could be the day."""
    small = [
        str(name)
        for name, column in frame.items()
        if column.dtype.kind in "iuf"
        and column.iloc[:100].dropna().isin(range(1, 32)).all()
        and column.nunique() > 1
        and column.dropna().isin(range(1, 32)).all()
    ]
    months = [
        name
        for name in small
        if frame[name].max() <= 12
        and share_in_order(convert_column(12.0 * frame[year] + frame[name], name).values)
        >= _LEAST_SHARE_IN_ORDER
    ]
    return [
        Clock((year, month, *day), "parts")
        for month in months
        for day in [(), *((name,) for name in small if name != month and frame[name].max() >= 28)]
    ]


def _steps(times: Vector) -> Vector:
    return np.diff(np.unique(times[~np.isnan(times)]))


def share_in_order(times: Vector) -> float:
    steps = np.diff(times[~np.isnan(times)])
    forward, back = int((steps > 0).sum()), int((steps < 0).sum())
    return max(forward, back) / max(forward + back, 1)


def _mostly_known(times: Vector) -> bool:
    return bool(np.mean(~np.isnan(times)) >= _LEAST_SHARE_IN_ORDER)


def _in_order(times: Vector) -> bool:
    return (
        _mostly_known(times)
        and share_in_order(times) >= _LEAST_SHARE_IN_ORDER
        and len(_steps(times)) + 1 >= FEWEST_DATES
    )
