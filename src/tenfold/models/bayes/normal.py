"""The posterior of a linear model with normal noise."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tenfold.arrays import EPSILON, Array, Matrix, Vector
from tenfold.models.bayes.axes import Axes, Loadings, Prior
from tenfold.models.bayes.evidence import Evidence
from tenfold.models.bayes.totals import Totals
from tenfold.solvers.spectrum import decompose
from tenfold.store.records import record, require


@record("bayes_normal_posterior")
class NormalPosterior:
    """Given σ², the coordinates are independent normals. There is a row of `means` and `variances` for each σ².

    One σ² with infinite `df` is a normal posterior, and with finite `df` it is Student's t, whose
    squared scales are the variances. Several are a mixture of normals, with these `chances`.
    """

    axes: Axes
    noise: Vector
    chances: Vector
    means: Matrix
    variances: Matrix
    prior_variance: float
    df: float

    def check(self) -> None:
        require(self.means.shape == self.variances.shape == (len(self.noise), len(self.axes)), "each axis")
        require(len(self.chances) == len(self.noise) > 0 and self.df > 0, "a distribution of the noise")

    @property
    def is_symmetric(self) -> bool:
        return len(self.noise) == 1

    @property
    def _inflation(self) -> float:
        """The variance of Student's t."""
        return 1 / (1 - 2 / self.df) if self.df > 2 else np.inf

    def describe(self, loadings: Loadings, level: float, noise: Vector | None = None) -> dict[str, Vector]:
        """`noise` is the multiple of σ² to add to each quantity's variance."""
        means = loadings.offset[:, None] + loadings.along @ self.means.T
        variances = np.square(loadings.along) @ self.variances.T
        variances += self.prior_variance * loadings.elsewhere[:, None]
        if noise is not None:
            variances += np.outer(noise, self.noise)
        mean, scales, tail = means @ self.chances, np.sqrt(variances), (1 - level) / 2
        shifts = means - mean[:, None]
        if self.is_symmetric:
            below = above = -special.stdtrit(self.df, tail) * scales[:, 0]
        else:
            below, above = (-_quantile(sign * shifts, scales, self.chances, tail) for sign in (1, -1))
        deviation = np.sqrt((variances + shifts**2) @ self.chances)
        deviation[deviation > 0] *= np.sqrt(self._inflation)
        return {"estimate": mean, "std_error": deviation, "lower": mean - below, "upper": mean + above}

    def covariance(self) -> Matrix:
        along = self.axes.of_terms().along
        between = along @ (self.means - self.chances @ self.means).T * np.sqrt(self.chances)
        root = np.hstack([along * np.sqrt(self.chances @ self.variances), between])
        covariance = root @ root.T + self.prior_variance * self.axes.covariance_elsewhere()
        covariance[covariance != 0] *= self._inflation
        return covariance

    def draw(self, count: int, rng: np.random.Generator) -> Matrix:
        picks = rng.choice(len(self.noise), count, p=self.chances)
        stretch = np.sqrt(self.df / rng.chisquare(self.df, count)) if self.df < np.inf else 1.0
        along = np.sqrt(self.variances[picks].T) * rng.standard_normal((len(self.axes), count))
        elsewhere = np.sqrt(self.prior_variance) * rng.standard_normal((len(self.axes.center), count))
        return self.axes.coefficients(self.means[picks].T + stretch * along, stretch * elsewhere).T


def _quantile(means: Matrix, scales: Matrix, chances: Vector, tail: float) -> Vector:
    """A lower quantile of each row's mixture of normals, by Newton's method inside a shrinking bracket."""
    own = means + special.ndtri(tail) * scales
    low, high, at = own.min(axis=1), own.max(axis=1), own @ chances
    rows = np.flatnonzero(low < high)
    for _ in range(100):
        z = (at[rows, None] - means[rows]) / scales[rows]
        miss = special.ndtr(z) @ chances - tail
        density = np.exp(-(z**2) / 2) / scales[rows] @ chances / np.sqrt(2 * np.pi)
        far = np.abs(miss) > 1e-11 * tail
        if not far.any():
            break
        rows, miss, density = rows[far], miss[far], density[far]
        low[rows], high[rows] = (
            np.where(miss < 0, at[rows], low[rows]),
            np.where(miss > 0, at[rows], high[rows]),
        )
        step = at[rows] - miss / np.maximum(density, 1e-300)
        at[rows] = np.where((low[rows] < step) & (step < high[rows]), step, (low[rows] + high[rows]) / 2)
    return np.asarray(at)


@dataclass(frozen=True)
class Problem:
    """The rows' totals on their principal axes. `moments` is Zᵀy along each, for y less the prior's fit."""

    axes: Axes
    evidence: Evidence
    moments: Vector
    level: float
    weight: float

    def posterior(self, noise: Vector, chances: Vector, prior: float, df: float) -> NormalPosterior:
        """The slopes are N((ZᵀZ + αI)⁻¹Zᵀy, σ²(ZᵀZ + αI)⁻¹) with α = σ²/τ², and the level is N(ȳ, σ²/n)."""
        precisions: Array = self.evidence.values + noise[:, None] / prior
        means, variances = self.moments / precisions, noise[:, None] / precisions
        if self.axes.intercept:
            means = np.column_stack([means, np.full(len(noise), self.level)])
            variances = np.column_stack([variances, noise / self.weight])
        return NormalPosterior(self.axes, noise, chances, means, variances, prior, df)


def pose(totals: Totals, prior: Prior, *, intercept: bool) -> Problem:
    rows, mean = totals.rows(centred=intercept), totals.mean * intercept
    y = rows[:, -1] - rows[:, :-1] @ prior.mean
    spectrum = decompose(prior.whiten(rows[:, :-1]))
    size, rank = totals.n_rows - intercept, len(spectrum.values)
    projection = y @ spectrum.vectors
    # No residual is known to be smaller than y's rounding, and an exact fit must not give σ = 0.
    floor = max(EPSILON**2 * float(y @ y + totals.weight * mean[-1] ** 2), 1e-150)
    rest = max(float(np.square(y - spectrum.vectors @ projection).sum()), floor) if size > rank else 0.0
    constant = (totals.log_weights - size * np.log(2 * np.pi) - intercept * np.log(totals.weight)) / 2
    evidence = Evidence(
        spectrum.values, np.maximum(projection**2, floor / max(size, 1)), rest, size, constant
    )
    axes = Axes(prior, mean[:-1], spectrum.rotate(np.eye(rank)), intercept)
    return Problem(axes, evidence, np.sqrt(spectrum.values) * projection, float(mean[-1]), totals.weight)
