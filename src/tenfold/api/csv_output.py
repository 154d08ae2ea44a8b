"""CSV that is safe to open in a spreadsheet, or to show in a terminal."""

import re
from typing import IO

import pandas as pd

from tenfold.errors import printable

# Each character can match in one way only, so the time is linear in the length of a cell.
_NUMBER_OR_SIGN = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?)?")
# East Asian spreadsheets also take the full-width signs.
_FORMULA_START = re.compile(r"\s*[=+@＝＋＠－-]|[\t\r]")
_CELLS_AT_ONCE = 1_000_000


def write_csv(frame: pd.DataFrame, stream: IO[str], *, header: bool = True) -> None:
    """Write CSV in which no cell is a formula: such text gets the apostrophe that marks plain text.

    On a terminal, control characters are spelled out too.
    """
    terminal = stream.isatty()

    def plain(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        if _FORMULA_START.match(cell) and not _NUMBER_OR_SIGN.fullmatch(cell):
            cell = f"'{cell}"
        return printable(cell) if terminal else cell

    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        column = frame.iloc[:, position]
        if dtype.kind not in "biufM" and any(plain(cell) is not cell for cell in set(column.tolist())):
            safe.isetitem(position, pd.Series([plain(cell) for cell in column], frame.index, object))
    safe = safe.rename(columns=plain)
    rows = max(1, _CELLS_AT_ONCE // safe.shape[1])
    for start in range(0, max(len(safe), 1), rows):
        stream.write(_as_text(safe.iloc[start : start + rows], header and start == 0))


def _as_text(frame: pd.DataFrame, header: bool) -> str:
    """CSV whose lines end in a line feed, with quotes around every cell that holds any kind of line end.

    Some versions of Python quote a carriage return only if it is part of the line terminator.
    """
    pieces = frame.to_csv(index=False, header=header, lineterminator="\r\n").split('"')
    pieces[::2] = [outside_quotes.replace("\r\n", "\n") for outside_quotes in pieces[::2]]
    return '"'.join(pieces)
