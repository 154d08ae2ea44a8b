"""Posteriors of a logistic model, and the class probabilities that average over them.

Coordinates are flattened output by output. `contrasts` maps the outputs to the scores that are reported.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from tenfold.arrays import Array, Matrix, Vector, row_blocks
from tenfold.numerics.chains import effective_sample_size, split_r_hat
from tenfold.numerics.probabilities import probabilities
from tenfold.predictors.bayes.axes import Axes, Loadings
from tenfold.runtime.parallel import checkpoint
from tenfold.store.records import record, require

_POINTS = 1024


@dataclass(frozen=True, eq=False)
class _ClassPosterior:
    axes: Axes
    contrasts: Matrix
    prior_scale: float

    @property
    def n_outputs(self) -> int:
        return int(self.contrasts.shape[1])

    def _outputs(self, along: Matrix, coordinates: Matrix) -> Array:
        """Quantities × points × outputs, from points × coordinates."""
        flat = along @ coordinates.reshape(-1, len(self.axes)).T
        return flat.reshape(len(along), len(coordinates), self.n_outputs)

    def _covariance(self, deviations: Matrix) -> Matrix:
        """From rows whose cross-products are the coordinates' covariance."""
        scores = self._outputs(self.axes.of_terms().along, deviations) @ self.contrasts.T
        root = scores.transpose(2, 0, 1).reshape(-1, len(deviations))
        elsewhere = np.kron(self.contrasts @ self.contrasts.T, self.axes.covariance_elsewhere())
        return np.asarray(root @ root.T + self.prior_scale**2 * elsewhere)

    def _coefficients(self, coordinates: Matrix, rng: np.random.Generator) -> Matrix:
        columns = coordinates.reshape(-1, len(self.axes)).T
        noise = self.prior_scale * rng.standard_normal((len(self.axes.center), columns.shape[1]))
        values = self.axes.coefficients(columns, noise).T.reshape(len(coordinates), self.n_outputs, -1)
        return np.asarray(self.contrasts @ values).reshape(len(coordinates), -1)


@record("bayes_laplace_posterior")
class LaplacePosterior(_ClassPosterior):
    """The normal around `mode` whose covariance is rootᵀ @ root.

    If it is `refined`, those are the true posterior's mean and covariance, and not its peak and curvature.
    With a finite `df`, the coefficients are Student's t, because few clusters have told that covariance.
    """

    mode: Vector
    root: Matrix
    refined: bool = False
    df: float = np.inf

    def check(self) -> None:
        size = len(self.axes) * self.n_outputs
        require(len(self.mode) == size and self.root.shape == (size, size), "a variance for each coordinate")
        require(self.df > 0, "positive degrees of freedom")

    @property
    def mean_is_map(self) -> bool:
        return not self.refined

    def _moments(self, loadings: Loadings) -> tuple[Matrix, Array]:
        """Each quantity's mean and covariance over the outputs."""
        spread = self._outputs(loadings.along, self.root)
        elsewhere = self.prior_scale**2 * loadings.elsewhere[:, None, None] * np.eye(self.n_outputs)
        means = self._outputs(loadings.along, self.mode[None])[:, 0]
        return means, spread.transpose(0, 2, 1) @ spread + elsewhere

    def describe(self, loadings: Loadings, level: float) -> dict[str, Vector]:
        means, covariances = self._moments(loadings)
        mean = (self.contrasts @ means.T).ravel()
        deviation = np.sqrt(np.einsum("ka,iab,kb->ki", self.contrasts, covariances, self.contrasts)).ravel()
        half = special.stdtrit(self.df, (1 + level) / 2) * deviation
        return {"estimate": mean, "std_error": deviation, "lower": mean - half, "upper": mean + half}

    def covariance(self) -> Matrix:
        return self._covariance(self.root)

    def draw(self, count: int, rng: np.random.Generator) -> Matrix:
        deviations = rng.standard_normal((count, len(self.mode))) @ self.root
        if self.df < np.inf:
            deviations *= np.sqrt(self.df / rng.chisquare(self.df, (count, 1)))
        return self._coefficients(self.mode + deviations, rng)

    def predictive(self, design: Matrix) -> Matrix:
        """A row's scores are normal, so the average is an integral in as many dimensions as outputs."""
        chances = np.empty((len(design), self.n_outputs + 1))
        width = design.shape[1] + self.n_outputs * (len(self.mode) + _POINTS)
        for rows in row_blocks(len(design), width, cells=1 << 19):
            checkpoint()
            means, covariances = self._moments(self.axes.of_rows(design[rows]))
            if self.n_outputs == 1:
                chances[rows] = _logistic_normal(means[:, 0], np.sqrt(covariances[:, 0, 0]))
                continue
            # Unlike a Cholesky factor, the symmetric root exists for a row whose scores are certain.
            values, vectors = np.linalg.eigh(covariances)
            roots = vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.transpose(0, 2, 1)
            scores = self.contrasts @ (means[:, :, None] + roots @ _normal_points(self.n_outputs))
            chances[rows] = special.softmax(scores, axis=1).mean(axis=2)
        return chances


