"""Codes such as 9999 and -99, which older systems write for a value that is unknown."""

import numpy as np

from tenfold.arrays import Vector
from tenfold.data.table import Table
from tenfold.errors import InputError, plural, quote
from tenfold.findings import notify

# 99, 999, ..., with up to three more nines after the point, of either sign.
_RUNS = np.array([float("9" * whole + "." + "9" * after) for whole in range(2, 16) for after in range(4)])
_CODES = np.concatenate([-_RUNS, _RUNS])


def refuse_nines(values: Vector, name: str) -> None:
    """In a target, such a code would decide every fit and score."""
    if found := _describe(values, name):
        described, flags = found
        raise InputError(
            f"The target {described} If that means unknown, add {flags} (in a frame, empty those cells). If "
            f"it is a real value, add {quote(name)} to --keep."
        )


def report_nines(table: Table) -> None:
    """In a feature it is kept, since it may be a top code, which says that the value is at least that large."""
    for column, (name, kind) in enumerate(zip(table.schema.names, table.schema.kinds, strict=True)):
        if kind == "number" and (found := _describe(table.values[:, column], name)):
            described, flags = found
            message = f"{described} It is kept as a number. If it means unknown, add {flags}."
            notify("nines", message, [name], quiet=True)


def _describe(values: Vector, name: str) -> tuple[str, str] | None:
    """A sentence on the repeated runs of nines that lie far outside the other values, and the remedy."""
    if not np.isin([np.fmin.reduce(values), np.fmax.reduce(values)], _CODES).any():
        return None
    coded = np.isin(values, _CODES)
    others = values[~coded & ~np.isnan(values)]
    if len(others) == 0 or others.min() == others.max():
        return None
    codes, rows = np.unique(values[coded], return_counts=True)
    low, lower, upper, high = np.quantile(others, [0.01, 0.25, 0.75, 0.99])
    # A negative code among values that are never negative stands out at a smaller distance.
    far = np.where((codes < 0) & (others.min() >= 0), upper - lower, high - low)
    odd = (rows > 1) & (np.maximum(others.min() - codes, codes - others.max()) > far)
    if not odd.any():
        return None
    written = [f"{code:.15g}" for code in codes[odd]]
    described = (
        f"{quote(name)} has {' or '.join(written)} in {plural(int(rows[odd].sum()), 'row')}, far outside its "
        f"other values, which run from {others.min():.6g} to {others.max():.6g}."
    )
    return described, " ".join(f"--gaps {code}" for code in written)
