"""Logistic and softmax regression with a prior on the slopes: Laplace's approximation, or draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.blueprint import MAX_LEVELS
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.errors import InputError, plural
from tenfold.estimator.settings import check_choice, check_count
from tenfold.estimator.summary import Part
from tenfold.findings import notify
from tenfold.models.bayes.axes import Axes, Prior
from tenfold.models.bayes.base import BayesFit, BayesianModel, check_scale, notify_no_signal
from tenfold.models.bayes.classes import LaplacePosterior, SampledPosterior
from tenfold.models.linear.base import LinearClassifier
from tenfold.models.linear.logistic_lasso import LogisticLasso
from tenfold.models.linear.logistic_ridge_problem import LogisticProblem, pose_logistic
from tenfold.parallel import root_seed, task_rng
from tenfold.solvers import hamiltonian, newton
from tenfold.solvers.losses import class_loss, prior_outputs
from tenfold.store.records import record, require, saveable

_CHAINS = 4
# The limits that Vehtari et al. (2021) advise for four chains.
_LEAST_ESS, _MOST_R_HAT = 400, 1.01
# A Hessian of this size takes 512 MB.
_MOST_COORDINATES = 8000


@record("bayesian_logistic_fit")
class LogisticFit(BayesFit):
    posterior: LaplacePosterior | SampledPosterior | None
    averaged: bool

    def check(self) -> None:
        BayesFit.check(self)
        scores = len(self.predictor.intercept)
        shape = (scores, max(1, scores - 1))
        require(
            self.posterior is None or self.posterior.contrasts.shape == shape, "a posterior of each score"
        )

    def predict(self, table: Table) -> Array:
        if self.posterior is None or not self.averaged:
            return self.predictor.predict(table)
        return self.posterior.predictive(self.predictor.blueprint.apply(table))


@dataclass(frozen=True)
class _Mode:
    """The MAP estimate at α = 1/τ², and the lower factor of the Hessian there."""

    alpha: float
    solution: newton.Solution
    factor: Matrix
    log_evidence: float


class _Modes:
    """Modes at any α, each started from the last."""

    def __init__(self, problem: LogisticProblem) -> None:
        self.problem = problem
        self.theta = np.zeros((problem.design.shape[1], problem.loss.n_outputs))
        self.theta[problem.rank :] = prior_outputs(problem.sample.class_weights, problem.contrasts)

    def at(self, alpha: float) -> _Mode:
        """Laplace's evidence is likelihood × prior at the mode, times (2π)^(d/2) / √det H."""
        problem, n_outputs = self.problem, self.problem.loss.n_outputs
        solution = newton.minimize(problem.design, problem.loss, problem.penalty(alpha), self.theta)
        self.theta, curvature = solution.coefficients, problem.loss.derivatives(solution.scores)[1]
        factor = newton.cholesky(newton.hessian(problem.design, curvature, problem.penalty(alpha), n_outputs))
        constant = problem.rank * np.log(alpha) + (len(self.theta) - problem.rank) * np.log(2 * np.pi)
        evidence = n_outputs * constant / 2 - solution.objective - np.log(factor.diagonal()).sum()
        return _Mode(alpha, solution, factor, float(evidence))

    def _heights(self, log_alpha: float) -> tuple[float, float]:
        """The log evidence, and the same less the intercepts' volume, which grows with τ if classes are separated."""
        mode = self.at(float(np.exp(log_alpha)))
        levels = np.flatnonzero(np.tile(self.problem.penalty(1.0) == 0, self.problem.loss.n_outputs))
        picks = (np.arange(len(mode.factor))[:, None] == levels).astype(np.float64)
        covariance = picks.T @ linalg.cho_solve((mode.factor, True), picks, check_finite=False)
        return mode.log_evidence, mode.log_evidence - float(np.linalg.slogdet(covariance)[1]) / 2

    def best_alpha(self) -> float:
        if not self.problem.rank:
            return 1.0
        values = self.problem.spectrum.values
        # Along an axis, the prior's variance of the log odds is λ/nα. Past 1,000, the classes do not overlap.
        weakest = values.min() / max(float(self.problem.sample.weights.sum()), 10)
        top, bottom = float(np.log(1e4 * values.max())), float(np.log(weakest / 1000))
        heights = cache(self._heights)
        log_alpha = _highest(lambda at: heights(at)[0], top, bottom)
        if log_alpha < bottom:
            notify(
                "separation",
                "The columns separate the classes, so the evidence rises without end as prior_scale grows. It "
                "is chosen with the intercept held at its mode instead. Laplace's approximation is too "
                'cautious here: use inference="sample", or give prior_scale a number.',
            )
            log_alpha = _highest(lambda at: heights(at)[1], top, bottom)
        if log_alpha == top:
            notify_no_signal()
        return float(np.exp(log_alpha))


