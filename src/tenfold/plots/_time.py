"""A target and its predictions along time, and round the day and the week."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from tenfold.arrays import Array
from tenfold.data.columns import convert_column
from tenfold.data.sample import check_same_order, to_numbers
from tenfold.errors import InputError, plural
from tenfold.numerics.bands import equal_bands
from tenfold.plots._style import BLUE, GREY, INK, ORANGE, axes, label, plain_ticks, plot

_MOST_POINTS = 400
# Stretches, in days, that hold whole days or weeks, so that those cycles leave no false pattern.
_WHOLE_CYCLES = (1, 7, 28)


@plot
def along_time(times: Any, y: Any, predictions: Any, *, ax: Axes | None = None) -> Axes:
    """Actual and predicted values along dates or numbers. Past 400 times, it draws the means of short stretches."""
    check_same_order(times=times, y=y, predictions=predictions)
    actual, found = to_numbers(y, "y"), convert_column(pd.Series(times), "times")
    at, is_date = found.values, found.kind == "date"
    if found.kind == "category" or len(at) != len(actual) or np.isnan(at).any():
        raise InputError(f"times must be a date or a number for each of the {plural(len(actual), 'row')}.")
    stretch: Array = at
    unit = ""
    if len(np.unique(at)) > _MOST_POINTS:
        span = np.ptp(at)
        fitting = (
            days for days in _WHOLE_CYCLES if is_date and _MOST_POINTS / 10 <= span / days <= _MOST_POINTS
        )
        days = next(fitting, None)
        stretch = equal_bands(at, _MOST_POINTS // 2) if days is None else np.floor(at / days)
        unit = "mean of each " + ("stretch" if days is None else "day" if days == 1 else f"{days} days")
    rows = {"time": at, "actual": actual, "predicted": to_numbers(predictions, "predictions", len(actual))}
    means, ax = pd.DataFrame(rows).groupby(stretch).mean(), axes(ax)
    x = np.round(means["time"].to_numpy() * 86_400).astype("datetime64[s]") if is_date else means["time"]
    ax.plot(x, means["actual"], color=GREY, linewidth=1, label="actual")
    ax.plot(x, means["predicted"], color=BLUE, linewidth=1.2, label="predicted")
    plain_ticks(ax.yaxis)
    if is_date:
        locator = dates.AutoDateLocator(minticks=3, maxticks=9)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    ax.set(xlabel=label(getattr(times, "name", None) or "time"), ylabel=unit)
    ax.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return ax


@plot
def pattern(means: dict[str, pd.DataFrame], outcome: str, *, ax: Axes | None = None) -> Axes:
    """Frames of `actual` and `predicted` by hour or by weekday, one for each kind of day."""
    ax = axes(ax)
    for (name, frame), colour in zip(means.items(), (BLUE, ORANGE), strict=False):
        ax.plot(frame.index, frame["predicted"], color=colour, label=name or "predicted")
        ax.plot(frame.index, frame["actual"], "o", color=colour, markersize=3.5)
    ax.plot([], [], "o", color=INK if len(means) > 1 else BLUE, markersize=3.5, label="actual")
    index = next(iter(means.values())).index
    if index.dtype.kind in "if":
        ax.set_xticks(range(0, 25, 6))
    plain_ticks(ax.yaxis)
    ax.set(xlabel=index.name or "", ylabel=label(outcome, 40))
    ax.legend(
        frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, columnspacing=1
    )
    return ax
