"""Linear regression with a prior on the slopes, and their exact posterior."""

from copy import copy
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from tenfold.arrays import Matrix, row_blocks
from tenfold.data.blueprint import MAX_LEVELS, Blueprint, ColumnBlueprint, notify_filled
from tenfold.data.convert import match_table
from tenfold.data.sample import Sample, to_sample, to_weights
from tenfold.data.scaling import scaling_of
from tenfold.data.table import Table
from tenfold.errors import InputError
from tenfold.estimator.base import Fitted
from tenfold.estimator.settings import check_choice, check_flag, check_level
from tenfold.estimator.streaming import Streaming, with_every_level
from tenfold.estimator.summary import Part
from tenfold.findings import collecting, notify
from tenfold.models.bayes.base import BayesFit, BayesianModel, check_scale, notify_no_signal
from tenfold.models.bayes.evidence import Scales
from tenfold.models.bayes.normal import NormalPosterior, Problem, pose
from tenfold.models.bayes.priors import read_prior
from tenfold.models.bayes.stream import refilled, widened, with_levels_of
from tenfold.models.bayes.totals import Totals, totals_of
from tenfold.models.linear.base import LinearRegressor
from tenfold.models.linear.lasso import Lasso
from tenfold.models.linear.predictor import LinearPredictor
from tenfold.store.records import record, require, saveable


@record("bayesian_regression_fit")
class RegressionFit(BayesFit):
    posterior: NormalPosterior | None
    totals: Totals

    def check(self) -> None:
        BayesFit.check(self)
        require("noise_scale" in self.statistics, "the noise's scale")
        require(len(self.totals.origin) == len(self.predictor.blueprint) + 1, "totals of the model's terms")


