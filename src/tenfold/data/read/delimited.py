"""A text file as a grid of cells.

pyarrow splits each block of lines in which every line is one full row. The `csv` module, which is slower
and keeps count of lines, takes the others: those with notes, ragged rows or line breaks in cells.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tenfold.data.read.cells import Cells, Grid, Row, field_names, trim
from tenfold.data.read.dialect import declared_separator, find_separator, split_lines
from tenfold.data.read.encoding import find_encoding, undecodable
from tenfold.data.read.limits import MAX_CELL, MAX_LINE, check_columns
from tenfold.data.read.settings import SEPARATORS, Request
from tenfold.errors import InputError, quote
from tenfold.findings import notify
from tenfold.runtime.parallel import run_tasks

BLOCK = 8_000_000  # characters
_PIECES = 4  # of a block, which threads split side by side
_HEAD_ROWS, _HEAD_CHARACTERS = 200, 1_000_000
_OTHER_FORMATS = re.compile(r'\s*(\[\s*[{\[]|\{\s*"|<(\?xml|!doctype|html|table)|%PDF)', re.IGNORECASE)


def open_text(stream: IO[bytes], request: Request) -> Grid:
    # The limit belongs to the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    given, levels = request.overrides, () if request.schema is None else request.schema.levels
    encoding = given.encoding or find_encoding(
        stream, request.habits.encoding, [*chain(request.names, *levels)]
    )
    above = (given.header or 1) - 1
    with _decoded(stream, encoding) as text:
        lines = _lines(text)
        sample = _head(islice(lines, above, None))
    if sample and _OTHER_FORMATS.match("".join(sample[:2])):
        raise InputError(
            "This is JSON, XML, HTML or PDF, and not a table. Save it as CSV, Parquet or a workbook."
        )
    declared = declared_separator(sample[0]) if sample else None
    found = given.separator or declared or find_separator(sample, request.names)
    if found not in (None, ",", given.separator):
        name = SEPARATORS.get(found, quote(found))
        notify("separator", f"Fields are separated by {name}s. If not, give --separator.", quiet=True)
    separator, above = found or _absent_from(sample), above + (declared is not None)
    with _decoded(stream, encoding) as text:
        rows = _rows(islice(_lines(text), above, None), separator, above + 1)
        head = list(islice(rows, max(len(sample), 1)))
    return Grid(head, partial(_blocks, stream, encoding, separator, request.threads), separator, encoding)


def _absent_from(lines: list[str]) -> str:
    """A separator that leaves a single column whole."""
    return "\x1f" if any("," in line for line in lines) else ","


@contextmanager
def _decoded(stream: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    """The text from its start, without a byte-order mark, and with every line end as a line feed."""
    stream.seek(0)
    text = io.TextIOWrapper(stream, encoding)
    try:
        if text.read(1) != "\ufeff":
            text.seek(0)
        yield text
    except UnicodeError:
        raise undecodable(stream, encoding) from None
    finally:
        if not stream.closed:
            text.detach()


def _lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise InputError(
                f"A line is over the limit of {MAX_LINE:,} characters. Check that this is a table."
            )
        yield line if line.endswith("\n") else line + "\n"


def _head(lines: Iterable[str]) -> list[str]:
    head, size, filled = [], 0, 0
    for line in islice(lines, 100 * _HEAD_ROWS):
        head.append(line)
        size, filled = size + len(line), filled + bool(trim(line))
        if filled == _HEAD_ROWS or size > _HEAD_CHARACTERS * (1 if filled > 10 else 10):
            break
    return head


def _rows(lines: Iterable[str], separator: str, first: int) -> Iterator[Row]:
    record: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            record.append(line)
            yield line

    try:
        for cells in split_lines(recorded(), separator):
            if len(record) > 1 or (cells and cells[-1].endswith("\n")):
                _check_quotes(record, separator, first)
            check_columns(len(cells))
            yield Row(first, cells)
            first += len(record)
            record.clear()
    except csv.Error:
        raise InputError(
            f"A cell on line {first} is over the limit of {MAX_CELL:,} characters. Shorten it, or close its quote."
        ) from None


def _check_quotes(record: list[str], separator: str, line: int) -> None:
    """A cell may run over several lines, but so does a stray quote, which would swallow their rows."""
    padding = re.compile(f'(?<=") +(?={re.escape(separator)}|$)')
    try:
        list(split_lines((padding.sub("", each) for each in record), separator, strict=True))
    except csv.Error:
        raise InputError(
            f"A quote that opens on line {line} is never closed. Close or remove it, and check that the file "
            "is not cut short."
        ) from None


def _blocks(
    stream: IO[bytes], encoding: str, separator: str, threads: int, line: int, width: int
) -> Iterator[Cells]:
    """A blank line is no row, except in a single column, where it is a gap."""
    size = BLOCK // _PIECES * min(1 + width // 250, 16)  # each column of each piece has a fixed cost
    with _decoded(stream, encoding) as text:
        lines = _lines(text)
        for _ in islice(lines, line - 1):
            pass

        def piece() -> str:
            start = text.read(size)
            return start and start + next(lines, "" if start.endswith("\n") else "\n")

        while pieces := list(islice(iter(piece, ""), _PIECES)):
            parts: list[Cells] = []
            for split in run_tasks(
                partial(_split_regular, separator=separator, width=width), pieces, threads
            ):
                if split is None:
                    cells, line = _split_irregular(
                        "".join(pieces[len(parts) :]), lines, separator, line, width
                    )
                    parts.append(cells)
                    break
                cells, n_lines = split
                parts.append(Cells(cells.table, cells.lines + line))
                line += n_lines
            yield Cells.join(parts)


def _split_regular(piece: str, separator: str, width: int) -> tuple[Cells, int] | None:
    """The rows, with their lines counted from 0, and the number of lines; or None if they are not regular."""
    if separator == " " or not separator.isascii():
        return None
    if '"' in piece and (
        piece.startswith(" ") or (' "' in piece and re.search(f'[{re.escape(separator)}\n] +"', piece))
    ):
        return None  # pyarrow takes a quote after a space for text
    data, names = piece.encode(errors="replace"), field_names(width)
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    lengths = np.diff(ends, prepend=-1) - 1
    if lengths.max() > MAX_CELL:
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=b'"' in data, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != len(ends) or "\n" in table.column(width - 1)[-1].as_py():
        return None
    cells = Cells(table, np.arange(len(ends)))
    return cells.without(np.flatnonzero(lengths == 0)) if width > 1 else cells, len(ends)


def _split_irregular(
    block: str, rest: Iterator[str], separator: str, line: int, width: int
) -> tuple[Cells, int]:
    """The block's rows, the last of which may run on into the `rest`, and the line after them."""
    end, taken, rows = line + block.count("\n"), line, []

    def counted() -> Iterator[str]:
        nonlocal taken
        for each in chain(io.StringIO(block), rest):
            taken += 1
            yield each

    for row in _rows(counted(), separator, line):
        if width == 1 or len(row.cells) > 1 or any(map(trim, row.cells)):
            rows.append(row)
        if taken >= end:
            break
    return Cells.of(rows, width), taken
