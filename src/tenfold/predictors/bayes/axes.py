"""The coordinates that a posterior is kept in.

The prior makes some whitened slopes θ independent and N(0, τ²). The rows speak only of θ's coordinates
along their principal axes, and of the level, which is the score at the design's centre. Elsewhere the
posterior is the prior, so a wide table needs no matrix of terms × terms.
"""

from typing import NamedTuple

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.store.records import record, require


class Loadings(NamedTuple):
    """Quantities that equal offset + along @ coordinates + √elsewhere × an independent N(0, τ²)."""

    offset: Vector
    along: Matrix
    elsewhere: Vector

    def take(self, rows: slice) -> "Loadings":
        return Loadings(self.offset[rows], self.along[rows], self.elsewhere[rows])


@record("bayes_prior")
class Prior:
    """The slopes, in the data's own units, are mean + root @ θ. A vector stands for a diagonal `root`."""

    mean: Vector
    root: Vector | Matrix

    def check(self) -> None:
        require(set(self.root.shape) == {len(self.mean)}, "a prior for each term")

    def whiten(self, rows: Matrix) -> Matrix:
        """Rows of a design, as multipliers of θ."""
        return rows * self.root if self.root.ndim == 1 else rows @ self.root

    def color(self, theta: Matrix) -> Matrix:
        """root @ θ."""
        return self.root[:, None] * theta if self.root.ndim == 1 else self.root @ theta


@record("bayes_axes")
class Axes:
    """The coordinates are θ along each of the orthonormal `directions` and then, with an intercept, the level."""

    prior: Prior
    center: Vector
    directions: Matrix
    intercept: bool

    def check(self) -> None:
        require(len(self.prior.mean) == len(self.center) == len(self.directions), "axes of the terms")

    def __len__(self) -> int:
        return int(self.directions.shape[1] + self.intercept)

    @property
    def _complete(self) -> bool:
        return bool(self.directions.shape[0] == self.directions.shape[1])

    def of_rows(self, design: Matrix) -> Loadings:
        """The score of each row."""
        centred = design - self.center
        whitened = self.prior.whiten(centred)
        along = whitened @ self.directions
        elsewhere = np.zeros(len(design)) if self._complete else _squares(self._outside(whitened))
        level = np.ones((len(design), int(self.intercept)))
        return Loadings(centred @ self.prior.mean, np.hstack([along, level]), elsewhere)

    def of_terms(self) -> Loadings:
        """The intercept, if there is one, and each slope."""
        along, root = self.prior.color(self.directions), self.prior.root
        lengths = _squares(root.reshape(len(root), -1))
        elsewhere = lengths - _squares(along)
        # Where nearly all cancels, a vague prior would magnify the rounding.
        close = np.flatnonzero(elsewhere < 1e-6 * lengths)
        picks = (close[:, None] == np.arange(len(root))).astype(np.float64)
        elsewhere[close] = 0 if self._complete else _squares(self._outside(self.prior.whiten(picks)))
        if not self.intercept:
            return Loadings(self.prior.mean, along, elsewhere)
        slopes = (self.prior.mean, np.pad(along, [(0, 0), (0, 1)]), elsewhere)
        origin = self.of_rows(np.zeros((1, len(root))))
        return Loadings(*(np.concatenate(pair) for pair in zip(origin, slopes, strict=True)))

    def coefficients(self, coordinates: Matrix, noise: Matrix | None = None) -> Matrix:
        """Terms × columns, from coordinates × columns. Off the axes, θ is that of `noise`, or else 0."""
        rank = self.directions.shape[1]
        theta = self.directions @ coordinates[:rank]
        if noise is not None and not self._complete:
            theta += self._outside(noise.T).T
        return self._with_intercept(self.prior.mean[:, None] + self.prior.color(theta), coordinates[rank:])

    def covariance_elsewhere(self) -> Matrix:
        """What the directions off the axes add to the coefficients' covariance, at τ = 1."""
        width = len(self.center)
        outside = np.zeros((width, 1)) if self._complete else self._outside(np.eye(width))
        root = self._with_intercept(self.prior.color(outside), np.zeros((1, 1)))
        return root @ root.T

    def _with_intercept(self, slopes: Matrix, level: Matrix) -> Matrix:
        return np.vstack([level - self.center @ slopes, slopes]) if self.intercept else slopes

    def _outside(self, rows: Matrix) -> Matrix:
        return rows - rows @ self.directions @ self.directions.T


def _squares(rows: Array) -> Vector:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))