@saveable("bayesian_regression")
class BayesianRegression(
    BayesianModel[RegressionFit], LinearRegressor[RegressionFit], Streaming[RegressionFit]
):
    """Linear regression with noise N(0, σ²/weight), slopes β ~ N(0, τ²I) and a flat prior on the intercept.

    `coef_` is the MAP estimate at `noise_scale_` and `prior_scale_`: that of `Ridge` at alpha = σ²/τ².

    Parameters
    ----------
    prior_scale : "auto" or number
        τ, the prior standard deviation of a slope: with `standardize`, in units of y for each standard
        deviation of a numeric column. "auto" maximises the evidence.
    noise_scale : "auto" or number
        σ. With a number the posterior is normal. With "auto", `noise_scale_` maximises the evidence, and
        the posterior integrates σ out: exactly, under Jeffreys's prior, if τ is a number, and otherwise
        as Student's t on the residuals' effective degrees of freedom.
    prior : "gaussian" or "laplace"
        "laplace" is the density exp(−|β|/τ) / 2τ. It gives only the MAP estimate, that of `Lasso` at
        alpha = σ²/nτ, and "auto" then chooses τ by ten-fold cross-validation.
    prior_mean : number, list or dict, optional
        The slopes' prior mean, in the units of `coef_`: one for each term, or for some by name.
    prior_covariance : matrix or list of variances, optional
        Their prior covariance, in the units of `coef_` whatever `standardize` is. It is used as it is,
        or times τ² if `prior_scale` is a number.
    formula, standardize, fit_intercept, missing, max_levels, n_jobs
        As for `Ridge`.
    random_state : int
        The seed of `sample_posterior`, and of the lasso's folds.
    """

    def __init__(
        self,
        prior_scale: Any = "auto",
        noise_scale: Any = "auto",
        *,
        prior: str = "gaussian",
        prior_mean: Any = None,
        prior_covariance: Any = None,
        formula: str | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        missing: str = "fill",
        max_levels: int | None = MAX_LEVELS,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.prior_scale = prior_scale
        self.noise_scale = noise_scale
        self.prior = prior
        self.prior_mean = prior_mean
        self.prior_covariance = prior_covariance
        self.formula = formula
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.max_levels = max_levels
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, sample: Sample) -> RegressionFit:
        blueprint = self._blueprint(sample)
        totals = totals_of(blueprint.apply(sample.table), sample.y, sample.weights)
        if self._has_laplace_prior():
            return self._lasso(sample, blueprint, totals)
        return self._gaussian(blueprint, totals, quiet=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows. Batches in any order give the posterior of one `fit` to them all.

        Scaling, fills and "auto" scales are worked out afresh from the totals, and a level or a gap gets
        its term when it first appears. The exception is a model with a `formula`, or with a column of
        more than `max_levels` levels: its terms stay as they are, and later levels and gaps get a warning.
        """
        if not self.__sklearn_is_fitted__():
            return self._partial_fit(X, y, sample_weight)
        batch, trial = match_table(X, self._state.schema, type(self).__name__), copy(self)
        if self._skips(batch, y, sample_weight):
            return self
        with collecting():  # learning from the batch says what is dropped
            usable = self._usable_rows(to_sample(batch, y, sample_weight, classify=False))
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
        # The first few rows of any stream show no signal, or no noise.
        return self._gaussian(*refilled(blueprint, totals), quiet=True)

    def _scales(self) -> tuple[float | None, float | None]:
        """σ and τ, with None for one that is unknown."""
        tau = check_scale("prior_scale", self.prior_scale)
        fixed = tau is None and self.prior_covariance is not None
        return check_scale("noise_scale", self.noise_scale), 1.0 if fixed else tau

    def _problem(self, blueprint: Blueprint, totals: Totals) -> Problem:
        intercept = check_flag("fit_intercept", self.fit_intercept)
        scaled = ~blueprint.indicator & check_flag("standardize", self.standardize)
        scaling = scaling_of(totals.mean[:-1], totals.deviation[:-1], scaled, center=intercept)
        prior = read_prior(self.prior_mean, self.prior_covariance, blueprint.terms, scaling.scale)
        return pose(totals, prior, intercept=intercept)

    def _gaussian(self, blueprint: Blueprint, totals: Totals, *, quiet: bool) -> RegressionFit:
        (sigma, tau), problem = self._scales(), self._problem(blueprint, totals)
        evidence = problem.evidence
        if not evidence.size and (sigma is None or tau is None):
            unknown = {"prior_scale": tau or np.nan, "noise_scale": sigma or np.nan, "alpha": np.nan}
            return RegressionFit(_predictor(blueprint, problem, Scales(1, 1)), unknown, None, None, totals)
        scales = evidence.choose(sigma, tau)
        if not quiet:
            _notify_edges(scales)
        statistics = {
            "prior_scale": float(np.sqrt(scales.prior)),
            "noise_scale": float(np.sqrt(scales.noise)),
            "alpha": scales.noise / scales.prior,
            "df": float((1 - evidence.noise_shares(scales.noise, scales.prior)).sum()),
            "log_evidence": float(evidence.log(scales.noise, scales.prior)),
        }
        noise, chances, df = np.array([scales.noise]), np.ones(1), np.inf
        if sigma is None and tau is None:
            df = statistics["df_residual"] = evidence.residual_df(scales)
        elif sigma is None and tau is not None:
            noise, chances = evidence.noise_posterior(tau)
        posterior = problem.posterior(noise, chances, scales.prior, df)
        return RegressionFit(_predictor(blueprint, problem, scales), statistics, None, posterior, totals)

    def _lasso(self, sample: Sample, blueprint: Blueprint, totals: Totals) -> RegressionFit:
        """The mode of exp(−RSS/2σ² − ‖β‖₁/τ). An unknown σ comes from the normal prior of equal variance."""
        if self.prior_mean is not None or self.prior_covariance is not None:
            raise InputError('prior_mean and prior_covariance need prior="gaussian".')
        sigma, tau = self._scales()
        if len(sample) < 2 and (sigma is None or tau is None):
            raise InputError("There is 1 sample, which cannot tell the scales. Give both of them numbers.")
        if sigma is None:
            evidence = self._problem(blueprint, totals).evidence
            sigma = float(np.sqrt(evidence.choose(None, tau and tau * np.sqrt(2)).noise))
        unit = sigma**2 / totals.weight
        fit = self._penalised(Lasso, alpha="auto" if tau is None else unit / tau)._learn(sample)
        alpha = fit.statistics["alpha"]
        statistics = {"prior_scale": tau or unit / alpha, "noise_scale": sigma, "alpha": alpha}
        statistics["nonzero"] = fit.statistics["nonzero"]
        return RegressionFit(fit.predictor, statistics, fit.tuning, None, totals)

    @property
    def noise_scale_(self) -> float:
        """σ, as given or where the evidence is greatest."""
        return self._model.statistics["noise_scale"]

    def statistics(self) -> pd.Series:
        """`prior_scale`, `noise_scale`, `alpha`, the slopes' effective `df`, and `log_evidence`.

        If both scales are "auto", `df_residual` is that of Student's t. The Laplace prior has `nonzero`
        in place of `df` and `log_evidence`.
        """
        return pd.Series(self._model.statistics)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", sample_weight: Any = None
    ) -> Matrix:
        """Equal-tailed limits of the posterior predictive or, with `kind="mean"`, of a row's expectation.

        A new row's noise has variance σ² / `sample_weight`.
        """
        new_row = check_choice("kind", kind, ("prediction", "mean")) == "prediction"
        level, posterior = check_level(level), cast(NormalPosterior, self._posterior("intervals"))
        design = self._model.predictor.blueprint.apply(self._table(X))
        weights = np.ones(len(design)) if sample_weight is None else to_weights(sample_weight, len(design))
        if not weights.all():
            raise InputError("A row of weight 0 has infinite noise. Give every row a positive weight.")
        limits = np.empty((len(design), 2))
        for rows in row_blocks(len(design), design.shape[1] + len(posterior.noise)):
            found = posterior.describe(posterior.axes.of_rows(design[rows]), level, new_row / weights[rows])
            limits[rows, 0], limits[rows, 1] = found["lower"], found["upper"]
        return limits

    def _describe(self) -> list[Part]:
        return [*self._describe_fit(), *self._describe_coefficients()]


def _predictor(blueprint: Blueprint, problem: Problem, scales: Scales) -> LinearPredictor:
    mode = problem.posterior(np.array([scales.noise]), np.ones(1), scales.prior, np.inf).means.T
    values, first = problem.axes.coefficients(mode), int(problem.axes.intercept)
    return LinearPredictor(blueprint, values[first:], values[:first].sum(axis=0), "identity")


def _notify_edges(scales: Scales) -> None:
    if scales.no_signal:
        notify_no_signal()
    if scales.no_noise:
        message = (
            "The terms can fit every row, and the evidence is greatest as noise_scale goes to 0, so the fit "
            "passes through the rows. If y is noisy, give noise_scale a number."
        )
        notify("no_noise", message)
