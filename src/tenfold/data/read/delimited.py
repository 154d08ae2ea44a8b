"""A text file as a grid of cells, read in pieces so that memory does not grow with the file."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import IO

import numpy as np
import pyarrow.compute as pc

from tenfold.data.read.cells import HEAD_ROWS, Cells, Grid, to_numpy, trim
from tenfold.data.read.dialect import declared_separator, find_separator
from tenfold.data.read.encoding import decoded, find_encoding
from tenfold.data.read.fields import UNIT_SEPARATOR, count_lines, split_by_width, split_rows, unfinished_end
from tenfold.data.read.limits import MAX_CELL, MAX_LINE
from tenfold.data.read.settings import SEPARATORS, Request
from tenfold.errors import InputError, quote
from tenfold.findings import notify
from tenfold.runtime.parallel import run_tasks

BLOCK = 8_000_000  # characters
_PIECES = 4  # of a block, which threads split side by side
_HEAD_CHARACTERS = 1_000_000
_OTHER_FORMATS = re.compile(r'\s*(\[\s*[{\[]|\{\s*"|<(\?xml|!doctype|html|table)|%PDF)', re.IGNORECASE)


def open_text(stream: IO[bytes], request: Request) -> Grid:
    given = request.overrides
    encoding = given.encoding or find_encoding(stream, request)
    first_line = given.header or 1
    with decoded(stream, encoding) as text:
        sample = _head(islice(_lines(text), first_line - 1, None))
    if _OTHER_FORMATS.match("".join(sample[:2])):
        raise InputError(
            "This is JSON, XML, HTML or PDF, and not a table. Save it as CSV, Parquet, a workbook, or JSON Lines, "
            "which has one object in each line."
        )
    declared = declared_separator(sample[0]) if sample else None
    found = given.separator or declared or find_separator(sample, request.names)
    if found not in (None, ",", given.separator):
        name = SEPARATORS.get(found, quote(found))
        notify("separator", f"Fields are separated by {name}s. If not, give --separator.", quiet=True)
    separator = found or _absent_from(sample)
    with decoded(stream, encoding) as text:
        pieces = _pieces(text, separator, first_line + (declared is not None), sum(map(len, sample)))
        rows = (row for line, piece in pieces for row in split_rows(piece, separator, line))
        head = list(islice(rows, len(sample)))
    return Grid(head, partial(_blocks, stream, encoding, separator, request.threads), separator, encoding)


def _absent_from(lines: list[str]) -> str:
    """A separator that leaves a single column whole."""
    return UNIT_SEPARATOR if any("," in line for line in lines) else ","


def _lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise InputError(
                f"A line is over the limit of {MAX_LINE:,} characters. Check that this is a table."
            )
        yield line if line.endswith("\n") else line + "\n"


def _head(lines: Iterable[str]) -> list[str]:
    head, size, filled = [], 0, 0
    for line in islice(lines, 100 * HEAD_ROWS):
        head.append(line)
        size, filled = size + len(line), filled + bool(trim(line))
        if filled == 1 and line.startswith("#"):  # comments above a table may be many
            filled = 0
        if filled == HEAD_ROWS or size > _HEAD_CHARACTERS * (1 if filled > 10 else 10):
            break
    return head


def _pieces(text: IO[str], separator: str, line: int, size: int) -> Iterator[tuple[int, str]]:
    """The text from `line` on, in whole records of about `size` characters, each piece with its first line."""
    lines, unfinished = _lines(text), ""
    for _ in islice(lines, line - 1):
        pass
    while len(unfinished) < MAX_LINE and (more := text.read(size + len(unfinished))):
        piece = unfinished + more + next(lines, "" if more.endswith("\n") else "\n")
        unfinished = unfinished_end(piece, separator)
        if finished := piece[: len(piece) - len(unfinished)]:
            yield line, finished
            line += count_lines(finished)
    if unfinished:
        raise InputError(
            f"A quote that opens on line {line} is never closed. Close or remove it, and check that the file "
            "is not cut short."
        )


def _blocks(
    stream: IO[bytes], encoding: str, separator: str, threads: int, line: int, width: int
) -> Iterator[Cells]:
    size = BLOCK // _PIECES * min(1 + width // 250, 16)  # each column of each piece has a fixed cost
    with decoded(stream, encoding) as text:
        pieces = _pieces(text, separator, line, size)
        while block := list(islice(pieces, _PIECES)):
            yield Cells.join(run_tasks(lambda piece: _cells(*piece, separator, width), block, threads))


def _cells(line: int, piece: str, separator: str, width: int) -> Cells:
    """A piece's rows, cut or padded to `width`. A line of spaces is no row, unless there is one column."""
    regular, *others = parts = split_by_width(piece, separator, width, line)
    for part in parts:
        _check_lengths(part)
    ragged = [row for part in others for row in part.rows() if len(row.cells) > 1 or trim(row.cells[0])]
    return Cells.join([regular, Cells.of(ragged, width)]).in_order() if ragged else regular


def _check_lengths(cells: Cells) -> None:
    for column in cells.table.columns:
        if column.nbytes > MAX_CELL and (long := to_numpy(pc.utf8_length(column)) > MAX_CELL).any():
            raise InputError(
                f"A cell on line {cells.lines[np.argmax(long)]} is over the limit of {MAX_CELL:,} characters. "
                "Shorten it, or close its quote."
            )
