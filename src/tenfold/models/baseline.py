"""The model that uses no columns: the mean, or the classes' shares."""

import numpy as np

from tenfold.arrays import Array
from tenfold.data.sample import Sample
from tenfold.data.scaling import mean_of
from tenfold.data.table import Table
from tenfold.estimator.base import Classifier, Regressor
from tenfold.store.records import record, saveable


@record("constant")
class Constant:
    """One prediction for every row: a number (no dimensions), or a probability for each class."""

    value: Array

    def predict(self, table: Table) -> Array:
        return np.full((len(table), *self.value.shape), self.value, dtype=np.float64)


@saveable("baseline_regressor")
class BaselineRegressor(Regressor[Constant]):
    """Predicts the training mean."""

    def __init__(self) -> None:
        """There is nothing to set."""

    def _learn(self, sample: Sample) -> Constant:
        return Constant(np.array(mean_of(sample.y, sample.weights)))


@saveable("baseline_classifier")
class BaselineClassifier(Classifier[Constant]):
    """Predicts the training shares of the classes."""

    _least_classes = 1

    def __init__(self) -> None:
        """There is nothing to set."""

    def _learn(self, sample: Sample) -> Constant:
        return Constant(sample.class_weights / sample.class_weights.sum())
