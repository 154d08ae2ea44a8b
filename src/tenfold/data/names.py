"""Finding the columns that a user names."""

from collections.abc import Iterable, Sequence

from tenfold.errors import InputError, printable, quote, suggestion
from tenfold.findings import notify


def find_column(name: object, columns: Sequence[str], source: str) -> str:
    """The column called `name`, in any letter case if only one matches. `source` names the table."""
    if str(name) in columns:
        return str(name)
    matches = [column for column in columns if column.casefold() == str(name).strip().casefold()]
    if len(matches) != 1:
        raise InputError(f"{printable(source)} has no column {quote(name)}. {suggestion(name, columns)}")
    notify(
        "name_case", f"{quote(name)} is taken to mean the column {quote(matches[0])}.", matches, quiet=True
    )
    return matches[0]


def find_columns(names: Iterable[str], columns: Sequence[str], source: str) -> list[str]:
    """The same for a list. An entry with commas is several names, unless a column has just that name."""
    parts = (part for name in names for part in ([name] if name in columns else name.split(",")))
    return list(dict.fromkeys(find_column(part, columns, source) for part in parts if part))
