"""Ridge fits, of numbers and of classes."""

from dataclasses import replace

import numpy as np

from tenfold.arrays import Matrix, Vector
from tenfold.data.scaling import Scaling
from tenfold.predictors.linear.predictor import LinearFit
from tenfold.predictors.linear.streams import LogisticStream
from tenfold.predictors.tuning import Tuning
from tenfold.store.records import record, require


@record("ridge_spread")
class RidgeSpread:
    """The covariance σ²(ZᵀWZ + αI)⁻¹ of the scaled slopes, as principal axes and the variance along each.

    This is the posterior under the prior that the penalty stands for. Unlike the sampling variance
    of a ridge fit, it allows for the bias of shrinkage.
    """

    scaling: Scaling
    axes: Matrix
    variances: Vector
    variance_elsewhere: float
    variance_at_center: float

    def check(self) -> None:
        require(self.axes.shape == (len(self.scaling.scale), len(self.variances)), "a variance for each axis")

    def variance_of_mean(self, design: Matrix) -> Vector:
        scaled = self.scaling.apply(design)
        along = scaled @ self.axes
        elsewhere = np.square(scaled - along @ self.axes.T).sum(axis=1)
        total = np.square(along) @ self.variances + elsewhere * self.variance_elsewhere
        return np.asarray(total + self.variance_at_center)


@record("ridge_fit")
class RidgeFit(LinearFit):
    alpha: float
    tuning: Tuning | None
    alphas: Vector
    path: Matrix
    statistics: dict[str, float]
    spread: RidgeSpread | None
    scale: Vector

    def check(self) -> None:
        n_terms = len(self.predictor.blueprint)
        require(len(self.scale) == n_terms, "a scale for each term")
        require(self.path.shape == (n_terms + 1, len(self.alphas)), "a path for each term")

    def for_sharing(self, n_rows: int) -> "RidgeFit":
        return replace(self, spread=None) if n_rows <= len(self.scale) else self


@record("logistic_ridge_fit")
class LogisticRidgeFit(LinearFit):
    alpha: float
    tuning: Tuning | None
    statistics: dict[str, float]
    stream: LogisticStream

    def check(self) -> None:
        n_terms, n_scores = self.predictor.coefficients.shape
        shape = n_terms + 1, max(n_scores - 1, 1)
        require(self.stream.descent.theta.shape == shape, "a descent of this model")
