"""`LogisticRidge` for rows that are not in memory. The fits of every fold and alpha share their passes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from tenfold.arrays import Array, Mask, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample
from tenfold.estimator.passes import Design, MeasuredFold, design_of, totals
from tenfold.estimator.tuning import Curve, curve_from_folds, curve_from_sums, join_curves, row_sums
from tenfold.findings import collecting
from tenfold.models.ridge.logistic_problem import EXACT, SCORED, LogisticProblem, check_columns
from tenfold.models.ridge.reduced import ReducedRows
from tenfold.numerics.probabilities import over_all_classes, probabilities
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.resampling.losses import log_loss
from tenfold.solvers import newton
from tenfold.solvers.distributions import class_loss
from tenfold.solvers.lockstep import Derivatives, Minimum, newton_steps, run_together
from tenfold.solvers.rows import Block, add_each

# The pilot is a subsample in memory, on which a path finds its starting points. Its design takes 40 MB at most.
PILOT_ROWS, _MOST_PILOT_CELLS = 20_000, 5_000_000
# Each task of a pass returns a Hessian for every fit that shares the pass. These take 16 MB.
_MOST_HESSIAN_CELLS = 2_000_000


@dataclass(frozen=True)
class LogisticPasses(LogisticProblem):
    """`block` holds the pilot alone. Any other rows have the components `scaled(rows).design @ axes`."""

    scaled: Design
    axes: Matrix

    def rotated(self, sums: Derivatives) -> Derivatives:
        """Derivatives in the components, from those in the scaled columns. Rotating the rows would cost more."""
        loss, gradient, hessian = sums
        each_output = np.kron(np.eye(gradient.shape[1]), self.axes)
        return loss, self.axes.T @ gradient, each_output.T @ hessian @ each_output

    def starts(self, alphas: Vector) -> list[Matrix]:
        """The pilot's fits, with its share of each penalty. One that lacks a class would lead astray."""
        if len(np.unique(self.block.y)) < self.sample.n_classes:
            return [self.null_theta()] * len(alphas)
        share = self.block.weights.sum() / self.sample.weights.sum()
        with collecting():
            return [each.coefficients for each in LogisticProblem.path(self, share * alphas, exact=False)]

    def path(self, alphas: Vector, *, exact: bool) -> Iterator[newton.Solution]:
        return (solution for solution, _ in _minima([self], alphas, EXACT if exact else SCORED))

    def deviance(self, solution: newton.Solution, alpha: float) -> float:
        return 2 * solution.objective - alpha * float(np.square(solution.coefficients[: self.rank]).sum())

    def leave_one_out_curve(self, alphas: Vector) -> Curve:
        sums = []
        for some in _batches(alphas, [self]):
            minima = _minima([self], some, SCORED)
            terms = [partial(_left_out_sums, self.contrasts, self.axes, each) for each in minima]
            sums += totals(self.sample, [(self.scaled, term) for term in terms], add_each)
        return join_curves([curve_from_sums(each, "approximate leave-one-out") for each in sums])


def pose_in_passes(sample: Sample, blueprint: Blueprint, scaled: Mask, center: bool) -> LogisticPasses:
    design = design_of(blueprint)
    reduced = ReducedRows.of_rows(sample.as_rows(design), scaled, center)
    check_columns(len(reduced.spectrum.values) + center)
    return _posed(sample, blueprint, design, reduced, center, _draw_pilot(sample, blueprint))


def _posed(
    sample: Sample, blueprint: Blueprint, design: Design, reduced: ReducedRows, center: bool, pilot: Sample
) -> LogisticPasses:
    scaling, spectrum = reduced.scaling, reduced.spectrum
    axes = linalg.block_diag(spectrum.rotate(np.eye(len(spectrum.values))), np.eye(int(center)))

    def scaled(rows: Sample) -> Block:
        block = design(rows)
        ones = np.ones((len(block), int(center)))
        return replace(block, design=np.hstack([scaling.apply(block.design), ones]))

    block = scaled(pilot)
    components = replace(block, design=block.design @ axes)
    return LogisticPasses(sample, blueprint, scaling, spectrum, components, scaled, axes)


