"""A path or standard input as bytes that can be read twice, and the format that those bytes are in."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

from tenfold.data.read.limits import check_unpacked
from tenfold.data.read.packing import packing_of, unpacked_chunks
from tenfold.errors import InputError, InputTypeError

Format = Literal["text", "workbook", "parquet", "feather", "jsonl", "dta", "sav", "por", "sas7bdat", "xpt"]

# How each format starts.
_SIGNATURES: dict[Format, bytes] = {
    "parquet": rb"PAR1\x15",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "feather": rb"ARROW1\0\0|\xff\xff\xff\xff",
    "jsonl": rb'(\xef\xbb\xbf)?\s*\{[ \t]*"',
    # Before Stata 13: the version, the byte order, 1 and 0.
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "sav": rb"\$FL[23]@\(#\)",
    "por": rb"(?s).{40}ASCII SPSS PORT FILE|.{440,480}SPSSPORT",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xpt": rb"HEADER RECORD\*{7}LIB",
}
# Formats that are not read, and that would otherwise be taken for text.
_REFUSED = {
    rb"(?s).{257}ustar(\x0000|  \0)": "This is a tar archive. Unpack it, and give the table's path.",
    rb"(?s)FEA1.{0,64}\0": "This is Feather's first version, from before 2020. Write it again with Arrow.",
}
_MOST_PACKINGS = 3  # one within another, such as a .csv.gz in a .zip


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
def open_bytes(source: Any) -> Iterator[tuple[IO[bytes], int]]:
    """The unpacked bytes, and the size that they came in, which limits how far they may unpack.

    Those of a pipe or a packed file wait in a temporary file, and not in memory.
    """
    with ExitStack() as stack:
        if hasattr(source, "read") or source == "-":
            stream = _copy(_standard_input() if source == "-" else source, stack)
        else:
            stream = stack.enter_context(open(os.path.expanduser(source), "rb"))
            stream = stream if stream.seekable() else _copy(stream, stack)
        packed, depth = size_of(stream), 0
        while packing := packing_of(stream):
            if (depth := depth + 1) > _MOST_PACKINGS:
                raise InputError("It is packed many times over. Unpack it first.")
            copy = stack.enter_context(tempfile.TemporaryFile())
            copy.writelines(unpacked_chunks(stream, packing, partial(check_unpacked, packed=packed)))
            stream = copy
        stream.seek(0)
        yield stream, packed


def as_folder(source: Any) -> Path | None:
    """The folder that a source names, if it names one."""
    if hasattr(source, "read") or source == "-":
        return None
    path = os.path.expanduser(os.fsdecode(source))
    return Path(path) if os.path.isdir(path) else None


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
    head = peek(stream, 512)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return kind
    for signature, message in _REFUSED.items():
        if re.match(signature, head):
            raise InputError(message)
    return "text"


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
