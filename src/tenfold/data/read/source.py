"""A path or standard input as bytes that can be read twice, and the format that those bytes are in."""

import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, Literal

from tenfold.data.read.limits import check_unpacked
from tenfold.errors import InputError, InputTypeError

Format = Literal["text", "workbook", "parquet"]

_SIGNATURES: dict[bytes, Format] = {
    b"PAR1\x15": "parquet",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}


def source_name(source: Any) -> str:
    """What messages call a source."""
    if isinstance(source, str | os.PathLike):
        return "standard input" if source == "-" else os.fsdecode(source)
    if hasattr(source, "read"):
        return str(getattr(source, "name", "the stream"))
    raise InputTypeError(
        f'Give a path, an open file, or "-" for standard input; got a {type(source).__name__}.'
    )


@contextmanager
def open_bytes(source: Any) -> Iterator[IO[bytes]]:
    """The unpacked bytes. Those of a pipe or a .gz file wait in a temporary file, and not in memory."""
    with ExitStack() as stack:
        if hasattr(source, "read") or source == "-":
            stream = _copy(_standard_input() if source == "-" else source, stack)
        else:
            stream = stack.enter_context(open(os.path.expanduser(source), "rb"))
            stream = stream if stream.seekable() else _copy(stream, stack)
        yield _unpack(stream, stack) if peek(stream, 2) == b"\x1f\x8b" else stream


def is_decoded(source: Any) -> bool:
    """Whether a source is a stream of text. `open_bytes` gives that as UTF-8, whatever its file was in."""
    return hasattr(source, "read") and isinstance(source.read(0), str)


def peek(stream: IO[bytes], size: int) -> bytes:
    """The first bytes. The stream is left at its start."""
    stream.seek(0)
    head = stream.read(size)
    stream.seek(0)
    return head


def size_of(stream: IO[bytes]) -> int:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return size


def format_of(stream: IO[bytes]) -> Format:
    """By content, since names mislead: many a .xls file is text, and standard input has no name."""
    head = peek(stream, 8)
    return next((kind for signature, kind in _SIGNATURES.items() if head.startswith(signature)), "text")


def _standard_input() -> Any:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("Nothing is piped in. Pipe a table to the command, or give a file's path.")
    return getattr(sys.stdin, "buffer", sys.stdin)


def _copy(stream: Any, stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    if not is_decoded(stream):
        shutil.copyfileobj(stream, copy)
        return copy
    try:
        copy.writelines(line.encode(errors="replace") for line in stream)
    except UnicodeDecodeError as error:
        raise InputError(
            f"It is not valid {error.encoding}. Open it in binary mode, or give its path."
        ) from None
    return copy


def _unpack(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    packed, copy = size_of(stream), stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    try:
        with gzip.GzipFile(fileobj=stream, mode="rb") as unpacking:
            while chunk := unpacking.read(1 << 20):
                copy.write(chunk)
                check_unpacked(copy.tell(), packed)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("This gzip file is damaged or cut short. Copy or pack it again.") from None
    return copy
