"""One sheet of a workbook as a grid of cells."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tenfold.data.read.cells import HEAD_ROWS, Cells, Grid, Row, tidy
from tenfold.data.read.limits import MAX_SHEET_CELLS, check_unpacked
from tenfold.data.read.settings import Request
from tenfold.data.read.source import peek, size_of
from tenfold.errors import InputError, quote, quote_all, suggestion
from tenfold.findings import notify

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')


def open_workbook(stream: IO[bytes], request: Request) -> Grid:
    try:
        if peek(stream, 2) == b"PK":
            _check_sizes(stream)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        name = _choose_sheet(book, request)
        sheet = book.get_sheet_by_name(name)
        values, top = sheet.to_python(), (sheet.start or (0, 0))[0]
    except (InputError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException:  # a damaged file can raise anything, even Rust's panic, which is no Exception
        raise InputError(
            "This is not a workbook that can be opened: it is damaged, cut short, protected by a password, or "
            "another kind of archive. Save the table again as .xlsx or CSV."
        ) from None
    write = partial(_as_text, decimal=request.overrides.decimal or ".")
    rows = [Row(line, list(map(write, row))) for line, row in enumerate(values, top + 1)]

    def blocks(line: int, width: int) -> Iterator[Cells]:
        yield Cells.of([row for row in rows if row.line >= line], width)

    start = request.overrides.header or 1
    return Grid([row for row in rows if row.line >= start][:HEAD_ROWS], blocks, sheet=name)


def _check_sizes(stream: IO[bytes]) -> None:
    """calamine allocates the whole rectangle around a sheet's cells, and ends the process if it cannot."""
    packed = size_of(stream)
    with zipfile.ZipFile(stream) as archive:
        check_unpacked(sum(entry.file_size for entry in archive.infolist()), packed)
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                columns, height = {b"A"}, 0
                for cell in _FILLED_CELL.finditer(archive.read(name)):
                    columns.add(cell[1])
                    height = max(height, int(cell[2]))
                last = max(columns, key=lambda letters: (len(letters), letters))
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
                if width * height > MAX_SHEET_CELLS:
                    raise InputError(
                        f"A sheet reaches cell {last.decode()}{height}, and the limit is {MAX_SHEET_CELLS:,} "
                        "cells. Delete stray cells far from the table, or save it as CSV."
                    )


def _choose_sheet(book: Any, request: Request) -> str:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names: list[str] = [sheet.name for sheet in sheets]
    if request.overrides.sheet is not None:
        return _named_sheet(request.overrides.sheet, names)
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or names
    if len(visible) == 1:
        return visible[0]
    shapes = {name: ((sheet := book.get_sheet_by_name(name)).height, sheet.width) for name in visible}
    filled = [name for name in visible if shapes[name][0]] or visible[:1]
    tables = [name for name in filled if min(shapes[name]) > 1] or filled  # a cover sheet has one column
    chosen = str(request.habits.sheet if request.habits.sheet in filled else tables[0])
    if others := [name for name in filled if name != chosen]:
        notify("sheet", f"Read the sheet {quote(chosen)}, and not {quote_all(others)}. Choose with --sheet.")
    return chosen


def _named_sheet(wanted: str | int, names: list[str]) -> str:
    alike = [name for name in names if tidy(name).casefold() == tidy(str(wanted)).casefold()]
    if alike:
        return str(wanted) if wanted in alike else alike[0]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(
        f"There is no sheet {quote(wanted)}. {suggestion(wanted, names)} A number counts sheets from 1."
    )


def _as_text(value: Any, decimal: str) -> str:
    """A cell in a spelling that reads back exactly, so that typed and stored numbers take one route."""
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) < 2**53
        return str(int(value)) if is_whole else repr(value).replace(".", decimal)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(value)
