"""Logistic and softmax regression with a ridge penalty, tuned on a warm path."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Mask, Vector
from tenfold.data.blueprint import MAX_LEVELS, Blueprint
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.errors import InputError
from tenfold.estimator.streaming import StreamingClassifier, with_every_level
from tenfold.estimator.tuning import (
    Curve,
    can_leave_rows_out,
    fold_curves,
    is_too_sure,
    tune,
    tune_above_certainty,
)
from tenfold.findings import notify
from tenfold.interface.settings import check_flag, check_grid, check_number, is_auto, is_list
from tenfold.interface.summary import Part
from tenfold.models.linear.base import LinearClassifier, scaled_terms
from tenfold.models.online.logistic_stream import new_stream, stream_after, stream_after_fit, stream_predictor
from tenfold.models.ridge.logistic_passes import (
    fold_curves_in_passes,
    pose_in_passes,
)
from tenfold.models.ridge.logistic_problem import LogisticProblem, pose_logistic
from tenfold.predictors.linear.ridge import LogisticRidgeFit
from tenfold.predictors.tuning import Tuning
from tenfold.runtime.parallel import root_seed, task_rng
from tenfold.solvers.distributions import null_loss
from tenfold.store.records import saveable_estimator


@saveable_estimator("logistic_ridge")
class LogisticRidge(LinearClassifier[LogisticRidgeFit], StreamingClassifier[LogisticRidgeFit]):
    """Logistic regression, or softmax for three or more classes: it minimises Σ log loss + α‖β‖²/2.

    `fit` finds the minimum by Newton's method. `partial_fit` approaches it by mini-batch stochastic
    gradient descent, with the sum and the columns' scales taken over all the rows passed so far.

    Parameters
    ----------
    alpha : "auto", number or list
        The penalty, above 0: scikit-learn's 1 / C. A list is searched. "auto" builds a grid from the
        design, and extends it while the best point is at an edge. If the classes are separated, it ends
        where the training rows' log losses sum to 1, or to as little as 0.1 in a wide table.
        A stream cannot be searched: there, "auto" is what `fit` chose, or else 1.
    cv : "auto", count, splitter or list of splits
        "auto" is approximate leave-one-out for two classes and up to 1,000 terms, and else five folds.
    stream_size : number, optional
        For `partial_fit`: the number of rows (or their total weight) that the sum of losses stands for. Set
        it when passing a table more than once, or each pass will count as new rows and weaken the penalty.
    rule, formula, standardize, fit_intercept, missing, max_levels, random_state, n_jobs
        As for `Ridge`.
    """

    _accepts_partitions = True

    alpha: Any = "auto"
    _: KW_ONLY
    cv: Any = "auto"
    rule: str = "min"
    stream_size: float | None = None
    formula: str | None = None
    standardize: bool = True
    fit_intercept: bool = True
    missing: str = "fill"
    max_levels: int | None = MAX_LEVELS
    random_state: Any = 0
    n_jobs: int | None = -1

    def _learn(self, sample: Sample) -> LogisticRidgeFit:
        automatic = is_auto(self.alpha)
        given = None if automatic else check_grid("alpha", self.alpha, strict=True)
        problem = self._problem(sample)
        alphas = problem.automatic_grid() if given is None else given
        tuning = self._tune(problem, alphas, automatic) if automatic or is_list(self.alpha) else None
        alpha = float(alphas[0]) if tuning is None else tuning.value("alpha")
        solution = next(problem.path(np.array([alpha]), exact=True))
        if automatic and tuning and is_too_sure(problem.deviance(solution, alpha), sample, problem.rank):
            tuning = tune_above_certainty(tuning, problem.deviances, problem.rank, self.rule, sample)
            alpha = tuning.value("alpha")
            solution = next(problem.path(np.array([alpha]), exact=True))
        statistics = {
            "alpha": alpha,
            "deviance": problem.deviance(solution, alpha),
            "null_deviance": 2 * null_loss(sample.class_weights, bool(self.fit_intercept)),
            "objective": solution.objective,
            "iterations": solution.iterations,
        }
        predictor, scaled = problem.predictor(solution), self._scaled(problem.blueprint)
        stream = stream_after_fit(sample, scaled, bool(self.fit_intercept), predictor)
        return LogisticRidgeFit(predictor, alpha, tuning, statistics, stream)

    def _learn_batch(self, model: LogisticRidgeFit | None, sample: Sample) -> LogisticRidgeFit:
        alpha = self._stream_alpha(model)
        size = self.stream_size
        total = None if size is None else check_number("stream_size", size, strict=True)
        if model is None:
            blueprint = self._blueprint(with_every_level(sample))
            intercept = check_flag("fit_intercept", self.fit_intercept)
            stream = new_stream(sample, self._scaled(blueprint), intercept)
        else:
            blueprint, stream = model.predictor.blueprint, model.stream
        order = task_rng(root_seed(self.random_state), stream.descent.steps).permutation(len(sample))
        stream = stream_after(stream, blueprint.apply(sample.table), sample, alpha, total, order)
        statistics = {"alpha": alpha, "steps": stream.descent.steps}
        predictor = stream_predictor(stream, blueprint, sample.n_classes)
        return LogisticRidgeFit(predictor, alpha, None, statistics, stream)

    def _stream_alpha(self, model: LogisticRidgeFit | None) -> float:
        if not is_auto(self.alpha) and not is_list(self.alpha):
            return check_number("alpha", self.alpha, strict=True)
        if model is not None:
            return model.alpha
        remedy = "Give alpha a number, or call fit on a first batch."
        if is_list(self.alpha):
            raise InputError(f"partial_fit cannot search a list. {remedy}")
        notify("alpha_untuned", f"partial_fit cannot tune alpha, so it is 1. {remedy}")
        return 1.0

    def _scaled(self, blueprint: Blueprint) -> Mask:
        return scaled_terms(blueprint, self.standardize)

    def _problem(self, sample: Sample) -> LogisticProblem:
        blueprint, center = self._blueprint(sample), check_flag("fit_intercept", self.fit_intercept)
        pose = pose_logistic if sample.in_memory else pose_in_passes
        return pose(sample, blueprint, self._scaled(blueprint), center)

    def _tune(self, problem: LogisticProblem, grid: Vector, automatic: bool) -> Tuning:
        sample = problem.sample
        by_row = can_leave_rows_out(self.cv, sample) and sample.n_classes == 2 and not problem.is_large
        evaluate = problem.leave_one_out_curve if by_row else self._fold_curves(sample)
        return tune("alpha", grid, evaluate, self.rule, sample, extend=automatic)

    def _fold_curves(self, sample: Sample) -> Callable[[Vector], Curve]:
        if measured := self._measured_folds(sample, 5):
            return fold_curves_in_passes(measured, self._scaled, bool(self.fit_intercept))
        return fold_curves(self._path, sample, self._folds(sample, 5), self.n_jobs)

    def _path(self, alphas: Vector, train: Sample, test: Table) -> Array:
        problem = self._problem(train)
        return np.array([problem.predictor(each).predict(test) for each in problem.path(alphas, exact=False)])

    @property
    def alpha_(self) -> float:
        """The penalty of the fit."""
        return self._model.alpha

    def statistics(self) -> pd.Series:
        """`alpha`, `deviance`, `null_deviance`, the penalised `objective`, and Newton's `iterations`.

        After `partial_fit`, which keeps no rows, only `alpha` and the descent's `steps`.
        """
        return pd.Series(self._model.statistics)

    def _describe(self) -> list[Part]:
        tuning, classes = self._describe_tuning(), self._describe_classes()
        return [*tuning, self.statistics(), *classes, *self._describe_coefficients()]
