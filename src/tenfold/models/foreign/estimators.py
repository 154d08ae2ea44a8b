"""Any scikit-learn estimator, fed the numeric design so that it can take a raw table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV

from tenfold.arrays import Array, Matrix
from tenfold.data.blueprint import Blueprint, learn_blueprint
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.estimator.base import Classifier, Estimator, Regressor, fit_sample, predictor_of
from tenfold.findings import notify
from tenfold.models.baseline import BaselineClassifier
from tenfold.models.foreign.weights import WeightedScores, fit_weighted
from tenfold.predictors.base import Fit, Predictor
from tenfold.predictors.explain.sampling import sampled_shapley
from tenfold.predictors.explain.shares import Contributions
from tenfold.resampling.folds import make_folds


@dataclass(frozen=True)
class ForeignFit(Fit):
    """Not a record: the estimator's state is code as well as data, so it cannot go in a model file."""

    blueprint: Blueprint
    estimator: Any
    classifies: bool

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        design = np.array(self.blueprint.apply(table))  # a copy, since the estimator may write to it
        if self.classifies:
            return np.asarray(self.estimator.predict_proba(design), dtype=np.float64)
        return np.asarray(self.estimator.predict(design), dtype=np.float64).reshape(len(table))

    def contributions(self, table: Table, typical: Matrix | None, n_jobs: int | None) -> Contributions:
        """To the probabilities themselves. They may be 0 or 1, as those of neighbours are, and so have no log odds."""
        assert typical is not None  # only a model file can lack them
        return sampled_shapley(lambda rows: self.predict(rows).reshape(len(rows), -1), table, typical)

    def from_own_scale(self, scores: Matrix, n_classes: int) -> Matrix:
        return scores


class Foreign(Estimator[ForeignFit]):
    """Wraps `estimator`, whose fitted copy is `estimator_`."""

    def __init__(self, estimator: Any, random_state: int = 0) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def _learn(self, sample: Sample) -> ForeignFit:
        estimator, name = clone(self.estimator), type(self.estimator).__name__
        settings = estimator.get_params()
        unseeded = [key for key in settings if key.endswith("random_state") and settings[key] is None]
        estimator.set_params(**dict.fromkeys(unseeded, self.random_state))
        if self._classifies and not hasattr(estimator, "predict_proba"):
            notify("calibrated", f"{name} gives no probabilities, so its scores are calibrated.", quiet=True)
            scores = WeightedScores(estimator) if sample.weighted else estimator
            estimator = CalibratedClassifierCV(scores, cv=make_folds(sample, 5, self.random_state))
        blueprint = learn_blueprint(sample.table, sample.weights)
        weights = sample.weights.copy() if sample.weighted else None
        # Some libraries take only the positions of classes, but a dict of class weights names their labels.
        class_weights = (value for key, value in settings.items() if key.endswith("class_weight"))
        named = any(isinstance(value, dict) for value in class_weights)
        y = sample.classes[sample.y] if named and sample.classes is not None else sample.y.copy()
        fit_weighted(estimator, np.array(blueprint.apply(sample.table)), y, weights)
        return ForeignFit(blueprint, estimator, self._classifies)

    @property
    def estimator_(self) -> Any:
        return self._model.estimator


class ForeignRegressor(Foreign, Regressor[ForeignFit]):
    """A foreign regressor on raw tables."""


class ForeignClassifier(Foreign, Classifier[ForeignFit]):
    """A foreign classifier on raw tables."""


def as_own(estimator: Any, classify: bool, seed: int) -> Estimator[Any]:
    """A copy of any estimator that takes a raw table and, for classes, gives probabilities."""
    if isinstance(estimator, Estimator) and (not classify or hasattr(estimator, "predict_proba")):
        copy: Estimator[Any] = clone(estimator)
        return copy
    return (ForeignClassifier if classify else ForeignRegressor)(estimator, seed)


def fit_copy(estimator: Estimator[Any], train: Sample) -> Predictor:
    """Rows of a single class, as a fold may have, teach only that class's share."""
    one_class = train.classes is not None and np.count_nonzero(train.class_weights) == 1
    return predictor_of(
        fit_sample(BaselineClassifier() if one_class else clone(estimator), train.renumbered())
    )
