"""Linear regression with a prior on the slopes, and their posterior."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import KW_ONLY, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from tenfold.arrays import Matrix, Vector, row_blocks
from tenfold.data.blueprint import Blueprint, ColumnBlueprint, notify_filled
from tenfold.data.convert import match_table, to_table
from tenfold.data.sample import Sample, check_same_order, report_incomplete, to_sample, to_weights
from tenfold.data.scaling import scaling_of
from tenfold.data.table import Table
from tenfold.errors import InputError, quote_all
from tenfold.estimator.base import learn_record, withhold
from tenfold.estimator.streaming import Streaming, with_every_level
from tenfold.findings import Finding, collecting, relay
from tenfold.interface.settings import check_choice, check_flag, check_level
from tenfold.interface.summary import Part
from tenfold.models.bayes.base import BayesianModel, check_scale
from tenfold.models.bayes.batches import Batches, batches_of, freed_between
from tenfold.models.bayes.mixing import mix_regressions
from tenfold.models.bayes.normal import NormalProblem, evidence_constant, pose
from tenfold.models.bayes.pooled import pose_pooled
from tenfold.models.bayes.priors import read_prior
from tenfold.models.bayes.stream import refilled, widened, with_levels_of
from tenfold.models.lasso.regression import Lasso
from tenfold.models.linear.base import LinearRegressor, scaled_terms
from tenfold.models.linear.jackknife import Clusters
from tenfold.predictors.base import Fitted
from tenfold.predictors.bayes.axes import Axes, Prior
from tenfold.predictors.bayes.fits import RegressionFit
from tenfold.predictors.bayes.normal import NormalPosterior
from tenfold.predictors.bayes.totals import Totals, totals_of
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.store.records import saveable_estimator

# A stream under missing="auto" replaces these findings of single batches by one about all its rows.
_ABOUT_GAPS = ("rows_dropped", "new_gaps")


@saveable_estimator("bayesian_regression")
class BayesianRegression(
    BayesianModel[RegressionFit], LinearRegressor[RegressionFit], Streaming[RegressionFit]
):
    """Linear regression with noise N(0, σ²/weight), slopes β ~ N(0, τ²I) and a flat prior on the intercept.

    `coef_` is the MAP estimate at the fitted scales. If all terms share a τ, it is that of `Ridge` at
    alpha = σ²/τ². With `groups`, the intervals allow for them.

    Parameters
    ----------
    prior_scale : "auto" or number
        τ, the prior standard deviation of a slope: with `standardize`, in units of y for each standard
        deviation of a numeric column. "auto" gives the numbers one τ and each category another, and the
        posterior integrates over them.
    noise_scale : "auto" or number
        σ. With "auto", the posterior integrates σ out: exactly, under Jeffreys's prior, if τ is a number, and
        otherwise as Student's t on the residuals' effective degrees of freedom.
    prior : "gaussian" or "laplace"
        "laplace" is the density exp(−|β|/τ) / 2τ. It gives only the MAP estimate, that of `Lasso` at
        alpha = σ²/nτ, and "auto" then chooses τ by ten-fold cross-validation.
    prior_mean : number, list or dict, optional
        The slopes' prior mean, in the units of `coef_`: one for each term, or for some by name.
    prior_covariance : matrix or list of variances, optional
        Their prior covariance, in the units of `coef_` whatever `standardize` is. It is used as it is,
        or times τ² if `prior_scale` is a number.
    formula, standardize, fit_intercept, n_jobs
        As for `Ridge`.
    missing, n_imputations, max_levels
        As for `LinearRegression`.
    random_state : int
        The seed of the imputations, of `sample_posterior`, and of the lasso's folds.
    """

    prior_scale: Any = "auto"
    noise_scale: Any = "auto"
    _: KW_ONLY
    prior: str = "gaussian"
    prior_mean: Any = None
    prior_covariance: Any = None

    def _learn(self, sample: Sample) -> RegressionFit:
        blueprint = self._blueprint(sample)
        totals = totals_of(blueprint.apply(sample.table), sample.y, sample.weights)
        if self._has_laplace_prior():
            return self._lasso(sample, blueprint, totals)
        return self._gaussian(blueprint, totals, sample)

    def _pool(self, fits: Sequence[RegressionFit]) -> RegressionFit:
        return mix_regressions(fits)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows. Batches in any order give the posterior of one `fit` to them all.

        Scaling, fills and "auto" scales are worked out afresh from the totals, and a level or a gap gets
        its term when it first appears. The exception is a model with a `formula`, or with a column of
        more than `max_levels` levels: its terms stay as they are, and later levels and gaps get a warning.
        After a `fit` that left out or filled incomplete rows, later batches do the same.
        """
        self._refuse_to_impute_batches()
        both = self._both_fits(X)
        if both is None:
            return self._add_batch(X, y, sample_weight)
        # Later batches may change whether most rows are complete, so the stream follows both outcomes.
        every, findings = self._advanced(both[1], "fill", X, y, sample_weight)
        complete, dropped = both[0], list[Finding]()
        with suppress(InputError):  # no row so far is complete
            complete, dropped = self._advanced(complete, "drop", X, y, sample_weight)
        n_complete, names = 0 if complete is None else complete.n_rows, every.schema.names_of(every.had_gaps)
        with collecting() as verdict:
            if complete is not None and n_complete > 1 and 2 * n_complete >= every.n_rows:
                chosen, findings = complete, [each for each in dropped if each.kind not in _ABOUT_GAPS]
                report_incomplete(every.n_rows - n_complete, n_complete, names)
            else:
                chosen = every
                withhold(
                    f"The gaps in {quote_all(names)} are filled, because only {n_complete:,} of the "
                    f"{every.n_rows:,} rows so far are complete. Filling biases the other coefficients, so none "
                    "has an interval.",
                    names,
                )
        told = {each.kind for each in self._state.findings} if self.__sklearn_is_fitted__() else set()
        findings += [each for each in verdict if each.kind not in told]
        kept = (each for each in chosen.findings if each.kind not in _ABOUT_GAPS)
        model = replace(cast(RegressionFit, chosen.model), both=(complete, every))
        self._fitted = replace(chosen, findings=(*kept, *verdict), model=model)
        relay(findings)
        return self

    def _both_fits(self, X: Any) -> tuple[Fitted | None, Fitted | None] | None:
        """The fits to the complete rows and to all, if missing="auto" has them to choose between after this batch."""
        if self._missing() != "auto":
            return None
        if not self.__sklearn_is_fitted__():
            with collecting():
                return (None, None) if to_table(self._used_columns(X)).has_gaps.any() else None
        state = self._state
        if self._model.both is not None or state.had_gaps.any() or state.dropped_for:
            return self._model.both
        with collecting():
            batch = match_table(X, state.schema, type(self).__name__)
            return (state, state) if batch.has_gaps.any() else None

    def _advanced(
        self, state: Fitted | None, missing: str, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Fitted, list[Finding]]:
        """A state after one more batch under this treatment of gaps, and what the batch reported."""
        twin = clone(self).set_params(missing=missing)
        if state is not None:
            twin._fitted = state
        with collecting() as findings:
            return twin._add_batch(X, y, sample_weight)._fitted, findings

    def _add_batch(self, X: Any, y: Any, sample_weight: Any) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._partial_fit(X, y, sample_weight)
        if not len(self._model.totals.root):
            raise InputError(
                "A study's model of a wide table keeps no totals to add to. Use study.models, or fit."
            )
        check_same_order(X=X, y=y, sample_weight=sample_weight)
        batch, trial = match_table(X, self._state.schema, type(self).__name__), copy(self)
        if self._skips(batch, y, sample_weight):
            return self
        with collecting():  # learning from the batch says what is dropped
            usable = self._later_rows(to_sample(batch, y, sample_weight, classify=False))
        trial._fitted = self._with_terms_for(usable.table)  # on a copy, so a refused batch changes nothing
        self._fitted = trial._partial_fit(batch, y, sample_weight)._fitted
        return self

    def _with_terms_for(self, batch: Table) -> Fitted:
        state, model, old = self._state, self._model, self._model.predictor.blueprint
        schema, gaps = with_levels_of(state.schema, batch), state.had_gaps | batch.has_gaps
        same = schema.levels == state.schema.levels and np.array_equal(gaps, state.had_gaps)
        pooled = self.max_levels is not None and max(map(len, schema.levels)) > self.max_levels
        if same or pooled or self.formula is not None or not isinstance(old, ColumnBlueprint):
            return state
        blueprint, totals = widened(old, model.totals, schema, gaps)
        with collecting() as filled:
            notify_filled(schema.names_of(gaps & ~state.had_gaps & (np.array(schema.kinds) != "category")))
        model = replace(model, predictor=replace(model.predictor, blueprint=blueprint), totals=totals)
        return replace(state, schema=schema, had_gaps=gaps, findings=(*state.findings, *filled), model=model)

    def _learn_batch(self, model: RegressionFit | None, sample: Sample) -> RegressionFit:
        if self._has_laplace_prior():
            raise InputError('partial_fit needs prior="gaussian". With prior="laplace", use fit.')
        blueprint = self._blueprint(with_every_level(sample)) if model is None else model.predictor.blueprint
        totals = totals_of(blueprint.apply(sample.table), sample.y, sample.weights)
        if model is not None:
            totals = model.totals + totals
        return self._gaussian(*refilled(blueprint, totals), None)

    def _scales(self) -> tuple[float | None, float | None]:
        """σ and τ, with None for one that is unknown."""
        tau = check_scale("prior_scale", self.prior_scale)
        fixed = tau is None and self.prior_covariance is not None
        return check_scale("noise_scale", self.noise_scale), 1.0 if fixed else tau

    def _term_scales(self, blueprint: Blueprint, totals: Totals) -> Vector:
        """What divides each term before the prior acts."""
        scaled = scaled_terms(blueprint, self.standardize)
        return scaling_of(totals.mean[:-1], totals.deviation[:-1], scaled, center=False).scale

    def _prior(self, blueprint: Blueprint, totals: Totals) -> Prior:
        scales = self._term_scales(blueprint, totals)
        return read_prior(self.prior_mean, self.prior_covariance, blueprint.terms, scales)

    def _problem(self, blueprint: Blueprint, totals: Totals) -> NormalProblem:
        intercept = check_flag("fit_intercept", self.fit_intercept)
        return pose(totals, self._prior(blueprint, totals), intercept=intercept)

    def _gaussian(self, blueprint: Blueprint, totals: Totals, sample: Sample | None) -> RegressionFit:
        """A stream has only totals, and no `sample` that could be in groups."""
        sigma, tau = self._scales()
        if totals.n_rows == check_flag("fit_intercept", self.fit_intercept) and None in (sigma, tau):
            unknown = {"prior_scale": tau or np.nan, "noise_scale": sigma or np.nan, "alpha": np.nan}
            problem = self._problem(blueprint, totals)
            predictor = _predictor(blueprint, problem.axes, problem.mode(1, 1))
            return RegressionFit(predictor, unknown, None, None, totals)
        if tau is None:
            return self._over_scales(blueprint, totals, sigma, sample)
        fit = self._at_scale(blueprint, totals, sigma, tau)
        if sample is None or Clusters.of(sample) is None:
            return fit
        prior, batches = self._prior(blueprint, totals), Batches.single(len(blueprint))
        pooled = pose_pooled(totals, prior, batches, intercept=bool(self.fit_intercept))
        point = pooled.at(tau, fit.statistics["noise_scale"] ** 2)
        posterior = pooled.posterior(point.gaussian(), point.noise, np.inf, blueprint, sample)
        return replace(fit, posterior=posterior)

    def _at_scale(
        self, blueprint: Blueprint, totals: Totals, sigma: float | None, tau: float
    ) -> RegressionFit:
        problem = self._problem(blueprint, totals)
        evidence = problem.evidence
        noise = evidence.best_noise(tau) if sigma is None else sigma**2
        statistics = {
            "prior_scale": tau,
            "noise_scale": float(np.sqrt(noise)),
            "alpha": noise / tau**2,
            "df": float((1 - evidence.noise_shares(noise, tau**2)).sum()),
            "log_evidence": float(evidence.log(noise, tau**2)),
        }
        noises, chances = evidence.noise_posterior(tau) if sigma is None else (np.array([noise]), np.ones(1))
        posterior = problem.posterior(noises, chances, tau**2)
        predictor = _predictor(blueprint, problem.axes, problem.mode(noise, tau**2))
        return RegressionFit(predictor, statistics, None, posterior, totals)

    def _over_scales(
        self, blueprint: Blueprint, totals: Totals, sigma: float | None, sample: Sample | None
    ) -> RegressionFit:
        intercept, scales = bool(self.fit_intercept), self._term_scales(blueprint, totals)
        batches = batches_of(blueprint, totals.mean[:-1], totals.deviation[:-1], scales)
        prior = freed_between(self._prior(blueprint, totals), batches, totals)
        problem = pose_pooled(totals, prior, batches, intercept=intercept)
        mode = problem.mode(sigma)
        statistics = batches.statistics(mode.scales) | {"noise_scale": sigma or float(np.sqrt(mode.noise))}
        statistics |= {
            "alpha": mode.noise / statistics["prior_scale"] ** 2,
            "df": mode.df,
            "log_evidence": evidence_constant(totals, intercept) - mode.deviance / 2,
        }
        df = np.inf
        if sigma is None:
            df = statistics["df_residual"] = mode.residual_df
        posterior = problem.posterior(mode.integrated(), mode.noise, df, blueprint, sample)
        predictor = _predictor(blueprint, problem.axes, problem.coordinates(mode.theta))
        return RegressionFit(predictor, statistics, None, posterior, totals)

    def _lasso(self, sample: Sample, blueprint: Blueprint, totals: Totals) -> RegressionFit:
        """The mode of exp(−RSS/2σ² − ‖β‖₁/τ). An unknown σ comes from the normal prior of equal variance."""
        if self.prior_mean is not None or self.prior_covariance is not None:
            raise InputError('prior_mean and prior_covariance need prior="gaussian".')
        sigma, tau = self._scales()
        if len(sample) < 2 and (sigma is None or tau is None):
            raise InputError("There is 1 sample, which cannot tell the scales. Give both of them numbers.")
        if sigma is None:
            evidence = self._problem(blueprint, totals).evidence
            sigma = float(np.sqrt(evidence.best_noise(tau and tau * np.sqrt(2))))
        unit = sigma**2 / totals.weight
        fit = learn_record(self._penalised(Lasso, alpha="auto" if tau is None else unit / tau), sample)
        alpha = fit.statistics["alpha"]
        statistics = {"prior_scale": tau or unit / alpha, "noise_scale": sigma, "alpha": alpha}
        statistics["nonzero"] = fit.statistics["nonzero"]
        return RegressionFit(fit.predictor, statistics, fit.tuning, None, totals)

    @property
    def noise_scale_(self) -> float:
        """σ, as given or at its most probable value."""
        return self._model.statistics["noise_scale"]

    def statistics(self) -> pd.Series:
        """`prior_scale`, `noise_scale`, `alpha`, the slopes' effective `df`, and `log_evidence`.

        An automatic `prior_scale` is that of the numbers, and each category has its own, as `prior_scale[name]`.
        If both scales are "auto", `df_residual` is that of Student's t. The Laplace prior has `nonzero`
        in place of `df` and `log_evidence`.
        """
        return pd.Series(self._model.statistics)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", sample_weight: Any = None
    ) -> Matrix:
        """Equal-tailed limits of the posterior predictive or, with `kind="mean"`, of a row's expectation.

        A new row's noise has variance σ² / `sample_weight`. Limits are wider for a row with a gap, if the fit
        was to complete rows.
        """
        new_row = check_choice("kind", kind, ("prediction", "mean")) == "prediction"
        if not new_row:
            self._require_inference("intervals for the mean")
        level, posterior = check_level(level), cast(NormalPosterior, self._posterior("intervals"))
        table = self._table(X)
        design = self._model.predictor.blueprint.apply(table)
        weights = np.ones(len(design)) if sample_weight is None else to_weights(sample_weight, len(design))
        if not weights.all():
            raise InputError("A row of weight 0 has infinite noise. Give every row a positive weight.")
        limits = np.empty((len(design), 2))
        noise = new_row / weights + self._variance_of_gaps(table) / self.noise_scale_**2  # in units of σ²
        for rows in row_blocks(len(design), design.shape[1] + len(posterior.noise)):
            found = posterior.describe(posterior.axes.of_rows(design[rows]), level, noise[rows])
            limits[rows, 0], limits[rows, 1] = found["lower"], found["upper"]
        return limits

    def _variance_of_gaps(self, table: Table) -> Vector:
        """For each row, the training variance of the part of the score that its gaps hide."""
        gaps, totals = self._gaps_dropped_in_training(table), self._model.totals
        if not gaps.any():
            return np.zeros(len(table))
        uses = self._model.predictor.blueprint.uses(len(table.schema))
        patterns, which = np.unique(gaps, axis=0, return_inverse=True)
        hidden = (self.coef_ * uses[:, pattern].any(axis=1) for pattern in patterns)
        variances = np.array([np.square(totals.root[:, :-1] @ slopes).sum() for slopes in hidden])
        return np.asarray(variances[which.ravel()] / totals.weight)

    def _describe(self) -> list[Part]:
        return [*self._describe_fit(), *self._describe_coefficients()]


def _predictor(blueprint: Blueprint, axes: Axes, coordinates: Vector) -> LinearPredictor:
    values, first = axes.coefficients(coordinates[:, None]), int(axes.intercept)
    return LinearPredictor(blueprint, values[first:], values[:first].sum(axis=0), "identity")
