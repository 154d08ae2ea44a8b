"""Arrays and frames of any library as a `Table`."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from tenfold.data.columns import Column, check_duration, convert_column, is_duration
from tenfold.data.records import as_records, plain_table, records_frame
from tenfold.data.stamps import Stamps
from tenfold.data.table import Kind, Schema, Table
from tenfold.data.zone_rules import in_zone
from tenfold.data.zones import UTC, as_moments
from tenfold.errors import InputError, InputTypeError, quote, quote_all, suggestion
from tenfold.findings import collecting, notify, relay


def to_table(X: Any, *, allow_sparse: bool = False) -> Table:
    """X as a table, with the kinds that its types imply. A float64 array is not copied."""
    if isinstance(X, Table):
        return X
    frame = as_frame(X)
    if frame is not None:
        return _checked(_from_frame(frame, column_names(frame), None))
    array = _as_array(X, allow_sparse)
    return _checked(_from_array(array, _array_names(array), None))


def narrow_table(
    X: Any, choose: Callable[[Sequence[str]], Sequence[str]], *, allow_sparse: bool = False
) -> Table:
    """`to_table`, for the columns that `choose` picks by name. The others are not even converted."""
    frame = None if isinstance(X, Table) else as_frame(X)
    if isinstance(X, Table):
        given = X.schema.given or X.schema.names
        used = tuple(choose(given))
        table = X if used == X.schema.names else X.select(_positions(X.schema.names, used))
    else:
        cells = _as_array(X, allow_sparse) if frame is None else frame
        given = tuple(_array_names(cells) if frame is None else map(str, frame.columns))
        used = tuple(choose(given))
        convert = _from_array if frame is None else _from_frame
        table = _checked(convert(_pick(cells, given, used), used, None))
    return table if used == given else replace(table, schema=replace(table.schema, given=given))


def _array_names(array: Any) -> list[str]:
    return [f"x{column}" for column in range(array.shape[1])]


def _pick(cells: Any, given: Sequence[str], used: Sequence[str]) -> Any:
    """The `used` columns of an array or frame whose columns are `given`."""
    positions = _positions(given, used)
    if used == given:
        return cells
    if isinstance(cells, pd.DataFrame):
        return cells.iloc[:, positions]
    return (sparse.csr_array(cells) if sparse.issparse(cells) else cells)[:, positions]


def match_table(X: Any, schema: Schema, owner: str, *, allow_sparse: bool = False) -> Table:
    """X with the columns, kinds and zones of `schema`, and still with its own levels.

    A frame or a dict is matched by name, and an array by position. `owner` names the model in messages.
    """
    if isinstance(X, Table):
        same = X.schema.names == schema.names
        return _in_zones(X if same else X.select(_positions(X.schema.names, schema.names)), schema)
    if (records := as_records(X)) is not None:
        return plain_table(records, schema) or _checked(
            _from_frame(records_frame(records, schema), schema.names, schema)
        )
    frame = as_frame(X, schema.names if schema.named else None)
    if frame is not None and schema.named:
        found = _positions([str(name) for name in frame.columns], schema.names)
        return _checked(_from_frame(frame.iloc[:, found], schema.names, schema))
    cells = _as_array(X, allow_sparse) if frame is None else frame
    given = schema.given or schema.names
    if cells.shape[1] != len(given):
        raise InputError(
            f"X has {cells.shape[1]} features, but {owner} is expecting {len(given)} features as input."
        )
    if schema.named and given != tuple(map(str, range(len(given)))):
        message = f"X has no column names, so its columns are taken to be {quote_all(given)}, in order."
        notify("unnamed_columns", message)
    convert = _from_array if frame is None else _from_frame
    used = _pick(cells, given, schema.names) if schema.given else cells
    return _checked(convert(used, schema.names, schema))


def _in_zones(table: Table, schema: Schema) -> Table:
    """A table that was converted without the schema, with its dates in the schema's zones."""
    for name, zone in schema.zones.items():
        if table.schema.zones.get(name, zone) == zone:
            continue
        column, values = schema.names.index(name), table.values.copy(order="K")
        values[:, column], own = in_zone(_stamps(table, column), zone, name)
        offsets = {other: each for other, each in (table.offsets | {name: own}).items() if each is not None}
        table = Table(
            values, replace(table.schema, zones=table.schema.zones | {name: zone}), offsets, table.exposure
        )
    return table


