"""A large, clean text file in one pass.

From version 3.1, pandas parses numbers exactly, and in less time than it takes just to split them out as
text. It also pads short rows and drops leading zeros without a word, so its result is used only where the
bytes show that the stages would give the same. Every column but those of plain numbers still goes through the stages.
"""

import os
import warnings
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tenfold.arrays import Array
from tenfold.data.read.body import is_totals_label
from tenfold.data.read.cells import Cells, Grid, look_of, trim, trim_all
from tenfold.data.read.header import Header
from tenfold.data.read.limits import MAX_CELL
from tenfold.data.read.numbers import plain_numbers
from tenfold.data.read.settings import Request
from tenfold.data.read.source import size_of

SMALLEST = 20_000_000  # bytes
_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)


def read_clean(
    stream: IO[bytes], grid: Grid, header: Header, request: Request
) -> tuple[Any, dict[int, Array]] | None:
    """A row for each line from the second: the text columns, and by position the numbers. Or None, if in doubt."""
    if not (_EXACT and _is_usual(stream, grid, request) and _starts_clean(grid, header)):
        return None
    head = Cells.of(grid.head[1:], len(header.written)).table
    types = [_number_type(cells) for cells in head.columns]
    # With no column of numbers, nothing would show a repeat of the header.
    if not any(types) or (lines := _count_lines(stream, str(grid.separator))) is None:
        return None
    # pandas is slow to read text when it is told to, so it is told only where it might find numbers.
    doubtful = [at for at, cells in enumerate(head.columns) if types[at] is None and not _is_worded(cells)]
    frame = _parse(stream.name, grid, doubtful)
    # A short row, an empty one or a note would show as a gap in the last column.
    if frame is None or frame.shape != (lines - 1, len(types)) or frame.iloc[:, -1].hasnans:
        return None
    texts, numbers = [], {}
    for position, (_, column) in enumerate(frame.items()):
        if types[position] is None and isinstance(column.dtype, pd.StringDtype):
            texts.append(pa.table({"text": column})["text"].fill_null(""))
            if not _is_data(texts[-1], last=position == len(types) - 1):
                return None
        elif column.dtype == (types[position] or bool):
            texts.append(pa.nulls(len(frame)))
            numbers[position] = column.to_numpy()
            numbers[position].flags.writeable = True  # the frame is ours alone
        else:
            return None
    return pa.table(texts, head.column_names), numbers


def _is_usual(stream: IO[bytes], grid: Grid, request: Request) -> bool:
    given = request.overrides
    usual = request.schema is None and request.jobs == -1 and not given.text and given.decimal is None
    plain = grid.encoding == "utf-8" and grid.separator in (",", ";", "\t", "|")
    return usual and plain and isinstance(getattr(stream, "name", None), str) and size_of(stream) >= SMALLEST


def _starts_clean(grid: Grid, header: Header) -> bool:
    named = header.start == 2 and {"", "Unnamed: 0"}.isdisjoint(header.written)
    return named and all(len(row.cells) == len(header.written) and row.cells[-1] for row in grid.head)


def _number_type(head: Any) -> type | None:
    """The type in which pandas may parse a column: its first cells are all whole, or prove a decimal point."""
    parsed = plain_numbers(pc.if_else(pc.equal(head, ""), None, head))
    if parsed is None:
        return None
    if list(parsed.readings) == ["."]:
        return np.float64
    return np.int64 if None in parsed.readings and parsed.readings[None].dtype == np.int64 else None


def _is_worded(head: Any) -> bool:
    looks = {look_of(trim(cell)) for cell in pc.unique(head).to_pylist()}
    return "number" not in looks and looks != {"gap"}


def _parse(path: str, grid: Grid, text: list[int]) -> pd.DataFrame | None:
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            return pd.read_csv(
                os.path.abspath(path),
                sep=grid.separator,
                compression=None,
                dtype=dict.fromkeys(text, "str") or None,
                keep_default_na=False,
                na_values=[""],
            )
        except (ValueError, OverflowError):
            return None


def _is_data(cells: Any, *, last: bool) -> bool:
    """Whether a column of text shows no row of totals, no overlong cell and, if it is the `last`, no gap."""
    if is_totals_label(trim(cells[-1].as_py())) or pc.max(pc.binary_length(cells)).as_py() > MAX_CELL:
        return False
    return not last or pc.min(pc.binary_length(trim_all(cells))).as_py() > 0


def _count_lines(stream: IO[bytes], separator: str) -> int | None:
    """The number of lines, or None if there is a NUL, or a field that starts like 007 or with a space and a quote.

    pandas reads the last as the stages do only with `skipinitialspace`, which makes it half as slow again.
    """
    stream.seek(0)
    lines, buffer = 0, bytearray(b"\n" * (2 + (1 << 17)))  # the first two are the last of the chunk before
    while size := stream.readinto(memoryview(buffer)[2:]):  # type: ignore[attr-defined]
        data = np.frombuffer(buffer, np.uint8, size + 2)
        before, first, second = data[:-2], data[1:-1], data[2:]
        odd = second - np.uint8(ord("0")) < 10
        odd &= first == ord("0")
        if buffer.find(b'"', 0, size + 2) >= 0:
            odd |= (first == ord(" ")) & (second == ord('"'))
        starts = before <= ord(",")  # a line end, a tab, a space, a quote or a comma
        odd &= starts if separator <= "," else starts | (before == ord(separator))
        if odd.any() or buffer.find(0, 0, size + 2) >= 0:
            return None
        lines += int(np.count_nonzero(second == ord("\n")))
        data[:2] = data[-2:]
    return lines + (buffer[1] != ord("\n"))
