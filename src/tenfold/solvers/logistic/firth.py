"""Firth's logistic regression: minimise the log loss − ½ log det I(θ), with I the Fisher information.

The estimates are finite even when the classes are separated.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, optimize, special

from tenfold.arrays import Matrix, Vector
from tenfold.solvers import newton
from tenfold.solvers.likelihood import Likelihood
from tenfold.solvers.rows import Block, add_each

_REMEMBERED_STEPS = 20


@dataclass(frozen=True, eq=False)
class FirthEstimate:
    """A `newton.Point` of the penalised loss, for two classes."""

    likelihood: Likelihood
    theta: Matrix

    @cached_property
    def hessian(self) -> Matrix:
        """The Fisher information: the Hessian of the loss alone."""
        return self.likelihood.information(self.theta)

    @cached_property
    def factor(self) -> Matrix:
        return newton.cholesky(self.hessian)

    @cached_property
    def _slope(self) -> tuple[float, Matrix]:
        """The loss, and the gradient Σ x (w (p − y) + h (p − ½)), in which h is the row's leverage."""
        likelihood = self.likelihood
        coefficients = likelihood.outer @ self.theta
        root = linalg.solve_triangular(self.factor, likelihood.outer.T, lower=True, check_finite=False).T

        def term(block: Block) -> tuple[float, Matrix]:
            columns, loss = likelihood.columns(block), likelihood.loss(block)
            scores, unit = columns @ coefficients, columns @ root
            gradient, curvature = loss.derivatives(scores)
            leverage = curvature.entry(0, 0) * np.einsum("ij,ij->i", unit, unit)
            adjusted = gradient + leverage[:, None] * (special.expit(scores) - 0.5)
            return loss.value(scores), columns.T @ adjusted

        value, gradient = likelihood.rows.total(term, add_each)
        return value, likelihood.outer.T @ gradient

    @property
    def loss(self) -> float:
        return self._slope[0]

    @property
    def objective(self) -> float:
        return self.loss - float(np.log(np.diag(self.factor)).sum())

    @property
    def gradient(self) -> Matrix:
        return self._slope[1]

    def line(self, step: Matrix) -> Callable[[float], Self]:
        return lambda length: replace(self, theta=self.theta - length * step)


def fit_firth(likelihood: Likelihood, span: Matrix | None = None) -> newton.Descent[FirthEstimate]:
    """The penalised fit. With `span`, θ is confined to those directions but keeps the full penalty.

    The penalty's own Hessian needs every pair of rows, and steps that ignore it converge slowly just
    where the data are separated. So the information is corrected from recent steps, as in L-BFGS.
    """
    free = np.eye(likelihood.shape[0]) if span is None else span
    trail: list[tuple[Vector, Vector]] = []

    def direction(point: FirthEstimate, _: float) -> Matrix:
        trail.append((point.theta[:, 0] @ free, point.gradient[:, 0] @ free))
        del trail[: -_REMEMBERED_STEPS - 1]
        factor = point.factor if span is None else newton.cholesky(span.T @ point.hessian @ span)
        places, gradients = (np.array(each) for each in zip(*trail, strict=True))
        # In these coordinates the information is the identity, which is where L-BFGS starts from.
        gradients = linalg.solve_triangular(factor, gradients.T, lower=True).T
        moves, changes = np.diff(places @ factor, axis=0), np.diff(gradients, axis=0)
        convex = np.einsum("ij,ij->i", moves, changes) > 0
        step = optimize.LbfgsInvHessProduct(moves[convex], changes[convex]) @ gradients[-1]
        return np.asarray(free @ linalg.solve_triangular(factor, step, lower=True, trans="T"))[:, None]

    start = FirthEstimate(likelihood, free @ (free.T @ likelihood.null_theta()))
    scale = likelihood.weight + len(free)
    return newton.descend(start, direction, tolerance=1e-19, max_iter=500, scale=scale)
