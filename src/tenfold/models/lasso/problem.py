"""Training rows as a problem for the lasso's solvers, and the solutions back in the data's own units."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tenfold.arrays import Mask, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling, learn_scaling, mean_of, moments
from tenfold.data.table import Schema
from tenfold.errors import InputError, plural, quote, suggestion
from tenfold.estimator.passes import block_moments
from tenfold.findings import notify
from tenfold.interface.settings import check_number, is_list
from tenfold.predictors.linear.lasso import LassoPath
from tenfold.predictors.linear.predictor import LinearPredictor, in_data_units
from tenfold.runtime.parallel import cached_without_lock
from tenfold.solvers.lasso.gram import MOST_IN_GRAM, GramProblem, Penalty, Solutions
from tenfold.solvers.lasso.lars import LassoProblem
from tenfold.solvers.lasso.moments import Moments
from tenfold.solvers.lasso.rows import RowProblem


def to_path(scaling: Scaling, solutions: Solutions) -> LassoPath:
    """Solutions in the data's own units, with a warning if any fell short."""
    violations, converged, iterations = zip(*solutions.evidence, strict=True)
    if not all(converged):
        notify(
            "convergence",
            "The lasso did not converge at every alpha: a fit misses its KKT conditions by more than tol. "
            "Raise max_iter, or use a larger alpha.",
        )
    terms = solutions.terms
    used = Scaling(scaling.center[terms], scaling.scale[terms], scaling.constant[terms])
    coefficients, intercepts = in_data_units(used, solutions.slopes, solutions.levels)
    most_steps = max(1, *iterations)
    return LassoPath(solutions.alphas, terms, coefficients, intercepts, np.array(violations), most_steps)


@dataclass(frozen=True)
class Training:
    """A sample, and its `Rows` under the unscaled design. `scaled` and `factors` say how each term is penalised."""

    sample: Sample
    blueprint: Blueprint
    rows: Any
    scaled: Mask
    factors: Vector
    center: bool

    @property
    def design(self) -> Any:
        """The design of a sample in memory."""
        return self.rows.design

    @cached_without_lock
    def moments(self) -> Moments:
        """A design in memory is measured whole, which is a tenth faster than adding up its blocks."""
        return block_moments(self.rows) if self.sample.in_memory else self.rows.total(block_moments)

    @property
    def is_wide(self) -> bool:
        return len(self.blueprint) > len(self.sample)

    @property
    def suits_moments(self) -> bool:
        small = not self.is_wide and len(self.blueprint) <= MOST_IN_GRAM
        return small and self.sample.classes is None and not sparse.issparse(self.design)

    def problem(self) -> tuple[Scaling, LassoProblem]:
        if self.sample.in_memory and not self.suits_moments:
            return self.row_problem()
        return self.moment_problem(self.moments)

    def moment_problem(self, moments: Moments) -> tuple[Scaling, GramProblem]:
        """The problem of any rows that have these moments under this design."""
        return moments.problem(self.scaled, self.factors, center=self.center)

    def row_problem(self) -> tuple[Scaling, RowProblem]:
        sample, shares = self.sample, self.sample.weights / self.sample.weights.sum()
        scaling = learn_scaling(self.design, sample.weights, self.scaled, center=self.center)
        if sparse.issparse(self.design):
            scaling, columns = _sparse_columns(self.design, scaling, self.center)
            squares = columns.power(2) @ shares
        else:
            columns = np.empty((len(self.blueprint) + 1, len(sample)))
            scaling.apply(self.design, out=columns[:-1].T)
            columns[-1] = self.center
            squares = np.einsum("ji,ji,i->j", columns, columns, shares)
        level = mean_of(sample.y, shares) if self.center and sample.classes is None else 0.0
        y = sample.y - level if sample.classes is None else sample.y
        size = np.sqrt(shares @ y**2) if sample.classes is None else 1.0
        factors = np.append(self.factors, 0.0)
        penalty = Penalty(factors, np.ones(len(factors)), np.sqrt(squares) * size, self.target_scale(shares))
        return scaling, RowProblem(columns, y, shares, sample.n_classes, level, penalty)

    def sums_of_squares(self, predictor: LinearPredictor) -> tuple[float, float]:
        """A regression's RSS and TSS. Residuals keep more digits than moments, but are not worth another pass."""
        if not self.sample.in_memory:
            whole, terms = self.moments, np.arange(len(self.blueprint))
            mse = whole.mean_squared_errors(terms, predictor.coefficients, predictor.intercept)[0]
            tss = whole.scatter[-1, -1] + (0.0 if self.center else whole.weight * whole.mean[-1] ** 2)
            return float(mse * whole.weight), float(tss)
        weights, y = self.sample.weights, self.sample.y
        fitted = self.design @ predictor.coefficients[:, 0] + predictor.intercept[0]
        level = mean_of(y, weights) * self.center
        return float(weights @ np.square(y - fitted)), float(weights @ np.square(y - level))

    def target_scale(self, shares: Vector) -> float:
        """s, which frees the ridge part of the penalty from the target's units."""
        if self.sample.classes is not None:
            return 1.0
        return float(moments(self.sample.y[:, None], shares)[1][0]) or 1.0


def _sparse_columns(design: Any, scaling: Scaling, intercept: bool) -> tuple[Scaling, Any]:
    """Scaled columns that stay sparse. The intercept stands in for centring, except in columns that are
    mostly stored: only those can lie far from 0, and centring them adds few cells.
    """
    columns, n_rows = sparse.csr_array(design.T), design.shape[0]
    scaling = replace(scaling, center=np.where(np.diff(columns.indptr) > n_rows / 2, scaling.center, 0.0))
    ones = sparse.csr_array(np.ones((1, n_rows)))
    columns = (columns - sparse.csr_array(scaling.center[:, None]) @ ones) * scaling.factor[:, None]
    return scaling, sparse.vstack([columns, ones * float(intercept)], format="csr")


def penalty_factors(given: Any, blueprint: Blueprint, schema: Schema) -> Vector:
    """Each term's factor, from one for each column or from a mapping of some columns' names."""
    if given is None:
        return np.ones(len(blueprint))
    names = blueprint.source_names(schema)
    if isinstance(given, pd.Series) and not pd.api.types.is_integer_dtype(given.index):
        given = given.to_dict()
    if isinstance(given, Mapping):
        named = {str(name): value for name, value in given.items()}
        for name in sorted(named.keys() - set(names)):
            raise InputError(
                f"penalty_factor names {quote(name)}, which is no column. {suggestion(name, names)}"
            )
        given = [named.get(name, 1.0) for name in names]
    if not is_list(given) or len(given := list(given)) != len(names):
        raise InputError(
            f"penalty_factor must list {plural(len(names), 'number')}, one for each column, "
            'or name some columns, as in {"age": 0}.'
        )
    return np.array([check_number("Each penalty_factor", value) for value in given])[blueprint.sources]
