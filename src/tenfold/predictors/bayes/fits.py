"""The Bayesian fits: a MAP estimate and its posterior."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.table import Table
from tenfold.predictors.base import Fitted
from tenfold.predictors.bayes.axes import Axes, Loadings
from tenfold.predictors.bayes.classes import LaplacePosterior, SampledPosterior
from tenfold.predictors.bayes.normal import NormalPosterior
from tenfold.predictors.bayes.totals import Totals
from tenfold.predictors.linear.predictor import LinearFit
from tenfold.predictors.tuning import Tuning
from tenfold.store.records import record, require


class Posterior(Protocol):
    """A distribution of coefficients. With several scores, each one's terms come in turn."""

    @property
    def axes(self) -> Axes: ...

    @property
    def mean_is_map(self) -> bool:
        """Whether the mean is the MAP estimate."""

    def describe(self, loadings: Loadings, level: float) -> dict[str, Vector]:
        """`estimate` (the mean), `std_error`, `lower` and `upper` of each quantity."""

    def covariance(self) -> Matrix: ...

    def draw(self, count: int, rng: np.random.Generator) -> Matrix:
        """Draws × coefficients."""


@dataclass(frozen=True, eq=False)
class BayesFit(LinearFit):
    """The start of both records, which add a `posterior`. The predictor holds the MAP estimate."""

    statistics: dict[str, float]
    tuning: Tuning | None

    def check(self) -> None:
        require({"prior_scale", "alpha"} <= self.statistics.keys(), "the fit's scales")
        posterior: Posterior | None = vars(self)["posterior"]
        width = len(self.predictor.blueprint)
        require(posterior is None or len(posterior.axes.center) == width, "a posterior of the model's terms")


@record("bayesian_regression_fit")
class RegressionFit(BayesFit):
    """A stream that has met gaps under missing="auto" also keeps `both`: its fits to the complete rows and to all."""

    posterior: NormalPosterior | None
    totals: Totals
    both: tuple[Fitted | None, Fitted] | None = None

    def check(self) -> None:
        BayesFit.check(self)
        require("noise_scale" in self.statistics, "the noise's scale")
        require(len(self.totals.origin) == len(self.predictor.blueprint) + 1, "totals of the model's terms")

    @property
    def holds_rows(self) -> bool:
        """The totals of a wide table are its centred rows."""
        return len(self.totals.root) >= self.totals.n_rows

    def for_sharing(self, n_rows: int) -> "RegressionFit":
        if not self.holds_rows:
            return self
        return replace(self, posterior=None, totals=replace(self.totals, root=self.totals.root[:0].copy()))


@record("bayesian_logistic_fit")
class LogisticFit(BayesFit):
    posterior: LaplacePosterior | SampledPosterior | None
    averaged: bool

    def check(self) -> None:
        BayesFit.check(self)
        scores = len(self.predictor.intercept)
        shape = (scores, max(1, scores - 1))
        if self.posterior is not None:
            require(self.posterior.contrasts.shape == shape, "a posterior of each score")

    def for_sharing(self, n_rows: int) -> "LogisticFit":
        wide = n_rows <= len(self.predictor.blueprint)
        return replace(self, posterior=None) if wide and not self.averaged else self

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        if self.posterior is None or not self.averaged:
            return self.predictor.predict(table)
        return self.posterior.predictive(self.predictor.blueprint.apply(table))
