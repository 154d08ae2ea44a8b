"""A tree, what any model predicts over two columns, and an ensemble's error against its size."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize, to_rgb
from matplotlib.patches import Patch

from tenfold.arrays import Array
from tenfold.data.convert import as_frame, to_table
from tenfold.data.table import Table
from tenfold.errors import InputError, plural, printable, quote, suggestion
from tenfold.findings import collecting
from tenfold.interface.settings import as_list, check_count
from tenfold.interface.summary import format_number
from tenfold.models.trees.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tenfold.plots._style import BLUE, COLOURS, GREY, INK, axes, label, plain_ticks, plot

MOST_LEAVES = 20
MOST_POINTS = 2000
# The width of a character, as a share of the font's size.
CHARACTER = 0.6


@plot
def tree(model: Any, *, max_depth: int | None = None, ax: Axes | None = None) -> Axes:
    """A fitted decision tree, from its root on the left to one line for each leaf on the right.

    Each split shows its question, and the upper branch is "yes". A tree of more than 20 leaves is drawn to the
    depth that has at most 20, unless `max_depth` says otherwise; an arrowhead marks a branch that goes on.
    """
    if not isinstance(model, DecisionTreeClassifier | DecisionTreeRegressor):
        raise InputError(f"plots.tree draws a fitted tenfold decision tree; got a {type(model).__name__}.")
    nodes = model.nodes_
    depth = _depth_that_fits(nodes) if max_depth is None else check_count("max_depth", max_depth)
    nodes = nodes[nodes["depth"] <= depth]
    ends = nodes[nodes["is_leaf"] | (nodes["depth"] == depth)]
    deepest = int(nodes["depth"].max())
    ax = axes(ax, height=min(1.2 + 0.3 * len(ends), 60), width=min(3 + 1.2 * deepest, 24))
    width, height = _share_of_figure(ax) * ax.figure.bbox.size * 72 / ax.figure.dpi
    size = float(np.clip(min(height / (len(ends) + 1.5) / 1.6, width / (deepest + 2) / 9.5), 5, 9))
    texts = _draw_ends(ax, model, ends, size)
    room = max(1 - (CHARACTER * max(map(len, texts)) + 1.5) * size / width, 0.3)
    _draw_splits(ax, nodes, ends, size, room * width / (CHARACTER * size))
    ax.set(xlim=(0, 1 / room), ylim=(len(ends) + 0.2, -1))
    ax.text(0, len(ends) + 0.2, "upper branch: yes", fontsize=size, color=GREY, va="bottom")
    ax.set_axis_off()
    return ax


def _share_of_figure(ax: Axes) -> Array:
    """The axes' width and height. A layout engine gives a lone one, without ticks, the whole figure."""
    alone = len(ax.figure.axes) == 1 and ax.figure.figure.get_layout_engine() is not None
    return np.full(2, 0.97) if alone else np.asarray(ax.get_position().size)


def _depth_that_fits(nodes: pd.DataFrame) -> int:
    splits = np.bincount(nodes["depth"], ~nodes["is_leaf"])
    return int(np.searchsorted(1 + splits.cumsum(), MOST_LEAVES, side="right"))


def _draw_ends(ax: Axes, model: Any, ends: pd.DataFrame, size: float) -> list[str]:
    if isinstance(model, DecisionTreeClassifier):
        shares = ends.filter(regex="^p_").to_numpy()
        colours: Any = [COLOURS[best % len(COLOURS)] for best in shares.argmax(axis=1)]
        winners = zip(ends["prediction"], shares.max(axis=1), strict=True)
        outcomes = [f"{label(name, 14)}: {share:.0%}" for name, share in winners]
    else:
        colours = colormaps["viridis"](Normalize()(ends["prediction"].to_numpy()))
        outcomes = [format_number(value) for value in ends["prediction"]]
    sizes = [plural(rows, "row") for rows in ends["rows"]]
    texts = [f"{outcome}  ({rows})" for outcome, rows in zip(outcomes, sizes, strict=True)]
    for line, (text, colour, is_leaf) in enumerate(zip(texts, colours, ends["is_leaf"], strict=True)):
        ax.plot(1, line, "o" if is_leaf else ">", color=colour, markersize=0.8 * size, zorder=3)
        ax.annotate(
            text, (1, line), (size, 0), textcoords="offset points", fontsize=size, va="center", color=INK
        )
    return texts


def _draw_splits(ax: Axes, nodes: pd.DataFrame, ends: pd.DataFrame, size: float, characters: float) -> None:
    """Each question stands on the branch that leads to its split, in a band that no other node has."""
    children = nodes.groupby("parent").groups
    line = dict(zip(ends.index, map(float, range(len(ends))), strict=True))
    levels = dict.fromkeys(ends.index, 0)
    splits = [node for node in nodes.index if node not in line]
    for node in reversed(splits):
        line[node] = sum(line[child] for child in children[node]) / 2
        levels[node] = 1 + max(levels[child] for child in children[node])
    across = {-1: 0.0, **dict.fromkeys(ends.index, 1.0)}
    for node in splits:  # a short branch has more room for each of its questions
        start = across[nodes.at[node, "parent"]]
        across[node] = start + (0.98 - start) / levels[node]
        fits = max(int((across[node] - start) * characters), 6)
        name = printable(nodes.at[node, "column"])
        parts = [name, nodes.at[children[node][0], "condition"][len(name) + 1 :]]
        for part, side, shift in zip(parts, ("bottom", "top"), (0.5, -1.5), strict=True):
            shown = label(part.replace("<=", "≤", side == "top"), fits)
            place: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "va": side}
            ax.annotate(shown, (across[node], line[node]), (-2, shift), fontsize=size, color=INK, **place)
    for node, parent in nodes["parent"].items():
        xs = [across[parent], across[parent], across[node]]
        ys = [line.get(parent, line[node]), line[node], line[node]]
        ax.plot(xs, ys, color=GREY, linewidth=0.5 + 1.2 * nodes.at[node, "rows"] / nodes.at[0, "rows"])


