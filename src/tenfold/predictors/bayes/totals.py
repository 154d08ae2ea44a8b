"""All that a linear model with normal noise needs from its rows, in the data's own units."""

from dataclasses import replace

import numpy as np

from tenfold.arrays import Matrix, Vector
from tenfold.data.scaling import deviation_of
from tenfold.numerics.spectrum import decompose
from tenfold.store.records import record, require


@record("bayes_totals")
class Totals:
    """The weighted mean and scatter of the columns [X, y]. Totals of batches add up.

    The scatter is rootᵀ @ root. Unlike the lasso's `Moments`, a root is no larger than a wide table, and
    keeps the digits of small residuals. The mean is `origin`, plus the `offset` that rounding
    or later batches left over.
    """

    n_rows: int
    weight: float
    log_weights: float
    origin: Vector
    offset: Vector
    root: Matrix

    def check(self) -> None:
        require(len(self.origin) == len(self.offset) == self.root.shape[1], "totals of each column")
        require(self.n_rows > 0 and self.weight > 0, "totals of some rows")

    def __add__(self, other: "Totals") -> "Totals":
        weight = self.weight + other.weight
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        between = gap * np.sqrt(self.weight * other.weight / weight)
        return Totals(
            self.n_rows + other.n_rows,
            weight,
            self.log_weights + other.log_weights,
            self.origin,
            self.offset + gap * (other.weight / weight),
            _shortened(np.vstack([self.root, other.root, between])),
        )

    @property
    def mean(self) -> Vector:
        return self.origin + self.offset

    @property
    def deviation(self) -> Vector:
        return deviation_of(self.mean, np.einsum("ij,ij->j", self.root, self.root) / self.weight)

    def rows(self, *, centred: bool) -> Matrix:
        """A few rows with the same cross-products as all, about their mean or about 0."""
        root = self.root * (self.deviation > 0)
        return root if centred else np.vstack([root, np.sqrt(self.weight) * self.mean])

    def with_sums(self, columns: list[int], others: list[int], factors: Vector) -> "Totals":
        """The totals if each of `columns` had its factor times one of `others` added."""
        origin, offset, root = self.origin.copy(), self.offset.copy(), self.root.copy()
        for values in (origin, offset, root):
            values[..., columns] += factors * values[..., others]
        before, after = (np.linalg.norm(each[:, columns], axis=0) for each in (self.root, root))
        root[:, columns] *= after > 1e-13 * before  # a column that has become constant
        return replace(self, origin=origin, offset=offset, root=root)

    def spread(self, places: list[int], width: int) -> "Totals":
        """The totals of `width` columns: these at their `places`, and zeros."""
        values = np.zeros((len(self.root) + 2, width))
        values[:, places] = np.vstack([self.origin, self.offset, self.root])
        return replace(self, origin=values[0], offset=values[1], root=values[2:])


def totals_of(design: Matrix, y: Vector, weights: Vector) -> Totals:
    rows, weight = np.column_stack([design, y]), float(weights.sum())
    origin = rows[np.argmax(weights)].copy()
    rows -= origin  # exact for a distant column, and 0 for a constant one
    offset = weights @ rows / weight
    rows -= offset
    rows *= np.sqrt(weights)[:, None]
    mean = origin + offset  # which is kept in that row's place
    return Totals(
        len(y), weight, float(np.log(weights).sum()), mean, origin - mean + offset, _shortened(rows)
    )


def _shortened(rows: Matrix) -> Matrix:
    """No more rows than columns, with the same cross-products. `rows` may be overwritten."""
    if len(rows) <= rows.shape[1]:
        return rows
    lengths = deviation_of(np.zeros(1), np.einsum("ij,ij->j", rows, rows))[:-1]
    design, y = rows[:, :-1], rows[:, -1].copy()
    design /= np.where(lengths > 0, lengths, 1.0)
    spectrum = decompose(design)
    projection = y @ spectrum.vectors
    root = np.zeros((len(projection) + 1, rows.shape[1]))
    root[:-1, :-1] = spectrum.rotate(np.diag(np.sqrt(spectrum.values))).T * lengths
    root[:, -1] = np.append(projection, np.linalg.norm(y - spectrum.vectors @ projection))
    return root
