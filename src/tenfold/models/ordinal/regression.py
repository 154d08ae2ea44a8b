"""Proportional-odds regression, with its inference."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from scipy import linalg

from tenfold.arrays import Array, Mask, Vector
from tenfold.data.columns import level_name
from tenfold.data.sample import Sample
from tenfold.errors import InputError, quote
from tenfold.estimator.base import Classifier
from tenfold.findings import collecting, notify, was_reported
from tenfold.interface.settings import check_level
from tenfold.interface.summary import Part
from tenfold.models.glm.ratios import chi_squared, deviance_test, odds_ratio_table
from tenfold.models.linear import inference
from tenfold.models.linear.covariance import choose_kind
from tenfold.models.linear.inference import InferredModel, Test
from tenfold.models.linear.response import Response
from tenfold.models.linear.wild_rows import fit_around_wild_rows, without_certain_rows
from tenfold.models.ordinal.fit import ClassScores, fit_ordinal, on_basis, ordinal_statistics, ranked_rows
from tenfold.models.ordinal.order import class_order
from tenfold.models.ordinal.pooling import pool_ordinal
from tenfold.models.ordinal.proportionality import ALL_COLUMNS, MOST_PARAMETERS, notify_failure
from tenfold.models.ordinal.response import ordinal_response
from tenfold.predictors.base import WITHHELD
from tenfold.predictors.linear.covariance import Covariance
from tenfold.predictors.linear.ordinal import OrdinalFit
from tenfold.solvers.ordinal.likelihood import OrdinalPoint
from tenfold.store.records import saveable_estimator

_MOST_TESTS_SHOWN = 12


@saveable_estimator("ordinal_regression")
class OrdinalRegression(InferredModel[OrdinalFit], Classifier[OrdinalFit]):
    """Proportional odds for ordered classes, by maximum likelihood: logit P(y ≤ k) = threshold_k − xᵀβ.

    A positive coefficient moves rows towards the higher classes. `classes_` and the columns of
    `predict_proba` are sorted, as for every classifier, and `order_` has the classes from the lowest.
    If the classes are separated, a warning names the terms, and the fit uses a weak ridge.

    Parameters
    ----------
    formula, missing, n_imputations, max_levels, random_state, n_jobs
        As for `LinearRegression`.
    order : list of classes, optional
        From the lowest. By default, the order of an ordered `Categorical`, or of numbers.
    covariance : "classical", "HC0", "HC1", "HC2", "HC3" or "cluster"
        As for `LogisticRegression`. It is "cluster" whenever `fit` is given `groups`.
    """

    # It is no parameter. The thresholds act as intercepts, so categories always leave a level out.
    fit_intercept = True

    formula: str | None = None
    _: KW_ONLY
    order: Any = None
    covariance: str = "classical"
    missing: str = "auto"
    n_imputations: int | str = "auto"
    max_levels: int | None = None
    random_state: Any = 0
    n_jobs: int | None = -1

    def _used_columns(self, X: Any) -> Any:
        try:
            return super()._used_columns(X)
        except InputError as error:  # the grammar's remedy is a setting that this model lacks
            remedy = "To leave out the intercept, set fit_intercept=False."
            own = "The thresholds take the place of the intercept, and cannot be left out."
            error.args = (str(error).replace(remedy, own),)
            raise

    def _learn_rows(self, sample: Sample) -> OrdinalFit:
        scorer, set_aside = fit_around_wild_rows(sample, lambda rows, _: ClassScores(self._learn(rows)))
        fit = scorer.fit
        if set_aside:  # those rows add nothing to the deviance, but they count everywhere else
            rank, loss = int(fit.statistics["rank"]), fit.statistics["deviance"] / 2
            statistics = fit.statistics | ordinal_statistics(sample, rank, loss, separated=fit.separated)
            fit = replace(fit, statistics=statistics, class_weights=sample.class_weights)
        if fit.proportionality is not None and not was_reported(WITHHELD):
            notify_failure(fit.proportionality, fit.predictor.blueprint, sample.table.schema)
        return fit

    def _learn(self, sample: Sample) -> OrdinalFit:
        kind = choose_kind(self.covariance, sample)
        order = class_order(cast(Array, sample.classes), self.order, sample.declared_order)
        return fit_ordinal(sample, self._blueprint(sample, reference=True), order, kind)

    def _pool(self, fits: Sequence[OrdinalFit]) -> OrdinalFit:
        return pool_ordinal(fits)

    def _response(self) -> Response:
        return ordinal_response(self._model, self.order_)

    @property
    def order_(self) -> Array:
        """The classes, from the lowest."""
        return np.asarray(self.classes_[self._model.order])

    @property
    def coef_(self) -> Vector:
        """Each term's coefficient, in the data's own units: the log odds of a higher class."""
        return self._model.predictor.coefficients[:, 0]

    @property
    def thresholds_(self) -> Vector:
        """The latent score at which each class of `order_` gives way to the next."""
        return self._model.thresholds

    @property
    def penalty_(self) -> str | None:
        """None for maximum likelihood, and "ridge" if the classes are separated."""
        return "ridge" if self._model.separated else None

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's `estimate` (log odds), `std_error`, `statistic` (z), `p_value`, `lower` and `upper`.

        An aliased term's row is NaN. Under the weak ridge there are no tests, and the standard errors are
        those of the posterior that the penalty implies.
        """
        table = super().coefficients(level)
        untested = ["statistic", "p_value"] if self._model.separated else []
        return table.drop(columns=untested, errors="ignore")

    def thresholds(self, level: float = 0.95) -> pd.DataFrame:
        """Each threshold's `estimate`, `std_error`, `lower` and `upper`, under the two classes that it parts."""
        level, joint, estimates = check_level(level), self._model.joint, self.thresholds_
        names = [" | ".join(pair) for pair in pairwise(map(level_name, self.order_.tolist()))]
        table = pd.DataFrame({"estimate": estimates}, pd.Index(names, name="threshold"))
        if self._state.withheld:
            return table
        errors = np.linalg.norm(joint.of_coefficients()[: len(names)], axis=1)
        half = joint.critical_value(level) * errors
        return table.assign(std_error=errors, lower=estimates - half, upper=estimates + half)

    def odds_ratios(self, per: str = "unit", level: float = 0.95) -> pd.DataFrame:
        """The factor on the odds of being above any one threshold, when a term rises by a `step`.

        The arguments and the columns are those of `LogisticRegression.odds_ratios`.
        """
        model = self._model
        return odds_ratio_table(self.coefficients(level), per, model.predictor.blueprint, model.ranges)

    def statistics(self) -> pd.Series:
        """The fit as a whole, as for `LogisticRegression`. `rank` counts the thresholds and the slopes."""
        statistics = self._statistics("lr", "lr_p_value")
        if self._model.joint.kind == "cluster":
            statistics[["lr", "lr_p_value"]] = np.nan
        return statistics

    def proportional_odds(self) -> pd.DataFrame:
        """Score tests that the odds are proportional: for `(all)` columns together, and then for each.

        A small p-value says that the column's effect differs from one threshold to another. The tests allow
        for groups. They take weights as counts of rows, or as a survey's under an HC covariance.

        Returns
        -------
        DataFrame
            `test`, `df`, `statistic` (χ²) and `p_value`. A test that needs more groups than there are is NaN.
        """
        self._require_tests()
        model = self._model
        if model.joint.n_imputations:
            raise InputError(
                'Score tests cannot be pooled over imputations. Check proportional odds with missing="drop".'
            )
        if model.proportionality is None:
            raise InputError(
                "The check of proportional odds needs three classes or more, at least one term, and at most "
                f"{MOST_PARAMETERS:,} pairs of a threshold and a term."
            )
        name = "score (cluster)" if model.joint.kind == "cluster" else "score"
        tests = [(name, int(df), statistic, p_value) for df, statistic, p_value in model.proportionality]
        columns = [ALL_COLUMNS, *model.predictor.blueprint.source_names(self._state.schema)]
        return pd.DataFrame(tests, pd.Index(columns, name="column"), inference.TEST_COLUMNS)

    def anova(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """A χ² test for leaving out each column, or each term of the formula, with all the others kept.

        Given the arguments of `fit`, it refits without each, for likelihood-ratio tests. Without them, or
        with groups, it gives Wald tests, which use `covariance`.

        Returns
        -------
        DataFrame
            `test`, `df`, `statistic` and `p_value`. `df` is 0 for a column that the others can replace.
        """
        self._require_tests()
        model, covariance = self._model, self._covariance("tests")
        if (X is None and y is None) or covariance.kind == "cluster":
            return self._test_each_column(lambda _, terms: self._wald_test(terms))
        sample, basis = self._training_rows(X, y, sample_weight)[0], covariance.basis
        if sample.has_wild_rows():
            sample = without_certain_rows(sample, ClassScores(model))
        with collecting():  # fitting has already said what there is to say of these rows
            rows = on_basis(ranked_rows(sample, model.predictor.blueprint, model.order), basis)
        slopes = self.coef_[basis.kept]
        theta = np.append(model.thresholds - basis.center @ slopes, basis.triangle @ slopes)
        full = OrdinalPoint(rows, theta[:, None])
        inference.check_training_rows(math.isclose(2 * full.loss, model.statistics["deviance"], rel_tol=1e-6))
        return self._test_each_column(partial(_ratio_test, full, covariance))

    def compare(self, other: Self) -> pd.Series:
        """Test the smaller of two nested fits to the same rows against the larger, in either order.

        It is a likelihood-ratio test or, if the larger fit has an HC or cluster covariance, a Wald test.

        Returns
        -------
        Series
            `test`, `df`, `statistic` and `p_value`.
        """
        if isinstance(other, OrdinalRegression):
            self._require_tests()
            other._require_tests()
        return super().compare(other)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # one score cannot part classes that do not lie along a line
        return tags

    def _require_tests(self) -> None:
        self._require_inference("tests")
        if self._model.separated:
            raise InputError(
                "The classes are separated, and the weak ridge has no tests. Leave out the terms named."
            )

    def _has_target_of(self, other: Self) -> bool:
        same_order = np.array_equal(self.order_, other.order_)
        return same_order and np.allclose(self._model.class_weights, other._model.class_weights, 1e-10, 0)

    def _test_against(self, smaller: Self, df: int) -> Test:
        return deviance_test(smaller._model.statistics, self._model.statistics, df)

    def _terms(self) -> list[str]:
        return list(self._model.predictor.blueprint.terms)

    def _stacked(self, coefficients: Array, intercept: Array) -> Array:
        return coefficients

    def _describe(self) -> list[Part]:
        model = self._model
        method = "with a weak ridge penalty, because the classes are separated"
        parts: list[Part] = [
            f"Coefficients are log odds of a higher class, in the order {' < '.join(map(quote, self.order_))}.",
            f"Fitted {method if model.separated else 'by maximum likelihood'}.",
            *self._describe_design(),
            *self._describe_coefficients(),
            "Thresholds:",
            self.thresholds(),
            self.statistics().dropna(),
        ]
        if model.proportionality is not None and not self._state.withheld:
            tests = self.proportional_odds()
            # All the columns together come first, and then those with most evidence against them.
            shown = pd.concat(
                [tests[:1], tests[1:].sort_values("p_value", kind="stable")[:_MOST_TESTS_SHOWN]]
            )
            parts += ["Tests of proportional odds, where a small p-value speaks against them:", shown]
        return parts


def _ratio_test(full: OrdinalPoint, covariance: Covariance, name: str, dropped: Mask) -> Test:
    """Twice the rise in the loss when some terms are held at 0."""
    held = covariance.hypothesis(dropped) @ covariance.basis.root
    if not len(held):
        return "likelihood ratio", 0, np.nan, np.nan
    span = linalg.qr(held.T)[0][:, len(held) :]
    descent = OrdinalPoint.null(replace(full.rows, design=full.rows.design @ span)).descend()
    if not descent.converged:
        message = f"The fit without {quote(name)} did not converge, so its test is rough."
        notify("convergence", message, [name])
    return chi_squared("likelihood ratio", len(held), 2 * (descent.point.loss - full.loss))
