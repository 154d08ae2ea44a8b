"""Rows as dicts, such as a web handler gets from JSON. None is a gap."""

import datetime
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tenfold.data.columns import level_name
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, InputTypeError, quote, quote_all, suggestion

Records = Sequence[Mapping[Any, Any]]


def as_records(X: Any) -> Records | None:
    """A dict is one row, and a list of dicts several."""
    if isinstance(X, dict | Mapping):
        return [X]
    return X if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping) else None


def plain_table(records: Records, schema: Schema) -> Table | None:
    """The rows under `schema` itself, if each cell is a gap, a plain number or a known level. It skips pandas."""
    if schema.durations:
        return None
    rows = []
    try:
        for record in records:
            row: list[Any] = []
            for name, kind, codes in zip(schema.names, schema.kinds, schema.level_codes, strict=True):
                if (cell := record[name]) is None:
                    row.append(math.nan)
                elif kind == "category":
                    row.append(codes[cell if type(cell) is str else level_name(cell)])
                elif (
                    kind != "date"
                    and isinstance(cell, int | float | np.number | np.bool_)
                    and not math.isinf(cell)
                ):
                    row.append(cell)
                else:
                    return None
            rows.append(row)
    except (KeyError, TypeError, OverflowError):
        return None
    return Table(np.array(rows, dtype=np.float64), schema)


def records_frame(records: Records, schema: Schema, optional: Sequence[str] = ()) -> pd.DataFrame:
    """The rows as a frame, which then gets every check that a frame does. `optional` keys may be absent from all."""
    if strays := [at for at, record in enumerate(records) if not isinstance(record, Mapping)]:
        raise InputTypeError(
            f"Row {strays[0] + 1} is a {type(records[strays[0]]).__name__}, but row 1 is a dict."
        )
    named = [{str(key): cell for key, cell in record.items()} for record in records]
    wanted = [name for name in schema.names if name not in optional or any(name in each for each in named)]
    for row, record in enumerate(named, 1):
        if absent := [name for name in wanted if name not in record]:
            hint = suggestion(absent[0], spare) if (spare := record.keys() - set(wanted)) else ""
            raise InputError(
                f"Row {row} lacks the key{'s' * (len(absent) > 1)} {quote_all(absent)}. "
                + (hint if hint.startswith("Did") else "Give None for a gap.")
            )
    columns = {name: [record[name] for record in named] for name in wanted}
    for name, cells in columns.items():
        _check_types(cells, name, schema)
    return pd.DataFrame(
        {name: pd.Series(cells, dtype=object) for name, cells in columns.items()}, range(len(named))
    )


def _check_types(cells: list[Any], name: str, schema: Schema) -> None:
    """A frame's column has one type, but each dict is on its own: a number among words is a slip, and no new level."""
    column = schema.names.index(name)
    levels, is_category = schema.level_codes[column], schema.kinds[column] == "category"
    of_words = is_category and not any(
        level.lstrip("-")[:1].isdigit() or level in ("True", "False") for level in levels
    )
    for row, cell in enumerate(cells, 1):
        is_single = (
            pd.api.types.is_scalar(cell) or isinstance(cell, datetime.date) or not hasattr(cell, "__len__")
        )
        too_large = isinstance(cell, int) and not is_category and abs(cell) > 1e308
        if not is_single or too_large or (of_words and isinstance(cell, Real) and not pd.isna(cell)):
            held = "text" if is_category else f"a {schema.kinds[column]}"
            raise InputTypeError(
                f"The key {quote(name)} must hold {held} or None, but row {row} has the {type(cell).__name__} "
                f"{quote(cell)}."
            )
