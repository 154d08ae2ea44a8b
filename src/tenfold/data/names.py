"""Finding the columns that a user names."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tenfold.errors import InputError, printable, quote, suggestion
from tenfold.findings import notify


def unescaped(word: str) -> str:
    """A word as it was typed. An ASCII locale hands over the command's words as escaped bytes."""
    with suppress(UnicodeError):
        return word.encode(errors="surrogateescape").decode(errors="replace")
    return word


def fold(name: str) -> str:
    """What is left of a name without its letter case, its Unicode form, and what parts its words."""
    plain = unicodedata.normalize("NFKC", unescaped(name)).casefold()
    return re.sub(r"[\s_]+|(?<=[^\W\d])[.-](?=\w)", "", plain)


def position_name(position: int) -> str:
    """The name of a column that its file gives none."""
    return f"column_{position + 1}"


def find_column(name: object, columns: Sequence[str], source: str) -> str:
    """The column called `name`, in any letter case if only one matches. `source` names the table."""
    if str(name) in columns:
        return str(name)
    matches = [column for column in columns if column.casefold() == str(name).strip().casefold()]
    matches = matches or [column for column in columns if fold(column) == fold(str(name))]
    if len(matches) != 1:
        raise InputError(f"{printable(source)} has no column {quote(name)}. {_hint(name, columns)}")
    message = f"{quote(name)} is taken to mean the column {quote(matches[0])}."
    notify("name_case", message, matches, quiet=True)
    return matches[0]


def find_columns(names: Iterable[str], columns: Sequence[str], source: str) -> list[str]:
    """The same for a list. An entry with commas is several names, unless a column has just that name."""
    parts = (part for name in names for part in ([name] if name in columns else name.split(",")))
    return list(dict.fromkeys(find_column(part, columns, source) for part in parts if part))


def _hint(name: object, columns: Sequence[str]) -> str:
    if columns and all(re.fullmatch(r"column_\d+", column) for column in columns):
        return (
            f"It has no header, so its columns are named by position, from {quote(columns[0])} to "
            f"{quote(columns[-1])}. If its first line holds names, give --header 1."
        )
    return suggestion(name, columns)
