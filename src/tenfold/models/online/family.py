"""The perceptron in the main job."""

from tenfold.estimator.family import Family
from tenfold.models.online.perceptron import Perceptron

PERCEPTRON = Family(classifier=Perceptron, views=("coefficients",))
