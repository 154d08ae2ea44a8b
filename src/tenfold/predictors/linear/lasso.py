"""Lasso fits, with their paths."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold.arrays import Array, Indices, Mask, Matrix, Vector
from tenfold.numerics.probabilities import probabilities
from tenfold.predictors.linear.predictor import LinearFit
from tenfold.predictors.tuning import Tuning
from tenfold.store.records import record, require


@record("lasso_path")
class LassoPath:
    """Fits along `alphas`, with `coefficients` (terms × scores × alphas) for the `terms` that ever have one."""

    alphas: Vector
    terms: Indices
    coefficients: Array
    intercepts: Matrix
    violations: Vector
    iterations: int

    def check(self) -> None:
        require(self.coefficients.dtype == np.float64, "coefficients that are numbers")
        require(self.coefficients.shape == (len(self.terms), *self.intercepts.shape), "a path for each term")
        require(self.intercepts.shape[1] == len(self.alphas) == len(self.violations), "a fit for each alpha")

    @property
    def nonzero(self) -> Indices:
        """The number of terms that each fit uses."""
        return np.asarray(self.coefficients.any(axis=1).sum(axis=0), dtype=np.int64)

    def predict(self, design: Any, *, classify: bool) -> Array:
        """Alphas × rows, or alphas × rows × classes."""
        flat = design[:, self.terms] @ self.coefficients.reshape(len(self.terms), self.intercepts.size)
        scores = (flat.reshape(-1, *self.intercepts.shape) + self.intercepts).transpose(2, 0, 1)
        return probabilities(scores) if classify else np.asarray(scores[..., 0])


@dataclass(frozen=True, eq=False)
class PathFit(LinearFit):
    """The start of both lassos' records."""

    tuning: Tuning | None
    path: LassoPath
    scale: Vector
    statistics: dict[str, float]

    def check(self) -> None:
        terms, (width, n_scores) = self.path.terms, self.predictor.coefficients.shape
        require(((terms >= 0) & (terms < width)).all(), "a path of the model's terms")
        require(len(self.scale) == width, "a scale for each term")
        require(len(self.path.intercepts) == n_scores, "a path for each score")
        require({"alpha", "l1_ratio", "kkt_violation"} <= self.statistics.keys(), "the fit's settings")
        require(self.tuning is None or "alpha" in self.tuning.settings, "a search over alpha")


@record("lasso_knots")
class Knots:
    """At `alphas[i]`, the term `terms[i]` enters the model, or else leaves it."""

    alphas: Vector
    terms: Indices
    enters: Mask

    def check(self) -> None:
        require(len(self.alphas) == len(self.terms) == len(self.enters), "a term for each knot")


@record("lasso_fit")
class LassoFit(PathFit):
    knots: Knots | None

    def check(self) -> None:
        PathFit.check(self)
        terms = np.zeros(0) if self.knots is None else self.knots.terms
        require(((terms >= 0) & (terms < len(self.predictor.blueprint))).all(), "knots of the model's terms")


@record("logistic_lasso_fit")
class LogisticLassoFit(PathFit):
    """A logistic lasso has nothing beyond its path."""
