"""The columns that say how rows relate and how much each counts: groups, times, weights and counts."""

import math

import numpy as np
import pandas as pd

from tenfold.arrays import Indices, Vector
from tenfold.data.columns import Column, convert_column, date_column
from tenfold.data.stamps import stamps_of_text
from tenfold.data.table import Table
from tenfold.data.zones import Zone
from tenfold.errors import InputError, plural, quote
from tenfold.findings import notify
from tenfold.predictors.study.target import Roles, numbers_of

# Past this many cases, more rows would only cost time: each then stands for several cases.
_MOST_CASES = 100_000
_MOST_CODES = 10
# A frequency table often leaves out its empty cells: R's Titanic has 24 others, of 32.
_LEAST_SHARE_OF_CELLS = 0.7


def read_groups(frame: pd.DataFrame, rows: Indices, name: str) -> Indices:
    column = convert_column(frame[name].iloc[rows], name, "category")
    _refuse_gaps(np.isnan(column.values), rows, name, "--group")
    return np.asarray(pd.factorize(column.values)[0], dtype=np.int64)


def read_times(frame: pd.DataFrame, rows: Indices, name: str, zone: Zone | None = None) -> Column:
    """Dates, numbers, or the positions of ordered levels. `zone` is that of training, if these rows are new."""
    column = frame[name].iloc[rows]
    _refuse_gaps(column.isna().to_numpy(), rows, name, "--time")
    found = convert_column(column, name, zone=zone)
    if found.kind == "category" and not (found.declared and column.cat.ordered):
        dates = stamps_of_text(column)
        unread = np.isnat(dates.moments)
        if not unread.any():
            found = date_column(dates, name, zone)
        elif pd.to_numeric(column.astype(object), errors="coerce").isna().all():
            first = np.argmax(unread)
            raise InputError(
                f"--time needs dates or numbers, but {quote(name)} has {quote(column.iloc[first])} in row "
                f"{rows[first] + 1}. Write the times as numbers, or as dates such as 2024-03-31."
            )
    if found.kind == "date" or (found.declared and column.cat.ordered):
        _refuse_gaps(np.isnan(found.values), rows, name, "--time")
        return found
    return Column(numbers_of(column, name, rows, "A --time column that does not hold dates"), "number")


def _refuse_gaps(gaps: np.ndarray, rows: Indices, name: str, flag: str) -> None:
    if gaps.any():
        raise InputError(
            f"{flag} needs a value in every row, but {quote(name)} has {plural(int(gaps.sum()), 'gap')}, the "
            f"first in row {rows[np.argmax(gaps)] + 1}. Fill them, or leave those rows out."
        )


def read_amounts(frame: pd.DataFrame, rows: Indices, name: str, role: str) -> Vector:
    """The column of "weights" or of "counts"."""
    amounts = numbers_of(frame[name].iloc[rows], name, rows, f"The --{role} column")
    if (amounts < 0).any():
        raise InputError(
            f"{role.capitalize()} cannot be negative, but {quote(name)} is in row "
            f"{rows[np.argmax(amounts < 0)] + 1}."
        )
    if role == "counts" and (fractional := amounts % 1 != 0).any():
        first = np.argmax(fractional)
        raise InputError(
            f"Counts must be whole numbers, but {quote(name)} has {amounts[first]:g} in row "
            f"{rows[first] + 1}. Use --weights for a column of weights."
        )
    return amounts


def cases(frame: pd.DataFrame, rows: Indices, roles: Roles) -> tuple[Indices, Vector]:
    """Each row as often as its count says, so that its cases can fall in different folds, and their weights."""
    weights = np.ones(len(rows))
    if roles.weights is not None:
        weights = read_amounts(frame, rows, roles.weights, "weights")
    if roles.counts is not None and len(rows):
        counts = read_amounts(frame, rows, roles.counts, "counts")
        each = math.ceil(counts.sum() / max(_MOST_CASES, 10 * len(rows)))
        repeats = np.ceil(counts / each).astype(np.int64)
        if each > 1:
            message = (
                f"{quote(roles.counts)} counts {counts.sum():,.0f} cases, which are fitted as "
                f"{repeats.sum():,} weighted rows. The intervals are those of that many, and so on the wide side."
            )
            notify("counts", message, [roles.counts], quiet=True)
        rows, weights = np.repeat(rows, repeats), np.repeat(weights * counts / repeats, repeats)
    # Weights are relative. Taken as counts, a survey's would make every model far too sure of itself.
    return rows, weights / weights.mean() if len(rows) else weights


def is_frequency_table(features: Table, target: pd.Series, weights: Vector) -> bool:
    """Whether whole weights count the cases in each cell of a cross table.

    Rows that were sampled from a few categories would repeat, or leave most of the cells empty.
    """
    if (weights % 1).any() or (weights == 1).all():
        return False
    cells = pd.DataFrame(features.values).assign(target=pd.factorize(target)[0])
    combinations = 1
    for column, kind in zip(cells.columns, (*features.schema.kinds, "category"), strict=True):
        levels = cells[column].nunique(dropna=False)
        combinations *= levels
        if (kind != "category" and levels > _MOST_CODES) or len(cells) < _LEAST_SHARE_OF_CELLS * combinations:
            return False
    return not cells.duplicated().any()
