"""Kernel least squares at every alpha from one set of components: of y, or of class indicators."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.scaling import mean_of
from tenfold.data.table import Table
from tenfold.estimator.tuning import Curve, curve_from_rows, tuning_metric
from tenfold.kernels import Kernel
from tenfold.models.kernel.components import Components, Rows, find_components
from tenfold.numerics.spectrum import leave_one_out
from tenfold.predictors.kernel.spread import Spread, explained_axes
from tenfold.resampling.losses import ROW_LOSSES


def targets_of(sample: Sample) -> Matrix:
    """y or the classes' indicators, as targets × rows."""
    return sample.y[None] if sample.classes is None else np.eye(sample.n_classes)[:, sample.y]


@dataclass(frozen=True)
class Squares:
    """`targets` (targets × rows) are less their `levels`, and multiplied by the roots of the weights."""

    rows: Rows
    components: Components
    targets: Matrix
    levels: Vector

    @classmethod
    def of(cls, rows: Rows, kernel: Kernel) -> "Squares":
        sample, raw = rows.sample, targets_of(rows.sample)
        levels = np.array([mean_of(target, sample.weights) * rows.intercept for target in raw])
        targets = raw - levels[:, None]
        targets -= (targets @ rows.shares)[:, None]  # a distant level is rounded
        return cls(rows, find_components(rows, kernel), targets * np.sqrt(sample.weights), levels)

    def dual(self, alphas: Vector, target: int = 0) -> tuple[Matrix, Vector]:
        """The coefficients c = (K + α/w)⁻¹(y − b) as centres × alphas, and the intercepts b."""
        spectrum, y = self.components.spectrum, self.targets[target]
        coefficients = spectrum.coefficients(y, alphas)
        if self.rows.landmarks is None and len(spectrum.values) + self.rows.intercept < len(y):
            # The formula gives the part of y that K cannot reach the coefficients y / α, which cancel in
            # every prediction. For a tiny α they would leave their rounding behind, so they are left out.
            outside = (y - spectrum.vectors @ (y @ spectrum.vectors)) * np.sqrt(self.rows.sample.weights)
            safe = alphas > 1e8 * self.components.noise
            coefficients[:, safe] += outside[:, None] / alphas[safe]
        if self.rows.landmarks is None:
            coefficients -= np.outer(self.rows.shares, coefficients.sum(axis=0))  # Σc = 0 but for rounding
        return coefficients, self.levels[target] - self.components.mean @ coefficients

    def path(self, alphas: Vector, table: Table) -> Array:
        """Predictions as alphas × rows or, for indicators, alphas × rows × classes."""
        coefficients, intercepts = zip(*(self.dual(alphas, k) for k in range(len(self.levels))), strict=True)
        scores = self.components.basis.combine(self.rows.space.points(table), np.hstack(coefficients))
        scores = (scores + np.hstack(intercepts)).reshape(len(table), -1, len(alphas)).transpose(2, 0, 1)
        return np.asarray(scores[..., 0] if self.rows.sample.classes is None else scores)

    def leave_one_out_curve(self, alphas: Vector) -> Curve:
        sample = self.rows.sample

        def blocks() -> Iterator[tuple[Matrix, Vector]]:
            loss = ROW_LOSSES[tuning_metric(sample)]
            for block, residuals, _ in self._left_out(alphas):
                residuals /= np.sqrt(sample.weights[block])
                if sample.classes is None:
                    yield loss(residuals[0], np.zeros(1)), sample.weights[block]
                else:
                    fitted = np.eye(sample.n_classes)[sample.y[block]] - np.moveaxis(residuals, 0, -1)
                    yield loss(sample.y[block], fitted), sample.weights[block]

        return curve_from_rows(blocks(), "exact leave-one-out")

    def _left_out(self, alphas: Vector) -> Iterator[tuple[slice, Array, Matrix]]:
        return leave_one_out(self.components.spectrum, self.targets, alphas, self.rows.shares)

    def noise(self, alpha: float) -> tuple[float, float]:
        """The leave-one-out mean squared error, and σ: a leave-one-out residual has variance σ² / (1 − h)."""
        press = noise = 0.0
        for _, residuals, slack in self._left_out(np.array([alpha])):
            press += float(np.square(residuals).sum())
            noise += float((np.square(residuals) * slack).sum())
        weights = self.rows.sample.weights
        return press / float(weights.sum()), float(np.sqrt(max(noise, 0) / len(weights)))

    def statistics(self, alpha: float) -> dict[str, float]:
        spectrum, y, alphas = self.components.spectrum, self.targets[0], np.array([alpha])
        slopes = np.sqrt(spectrum.values) * (y @ spectrum.vectors) / (spectrum.values + alpha)
        rss, tss = float(spectrum.residual_sums(y, alphas)[0]), float(y @ y)
        return {
            "alpha": alpha,
            "df": float(spectrum.degrees_of_freedom(alphas)[0]),
            "rkhs_norm": float(np.linalg.norm(slopes)),
            "rss": rss,
            "r2": 1 - rss / tss if tss else np.nan,
            **dict(zip(("loo_mse", "sigma"), self.noise(alpha), strict=True)),
        }


def spread_of(squares: Squares, alpha: float) -> Spread:
    rows, components = squares.rows, squares.components
    basis, weights = components.basis, rows.sample.weights
    start = (basis, alpha, rows.intercept / float(weights.sum()), components.mean, components.origin)
    if rows.landmarks is None and not basis.takes_gram:
        return Spread(*start, weights.copy(), None)
    return Spread(*start, None, explained_axes(components.spectrum, alpha))
