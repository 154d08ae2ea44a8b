"""The evidence of a linear model with normal noise, and what it says of σ when τ is known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from tenfold.arrays import Array, Vector

# The search ends where the prior leaves this share of every direction, or takes this share away.
_EDGE = 1e-8
_NODES = 161


@dataclass(frozen=True)
class MarginalLikelihood:
    """With the slopes and the intercept integrated out, y has `size` independent components.

    That along a principal axis with eigenvalue λ is N(0, σ² + τ²λ), and its square is in `squares`. The
    others are N(0, σ²), and their squares sum to `rest`. Methods take σ² and τ² as numbers or as vectors.
    """

    values: Vector
    squares: Vector
    rest: float
    size: int
    constant: float

    @property
    def spare(self) -> int:
        """The residual degrees of freedom of least squares."""
        return max(self.size - len(self.values), 0)

    def _variances(self, noise: Any, prior: Any) -> Array:
        return np.asarray(np.asarray(noise)[..., None] + np.multiply.outer(prior, self.values))

    def log(self, noise: Any, prior: Any) -> Array:
        """log p(y | σ², τ²)."""
        variances = self._variances(noise, prior)
        along = (np.log(variances) + self.squares / variances).sum(axis=-1)
        return np.asarray(self.constant - (along + self.spare * np.log(noise) + self.rest / noise) / 2)

    def noise_shares(self, noise: Any, prior: Any) -> Array:
        """σ² / (σ² + τ²λ): the share of each axis that is left in the residuals."""
        return np.asarray(np.asarray(noise)[..., None] / self._variances(noise, prior))

    def best_noise(self, tau: float | None) -> float:
        """The σ² of greatest evidence, at this τ or at the best: on a grid of α = σ²/τ², then at its slope's root."""

        def scales(log_alpha: Any) -> tuple[Any, Any]:
            alpha = np.exp(log_alpha)
            if tau is not None:
                return alpha * tau**2, tau**2
            noise = (self.rest + self.noise_shares(alpha, 1.0) @ self.squares) / self.size
            return noise, noise / alpha

        def slope(log_alpha: float) -> float:
            noise, prior = scales(log_alpha)
            variances = self._variances(noise, prior)
            excess = (self.squares / variances - 1) / variances
            if tau is None:
                return float(-prior * self.values @ excess)
            return float(noise * excess.sum() + self.rest / noise - self.spare)

        grid = np.arange(*self._log_alpha_range(tau)[::-1], -0.25)[::-1]
        heights = np.broadcast_to(self.log(*scales(grid)), grid.shape)
        # Of points that tie, as all do when nothing tells σ from τ, the simplest wins.
        best = np.flatnonzero(heights >= heights.max() - 1e-10)[-1]
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        inside = 0 < best < len(grid) - 1 and slope(low) > 0 > slope(high)
        return float(scales(optimize.brentq(slope, low, high, xtol=1e-13) if inside else grid[best])[0])

    def _log_alpha_range(self, tau: float | None) -> tuple[float, float]:
        values = self.values if len(self.values) else np.ones(1)
        total, least = np.log(self.rest + self.squares.sum()), np.log(values.min())
        quietest = np.log(self.rest / self.size) if self.spare else total - np.log(self.size)
        if tau is not None:
            low = min(quietest - 2 * np.log(tau), np.inf if self.spare else least)
            return low + np.log(_EDGE), total - 2 * np.log(tau) + 2
        return least + min(quietest - total, 0) + np.log(_EDGE), np.log(values.max() / _EDGE)

    def noise_posterior(self, tau: float) -> tuple[Vector, Vector]:
        """Values of σ², and their posterior probabilities: the trapezoid rule in log σ².

        The prior is Jeffreys's for this evidence. It tends to p(σ) ∝ 1/σ as τ grows, but gives a proper
        posterior even when the terms can fit every row.
        """

        def log_density(nodes: Vector) -> Vector:
            noise = np.exp(nodes)
            information = np.square(self.noise_shares(noise, tau**2)).sum(axis=1) + self.spare
            return np.asarray(self.log(noise, tau**2) + np.log(np.maximum(information, 1e-300)) / 2)

        low, high = np.add(self._log_alpha_range(tau), 2 * np.log(tau))
        nodes = np.linspace(low, high + 50, 8 * _NODES)
        for _ in range(3):  # each pass closes in on where the mass is
            density = log_density(nodes)
            kept = np.flatnonzero(density > density.max() - 25)
            nodes = np.linspace(nodes[max(kept[0] - 1, 0)], nodes[min(kept[-1] + 1, len(nodes) - 1)], _NODES)
        return np.exp(nodes), special.softmax(log_density(nodes))
