"""JSON Lines: one object a line, whose keys are the columns."""

import codecs
import re
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tenfold.data.read.arrow_values import as_strings
from tenfold.data.read.limits import MAX_LINE, check_columns, check_room, check_unpacked
from tenfold.data.read.typed import TypedFile
from tenfold.errors import InputError, quote, quote_all
from tenfold.findings import notify

BATCH_BYTES = 4_000_000
# Batches start small and grow slowly, so that a file whose every line has new keys is refused early.
_FIRST_BATCH_BYTES = 8_000
_ISO_DATE = r"^(\d{4}-\d\d-\d\d([T ]\d\d:\d\d[-+:.\dZ]*)?)?$"


def open_json_lines(stream: IO[bytes], packed: int, *, whole: bool) -> TypedFile:
    """The file is read twice, since any line may bring a new key, or the first fraction of a column."""
    schema, rows = pa.schema([]), 0
    for piece in _pieces(stream):
        table = _parse(piece)
        schema = _joined(schema, pa.schema(_dates_as_text(pa.struct(table.schema))))
        rows += len(table)
        names = _flat(schema.empty_table()).column_names
        check_columns(len(names))
        check_unpacked(8 * rows * len(names), packed)
    if rows == 1 and all(pa.types.is_nested(kind) for kind in schema.types):
        raise InputError("This is JSON, but not one object for each row. Save it as JSON Lines or CSV.")
    tables: Iterator[Any] = (_flat(_parse(piece, schema)) for piece in _pieces(stream))
    if not whole:  # a model knows which columns are dates
        return TypedFile(names, tables)
    check_room(rows * len(names))
    table = pa.concat_tables(tables)
    columns = dict(zip(names, table.columns, strict=True))
    if rounded := [name for name, cells in columns.items() if _were_long_integers(cells)]:
        message = (
            f"In {quote_all(rounded)}, numbers of 19 or 20 digits are rounded. If they are ids, quote them."
        )
        notify("codes", message, rounded)
    return TypedFile(names, iter([table]), untyped=tuple(name for name in names if _are_dates(columns[name])))


def _pieces(stream: IO[bytes]) -> Iterator[bytes]:
    """The file in runs of whole lines."""
    stream.seek(0)
    size = min(_FIRST_BATCH_BYTES, BATCH_BYTES)
    while piece := stream.read(size):
        rest = stream.readline(MAX_LINE)
        if len(rest) == MAX_LINE:
            raise InputError(f"A line has over {MAX_LINE:,} characters. Write one object on each line.")
        if piece := (piece + rest).removeprefix(codecs.BOM_UTF8).strip():
            yield piece
        size = min(size + size // 4, BATCH_BYTES)


def _parse(piece: bytes, schema: Any = None) -> Any:
    reading = pa.json.ReadOptions(use_threads=False, block_size=len(piece) + 1)
    try:
        table = pa.json.read_json(
            pa.BufferReader(piece), reading, pa.json.ParseOptions(explicit_schema=schema)
        )
        piece.decode()
        table.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError) as error:
        if change := re.search(r"Column\(/(.+)\) changed from (\w+) to (\w+)", str(error)):
            raise _mixed(*change.groups()) from None
        raise InputError(
            "This JSON Lines file is damaged or cut short. Each line must be one whole object, in UTF-8."
        ) from None
    return table


def _joined(before: Any, after: Any) -> Any:
    try:
        return pa.unify_schemas([before, after], promote_options="permissive")
    except pa.ArrowException as error:
        clash = re.search(r"Field (.+) has incompatible types: (\w+).* vs (\w+)", str(error))
        raise _mixed(*(clash.groups() if clash else ("?", "one type", "another"))) from None


def _mixed(name: str, before: str, after: str) -> InputError:
    return InputError(
        f"The values of {quote(name)} change from {before} to {after}. Give them one type, with null for a gap, "
        "or save the table as CSV."
    )


def _dates_as_text(kind: Any) -> Any:
    """Arrow takes some ISO text for times, and drops their offsets. Our own reading of dates keeps them."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_dates_as_text(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_dates_as_text(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _flat(table: Any) -> Any:
    """Objects within objects give columns such as "address.town". Lists become text."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    columns = [as_strings(cells) if pa.types.is_list(cells.type) else cells for cells in table.columns]
    return pa.table(columns, names=table.column_names)


def _are_dates(cells: Any) -> bool:
    return cells.type == pa.string() and bool(pc.all(pc.match_substring_regex(cells, _ISO_DATE)).as_py())


def _were_long_integers(cells: Any) -> bool:
    """Arrow reads unsigned 64-bit integers as floats."""
    return cells.type == pa.float64() and 2**63 <= (pc.max(cells).as_py() or 0) <= 2**64