def _stamps(table: Table, column: int) -> Stamps:
    moments, offsets = as_moments(table.values[:, column]), table.offsets_of(column)
    if offsets is None:
        return Stamps.naive(moments)
    zone = table.schema.zones.get(table.schema.names[column])
    return Stamps(moments, offsets, zone if zone and zone.name else None)


def as_frame(X: Any, wanted: Sequence[str] | None = None) -> pd.DataFrame | None:
    """X as a pandas frame, or None if it is no kind of frame. Columns not `wanted` may be left out."""
    if isinstance(X, pd.DataFrame):
        return X
    if type(X).__module__.startswith("pyarrow") and hasattr(X, "column_names"):
        _refuse_repeats(X.column_names, X.column_names)
        X = pa.table(X)  # narwhals does not know a `RecordBatch`
    other = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(other, nw.DataFrame):
        if hasattr(X, "collect") or hasattr(X, "compute"):
            raise InputTypeError("X is a lazy frame. Collect or compute it first.")
        return None
    if wanted and set(wanted) <= set(other.columns):
        other = other[list(wanted)]
    frame = other.to_pandas()
    for name, dtype in other.schema.items():
        # A gap turns whole numbers into floats, in which the last digits of a long code would be lost.
        if (
            dtype in (nw.Int64, nw.UInt64)
            and frame[name].dtype.kind == "f"
            and frame[name].abs().max() >= 2**53
        ):
            frame[name] = pd.array(other[name].to_list(), dtype=str(dtype))
    for name, dtype in frame.dtypes.items():
        # Only an ordered dictionary or an enum declares an order; the others list levels as first seen.
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
            frame[name] = frame[name].astype(object)
    return frame


def column_names(frame: pd.DataFrame) -> list[str]:
    """A frame's column names as text. They must be distinct."""
    names = [str(name) for name in frame.columns]
    _refuse_repeats(names, names)
    return names


def _refuse_repeats(names: Sequence[str], used: Sequence[str]) -> None:
    counts = Counter(names)
    if repeated := [name for name in dict.fromkeys(used) if counts[name] > 1]:
        raise InputError(f"More than one column is named {quote_all(repeated)}. Give each its own name.")


def _positions(present: Sequence[str], wanted: Sequence[str]) -> list[int]:
    position = {name: index for index, name in enumerate(present)}
    if absent := [name for name in wanted if name not in position]:
        spare = sorted(set(present) - set(wanted))
        hint = suggestion(absent[0], spare) if spare else ""
        raise InputError(
            f"The model needs the column{'s' * (len(absent) > 1)} {quote_all(absent)}, which the table lacks."
            + (f" {hint}" if hint.startswith("Did") else "")
        )
    _refuse_repeats(present, wanted)
    return [position[name] for name in wanted]


