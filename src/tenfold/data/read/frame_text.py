"""A frame's columns of text, typed as a file's would be, so that a table gives one result by either route."""

import json
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from tenfold.data.convert import column_names
from tenfold.data.names import find_columns, fold
from tenfold.data.read.cells import TEXT_GAPS, Cells, matches, trim_all
from tenfold.data.read.frames import FrameBuilder
from tenfold.data.read.settings import Habits, Overrides, Request
from tenfold.data.table import Schema
from tenfold.errors import InputError, quote, quote_all
from tenfold.findings import collecting, notify

_KEY = "tenfold_text"
# As if the frame were written as CSV, in which 1,234 has a decimal point.
_SEPARATOR = ","


def note_text(frame: pd.DataFrame) -> None:
    """Mark the columns that the reader has left as text although they have digits, so that they stay text."""
    kept = [
        name for name, cells in frame.items() if _is_text(cells) and cells[:1000].str.contains(r"\d").any()
    ]
    if kept:
        frame.attrs[_KEY] = json.dumps(kept)


def type_text(
    frame: pd.DataFrame, overrides: Overrides, as_given: Collection[str]
) -> tuple[pd.DataFrame, Habits | None]:
    """The frame with its text typed, and how that was written if anything changed.

    Besides the columns `as_given`, text of digits alone stays, since whoever made it text meant it as a code.
    """
    names = column_names(frame)
    left = {fold(part) for name in as_given for part in (name, *name.split(","))}
    left |= set(
        map(
            fold,
            [*find_columns(overrides.text, names, "The table"), *json.loads(frame.attrs.get(_KEY, "[]"))],
        )
    )
    texts = {
        name: cells
        for name, (_, series) in zip(names, frame.items(), strict=True)
        if _is_text(series) and fold(name) not in left
        if (cells := _cells(series)) is not None and not _digits_alone(cells)
    }
    request = Request(replace(overrides, text=()))
    try:
        typed, builder = _typed(texts, request)
    except InputError:
        # What a file would be refused for is a warning here, since a frame's text is a usable category as it is.
        typed, builder = _typed(
            {name: each for name, each in texts.items() if _can_type(name, each, request)}, request
        )
    changed = [name for name in typed if _differs(typed[name], texts[name])]
    builder.notes.report()
    if not changed:
        return frame, None
    if retyped := [name for name in changed if not _is_text(typed[name])]:
        message = (
            f"Read the text in {quote_all(retyped)} as the numbers, dates or booleans that it spells, as in a file. "
            "To keep a column as text, name it in text=."
        )
        notify("text_typed", message, retyped, quiet=True)
    found = builder.conventions
    habits = Habits(separator=_SEPARATOR, decimal=found.decimal, day_first=found.day_first, gaps=request.gaps)
    return _with_columns(frame, typed[changed]), replace(habits, units=builder.units, typed=tuple(changed))


def text_as_trained(
    frame: pd.DataFrame, schema: Schema, habits: Habits, others: Collection[str] = ()
) -> pd.DataFrame:
    """New rows whose text is typed as training's was. A column that has its type already is left alone.

    `others` are wanted too, though the model does not use them, such as weights.
    """
    known = dict(zip(schema.names, schema.levels, strict=True))
    wanted, texts = {*habits.typed, *habits.units, *_local_dates(frame, schema, habits)}, {}
    for label in (label for label in frame.columns if str(label) in wanted):
        is_new = _is_text(series := frame[label]) and not series.isin(known.get(str(label), ())).all()
        if is_new and (cells := _cells(series)) is not None and (str(label) in known or str(label) in others):
            texts[str(label)] = cells
    if not texts:
        return frame
    own = replace(schema.select([schema.names.index(name) for name in texts if name in known]), named=True)
    request = Request(schema=own, habits=replace(habits, separator=_SEPARATOR), optional=tuple(others))
    typed, builder = _typed(texts, request)
    builder.notes.report()
    return _with_columns(frame, typed)


def _local_dates(frame: pd.DataFrame, schema: Schema, habits: Habits) -> list[str]:
    """The columns of text such as 31/01/2024, as pandas leaves it, if training settled the order of such dates."""
    if habits.day_first is None:
        return []
    dates = {name for name, kind in zip(schema.names, schema.kinds, strict=True) if kind == "date"}
    return [
        str(label)
        for label, series in frame.items()
        if str(label) in dates and _is_text(series) and series.str.match(r"\s*\d\d?[./-]\d\d?[./-]").any()
    ]


def _typed(texts: dict[str, pa.ChunkedArray], request: Request) -> tuple[pd.DataFrame, FrameBuilder]:
    table = pa.table(texts)
    builder = FrameBuilder(list(texts), request, _SEPARATOR)
    return builder.batch(Cells(table, np.arange(1, len(table) + 1)), "row").frame, builder


def _can_type(name: str, cells: pa.ChunkedArray, request: Request) -> bool:
    try:
        with collecting():
            _typed({name: cells}, request)
    except InputError as error:
        notify("mixed_types", f"{quote(name)} is kept as text. {error}", [name])
        return False
    return True


def _is_text(series: object) -> bool:
    if not isinstance(series, pd.Series) or isinstance(series.dtype, pd.CategoricalDtype):
        return False
    return bool(types.is_string_dtype(series.dtype) and types.infer_dtype(series) == "string")


def _cells(series: pd.Series) -> pa.ChunkedArray | None:
    """None if the text could not have been in a file."""
    try:
        return pa.table([series], ["cells"]).column(0).cast(pa.large_string()).fill_null("")
    except UnicodeError:
        return None


def _digits_alone(cells: pa.ChunkedArray) -> bool:
    distinct = trim_all(cells.unique())
    others = distinct.filter(~matches(distinct, r"^\d+$"))
    return len(others) <= len(TEXT_GAPS) and set(others.to_pylist()) <= {"", *TEXT_GAPS}


def _differs(typed: pd.Series, cells: pa.ChunkedArray) -> bool:
    return not _is_text(typed) or not cells.equals(_cells(typed))


def _with_columns(frame: pd.DataFrame, typed: pd.DataFrame) -> pd.DataFrame:
    changed, names = frame.copy(deep=False), [str(name) for name in frame.columns]
    for name, series in typed.items():
        changed.isetitem(names.index(name), series.set_axis(frame.index))
    return changed
