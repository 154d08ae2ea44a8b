"""Expectation propagation (Minka 2001), which mends Laplace's approximation to a logistic posterior.

Laplace's approximation replaces each row's log likelihood by the quadratic that touches it at the mode.
The true posterior is skewed away from 0, and wider. Here each row's quadratic is instead chosen so that
the posterior has the mean and covariance that it would have with that row's true likelihood put back.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special
from scipy.stats import qmc

from tenfold.arrays import Array, Indices, Matrix, Vector, row_blocks
from tenfold.numerics.probabilities import softplus
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers import newton
from tenfold.solvers.distributions import class_loss

# A score of less variance than this meets only the part of its row's likelihood that is quadratic.
_NARROW = 0.01
# The quadrature cannot resolve a greater change of a score's variance in one step.
_VARIANCE_CHANGE = (0.25, 4.0)


@dataclass(frozen=True)
class Sites:
    """Each row's log likelihood, for a weight of 1, as hᵀs − sᵀCs/2 in its scores s."""

    linear: Matrix
    curvature: Array

    def entry(self, first: int, second: int) -> Vector:
        return self.curvature[:, first, second]

    def times(self, directions: Matrix) -> Matrix:
        return np.asarray(np.einsum("iab,ib->ia", self.curvature, directions))

    def weighted(self, weights: Vector) -> "Sites":
        return Sites(self.linear * weights[:, None], self.curvature * weights[:, None, None])


@dataclass(frozen=True)
class ClassRows:
    """Rows of classes. Coordinates are flattened output by output."""

    design: Matrix
    y: Indices
    weights: Vector
    contrasts: Matrix

    @property
    def n_outputs(self) -> int:
        return int(self.contrasts.shape[1])

    def scores(self, coordinates: Vector) -> Matrix:
        return self.design @ coordinates.reshape(self.n_outputs, -1).T

    def tangent(self, scores: Matrix) -> Sites:
        """Laplace's sites, which match two derivatives at these scores."""
        gradient, curvature = class_loss(self.y, np.ones(len(self.y)), self.contrasts).derivatives(scores)
        units = np.eye(self.n_outputs)
        columns = [curvature.times(np.broadcast_to(unit, scores.shape)) for unit in units]
        return Sites(curvature.times(scores) - gradient, np.stack(columns, axis=2))

    def quadratic(self, sites: Sites) -> tuple[Matrix, Vector]:
        """The G and b of the log likelihood θᵀb − θᵀGθ/2 that the sites add up to."""
        sites = sites.weighted(self.weights)
        gram = newton.hessian(self.design, sites, None, self.n_outputs)
        return gram, (sites.linear.T @ self.design).ravel()

    def refined(self, sites: Sites, mean: Vector, covariance: Matrix, share: float) -> Sites:
        """The sites after this `share` of a step, from the posterior that they give."""
        scores, variances = self.scores(mean), self._score_covariances(covariance)
        new = self.tangent(scores)
        wide = np.flatnonzero(np.trace(variances, axis1=1, axis2=2) > _NARROW)
        for block in row_blocks(len(wide), _rule(self.n_outputs)[0].size, cells=1 << 17):
            checkpoint()
            rows = wide[block]
            old = Sites(sites.linear[rows], sites.curvature[rows])
            matched = self._matched(rows, old, scores[rows], variances[rows], share)
            new.linear[rows], new.curvature[rows] = matched
        return new

    def _score_covariances(self, covariance: Matrix) -> Array:
        """Rows × outputs × outputs."""
        count, width = self.n_outputs, self.design.shape[1]
        blocks, found = covariance.reshape(count, width, count, width), np.empty((len(self.y), count, count))
        for rows in row_blocks(len(self.y), width, cells=max(1 << 17, 512 * width)):
            part = self.design[rows]
            for first, second in zip(*np.tril_indices(count), strict=True):
                own = np.vecdot(part @ blocks[first, :, second], part)
                found[rows, first, second] = found[rows, second, first] = own
        return found

    def _matched(
        self, rows: Indices, old: Sites, means: Matrix, variances: Array, share: float
    ) -> tuple[Matrix, Array]:
        """New sites for some rows. The work is in z, where the scores are mean + root @ z."""
        nodes, log_masses = _rule(self.n_outputs)
        values, vectors = np.linalg.eigh(variances)
        sizes = np.sqrt(np.maximum(values, 1e-12 * values[:, -1:]))[:, None]
        root, whiten = vectors * sizes @ vectors.mT, vectors / sizes @ vectors.mT
        scores = means[:, :, None] + root @ nodes
        site = ((old.linear[:, :, None] - old.curvature @ scores / 2) * scores).sum(axis=1)
        # A row of weight w counts as w rows, of which one is put back.
        power = np.minimum(self.weights[rows], 1.0)[:, None]
        masses = special.softmax(log_masses + power * (self._log_likelihood(rows, scores) - site), axis=1)
        shift = masses @ nodes.T
        spread = (nodes * masses[:, None]) @ nodes.T - shift[:, :, None] * shift[:, None]
        values, vectors = np.linalg.eigh(spread)
        precision = vectors / np.clip(values, *_VARIANCE_CHANGE)[:, None] @ vectors.mT
        step = share / np.maximum(power, 1e-6)
        change = whiten @ (precision - np.eye(self.n_outputs)) @ whiten
        curvature = old.curvature + step[:, :, None] * change
        # The likelihood is log-concave, so only the quadrature's error could make a curvature negative.
        values, vectors = np.linalg.eigh(curvature)
        curvature = vectors * np.maximum(values, 0)[:, None] @ vectors.mT
        slope = old.linear - old.times(means) + step * (whiten @ precision @ shift[:, :, None])[:, :, 0]
        return slope + (curvature @ means[:, :, None])[:, :, 0], curvature

    def _log_likelihood(self, rows: Indices, scores: Array) -> Matrix:
        """Rows × nodes, from scores as rows × outputs × nodes."""
        if self.n_outputs == 1:
            return -softplus((1 - 2 * self.y[rows, None]) * scores[:, 0])
        full = self.contrasts @ scores
        full -= full.max(axis=1, keepdims=True)
        return np.asarray(full[np.arange(len(rows)), self.y[rows]] - np.log(np.exp(full).sum(axis=1)))


@cache
def _rule(n_outputs: int) -> tuple[Matrix, Vector]:
    """Nodes (outputs × nodes) and log weights for a standard normal, exact for its first three moments."""
    if n_outputs == 1:
        nodes = np.linspace(-6, 6, 33)
        return nodes[None], -(nodes**2) / 2
    count = 64 if n_outputs < 8 else 128 if n_outputs < 32 else 512
    half = special.ndtri(qmc.Sobol(n_outputs, seed=0).random(count)).T
    half = np.linalg.solve(np.linalg.cholesky(half @ half.T / count), half)
    return np.hstack([half, -half]), np.zeros(2 * count)
