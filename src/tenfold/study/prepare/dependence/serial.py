"""Rows in the order of a date, whose errors are correlated along it.

A file sorted by date of birth is also in the order of a date, and its target may follow that date in any
shape. What sets a time series apart is that it wanders: with a smooth trend taken out, neighbouring dates
still have closer errors than dates a few steps apart.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from tenfold.arrays import Vector
from tenfold.data.columns import Column, convert_column
from tenfold.data.sample import Sample
from tenfold.data.zones import Zone
from tenfold.predictors.study.clock import Clock
from tenfold.runtime.parallel import task_rng
from tenfold.study.prepare.dependence.calendars import FEWEST_DATES, ordered_times, share_in_order
from tenfold.study.prepare.dependence.residuals import residuals, rows_to_read

_DATES_A_KNOT, _MOST_KNOTS = 40, 8
# The correlation must be this many standard errors, and large enough to matter.
_LEAST_Z, _LEAST_CORRELATION = 3.3, 0.1
_FARTHEST_LAG = 8


class Serial(NamedTuple):
    """`times` has a value for each row of the table, and so has `offsets` if they have a zone."""

    column: str
    clock: Clock | None
    times: Vector
    correlation: float
    zone: Zone | None
    offsets: Vector | None


def find_serial_date(sample: Sample, columns: pd.DataFrame, seed: int) -> Serial | None:
    found = []
    screened = columns if len(sample) == len(columns) else columns.iloc[sample.rows]
    for name, clock in ordered_times(screened):
        dates = _dates(columns, name, clock)
        times = dates.values
        correlation = _serial_correlation(_errors_by_date(replace(sample, times=times[sample.rows]), seed))
        if correlation is not None:
            found.append(Serial(name, clock, times, correlation, dates.zone, dates.offsets))
    # Of an order's date and its delivery's, the file follows one exactly. Of a date and its year, take the date.
    return max(
        found,
        key=lambda each: (
            share_in_order(each.times[sample.rows]),
            len(np.unique(each.times)),
            not each.clock,
        ),
        default=None,
    )


def _dates(columns: pd.DataFrame, name: str, clock: Clock | None) -> Column:
    """Every row's date. A row without one lies with its neighbour."""
    dates = convert_column(columns[name], name) if clock is None else clock.dates(columns)
    assert dates is not None
    dated_rows = pd.Series(np.arange(len(columns))).mask(np.isnan(dates.values))
    nearest = dated_rows.ffill().bfill().to_numpy(dtype=np.int64)
    offsets = None if dates.offsets is None else dates.offsets[nearest]
    return dates._replace(values=dates.values[nearest], offsets=offsets)


def _errors_by_date(sample: Sample, seed: int) -> Vector:
    """Each date's mean residual about a trend, in order. Rows of one date may be one subject's, so they count once."""
    assert sample.times is not None
    most = rows_to_read(sample)
    recent = np.flatnonzero(sample.times >= np.unique(sample.times)[-most:][0])
    sample = sample.take(np.sort(task_rng(seed, 7).permutation(recent)[:most]))
    assert sample.times is not None
    dates, date = np.unique(sample.times, return_inverse=True)
    n_knots = int(np.clip(len(dates) // _DATES_A_KNOT + 2, 3, _MOST_KNOTS))
    knots = np.quantile(dates, np.linspace(0, 1, n_knots))
    table = sample.table
    for index, height in enumerate(np.eye(len(knots))):  # the basis of a broken line through the knots
        table = table.with_column(f"\0knot {index}", "number", np.interp(sample.times, knots, height))
    return np.asarray(np.bincount(date, residuals(replace(sample, table=table))) / np.bincount(date))


def _serial_correlation(errors: Vector) -> float | None:
    """The rank correlation of neighbouring errors, if they wander."""
    if len(errors) < FEWEST_DATES or np.ptp(errors) == 0:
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