def _highest(height: Callable[[float], float], top: float, bottom: float) -> float:
    """The peak of a smooth curve: a walk down from `top` until well past it, and then parabolas.

    Columns in different units can give the evidence several peaks, so the walk goes on to `bottom`
    unless the curve has fallen far. Unlike Brent's method, fixed steps do not magnify rounding.
    """
    best = at = top
    while at > bottom - 10 and height(at) >= height(best) - (20 if at > bottom else 0):
        at -= 2.0
        best = at if height(at) > height(best) else best
    if best == top:
        return top
    for step in (2.0, 0.5, 0.05):
        below, middle, above = height(best - step), height(best), height(best + step)
        if (bend := 2 * middle - below - above) > 0:
            best += step * float(np.clip((above - below) / (2 * bend), -2, 2))
    return best


def _run_chains(
    problem: LogisticProblem, alpha: float, start: LaplacePosterior, length: int, rng: np.random.Generator
) -> hamiltonian.Chains:
    """The chains are stacked as further rows, so that one call of the loss gives every gradient."""
    design, sample, n_outputs = problem.design, problem.sample, start.n_outputs
    stacked = class_loss(np.tile(sample.y, _CHAINS), np.tile(sample.weights, _CHAINS), problem.contrasts)
    penalty = np.tile(problem.penalty(alpha), n_outputs)

    def scores(points: Matrix) -> Array:
        flat = points.reshape(-1, design.shape[1]) @ design.T
        return flat.reshape(_CHAINS, n_outputs, -1).transpose(0, 2, 1)

    def energy(points: Matrix) -> Vector:
        return np.asarray([problem.loss.value(each) for each in scores(points)] + points**2 @ penalty / 2)

    def gradient(points: Matrix) -> Matrix:
        pulls = stacked.derivatives(scores(points).reshape(-1, n_outputs))[0]
        pulls = pulls.reshape(_CHAINS, -1, n_outputs).transpose(0, 2, 1).reshape(-1, len(design))
        return np.asarray((pulls @ design).reshape(points.shape) + penalty * points)

    return hamiltonian.sample(energy, gradient, start.mode, start.root.T, _CHAINS, length, rng)


def _judge_chains(posterior: SampledPosterior, chains: hamiltonian.Chains) -> dict[str, float]:
    table = posterior.describe(posterior.axes.of_terms(), 0.95)
    ess, r_hat = float(table["ess"].min()), float(table["r_hat"].max())
    if ess < _LEAST_ESS or r_hat > _MOST_R_HAT or chains.divergences:
        notify(
            "convergence",
            f"The sampler may not have converged: the least effective sample size is {ess:,.0f} (it should be "
            f"{_LEAST_ESS} or more), the largest R-hat is {r_hat:.3f} (at most {_MOST_R_HAT}), and "
            f"{plural(chains.divergences, 'path')} diverged. Raise n_draws, or lower prior_scale.",
        )
    return {"ess": ess, "r_hat": r_hat, "acceptance": chains.acceptance, "divergences": chains.divergences}


