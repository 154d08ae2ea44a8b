"""Cells as text: the form that text files and workbooks share, and the spellings of a gap."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tenfold.arrays import Array, Indices, Mask
from tenfold.data.read.stored import Stored

Strings = Any  # an Arrow array of text, in one chunk or several

HEAD_ROWS = 200  # from which a file's layout is judged
SPACES = " \t\n\r\0\x1a\xa0\u2002\u2003\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"

_ERRORS = (
    "#N/A #NA #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR! #NV #WERT! #BEZUG! #ZAHL! "
    "#VALEUR! #¡VALOR! #¡DIV/0! #N/D #Н/Д #ЗНАЧ! #ДЕЛ/0! Err:502"
)
# Among text, only these are gaps, and in just this letter case: "None", "Na" and "-" may be levels.
TEXT_GAPS = frozenset(["", *f"NA N/A n/a NaN nan NULL null <NA> NaT \\N ? {_ERRORS}".split()])
# Among numbers, dates and booleans, in any letter case.
_OTHER_GAPS = (
    "none nil missing unknown undefined (null) (blank) n.a. n.a n.d. n/d k.a. -nan "
    "- -- --- – — − . .. ... … ??"
)
GAPS = frozenset([*(gap.lower() for gap in TEXT_GAPS), *_OTHER_GAPS.split(), "not available", "no data"])


class Row(NamedTuple):
    """One record, and the line of the file that it starts on."""

    line: int
    cells: list[str]

    def trimmed(self) -> "Row":
        return Row(self.line, [trim(cell) for cell in self.cells])


@dataclass(frozen=True)
class Cells:
    """Rows as columns of text. `ragged` has, by line, the rows that had another number of fields.

    A sheet's `stored` has the values of its typed cells, under the names of the table's columns. It
    covers the whole sheet and is indexed by line, so that it needs no change when rows are left out.
    """

    table: Any
    lines: Indices
    ragged: dict[int, list[str]] = field(default_factory=dict)
    stored: dict[str, Stored] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Sequence[Row], width: int) -> "Cells":
        columns = list(zip_longest(*(row.cells[:width] for row in rows), fillvalue=""))
        columns += [("",) * len(rows)] * (width - len(columns))
        table = pa.table([pa.array(column, pa.string()) for column in columns], names=field_names(width))
        uneven = (row for row in rows if len(row.cells) != width)
        ragged = {row.line: row.cells for row in uneven if any(map(trim, row.cells))}
        return cls(table, np.array([row.line for row in rows], dtype=np.int64), ragged)

    @classmethod
    def join(cls, parts: Sequence["Cells"]) -> "Cells":
        table = pa.concat_tables([part.table for part in parts])
        ragged = {line: cells for part in parts for line, cells in part.ragged.items()}
        stored = next((part.stored for part in parts if part.stored), {})
        return cls(table, np.concatenate([part.lines for part in parts]), ragged, stored)

    def __len__(self) -> int:
        return len(self.lines)

    def rows(self) -> list[Row]:
        columns = [column.to_pylist() for column in self.table.columns]
        return [Row(line, cells) for line, *cells in zip(self.lines.tolist(), *columns, strict=True)]

    def in_order(self) -> "Cells":
        order = np.argsort(self.lines)
        return replace(self, table=self.table.take(order), lines=self.lines[order])

    def select(self, positions: Sequence[int]) -> "Cells":
        return replace(self, table=self.table.select(positions), ragged={})

    def stored_at(self, position: int) -> Stored | None:
        """A column's typed cells, row for row, or None outside a sheet."""
        return self.stored[self.table.field(position).name].take(self.lines) if self.stored else None

    def between(self, start: int, stop: int) -> "Cells":
        return self._with(self.table.slice(start, stop - start), self.lines[start:stop])

    def without(self, rows: Indices) -> "Cells":
        if len(rows) == 0:
            return self
        keep = np.ones(len(self), dtype=bool)
        keep[rows] = False
        return self._with(self.table.filter(keep), self.lines[keep])

    def _with(self, table: Any, lines: Indices) -> "Cells":
        kept = set(lines.tolist()) if self.ragged else set()
        return Cells(
            table, lines, {line: row for line, row in self.ragged.items() if line in kept}, self.stored
        )

    def rows_equal_to(self, cells: Sequence[str]) -> Indices:
        """The rows that have these cells, spaces aside. Each column looks only at the rows still in question."""
        rows = np.arange(len(self))
        for position, cell in enumerate(cells):
            column = self.table.column(position)
            rows = rows[flags(pc.equal(trim_all(column.take(rows) if position else column), cell))]
            if len(rows) == 0:
                break
        return rows


@dataclass(frozen=True)
class Grid:
    """A file's first rows, from which its layout is judged, and a way to go through all of it.

    `blocks` takes the first line and the number of columns. `separator` is None for a workbook.
    """

    head: list[Row]
    blocks: Callable[[int, int], Iterator[Cells]]
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def unit(self) -> str:
        """What its users call a line."""
        return "line" if self.sheet is None else "row"


def field_names(width: int) -> list[str]:
    return [str(position) for position in range(width)]


def trim(cell: str) -> str:
    return cell.strip(SPACES)


def trim_all(cells: Strings) -> Strings:
    return pc.utf8_trim(cells, SPACES)


def tidy(cell: str) -> str:
    """Text in its composed Unicode form, with ordinary spaces."""
    return unicodedata.normalize("NFC", trim(cell)).replace("\xa0", " ")


def flags(booleans: Any) -> Mask:
    """Arrow's booleans as NumPy's. A null is false."""
    return to_numpy(booleans.fill_null(False) if booleans.null_count else booleans)


def to_numpy(values: Any) -> Array:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def matches(cells: Strings, pattern: str) -> Mask:
    return flags(pc.match_substring_regex(cells, pattern))


def extract(cells: Strings, pattern: str) -> Any:
    """Each cell's named groups. Compiling the letters of every script is slow, so ASCII cells do without."""
    plain = pc.all(pc.string_is_ascii(cells)).as_py() is not False
    return pc.extract_regex(cells, pattern.replace(r"\pL", "[A-Za-z]") if plain else pattern)


def map_foreign(cells: Strings, change: Callable[[str], str]) -> Strings:
    """Change the cells that are not ASCII. They are usually few, so Python is quick enough."""
    foreign = pc.invert(pc.string_is_ascii(cells))
    if not pc.any(foreign).as_py():
        return cells
    changed = pa.array([change(cell) for cell in cells.filter(foreign).to_pylist()], cells.type)
    return pc.replace_with_mask(cells, foreign, changed)


_DATE = re.compile(r"(\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}|\d{1,2}[-. ]+[^\W\d]{3,9}[-., ]+\d{2,4}).{0,24}")
_NUMBER = re.compile(
    r"[-+−(]{0,2}[$€£¥]? ?-?[.,]?\d([\d.,']|\s\d{3})*([eE][-+]?\d+)?[-)]?( ?[%$€£¥]| [^\W\d]{1,3})?|-?[Ii]nf"
)


def look_of(cell: str) -> str:
    """A quick judgement of one trimmed cell, for finding the layout: "gap", "date", "number" or "word"."""
    if cell.lower() in GAPS:
        return "gap"
    if len(cell) > 60:
        return "word"
    return "date" if _DATE.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "word"
