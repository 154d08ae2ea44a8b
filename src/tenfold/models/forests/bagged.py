"""What bagging and forests share: tuning, out-of-bag results, and ways to explain the fit."""

import math
from dataclasses import KW_ONLY, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.sample import Sample, check_same_order, to_known_target
from tenfold.errors import InputError
from tenfold.estimator.base import Classifier, Estimator, Regressor
from tenfold.estimator.tuning import can_leave_rows_out, choose
from tenfold.findings import collecting, notify
from tenfold.interface.settings import check_choice, check_count, check_flag, check_level, is_auto, is_list
from tenfold.interface.summary import Part
from tenfold.models.forests import out_of_bag
from tenfold.models.forests.correlation import correlation, variance_among
from tenfold.models.forests.importance import column_sets, rises_in_error
from tenfold.models.forests.out_of_bag import Recipe
from tenfold.models.trees.growing import columns_to_try
from tenfold.predictors.trees.bagged import Bagged, OutOfBag
from tenfold.predictors.trees.ensemble import Ensemble
from tenfold.predictors.tuning import Tuning
from tenfold.resampling.folds import resolve_folds
from tenfold.store.records import with_parameters

TUNING_FOLDS = 5
AUTOMATIC_FEATURES = ("sqrt", 1 / 3, 2 / 3, None)
AUTOMATIC_LEAVES = (1, 3, 10, 30)
_WHEN_OUT_OF_BAG = "with bootstrap=True, and for rows that do not follow in time"


