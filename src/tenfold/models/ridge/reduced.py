"""Rows that are not in memory, reduced to a square matrix with the same ridge fits."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tenfold.arrays import EPSILON, Mask, Matrix, Vector
from tenfold.data.scaling import Scaling
from tenfold.estimator.passes import block_moments
from tenfold.numerics.spectrum import Spectrum, decompose, decompose_gram
from tenfold.solvers.lasso.moments import Moments
from tenfold.solvers.least_squares.fit import stacked_triangles, triangle_of
from tenfold.solvers.rows import Block, Rows


@dataclass(frozen=True, eq=False)
class ReducedRows:
    """Scaled, centred and weighted rows of [Z, y], reduced to as few as have the same cross-products.

    `level` is the centre of y, and `drift` what is left of the means of [Z, y] after their rounded centres.
    """

    scaling: Scaling
    spectrum: Spectrum
    y: Vector
    level: float
    drift: Vector

    @classmethod
    def of_rows(cls, rows: Rows, scaled: Mask, center: bool) -> "ReducedRows":
        """By the QR factors of the blocks, which keep the digits that moments would lose."""
        moments = rows.total(block_moments)
        scaling, level = moments.standardised(scaled, center=center)[0], float(moments.mean[-1]) * center
        found = rows.total(partial(_scaled_triangle, scaling, level, center), stacked_triangles)
        triangle = np.zeros((found.shape[1], found.shape[1]))
        triangle[: len(found)] = found
        drift = triangle[0, 1:] / triangle[0, 0] if center else np.zeros(len(triangle))
        triangle = triangle[int(center) :, int(center) :]
        whole = decompose(triangle[:, :-1].copy())
        # Rounding grows with the rows behind the triangle, of which `decompose` knows nothing.
        kept = whole.values > (10 * EPSILON) ** 2 * len(rows) * whole.values.max(initial=0.0)
        axes = whole.rotate(np.eye(len(kept))[:, kept])
        spectrum = Spectrum(whole.values[kept], whole.vectors[:, kept], whole.rounding, axes)
        return cls(scaling, spectrum, triangle[:, -1], level, drift)

    @classmethod
    def of_moments(cls, moments: Moments, scaled: Mask, center: bool) -> "ReducedRows":
        """With no pass, for a fit that is only scored. Of y, it keeps only what the columns can explain."""
        scaling, products, _ = moments.standardised(scaled, center=center)
        gram, level = products[:-1, :-1] * moments.weight, float(moments.mean[-1]) * center
        square = decompose_gram(gram, 10 * EPSILON * np.trace(gram))
        y = moments.weight * products[-1, :-1] @ square.vectors / np.sqrt(square.values)
        spectrum = Spectrum(square.values, np.eye(len(y)), square.rounding, square.vectors)
        return cls(scaling, spectrum, y, level, np.zeros(len(scaled) + 1))


def _scaled_triangle(scaling: Scaling, level: float, center: bool, block: Block) -> Matrix:
    ones = np.ones((len(block), int(center)))
    columns = np.column_stack([ones, scaling.apply(block.design), block.y - level])
    return triangle_of(columns * np.sqrt(block.weights)[:, None])
