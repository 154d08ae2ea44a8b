"""Feather, which is Arrow's own format, as a file or as a stream."""

import io
import struct
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from tenfold.data.read.arrow_columns import ArrowColumns, register_pandas_types
from tenfold.data.read.limits import check_room, check_unpacked
from tenfold.data.read.source import peek, size_of
from tenfold.data.read.typed import TypedFile, damage_explained, damaged

_FILE_START = b"ARROW1\0\0"
_STREAM_END = b"\xff\xff\xff\xff\0\0\0\0"
# The positions of fields in the tables of Arrow's Message.fbs.
_HEADER, _DICTIONARY_DATA, _LENGTH, _BUFFERS, _COMPRESSION = 2, 1, 0, 2, 3


def open_feather(stream: IO[bytes], packed: int, *, whole: bool) -> TypedFile:
    """The batches are those that the file was written in."""
    register_pandas_types()
    is_file = peek(stream, 8) == _FILE_START
    with damage_explained("Feather"):
        rows, unpacked = _measure(stream, is_file)
        check_unpacked(unpacked, packed)
        stream.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False)
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=options)
        columns = ArrowColumns(reader.schema, rows)
    if whole:
        check_room(rows * len(columns.schema))

    def tables() -> Iterator[Any]:
        start = 0
        with damage_explained("Feather"):
            for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
                yield columns.of(pa.Table.from_batches([batch]), start)
                start += len(batch)
        if start != rows:
            raise damaged("Feather")

    return TypedFile(columns.schema.names, tables())


class _Bounded(io.RawIOBase):
    """Python allocates all the bytes that a read asks for, and a damaged header may ask for terabytes."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self._size = stream, size

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._stream.read(min(size, self._size))


def _measure(stream: IO[bytes], is_file: bool) -> tuple[int, int]:
    """The rows and the unpacked bytes. Arrow tells neither before it has unpacked a batch, however large.

    So this reads the header of each batch. A compressed buffer starts with its unpacked size.
    """
    size, rows, unpacked = size_of(stream), 0, 0
    start = 0
    if is_file:  # The batches follow the schema, which some writers put there without its marker and length.
        start = _first_batch(stream, size)
    else:  # Without its end marker, a stream that is cut between two batches would look whole.
        stream.seek(size - len(_STREAM_END))
        if stream.read() != _STREAM_END:
            raise damaged("Feather")
    stream.seek(start)
    for message in (
        pa.ipc.MessageReader.open_stream(pa.PythonFile(_Bounded(stream, size), "r")) if start < size else ()
    ):
        if message.type == "schema":
            continue
        data = message.metadata.to_pybytes()
        batch = _child(data, _number(data, 0, "I"), _HEADER)
        if message.type == "dictionary":
            batch = _child(data, batch, _DICTIONARY_DATA)
        elif length := _field(data, batch, _LENGTH):
            rows += _number(data, length, "q")
        if _field(data, batch, _COMPRESSION):
            buffers = _child(data, batch, _BUFFERS)
            for at in range(buffers + 4, buffers + 4 + 16 * _number(data, buffers, "I"), 16):
                if _number(data, at + 8, "q"):  # each buffer has an offset and then a length
                    unpacked += max(_number(message.body, _number(data, at, "q"), "q"), 0)
    return rows, unpacked


def _first_batch(stream: IO[bytes], size: int) -> int:
    """Where a file's first dictionary or batch is, by its footer; the file's size if it has none."""
    stream.seek(size - 10)  # the footer's length, and "ARROW1" again
    length = _number(stream.read(4), 0, "i")
    stream.seek(size - 10 - length)
    footer = stream.read(length)
    root = _number(footer, 0, "I")
    lists = [_child(footer, root, field) for field in (2, 3) if _field(footer, root, field)]
    return min((_number(footer, at + 4, "q") for at in lists if _number(footer, at, "I")), default=size)


def _number(data: Any, at: int, code: str) -> int:
    try:
        return int(struct.unpack_from(f"<{code}", data, at)[0])
    except struct.error:
        raise damaged("Feather") from None


def _field(data: bytes, table: int, position: int) -> int:
    """Where a field of a FlatBuffers table is, or 0 if it is absent."""
    index, entry = table - _number(data, table, "i"), 4 + 2 * position
    offset = _number(data, index + entry, "H") if entry < _number(data, index, "H") else 0
    return offset and table + offset


def _child(data: bytes, table: int, position: int) -> int:
    """Where the table or list is that a field points to."""
    at = _field(data, table, position)
    return at + _number(data, at, "I")
