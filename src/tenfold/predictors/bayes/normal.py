"""The posterior of a linear model with normal noise."""

import numpy as np
from scipy import special

from tenfold.arrays import Matrix, Vector
from tenfold.predictors.bayes.axes import Axes, Loadings
from tenfold.store.records import record, require


@record("bayes_normal_posterior")
class NormalPosterior:
    """Given σ², the coordinates are independent normals. There is a row of `means` and `variances` for each σ².

    One σ² with infinite `df` is a normal posterior, and with finite `df` it is Student's t, whose
    squared scales are the variances. Several are a mixture of normals, with these `chances`.
    If there is a `mixing`, the coordinates' deviations from their means are it times those independent ones.
    """

    axes: Axes
    noise: Vector
    chances: Vector
    means: Matrix
    variances: Matrix
    prior_variance: float
    df: float
    mixing: Matrix | None = None

    def check(self) -> None:
        require(self.means.shape == self.variances.shape == (len(self.noise), len(self.axes)), "each axis")
        require(len(self.chances) == len(self.noise) > 0 and self.df > 0, "a distribution of the noise")
        require(self.mixing is None or self.mixing.shape == (len(self.axes),) * 2, "a mixing of the axes")

    @property
    def mean_is_map(self) -> bool:
        return len(self.noise) == 1 and self.mixing is None

    def _mixed(self, along: Matrix) -> Matrix:
        """Loadings on the coordinates, as loadings on the independent deviations."""
        return along if self.mixing is None else along @ self.mixing

    @property
    def _inflation(self) -> float:
        """The variance of Student's t."""
        return 1 / (1 - 2 / self.df) if self.df > 2 else np.inf

    def describe(self, loadings: Loadings, level: float, noise: Vector | None = None) -> dict[str, Vector]:
        """`noise` is the multiple of σ² to add to each quantity's variance."""
        means = loadings.offset[:, None] + loadings.along @ self.means.T
        variances = np.square(self._mixed(loadings.along)) @ self.variances.T
        variances += self.prior_variance * loadings.elsewhere[:, None]
        if noise is not None:
            variances += np.outer(noise, self.noise)
        mean, scales, tail = means @ self.chances, np.sqrt(variances), (1 - level) / 2
        shifts = means - mean[:, None]
        if len(self.noise) == 1:
            below = above = -special.stdtrit(self.df, tail) * scales[:, 0]
        else:
            below, above = (-_quantile(sign * shifts, scales, self.chances, tail) for sign in (1, -1))
        deviation = np.sqrt((variances + shifts**2) @ self.chances)
        deviation[deviation > 0] *= np.sqrt(self._inflation)
        return {"estimate": mean, "std_error": deviation, "lower": mean - below, "upper": mean + above}

    def covariance(self) -> Matrix:
        along = self.axes.of_terms().along
        between = along @ (self.means - self.chances @ self.means).T * np.sqrt(self.chances)
        root = np.hstack([self._mixed(along) * np.sqrt(self.chances @ self.variances), between])
        covariance = root @ root.T + self.prior_variance * self.axes.covariance_elsewhere()
        covariance[covariance != 0] *= self._inflation
        return covariance

    def draw(self, count: int, rng: np.random.Generator) -> Matrix:
        picks = rng.choice(len(self.noise), count, p=self.chances)
        stretch = np.sqrt(self.df / rng.chisquare(self.df, count)) if self.df < np.inf else 1.0
        along = np.sqrt(self.variances[picks].T) * rng.standard_normal((len(self.axes), count))
        along = along if self.mixing is None else self.mixing @ along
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
        low[rows] = np.where(miss < 0, at[rows], low[rows])
        high[rows] = np.where(miss > 0, at[rows], high[rows])
        step = at[rows] - miss / np.maximum(density, 1e-300)
        at[rows] = np.where((low[rows] < step) & (step < high[rows]), step, (low[rows] + high[rows]) / 2)
    return np.asarray(at)
