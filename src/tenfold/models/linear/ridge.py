"""Ridge regression, tuned by exact leave-one-out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.blueprint import MAX_LEVELS, Blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling, mean_of
from tenfold.data.table import Table
from tenfold.errors import InputError
from tenfold.estimator.settings import check_choice, check_grid, check_level, is_auto, is_list
from tenfold.estimator.summary import Part
from tenfold.estimator.tuning import (
    Curve,
    Tuning,
    can_leave_rows_out,
    cross_validate_path,
    curve_from_rows,
    tune,
    tuning_metric,
)
from tenfold.models.linear.base import LinearFit, LinearRegressor
from tenfold.models.linear.budget import check_budget, note_unspent
from tenfold.models.linear.predictor import LinearPredictor, in_data_units
from tenfold.parallel import root_seed
from tenfold.resampling.folds import resolve_folds
from tenfold.resampling.losses import ROW_LOSSES
from tenfold.solvers.spectrum import Spectrum, decompose, leave_one_out
from tenfold.store.records import record, require, saveable

# A wide design's principal axes cost more than the rest of the fit, and are as large as the table.
_MOST_AXIS_CELLS = 1_000_000


@record("ridge_spread")
class RidgeSpread:
    """The covariance σ²(ZᵀWZ + αI)⁻¹ of the scaled slopes, as principal axes and the variance along each.

    This is the posterior under the prior that the penalty stands for. Unlike the sampling variance
    of a ridge fit, it allows for the bias of shrinkage.
    """

    scaling: Scaling
    axes: Matrix
    variances: Vector
    variance_elsewhere: float
    variance_at_center: float

    def check(self) -> None:
        require(self.axes.shape == (len(self.scaling.scale), len(self.variances)), "a variance for each axis")

    def variance_of_mean(self, design: Matrix) -> Vector:
        scaled = self.scaling.apply(design)
        along = scaled @ self.axes
        elsewhere = np.square(scaled - along @ self.axes.T).sum(axis=1)
        total = np.square(along) @ self.variances + elsewhere * self.variance_elsewhere
        return np.asarray(total + self.variance_at_center)


@record("ridge_fit")
class RidgeFit(LinearFit):
    alpha: float
    tuning: Tuning | None
    alphas: Vector
    path: Matrix
    statistics: dict[str, float]
    spread: RidgeSpread | None
    scale: Vector

    def check(self) -> None:
        require(len(self.scale) == len(self.predictor.blueprint), "a scale for each term")
        require(
            self.path.shape == (len(self.predictor.blueprint) + 1, len(self.alphas)), "a path for each term"
        )


@dataclass(frozen=True)
class _Problem:
    """Training rows, centred, scaled, multiplied by the roots of their weights, and decomposed."""

    sample: Sample
    blueprint: Blueprint
    scaling: Scaling
    spectrum: Spectrum
    y: Vector
    mean: float
    intercept_leverage: Vector

    def path(self, alphas: Vector) -> tuple[Matrix, Vector]:
        """Coefficients (terms × alphas) and intercepts."""
        return in_data_units(self.scaling, self.spectrum.coefficients(self.y, alphas), self.mean)

    def automatic_grid(self) -> Vector:
        """From where every direction is shrunk to a hundredth, to where a typical one is untouched."""
        values = self.spectrum.values if len(self.spectrum.values) else np.ones(1)
        return np.geomspace(100 * values.max(), 1e-4 * np.median(values), 100)

    def alpha_within(self, budget: float) -> float:
        """The least alpha at which ‖β‖² = Σ λ(uᵀy)² / (λ + α)² is at most the budget."""
        values = self.spectrum.values
        pulls = np.sqrt(values) * (self.y @ self.spectrum.vectors) / np.sqrt(budget)

        def excess(alpha: float) -> float:
            return float(np.linalg.norm(pulls / (values + alpha))) - 1

        if excess(0.0) <= 0:
            note_unspent(budget)
            return 0.0
        return float(
            optimize.brentq(excess, 0, 2 * np.linalg.norm(pulls), xtol=1e-15 * values.min(), maxiter=500)
        )

    def leave_one_out_curve(self, alphas: Vector) -> Curve:
        loss, weights = ROW_LOSSES[tuning_metric(self.sample)], self.sample.weights

        def blocks() -> Iterator[tuple[Matrix, Vector]]:
            for rows, residuals, _ in leave_one_out(self.spectrum, self.y, alphas, self.intercept_leverage):
                if self.sample.weighted:
                    residuals /= np.sqrt(weights[rows])
                yield loss(residuals, np.zeros(1)), weights[rows]

        return curve_from_rows(blocks(), "exact leave-one-out")

    def complexity(self, alphas: Vector) -> dict[str, Array]:
        """Effective degrees of freedom, without the intercept, and GCV = (RSS / n) / (1 − mean leverage)²."""
        df = self.spectrum.degrees_of_freedom(alphas)
        slack = 1 - (df + self.intercept_leverage.sum()) / len(self.y)
        mse = self.spectrum.residual_sums(self.y, alphas) / self.sample.weights.sum()
        defined = slack > self.spectrum.rounding
        return {"df": df, "gcv": np.divide(mse, slack**2, out=np.full(len(df), np.nan), where=defined)}

    def statistics(self, alpha: float) -> dict[str, float]:
        alphas = np.array([alpha])
        rss, tss = float(self.spectrum.residual_sums(self.y, alphas)[0]), float(self.y @ self.y)
        press = noise = 0.0
        for _, residuals, slack in leave_one_out(self.spectrum, self.y, alphas, self.intercept_leverage):
            press += float(np.square(residuals).sum())
            noise += float((np.square(residuals) * slack).sum())
        return {
            "alpha": alpha,
            **{name: float(values[0]) for name, values in self.complexity(alphas).items()},
            "loo_mse": press / float(self.sample.weights.sum()),
            "rss": rss,
            "r2": 1 - rss / tss if tss else np.nan,
            # A leave-one-out residual has variance σ² / (1 − h), with or without a penalty.
            "sigma": float(np.sqrt(noise / len(self.y))),
        }

    def spread(self, alpha: float, sigma: float) -> RidgeSpread | None:
        values = self.spectrum.values
        too_wide = self.spectrum.axes is None and len(values) * len(self.blueprint) > _MOST_AXIS_CELLS
        if too_wide or not sigma > 0:
            return None
        return RidgeSpread(
            self.scaling,
            self.spectrum.rotate(np.eye(len(values))),
            sigma**2 / (values + alpha),
            sigma**2 / alpha if alpha else 0.0,
            sigma**2 * float(self.intercept_leverage.sum() / self.sample.weights.sum()),
        )


@saveable("ridge")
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

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        budget: float | None = None,
        cv: Any = "auto",
        rule: str = "min",
        formula: str | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        missing: str = "fill",
        max_levels: int | None = MAX_LEVELS,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.alpha = alpha
        self.budget = budget
        self.cv = cv
        self.rule = rule
        self.formula = formula
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.max_levels = max_levels
        self.random_state = random_state
        self.n_jobs = n_jobs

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
        predictor = LinearPredictor(
            problem.blueprint, coefficients[:, [chosen]], intercepts[[chosen]], "identity"
        )
        alpha = float(alphas[chosen])
        statistics = problem.statistics(alpha)
        path = np.column_stack([intercepts, coefficients.T]).T  # the path is computed alpha by alpha
        spread = problem.spread(alpha, statistics["sigma"])
        return RidgeFit(predictor, alpha, tuning, alphas, path, statistics, spread, problem.scaling.scale)

    def _problem(self, sample: Sample) -> _Problem:
        blueprint, design, scaling = self._penalised_design(sample, self.standardize)
        weights = sample.weights
        mean = mean_of(sample.y, weights) if self.fit_intercept else 0.0
        scaled, y = scaling.apply(design), sample.y - mean
        leverage = weights / weights.sum() * self.fit_intercept
        if np.abs(scaling.center * scaling.factor).max(initial=0) > 100:
            scaled -= leverage @ scaled  # a distant centre is rounded, which would pass for a direction
        y -= leverage @ y
        if sample.weighted:
            scaled *= np.sqrt(weights)[:, None]
            y *= np.sqrt(weights)
        return _Problem(sample, blueprint, scaling, decompose(scaled), y, mean, leverage)

    def _tune(self, problem: _Problem, grid: Vector, automatic: bool) -> Tuning:
        sample = problem.sample
        if len(sample) < 2:
            raise InputError(
                "Tuning alpha needs two rows or more, but there is 1 sample. Give alpha a number."
            )
        by_row = can_leave_rows_out(self.cv, sample)
        folds = [] if by_row else resolve_folds(self.cv, sample, 10, root_seed(self.random_state))

        def evaluate(alphas: Vector) -> Curve:
            if by_row:
                curve = problem.leave_one_out_curve(alphas)
            else:
                curve = cross_validate_path(
                    partial(self._path, alphas), len(alphas), sample, folds, self.n_jobs
                )
            return replace(curve, extras=problem.complexity(alphas))

        return tune("alpha", grid, evaluate, self.rule, sample, extend=automatic)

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
        model = self._model
        return self._path_frame(model.alphas, model.path)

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
