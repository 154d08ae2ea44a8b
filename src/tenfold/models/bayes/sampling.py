"""Draws from a logistic posterior: its energy for Hamiltonian Monte Carlo, with known or unknown scales."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from tenfold.arrays import Array, Matrix, Vector
from tenfold.models.bayes.batches import FLAT
from tenfold.models.bayes.hierarchy import Conditional, half_t
from tenfold.models.bayes.propagation import ClassRows
from tenfold.solvers import hamiltonian, newton
from tenfold.solvers.distributions import class_loss

CHAINS = 4


class _LogLoss:
    """The loss at each chain's point. The chains are stacked as further rows, so one call gives every gradient."""

    def __init__(self, rows: ClassRows) -> None:
        self.design, self.n_outputs = rows.design, rows.n_outputs
        self.loss = class_loss(rows.y, rows.weights, rows.contrasts)
        self.stacked = class_loss(np.tile(rows.y, CHAINS), np.tile(rows.weights, CHAINS), rows.contrasts)

    def _scores(self, points: Matrix) -> Array:
        flat = points.reshape(-1, self.design.shape[1]) @ self.design.T
        return flat.reshape(CHAINS, self.n_outputs, -1).transpose(0, 2, 1)

    def value(self, points: Matrix) -> Vector:
        return np.array([self.loss.value(each) for each in self._scores(points)])

    def gradient(self, points: Matrix) -> Matrix:
        pulls = self.stacked.derivatives(self._scores(points).reshape(-1, self.n_outputs))[0]
        pulls = pulls.reshape(CHAINS, -1, self.n_outputs).transpose(0, 2, 1).reshape(-1, len(self.design))
        return np.asarray((pulls @ self.design).reshape(points.shape))


@dataclass(frozen=True)
class _UnknownScales:
    """The joint posterior of θ and each log τ². A point holds η and then the logs.

    θ given τ narrows as τ falls, a funnel that no one step size can follow. So θ = s²b + sη, where
    s² = 1 / (λ + 1/τ²) and s²b are about its variance and mean at that τ. η then has much the same shape at any τ.
    """

    loss: _LogLoss
    member: Matrix
    typical: Vector
    information: Vector
    moments: Vector

    def parts(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """θ, the logs, each coordinate's prior precision, and s."""
        eta, logs = np.split(points, [len(self.member)], axis=-1)
        precision = np.exp(-logs) @ self.member.T
        spread = (self.information + precision) ** -0.5
        return spread**2 * self.moments + spread * eta, logs, precision, spread

    def energy(self, points: Matrix) -> Vector:
        theta, logs, precision, spread = self.parts(points)
        of_scales = logs * self.member.sum(axis=0) + half_t(logs - 2 * np.log(self.typical))[0]
        of_theta = precision * theta**2 - 2 * np.log(spread)
        return np.asarray(self.loss.value(theta) + (of_scales.sum(axis=1) + of_theta.sum(axis=1)) / 2)

    def gradient(self, points: Matrix) -> Matrix:
        theta, logs, precision, spread = self.parts(points)
        pull = self.loss.gradient(theta) + precision * theta
        widening = precision * spread**2 / 2  # the derivative of log s
        each = widening * (pull * (theta + spread**2 * self.moments) - 1) + (1 - precision * theta**2) / 2
        return np.hstack([pull * spread, each @ self.member + half_t(logs - 2 * np.log(self.typical))[1] / 2])


def run_chains(
    rows: ClassRows, start: Conditional, length: int, rng: np.random.Generator, *, known_scales: bool
) -> hamiltonian.Chains:
    """Draws of the coordinates, from near the normal approximation `start`."""
    loss, root, penalty = _LogLoss(rows), newton.cholesky(start.inverse), start.penalty
    if known_scales:

        def energy(points: Matrix) -> Vector:
            return np.asarray(loss.value(points) + points**2 @ penalty / 2)

        def gradient(points: Matrix) -> Matrix:
            return np.asarray(loss.gradient(points) + penalty * points)

        return hamiltonian.sample(energy, gradient, start.theta, root, CHAINS, length, rng)
    problem = start.problem
    information = np.maximum(1 / start.inverse.diagonal() - penalty, 0)
    information[problem.batch == FLAT] = 1
    moments = start.theta * (information + penalty)
    target = _UnknownScales(loss, problem.member, problem.typical, information, moments)
    centre = np.append(np.zeros(len(penalty)), start.logs[:-1])
    informed = (information / (information + penalty)) ** 2 @ problem.member
    root = linalg.block_diag(root / target.parts(centre)[3][:, None], np.diag(np.sqrt(2 / (1 + informed))))
    chains = hamiltonian.sample(target.energy, target.gradient, centre, root, CHAINS, length, rng)
    return replace(chains, draws=target.parts(chains.draws)[0])
