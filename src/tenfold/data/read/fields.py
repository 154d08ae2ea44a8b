"""Text split into fields, by pyarrow. A record is a line, or several if a quoted cell has line breaks."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tenfold.arrays import Indices
from tenfold.data.read.cells import Cells, Row, field_names, to_numpy
from tenfold.data.read.limits import check_columns

UNIT_SEPARATOR = "\x1f"  # an ASCII character that tables do not hold
_QUOTED = r'"[^"]*(?:""[^"]*)*"'


def split_rows(text: str, separator: str, first_line: int = 1) -> list[Row]:
    """Every record with the fields that it has. This is for the few lines from which a layout is judged."""
    return sorted(row for part in split_by_width(text, separator, 1, first_line) for row in part.rows())


def split_by_width(text: str, separator: str, width: int, first_line: int) -> list[Cells]:
    """The records that have `width` fields, and then those of each other width.

    A blank line is no record, unless `width` is 1. The separator " " stands for any run of spaces and tabs.
    """
    text, separator = _for_pyarrow(text, separator)
    data = text.encode(errors="replace")
    table, others = _parse(data, separator, width)
    n_records = len(table) + sum(map(len, others.values()))
    regular = np.delete(np.arange(n_records), [record for texts in others.values() for record in texts])
    tables = [(table, regular)]
    for other_width, texts in others.items():
        table, _ = _parse("".join(texts.values()).encode(), separator, other_width)
        tables.append((table, np.array(list(texts))))
    starts = np.arange(n_records)
    if '"' in text and count_lines(text) != n_records:
        starts = _start_lines(tables, n_records)
    parts = [Cells(table, first_line + starts[records]) for table, records in tables]
    # pyarrow gives a blank line as a row of empty cells.
    if width > 1 and len(empty := parts[0].rows_equal_to([""] * width)):
        lines = text.split("\n")
        parts[0] = parts[0].without(empty[[not lines[start] for start in starts[regular[empty]]]])
    return parts


def count_lines(text: str) -> int:
    """NumPy counts in a third of the time that `str.count` takes."""
    return int(np.count_nonzero(np.frombuffer(text.encode(errors="replace"), np.uint8) == ord("\n")))


def unfinished_end(text: str, separator: str) -> str:
    """The text from the first record that has an unclosed quote.

    A cell may run over several lines, but so does a stray quote, which would swallow their rows. So such a
    cell counts as closed only if the field ends with its quote. pyarrow does not check this.
    """
    if '"' not in text:
        return ""
    mark = r" \t" if separator == " " else rf"\x{{{ord(separator):x}}}"
    unquoted = rf'[^" {mark}\n][^{mark}\n]*'
    # Within one line, text may follow a closing quote, as in: "Best" of 2020
    quoted_on_one_line = rf'"(?:[^"\n]|"")*"(?:[^"{mark}\n][^{mark}\n]*)?'
    fields = (rf" *(?:{quoted}|{unquoted})?" for quoted in (f"{_QUOTED} *", quoted_on_one_line))
    record = "|".join(rf"(?:{field}[{mark}])*{field}\n" for field in fields)
    whole = pa.scalar(text.encode(errors="replace"), pa.string())
    return str(pc.replace_substring_regex(whole, f"^(?:{record})*", "").as_py())


def _for_pyarrow(text: str, separator: str) -> tuple[str, str]:
    """pyarrow needs a separator of one ASCII character, and takes a quote after a space for text."""
    if separator == " ":
        text = text.replace("\t", " ").lstrip(" ")
    elif separator.isascii() and not ('"' in text and ' "' in text):
        return text, separator
    # The quoted cells get the odd positions, and the spaces before them are dropped.
    parts = re.split(rf"(?<![^{re.escape(separator)}\n]) *({_QUOTED})", text) if '"' in text else [text]
    if separator == " ":
        single = (re.sub("  +", " ", part) for part in parts[::2])
        parts[::2] = [part.replace(" \n", "\n").replace("\n ", "\n") for part in single]
    elif not separator.isascii():
        parts[::2] = [part.replace(separator, UNIT_SEPARATOR) for part in parts[::2]]
        separator = UNIT_SEPARATOR
    return "".join(parts), separator


def _parse(data: bytes, separator: str, width: int) -> tuple[Any, dict[int, dict[int, str]]]:
    """A table of the records that have `width` fields; and the others' text, by width and then by position."""
    check_columns(width)
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: Any) -> str:
        others[row.actual_columns][row.number - 1] = row.text + "\n"
        return "skip"

    names = field_names(width)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        # With threads of its own, pyarrow would not number the records.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in data,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, others


def _start_lines(tables: list[tuple[Any, Indices]], n_records: int) -> Indices:
    """The line that each record starts on, counted from 0."""
    heights = np.ones(n_records, dtype=np.int64)
    for table, records in tables:
        for column in table.columns:
            heights[records] += to_numpy(pc.count_substring(column, "\n"))
    return np.cumsum(heights) - heights
