"""What each column contributes: to one row's prediction, and over a table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tenfold.arrays import Array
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
    row, values = _one_row(row), _one_row(values)
    if not isinstance(row, pd.Series) or BASE not in row.index:
        raise InputError("This plot needs one row of model.contributions(X), such as its .iloc[0].")
    cells = {} if values is None else {str(name): cell for name, cell in dict(values).items()}
    names, steps = _steps(row.drop(BASE).astype(np.float64), cells, check_count("most", most))
    base = float(row[BASE])
    ends, heights = base + np.cumsum(steps), -np.arange(len(steps))

    ax = axes(ax, height=1.3 + 0.36 * len(steps))
    ax.barh(heights, steps, 0.62, ends - steps, color=[ORANGE if step > 0 else BLUE for step in steps])
    ax.vlines(ends, heights - 1, heights, color=GREY, linewidth=0.7)
    ax.plot(ends[-1], -len(steps), "D", color=INK, markersize=5)
    ax.axvline(base, color=GREY, linestyle="--", linewidth=1)
    # The amounts stand in a column of their own, where no bar or line can cross them.
    amounts = [("+" if step > 0 else "") + _amount(float(f"{step:.3g}")) for step in steps]
    for place, text in enumerate([*amounts, _amount(float(ends[-1]))]):
        ax.text(1.03, -place, text, transform=ax.get_yaxis_transform(), va="center", fontsize="small")
    ax.set_yticks(-np.arange(len(steps) + 1), [*names, "prediction"], fontsize="small")
    ax.use_sticky_edges = False  # or a bar's edge would hide the base's line in the axis
    ax.margins(x=0.06)
    ax.set_xlabel(f"from a base of {_amount(base)}")
    plain_ticks(ax.xaxis)
    ax.locator_params(axis="x", nbins=3)
    return ax


@plot
def contributions(frame: pd.DataFrame, X: Any = None, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """A dot for each row's contribution, for the columns that contribute most.

    Takes `model.contributions(X)`. With X, a number above its median is orange, and one below it blue.
    Levels and gaps are grey.
    """
    if not isinstance(frame, pd.DataFrame) or BASE not in frame:
        raise InputError("This plot needs the frame of model.contributions(X).")
    given = pd.DataFrame(index=frame.index) if X is None else _named(X)
    if len(given) != len(frame):
        raise InputError(
            f"X has {plural(len(given), 'row')}, but there are contributions for {len(frame):,}."
        )
    leading = frame.drop(columns=BASE).abs().mean().nlargest(check_count("most", most)).index
    rng, ax = np.random.default_rng(0), axes(ax, height=1.3 + 0.3 * len(leading))
    rows = rng.permutation(len(frame))[:_MOST_POINTS]
    many = len(rows) > 100
    used: set[str] = set()
    for place, name in enumerate(leading):
        colours = _colours(given, name)[rows]
        used.update(colours)
        heights = rng.uniform(-0.28, 0.28, len(rows)) - place
        size = 7 if many else 13
        ax.scatter(frame[name].iloc[rows], heights, size, colours, alpha=0.7, linewidths=0, rasterized=many)
    if used - {GREY}:
        for colour, text in ((BLUE, "low value"), (ORANGE, "high value"), (GREY, "other")):
            if colour in used:
                ax.plot([], [], "o", color=colour, markersize=4, label=text)
        spacing = {"borderaxespad": 0, "handletextpad": 0, "columnspacing": 0.4}
        ax.legend(
            frameon=False, ncols=3, loc="lower right", bbox_to_anchor=(1, 1), fontsize="small", **spacing
        )
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_yticks(-np.arange(len(leading)), [label(name, 24) for name in leading], fontsize="small")
    ax.set_xlabel("contribution to the prediction")
    plain_ticks(ax.xaxis)
    ax.locator_params(axis="x", nbins=4)
    return ax


def cell_text(value: Any) -> str:
    """A cell as a reader would write it."""
    if pd.isna(value):
        return "(missing)"
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return format_number(float(value)) if isinstance(value, float) and value % 1 else level_name(value)


def _one_row(given: Any) -> Any:
    return given.iloc[0] if isinstance(given, pd.DataFrame) and len(given) == 1 else given


def _steps(parts: pd.Series, cells: dict[str, Any], most: int) -> tuple[list[str], list[float]]:
    """The names and sizes of the largest parts, and then of all the others together."""
    parts = parts.iloc[np.argsort(-parts.abs().to_numpy(), kind="stable")]
    if len(parts) == most + 1:  # one other column may as well have its name
        most += 1
    shown, others = parts.iloc[:most], parts.iloc[most:]
    names = [
        label(name, 20) + (f" = {label(cell_text(cells[name]), 16)}" if name in cells else "")
        for name in shown.index
    ]
    if others.empty:
        return names, shown.to_list()
    return [*names, plural(len(others), "other column")], [*shown, others.sum()]


def _amount(value: float) -> str:
    text = f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else format_number(value)
    return text.replace("-", "−")


def _named(X: Any) -> pd.DataFrame:
    """X under the names that its contributions have."""
    frame = as_frame(X)
    return pd.DataFrame(X).add_prefix("x") if frame is None else frame.rename(columns=str)


def _colours(given: pd.DataFrame, name: str) -> Array:
    colours = np.full(len(given), GREY)
    if name in given and (column := convert_column(given[name], name)).kind != "category":
        ranks = pd.Series(column.values).rank()
        side = (ranks - ranks.mean()).to_numpy()
        colours[side > 0], colours[side < 0] = ORANGE, BLUE
    return colours
