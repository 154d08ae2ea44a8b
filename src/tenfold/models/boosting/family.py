"""Gradient boosting in the main job."""

from typing import Any

from tenfold.estimator.family import EVERY_EFFORT, MAX_ROWS_FOR_FOLDS, Family, Memory, Shape
from tenfold.models.boosting.estimators import GradientBoostingClassifier, GradientBoostingRegressor

# Derived columns need another search, which a large table seldom repays: its trees find the same by themselves.
_MOST_ROWS_DERIVED = 50_000
_BYTES_A_ROW, _BYTES_AN_OUTPUT = 90, 40


def _settings(shape: Shape) -> dict[str, Any]:
    if shape.effort == "quick":
        return {"growth": "symmetric" if shape.rows <= MAX_ROWS_FOR_FOLDS else "best_first", **shape.loss()}
    return {"derived_columns": shape.rows <= _MOST_ROWS_DERIVED, **shape.loss()}


def _memory(model: Any, shape: Shape) -> Memory:
    """Each input takes a byte by row and another by column, and every fold is held at once."""
    inputs = shape.numeric + 6 * (shape.columns - shape.numeric)
    one_fold = shape.rows * (2 * inputs + _BYTES_A_ROW + _BYTES_AN_OUTPUT * max(shape.classes - 1, 1))
    return Memory(one_fold * (shape.fits - 1), one_fold * (shape.fits - 1))


BOOSTING: Family = Family(
    "boosting",
    GradientBoostingRegressor,
    GradientBoostingClassifier,
    _settings,
    memory=_memory,
    spreads_over="threads",
    efforts=EVERY_EFFORT,
    views=("tuning",),
    form="plain",
)