def _draw_pilot(sample: Sample, blueprint: Blueprint) -> Sample:
    return sample.thinned(min(PILOT_ROWS, _MOST_PILOT_CELLS // (len(blueprint) + 1)))


def _batches(alphas: Vector, problems: Sequence[LogisticPasses]) -> list[Vector]:
    """The alphas, in groups whose fits can share a pass."""
    cells = sum((len(each.axes) * each.loss.n_outputs) ** 2 for each in problems)
    size = max(1, _MOST_HESSIAN_CELLS // max(cells, 1))
    return np.array_split(alphas, -(-len(alphas) // size))


def _minima(problems: Sequence[LogisticPasses], alphas: Vector, tolerance: float) -> list[Minimum]:
    """The fit of each problem in turn at each alpha. The problems must be of one sample."""
    fits = [
        newton_steps(start, problem.penalty(alpha), tolerance)
        for problem in problems
        for alpha, start in zip(alphas, problem.starts(alphas), strict=True)
    ]

    def measure(trials: dict[int, Matrix]) -> list[Derivatives]:
        owners = [(problems[position // len(alphas)], theta) for position, theta in trials.items()]
        requests = [
            (each.scaled, partial(_derivatives, each.contrasts, each.axes @ at)) for each, at in owners
        ]
        sums = totals(problems[0].sample, requests, add_each)
        return [each.rotated(own) for (each, _), own in zip(owners, sums, strict=True)]

    minima = run_together(fits, measure)
    for alpha, (solution, _) in zip(np.tile(alphas, len(problems)), minima, strict=True):
        if not solution.converged:
            newton.note_unconverged(alpha)
    return minima


def _derivatives(contrasts: Matrix, theta: Matrix, block: Block) -> Derivatives:
    loss, scores = class_loss(block.y, block.weights, contrasts), block.design @ theta
    errors, curvature = loss.derivatives(scores)
    hessian = newton.hessian(block.design, curvature, np.zeros(len(theta)), theta.shape[1])
    return loss.value(scores), block.design.T @ errors, hessian


def _left_out_sums(contrasts: Matrix, axes: Matrix, minimum: Minimum, block: Block) -> tuple[Array, ...]:
    solution, hessian = minimum
    design, loss = block.design @ axes, class_loss(block.y, block.weights, contrasts)
    held_out = newton.scores_without_each(design, loss, design @ solution.coefficients, hessian)
    return row_sums(log_loss(block.y, probabilities(held_out))[None], block.weights)


def fold_curves_in_passes(
    folds: Sequence[MeasuredFold], scaled: Callable[[Blueprint], Mask], center: bool
) -> Callable[[Vector], Curve]:
    """The cross-validated log loss, as a function of the alphas."""
    sample = folds[0].sample
    pilot = _draw_pilot(sample, folds[0].blueprint)

    def pose(fold: MeasuredFold) -> LogisticPasses:
        reduced = ReducedRows.of_moments(fold.train, scaled(fold.blueprint), center)
        return _posed(fold.sample, fold.blueprint, fold.train_design, reduced, center, pilot)

    # A fold with one class predicts that class, whatever alpha.
    problems = {fold: pose(fold) for fold in folds if fold.sample.n_classes > 1}

    def curve(alphas: Vector) -> Curve:
        ends = (solution for solution, _ in _minima(list(problems.values()), alphas, SCORED))
        requests = []
        for fold in folds:
            predictors = [problems[fold].predictor(next(ends)) if fold in problems else None for _ in alphas]
            losses = partial(_test_losses, predictors, fold.present, len(fold.sample))
            requests.append((fold.test_design, losses))
        weights = np.array([fold.test.weight for fold in folds])
        return curve_from_folds(np.array(totals(sample, requests)) / weights[:, None], weights)

    return lambda alphas: join_curves([curve(some) for some in _batches(alphas, list(problems.values()))])


def _test_losses(
    predictors: Sequence[LinearPredictor | None], present: Mask, n_trained: int, block: Block
) -> Vector:
    losses = []
    for each in predictors:
        scores = None if each is None else block.design @ each.coefficients + each.intercept
        chances = np.ones((len(block), 1)) if scores is None else probabilities(scores)
        losses.append(block.weights @ log_loss(block.y, over_all_classes(chances, present, n_trained)))
    return np.array(losses)