@with_parameters
class BaggedEstimator(Estimator[Bagged]):
    _: KW_ONLY
    max_features: Any = None
    min_samples_leaf: Any = 1
    cv: Any = "auto"
    n_tuning_estimators: int = 100
    rule: str = "min"
    random_state: Any = 0
    n_jobs: int | None = -1

    def _recipe(self, sample: Sample, max_features: int, min_leaf: int) -> Recipe:
        """How to fit the members, at one value of each setting that can be tuned."""
        raise NotImplementedError

    def _learn(self, sample: Sample) -> Bagged:
        calibrate = check_flag("calibrate", getattr(self, "calibrate", False))
        settings, tuning = self._tune(sample, calibrate)
        recipe = self._recipe(sample, *settings)
        members, left_out, shares = recipe.grow(sample, self.n_jobs)
        held_out = spreads = results = None
        # A member that left out a row has still seen later ones, so rows in time get no out-of-bag results.
        has_out_of_bag = recipe.bootstrap and sample.times is None
        if has_out_of_bag and sample.n_classes:
            held_out = members.predict(sample.table, self.n_jobs, left_out)
        elif has_out_of_bag:
            held_out, spreads = members.predict_with_spread(sample.table, self.n_jobs, left_out)
        calibration = out_of_bag.calibration_of(sample, recipe, held_out, self.n_jobs) if calibrate else None
        if held_out is not None:
            held_out = held_out if calibration is None else calibration.apply(held_out)
            results = out_of_bag.results_of(sample, recipe, held_out, spreads)
        return Bagged(members, *settings, shares, results, calibration, tuning)

    def _tune(self, sample: Sample, calibrate: bool) -> tuple[tuple[int, int], Tuning | None]:
        """The columns to try and the least leaf, and the search that chose them if either was a list."""
        features = _options("max_features", self.max_features, AUTOMATIC_FEATURES)
        leaves = _options("min_samples_leaf", self.min_samples_leaf, AUTOMATIC_LEAVES)
        counts = sorted({columns_to_try(each, len(sample.table.schema)) for each in features})
        sizes = sorted({check_count("min_samples_leaf", each) for each in leaves}, reverse=True)
        grid = list(product(counts, sizes))
        names = ("max_features", "min_samples_leaf")
        searched = [name for name in names if is_auto(getattr(self, name)) or is_list(getattr(self, name))]
        if not searched:
            return grid[0], None
        if sample.n_classes and not calibrate:  # votes of exactly 0 make the log loss a poor judge
            sample = replace(sample, metric=sample.metric or "error")
        recipes, folds = [self._recipe(sample, *settings) for settings in grid], None
        if not (recipes[0].bootstrap and can_leave_rows_out(self.cv, sample)):
            folds = resolve_folds(self.cv, sample, TUNING_FOLDS, recipes[0].seed)
        members = check_count("n_tuning_estimators", self.n_tuning_estimators)
        curve = out_of_bag.tuning_curve(sample, recipes, members, folds, calibrate, self.n_jobs)
        columns = {name: np.array(grid)[:, names.index(name)] for name in searched}
        tuning = choose(columns, curve, self.rule, sample)
        return grid[tuning.chosen], tuning

    @property
    def max_features_(self) -> int:
        """The number of columns tried at each split."""
        return self._model.max_features

    @property
    def min_samples_leaf_(self) -> int:
        """The least size of a leaf."""
        return self._model.min_leaf

    @property
    def oob_prediction_(self) -> Array:
        """Each training row's prediction (for classes, probabilities) by the members that did not draw it.

        With `groups`, those members drew no row of its group. It is NaN for a row that every member drew, or that
        had no weight.
        """
        if self._model.out_of_bag is None:
            raise AttributeError(f"oob_prediction_ exists only {_WHEN_OUT_OF_BAG}.")
        return self._model.out_of_bag.prediction

    @property
    def oob_error_(self) -> float:
        """The mean squared error or the error rate of `oob_prediction_`, over the rows that have one."""
        if self._model.out_of_bag is None:
            raise AttributeError(f"oob_error_ exists only {_WHEN_OUT_OF_BAG}.")
        return self._model.out_of_bag.error

    @property
    def feature_importances_(self) -> Vector:
        """Each column's share of a tree's fall in impurity, averaged over the trees.

        It is measured on the training rows, and so flatters columns of many values. Prefer `importance`.
        """
        if self._model.impurity_shares is None:
            raise AttributeError(
                "feature_importances_ exists only for the default trees. Use importance(X, y)."
            )
        return self._state.by_source(self._model.impurity_shares)

    def importance(self, X: Any, y: Any, *, columns: Any = None) -> pd.DataFrame:
        """How much a member's out-of-bag error rises when a column is shuffled, averaged over the members.

        Parameters
        ----------
        X, y
            The rows that the model was fitted on, in the same order. It remembers their weights.
        columns : names, or a dict of a label to the names to shuffle together
            By default, each column. A list among the names is also shuffled together, under the label "a + b".
            Correlated columns hide each other unless they are shuffled together.

        Returns
        -------
        `importance` and `std_error` by source column, largest first, in the units of `oob_error_`. The
        standard error is over the members: it says whether there are enough of them, and is not a test.
        """
        (results, sample), sets = self._training_rows(X, y), column_sets(columns, self._state.source)
        sets = {label: self._state.made_of(own) for label, own in sets.items()}
        found = rises_in_error(self._model.members, results.seeds, sample, list(sets.values()), self.n_jobs)
        if not len(found):
            raise InputError("Importance needs a row that some member left out. Raise n_estimators.")
        rises = pd.DataFrame(found, columns=pd.Index(list(sets), name="column"))
        frame = pd.DataFrame({"importance": rises.mean(), "std_error": rises.sem()})
        frame.attrs["metric"] = self._metric
        return frame.sort_values("importance", ascending=False, kind="stable")

    def oob_curve(self, X: Any, y: Any) -> pd.DataFrame:
        """The out-of-bag `error` of the first 1, 2, ... members, and the `rows` that some member had left out.

        X and y are the rows that the model was fitted on. The last error is `oob_error_`.
        """
        (results, sample), model = self._training_rows(X, y), self._model
        index = pd.RangeIndex(1, len(model.members) + 1, name="members")
        points = out_of_bag.error_curve(model.members, results, sample, model.finish)
        frame = pd.DataFrame(points, index, ["error", "rows"])
        frame.attrs["metric"] = self._metric
        return frame

    def member_variance(self, X: Any, y: Any) -> pd.Series:
        """The variance σ² of one member's prediction, and the correlation ρ between two, averaged over rows.

        X and y are the rows that the model was fitted on. ρ comes from 300 further members, fitted on halves
        of them.

        Returns
        -------
        `variance` (σ²), `correlation` (ρ), `ensemble_variance`, which is σ²(ρ + (1 − ρ)/B) for B members,
        and `reducible`, σ²(1 − ρ)/B: all the squared error or Brier score that more members could remove.
        """
        (results, sample), model = self._training_rows(X, y), self._model
        _, within = variance_among(model.members.each(sample.table, out_of_bag.bags(results)), sample.weights)
        if math.isnan(within):
            raise InputError("A variance needs rows that two or more members left out. Raise n_estimators.")
        rho = correlation(sample, self._recipe(sample, model.max_features, model.min_leaf), self.n_jobs)
        variance, reducible = within / (1 - rho) if rho < 1 else math.nan, within / len(model.members)
        total = rho * variance + reducible
        return pd.Series(
            {"variance": variance, "correlation": rho, "ensemble_variance": total, "reducible": reducible}
        )

    @property
    def _metric(self) -> str:
        return "error" if self._classifies else "mse"

    def _out_of_bag(self) -> OutOfBag:
        results = self._model.out_of_bag
        if results is None:
            raise InputError(f"This needs out-of-bag rows, which exist only {_WHEN_OUT_OF_BAG}.")
        if results.dependent:
            notify(
                "dependent_rows",
                "An earlier tenfold fitted this model, and drew single rows although they share groups or "
                "follow in time. Its out-of-bag results flatter it. Fit it again.",
            )
        return results

    def _training_rows(self, X: Any, y: Any) -> tuple[OutOfBag, Sample]:
        check_same_order(X=X, y=y)
        results, state = self._out_of_bag(), self._state
        with collecting():  # other rows are refused below
            table = self._table(X)
        target = to_known_target(y, state.classes, len(table))
        target = target if table.exposure is None else target / table.exposure  # it learnt their rates
        return results, out_of_bag.training_rows(results, table, target, state.classes)

    def _describe(self) -> list[Part]:
        model = self._model
        facts: dict[str, float] = {"members": len(model.members)}
        if isinstance(model.members, Ensemble):
            facts = {
                "trees": len(model.members),
                "columns tried at a split": model.max_features,
                "leaves in a tree": (len(model.members.values) / len(model.members) + 1) / 2,
            }
        if model.out_of_bag is not None:
            facts[f"out-of-bag {'error rate' if self._classifies else 'squared error'}"] = self.oob_error_
        if model.calibration is not None:
            facts["temperature"] = model.calibration.temperature
        return [pd.Series(facts, dtype=object), *self._describe_tuning()]


def _options(name: str, setting: Any, automatic: tuple[Any, ...]) -> list[Any]:
    options = list(automatic if is_auto(setting) else setting if is_list(setting) else [setting])
    if not options:
        raise InputError(f"{name} is an empty list. Give at least one value.")
    return options


class BaggedRegressor(BaggedEstimator, Regressor[Bagged]):
    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "prediction") -> Matrix:
        """Lower and upper limits for each row's target, wider where the members disagree.

        They are quantiles of the out-of-bag residuals, scaled by the members' spread at the row. They cover
        `level` of all new rows, and roughly that of any kind of row. After a fit with `groups`, they are
        for rows of new groups. `kind` must be "prediction".
        """
        level = check_level(level)
        if check_choice("kind", kind, ("prediction", "mean")) == "mean":
            raise InputError(
                "Out-of-bag residuals do not part a model's bias from the noise, so they give no interval for "
                'the mean. Use kind="prediction".'
            )
        results = self._out_of_bag()
        means, spreads = self._model.members.predict_with_spread(self._table(X), self.n_jobs)
        return np.asarray(means[:, None] + results.offsets(spreads, level))


class BaggedClassifier(BaggedEstimator, Classifier[Bagged]):
    pass
