"""The additive models in the main job."""

from tenfold.estimator.family import Family, Shape
from tenfold.models.additive.estimators import AdditiveLogistic, AdditiveRegression


def _cost(shape: Shape) -> float:
    width = shape.terms + 8 * shape.numeric  # a spline adds about eight terms to its column
    one_fit = 5e-10 * shape.rows * width**2 + 1.5e-9 * width**3
    return one_fit * {0: 1, 2: 3}.get(shape.classes, 3 * shape.classes)


ADDITIVE: Family = Family(
    "additive",
    AdditiveRegression,
    AdditiveLogistic,
    cost=_cost,
    gives_tests=True,
    readable=True,
    views=("effects", "tuning"),
    form="plain",
)
