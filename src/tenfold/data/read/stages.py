"""The stages in order: bytes, encoding, separator, header, rows, names, types."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tenfold.data.read.body import data_rows
from tenfold.data.read.cells import Cells, Grid, tidy
from tenfold.data.read.delimited import open_text
from tenfold.data.read.frames import Batch, FrameBuilder, spare_columns
from tenfold.data.read.guesses import note_guesses
from tenfold.data.read.header import Header, find_header
from tenfold.data.read.limits import check_room
from tenfold.data.read.naming import name_columns
from tenfold.data.read.settings import Habits, Request
from tenfold.data.read.source import (
    Format,
    as_folder,
    format_of,
    is_decoded,
    open_bytes,
    size_of,
    source_name,
)
from tenfold.data.read.typed import TypedFile
from tenfold.errors import InputError, printable


@dataclass(frozen=True)
class _File:
    """A file ready to be typed. A `typed` one stores its own types. `unit` is what its users call a line."""

    header: Header
    blocks: Iterator[Cells]
    habits: Habits
    unit: str
    typed: bool = False
    untyped: tuple[str, ...] = ()


def read_frame(source: Any, request: Request) -> tuple[pd.DataFrame, Habits]:
    """The whole table, and how it was written."""
    try:
        return _read_frame(source, request)
    finally:
        # Arrow would otherwise keep the memory of the cells' text, which NumPy cannot use.
        pa.default_memory_pool().release_unused()


def _read_frame(source: Any, request: Request) -> tuple[pd.DataFrame, Habits]:
    if is_decoded(source):
        request = replace(request, overrides=replace(request.overrides, encoding=None))
    with _opened(source, request, whole=True) as file:
        names = every = name_columns(file.header, request)
        cells = Cells.join(list(_not_empty(file)))
        if request.schema is None and not file.typed:
            spare = set(spare_columns(cells.table, file.header.written, names, headerless=file.header.absent))
            kept = [position for position in range(len(names)) if position not in spare]
            cells, names = cells.select(kept), [names[at] for at in kept]
        builder = FrameBuilder(names, request, file.habits.separator, typed=file.typed, untyped=file.untyped)
        frame = builder.batch(cells, file.unit).frame
    builder.notes.report()
    found = builder.conventions
    if request.schema is None:
        gaps = {name: sorted(spellings) for name, spellings in builder.notes.spellings.items()}
        separator = file.habits.separator if len(names) > 1 else None
        note_guesses(frame, units=builder.units, gaps=gaps, marks=found.assumed, separator=separator)
    if file.habits.labels:
        frame.attrs["labels"] = dict(file.habits.labels)
    return frame, replace(
        file.habits,
        columns=tuple(every),
        headerless=file.header.absent,
        decimal=found.decimal,
        day_first=found.day_first,
        gaps=request.gaps,
        units=builder.units,
    )


def read_batches(source: Any, request: Request) -> Iterator[Batch]:
    """The table under a model's schema, in batches of bounded size. Findings come after the last."""
    with _opened(source, request, whole=False) as file:
        names = name_columns(file.header, request)
        builder = FrameBuilder(names, request, file.habits.separator, typed=file.typed, untyped=file.untyped)
        for cells in _not_empty(file):
            yield builder.batch(cells, file.unit)
    builder.notes.report()


@contextmanager
def _opened(source: Any, request: Request, *, whole: bool) -> Iterator[_File]:
    """The source, ready to be typed. Any error on the way gets the source's name."""
    name = printable(source_name(source))
    try:
        if folder := as_folder(source):
            from tenfold.data.read.folder import open_folder  # here, since Parquet is slow to import

            _refuse_sheet(request)
            yield _from_typed(open_folder(folder, whole=whole))
        else:
            with open_bytes(source) as (stream, packed):
                yield _open(stream, packed, request, whole=whole)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {printable(error.strerror or error)}.") from None


def _refuse_sheet(request: Request) -> None:
    if request.overrides.sheet is not None:
        raise InputError("--sheet is for workbooks, and this is not one. Leave it out.")


def _open_typed(stream: IO[bytes], kind: Format, packed: int, request: Request, *, whole: bool) -> TypedFile:
    """Each format's library is imported only when it is needed, so that the command starts quickly."""
    if kind == "parquet":
        from tenfold.data.read.parquet import open_parquet

        return open_parquet(stream, packed, whole=whole)
    if kind == "feather":
        from tenfold.data.read.feather import open_feather

        return open_feather(stream, packed, whole=whole)
    if kind == "jsonl":
        from tenfold.data.read.json_lines import open_json_lines

        return open_json_lines(stream, packed, whole=whole)
    from tenfold.data.read.packages import open_package

    return open_package(stream, kind, packed, request, whole=whole)


def _from_typed(file: TypedFile) -> _File:
    def blocks() -> Iterator[Cells]:
        first = 1
        for table in file.tables:
            yield Cells(table, np.arange(first, first + len(table)))
            first += len(table)

    header, untyped = Header(list(map(tidy, file.names)), 1), tuple(map(tidy, file.untyped))
    return _File(header, blocks(), Habits(labels=file.labels), "row", typed=True, untyped=untyped)


def _open(stream: IO[bytes], packed: int, request: Request, *, whole: bool) -> _File:
    kind = format_of(stream)
    if kind != "workbook":
        _refuse_sheet(request)
    if kind not in ("text", "workbook"):
        return _from_typed(_open_typed(stream, kind, packed, request, whole=whole))
    if kind == "workbook":
        from tenfold.data.read.workbook import open_workbook  # here, since it is slow to import

        grid = open_workbook(stream, request)
    else:
        grid = open_text(stream, request)
    header = find_header(grid, request)
    habits = Habits(sheet=grid.sheet, encoding=grid.encoding, separator=grid.separator)
    if whole and kind != "workbook":
        check_room(_likely_cells(stream, grid))
    return _File(header, data_rows(grid, header, row_for_row=not whole), habits, grid.unit)


def _likely_cells(stream: IO[bytes], grid: Grid) -> float:
    """The cells of a text file, by the length of its first cells or of lines all through it, whichever gives fewer.

    The first rows may be mostly gaps, and a quoted cell may have many lines.
    """
    lengths, size = [len(cell) + 1 for row in grid.head for cell in row.cells], size_of(stream)
    spread = b""
    for start in range(0, size, size // 16 + 1):
        stream.seek(start)
        spread += stream.read(min(1 << 16, size // 16 + 1))
    stream.seek(0)
    lines = size * max(spread.count(b"\n"), spread.count(b"\r")) / max(len(spread), 1)
    return len(lengths) * min(size / max(sum(lengths), 1), lines / max(len(grid.head), 1))


def _not_empty(file: _File) -> Iterator[Cells]:
    filled = filter(len, file.blocks)
    if (first := next(filled, None)) is None:
        if file.typed:
            raise InputError("It has no rows.")
        raise InputError("It has a header but no rows. If that one line is data, give --header none.")
    yield first
    yield from filled
