"""Robust regression in the main job."""

from tenfold.estimator.family import Family
from tenfold.models.robust.regression import RobustRegression

ROBUST: Family = Family(
    "robust",
    RobustRegression,
    efforts=(),
    readable=True,
    gives_tests=True,
    views=("coefficients",),
    form="linear",
)
