"""Ridge in the main job."""

from tenfold.estimator.family import EVERY_EFFORT, Family
from tenfold.models.ridge.logistic import LogisticRidge
from tenfold.models.ridge.regression import Ridge

RIDGE: Family = Family(
    "ridge",
    Ridge,
    LogisticRidge,
    scout="trend",
    efforts=EVERY_EFFORT,
    readable=True,
    views=("path", "tuning"),
)
