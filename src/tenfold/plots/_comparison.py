"""Models side by side."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tenfold.plots._style import BLUE, GREY, SKY, axes, label, plot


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
