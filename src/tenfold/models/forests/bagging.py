"""Bagging (Breiman 1996): one kind of model, averaged over bootstrap samples."""

from dataclasses import KW_ONLY
from typing import Any, Self

from sklearn.base import is_classifier, is_regressor

from tenfold.data.convert import narrow_table
from tenfold.data.formula.left_side import target_name, target_of
from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.interface.lazy import is_dask
from tenfold.interface.settings import check_choice, check_count, is_list
from tenfold.models.forests.bagged import BaggedClassifier, BaggedEstimator, BaggedRegressor
from tenfold.models.forests.committee import CommitteePlan
from tenfold.models.forests.out_of_bag import Recipe
from tenfold.models.linear.base import LinearModel
from tenfold.models.trees.growing import TreePlan
from tenfold.runtime.parallel import root_seed
from tenfold.store.records import saveable_estimator, with_parameters


@with_parameters
class _Bagging(BaggedEstimator):
    estimator: Any = None
    n_estimators: int = 100

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        if (name := self._named_target()) is not None and not is_dask(X):
            y = target_of(name, X, y, lazy=False)
        return super().fit(X, y, sample_weight, groups)

    fit.__doc__ = BaggedEstimator.fit.__doc__

    def _named_target(self) -> str | None:
        """The left side of the members' formula."""
        return target_name(self.estimator.formula) if isinstance(self.estimator, LinearModel) else None

    def _used_columns(self, X: Any) -> Any:
        if (target := self._named_target()) is None:
            return X
        return narrow_table(X, lambda names: [name for name in names if name != target])

    def _recipe(self, sample: Sample, max_features: int, min_leaf: int) -> Recipe:
        count, seed = check_count("n_estimators", self.n_estimators), root_seed(self.random_state)
        vote = check_choice("aggregation", getattr(self, "aggregation", "mean"), ("mean", "vote")) == "vote"
        if self.estimator is None:
            min_split = 2 if self._classifies else 6  # a forest's defaults
            return TreePlan(count, max_features, None, min_split, min_leaf, True, 255, seed, vote=vote)
        self._check_estimator(min_leaf)
        return CommitteePlan(self.estimator, count, seed, vote)

    def _check_estimator(self, min_leaf: int) -> None:
        estimator, kind = self.estimator, "classifier" if self._classifies else "regressor"
        has_methods = all(hasattr(estimator, name) for name in ("fit", "predict", "get_params"))
        usable = has_methods and not isinstance(estimator, type)
        other = is_regressor if self._classifies else is_classifier
        if not usable or (hasattr(estimator, "__sklearn_tags__") and other(estimator)):
            raise InputError(
                f"estimator must be an instance of a scikit-learn {kind}, or None; got {estimator!r}."
            )
        if self.max_features is not None or is_list(self.min_samples_leaf) or min_leaf != 1:
            raise InputError(
                "max_features and min_samples_leaf are settings of the default trees. With estimator=, leave them "
                "out, and set the estimator's own parameters."
            )


@saveable_estimator("bagging_regressor")
class BaggingRegressor(_Bagging, BaggedRegressor):
    """The mean of one kind of model, fitted on each of many bootstrap samples.

    Parameters
    ----------
    estimator : scikit-learn regressor, optional
        By default, the trees of `RandomForestRegressor`, with every column tried at each split. A tenfold
        estimator gets the table, and the bag can be saved. Any other gets the numeric design.
    n_estimators : int
        The number of members.
    max_features, min_samples_leaf, cv, n_tuning_estimators, rule
        For the default trees only, as in `RandomForestRegressor`: a list is tuned out of bag.
    random_state : int
        Seeds the samples, and each member's own `random_state`.
    n_jobs : int
        Threads; -1 is every core.
    """


@saveable_estimator("bagging_classifier")
class BaggingClassifier(_Bagging, BaggedClassifier):
    """Bagging for classes, by mean probabilities or by the majority vote.

    Parameters
    ----------
    aggregation : "mean" or "vote"
        Average the members' probabilities, or give each member one vote; `predict_proba` is then the share
        of the votes. A member that has no probabilities always votes.

    The others are those of `BaggingRegressor`.
    """

    _: KW_ONLY
    aggregation: str = "mean"
