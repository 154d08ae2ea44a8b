"""A table from a path or a frame."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any, NamedTuple

import pandas as pd

from tenfold.api.files import predictor_in
from tenfold.data.convert import as_frame
from tenfold.data.read.frame_text import note_text, text_as_trained
from tenfold.data.read.settings import Habits, Overrides, Request
from tenfold.data.read.source import source_name
from tenfold.data.read.stages import read_frame
from tenfold.data.table import Kind, Schema
from tenfold.errors import InputTypeError
from tenfold.predictors.study.model import StudyModel
from tenfold.predictors.study.target import Roles, Target


class Opened(NamedTuple):
    """A frame, what to call it in messages and, if it was a file, how that was written."""

    frame: pd.DataFrame
    source: str
    habits: Habits | None = None


def read_table(
    source: str | os.PathLike[str] | IO[Any],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | bool | str | None = None,
    day_first: bool | None = None,
    gaps: str | float | Sequence[str | float] | None = None,
    text: str | Sequence[str] | None = None,
    model: Any = None,
) -> pd.DataFrame:
    """Read a table as people save it: text, a workbook, Parquet, Feather, JSON Lines, Stata, SPSS or SAS.

    Whatever is not given is found from the file. A guess that could be wrong, and any row that is left
    out, raises a `TenfoldWarning`. What the file leaves open is an `InputError` that names the option.

    Parameters
    ----------
    source : path, open file, or "-" for standard input
        The file may be packed. A path may also name a folder of Parquet parts.
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 1.
    encoding : str, optional
        Such as "utf-8", "cp1252" or "gb18030".
    separator : str, optional
        One character, or "comma", "semicolon", "tab", "bar", or "space" for any run of spaces and tabs.
    decimal : "." or ",", optional
        The decimal mark. The other one groups thousands.
    header : int, or False or "none", optional
        The line that holds the names, counted from 1. Without one, they are column_1, column_2, ...
    day_first : bool, optional
        Whether 03/04/2024 is in April.
    gaps : one or several strings or numbers, optional
        Further markers of a gap, such as -200. A number matches however it is written.
    text : one or several names, optional
        Columns to read as text, whatever they look like.
    model : a study's model or a fitted tenfold estimator, optional
        Read the file for this model, as `tenfold predict` does: its columns get the names and types that
        they had in training, and a study's training file settles what this one leaves open.

    Returns
    -------
    pandas.DataFrame
        Columns of int64, float64, booleans, datetime64 or text. Times keep their offset from UTC. If it
        differs between rows, the column holds `datetime` objects.
    """
    overrides = Overrides.of(sheet, encoding, separator, decimal, header, day_first, gaps, text)
    request = Request(overrides) if model is None else replace(request_for(model, overrides), every=True)
    frame = read_frame(source, request)[0]
    note_text(frame)
    return frame


def request_for(model: Any, overrides: Overrides) -> Request:
    """How to read rows that a model will predict."""
    if isinstance(model, StudyModel):
        winner = model.winner
        return Request(overrides, winner.written_schema, winner.habits or Habits(), winner.target.name)
    if (predictor := predictor_in(model)) is not None:
        return Request(overrides, predictor.fitted.source)
    raise InputTypeError(
        f"model must be a study's model or a fitted tenfold estimator; got a {type(model).__name__}."
    )


def is_path(table: Any) -> bool:
    return isinstance(table, str | os.PathLike)


def open_table(table: Any, role: str, request: Request) -> Opened:
    if is_path(table):
        frame, habits = read_frame(table, request)
        return Opened(frame, source_name(table), habits)
    frame = as_frame(table)
    if frame is None:
        raise InputTypeError(
            f"Give {role} as a path, or as a pandas, polars or Arrow frame; got a {type(table).__name__}."
        )
    if request.schema is not None:
        frame = text_as_trained(frame, request.schema, request.habits, request.optional)
    return Opened(frame, role)


def labelled_request(
    overrides: Overrides, schema: Schema, habits: Habits | None, target: Target, roles: Roles
) -> Request:
    """How to read further rows that have the target, as the training rows were read."""
    kind: Kind = "number" if target.classes is None else "category"
    labelled = schema.with_column(target.name, kind, tuple(target.labels), duration=bool(target.duration))
    optional = tuple(roles.columns.values())
    codes = () if roles.group is None else (roles.group,)
    return Request(overrides, labelled, habits or Habits(), target.name, optional, codes=codes)
