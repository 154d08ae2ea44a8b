"""Subset selection in the main job."""

from typing import Any

from tenfold.estimator.family import Family, Shape
from tenfold.models.subset.regression import SubsetRegression


def _settings(shape: Shape) -> dict[str, Any]:
    """The search for the best subset takes time that is exponential in the columns."""
    small = shape.columns <= 20 and shape.terms <= min(200, shape.rows / 2)
    return {"method": "best" if small else "forward"}


SUBSET: Family = Family(
    "subset",
    SubsetRegression,
    None,
    _settings,
    efforts=(),
    readable=True,
    views=("coefficients", "tuning"),
    form="linear",
)
