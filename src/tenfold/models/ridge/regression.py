"""Ridge regression, tuned by exact leave-one-out."""

from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tenfold.arrays import Matrix, Vector
from tenfold.data.blueprint import MAX_LEVELS
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.errors import InputError
from tenfold.estimator.passes import MeasuredFold
from tenfold.estimator.tuning import Curve, can_leave_rows_out, fold_curves, tune
from tenfold.interface.settings import check_choice, check_flag, check_grid, check_level, is_auto, is_list
from tenfold.interface.summary import Part
from tenfold.models.linear.base import LinearRegressor, scaled_terms
from tenfold.models.linear.budget import check_budget
from tenfold.models.ridge.problem import RidgeProblem, curve_from_moments, pose_ridge
from tenfold.models.ridge.reduced import ReducedRows
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.predictors.linear.ridge import RidgeFit
from tenfold.predictors.tuning import Tuning
from tenfold.store.records import saveable_estimator


@saveable_estimator("ridge")
class Ridge(LinearRegressor[RidgeFit]):
    """Least squares with a penalty on the squared coefficients: it minimises RSS + α‖β‖².

    Parameters
    ----------
    alpha : "auto", number or list
        The penalty, as in scikit-learn. A list is searched. "auto" builds a grid from the design,
        and extends it while the best point is at an edge.
    budget : number, optional
        In place of `alpha`: the least RSS with ‖β‖² at most this, on the scale that is penalised.
        `alpha_` is then the penalty that gives the same fit.
    cv : "auto", count, splitter or list of splits
        "auto" is exact leave-one-out, with the scaling held fixed; with `groups`, ten folds.
    rule : "min" or "1se"
        The least error, or the largest alpha within one standard error of it.
    formula : str, optional
        The terms to use, such as `"log(area) + region * age"`. By default, every column.
    standardize : bool
        Penalise numeric columns on the scale of unit variance. Indicators stay 0 or 1.
    fit_intercept : bool
        The intercept is never penalised.
    missing : "fill" or "drop"
        Fill a gap with the training mean and add an indicator, or fit on complete rows only.
    max_levels : int or None
        Past this many levels in a column, the rarest are pooled.
    random_state, n_jobs : int
        The seed of the folds, and the number of threads.
    """

    _accepts_partitions = True

    alpha: Any = "auto"
    _: KW_ONLY
    budget: float | None = None
    cv: Any = "auto"
    rule: str = "min"
    formula: str | None = None
    standardize: bool = True
    fit_intercept: bool = True
    missing: str = "fill"
    max_levels: int | None = MAX_LEVELS
    random_state: Any = 0
    n_jobs: int | None = -1

    def _learn(self, sample: Sample) -> RidgeFit:
        budget = check_budget(self.budget, self.alpha, strict=True)
        given = None if is_auto(self.alpha) else check_grid("alpha", self.alpha)
        problem = self._problem(sample)
        if budget is not None:
            given = np.array([problem.alpha_within(budget)])
        automatic = given is None
        alphas = problem.automatic_grid() if given is None else given
        tuning = self._tune(problem, alphas, automatic) if automatic or is_list(self.alpha) else None
        alphas, chosen = (alphas, 0) if tuning is None else (tuning.settings["alpha"], tuning.chosen)
        coefficients, intercepts = problem.path(alphas)
        slopes, intercept = coefficients[:, [chosen]], intercepts[[chosen]]
        predictor = LinearPredictor(problem.blueprint, slopes, intercept, "identity")
        alpha = float(alphas[chosen])
        statistics = problem.statistics(alpha)
        path = np.column_stack([intercepts, coefficients.T]).T  # the path is computed alpha by alpha
        spread = problem.spread(alpha, statistics["sigma"])
        return RidgeFit(predictor, alpha, tuning, alphas, path, statistics, spread, problem.scaling.scale)

    def _problem(self, sample: Sample) -> RidgeProblem:
        blueprint, center = self._blueprint(sample), check_flag("fit_intercept", self.fit_intercept)
        return pose_ridge(sample, blueprint, scaled_terms(blueprint, self.standardize), center)

    def _tune(self, problem: RidgeProblem, grid: Vector, automatic: bool) -> Tuning:
        sample = problem.sample
        if len(sample) < 2:
            raise InputError(
                "Tuning alpha needs two rows or more, but there is 1 sample. Give alpha a number."
            )
        by_row = can_leave_rows_out(self.cv, sample)
        curve = problem.leave_one_out_curve if by_row else self._fold_curves(sample)

        def evaluate(alphas: Vector) -> Curve:
            return replace(curve(alphas), extras=problem.complexity(alphas))

        return tune("alpha", grid, evaluate, self.rule, sample, extend=automatic)

    def _fold_curves(self, sample: Sample) -> Callable[[Vector], Curve]:
        def reduced(fold: MeasuredFold) -> ReducedRows:
            scaled = scaled_terms(fold.blueprint, self.standardize)
            return ReducedRows.of_moments(fold.train, scaled, bool(self.fit_intercept))

        if measured := self._measured_folds(sample, 10):
            return partial(curve_from_moments, measured, list(map(reduced, measured)))
        return fold_curves(self._path, sample, self._folds(sample, 10), self.n_jobs)

    def _path(self, alphas: Vector, train: Sample, test: Table) -> Matrix:
        problem = self._problem(train)
        coefficients, intercepts = problem.path(alphas)
        return np.asarray(problem.blueprint.apply(test) @ coefficients + intercepts).T

    @property
    def alpha_(self) -> float:
        """The penalty of the fit."""
        return self._model.alpha

    @property
    def df_(self) -> float:
        """The effective degrees of freedom, without the intercept."""
        return self._model.statistics["df"]

    @property
    def path_(self) -> pd.DataFrame:
        """The coefficients at each alpha of the grid: a row for each alpha, and a column for each term."""
        return self._path_frame(self._model.alphas, self._model.path)

    def statistics(self) -> pd.Series:
        """`alpha`, `df`, `gcv`, `loo_mse`, `rss`, `r2` and `sigma`, the noise's standard deviation."""
        return pd.Series(self._model.statistics)

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "prediction") -> Matrix:
        """Lower and upper limits for a new row's target or, with `kind="mean"`, for its expectation.

        They come from the posterior that the penalty implies, with σ estimated by leave-one-out. A
        design that is both wide and large keeps no covariance: its prediction intervals all have the
        width of the leave-one-out error, and it has none for the mean.
        """
        new_row = check_choice("kind", kind, ("prediction", "mean")) == "prediction"
        model, table = self._model, self._table(X)
        if model.spread is not None:
            variance = model.spread.variance_of_mean(model.predictor.blueprint.apply(table))
            variance += new_row * model.statistics["sigma"] ** 2
        elif new_row:
            variance = np.full(len(table), model.statistics["loo_mse"])
        else:
            raise InputError('This fit is too wide, or too exact, to have intervals with kind="mean".')
        # In a wide fit the residual degrees of freedom vanish, yet every row has a leave-one-out residual.
        n_rows = self._state.n_rows
        freedom = max(n_rows - self.df_ - self.fit_intercept, n_rows / 2)
        half = special.stdtrit(freedom, (1 + check_level(level)) / 2) * np.sqrt(variance)
        return np.asarray(model.predict(table)[:, None] + np.outer(half, [-1, 1]))

    def _describe(self) -> list[Part]:
        return [*self._describe_tuning(), self.statistics(), *self._describe_coefficients()]
