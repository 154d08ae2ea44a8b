"""Least squares, with its inference."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg

from tenfold.arrays import EPSILON, Indices, Matrix, Vector, row_blocks
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample, check_same_order, to_weights
from tenfold.data.scaling import learn_scaling, mean_of
from tenfold.data.table import Schema
from tenfold.errors import InputError, plural
from tenfold.estimator.passes import design_of
from tenfold.findings import notify
from tenfold.interface.settings import check_choice, check_flag, check_level
from tenfold.interface.summary import Part
from tenfold.models.linear import inference
from tenfold.models.linear.base import LinearRegressor
from tenfold.models.linear.covariance import choose_kind, clustered_covariance, sandwich_covariance
from tenfold.models.linear.inference import InferredModel, Test
from tenfold.models.linear.pooling import pool_least_squares
from tenfold.numerics.orthonormal import Basis, squared_lengths
from tenfold.numerics.spectrum import decompose
from tenfold.predictors.linear.covariance import Covariance, Kind, f_test
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.predictors.linear.unpenalised import LeastSquaresFit
from tenfold.solvers.least_squares.fit import Solution, solve
from tenfold.solvers.least_squares.sandwich import INFLATION, Meat, meat, slack_of
from tenfold.solvers.rows import Block, Rows, add_each
from tenfold.store.records import saveable_estimator


def fit_least_squares(
    rows: Rows, blueprint: Blueprint, schema: Schema, intercept: bool, kind: Kind, groups: Indices | None
) -> LeastSquaresFit:
    """The fit and all its inference, from sums over the rows. Rows with `groups` must be in memory."""
    solution = solve(rows, intercept=intercept)
    basis, n_rows = solution.basis, len(rows)
    df = n_rows - basis.rank
    press, log_weights, target, *sandwich = rows.total(partial(_influence_terms, solution, kind), add_each)
    sigma = math.sqrt(solution.rss / df) if df else np.nan
    covariance = Covariance(kind, basis, basis.root, sigma, df)
    inference.notify_design(blueprint, schema, basis, solution.condition)
    if not df:
        message = "There are as many parameters as rows, so the fit is exact and has no standard errors."
        notify("saturated", f"{message} Use fewer terms, or Ridge.")
    elif solution.rss <= (100 * EPSILON) ** 2 * solution.tss:
        notify("exact_fit", "The fit is exact, so its standard errors and tests are rounding.", quiet=True)
    if sandwich and df:
        covariance = sandwich_covariance(kind, basis, basis.root, sandwich[0], n_rows, df)
    elif groups is not None and df:
        assert isinstance(rows, Block)
        residuals = rows.total(partial(_residuals, solution), lambda *parts: np.concatenate(parts))
        gradient = (rows.weights * residuals)[:, None]
        covariance = clustered_covariance(basis, basis.root, rows, gradient, groups)
    inference.notify_undefined_errors(blueprint, schema, covariance)
    coefficients = solution.coefficients[:, None]
    predictor = LinearPredictor(blueprint, coefficients, np.array([solution.intercept]), "identity")
    df_model, chi2 = covariance.wald(np.ones(len(blueprint), dtype=bool), coefficients)
    f, f_p_value = covariance.f_test(chi2, df_model)
    statistics = {
        **_statistics(n_rows, basis.rank, intercept, solution.rss, solution.tss, log_weights),
        "f": f,
        "f_p_value": f_p_value,
        "press": float(press),
        "condition_number": solution.condition,
    }
    return LeastSquaresFit(predictor, covariance, statistics, solution.level, target)


def _fitted_rows(basis: Basis, level: float, coefficients: Vector, block: Block) -> tuple[Vector, Matrix]:
    """Residuals, taken about the centre so that offsets cost no digits, and rows of the orthonormal basis."""
    centered = basis.centered(block.design)
    residuals = block.y - level - centered[:, int(basis.intercept) :] @ coefficients[basis.kept]
    return residuals, basis.orthonormal(centered)


def _residuals(solution: Solution, block: Block) -> Vector:
    return _fitted_rows(solution.basis, solution.level, solution.coefficients, block)[0]


def _target_sums(block: Block) -> Vector:
    return np.array([block.weights.sum(), block.weights @ block.y, block.weights @ np.square(block.y)])


def _influence_terms(solution: Solution, kind: Kind, block: Block) -> tuple[Any, ...]:
    """A block's share of PRESS = Σ w (r / (1 − h))², of Σ log w, of the target's sums and of the sandwich."""
    residuals, unit = _fitted_rows(solution.basis, solution.level, solution.coefficients, block)
    weights = block.weights
    left_out = residuals / slack_of(weights * squared_lengths(unit), solution.condition)
    sandwich: list[Meat] = []
    if kind in INFLATION:
        sandwich.append(meat(unit, weights * residuals, weights, kind, solution.condition))
    return weights @ np.square(left_out), np.log(weights).sum(), _target_sums(block), *sandwich


def _statistics(
    n: int, rank: int, intercept: bool, rss: float, tss: float, log_weights: float
) -> dict[str, float]:
    df = n - rank
    variance, unexplained = rss / df if df else np.nan, rss / tss if tss else np.nan
    log_likelihood = (
        float(log_weights - n * (1 + math.log(2 * math.pi * rss / n))) / 2 if rss and df else np.inf
    )
    return {
        "n": n,
        "rank": rank,
        "df_residual": df,
        "rss": rss,
        "tss": tss,
        "r2": 1 - unexplained,
        "adj_r2": 1 - unexplained * (n - intercept) / df if df else np.nan,
        "sigma": math.sqrt(variance),
        "sigma_ml": math.sqrt(rss / n),
        "log_likelihood": log_likelihood,
        # σ is a parameter too, as in R.
        "aic": -2 * log_likelihood + 2 * (rank + 1),
        "bic": -2 * log_likelihood + math.log(n) * (rank + 1),
        "cp": (rss + 2 * rank * variance) / n,
    }


def _fit_minimum_norm(rows: Block, blueprint: Blueprint, intercept: bool) -> LeastSquaresFit:
    """Of all the best fits, the one whose slopes are shortest in the data's own units."""
    weights, roots = rows.weights, np.sqrt(rows.weights)
    scaling = learn_scaling(rows.design, weights, center=intercept)
    mean = mean_of(rows.y, weights) if intercept else 0.0
    scaled, y = scaling.apply(rows.design), roots * (rows.y - mean)
    scaled -= intercept * weights @ scaled / weights.sum()  # the rounding of a distant centre
    # The rank is judged on scaled columns. Their principal axes V leave the constraints Vᵀ(scale β) = t.
    spectrum = decompose(scaled * roots[:, None])
    rank, coefficients = len(spectrum.values), np.zeros(len(blueprint))
    if rank:
        order = np.argsort(-scaling.scale)  # QR keeps small rows' digits if they come last
        constraints = (spectrum.rotate(np.eye(rank)) * scaling.scale[:, None])[order]
        axes, triangle, pivots = linalg.qr(constraints, mode="economic", pivoting=True)
        targets = (y @ spectrum.vectors / np.sqrt(spectrum.values))[pivots]
        coefficients[order] = axes @ linalg.solve_triangular(triangle, targets, trans="T")
    offset = np.array([mean - scaling.center @ coefficients])
    message = (
        f"There are more parameters ({len(blueprint) + intercept:,}) than rows ({len(rows):,}), so this is the "
        "minimum-norm fit, with no standard errors or p-values. Ridge or Lasso will usually predict better."
    )
    notify("wide", message)
    rss = float(spectrum.residual_sums(y, np.zeros(1))[0])
    known = _statistics(len(rows), rank + intercept, intercept, rss, float(y @ y), np.log(weights).sum())
    statistics = {**known, **dict.fromkeys(("f", "f_p_value", "press"), np.nan), "condition_number": np.inf}
    predictor = LinearPredictor(blueprint, coefficients[:, None], offset, "identity")
    return LeastSquaresFit(predictor, None, statistics, mean, _target_sums(rows))


