"""Rows as dicts, such as a web handler gets from JSON. None is a gap."""

import datetime
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tenfold.data.columns import level_name
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, InputTypeError, quote, quote_all, suggestion

Records = Sequence[Mapping[Any, Any]]

# As ISO 8601, Python and pandas write a duration. Without a unit or seconds, text would not say how long it is.
_DURATION = re.compile(
    r"-?P(?=.*\d)(\d+W)?(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?|(-?\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?|\d+ days?"
)


def as_records(X: Any) -> Records | None:
    """A dict is one row, and a list of dicts several."""
    if isinstance(X, Mapping) and not sparse.issparse(X):  # one of SciPy's formats is a dict
        return [X]
    return X if isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping)) else None


def plain_table(records: Records, schema: Schema) -> Table | None:
    """The rows under `schema` itself, if each cell is a gap, a plain number or a known level. It skips pandas."""
    if schema.durations or not records:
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
                    and isinstance(cell, int | float | np.integer | np.floating | np.bool_)
                    and (cell in (0, 1) if kind == "boolean" else not math.isinf(cell))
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
        if schema.kinds[schema.names.index(name)] != "category":
            cells[:] = [_from_text(cell, name in (schema.durations or ())) for cell in cells]
        _check_types(cells, name, schema)
    return pd.DataFrame(
        {name: pd.Series(cells, dtype=object) for name, cells in columns.items()}, range(len(named))
    )


def _from_text(cell: Any, is_duration: bool) -> Any:
    """A form sends an empty field as "", and JSON has no type for a duration."""
    if not isinstance(cell, str):
        return cell
    if is_duration and _DURATION.fullmatch(cell):
        with suppress(ValueError, OverflowError):  # it stays text, and is refused with the key's name
            return pd.Timedelta(cell)
    return cell if cell.strip() else None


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
        is_number = isinstance(cell, Real) and not too_large and not pd.isna(cell)
        misfit = of_words or (schema.kinds[column] == "boolean" and is_number and cell not in (0, 1))
        if (
            not is_single
            or too_large
            or isinstance(cell, complex | np.complexfloating)
            or (is_number and misfit)
        ):
            held = "text" if is_category else f"a {schema.kinds[column]}"
            raise InputTypeError(
                f"The key {quote(name)} must hold {held} or None, but row {row} has the {type(cell).__name__} "
                f"{quote(cell)}."
            )