def _as_array(X: Any, allow_sparse: bool) -> Any:
    if sparse.issparse(X):
        if not allow_sparse:
            raise InputTypeError("This estimator does not take sparse input. Pass X.toarray().")
        array = X
    elif isinstance(X, str | os.PathLike):
        raise InputTypeError(
            f"X must be a table, but is the text {quote(X)}. Read a file with tenfold.read_table."
        )
    else:
        try:
            array = np.asarray(X)
        except ValueError:
            raise InputError("The rows of X have different lengths.") from None
        if isinstance(X, np.ma.MaskedArray):
            array = np.where(np.ma.getmaskarray(X), np.nan, array)
        elif array.dtype.kind in "US" and not isinstance(X, np.ndarray):
            array = np.asarray(X, dtype=object)  # keep the numbers in rows that also hold text
    if array.ndim != 2:
        raise InputError(
            f"X must be a table of rows and columns, but has {array.ndim} dimension(s). Reshape your data "
            "with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    return array


def _from_array(array: Any, names: Sequence[str], trained: Schema | None) -> Table:
    if sparse.issparse(array):
        if array.dtype.kind not in "fiub" or not _all_numbers(trained):
            raise InputError("Sparse input must hold real numbers, for a model of numeric columns only.")
        values = sparse.csr_array(array, dtype=np.float64)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        table = _numeric(values, names)
    elif array.dtype.kind in "fiu" and _all_numbers(trained):
        table = _numeric(np.asarray(array, dtype=np.float64), names)
    else:
        table = _from_frame(pd.DataFrame(array), names, trained)
    return replace(table, schema=replace(table.schema, named=False))


def _from_frame(frame: pd.DataFrame, names: Sequence[str], trained: Schema | None) -> Table:
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in frame.dtypes)
    if plain and _all_numbers(trained):
        return _numeric(frame.to_numpy(dtype=np.float64), names)
    values = np.empty(frame.shape, order="F")
    found, levels, declared, durations, zones, offsets = [], [], [], [], {}, {}
    for index, (name, (_, series)) in enumerate(zip(names, frame.items(), strict=True)):
        column = convert_column(series, name) if trained is None else _as_trained(series, trained, index)
        values[:, index] = column.values
        found.append(column.kind)
        levels.append(column.levels)
        declared += [name] * column.declared
        if column.kind == "number" and is_duration(series):
            durations.append(name)
        if column.zone is not None:
            zones[name] = column.zone
        if column.offsets is not None:
            offsets[name] = column.offsets
    columns = tuple(names), tuple(found), tuple(levels), tuple(declared)
    return Table(values, Schema(*columns, zones=zones, durations=tuple(durations)), offsets)


def _as_trained(series: pd.Series, schema: Schema, column: int) -> Column:
    name, kind = schema.names[column], schema.kinds[column]
    if kind == "number" and schema.durations is not None:
        check_duration(series, name, trained=name in schema.durations)
    if kind != "date" or name in schema.zones:
        return convert_column(series, name, kind, schema.zones.get(name))
    # A model of format 1 took every time in UTC. Nothing is known, or said, of its training zone.
    with collecting() as findings:
        converted = convert_column(series, name, kind, UTC)
    relay(each for each in findings if each.kind != "time_zone")
    return converted


def _all_numbers(trained: Schema | None) -> bool:
    return trained is None or (set(trained.kinds) <= {"number"} and not trained.durations)


def _numeric(values: Any, names: Sequence[str]) -> Table:
    kind: Kind = "number"
    return Table(values, Schema(tuple(names), (kind,) * len(names), ((),) * len(names), durations=()))


def _checked(table: Table) -> Table:
    for column in table.suspect:
        name = quote(table.schema.names[column])
        if table.is_sparse:
            raise InputError(f"Sparse column {name} holds NaN or infinity. Fill it, or pass a dense table.")
        rows = np.flatnonzero(np.isinf(table.values[:, column]))
        if len(rows):
            raise InputError(
                f"Column {name} has an infinite value in row {rows[0] + 1}. "
                "Replace infinity with a number, or leave the cell empty."
            )
    return table


def to_frame(table: Table) -> pd.DataFrame:
    """A dense table as a frame that converts back to it."""
    schema, columns = table.schema, {}
    for column, (name, kind) in enumerate(zip(schema.names, schema.kinds, strict=True)):
        values = table.values[:, column]
        if kind == "category":
            values = np.array([*schema.levels[column], None])[table.codes(column)]
        elif kind == "date":
            values = _stamps(table, column).to_series()
        elif name in (schema.durations or ()):
            values = np.round(values * 86_400e6).astype("timedelta64[us]")
        elif kind == "boolean":
            values = pd.array(values, dtype="boolean")
        columns[name] = values
    return pd.DataFrame(columns)
