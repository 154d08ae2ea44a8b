"""One sheet of a workbook as a grid of cells."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tenfold.data.read.cells import HEAD_ROWS, Cells, Grid, Row, field_names, tidy
from tenfold.data.read.formulas import unsaved_formulas
from tenfold.data.read.limits import MAX_SHEET_CELLS, check_unpacked
from tenfold.data.read.settings import Request
from tenfold.data.read.source import peek, size_of
from tenfold.data.read.stored import UNSAVED, Stored, spell
from tenfold.errors import InputError, plural, quote, quote_all, suggestion
from tenfold.findings import notify

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')


Place = tuple[int, int]  # a row and a column, counted from 0


@dataclass(frozen=True)
class _Sheet:
    """`values` is the rectangle that the cells fill. `corner` is the place of its top left cell."""

    name: str
    values: list[list[Any]]
    corner: Place
    merged: list[tuple[Place, Place]]

    def rows_from(self, line: int, most: int | None = None) -> list[Row]:
        top = self.corner[0] + 1
        first = max(line - top, 0)
        rows = self.values[first:][:most]
        return [Row(number, list(map(spell, row))) for number, row in enumerate(rows, top + first)]

    def blocks(self, line: int, width: int) -> Iterator[Cells]:
        self._fill_merged(line)
        above = [""] * (self.corner[0] + 1)  # so that a cell's position in its column is its line
        columns = (Stored.of([*above, *column]) for column in zip(*self.values, strict=True))
        stored = dict(zip(field_names(width), columns, strict=False))
        yield replace(Cells.of(self.rows_from(line), width), stored=stored)

    def mark_unsaved(self, formulas: list[tuple[str, int]]) -> None:
        """A formula without a value is an error only in a column that is used, so here it gets a warning."""
        for letters, line in formulas:
            row, column = line - 1 - self.corner[0], _column_number(letters.encode()) - 1 - self.corner[1]
            if self._has(row, column):
                self.values[row][column] = UNSAVED
        if formulas:
            letters, line = formulas[0]
            notify(
                "formulas",
                f"The sheet has {plural(len(formulas), 'formula')} with no saved value, from {letters}{line} on. "
                "To calculate them, open the workbook in a spreadsheet and save it again.",
            )

    def _fill_merged(self, line: int) -> None:
        """A cell that is merged down a column stands for each of its rows. Those above `line` are the header's."""
        for (first, left), (last, _) in self.merged:
            top, column = first - self.corner[0], left - self.corner[1]
            if first + 1 < line or not self._has(top, column) or self.values[top][column] == "":
                continue
            for row in range(top + 1, top + 1 + last - first):
                if not self._has(row, column) or self.values[row][column] != "":
                    break
                self.values[row][column] = self.values[top][column]

    def _has(self, row: int, column: int) -> bool:
        return 0 <= row < len(self.values) and 0 <= column < len(self.values[row])


def open_workbook(stream: IO[bytes], request: Request) -> Grid:
    try:
        sheet = _read_sheet(stream, request)
    except (InputError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException:  # a damaged file can raise anything, even Rust's panic, which is no Exception
        raise InputError(
            "This is not a workbook that can be opened: it is damaged, cut short, protected by a password, or "
            "written in an unusual way. If a spreadsheet can open it, open it there and save it again as .xlsx "
            "or CSV."
        ) from None
    return Grid(sheet.rows_from(request.overrides.header or 1, HEAD_ROWS), sheet.blocks, sheet=sheet.name)


def _read_sheet(stream: IO[bytes], request: Request) -> _Sheet:
    is_zip = peek(stream, 2) == b"PK"
    if is_zip:
        _check_sizes(stream)
    stream.seek(0)
    book = CalamineWorkbook.from_filelike(stream)
    name = _choose_sheet(book, request)
    found = book.get_sheet_by_name(name)
    sheet = _Sheet(name, found.to_python(), found.start or (0, 0), found.merged_cell_ranges or [])
    if is_zip:
        with zipfile.ZipFile(stream) as archive:
            sheet.mark_unsaved(unsaved_formulas(archive, name))
    return sheet


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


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
                if _column_number(last) * height > MAX_SHEET_CELLS:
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
