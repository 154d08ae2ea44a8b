"""Which of a table's columns can serve as features."""

import re
from collections.abc import Collection

import numpy as np

from tenfold.arrays import Indices
from tenfold.data.features.kinds import text_kind
from tenfold.data.table import Table
from tenfold.errors import InputError, plural, quote, quote_all
from tenfold.findings import notify

_ID_WORDS = frozenset({"id", "idx", "index", "key", "row", "rowid", "rownames", "serial", "unnamed", "uuid"})


def usable_columns(table: Table, rows: Indices, keep: Collection[str], *, needed: bool) -> list[int]:
    """The columns to use as features: all but identifiers and constants, unless they are in `keep`.

    If one is `needed`, to find none is an error.
    """
    schema, usable, constant, identifiers = table.schema, [], [], {}
    for column, name in enumerate(schema.names):
        values = table.values[:, column]
        used = values if len(rows) == len(values) else values[rows]
        if name in keep:
            usable.append(column)
        elif (used == used[0]).all() or np.isnan(used).all():
            constant.append(name)
        elif reason := _identifier(table, column):
            identifiers[column] = reason
        else:
            usable.append(column)
    if (
        needed
        and not usable
        and len(identifiers) == 1
        and schema.kinds[column := next(iter(identifiers))] == "number"
    ):
        name = schema.names[column]
        message = f"{quote(name)} looks like a row number, but is kept because it is the only feature."
        notify("identifier", message, [name])
        usable, identifiers = [column], {}
    if constant:
        count = plural(len(constant), "column")
        message = f"Left out {count} with one value throughout: {quote_all(constant)}."
        notify("constant", f"{message} Check the export if they should vary.", constant, quiet=True)
    if needed and not usable:
        left = [schema.names[column] for column in identifiers]
        raise InputError(
            "No column is left to predict from: each is constant or an identifier."
            + (f" Add any real feature among {quote_all(left)} to --keep." if left else "")
        )
    for column, reason in identifiers.items():
        name = schema.names[column]
        message = f"Left out {quote(name)}: {reason}. Add it to --keep if it is a real feature."
        notify("identifier", message, [name], quiet=True)
    return usable


def _identifier(table: Table, column: int) -> str | None:
    """Why a column only names its rows, if it does."""
    values, name, kind = table.values[:, column], table.schema.names[column], table.schema.kinds[column]
    seen = values[~np.isnan(values)]
    if kind == "category" and text_kind(table, column) == "identifier":
        return "nearly every row has its own text, like an identifier"
    if kind != "number" or len(seen) < len(values) or (seen[:100] % 1).any() or (seen % 1).any():
        return None
    steps = np.diff(np.sort(seen))
    if not steps.all():
        return None
    # Years also run in steps of one, so a column without a telling name must start where counting does.
    if seen.min() in (0, 1) and np.mean(steps == 1) > 0.9 and np.mean(np.abs(np.diff(seen)) == 1) > 0.9:
        return "it numbers the rows"
    words = {word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    return "it has a different whole number in every row, like an identifier" if words & _ID_WORDS else None
