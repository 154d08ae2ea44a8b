"""The decision tree in the main job."""

import math
from typing import Any

from tenfold.estimator.family import Family, Memory, Shape
from tenfold.models.trees.tree import DecisionTreeClassifier, DecisionTreeRegressor


def _settings(shape: Shape) -> dict[str, Any]:
    """Each fold grows a tree, and with many rows a few folds choose the pruning as well as ten."""
    size = {"min_samples_leaf": max(5, shape.rows // 10_000), "cv": "auto" if shape.rows <= 200_000 else 4}
    return {**size, "smoothing": 2.0} if shape.classes else size


def tree_memory(model: Any, shape: Shape) -> Memory:
    """Trees grow from a four-byte code for each cell, and need no design."""
    codes = 4 * shape.rows * shape.columns
    return Memory(codes, codes)


TREE: Family = Family(
    "tree",
    DecisionTreeRegressor,
    DecisionTreeClassifier,
    _settings,
    cost=lambda shape: 5e-8 * shape.rows * math.log2(shape.rows) * shape.columns,
    memory=tree_memory,
    spreads_over="threads",
    scout="level",
    readable=True,
    views=("tree", "tuning"),
    form="plain",
)
