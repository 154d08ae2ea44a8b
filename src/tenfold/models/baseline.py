"""The model that uses no columns: the mean, or the classes' shares."""

import numpy as np

from tenfold.data.sample import Sample
from tenfold.data.scaling import mean_of
from tenfold.estimator.base import Classifier, Regressor
from tenfold.predictors.constant import Constant
from tenfold.store.records import saveable_estimator


@saveable_estimator("baseline_regressor")
class BaselineRegressor(Regressor[Constant]):
    """Predicts the training mean."""

    def _learn(self, sample: Sample) -> Constant:
        return Constant(np.array(mean_of(sample.y, sample.weights)))


@saveable_estimator("baseline_classifier")
class BaselineClassifier(Classifier[Constant]):
    """Predicts the training shares of the classes."""

    _least_classes = 1

    def _learn(self, sample: Sample) -> Constant:
        return Constant(sample.class_weights / sample.class_weights.sum())