def _logistic_normal(means: Vector, deviations: Vector) -> Matrix:
    """Both classes' probabilities, averaged over log odds that are normal.

    E expit(m + sZ) is also E Φ((m + L) / s) for a logistic L. The trapezoid rule converges geometrically
    on either, and takes the one whose integrand is the smoother.
    """
    against, narrow, rarer = -np.abs(means)[:, None], deviations < 1, np.empty(len(means))
    z, logistic = np.arange(-8, 8.5, 0.5), np.arange(-30, 30.5, 0.5)
    normal = special.softmax(-(z**2) / 2)
    rarer[narrow] = special.expit(against[narrow] + deviations[narrow, None] * z) @ normal
    density = special.expit(logistic) * special.expit(-logistic)
    density /= density.sum()
    rarer[~narrow] = special.ndtr((against[~narrow] + logistic) / deviations[~narrow, None]) @ density
    return np.column_stack([np.where(means > 0, rarer, 1 - rarer), np.where(means > 0, 1 - rarer, rarer)])


@cache
def _normal_points(n_outputs: int) -> Matrix:
    """Outputs × fixed Sobol points of a standard normal, so that a prediction is the same every time."""
    from scipy.stats import qmc  # slow to import, and two classes do without it

    points = special.ndtri(qmc.Sobol(n_outputs, scramble=False).random(_POINTS) + 0.5 / _POINTS).T
    return np.asarray(np.linalg.solve(np.linalg.cholesky(points @ points.T / _POINTS), points))


@record("bayes_sampled_posterior")
class SampledPosterior(_ClassPosterior):
    """`draws` of the coordinates, chain after chain, with a standard `noise` for each output off the axes."""

    draws: Matrix
    noise: Matrix
    n_chains: int

    def check(self) -> None:
        require(self.draws.shape[1] == len(self.axes) * self.n_outputs, "draws of each coordinate")
        require(self.noise.shape == (len(self.draws), self.n_outputs), "noise for each draw")
        require(0 < 8 * self.n_chains <= len(self.draws) and len(self.draws) % self.n_chains == 0, "chains")

    @property
    def mean_is_map(self) -> bool:
        return False

    def _scores(self, loadings: Loadings) -> Array:
        """Quantities × draws × scores."""
        elsewhere = self.prior_scale * np.sqrt(loadings.elsewhere)[:, None, None] * self.noise
        return np.asarray((self._outputs(loadings.along, self.draws) + elsewhere) @ self.contrasts.T)

    def describe(self, loadings: Loadings, level: float) -> dict[str, Vector]:
        names = ("estimate", "std_error", "lower", "upper", "ess", "r_hat")
        table = np.empty((len(names), len(loadings.offset), len(self.contrasts)))
        for rows in row_blocks(len(loadings.offset), self.noise.size):
            checkpoint()
            draws = self._scores(loadings.take(rows)).transpose(1, 0, 2).reshape(len(self.draws), -1)
            chains = draws.reshape(self.n_chains, -1, draws.shape[1])
            limits = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
            mixing = effective_sample_size(chains), split_r_hat(chains)
            found = np.array([draws.mean(axis=0), draws.std(axis=0, ddof=1), *limits, *mixing])
            table[:, rows] = found.reshape(len(names), -1, len(self.contrasts))
        return {name: values.T.ravel() for name, values in zip(names, table, strict=True)}

    def covariance(self) -> Matrix:
        return self._covariance((self.draws - self.draws.mean(axis=0)) / np.sqrt(len(self.draws) - 1))

    def draw(self, count: int, rng: np.random.Generator) -> Matrix:
        return self._coefficients(self.draws[np.resize(rng.permutation(len(self.draws)), count)], rng)

    def predictive(self, design: Matrix) -> Matrix:
        chances = np.empty((len(design), self.n_outputs + 1))
        for rows in row_blocks(len(design), design.shape[1] + self.noise.size):
            checkpoint()
            chances[rows] = probabilities(self._scores(self.axes.of_rows(design[rows]))).mean(axis=1)
        return chances
