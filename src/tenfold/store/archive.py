"""The model file: a zip of `model.json` and `arrays/<position>.npy`."""

import json
import math
import os
import zipfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from tenfold.arrays import Array
from tenfold.errors import ModelFileError, printable
from tenfold.store.atomic import replacing
from tenfold.store.codec import PLAIN_KINDS, Encoder, decode
from tenfold.store.records import require

FORMAT = "tenfold"
FORMAT_VERSION = 1
MANIFEST = "model.json"

# A file may unpack to its own size plus this much. Writing compresses at most half as many bytes,
# and stores the rest as they are, so a model of any size stays within the rule.
MAX_EXPANSION = 256 << 20


def write_archive(value: Any, path: str | os.PathLike[str], writer: str) -> None:
    """Save a record or an estimator. The same value always gives the same bytes."""
    encoder = Encoder()
    manifest = {"format": FORMAT, "version": FORMAT_VERSION, "writer": writer, "model": encoder.encode(value)}
    text = json.dumps(manifest, allow_nan=False, separators=(",", ":")).encode()
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        allowance = MAX_EXPANSION // 2

        def entry(name: str, size: int) -> IO[bytes]:
            nonlocal allowance
            info = zipfile.ZipInfo(name)
            info.file_size = size  # tells zipfile whether the entry needs 64-bit offsets
            if size <= allowance:
                info.compress_type, allowance = zipfile.ZIP_DEFLATED, allowance - size
                info._compresslevel = 1  # type: ignore[attr-defined]
            return archive.open(info, "w")

        with entry(MANIFEST, len(text)) as stream:
            stream.write(text)
        for position, array in enumerate(encoder.arrays):
            with entry(f"arrays/{position}.npy", array.nbytes) as stream:
                portable = np.asarray(array, dtype=array.dtype.newbyteorder("<"), order="C")
                np.save(stream, portable, allow_pickle=False)


def read_archive(path: str | os.PathLike[str], finish: Callable[[Any], Any] = lambda value: value) -> Any:
    """Open a model file, checking every size, type, shape and index before anything uses it.

    `finish` gets the decoded value, and its failures are the file's too.
    """
    name, path = printable(path), os.path.expanduser(path)
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _manifest(archive, name, Path(path).stat().st_size)
            try:
                return finish(decode(manifest["model"], cache(partial(_read_array, archive))))
            except ModelFileError as error:
                raise ModelFileError(f"{name} is damaged: {error}. Save the model again.") from None
    except (ModelFileError, MemoryError):  # a lack of memory says nothing about the file
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ModelFileError(f"Cannot open {name}: {error.strerror}.") from None
    except Exception as error:  # zipfile, zlib, json and the records each have their own ways to fail
        raise ModelFileError(
            f"{name} is not a tenfold model file, or is truncated or damaged ({printable(error)[:200]})."
        ) from error


def _manifest(archive: zipfile.ZipFile, name: str, size: int) -> dict[str, Any]:
    unpacked = sum(info.file_size for info in archive.infolist())
    if unpacked > size + MAX_EXPANSION:
        raise ModelFileError(
            f"{name} would unpack to {unpacked >> 20:,} MB, which is too large: the limit for a model "
            f"file is its own size plus {MAX_EXPANSION >> 20} MB."
        )
    if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in archive.filelist):
        raise ModelFileError(f"{name} is not a tenfold model file: it uses another compression method.")
    manifest = None
    if MANIFEST in archive.namelist():
        with archive.open(MANIFEST) as stream:  # a bounded read, in case the stated size is false
            manifest = json.loads(stream.read(archive.getinfo(MANIFEST).file_size))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ModelFileError(f"{name} is not a tenfold model file.")
    if manifest["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} has format version {manifest['version']}, which is newer than this tenfold can read "
            f"(version {FORMAT_VERSION}). Upgrade tenfold."
        )
    require(manifest["version"] == FORMAT_VERSION, f"a format version that exists in {name}")
    return manifest


def _read_array(archive: zipfile.ZipFile, position: int) -> Array:
    info = archive.getinfo(f"arrays/{position}.npy")
    with archive.open(info) as stream:
        require(np.lib.format.read_magic(stream) == (1, 0), "version 1.0 of the .npy format")
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
        require(dtype.kind in PLAIN_KINDS and not fortran, "an array of plain values in row order")
        size = math.prod(shape) * dtype.itemsize
        require(size == info.file_size - stream.tell(), "an array's shape to match its size")
        stream.seek(0)
        array: Array = np.lib.format.read_array(stream, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)


def looks_like_model(path: str) -> bool:
    """Whether a file is meant as a model, by its name or its first entry, even if it is damaged."""
    if path.lower().endswith(".tenfold"):
        return True
    path = os.path.expanduser(path)
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as stream:
        head = stream.read(30 + len(MANIFEST))  # a zip entry's name starts at byte 30
    return head.startswith(b"PK") and head.endswith(MANIFEST.encode())
