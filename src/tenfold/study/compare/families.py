"""How the main job sets up each family for a table of a given shape, and what it expects that to cost.

A cost is the rough seconds of one tuned fit on one core. It comes from the shape and never from the
clock, so that runs repeat, and needs to be right only to a factor of two or three.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tenfold.data.blueprint import MAX_LEVELS
from tenfold.estimator.base import Estimator
from tenfold.estimator.family import MAX_ROWS_FOR_FOLDS, Shape
from tenfold.models.additive import AdditiveLogistic, AdditiveRegression
from tenfold.models.baseline import BaselineClassifier, BaselineRegressor
from tenfold.models.bayes.logistic import BayesianLogistic
from tenfold.models.bayes.regression import BayesianRegression
from tenfold.models.forests.forest import RandomForestClassifier, RandomForestRegressor
from tenfold.models.glm.logistic import LogisticRegression
from tenfold.models.kernel.logistic import KernelLogistic
from tenfold.models.kernel.ridge import KernelRidge
from tenfold.models.lasso.logistic import LogisticLasso
from tenfold.models.lasso.regression import Lasso
from tenfold.models.linear.least_squares import LinearRegression
from tenfold.models.ridge.logistic import LogisticRidge
from tenfold.models.ridge.regression import Ridge
from tenfold.models.robust.regression import RobustRegression
from tenfold.models.subset.regression import SubsetRegression
from tenfold.models.trees.tree import DecisionTreeClassifier, DecisionTreeRegressor

Build = Callable[[Shape], Estimator[Any]]

# By default, a model that gives tests drops incomplete rows and keeps every level. Both can cost accuracy,
# so a candidate does neither. Its tests then come from a second fit: see `study.inference`.
TO_PREDICT: dict[str, Any] = {"missing": "fill", "max_levels": MAX_LEVELS}


@dataclass(frozen=True)
class Family:
    """`unwise` gives a reason to leave a default family out. Naming the family overrides that, and its cost."""

    regressor: Build
    classifier: Build | None
    cost: Callable[[Shape], float] = lambda shape: 0.0
    unwise: Callable[[Shape], str | None] = lambda shape: None
    default: bool = True


def _linear_cost(shape: Shape) -> float:
    return shape.rows * (shape.terms * shape.scores) ** 2 * (4e-9 if shape.classes else 1e-9)


def _too_wide(shape: Shape) -> str | None:
    if shape.terms < 0.9 * shape.rows:
        return None
    return f"without a penalty, {shape.terms:,} terms are too many for {shape.rows:,} rows"


def _lasso_cost(shape: Shape) -> float:
    if not shape.classes:
        return 5e-10 * shape.rows * shape.terms * min(shape.rows, shape.terms)
    each = 3e-6 if _has_full_path(shape) else 1.5e-6 if shape.classes == 2 else 5e-6 * shape.classes
    return shape.rows * shape.terms * each


def _has_full_path(shape: Shape) -> bool:
    """Each class multiplies the work, and many rows make a fine choice of alpha needless."""
    return shape.classes == 2 and shape.rows <= 100_000


def _logistic_lasso(shape: Shape) -> LogisticLasso:
    return (
        LogisticLasso() if _has_full_path(shape) else LogisticLasso(n_alphas=25, alpha_min_ratio=0.002, cv=5)
    )


def _additive_cost(shape: Shape) -> float:
    width = shape.terms + 8 * shape.numeric
    one_fit = 5e-10 * shape.rows * width**2 + 1.5e-9 * width**3
    return one_fit * {0: 1, 2: 3}.get(shape.classes, 3 * shape.classes)


def _components(shape: Shape) -> int | None:
    """An exact fit takes time in rows³, and Nyström's in rows × components²."""
    if shape.rows <= 1500:
        return None
    most = 500 if shape.dependent else 600 if shape.classes > 2 else 1000
    return max(min(most, 50_000_000 // shape.rows), 200)


def _kernel_cost(shape: Shape) -> float:
    width = _components(shape) or shape.rows
    one_search = 1e-9 * shape.rows * width * (width + shape.terms / 2) * (1 + shape.classes / 4)
    return one_search * (3 if shape.dependent else 1)


def _tree_size(shape: Shape) -> dict[str, Any]:
    """Each fold grows a tree, and with many rows a few folds choose the pruning as well as ten."""
    return {"min_samples_leaf": max(5, shape.rows // 10_000), "cv": "auto" if shape.rows <= 200_000 else 4}


def _tree_cost(shape: Shape) -> float:
    return 5e-8 * shape.rows * math.log2(shape.rows) * shape.columns


def _forest_size(shape: Shape) -> dict[str, Any]:
    """With many rows, larger leaves and fewer trees bound the model's size at little cost in error."""
    trees = 500 if shape.rows <= MAX_ROWS_FOR_FOLDS else 200 if shape.rows <= 200_000 else 100
    return {"n_estimators": trees, "min_samples_leaf": 1 + shape.rows // 100_000}


def forest_cost(shape: Shape) -> float:
    tried = math.sqrt(shape.columns) if shape.classes else max(shape.columns / 3, 1)
    return float(5e-9 * _forest_size(shape)["n_estimators"] * shape.rows * math.log2(shape.rows) * tried)


def _subset(shape: Shape) -> SubsetRegression:
    return SubsetRegression(
        "best" if shape.columns <= 20 and shape.terms <= min(200, shape.rows / 2) else "forward"
    )


# From the simplest, which is the order that settles an exact tie.
FAMILIES = {
    "baseline": Family(lambda _: BaselineRegressor(), lambda _: BaselineClassifier()),
    "linear": Family(
        lambda _: LinearRegression(**TO_PREDICT),
        lambda _: LogisticRegression(**TO_PREDICT),
        _linear_cost,
        _too_wide,
    ),
    "robust": Family(lambda _: RobustRegression(**TO_PREDICT), None, default=False),
    "subset": Family(_subset, None, default=False),
    "bayes": Family(
        lambda _: BayesianRegression(**TO_PREDICT), lambda _: BayesianLogistic(**TO_PREDICT), default=False
    ),
    "ridge": Family(lambda _: Ridge(), lambda _: LogisticRidge()),
    "lasso": Family(lambda _: Lasso(), _logistic_lasso, _lasso_cost),
    "additive": Family(
        lambda _: AdditiveRegression(**TO_PREDICT), lambda _: AdditiveLogistic(**TO_PREDICT), _additive_cost
    ),
    "kernel": Family(
        lambda shape: KernelRidge(n_components=_components(shape)),
        lambda shape: KernelLogistic(n_components=_components(shape)),
        _kernel_cost,
    ),
    "tree": Family(
        lambda shape: DecisionTreeRegressor(**_tree_size(shape)),
        lambda shape: DecisionTreeClassifier(smoothing=2.0, **_tree_size(shape)),
        _tree_cost,
    ),
    "forest": Family(
        lambda shape: RandomForestRegressor(**_forest_size(shape)),
        lambda shape: RandomForestClassifier(calibrate=True, **_forest_size(shape)),
    ),
}
