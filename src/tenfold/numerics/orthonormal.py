"""An orthonormal basis of a design, in which a fit keeps its covariance."""

from functools import cached_property

import numpy as np
from scipy import linalg

from tenfold.arrays import Mask, Matrix, Vector
from tenfold.store.records import record, require


@record("orthonormal_basis")
class Basis:
    """Q = [1, X − center] @ `root`, whose columns are orthonormal under the training weights.

    X has only the `kept` columns, and the ones are there only with an `intercept`. `root` is R⁻¹ in the
    data's units: it is upper triangular, and root @ rootᵀ is (XᵀWX)⁻¹ for the centred columns.
    `recipes` (kept × aliased) holds each aliased column's coefficients on the kept ones.
    """

    intercept: bool
    kept: Mask
    center: Vector
    root: Matrix
    recipes: Matrix

    def check(self) -> None:
        require(len(self.center) == self.kept.sum(), "a centre for each term that is kept")
        require(self.root.shape == (self.rank, self.rank), "a direction for each term that is kept")
        require(self.recipes.shape == (self.kept.sum(), (~self.kept).sum()), "a recipe for each aliased term")

    @property
    def rank(self) -> int:
        """The number of parameters, with the intercept."""
        return len(self.center) + self.intercept

    @cached_property
    def triangle(self) -> Matrix:
        """R: its columns have the lengths and angles of [1, X − center]'s."""
        return np.asarray(linalg.solve_triangular(self.root, np.eye(self.rank), trans="T").T)

    @cached_property
    def lengths(self) -> Vector:
        """√Σ w (x − center)² for each column that is kept."""
        return np.asarray(np.linalg.norm(self.triangle[:, int(self.intercept) :], axis=0))

    def centered(self, design: Matrix) -> Matrix:
        """[1, X − center]."""
        columns = np.empty((len(design), self.rank))
        columns[:, : int(self.intercept)] = 1
        kept = design if self.kept.all() else design[:, self.kept]
        np.subtract(kept, self.center, out=columns[:, int(self.intercept) :])
        return columns

    def apply(self, design: Matrix) -> Matrix:
        """Rows of Q. A training row's leverage is its weight times its squared length."""
        return self.orthonormal(self.centered(design))

    def orthonormal(self, centered: Matrix) -> Matrix:
        """Rows of Q, written over their rows of [1, X − center]."""
        if not centered.size:
            return centered
        return np.asarray(linalg.blas.dtrmm(1.0, self.root, centered.T, trans_a=True, overwrite_b=True).T)

    def uncentered(self, values: Matrix) -> Matrix:
        """From parameters of [1, X − center], along the first axis, to those of [1, X]."""
        if not self.intercept:
            return values
        return np.concatenate([values[:1] - self.center @ values[1:], values[1:]])


def squared_lengths(rows: Matrix) -> Vector:
    return np.asarray(np.vecdot(rows, rows))
