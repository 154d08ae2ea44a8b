"""The predictor that every kernel model ends in: f(x) = b + Σ cᵢ k(x, xᵢ)."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector, row_blocks
from tenfold.data.blueprint import Blueprint
from tenfold.data.scaling import Scaling
from tenfold.data.table import Schema, Table
from tenfold.kernels import Kernel
from tenfold.kernels._columns import Columns
from tenfold.kernels._given import GramRows
from tenfold.numerics.probabilities import probabilities
from tenfold.store.records import record, require


@record("kernel_space")
class Space:
    """How a table's rows become the points that a kernel sees: encoded, scaled, and held within ±`clip`.

    With a `stretch`, they are squashed smoothly into that range, and each term is then multiplied by its own.
    """

    schema: Schema
    blueprint: Blueprint
    scaling: Scaling
    clip: float | None
    stretch: Vector | None = None

    def check(self) -> None:
        self.blueprint.check_schema(self.schema)
        require(len(self.scaling.scale) == len(self.blueprint), "a scale for each term")
        require(self.clip is None or self.clip > 0, "a positive clip")
        if self.stretch is not None:
            require(self.clip and len(self.stretch) == len(self.blueprint), "a stretch for each term")
            require(((self.stretch > 0) & (self.stretch < np.inf)).all(), "a positive stretch")

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.schema, self.blueprint.sources, self.scaling)

    def points(self, table: Table) -> Matrix:
        points = self.scaling.apply(self.blueprint.apply(table))
        if self.clip is None:
            return points
        if self.stretch is None:
            return np.clip(points, -self.clip, self.clip, out=points)
        np.clip(points, -1e100, 1e100, out=points)  # so that they can be squared
        for rows in row_blocks(*points.shape):
            points[rows] *= self.stretch / np.sqrt(1 + np.square(points[rows] / self.clip))
        return points


@record("kernel_basis")
class Basis:
    """The functions k(·, xᵢ), for the training `rows` whose points are the `centres` xᵢ.

    If X is a Gram matrix, a centre is just its row's position. Learnt centres have no `rows`.
    """

    space: Space
    kernel: Kernel
    centres: Matrix
    rows: Indices

    def __len__(self) -> int:
        return len(self.centres)

    def check(self) -> None:
        width = len(self.space.blueprint)
        require(self.centres.shape[1] == (1 if self.takes_gram else width), "centres as wide as the design")
        require(len(self.rows) in (0, len(self)), "a row for each centre")
        require(len(self) and np.isfinite(self.centres).all(), "finite centres")
        if self.takes_gram:
            require(((self.centres >= 0) & (self.centres < width)).all(), "centres in range")

    @property
    def takes_gram(self) -> bool:
        return isinstance(self.kernel, GramRows)

    def take(self, chosen: Indices) -> "Basis":
        rows = self.rows[chosen] if len(self.rows) else self.rows
        return Basis(self.space, self.kernel, self.centres[chosen], rows)

    def blocks(self, points: Matrix) -> Iterator[tuple[slice, Matrix]]:
        return self.kernel.blocks_of(points, self.centres, self.space.columns)

    def matrix(self, points: Matrix) -> Matrix:
        return self.kernel.gram_of(points, self.centres, self.space.columns)

    def combine(self, points: Matrix, coefficients: Matrix) -> Matrix:
        """`matrix(points) @ coefficients`, without ever holding the matrix."""
        sums = np.empty((len(points), coefficients.shape[1]))
        for rows, block in self.blocks(points):
            sums[rows] = block @ coefficients
        return sums


@record("kernel_predictor")
class KernelPredictor:
    """There is one score for regression or for two classes, and otherwise one for each class."""

    basis: Basis
    coefficients: Matrix
    intercept: Vector
    link: Literal["identity", "logit"]

    def check(self) -> None:
        require(self.coefficients.shape == (len(self.basis), len(self.intercept)), "a coefficient a centre")
        require(np.isfinite(self.coefficients).all() and np.isfinite(self.intercept).all(), "finite values")

    def scores(self, table: Table) -> Matrix:
        return self.basis.combine(self.basis.space.points(table), self.coefficients) + self.intercept

    def predict(self, table: Table) -> Array:
        scores = self.scores(table)
        return scores[:, 0] if self.link == "identity" else probabilities(scores)
