"""What each column contributes: to one row's prediction, and over a table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tenfold.data.columns import convert_column, level_name
from tenfold.data.convert import as_frame
from tenfold.errors import InputError, plural
from tenfold.interface.settings import check_count
from tenfold.interface.summary import format_number
from tenfold.plots._style import BLUE, GREY, INK, ORANGE, axes, label, plain_ticks, plot
from tenfold.predictors.explain.frame import BASE

_MOST_POINTS = 1000


@plot
def waterfall(row: Any, values: Any = None, *, most: int = 8, ax: Axes | None = None) -> Axes:
    """The steps from the base to one prediction, the largest first.

    Takes one row of `model.contributions(X)` and, to show them, that row's own `values`.
    """
    row, values = (
        each.iloc[0] if isinstance(each, pd.DataFrame) and len(each) == 1 else each for each in (row, values)
    )
    if not isinstance(row, pd.Series) or BASE not in row.index:
        raise InputError("This plot needs one row of model.contributions(X), such as its .iloc[0].")
    parts = row.drop(BASE).astype(np.float64)
    parts = parts.iloc[np.argsort(-parts.abs().to_numpy(), kind="stable")]
    shown, cells = (
        parts[: check_count("most", most)],
        {} if values is None else {str(k): v for k, v in dict(values).items()},
    )
    names = [
        label(name, 20) + (f" = {label(_cell(cells[name]), 16)}" if name in cells else "")
        for name in shown.index
    ]
    steps = shown.to_list()
    if rest := len(parts) - len(shown):
        names, steps = [*names, plural(rest, "other column")], [*steps, parts[len(shown) :].sum()]
    ends, heights = row[BASE] + np.cumsum(steps), -np.arange(len(steps))
    ax = axes(ax, height=1.3 + 0.28 * len(steps))
    ax.barh(heights, steps, 0.62, ends - steps, color=[ORANGE if step > 0 else BLUE for step in steps])
    ax.vlines(ends[:-1], heights[1:], heights[:-1], color=GREY, linewidth=0.7)
    for height, end, step in zip(heights, ends, steps, strict=True):
        text = ("+" if step > 0 else "") + format_number(float(f"{step:.3g}")).replace("-", "−")
        ax.annotate(
            text,
            (max(end, end - step), height),
            (3, 0),
            textcoords="offset points",
            va="center",
            fontsize="small",
        )
    ax.axvline(row[BASE], color=GREY, linestyle="--", linewidth=1)
    ax.set_yticks(heights, names, fontsize="small")
    low, high = min(ends.min(), row[BASE]), max(ends.max(), row[BASE])
    room = (high - low) or 1.0
    ax.set_xlim(low - 0.04 * room, high + 0.3 * room)
    ax.set_xlabel(f"from {format_number(float(row[BASE]))} to {format_number(float(ends[-1]))}")
    plain_ticks(ax.xaxis)
    ax.locator_params(axis="x", nbins=4)
    return ax


@plot
def contributions(frame: pd.DataFrame, X: Any = None, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """A dot for each row's contribution, for the columns that contribute most.

    Takes `model.contributions(X)`. With X, a number above its median is orange, and one below it blue.
    """
    if not isinstance(frame, pd.DataFrame) or BASE not in frame:
        raise InputError("This plot needs the frame of model.contributions(X).")
    given = (
        None
        if X is None
        else pd.DataFrame(X).add_prefix("x")
        if (found := as_frame(X)) is None
        else found.rename(columns=str)
    )
    if given is not None and len(given) != len(frame):
        raise InputError(
            f"X has {plural(len(given), 'row')}, but there are contributions for {len(frame):,}."
        )
    leading = frame.drop(columns=BASE).abs().mean().nlargest(check_count("most", most)).index
    rng, ax = np.random.default_rng(0), axes(ax, height=1.3 + 0.3 * len(leading))
    rows = rng.permutation(len(frame))[:_MOST_POINTS]
    for place, name in enumerate(leading):
        colours = np.full(len(rows), GREY)
        if (
            given is not None
            and name in given
            and (column := convert_column(given[name], name)).kind != "category"
        ):
            ranks = pd.Series(column.values).rank()
            side = (ranks - ranks.mean()).to_numpy()[rows]
            colours[side > 0], colours[side < 0] = ORANGE, BLUE
        heights = rng.uniform(-0.28, 0.28, len(rows)) - place
        ax.scatter(
            frame[name].iloc[rows],
            heights,
            s=7,
            c=colours,
            alpha=0.6,
            linewidths=0,
            rasterized=len(rows) > 100,
        )
    if given is not None:
        for colour, text in ((BLUE, "low value"), (ORANGE, "high value")):
            ax.plot([], [], "o", color=colour, markersize=4, label=text)
        ax.legend(
            frameon=False,
            ncols=2,
            loc="lower right",
            bbox_to_anchor=(1, 1),
            borderaxespad=0,
            fontsize="small",
        )
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_yticks(-np.arange(len(leading)), [label(name, 24) for name in leading])
    ax.set_xlabel("contribution to the prediction")
    plain_ticks(ax.xaxis)
    return ax


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "(missing)"
    return format_number(float(value)) if isinstance(value, float) and value % 1 else level_name(value)
