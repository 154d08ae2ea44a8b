"""The lasso in the main job."""

from typing import Any

from tenfold.estimator.family import Family, Shape
from tenfold.models.lasso.logistic import LogisticLasso
from tenfold.models.lasso.regression import Lasso


def _has_full_path(shape: Shape) -> bool:
    """Each class multiplies the work, and many rows make a fine choice of alpha needless."""
    return not shape.classes or (shape.classes == 2 and shape.rows <= 100_000)


def _settings(shape: Shape) -> dict[str, Any]:
    return {} if _has_full_path(shape) else {"n_alphas": 25, "alpha_min_ratio": 0.002, "cv": 5}


def _cost(shape: Shape) -> float:
    if not shape.classes:
        return 5e-10 * shape.rows * shape.terms * min(shape.rows, shape.terms)
    each = 3e-6 if _has_full_path(shape) else 1.5e-6 if shape.classes == 2 else 5e-6 * shape.classes
    return shape.rows * shape.terms * each


LASSO: Family = Family(
    "lasso",
    Lasso,
    LogisticLasso,
    _settings,
    cost=_cost,
    readable=True,
    views=("path", "tuning"),
    form="linear",
)
