"""Unpenalised logistic and multinomial regression, with their inference."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, special

from tenfold.arrays import Array, Mask, Matrix, row_blocks
from tenfold.data.sample import Sample
from tenfold.errors import InputError, quote, quote_all, suggestion
from tenfold.estimator.base import learn_record
from tenfold.estimator.passes import design_of
from tenfold.findings import collecting, notify, relay
from tenfold.interface.settings import check_choice, check_flag, check_level
from tenfold.interface.summary import Part
from tenfold.models.glm import logistic_fit
from tenfold.models.glm.logistic_fit import WEAK_RIDGE, LogisticSetup
from tenfold.models.glm.ratios import chi_squared, deviance_test, odds_ratio_table
from tenfold.models.linear import inference
from tenfold.models.linear.base import LinearClassifier
from tenfold.models.linear.covariance import choose_kind
from tenfold.models.linear.inference import InferredModel, Test
from tenfold.models.linear.pooling import pool_logistic
from tenfold.models.linear.response import Response
from tenfold.models.linear.wild_rows import fit_around_wild_rows, without_certain_rows
from tenfold.models.ridge.logistic import LogisticRidge
from tenfold.models.ridge.logistic_problem import check_columns
from tenfold.numerics.orthonormal import squared_lengths
from tenfold.numerics.probabilities import softplus
from tenfold.predictors.linear.covariance import Covariance
from tenfold.predictors.linear.predictor import design_parts
from tenfold.predictors.linear.unpenalised import LogisticFit
from tenfold.solvers.distributions import against_reference, null_loss
from tenfold.solvers.least_squares.fit import factorize
from tenfold.solvers.least_squares.sandwich import slack_of
from tenfold.solvers.likelihood import Estimate, Likelihood
from tenfold.solvers.logistic.firth import FirthEstimate, fit_firth
from tenfold.solvers.logistic.separation import lone_separators
from tenfold.solvers.rows import Block
from tenfold.store.records import saveable_estimator

# Past this many, a Hessian costs more than a whole ridge fit by conjugate gradients.
_MANY_PARAMETERS = 1500


@saveable_estimator("logistic_regression")
class LogisticRegression(InferredModel[LogisticFit], LinearClassifier[LogisticFit]):
    """Logistic regression by maximum likelihood, with no penalty; multinomial for three or more classes.

    If the classes are separated, the likelihood has no maximum. A warning then names the terms, and the
    fit uses Firth's penalty (two classes) or a weak ridge (more classes, or more terms than rows).

    Parameters
    ----------
    formula, fit_intercept, missing, n_imputations, max_levels, random_state, n_jobs
        As for `LinearRegression`.
    covariance : "classical", "HC0", "HC1", "HC2", "HC3" or "cluster"
        The inverse information, or a sandwich that does not assume that the model is right. It is
        "cluster" whenever `fit` is given `groups`.
    reference : class, optional
        With three or more classes, the one that the others are set against. By default, the first.
    """

    _accepts_partitions = True

    formula: str | None = None
    _: KW_ONLY
    covariance: str = "classical"
    reference: Any = None
    fit_intercept: bool = True
    missing: str = "auto"
    n_imputations: int | str = "auto"
    max_levels: int | None = None
    random_state: Any = 0
    n_jobs: int | None = -1

    def _learn_rows(self, sample: Sample) -> LogisticFit:
        fit, set_aside = fit_around_wild_rows(sample, self._learn)
        if not set_aside:
            return fit
        # Rows that are predicted with certainty add nothing to the deviance, but they count everywhere else.
        own, intercept = fit.statistics, bool(self.fit_intercept)
        shape = own["rank"], sample.n_classes - 1
        losses = own["deviance"] / 2, null_loss(sample.class_weights / fit.unit_weight, intercept)
        statistics = {
            **own,
            **logistic_fit.fit_statistics(len(sample), shape, intercept, *losses, fit.penalty),
        }
        return replace(fit, statistics=statistics, class_weights=sample.class_weights)

    def _learn(self, sample: Sample, tame: LogisticFit | None = None) -> LogisticFit:
        """`tame` is the fit to these rows without their wild ones."""
        kind = choose_kind(self.covariance, sample)
        intercept = check_flag("fit_intercept", self.fit_intercept)
        blueprint = self._blueprint(sample, reference=True)
        schema, n_classes, reference = sample.table.schema, sample.n_classes, self._reference(sample)
        problem = LogisticSetup(blueprint, schema, n_classes, reference, intercept, kind, sample.groups)
        if tame is not None and tame.penalty is None:
            problem = replace(problem, known_rank=int(tame.statistics["rank"]))
        rows = sample.as_rows(design_of(blueprint))
        check_columns(intercept or rows.total(lambda block: block.design.any()))
        if not sample.in_memory:  # the shortcut below needs the whole design
            return logistic_fit.fit_logistic(rows, problem)
        wide = inference.is_wide(rows.design, intercept)
        if wide or len(blueprint) * (sample.n_classes - 1) > _MANY_PARAMETERS:
            fit = self._fit_by_ridge(sample, problem, logistic_fit.unit_weight(rows))
            if wide or (fit.predict(sample.table).argmax(axis=1) == sample.y).all():
                terms = lone_separators(rows, sample.n_classes, intercept)
                cause = f"The classes are separated by the {len(blueprint):,} terms on {len(sample):,} rows"
                if len(terms):
                    cause += f" (and by {quote_all(blueprint.terms[term] for term in terms)} alone)"
                logistic_fit.notify_separation(problem, terms, "ridge", cause)
                return fit
        return logistic_fit.fit_logistic(rows, problem)

    def _pool(self, fits: Sequence[LogisticFit]) -> LogisticFit:
        return pool_logistic(fits)

    def _reference(self, sample: Sample) -> int:
        classes = [] if sample.classes is None else sample.classes.tolist()
        if self.reference is None:
            return 0
        if np.ndim(self.reference) or self.reference not in classes:
            raise InputError(
                f"reference is {self.reference!r}, which is no class. {suggestion(self.reference, classes)}"
            )
        if len(classes) == 2 and self.reference != classes[0]:
            raise InputError(
                f"With two classes the model is always of the last, {quote(classes[1])}, so the reference is "
                f"{quote(classes[0])}. To model the other class, recode y."
            )
        return int(classes.index(self.reference))

    def _fit_by_ridge(self, sample: Sample, problem: LogisticSetup, unit: float) -> LogisticFit:
        """The weak ridge for a design too large to have a covariance."""
        shared = ("formula", "fit_intercept", "max_levels", "n_jobs")
        settings = {name: getattr(self, name) for name in shared}
        reweighted = replace(sample, weights=sample.weights / unit)
        ridge = learn_record(LogisticRidge(WEAK_RIDGE, **settings), reweighted)
        predictor, known = ridge.predictor, ridge.statistics
        if problem.n_classes > 2:
            coefficients = predictor.coefficients - predictor.coefficients[:, [problem.reference]]
            intercept = predictor.intercept - predictor.intercept[problem.reference]
            predictor = replace(predictor, coefficients=coefficients, intercept=intercept)
        shape = min(len(sample), len(problem.blueprint) + problem.intercept), problem.n_classes - 1
        losses = known["deviance"] / 2, known["null_deviance"] / 2
        statistics = logistic_fit.fit_statistics(len(sample), shape, problem.intercept, *losses, "ridge")
        statistics.update(rank=np.nan, df_residual=np.nan, iterations=known["iterations"])
        rows = Block(predictor.blueprint.apply(sample.table), sample.y, sample.weights)
        ranges, totals = logistic_fit.interquartile_ranges(rows), sample.class_weights
        return LogisticFit(predictor, None, statistics, problem.reference, "ridge", ranges, totals, unit)

    @property
    def penalty_(self) -> str | None:
        """None for maximum likelihood. If the classes are separated, "firth" or "ridge"."""
        return self._model.penalty

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's `estimate` (log odds), `std_error`, `statistic` (z), `p_value`, `lower` and `upper`.

        With three or more classes, the rows are indexed by class and term, without the reference class.
        An aliased term's row is NaN. Firth's penalty fades as rows are added, so its fit keeps the tests.
        Under the weak ridge there are none, and the standard errors are those of the posterior that the
        penalty implies.
        """
        table = super().coefficients(level)
        if self._model.penalty == "ridge":
            return table.drop(columns=["statistic", "p_value"], errors="ignore")
        return table

    def odds_ratios(self, per: str = "unit", level: float = 0.95) -> pd.DataFrame:
        """The factor by which the odds change when a term rises by a `step`.

        Parameters
        ----------
        per : "unit" or "iqr"
            The step: 1, or the term's interquartile range in training (from a sample of 20,000 rows, if
            there are more). Indicators, and terms whose quartiles are equal, always step by 1.
        level : float
            The coverage of the Wald interval.

        Returns
        -------
        DataFrame
            `odds_ratio`, `lower`, `upper` and `step` for each term but the intercept.
        """
        model, table = self._model, self.coefficients(level)
        is_slope = np.resize([False] * bool(self.fit_intercept) + [True] * len(model.ranges), len(table))
        return odds_ratio_table(table[is_slope], per, model.predictor.blueprint, model.ranges)

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "mean") -> Matrix:
        """Lower and upper limits for each row's risk, which is its probability of the last of two classes.

        They are Wald limits of the log odds, under the model's `covariance`. `kind` can only be "mean", since
        a new row's class has no limits.
        """
        check_choice("kind", kind, ("mean",))
        if len(self.classes_) > 2:
            raise InputError("predict_interval needs two classes. Fit one class against the rest.")
        self._require_inference("intervals for a risk")
        covariance, predictor = self._covariance("intervals"), self._model.predictor
        reach, table = covariance.critical_value(check_level(level)) * np.array([-1, 1]), self._table(X)
        limits = np.empty((len(table), 2))
        with collecting() as findings:
            for rows, design in design_parts(predictor.blueprint, table):
                errors = np.sqrt(covariance.variance_of_scores(design))
                limits[rows] = design @ predictor.coefficients + predictor.intercept + np.outer(errors, reach)
        relay(findings)
        return np.asarray(special.expit(limits))

    def _response(self) -> Response:
        return replace(super()._response(), gives_tests=self._model.penalty != "ridge")

    def statistics(self) -> pd.Series:
        """The fit as a whole.

        Returns
        -------
        Series
            `n`, `rank`, `df_residual`, `deviance`, `null_deviance`, `log_likelihood`, `aic`, `bic`,
            `pseudo_r2` (McFadden's), `lr` and `lr_p_value` (the likelihood-ratio test that all slopes are 0),
            and `iterations`. A penalised fit has no `aic`, `bic` or test, and a fit with groups has no test.
        """
        statistics = self._statistics("lr", "lr_p_value")
        if self._model.covariance is not None and self._model.covariance.kind == "cluster":
            statistics[["lr", "lr_p_value"]] = np.nan
        return statistics

    def anova(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """A χ² test for leaving out each column, or each term of the formula, with all the others kept.

        Given the arguments of `fit`, it refits without each, for likelihood-ratio tests (of the penalised
        likelihood under Firth's penalty). Without them it gives Wald tests, which use `covariance`. A fit
        with groups always gives those, since a likelihood ratio takes the rows as independent.

        Returns
        -------
        DataFrame
            `test`, `df`, `statistic` and `p_value`. `df` is 0 for a column that the others can replace.
        """
        self._require_inference("tests")
        covariance = self._covariance("tests")
        if self._model.penalty == "ridge":
            raise InputError(
                "The classes are separated, and the weak ridge has no tests. Leave out the terms named."
            )
        if (X is None and y is None) or covariance.kind == "cluster":
            return self._test_each_column(lambda _, terms: self._wald_test(terms))
        sample, rows = self._training_rows(X, y, sample_weight)
        if sample.has_wild_rows():
            tame = without_certain_rows(sample.renumbered(), self._model.predictor)
            rows = rows.take(tame.rows)
        factor = factorize(rows, intercept=covariance.basis.intercept)
        inference.check_training_rows(np.array_equal(factor.kept, covariance.basis.kept))
        likelihood = Likelihood.of(rows, factor, against_reference(len(self.classes_), self._model.reference))
        theta = likelihood.basis.triangle @ self._centered_coefficients(likelihood.basis.center)
        full = (FirthEstimate if self._model.penalty else Estimate)(likelihood, theta)
        self._check_deviance(2 * full.loss)
        return self._test_each_column(partial(_ratio_test, full, covariance))

    def diagnostics(self, X: Any, y: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """The influence of each training row, for two classes. Pass the arguments that `fit` was given.

        Returns
        -------
        DataFrame
            `fitted` (the probability), `residual` (the deviance residual), `leverage`, `standardized`,
            `studentized` and `cooks_distance`, as R defines them for `glm`.
        """
        if len(self.classes_) > 2:
            raise InputError("diagnostics needs two classes. Fit one class against the rest to see its rows.")
        sample, rows = self._training_rows(X, y, sample_weight)
        scores, sign = rows.design @ self.coef_[0] + self.intercept_[0], 2.0 * rows.y - 1
        deviances = 2 * rows.weights * softplus(-sign * scores)
        self._check_deviance(deviances.sum())
        covariance, leverage = self._model.covariance, np.full(len(rows), np.nan)
        if covariance is not None:
            for part in row_blocks(*rows.design.shape):
                centered = covariance.basis.centered(rows.design[part])
                leverage[part] = squared_lengths(centered @ covariance.root)
        leverage *= rows.weights * special.expit(scores) * special.expit(-scores)
        slack, pearson = slack_of(leverage, 1.0), rows.weights * np.exp(-sign * scores)
        columns = {
            "fitted": special.expit(scores),
            "residual": sign * np.sqrt(deviances),
            "leverage": leverage,
            "standardized": sign * np.sqrt(deviances / slack),
            "studentized": sign * np.sqrt(deviances + leverage * pearson / slack),
            "cooks_distance": pearson * leverage / (np.square(slack) * self._model.statistics["rank"]),
        }
        return inference.rows_frame(X, sample, columns)

    def _training_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Sample, Block]:
        sample, rows = super()._training_rows(X, y, sample_weight)
        return sample, rows.reweighted(self._model.unit_weight)

    def _check_deviance(self, deviance: float) -> None:
        same = math.isclose(deviance, self._model.statistics["deviance"], rel_tol=1e-6)
        inference.check_training_rows(same)

    def _centered_coefficients(self, center: Array) -> Array:
        """The parameters of [1, X − center], without aliased terms."""
        predictor, outputs = self._model.predictor, self._outputs()
        slopes = predictor.coefficients[self._covariance("tests").basis.kept][:, outputs]
        return self._stacked(slopes, predictor.intercept[outputs] + center @ slopes)

    def _outputs(self) -> Array:
        others = np.delete(np.arange(len(self.classes_)), self._model.reference)
        return super()._outputs() if len(self.classes_) == 2 else others

    def _has_target_of(self, other: Self) -> bool:
        same_classes = np.array_equal(self.classes_, other.classes_)
        return same_classes and np.allclose(self._model.class_weights, other._model.class_weights, 1e-10, 0)

    def compare(self, other: Self) -> pd.Series:
        if any(getattr(model, "penalty_", None) for model in (self, other)):
            raise InputError(
                "The classes are separated, so a fit is penalised and the deviances cannot be compared. "
                "anova(X, y) tests each column under Firth's penalty."
            )
        return super().compare(other)

    compare.__doc__ = InferredModel.compare.__doc__

    def _test_against(self, smaller: Self, df: int) -> Test:
        return deviance_test(smaller._model.statistics, self._model.statistics, df)

    def _describe(self) -> list[Part]:
        reference = quote(self.classes_[self._model.reference])
        against = f"Coefficients are log odds of each class against {reference}."
        method = {
            None: "Fitted by maximum likelihood.",
            "firth": "Fitted with Firth's penalty, because the classes are separated.",
            "ridge": "Fitted with a weak ridge penalty, because the classes are separated.",
        }
        return [
            *(self._describe_classes() or [against]),
            method[self._model.penalty],
            *self._describe_design(),
            *self._describe_coefficients(),
            self.statistics().dropna(),
        ]


def _ratio_test(full: Estimate | FirthEstimate, covariance: Covariance, name: str, dropped: Mask) -> Test:
    """Twice the rise in the objective when some terms are held at 0."""
    likelihood, penalised = full.likelihood, isinstance(full, FirthEstimate)
    test = "penalised likelihood ratio" if penalised else "likelihood ratio"
    held = covariance.hypothesis(dropped) @ likelihood.basis.root
    if not len(held):
        return test, 0, np.nan, np.nan
    span = linalg.qr(held.T)[0][:, len(held) :]
    if not span.size:
        objective, converged = replace(full, theta=np.zeros_like(full.theta)).objective, True
    else:
        narrow = Estimate(likelihood.within(span), span.T @ full.theta)
        descent = fit_firth(likelihood, span) if penalised else narrow.descend()
        objective, converged = descent.point.objective, descent.converged
    if not converged:
        message = f"The fit without {quote(name)} did not converge, so its test is rough."
        notify("convergence", message, [name])
    return chi_squared(test, len(held) * likelihood.shape[1], 2 * (objective - full.objective))
