"""Ridge regression on partitions: one triangle for the fit, and each fold's moments for its curve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tenfold.arrays import Array, Mask, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.partitions import Partitioned
from tenfold.estimator.tuning import Curve, curve_from_folds, curve_from_sums, row_sums
from tenfold.models.linear.partitioned import Fold, PartitionRows, Reduced, View, block_moments
from tenfold.models.ridge.problem import RidgeProblem
from tenfold.numerics.spectrum import leave_one_out
from tenfold.predictors.linear.predictor import in_data_units
from tenfold.solvers.rows import Block, Rows, add_each


@dataclass(frozen=True)
class PartitionedRidge(RidgeProblem):
    """The spectrum and y are those of the reduced rows. Only leaving rows out needs the real ones again."""

    rows: Rows
    reduced: Reduced

    @classmethod
    def of(cls, sample: Partitioned, blueprint: Blueprint, scaled: Mask, center: bool) -> "PartitionedRidge":
        rows = PartitionRows(sample, View(blueprint))
        reduced = Reduced.of_rows(rows, rows.total(block_moments), scaled, center)
        parts = reduced.scaling, reduced.spectrum, reduced.y, reduced.level
        return cls(sample, blueprint, *parts, np.array([float(center)]), rows, reduced)

    def leave_one_out_curve(self, alphas: Vector) -> Curve:
        return curve_from_sums(self._left_out(alphas)[0], "exact leave-one-out")

    def left_out_sums(self, alpha: float) -> tuple[float, float]:
        sums, noise = self._left_out(np.array([alpha]))
        return float(sums[0][0]), float(noise[0])

    def _left_out(self, alphas: Vector) -> tuple[Sequence[Array], Array]:
        share = float(self.intercept_leverage[0] / self.sample.weights.sum())
        *sums, noise = self.rows.total(partial(_left_out_terms, self.reduced, share, alphas), add_each)
        return sums, noise


def _left_out_terms(reduced: Reduced, share: float, alphas: Vector, block: Block) -> tuple[Array, ...]:
    """A block's `row_sums` of squared leave-one-out residuals r, and its Σ w r² (1 − h), at each alpha."""
    spectrum, weights, roots = reduced.spectrum, block.weights, np.sqrt(block.weights)
    scaled = (reduced.scaling.apply(block.design) - reduced.drift[:-1]) * roots[:, None]
    y = (block.y - reduced.level - reduced.drift[-1]) * roots
    own = replace(spectrum, vectors=scaled @ spectrum.rotate(np.diag(spectrum.values**-0.5)))
    parts = list(leave_one_out(own, y, alphas, share * weights, reduced.y @ spectrum.vectors))
    squares, slack = np.hstack([np.square(part[1]) for part in parts]), np.hstack([part[2] for part in parts])
    return *row_sums(squares / weights, weights), (squares * slack).sum(axis=1)


def ridge_fold_curve(folds: Sequence[tuple[Fold, Reduced]], alphas: Vector) -> Curve:
    """The cross-validated error at any alphas, with no pass over the rows."""
    errors = []
    for fold, train in folds:
        slopes = train.spectrum.coefficients(train.y, alphas)
        coefficients, intercepts = in_data_units(train.scaling, slopes, train.level)
        errors.append(fold.test.mean_squared_errors(np.arange(len(slopes)), coefficients, intercepts))
    return curve_from_folds(np.array(errors), np.array([fold.test.weight for fold, _ in folds]))
