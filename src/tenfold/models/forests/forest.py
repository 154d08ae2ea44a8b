"""Random forests (Breiman 2001)."""

from dataclasses import KW_ONLY
from typing import Any

from tenfold.data.sample import Sample
from tenfold.interface.settings import check_choice, check_count, check_flag
from tenfold.models.forests.bagged import BaggedClassifier, BaggedEstimator, BaggedRegressor
from tenfold.models.trees.growing import TreePlan
from tenfold.runtime.parallel import root_seed
from tenfold.store.records import saveable_estimator, with_parameters


@with_parameters
class _RandomForest(BaggedEstimator):
    n_estimators: int = 500
    _: KW_ONLY
    max_features: Any = 1 / 3
    max_depth: int | None = None
    min_samples_split: int = 6
    min_samples_leaf: Any = 1
    bootstrap: bool = True
    max_bins: int | None = 255

    def _recipe(self, sample: Sample, max_features: int, min_leaf: int) -> TreePlan:
        return TreePlan(
            n_members=check_count("n_estimators", self.n_estimators),
            max_features=max_features,
            max_depth=None if self.max_depth is None else check_count("max_depth", self.max_depth),
            min_split=check_count("min_samples_split", self.min_samples_split, 2),
            min_leaf=min_leaf,
            bootstrap=check_flag("bootstrap", self.bootstrap),
            max_bins=None if self.max_bins is None else check_count("max_bins", self.max_bins, 2),
            seed=root_seed(self.random_state),
            entropy=check_choice("criterion", getattr(self, "criterion", "gini"), ("gini", "entropy"))
            == "entropy",
        )


@saveable_estimator("random_forest_regressor")
class RandomForestRegressor(_RandomForest, BaggedRegressor):
    """The mean of deep trees, each grown on a bootstrap sample with a random choice of columns at each split.

    A split parts a category into two sets of levels, and learns a side for gaps. A level or a gap that
    its node never saw takes the larger branch.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_features : int, float, "sqrt", "log2", None, a list of those, or "auto"
        The columns tried at each split: a count, a share, a function of their number, or all. More are
        tried if none of those can split the node. A list, or the grid of "auto", is tuned.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split, min_samples_leaf : int
        The least size of a node that is split, and of a leaf. A row counts as its weight, but at least
        as one, each time that it is drawn. `min_samples_leaf` may be a list or "auto", which is tuned.
    bootstrap : bool
        If false, every tree gets every row, and there are no out-of-bag results. With `groups`, the
        bootstrap draws whole groups, so out-of-bag results are those of new groups.
    max_bins : int or None
        Numbers are split between at most this many quantile bins. None tries every distinct value.
    cv : "auto", int, splitter or list of splits
        How lists are tuned. "auto" is out of bag or, with groups or without a bootstrap, five folds.
    n_tuning_estimators : int
        The most trees that are grown to try each setting.
    rule : "min" or "1se"
        Take the settings of least error, or the largest leaves within one standard error of it.
    random_state : int
        The same seed gives the same forest, bit for bit, at any `n_jobs`.
    n_jobs : int
        Threads; -1 is every core.
    """


@saveable_estimator("random_forest_classifier")
class RandomForestClassifier(_RandomForest, BaggedClassifier):
    """A random forest that averages its leaves' shares of the classes.

    Lists are tuned by the error rate or, with `calibrate`, by the log loss.

    Parameters
    ----------
    criterion : "gini" or "entropy"
        The impurity that splits lower.
    calibrate : bool
        Smooth the probabilities toward the classes' shares, so that none is 0, and sharpen or soften
        them by one temperature. Both are fitted out of bag or, without a bootstrap, on a few folds.

    The others are those of `RandomForestRegressor`.
    """

    _: KW_ONLY
    criterion: str = "gini"
    max_features: Any = "sqrt"
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: Any = 1
    bootstrap: bool = True
    max_bins: int | None = 255
    calibrate: bool = False
