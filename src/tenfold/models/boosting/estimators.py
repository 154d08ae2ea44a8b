"""Gradient boosting (Friedman 2001), with symmetric or best-first trees."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Vector
from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.estimator.base import Classifier, Regressor
from tenfold.estimator.staged import Folds, FoldSearch, Staged, own_folds
from tenfold.interface.settings import check_choice, check_count, check_flag, check_number, is_auto, is_list
from tenfold.interface.summary import Part
from tenfold.models.boosting.booster import Growth
from tenfold.models.boosting.search import HIGHEST_RATE, Job
from tenfold.models.boosting.settings import growths_to_try, monotonic_signs
from tenfold.models.objective import LOSSES, Objective, class_objective, number_objective
from tenfold.predictors.trees.boosted import BoostingFit
from tenfold.runtime.parallel import blas_threads, root_seed
from tenfold.store.records import saveable_estimator, with_parameters

# With a given number of trees, the automatic rates add up to this.
_TOTAL_RATE = 10
_COLUMNS_SHOWN = 15


@with_parameters
class _Boosting(Staged[BoostingFit]):
    n_estimators: Any = "auto"
    _: KW_ONLY
    learning_rate: float | str = "auto"
    growth: str = "auto"
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: int | str = "auto"
    subsample: float | str = "auto"
    max_features: Any = "auto"
    l2_regularization: float | str = "auto"
    max_bins: int | str = "auto"
    monotonic_cst: Any = None
    derived_columns: bool = False
    cv: Any = "auto"
    rule: str = "min"
    random_state: Any = 0
    n_jobs: int | None = -1

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        # After checking X, BLAS's idle threads would go on spinning, on the cores that the trees need.
        with blas_threads(1):
            return super().fit(X, y, sample_weight, groups)

    def _objective(self, sample: Sample) -> Objective:
        raise NotImplementedError

    def _searches(self) -> bool:
        return is_auto(self.n_estimators) and is_auto(self.cv)

    def _job(self, sample: Sample) -> tuple[Job, list[Growth]]:
        growths, sizes = growths_to_try(self, sample), None
        if not is_auto(self.n_estimators):
            given = self.n_estimators if is_list(self.n_estimators) else [self.n_estimators]
            if not (sizes := sorted({check_count("n_estimators", each) for each in given})):
                raise InputError("n_estimators is an empty list. Give at least one value.")
            growths = [
                replace(each, rate=each.rate or min(_TOTAL_RATE / sizes[-1], HIGHEST_RATE))
                for each in growths
            ]
        derives = check_flag("derived_columns", self.derived_columns)
        if derives and sizes is not None:
            raise InputError('derived_columns are chosen on held-out rows, so they need n_estimators="auto".')
        signs, seed = monotonic_signs(self.monotonic_cst, sample), root_seed(self.random_state)
        return Job(sample, self._objective(sample), signs, sizes, derives, seed, self.n_jobs), growths

    def _search(self, folds: Folds) -> FoldSearch:
        job, growths = self._job(folds.sample)
        return job.search(growths, folds, self.rule)

    def _learn(self, sample: Sample) -> BoostingFit:
        job, growths = self._job(sample)
        if len(sample) == 1 or not (job.sizes is None or is_list(self.n_estimators)):
            growth = replace(growths[0], rate=growths[0].rate or HIGHEST_RATE)
            return job.record([job.fit(growth, (job.sizes or [1])[0])], growth)
        fit = job.search(growths, Folds(sample, own_folds(self.cv, sample, job.seed)), self.rule).final_fit()
        assert isinstance(fit, BoostingFit)
        return fit

    @property
    def n_estimators_(self) -> int:
        """The number of trees. If the model is the mean of its fold fits, each has so many."""
        return int(self._model.settings["n_estimators"])

    @property
    def learning_rate_(self) -> float:
        """The factor on each tree's step."""
        return float(self._model.settings["learning_rate"])

    @property
    def growth_(self) -> str:
        """The trees' growth: "symmetric" or "best_first"."""
        return str(self._model.settings["growth"])

    @property
    def feature_importances_(self) -> Vector:
        """Each column's share of the fall in training loss.

        It flatters columns of many values. `assess.permutation_importance` on new rows does not.
        """
        gains = np.zeros(len(self._state.schema))
        for member in self._model.members:
            np.add.at(gains, member.inputs.sources, member.gains[:, None])
        return self._state.by_source(gains / (gains.sum() or 1))

    def _describe(self) -> list[Part]:
        model = self._model
        shares = pd.Series(self.feature_importances_, self._state.source.names, name="share of the gain")
        averaged = [f"It is the mean of {len(model.members)} fits, one for each fold."] * (
            len(model.members) > 1
        )
        leading = shares.sort_values(ascending=False, kind="stable")[:_COLUMNS_SHOWN].to_frame()
        return [*self._describe_tuning(), *averaged, pd.Series(model.settings, dtype=object), leading]


