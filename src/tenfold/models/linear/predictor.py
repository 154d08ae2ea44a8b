"""The predictor that every linear model ends in."""

from typing import Literal

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.scaling import Scaling
from tenfold.data.table import Table
from tenfold.solvers.losses import probabilities
from tenfold.store.records import record, require


@record("linear_predictor")
class LinearPredictor:
    """scores = design @ coefficients + intercept, in the data's own units.

    There is one score for regression or for two classes, and otherwise one for each class.
    """

    blueprint: Blueprint
    coefficients: Matrix
    intercept: Vector
    link: Literal["identity", "logit"]

    def check(self) -> None:
        require(self.coefficients.shape == (len(self.blueprint), len(self.intercept)), "a coefficient a term")
        require(np.isfinite(self.coefficients).all() and np.isfinite(self.intercept).all(), "finite values")

    def scores(self, table: Table) -> Matrix:
        return np.asarray(self.blueprint.apply(table) @ self.coefficients + self.intercept)

    def predict(self, table: Table) -> Array:
        scores = self.scores(table)
        return scores[:, 0] if self.link == "identity" else probabilities(scores)


def in_data_units(scaling: Scaling, slopes: Array, level: Array | float) -> tuple[Array, Array]:
    """Coefficients and intercepts, from slopes on scaled columns (the first axis) and the score at their centre."""
    coefficients = (slopes.T * scaling.factor).T
    return coefficients, level - np.tensordot(scaling.center, coefficients, axes=1)
