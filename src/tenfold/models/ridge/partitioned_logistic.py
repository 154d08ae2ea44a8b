"""`LogisticRidge` on partitions. The fits of every fold and alpha take their Newton steps in the same passes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from tenfold.arrays import Array, Mask, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.partitions import Partitioned
from tenfold.data.sample import Sample
from tenfold.estimator.tuning import Curve, curve_from_folds, curve_from_sums, join_curves, row_sums
from tenfold.findings import collecting
from tenfold.models.linear.partitioned import (
    Fold,
    PartitionRows,
    Reduced,
    Request,
    View,
    answer,
    block_moments,
    in_step,
)
from tenfold.models.online.logistic_stream import new_stream, stream_at
from tenfold.models.ridge.logistic_problem import LogisticProblem, check_columns
from tenfold.numerics.orthonormal import Basis
from tenfold.numerics.probabilities import over_all_classes, probabilities
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.predictors.linear.streams import LogisticStream
from tenfold.resampling.losses import log_loss
from tenfold.solvers import newton
from tenfold.solvers.distributions import class_contrasts, class_loss, prior_outputs
from tenfold.solvers.lasso.moments import Moments
from tenfold.solvers.likelihood import Estimate, Likelihood
from tenfold.solvers.rows import Block, Rows, add_each

# The rows in memory on which a path finds its starting points.
PILOT_ROWS, _MOST_PILOT_CELLS = 20_000, 5_000_000
# Fits that share a pass each have a thread here, and a Hessian in each task's result.
_MOST_FITS_TOGETHER, _MOST_HESSIAN_CELLS = 256, 2_000_000


@dataclass(frozen=True)
class PartitionedLogistic(LogisticProblem):
    """`design` and `loss` are of the `pilot` rows alone, in the whole table's principal components."""

    sample: Partitioned
    view: View
    moments: Moments
    likelihood: Likelihood
    pilot: Sample

    @classmethod
    def of(
        cls, sample: Partitioned, blueprint: Blueprint, scaled: Mask, center: bool
    ) -> "PartitionedLogistic":
        rows = PartitionRows(sample, View(blueprint))
        moments = rows.total(block_moments)
        reduced = Reduced.of_rows(rows, moments, scaled, center)
        check_columns(len(reduced.spectrum.values) + center)
        return cls._posed(sample, rows.view, moments, reduced, center, draw_pilot(sample, blueprint))

    @classmethod
    def of_fold(
        cls, sample: Partitioned, fold: Fold, scaled: Mask, center: bool, pilot: Sample
    ) -> "PartitionedLogistic":
        """`sample` has the folds. The problem's own outline has only the classes that train this one."""
        assert sample.classes is not None
        classes = sample.classes[fold.view.present]
        own = replace(
            sample,
            y=np.arange(len(classes)),
            weights=fold.census.class_weights(classes),
            classes=classes,
            census=fold.census,
        )
        return cls._posed(
            own, fold.view, fold.train, Reduced.of_moments(fold.train, scaled, center), center, pilot
        )

    @classmethod
    def _posed(
        cls, sample: Partitioned, view: View, moments: Moments, reduced: Reduced, center: bool, pilot: Sample
    ) -> "PartitionedLogistic":
        scaling, spectrum, first = reduced.scaling, reduced.spectrum, int(center)
        slopes = scaling.factor[:, None] * spectrum.rotate(np.eye(len(spectrum.values)))
        # The basis has the intercept first, and θ has it last.
        axes = np.roll(linalg.block_diag(slopes, np.eye(first)), first, axis=0)
        lengths = np.sqrt(np.where(scaling.constant, 1.0, moments.scatter.diagonal()[:-1]))
        root, kept = np.diag(np.append(np.ones(first), 1 / lengths)), np.ones(len(lengths), dtype=bool)
        basis = Basis(center, kept, scaling.center, root, np.empty((len(kept), 0)))
        block, contrasts = view.block(pilot), class_contrasts(sample.n_classes)
        rows, least = PartitionRows(sample, view), sample.census.least_weight
        likelihood = Likelihood(rows, basis, axes, contrasts, sample.class_weights, least, delicate=False)
        in_memory = (
            basis.centered(block.design) @ axes,
            contrasts,
            class_loss(block.y, block.weights, contrasts),
        )
        return cls(sample, view.blueprint, scaling, spectrum, *in_memory, view, moments, likelihood, pilot)

    def starts(self, alphas: Vector) -> list[Matrix]:
        """The pilot's fits, with its share of each penalty. One that lacks a class would lead astray."""
        block = self.view.block(self.pilot)
        if len(np.unique(block.y)) < self.sample.n_classes:
            theta = np.zeros(self.likelihood.shape)
            theta[self.rank :] = prior_outputs(self.sample.class_weights, self.contrasts)
            return [theta] * len(alphas)
        share = block.weights.sum() / self.sample.weights.sum()
        with collecting():
            return [each.coefficients for each in LogisticProblem.path(self, share * alphas, exact=False)]

    def path(self, alphas: Vector, *, exact: bool) -> Iterator[newton.Solution]:
        return map(_solution, _descend(self.sample, [self], alphas, 1e-18 if exact else 1e-10))

    def deviance(self, solution: newton.Solution, alpha: float) -> float:
        return 2 * solution.objective - alpha * float(np.square(solution.coefficients[: self.rank]).sum())

    def stream(self, scaled: Mask, intercept: bool, predictor: LinearPredictor) -> LogisticStream:
        whole, n_rows = self.moments, len(self.sample)
        stream = replace(
            new_stream(self.pilot, scaled, intercept),
            weight=whole.weight,
            mean=whole.mean[:-1],
            variance=np.maximum(whole.scatter.diagonal()[:-1], 0) / whole.weight,
        )
        return stream_at(stream, predictor, n_rows, self.sample.census.squared_weights)

    def leave_one_out_curve(self, alphas: Vector) -> Curve:
        curves = []
        for some in _batches(alphas, [self]):
            ends = [descent.point for descent in _descend(self.sample, [self], some, 1e-10)]
            jobs = [(self.view, partial(_left_out_sums, end)) for end in ends]
            curves += [
                curve_from_sums(each, "approximate leave-one-out") for each in in_step(self.sample, jobs)
            ]
        return join_curves(curves)


