"""Figures for the results of `tenfold.assess`."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tenfold.interface.summary import format_number
from tenfold.plots._style import BLUE, COLOURS, GREEN, GREY, INK, ORANGE, axes, label, plain_ticks, plot


def _named(results: Any) -> list[tuple[str, Any, str]]:
    """One result or a dict of them, as (legend prefix, result, colour)."""
    if not isinstance(results, Mapping):
        return [("", results, COLOURS[0])]
    prefixes = [f"{label(name, 20)}: " for name in results]
    return list(zip(prefixes, results.values(), cycle(COLOURS)))


def _unit_square(ax: Axes, x: str, y: str, *, diagonal: bool = True) -> None:
    if diagonal:
        ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1, zorder=0)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x, ylabel=y)


@plot
def roc(result: Any, *, ax: Axes | None = None) -> Axes:
    """The curve of `assess.roc`, or a dict of names to several."""
    ax, curves = axes(ax), _named(result)
    for name, each, colour in curves:
        interval = f" ({each.lower:.3f} to {each.upper:.3f})" if len(curves) < 4 and each.variance > 0 else ""
        text = f"{name}AUC {each.auc:.3f}{interval}"
        ax.plot(each.curve["fpr"], each.curve["tpr"], color=colour, label=text)
    _unit_square(ax, "false-alarm rate (1 − specificity)", "sensitivity")
    ax.legend(loc="lower right", frameon=False, fontsize="small", ncols=1 + (len(curves) > 5))
    return ax


@plot
def precision_recall(result: Any, *, ax: Axes | None = None) -> Axes:
    """The curve of `assess.precision_recall`, or a dict of names to several. Dotted lines are guessing."""
    ax = axes(ax)
    for name, each, colour in _named(result):
        recall, precision = np.append(0, each.curve["recall"]), each.curve["precision"].to_numpy()
        text = f"{name}average precision {each.average_precision:.3f} ({each.lower:.3f} to {each.upper:.3f})"
        ax.step(recall, np.append(precision[0], precision), where="pre", color=colour, label=text)
        ax.axhline(each.prevalence, color=colour, linestyle=":", linewidth=1)
    _unit_square(ax, "recall (sensitivity)", "precision", diagonal=False)
    ax.legend(loc="lower left", frameon=False, fontsize="small")
    return ax


@plot
def calibration(result: Any, *, ax: Axes | None = None) -> Axes:
    """Observed shares against predicted probabilities, from `assess.calibration` or a dict of several."""
    ax = axes(ax)
    for name, each, colour in _named(result):
        curve, slope = each.curve, "slope undefined"
        if np.isfinite(each.slope):
            slope = f"slope {each.slope:.2f} ({each.lower:.2f} to {each.upper:.2f})"
        ax.vlines(curve["predicted"], curve["lower"], curve["upper"], color=colour, linewidth=1, alpha=0.6)
        ax.plot(curve["predicted"], curve["observed"], "o-", color=colour, markersize=4, label=name + slope)
    _unit_square(ax, "predicted probability", "observed share")
    ax.legend(loc="upper left", frameon=False, fontsize="small")
    return ax


@plot
def confusion(result: Any, *, ax: Axes | None = None) -> Axes:
    """The matrix of `assess.confusion`. Shade is the share of the actual class."""
    ax, matrix = axes(ax, height=4), result.matrix
    counts, size = matrix.to_numpy(dtype=float), len(matrix)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    edges = np.arange(size + 1) - 0.5
    ax.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1.1, rasterized=size > 15)
    if size <= 15:
        for (row, column), count in np.ndenumerate(counts):
            if count or size <= 4:
                colour, text = "white" if shares[row, column] > 0.6 else INK, format_number(float(count))
                points = min(12, 85 / size)
                ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=points)
    ticks = np.arange(0, size, -(-size // 20))
    names = [label(matrix.index[tick], 14) for tick in ticks]
    slanted = len(names) * max(map(len, names)) > 40
    ax.set_xticks(ticks, names, rotation=40 * slanted, ha="right" if slanted else "center")
    ax.set_yticks(ticks, names)
    ax.set(xlabel="predicted", ylabel="actual", ylim=(size - 0.5, -0.5))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


@plot
def decisions(result: Any, *, threshold: float | None = None, ax: Axes | None = None) -> Axes:
    """Sensitivity and specificity at every threshold of `assess.roc`, with a chosen one marked."""
    ax, curve = axes(ax), result.curve[1:]
    ax.step(curve["threshold"], curve["tpr"], where="post", color=BLUE, label="sensitivity")
    ax.step(curve["threshold"], 1 - curve["fpr"], where="post", color=ORANGE, label="specificity")
    if threshold is not None:
        ax.axvline(threshold, color=INK, linestyle="--", linewidth=1, label=f"threshold {threshold:.3g}")
    ax.set(xlabel=f"score from which a row is called {label(result.positive, 20)}", ylim=(-0.02, 1.02))
    ax.legend(frameon=False, fontsize="small")
    return ax


@plot
def bias_variance(result: Any, *, ax: Axes | None = None) -> Axes:
    """The parts of the error from `assess.bias_variance`, or from a dict of names to several."""
    results = result if isinstance(result, Mapping) else {"": result}
    ax = axes(ax, height=1.6 + 0.35 * len(results))
    separate = all(np.isfinite(each.noise) for each in results.values())
    parts = {"noise": GREY, "squared_bias": ORANGE} if separate else {"squared_bias_and_noise": GREEN}
    start, heights = np.zeros(len(results)), -np.arange(len(results))
    for part, colour in {**parts, "variance": BLUE}.items():
        widths = np.array([getattr(each, part) for each in results.values()])
        ax.barh(heights, widths, 0.6, left=start, color=colour, label=part.replace("_", " "))
        start += widths
    ax.set_yticks(heights, [label(name) for name in results])
    ax.tick_params(axis="y", length=0)
    ax.set(xlabel="expected squared error", ylim=(0.3 - len(results), 0.7))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize="small")
    return ax


@plot
def complexity_curve(curve: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Training and held-out scores from `assess.complexity_curve`."""
    ax, numeric = axes(ax), curve.index.dtype.kind in "if"
    curve = curve.sort_index() if numeric else curve
    x = curve.index.to_numpy() if numeric else np.arange(len(curve))
    ax.fill_between(x, curve["lower"], curve["upper"], color=BLUE, alpha=0.15, linewidth=0)
    ax.plot(x, curve["held_out"], "o-", color=BLUE, markersize=4, label="held out, with 95% interval")
    ax.plot(x, curve["training"], "o-", color=ORANGE, markersize=4, label="training")
    if not numeric:
        ax.set_xticks(x, [label(value, 12) for value in curve.index])
    elif x.min() > 0 and x.max() > 50 * x.min():
        ax.set_xscale("log")
    elif x.min() == 0 and x.max() > 50 * (least := x[x > 0].min(initial=x.max())):
        ax.set_xscale("symlog", linthresh=least)
    elif x.dtype.kind == "i":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=label(curve.index.name), ylabel=curve.attrs.get("metric", "score"))
    plain_ticks(ax.yaxis)
    ax.legend(frameon=False, fontsize="small")
    return ax


@plot
def learning_curve(curve: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Training and held-out scores from `assess.learning_curve`."""
    return complexity_curve(curve.rename_axis("training rows"), ax=ax)
