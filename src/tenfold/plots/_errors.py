"""Held-out errors: those of a regression model, and of models side by side."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tenfold.data.sample import check_same_order, to_numbers
from tenfold.plots._style import BLUE, GREY, INK, SKY, axes, label, plain_ticks, plot


@plot
def prediction_errors(y: Any, predictions: Any, *, ax: Axes | None = None) -> Axes:
    """Residuals against predictions, from any model's held-out predictions."""
    check_same_order(y=y, predictions=predictions)
    actual = to_numbers(y, "y")
    ax, predicted = axes(ax), to_numbers(predictions, "predictions", len(actual))
    opacity = float(np.clip(15 / np.sqrt(len(actual)), 0.08, 0.8))
    residuals = actual - predicted
    many = len(actual) > 500
    ax.scatter(predicted, residuals, s=10, color=BLUE, alpha=opacity, linewidths=0, rasterized=many)
    worst = np.argsort(-np.abs(residuals))[:5]  # the rows that matter most must not be the faintest
    ax.scatter(predicted[worst], residuals[worst], s=12, color=BLUE, linewidths=0)
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.set(xlabel="prediction", ylabel="actual − predicted")
    plain_ticks(ax.xaxis, ax.yaxis)
    return ax


@plot
def coverage(bands: pd.DataFrame, level: float, *, ax: Axes | None = None) -> Axes:
    """The share of rows inside their intervals, from a frame of `estimate`, `lower` and `upper` by band."""
    ax, heights = axes(ax), np.arange(len(bands))
    ax.axvline(100 * level, color=GREY, linestyle="--", linewidth=1)
    ax.hlines(heights, 100 * bands["lower"], 100 * bands["upper"], color=BLUE, linewidth=2)
    ax.plot(100 * bands["estimate"], heights, "o", color=BLUE)
    ax.set_yticks(heights, list(bands.index), fontsize="small")
    ax.set(xlabel=f"% of rows inside their {level:.0%} interval", ylabel="prediction")
    ax.set_ylim(-0.6, len(bands) - 0.4)
    ax.set_xlim(min(70, 100 * bands["lower"].min() - 2), 100.5)
    return ax


@plot
def leaderboard(study: Any, *, ax: Axes | None = None) -> Axes:
    """Each model's score with its interval, best at the top. Takes a study, or its `leaderboard`."""
    board = getattr(study, "leaderboard", study)
    ax = axes(ax, height=1 + 0.35 * len(board))
    colours = [BLUE, *(SKY if tie else GREY for tie in board["tie"][1:])]
    heights = -np.arange(len(board))
    ax.hlines(heights, board["lower"], board["upper"], colors=colours, linewidth=2)
    ax.scatter(board["score"], heights, c=colours, zorder=3)
    ax.set_yticks(heights, [label(name) for name in board.index])
    ax.set_ylim(heights[-1] - 0.6, 0.6)
    ax.set_xlabel(f"held-out {board.attrs.get('metric', 'score')}, with its 95% interval")
    return ax
