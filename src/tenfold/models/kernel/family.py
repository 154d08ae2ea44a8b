"""The kernel models in the main job."""

from tenfold.estimator.family import Family, Shape, count_or, design_memory
from tenfold.models.kernel.logistic import KernelLogistic
from tenfold.models.kernel.ridge import KernelRidge


def _components(shape: Shape) -> int | None:
    """An exact fit takes time in rows³, and Nyström's in rows × components²."""
    if shape.rows <= 1500:
        return None
    most = 500 if shape.dependent else 600 if shape.classes > 2 else 1000
    return max(min(most, 50_000_000 // shape.rows), 200)


def _cost(shape: Shape) -> float:
    width = _components(shape) or shape.rows
    one_search = 1e-9 * shape.rows * width * (width + shape.terms / 2) * (1 + shape.classes / 4)
    return one_search * (3 if shape.dependent else 1)


KERNEL: Family = Family(
    "kernel",
    KernelRidge,
    KernelLogistic,
    lambda shape: {"n_components": _components(shape)},
    cost=_cost,
    memory=lambda model, shape: design_memory(model, shape, count_or(model.n_components, 0)),
    views=("bandwidth",),
)
