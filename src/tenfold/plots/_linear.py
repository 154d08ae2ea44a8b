"""A linear model's coefficients, and the checks of its residuals."""

from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from tenfold.arrays import Array
from tenfold.data.sample import check_same_order, to_numbers
from tenfold.errors import InputError
from tenfold.interface.settings import check_count
from tenfold.models.linear.base import INTERCEPT
from tenfold.plots._style import BLUE, COLOURS, GREY, INK, ORANGE, axes, label, plot

_MOST_POINTS = 20_000
_ROWS_NAMED = 3


@plot
def residuals(
    model: Any, X: Any = None, y: Any = None, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Residuals against fitted values, with their running mean. A bend means a missing term.

    Takes a model and the arguments of its `fit`, or a frame with `fitted` and `residual`, such as
    `diagnostics` returns. Any regressor will do.
    """
    rows = _diagnostics(model, X, y, sample_weight, ["fitted", "residual"])
    ax = axes(ax)
    ax.axhline(0, color=GREY, linewidth=1)
    _scatter(ax, rows["fitted"], rows["residual"], rows["residual"].abs())
    if len(rows) >= 30:
        ordered = rows[["fitted", "residual"]].sort_values("fitted").to_numpy()
        means = [part.mean(axis=0) for part in np.array_split(ordered, min(20, round(len(rows) ** 0.4)))]
        ax.plot(*np.transpose(means), color=ORANGE, linewidth=2)
    ax.set(xlabel="fitted value", ylabel="residual")
    return ax


@plot
def qq(
    model: Any, X: Any = None, y: Any = None, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Sorted residuals against normal quantiles, with a line through the quartiles.

    Takes the same as `residuals`. It uses standardized residuals, if the model gives them.
    """
    rows = _diagnostics(model, X, y, sample_weight, ["residual"])
    scaled = "standardized" in rows and rows["standardized"].notna().any()
    values = rows["standardized" if scaled else "residual"].dropna().sort_values()
    expected = pd.Series(special.ndtri((np.arange(len(values)) + 0.5) / len(values)), values.index)
    ax = axes(ax)
    low, high = values.quantile([0.25, 0.75])
    ends = expected.iloc[[0, -1]].to_numpy()
    ax.plot(ends, (low + high) / 2 + ends * (high - low) / (2 * special.ndtri(0.75)), color=GREY, linewidth=1)
    _scatter(ax, expected, values, values.abs())
    ax.set(xlabel="normal quantile", ylabel="standardized residual" if scaled else "residual")
    return ax


@plot
def leverage(
    model: Any, X: Any = None, y: Any = None, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Standardized residuals against leverage, with the most influential rows named.

    Takes a model with `diagnostics` and the arguments of its `fit`, or that frame. For least squares,
    dashes mark Cook's distances of 0.5 and 1.
    """
    every = _diagnostics(model, X, y, sample_weight, ["leverage"])
    rows = _complete(every, ["leverage", "standardized", "cooks_distance"])
    ax = axes(ax)
    ax.axhline(0, color=GREY, linewidth=1)
    _scatter(ax, rows["leverage"], rows["standardized"], rows["cooks_distance"])
    ax.set_xlim(left=0)
    ax.set_ylim(ax.get_ylim())
    # D = r² h / (rank (1 − h)), and the leverages sum to the rank. Deviance residuals do not obey it.
    rank, h = every["leverage"].sum(), rows["leverage"]
    if np.allclose(rows["standardized"] ** 2 * h / (rank * (1 - h)), rows["cooks_distance"]):
        grid = np.linspace(0, min(1, ax.get_xlim()[1]), 200)[1:]
        for distance in (0.5, 1):
            contour = np.sqrt(distance * rank * (1 - grid) / grid)
            ax.plot(grid, np.outer(contour, [-1, 1]), color=ORANGE, linewidth=1, linestyle="--", scalex=False)
    hidden = len(every) - len(rows)
    note = f" ({hidden:,} of leverage 1 not shown)" if hidden else ""
    ax.set(xlabel=f"leverage{note}", ylabel="standardized residual")
    return ax


@plot
def coefficients(model: Any, *, level: float = 0.95, most: int = 15, ax: Axes | None = None) -> Axes:
    """Each term's estimate, in the data's own units, with its interval if it has one.

    Takes any model with `coefficients()`, or that frame. Of more than `most` terms, it shows those
    furthest from 0: in standard errors if there are any. The intercept is left out.
    """
    if not isinstance(model, pd.DataFrame) and not hasattr(model, "coefficients"):
        raise InputError(f"{type(model).__name__} has no coefficients(). Pass a fitted linear model.")
    table = _complete(model if isinstance(model, pd.DataFrame) else model.coefficients(level), ["estimate"])
    slopes = table[table.index.get_level_values(-1) != INTERCEPT]
    table = slopes if len(slopes) else table
    several = table.index.nlevels > 1
    sizes = table["estimate"].abs()
    if "std_error" in table and table["std_error"].gt(0).any():
        sizes = sizes / table["std_error"]
    sizes = sizes.fillna(0).groupby(level=-1, sort=False).max()
    terms = sizes.index[sizes.index.isin(sizes.nlargest(check_count("most", most)).index)]
    groups = list(table.groupby(level=0, sort=False)) if several else [(None, table)]
    ax = axes(ax, height=1.2 + len(terms) * min(0.2 + 0.04 * len(groups), 0.5))
    ax.axvline(0, color=GREY, linewidth=1)
    for place, (name, group) in enumerate(groups):
        shown, colour = (group.droplevel(0) if several else group), COLOURS[place % len(COLOURS)]
        shown = shown[shown.index.isin(terms)]
        heights = -terms.get_indexer(shown.index) - 0.7 * ((place + 0.5) / len(groups) - 0.5)
        if "lower" in shown:
            ax.hlines(heights, shown["lower"], shown["upper"], color=colour, linewidth=1.5)
        ax.scatter(shown["estimate"], heights, s=16, color=colour, zorder=3, label=label(name, 16))
    if several:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0)
    else:  # beside a large coefficient, one in small units would pass for 0
        for height, estimate in zip(heights, shown["estimate"], strict=True):
            where, text = ax.get_yaxis_transform(), f"{estimate:.3g}"
            ax.text(1.02, height, text, transform=where, va="center", fontsize="small", color=INK)
    ax.set_yticks(-np.arange(len(terms)), [label(term, 28) for term in terms], fontsize="small")
    ax.set_ylim(0.4 - len(terms), 0.6)
    coverage = "" if isinstance(model, pd.DataFrame) else f"{100 * level:g}% "
    interval = f", with its {coverage}interval" if "lower" in table else ""
    count = f"\n{len(terms)} of {len(sizes):,} terms" if len(terms) < len(sizes) else ""
    ax.set_xlabel(f"estimate{interval}{count}")
    return ax


def _diagnostics(model: Any, X: Any, y: Any, sample_weight: Any, needed: list[str]) -> pd.DataFrame:
    if isinstance(model, pd.DataFrame):
        return _complete(model, needed)
    if X is None or y is None:
        raise InputError("A model keeps no rows. Pass the X and y that it was fitted to, as well.")
    if hasattr(model, "diagnostics"):
        weighted = sample_weight is not None and "sample_weight" in signature(model.diagnostics).parameters
        weights = {"sample_weight": sample_weight} if weighted else {}
        return _complete(model.diagnostics(X, y, **weights), needed)
    if hasattr(model, "classes_") or not hasattr(model, "predict"):
        raise InputError(
            f"{type(model).__name__} has no residuals. Pass a regressor, or a LogisticRegression."
        )
    check_same_order(X=X, y=y)
    fitted = model.predict(X)
    columns = {"fitted": fitted, "residual": to_numbers(y, "y", len(fitted)) - fitted}
    return _complete(pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None), needed)


def _complete(table: pd.DataFrame, needed: list[str]) -> pd.DataFrame:
    rows = table.dropna(subset=needed) if set(needed) <= set(table.columns) else table[:0]
    if not len(rows):
        raise InputError(f"This plot needs {', '.join(needed)}, which this model or frame does not give.")
    return rows


def _scatter(ax: Axes, x: pd.Series, y: pd.Series, importance: pd.Series) -> None:
    """Points, with the most important named. Of very many, it draws the most important and a sample."""
    order: Array = np.argsort(-importance.to_numpy(), kind="stable")
    if len(order) > _MOST_POINTS:
        rest = np.random.default_rng(0).choice(order[2000:], _MOST_POINTS - 2000, replace=False)
        order = np.concatenate([order[:2000], rest])
    many = len(order) > 1000
    style: dict[str, Any] = {"s": 7, "alpha": 0.35, "rasterized": True} if many else {"s": 14, "alpha": 0.6}
    ax.scatter(x.iloc[order], y.iloc[order], color=BLUE, linewidths=0, **style)
    middle = (x.min() + x.max()) / 2
    for row in order[:_ROWS_NAMED]:
        inward, align = (-4, "right") if x.iloc[row] > middle else (4, "left")
        name, point = label(x.index[row], 12), (x.iloc[row], y.iloc[row])
        place: dict[str, Any] = {"textcoords": "offset points", "ha": align, "va": "center"}
        ax.annotate(name, point, xytext=(inward, 0), fontsize="x-small", color=INK, **place)
