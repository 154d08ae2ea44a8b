"""Least squares, logistic regression and their relatives, with their covariance."""

from dataclasses import dataclass
from typing import Literal

from tenfold.arrays import Vector
from tenfold.data.families import ResponseFamily
from tenfold.predictors.linear.covariance import Covariance
from tenfold.predictors.linear.predictor import LinearFit
from tenfold.store.records import record, require

Penalty = Literal["firth", "ridge"]


@dataclass(frozen=True, eq=False)
class InferredFit(LinearFit):
    """The start of both records. A fit with more terms than rows has no `covariance`."""

    covariance: Covariance | None
    statistics: dict[str, float]

    def check(self) -> None:
        if self.covariance is not None:
            basis, outputs = self.covariance.basis, max(1, len(self.predictor.intercept) - 1)
            require(len(basis.kept) == len(self.predictor.blueprint), "a variance a term")
            require(not basis.rank or self.covariance.n_outputs == outputs, "a variance a class")


@record("least_squares_fit")
class LeastSquaresFit(InferredFit):
    """`level` is the fitted value at the centre of the basis. `target` is Σ w, Σ wy and Σ wy²."""

    level: float
    target: Vector


@record("logistic_fit")
class LogisticFit(InferredFit):
    """`reference` is a position among the classes, and `ranges` holds each term's interquartile range.

    A penalised fit divides the rows' weights by `unit_weight`.
    """

    reference: int
    penalty: Penalty | None
    ranges: Vector
    class_weights: Vector
    unit_weight: float = 1.0

    def check(self) -> None:
        super().check()
        scores = len(self.predictor.intercept)
        require(0 <= self.reference < scores, "a reference class")
        require(len(self.class_weights) == max(scores, 2), "a reference class")
        require(len(self.ranges) == len(self.predictor.blueprint), "a range for each term")
        require(self.unit_weight > 0, "a positive weight")


@record("generalized_fit")
class GeneralizedFit(InferredFit):
    """A `separated` fit has Firth's penalty. `target` is Σ w, Σ wy, Σ wy² and Σ w log(exposure)."""

    family: ResponseFamily
    separated: bool
    target: Vector
