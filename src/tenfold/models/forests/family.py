"""Forests and bagging in the main job."""

import math
from typing import Any

from tenfold.estimator.family import MAX_ROWS_FOR_FOLDS, Family, Memory, Shape, count_or, design_memory
from tenfold.models.forests.bagging import BaggingClassifier, BaggingRegressor
from tenfold.models.forests.forest import RandomForestClassifier, RandomForestRegressor
from tenfold.models.trees.family import tree_memory

_BYTES_A_NODE = 32  # with the copy that prediction walks
_DEEPEST = 64  # no table fills a deeper tree


def _settings(shape: Shape) -> dict[str, Any]:
    """With many rows, larger leaves and fewer trees bound the model's size at little cost in error."""
    few_rows = shape.rows <= MAX_ROWS_FOR_FOLDS
    trees = 200 if few_rows else 150 if shape.rows <= 200_000 else 100
    size = {"n_estimators": trees, "min_samples_leaf": 1 + shape.rows // 100_000}
    if shape.classes:
        return {**size, "calibrate": True}
    # A third of the columns is far too few when only a few of them matter. Small forests can tell.
    search = {"max_features": [1 / 3, 2 / 3, None], "n_tuning_estimators": 24 if few_rows else 10}
    return {**size, **search, "cv": 3 if shape.dependent else "auto"}


def _cost(shape: Shape) -> float:
    settings = _settings(shape)
    tried = math.sqrt(shape.columns) if shape.classes else max(shape.columns / 2, 1)
    trees = settings["n_estimators"] + settings.get("n_tuning_estimators", 0) * (8 if shape.dependent else 4)
    return float(5e-9 * trees * shape.rows * math.log2(shape.rows) * tried)


def _memory(model: Any, shape: Shape) -> Memory:
    """Full trees have about a node for every four rows, or fewer with larger leaves."""
    settings = model.get_params(deep=False)
    if settings.get("estimator") is not None:  # a bag of some other model
        return design_memory(model, shape)
    depth = min(count_or(settings.get("max_depth"), _DEEPEST), _DEEPEST)
    nodes = min(shape.rows / (4 * max(count_or(model.min_samples_leaf, 1), 1)), 2.0 ** (depth + 1))
    return tree_memory(model, shape)._replace(kept=_BYTES_A_NODE * count_or(model.n_estimators, 0) * nodes)


FOREST: Family = Family(
    "forest",
    RandomForestRegressor,
    RandomForestClassifier,
    _settings,
    cost=_cost,
    memory=_memory,
    spreads_over="cluster",
    compiled=True,
    scout="level",
    views=("out_of_bag", "tuning"),
    form="plain",
)
BAGGING: Family = Family(
    None,
    BaggingRegressor,
    BaggingClassifier,
    memory=_memory,
    spreads_over="cluster",
    views=FOREST.views,
    form="plain",
)