@saveable_estimator("boosting_regressor")
class GradientBoostingRegressor(_Boosting, Regressor[BoostingFit]):
    """A sum of small trees, each fitted to what the earlier ones missed. With no arguments, it tunes itself.

    Parameters
    ----------
    n_estimators : "auto", int or list of ints
        The number of trees. "auto" grows them on every fold until the held-out loss stops falling, and predicts
        by the mean of the fold fits. Past 20,000 rows, or for rows in time, it then fits all the rows once.
    learning_rate : "auto" or float
        The factor on each tree. "auto" comes from a quick search or, with a given size, is 10 / n_estimators.
    growth : "auto", "symmetric" or "best_first"
        A symmetric tree has one split for each level. A best-first tree always splits its best leaf. "auto" is
        chosen on held-out rows. With a given size it is best-first past 10,000 rows or with `max_leaf_nodes`.
    max_depth, max_leaf_nodes : int, optional
        Limits on a tree. By default a symmetric tree has depth 6, or 4 if that is better, and a best-first tree
        has 31 leaves.
    min_samples_leaf : "auto" or int
        A row counts as its weight, but at least as one. A symmetric tree's smaller leaves get no step.
    subsample, max_features : "auto" or float
        The share of the rows for each tree, and of the columns for each split. "auto" is 0.8 and 0.4 if the
        size is "auto", and otherwise 1.
    l2_regularization : "auto" or float
        λ in a leaf's step, −G / (H + λ). "auto" is the mean weight of a row if the size is "auto", and otherwise 1.
    max_bins : "auto" or int
        Numbers are split between at most so many quantile bins, up to 255.
    monotonic_cst : dict, Series or list, optional
        1 for a column in which predictions may never fall, and −1 for one in which they may never rise.
    derived_columns : bool
        Also try the sums, differences, products and ratios of the six leading columns of numbers.
    cv : "auto", int, splitter or list of splits
        The folds of the search. "auto" is five.
    rule : "min" or "1se"
        The least held-out loss, or the fewest trees within one standard error of it.
    random_state : int
        The seed of the folds and of the draws.
    n_jobs : int
        Threads. Their number does not change the model.
    loss : "squared", "absolute", "huber", "quantile", "poisson", "negative_binomial" or "gamma"
        The last three model the logarithm of the mean.
    quantile : float
        The level of `loss="quantile"`.
    theta : float
        Under `loss="negative_binomial"`, the variance is μ + μ² / theta.
    """

    n_estimators: Any = "auto"
    _: KW_ONLY
    loss: str = "squared"
    quantile: float = 0.5
    theta: float = 1.0

    def _objective(self, sample: Sample) -> Objective:
        loss, level = (
            check_choice("loss", self.loss, LOSSES),
            check_number("quantile", self.quantile, 0, 1, strict=True),
        )
        if loss != "quantile" and level != 0.5:
            raise InputError(f'quantile={level:g} needs loss="quantile"; the loss is "{loss}".')
        return number_objective(loss, level, sample, self.theta)


@saveable_estimator("boosting_classifier")
class GradientBoostingClassifier(_Boosting, Classifier[BoostingFit]):
    """Boosted trees on the log odds. Three or more classes share each tree, whose leaves have a score for each.

    The parameters are those of `GradientBoostingRegressor`, without `loss`, `quantile` and `theta`.
    `monotonic_cst` needs two classes, and holds for the probability of the second.
    """

    def _objective(self, sample: Sample) -> Objective:
        return class_objective(sample.n_classes)

    def decision_function(self, X: Any) -> Array:
        """The log odds of the second class or, with three or more classes, each class's score less their mean."""
        scores = self._model.scores(self._table(X), self.n_jobs)
        return scores[:, 0] if scores.shape[1] == 1 else scores - scores.mean(axis=1, keepdims=True)
