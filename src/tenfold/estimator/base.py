"""The base of every estimator: input, rows to use, fitted state and findings.

A family implements `_learn`, which turns a clean `Sample` into one record, a `Fit`. Its public fitted
attributes are properties that read that record, which may have a field `tuning`. Names without an
underscore are for users, so the rest of tenfold reaches an estimator through `fit_sample`, `state_of` and
`predictor_of`.

Gaps
----
A filled confounder no longer adjusts for anything. So a family that gives tests or intervals for its
coefficients has `missing="auto"` as its default, and `_learn` is then handed the complete rows. If those
are under half of the rows, or `_has_enough` finds them too few, it is handed every row, to fill as usual.

Under `missing="impute"`, `_learn` is handed each of several completed tables, and `_pool` makes one record of
their records. A family that defines `_pool` also has the parameters `n_imputations` and `random_state`.

Withholding tests
-----------------
After such a fit, `self._state.withheld` holds a sentence that says why the coefficients have no tests or
intervals. Otherwise it is None. `_learn` need not know: read it wherever results are handed out. A table
of coefficients keeps only its estimates, and a method that has nothing else to give calls
`self._require_inference("tests")`. Limits for a new row's target are still given. A family with a reason
of its own calls `withhold(reason)` within `_learn`.

A family that sets `_gives_tests` is also given a reason when its rows follow in time, or are all of one
group. With several groups, it must allow for `sample.groups` itself, or else withhold.

`partial_fit` decides on its first batch, and `_drops_rows` says what later batches must do.
"""

import inspect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
import pandas as pd
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.convert import to_table
from tenfold.data.features.derivation import Derivation
from tenfold.data.formula.grammar import Formula
from tenfold.data.row_checks import copies_target, report_copied_target, weighted_rows
from tenfold.data.sample import Sample, check_same_order, to_sample
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, TenfoldError, plural, quote, quote_all
from tenfold.estimator.imputation.fits import draw_imputations, fit_each, imputation_count, roughly_completed
from tenfold.estimator.tuning import RULES
from tenfold.findings import Finding, collecting, notify, relay
from tenfold.interface.lazy import PREDICTING, is_dask, lazy_on_dask, partitions
from tenfold.interface.settings import check_choice
from tenfold.interface.summary import Part, Summary
from tenfold.predictors.base import WITHHELD, Fit, Fitted, Predictor
from tenfold.predictors.explain.frame import contribution_frame, is_own_scale
from tenfold.predictors.tuning import Tuning
from tenfold.runtime.parallel import blas_threads, root_seed
from tenfold.store.records import require

Model = TypeVar("Model", bound=Fit)
AnyEstimator = TypeVar("AnyEstimator", bound="Estimator[Any]")

_LEAST_SHARE_OF_MEAN = 0.02


class NotFittedError(TenfoldError, exceptions.NotFittedError):
    """The estimator was used before `fit`."""


