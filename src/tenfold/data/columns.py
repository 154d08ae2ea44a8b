"""One column of a frame as numbers."""

import datetime
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.api import types

from tenfold.arrays import Mask, Vector
from tenfold.data.stamps import Stamps, stamps_of, stamps_of_text
from tenfold.data.table import Kind
from tenfold.data.zone_rules import in_zone
from tenfold.data.zones import Zone, as_days, local_days
from tenfold.errors import InputError, InputTypeError, quote
from tenfold.findings import notify

_NUMERIC_OBJECTS = ("floating", "integer", "mixed-integer-float", "decimal")
_SCALARS = (
    str,
    bytes,
    Real,
    Decimal,
    np.bool_,
    datetime.date,
    datetime.time,
    datetime.timedelta,
    UUID,
    pd.Interval,
    pd.Period,
)
_YEAR_2, _YEAR_9999 = (np.datetime64(year, "D").astype(np.int64) for year in ("0002", "9999"))


class Column(NamedTuple):
    """Dates have a `zone` and, unless it is naive, each row's offset. See `Table`."""

    values: Vector
    kind: Kind
    levels: tuple[str, ...] = ()
    declared: bool = False
    zone: Zone | None = None
    offsets: Vector | None = None

    @property
    def local(self) -> Vector:
        """Dates on the clock that the user wrote."""
        return self.values if self.offsets is None else local_days(self.values, self.offsets)


