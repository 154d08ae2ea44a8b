"""The posterior of a linear model with normal noise."""

from dataclasses import dataclass

import numpy as np

from tenfold.arrays import EPSILON, Array, Vector
from tenfold.models.bayes.evidence import MarginalLikelihood
from tenfold.numerics.spectrum import decompose
from tenfold.predictors.bayes.axes import Axes, Prior
from tenfold.predictors.bayes.normal import NormalPosterior
from tenfold.predictors.bayes.totals import Totals


@dataclass(frozen=True)
class NormalProblem:
    """The rows' totals on their principal axes. `moments` is Zᵀy along each, for y less the prior's fit."""

    axes: Axes
    evidence: MarginalLikelihood
    moments: Vector
    level: float
    weight: float

    def posterior(self, noise: Vector, chances: Vector, prior: float) -> NormalPosterior:
        """The slopes are N((ZᵀZ + αI)⁻¹Zᵀy, σ²(ZᵀZ + αI)⁻¹) with α = σ²/τ², and the level is N(ȳ, σ²/n)."""
        precisions: Array = self.evidence.values + noise[:, None] / prior
        means, variances = self.moments / precisions, noise[:, None] / precisions
        if self.axes.intercept:
            means = np.column_stack([means, np.full(len(noise), self.level)])
            variances = np.column_stack([variances, noise / self.weight])
        return NormalPosterior(self.axes, noise, chances, means, variances, prior, np.inf)

    def mode(self, noise: float, prior: float) -> Vector:
        """The coordinates of the MAP estimate at this σ² and τ²."""
        return np.asarray(self.posterior(np.array([noise]), np.ones(1), prior).means[0])


def evidence_constant(totals: Totals, intercept: bool) -> float:
    """The part of the log evidence that depends on no scale."""
    size = totals.n_rows - intercept
    return float(totals.log_weights - size * np.log(2 * np.pi) - intercept * np.log(totals.weight)) / 2


def least_rss(y: Vector, weight: float, level: float) -> float:
    """No residual is known to be smaller than y's rounding, and an exact fit must not give σ = 0."""
    return max(EPSILON**2 * float(y @ y + weight * level**2), 1e-150)


def pose(totals: Totals, prior: Prior, *, intercept: bool) -> NormalProblem:
    rows, mean = totals.rows(centred=intercept), totals.mean * intercept
    y = rows[:, -1] - rows[:, :-1] @ prior.mean
    spectrum = decompose(prior.whiten(rows[:, :-1]))
    size, rank = totals.n_rows - intercept, len(spectrum.values)
    projection = y @ spectrum.vectors
    floor = least_rss(y, totals.weight, mean[-1])
    rest = max(float(np.square(y - spectrum.vectors @ projection).sum()), floor) if size > rank else 0.0
    squares = np.maximum(projection**2, floor / max(size, 1))
    evidence = MarginalLikelihood(spectrum.values, squares, rest, size, evidence_constant(totals, intercept))
    axes = Axes(prior, mean[:-1], spectrum.rotate(np.eye(rank)), intercept)
    moments = np.sqrt(spectrum.values) * projection
    return NormalProblem(axes, evidence, moments, float(mean[-1]), totals.weight)
