"""Regression of counts, rates and positive amounts, under the log link."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, replace
from numbers import Integral
from typing import Any, Self, cast, get_args

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

from tenfold.arrays import Mask, Matrix, row_blocks
from tenfold.data.convert import narrow_table
from tenfold.data.families import FAMILY_NAMES, FamilyName, ResponseFamily
from tenfold.data.features.derivation import Derivation
from tenfold.data.formula.grammar import parse
from tenfold.data.names import find_column
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.errors import InputError, plural, quote
from tenfold.findings import Finding, notify
from tenfold.interface.settings import check_choice, check_flag, check_level
from tenfold.interface.summary import Part
from tenfold.models.glm.generalized_fit import fit_generalized, log_linear_rows
from tenfold.models.linear import inference
from tenfold.models.linear.base import INTERCEPT, LinearRegressor
from tenfold.models.linear.covariance import choose_kind
from tenfold.models.linear.inference import InferredModel, Test
from tenfold.models.linear.pooling import pool_generalized
from tenfold.numerics.orthonormal import squared_lengths
from tenfold.predictors.linear.covariance import Kind, f_test
from tenfold.predictors.linear.unpenalised import GeneralizedFit
from tenfold.solvers.least_squares.fit import factorize
from tenfold.solvers.least_squares.sandwich import slack_of
from tenfold.solvers.log_linear import deviance_within, fit_log_linear
from tenfold.solvers.rows import Block
from tenfold.store.records import saveable_estimator

# With more terms than rows, the later ones are aliased. Past this many, that is refused before any work.
_MOST_TERMS_IF_WIDE = 500


@saveable_estimator("generalized_regression")
class GeneralizedRegression(InferredModel[GeneralizedFit], LinearRegressor[GeneralizedFit]):
    """A model of the logarithm of the mean, for counts, rates and positive amounts.

    If some rows of zeros are separated from the others, as in a level with no event, the likelihood has no maximum.
    A warning then names the terms, and the fit uses Firth's penalty.

    Parameters
    ----------
    formula, fit_intercept, missing, n_imputations, max_levels, random_state, n_jobs
        As for `LinearRegression`.
    family : "poisson", "quasi_poisson", "negative_binomial" or "gamma"
        The variance is μ, φμ, μ + μ²/θ or φμ². φ is Pearson's dispersion, and θ is by maximum likelihood.
    exposure : str, optional
        The column of X that says how long, or how many, each row was at risk. The mean is in proportion to it, so
        the coefficients are of rates. It is not a feature, unless the formula names it.
    covariance : "auto", "classical", "HC0", "HC1", "HC2", "HC3" or "cluster"
        "auto" is HC3, which is right whatever the variance, or "cluster" if `fit` is given `groups`. "classical"
        trusts the family's variance, as R does.
    """

    _takes_exposure = True

    formula: str | None = None
    _: KW_ONLY
    family: str = "poisson"
    exposure: str | int | None = None
    covariance: str = "auto"
    fit_intercept: bool = True
    missing: str = "auto"
    n_imputations: int | str = "auto"
    max_levels: int | None = None
    random_state: Any = 0
    n_jobs: int | None = -1

    def _used_columns(self, X: Any) -> Any:
        if self.exposure is None or (isinstance(X, Table) and X.exposure is not None):
            return super()._used_columns(X)

        def choose(names: Sequence[str]) -> list[str]:
            used = {self._exposure_in(names), *self._features(names)}
            return [name for name in names if name in used]

        return narrow_table(X, choose)

    def _exposure_in(self, names: Sequence[str]) -> str:
        is_position = isinstance(self.exposure, Integral) and str(self.exposure) not in names
        if is_position and 0 <= int(cast(int, self.exposure)) < len(names):
            return names[cast(int, self.exposure)]
        if not isinstance(self.exposure, str | Integral):
            raise InputError(
                f"exposure takes the name of a column of X; got a {type(self.exposure).__name__}."
            )
        return find_column(self.exposure, list(names), "X")

    def _features(self, names: Sequence[str]) -> list[str]:
        """A formula's dot leaves the exposure out, and only its name brings it in."""
        exposure = self._exposure_in(names)
        if self.formula is None:
            return [name for name in names if name != exposure]
        return parse(self.formula, names, intercept=bool(self.fit_intercept), exposure=exposure).columns

    def _exposure_among(self, names: Sequence[str]) -> str | None:
        with suppress(InputError):  # the main job has already taken it from the columns
            return None if self.exposure is None else self._exposure_in(names)
        return None

    def _fit_sample(self, sample: Sample, earlier: Iterable[Finding] = ()) -> Self:
        if self.exposure is None or sample.table.exposure is not None:
            return super()._fit_sample(sample, earlier)
        table = self._used_columns(sample.table)
        given = table.schema.given or table.schema.names
        name = self._exposure_in(given)
        hidden = () if name in self._features(given) else (name,)
        if table.schema.kinds[table.schema.names.index(name)] != "number":
            raise InputError(f"An exposure must hold numbers, but {quote(name)} does not.")
        used = sample.weights > 0  # a row of weight 0 may hold anything
        sample = replace(sample, table=table) if used.all() else replace(sample, table=table).take(used)
        step = Derivation(sample.table.compact().schema, hidden, (), ()).with_exposure(name, sample)
        met = step.apply(sample.table)
        # A formula may name the exposure only to remove it, so it is read against all the given columns.
        known = tuple(each for each in given if self.formula is not None or each not in hidden)
        met = replace(met, schema=replace(met.schema, given=known))
        super()._fit_sample(replace(sample, table=met), earlier)
        self._fitted = replace(self._fitted, derivation=step)
        return self

    def _learn(self, sample: Sample) -> GeneralizedFit:
        family = ResponseFamily(cast(FamilyName, check_choice("family", self.family, FAMILY_NAMES)))
        family.check_target(sample.y, sample.rows, "y")
        if not sample.y.any():
            raise InputError("y is 0 in every row, so there is no rate to model.")
        setting = check_choice("covariance", self.covariance, ("auto", *get_args(Kind)))
        kind = choose_kind(
            ("HC3" if sample.groups is None else "cluster") if setting == "auto" else setting, sample
        )
        intercept, blueprint = (
            check_flag("fit_intercept", self.fit_intercept),
            self._blueprint(sample, reference=True),
        )
        if not (intercept or len(blueprint)):
            raise InputError("The model has no term and no intercept. Give it one.")
        if len(blueprint) > max(len(sample), _MOST_TERMS_IF_WIDE):
            raise InputError(
                f"There are {len(blueprint):,} terms for {plural(len(sample), 'row')}, too many to estimate. "
                'Use fewer, or GradientBoostingRegressor(loss="poisson").'
            )
        return fit_generalized(sample, blueprint, family, intercept, kind)

    def _imputation_noise(self) -> str:
        return self.family

    def _pool(self, fits: Sequence[GeneralizedFit]) -> GeneralizedFit:
        return pool_generalized(fits)

    @property
    def penalty_(self) -> str | None:
        """None for maximum likelihood, or "firth" if rows of zeros were separated."""
        return "firth" if self._model.separated else None

    @property
    def theta_(self) -> float:
        """The negative binomial's θ. It is infinite if the counts are not overdispersed."""
        if self._model.family.name != "negative_binomial":
            raise AttributeError('theta_ exists only for family="negative_binomial".')
        return self._model.family.theta

    @property
    def dispersion_(self) -> float:
        """φ: Pearson's for "quasi_poisson" and "gamma", and otherwise 1."""
        return self._model.statistics["dispersion"]

    def rate_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The factor on the mean when a term rises by 1: `rate_ratio`, `lower` and `upper`."""
        table = (
            self.coefficients(level)
            .filter(["estimate", "lower", "upper"])
            .drop(index=INTERCEPT, errors="ignore")
        )
        with np.errstate(over="ignore"):
            return np.exp(table).rename(columns={"estimate": "rate_ratio"})

    def statistics(self) -> pd.Series:
        """The fit as a whole.

        Returns
        -------
        Series
            `n`, `rank`, `df_residual`, `deviance`, `null_deviance`, `log_likelihood`, `aic`, `bic`, `pseudo_r2` (the
            share of the deviance explained), `dispersion`, `pearson_dispersion` (above 1 if the target varies more than
            the family's variance says), a negative binomial's `theta`, and `iterations`.
        """
        return self._statistics()

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "prediction") -> Matrix:
        """Lower and upper limits for a new row's target or, with `kind="mean"`, for its expectation.

        A new count is taken as negative binomial, with the variance that training showed and the mean's uncertainty.
        Limits of counts are whole, so they hold at least their level.
        """
        new_row = check_choice("kind", kind, ("prediction", "mean")) == "prediction"
        level, model, table = check_level(level), self._model, self._table(X)
        means, covariance = self._predict_table(table)[:, None], self._covariance("intervals")
        doubt = covariance.variance_of_scores(model.predictor.blueprint.apply(table))[:, None]
        if not new_row:
            self._require_inference("intervals for the mean")
            with np.errstate(over="ignore"):
                return np.asarray(means * np.exp(covariance.critical_value(level) * np.sqrt(doubt) * [-1, 1]))
        family, factor = model.family, model.statistics["pearson_dispersion"]
        trusted = family.name == "negative_binomial" or (
            family.name == "poisson" and covariance.kind == "classical"
        )
        variance = (1 if trusted else factor) * family.variance(means) + np.square(means) * np.nan_to_num(
            doubt
        )
        tails = np.array([1 - level, 1 + level]) / 2
        if family.name == "gamma":
            return np.asarray(stats.gamma.ppf(tails, np.square(means) / variance, scale=variance / means))
        share = np.minimum(means / variance, 1 - 1e-8)  # near 1, it is Poisson's
        return np.asarray(stats.nbinom.ppf(tails, means * share / (1 - share), share))

    def anova(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """A test for leaving out each column, or each term of the formula, with all the others kept.

        They are Wald tests, which use `covariance`. With `covariance="classical"` and the arguments of `fit`, it
        refits without each, for likelihood-ratio tests or, where the dispersion is estimated, F tests.

        Returns
        -------
        DataFrame
            `test`, `df`, `statistic` and `p_value`.
        """
        self._require_inference("tests")
        model, covariance = self._model, self._covariance("tests")
        if (X is None and y is None) or covariance.kind != "classical" or model.separated:
            return self._test_each_column(lambda _, terms: self._wald_test(terms))
        rows = self._checked_rows(X, y, sample_weight)[1]
        full = fit_log_linear(rows, factorize(rows, intercept=covariance.basis.intercept), model.family)

        def test(name: str, dropped: Mask) -> Test:
            held = covariance.hypothesis(dropped) @ full.estimate.likelihood.basis.root
            if not len(held):
                return "likelihood ratio", 0, np.nan, np.nan
            deviance, converged = deviance_within(full, linalg.qr(held.T)[0][:, len(held) :])
            if not converged:
                notify(
                    "convergence",
                    f"The fit without {quote(name)} did not converge, so its test is rough.",
                    [name],
                )
            return self._ratio_test(deviance - model.statistics["deviance"], len(held))

        return self._test_each_column(test)

    def diagnostics(self, X: Any, y: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """The influence of each training row. Pass the arguments that `fit` was given.

        Returns
        -------
        DataFrame
            `fitted` (the mean), `residual` (the deviance residual), `pearson`, `leverage`, `standardized` and
            `cooks_distance`, as R defines them for `glm`.
        """
        sample, rows = self._checked_rows(X, y, sample_weight)
        model, covariance, means = (
            self._model,
            self._covariance("diagnostics"),
            self._predict_table(sample.table),
        )
        variance, dispersion = model.family.variance(means), model.statistics["dispersion"]
        parts = (
            covariance.basis.centered(rows.design[part]) @ covariance.root
            for part in row_blocks(*rows.design.shape)
        )
        leverage = rows.weights * np.square(means) / variance * np.concatenate([*map(squared_lengths, parts)])
        residual = np.sign(rows.y - means) * np.sqrt(rows.weights * model.family.deviances(rows.y, means))
        slack, pearson = slack_of(leverage, 1.0), (rows.y - means) * np.sqrt(rows.weights / variance)
        columns = {
            "fitted": means,
            "residual": residual,
            "pearson": pearson,
            "leverage": leverage,
            "standardized": residual / np.sqrt(dispersion * slack),
            "cooks_distance": np.square(pearson / slack) * leverage / (dispersion * covariance.basis.rank),
        }
        return inference.rows_frame(X, sample, columns)

    def _checked_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Sample, Block]:
        sample, rows = self._training_rows(X, y, sample_weight)
        deviance = rows.weights @ self._model.family.deviances(
            np.abs(rows.y), self._predict_table(sample.table)
        )
        inference.check_training_rows(
            math.isclose(deviance, self._model.statistics["deviance"], rel_tol=1e-6, abs_tol=1e-9)
        )
        return sample, log_linear_rows(rows.design, sample)

    def _has_target_of(self, other: Self) -> bool:
        return np.allclose(self._model.target, other._model.target, 1e-10, 0)

    def compare(self, other: Self) -> pd.Series:
        if isinstance(other, GeneralizedRegression) and self._model.family.name != other._model.family.name:
            raise InputError(
                "The two models have different families, so neither is nested in the other. Compare their aic."
            )
        return super().compare(other)

    compare.__doc__ = InferredModel.compare.__doc__

    def _test_against(self, smaller: Self, df: int) -> Test:
        if self._model.separated or smaller._model.separated:
            raise InputError(
                "Rows of zeros are separated, so a fit is penalised and the deviances cannot be compared."
            )
        own, other = self._model.statistics, smaller._model.statistics
        gain = other["deviance"] - own["deviance"]
        if self._model.family.name == "negative_binomial":  # each has its own theta, and so its own deviance
            gain = 2 * (own["log_likelihood"] - other["log_likelihood"])
        if gain < -1e-9 * own["null_deviance"]:
            raise InputError("The model with fewer parameters fits better, so it is not nested in the other.")
        return self._ratio_test(gain, df)

    def _ratio_test(self, gain: float, df: int) -> Test:
        statistic, residual_df = max(gain, 0.0) / self.dispersion_, self._covariance("tests").df
        if np.isinf(residual_df):
            return "likelihood ratio", df, statistic, float(special.chdtrc(df, statistic))
        return "F", df, *f_test(statistic, df, residual_df)

    def _describe(self) -> list[Part]:
        step = self._state.derivation
        of = (
            "mean"
            if step is None or step.exposure is None
            else f"rate for each unit of {quote(step.exposure)}"
        )
        method = "with Firth's penalty" if self._model.separated else "by maximum likelihood"
        return [
            f"The family is {self._model.family.name}, fitted {method}. Coefficients are of the logarithm of the {of}.",
            *self._describe_design(),
            *self._describe_coefficients(),
            self.statistics().dropna(),
        ]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