def level_name(value: object) -> str:
    """The text of a level. 3, 3.0 and "3" are one level, since a gap turns integers into floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 2**53:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def convert_column(
    series: pd.Series, name: str, kind: Kind | None = None, zone: Zone | None = None
) -> Column:
    """A column as the kind that its type implies or, at prediction, as the kind and in the zone of training."""
    found = _kind_of(series, name)
    if (kind or found) == "category":
        return _category(series, name)
    if (kind or found) == "date":
        return date_column(
            stamps_of(series) if found == "date" else _parse_dates(series, name, found), name, zone
        )
    if kind is None or kind == found or {kind, found} == {"number", "boolean"}:
        return Column(_numbers(series), kind or found)
    return Column(_parse(series, name, kind, found), kind)


def date_column(stamps: Stamps, name: str, zone: Zone | None = None) -> Column:
    """Times in `zone`, or else in their own."""
    stamps = _real_dates(stamps, name)
    zone = zone or stamps.zone
    days, offsets = in_zone(stamps, zone, name)
    return Column(days, "date", zone=zone, offsets=offsets)


def _real_dates(stamps: Stamps, name: str) -> Stamps:
    """Databases write their last date for "not yet", and their first for "never". Neither is a time."""
    days = as_days(stamps.moments)
    placeholder = (days >= _YEAR_9999) | (days < _YEAR_2)
    if not placeholder.any():
        return stamps
    date = np.datetime64(int(np.floor(days[placeholder][0])), "D")
    message = f"In {quote(name)}, {date} stands for no date, so it is taken as a gap."
    notify("placeholder_date", message, [name])
    return stamps._replace(moments=np.where(placeholder, np.datetime64("NaT", "us"), stamps.moments))


def _kind_of(series: pd.Series, name: str) -> Kind:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "category"
    if types.is_complex_dtype(dtype):
        raise InputError(f"Complex data not supported: column {quote(name)} holds complex numbers.")
    if types.is_bool_dtype(dtype):
        return "boolean"
    if types.is_numeric_dtype(dtype) or is_duration(series):
        return "number"
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return "date"
    inferred = types.infer_dtype(series.dropna()) if types.is_object_dtype(dtype) else "string"
    if inferred in ("date", "datetime", "datetime64"):
        return "date"
    if inferred in _NUMERIC_OBJECTS:
        return "number"
    return "boolean" if inferred == "boolean" else "category"


def is_duration(series: pd.Series) -> bool:
    if types.is_object_dtype(series.dtype):
        return types.infer_dtype(series) in ("timedelta", "timedelta64") and bool(series.notna().any())
    return bool(series.dtype.kind == "m")


def check_duration(series: pd.Series, name: str, *, trained: bool) -> None:
    """A plain number does not say its unit, so it cannot stand for a duration, nor a duration for it."""
    if is_duration(series) == trained or not (filled := series.notna().to_numpy()).any():
        return
    row = int(np.argmax(filled))
    held = "durations" if trained else "plain numbers"
    remedy = (
        'Give durations, as with pd.to_timedelta(values, unit="min").'
        if trained
        else "Give numbers in the unit of training."
    )
    raise InputError(
        f"Column {quote(name)} held {held} in training, but row {row + 1} has {quote(series.iloc[row])}. {remedy}"
    )


def _numbers(series: pd.Series) -> Vector:
    if is_duration(series):
        series = (pd.to_timedelta(series) if series.dtype.kind == "O" else series).dt.total_seconds() / 86400
    elif types.is_object_dtype(series.dtype):
        series = series.where(series.notna(), np.nan)
    return np.asarray(series.to_numpy(dtype=np.float64, na_value=np.nan))


def _category(series: pd.Series, name: str) -> Column:
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    if declared:
        codes, uniques = series.cat.codes.to_numpy(), series.cat.categories
    else:
        if types.is_object_dtype(series.dtype):
            _check_cells(series.dropna(), name)
        codes, uniques = pd.factorize(series)
    # As a Python float, a float32 would print digits that it does not have.
    distinct = uniques.to_numpy() if uniques.dtype == np.float32 else uniques.tolist()
    names = [level_name(value) for value in distinct]
    levels = tuple(dict.fromkeys(names) if declared else sorted(set(names)))
    position = {level: code for code, level in enumerate(levels)}
    lookup = np.array([*(position[level] for level in names), np.nan])  # pandas codes a gap as -1
    return Column(lookup[codes], "category", levels, declared)


def _check_cells(cells: pd.Series, name: str) -> None:
    if types.infer_dtype(cells) == "string":
        return
    held = set(map(type, cells))
    for cell_type in held:
        if not issubclass(cell_type, _SCALARS):
            raise InputTypeError(
                f"Column {quote(name)} holds a {cell_type.__name__}, but each cell of the argument must be "
                "a string, a number, a boolean or a date."
            )
    if str in held and any(issubclass(cell_type, Real) for cell_type in held):
        message = f"Column {quote(name)} mixes numbers and text, so each distinct value is taken as a level."
        notify("mixed_types", message, [name])


def _parse(series: pd.Series, name: str, kind: Kind, found: Kind) -> Vector:
    """A column that arrives as another kind than it had in training: text is parsed, the rest refused."""
    cells = series.astype(object)
    parsed: Any = pd.Series(np.nan, index=series.index)
    if found == "category":
        if kind == "boolean":
            cells = cells.map(lambda cell: {"true": 1, "false": 0}.get(str(cell).lower(), cell))
        parsed = pd.to_numeric(cells, errors="coerce")
    values = np.asarray(parsed, dtype=np.float64)
    _refuse_unread(series, np.isnan(values), name, kind)
    return values


def _parse_dates(series: pd.Series, name: str, found: Kind) -> Stamps:
    """The same, for a column that held dates."""
    unread = np.full(len(series), np.datetime64("NaT", "us"))
    stamps = stamps_of_text(series) if found == "category" else Stamps.naive(unread)
    _refuse_unread(series, np.isnat(stamps.moments), name, "date")
    return stamps


def _refuse_unread(series: pd.Series, gaps: Mask, name: str, kind: Kind) -> None:
    failed = np.flatnonzero(gaps & series.notna().to_numpy())
    if len(failed):
        raise InputError(
            f"Column {quote(name)} held {kind}s in training, but row {failed[0] + 1} has "
            f"{quote(series.iloc[failed[0]])}. Correct the cell, or leave it empty."
        )
