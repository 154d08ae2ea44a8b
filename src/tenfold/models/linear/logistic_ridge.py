"""Logistic and softmax regression with a ridge penalty, tuned on a warm path."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Mask, Matrix, Vector
from tenfold.data.blueprint import MAX_LEVELS, Blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling
from tenfold.data.table import Table
from tenfold.errors import InputError
from tenfold.estimator.settings import check_flag, check_grid, check_number, is_auto, is_list
from tenfold.estimator.streaming import StreamingClassifier, with_every_level
from tenfold.estimator.summary import Part
from tenfold.estimator.tuning import (
    Curve,
    Tuning,
    can_leave_rows_out,
    cross_validate_path,
    curve_from_rows,
    join_curves,
    tune,
    tuning_metric,
)
from tenfold.findings import notify
from tenfold.models.linear.base import LinearClassifier, LinearFit
from tenfold.models.linear.logistic_stream import LogisticStream, new_stream, stream_after_fit
from tenfold.models.linear.predictor import LinearPredictor, in_data_units
from tenfold.parallel import root_seed, task_rng
from tenfold.resampling.folds import resolve_folds
from tenfold.resampling.losses import ROW_LOSSES
from tenfold.solvers import newton
from tenfold.solvers.losses import Loss, class_contrasts, class_loss, prior_outputs, probabilities
from tenfold.solvers.spectrum import Spectrum, decompose
from tenfold.store.records import record, require, saveable


@record("logistic_ridge_fit")
class LogisticRidgeFit(LinearFit):
    alpha: float
    tuning: Tuning | None
    statistics: dict[str, float]
    stream: LogisticStream

    def check(self) -> None:
        n_terms, n_scores = self.predictor.coefficients.shape
        require(
            self.stream.descent.theta.shape == (n_terms + 1, max(n_scores - 1, 1)), "a descent of this model"
        )


@dataclass(frozen=True)
class _Problem:
    """Training rows in principal-component coordinates, with the intercept's column last.

    The penalty does not change under rotation. The rotation leaves no more columns than rows, and
    makes them orthogonal, which conjugate gradients need.
    """

    sample: Sample
    blueprint: Blueprint
    scaling: Scaling
    spectrum: Spectrum
    design: Matrix
    contrasts: Matrix
    loss: Loss

    @property
    def rank(self) -> int:
        return len(self.spectrum.values)

    @property
    def is_large(self) -> bool:
        return newton.is_large(self.design.shape[1], self.loss.n_outputs)

    def penalty(self, alpha: float) -> Vector:
        return np.where(np.arange(self.design.shape[1]) < self.rank, alpha, 0.0)

    def automatic_grid(self) -> Vector:
        """Around the eigenvalues, the scale on which alpha acts. Costly fits get a short grid."""
        values = self.spectrum.values if self.rank else np.ones(1)
        if self.is_large:
            return np.geomspace(values.mean() / 3, values.mean() / 1000, 6)
        top, bottom = 10 * values.max(), 1e-4 * values.mean()
        return np.geomspace(top, bottom, round(4 * np.log10(top / bottom)))

    def path(self, alphas: Vector, *, exact: bool) -> Iterator[newton.Solution]:
        """A solution for each alpha, from the largest, each started from the one before."""
        theta = np.zeros((self.design.shape[1], self.loss.n_outputs))
        theta[self.rank :] = prior_outputs(self.sample.class_weights, self.contrasts)
        tolerance = 1e-16 if exact else 1e-3 if self.is_large else 1e-10
        for alpha in alphas:
            solution = newton.minimize(
                self.design, self.loss, self.penalty(alpha), theta, tolerance=tolerance
            )
            if not solution.converged:
                notify("convergence", f"The fit at alpha={alpha:.3g} did not converge. Try a larger alpha.")
            theta = solution.coefficients
            yield solution

    def predictor(self, solution: newton.Solution) -> LinearPredictor:
        theta = solution.coefficients @ self.contrasts.T
        slopes = self.spectrum.rotate(theta[: self.rank])
        coefficients, intercept = in_data_units(self.scaling, slopes, theta[self.rank :].sum(axis=0))
        return LinearPredictor(self.blueprint, coefficients, intercept, "logit")

    def leave_one_out_curve(self, alphas: Vector) -> Curve:
        """Approximate leave-one-out, for two classes."""
        loss, curves = ROW_LOSSES[tuning_metric(self.sample)], []
        for alpha, solution in zip(alphas, self.path(alphas, exact=False), strict=True):
            held_out = newton.left_out_scores(self.design, self.loss, self.penalty(alpha), solution.scores)
            losses = loss(self.sample.y, probabilities(held_out))[None]
            curves.append(curve_from_rows([(losses, self.sample.weights)], "approximate leave-one-out"))
        return join_curves(curves)


@saveable("logistic_ridge")
class LogisticRidge(LinearClassifier[LogisticRidgeFit], StreamingClassifier[LogisticRidgeFit]):
    """Logistic regression, or softmax for three or more classes: it minimises Σ log loss + α‖β‖²/2.

    `fit` finds the minimum by Newton's method. `partial_fit` approaches it by mini-batch stochastic
    gradient descent, with the sum and the columns' scales taken over all the rows passed so far.

    Parameters
    ----------
    alpha : "auto", number or list
        The penalty, above 0: scikit-learn's 1 / C. A list is searched. "auto" builds a grid from the
        design, and extends it while the best point is at an edge. A stream cannot be searched:
        there, "auto" is what `fit` chose, or else 1.
    cv : "auto", count, splitter or list of splits
        "auto" is approximate leave-one-out for two classes and up to 1,000 terms, and else five folds.
    stream_size : number, optional
        For `partial_fit`: the number of rows (or their total weight) that the sum of losses stands for. Set
        it when passing a table more than once, or each pass will count as new rows and weaken the penalty.
    rule, formula, standardize, fit_intercept, missing, max_levels, random_state, n_jobs
        As for `Ridge`.
    """

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        cv: Any = "auto",
        rule: str = "min",
        stream_size: float | None = None,
        formula: str | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        missing: str = "fill",
        max_levels: int | None = MAX_LEVELS,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.alpha = alpha
        self.cv = cv
        self.rule = rule
        self.stream_size = stream_size
        self.formula = formula
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.max_levels = max_levels
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, sample: Sample) -> LogisticRidgeFit:
        automatic = is_auto(self.alpha)
        given = None if automatic else check_grid("alpha", self.alpha, strict=True)
        problem = self._problem(sample)
        alphas = problem.automatic_grid() if given is None else given
        tuning = self._tune(problem, alphas, automatic) if automatic or is_list(self.alpha) else None
        alpha = float(alphas[0]) if tuning is None else tuning.value("alpha")
        solution = next(problem.path(np.array([alpha]), exact=True))
        shares = sample.class_weights / sample.class_weights.sum()
        statistics = {
            "alpha": alpha,
            "deviance": 2 * problem.loss.value(solution.scores),
            "null_deviance": float(-2 * sample.class_weights @ np.log(shares)),
            "objective": solution.objective,
            "iterations": solution.iterations,
        }
        predictor = problem.predictor(solution)
        stream = stream_after_fit(
            sample, self._scaled(problem.blueprint), bool(self.fit_intercept), predictor
        )
        return LogisticRidgeFit(predictor, alpha, tuning, statistics, stream)

    def _learn_batch(self, model: LogisticRidgeFit | None, sample: Sample) -> LogisticRidgeFit:
        alpha = self._stream_alpha(model)
        total = (
            None if self.stream_size is None else check_number("stream_size", self.stream_size, strict=True)
        )
        if model is None:
            blueprint = self._blueprint(with_every_level(sample))
            stream = new_stream(
                sample, self._scaled(blueprint), check_flag("fit_intercept", self.fit_intercept)
            )
        else:
            blueprint, stream = model.predictor.blueprint, model.stream
        order = task_rng(root_seed(self.random_state), stream.descent.steps).permutation(len(sample))
        stream = stream.after(blueprint.apply(sample.table), sample, alpha, total, order)
        statistics = {"alpha": alpha, "steps": stream.descent.steps}
        return LogisticRidgeFit(
            stream.predictor(blueprint, sample.n_classes), alpha, None, statistics, stream
        )

    def _stream_alpha(self, model: LogisticRidgeFit | None) -> float:
        if not is_auto(self.alpha) and not is_list(self.alpha):
            return check_number("alpha", self.alpha, strict=True)
        if model is not None:
            return model.alpha
        if is_list(self.alpha):
            raise InputError(
                "partial_fit cannot search a list. Give alpha a number, or call fit on a first batch."
            )
        message = (
            "partial_fit cannot tune alpha, so it is 1. Give alpha a number, or call fit on a first batch."
        )
        notify("alpha_untuned", message)
        return 1.0

    def _scaled(self, blueprint: Blueprint) -> Mask:
        return ~blueprint.indicator & check_flag("standardize", self.standardize)

    def _problem(self, sample: Sample) -> _Problem:
        blueprint, design, scaling = self._penalised_design(sample, self.standardize)
        scaled, roots = scaling.apply(design), np.sqrt(sample.weights)[:, None]
        scaled *= roots
        spectrum = decompose(scaled)
        rotated = np.ones((len(sample), len(spectrum.values) + bool(self.fit_intercept)))
        components = np.multiply(
            spectrum.vectors, np.sqrt(spectrum.values), out=rotated[:, : len(spectrum.values)]
        )
        components /= roots
        if not rotated.shape[1]:
            raise InputError("Every column is 0 and fit_intercept is False, so there is nothing to fit.")
        contrasts = class_contrasts(sample.n_classes)
        loss = class_loss(sample.y, sample.weights, contrasts)
        return _Problem(sample, blueprint, scaling, spectrum, rotated, contrasts, loss)

    def _tune(self, problem: _Problem, grid: Vector, automatic: bool) -> Tuning:
        sample = problem.sample
        by_row = can_leave_rows_out(self.cv, sample) and sample.n_classes == 2 and not problem.is_large
        folds = [] if by_row else resolve_folds(self.cv, sample, 5, root_seed(self.random_state))

        def evaluate(alphas: Vector) -> Curve:
            if by_row:
                return problem.leave_one_out_curve(alphas)
            return cross_validate_path(partial(self._path, alphas), len(alphas), sample, folds, self.n_jobs)

        return tune("alpha", grid, evaluate, self.rule, sample, extend=automatic)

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
        return [
            *self._describe_tuning(),
            self.statistics(),
            *self._describe_classes(),
            *self._describe_coefficients(),
        ]
