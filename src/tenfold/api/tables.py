"""A table from a path or a frame."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from tenfold.data.convert import as_frame
from tenfold.data.read.settings import Habits, Overrides, Request
from tenfold.data.read.source import source_name
from tenfold.data.read.stages import read_frame
from tenfold.data.table import Kind, Schema
from tenfold.errors import InputTypeError
from tenfold.study.prepare import Roles
from tenfold.study.target import Target


class Opened(NamedTuple):
    """A frame, what to call it in messages and, if it was a file, how that was written."""

    frame: pd.DataFrame
    source: str
    habits: Habits | None = None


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
    return Opened(frame, role)


def labelled_request(
    overrides: Overrides, schema: Schema, habits: Habits | None, target: Target, roles: Roles
) -> Request:
    """How to read further rows that have the target, as the training rows were read."""
    kind: Kind = "number" if target.classes is None else "category"
    labelled = replace(
        schema,
        names=(*schema.names, target.name),
        kinds=(*schema.kinds, kind),
        levels=(*schema.levels, tuple(target.labels)),
    )
    optional = tuple(name for name in vars(roles).values() if name is not None)
    return Request(overrides, labelled, habits or Habits(), target.name, optional)
