"""Three routes to the path of all the rows and its cross-validated curve. They give the same answer.

`Refits` starts each fold from nothing. In memory, the others share one design among the folds, so they
serve only when a fold's blueprint would be the same as the whole table's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Protocol

import numpy as np
from scipy import sparse

from tenfold.arrays import Array, Vector
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling, mean_of
from tenfold.data.table import Table
from tenfold.estimator.tuning import Curve, cross_validate_path, curve_from_folds, fold_errors, tuning_metric
from tenfold.models.lasso.problem import Training, to_path
from tenfold.predictors.linear.lasso import LassoPath
from tenfold.resampling.folds import Split
from tenfold.runtime.parallel import run_tasks
from tenfold.solvers.lasso.gram import Effort, Penalty, Solutions
from tenfold.solvers.lasso.lars import LassoProblem, exact_path
from tenfold.solvers.lasso.moments import Moments, complements, moments_of
from tenfold.solvers.lasso.rows import RowProblem, paths_together

# The shortcuts hold every fold's state at once.
_MOST_FOLDS_TOGETHER = 20
_MOST_MOMENT_CELLS = 25_000_000
# On a grid of this many alphas, each fit starts close to its solution, and a fold can use a rough tolerance.
_LONG_GRID = 50


@dataclass(frozen=True)
class Solver:
    """How to fit a path. `rough` is the tolerance on a long grid of a fold, whose fits are only scored."""

    lars: bool
    effort: Effort
    rough: float

    def for_folds(self, alphas: Vector) -> "Solver":
        tol = max(self.effort.tol, self.rough if len(alphas) >= _LONG_GRID else 0.0)
        return replace(self, effort=self.effort._replace(tol=tol))

    def __call__(self, problem: LassoProblem, alphas: Vector, ratio: float) -> Solutions:
        if self.lars:
            return exact_path(problem, alphas[-1]).at(alphas, self.effort.tol)
        return problem.path(alphas, ratio, self.effort)


class Route(Protocol):
    """`problem` and `scaling` are those of all the rows."""

    scaling: Scaling

    @property
    def problem(self) -> LassoProblem: ...

    def run(self, solver: Solver, alphas: Vector, ratio: float) -> tuple[LassoPath, Curve]: ...


def choose_route(
    training: Training, folds: Sequence[Split], prepare: Callable[[Sample], Training], n_jobs: int | None
) -> Route:
    sample = training.sample
    if training.design is sample.table.values and not sparse.issparse(training.design):
        small = len(folds) * len(training.blueprint) ** 2 <= _MOST_MOMENT_CELLS
        scored_by_moments = training.suits_moments and tuning_metric(sample) == "mse"
        if scored_by_moments and small and _is_partition(folds, sample):
            measure = partial(moments_of, training.design, sample.y, sample.weights)
            parts = run_tasks(measure, [test for _, test in folds], n_jobs)
            measured = [(training, *pair) for pair in zip(complements(parts), parts, strict=True)]
            return FoldMoments(*training.moment_problem(reduce(add, parts)), measured, n_jobs)
        if training.is_wide and training.center and len(folds) <= _MOST_FOLDS_TOGETHER:
            scaling, whole = training.row_problem()
            views = [view for train, _ in folds if (view := _fold_view(training, whole, train)) is not None]
            if len(views) == len(folds):
                return Together(training, scaling, whole, views, folds)
    return Refits(sample, *training.problem(), folds, prepare, n_jobs)


@dataclass
class Refits:
    sample: Sample
    scaling: Scaling
    problem: LassoProblem
    folds: Sequence[Split]
    prepare: Callable[[Sample], Training]
    n_jobs: int | None

    def run(self, solver: Solver, alphas: Vector, ratio: float) -> tuple[LassoPath, Curve]:
        def predict(train: Sample, test: Table) -> Array:
            training = self.prepare(train)
            scaling, problem = training.problem()
            path = to_path(scaling, solver.for_folds(alphas)(problem, alphas, ratio))
            return path.predict(training.blueprint.apply(test), classify=train.classes is not None)

        curve = cross_validate_path(predict, len(alphas), self.sample, self.folds, self.n_jobs)
        return to_path(self.scaling, solver(self.problem, alphas, ratio)), curve


@dataclass
class FoldMoments:
    """Least squares that never sees a row. A fold is its design, and its training and held-out moments."""

    scaling: Scaling
    problem: LassoProblem
    folds: Sequence[tuple[Training, Moments, Moments]]
    n_jobs: int | None

    def run(self, solver: Solver, alphas: Vector, ratio: float) -> tuple[LassoPath, Curve]:
        def score(fold: tuple[Training, Moments, Moments]) -> Vector:
            training, train, test = fold
            scaling, problem = training.moment_problem(train)
            path = to_path(scaling, solver.for_folds(alphas)(problem, alphas, ratio))
            return test.mean_squared_errors(path.terms, path.coefficients[:, 0], path.intercepts[0])

        errors = run_tasks(score, self.folds, self.n_jobs)
        curve = curve_from_folds(np.array(errors), np.array([test.weight for *_, test in self.folds]))
        return to_path(self.scaling, solver(self.problem, alphas, ratio)), curve


@dataclass
class Together:
    """A wide design, whose fits all advance together so that one pass over it serves them all."""

    training: Training
    scaling: Scaling
    problem: RowProblem
    views: Sequence[RowProblem]
    folds: Sequence[Split]

    def run(self, solver: Solver, alphas: Vector, ratio: float) -> tuple[LassoPath, Curve]:
        problems, sample = [self.problem, *self.views], self.training.sample
        if solver.lars:
            solutions = [solver(problem, alphas, ratio) for problem in problems]
        else:
            efforts = [solver.effort] + [solver.for_folds(alphas).effort] * len(self.views)
            solutions = paths_together(problems, alphas, ratio, efforts)
        whole, *paths = (to_path(self.scaling, each) for each in solutions)
        scores = []
        for path, (_, rows) in zip(paths, self.folds, strict=True):
            test = sample.take(rows)
            scores.append(fold_errors(test, path.predict(test.table.values, classify=test.n_classes > 0)))
        errors, weights = zip(*scores, strict=True)
        return whole, curve_from_folds(np.array(errors), np.array(weights))


def _is_partition(folds: Sequence[Split], sample: Sample) -> bool:
    """Whether each row is held out once, and trains in every other fold."""
    groups = [[test for _, test in folds], *folds]
    return all((np.bincount(np.concatenate(rows), minlength=len(sample)) == 1).all() for rows in groups)


def _fold_view(training: Training, whole: RowProblem, train: Array) -> RowProblem | None:
    """A fold's problem on the whole table's columns, with its own scaling as the penalty's units.

    There is none if the fold lacks a class, or if a held-out outlier dwarfs the rest of its column.
    """
    sample, columns = training.sample, whole.columns
    shares = whole.shares * np.bincount(train, minlength=len(sample))
    shares /= shares.sum()
    if sample.n_classes and len(np.unique(sample.y[train])) < sample.n_classes:
        return None
    squares = np.einsum("ji,ji,i->j", columns, columns, shares)
    variances = squares - np.square(columns @ shares)
    flat = variances <= 1e-4 * squares
    if np.ptp(columns[flat][:, train], axis=1).any():
        return None
    flat[-1] = False
    scaled = np.append(training.scaled, False) & ~flat
    units = np.sqrt(variances, out=np.ones(len(flat)), where=scaled)
    level = 0.0 if sample.n_classes else mean_of(whole.y[train], shares[train])
    y = whole.y if sample.n_classes else whole.y - level
    size = 1.0 if sample.n_classes else np.sqrt(shares @ y**2)
    sizes = np.where(flat, 0.0, np.sqrt(squares) * size)
    penalty = Penalty(whole.penalty.factors, units, sizes, training.target_scale(shares))
    return RowProblem(columns, y, shares, sample.n_classes, whole.level + level, penalty)
