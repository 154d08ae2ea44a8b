"""Rows in the order of a date, whose errors are correlated along it.

A file sorted by date of birth is also in the order of a date, and its target may follow that date in any
shape. What sets a time series apart is that it wanders: with a smooth trend taken out, neighbouring dates
still have closer errors than dates a few steps apart.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from tenfold.arrays import Vector
from tenfold.data.columns import convert_column
from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.runtime.parallel import task_rng
from tenfold.study.prepare.dependence.residuals import residuals, rows_to_read
from tenfold.study.prepare.roles import parse_dates

_FEWEST_DATES = 20
# A real log has a few late entries and gaps, and a panel starts again with each of its members.
_LEAST_SHARE_IN_ORDER = 0.9
_DATES_A_KNOT, _MOST_KNOTS = 40, 8
# The correlation must be this many standard errors, and large enough to matter.
_LEAST_Z, _LEAST_CORRELATION = 3.3, 0.1
_FARTHEST_LAG = 8


class Serial(NamedTuple):
    """`times` has a value for each row of the table."""

    column: str
    times: Vector
    correlation: float


def find_serial_date(sample: Sample, columns: pd.DataFrame, seed: int) -> Serial | None:
    found = []
    for name, column in columns.items():
        times = _dates(column, str(name))
        if times is None or not _in_order(times[sample.rows]):
            continue
        times = pd.Series(times).ffill().bfill().to_numpy()  # a row without a date lies with its neighbour
        correlation = _serial_correlation(_errors_by_date(replace(sample, times=times[sample.rows]), seed))
        if correlation is not None:
            found.append(Serial(str(name), times, correlation))
    # Of an order's date and its delivery's, the file follows one exactly.
    return max(found, key=lambda each: _share_in_order(each.times[sample.rows]), default=None)


def _dates(column: pd.Series, name: str) -> Vector | None:
    """The column in days, if it holds dates or, as a frame's often does, text that spells them."""
    head = column.iloc[:100].dropna()
    if head.empty or column.dtype.kind in "biufcm":
        return None
    try:
        if isinstance(head.iloc[0], str):
            if not re.match(r"\d{4}-\d\d", head.iloc[0]):
                return None
            column = parse_dates(column)
        found = convert_column(column, name)
    except InputError:  # a dropped column may hold anything
        return None
    return found.values if found.kind == "date" else None


def _share_in_order(times: Vector) -> float:
    steps = np.diff(times[~np.isnan(times)])
    forward, back = int((steps > 0).sum()), int((steps < 0).sum())
    return max(forward, back) / max(forward + back, 1)


def _in_order(times: Vector) -> bool:
    known = times[~np.isnan(times)]
    return (
        len(known) >= _LEAST_SHARE_IN_ORDER * len(times)
        and _share_in_order(known) >= _LEAST_SHARE_IN_ORDER
        and len(np.unique(known)) >= _FEWEST_DATES
    )


def _errors_by_date(sample: Sample, seed: int) -> Vector:
    """Each date's mean residual about a trend, in order. Rows of one date may be one subject's, so they count once."""
    assert sample.times is not None
    most = rows_to_read(sample)
    recent = np.flatnonzero(sample.times >= np.unique(sample.times)[-most:][0])
    sample = sample.take(np.sort(task_rng(seed, 7).permutation(recent)[:most]))
    assert sample.times is not None
    dates, date = np.unique(sample.times, return_inverse=True)
    knots = np.quantile(
        dates, np.linspace(0, 1, int(np.clip(len(dates) // _DATES_A_KNOT + 2, 3, _MOST_KNOTS)))
    )
    table = sample.table
    for index, height in enumerate(np.eye(len(knots))):  # the basis of a broken line through the knots
        table = table.with_column(f"\0knot {index}", "number", np.interp(sample.times, knots, height))
    return np.asarray(np.bincount(date, residuals(replace(sample, table=table))) / np.bincount(date))


def _serial_correlation(errors: Vector) -> float | None:
    """The rank correlation of neighbouring errors, if they wander."""
    if len(errors) < _FEWEST_DATES or np.ptp(errors) == 0:
        return None
    ranks = stats.zscore(stats.rankdata(errors))
    correlation = float(ranks[1:] @ ranks[:-1] / len(ranks))
    if correlation < max(_LEAST_CORRELATION, _LEAST_Z / np.sqrt(len(ranks))):
        return None
    # A bend or a step that the trend missed also correlates neighbours, but leaves the typical difference
    # between errors the same at every short lag. The cap keeps the few pairs across a step from counting.
    differences = [np.abs(errors[lag:] - errors[:-lag]) for lag in range(1, _FARTHEST_LAG + 1)]
    cap = np.quantile(differences[-1], 0.9)
    near, *farther = (np.minimum(each, cap).mean() for each in differences)
    return correlation if np.mean(farther) > (1.03 + 1.5 / np.sqrt(len(errors))) * near else None
