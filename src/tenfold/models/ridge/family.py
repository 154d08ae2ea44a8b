"""Ridge in the main job."""

from tenfold.estimator.family import Family
from tenfold.models.ridge.logistic import LogisticRidge
from tenfold.models.ridge.regression import Ridge

RIDGE: Family = Family("ridge", Ridge, LogisticRidge, scout="trend", views=("path", "tuning"))
