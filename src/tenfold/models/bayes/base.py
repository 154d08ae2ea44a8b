"""What the two Bayesian models share: the ways to read a posterior, and the route to the lasso."""

from dataclasses import KW_ONLY, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from tenfold.arrays import Array
from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.interface.settings import check_choice, check_count, check_level, check_number, is_auto
from tenfold.interface.summary import Part
from tenfold.models.linear.base import LinearModel
from tenfold.models.linear.response import Response, linear_response, variance_under
from tenfold.predictors.bayes.fits import BayesFit, Posterior
from tenfold.predictors.bayes.normal import NormalPosterior
from tenfold.runtime.parallel import root_seed, task_rng
from tenfold.store.records import with_parameters

_SHARED_SETTINGS = ("formula", "standardize", "fit_intercept", "max_levels", "random_state", "n_jobs")


Fit = TypeVar("Fit", bound=BayesFit)
Twin = TypeVar("Twin")


def check_scale(name: str, value: object) -> float | None:
    """A standard deviation whose square is safe to divide by, or None for "auto"."""
    if is_auto(value):
        return None
    try:
        return check_number(name, value, 1e-75, 1e75)
    except InputError:
        wanted = '"auto", or a positive number (1e-75 to 1e75)'
        raise InputError(f"{name} must be {wanted}; got {value!r}.") from None


@with_parameters
class BayesianModel(LinearModel[Fit]):
    _: KW_ONLY
    prior: str = "gaussian"
    formula: str | None = None
    standardize: bool = True
    fit_intercept: bool = True
    missing: str = "auto"
    n_imputations: int | str = "auto"
    max_levels: int | None = None
    random_state: Any = 0
    n_jobs: int | None = -1
    _gives_tests = True

    def _missing(self) -> str:
        """The Laplace prior gives no intervals, so it has no reason to leave rows out."""
        missing = super()._missing()
        if missing == "impute" and self._has_laplace_prior():
            raise InputError(
                'prior="laplace" has no posterior for missing="impute" to pool. Use prior="gaussian".'
            )
        return "fill" if missing == "auto" and self._has_laplace_prior() else missing

    def _has_enough(self, complete: Sample) -> bool:
        """With a prior, the terms may outnumber the rows. A formula must still find its levels among them."""
        super()._has_enough(complete)
        return len(complete) > 1

    def _has_laplace_prior(self) -> bool:
        return check_choice("prior", self.prior, ("gaussian", "laplace")) == "laplace"

    def _penalised(self, family: type[Twin], **settings: Any) -> Twin:
        """The penalised estimator with this one's design, whose fit is a MAP estimate."""
        return family(**{name: getattr(self, name) for name in _SHARED_SETTINGS}, **settings)

    @property
    def _known_posterior(self) -> Posterior | None:
        posterior: Posterior | None = vars(self._model)["posterior"]
        return posterior

    def _posterior(self, wanted: str, error: type[Exception] = InputError) -> Posterior:
        posterior = self._known_posterior
        if posterior is not None:
            return posterior
        if "nonzero" in self._model.statistics:
            raise error(f'prior="laplace" gives only the MAP estimate. For {wanted}, use prior="gaussian".')
        if self._state.n_rows > 1:
            raise error(
                f"A study's model of a wide table keeps no posterior. For {wanted}, use study.models."
            )
        raise error(f"One row cannot tell the scales. For {wanted}, add rows, or give both scales numbers.")

    def _coefficients_posterior(self, wanted: str, error: type[Exception] = InputError) -> Posterior:
        """The posterior, for a result that says how uncertain the coefficients are."""
        if (reason := self._state.withheld) is not None:
            raise error(f"This fit has no {wanted}. {reason}")
        return self._posterior(wanted, error)

    def _coefficient_index(self) -> pd.Index:
        return self._term_index(self._state.classes if len(self._model.predictor.intercept) > 1 else None)

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's posterior mean (`estimate`), deviation (`std_error`) and credible limits, `lower` and `upper`.

        The limits leave equal tails. Where the mean is not the value in `coef_`, `map` holds that.
        Sampling adds `ess` and `r_hat`. With `prior="laplace"` there is only `estimate`, the MAP. There is also
        only `estimate` if `missing="auto"` had to fill gaps.
        """
        modes, posterior = super().coefficients(level), self._known_posterior
        if posterior is None:
            return modes
        table = pd.DataFrame(posterior.describe(posterior.axes.of_terms(), check_level(level)), modes.index)
        if self._state.withheld is not None:
            return table[["estimate"]]
        if posterior.mean_is_map:
            return table.assign(estimate=modes["estimate"].to_numpy())
        return table.assign(map=modes["estimate"].to_numpy())

    def _response(self) -> Response:
        """The response about the posterior's mean, where the delta method is at its best."""
        posterior, predictor = self._posterior("average effects"), self._model.predictor
        first, n_scores = int(self.fit_intercept), len(predictor.intercept)
        means = self.posterior_mean_.to_numpy().reshape(n_scores, -1).T
        at_mean = replace(predictor, coefficients=means[first:], intercept=means[0] * first)

        def columns(design: Array) -> Array:
            return np.column_stack([np.ones((len(design), first)), design])

        response = linear_response(
            at_mean, columns, variance_under(posterior.covariance()), self._state.classes
        )
        df = getattr(posterior, "df", np.inf)
        # This posterior's covariance is that of Student's t, which is wider than t's own scale.
        scale = np.sqrt(1 - 2 / df) if isinstance(posterior, NormalPosterior) and df > 2 else 1.0
        return replace(response, df=df, t_scale=scale, gives_tests=False)

    def sample_posterior(self, n: int = 1000, random_state: Any = None) -> pd.DataFrame:
        """`n` draws of the coefficients, in the data's own units: a row for each draw, a column for each term.

        The seed is by default the estimator's. After `inference="sample"` they are picked from the chains'
        draws, and repeat only if `n` is more than `n_draws`.
        """
        rng = task_rng(root_seed(self.random_state if random_state is None else random_state), 1)
        draws: Array = self._coefficients_posterior("draws").draw(check_count("n", n), rng)
        return pd.DataFrame(draws, columns=self._coefficient_index())

    @property
    def posterior_mean_(self) -> pd.Series:
        """The posterior mean of the intercept and of each slope."""
        self._posterior("a mean", AttributeError)
        return self.coefficients()["estimate"]

    @property
    def posterior_covariance_(self) -> pd.DataFrame:
        """Their posterior covariance."""
        index = self._coefficient_index()
        posterior = self._coefficients_posterior("posterior covariance", AttributeError)
        return pd.DataFrame(posterior.covariance(), index, index)

    @property
    def log_evidence_(self) -> float:
        """The log density of y given X and the scales, with the flat prior of the intercept counted as 1."""
        self._posterior("the evidence", AttributeError)
        return self._model.statistics["log_evidence"]

    @property
    def prior_scale_(self) -> float:
        """τ as given, or the numeric terms' most probable τ. `statistics()` has those of the categories."""
        return self._model.statistics["prior_scale"]

    @property
    def alpha_(self) -> float:
        """If all terms share a τ, the penalty at which ridge (or the lasso) has the same `coef_`."""
        return self._model.statistics["alpha"]

    def _describe_fit(self) -> list[Part]:
        return [*self._describe_tuning(), pd.Series(self._model.statistics), self._describe_estimates()]

    def _describe_estimates(self) -> str:
        if self._known_posterior is None:
            return "The estimates are the posterior's mode."
        if self._state.withheld is not None:
            return "The estimates are posterior means."
        return "The estimates are posterior means, with 95% credible intervals."
