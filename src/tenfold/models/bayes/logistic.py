"""Logistic and softmax regression with a prior on the slopes: a normal approximation, or draws."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from tenfold.arrays import Array, Matrix
from tenfold.data.sample import Sample
from tenfold.errors import InputError, plural
from tenfold.estimator.base import learn_record
from tenfold.findings import notify
from tenfold.interface.settings import check_choice, check_count, check_flag
from tenfold.interface.summary import Part
from tenfold.models.bayes.approximation import ClassProblem, pose_classes
from tenfold.models.bayes.base import BayesianModel, check_scale
from tenfold.models.bayes.hierarchy import Gaussian
from tenfold.models.bayes.mixing import mix_logistics
from tenfold.models.bayes.sampling import CHAINS, run_chains
from tenfold.models.lasso.logistic import LogisticLasso
from tenfold.models.linear.base import LinearClassifier
from tenfold.predictors.bayes.classes import LaplacePosterior, SampledPosterior
from tenfold.predictors.bayes.fits import LogisticFit
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.runtime.parallel import root_seed, task_rng
from tenfold.solvers import hamiltonian, newton
from tenfold.store.records import saveable_estimator

# The limits that Vehtari et al. (2021) advise for four chains.
_LEAST_ESS, _MOST_R_HAT = 400, 1.01
# A Hessian of this size takes 512 MB.
_MOST_COORDINATES = 8000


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


@saveable_estimator("bayesian_logistic")
class BayesianLogistic(BayesianModel[LogisticFit], LinearClassifier[LogisticFit]):
    """Logistic or softmax regression with slopes β ~ N(0, τ²I) and a flat prior on the intercept.

    `coef_` is the MAP estimate at the fitted scales. If all terms share a τ, it is that of `LogisticRidge` at
    alpha = 1/τ². With three or more classes, each class has its own slopes under that prior, and they are
    reported less their mean over the classes. With `groups`, the intervals allow for them.

    Parameters
    ----------
    prior_scale : "auto" or number
        τ, the prior standard deviation of a slope: with `standardize`, in log odds for each standard
        deviation of a numeric column. "auto" gives the numbers one τ and each category another, and the
        posterior integrates over them.
    prior : "gaussian" or "laplace"
        "laplace" is the density exp(−|β|/τ) / 2τ. It gives only the MAP estimate, that of `LogisticLasso`
        at alpha = 1/nτ, and "auto" then chooses τ by ten-fold cross-validation.
    inference : "laplace" or "sample"
        Laplace's normal approximation, refined by expectation propagation to have the posterior's mean and
        covariance; or draws from the true posterior by Hamiltonian Monte Carlo, which also show its skew.
        Sampling warns if its chains are poor.
    predictive : "posterior" or "map"
        Whether probabilities average over the posterior, or plug the MAP estimate in.
    n_draws : int
        The draws to keep, over four chains. Each chain first takes 500 to warm up.
    formula, standardize, fit_intercept, n_jobs
        As for `Ridge`.
    missing, n_imputations, max_levels
        As for `LogisticRegression`.
    random_state : int
        The seed of the chains, of the imputations, of `sample_posterior`, and of the lasso's folds.
    """

    prior_scale: Any = "auto"
    _: KW_ONLY
    prior: str = "gaussian"
    inference: str = "laplace"
    predictive: str = "posterior"
    n_draws: int = 4000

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
        problem = self._problem(sample, one_scale=tau is not None)
        scales = problem.first_scales() if tau is None else np.array([tau])
        start = problem.mode(scales, tolerance=1e-4)
        sites, settled = problem.propagate(start, scales, known=tau is not None)
        mode = problem.mode(settled.scales, None if tau else settled.theta)
        if not mode.converged:
            notify("convergence", "The search for the posterior's mode did not converge. Lower prior_scale.")
        laplace = problem.given(problem.rows.tangent(mode.scores), settled.scales)
        statistics = {"prior_scale": tau} if tau else problem.rotation.batches.statistics(settled.scales)
        statistics |= {
            "alpha": statistics["prior_scale"] ** -2,
            "log_evidence": problem.log_evidence(mode, laplace),
            "deviance": 2 * problem.loss.value(mode.scores),
        }
        independent = settled.gaussian() if tau else settled.integrated()
        normal, df = problem.clustered(sites, settled.problem.gram, independent)
        predictor, posterior = _predictor(problem, mode), _as_normal(problem, normal, df)
        if not sampled:
            return LogisticFit(predictor, statistics, None, posterior, averaged)
        rng, length = task_rng(root_seed(self.random_state), 0), -(-n_draws // CHAINS)
        chains = run_chains(problem.rows, settled, length, rng, known_scales=tau is not None)
        draws = chains.draws.reshape(-1, len(normal.mean))
        if df < np.inf:
            draws = _stretched(draws, independent, normal, df, rng)
        drawn = _as_draws(problem, draws, normal, rng)
        return LogisticFit(predictor, statistics | _judge_chains(drawn, chains), None, drawn, averaged)

    def _pool(self, fits: Sequence[LogisticFit]) -> LogisticFit:
        return mix_logistics(fits)

    def _problem(self, sample: Sample, *, one_scale: bool) -> ClassProblem:
        intercept, blueprint = check_flag("fit_intercept", self.fit_intercept), self._blueprint(sample)
        problem = pose_classes(
            sample, blueprint, standardize=self.standardize, intercept=intercept, one_scale=one_scale
        )
        if (size := len(problem.axes) * problem.rows.n_outputs) > _MOST_COORDINATES:
            raise InputError(
                f"The posterior would have {size:,} dimensions, and the limit is {_MOST_COORDINATES:,}. Use fewer "
                "terms or classes, or LogisticRidge, which gives the MAP estimate."
            )
        return problem

    def _lasso(self, sample: Sample, tau: float | None) -> LogisticFit:
        """The mode of exp(−Σ log loss − ‖β‖₁/τ)."""
        unit = 1 / float(sample.weights.sum())
        fit = learn_record(self._penalised(LogisticLasso, alpha=unit / tau if tau else "auto"), sample)
        statistics = {name: fit.statistics[name] for name in ("alpha", "nonzero", "deviance")}
        scale = {"prior_scale": tau or unit / statistics["alpha"]}
        return LogisticFit(fit.predictor, scale | statistics, fit.tuning, None, False)

    def decision_function(self, X: Any) -> Array:
        """The log odds of `predict_proba` or, with three or more classes, each class's centred log probability."""
        if not self._model.averaged:
            return super().decision_function(X)
        logs: Array = np.log(np.maximum(self.predict_proba(X), np.finfo(np.float64).tiny))
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs - logs.mean(axis=1)[:, None]

    def statistics(self) -> pd.Series:
        """`prior_scale`, `alpha`, Laplace's `log_evidence` (or the lasso's `nonzero`), and the MAP's `deviance`.

        An automatic `prior_scale` is that of the numbers, and each category has its own, as `prior_scale[name]`.
        Sampling adds the least effective sample size `ess` and the largest split `r_hat` of any
        coefficient, the `acceptance` rate, and the number of `divergences`.
        """
        return pd.Series(self._model.statistics)

    def _describe_estimates(self) -> str:
        posterior = self._model.posterior
        if not isinstance(posterior, LaplacePosterior) or self._state.withheld is not None:
            return super()._describe_estimates()
        centre = "means" if posterior.refined else "modes"
        return f"The estimates are posterior {centre}, with 95% intervals from a normal approximation."

    def _describe(self) -> list[Part]:
        return [*self._describe_fit(), *self._describe_classes(), *self._describe_coefficients()]


