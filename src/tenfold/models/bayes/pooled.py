"""The posterior of a linear model with normal noise, integrated over each batch's unknown τ."""

from dataclasses import dataclass, replace

import numpy as np

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample
from tenfold.models.bayes.batches import Batches, Rotation, rotate
from tenfold.models.bayes.hierarchy import Conditional, Gaussian, Hierarchy
from tenfold.models.bayes.normal import least_rss
from tenfold.models.linear.jackknife import Clusters
from tenfold.predictors.bayes.axes import Axes, Prior
from tenfold.predictors.bayes.normal import NormalPosterior
from tenfold.predictors.bayes.totals import Totals
from tenfold.solvers import newton

# Batches may overlap, and G + Λ then loses the digits of a penalty that is a smaller share than this.
_LEAST_RESIDUAL = 1e-12


@dataclass(frozen=True)
class PooledProblem:
    """The rows' totals on each batch's axes."""

    totals: Totals
    rotation: Rotation
    axes: Axes
    hierarchy: Hierarchy

    def mode(self, sigma: float | None) -> Conditional:
        """At the most probable scales. The search starts where the terms would explain y once over."""
        problem = replace(self.hierarchy, typical_noise=None) if sigma is not None else self.hierarchy
        sizes = np.maximum(problem.member.sum(axis=0), 1)
        start = np.append(problem.typical / np.sqrt(sizes), sigma or problem.typical_noise or 1.0)
        return Conditional(problem, 2 * np.log(start)).mode()

    def at(self, tau: float, noise: float) -> Conditional:
        """At one τ for every batch, and this σ²."""
        return Conditional(self.hierarchy, np.log([*[tau**2] * len(self.hierarchy.typical), noise]))

    def coordinates(self, slopes: Vector) -> Vector:
        """With the level, whose estimate is the mean of y."""
        return np.append(slopes, self.totals.mean[-1:][: self.axes.intercept])

    def posterior(
        self, slopes: Gaussian, noise: float, df: float, blueprint: Blueprint, rows: Sample | None
    ) -> NormalPosterior:
        """Student's t with the slopes' mean and covariance. It allows for any groups or times among the `rows`."""
        mean, size = self.coordinates(slopes.mean), len(slopes.mean)
        # The design is centred, so the level is independent of the slopes.
        within, gram = np.zeros((2, len(mean), len(mean)))
        within[:size, :size], gram[:size, :size] = slopes.within, self.hierarchy.gram / noise
        within[size:, size:], gram[size:, size:] = noise / self.totals.weight, self.totals.weight / noise
        if rows is not None and len(mean) and (clusters := Clusters.of(rows)) is not None:

            def working(at: Indices) -> tuple[Matrix, Matrix]:
                loadings = self.axes.of_rows(blueprint.apply(rows.table.take(at)))
                roots = np.sqrt(rows.weights[at] / noise)[:, None]
                residuals = rows.y[at] - loadings.offset - loadings.along @ mean
                return (loadings.along * roots)[:, None], residuals[:, None] * roots

            own = self.rotation.axes_of(clusters.own_effects(blueprint, rows), intercept=self.axes.intercept)
            within, df = clusters.covariance(working, within, gram, own, 1.0), min(df, clusters.df)
        within[:size, :size] += slopes.between @ slopes.between.T
        axes, units = self.rotation.scaled_axes(self.axes, slopes.scales)
        mixing = newton.cholesky(within) / units[:, None]
        ones = np.ones((1, len(mean)))
        means = mean / units * ones
        return NormalPosterior(axes, np.array([noise]), np.ones(1), means, ones, 1.0, df, mixing)


def pose_pooled(totals: Totals, prior: Prior, batches: Batches, *, intercept: bool) -> PooledProblem:
    rows, mean = totals.rows(centred=intercept), totals.mean * intercept
    y, whitened = rows[:, -1] - rows[:, :-1] @ prior.mean, prior.whiten(rows[:, :-1])
    rotation = rotate(batches, whitened)
    design, total = whitened @ rotation.directions, float(y @ y)
    floor = least_rss(y, totals.weight, mean[-1])
    if len(batches.names) > 1:
        floor = max(floor, _LEAST_RESIDUAL * total)
    total = max(total, floor)

    def rss(theta: Vector) -> float:
        return float(np.square(y - design @ theta).sum()) + floor

    typical = float(np.sqrt(total / totals.weight)) * batches.typical
    size, typical_noise = totals.n_rows - intercept, float(np.sqrt(total / totals.n_rows))
    hierarchy = Hierarchy(design.T @ design, y @ design, rotation.of_axes, typical, rss, size, typical_noise)
    return PooledProblem(totals, rotation, Axes(prior, mean[:-1], rotation.directions, intercept), hierarchy)
