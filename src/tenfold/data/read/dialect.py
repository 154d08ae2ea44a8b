"""Which character separates the fields of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tenfold.data.read.cells import look_of, trim
from tenfold.data.read.settings import SEPARATORS

_COMMA_NUMBER = re.compile(r"-?\d[\d.]*(,\d+)?|-?\d{1,3}(,\d{3})+(\.\d+)?")
_QUOTED_NAMES = re.compile(r'"[^"]*"( "[^"]*")+')  # as R's write.table has them


class _Split(NamedTuple):
    """How a separator divides some lines: `rows` are those with the commonest number of fields."""

    rows: list[list[str]]
    plausible: bool

    @property
    def share_of_values(self) -> float:
        looks = [look_of(trim(cell)) for row in (self.rows[1:] or self.rows)[-20:] for cell in row[:50]]
        return sum(look in ("number", "date") for look in looks) / max(len(looks), 1)


def split_lines(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    """A `csv.reader`. The separator " " stands for any run of spaces and tabs."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def declared_separator(first_line: str) -> str | None:
    """The separator of a `sep=;` line, as Excel reads it."""
    match = re.fullmatch(r'"?sep=([^"\0])"?[,;\t ]*', first_line.rstrip("\n"), re.IGNORECASE)
    return match[1] if match else None


def find_separator(lines: Sequence[str]) -> str | None:
    """The separator that gives the most rows the same number of fields, or None for a single column."""
    lines = [line for line in lines if trim(line)]
    lines = [line for line in lines if not line.startswith("# ")] or lines
    if len(lines) > 1 and _one_column_of_numbers(lines):
        return None
    if lines and _QUOTED_NAMES.fullmatch(trim(lines[0])):
        return " "
    splits = {mark: _split(lines, mark) for mark in SEPARATORS}
    spaced = splits.pop(" ")
    # A tie goes to the rarer character: a comma in every row may be a decimal mark.
    best = max(
        (mark for mark in splits if splits[mark].plausible),
        key=lambda mark: len(splits[mark].rows),
        default=None,
    )
    rival = _Split([[line] for line in lines], False) if best is None else splits[best]
    as_regular = best is None or len(spaced.rows) >= len(rival.rows)
    if spaced.plausible and as_regular and spaced.share_of_values > rival.share_of_values:
        named = all(look_of(cell) == "word" for cell in spaced.rows[0])
        if named or spaced.share_of_values == 1 or len(lines[0].split()) > 1:
            return " "
    return best


def _one_column_of_numbers(lines: Sequence[str]) -> bool:
    """One name above cells like 1,5. Split at the comma, they would pass for two columns under a title."""
    if re.search(r"[,;|\t]", lines[0]) or not any("," in line for line in lines):
        return False
    return all(_COMMA_NUMBER.fullmatch(trim(line)) or look_of(trim(line)) == "gap" for line in lines[1:])


def _split(lines: Sequence[str], separator: str) -> _Split:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # under the wrong separator, a quote may never close
        rows.extend(split_lines(lines, separator))
    counts = Counter(len(row) for row in rows if len(row) > 1)
    if not counts:
        return _Split([], False)
    width = max(counts, key=lambda length: (counts[length], length))
    first = next(index for index, row in enumerate(rows) if len(row) == width)
    regular = [row for row in rows if len(row) == width]
    most = len(regular) > max(1, (len(rows) - first) / 2)
    return _Split(regular, most or (len(rows[0]) > 1 and (separator != " " or len(rows) == 1)))