def _predictor(problem: ClassProblem, mode: newton.Solution) -> LinearPredictor:
    values = problem.axes.coefficients(mode.coefficients @ problem.rows.contrasts.T)
    first = int(problem.axes.intercept)
    return LinearPredictor(problem.blueprint, values[first:], values[:first].sum(axis=0), "logit")


def _as_normal(problem: ClassProblem, normal: Gaussian, df: float) -> LaplacePosterior:
    axes, units = problem.rotation.scaled_axes(problem.axes, normal.scales)
    units = np.tile(units, problem.rows.n_outputs)
    root = newton.cholesky(normal.covariance).T / units
    return LaplacePosterior(axes, problem.rows.contrasts, 1.0, normal.mean / units, root, True, df)


def _as_draws(
    problem: ClassProblem, draws: Matrix, normal: Gaussian, rng: np.random.Generator
) -> SampledPosterior:
    axes, units = problem.rotation.scaled_axes(problem.axes, normal.scales)
    noise = rng.standard_normal((len(draws), problem.rows.n_outputs))
    draws = draws / np.tile(units, problem.rows.n_outputs)
    return SampledPosterior(axes, problem.rows.contrasts, 1.0, draws, noise, CHAINS)


def _stretched(
    draws: Matrix, independent: Gaussian, clustered: Gaussian, df: float, rng: np.random.Generator
) -> Matrix:
    """Draws that took the rows to be independent, moved to have the spread and the tails that clusters give."""
    mean = draws.mean(axis=0)
    standard = linalg.solve_triangular(newton.cholesky(independent.covariance), (draws - mean).T, lower=True)
    standard *= np.sqrt(df / rng.chisquare(df, len(draws)))
    return np.asarray(mean + (newton.cholesky(clustered.covariance) @ standard).T)
