"""CSV that is safe to open in a spreadsheet."""

import re
from typing import IO

import pandas as pd

# What a spreadsheet would evaluate: text that starts like a formula, and is not just a number or a sign.
_FORMULA = re.compile(r"(?![+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?\Z)(\s*[=+@-]|[\t\r])")


def write_csv(frame: pd.DataFrame, stream: IO[str], *, header: bool = True) -> None:
    """Write CSV in which no cell is a formula: such text gets the apostrophe that marks plain text."""

    def plain(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        column = frame.iloc[:, position]
        if dtype.kind not in "biufM" and any(plain(cell) is not cell for cell in column.unique()):
            safe.isetitem(position, pd.Series([plain(cell) for cell in column], frame.index, object))
    safe.rename(columns=plain).to_csv(stream, index=False, header=header, lineterminator="\n")
