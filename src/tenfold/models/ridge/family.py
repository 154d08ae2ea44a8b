"""Ridge in the main job."""

from typing import Any

import numpy as np

from tenfold.estimator.family import EVERY_EFFORT, Family, Shape
from tenfold.models.ridge.logistic import LogisticRidge
from tenfold.models.ridge.regression import Ridge


def _settings(shape: Shape) -> dict[str, Any]:
    """Three or more classes have no leave-one-out, so their search is a short one."""
    return {"alpha": np.geomspace(300, 0.01, 10).round(3).tolist(), "cv": 3} if shape.classes > 2 else {}


RIDGE: Family = Family(
    "ridge",
    Ridge,
    LogisticRidge,
    _settings,
    cost=lambda shape: 2.5e-7 * shape.rows * shape.terms * shape.classes,
    scout="trend",
    efforts=EVERY_EFFORT,
    readable=True,
    views=("path", "tuning"),
    form="linear",
)
