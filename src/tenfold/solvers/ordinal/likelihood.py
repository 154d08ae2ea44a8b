"""The likelihood of the proportional-odds model, as a point for Newton's method.

θ is one column: the thresholds, and then the slopes. With u and l as in `numerics.thresholds`, a row's loss is

    softplus(−u) + softplus(l) − log(1 − exp(l − u)).

That is convex. Its last part grows without limit as two thresholds meet, which keeps them in order.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.numerics.thresholds import class_limits, log_chance
from tenfold.runtime.parallel import cached_without_lock
from tenfold.solvers import newton
from tenfold.solvers.least_squares.sandwich import cluster_totals
from tenfold.solvers.rows import Block


@dataclass(frozen=True, eq=False)
class Derivatives:
    """Of each row's loss, in u and l. The curvature is [[own_u + shared, −shared], [−shared, own_l + shared]]."""

    gradient: Matrix
    own: Matrix
    shared: Vector

    @classmethod
    def of(cls, upper: Vector, lower: Vector, scores: Vector, weights: Array) -> Self:
        """`upper` and `lower` are the thresholds of each row's class."""
        above, below = special.expit(scores - upper), special.expit(lower - scores)
        push = np.exp(lower - upper) / -np.expm1(lower - upper)  # which holds the two thresholds apart
        gradient = np.column_stack([-above - push, below + push])
        own = np.column_stack([above * (1 - above), below * (1 - below)])
        return cls(weights[:, None] * gradient, weights[:, None] * own, weights * push * (1 + push))

    def take(self, rows: slice) -> "Derivatives":
        return Derivatives(self.gradient[rows], self.own[rows], self.shared[rows])

    def entry(self, first: int, second: int) -> Vector:
        return self.own[:, first] + self.shared if first == second else -self.shared

    def times(self, directions: Matrix) -> Matrix:
        return self.own * directions + self.shared[:, None] * (directions - directions[:, ::-1])


@dataclass(frozen=True, eq=False)
class OrdinalPoint(newton.PenalisedPoint):
    """The `rows` have centred columns with no intercept, and classes numbered from the lowest. Each class occurs."""

    rows: Block
    theta: Matrix
    penalty: Array | None = None

    @classmethod
    def null(cls, rows: Block, penalty: Array | None = None) -> Self:
        """The fit with no slopes, whose thresholds are the log odds of the cumulative shares."""
        totals = np.bincount(rows.y, rows.weights)
        thresholds = np.log(np.cumsum(totals)[:-1]) - np.log(np.cumsum(totals[::-1])[-2::-1])
        return cls(rows, np.append(thresholds, np.zeros(rows.design.shape[1]))[:, None], penalty)

    @property
    def n_thresholds(self) -> int:
        return len(self.theta) - int(self.rows.design.shape[1])

    @property
    def thresholds(self) -> Vector:
        return self.theta[: self.n_thresholds, 0]

    @property
    def slopes(self) -> Vector:
        return self.theta[self.n_thresholds :, 0]

    @cached_without_lock
    def scores(self) -> Vector:
        return self.rows.design @ self.slopes

    @cached_without_lock
    def limits(self) -> tuple[Vector, Vector]:
        """The upper and the lower threshold of each row's class."""
        upper, lower = class_limits(self.thresholds)
        return upper[self.rows.y], lower[self.rows.y]

    @cached_without_lock
    def loss(self) -> float:
        if not (np.diff(self.thresholds) > 0).all():  # the line search then tries a shorter step
            return np.inf
        return -float(self.rows.weights @ log_chance(*self.limits, self.scores))

    @cached_without_lock
    def derivatives(self) -> Derivatives:
        return Derivatives.of(*self.limits, self.scores, self.rows.weights)

    @cached_without_lock
    def loss_gradient(self) -> Matrix:
        gradient = self.derivatives.gradient
        of_slopes = -gradient.sum(axis=1) @ self.rows.design
        return np.append(self._by_threshold(gradient), of_slopes)[:, None]

    @cached_without_lock
    def information(self) -> Matrix:
        design, y, own = self.rows.design, self.rows.y, self.derivatives.own
        shared = np.bincount(y, self.derivatives.shared)
        # Only neighbouring thresholds share a class.
        corner = np.diag(self._by_threshold(own) + shared[:-1] + shared[1:])
        corner -= np.diag(shared[1:-1], 1) + np.diag(shared[1:-1], -1)
        of_upper, of_lower = np.hsplit(cluster_totals(design, own, y), 2)
        across = -(of_upper[:-1] + of_lower[1:])
        return np.block([[corner, across], [across.T, newton.weighted_gram(design, own.sum(axis=1))]])

    def line(self, step: Matrix) -> Callable[[float], Self]:
        return lambda length: replace(self, theta=self.theta - length * step)

    def jacobian(self, rows: slice) -> Array:
        """The derivatives of u and l in θ, as rows × 2 × parameters."""
        y: Indices = self.rows.y[rows]
        marks = np.stack([y, y - 1], axis=1)[:, :, None] == np.arange(self.n_thresholds)
        return np.concatenate([marks, -np.stack(2 * [self.rows.design[rows]], axis=1)], axis=2)

    def threshold_gradients(self) -> Matrix:
        """The gradient of each row's loss in each threshold. That in its score is minus their sum."""
        y, wide = self.rows.y, np.zeros((len(self.rows), self.n_thresholds + 2))
        np.put_along_axis(wide, np.column_stack([y + 1, y]), self.derivatives.gradient, axis=1)
        return wide[:, 1:-1]

    def _by_threshold(self, values: Matrix) -> Vector:
        """Sums of values for u and l. Threshold k is the upper one of class k, and the lower one of class k + 1."""
        y = self.rows.y
        return np.asarray(np.bincount(y, values[:, 0])[:-1] + np.bincount(y, values[:, 1])[1:])
