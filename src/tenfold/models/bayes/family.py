"""The Bayesian models in the main job."""

from tenfold.estimator.family import Family
from tenfold.models.bayes.logistic import BayesianLogistic
from tenfold.models.bayes.regression import BayesianRegression

BAYES: Family = Family(
    "bayes",
    BayesianRegression,
    BayesianLogistic,
    efforts=(),
    readable=True,
    gives_tests=True,
    views=("coefficients", "tuning"),
)
