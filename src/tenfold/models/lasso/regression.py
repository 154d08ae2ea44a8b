"""The lasso and the elastic net, tuned by cross-validation on a warm path."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
import pandas as pd

from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.interface.settings import check_choice, is_auto, is_list
from tenfold.interface.summary import Part
from tenfold.models.lasso.base import Choice, LassoModel
from tenfold.models.lasso.folds import Solver
from tenfold.models.lasso.problem import to_path
from tenfold.models.linear.base import LinearRegressor
from tenfold.models.linear.budget import check_budget, note_unspent
from tenfold.predictors.linear.lasso import Knots, LassoFit
from tenfold.solvers.lasso.lars import ExactPath, exact_path
from tenfold.store.records import saveable_estimator


@saveable_estimator("lasso")
class Lasso(LassoModel[LassoFit], LinearRegressor[LassoFit]):
    """Least squares with a penalty that sets some coefficients to 0.

    It minimises RSS/2n + α(ρ‖β‖₁ + (1 − ρ)‖β‖²/2s), where ρ is `l1_ratio` and s is the standard
    deviation of y. X may be a SciPy sparse matrix, which is never made dense.

    Parameters
    ----------
    alpha : "auto", number or list
        The penalty: glmnet's lambda. A list is searched. "auto" searches a geometric grid that starts
        at the least alpha that keeps every penalised coefficient at 0.
    l1_ratio : number or list
        From 1, the lasso, through the elastic net to 0, ridge. A list is searched.
    budget : number, optional
        In place of `alpha`: the least RSS with ‖β‖₁ at most this, on the scale that is penalised.
        `alpha_` is then the penalty that gives the same fit.
    penalty_factor : list or dict, optional
        A multiple of the penalty for each column, or for some by name. 0 leaves a column unpenalised.
    solver : "auto", "cd" or "lars"
        "cd", which "auto" means, solves at each alpha by an active set, with coordinate descent behind it.
        "lars" follows the exact piecewise-linear path, and gives `knots_`. It needs `l1_ratio=1`.
    n_alphas : int
        The length of the automatic grid.
    alpha_min_ratio : number, optional
        Its last alpha as a share of its first. By default 1e-4, or 0.01 with more terms than rows.
    cv : "auto", count, splitter or list of splits
        "auto" is ten folds. Each fold learns its own fills and scaling.
    tol : number
        The violation of the KKT conditions to allow, as a share of alpha.
    max_iter : int
        The most iterations at one alpha. A fit that then misses `tol` warns.
    rule, formula, standardize, fit_intercept, missing, max_levels, random_state, n_jobs
        As for `Ridge`.
    """

    _accepts_partitions = True

    _: KW_ONLY
    l1_ratio: Any = 1.0
    budget: float | None = None
    penalty_factor: Any = None
    solver: str = "auto"

    def _learn(self, sample: Sample) -> LassoFit:
        lars = check_choice("solver", self.solver, ("auto", "cd", "lars")) == "lars"
        budget = check_budget(self.budget, self.alpha, strict=False)
        if (lars or budget is not None) and self._ratios().tolist() != [1.0]:
            what = 'solver="lars"' if lars else "budget"
            raise InputError(f"{what} is for the pure lasso. Leave l1_ratio at 1, or do without it.")
        if budget is not None:
            return self._record(*self._within_budget(sample, budget))
        choice = self._choose(sample, Solver(lars, self._effort(), 0.0))
        if not lars:
            return self._record(choice, None)
        smallest = 0.0 if is_auto(self.alpha) else choice.path.alphas[-1]
        return self._record(choice, exact_path(choice.problem, smallest))

    def _within_budget(self, sample: Sample, budget: float) -> tuple[Choice, ExactPath]:
        """The norm is linear in alpha between knots, so the exact path finds the matching alpha."""
        training = self._training(sample)
        scaling, problem = training.problem()
        exact = exact_path(problem, budget=budget)
        if exact.alphas[-1] == 0:
            note_unspent(budget)
        path = to_path(scaling, exact.at(exact.alphas[-1:], self._effort().tol))
        return Choice(training, scaling, problem, path, 0, 1.0), exact

    def _record(self, choice: Choice, exact: ExactPath | None) -> LassoFit:
        sample, predictor = choice.training.sample, choice.predictor()
        rss, tss = choice.training.sums_of_squares(predictor)
        mean_loss = rss / (2 * sample.weights.sum())
        statistics = choice.statistics(mean_loss, rss=rss, r2=1 - rss / tss if tss else np.nan)
        path, knots = choice.path, None
        if exact is not None:
            knots = Knots(exact.event_alphas, exact.movers, exact.enters)
            if not is_list(self.alpha):
                path = to_path(choice.scaling, exact.at(exact.alphas, self._effort().tol))
        return LassoFit(predictor, choice.tuning, path, choice.scaling.scale, statistics, knots)

    @property
    def knots_(self) -> pd.DataFrame:
        """With `solver="lars"` or a budget: each `alpha` at which a `term` has an `event`, "enter" or "leave"."""
        knots, terms = self._model.knots, self._model.predictor.blueprint.terms
        if knots is None:
            raise AttributeError('knots_ exists only after fitting with solver="lars".')
        names, events = [terms[term] for term in knots.terms], np.where(knots.enters, "enter", "leave")
        return pd.DataFrame({"alpha": knots.alphas, "term": names, "event": events})

    def statistics(self) -> pd.Series:
        """`alpha`, `l1_ratio`, `nonzero`, the penalised `l1_norm`, `rss`, `r2`, `objective`, `kkt_violation`."""
        return pd.Series(self._model.statistics)

    def _describe(self) -> list[Part]:
        return [*self._describe_tuning(), self.statistics(), *self._describe_coefficients()]
