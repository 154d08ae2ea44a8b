"""The files of the statistical packages Stata, SPSS and SAS, which pyreadstat reads in `package_worker.py`."""

import json
import mmap
import os
import pickle
import re
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tenfold.data.read.cells import tidy
from tenfold.data.read.limits import check_columns, check_room, check_unpacked, most_unpacked
from tenfold.data.read.package_dates import with_dates
from tenfold.data.read.settings import Request
from tenfold.data.read.typed import TypedFile, damaged
from tenfold.data.read.value_labels import ValueLabels
from tenfold.errors import InputError

# Large, because pyreadstat finds a batch of most formats by passing over all the rows before it.
BATCH_CELLS = 5_000_000
# A worker that is silent for this long, and a second more for each `_SLOWEST` bytes of the file, has hung.
PATIENCE = 120.0
_SLOWEST = 50_000

_PACKAGES = {"dta": "Stata", "sav": "SPSS", "por": "SPSS", "sas7bdat": "SAS", "xpt": "SAS"}
_XPT_LINE, _XPT_HEADER = 80, b"HEADER RECORD*******"
_KILLED = -9  # how a process ends when the system runs out of memory


@dataclass(frozen=True)
class _Metadata:
    """`rows` is None if the file does not say. The dictionaries are by column; a display format is like "%td"."""

    names: list[str]
    rows: int | None
    row_bytes: int
    types: dict[str, str]
    displays: dict[str, str | None]
    labels: dict[str, str | None]
    value_labels: dict[str, dict[Any, str]]


def open_package(stream: IO[bytes], kind: str, packed: int, request: Request, *, whole: bool) -> TypedFile:
    package = _PACKAGES[kind]
    messages = _from_worker(
        stream,
        kind=kind,
        encoding=request.overrides.encoding,
        batch_cells=None if whole else BATCH_CELLS,
        most_bytes=most_unpacked(packed),
    )
    try:
        about = _Metadata(**next(messages))
        _check(stream, kind, about, packed, whole=whole)
    except BaseException:
        messages.close()
        raise
    coded = {name: ValueLabels(name, labels, request) for name, labels in about.value_labels.items()}

    def column(name: str, values: Any) -> Any:
        if about.types[name] == "string":
            cells = pa.array(values, pa.string())
        else:
            cells = pa.array(values, from_pandas=True)
            cells = cells.cast(pa.int64()) if about.types[name].startswith("int") else cells
        cells = coded[name].apply(cells) if name in coded else cells
        if pa.types.is_dictionary(cells.type):
            return cells
        return with_dates(name, cells, package, about.displays[name] or "")

    def tables() -> Iterator[Any]:
        rows = 0
        try:
            for batch in messages:
                rows += len(batch[0])
                check_unpacked(rows * about.row_bytes, packed)
                yield pa.table(list(map(column, about.names, batch)), names=about.names)
        finally:
            messages.close()
        if about.rows and rows != about.rows:
            raise damaged(package)

    labels = {tidy(name): tidy(label or "") for name, label in about.labels.items()}
    return TypedFile(
        about.names, tables(), labels={name: text for name, text in labels.items() if text not in ("", name)}
    )


def _from_worker(stream: IO[bytes], **options: Any) -> Generator[Any, None, None]:
    """What the worker writes. Closing this ends the worker."""
    # -P keeps this folder off the path, where our numbers.py would hide Python's.
    command = [sys.executable, "-P", str(Path(__file__).with_name("package_worker.py")), json.dumps(options)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))}
    stream.flush()
    seconds = PATIENCE + os.fstat(stream.fileno()).st_size / _SLOWEST
    with subprocess.Popen(
        command, stdin=stream, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    ) as worker:
        try:
            with suppress(EOFError, pickle.UnpicklingError):
                while (message := _next_message(worker, seconds)) is not None:
                    if isinstance(message, str):
                        raise _explained(message, _PACKAGES[options["kind"]])
                    yield message
                return
            status = worker.wait()
        finally:
            worker.kill()
    if status == 1:
        raise InputError(
            "pyreadstat, which reads such files, did not start. Run: pip install --upgrade pyreadstat"
        )
    raise _explained("MemoryError" if status == _KILLED else "crash", _PACKAGES[options["kind"]])


def _next_message(worker: "subprocess.Popen[bytes]", seconds: float) -> Any:
    """Only the wait is timed, and not what the caller does between messages."""
    hung = threading.Event()

    def give_up() -> None:
        hung.set()
        worker.kill()

    assert worker.stdout is not None
    timer = threading.Timer(seconds, give_up)
    timer.start()
    try:
        return pickle.load(worker.stdout)
    except (EOFError, pickle.UnpicklingError):
        if not hung.is_set():
            raise
        raise InputError(
            f"pyreadstat gave no answer in {seconds:,.0f} seconds, so the file is probably damaged. "
            "Copy or write it again."
        ) from None
    finally:
        timer.cancel()


def _explained(failure: str, package: str) -> InputError:
    if failure.startswith("MemoryError"):
        return InputError(
            f"This {package} file is damaged, or too large for the memory. Keep fewer rows or columns."
        )
    if re.search("Unicode|encoding|character set", failure):
        return InputError(
            f"This {package} file is damaged, or its text is not in the encoding that it declares. "
            "Give --encoding, such as cp1252, or write it again."
        )
    return damaged(package)


def _check(stream: IO[bytes], kind: str, about: _Metadata, packed: int, *, whole: bool) -> None:
    # Mapped, because a seek would also move the worker's place in the file.
    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if kind == "xpt" and data.find(_XPT_HEADER + b"MEMB", data.find(_XPT_HEADER + b"OBS")) > 0:
            raise InputError("This SAS transport file holds several tables. Export the one that you want.")
        if not about.names or not all(about.names) or _is_cut(data, kind, about):
            raise damaged(_PACKAGES[kind])
    check_columns(len(about.names))
    if about.rows:
        check_unpacked(about.rows * about.row_bytes, packed)
        if whole:
            check_room(about.rows * len(about.names))


def _is_cut(data: mmap.mmap, kind: str, about: _Metadata) -> bool:
    """Whether a file lacks its proper end. pyreadstat would give the rows, or the labels, that are left."""
    if kind == "xpt":  # Rows follow the last header, and blanks fill the last line.
        spare = (len(data) - data.find(_XPT_HEADER + b"OBS") - _XPT_LINE) % about.row_bytes
        return len(data) % _XPT_LINE != 0 or bool(data[len(data) - spare :].strip(b" \0"))
    if kind == "por":
        return not data[-100:].rstrip(b"\r\n\x1a ").endswith(b"Z")
    if kind == "dta" and data[:1] == b"<" and b"</stata_dta>" not in data[-100:]:
        return True
    return kind == "dta" and (about.rows or 0) * len(about.names) > len(data)  # Stata does not compress
