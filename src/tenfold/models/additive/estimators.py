"""The two additive estimators."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.formula.design import read_formula
from tenfold.data.sample import Sample
from tenfold.data.scaling import mean_of
from tenfold.data.table import Table
from tenfold.errors import InputError, quote, suggestion
from tenfold.estimator.tuning import choose, fold_curves
from tenfold.findings import notify
from tenfold.interface.settings import check_choice, check_count, check_grid, check_level, is_auto, is_list
from tenfold.interface.summary import Part
from tenfold.models.additive.clustered import Smoother, smooth_clusters
from tenfold.models.additive.design import Design, additive_design
from tenfold.models.additive.effects import describe_terms
from tenfold.models.additive.pooling import pool_additive
from tenfold.models.additive.reml import Penalties, Smoothed, smooth_logistic, smooth_regression
from tenfold.models.linear.base import LinearClassifier, LinearModel, LinearRegressor
from tenfold.models.linear.jackknife import Clusters
from tenfold.models.linear.response import Response, linear_response, variance_under
from tenfold.numerics.probabilities import Link
from tenfold.predictors.linear.additive import AdditiveFit, PartialCurve, additive_predictions
from tenfold.predictors.linear.predictor import LinearPredictor, design_parts
from tenfold.runtime.parallel import run_tasks
from tenfold.solvers.distributions import null_loss
from tenfold.solvers.rows import Block
from tenfold.store.records import saveable_estimator, with_parameters

_MOST_TERMS_SHOWN = 40
# Imputation does not penalise its curves, so they get fewer degrees of freedom.
_IMPUTATION_DF = 5


def _predictor(design: Design, fits: list[Smoothed], sample: Sample) -> LinearPredictor:
    theta = np.column_stack([fit.theta for fit in fits])
    coefficients = design.in_data_units(theta)
    intercept = theta[-1] - design.center @ coefficients
    link: Link = "logit" if sample.n_classes else "identity"
    return LinearPredictor(design.blueprint, coefficients, intercept, link)


def _covariance(design: Design, fit: Smoothed, variance: float) -> Matrix:
    """Of the coefficients in the data's units, and then of the score at the design's centre."""
    covariance = variance * fit.inverse if fit.robust is None else fit.robust
    for _ in range(2):  # its rows, then its columns
        covariance = np.vstack([design.in_data_units(covariance), covariance[-1]]).T
    return covariance


def _fit(smoother: Smoother, alpha: float | None, clusters: Clusters | None) -> Smoothed:
    return smoother.smooth(alpha, None) if clusters is None else smooth_clusters(smoother, alpha, clusters)


def _least_squares(design: Design, alpha: float | None, clusters: Clusters | None) -> Smoothed:
    """Weights are precisions, so only their ratios steer REML."""
    y, weights = design.sample.y, design.sample.weights
    unit, mean = float(weights.mean()), mean_of(y, weights)
    rows = design.rows(y - mean, weights / unit)

    def smooth(penalties: Penalties, start: Vector | None) -> Smoothed:
        return smooth_regression(rows, design.covariance, design.groups, penalties)

    smoother = Smoother(design, y - mean, weights / unit, smooth)
    fit = _fit(smoother, None if alpha is None else alpha / unit, clusters)
    theta, inverse = np.append(fit.theta[:-1], mean), fit.inverse / unit
    return replace(fit, theta=theta, alphas=unit * fit.alphas, inverse=inverse, deviance=unit * fit.deviance)


def _against_the_rest(design: Design, alpha: float | None, clusters: Clusters | None, code: int) -> Smoothed:
    """Weights count rows."""
    y, weights = (design.sample.y == code).astype(np.int64), design.sample.weights
    unit = min(1.0, float(weights.mean())) if alpha is None else 1.0  # weights that sum to 1 are not one row
    log_odds = float(np.log(weights[y == 1].sum() / weights[y == 0].sum()))
    smooth = partial(smooth_logistic, design.rows(y, weights / unit), design.groups, log_odds)
    fit = _fit(Smoother(design, y, weights / unit, smooth), alpha, clusters)
    return replace(fit, deviance=unit * fit.deviance)


@with_parameters
class _Additive(LinearModel[AdditiveFit]):
    fit_intercept = True
    _gives_tests = True
    unrestrained = ("alpha", 1e-8)

    alpha: Any = "auto"
    _: KW_ONLY
    max_df: int = 9
    cv: Any = "auto"
    rule: str = "min"
    formula: str | None = None
    missing: str = "auto"
    n_imputations: int | str = "auto"
    max_levels: int | None = None
    random_state: Any = 0
    n_jobs: int | None = -1

    def _used_columns(self, X: Any) -> Any:
        try:
            return super()._used_columns(X)
        except InputError as error:  # the grammar's remedy is a setting that these models lack
            remedy = "To leave out the intercept, set fit_intercept=False."
            if remedy not in str(error):
                raise
            instead = "An additive model needs its intercept, since each effect averages 0. Remove this term."
            raise InputError(str(error).replace(remedy, instead)) from None

    def _learn(self, sample: Sample) -> AdditiveFit:
        alphas = None if is_auto(self.alpha) else check_grid("alpha", self.alpha, strict=True)
        design, alpha, tuning = self._design(sample), None if alphas is None else float(alphas[0]), None
        if alphas is not None and is_list(self.alpha):
            curve = fold_curves(self._path, sample, self._folds(sample, 10), self.n_jobs)(alphas)
            tuning = choose({"alpha": alphas}, curve, self.rule, sample)
            alpha = tuning.value("alpha")
        elif not is_auto(self.cv) or self.rule != "min":
            notify("unused_setting", "cv and rule search a list of alphas, so they have no effect here.")
        clusters = Clusters.of(sample)
        fit = self._record(design, self._smooth(design, alpha, clusters), sample)
        statistics = fit.statistics | ({} if clusters is None else {"df_clusters": clusters.df})
        return replace(fit, tuning=tuning, statistics=statistics)

    def _imputation_design(self, sample: Sample, trial: Any) -> Blueprint:
        return self._design(sample, min(self.max_df, _IMPUTATION_DF)).blueprint

    def _pool(self, fits: Sequence[AdditiveFit]) -> AdditiveFit:
        return pool_additive(fits)

    def _design(self, sample: Sample, max_df: int | None = None) -> Design:
        text = "." if self.formula is None else self.formula
        formula = read_formula(text, sample.table.schema, intercept=True)
        return additive_design(
            formula, sample, max_df or check_count("max_df", self.max_df), self._max_levels()
        )

    def _path(self, alphas: Vector, train: Sample, test: Table) -> Array:
        design = self._design(train)
        fits = (self._smooth(design, alpha, None) for alpha in alphas)
        return np.array([additive_predictions(_predictor(design, each, train), test) for each in fits])

    def _smooth(self, design: Design, alpha: float | None, clusters: Clusters | None) -> list[Smoothed]:
        """A fit for each score."""
        n_classes = design.sample.n_classes
        if n_classes:
            fit_class = partial(_against_the_rest, design, alpha, clusters)
            fits = run_tasks(fit_class, range(n_classes == 2, n_classes), self.n_jobs)
        else:
            fits = [_least_squares(design, alpha, clusters)]
        if not all(fit.converged for fit in fits):
            message = "The additive fit did not converge. Lower max_df, or give alpha a larger number."
            notify("convergence", message)
        return fits

    def _record(self, design: Design, fits: list[Smoothed], sample: Sample) -> AdditiveFit:
        raise NotImplementedError

    def _response(self) -> Response:
        model = self._model
        if model.covariance is None and self._classifies:
            raise InputError(
                "Average effects of an additive model need two classes, and a fit by this version of tenfold. "
                "Use LogisticRegression with spline() terms, or assess.partial_dependence."
            )

        def columns(design: Matrix) -> Matrix:
            return np.column_stack([design - model.center, np.ones(len(design))])

        variance = None if model.covariance is None else variance_under(model.covariance)
        return replace(linear_response(model.predictor, columns, variance), df=self._df(), gives_tests=False)

    def _df(self) -> float:
        limits = (self._model.statistics.get(name, np.inf) for name in ("df_clusters", "df_imputations"))
        return min(self._residual_df(), *limits)

    def _critical(self, level: float) -> float:
        return float(special.stdtrit(self._df(), (1 + check_level(level)) / 2))

    def _residual_df(self) -> float:
        return np.inf

    @property
    def _scored_classes(self) -> Array | None:
        return self._state.classes if len(self._model.predictor.intercept) > 1 else None

    @property
    def edf_(self) -> pd.Series:
        """Each column's effective degrees of freedom: about 1 for a straight line, and 0 for no effect."""
        return self.effects()["edf"]

    def effects(self) -> pd.DataFrame:
        """A row for each column or formula term and, with three or more classes, for each class.

        `form` is "smooth", "linear" or "ridge"; `edf` is the effective degrees of freedom; `alpha` is the
        penalty; and `size` is the standard deviation of the term's effect over the training rows.
        """
        terms, classes = self._model.terms, self._scored_classes
        rows = [
            (term.form, term.edf[score], term.alpha[score], term.size[score])
            for score in range(len(self._model.predictor.intercept))
            for term in terms
        ]
        index = pd.Index([term.name for term in terms], name="term")
        if classes is not None:
            index = pd.MultiIndex.from_product([classes, index], names=["class", "term"])
        return pd.DataFrame(rows, index=index, columns=["form", "edf", "alpha", "size"])

    def partial_effects(self, column: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """What a column adds to the prediction (for a classifier, to the log odds), with a pointwise band.

        Parameters
        ----------
        column : str, optional
            A column, or a formula's term such as "log(area)". By default, all but the interactions.
        level : float
            The coverage of the band, which is the posterior's and so allows for the bias of smoothing.

        Returns
        -------
        DataFrame
            `term`, `value`, `effect`, `std_error`, `lower` and `upper`, for each level or for a grid over
            the training range; with three or more classes, also `class`. Effects average 0 in training.
            The last three are NaN if gaps had to be filled, or the rows follow in time or are of one group.
        """
        critical, classes, frames = self._critical(level), self._scored_classes, []
        for name, curve in self._curves(column).items():
            for score, (effect, error) in enumerate(zip(curve.effect.T, curve.std_error.T, strict=True)):
                if self._state.withheld:
                    error = np.full(len(effect), np.nan)
                keys = {"term": name} if classes is None else {"class": classes[score], "term": name}
                band = {"lower": effect - critical * error, "upper": effect + critical * error}
                values = {"value": curve.in_units(curve.points), "effect": effect, "std_error": error}
                frames.append(pd.DataFrame(keys | values | band))
        return pd.concat(frames, ignore_index=True)

    def _curves(self, column: str | None) -> dict[str, PartialCurve]:
        drawn = {term.name: term.curve for term in self._model.terms if term.curve is not None}
        curves = {name: curve for name, curve in drawn.items() if len(curve.points)}
        if not curves:
            raise InputError("This model has no term of a single column, so it has no partial effects.")
        if column is None:
            return curves
        name = str(column)
        if name not in curves:
            raise InputError(f"There is no partial effect of {quote(name)}. {suggestion(name, curves)}")
        return {name: curves[name]}

    def statistics(self) -> pd.Series:
        """`df`, the effective degrees of freedom without intercepts, and measures of the training fit.

        These are `rss`, `r2` and `sigma` or, for a classifier, `deviance` and `null_deviance`. With groups,
        `df_clusters` is the degrees of freedom of the bands.
        """
        return pd.Series(self._model.statistics)

    def _describe(self) -> list[Part]:
        table = self.effects()
        parts: list[Part] = [*self._describe_tuning(), self.statistics()]
        if len(table) <= _MOST_TERMS_SHOWN:
            return [*parts, table]
        largest = table.nlargest(_MOST_TERMS_SHOWN, "size")
        return [*parts, largest, f"These effects are the largest; effects() lists all {len(table):,}."]


@saveable_estimator("additive_regression")
class AdditiveRegression(_Additive, LinearRegressor[AdditiveFit]):
    """y = β₀ + Σ fⱼ(xⱼ) + noise, with a penalised natural cubic spline for each numeric column.

    A column with fewer than five distinct values is linear, and a category's levels are shrunk as
    random effects. Curves continue as straight lines beyond the training range. With `groups`, both the
    smoothness and the bands allow for them.

    Parameters
    ----------
    alpha : "auto", number or list
        "auto" chooses by REML a penalty for each curve, one for each large category, and one for the
        rest. A number fixes them all at one value, and a list of such values is searched.
    max_df : int
        The most degrees of freedom that a curve may use. It has one more knot than this.
    cv, rule
        How a list of alphas is searched, as for `Ridge`; "auto" is ten folds.
    formula : str, optional
        The terms to use. A column, or its `log` or `sqrt`, is smoothed; `spline(x, df)` sets one curve's
        `max_df`; `poly(x, 1)` keeps x linear; any other term gets a ridge penalty.
    missing, n_imputations, max_levels
        As for `LinearRegression`.
    random_state, n_jobs
        As for `Ridge`.
    """

    def _record(self, design: Design, fits: list[Smoothed], sample: Sample) -> AdditiveFit:
        (fit,) = fits
        freedom = len(sample) - float(fit.edf.sum())
        variance = fit.deviance / freedom if freedom > 1e-6 else np.nan
        tss = float(sample.weights @ np.square(sample.y - mean_of(sample.y, sample.weights)))
        statistics = {
            "df": float(fit.edf[:-1].sum()),
            "rss": fit.deviance,
            "r2": 1 - fit.deviance / tss if tss else np.nan,
            "sigma": float(np.sqrt(variance)),
        }
        covariance = _covariance(design, fit, variance)
        predictor, terms = _predictor(design, fits, sample), tuple(describe_terms(design, fits, variance))
        return AdditiveFit(predictor, terms, statistics, design.center, covariance, None)

    def _residual_df(self) -> float:
        return max(self._state.n_rows - self._model.statistics["df"] - 1, 1)

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "prediction") -> Matrix:
        """Lower and upper limits for a new row's target or, with `kind="mean"`, for its expectation.

        They come from the posterior that the penalties imply, and assume noise of constant variance.
        They are wider for a row with a gap, if the fit was to complete rows.
        """
        new_row = check_choice("kind", kind, ("prediction", "mean")) == "prediction"
        if not new_row:
            self._require_inference("intervals for the mean")
        model, table = self._model, self._table(X)
        fitted, variance = np.empty((2, len(table)))
        for part, design in design_parts(model.predictor.blueprint, table):
            rows = np.column_stack([design - model.center, np.ones(len(design))])
            fitted[part] = design @ self.coef_ + self.intercept_
            variance[part] = np.maximum(((rows @ model.covariance) * rows).sum(axis=1), 0)
        variance += self._variance_of_gaps(table)
        half = self._critical(level) * np.sqrt(variance + new_row * model.statistics["sigma"] ** 2)
        return np.asarray(fitted[:, None] + np.outer(half, [-1, 1]))

    def _variance_of_gaps(self, table: Table) -> Vector:
        """A gap gets its term's average effect, so it hides the variance of that effect."""
        blueprint, gaps = self._model.predictor.blueprint, self._gaps_dropped_in_training(table)
        uses, variance = blueprint.uses(len(table.schema)), np.zeros(len(table))
        for source, term in enumerate(self._model.terms):
            columns = uses[blueprint.sources == source].any(axis=0)
            variance += gaps[:, columns].any(axis=1) * term.size[0] ** 2
        return variance


