"""Linear regression under a loss that outlying targets cannot dominate."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.data.sample import Sample, check_same_order, to_numbers
from tenfold.data.table import Table
from tenfold.errors import InputError, plural
from tenfold.findings import notify
from tenfold.interface.settings import (
    check_choice,
    check_count,
    check_flag,
    check_level,
    check_number,
    is_auto,
)
from tenfold.interface.summary import Part
from tenfold.models.linear import inference
from tenfold.models.linear.base import LinearRegressor
from tenfold.models.linear.covariance import choose_kind, clustered_covariance
from tenfold.models.linear.response import Response, linear_response
from tenfold.models.robust.pooling import pool_robust
from tenfold.numerics.orthonormal import Basis
from tenfold.predictors.linear.covariance import Covariance
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.predictors.linear.robust import LOSSES, RobustFit
from tenfold.resampling.bootstrap import resampling_units
from tenfold.runtime.parallel import root_seed, run_tasks, task_rng
from tenfold.solvers import newton, robust
from tenfold.solvers.least_squares.fit import factorize
from tenfold.solvers.rows import Block
from tenfold.store.records import saveable_estimator

_LEAST_RESAMPLES = 20

Solver = Callable[[Matrix, Vector, Vector], robust.RobustSolution]


@saveable_estimator("robust_regression")
class RobustRegression(LinearRegressor[RobustFit]):
    """A linear model that minimises Σ loss(r) over its residuals r, for a loss that grows only linearly.

    It resists outlying targets. It does not resist rows that are far out in X.

    Parameters
    ----------
    loss : "huber", "absolute", "quantile" or "epsilon"
        "huber" is r²/2 near the fit and linear beyond `threshold` scales, where the scale is
        median |r| / 0.6745 and is estimated along with the fit. "absolute" is |r|, and fits the median.
        "quantile" is r(τ − [r < 0]), and fits that quantile. "epsilon" is max(|r| − ε, 0).
    quantile : float
        τ, between 0 and 1, for `loss="quantile"`.
    epsilon : "auto" or float
        ε, in the units of y, for `loss="epsilon"`. "auto" is 0.612 times the scale of the median fit's residuals.
    threshold : float
        Where `loss="huber"` turns linear, in scales. The default is 95% efficient for Gaussian noise.
    n_bootstrap : int
        Refit this many times, say 500, for standard errors and percentile intervals. With 0, only
        Huber's fit has them, from its large-sample formula.
    covariance : "classical" or "cluster"
        Huber's formula, or a sandwich over the `groups` of `fit`, which is used whenever those are given.
    formula, fit_intercept, missing, n_imputations, max_levels
        As for `LinearRegression`.
    random_state, n_jobs : int
        The seed of the bootstrap and the imputations, and the number of threads.
    """

    _gives_tests = True

    loss: str = "huber"
    _: KW_ONLY
    quantile: float = 0.5
    epsilon: Any = "auto"
    threshold: float = robust.HUBER_THRESHOLD
    n_bootstrap: int = 0
    covariance: str = "classical"
    formula: str | None = None
    fit_intercept: bool = True
    missing: str = "auto"
    n_imputations: int | str = "auto"
    max_levels: int | None = None
    random_state: Any = 0
    n_jobs: int | None = -1

    def _learn(self, sample: Sample) -> RobustFit:
        self._check_settings()
        choose_kind(self.covariance, sample, ("classical", "cluster"))
        intercept, weights = bool(self.fit_intercept), sample.weights
        blueprint = self._blueprint(sample, reference=True)
        design = blueprint.apply(sample.table)
        center = robust.weighted_median(sample.y, weights) if intercept else 0.0
        y = sample.y - center
        basis = factorize(Block(design, y, weights), intercept=intercept).basis
        if not basis.rank:
            raise InputError("Every column is 0 and fit_intercept is False, so there is nothing to fit.")
        # With a condition of 1, this names only the aliased terms.
        inference.notify_design(blueprint, sample.table.schema, basis, condition=1.0)
        # No loss here depends on the columns' coordinates, and orthonormal ones keep the solvers' digits.
        columns = basis.apply(design)
        solver, settings = self._solver(columns, y, weights)
        solution = solver(columns, y, weights)
        residuals, freedom = y - columns @ solution.coefficients, len(y) - basis.rank
        _report(solution, freedom)

        values = basis.uncentered(basis.root @ solution.coefficients[:, None])
        coefficients = np.zeros((len(blueprint), 1))
        coefficients[basis.kept] = values[int(intercept) :]
        level = values[:intercept].sum(axis=0) + center
        predictor = LinearPredictor(blueprint, coefficients, level, "identity")
        statistics = {
            **settings,
            "scale": solution.scale if self.loss == "huber" else robust.robust_scale(residuals, weights),
            "objective": solution.objective,
            "mae": float(np.average(np.abs(residuals), weights=weights)),
            "df_residual": freedom,
            "iterations": solution.iterations,
        }
        draws = None
        if self.n_bootstrap and freedom:
            draws = self._bootstrap(sample, partial(solver, columns, y)) - solution.coefficients
        deviation, covariance = np.nan, None
        if solution.scale > 0 and freedom:  # only Huber's solution has a scale
            delta = self.threshold * solution.scale
            if sample.groups is None:
                deviation = _huber_deviation(residuals, weights, delta, basis.rank)
            elif draws is None:
                covariance = _huber_clustered(basis, Block(design, residuals, weights), delta, sample.groups)
                inference.notify_undefined_errors(blueprint, sample.table.schema, covariance)
        noise = _noise(residuals, weights, basis.rank)
        return RobustFit(predictor, self.loss, statistics, basis, deviation, draws, noise, covariance)

    def _imputation_noise(self) -> str:
        return "heavy"

    def _pool(self, fits: Sequence[RobustFit]) -> RobustFit:
        return pool_robust(fits)

    def _check_settings(self) -> None:
        check_choice("loss", self.loss, LOSSES)
        check_flag("fit_intercept", self.fit_intercept)
        if 0 < check_count("n_bootstrap", self.n_bootstrap, 0) < _LEAST_RESAMPLES:
            raise InputError(f"n_bootstrap must be 0, or {_LEAST_RESAMPLES} or more; got {self.n_bootstrap}.")
        given = {
            ("quantile", "quantile"): check_number("quantile", self.quantile, 0, 1, strict=True) != 0.5,
            ("epsilon", "epsilon"): not is_auto(self.epsilon) and check_number("epsilon", self.epsilon) >= 0,
            ("threshold", "huber"): check_number("threshold", self.threshold, strict=True)
            != robust.HUBER_THRESHOLD,
        }
        for (name, loss), is_given in given.items():
            if is_given and loss != self.loss:
                message = f'{name} belongs to loss="{loss}", so it has no effect on loss="{self.loss}".'
                hint = " Huber's constant is threshold." if (name, self.loss) == ("epsilon", "huber") else ""
                notify("unused_setting", message + hint)

    def _solver(self, columns: Matrix, y: Vector, weights: Vector) -> tuple[Solver, dict[str, float]]:
        """The loss's solver, and the setting that it was given."""
        if self.loss == "huber":
            threshold = float(self.threshold)
            return partial(robust.fit_huber, threshold=threshold), {"threshold": threshold}
        if self.loss == "absolute":
            return robust.fit_absolute, {}
        if self.loss == "quantile":
            quantile = float(self.quantile)
            return partial(robust.fit_quantile, quantile=quantile), {"quantile": quantile}
        automatic = is_auto(self.epsilon)
        epsilon = robust.automatic_epsilon(columns, y, weights) if automatic else float(self.epsilon)
        return partial(robust.fit_epsilon, epsilon=epsilon), {"epsilon": epsilon}

    def _bootstrap(self, sample: Sample, refit: Callable[[Vector], robust.RobustSolution]) -> Matrix:
        """Fits under random exponential weights (Rubin's Bayesian bootstrap), one for each row or group.

        Drawing rows would leave some resamples without a rare level, and so without its coefficient.
        """
        units, seed = resampling_units(sample), root_seed(self.random_state)
        if not units.any():
            raise InputError("The bootstrap needs two groups or more, but there is only 1.")

        def draw(index: int) -> robust.RobustSolution:
            return refit(sample.weights * task_rng(seed, index).exponential(size=units.max() + 1)[units])

        solutions = run_tasks(draw, range(self.n_bootstrap), self.n_jobs)
        if failed := sum(not solution.converged for solution in solutions):
            message = f"{plural(failed, 'bootstrap fit')} did not converge, so intervals are rough."
            notify("convergence", message)
        return np.array([solution.coefficients for solution in solutions])

    @property
    def scale_(self) -> float:
        """median |r| / 0.6745: an estimate of the noise's standard deviation that outliers do not move."""
        return self._model.statistics["scale"]

    @property
    def aliased_(self) -> list[str]:
        """The terms that earlier ones reproduce. They are left out of the fit, and are 0 in `coef_`."""
        model = self._model
        return [model.predictor.blueprint.terms[term] for term in np.flatnonzero(~model.basis.kept)]

    def statistics(self) -> pd.Series:
        """The loss's setting, `scale`, the summed loss `objective`, `mae`, `df_residual` and `iterations`."""
        return pd.Series(self._model.statistics)

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's `estimate` and, for Huber's loss or with a bootstrap, `std_error`, `lower` and `upper`.

        Huber's formula also gives a t `statistic` and its `p_value`. An aliased term's row is NaN.
        """
        frame, model = super().coefficients(level), self._model
        basis = model.basis
        kept = self._stacked(basis.kept, np.array(True))
        frame.loc[~kept, "estimate"] = np.nan
        if not model.has_spread or self._state.withheld:
            return frame
        errors, offsets = np.full(len(frame), np.nan), np.full((len(frame), 2), np.nan)
        errors[kept], offsets[kept] = model.spread(basis.uncentered(basis.root), level)
        frame["std_error"] = errors
        if model.draws is None:
            frame["statistic"] = frame["estimate"] / errors
            frame["p_value"] = 2 * special.stdtr(model.df, -frame["statistic"].abs())
        frame[["lower", "upper"]] = frame[["estimate"]].to_numpy() + offsets
        if model.covariance is not None and model.covariance.n_imputations:
            return frame.assign(
                **inference.pooled_columns(model.covariance, frame["estimate"].to_numpy(), level)
            )
        return frame

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "prediction") -> Matrix:
        """Lower and upper limits for a new row's target or, with `kind="mean"`, for the fitted line itself.

        A new row's limits are quantiles of the residuals, so they allow for skew and for outliers, but have
        one width for all complete rows. If the spread varies, fit `loss="quantile"` at two quantiles instead.
        """
        model, table, level = self._model, self._table(X), check_level(level)
        if check_choice("kind", kind, ("prediction", "mean")) == "prediction":
            self._check_reach(level)
            low, middle, high = np.quantile(model.noise, [(1 - level) / 2, 0.5, (1 + level) / 2])
            reach = np.hypot([middle - low, high - middle], self._reach_of_gaps(table, level)[:, None])
            return np.asarray(model.predict(table)[:, None] + middle + reach * [-1, 1])
        self._require_inference("intervals for the mean")
        if not model.has_spread:
            raise InputError("This fit has no standard errors. Fit again with n_bootstrap=500.")
        directions = model.basis.apply(model.predictor.blueprint.apply(table))
        offsets = model.spread(directions, level)[1]
        offsets = np.copysign(np.hypot(offsets, self._reach_of_gaps(table, level)[:, None]), offsets)
        return np.asarray(model.predict(table)[:, None] + offsets)

    def _response(self) -> Response:
        model, basis = self._model, self._model.basis

        def variance(gradients: Matrix) -> Vector:
            return np.square(
                model.spread(gradients @ basis.root, 0.95)[0]
            )  # the errors are the same at any level

        response = linear_response(model.predictor, basis.centered, variance if model.has_spread else None)
        return replace(response, df=model.df, basis=basis, gives_tests=model.draws is None)

    def _reach_of_gaps(self, table: Table, level: float) -> Vector:
        """The half-width that each row's interval would have if its filled gaps were its only error."""
        basis = self._model.basis
        weight = basis.triangle[0, 0] ** 2 if basis.intercept else self._state.n_rows
        gaps = self._gaps_dropped_in_training(table)
        variance = inference.filled_variance(self._model.predictor, basis, weight, gaps)
        return np.asarray(special.ndtri((1 + level) / 2) * np.sqrt(variance))

    def _check_reach(self, level: float) -> None:
        """A new error falls within the range of n others with a chance of only (n − 1) / (n + 1)."""
        n_rows = self._state.n_rows
        if not self._model.statistics["df_residual"]:
            notify("no_interval", "The limits are NaN, since the fit is saturated. Use fewer columns.")
        elif level > (reach := (n_rows - 1) / (n_rows + 1)):
            notify(
                "short_interval",
                f"The residuals of {n_rows:,} rows support a level of about {reach:.3g} at most, so these "
                f"limits cover less than {level:g}. Lower level, or fit more rows.",
            )

    def diagnostics(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Each row's `fitted` value, its `residual`, and that in scales, `standardized`.

        For Huber's loss, `weight` is the share of a least-squares row's pull that the row has kept.
        """
        check_same_order(X=X, y=y)
        fitted, statistics = self.predict(X), self._model.statistics
        residuals = to_numbers(self._target(X, y), "y", len(fitted)) - fitted
        index = X.index if isinstance(X, pd.DataFrame) else None
        frame = pd.DataFrame({"fitted": fitted, "residual": residuals}, index=index)
        frame["standardized"] = residuals / (self.scale_ or np.nan)
        if "threshold" in statistics:
            frame["weight"] = (statistics["threshold"] / frame["standardized"].abs()).clip(upper=1)
        return frame

    def _describe(self) -> list[Part]:
        model = self._model
        if self._state.withheld:
            source = "It has no standard errors."
        elif model.draws is not None:
            source = f"Intervals are percentiles of {len(model.draws):,} bootstrap fits."
        elif model.covariance is not None and model.covariance.kind == "classical":
            source = "Standard errors are pooled over the imputations."
        elif model.covariance is not None:
            source = inference.describe_covariance(model.covariance)
        elif model.has_spread:
            source = "Standard errors are from Huber's large-sample formula."
        elif not model.statistics["df_residual"]:
            source = "It is saturated, so it has no standard errors."
        else:
            source = "For standard errors, set n_bootstrap."
        method, references = f'Minimises the "{model.loss}" loss. {source}', self._describe_references()
        return [method, self.statistics(), *references, *self._describe_coefficients()]


def _report(solution: robust.RobustSolution, freedom: int) -> None:
    if not solution.converged:
        notify(
            "convergence",
            f"The fit stopped after {plural(solution.iterations, 'step')}, short of the minimum. Look for "
            "rows with extreme values or weights.",
        )
    if not freedom:
        notify("saturated", "There are as many terms as rows, so outliers are fitted too. Use fewer columns.")
    elif solution.scale == 0:
        notify(
            "zero_scale",
            "More than half of the rows are fitted exactly, so the scale is 0 and Huber's fit is that of "
            'loss="absolute".',
        )


def _noise(residuals: Vector, weights: Vector, rank: int) -> Vector:
    """The residuals' quantiles, stretched as in least squares: they vary as σ²(n − p), and new errors as σ²(n + p)."""
    n_rows, order = len(residuals), np.argsort(residuals)
    if n_rows == rank:
        return np.full(2, np.nan)
    counts = weights[order] / weights.mean()
    positions = (np.cumsum(counts) + (1 - counts) / 2) / (n_rows + 1)
    quantiles = np.interp(np.linspace(0, 1, 2001), positions, residuals[order])
    middle = quantiles[1000]
    return np.asarray(middle + (quantiles - middle) * np.sqrt((n_rows + rank) / (n_rows - rank)))


def _huber_clustered(basis: Basis, rows: Block, delta: float, groups: Indices) -> Covariance:
    """The sandwich of the clipped residuals, which `rows` holds as its y. Its bread is Σ w ψ′ xxᵀ."""
    # A clipped row has ψ′ = 0. The slight share keeps the bread invertible if a level has no other rows.
    slopes = np.where(np.abs(rows.y) <= delta, 1.0, 1e-6)
    factor = newton.cholesky(newton.weighted_gram(basis.apply(rows.design), rows.weights * slopes))
    root = linalg.solve_triangular(factor, basis.root.T, lower=True).T
    gradient = rows.weights * np.clip(rows.y, -delta, delta)
    return clustered_covariance(basis, root, rows, gradient[:, None], groups)


def _huber_deviation(residuals: Vector, weights: Vector, delta: float, rank: int) -> float:
    """Huber's K √(Σψ² / (n − p)) / mean ψ′, with ψ the clipped residual and K his correction for small n."""
    n_rows = len(residuals)
    inside = float(np.average(np.abs(residuals) <= delta, weights=weights))
    if not inside:
        return np.nan
    correction = 1 + rank / (n_rows - 1) * (1 - inside) / inside
    variance = weights @ np.square(np.clip(residuals, -delta, delta)) / (n_rows - rank)
    return float(correction * np.sqrt(variance) / inside)
