"""Figures of online learning."""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from tenfold.assess._mistake_bound import MistakeBound
from tenfold.errors import InputError
from tenfold.interface.settings import check_number
from tenfold.interface.summary import format_number
from tenfold.models.online.perceptron import Perceptron
from tenfold.plots._style import BLUE, RED, axes, plot


@plot
def mistakes(model: Perceptron, bound: MistakeBound | float | None = None, *, ax: Axes | None = None) -> Axes:
    """A perceptron's cumulative mistakes against the rows presented, under the `bound` from `assess.mistake_bound`.

    The scale is logarithmic if the bound is more than ten times the count.
    """
    if not isinstance(model, Perceptron):
        raise InputError(f"The plot of mistakes needs a fitted Perceptron; got a {type(model).__name__}.")
    if isinstance(bound, MistakeBound):
        bound = bound.bound
    elif bound is not None and bound != math.inf:
        bound = check_number("bound", bound)
    curve, ax = model.mistake_curve_, axes(ax)
    every_mistake = len(curve) > model.mistakes_
    style = "steps-post" if every_mistake else "default"
    text = f"mistakes: {model.mistakes_:,}"
    ax.plot(curve["rows"], curve["mistakes"], color=BLUE, drawstyle=style, label=text)
    top = max(model.mistakes_, 1.0)
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    if bound == math.inf:
        ax.plot([], [], " ", label="no bound: not separable")
    elif bound is not None:
        ax.axhline(bound, color=RED, linestyle="--", label=f"bound (D/γ)²: {format_number(bound)}")
        if bound > 10 * top:
            ax.set_yscale("symlog", linthresh=1, linscale=0.3)
        top = max(top, bound)
    ax.set_ylim(0, top * (1.08 if ax.get_yscale() == "linear" else top**0.08))
    ax.set(xlim=(0, curve["rows"].iloc[-1]), xlabel="rows presented", ylabel="cumulative mistakes")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.legend(frameon=False, loc="best")
    return ax