@saveable_estimator("linear_regression")
class LinearRegression(InferredModel[LeastSquaresFit], LinearRegressor[LeastSquaresFit]):
    """Least squares, with standard errors, tests, intervals and diagnostics.

    Each category leaves out a reference level. A term that earlier ones reproduce is aliased: it is
    named, and left out. With more parameters than rows, the fit is the one of minimum norm. Weights
    are precisions, as in R's `lm`.

    Parameters
    ----------
    formula : str, optional
        The terms to use, such as `"log(area) + region * age"`. By default, every column.
    covariance : "classical", "HC0", "HC1", "HC2", "HC3" or "cluster"
        The covariance behind every standard error, test and interval. The HC sandwiches allow the
        noise to differ from row to row; HC3 is the safest in small samples. "cluster" also allows it to be
        correlated within the `groups` of `fit`, and is used whenever those are given.
    fit_intercept : bool
        Without an intercept, R² and F are measured from 0 and not from the mean.
    missing : "auto", "drop", "fill" or "impute"
        "drop" fits on complete rows. "fill" gives a gap the training mean and an indicator, so that
        its column adjusts the others only in part. "auto" drops, unless that leaves under half of the rows
        or too few: it then fills, and the coefficients get no tests or intervals. "impute" keeps every row: it draws
        the gaps many times from the other columns and the target, and pools the fits by Rubin's rules.
    n_imputations : "auto" or int
        How many times "impute" draws the gaps. "auto" is the percentage of rows with a gap, and at least 20.
    max_levels : int or None
        Past this many levels in a column, the rarest are pooled, and no longer adjust the other terms. By
        default every level is kept, and more than 3,000 are refused.
    random_state : int
        The seed of the imputations.
    n_jobs : int
        The number of threads.
    """

    _accepts_partitions = True

    formula: str | None = None
    _: KW_ONLY
    covariance: str = "classical"
    fit_intercept: bool = True
    missing: str = "auto"
    n_imputations: int | str = "auto"
    max_levels: int | None = None
    random_state: Any = 0
    n_jobs: int | None = -1

    def _learn(self, sample: Sample) -> LeastSquaresFit:
        kind = choose_kind(self.covariance, sample)
        intercept = check_flag("fit_intercept", self.fit_intercept)
        blueprint = self._blueprint(sample, reference=True)
        rows = sample.as_rows(design_of(blueprint))
        if sample.in_memory and inference.is_wide(rows.design, intercept):
            return _fit_minimum_norm(rows, blueprint, intercept)
        return fit_least_squares(rows, blueprint, sample.table.schema, intercept, kind, sample.groups)

    def _pool(self, fits: Sequence[LeastSquaresFit]) -> LeastSquaresFit:
        return pool_least_squares(fits)

    def statistics(self) -> pd.Series:
        """The fit as a whole.

        Returns
        -------
        Series
            `n`, `rank`, `df_residual`, `rss`, `tss`, `r2`, `adj_r2`, `sigma` (unbiased variance), `sigma_ml`,
            `log_likelihood`, `aic`, `bic`, `cp` (RSS/n + 2 rank σ²/n), `f` and `f_p_value` (all slopes are
            0), `press` (NaN if a row has leverage 1), and the `condition_number` of the scaled design.
        """
        return self._statistics("f", "f_p_value")

    def anova(self) -> pd.DataFrame:
        """An F test for leaving out each column, or each term of the formula, with all the others kept.

        Returns
        -------
        DataFrame
            `test`, `df`, `statistic` and `p_value`. `df` is 0 for a column that the others can replace.
        """
        return self._test_each_column(lambda _, terms: self._wald_test(terms))

    def diagnostics(self, X: Any, y: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """The influence of each training row. Pass the arguments that `fit` was given.

        Returns
        -------
        DataFrame
            `fitted`, `residual`, `leverage`, `standardized` (the residual over its standard error),
            `studentized` (the same, with σ from the other rows) and `cooks_distance`. The last three are NaN
            for a row of leverage 1.
        """
        sample, rows = self._training_rows(X, y, sample_weight)
        model, statistics = self._model, self._model.statistics
        residuals, leverage = self._residuals_and_leverage(rows)
        scaled = np.sqrt(rows.weights) * residuals
        rounding = 1e-8 * statistics["tss"] + 1e-20 * model.target[2]
        same = math.isclose(scaled @ scaled, statistics["rss"], rel_tol=1e-5, abs_tol=rounding)
        inference.check_training_rows(same)
        slack, df = slack_of(leverage, statistics["condition_number"]), statistics["df_residual"]
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit, with or without the row
            standardized = scaled / (statistics["sigma"] * np.sqrt(slack))
            others = np.maximum(df - np.square(standardized), 0) / (df - 1 if df > 1 else np.nan)
            columns = {
                "fitted": rows.y - residuals,
                "residual": residuals,
                "leverage": np.where(leverage > 0.5, 1 - np.nan_to_num(slack), leverage),
                "standardized": standardized,
                "studentized": standardized / np.sqrt(others),
                "cooks_distance": np.square(standardized) * leverage / (slack * statistics["rank"]),
            }
        return inference.rows_frame(X, sample, columns)

    def _residuals_and_leverage(self, rows: Block) -> tuple[Vector, Vector]:
        model = self._model
        if model.covariance is None:
            return rows.y - rows.design @ self.coef_ - self.intercept_, np.full(len(rows), np.nan)
        residuals, leverage = np.empty(len(rows)), np.empty(len(rows))
        for part in row_blocks(*rows.design.shape):
            block = rows.take(part)
            residuals[part], unit = _fitted_rows(model.covariance.basis, model.level, self.coef_, block)
            leverage[part] = block.weights * squared_lengths(unit)
        return residuals, leverage

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", sample_weight: Any = None
    ) -> Matrix:
        """Lower and upper limits for a new row's target or, with `kind="mean"`, for its expectation.

        A new row's noise has variance σ² / `sample_weight`, under a sandwich covariance too. Limits are wider
        for a row with a gap, if the fit was to complete or imputed rows.
        """
        check_same_order(X=X, sample_weight=sample_weight)
        new_row = check_choice("kind", kind, ("prediction", "mean")) == "prediction"
        if not new_row:
            self._require_inference("intervals for the mean")
        covariance, predictor, table = self._covariance("intervals"), self._model.predictor, self._table(X)
        design, variance = predictor.blueprint.apply(table), np.empty(len(table))
        for part in row_blocks(*design.shape):
            variance[part] = covariance.variance_of_scores(design[part])
        gaps = self._gaps_dropped_in_training(table)
        variance += inference.filled_variance(predictor, covariance.basis, self._model.target[0], gaps)
        if new_row and covariance.kind == "cluster" and (lone := np.isnan(variance)).any():
            # A group's own term is learnt from its rows, with their noise, which the sandwich cannot see.
            classical = replace(covariance, sigma=self._model.statistics["sigma"], spread=None)
            variance[lone] = classical.variance_of_scores(design[lone])
        if new_row:
            weights = np.ones(len(table)) if sample_weight is None else to_weights(sample_weight, len(table))
            with np.errstate(divide="ignore"):
                variance += self._model.statistics["sigma"] ** 2 / weights
        if undefined := int(np.isnan(variance).sum()):
            alone = "one group" if covariance.kind == "cluster" else "a training row of leverage 1"
            cause = f"{alone} decides them" if covariance.df else "the fit is saturated"
            notify("no_interval", f"The limits of {plural(undefined, 'row')} are NaN, since {cause}.")
        half = covariance.critical_value(check_level(level)) * np.sqrt(variance)
        return np.asarray((design @ self.coef_ + self.intercept_)[:, None] + np.outer(half, [-1, 1]))

    def _has_target_of(self, other: Self) -> bool:
        own, others = self._model.target, other._model.target
        sizes = np.array([own[0], math.sqrt(own[0] * own[2]), own[2]])
        return bool((np.abs(own - others) <= 1e-10 * sizes).all())

    def _test_against(self, smaller: Self, df: int) -> Test:
        own = self._model.statistics
        gain = smaller._model.statistics["rss"] - own["rss"]
        if gain < -1e-9 * own["tss"]:
            raise InputError("The model with fewer parameters fits better, so it is not nested in the other.")
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit
            chi2 = float(np.divide(max(gain, 0.0), own["sigma"] ** 2))
        return "F", df, *f_test(chi2, df, own["df_residual"])

    def _describe(self) -> list[Part]:
        return [*self._describe_design(), *self._describe_coefficients(), self.statistics()]