class Estimator(BaseEstimator, Generic[Model]):
    """A scikit-learn estimator that takes tables as they are."""

    _fitted: Fitted
    _classifies: ClassVar[bool] = False
    _least_classes: ClassVar[int] = 2
    _accepts_sparse: ClassVar[bool] = False
    # Whether `_learn` can take a sample that is not `in_memory`. A subclass with its own `_learn` must say so again.
    _accepts_partitions: ClassVar[bool] = False
    # Whether coefficients come with tests or intervals, which dependent rows and pooled levels would spoil.
    _gives_tests: ClassVar[bool] = False
    # Whether `_learn` takes the rows' exposure as an offset. Any other family is given their rates.
    _takes_exposure: ClassVar[bool] = False
    # A setting that undoes any added complexity when "auto", as pruning does, and the value that turns it off.
    unrestrained: ClassVar[tuple[str, float] | None] = None

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        if "_learn" in vars(cls):
            cls._accepts_partitions = vars(cls).get("_accepts_partitions", False)
        for name in PREDICTING:
            if inspect.isfunction(method := vars(cls).get(name)):
                setattr(cls, name, lazy_on_dask(method))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model, and tune whatever is set to "auto" or to a list.

        Parameters
        ----------
        X : array, or a pandas, polars or Arrow frame
            Numbers, booleans, text, categories, dates and gaps. `LinearRegression`, `Ridge`, `Lasso`,
            `LogisticRegression` and `LogisticRidge` also take a Dask frame, with Dask series beside it.
        y : array
            The target. Rows are paired by position, so a series with X's index labels in another order is
            an error. It may be omitted if the left side of the model's formula names a column of X.
        sample_weight : array, optional
            A row of weight 0 is left out.
        groups : array, optional
            Rows that share a group stay in the same fold during tuning, and make one cluster for standard
            errors.
        """
        check_same_order(X=X, y=y, sample_weight=sample_weight, groups=groups)
        with collecting() as findings:
            if is_dask(X):
                sample: Sample = self._partitioned(X, y, sample_weight, groups)
            else:
                used, classify, sparse = self._used_columns(X), self._classifies, self._accepts_sparse
                sample = to_sample(used, y, sample_weight, groups, classify=classify, allow_sparse=sparse)
                if copies_target(sample, getattr(y, "name", None)):
                    report_copied_target(y.name)
        return self._fit_sample(sample, findings)

    def _partitioned(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Any:
        if not self._accepts_partitions:
            raise InputError(
                f"{type(self).__name__} needs all its rows in memory, so it cannot fit a Dask frame. Compute "
                "the frame or a sample of it, or use LinearRegression, Ridge, Lasso, LogisticRegression or "
                "LogisticRidge."
            )
        if groups is not None:
            raise InputError("A fit to a Dask frame cannot keep groups whole. Compute it, or omit groups.")
        if self._missing() == "impute":
            raise InputError(
                'missing="impute" needs all the rows in memory. Compute the Dask frame, or a sample of it.'
            )
        schema = to_table(self._used_columns(X._meta)).schema
        options = {"classify": self._classifies, "drop": self._missing() == "drop"}
        return partitions().read_sample(X, y, sample_weight, schema, self._formula, **options)

    def _formula(self, schema: Schema) -> Formula | None:
        """The terms that the model makes of these columns, if it has a formula."""
        return None

    def _target(self, X: Any, y: Any) -> Any:
        """y itself, unless the model has a formula that names a column of X as its target."""
        return y

    def _missing(self) -> str:
        setting, pools = getattr(self, "missing", "fill"), type(self)._pool is not Estimator._pool
        if isinstance(setting, str) and setting == "impute" and not pools:
            raise InputError(
                f'{type(self).__name__} has no missing="impute", which is for the tests of models such as '
                'LinearRegression and LogisticRegression. Use missing="fill" or "drop".'
            )
        return check_choice("missing", setting, ("auto", "fill", "drop") + ("impute",) * pools)

    def _refuse_to_impute_batches(self) -> None:
        if self._missing() == "impute" or (self.__sklearn_is_fitted__() and self._state.is_pooled):
            raise InputError('missing="impute" needs all the rows at once, so use fit and not partial_fit.')

    def _drops_rows(self) -> bool:
        """Whether a fitted model leaves out incomplete rows. Under "auto" it does, unless it has filled some."""
        return self._missing() == "drop" or (self._missing() == "auto" and not self._state.had_gaps.any())

    def _fit_sample(self, sample: Sample, earlier: Iterable[Finding] = ()) -> Self:
        """`fit`, for rows that are already converted."""
        if hasattr(self, "rule"):
            check_choice("rule", self.rule, RULES)
        with collecting() as findings, blas_threads(getattr(self, "n_jobs", -1)):
            relay(earlier)
            sample = replace(sample, table=self._used_columns(sample.table))
            sample = self._usable_rows(sample).compact()
            if self._gives_tests:
                _withhold_for_dependence(sample)
            sample = _splittable(sample if self._takes_exposure else sample.as_rates())
            if sample.classes is not None and sample.n_classes < self._least_classes:
                raise InputError(
                    f"y has only one class, {quote(sample.classes[0])}. A classifier needs two or more."
                )
            if self._missing() == "impute" and sample.table.has_gaps.any():
                model, sample = self._learn_imputed(sample)
            else:
                model = self._learn_rows(sample)
            typical = model.typical(sample)
        schema, had_gaps = sample.table.schema, sample.table.has_gaps
        self._fitted = Fitted(
            schema,
            had_gaps,
            sample.classes,
            len(sample),
            tuple(findings),
            model,
            typical=typical,
            floor=floor_of(model, sample),
        )
        relay(findings)
        return self

    def _learn_imputed(self, sample: Sample) -> tuple[Model, Sample]:
        """The pooled record, and the completed rows that its design was learnt from."""
        settings = self.get_params(deep=False)
        count, seed = imputation_count(settings["n_imputations"], sample), root_seed(settings["random_state"])
        start = roughly_completed(sample)
        with collecting():  # a trial fit meets bad settings before any long work
            design = self._imputation_design(start, self._learn_rows(start))
        drawn = draw_imputations(sample, start, design, self._imputation_noise(), count, seed)
        return self._pool(fit_each(self._learn_rows, sample, start, drawn, settings["n_jobs"])), start

    def _imputation_design(self, sample: Sample, trial: Any) -> Blueprint:
        """The terms by which imputation relates the target to the columns: those of a `trial` fit to `sample`."""
        return cast(Blueprint, trial.predictor.blueprint)

    def _imputation_noise(self) -> str:
        """The distribution that imputation gives the target, as `DrawnRegression` names it."""
        return "classes" if self._classifies else "normal"

    def _pool(self, fits: Sequence[Model]) -> Model:
        """One record from those of several imputations, which share a design. Defining it allows "impute"."""
        raise NotImplementedError

    def _learn_rows(self, sample: Sample) -> Model:
        """The record of a fit. A base class may override this to choose which rows `_learn` meets."""
        return self._learn(sample)

    def _learn(self, sample: Sample) -> Model:
        """The family's fit. Every weight is positive, and every level and class occurs."""
        raise NotImplementedError

    def _used_columns(self, X: Any) -> Any:
        """X itself or, if the model uses only some of its columns, a table of those."""
        return X

    def _usable_rows(self, sample: Sample) -> Sample:
        """The rows of a fit, or of a stream's first batch."""
        sample = weighted_rows(sample)
        if self._missing() == "auto" and sample.table.has_gaps.any():
            return self._complete_or_all(sample)
        return sample.complete() if self._missing() == "drop" else sample

    def _later_rows(self, sample: Sample) -> Sample:
        """The rows of a stream's later batch."""
        sample = weighted_rows(sample)
        return sample.complete() if self._drops_rows() else sample

    def _complete_or_all(self, sample: Sample) -> Sample:
        """The rule of missing="auto": the complete rows if they are enough, and else all, without tests."""
        n_complete = sample.count_complete()
        most, enough = 2 * n_complete >= len(sample), False
        if most:
            # The rows that remain may lack what a formula needs, such as its reference level.
            with collecting() as findings, suppress(InputError):
                complete = sample.complete()
                with collecting():
                    enough = _n_classes(complete) == _n_classes(sample) and self._has_enough(complete)
            if enough:
                relay(findings)
                return complete
        names = sample.table.schema.names_of(sample.table.has_gaps)
        withhold(
            f"The gaps in {quote_all(names)} are filled, because the complete rows ({n_complete:,} of "
            f"{len(sample):,}) are {'too few for this model' if most else 'under half'}. Filling biases the "
            "other coefficients, so none has a test or an interval. "
            'Set missing="impute" to keep every row and the tests, or leave out the columns with most gaps, or '
            'set missing="drop".',
            names,
        )
        return sample

    def _has_enough(self, complete: Sample) -> bool:
        """Whether these rows can support the model's tests or intervals. An `InputError` means that they cannot."""
        return len(complete) > 1

    def _require_inference(self, wanted: str) -> None:
        if (reason := self._state.withheld) is not None:
            raise InputError(f"This fit has no {wanted}. {reason}")

    def __tenfold_restore__(self, fitted: Fitted) -> Self:
        """Take on the state of a `Predictor`, which cannot import this class."""
        require((fitted.classes is not None) == self._classifies, "fitted state of the estimator's kind")
        self._fitted = fitted
        return self

    @property
    def _state(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    @property
    def _model(self) -> Model:
        return cast(Model, self._state.model)

    def _table(self, X: Any) -> Table:
        return self._state.table(X, type(self).__name__, allow_sparse=self._accepts_sparse)

    def _predict_table(self, table: Table) -> Array:
        return self._state.predict(table, getattr(self, "n_jobs", None))

    def contributions(self, X: Any, *, label: Any = None, scale: str = "response") -> pd.DataFrame:
        """Each row's prediction, parted into `(base)` and what each column adds to that.

        Parameters
        ----------
        label : class, optional
            The class whose probability is explained: by default the second of two, or else the most probable.
        scale : "response" or "link"
            Add up to the prediction, or to the model's own score, such as the log odds.
        """
        # A classifier without probabilities has only its scores.
        own = is_own_scale(scale) or (self._classifies and not hasattr(self, "predict_proba"))
        explain = partial(predictor_of(self).contributions, own_scale=own)
        return contribution_frame(
            self._state, self._table(X), explain, X, self._state.classes, label, own_scale=own
        )

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        return len(self._state.source.given or self._state.source)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns in training, if they had names."""
        return self._state.feature_names

    @property
    def tuning_(self) -> pd.DataFrame:
        """A row for each setting tried, simplest first: `error`, `std_error`, and whether it is `chosen`."""
        tuning: Tuning | None = getattr(self._model, "tuning", None)
        if tuning is None:
            raise AttributeError(f"This {type(self).__name__} tuned nothing, so it has no tuning_.")
        return tuning.frame()

    @property
    def findings_(self) -> pd.DataFrame:
        """What fitting dropped, filled or pooled, or failed to reach: `kind`, `columns`, `message`."""
        return findings_frame(self._state.findings)

    def summary(self) -> Summary:
        """The fitted model in words and tables, for a terminal or a notebook."""
        state = self._state
        title = f"{type(self).__name__}: {plural(state.n_rows, 'row')}, {plural(len(state.schema), 'column')}"
        return Summary.of(title, *self._describe(), *(f"Note: {each.message}" for each in state.findings))

    def _describe(self) -> list[Part]:
        """The family's part of the summary."""
        return []

    def _describe_tuning(self) -> list[Part]:
        tuning: Tuning | None = getattr(self._model, "tuning", None)
        return [] if tuning is None else [tuning.describe()]

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self._accepts_sparse
        return tags


class Regressor(RegressorMixin, Estimator[Model]):
    def predict(self, X: Any) -> Vector:
        """The predicted target of each row."""
        return self._predict_table(self._table(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions."""
        check_same_order(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))


class Classifier(ClassifierMixin, Estimator[Model]):
    _classifies = True

    @property
    def classes_(self) -> Array:
        """The classes, sorted."""
        return cast(Array, self._state.classes)

    def predict_proba(self, X: Any) -> Matrix:
        """Each row's probability of each class, in the order of `classes_`."""
        return self._predict_table(self._table(X))

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        return np.asarray(self.classes_[self._predict_table(self._table(X)).argmax(axis=1)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        check_same_order(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))


def floor_of(model: Fit, rates: Sample) -> float | None:
    """Under a family, a prediction of 0 would have an infinite deviance. So none is under a share of the mean."""
    if rates.family is None or model.on_log_scale or getattr(model, "link", None) == "log":
        return None
    return _LEAST_SHARE_OF_MEAN * float(np.average(rates.y, weights=rates.weights))


def fit_sample(estimator: AnyEstimator, sample: Sample) -> AnyEstimator:
    """`estimator.fit`, for rows that are already converted."""
    return estimator._fit_sample(sample)


def learn_record(estimator: Estimator[Model], sample: Sample) -> Model:
    """The record of one family's fit, for another family that has already cleaned the rows."""
    return estimator._learn(sample)


def state_of(estimator: Estimator[Any]) -> Fitted:
    return estimator._state


def record_of(estimator: Estimator[Model]) -> Model:
    """The family's own record."""
    return estimator._model


def predictor_of(estimator: Estimator[Any]) -> Predictor:
    """The fitted estimator as plain data, for a record to hold."""
    return Predictor(type(estimator), estimator.get_params(deep=False), estimator._state)


def without_tests(estimator: Estimator[Any], reason: str) -> None:
    """Take the tests and intervals from the coefficients of a fitted model, which predicts as before."""
    state = estimator._state
    kept = (each for each in state.findings if each.kind != "proportional_odds")  # the result of a test
    estimator._fitted = replace(state, findings=(*kept, Finding(WITHHELD, (), reason, quiet=True)))


def taking_sources(estimator: AnyEstimator, step: Derivation | None) -> AnyEstimator:
    """Let a fit to derived columns take the columns from which `step` made them."""
    estimator._fitted = estimator._state.after(step)
    return estimator


def withhold(reason: str, columns: Iterable[str] = (), *, quiet: bool = False) -> None:
    """Say, during a fit, why its coefficients will have no tests or intervals."""
    notify(WITHHELD, reason, columns, quiet=quiet)


def _withhold_for_dependence(sample: Sample) -> None:
    # Errors of the Newey-West kind need series that forget their past quickly. With a trend or a random
    # walk they find effects that are not there, and clusters do not help if groups share the shocks.
    if sample.times is not None and np.ptp(sample.times) > 0:
        withhold(
            "The rows follow in time, so their errors may be correlated, and the coefficients have no tests "
            "or intervals.",
            quiet=True,
        )
    elif sample.groups is not None and np.ptp(sample.groups) == 0:
        withhold(
            "The rows are all of one group, so nothing shows how groups differ, and the coefficients have no "
            "tests or intervals. To describe this group alone, omit groups."
        )


def _n_classes(sample: Sample) -> int:
    """The number of classes that have a row."""
    return 0 if sample.classes is None else int(np.count_nonzero(sample.class_weights))


def _splittable(sample: Sample) -> Sample:
    """Rows of a single group or time, as a fold may have, can be tuned only on folds of rows."""
    one_group = sample.groups is not None and np.ptp(sample.groups) == 0
    one_time = sample.times is not None and np.ptp(sample.times) == 0
    if not (one_group or one_time):
        return sample
    groups, times = None if one_group else sample.groups, None if one_time else sample.times
    if groups is None and times is None:
        name = "group" if one_group else "time"
        notify("folds", f"The training rows all have one {name}, so any tuning uses folds of single rows.")
    return replace(sample, groups=groups, times=times)


def findings_frame(findings: Iterable[Finding]) -> pd.DataFrame:
    rows = [(finding.kind, list(finding.columns), finding.message) for finding in findings]
    return pd.DataFrame(rows, columns=["kind", "columns", "message"])