@saveable("bayesian_logistic")
class BayesianLogistic(BayesianModel[LogisticFit], LinearClassifier[LogisticFit]):
    """Logistic or softmax regression with slopes β ~ N(0, τ²I) and a flat prior on the intercept.

    `coef_` is the MAP estimate: that of `LogisticRidge` at alpha = 1/τ². With three or more classes, each
    class has its own slopes under that prior, and they are reported less their mean over the classes.

    Parameters
    ----------
    prior_scale : "auto" or number
        τ, the prior standard deviation of a slope: with `standardize`, in log odds for each standard
        deviation of a numeric column. "auto" maximises Laplace's approximation to the evidence.
    prior : "gaussian" or "laplace"
        "laplace" is the density exp(−|β|/τ) / 2τ. It gives only the MAP estimate, that of `LogisticLasso`
        at alpha = 1/nτ, and "auto" then chooses τ by ten-fold cross-validation.
    inference : "laplace" or "sample"
        The normal that has the posterior's mode and curvature, or draws from the true posterior by
        Hamiltonian Monte Carlo. With few rows to a term, the normal's intervals cover less often than
        they say. Sampling warns if its chains are poor.
    predictive : "posterior" or "map"
        Whether probabilities average over the posterior, or plug the MAP estimate in.
    n_draws : int
        The draws to keep, over four chains. Each chain first takes 500 to warm up.
    formula, standardize, fit_intercept, missing, max_levels, n_jobs
        As for `Ridge`.
    random_state : int
        The seed of the chains, of `sample_posterior`, and of the lasso's folds.
    """

    def __init__(
        self,
        prior_scale: Any = "auto",
        *,
        prior: str = "gaussian",
        inference: str = "laplace",
        predictive: str = "posterior",
        n_draws: int = 4000,
        formula: str | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        missing: str = "fill",
        max_levels: int | None = MAX_LEVELS,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.prior_scale = prior_scale
        self.prior = prior
        self.inference = inference
        self.predictive = predictive
        self.n_draws = n_draws
        self.formula = formula
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.max_levels = max_levels
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, sample: Sample) -> LogisticFit:
        tau, n_draws = check_scale("prior_scale", self.prior_scale), check_count("n_draws", self.n_draws, 32)
        sampled = check_choice("inference", self.inference, ("laplace", "sample")) == "sample"
        averaged = check_choice("predictive", self.predictive, ("posterior", "map")) == "posterior"
        if self._has_laplace_prior():
            if sampled:
                raise InputError(
                    'prior="laplace" gives only the MAP estimate. To sample, use prior="gaussian".'
                )
            return self._lasso(sample, tau)
        design = self._penalised_design(sample, self.standardize)
        problem = pose_logistic(sample, *design, intercept=bool(self.fit_intercept))
        if (size := problem.design.shape[1] * problem.loss.n_outputs) > _MOST_COORDINATES:
            raise InputError(
                f"The posterior would have {size:,} dimensions, and the limit is {_MOST_COORDINATES:,}. Use fewer "
                "terms or classes, or LogisticRidge, which gives the MAP estimate."
            )
        modes = _Modes(problem)
        mode = modes.at(modes.best_alpha() if tau is None else tau**-2)
        if not mode.solution.converged:
            notify("convergence", "The search for the posterior's mode did not converge. Lower prior_scale.")
        laplace = _laplace(problem, mode)
        statistics = {
            "prior_scale": tau or laplace.prior_scale,
            "alpha": mode.alpha,
            "log_evidence": mode.log_evidence,
            "deviance": 2 * problem.loss.value(mode.solution.scores),
        }
        predictor = problem.predictor(mode.solution)
        if not sampled:
            return LogisticFit(predictor, statistics, None, laplace, averaged)
        rng = task_rng(root_seed(self.random_state), 0)
        chains = _run_chains(problem, mode.alpha, laplace, -(-n_draws // _CHAINS), rng)
        draws = chains.draws.reshape(-1, size)
        noise = rng.standard_normal((len(draws), laplace.n_outputs))
        posterior = SampledPosterior(
            laplace.axes, laplace.contrasts, laplace.prior_scale, draws, noise, _CHAINS
        )
        return LogisticFit(
            predictor, statistics | _judge_chains(posterior, chains), None, posterior, averaged
        )

    def _lasso(self, sample: Sample, tau: float | None) -> LogisticFit:
        """The mode of exp(−Σ log loss − ‖β‖₁/τ)."""
        unit = 1 / float(sample.weights.sum())
        fit = self._penalised(LogisticLasso, alpha="auto" if tau is None else unit / tau)._learn(sample)
        statistics = {name: fit.statistics[name] for name in ("alpha", "nonzero", "deviance")}
        scale = {"prior_scale": tau or unit / statistics["alpha"]}
        return LogisticFit(fit.predictor, scale | statistics, fit.tuning, None, False)

    def decision_function(self, X: Any) -> Array:
        """The log odds of `predict_proba` or, with three or more classes, each class's centred log probability."""
        if not self._model.averaged:
            return super().decision_function(X)
        logs: Array = np.log(np.maximum(self.predict_proba(X), np.finfo(np.float64).tiny))
        scores: Array = logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs - logs.mean(axis=1)[:, None]
        return scores

    def statistics(self) -> pd.Series:
        """`prior_scale`, `alpha`, Laplace's `log_evidence` (or the lasso's `nonzero`), and the MAP's `deviance`.

        Sampling adds the least effective sample size `ess` and the largest split `r_hat` of any
        coefficient, the `acceptance` rate, and the number of `divergences`.
        """
        return pd.Series(self._model.statistics)

    def _describe_estimates(self) -> str:
        if not isinstance(self._model.posterior, LaplacePosterior):
            return super()._describe_estimates()
        return (
            "The estimates are the posterior's mode, with 95% intervals by Laplace's approximation. With few "
            'rows to a term, or nearly separated classes, those cover too seldom: use inference="sample".'
        )

    def _describe(self) -> list[Part]:
        return [*self._describe_fit(), *self._describe_classes(), *self._describe_coefficients()]


def _laplace(problem: LogisticProblem, mode: _Mode) -> LaplacePosterior:
    scaling, rank = problem.scaling, problem.rank
    prior = Prior(np.zeros(len(scaling.scale)), 1 / scaling.scale)
    axes = Axes(prior, scaling.center, problem.spectrum.rotate(np.eye(rank)), problem.design.shape[1] > rank)
    root = linalg.solve_triangular(mode.factor, np.eye(len(mode.factor)), lower=True, check_finite=False)
    return LaplacePosterior(
        axes, problem.contrasts, mode.alpha**-0.5, mode.solution.coefficients.T.ravel(), root
    )
