"""The Bayesian models in the main job."""

from tenfold.estimator.family import Family
from tenfold.models.bayes.logistic import BayesianLogistic
from tenfold.models.bayes.regression import BayesianRegression

BAYES: Family = Family(
    "bayes",
    BayesianRegression,
    BayesianLogistic,
    # A wide table's posterior spans its rows, so the model that is saved must predict without it.
    lambda shape: {"predictive": "map"} if shape.classes and shape.terms >= 0.8 * shape.rows else {},
    efforts=(),
    readable=True,
    gives_tests=True,
    views=("coefficients", "tuning"),
    form="linear",
)
