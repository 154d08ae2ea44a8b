"""The one table inside a gzip, bzip2, xz, Zstandard or zip file."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from tenfold.errors import InputError, quote_all

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    "Zstandard": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK(\x03\x04|\x05\x06)",
}
# What the libraries raise for bad bytes. A bad header of xz can ask for gigabytes of memory.
_DAMAGE = (EOFError, OSError, ValueError, MemoryError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_WORKBOOK_ENTRIES = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_NOT_A_TABLE = re.compile(
    r"(read_?me|licen[cs]e)(\.txt)?|thumbs\.db|desktop\.ini|~\$.*|.*\.(pdf|md|html?|docx?|rtf|png|jpe?g)",
    re.I,
)


def packing_of(stream: IO[bytes]) -> str | None:
    """None for a file that is not packed, and for a workbook, although that is a zip archive too."""
    stream.seek(0)
    head = stream.read(16)
    packing = next((name for name, signature in _SIGNATURES.items() if re.match(signature, head)), None)
    if packing != "zip":
        return packing
    try:
        with zipfile.ZipFile(stream) as archive:
            return "zip" if _WORKBOOK_ENTRIES.isdisjoint(archive.namelist()) else None
    except (*_DAMAGE, NotImplementedError):
        raise InputError(
            "This workbook or zip file is damaged or cut short. Copy or save it again."
        ) from None


def unpacked_chunks(stream: IO[bytes], packing: str, check: Callable[[int], None]) -> Iterator[bytes]:
    """The contents, a megabyte at a time. `check` is told their size as it grows, and may refuse it."""
    openers: dict[str, Callable[[], Any]] = {
        "gzip": lambda: gzip.GzipFile(fileobj=stream, mode="rb"),
        "bzip2": lambda: bz2.BZ2File(stream),
        "xz": lambda: lzma.LZMAFile(stream),  # noqa: SIM115
        "Zstandard": lambda: pa.CompressedInputStream(stream, "zstd"),
        "zip": lambda: _only_table(zipfile.ZipFile(stream), check),
    }
    stream.seek(0)
    size = 0
    try:
        with openers[packing]() as contents:
            while chunk := contents.read(1 << 20):
                size += len(chunk)
                check(size)
                yield chunk
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(f"This {packing} file is damaged or cut short. Copy or pack it again.") from None


def _only_table(archive: zipfile.ZipFile, check: Callable[[int], None]) -> IO[bytes]:
    tables = [entry for entry in archive.infolist() if _may_be_table(entry.filename)]
    if not tables:
        raise InputError("This zip file holds no table. Give one that holds a single table's file.")
    if len(tables) > 1:
        names = quote_all([entry.filename for entry in tables])
        raise InputError(f"This zip file holds several files: {names}. Unpack it, and give the table's path.")
    check(tables[0].file_size)
    try:
        return archive.open(tables[0])
    except RuntimeError:
        raise InputError(
            "This zip file has a password, or a kind of compression that Python lacks. Unpack it first."
        ) from None


def _may_be_table(name: str) -> bool:
    path = PurePosixPath(name.replace("\\", "/"))
    hidden = any(part == "__MACOSX" or (part.startswith(".") and part != "..") for part in path.parts)
    return not (hidden or name.endswith(("/", "\\")) or _NOT_A_TABLE.fullmatch(path.name))
