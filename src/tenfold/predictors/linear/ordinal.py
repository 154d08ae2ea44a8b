"""The proportional-odds model: logit P(y ≤ k) = threshold_k − xᵀβ."""

from dataclasses import replace

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.data.table import Schema, Table
from tenfold.numerics.orthonormal import Basis
from tenfold.numerics.probabilities import probabilities
from tenfold.numerics.thresholds import log_chances
from tenfold.predictors.explain.shares import Contributions
from tenfold.predictors.linear.covariance import Covariance
from tenfold.predictors.linear.unpenalised import InferredFit
from tenfold.store.records import record, require


@record("ordinal_fit")
class OrdinalFit(InferredFit):
    """`predictor` gives the latent score xᵀβ, and `order` has the classes' positions, from the lowest.

    `joint` is the covariance of the `parameters`, and `covariance` is its part for the slopes.
    `proportionality` has the df, χ² and p-value of proportional odds: for all the columns, and then for each.
    A `separated` fit has a weak ridge penalty. `ranges` holds each term's interquartile range.
    """

    thresholds: Vector
    order: Indices
    joint: Covariance
    proportionality: Matrix | None
    separated: bool
    ranges: Vector
    class_weights: Vector

    def check(self) -> None:
        super().check()
        count, blueprint = len(self.thresholds), self.predictor.blueprint
        require(len(self.predictor.intercept) == 1 and self.predictor.link == "identity", "one latent score")
        require(count and np.isfinite(self.thresholds).all(), "finite thresholds")
        require((np.diff(self.thresholds) > 0).all(), "rising thresholds")
        require(np.array_equal(np.sort(self.order), np.arange(count + 1)), "each class once in their order")
        require(len(self.class_weights) == count + 1, "a weight for each class")
        require(len(self.ranges) == len(blueprint), "a range for each term")
        require(self.covariance is not None and self.joint.n_outputs == 1, "one covariance")
        require(len(self.joint.estimated) == count + len(blueprint), "a variance for each parameter")

    def check_schema(self, schema: Schema) -> None:
        super().check_schema(schema)
        shape = 1 + len(self.predictor.blueprint.source_names(schema)), 3
        require(self.proportionality is None or self.proportionality.shape == shape, "a test for each column")

    def check_classes(self, n_classes: int) -> None:
        require(n_classes == len(self.order), "each class once in their order")

    @property
    def parameters(self) -> Vector:
        """The thresholds, and then each term's slope, in the data's own units. An aliased term's is 0."""
        return np.append(self.thresholds, self.predictor.coefficients)

    def with_parameters(self, parameters: Vector, joint: Covariance | None = None) -> "OrdinalFit":
        """The same model at other parameters, and perhaps with another covariance of them."""
        thresholds, slopes = np.split(parameters, [len(self.thresholds)])
        fit = replace(
            self, thresholds=thresholds, predictor=replace(self.predictor, coefficients=slopes[:, None])
        )
        if joint is None or self.covariance is None:
            return fit
        return replace(fit, joint=joint, covariance=covariance_of_slopes(joint, self.covariance.basis))

    def log_chances(self, scores: Vector) -> Matrix:
        """From latent scores, with a column for each of the sorted classes."""
        return log_chances(self.thresholds, scores)[:, np.argsort(self.order)]

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        return np.exp(self.log_chances(self.predictor.scores(table)[:, 0]))

    def contributions(self, table: Table, typical: Matrix | None, n_jobs: int | None) -> Contributions:
        """To the latent score or, as for every model of two classes, to the log odds of the second."""
        found = super().contributions(table, typical, n_jobs)
        if len(self.order) > 2:
            return found
        sign = 1 if self.order[1] == 1 else -1
        return Contributions(sign * (found.base - self.thresholds), sign * found.parts)

    def from_own_scale(self, scores: Matrix, n_classes: int) -> Matrix:
        return np.exp(self.log_chances(scores[:, 0])) if len(self.order) > 2 else probabilities(scores)


def covariance_of_slopes(joint: Covariance, basis: Basis) -> Covariance:
    """The slopes' rows of the joint root are wide. Turning them makes them square, and the sandwich turns too."""
    turn, triangle = np.linalg.qr(joint.root[len(joint.root) - basis.rank :].T)
    spread, blind = (None if each is None else turn.T @ each for each in (joint.spread, joint.blind))
    return replace(joint, basis=basis, root=triangle.T, spread=spread, blind=blind)
