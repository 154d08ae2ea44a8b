"""What a user may say about a file, and what a model remembers of the file that it learnt from."""

import io
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any

import pyarrow as pa

from tenfold.data.names import unescaped
from tenfold.data.table import Schema
from tenfold.errors import InputError, quote
from tenfold.runtime.parallel import thread_count
from tenfold.store.records import record, require

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
DECIMALS = {".": "point", ",": "comma"}
NO_HEADER = 0


@dataclass(frozen=True)
class Overrides:
    """Each field is a keyword of `read_table` and `fit`, and a flag of every command. None asks for a guess."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    day_first: bool | None = None
    gaps: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    @classmethod
    def of(cls, *in_order: Any, **by_name: Any) -> "Overrides":
        """Check the settings, given as the fields are, and put each in its one form."""
        given = dict(zip((each.name for each in fields(cls)), in_order, strict=False)) | by_name
        return cls(**{name: _CHECKS[name](value) for name, value in given.items() if value is not None})

    def flags(self) -> list[str]:
        """The overrides as words of a command."""
        words = []
        for each in fields(self):
            value = getattr(self, each.name)
            if value == each.default:
                continue
            if each.name == "day_first":
                words.append("--day-first" if value else "--month-first")
                continue
            spelled: Any = {"separator": SEPARATORS, "header": {NO_HEADER: "none"}}.get(each.name, {})
            for item in value if isinstance(value, tuple) else [spelled.get(value, value)]:
                words += [f"--{each.name}", shlex.quote(str(item))]
        return words


@record("habits")
class Habits:
    """How a file was written. It settles what a later file leaves open, as one of a single row often does.

    `columns` are all of the file's, in order. `units` are those that stood beside a column's numbers.
    """

    columns: tuple[str, ...] = ()
    headerless: bool = False
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    gaps: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)  # what Stata, SPSS or SAS says that each column is
    typed: tuple[str, ...] = ()  # of a frame, the columns whose text was read as a file's is

    def check(self) -> None:
        require(self.decimal in (None, *DECIMALS), "a decimal mark")
        require(self.separator is None or len(self.separator) == 1, "a separator")
        require(len(set(self.columns)) == len(self.columns), "distinct column names")


@dataclass(frozen=True)
class Request:
    """All that is known before a file is opened.

    With a model's `schema`, only its columns and the `optional` ones are typed, or `every` column, and the
    schema decides how. `carry` names columns that are also wanted as written. A `lenient` column is text,
    and not an error, if it is not all numbers or all dates. The columns in `codes` will be categories,
    groups or classes, so they are text if numbers would merge two of their cells.
    """

    overrides: Overrides = field(default_factory=Overrides)
    schema: Schema | None = None
    habits: Habits = field(default_factory=Habits)
    target: str | None = None
    optional: tuple[str, ...] = ()
    carry: tuple[str, ...] = ()
    lenient: tuple[str, ...] = ()
    jobs: int = -1
    every: bool = False
    codes: tuple[str, ...] = ()

    @property
    def threads(self) -> int:
        """Arrow's own limit counts too, since that is where users of Arrow set one."""
        return min(thread_count(self.jobs), int(pa.cpu_count()))

    @property
    def gaps(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.habits.gaps, *self.overrides.gaps)))

    @property
    def names(self) -> tuple[str, ...]:
        """The names that the header should have."""
        return self.schema.names if self.schema is not None and self.schema.named else ()


def numeric_markers(markers: Iterable[str]) -> list[float]:
    """The markers of a gap that are numbers, which match however they are written."""
    numbers = []
    for marker in markers:
        with suppress(ValueError):
            numbers.append(float(marker))
    return numbers


def is_encoding(name: Any) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(b"ab"), name, errors="replace").read()
    except (LookupError, TypeError, ValueError):
        return False
    return True


def _encoding(value: Any) -> str:
    if not is_encoding(value):
        raise InputError(
            f"--encoding {quote(value)} is not known. Give one such as utf-8, cp1252 or gb18030."
        )
    return str(value)


def _sheet(value: Any) -> str | int:
    return int(value) if isinstance(value, Integral) else unescaped(str(value))


def _separator(value: Any) -> str:
    named = {name: mark for mark, name in SEPARATORS.items()} | {"\\t": "\t", "pipe": "|", "whitespace": " "}
    mark = named.get(str(value).lower(), unescaped(str(value)))
    if len(mark) != 1 or mark in '"\r\n\0':
        raise InputError(
            f"--separator takes one character, or comma, semicolon, tab, bar or space; got {quote(value)}."
        )
    return mark


def _decimal(value: Any) -> str:
    for mark, name in DECIMALS.items():
        if str(value).lower() in (mark, name):
            return mark
    raise InputError(f'--decimal takes "." or ",", or the word point or comma; got {quote(value)}.')


def _header(value: Any) -> int:
    if value is True or value is False:
        return int(value)
    if str(value).lower() == "none":
        return NO_HEADER
    # 0 is refused: it means the first line in pandas, and no line elsewhere.
    if not re.fullmatch(r"[1-9][0-9]{0,8}", str(value)):
        raise InputError(
            f'--header takes the line that holds the names, counted from 1, or "none"; got {quote(value)}.'
        )
    return int(value)


def _day_first(value: Any) -> bool:
    if value not in (True, False):
        raise InputError(f"day_first must be True or False; got {quote(value)}.")
    return bool(value)


def _several(value: Any) -> tuple[str, ...]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(unescaped(str(item)) for item in (value if several else [value]))


def _gaps(value: Any) -> tuple[str, ...]:
    for entry in _several(value):
        if match := re.fullmatch(r"(-?\d+),0+", entry):
            raise InputError(
                f"--gaps {entry} could be one number or two. Give --gaps {match[1]}, which matches that "
                "number however it is written, and repeat the flag for another."
            )
    markers = (part.strip() for entry in _several(value) for part in entry.split(","))
    return tuple(dict.fromkeys(filter(None, markers)))


_CHECKS: dict[str, Any] = {
    "sheet": _sheet,
    "encoding": _encoding,
    "separator": _separator,
    "decimal": _decimal,
    "header": _header,
    "day_first": _day_first,
    "gaps": _gaps,
    "text": _several,
}
