"""Least squares on the best few columns."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.data.blueprint import MAX_LEVELS, Blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling, learn_scaling, mean_of
from tenfold.data.table import Table
from tenfold.errors import InputError, plural, quote_all
from tenfold.estimator.tuning import Curve, choose, fold_curves
from tenfold.findings import notify
from tenfold.interface.settings import (
    as_list,
    check_choice,
    check_count,
    check_flag,
    check_level,
    is_auto,
    is_list,
)
from tenfold.interface.summary import Part
from tenfold.models.linear.base import LinearRegressor
from tenfold.models.linear.inference import source_names
from tenfold.predictors.linear.predictor import LinearPredictor, in_data_units
from tenfold.predictors.linear.subset import SubsetFit
from tenfold.predictors.tuning import Tuning
from tenfold.solvers.least_squares.fit import least_squares
from tenfold.solvers.subsets import search as subsets
from tenfold.store.records import saveable_estimator

_SEARCHES = {"best": subsets.best, "forward": subsets.forward, "backward": subsets.backward}
_CRITERIA = {"cv": "cross-validation", "cp": "Cp", "aic": "AIC", "bic": "BIC"}

# The limits of method="best". Its time grows exponentially with the first, and its memory with the
# square of the second.
MOST_COLUMNS, MOST_TERMS = 40, 500
# Below this share of the total sum of squares, what is left is rounding.
_EXACT = 1e-24
_MOST_SIZES_SHOWN = 12


@dataclass(frozen=True)
class _Candidates:
    """Training rows as a problem for the search. Its groups are `sources`, and its columns are `terms`."""

    sample: Sample
    blueprint: Blueprint
    design: Matrix
    intercept: bool
    scaling: Scaling
    mean: float
    sources: Indices
    terms: Indices
    problem: subsets.SubsetProblem

    def _distinct_rows(self, enough: int) -> int:
        """The count, up to `enough`. A repeated row makes no room for another term."""
        seen: set[bytes] = set()
        for row, target in zip(self.design, self.sample.y, strict=True):
            seen.add(row.tobytes() + target.tobytes())
            if len(seen) == enough:
                break
        return len(seen)

    def largest_size(self) -> int:
        """Every column or, in a wide table, half as many as rows: past that, any subset fits well."""
        parameters = len(self.terms) + self.intercept
        distinct = self._distinct_rows(parameters + 1)
        return len(self.sources) if distinct > parameters else min(len(self.sources), distinct // 2)

    def path(self, fits: subsets.Fits) -> tuple[Matrix, Vector]:
        """Coefficients (terms × sizes) and intercepts."""
        slopes = np.zeros((len(self.blueprint), len(fits.rss)))
        slopes[self.terms] = fits.slopes
        return in_data_units(self.scaling, slopes, self.mean)

    @cached_property
    def full(self) -> subsets.Fits:
        """The fit of every column."""
        return subsets.fit_each(self.problem, [np.arange(len(self.sources))])

    def new_error(self, fits: subsets.Fits, size: int, tuning: Tuning | None) -> tuple[float, float]:
        """The variance of the error of a new row of weight 1, and its degrees of freedom.

        A subset's own residuals are too small, since the search made them so. Folds allow for that. Without
        them, the subset is charged for every term that it might have used.
        """
        n_rows, total = len(self.sample), float(self.sample.weights.sum())
        own, spare = (float(n_rows - self.intercept - rank) for rank in (fits.rank[size], self.full.rank[0]))
        if tuning is not None and tuning.metric == "mse":
            return float(tuning.error[tuning.chosen]) * total / n_rows, max(own, 1.0)
        if spare <= 0:
            return np.nan, np.nan
        noise = total * float(max(fits.rss[size] / own, self.full.rss[0] / spare))
        return noise * n_rows / spare, spare

    def table(self, fits: subsets.Fits) -> dict[str, Vector]:
        """Each subset's statistics. AIC and BIC count σ as a parameter, as R's `lm` does."""
        n_rows, weights, full = len(self.sample), self.sample.weights, self.full
        df, tss = fits.rank + float(self.intercept), fits.rss[0]
        rss, full_rss = np.maximum(fits.rss, _EXACT * tss), max(full.rss[0], _EXACT * tss)
        full_freedom = n_rows - self.intercept - full.rank[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            freedom = np.where(df < n_rows, n_rows - df, np.nan)
            variance = full_rss / full_freedom if full_freedom > 0 else np.nan
            deviance = n_rows * (np.log(2 * np.pi * rss * weights.sum() / n_rows) + 1) - np.log(weights).sum()
            deviance[df >= n_rows] = np.nan
            return {
                "df": df,
                "rss": fits.rss * weights.sum(),
                "r2": 1 - rss / tss,
                "adj_r2": 1 - rss / freedom / (tss / (n_rows - self.intercept)),
                "cp": rss / variance - n_rows + 2 * df,
                "aic": deviance + 2 * (df + 1),
                "bic": deviance + np.log(n_rows) * (df + 1),
            }

    def predictor(self, groups: Indices) -> LinearPredictor:
        """The fit of one subset from the rows themselves, with the full care of least squares."""
        terms, sample = np.sort(self.terms[self.problem.columns_of(groups)]), self.sample
        solution = least_squares(self.design[:, terms], sample.y, sample.weights, intercept=self.intercept)
        coefficients = np.zeros((len(self.blueprint), 1))
        coefficients[terms, 0] = solution.coefficients
        if len(aliased := terms[solution.aliased]):
            listed = quote_all(self.blueprint.terms[term] for term in aliased)
            message = f"The subset's earlier terms determine {listed}, so the coefficient there is 0."
            notify("aliased", message, source_names(self.blueprint, sample.table.schema, aliased))
        return LinearPredictor(self.blueprint, coefficients, np.array([solution.intercept]), "identity")


@saveable_estimator("subset_regression")
class SubsetRegression(LinearRegressor[SubsetFit]):
    """Least squares on a subset of the columns: of each size, the one with the least RSS.

    A category's levels enter together and count as one column, as do a number and the indicator of its
    gaps, or the terms of one part of a formula. There are no p-values, since selection would bias them.

    Parameters
    ----------
    method : "best", "forward" or "backward"
        "best" is exact, by branch and bound, for up to 40 columns and 500 terms. The others add or drop
        one column at a time. "backward" needs more rows than terms.
    size : "auto", int or list
        The number of columns. A list is searched, and "auto" searches from 0 to `max_size`.
    criterion : "cv", "cp", "aic" or "bic"
        What chooses the size. Cross-validation repeats the whole search inside each fold.
    max_size : int, optional
        By default every column or, if there are as many terms as rows, half the number of rows.
    cv : "auto", count, splitter or list of splits
        "auto" is ten folds.
    rule : "min" or "1se"
        The least cross-validated error, or the smallest size within one standard error of it.
    formula, fit_intercept, missing, max_levels, random_state, n_jobs
        As for `Ridge`. With an intercept, each category leaves out a reference level.
    """

    method: str = "best"
    _: KW_ONLY
    size: Any = "auto"
    criterion: str = "cv"
    max_size: int | None = None
    cv: Any = "auto"
    rule: str = "min"
    formula: str | None = None
    fit_intercept: bool = True
    missing: str = "fill"
    max_levels: int | None = MAX_LEVELS
    random_state: Any = 0
    n_jobs: int | None = -1

    def _learn(self, sample: Sample) -> SubsetFit:
        check_choice("method", self.method, list(_SEARCHES))
        check_choice("criterion", self.criterion, list(_CRITERIA))
        candidates = self._candidates(sample)
        self._check_limits(candidates)
        sizes = self._sizes(candidates)
        found, fits = self._search(candidates, int(sizes[-1]))
        table = candidates.table(fits)
        if is_auto(self.size):  # past an exact fit, only rounding would choose
            sizes = sizes[: 1 + np.count_nonzero(fits.rss > _EXACT * fits.rss[0])]
        tuning = self._tune(sample, sizes, table) if is_auto(self.size) or is_list(self.size) else None
        size = int(sizes[0] if tuning is None else tuning.value("size"))
        if is_auto(self.size) and 0 < size == len(found) - 1 < len(candidates.sources):
            notify("size_at_limit", f"The largest size searched, {size}, was chosen. Try a larger max_size.")

        names = candidates.blueprint.source_names(sample.table.schema)
        members = np.zeros((len(found), len(names)), dtype=bool)
        for row, groups in zip(members, found, strict=True):
            row[candidates.sources[groups]] = True
        predictor, (coefficients, intercepts) = candidates.predictor(found[size]), candidates.path(fits)
        path = np.vstack([intercepts, coefficients])
        path[:, size] = np.append(predictor.intercept, predictor.coefficients)
        error = candidates.new_error(fits, size, tuning)
        return SubsetFit(predictor, self.method, size, tuning, members, path, table, *error)

    def _candidates(self, sample: Sample) -> _Candidates:
        intercept = check_flag("fit_intercept", self.fit_intercept)
        shares = sample.weights / sample.weights.sum()
        # Without an intercept any category may be the one chosen, so each needs all its levels.
        blueprint = self._blueprint(sample, reference=intercept)
        design = blueprint.apply(sample.table)
        scaling = learn_scaling(design, sample.weights, center=intercept)
        terms = np.flatnonzero(~scaling.constant if intercept else design.any(axis=0))
        terms = terms[np.argsort(blueprint.sources[terms], kind="stable")]
        sources, widths = np.unique(blueprint.sources[terms], return_counts=True)
        mean = mean_of(sample.y, sample.weights) if intercept else 0.0
        columns, y = scaling.apply(design), sample.y - mean
        if intercept:  # a distant centre is rounded, which would pass for a direction
            columns -= shares @ columns
            y -= shares @ y
        columns *= np.sqrt(shares)[:, None]
        used = columns if np.array_equal(terms, np.arange(len(blueprint))) else columns[:, terms]
        offsets = (scaling.center / scaling.scale)[terms]
        problem = subsets.condense(used, y * np.sqrt(shares), widths, offsets)
        return _Candidates(sample, blueprint, design, intercept, scaling, mean, sources, terms, problem)

    def _check_limits(self, candidates: _Candidates) -> None:
        n_columns, n_terms, n_rows = len(candidates.sources), len(candidates.terms), len(candidates.sample)
        if self.method == "best" and (n_columns > MOST_COLUMNS or n_terms > MOST_TERMS):
            raise InputError(
                f'method="best" has a limit of {MOST_COLUMNS} columns and {MOST_TERMS} terms, since its time '
                f"grows exponentially, but there are {plural(n_columns, 'column')} and {plural(n_terms, 'term')}. "
                'Use method="forward" or "backward", or Lasso.'
            )
        if self.method == "backward" and n_terms + candidates.intercept > n_rows:
            raise InputError(
                f'method="backward" starts from the fit of all {n_terms:,} terms, which needs more rows than '
                f'{n_rows:,}. Use method="forward".'
            )

    def _sizes(self, candidates: _Candidates) -> Indices:
        """The sizes to choose from, ascending."""
        available = len(candidates.sources)
        most = None if self.max_size is None else check_count("max_size", self.max_size, 0)
        if is_auto(self.size):
            return np.arange(1 + (candidates.largest_size() if most is None else min(most, available)))
        sizes = np.unique([check_count("size", size, 0) for size in as_list(self.size)])
        if not len(sizes):
            raise InputError("size is an empty list. Give at least one value.")
        if sizes[-1] > available:
            raise InputError(f"size is {sizes[-1]}, but only {plural(available, 'column')} can be chosen.")
        if most is not None and sizes[-1] > most:
            raise InputError(f"size is {sizes[-1]}, which is above max_size, {most}.")
        return sizes

    def _search(self, candidates: _Candidates, largest: int) -> tuple[list[Indices], subsets.Fits]:
        found = _SEARCHES[self.method](candidates.problem, largest) if largest else [np.arange(0)]
        return found, subsets.fit_each(candidates.problem, found)

    def _tune(self, sample: Sample, sizes: Indices, table: dict[str, Vector]) -> Tuning:
        if self.criterion == "cv":
            curve = fold_curves(self._path, sample, self._folds(sample, 10), self.n_jobs)(sizes)
            return choose({"size": sizes}, curve, self.rule, sample)
        values, name = table[self.criterion][sizes], _CRITERIA[self.criterion]
        if len(sizes) > 1 and np.isnan(values).all():
            raise InputError(
                f'{name} needs more rows than terms, to estimate the noise. Use criterion="cv", or fewer columns.'
            )
        if self.criterion != "cp" and np.isnan(table["cp"][0]) and table["rss"][0]:
            message = f'With as many terms as rows, {name} favours large subsets. Use criterion="cv".'
            notify("criterion_unreliable", message)
        for setting, is_given in (("rule", self.rule != "min"), ("cv", not is_auto(self.cv))):
            if is_given:
                message = f'{setting} belongs to criterion="cv", so it has no effect on {name}.'
                notify("unused_setting", message)
        with np.errstate(invalid="ignore"):  # a constant target has a likelihood without bound
            tuning = choose({"size": sizes}, Curve(values, np.full(len(sizes), np.nan), name), "min", sample)
        return replace(tuning, metric=self.criterion)

    def _path(self, sizes: Indices, train: Sample, test: Table) -> Matrix:
        """A fold's predictions at each size. If it has too few columns or rows, its largest subset stands in."""
        candidates = self._candidates(train)
        automatic = is_auto(self.size) and self.max_size is None
        sizes = np.minimum(sizes, candidates.largest_size() if automatic else len(candidates.sources))
        coefficients, intercepts = candidates.path(self._search(candidates, int(sizes[-1]))[1])
        return np.asarray(candidates.blueprint.apply(test) @ coefficients[:, sizes] + intercepts[sizes]).T

    def _names(self, members: Array) -> list[str]:
        names = self._model.predictor.blueprint.source_names(self._state.schema)
        return [names[source] for source in np.flatnonzero(members)]

    @property
    def size_(self) -> int:
        """The number of columns in the fit."""
        return self._model.size

    @property
    def selected_(self) -> list[str]:
        """The names of the columns in the fit, in the table's order."""
        return self._names(self._model.members[self.size_])

    @property
    def subsets_(self) -> pd.DataFrame:
        """A row for each `size` searched: its `features`, `df`, `rss`, `r2`, `adj_r2`, `cp`, `aic` and `bic`."""
        model = self._model
        sizes = pd.RangeIndex(len(model.members), name="size")
        features = [self._names(members) for members in model.members]
        return pd.DataFrame({"features": features, **model.table, "chosen": sizes == model.size}, index=sizes)

    @property
    def path_(self) -> pd.DataFrame:
        """The coefficients of each size's subset: a row for each size, and a column for each term."""
        return self._path_frame(self.subsets_.index.to_numpy(), self._model.path).rename_axis(index="size")

    def statistics(self) -> pd.Series:
        """The `size` of the fit, and its row of `subsets_`. These describe the training rows, and flatter it."""
        at_size = {name: column[self.size_] for name, column in self._model.table.items()}
        return pd.Series({"size": self.size_} | at_size)

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "prediction") -> Matrix:
        """Lower and upper limits for a new row's target, of one width for all rows.

        They allow for the search: by its cross-validated error or, if folds did not choose the size, by
        charging for every candidate term. They assume Gaussian noise, and a row like those in training.
        There are none for `kind="mean"`, since the bias from the columns left out is unknown.
        """
        model, level = self._model, check_level(level)
        if check_choice("kind", kind, ("prediction", "mean")) == "mean":
            raise InputError(
                'Selection leaves no valid interval with kind="mean". Fit LinearRegression to selected_ on '
                "other rows."
            )
        if np.isnan(model.variance):
            raise InputError(
                "With as many terms as rows, only cross-validation can estimate the error. Fit again with "
                f'size=[{model.size}] and criterion="cv".'
            )
        half = special.stdtrit(model.freedom, (1 + level) / 2) * np.sqrt(model.variance)
        return np.asarray(self.predict(X)[:, None] + [-half, half])

    def _describe(self) -> list[Part]:
        model = self._model
        selected = quote_all(self.selected_, most=40) or "no column"
        parts: list[Part] = [f'method="{model.method}" selected {selected}.']
        if model.tuning is not None and model.tuning.metric in _CRITERIA:
            parts.append(f"Chose size = {model.size} by {model.tuning.method}.")
        else:
            parts += self._describe_tuning()
        first = max(0, min(model.size - _MOST_SIZES_SHOWN // 2, len(model.members) - _MOST_SIZES_SHOWN))
        sizes = self.subsets_.drop(columns=["features", "chosen"])[first : first + _MOST_SIZES_SHOWN]
        chosen = model.members[model.size][model.predictor.blueprint.sources]
        coefficients = self.coefficients()[self._stacked(chosen, np.array(True))]
        return [*parts, sizes, *self._describe_references(), coefficients]
