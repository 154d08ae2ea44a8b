"""A large, clean text file in one pass.

From version 3.1, pandas parses numbers exactly, and in less time than it takes just to split them out as
text. It also pads short rows and drops leading zeros without a word, so its result is used only where the
bytes show that the stages would give the same. Columns of text still go through the stages.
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
from tenfold.data.read.cells import Cells, Grid, trim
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
    path, given = getattr(stream, "name", None), request.overrides
    usual = request.schema is None and request.jobs == -1 and not given.text and given.decimal is None
    plain = grid.encoding == "utf-8" and grid.separator in (",", ";", "\t", "|")
    if not (_EXACT and usual and plain and isinstance(path, str) and size_of(stream) >= SMALLEST):
        return None
    if (
        header.start != 2
        or not {"", "Unnamed: 0"}.isdisjoint(header.written)
        or any(len(row.cells) != len(header.written) for row in grid.head)
    ):
        return None
    if (
        not all(row.cells[-1] for row in grid.head)
        or (lines := _count_lines(stream, str(grid.separator))) is None
    ):
        return None
    frame = _parse(path, grid)
    # A short row, an empty one or a note would show as a gap in the last column.
    if frame is None or frame.shape != (lines - 1, len(header.written)) or frame.iloc[:, -1].hasnans:
        return None
    head, texts, numbers = Cells.of(grid.head[1:], len(header.written)).table, [], {}
    for position, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.StringDtype):
            texts.append(pa.table({"text": column})["text"].fill_null(""))
            if (
                is_totals_label(trim(texts[-1][-1].as_py()))
                or pc.max(pc.binary_length(texts[-1])).as_py() > MAX_CELL
            ):
                return None
        elif column.dtype in (np.int64, bool) or (
            column.dtype == float and _shows_point(head.column(position))
        ):
            texts.append(pa.nulls(len(frame)))
            numbers[position] = column.to_numpy()
            numbers[position].flags.writeable = True  # the frame is ours alone
        else:
            return None
    # With no column of numbers, nothing would have shown a repeat of the header.
    return (pa.table(texts, head.column_names), numbers) if numbers else None


def _parse(path: str, grid: Grid) -> pd.DataFrame | None:
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            return pd.read_csv(
                os.path.abspath(path),
                sep=grid.separator,
                compression=None,
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
            )
        except (ValueError, OverflowError):
            return None


def _shows_point(head: Any) -> bool:
    """Whether a column's first cells prove that its point is a decimal mark."""
    parsed = plain_numbers(pc.if_else(pc.equal(head, ""), None, head))
    return parsed is not None and list(parsed.readings) == ["."]


def _count_lines(stream: IO[bytes], separator: str) -> int | None:
    """The number of lines, or None if there is a NUL, or a field that starts like 007."""
    stream.seek(0)
    lines, buffer = 0, bytearray(b"\n" * (2 + (1 << 17)))  # the first two are the last of the chunk before
    while size := stream.readinto(memoryview(buffer)[2:]):  # type: ignore[attr-defined]
        data = np.frombuffer(buffer, np.uint8, size + 2)
        before, first, second = data[:-2], data[1:-1], data[2:]
        padded = (before <= ord('"')) | (before == ord(separator))
        padded &= first == ord("0")
        padded &= second - np.uint8(ord("0")) < 10
        if padded.any() or buffer.find(0, 0, size + 2) >= 0:
            return None
        lines += int(np.count_nonzero(second == ord("\n")))
        data[:2] = data[-2:]
    return lines + (buffer[1] != ord("\n"))
