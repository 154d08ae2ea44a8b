"""A table from a path or a frame."""

import os
from typing import Any

import pandas as pd

from tenfold.data.convert import as_frame
from tenfold.data.read import read_frame
from tenfold.data.table import Schema
from tenfold.errors import InputTypeError
from tenfold.study.target import Target


def open_table(
    table: Any,
    role: str,
    schema: Schema | None = None,
    target: Target | None = None,
    text: tuple[str, ...] = (),
) -> tuple[pd.DataFrame, str]:
    """The frame, and what to call it in messages. A model's schema and target decide a file's types."""
    if isinstance(table, str | os.PathLike):
        if schema is not None and target is not None:
            kind = "number" if target.classes is None else "category"
            names, levels = (*schema.names, target.name), (*schema.levels, tuple(target.labels))
            schema = Schema(names, (*schema.kinds, kind), levels)  # type: ignore[arg-type]
        return read_frame(table, schema, text), os.fspath(table)
    frame = as_frame(table)
    if frame is None:
        raise InputTypeError(
            f"Give {role} as a path, or as a pandas, polars or Arrow frame; got a {type(table).__name__}."
        )
    return frame, role
