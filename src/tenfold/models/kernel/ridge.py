"""Kernel ridge regression, tuned by exact leave-one-out, and its robust relatives."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.sample import Sample, to_numbers
from tenfold.data.table import Table
from tenfold.errors import InputError
from tenfold.estimator.base import Regressor
from tenfold.estimator.tuning import choose, extend_search, fold_curves
from tenfold.findings import notify
from tenfold.interface.settings import check_choice, check_grid, check_level, check_number, is_auto, is_list
from tenfold.models.kernel.base import KernelModel, KernelPlan
from tenfold.models.kernel.components import find_components
from tenfold.models.kernel.search import searched_parts, with_bandwidths
from tenfold.models.kernel.squares import Squares, spread_of
from tenfold.predictors.kernel.fits import KernelRidgeFit
from tenfold.predictors.kernel.predictor import KernelPredictor
from tenfold.solvers import newton, robust
from tenfold.store.records import saveable_estimator

LOSSES = ("squared", "huber", "epsilon")


@saveable_estimator("kernel_ridge")
class KernelRidge(KernelModel[KernelRidgeFit], Regressor[KernelRidgeFit]):
    """Regression on a kernel's features: b + f(x), minimising RSS + α‖f‖², where f(x) = Σ cᵢ k(x, xᵢ).

    Parameters
    ----------
    kernel : kernel, name or function
        One from `tenfold.kernels`. The default is `Gaussian()`, whose bandwidth is searched around
        the median distance between rows. With "precomputed", X is the Gram matrix.
    alpha : "auto", number or list
        The penalty, as in scikit-learn. A list is searched. "auto" searches eleven powers of ten.
    loss : "squared", "huber" or "epsilon"
        The last two resist outliers, and minimise Σ loss + α‖f‖²/2. They take the bandwidth that
        least squares picks once wild targets are pulled in, and tune alpha by the absolute error
        of five folds. "epsilon" is support vector regression, with C = 1 / alpha.
    threshold : number
        Where Huber's loss turns from square to linear, in units of the noise's estimated scale.
    epsilon : "auto" or number
        The error that the "epsilon" loss ignores, in y's units. "auto" is 0.612 times the scale of
        the residuals of the median fit with the same kernel and alpha, as in `RobustRegression`.
    method : "standard" or "compact"
        "compact" learns a bandwidth for each column under a `Matern` kernel, and fits on `n_components`
        learnt centres (at most 600 for "auto"). It is fast, and keeps no training row. It settles
        `kernel`, `loss`, `standardize`, `clip` and `fit_intercept` itself, and gives no intervals.
    cv : "auto", count, splitter or list of splits
        "auto" is exact leave-one-out, with the scaling held fixed; with `groups`, five folds.
    rule : "min" or "1se"
        The least error or, at its bandwidth, the largest alpha within one standard error of it.
    n_components : "auto", int or None
        The number of rows, drawn at random, from which Nyström's method approximates the kernel.
        None is exact. "auto" is exact up to 3,000 rows, and then takes 1,000, or fewer past 100,000
        rows. For the robust losses, those figures are 1,000 and 500.
    standardize : bool
        Give the kernel numeric columns of unit variance. Indicators stay 0 or 1 apart.
    clip : "auto", number or None
        Hold standardised values within this many standard deviations. "auto" is 4 for kernels
        made of `Gaussian`, `Laplacian` and `Matern` parts, and None for others.
    fit_intercept, missing, max_levels
        As for `Ridge`.
    random_state, n_jobs : int
        The seed of the folds and the landmarks, and the number of threads.
    """

    _: KW_ONLY
    loss: str = "squared"
    threshold: float = robust.HUBER_THRESHOLD
    epsilon: Any = "auto"

    def _learn(self, sample: Sample) -> KernelRidgeFit:
        squared = check_choice("loss", self.loss, LOSSES) == "squared"
        alphas = None if is_auto(self.alpha) else check_grid("alpha", self.alpha, strict=not squared)
        if self.loss != "epsilon" and not is_auto(self.epsilon):
            _notify_unused("epsilon", "epsilon", self.loss)
        threshold = check_number("threshold", self.threshold, strict=True)
        if self.loss != "huber" and threshold != robust.HUBER_THRESHOLD:
            _notify_unused("threshold", "huber", self.loss)
        if self._is_compact:
            fit = self._fit_compact(sample, alphas)
            statistics = fit.squares.statistics(fit.alpha)
            # A spread would hold the rows' second moments, from which those of a small table could be solved.
            return KernelRidgeFit(fit.predictor, fit.tuning, None, statistics, None, relevance=fit.relevance)
        return self._learn_squared(sample, alphas) if squared else self._learn_robust(sample, alphas)

    def _learn_squared(self, sample: Sample, alphas: Vector | None) -> KernelRidgeFit:
        plan, surface, squares = self._plan(sample, copies=1), None, None
        if searched_parts(plan.kernel):
            surface, kernel, squares = self._search_bandwidth(plan, sample, alphas, self.rule)
            plan = replace(plan, kernel=kernel)
        tuning = surface
        if squares is None and (alphas is None or is_list(self.alpha)):
            tuning, squares = self._search(plan, sample, alphas, self.rule)
        elif squares is None:
            squares = Squares.of(plan.embed(sample), with_bandwidths(plan.kernel, {}))
        alpha = float(self.alpha) if tuning is None else tuning.value("alpha")
        predictor = KernelPredictor(squares.components.basis, *squares.dual(np.array([alpha])), "identity")
        # At α = 0, σ² and α vanish together, and their ratio is that of any α too small to matter.
        least = max(alpha, squares.components.noise)
        statistics = squares.statistics(alpha)
        if least > alpha:
            statistics["sigma"] = squares.noise(least)[1]
        return KernelRidgeFit(predictor, tuning, surface, statistics, spread_of(squares, least))

    def _learn_robust(self, sample: Sample, alphas: Vector | None) -> KernelRidgeFit:
        plan, surface, tuning = self._plan(sample, copies=2, most_exact=1000, usual=500), None, None
        searched = bool(searched_parts(plan.kernel))
        if searched or alphas is None:
            surface, kernel, _ = self._search_bandwidth(plan, _tamed(sample), None)
            plan = replace(plan, kernel=kernel)
        if alphas is None or is_list(self.alpha):
            scored = replace(sample, metric=sample.metric or "mae")
            evaluate = fold_curves(partial(self._robust_path, plan), scored, plan.folds(sample), self.n_jobs)

            if alphas is None:
                assert surface is not None
                # The ε-insensitive loss is in y's units and not their square, so its alpha is in 1 / y's.
                unit = (_spread_of(sample)[1] or 1.0) if self.loss == "epsilon" else 1.0
                start = surface.value("alpha") / unit * np.logspace(1, -1.5, 6)
                grid, curve = extend_search(evaluate, start, decades=1, flat=0.005)
            else:
                grid, curve = alphas, evaluate(alphas)
            tuning = choose({"alpha": grid}, curve, self.rule, scored)
        alpha = float(self.alpha) if tuning is None else tuning.value("alpha")
        predictor, statistics = next(self._robust_fits(plan, np.array([alpha]), sample))
        return KernelRidgeFit(predictor, tuning, surface if searched else None, statistics, None)

    def _robust_path(self, plan: KernelPlan, alphas: Vector, train: Sample, test: Table) -> Array:
        return np.array([predictor.predict(test) for predictor, _ in self._robust_fits(plan, alphas, train)])

    def _robust_fits(
        self, plan: KernelPlan, alphas: Vector, sample: Sample
    ) -> Iterator[tuple[KernelPredictor, dict[str, float]]]:
        given = None if is_auto(self.epsilon) else check_number("epsilon", self.epsilon)
        median = robust.weighted_median(sample.y, sample.weights)
        rows = plan.embed(sample)
        components = find_components(rows, with_bandwidths(plan.kernel, {}))
        design, level = components.into_scores(sample.weights, rows.intercept), median * rows.intercept
        penalised = np.arange(design.shape[1]) < len(components.spectrum.values)
        theta = None
        for alpha in alphas.tolist():
            problem = (design, sample.y - level, sample.weights, alpha * penalised)
            if self.loss == "huber":
                solution = robust.fit_huber(*problem, threshold=float(self.threshold), start=theta)
                width = {"scale": solution.scale}
            else:
                epsilon = robust.automatic_epsilon(*problem) if given is None else given
                solution, width = robust.fit_epsilon(*problem, epsilon=epsilon), {"epsilon": epsilon}
            if not solution.converged:
                newton.note_unconverged(alpha)
            theta = solution.coefficients
            statistics = {
                "alpha": alpha,
                "rkhs_norm": float(np.linalg.norm(theta[penalised])),
                "objective": solution.objective,
                **width,
            }
            yield components.predictor(theta[:, None], "identity", level), statistics

    @property
    def dual_coef_(self) -> Vector:
        """The coefficient c of each row in `support_`."""
        return self._model.predictor.coefficients[:, 0]

    @property
    def intercept_(self) -> float:
        """The unpenalised constant."""
        return float(self._model.predictor.intercept[0])

    @property
    def df_(self) -> float:
        """The effective degrees of freedom, without the intercept."""
        if "df" not in self._model.statistics:
            raise AttributeError('df_ exists only for loss="squared".')
        return self._model.statistics["df"]

    def statistics(self) -> pd.Series:
        """`alpha`, `rkhs_norm`, `df`, `rss`, `r2`, `loo_mse` and `sigma`, the noise's standard deviation.

        A robust fit has the first two, its `objective`, and Huber's `scale` or the `epsilon` in use.
        """
        return pd.Series(self._model.statistics)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", *, diagonal: Any = None
    ) -> Matrix:
        """Lower and upper limits for a new row's target or, with `kind="mean"`, for its expectation.

        They are those of the Gaussian process whose posterior mean is this fit, with σ estimated by
        leave-one-out, and they widen away from the training rows. If X is a Gram matrix, pass each
        new row's k(x, x) as `diagonal`.
        """
        new_row = check_choice("kind", kind, ("prediction", "mean")) == "prediction"
        model, table = self._model, self._table(X)
        if model.spread is None:
            raise InputError(
                'Gaussian-process intervals exist only for loss="squared" and method="standard". '
                "tenfold.fit gives intervals for any model."
            )
        basis = model.spread.basis
        if basis.takes_gram == (diagonal is None):
            raise InputError("Pass diagonal, each new row's k(x, x), if and only if X is a Gram matrix.")
        points = basis.space.points(table)
        if diagonal is None:
            diagonal = basis.kernel.diagonal_of(points, basis.space.columns)
        variance = model.spread.variance_of_mean(points, to_numbers(diagonal, "diagonal", len(table)))
        n_rows = self._state.n_rows
        freedom = max(n_rows - self.df_ - self.fit_intercept, n_rows / 2)  # as for Ridge
        width = special.stdtrit(freedom, (1 + check_level(level)) / 2) * model.statistics["sigma"]
        half = width * np.sqrt(variance + new_row)
        return np.asarray(model.predict(table)[:, None] + np.outer(half, [-1, 1]))


def _notify_unused(name: str, owner: str, loss: str) -> None:
    notify("unused_setting", f'{name} belongs to loss="{owner}", so it has no effect on loss="{loss}".')


def _spread_of(sample: Sample) -> tuple[float, float]:
    """y's median, and its standard deviation as the absolute deviations from that estimate it."""
    median = robust.weighted_median(sample.y, sample.weights)
    return median, robust.typical_size(sample.y - median, sample.weights)


def _tamed(sample: Sample) -> Sample:
    """The rows with wild targets pulled in, and scored by absolute error, so that those decide nothing."""
    median, deviation = _spread_of(sample)
    return replace(sample, y=np.clip(sample.y, median - 4 * deviation, median + 4 * deviation), metric="mae")