def draw_pilot(sample: Partitioned, blueprint: Blueprint) -> Sample:
    return sample.thinned(min(PILOT_ROWS, _MOST_PILOT_CELLS // (len(blueprint) + 1)))


def _batches(alphas: Vector, problems: Sequence[PartitionedLogistic]) -> list[Vector]:
    cells = sum((len(each.likelihood.axes) * each.loss.n_outputs) ** 2 for each in problems)
    size = max(1, min(_MOST_FITS_TOGETHER // max(len(problems), 1), _MOST_HESSIAN_CELLS // max(cells, 1)))
    return np.array_split(alphas, -(-len(alphas) // size))


def _descend(
    sample: Partitioned, problems: Sequence[PartitionedLogistic], alphas: Vector, tolerance: float
) -> list[newton.Descent[Estimate]]:
    """The fit of each problem in turn at each alpha."""

    def solve(
        problem: PartitionedLogistic, alpha: float, start: Matrix, rows: Rows
    ) -> newton.Descent[Estimate]:
        penalty = np.diag(np.tile(problem.penalty(alpha), start.shape[1]))
        return Estimate(replace(problem.likelihood, rows=rows), start, penalty).descend(tolerance)

    jobs = [
        (problem.view, partial(solve, problem, alpha, start))
        for problem in problems
        for alpha, start in zip(alphas, problem.starts(alphas), strict=True)
    ]
    descents = in_step(sample, jobs) if jobs else []
    for alpha, descent in zip(np.tile(alphas, len(problems)), descents, strict=True):
        if not descent.converged:
            newton.note_unconverged(alpha)
    return descents


def _solution(end: newton.Descent[Estimate]) -> newton.Solution:
    """It has no scores, which stay with the rows."""
    theta = end.point.theta
    return newton.Solution(theta, theta[:0], end.point.objective, end.gap, end.iterations, end.converged)


def _left_out_sums(end: Estimate, rows: Rows) -> Sequence[Array]:
    likelihood, theta = replace(end.likelihood, rows=rows), end.theta
    hessian = Estimate(likelihood, theta, end.penalty).hessian

    def term(block: Block) -> tuple[Array, ...]:
        design = likelihood.columns(block) @ likelihood.outer
        held_out = newton.scores_without_each(design, likelihood.loss(block), design @ theta, hessian)
        return row_sums(log_loss(block.y, probabilities(held_out))[None], block.weights)

    return rows.total(term, add_each)


def logistic_fold_curves(
    sample: Partitioned, folds: Sequence[Fold], scaled: Callable[[Blueprint], Mask], center: bool
) -> Callable[[Vector], Curve]:
    """The cross-validated log loss, as a function of the alphas."""
    pilot = draw_pilot(sample, folds[0].view.blueprint)
    problems = {
        fold: PartitionedLogistic.of_fold(sample, fold, scaled(fold.view.blueprint), center, pilot)
        for fold in folds
        if len(fold.census.classes) > 1  # else it predicts its one class, whatever alpha
    }

    def curve(alphas: Vector) -> Curve:
        ends = map(_solution, _descend(sample, list(problems.values()), alphas, 1e-10))
        requests = []
        for fold in folds:
            predictors = [problems[fold].predictor(next(ends)) if fold in problems else None for _ in alphas]
            term = partial(_held_out_losses, predictors, fold.view.present, fold.census.n_rows)
            requests.append(Request(replace(fold.view, held_out=True), term))
        weights = np.array([fold.test.weight for fold in folds])
        return curve_from_folds(np.array(answer(sample, requests)) / weights[:, None], weights)

    return lambda alphas: join_curves([curve(some) for some in _batches(alphas, list(problems.values()))])


def _held_out_losses(
    predictors: Sequence[LinearPredictor | None], present: Array | None, n_trained: int, block: Block
) -> Vector:
    assert present is not None
    losses = []
    for each in predictors:
        scores = None if each is None else block.design @ each.coefficients + each.intercept
        chances = np.ones((len(block), 1)) if scores is None else probabilities(scores)
        losses.append(block.weights @ log_loss(block.y, over_all_classes(chances, present, n_trained)))
    return np.array(losses)
