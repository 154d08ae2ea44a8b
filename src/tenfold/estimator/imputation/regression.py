"""The small regressions behind imputation. Each call draws their parameters from an approximate posterior.

Draws, and not estimates, make imputations differ by as much as the rows leave in doubt.
"""

import numpy as np
from scipy import linalg, special

from tenfold.arrays import Array, Indices, Matrix, Vector

# The precision of a weak prior on standardised slopes. It keeps collinear terms and separated classes finite.
_RIDGE = 0.1
# Newton's method moves no row's log odds or log mean by more than this at once.
_LONGEST_STEP = 3.0
_HEAVY_DF = 4.0
_TINY = 1e-12


class DrawnRegression:
    """A generalised linear model, with a random intercept for each of the `groups` if there are any.

    `noise` is "normal", "heavy" (Student's t), "classes", or the name of a family with the log link. The rows
    change little between draws, so one Newton step from the last mode reaches the next.
    """

    def __init__(self, noise: str, width: int, n_scores: int, groups: Indices | None) -> None:
        self.noise, self.groups = noise, groups
        self.mode, self.coefficients = np.zeros((2, width, n_scores))
        self.dispersion = 1.0
        self.overdispersion = 0.0  # α in a count's variance, μ + αμ²
        self.effects = np.zeros((0 if groups is None else groups.max() + 1, n_scores))
        self.effect_variance = np.full(n_scores, 0.25)

    def group_effects(self, rows: Indices | slice = slice(None)) -> Matrix | float:
        return 0.0 if self.groups is None else self.effects[self.groups[rows]]

    def draw(
        self, design: Matrix, y: Array, weights: Vector, offset: Matrix | float, rng: np.random.Generator
    ) -> None:
        """Draw the coefficients, the dispersion and the groups' effects."""
        base = offset + self.group_effects()
        if self.noise == "heavy":  # Student's t is normal noise whose precision varies from row to row
            squares = weights * np.square(y - (design @ self.coefficients + base)[:, 0]) / self.dispersion
            weights = weights * rng.chisquare(_HEAVY_DF + 1, len(y)) / (_HEAVY_DF + squares)
        scores = design @ self.mode + base
        gradient, curvature = self._derivatives(y, scores, weights)
        root = np.linalg.cholesky(_information(design, curvature))
        pull = (design.T @ gradient - _RIDGE * self.mode).T.ravel()
        step = linalg.cho_solve((root, True), pull, check_finite=False).reshape(-1, len(self.mode)).T
        change, is_linear = design @ step, self.noise in ("normal", "heavy")
        share = 1.0 if is_linear else _LONGEST_STEP / max(np.abs(change).max(), _LONGEST_STEP)
        self.mode += share * step
        self._draw_dispersion(y, (scores + share * change)[:, 0], weights, rng)
        shock = linalg.solve_triangular(root.T, rng.standard_normal(len(root)), check_finite=False)
        self.coefficients = self.mode + np.sqrt(self.dispersion) * shock.reshape(-1, len(self.mode)).T
        if self.groups is not None:
            self._draw_effects(*self._derivatives(y, design @ self.coefficients + base, weights), rng)

    def log_density(self, y: Array, scores: Matrix, weights: Vector) -> Vector:
        """Of each row's target, less whatever does not depend on its scores. Weights act only as precisions."""
        if self.noise == "classes":
            return np.asarray(_log_chances(scores)[np.arange(len(y)), y])
        score = scores[:, 0]
        if self.noise in ("normal", "heavy"):
            squares = weights * np.square(y - score) / self.dispersion
            logs = squares if self.noise == "normal" else (_HEAVY_DF + 1) * np.log1p(squares / _HEAVY_DF)
            return np.asarray(-logs / 2)
        mean, alpha = _mean(score), self.overdispersion
        if self.noise == "gamma":
            return np.asarray(-(y / mean + np.log(mean)) / self.dispersion)
        normaliser = (y + 1 / alpha) * np.log1p(alpha * mean) if alpha > _TINY else mean
        return np.asarray((y * np.log(mean) - normaliser) / self.dispersion)

    def _variance(self, mean: Vector) -> Vector:
        return np.square(mean) if self.noise == "gamma" else mean + self.overdispersion * np.square(mean)

    def _derivatives(self, y: Array, scores: Matrix, weights: Vector) -> tuple[Matrix, Array]:
        """The log likelihood's gradient (rows × scores) and curvature (rows × scores × scores), at dispersion 1."""
        if self.noise == "classes":
            chances, count = np.exp(_log_chances(scores)[:, 1:]), scores.shape[1]
            gradient = (y[:, None] == np.arange(1, count + 1)) - chances
            curvature = chances[:, :, None] * (np.eye(count) - chances[:, None, :])
            return weights[:, None] * gradient, weights[:, None, None] * curvature
        if self.noise in ("normal", "heavy"):
            return weights[:, None] * (y[:, None] - scores), weights[:, None, None]
        mean = _mean(scores[:, 0])
        factor = weights * mean / self._variance(mean)
        return (factor * (y - mean))[:, None], (factor * mean)[:, None, None]

    def _draw_dispersion(self, y: Array, score: Vector, weights: Vector, rng: np.random.Generator) -> None:
        if self.noise == "classes":
            return
        df = max(len(y) - len(self.mode), 1)
        if self.noise in ("normal", "heavy"):
            self.dispersion = max(float(weights @ np.square(y - score)) / rng.chisquare(df), _TINY)
            return
        mean = _mean(score)
        squares, variance = np.square(y - mean), self._variance(mean)
        if self.noise in ("gamma", "quasi_poisson"):
            self.dispersion = max(float(weights @ (squares / variance)) / rng.chisquare(df), _TINY)
            return
        # Counts may vary more than Poisson's. This is the weighted regression of (y − μ)² − μ on μ².
        precision = weights * np.square(mean / variance)
        excess = squares * len(y) / rng.chisquare(df) - mean
        self.overdispersion = max(float(precision @ excess / (precision @ np.square(mean))), 0.0)

    def _draw_effects(self, gradient: Matrix, curvature: Array, rng: np.random.Generator) -> None:
        assert self.groups is not None
        for score, old in enumerate(self.effects.T):
            information = np.bincount(self.groups, curvature[:, score, score]) / self.dispersion
            pull = np.bincount(self.groups, gradient[:, score]) / self.dispersion + information * old
            precision = information + 1 / self.effect_variance[score]
            new = pull / precision + rng.standard_normal(len(old)) / np.sqrt(precision)
            old[:] = np.clip(new, old - _LONGEST_STEP, old + _LONGEST_STEP)
            # One more group's worth of prior keeps the variance from sticking at 0.
            self.effect_variance[score] = (old @ old + 0.01) / rng.chisquare(len(old) + 1)