@saveable_estimator("additive_logistic")
class AdditiveLogistic(_Additive, LinearClassifier[AdditiveFit]):
    """log odds = β₀ + Σ fⱼ(xⱼ), with a penalised natural cubic spline for each numeric column.

    With three or more classes, each is fitted against the rest, and their probabilities are rescaled
    to sum to 1.

    Parameters
    ----------
    alpha, max_df, cv, rule, formula, missing, n_imputations, max_levels, random_state, n_jobs
        As for `AdditiveRegression`.
    """

    def _record(self, design: Design, fits: list[Smoothed], sample: Sample) -> AdditiveFit:
        terms, totals = tuple(describe_terms(design, fits, 1.0)), sample.class_weights
        theta = np.column_stack([fit.theta for fit in fits])

        def deviance(block: Block) -> float:
            logs = special.log_softmax(special.log_expit(block.design @ theta), axis=1)
            return float(-2 * block.weights @ logs[np.arange(len(block)), block.y])

        rows = design.rows(sample.y, sample.weights)
        statistics = {
            "df": float(sum(fit.edf[:-1].sum() for fit in fits)),
            "deviance": fits[0].deviance if len(fits) == 1 else rows.total(deviance),
            "null_deviance": 2 * null_loss(totals, intercept=True),
        }
        # Fits of each class against the rest have no joint covariance.
        covariance = _covariance(design, fits[0], 1.0) if len(fits) == 1 else None
        return AdditiveFit(
            _predictor(design, fits, sample), terms, statistics, design.center, covariance, None
        )

    def _describe(self) -> list[Part]:
        classes, odds = self.classes_, "each class against the rest"
        if len(classes) == 2:
            odds = f"{quote(classes[1])} against {quote(classes[0])}"
        return [f"Effects are on the log odds of {odds}.", *super()._describe()]
