"""Getting the rows' weights to every model inside a scikit-learn estimator."""

from typing import Any, ClassVar

from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from tenfold.arrays import Vector
from tenfold.errors import InputError

# The parameters in which scikit-learn's wrappers and ensembles keep their models.
_MEMBER_PARAMETERS = ("estimator", "regressor", "estimators", "final_estimator")


def fit_weighted(estimator: Any, X: Any, y: Any, weights: Vector | None, **options: Any) -> Any:
    """Fit `estimator`, which must be the caller's own clone. A pipeline gives the weights to its last step."""
    if weights is None:
        return estimator.fit(X, y, **options)
    if unweighted := _unweighted_part(estimator):
        raise InputError(f"{unweighted} does not take weights.")
    if get_config()["enable_metadata_routing"]:
        # Follow the user's requests, unless a part has made none or, like AdaBoost, cannot route.
        try:
            return estimator.fit(X, y, sample_weight=weights, **options)
        except (UnsetMetadataPassedError, NotImplementedError):
            pass
        except ValueError as error:  # a search quotes the errors of its fits
            if UnsetMetadataPassedError.__name__ not in str(error):
                raise
    _adapt_pipelines(estimator)
    try:
        with config_context(enable_metadata_routing=False):
            return estimator.fit(X, y, **{_keyword(estimator): weights}, **options)
    except ValueError as error:
        if "enable_metadata_routing" not in str(error):
            raise
    # Some wrappers, such as OneVsRestClassifier, pass weights on by routing only.
    with config_context(enable_metadata_routing=True):
        _request_weights(estimator)
        return estimator.fit(X, y, sample_weight=weights, **options)


class WeightedScores(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier's scores, for a calibrator, which passes weights only to a `fit` that names them."""

    __metadata_request__fit: ClassVar = {"sample_weight": True}

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Vector | None = None) -> "WeightedScores":
        self.estimator_ = fit_weighted(clone(self.estimator), X, y, sample_weight)
        self.classes_ = self.estimator_.classes_
        return self

    def decision_function(self, X: Any) -> Any:
        return self.estimator_.decision_function(X)

    def predict(self, X: Any) -> Any:
        return self.estimator_.predict(X)


def _unweighted_part(estimator: Any) -> str | None:
    """The name of a model that the weights must reach, and that cannot take them."""
    # Bagging and boosting can resample for a member that takes no weights. Voting and stacking cannot.
    if has_fit_parameter(estimator, "sample_weight") and not hasattr(estimator, "estimators"):
        return None
    if not isinstance(estimator, Pipeline) and not any(hasattr(estimator, key) for key in _MEMBER_PARAMETERS):
        return type(estimator).__name__
    return next(filter(None, map(_unweighted_part, _members(estimator))), None)


def _members(estimator: Any) -> list[Any]:
    """The models that fitting `estimator` fits."""
    if isinstance(estimator, Pipeline):
        return [estimator[-1]]
    if isinstance(estimator, FrozenEstimator):  # it is never cloned, so its model is still the user's
        return []
    found = []
    for key in _MEMBER_PARAMETERS:
        held = getattr(estimator, key, None)
        found += [pair[-1] for pair in held if isinstance(pair, tuple)] if isinstance(held, list) else [held]
    return [each for each in found if hasattr(each, "fit")]


def _keyword(estimator: Any) -> str:
    """The argument of `fit` that takes weights when routing is off."""
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{_keyword(estimator[-1])}"
    return "sample_weight"


class _WeightedPipeline(Pipeline):  # type: ignore[misc]
    """A pipeline that takes `sample_weight`, the only name under which ensembles give weights."""

    def fit(self, X: Any, y: Any = None, sample_weight: Vector | None = None, **options: Any) -> Any:
        if sample_weight is not None:
            keyword = "sample_weight" if get_config()["enable_metadata_routing"] else _keyword(self)
            options[keyword] = sample_weight
        return super().fit(X, y, **options)


def _adapt_pipelines(estimator: Any) -> None:
    for member in _members(estimator):
        if type(member) is Pipeline and not _unweighted_part(member):
            member.__class__ = _WeightedPipeline  # in place, so that the names of all parameters stay valid
        _adapt_pipelines(member)


def _request_weights(estimator: Any, wanted: bool = True) -> None:
    """Ask routing for what happens without it: models get the weights, and a pipeline's transformers do not."""
    if isinstance(estimator, Pipeline):
        for _, transformer in estimator.steps[:-1]:
            _request_weights(transformer, wanted=False)
    elif hasattr(estimator, "set_fit_request") and has_fit_parameter(estimator, "sample_weight"):
        estimator.set_fit_request(sample_weight=wanted)
    for member in _members(estimator):
        _request_weights(member, wanted)
