"""Counts and amounts in the main job."""

from typing import Any

from tenfold.estimator.family import EVERY_EFFORT, Family, Shape
from tenfold.models.glm.generalized import GeneralizedRegression
from tenfold.models.linear.family import LINEAR


def _settings(shape: Shape) -> dict[str, Any]:
    return {"family": "poisson" if shape.family is None else shape.family.name, "exposure": shape.exposure}


GLM: Family = Family(
    "glm",
    GeneralizedRegression,
    settings=_settings,
    suits=lambda shape: shape.family is not None or shape.counts,
    unsuitable=LINEAR.unsuitable,
    cost=lambda shape: 4e-9 * shape.rows * shape.terms**2,
    efforts=EVERY_EFFORT,
    form="linear",
    readable=True,
    gives_tests=True,
    views=("ratios", "tests"),
)
