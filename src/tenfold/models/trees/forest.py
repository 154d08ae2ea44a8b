"""Random forests (Breiman 2001)."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Matrix
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.errors import plural
from tenfold.estimator.base import Classifier, Estimator, Fitted, Regressor
from tenfold.estimator.settings import check_count, check_flag
from tenfold.estimator.summary import Part
from tenfold.findings import notify
from tenfold.models.trees.calibration import Calibration, fit_calibration
from tenfold.models.trees.ensemble import Ensemble
from tenfold.models.trees.growing import Plan, columns_to_try, grow_ensemble
from tenfold.parallel import root_seed
from tenfold.resampling.folds import make_folds
from tenfold.resampling.losses import misclassified, squared_error
from tenfold.store.records import record, require, saveable

CALIBRATION_FOLDS = 4
CALIBRATION_TREES = 60


@record("trees.forest")
class Forest:
    """The trees, and their out-of-bag predictions and error if they were grown on bootstrap samples."""

    trees: Ensemble
    max_features: int
    oob_prediction: Array | None = None
    oob_error: float | None = None
    calibration: Calibration | None = None

    def check(self) -> None:
        classes = (self.trees.n_classes,) if self.trees.n_classes else ()
        require((self.oob_prediction is None) == (self.oob_error is None), "both out-of-bag results, or none")
        if (held_out := self.oob_prediction) is not None:
            fits = held_out.dtype == np.float64 and held_out.ndim > 0 and held_out.shape[1:] == classes
            require(fits, "an out-of-bag prediction for each row")
        require(self.calibration is None or self.calibration.shares.shape == classes, "a share a class")

    def check_schema(self, schema: Schema) -> None:
        self.trees.check_schema(schema)

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        means = self.trees.predict(table, n_jobs)
        return means if self.calibration is None else self.calibration.apply(means)


class _RandomForest(Estimator[Forest]):
    _fallback = "take the larger branch"

    n_estimators: int
    max_features: int | float | str | None
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    bootstrap: bool
    max_bins: int | None
    random_state: Any
    n_jobs: int | None

    def _plan(self, sample: Sample) -> Plan:
        return Plan(
            n_trees=check_count("n_estimators", self.n_estimators),
            max_features=columns_to_try(self.max_features, len(sample.table.schema)),
            max_depth=None if self.max_depth is None else check_count("max_depth", self.max_depth),
            min_split=check_count("min_samples_split", self.min_samples_split, 2),
            min_leaf=check_count("min_samples_leaf", self.min_samples_leaf),
            bootstrap=check_flag("bootstrap", self.bootstrap),
            max_bins=None if self.max_bins is None else check_count("max_bins", self.max_bins, 2),
            seed=root_seed(self.random_state),
        )

    def _learn(self, sample: Sample) -> Forest:
        plan, calibrate = self._plan(sample), check_flag("calibrate", getattr(self, "calibrate", False))
        trees, out_of_bag, _ = grow_ensemble(sample, plan, self.n_jobs)
        held_out = trees.predict(sample.table, self.n_jobs, out_of_bag) if plan.bootstrap else None
        calibration = _calibrate(sample, plan, held_out, self.n_jobs) if calibrate else None
        if held_out is None:
            return Forest(trees, plan.max_features, calibration=calibration)
        if calibration is not None:
            held_out = calibration.apply(held_out)
        error = _out_of_bag_error(sample, held_out)
        return Forest(trees, plan.max_features, sample.spread(held_out), error, calibration)

    def _predict_table(self, table: Table) -> Array:
        return self._model.predict(table, self.n_jobs)

    def _restore(self, fitted: Fitted) -> None:
        # The number of classes sizes an array, so it is checked before the trial prediction.
        require(isinstance(fitted, Fitted) and isinstance(fitted.model, Forest), "a forest")
        n_classes = 0 if fitted.classes is None else len(fitted.classes)
        require(fitted.model.trees.n_classes == n_classes, "trees of the model's own classes")
        super()._restore(fitted)

    @property
    def oob_prediction_(self) -> Array:
        """Each training row's prediction (for classes, probabilities) by the trees that did not draw it.

        It is NaN for a row that every tree drew, or that had no weight.
        """
        if self._model.oob_prediction is None:
            raise AttributeError("oob_prediction_ exists only with bootstrap=True.")
        return self._model.oob_prediction

    @property
    def oob_error_(self) -> float:
        """The mean squared error or the error rate of `oob_prediction_`, over the rows that have one."""
        if self._model.oob_error is None:
            raise AttributeError("oob_error_ exists only with bootstrap=True.")
        return self._model.oob_error

    def _describe(self) -> list[Part]:
        forest = self._model
        facts: dict[str, float] = {
            "trees": len(forest.trees),
            "columns tried at a split": forest.max_features,
            "leaves in a tree": (len(forest.trees.values) / len(forest.trees) + 1) / 2,
        }
        if forest.oob_error is not None:
            facts[f"out-of-bag {'error rate' if self._classifies else 'squared error'}"] = forest.oob_error
        if forest.calibration is not None:
            facts["temperature"] = forest.calibration.temperature
        return [pd.Series(facts, dtype=object)]


def _out_of_bag_error(sample: Sample, held_out: Array) -> float:
    known = ~np.isnan(held_out.reshape(len(sample), -1)[:, 0])
    if not known.all():
        count = plural(int((~known).sum()), "row")
        message = f"The out-of-bag error leaves out {count} that every tree drew. Raise n_estimators."
        notify("never_out_of_bag", message, quiet=True)
    if not known.any():
        return math.nan
    loss = misclassified if sample.n_classes else squared_error
    with np.errstate(over="ignore"):
        return float(np.average(loss(sample.y[known], held_out[known]), weights=sample.weights[known]))


def _calibrate(sample: Sample, plan: Plan, out_of_bag: Matrix | None, n_jobs: int | None) -> Calibration:
    """Out-of-bag votes flatter a forest whose rows share groups or follow in time, so those get folds."""
    votes = out_of_bag
    if votes is None or sample.groups is not None or sample.times is not None:
        votes = np.full((len(sample), sample.n_classes), np.nan)
        small = replace(plan, n_trees=min(plan.n_trees, CALIBRATION_TREES))
        for train, test in make_folds(sample, CALIBRATION_FOLDS, plan.seed):
            trees, _, _ = grow_ensemble(sample.take(train), small, n_jobs)
            votes[test] = trees.predict(sample.table.take(test), n_jobs)
    return fit_calibration(votes, sample.y, sample.weights, sample.class_weights)


@saveable("RandomForestRegressor")
class RandomForestRegressor(_RandomForest, Regressor[Forest]):
    """The mean of deep trees, each grown on a bootstrap sample with a random choice of columns at each split.

    A split parts a category into two sets of levels, and learns a side for gaps. A level or a gap that
    its node never saw takes the larger branch.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_features : int, float, "sqrt", "log2" or None
        The columns tried at each split: a count, a share, a function of their number, or all. More are
        tried if none of those can split the node.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split, min_samples_leaf : int
        The least size of a node that is split, and of a leaf. A row counts as its weight, but at least
        as one, each time that it is drawn.
    bootstrap : bool
        If false, every tree gets every row, and there are no out-of-bag results.
    max_bins : int or None
        Numbers are split between at most this many quantile bins. None tries every distinct value.
    random_state : int
        The same seed gives the same forest, bit for bit, at any `n_jobs`.
    n_jobs : int
        Threads; -1 is every core.
    """

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        max_features: int | float | str | None = 1 / 3,
        max_depth: int | None = None,
        min_samples_split: int = 6,
        min_samples_leaf: int = 1,
        bootstrap: bool = True,
        max_bins: int | None = 255,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.bootstrap = bootstrap
        self.max_bins = max_bins
        self.random_state = random_state
        self.n_jobs = n_jobs


@saveable("RandomForestClassifier")
class RandomForestClassifier(_RandomForest, Classifier[Forest]):
    """A random forest that splits by Gini impurity, and averages its leaves' shares of the classes.

    Parameters
    ----------
    calibrate : bool
        Smooth the probabilities toward the classes' shares, so that none is 0, and sharpen or soften
        them by one temperature. Both are fitted out of bag or, with groups or without a bootstrap, on
        a few folds.

    The others are those of `RandomForestRegressor`.
    """

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        max_features: int | float | str | None = "sqrt",
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        bootstrap: bool = True,
        max_bins: int | None = 255,
        calibrate: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.bootstrap = bootstrap
        self.max_bins = max_bins
        self.calibrate = calibrate
        self.random_state = random_state
        self.n_jobs = n_jobs
