"""How a kernel model chose its bandwidth."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator

from tenfold.arrays import Vector
from tenfold.errors import InputError
from tenfold.plots._style import RED, axes, plot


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
