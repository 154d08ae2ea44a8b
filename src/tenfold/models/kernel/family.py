"""The kernel models in the main job."""

from typing import Any

from tenfold.estimator.family import Family, Memory, Shape, count_or, design_memory
from tenfold.models.kernel.compact import count_centres
from tenfold.models.kernel.logistic import KernelLogistic
from tenfold.models.kernel.relevance import count_steps
from tenfold.models.kernel.ridge import KernelRidge


def _cost(shape: Shape) -> float:
    bandwidths = count_steps(shape.rows, shape.terms) * 3e-3 * (1 + shape.terms / 250)
    centres = count_centres(shape.rows, shape.columns, shape.dependent)
    components = 1.5e-10 * (shape.rows + 2 * centres) * centres * (centres + shape.terms)
    return bandwidths + components * ((2 if shape.dependent else 1) + (0.3 if shape.classes else 0))


def _memory(model: Any, shape: Shape) -> Memory:
    usual = count_centres(shape.rows, shape.columns, shape.dependent) if model.method == "compact" else 0
    # Folds copy their rows of the components, and so do the steps on the log loss.
    copies = 2 if usual and (shape.dependent or shape.classes) else 1
    return design_memory(model, shape, copies * count_or(model.n_components, usual))


KERNEL: Family = Family(
    "kernel",
    KernelRidge,
    KernelLogistic,
    lambda shape: {"method": "compact"},
    cost=_cost,
    memory=_memory,
    views=("bandwidth",),
)