def _mean(score: Vector) -> Vector:
    return np.exp(np.clip(score, -100, 100))


def _log_chances(scores: Matrix) -> Matrix:
    """Rows × classes, from the log odds of each class against the first."""
    logs = np.vstack([np.zeros(len(scores)), scores.T])
    logs -= logs.max(axis=0)
    return np.asarray(logs - np.log(np.exp(logs).sum(axis=0))).T


def chances_of(scores: Matrix) -> Matrix:
    return np.exp(_log_chances(scores))


def _information(design: Matrix, curvature: Array) -> Matrix:
    """The lower triangle of the penalised Hessian, score by score."""
    width, count = design.shape[1], curvature.shape[1]
    blocks = np.zeros((count, width, count, width))
    for first in range(count):
        for second in range(first + 1):
            blocks[first, :, second] = (design.T * curvature[:, first, second]) @ design
    return blocks.reshape(count * width, -1) + _RIDGE * np.eye(count * width)


def discriminant_chances(
    predictors: Matrix, codes: Indices, n_levels: int, rows: Indices, rng: np.random.Generator
) -> Matrix:
    """Each level's chance for some `rows`, by linear discriminant analysis with drawn means and shares.

    Unlike a multinomial regression, it costs only in proportion to the number of levels.
    """
    counts = (
        np.bincount(codes, minlength=n_levels) + 1.0
    )  # one more row, at the centre, steadies a rare level
    means = np.column_stack([np.bincount(codes, each, n_levels) for each in predictors.T]) / counts[:, None]
    within = predictors - means[codes]
    scatter = within.T @ within + np.eye(predictors.shape[1])
    whitening = np.linalg.inv(np.linalg.cholesky(scatter / max(len(codes) - n_levels, 1))).T
    means = means @ whitening + rng.standard_normal(means.shape) / np.sqrt(counts)[:, None]
    logs = predictors[rows] @ whitening @ means.T - np.square(means).sum(axis=1) / 2
    return np.asarray(special.softmax(logs + np.log(rng.gamma(counts)), axis=1))
