"""The lasso on partitions, from the moments of all the rows and of each fold's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tenfold.arrays import Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.partitions import Partitioned
from tenfold.data.scaling import Scaling
from tenfold.estimator.tuning import Curve, curve_from_folds
from tenfold.models.lasso.folds import Solver, fold_mean_squared_errors
from tenfold.models.lasso.problem import Problem, Training, to_path
from tenfold.models.linear.partitioned import Fold, PartitionRows, View, block_moments
from tenfold.predictors.linear.lasso import LassoPath
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.runtime.parallel import run_tasks
from tenfold.solvers.lasso.moments import Moments


@dataclass(frozen=True)
class PartitionedTraining(Training):
    """Training rows with no `design` in memory."""

    sample: Partitioned

    @cached_property
    def moments(self) -> Moments:
        return PartitionRows(self.sample, View(self.blueprint)).total(block_moments)

    def problem(self) -> tuple[Scaling, Problem]:
        return self.moments.problem(self.scaled, self.factors, center=self.center)

    def sums_of_squares(self, predictor: LinearPredictor) -> tuple[float, float]:
        whole, terms = self.moments, np.arange(len(self.blueprint))
        mse = whole.mean_squared_errors(terms, predictor.coefficients, predictor.intercept)[0]
        tss = whole.scatter[-1, -1] + (0.0 if self.center else whole.weight * whole.mean[-1] ** 2)
        return float(mse * whole.weight), float(tss)


class PartitionedFolds:
    """A `Route` on which each fold has its own design, as on `Refits`, and yet no row is seen again."""

    def __init__(
        self,
        training: Training,
        folds: Sequence[Fold],
        prepare: Callable[[Blueprint], Training],
        n_jobs: int | None,
    ) -> None:
        self._folds, self._prepare, self._n_jobs = folds, prepare, n_jobs
        self.scaling, self.problem = training.problem()

    def run(self, solver: Solver, alphas: Vector, ratio: float) -> tuple[LassoPath, Curve]:
        def score(fold: Fold) -> Vector:
            own = self._prepare(fold.view.blueprint)
            posed = fold.train.problem(own.scaled, own.factors, center=own.center)
            return fold_mean_squared_errors(*posed, fold.test, solver, alphas, ratio)

        errors = run_tasks(score, self._folds, self._n_jobs)
        curve = curve_from_folds(np.array(errors), np.array([fold.test.weight for fold in self._folds]))
        return to_path(self.scaling, solver(self.problem, alphas, ratio)), curve
