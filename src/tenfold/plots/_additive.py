"""The partial effects of an additive model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from tenfold.errors import InputError, quote
from tenfold.estimator.base import record_of
from tenfold.models.additive import AdditiveLogistic, AdditiveRegression
from tenfold.plots._style import COLOURS, GREY, INK, axes, label, plot

_MOST_LEVELS = 16


@plot
def partial_effect(
    model: Any, column: str | None = None, *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """One column's effect in an additive model, with its band. By default, the column of the largest effect.

    Ticks along the bottom mark the deciles of the training rows. A category shows its levels, or
    the 16 with the largest effects.
    """
    if not isinstance(model, AdditiveRegression | AdditiveLogistic):
        raise InputError(
            f"partial_effect needs an AdditiveRegression or AdditiveLogistic; got a {type(model).__name__}."
        )
    names = set(model.partial_effects(column)["term"])
    terms = (term for term in record_of(model).terms if term.name in names)
    largest = max(terms, key=lambda term: term.size.max())
    name, curve = largest.name, largest.curve
    effects = model.partial_effects(name, level)  # of one term, so that its values keep their own type
    assert curve is not None
    by_class = "class" in effects
    parts = list(effects.groupby("class", sort=False)) if by_class else [("", effects)]
    what = "effect"
    if isinstance(model, AdditiveLogistic):
        what += " on the log odds" + ("" if by_class else f" of {label(quote(model.classes_[1]), 16)}")
    ax = axes(ax)
    if isinstance(curve.points, tuple):
        _draw_levels(ax, parts, label(name))
        ax.set_xlabel(f"{what}, with {100 * level:g}% intervals")
    else:
        _draw_curves(ax, parts)
        ticks = curve.in_units(curve.deciles)
        ax.plot(ticks, np.full(len(ticks), 0.02), "|", color=INK, transform=ax.get_xaxis_transform())
        if curve.is_date:
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
        ax.set(xlabel=f"{label(name)} (band: {100 * level:g}%)", ylabel=what)
    if by_class:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _draw_curves(ax: Axes, parts: list[tuple[object, pd.DataFrame]]) -> None:
    ax.axhline(0, color=GREY, linewidth=0.8)
    for index, (name, part) in enumerate(parts):
        colour, marker = COLOURS[index % len(COLOURS)], "o" if len(part) <= 12 else ""
        x = part["value"]
        ax.fill_between(x, part["lower"], part["upper"], color=colour, alpha=0.18, linewidth=0)
        ax.plot(x, part["effect"], color=colour, marker=marker, markersize=4, label=label(name, 16))


def _draw_levels(ax: Axes, parts: list[tuple[object, pd.DataFrame]], column: str) -> None:
    effects = np.array([part["effect"] for _, part in parts])
    shown = np.argsort(-np.abs(effects).max(axis=0), kind="stable")[:_MOST_LEVELS]
    shown = shown[np.argsort(effects[0, shown], kind="stable")]
    ax.axvline(0, color=GREY, linewidth=0.8)
    for index, (name, part) in enumerate(parts):
        rows, colour = part.iloc[shown], COLOURS[index % len(COLOURS)]
        heights = np.arange(len(shown)) - 0.6 * (index - (len(parts) - 1) / 2) / len(parts)
        ax.hlines(heights, rows["lower"], rows["upper"], color=colour)
        ax.plot(rows["effect"], heights, "o", color=colour, markersize=4, label=label(name, 16))
    ax.set_yticks(range(len(shown)), [label(value, 20) for value in parts[0][1]["value"].iloc[shown]])
    ax.set_ylim(-0.6, len(shown) - 0.4)
    total = effects.shape[1]
    ax.set_ylabel(column + (f" ({len(shown)} of {total} levels)" if len(shown) < total else ""))
