"""What a model's predictions depend on."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from tenfold.errors import InputError
from tenfold.interface.settings import check_count
from tenfold.plots._style import BLUE, COLOURS, GREY, INK, axes, label, plain_ticks, plot


@plot
def importance(frame: pd.DataFrame, *, most: int = 15, ax: Axes | None = None) -> Axes:
    """The largest permutation importances, with two standard errors each way.

    It takes the frame of `assess.permutation_importance`, or of a forest's `importance`.
    """
    top = frame.sort_values("importance", ascending=False, kind="stable")[:most]
    ax, heights = axes(ax, height=1 + 0.25 * len(top)), -np.arange(len(top))
    ax.barh(heights, top["importance"], color=BLUE, height=0.65)
    reach = 2 * top["std_error"].fillna(0)
    ax.errorbar(top["importance"], heights, xerr=reach, fmt="none", ecolor=INK, elinewidth=1)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(heights, [label(name, 24) for name in top.index])
    ax.set_xlabel(f"worsening of {frame.attrs.get('metric', 'the error')} when shuffled")
    plain_ticks(ax.xaxis)
    return ax


@plot
def relevance(model: Any, *, most: int = 15, ax: Axes | None = None) -> Axes:
    """The columns of largest `relevance_`, in a kernel model fitted with `method="compact"`."""
    if not hasattr(model, "relevance_"):
        raise InputError('This plot needs a kernel model that was fitted with method="compact".')
    top = model.relevance_.nlargest(check_count("most", most))
    ax, heights = axes(ax, height=1 + 0.25 * len(top)), -np.arange(len(top))
    ax.barh(heights, top, color=BLUE, height=0.65)
    ax.set_yticks(heights, [label(name, 24) for name in top.index])
    ax.set_xlabel("spread over bandwidth")
    return ax


@plot
def partial_dependence(frame: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The mean prediction at each value of a column, from `assess.partial_dependence`.

    Of more than ten classes, it shows the ten that move most.
    """
    if frame.index.dtype.kind == "m":
        frame = frame.set_axis((frame.index / pd.Timedelta(days=1)).rename(f"{frame.index.name}, in days"))
    moving = np.sort(np.argsort(-np.ptp(frame.to_numpy(), axis=0), kind="stable")[: len(COLOURS)])
    ax, shown = axes(ax), frame.iloc[:, 1:] if frame.shape[1] == 2 else frame.iloc[:, moving]
    levels = frame.attrs.get("levels", frame.index.dtype.kind not in "ifM")
    names = [str(name).removeprefix("p_") for name in shown.columns]
    outcome = "mean prediction" if list(frame) == ["prediction"] else "mean probability"
    if len(names) == 1 and outcome == "mean probability":
        outcome += f" of {label(names[0], 14)}"
    if levels and len(names) == 1:
        shown = shown.sort_values(shown.columns[0])
    for position, (name, colour) in enumerate(zip(names, COLOURS, strict=False)):
        values = shown.iloc[:, position].to_numpy()
        if levels:
            ax.plot(values, np.arange(len(shown)), "o", color=colour, markersize=5, label=label(name, 14))
        else:
            ax.plot(shown.index.to_numpy(), values, ".-", color=colour, label=label(name, 14))
    if levels:
        ticks = [label(level, 20) for level in shown.index]
        ax.set_yticks(np.arange(len(shown)), ticks, fontsize=min(10, 150 / len(shown)))
        ax.set(xlabel=outcome, ylabel=label(frame.index.name), ylim=(-0.6, len(shown) - 0.4))
        ax.grid(axis="y", color=GREY, alpha=0.2)
    else:
        ax.set(xlabel=label(frame.index.name, 48), ylabel=outcome)
        plain_ticks(ax.yaxis)
    if not levels and frame.index.dtype.kind not in "if":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=7))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        plain_ticks(ax.xaxis)
    if len(names) > 1:
        title = f"{len(names)} of {frame.shape[1]}" if len(names) < frame.shape[1] else None
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small", title=title)
    return ax
