"""Least squares and logistic regression in the main job."""

from tenfold.estimator.family import EVERY_EFFORT, Family, Shape
from tenfold.models.glm.logistic import LogisticRegression
from tenfold.models.linear.least_squares import LinearRegression


def _cost(shape: Shape) -> float:
    parameters = shape.terms * max(shape.classes - 1, 1)
    return shape.rows * parameters**2 * (4e-9 if shape.classes else 1e-9)


def _too_wide(shape: Shape) -> str | None:
    if shape.terms < 0.9 * shape.rows:
        return None
    return f"without a penalty, {shape.terms:,} terms are too many for {shape.rows:,} rows"


LINEAR: Family = Family(
    "linear",
    LinearRegression,
    LogisticRegression,
    unsuitable=_too_wide,
    cost=_cost,
    scout="trend",
    efforts=EVERY_EFFORT,
    readable=True,
    gives_tests=True,
    # A survey's weights are not precisions, and a sandwich is right for either kind.
    weighted_tests={"covariance": "HC3"},
    reference="the plain linear model",
    views=("coefficients", "tests"),
    form="linear",
)
