"""Training rows as a problem for Newton's method with a ridge penalty, and its path of fits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tenfold.arrays import Mask, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling, learn_scaling
from tenfold.errors import InputError
from tenfold.estimator.tuning import Curve, curve_from_rows, join_curves, tuning_metric
from tenfold.numerics.probabilities import probabilities
from tenfold.numerics.spectrum import Spectrum, decompose
from tenfold.predictors.linear.predictor import LinearPredictor, in_data_units
from tenfold.resampling.losses import ROW_LOSSES
from tenfold.runtime.parallel import cached_without_lock
from tenfold.solvers import newton
from tenfold.solvers.distributions import class_contrasts, class_loss, prior_outputs
from tenfold.solvers.newton import Loss
from tenfold.solvers.rows import Block

# Newton's tolerances: for the fit that is kept, for one that is only scored, and for a costly one of those.
EXACT, SCORED, _SCORED_IF_LARGE = 1e-16, 1e-10, 1e-3


@dataclass(frozen=True)
class LogisticProblem:
    """Training rows in principal-component coordinates, with the intercept's column last.

    The penalty does not change under rotation. The rotation leaves no more columns than rows, and
    makes them orthogonal, which conjugate gradients need.
    """

    sample: Sample
    blueprint: Blueprint
    scaling: Scaling
    spectrum: Spectrum
    block: Block

    @cached_without_lock
    def contrasts(self) -> Matrix:
        return class_contrasts(self.sample.n_classes)

    @cached_without_lock
    def loss(self) -> Loss:
        return class_loss(self.block.y, self.block.weights, self.contrasts)

    @property
    def rank(self) -> int:
        return len(self.spectrum.values)

    @property
    def is_large(self) -> bool:
        return newton.is_large(self.block.design.shape[1], self.loss.n_outputs)

    def penalty(self, alpha: float) -> Vector:
        return np.where(np.arange(self.block.design.shape[1]) < self.rank, alpha, 0.0)

    def automatic_grid(self) -> Vector:
        """Around the eigenvalues, the scale on which alpha acts. Costly fits get a short grid."""
        values = self.spectrum.values if self.rank else np.ones(1)
        if self.is_large:
            return np.geomspace(values.mean() / 3, values.mean() / 1000, 6)
        top, bottom = 10 * values.max(), 1e-4 * values.mean()
        return np.geomspace(top, bottom, round(4 * np.log10(top / bottom)))

    def null_theta(self) -> Matrix:
        """The fit with no columns."""
        theta = np.zeros((self.block.design.shape[1], self.loss.n_outputs))
        theta[self.rank :] = prior_outputs(self.sample.class_weights, self.contrasts)
        return theta

    def path(self, alphas: Vector, *, exact: bool) -> Iterator[newton.Solution]:
        """A solution for each alpha, from the largest, each started from the one before."""
        tolerance = EXACT if exact else _SCORED_IF_LARGE if self.is_large else SCORED
        design, penalised, start = self.block.design, self.penalty(1.0) > 0, self.null_theta()
        return newton.ridge_path(
            design, self.loss, penalised, alphas, start, tolerance=tolerance, iterative=self.is_large
        )

    def predictor(self, solution: newton.Solution) -> LinearPredictor:
        theta = solution.coefficients @ self.contrasts.T
        slopes = self.spectrum.rotate(theta[: self.rank])
        coefficients, intercept = in_data_units(self.scaling, slopes, theta[self.rank :].sum(axis=0))
        return LinearPredictor(self.blueprint, coefficients, intercept, "logit")

    def deviance(self, solution: newton.Solution, alpha: float) -> float:
        return 2 * self.loss.value(solution.scores)

    def deviances(self, alphas: Vector) -> Iterator[float]:
        return map(self.deviance, self.path(alphas, exact=False), alphas)

    def leave_one_out_curve(self, alphas: Vector) -> Curve:
        """Approximate leave-one-out, for two classes."""
        penalties, path = map(self.penalty, alphas), self.path(alphas, exact=False)
        return approximate_left_out_curve(self.sample, self.block.design, self.loss, penalties, path)


def pose_logistic(
    sample: Sample, blueprint: Blueprint, standardised: Mask, intercept: bool
) -> LogisticProblem:
    """The problem of a sample in memory."""
    design = blueprint.apply(sample.table)
    scaling = learn_scaling(design, sample.weights, standardised, center=intercept)
    scaled, roots = scaling.apply(design), np.sqrt(sample.weights)[:, None]
    scaled *= roots
    spectrum = decompose(scaled)
    rotated = np.ones((len(sample), len(spectrum.values) + intercept))
    components = rotated[:, : len(spectrum.values)]
    np.multiply(spectrum.vectors, np.sqrt(spectrum.values), out=components)
    components /= roots
    check_columns(rotated.shape[1])
    return LogisticProblem(sample, blueprint, scaling, spectrum, Block(rotated, sample.y, sample.weights))


def approximate_left_out_curve(
    sample: Sample, design: Matrix, loss: Loss, penalties: Iterable[Vector], path: Iterable[newton.Solution]
) -> Curve:
    """The curve of a path of fits to two classes, by one Newton step away from each row."""
    row_loss, curves = ROW_LOSSES[tuning_metric(sample)], []
    for penalty, solution in zip(penalties, path, strict=True):
        held_out = newton.left_out_scores(design, loss, penalty, solution.scores)
        losses = row_loss(sample.y, probabilities(held_out))[None]
        curves.append(curve_from_rows([(losses, sample.weights)], "approximate leave-one-out"))
    return join_curves(curves)


def check_columns(usable: object) -> None:
    if not usable:
        raise InputError("Every column is 0 and fit_intercept is False, so there is nothing to fit.")
