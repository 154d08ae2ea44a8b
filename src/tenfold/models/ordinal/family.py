"""Ordered classes in the main job."""

from tenfold.estimator.family import EVERY_EFFORT, Family
from tenfold.models.linear.family import LINEAR
from tenfold.models.ordinal.regression import OrdinalRegression

ORDINAL: Family = Family(
    "ordinal",
    classifier=OrdinalRegression,
    needs_order=True,
    suits=lambda shape: shape.order is not None and shape.classes > 2,
    unsuitable=LINEAR.unsuitable,
    # Newton's steps cost as logistic regression's do, and the check of proportional odds adds to each class.
    cost=lambda shape: (4 + shape.classes) * 1e-9 * shape.rows * shape.terms**2,
    efforts=EVERY_EFFORT,
    form="linear",
    readable=True,
    gives_tests=True,
    weighted_tests=LINEAR.weighted_tests,
    views=("ordinal_ratios", "tests", "proportional_odds"),
)
