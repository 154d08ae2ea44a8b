"""Kernel logistic regression: logistic or softmax ridge on the kernel's principal components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.estimator.base import Classifier
from tenfold.estimator.tuning import (
    Curve,
    can_leave_rows_out,
    choose,
    extend_search,
    fold_curves,
    is_too_sure,
    tune_above_certainty,
)
from tenfold.interface.settings import check_grid, is_auto, is_list
from tenfold.models.kernel.base import KernelModel, KernelPlan
from tenfold.models.kernel.components import Components, Rows, find_components
from tenfold.models.kernel.search import searched_parts, with_bandwidths
from tenfold.models.ridge.logistic_problem import approximate_left_out_curve
from tenfold.numerics.probabilities import probabilities
from tenfold.predictors.kernel.fits import KernelLogisticFit
from tenfold.predictors.kernel.predictor import KernelPredictor
from tenfold.predictors.tuning import Tuning
from tenfold.solvers import newton
from tenfold.solvers.distributions import class_contrasts, class_loss, null_loss, prior_outputs
from tenfold.solvers.newton import Loss
from tenfold.store.records import saveable_estimator

# Past this many numbers in the design, fits stop short of the last digits, which no prediction shows.
_COSTLY = 250_000
# Newton's tolerance while alpha is tuned, and in the final fit.
_TOLERANCES, _COSTLY_TOLERANCES = (1e-10, 1e-16), (1e-3, 1e-8)
# Past this many parameters, steps are by conjugate gradients, which suit the orthogonal components.
_MOST_BY_CHOLESKY = 400


@dataclass(frozen=True)
class _ComponentProblem:
    sample: Sample
    components: Components
    design: Matrix
    contrasts: Matrix
    loss: Loss

    @classmethod
    def of(cls, rows: Rows, components: Components) -> "_ComponentProblem":
        sample, contrasts = rows.sample, class_contrasts(rows.sample.n_classes)
        design = components.into_scores(sample.weights, rows.intercept)
        return cls(sample, components, design, contrasts, class_loss(sample.y, sample.weights, contrasts))

    @property
    def penalised(self) -> Array:
        return np.arange(self.design.shape[1]) < len(self.components.spectrum.values)

    def path(self, alphas: Vector, *, final: bool = False) -> Iterator[newton.Solution]:
        """A solution for each alpha, from the largest, each started from the one before."""
        theta = np.zeros((self.design.shape[1], self.loss.n_outputs))
        theta[~self.penalised] = prior_outputs(self.sample.class_weights, self.contrasts)
        costly = self.design.size > _COSTLY
        tolerance = (_COSTLY_TOLERANCES if costly else _TOLERANCES)[final]
        iterative = costly or theta.size > _MOST_BY_CHOLESKY
        return newton.ridge_path(
            self.design, self.loss, self.penalised, alphas, theta, tolerance=tolerance, iterative=iterative
        )

    def deviances(self, alphas: Vector) -> Iterator[float]:
        return (2 * self.loss.value(solution.scores) for solution in self.path(alphas))

    def predictor(self, solution: newton.Solution) -> KernelPredictor:
        return self.components.predictor(solution.coefficients @ self.contrasts.T, "logit")

    def leave_one_out_curve(self, alphas: Vector) -> Curve:
        penalties = (alpha * self.penalised for alpha in alphas)
        return approximate_left_out_curve(self.sample, self.design, self.loss, penalties, self.path(alphas))


# Gives the problem of all rows, which is not built until it is needed.
_Posed = Callable[[], _ComponentProblem]


@saveable_estimator("kernel_logistic")
class KernelLogistic(KernelModel[KernelLogisticFit], Classifier[KernelLogisticFit]):
    """Logistic regression on a kernel's features, or softmax for three or more classes.

    It minimises Σ log loss + α‖f‖²/2, where f(x) = Σ cᵢ k(x, xᵢ). A bandwidth that is "auto" or a list
    gets the value that kernel ridge picks for the class indicators.

    Parameters
    ----------
    kernel : kernel, name or function
        As for `KernelRidge`.
    alpha : "auto", number or list
        The penalty, above 0: scikit-learn's 1 / C. A list is searched. "auto" starts from the alpha
        of kernel ridge, and extends its grid while the best point is at an edge. If the classes are
        separated, it ends before the probabilities are surer than the rows can show, as in `LogisticRidge`.
    method : "standard" or "compact"
        As for `KernelRidge`. "compact" fits the classes' indicators by least squares, with alpha as that
        fit's penalty, and then a softmax's scale and intercepts to their held-out values. A few
        steps on the log loss, at a quarter of that penalty, finish the fit.
    cv : "auto", count, splitter or list of splits
        "auto" is exact leave-one-out for the bandwidth. For alpha it is approximate leave-one-out with
        two classes, and else five folds, or three past 2,000 rows.
    rule, n_components, standardize, clip, fit_intercept, missing, max_levels, random_state, n_jobs
        As for `KernelRidge`.
    """

    def _learn(self, sample: Sample) -> KernelLogisticFit:
        alphas = None if is_auto(self.alpha) else check_grid("alpha", self.alpha, strict=True)
        if self._is_compact:
            return self._learn_compact(sample, alphas)
        plan = self._plan(sample, copies=1 if self._by_row(sample) else 2)
        surface = squares = tuning = None
        searched = bool(searched_parts(plan.kernel))
        if searched or alphas is None:
            # The squared error of fitted indicators is the Brier score.
            surface, kernel, squares = self._search_bandwidth(plan, replace(sample, metric="brier"), None)
            plan = replace(plan, kernel=kernel)

        @cache  # folds have features of their own, so those of all rows are not made until they are needed
        def whole() -> _ComponentProblem:
            if squares is None:
                return self._problem(plan, sample)
            return _ComponentProblem.of(replace(squares.rows, sample=sample), squares.components)

        if alphas is None:
            assert surface is not None
            grid = surface.value("alpha") * np.logspace(-0.5, -2.5, 5)
            tuning = self._tune(plan, sample, whole, grid, extend=True)
        elif is_list(self.alpha):
            tuning = self._tune(plan, sample, whole, alphas, extend=False)
        alpha, problem = float(self.alpha) if tuning is None else tuning.value("alpha"), whole()
        solution = next(problem.path(np.array([alpha]), final=True))
        rank = int(problem.penalised.sum())
        if alphas is None and tuning and is_too_sure(2 * problem.loss.value(solution.scores), sample, rank):
            largest = tuning.settings["alpha"][:1]
            if largest[0] < 1 and is_too_sure(next(problem.deviances(largest)), sample, rank):
                grid = np.geomspace(1, largest[0], 2 - round(np.log10(largest[0])))
                tuning = self._tune(plan, sample, whole, grid, extend=False)
            tuning = tune_above_certainty(tuning, problem.deviances, rank, self.rule, sample)
            alpha = tuning.value("alpha")
            solution = next(problem.path(np.array([alpha]), final=True))
        statistics = {
            "alpha": alpha,
            "rkhs_norm": float(np.linalg.norm(solution.coefficients[problem.penalised])),
            "deviance": 2 * problem.loss.value(solution.scores),
            "null_deviance": 2 * null_loss(sample.class_weights, intercept=True),
            "objective": solution.objective,
        }
        surface = surface if searched else None
        return KernelLogisticFit(problem.predictor(solution), tuning, surface, statistics)

    def _learn_compact(self, sample: Sample, alphas: Vector | None) -> KernelLogisticFit:
        fit = self._fit_compact(replace(sample, metric="brier"), alphas)
        basis, coefficients = fit.predictor.basis, fit.predictor.coefficients
        norm = np.sqrt(np.abs(np.vdot(coefficients, basis.combine(basis.centres, coefficients))))
        statistics = {"alpha": fit.alpha, "rkhs_norm": float(norm)}
        return KernelLogisticFit(fit.predictor, fit.tuning, None, statistics, relevance=fit.relevance)

    def _problem(self, plan: KernelPlan, sample: Sample) -> _ComponentProblem:
        rows = plan.embed(sample)
        return _ComponentProblem.of(rows, find_components(rows, with_bandwidths(plan.kernel, {})))

    def _by_row(self, sample: Sample) -> bool:
        return can_leave_rows_out(self.cv, sample) and sample.n_classes == 2

    def _tune(self, plan: KernelPlan, sample: Sample, whole: _Posed, grid: Vector, *, extend: bool) -> Tuning:
        def left_out(alphas: Vector) -> Curve:
            return whole().leave_one_out_curve(alphas)

        evaluate: Callable[[Vector], Curve] = left_out
        if not self._by_row(sample):
            folds = plan.folds(sample, 5 if len(sample) <= 2000 else 3)
            evaluate = fold_curves(partial(self._path, plan), sample, folds, self.n_jobs)
        grid, curve = (
            extend_search(evaluate, grid, decades=1, flat=0.01) if extend else (grid, evaluate(grid))
        )
        return choose({"alpha": grid}, curve, self.rule, sample)

    def _path(self, plan: KernelPlan, alphas: Vector, train: Sample, test: Table) -> Array:
        problem = self._problem(plan, train)
        fits = [problem.predictor(solution) for solution in problem.path(alphas)]
        # As one predictor, the whole path shares the held-out rows' kernel values.
        coefficients = np.hstack([fit.coefficients for fit in fits])
        intercept = np.hstack([fit.intercept for fit in fits])
        joined = replace(fits[0], coefficients=coefficients, intercept=intercept)
        return probabilities(joined.scores(test).reshape(len(test), len(alphas), -1).swapaxes(0, 1))

    def decision_function(self, X: Any) -> Array:
        """The log odds of the last class or, with three or more classes, each class's score."""
        scores = self._model.predictor.scores(self._table(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @property
    def dual_coef_(self) -> Matrix:
        """The coefficient c of each row in `support_`: one row of them for two classes, else one for each."""
        return self._model.predictor.coefficients.T

    @property
    def intercept_(self) -> Vector:
        """The unpenalised constant."""
        return self._model.predictor.intercept

    def statistics(self) -> pd.Series:
        """`alpha`, `rkhs_norm`, `deviance`, `null_deviance` and the penalised `objective`.

        A compact fit has the first two.
        """
        return pd.Series(self._model.statistics)
