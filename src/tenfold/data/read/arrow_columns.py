"""The columns of a Parquet or Feather file, without the traces of the program that wrote it."""

import re
import uuid
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tenfold.data.read.limits import check_columns
from tenfold.findings import notify

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def register_pandas_types() -> None:
    """Until pandas has handed Arrow a period, Arrow reads periods as plain integers. Call this before opening."""
    pa.array(pd.array([], dtype="period[D]"))


class ArrowColumns:
    """Leaves out an unnamed index, adds a named one that only pandas's notes hold, and spells UUIDs."""

    def __init__(self, schema: Any, rows: int) -> None:
        check_columns(len(schema))
        self._kept = [at for at, name in enumerate(schema.names) if not _UNNAMED_INDEX.fullmatch(name)]
        self._ranges = _named_ranges(schema, rows)
        if len(self._kept) < len(schema):
            notify("index_column", "Left out the unnamed index that pandas or Dask stored.", quiet=True)
        self.schema = self.of(pa.Table.from_batches([], schema), 0).schema

    def of(self, table: Any, start: int) -> Any:
        """`start` counts the file's rows before these."""
        table.validate(full=True)
        names = table.column_names
        columns = [_readable(table.column(position)) for position in self._kept]
        for numbers in self._ranges.values():
            own = numbers[start : start + len(table)]
            columns.append(pa.array(np.arange(own.start, own.stop, own.step)))
        return pa.table(columns, names=[*(names[position] for position in self._kept), *self._ranges])


def _named_ranges(schema: Any, rows: int) -> dict[str, range]:
    """pandas stores an evenly spaced index, such as years, as its ends alone. They hold only if no row was cut."""
    ranges = {}
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] is not None:
            name, numbers = str(index["name"]), range(index["start"], index["stop"], index["step"])
            if len(numbers) == rows and name not in schema.names and not _UNNAMED_INDEX.fullmatch(name):
                ranges[name] = numbers
    return ranges


def _readable(cells: Any) -> Any:
    extension = getattr(cells.type, "extension_name", "")
    if extension == "arrow.uuid" or cells.type == pa.binary(16):
        raw = cells.cast(pa.binary(16)).to_pylist()
        return pa.array([cell and str(uuid.UUID(bytes=cell)) for cell in raw], pa.string())
    return cells.cast(pa.string()) if extension == "arrow.json" else cells
