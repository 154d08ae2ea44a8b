"""The centre and scale of each column of a design."""

from typing import Any

import numpy as np
from scipy import sparse

from tenfold.arrays import EPSILON, Mask, Matrix, Vector, row_blocks
from tenfold.errors import InputError
from tenfold.store.records import record, require


@record("scaling")
class Scaling:
    """z = (x − center) / scale. A `constant` column has scale 1 and, if it is centred, z = 0."""

    center: Vector
    scale: Vector
    constant: Mask

    def check(self) -> None:
        require(self.center.shape == self.scale.shape == self.constant.shape, "a scale for each centre")
        require(np.isfinite(self.center).all() and (self.scale > 0).all(), "finite centres, positive scales")

    @property
    def factor(self) -> Vector:
        """1 / scale, and 0 for a centred constant column, whose differences are only rounding."""
        return np.where(self.constant & (self.center != 0), 0.0, 1 / self.scale)

    def apply(self, design: Matrix, out: Matrix | None = None) -> Matrix:
        """The scaled copy of a dense design, in row order."""
        scaled = np.empty(design.shape) if out is None else out
        factor = self.factor
        for rows in row_blocks(*design.shape):
            np.subtract(design[rows], self.center, out=scaled[rows])
            scaled[rows] *= factor
        return scaled


def learn_scaling(
    design: Any, weights: Vector, scaled: Mask | bool = True, *, center: bool = True
) -> Scaling:
    """Scale the `scaled` columns to unit variance (divisor n), and centre them all unless told not to."""
    return scaling_of(*moments(design, weights), scaled, center=center)


def scaling_of(mean: Vector, deviation: Vector, scaled: Mask | bool, *, center: bool) -> Scaling:
    """The same, from the columns' moments."""
    constant = deviation == 0
    scale = np.where(scaled & ~constant, deviation, 1.0)
    return Scaling(mean if center else np.zeros_like(mean), scale, constant)


def moments(design: Any, weights: Vector) -> tuple[Vector, Vector]:
    """Each column's weighted mean and standard deviation (divisor n), without a copy of the design.

    Sums are taken about a value near the mean, so an offset costs no digits. The deviation is
    exactly 0 for a column that is constant, or that varies only by rounding.
    """
    shares = weights / weights.sum()
    with np.errstate(over="ignore", invalid="ignore"):
        mean, variance = (_sparse_moments if sparse.issparse(design) else _dense_moments)(design, shares)
    return mean, deviation_of(mean, variance)


def deviation_of(mean: Vector, variance: Vector) -> Vector:
    """Standard deviations, with 0 for a column that varies only by rounding."""
    if not np.isfinite(variance).all():
        raise InputError("A column holds values too large to square (above about 1e150). Rescale it.")
    deviation = np.sqrt(np.maximum(variance, 0))
    return np.where(deviation <= 2 * EPSILON * np.abs(mean), 0.0, deviation)


def mean_of(values: Vector, weights: Vector) -> float:
    """A weighted mean that is exact for constant values."""
    return float(values[0] + weights @ (values - values[0]) / weights.sum())


def _dense_moments(design: Matrix, shares: Vector) -> tuple[Vector, Vector]:
    heaviest = design[np.argmax(shares)]  # no further than √n deviations from the mean
    first, second = np.zeros((2, design.shape[1]))
    for rows in row_blocks(*design.shape):
        block = design[rows] - heaviest
        first += shares[rows] @ block
        block *= block
        second += shares[rows] @ block
    return heaviest + first, second - first**2


def _sparse_moments(design: Any, shares: Vector) -> tuple[Vector, Vector]:
    cells = design.tocoo()
    width, share = design.shape[1], shares[cells.row]
    full = np.bincount(cells.col, minlength=width) == design.shape[0]
    unstored = np.where(full, 0.0, 1 - np.bincount(cells.col, share, width))
    mean = np.bincount(cells.col, share * cells.data, width)
    residual = cells.data - mean[cells.col]
    first = np.bincount(cells.col, share * residual, width) - unstored * mean
    second = np.bincount(cells.col, share * residual**2, width) + unstored * mean**2
    return mean + first, second - first**2
