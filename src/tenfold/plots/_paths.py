"""Coefficient paths, tuning curves, and how a kernel model chose its bandwidth."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator

from tenfold.arrays import Array, Vector
from tenfold.errors import InputError, quote, suggestion
from tenfold.estimator.base import record_of
from tenfold.interface.settings import check_count, check_flag
from tenfold.plots._style import BLUE, COLOURS, GREY, INK, RED, axes, label, plain_ticks, plot

_LOSS_NAMES = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "log_loss": "log loss",
    "brier": "Brier score",
    "error": "error rate",
    "auc": "1 − AUC",
}
_LINE_COLOURS = tuple(colour for colour in COLOURS if colour != GREY)
_MOST_ERROR_BARS = 120


@plot
def coefficient_path(
    model: Any, *, top: int = 8, scaled: bool = True, of_class: Any = None, ax: Axes | None = None
) -> Axes:
    """Each coefficient against alpha, with the penalty relaxing from left to right.

    Parameters
    ----------
    model : a fitted Ridge, Lasso or LogisticLasso
        It needs a path: an `alpha` of "auto" or a list, or `solver="lars"`.
    top : int
        The number of lines to name: those that are largest at the chosen alpha. The others are grey.
    scaled : bool
        Show coefficients on the scale that is penalised, where they can be compared, and not in the
        data's own units.
    of_class : optional
        With three or more classes, draw only this one's coefficients.
    """
    path = _slopes(model, check_flag("scaled", scaled), of_class)
    alphas, values = path.index.to_numpy(), path.to_numpy()
    at_choice = values[np.argmin(np.abs(alphas - model.alpha_))]
    order = np.lexsort((-np.abs(values).max(axis=0), -np.abs(at_choice)))
    named = order[: check_count("top", top, 0)]

    ax = axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.6)
    # An exact path is straight between its knots only on a linear axis.
    if alphas[-1] > 0 and not hasattr(model, "knots_"):
        ax.set_xscale("log")
    others = [np.column_stack([alphas, values[:, term]]) for term in order[len(named) :]]
    lines = LineCollection(others, colors=GREY, linewidths=0.6, alpha=0.4, rasterized=len(others) > 100)
    ax.add_collection(lines)
    colours = [_LINE_COLOURS[rank % len(_LINE_COLOURS)] for rank in range(len(named))]
    for term, colour in zip(named, colours, strict=True):
        ax.plot(alphas, values[:, term], color=colour, linewidth=1.5, label=path.columns[term])
    ax.set_xlim(alphas[0], alphas[-1])
    if hasattr(model, "tuning_"):
        _mark_choice(ax, model.alpha_, f"chosen, {model.alpha_:.3g}")
    _name_lines(ax, list(path.columns[named]), values[-1, named], colours)
    ax.set_xlabel("alpha")
    ax.set_ylabel("scaled coefficient" if scaled else "coefficient")
    return ax


def _slopes(model: Any, scaled: bool, of_class: Any) -> pd.DataFrame:
    """The lines that ever leave 0, under the names to show."""
    if not hasattr(type(model), "path_") or not hasattr(type(model), "alpha_"):
        raise InputError(f"A path needs a Ridge, a Lasso or a LogisticLasso; got {type(model).__name__}.")
    path = model.path_
    if len(path) < 2:
        raise InputError('This model was fitted at one alpha, so it has no path. Use alpha="auto" or a list.')
    scale = record_of(model).scale if scaled else np.ones(len(record_of(model).scale))
    multiples = np.concatenate([np.zeros(int(model.fit_intercept)), scale])
    path = path * np.tile(multiples, path.shape[1] // max(len(multiples), 1))
    if of_class is not None:
        if path.columns.nlevels == 1:
            raise InputError("of_class is for a model of three or more classes. Leave it out.")
        if of_class not in list(model.classes_):
            raise InputError(f"There is no class {quote(of_class)}. {suggestion(of_class, model.classes_)}")
        path = path[of_class]
    path = path.loc[:, path.to_numpy().any(axis=0)]
    by_class = path.columns.nlevels > 1
    names = [f"{term}: {level}" for level, term in path.columns] if by_class else path.columns
    return path.set_axis([label(name, 24) for name in names], axis=1)


def _name_lines(ax: Axes, names: list[str], ends: Vector, colours: list[str]) -> None:
    """Write names in the right margin, moved apart where lines end close together."""
    low, high = ax.get_ylim()
    heights, order = (ends - low) / (high - low), np.argsort(ends, kind="stable")
    steps = min(0.06, 0.96 / max(len(names), 1)) * np.arange(len(names))
    # Without its steps, a column of names that do not touch is any rising sequence.
    floors = heights[order] - steps
    rising = (np.maximum.accumulate(floors) + np.minimum.accumulate(floors[::-1])[::-1]) / 2
    for line, height in zip(order, np.clip(rising, 0.02, 0.98 - steps.max(initial=0)) + steps, strict=True):
        leader = {"arrowstyle": "-", "color": colours[line], "relpos": (0, 0.5), "shrinkB": 0}
        style: dict[str, Any] = {"va": "center", "fontsize": 8, "color": INK, "arrowprops": leader}
        ax.annotate(names[line], (1, heights[line]), (1.05, height), xycoords="axes fraction", **style)


def _mark_choice(ax: Axes, position: float, words: str) -> None:
    ax.axvline(position, color=INK, linewidth=0.8, linestyle="--")
    where = ax.get_xaxis_transform()
    ax.text(position, 1.01, words, transform=where, ha="center", va="bottom", fontsize=8, color=INK)


@plot
def tuning_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The estimated error at each setting, ± one standard error, from the simplest model on the left.

    Takes any tuned estimator, or its `tuning_`. With several settings, the last is on the axis and there
    is a curve for each value of the others. The dotted line is one standard error above the least error.
    """
    frame = model if isinstance(model, pd.DataFrame) else getattr(model, "tuning_", None)
    if frame is None or not {"error", "std_error", "chosen"} <= set(frame.columns) or not len(frame):
        raise InputError('A tuning curve needs a fitted estimator with a setting of "auto" or a list.')
    *others, name = frame.attrs.get("settings") or frame.columns[: frame.columns.get_loc("error")]
    ax = axes(ax)
    frame = frame.assign(_position=_lay_out(ax, frame[name].to_numpy()))
    curves = list(frame.groupby(others, sort=False, dropna=False)) if others else [((), frame)]
    for index, (values, curve) in enumerate(curves):
        settings = zip(others, values, strict=True)
        words = ", ".join(f"{label(other)} {_shown(value)}" for other, value in settings)
        colour = _LINE_COLOURS[index % len(_LINE_COLOURS)] if others else BLUE
        _draw_curve(ax, curve, colour, words, bars=not others or curve["chosen"].any())
    if np.isfinite(frame["error"]).any():
        best = frame.iloc[np.nanargmin(frame["error"])]
        ax.axhline(best["error"] + np.nan_to_num(best["std_error"]), color=GREY, linewidth=0.8, linestyle=":")
        # Settings far worse than the simplest model would flatten the part that matters.
        simplest, floor = frame["error"].iloc[0], (frame["error"] - frame["std_error"].fillna(0)).min()
        ceiling = 2 * max(simplest, best["error"] + np.nan_to_num(best["std_error"]))
        if 0 < 1.5 * ceiling < frame["error"].max():
            ax.set_ylim(floor - 0.05 * (ceiling - floor), ceiling)
    plain_ticks(ax.yaxis)
    first = curves[0][1]["_position"]
    if first.iloc[0] > first.iloc[-1] and not ax.xaxis_inverted():
        ax.invert_xaxis()
    for row in frame[frame["chosen"]].to_dict("records"):
        kept = f" ({row['nonzero']:,} non-zero)" if "nonzero" in row else ""
        _mark_choice(ax, row["_position"], f"chosen, {_shown(row[name])}{kept}")
    if others:
        ax.legend(frameon=False, fontsize=8, ncols=1 + len(curves) // 7)
    metric, method = frame.attrs.get("metric", "estimated error"), frame.attrs.get("method")
    ax.set_xlabel(label(name) + (f", by {method}" if method else ""))
    ax.set_ylabel(f"{_LOSS_NAMES.get(metric, metric)} ± 1 s.e.")
    return ax


def _lay_out(ax: Axes, values: Array) -> Array:
    """Choose the scale that suits a setting's values, and return their positions on it."""
    if not all(isinstance(value, Real) and np.isfinite(float(value)) for value in values):
        positions, names = pd.factorize(np.array([_shown(value) for value in values]))
        ax.set_xticks(np.arange(len(names)), list(names))
        return np.asarray(positions)
    numbers = values.astype(float)
    positive, steps = numbers[numbers > 0], np.diff(np.unique(numbers))
    if len(positive) > 1 and positive.max() > 20 * positive.min() and not np.allclose(steps / steps[0], 1):
        if len(positive) == len(numbers):
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    elif (numbers == np.round(numbers)).all():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return numbers


def _draw_curve(ax: Axes, curve: pd.DataFrame, colour: str, words: str, *, bars: bool) -> None:
    curve = curve[np.isfinite(curve["error"])]
    x, error, spread = (curve[column].to_numpy() for column in ("_position", "error", "std_error"))
    crowded = len(x) > _MOST_ERROR_BARS
    ax.plot(x, error, color=colour, linewidth=1, marker="" if crowded else "o", markersize=2.5, label=words)
    if bars and crowded:
        ax.fill_between(x, error - spread, error + spread, color=colour, alpha=0.2, linewidth=0)
    elif bars:
        ax.errorbar(x, error, spread, fmt="none", ecolor=colour, elinewidth=0.8, alpha=0.4)


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.3g}"
    return label(value)


