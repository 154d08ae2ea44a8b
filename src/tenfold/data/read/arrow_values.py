"""A column that a file stores with its type, as pandas's values or as text."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_EXACT_IN_FLOAT = 2**53


def stored_values(cells: Any) -> Any:
    """A column in the type that its file gives it."""
    if pa.types.is_dictionary(cells.type) and not cells.type.ordered:
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_decimal(cells.type) and cells.type.scale == 0 and has_long_numbers(cells):
        return _long_decimals(cells)
    if pa.types.is_decimal(cells.type) or pa.types.is_null(cells.type):
        cells = cells.cast(pa.string()).cast(pa.float64())  # the direct cast does not round correctly
    elif pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("us"))
    if pa.types.is_integer(cells.type) and cells.null_count and has_long_numbers(cells):
        # NumPy's integers have no gap, and floats would merge ids that differ in their last digits.
        return cells.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}.get)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells.to_numpy()
    return cells.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get if cells.null_count else None)


def as_strings(cells: Any) -> Any:
    if isinstance(cells.type, pa.ExtensionType) or pa.types.is_duration(cells.type):
        # Arrow would spell a period or a duration as the bare count that it is stored as.
        return _spelled([None if pd.isna(cell) else cell for cell in cells.to_pandas()])
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        return _spelled(cells.to_pylist())


def _spelled(cells: list[Any]) -> Any:
    return pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.string())


def has_long_numbers(cells: Any) -> bool:
    return any(abs(end or 0) > _EXACT_IN_FLOAT for end in pc.min_max(cells).as_py().values())


def _long_decimals(cells: Any) -> Any:
    """Databases export ids as decimals with no fraction. Those that 64 bits cannot hold are text."""
    try:
        return stored_values(cells.cast(pa.int64()))
    except pa.ArrowInvalid:
        return as_strings(cells).to_pandas()
