"""What least squares and logistic regression share: aliased terms, tables of tests, and nested models."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from scipy import special

from tenfold.arrays import Array, Mask, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample, check_same_order, to_known_target, to_weights
from tenfold.data.table import Schema
from tenfold.errors import InputError, plural, quote, quote_all
from tenfold.findings import collecting, notify
from tenfold.interface.settings import check_level
from tenfold.interface.summary import Part
from tenfold.models.linear.base import LinearModel
from tenfold.models.linear.response import Response, inferred_response
from tenfold.numerics.orthonormal import Basis
from tenfold.numerics.rubin import missing_information
from tenfold.predictors.linear.covariance import Covariance
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.predictors.linear.unpenalised import InferredFit
from tenfold.solvers.rows import Block

TEST_COLUMNS = ["test", "df", "statistic", "p_value"]
Test = tuple[str, int, float, float]


Fit = TypeVar("Fit", bound=InferredFit)


class InferredModel(LinearModel[Fit]):
    """A linear model with standard errors."""

    _gives_tests = True

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's `estimate`, `std_error`, `statistic` (t or z), `p_value`, `lower` and `upper`.

        An aliased term's row is NaN. A fit with more terms than rows has only `estimate`, and so has one
        whose tests would be wrong, as a warning says. Imputation adds each term's `df` and `missing_information`.
        """
        level, predictor, covariance = check_level(level), self._model.predictor, self._model.covariance
        estimates = self._stacked(predictor.coefficients, predictor.intercept)[:, self._outputs()].T.ravel()
        if covariance is None:
            return pd.DataFrame({"estimate": estimates}, index=self._coefficient_index())
        estimates = np.where(np.resize(covariance.estimated, len(estimates)), estimates, np.nan)
        if self._state.withheld:
            return pd.DataFrame({"estimate": estimates}, index=self._coefficient_index())
        errors = np.linalg.norm(covariance.of_coefficients(), axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit
            statistics = estimates / errors
        half = covariance.critical_value(level) * errors
        columns = {
            "estimate": estimates,
            "std_error": errors,
            "statistic": statistics,
            "p_value": covariance.p_values(statistics),
            "lower": estimates - half,
            "upper": estimates + half,
        }
        if covariance.n_imputations:
            columns |= pooled_columns(covariance, estimates, level)
        return pd.DataFrame(columns, index=self._coefficient_index())

    @property
    def covariance_(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients, of the kind that `covariance` names."""
        if self._model.covariance is None:
            raise AttributeError("This fit has too many terms for its rows, so it has no covariance_.")
        if self._state.withheld:
            raise AttributeError(f"This fit has no covariance_. {self._state.withheld}")
        root, index = self._model.covariance.of_coefficients(), self._coefficient_index()
        return pd.DataFrame(root @ root.T, index=index, columns=index)

    @property
    def aliased_(self) -> list[str]:
        """The terms that earlier ones reproduce. They are left out of the fit, and are 0 in `coef_`."""
        covariance, terms = self._model.covariance, self._model.predictor.blueprint.terms
        return [] if covariance is None else [terms[term] for term in np.flatnonzero(~covariance.basis.kept)]

    def vif(self) -> pd.Series:
        """Each term's variance inflation factor, 1 / (1 − R²) on the other terms. Infinite if it is aliased."""
        basis = self._covariance("variance inflation factors").basis
        factors = np.full(len(basis.kept), np.inf)
        slopes = basis.root[int(basis.intercept) :]
        factors[basis.kept] = np.square(slopes * basis.lengths[:, None]).sum(axis=1)
        return pd.Series(factors, pd.Index(self._model.predictor.blueprint.terms, name="term"), name="vif")

    def compare(self, other: Self) -> pd.Series:
        """Test the smaller of two nested fits to the same rows against the larger, in either order.

        It is an F test for least squares, and a likelihood-ratio test for logistic regression. If the
        larger fit has an HC or cluster covariance, or has imputed gaps, it is a Wald test with that covariance.

        Returns
        -------
        Series
            `test`, `df`, `statistic` and `p_value`.
        """
        if type(other) is not type(self):
            raise InputError(
                f"compare needs another fitted {type(self).__name__}; got {type(other).__name__}."
            )
        for model in (self, other):
            model._require_inference("tests")
        small, large = sorted((self, other), key=lambda model: model._covariance("tests").basis.rank)
        if small._state.n_rows != large._state.n_rows or not small._has_target_of(large):
            raise InputError(
                "The two models were not fitted to the same rows, target and weights, so they cannot be "
                "compared. If there are gaps, leave out the incomplete rows before fitting either."
            )
        df = len(large._covariance("tests").root) - len(small._covariance("tests").root)
        if not df:
            raise InputError(
                "The two models have equally many parameters, so neither is nested in the other."
            )
        own, terms = set(small._terms()), large._model.predictor.blueprint.terms
        extra = sorted(own.difference(large._terms()))
        if small._covariance("tests").kind == "cluster" != large._covariance("tests").kind:
            raise InputError("Only the smaller model was fitted with groups. Give them to the larger too.")
        if large._covariance("tests").kind == "classical" and not (
            small._state.is_pooled or large._state.is_pooled
        ):
            test = large._test_against(small, df)
            if extra:
                message = (
                    f"The larger model has no term named {quote_all(extra)}. The test holds only if its "
                    "terms can reproduce the smaller model's."
                )
                notify("nesting_unchecked", message)
        elif extra or small.fit_intercept != large.fit_intercept or not large._state.schema.named:
            raise InputError(
                "With an HC or cluster covariance, or imputed gaps, compare needs two fits to frames, with the same "
                "fit_intercept, of which the larger has every term of the smaller by name."
            )
        else:
            test = large._wald_test(np.array([term not in own for term in terms]))
        return pd.Series(test, TEST_COLUMNS)

    def _statistics(self, *tests: str) -> pd.Series:
        """The record's statistics. Those named are `tests`, and are NaN if the fit may give none."""
        statistics = pd.Series(self._model.statistics)
        if self._state.withheld:
            statistics[list(tests)] = np.nan
        return statistics

    def _has_target_of(self, other: Self) -> bool:
        """Whether the statistics that depend on the target alone agree."""
        raise NotImplementedError

    def _test_against(self, smaller: Self, df: int) -> Test:
        raise NotImplementedError

    def _outputs(self) -> Array:
        """The predictor's scores that were estimated."""
        return np.zeros(1, dtype=np.int64)

    def _response(self) -> Response:
        return inferred_response(self._model, self._state.classes, self._outputs())

    def _coefficient_index(self) -> pd.Index:
        outputs, classes = self._outputs(), self._state.classes
        return self._term_index(None if classes is None or len(outputs) == 1 else classes[outputs])

    def _covariance(self, wanted: str) -> Covariance:
        if self._model.covariance is None:
            raise InputError(
                f"This fit has too many terms for its rows, so it has no {wanted}. Use fewer terms, or a "
                "penalised model."
            )
        return self._model.covariance

    def _test_each_column(self, test: Callable[[str, Mask], Test]) -> pd.DataFrame:
        """A row for each column, or term of the formula. `test` takes its name, and marks of its terms."""
        blueprint = self._model.predictor.blueprint
        names = blueprint.source_names(self._state.schema)
        tests = [test(name, blueprint.sources == source) for source, name in enumerate(names)]
        return pd.DataFrame(tests, pd.Index(list(names), name="column"), TEST_COLUMNS)

    def _wald_test(self, dropped: Mask) -> Test:
        self._require_inference("tests")
        covariance = self._covariance("tests")
        coefficients = self._model.predictor.coefficients[:, self._outputs()]
        robust = "" if covariance.kind == "classical" else f" ({covariance.kind})"
        if covariance.n_imputations:
            return f"pooled F{robust}", *covariance.pooled_test(dropped, coefficients)
        df, chi2 = covariance.wald(dropped, coefficients)
        if covariance.df == np.inf:
            return f"Wald{robust}", df, chi2, float(special.chdtrc(df, chi2))
        return f"F{robust}", df, *covariance.f_test(chi2, df)

    def _training_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Sample, Block]:
        """The rows that `fit` kept, from the same arguments, and their design."""
        if self._state.is_pooled:
            raise InputError(
                "This fit pools several imputations, so it has no diagnostics or likelihood-ratio tests. anova() "
                'without arguments gives Wald tests. For diagnostics, fit with missing="drop".'
            )
        check_same_order(X=X, y=y, sample_weight=sample_weight)
        with collecting():  # fitting has already said what it dropped
            table, classes, y = self._table(X), self._state.classes, self._target(X, y)
            n_rows = len(table)
            target, weights = to_known_target(y, classes, n_rows), to_weights(sample_weight, n_rows)
            sample = Sample(table, target, weights, np.arange(n_rows), n_rows, classes)
            keep = sample.weights > 0
            if self._state.dropped_for:
                keep &= table.complete_rows()
            sample = sample if keep.all() else sample.take(np.flatnonzero(keep))
            design = self._model.predictor.blueprint.apply(sample.table)
        check_training_rows(len(sample) == self._state.n_rows and (classes is None or sample.y.min() >= 0))
        return sample, Block(design, sample.y, sample.weights)

    def _describe_design(self) -> list[Part]:
        parts = self._describe_references()
        covariance = self._model.covariance
        if covariance is not None and covariance.kind != "classical" and not self._state.withheld:
            parts.append(describe_covariance(covariance))
        return parts


def pooled_columns(covariance: Covariance, estimates: Vector, level: float) -> dict[str, Vector]:
    """The tests and limits of pooled coefficients, each on its own degrees of freedom."""
    deviations = covariance.of_coefficients()
    errors, (share, df) = np.linalg.norm(deviations, axis=1), covariance.pooling_of(deviations)
    half = special.stdtrit(df, (1 + level) / 2) * errors
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit
        p_values = 2 * special.stdtr(df, -np.abs(estimates / errors))
    return {
        "p_value": p_values,
        "lower": estimates - half,
        "upper": estimates + half,
        "df": df,
        "missing_information": missing_information(share, df),
    }


def describe_covariance(covariance: Covariance) -> str:
    if covariance.kind == "cluster":
        return f"Standard errors and tests are cluster-robust, from {covariance.df + 1:,.0f} groups."
    return f"Standard errors and tests use the {covariance.kind} sandwich covariance."


def rows_frame(X: Any, sample: Sample, columns: dict[str, Vector]) -> pd.DataFrame:
    """A row for each row of X, under its index if it has one. Rows that were left out are NaN."""
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame({name: sample.spread(values) for name, values in columns.items()}, index, copy=False)


def check_training_rows(same: object) -> None:
    if not same:
        raise InputError(
            "These are not the rows that the model was fitted to. Pass the same X, y and sample_weight as to fit."
        )


def is_wide(design: Matrix, intercept: bool) -> bool:
    """Whether there are more parameters than rows. Constant columns are aliased, and do not count."""
    if design.shape[1] + intercept <= len(design):
        return False
    return bool(np.count_nonzero((design != design[0] * intercept).any(axis=0)) + intercept > len(design))


def source_names(blueprint: Blueprint, schema: Schema, terms: Array) -> list[str]:
    """The columns that some terms come from, in the terms' order."""
    names = blueprint.source_names(schema)
    return list(dict.fromkeys(names[source] for source in blueprint.sources[terms]))


def notify_design(blueprint: Blueprint, schema: Schema, basis: Basis, condition: float) -> None:
    """Name the aliased terms, and what the first few are made of."""
    if condition > 1e6:
        message = (
            f"The terms are nearly collinear (condition number {condition:.2g}), so small changes to the data "
            "can move the coefficients far. vif() shows which."
        )
        notify("ill_conditioned", message, quiet=True)
    aliased, terms = np.flatnonzero(~basis.kept), np.array(blueprint.terms, dtype=object)
    if not len(aliased):
        return
    reasons = []
    for term, recipe in zip(terms[aliased[:8]], basis.recipes.T, strict=False):
        makers = terms[basis.kept][recipe != 0]
        reason = f"is determined by {quote_all(makers, most=3)}" if len(makers) else "is constant"
        reasons.append(f"{quote(term)} {reason}")
    more = f"; aliased_ lists the other {len(aliased) - 8:,}" if len(aliased) > 8 else ""
    count = plural(len(aliased), "aliased term")
    message = f"Left out {count}, with no estimate: {'; '.join(reasons)}{more}."
    notify("aliased", message, source_names(blueprint, schema, aliased))


def filled_variance(predictor: LinearPredictor, basis: Basis, weight: float, gaps: Mask) -> Vector:
    """What filling adds to the variance of each row's error, under a fit to complete rows of this total `weight`.

    It is the training variance of the terms that the row's `gaps` (rows × columns) hide, times their slopes.
    """
    variance, gapped = np.zeros(len(gaps)), np.flatnonzero(gaps.any(axis=1))
    if not len(gapped):
        return variance
    patterns, own = np.unique(gaps[gapped], axis=0, return_inverse=True)
    hidden = (patterns @ predictor.blueprint.uses(gaps.shape[1]).T)[:, basis.kept]
    first = int(basis.intercept)
    lost = (hidden * predictor.coefficients[basis.kept, 0]) @ basis.triangle[first:, first:].T
    variance[gapped] = (np.square(lost).sum(axis=1) / weight)[own.ravel()]
    return variance


def notify_undefined_errors(blueprint: Blueprint, schema: Schema, covariance: Covariance) -> None:
    if covariance.blind is None or not covariance.blind.size:
        return
    undefined = np.isnan(covariance.of_coefficients()[int(covariance.basis.intercept) :, 0])
    terms = np.flatnonzero(undefined & covariance.basis.kept)
    names = quote_all(blueprint.terms[term] for term in terms)
    if covariance.kind == "cluster":
        # A fit with a term for each group expects this, so it is no cause for a warning.
        message = f"There is no standard error for {names or 'the intercept'}, which one group alone decides."
        notify("lone_group", message, source_names(blueprint, schema, terms), quiet=True)
        return
    message = (
        f"{covariance.kind} gives no standard error for {names}, which a row of leverage 1 decides. Pool rare "
        "levels, or leave such rows out."
    )
    notify("leverage_one", message, source_names(blueprint, schema, terms))
