"""Files to frames. `stages.py` shows the order in which the other modules work."""

import os
from collections.abc import Sequence
from typing import IO, Any

import pandas as pd

from tenfold.data.read.settings import Overrides, Request
from tenfold.data.read.stages import read_frame


def read_table(
    source: str | os.PathLike[str] | IO[Any],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | bool | str | None = None,
    day_first: bool | None = None,
    gaps: str | float | Sequence[str | float] | None = None,
    text: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read a table as people save it: delimited text, a workbook or Parquet, packed with gzip or not.

    Whatever is not given is found from the file. A guess that could be wrong, and any row that is left
    out, raises a `TenfoldWarning`. What the file leaves open is an `InputError` that names the option.

    Parameters
    ----------
    source : path, open file, or "-" for standard input
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 1.
    encoding : str, optional
        Such as "utf-8", "cp1252" or "gb18030".
    separator : str, optional
        One character, or "comma", "semicolon", "tab", "bar", or "space" for any run of spaces and tabs.
    decimal : "." or ",", optional
        The decimal mark. The other one groups thousands.
    header : int, or False or "none", optional
        The line that holds the names, counted from 1. Without one, they are column_1, column_2, ...
    day_first : bool, optional
        Whether 03/04/2024 is in April.
    gaps : one or several strings or numbers, optional
        Further markers of a gap, such as -200. A number matches however it is written.
    text : one or several names, optional
        Columns to read as text, whatever they look like.

    Returns
    -------
    pandas.DataFrame
        Columns of int64, float64, booleans, datetime64 or text.
    """
    overrides = Overrides.of(
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        header=header,
        day_first=day_first,
        gaps=gaps,
        text=text,
    )
    return read_frame(source, Request(overrides))[0]
