"""Codes such as 9999 and -99, which older systems write for a value that is unknown."""

import numpy as np

from tenfold.arrays import Vector
from tenfold.data.table import Table
from tenfold.errors import InputError, plural, quote
from tenfold.findings import notify

# 99, 999, ..., with up to three more nines after the point, of either sign.
_RUNS = np.array([float("9" * whole + "." + "9" * after) for whole in range(2, 16) for after in range(4)])
_CODES = np.concatenate([-_RUNS, _RUNS])
_MOST_STRAYS, _STRAY_RANGES = 3, 8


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
    coded = np.isin(values, _CODES[(np.fmin.reduce(values) <= _CODES) & (np.fmax.reduce(values) >= _CODES)])
    codes, rows = np.unique(values[coded], return_counts=True)
    if not (rows > 1).any():
        return None
    others = values[~coded & ~np.isnan(values)]
    bulks = {code: bulk for code in codes[rows > 1] if (bulk := _bulk_far_from(code, others)) is not None}
    if not bulks:
        return None
    written, bulk = [f"{code:.15g}" for code in bulks], min(bulks.values(), key=len)
    described = (
        f"{quote(name)} has {' or '.join(written)} in {plural(int(np.isin(values, [*bulks]).sum()), 'row')}, "
        f"far outside {'most of ' * (len(bulk) < len(others))}its other values, which run from "
        f"{bulk.min():.6g} to {bulk.max():.6g}."
    )
    return described, " ".join(f"--gaps {code}" for code in written)


def _bulk_far_from(code: float, others: Vector) -> Vector | None:
    """The other values, or all but a few strays such as a typing error or a 9998, if the code is far from them."""
    if len(others) == 0 or np.ptp(others) == 0:
        return None
    low, lower, middle, upper, high = np.quantile(others, [0.01, 0.25, 0.5, 0.75, 0.99])
    near = np.abs(others - middle) < abs(code - middle) / 2
    # A negative code among values that are never negative stands out at a smaller distance.
    far = upper - lower if code < 0 <= others.min() else high - low
    if max(others.min() - code, code - others.max()) > far:
        return others
    bulk, few = others[near], len(np.unique(others[~near])) <= max(_MOST_STRAYS, len(others) / 100)
    # The long tail of a price reaches towards its 999s, so only a wide empty stretch sets strays apart.
    return bulk if few and len(bulk) and 0 < _STRAY_RANGES * np.ptp(bulk) < abs(code - middle) else None
