"""The logistic and multinomial likelihood, as sums over blocks of rows.

θ (directions × outputs) acts on an orthonormal basis of the design. So no step depends on the
columns' units, and the length of a step is the root of the weighted sum of its squared changes to
the scores.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tenfold.arrays import Matrix, Vector
from tenfold.numerics.orthonormal import Basis
from tenfold.runtime.parallel import cached_without_lock
from tenfold.solvers import newton
from tenfold.solvers.distributions import class_contrasts, class_loss, null_loss, prior_outputs
from tenfold.solvers.least_squares.fit import Factor
from tenfold.solvers.newton import Curvature, Loss
from tenfold.solvers.rows import Block, Rows, add_each

# Rows for each parameter in the subsample that gives a tall problem its start.
_PILOT_ROWS = 400


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The log loss of rows whose scores are [1, X − center] @ `axes` @ θ.

    A `delicate` design is made orthonormal row by row. For any other, it is enough to rotate the sums.
    """

    rows: Rows
    basis: Basis
    axes: Matrix
    contrasts: Matrix
    class_weights: Vector
    least_weight: float
    delicate: bool

    @classmethod
    def of(cls, rows: Rows, factor: Factor, n_classes: int, reference: int = 0) -> "Likelihood":
        class_weights, least = rows.total(
            lambda block: (np.bincount(block.y, block.weights, n_classes), block.weights.min()),
            lambda first, second: (first[0] + second[0], min(first[1], second[1])),
        )
        basis, contrasts = factor.basis, class_contrasts(n_classes, reference=reference)
        return cls(rows, basis, basis.root, contrasts, class_weights.astype(float), least, factor.is_delicate)

    @property
    def shape(self) -> tuple[int, int]:
        return self.axes.shape[1], self.contrasts.shape[1]

    def within(self, span: Matrix) -> "Likelihood":
        """The same rows, with θ confined to the span of some orthonormal directions."""
        narrow = 2 * span.shape[1] < len(span)  # then rotating the rows saves work
        return replace(self, axes=self.axes @ span, delicate=self.delicate or narrow)

    def null_theta(self) -> Matrix:
        """The fit with no columns."""
        if not self.basis.intercept:
            return np.zeros(self.shape)
        ones = self.basis.triangle[:, 0] @ self.basis.triangle @ self.axes
        return np.outer(ones, prior_outputs(self.class_weights, self.contrasts))

    def loss(self, block: Block) -> Loss:
        return class_loss(block.y, block.weights, self.contrasts)

    def columns(self, block: Block) -> Matrix:
        """A block's design, which `outer` completes to orthonormal columns."""
        centered = self.basis.centered(block.design)
        return centered @ self.axes if self.delicate else centered

    @cached_property
    def outer(self) -> Matrix:
        return np.eye(self.axes.shape[1]) if self.delicate else self.axes

    def slope(self, theta: Matrix) -> tuple[float, Matrix]:
        """The loss and its gradient."""
        basis, coefficients = self.basis, self.outer @ theta
        near = np.abs(basis.center) * np.sqrt(self.class_weights.sum()) < 100 * basis.lengths
        # Centring the sums in place of the rows saves a copy of each block, and costs two digits at most.
        as_given = basis.intercept and basis.kept.all() and near.all() and not self.delicate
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
            return newton.hessian(columns, curvature, np.zeros(inner), outputs)

        blocks = self.rows.total(term).reshape(outputs, inner, outputs, inner).swapaxes(1, 2)
        return (self.outer.T @ blocks @ self.outer).swapaxes(1, 2).reshape(2 * [outputs * width])


@dataclass(frozen=True, eq=False)
class Estimate:
    """A `newton.Point` of the loss plus, if there is a `penalty`, ½θᵀPθ for θ flattened output by output.

    Fits that share a pass over partitions wait for each other inside `_slope` and `hessian`, so those take no lock.
    """

    likelihood: Likelihood
    theta: Matrix
    penalty: Matrix | None = None
    # A cheap stand-in for the Hessian, to take the first step from here.
    guess: Matrix | None = None

    @cached_without_lock
    def _slope(self) -> tuple[float, Matrix]:
        return self.likelihood.slope(self.theta)

    @cached_property
    def _pull(self) -> Matrix:
        if self.penalty is None:
            return np.zeros_like(self.theta)
        return (self.penalty @ self.theta.T.ravel()).reshape(self.theta.T.shape).T

    @property
    def loss(self) -> float:
        return self._slope[0]

    @property
    def objective(self) -> float:
        return self.loss + float(np.vdot(self.theta, self._pull)) / 2

    @property
    def gradient(self) -> Matrix:
        return self._slope[1] + self._pull

    @cached_without_lock
    def hessian(self) -> Matrix:
        information = self.likelihood.information(self.theta)
        return information if self.penalty is None else information + self.penalty

    def line(self, step: Matrix) -> Callable[[float], Self]:
        return lambda length: replace(self, theta=self.theta - length * step, guess=None)

    def finished(self, step: Matrix) -> Self:
        """After a last Newton step, so short that the loss and the Hessian need no further pass."""
        last = self.line(step)(1.0)
        vars(last).update(hessian=self.hessian, _slope=(self.loss, -last._pull))
        return last

    def descend(self, tolerance: float = 1e-16, floor: float = -np.inf) -> newton.Descent[Self]:
        steps: Callable[[Self, float], Matrix] = newton.cholesky_steps(
            lambda point: point.hessian, self.guess
        )
        return newton.descend(self, steps, tolerance=tolerance, floor=floor)


def first_estimate(likelihood: Likelihood, penalty: Matrix | None = None) -> Estimate:
    """A place to start: the fit with no columns or, if the rows are many, a subsample's fit."""
    null = Estimate(likelihood, likelihood.null_theta(), penalty)
    count = _PILOT_ROWS * max(null.theta.size, 10)
    if len(likelihood.rows) < 4 * count:
        return null
    pilot, total = likelihood.rows.thinned(count), likelihood.class_weights.sum()
    # The slight penalty holds back whatever the subsample alone would separate.
    share = pilot.weights.sum() / total
    slight = 1e-4 * share * np.eye(null.theta.size)
    rough = Estimate(replace(likelihood, rows=pilot), null.theta, slight).descend(1e-3).point
    start = replace(null, theta=rough.theta, guess=rough.hessian / share)
    return start if start.loss < null_loss(likelihood.class_weights, likelihood.basis.intercept) else null


def ridge_penalty(likelihood: Likelihood, strengths: Vector) -> Matrix:
    """P for Σ strengthⱼ βⱼₖ² over terms and classes, with each term's βs centred across the classes.

    The centring makes the fit the same whichever class is the reference.
    """
    slopes = likelihood.axes[int(likelihood.basis.intercept) :]
    outputs = likelihood.shape[1]
    across = np.eye(outputs) - (outputs > 1) / (outputs + 1)
    return np.asarray(np.kron(across, slopes.T @ (strengths[:, None] * slopes)), dtype=np.float64)
