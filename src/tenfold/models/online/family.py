"""The perceptron in the main job."""

from tenfold.estimator.family import Family
from tenfold.models.online.perceptron import Perceptron

PERCEPTRON: Family = Family(classifier=Perceptron, views=("coefficients",), form="linear")