@plot
def kernel_tuning(model: Any, *, ax: Axes | None = None) -> Axes:
    """The held-out error over bandwidth and alpha, with the least-squares search's choice marked.

    Takes a fitted `KernelRidge` or `KernelLogistic`. If the kernel has several bandwidths, it shows the
    first, with the others at their best.
    """
    search = getattr(model, "bandwidth_tuning_", None)
    if search is None:
        raise InputError(
            'This plot needs a fitted kernel model that searched its bandwidth: one that is "auto" or a list.'
        )
    name, chosen = search.attrs["settings"][0], search[search["chosen"]].iloc[0]
    errors = search[search["alpha"] > 0].pivot_table("error", name, "alpha", "min")
    if errors.empty:
        raise InputError("This plot has alpha on a log scale, so it needs an alpha above 0.")
    # Overfitted corners can be worse by orders of magnitude, and would leave no colours for the valley.
    least, most = errors.min(axis=None), errors.max(axis=None)
    top = min(most, max(errors.iloc[:, -1].max(), 2 * least), max(errors.median(axis=None), 3 * least))
    ax = axes(ax)
    edges = _edges(errors.columns.to_numpy()), _edges(errors.index.to_numpy())
    norm = PowerNorm(0.5, least, top)
    mesh = ax.pcolormesh(*edges, errors.to_numpy(), cmap="Blues_r", norm=norm, rasterized=True)
    point = chosen["alpha"], chosen[name]
    ax.plot(*point, "o", color=RED, markeredgecolor="white", markersize=8, label="chosen")
    ax.set(xscale="log", yscale="log", ylabel=name)
    ax.set_xlabel("alpha" if hasattr(model, "df_") else "alpha of kernel least squares")
    ticks = errors.index[:: 1 + len(errors) // 12]
    ax.set_yticks(ticks, [f"{value:.3g}" for value in ticks])
    ax.minorticks_off()
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0, handletextpad=0.1)
    bar = ax.figure.colorbar(mesh, ax=ax, extend="max" if top < most else "neither", ticks=MaxNLocator(5))
    bar.set_label(f"held-out {search.attrs['metric']}")
    return ax


def _edges(centres: Vector) -> Vector:
    """The edges of cells, half way between their centres on a log scale."""
    logs = np.log(centres)
    halves = np.diff(logs) / 2 if len(logs) > 1 else np.array([0.5])
    edges = np.concatenate([logs[:1] - halves[0], (logs[:-1] + logs[1:]) / 2, logs[-1:] + halves[-1]])
    return np.asarray(np.exp(edges))
