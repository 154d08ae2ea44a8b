"""The tall route: all that least squares needs from its rows is their moments.

`moments_of` is the only pass over rows. The rest is algebra, so moments may come from folds, from the
partitions of a table, or from both.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from tenfold.arrays import Indices, Mask, Matrix, Vector, row_blocks
from tenfold.data.scaling import Scaling, deviation_of, scaling_of
from tenfold.runtime.parallel import checkpoint

if TYPE_CHECKING:
    from tenfold.solvers.lasso.gram import GramProblem


@dataclass(frozen=True)
class Moments:
    """The total weight, mean and centred cross-products of the columns [X, y] in some rows.

    The mean is `origin` + `offset`, and the origin is one of the rows. A distant column so keeps its
    digits, and a constant one has a scatter of exactly 0, which subtracting from a total would not give.
    """

    weight: float
    origin: Vector
    offset: Vector
    scatter: Matrix

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together."""
        weight = self.weight + other.weight
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        scatter = np.outer(gap, gap * (self.weight * other.weight / weight))
        scatter += self.scatter
        scatter += other.scatter
        return Moments(weight, self.origin, self.offset + gap * (other.weight / weight), scatter)

    @property
    def mean(self) -> Vector:
        return self.origin + self.offset

    def standardised(self, scaled: Mask, *, center: bool) -> tuple[Scaling, Matrix, float]:
        """The scaling that these rows teach, the mean products of [Z, y] under it, and y's deviation."""
        mean, products = self.mean, self.scatter / self.weight
        deviation = deviation_of(mean, products.diagonal())
        scaling = scaling_of(mean[:-1], deviation[:-1], scaled, center=center)
        if not center:
            products += np.outer(mean, mean)
        factor = np.append(scaling.factor, 1.0)
        products *= factor
        products *= factor[:, None]
        return scaling, products, float(deviation[-1])

    def problem(self, scaled: Mask, factors: Vector, *, center: bool) -> tuple[Scaling, "GramProblem"]:
        """That scaling, and least squares on the scaled columns."""
        # It loads Numba, which other users of moments should not pay for in time or in a worker's memory.
        from tenfold.solvers.lasso.gram import GramProblem, Penalty

        scaling, products, deviation = self.standardised(scaled, center=center)
        roots = np.sqrt(products.diagonal())
        penalty = Penalty(factors, np.ones(len(factors)), roots[:-1] * roots[-1], deviation or 1.0)
        gram, target = products[:-1, :-1].copy(), products[-1, :-1].copy()
        return scaling, GramProblem(gram, target, float(self.mean[-1]) * center, penalty)

    def mean_squared_errors(self, terms: Indices, coefficients: Matrix, intercepts: Vector) -> Vector:
        """Each fit's error on these rows: the variance of its residuals, plus the square of their mean."""
        columns = np.append(terms, -1)
        residual = np.vstack([-coefficients, np.ones(len(intercepts))])
        variance = np.sum(residual * (self.scatter[columns][:, columns] @ residual), axis=0) / self.weight
        return np.asarray(np.maximum(variance, 0) + np.square(self.mean[columns] @ residual - intercepts))


def moments_of(design: Matrix, y: Vector, weights: Vector, rows: Indices | None = None) -> Moments:
    """The moments of some rows of a dense design, or of all, without a copy of it."""
    rows = np.arange(len(y)) if rows is None else rows
    heaviest = rows[np.argmax(weights[rows])]  # no further than √n deviations from the mean
    origin, width = np.append(design[heaviest], y[heaviest]), design.shape[1]
    products, sums = np.zeros((width + 1, width + 1)), np.zeros(width + 1)
    with np.errstate(over="ignore", invalid="ignore"):  # `deviation_of` reports it
        for part in row_blocks(len(rows), width, cells=max(1 << 17, 512 * width)):
            checkpoint()
            some = rows[part]
            block, roots = np.empty((len(some), width + 1)), np.sqrt(weights[some])
            np.subtract(design[some], origin[:-1], out=block[:, :-1])
            block[:, -1] = y[some] - origin[-1]
            if (roots != 1).any():
                block *= roots[:, None]
            products += block.T @ block
            sums += roots @ block
        weight = float(weights[rows].sum())
        return Moments(weight, origin, sums / weight, products - np.outer(sums, sums / weight))


def complements(parts: Sequence[Moments]) -> Iterator[Moments]:
    """For each of two or more parts, the moments of all the others."""
    after = list(accumulate(parts[:0:-1]))
    yield after.pop()
    for before in accumulate(parts[:-1]):
        yield before + after.pop() if after else before
