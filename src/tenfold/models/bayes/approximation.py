"""A logistic posterior as a normal: its mode, its scales if they are unknown, and its mean and covariance."""

from dataclasses import dataclass, replace

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import moments, scaling_of
from tenfold.findings import notify
from tenfold.models.bayes.batches import FLAT, Batches, Rotation, batches_of, rotate
from tenfold.models.bayes.hierarchy import Conditional, Gaussian, Hierarchy
from tenfold.models.bayes.propagation import ClassRows, Sites
from tenfold.models.linear.base import scaled_terms
from tenfold.models.linear.jackknife import Clusters
from tenfold.models.ridge.logistic_problem import check_columns
from tenfold.predictors.bayes.axes import Axes, Prior
from tenfold.solvers import newton
from tenfold.solvers.distributions import class_contrasts, class_loss, prior_outputs
from tenfold.solvers.newton import Loss

# Stands for the target's standard deviation in the prior on τ. It is rstanarm's, in log odds.
_TYPICAL_LOG_ODDS = 2.5
# Propagation stops when no mean or deviation moves by this share of a deviation.
_SETTLED, _MOST_ROUNDS = 0.01, 25
# All rows are updated at once, so each takes only a share of its step, and less whenever the mean swings back.
_FIRST_SHARE, _AFTER_SWING = 0.8, 0.6


@dataclass(frozen=True)
class ClassProblem:
    """Training rows on each batch's axes, with the intercept's column last."""

    sample: Sample
    blueprint: Blueprint
    rotation: Rotation
    axes: Axes
    rows: ClassRows

    @property
    def loss(self) -> Loss:
        return class_loss(self.rows.y, self.rows.weights, self.rows.contrasts)

    @property
    def _batch(self) -> Indices:
        """Of each column."""
        return np.append(self.rotation.of_axes, np.full(int(self.axes.intercept), FLAT))

    @property
    def _typical(self) -> Vector:
        return _TYPICAL_LOG_ODDS * self.rotation.batches.typical

    def first_scales(self) -> Vector:
        """Where a search for the scales starts: each batch's terms together have its typical size."""
        sizes = np.bincount(self.rotation.of_axes, minlength=len(self._typical))
        return np.asarray(self._typical / np.sqrt(np.maximum(sizes, 1)))

    def mode(self, scales: Vector, start: Vector | None = None, tolerance: float = 1e-16) -> newton.Solution:
        """The MAP estimate at these scales."""
        theta = np.zeros((len(self.axes), self.rows.n_outputs))
        theta[self._batch == FLAT] = prior_outputs(self.sample.class_weights, self.rows.contrasts)
        theta = theta if start is None else start.reshape(self.rows.n_outputs, -1).T
        penalty = np.append(scales**-2.0, 0.0)[self._batch]
        return newton.minimize(self.rows.design, self.loss, penalty, theta, tolerance=tolerance)

    def given(self, sites: Sites, scales: Vector) -> Conditional:
        """The normal posterior of these sites and scales."""
        batch = np.tile(self._batch, self.rows.n_outputs)
        hierarchy = Hierarchy(*self.rows.quadratic(sites), batch, self._typical)
        return Conditional(hierarchy, np.log([*scales**2, 1]))

    def log_evidence(self, mode: newton.Solution, laplace: Conditional) -> float:
        """Laplace's: likelihood × prior at the mode, times (2π)^(d/2) / √det H."""
        flat = laplace.problem.batch == FLAT
        constant = np.log(laplace.penalty[~flat]).sum() + flat.sum() * np.log(2 * np.pi)
        return float(constant / 2 - mode.objective - np.log(laplace.factor.diagonal()).sum())

    def propagate(self, start: newton.Solution, scales: Vector, *, known: bool) -> tuple[Sites, Conditional]:
        """Settled sites and their posterior. Scales that are not `known` move to their mode along the way."""
        sites, share, last_move = self.rows.tangent(start.scores), _FIRST_SHARE, np.zeros(1)
        now = self.given(sites, scales)
        for _ in range(_MOST_ROUNDS):
            sites, before = self.rows.refined(sites, now.theta, now.inverse, share), now
            now = self.given(sites, now.scales)
            if not known:
                now = now.mode(steps=1)
            old, new = np.sqrt(before.inverse.diagonal()), np.sqrt(now.inverse.diagonal())
            move = (now.theta - before.theta) / new
            if max(np.abs(move).max(), np.abs(1 - old / new).max()) < _SETTLED:
                return sites, now
            share, last_move = share * (_AFTER_SWING if (move * last_move).sum() < 0 else 1), move
        notify(
            "separation",
            "The columns nearly separate the classes, so the rows set no firm upper limit to the slopes. The "
            'posterior is then skewed, and inference="sample" shows how.',
            quiet=True,
        )
        return sites, now

    def clustered(self, sites: Sites, gram: Matrix, normal: Gaussian) -> tuple[Gaussian, float]:
        """The same posterior with a covariance that allows for any groups or times, and the df of its t."""
        if (clusters := Clusters.of(self.sample)) is None:
            return normal, np.inf
        rows, sites = self.rows, sites.weighted(self.rows.weights)
        pulls = sites.linear - sites.times(rows.scores(normal.mean))

        def working(at: Indices) -> tuple[Array, Matrix]:
            values, vectors = np.linalg.eigh(sites.curvature[at])
            roots = np.sqrt(np.maximum(values, 1e-12 * rows.weights[at, None]))
            design = np.einsum("iab,ij->ibaj", vectors * roots[:, None], rows.design[at])
            residuals = np.einsum("iab,ia->ib", vectors, pulls[at]) / roots
            return design.reshape(len(at), rows.n_outputs, -1), residuals

        own_terms = clusters.own_effects(self.blueprint, self.sample)
        own = self.rotation.axes_of(own_terms, intercept=self.axes.intercept)
        within = clusters.covariance(working, normal.within, gram, np.tile(own, rows.n_outputs), 1.0)
        return replace(normal, within=within), clusters.df


def pose_classes(
    sample: Sample, blueprint: Blueprint, *, standardize: bool, intercept: bool, one_scale: bool
) -> ClassProblem:
    design = blueprint.apply(sample.table)
    mean, deviation = moments(design, sample.weights)
    scaling = scaling_of(mean, deviation, scaled_terms(blueprint, standardize), center=intercept)
    batches = (
        Batches.single(len(mean)) if one_scale else batches_of(blueprint, mean, deviation, scaling.scale)
    )
    design = scaling.apply(design)
    rotation = rotate(batches, design, sample.weights)
    axes = Axes(Prior(np.zeros(len(mean)), 1 / scaling.scale), scaling.center, rotation.directions, intercept)
    check_columns(len(axes))
    rotated = np.ones((len(sample), len(axes)))
    np.matmul(design, rotation.directions, out=rotated[:, : len(rotation.of_axes)])
    rows = ClassRows(rotated, sample.y, sample.weights, class_contrasts(sample.n_classes))
    return ClassProblem(sample, blueprint, rotation, axes, rows)
