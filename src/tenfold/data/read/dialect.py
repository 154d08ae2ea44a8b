"""Which character separates the fields of a text file."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tenfold.data.read.cells import look_of, tidy, trim
from tenfold.data.read.fields import split_rows
from tenfold.data.read.settings import SEPARATORS
from tenfold.errors import quote
from tenfold.findings import notify

_COMMA_NUMBER = re.compile(r"-?\d[\d.]*(,\d+)?|-?\d{1,3}(,\d{3})+(\.\d+)?")
_QUOTED_NAMES = re.compile(r'"[^"]*"( "[^"]*")+')  # as R's write.table has them
_WHOLE = "is read as one cell. If spaces part the columns, give --separator space."
_SPLIT = "is split at its spaces. If it is one cell, give --separator tab."


class _Split(NamedTuple):
    """How a separator divides some lines: `rows` are those with the commonest number of fields."""

    rows: list[list[str]]
    plausible: bool

    @property
    def share_of_values(self) -> float:
        looks = [look_of(trim(cell)) for row in (self.rows[1:] or self.rows)[-20:] for cell in row[:50]]
        return sum(look in ("number", "date") for look in looks) / max(len(looks), 1)

    @property
    def ends_in_levels(self) -> bool:
        """Whether these are two named columns, and the second holds several words."""
        words = {row[1] for row in self.rows[1:] if len(row) == 2 and look_of(row[1]) == "word"}
        return len(words) > 1 and look_of(self.rows[0][0]) == "word"


def declared_separator(first_line: str) -> str | None:
    """The separator of a `sep=;` line, as Excel reads it."""
    match = re.fullmatch(r'"?sep=([^"\0])"?[,;\t ]*', first_line.rstrip("\n"), re.IGNORECASE)
    return match[1] if match else None


def find_separator(lines: Sequence[str], names: Sequence[str] = ()) -> str | None:
    """The separator that gives the most rows the same number of fields, or None for a single column.

    `names` are those that a model needs.
    """
    lines = [line for line in lines if trim(line)]
    lines = [line for line in lines if not line.startswith("# ")] or lines
    if len(lines) > 1 and _one_column_of_numbers(lines):
        return None
    if lines and len(names) == 1 and tidy(lines[0]).casefold() == names[0].casefold():
        return None
    if lines and _QUOTED_NAMES.fullmatch(trim(lines[0])):
        return " "
    splits = {mark: _split(lines, mark) for mark in SEPARATORS}
    spaced = splits.pop(" ")
    # A tie goes to the rarer character: a comma in every row may be a decimal mark.
    plausible = (mark for mark in splits if splits[mark].plausible)
    best = max(plausible, key=lambda mark: len(splits[mark].rows), default=None)
    rival = _Split([[line] for line in lines], False) if best is None else splits[best]
    as_regular = best is None or len(spaced.rows) >= len(rival.rows)
    # Whole, "1.5 m" looks like a number with its unit. It is not one if "2.5 f" follows.
    to_beat = 0 if best is None and spaced.ends_in_levels else rival.share_of_values
    if spaced.plausible and as_regular and spaced.share_of_values > to_beat:
        named = all(look_of(cell) == "word" for cell in spaced.rows[0])
        if named or spaced.share_of_values == 1 or len(lines[0].split()) > 1:
            return None if best is None and len(names) < 2 and _are_phrases(lines) else " "
    if best is None and len(lines) > 2 and len(spaced.rows) == len(lines):
        return " " if _are_columns_of_words(spaced.rows, names) else None
    return best


def _are_columns_of_words(rows: list[list[str]], names: Sequence[str]) -> bool:
    """Every line has as many words as the first. Two may be a name such as "Ann Lee", but more are hardly so."""
    header, example = rows[0], quote(" ".join(rows[1]))
    if look_of(" ".join(rows[1])) != "word" or any(look_of(name) != "word" for name in header):
        return False
    several = len(header) > 2 or len(names) > 1
    notify("separator", f"A line such as {example} {_SPLIT if several else _WHOLE}", quiet=len(names) > 1)
    return several


def _are_phrases(lines: Sequence[str]) -> bool:
    """Whether lines such as "12 Main" are cells of one column. Nothing can prove it, so either answer is said.

    They are taken for several columns if they have the header's length, and either the numbers count the
    rows or the words recur as levels do.
    """
    header, *rows = (trim(line).split(" ") for line in lines)
    rows = [row for row in rows if look_of(" ".join(row)) != "gap"]
    if not rows or 2 * sum(map(_is_phrase, rows)) <= len(rows) or any("\t" in line for line in lines):
        return False
    counted = [row[0] for row in rows] in ([str(at + first) for at in range(len(rows))] for first in (0, 1))
    levels = 2 * len({tuple(row[1:]) for row in rows}) <= len(rows)
    whole = any(len(row) != len(header) for row in rows) or not (counted or levels)
    message = _WHOLE if whole else _SPLIT
    notify("separator", f"A line such as {quote(' '.join(rows[0]))} {message}", quiet=counted and not whole)
    return whole


def _is_phrase(words: Sequence[str]) -> bool:
    """A whole number and then only words, with single spaces between."""
    number, *rest = words
    if not number.isdecimal() or not rest:
        return False
    return len(rest[0]) > 2 and all(look_of(word) == "word" for word in rest)


def _one_column_of_numbers(lines: Sequence[str]) -> bool:
    """One name above cells like 1,5. Split at the comma, they would pass for two columns under a title."""
    if re.search(r"[,;|\t]", lines[0]) or not any("," in line for line in lines):
        return False
    return all(_COMMA_NUMBER.fullmatch(trim(line)) or look_of(trim(line)) == "gap" for line in lines[1:])


def _split(lines: Sequence[str], separator: str) -> _Split:
    text = "".join(line.removesuffix("\n") + "\n" for line in lines)
    rows = [row.cells for row in split_rows(text, separator)] if lines else []
    counts = Counter(len(row) for row in rows if len(row) > 1)
    if not counts:
        return _Split([], False)
    width = max(counts, key=lambda length: (counts[length], length))
    first = next(index for index, row in enumerate(rows) if len(row) == width)
    regular = [row for row in rows if len(row) == width]
    most = len(regular) > max(1, (len(rows) - first) / 2)
    return _Split(regular, most or (len(rows[0]) > 1 and (separator != " " or len(rows) == 1)))
