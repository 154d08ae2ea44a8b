"""The likelihood of a generalised linear model, as sums over blocks of rows.

θ (directions × outputs) acts on an orthonormal basis of the design. So no step depends on the
columns' units, and the length of a step is the root of the weighted sum of its squared changes to
the scores.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.numerics.orthonormal import Basis
from tenfold.runtime.parallel import cached_without_lock
from tenfold.solvers import distributions, newton
from tenfold.solvers.distributions import Bernoulli, Distribution, Multinomial
from tenfold.solvers.least_squares.fit import Factor
from tenfold.solvers.newton import Curvature, Loss
from tenfold.solvers.rows import Block, Rows, add_each

# Rows for each parameter in the subsample that gives a tall problem its start.
_PILOT_ROWS = 400


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A distribution's loss on rows whose scores are [1, X − center] @ `axes` @ θ.

    `target` is the distribution or, for classes, their contrasts. `totals` are the distribution's over all
    the rows: for classes, the weight of each. A `ill_conditioned` design is one so near to collinear that it is made
    orthonormal row by row. For any other, it is enough to rotate the sums.
    """

    rows: Rows
    basis: Basis
    axes: Matrix
    target: Distribution | Matrix
    totals: Vector
    least_weight: float
    ill_conditioned: bool
    typical_offset: float = 0.0

    @classmethod
    def of(cls, rows: Rows, factor: Factor, distribution: Distribution) -> "Likelihood":
        totals, least = rows.total(
            lambda block: (distribution.totals(block.y, block.weights), block.weights.min()),
            lambda first, second: (first[0] + second[0], min(first[1], second[1])),
        )
        basis = factor.basis
        return cls(
            rows,
            basis,
            basis.root,
            distribution,
            totals,
            least,
            factor.is_ill_conditioned,
            _typical_offset(rows),
        )

    @property
    def distribution(self) -> Distribution:
        if isinstance(self.target, Distribution):
            return self.target
        return distributions.class_distribution(self.target)

    @property
    def _has_classes(self) -> bool:
        """If so, the `totals` give some sums that would otherwise take a pass over the rows."""
        return isinstance(self.distribution, Bernoulli | Multinomial)

    @cached_without_lock
    def weight(self) -> float:
        """The sum of the rows' weights."""
        return float(
            self.totals.sum() if self._has_classes else self.rows.total(lambda block: block.weights.sum())
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.axes.shape[1], self.distribution.n_outputs

    def within(self, span: Matrix) -> "Likelihood":
        """The same rows, with θ confined to the span of some orthonormal directions."""
        narrow = 2 * span.shape[1] < len(span)  # then rotating the rows saves work
        return replace(self, axes=self.axes @ span, ill_conditioned=self.ill_conditioned or narrow)

    def null_theta(self) -> Matrix:
        """The fit with no columns. With an offset it is exact only for Poisson's."""
        if not self.basis.intercept:
            return np.zeros(self.shape)
        ones = self.basis.triangle[:, 0] @ self.basis.triangle @ self.axes
        return np.outer(ones, self.distribution.link(self.totals / self.weight) - self.typical_offset)

    def null_loss(self) -> float:
        """The loss at `null_theta`."""
        if self._has_classes:
            return distributions.null_loss(self.totals, self.basis.intercept)
        return self.slope(self.null_theta())[0]

    def loss(self, block: Block) -> Loss:
        return self.distribution.on(
            block.y, block.weights, None if block.offset is None else block.offset[:, None]
        )

    def columns(self, block: Block) -> Matrix:
        """A block's design, which `outer` completes to orthonormal columns."""
        centered = self.basis.centered(block.design)
        return centered @ self.axes if self.ill_conditioned else centered

    @cached_property
    def outer(self) -> Matrix:
        return np.eye(self.axes.shape[1]) if self.ill_conditioned else self.axes

    def slope(self, theta: Matrix) -> tuple[float, Matrix]:
        """The loss and its gradient."""
        basis, coefficients = self.basis, self.outer @ theta
        near = np.abs(basis.center) * np.sqrt(self.weight) < 100 * basis.lengths
        # Centring the sums in place of the rows saves a copy of each block, and costs two digits at most.
        as_given = basis.intercept and basis.kept.all() and near.all() and not self.ill_conditioned
        raw = basis.uncentered(coefficients) if as_given else coefficients

        def term(block: Block) -> tuple[float, Matrix]:
            columns, loss = block.design if as_given else self.columns(block), self.loss(block)
            scores = columns @ raw[1:] + raw[0] if as_given else columns @ raw
            errors = loss.derivatives(scores)[0]
            sums = errors.T @ columns
            if as_given:
                total = errors.sum(axis=0)[:, None]
                sums = np.concatenate([total, sums - total * basis.center], axis=1)
            return loss.value(scores), sums

        value, gradient = self.rows.total(term, add_each)
        return value, (gradient @ self.outer).T

    def information(self, theta: Matrix, bend: Callable[[Block, Matrix], Curvature] | None = None) -> Matrix:
        """The Hessian, output by output. `bend` replaces the curvature that a block has at its scores."""
        coefficients, (width, outputs) = self.outer @ theta, self.shape
        inner = len(self.outer)

        def term(block: Block) -> Matrix:
            columns = self.columns(block)
            scores = columns @ coefficients
            curvature = self.loss(block).derivatives(scores)[1] if bend is None else bend(block, scores)
            return newton.hessian(columns, curvature, None, outputs)

        blocks = self.rows.total(term).reshape(outputs, inner, outputs, inner).swapaxes(1, 2)
        return (self.outer.T @ blocks @ self.outer).swapaxes(1, 2).reshape(2 * [outputs * width])


def _typical_offset(rows: Rows) -> float:
    """The logarithm of the mean exposure. Only rows in memory have one."""
    if not isinstance(rows, Block) or rows.offset is None:
        return 0.0
    return float(np.log(np.average(np.exp(rows.offset), weights=rows.weights)))


@dataclass(frozen=True, eq=False)
class Estimate(newton.PenalisedPoint):
    """A point of a likelihood, whose sums each take a pass over the rows.

    Fits that share a pass over partitions wait for each other inside it, so the cached sums take no lock.
    """

    likelihood: Likelihood
    theta: Matrix
    penalty: Array | None = None
    guess: Matrix | None = None

    @cached_without_lock
    def _slope(self) -> tuple[float, Matrix]:
        return self.likelihood.slope(self.theta)

    @cached_without_lock
    def loss(self) -> float:
        return self._slope[0]

    @cached_without_lock
    def loss_gradient(self) -> Matrix:
        return self._slope[1]

    @cached_without_lock
    def information(self) -> Matrix:
        return self.likelihood.information(self.theta)

    def line(self, step: Matrix) -> Callable[[float], Self]:
        return lambda length: replace(self, theta=self.theta - length * step, guess=None)

    def finished(self, step: Matrix) -> Self:
        """After a last Newton step, so short that the loss and the Hessian need no further pass."""
        last = self.line(step)(1.0)
        vars(last).update(information=self.information, _slope=(self.loss, -self.penalty_times(last.theta)))
        return last


def first_estimate(likelihood: Likelihood, penalty: Matrix | None = None) -> Estimate:
    """A place to start: the fit with no columns or, if the rows are many, a subsample's fit."""
    null = Estimate(likelihood, likelihood.null_theta(), penalty)
    count = _PILOT_ROWS * max(null.theta.size, 10)
    if len(likelihood.rows) < 4 * count:
        return null
    pilot = likelihood.rows.thinned(count)
    # The slight penalty holds back whatever the subsample alone would separate.
    share = pilot.weights.sum() / likelihood.weight
    slight = 1e-4 * share * np.eye(null.theta.size)
    rough = Estimate(replace(likelihood, rows=pilot), null.theta, slight).descend(1e-3).point
    start = replace(null, theta=rough.theta, guess=rough.hessian / share)
    return start if start.loss < likelihood.null_loss() else null