@plot
def decision_regions(
    model: Any, X: Any, y: Any = None, *, columns: Any = None, points: int = 150, ax: Axes | None = None
) -> Axes:
    """Any model's predicted class, or number, over two numeric columns of X, with the rows on top.

    Parameters
    ----------
    y : array, optional
        Colours the rows.
    columns : two names or positions
        Needed if X has more than two. The others are held at their median or their commonest level.
    points : int
        The grid's steps along each side.
    """
    table, points = to_table(X), check_count("points", points, 2)
    pair = _two_columns(table, columns)
    if y is not None and len(y := np.ravel(y)) != len(table):
        raise InputError(f"X has {plural(len(table), 'row')}, but y has {len(y):,}.")
    sides = [_side(table.values[:, column], points) for column in pair]
    with collecting():
        predicted = np.asarray(model.predict(_grid(X, table, pair, sides))).reshape(points, points)
    ax, rows = axes(ax), np.random.default_rng(0).permutation(len(table))[:MOST_POINTS]
    if hasattr(model, "classes_"):
        classes = pd.Index(model.classes_)
        palette = np.array([to_rgb(COLOURS[k % len(COLOURS)]) for k in range(len(classes))])
        codes = classes.get_indexer(predicted.ravel()).reshape(points, points)
        pale = ListedColormap(0.72 + 0.28 * palette)
        ax.pcolormesh(*sides, codes, cmap=pale, vmin=-0.5, vmax=len(classes) - 0.5, rasterized=True)
        named = zip(classes[:10], palette, strict=False)
        keys = [Patch(color=colour, label=label(name, 14)) for name, colour in named]
        ax.legend(handles=keys, frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        colours = None if y is None else np.vstack([palette, to_rgb(GREY)])[classes.get_indexer(y[rows])]
    else:
        mesh = ax.pcolormesh(*sides, predicted, cmap="viridis", rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label="prediction")
        colours = None if y is None else mesh.to_rgba(_as_numbers(y)[rows])
    across, up = table.values[rows][:, pair].T
    size, fill = 14 if len(rows) < 500 else 6, INK if colours is None else colours
    ax.scatter(across, up, s=size, color=fill, edgecolors="white", linewidths=0.3)
    ax.set(xlabel=label(table.schema.names[pair[0]]), ylabel=label(table.schema.names[pair[1]]))
    plain_ticks(ax.xaxis, ax.yaxis)
    return ax


def _as_numbers(y: Array) -> Array:
    try:
        return np.asarray(pd.Series(y).astype("Float64").to_numpy(np.float64, na_value=np.nan))
    except (TypeError, ValueError):
        raise InputError("The model predicts numbers, so y must hold numbers too, or be left out.") from None


def _two_columns(table: Table, columns: Any) -> list[int]:
    names = table.schema.names
    wanted = names if columns is None else as_list(columns)
    pair = []
    for name in wanted:
        if str(name) not in names and name not in range(len(names)):
            raise InputError(f"X has no column {quote(name)}. {suggestion(name, names)}")
        pair.append(names.index(str(name)) if str(name) in names else int(name))
    if len(pair) != 2 or pair[0] == pair[1]:
        raise InputError("Name two different columns to draw, with columns=.")
    for column in pair:
        if table.schema.kinds[column] != "number" or np.isnan(table.values[:, column]).all():
            raise InputError(f"Column {quote(names[column])} does not hold numbers. Choose two that do.")
    return pair


def _side(values: Array, points: int) -> Array:
    low, high = np.nanmin(values), np.nanmax(values)
    pad = 0.04 * (high - low or abs(high) or 1)
    return np.linspace(low - pad, high + pad, points)


def _grid(X: Any, table: Table, pair: list[int], sides: list[Array]) -> Any:
    """Rows of X's own kind. Each other column repeats one of its own cells, and so keeps its type."""
    planes = dict(zip(pair, (plane.ravel() for plane in np.meshgrid(*sides)), strict=True))
    frame, cells = as_frame(X), {}
    given = pd.DataFrame(np.asarray(X)) if frame is None else frame
    for column, kind in enumerate(table.schema.kinds):
        values = pd.Series(table.values[:, column]).dropna()
        usual = values.mode() if kind == "category" else [values.quantile(0.5, interpolation="lower")]
        rows = np.full(len(planes[pair[0]]), (values == usual[0]).idxmax() if len(values) else 0)
        cells[given.columns[column]] = planes[column] if column in planes else given.iloc[rows, column].array
    return pd.DataFrame(cells).to_numpy() if frame is None else pd.DataFrame(cells)


@plot
def oob_curve(frame: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The out-of-bag error against the number of members, from a forest's or a bag's `oob_curve(X, y)`."""
    if not isinstance(frame, pd.DataFrame) or "error" not in frame or frame.empty:
        raise InputError("plots.oob_curve takes the frame of model.oob_curve(X, y).")
    ax, errors = axes(ax), frame["error"]
    ax.axhline(errors.iloc[-1], color=GREY, linewidth=0.8, linestyle=":")
    ax.plot(errors.index, errors, color=BLUE)
    what = "error rate" if frame.attrs.get("metric") == "error" else "squared error"
    ax.set(xlabel="members", ylabel=f"out-of-bag {what}", xlim=(0, None))
    plain_ticks(ax.xaxis, ax.yaxis)
    return ax
