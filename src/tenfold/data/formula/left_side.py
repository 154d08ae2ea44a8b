"""The left side of a formula, which names the target."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tenfold.data.convert import as_frame
from tenfold.data.formula.tokens import Token, mistake, tokenize
from tenfold.data.table import Table
from tenfold.errors import InputError, quote, suggestion
from tenfold.findings import notify


def split_sides(text: str) -> tuple[Token | None, list[Token]]:
    """The name before the "~", if there is one, and the tokens after it."""
    tokens = tokenize(text)
    at = next((at for at, token in enumerate(tokens) if token[:2] == ("symbol", "~")), None)
    if at is None:
        return None, tokens
    if at > 1 or (at == 1 and tokens[0].kind not in ("name", "quoted")):
        raise mistake(
            text,
            tokens[0].at,
            "The left side can only be the name of one column, in back-quotes if it has spaces. To model a "
            "function of it, such as its logarithm, add that to the table as a column, and name it here.",
        )
    return tokens[0] if at else None, tokens[at + 1 :]


def target_name(formula: object) -> str | None:
    token = split_sides(formula)[0] if isinstance(formula, str) and "~" in formula else None
    return None if token is None else token.text


def target_of(name: str, X: Any, y: Any, *, lazy: bool) -> Any:
    """The target of a formula whose left side is `name`. If X and y both hold it, they must agree."""
    columns = X if lazy else _as_columns(X, name)
    labels = {} if columns is None else {str(label): label for label in columns.columns}
    if columns is None or name not in labels:
        if y is None:
            hint = f" {suggestion(name, labels)}" if labels else ""
            raise InputError(
                f"The formula's target is {quote(name)}, but X has no such column, and y is None.{hint}"
            )
        if isinstance(own := getattr(y, "name", None), str) and own != name:
            message = (
                f"The formula's target is {quote(name)}, but y is called {quote(own)}. The model is of y."
            )
            notify("target_name", message, [own])
        return y
    column = columns[labels[name]]
    if column.ndim > 1:
        raise InputError(f"More than one column is named {quote(name)}. Give each its own name.")
    if y is None:
        return column
    if _differ_lazily(column, y) if lazy else _differ(column, y):
        raise another_target(name)
    return y


def another_target(name: str) -> InputError:
    return InputError(
        f"The formula's target is {quote(name)}, but that column of X differs from y. To model the column, "
        "omit y. To model y, remove the formula's left side."
    )


def _as_columns(X: Any, name: str) -> pd.DataFrame | None:
    if isinstance(X, Table) or sparse.issparse(X):
        return None
    frame = as_frame(X)
    if frame is None and re.fullmatch(r"x\d+", name) and np.ndim(X) == 2:
        return pd.DataFrame(X).add_prefix("x")
    return frame


def _differ(column: pd.Series, y: Any) -> bool:
    ours, theirs = np.asarray(column, dtype=object), np.asarray(y, dtype=object).ravel()
    if len(ours) != len(theirs):
        return False  # fitting says so
    known = ~pd.isna(ours)
    return not (np.array_equal(known, ~pd.isna(theirs)) and (ours[known] == theirs[known]).all())


def _differ_lazily(column: Any, y: Any) -> bool:
    """Dask names a series by how it is computed, so the usual case, `frame[name]`, needs no pass."""
    if not isinstance(y, type(column)) or y._name == column._name or y.npartitions != column.npartitions:
        return False  # fitting refuses a y that does not lie beside X
    pairs = zip(column.to_delayed(), y.to_delayed(), strict=True)
    return any(_differ(ours.compute(), theirs.compute()) for ours, theirs in pairs)
