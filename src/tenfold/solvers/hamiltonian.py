"""Hamiltonian Monte Carlo for a smooth density with a known mode, and the diagnostics of its chains.

The chains move in coordinates in which the density is roughly a standard normal: first by the Hessian at
the mode, and then by the warm-up's own covariance. A quarter of an orbit then gives a nearly independent
draw, so paths have a random length around that, and need no test for U-turns.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.runtime.parallel import checkpoint

# From points (chains × parameters) to each one's value, or to each one's gradient.
Field = Callable[[Matrix], Array]

_WINDOWS = (75, 125, 200)
_LAST_WINDOW = 100
_ACCEPTANCE = 0.85
_MOST_STEPS = 64
_DIVERGENCE = 1000.0


@dataclass(frozen=True)
class Chains:
    """`draws` is chains × draws × parameters. A path diverges where the density bends too fast for its steps."""

    draws: Array
    acceptance: float
    divergences: int
    step: float


@dataclass(frozen=True)
class _Sampler:
    energy: Field
    gradient: Field
    rng: np.random.Generator

    def run(self, points: Matrix, root: Matrix, step: float, length: int, *, adapt: bool) -> Chains:
        """Chains from `points`. With `adapt`, the step follows the acceptance rate by Robbins and Monro's rule."""
        draws, errors = np.empty((len(points), length, points.shape[1])), np.empty((length, len(points)))
        energy, slope = self.energy(points), self.gradient(points) @ root
        for turn in range(length):
            checkpoint()
            momentum = self.rng.standard_normal(points.shape)
            with np.errstate(over="ignore", invalid="ignore"):  # a diverging path is rejected
                ends, end_momentum, end_slope = self._leapfrog(points, momentum, slope, root, step)
                end_energy = self.energy(ends)
                error = end_energy - energy + (end_momentum**2 - momentum**2).sum(axis=1) / 2
            errors[turn] = np.where(np.isnan(error), np.inf, error)
            moved = self.rng.standard_exponential(len(points)) > errors[turn]
            points, slope = np.where(moved[:, None], ends, points), np.where(moved[:, None], end_slope, slope)
            energy, draws[:, turn] = np.where(moved, end_energy, energy), points
            if adapt:
                step = min(1.0, step * np.exp((_acceptance(errors[turn]) - _ACCEPTANCE) / np.sqrt(turn + 1)))
        return Chains(draws, _acceptance(errors), int((errors > _DIVERGENCE).sum()), step)

    def _leapfrog(
        self, points: Matrix, momentum: Matrix, slope: Matrix, root: Matrix, step: float
    ) -> tuple[Matrix, Matrix, Matrix]:
        duration = self.rng.uniform(0.25, 0.75) * np.pi
        n_steps = int(min(np.ceil(duration / step), _MOST_STEPS))
        step = min(step, duration / n_steps)
        for _ in range(n_steps):
            momentum = momentum - step / 2 * slope
            points = points + step * momentum @ root.T
            slope = self.gradient(points) @ root
            momentum -= step / 2 * slope
        return points, momentum, slope


def _acceptance(energy_errors: Array) -> float:
    return float(np.exp(-np.maximum(energy_errors, 0)).mean())


def sample(
    energy: Field,
    gradient: Field,
    mode: Vector,
    root: Matrix,
    n_chains: int,
    length: int,
    rng: np.random.Generator,
) -> Chains:
    """Draws from exp(−energy), whose covariance is roughly root @ rootᵀ. The warm-up is left out."""
    sampler, size = _Sampler(energy, gradient, rng), len(mode)
    points = mode + 1.5 * rng.standard_normal((n_chains, size)) @ root.T  # dispersed, as R-hat assumes
    ceiling = energy(np.tile(mode, (n_chains, 1))) + 2 * size + 10
    for _ in range(50):  # a chain that starts far up a wall would shrink the step of all
        points = np.where((energy(points) > ceiling)[:, None], (mode + points) / 2, points)
    step = 0.5 / size**0.25
    for window in _WINDOWS:
        warm = sampler.run(points, root, step, window, adapt=True)
        points, step = warm.draws[:, -1], warm.step
        seen = warm.draws[:, window // 4 :].reshape(-1, size)
        whitened = np.linalg.solve(root, (seen - seen.mean(axis=0)).T)
        # The old covariance counts as ten draws a parameter, so a noisy estimate cannot spoil it.
        pooled = (whitened @ whitened.T + 10 * size * np.eye(size)) / (len(seen) + 10 * size)
        root = root @ np.linalg.cholesky(pooled)
    warm = sampler.run(points, root, step, _LAST_WINDOW, adapt=True)
    return sampler.run(warm.draws[:, -1], root, warm.step, length, adapt=False)
