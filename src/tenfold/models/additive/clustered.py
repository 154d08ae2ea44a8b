"""Penalties and bands for rows that share groups or follow in time.

REML lets a curve bend until its coefficients are no larger than their noise, and takes that noise from
independent rows. What a cluster shares then passes for signal. So each penalty's noise is multiplied by
its design effect: its coefficients' variance between clusters, over the variance that independent rows give.
A column that is constant within a subject has a large one. A column that varies freely keeps about 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tenfold.arrays import Array, Indices, Mask, Matrix, Vector
from tenfold.models.additive.design import Design
from tenfold.models.additive.reml import Penalties, Smoothed
from tenfold.models.linear.jackknife import Clusters
from tenfold.solvers.distributions import Logistic

# The design effects have settled when none changes by more than this factor, which is less than their error.
_SETTLED, _MOST_ROUNDS = 1.25, 8


@dataclass(frozen=True)
class Smoother:
    """One score's problem. `smooth` fits it at some penalties, from a θ if it is given one."""

    design: Design
    y: Array
    weights: Vector
    smooth: Callable[[Penalties, Vector | None], Smoothed]

    def working_rows(self, theta: Vector, at: Indices) -> tuple[Array, Matrix]:
        design = self.design
        columns = design.build(design.sample.take(at)) if design.held is None else design.held[at]
        scores, weights = columns @ theta, self.weights[at]
        if design.sample.n_classes:
            gradient, curvature = Logistic(self.y[at], weights).derivatives(scores[:, None])
            pulls, weights = -gradient[:, 0], np.maximum(curvature.entry(0, 0), 1e-12 * weights)
        else:
            pulls = weights * (self.y[at] - scores)
        roots = np.sqrt(weights)
        return (columns * roots[:, None])[:, None], (pulls / roots)[:, None]


def smooth_clusters(smoother: Smoother, alpha: float | None, clusters: Clusters) -> Smoothed:
    """The fit at `alpha`, or else at penalties that allow for the clusters, with its `robust` covariance."""
    design = smoother.design
    own = np.append(clusters.own_effects(design.blueprint, design.sample), False)
    fit = _balance(smoother, clusters, own) if alpha is None else smoother.smooth(alpha, None)
    rows, point = partial(smoother.working_rows, fit.theta), fit.point
    return replace(fit, robust=clusters.covariance(rows, fit.inverse, point.problem.gram, own, point.scale))


def _balance(smoother: Smoother, clusters: Clusters, own: Mask) -> Smoothed:
    """Alternate between the penalties and the design effects.

    It starts from the largest design effects possible. A curve that already passed through every cluster
    would leave no residuals to show what they share.
    """
    groups = smoother.design.groups
    others = np.bincount(groups, ~own[:-1], minlength=1) > 0
    inflation = np.where(others, clusters.mean_size, 1.0)
    fit = smoother.smooth(len(smoother.y) * float(smoother.weights.mean()) / 100, None)
    for _ in range(_MOST_ROUNDS):
        fit = smoother.smooth(np.exp(fit.point.balanced(inflation).rho), fit.theta)
        inflation, before = _design_effects(smoother, clusters, fit, own), inflation
        if np.abs(np.log(inflation / before)).max() < np.log(_SETTLED):
            break
    return smoother.smooth(np.exp(fit.point.balanced(inflation).rho), fit.theta)


def _design_effects(smoother: Smoother, clusters: Clusters, fit: Smoothed, own: Mask) -> Vector:
    """One for each penalty. None is under 1, so that no curve bends more than REML would let it."""
    between = clusters.scatter(partial(smoother.working_rows, fit.theta), fit.inverse, power=0.5).diagonal()
    independent = fit.point.scale * np.vecdot(fit.inverse @ fit.point.problem.gram, fit.inverse)
    shared, alone = (
        np.bincount(smoother.design.groups, np.where(own, 0, each)[:-1], minlength=1)
        for each in (between, independent)
    )
    return np.asarray(np.maximum(shared / np.where(alone > 0, alone, np.inf), 1))
