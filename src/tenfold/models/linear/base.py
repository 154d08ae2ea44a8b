"""What linear models share: the design, and the ways to read coefficients."""

from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Mask, Matrix, Vector
from tenfold.data.blueprint import MAX_LEVELS, Blueprint
from tenfold.data.convert import narrow_table
from tenfold.data.formula.design import read_formula
from tenfold.data.formula.grammar import Formula, parse
from tenfold.data.formula.left_side import another_target, target_name, target_of
from tenfold.data.row_checks import copies_target
from tenfold.data.sample import Sample, check_same_order
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, quote, quote_all
from tenfold.estimator.base import Classifier, Estimator, Regressor
from tenfold.estimator.passes import MeasuredFold
from tenfold.findings import Finding, notify
from tenfold.interface.lazy import is_dask
from tenfold.interface.settings import check_count, check_flag, check_level
from tenfold.interface.summary import Part
from tenfold.models.linear.response import Response, no_effects
from tenfold.models.linear.wild_rows import fit_around_wild_rows
from tenfold.predictors.linear.predictor import LinearFit
from tenfold.resampling.folds import Split, resolve_folds
from tenfold.runtime.parallel import root_seed

INTERCEPT = "(intercept)"
_MOST_TERMS_SHOWN = 40
# The limits of a model that keeps every level. Its time grows with the cube of the first, and a design of
# the second size takes 4 GB.
MOST_LEVELS, _MOST_CELLS = 3000, 500_000_000


Fit = TypeVar("Fit", bound=LinearFit)


def scaled_terms(blueprint: Blueprint, standardize: object) -> Mask:
    """The terms that a penalty meets at unit variance."""
    return ~blueprint.indicator & check_flag("standardize", standardize)


def _check_levels(blueprint: Blueprint, sample: Sample) -> None:
    """Refuse a design that long lists of levels make too large, before it is built."""
    counts = {column: count for column, count in blueprint.level_counts().items() if count > MAX_LEVELS}
    if not counts:
        return
    # Each class but one has a coefficient for every level.
    total, most = sum(counts.values()), min(MOST_LEVELS, 2 * MOST_LEVELS // max(sample.n_classes - 1, 1))
    if total > most:
        limit = f"keeps {most:,} at most"
    elif len(sample) * len(blueprint) > _MOST_CELLS and sample.in_memory:
        limit = f"would need over 4 GB for {len(sample):,} rows of them"
    else:
        return
    names = quote_all(sample.table.schema.names[column] for column in counts)
    raise InputError(
        f"There are {total:,} levels in {names}, and a model that gives tests {limit}. Leave that out, or use "
        "a penalised model. max_levels pools the rarest levels, which then no longer adjust the other terms."
    )


class LinearModel(Estimator[Fit]):
    """An estimator whose record is a `LinearFit`."""

    fit_intercept: bool
    max_levels: int | None
    cv: Any
    random_state: Any
    formula: str | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        check_same_order(X=X, y=y)
        return super().fit(X, self._target(X, y), sample_weight, groups)

    fit.__doc__ = Estimator.fit.__doc__

    def _target(self, X: Any, y: Any) -> Any:
        name = target_name(self.formula)
        return y if name is None else target_of(name, X, y, lazy=is_dask(X))

    def _fit_sample(self, sample: Sample, earlier: Iterable[Finding] = ()) -> Self:
        # The main job does not go through `fit`, so its rows may still hold the column that the formula names.
        name = target_name(self.formula)
        if name in sample.table.schema.names and not copies_target(sample, name):
            raise another_target(name)
        return super()._fit_sample(sample, earlier)

    def _response(self) -> Response:
        """What average effects need of the fit. A family that has a covariance overrides this."""
        raise no_effects(self)

    def _used_columns(self, X: Any) -> Any:
        def choose(names: Sequence[str]) -> list[str]:
            exposure = self._exposure_among(names)
            return parse(self.formula, names, intercept=bool(self.fit_intercept), exposure=exposure).columns

        return X if self.formula is None else narrow_table(X, choose, allow_sparse=self._accepts_sparse)

    def _usable_rows(self, sample: Sample) -> Sample:
        sample = super()._usable_rows(sample)
        if (formula := self._formula(sample.table.schema)) is not None:
            sample.check_formula(formula)
        return sample

    def _has_enough(self, complete: Sample) -> bool:
        """Least squares needs more rows than parameters. A family with a prior or a penalty may need fewer."""
        complete = complete.compact()
        if (formula := self._formula(complete.table.schema)) is not None:
            complete.check_formula(formula)
        return len(complete) > len(self._blueprint(complete, reference=True)) + bool(self.fit_intercept)

    def _formula(self, schema: Schema) -> Formula | None:
        if self.formula is None:
            return None
        exposure = self._exposure_among(schema.given or schema.names)
        return read_formula(self.formula, schema, intercept=bool(self.fit_intercept), exposure=exposure)

    def _exposure_among(self, names: Sequence[str]) -> str | None:
        """The column that the model takes as its exposure, and a formula's dot therefore leaves out."""
        return None

    def _max_levels(self) -> int | None:
        return None if self.max_levels is None else check_count("max_levels", self.max_levels, 2)

    def _blueprint(self, sample: Sample, *, reference: bool = False) -> Blueprint:
        """The design of the formula, or else of every column. With `reference`, categories leave a level out."""
        most, formula = self._max_levels(), self._formula(sample.table.schema)
        intercept = bool(self.fit_intercept)
        blueprint = sample.blueprint(formula, reference=reference, intercept=intercept, max_levels=most)
        if self._gives_tests and self.max_levels is None:
            _check_levels(blueprint, sample)
        return blueprint

    def _measured_folds(self, sample: Sample, default: int) -> list[MeasuredFold]:
        """The folds of a sample that is not in memory. One that is has `_folds` instead."""
        return sample.measured_folds(self.cv, default, self.random_state, self._blueprint)

    def _folds(self, sample: Sample, default: int) -> list[Split]:
        """The splits that `cv` stands for, with a word on any class that some of them cannot learn."""
        folds = resolve_folds(self.cv, sample, default, root_seed(self.random_state))
        if sample.classes is not None:
            counts = [np.bincount(sample.y[train], minlength=sample.n_classes) for train, _ in folds]
            if len(rare := sample.classes[np.min(counts, axis=0) == 0]):
                notify(
                    "rare_class_in_tuning",
                    f"Some training folds have no row of the rare class {quote_all(rare)}, so tuning says "
                    "little about it. Collect more rows, or merge classes.",
                )
        return folds

    def _gaps_dropped_in_training(self, table: Table) -> Mask:
        """The gaps of new rows (rows × columns), in the columns whose gaps left rows out of the fit."""
        dropped = self._state.dropped_for
        return np.asarray(np.isnan(table.values) & [name in dropped for name in table.schema.names])

    def _terms(self) -> list[str]:
        return [INTERCEPT] * bool(self.fit_intercept) + list(self._model.predictor.blueprint.terms)

    def _term_index(self, classes: Array | None = None) -> pd.Index:
        """The terms or, for a model with several scores, each class's terms in turn."""
        if classes is None:
            return pd.Index(self._terms(), name="term")
        return pd.MultiIndex.from_product([classes, self._terms()], names=["class", "term"])

    def _stacked(self, coefficients: Array, intercept: Array) -> Array:
        """Values in the order of `_terms`, along the first axis."""
        return np.concatenate([intercept[None], coefficients]) if self.fit_intercept else coefficients

    def _path_frame(self, alphas: Vector, path: Matrix) -> pd.DataFrame:
        """A row for each alpha, from a path of (intercept and terms) × alphas."""
        values = self._stacked(path[1:], path[0]).T
        return pd.DataFrame(values, index=pd.Index(alphas, name="alpha"), columns=self._term_index())

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's `estimate`, in the data's own units. With three or more classes, for each class."""
        check_level(level)
        predictor = self._model.predictor
        classes = self._state.classes if len(predictor.intercept) > 1 else None
        estimates = self._stacked(predictor.coefficients, predictor.intercept).T.ravel()
        return pd.DataFrame({"estimate": estimates}, index=self._term_index(classes))

    def _describe_references(self) -> list[Part]:
        references = self._model.predictor.blueprint.references(self._state.schema)
        levels = [f"{quote(level)} in {quote(name)}" for name, level in references.items()]
        return [f"Reference levels: {', '.join(levels)}."] if levels else []

    def _describe_coefficients(self) -> list[Part]:
        table = self.coefficients()
        if len(table) <= _MOST_TERMS_SHOWN:
            return [table]
        return [table[:_MOST_TERMS_SHOWN], f"coefficients() lists all {len(table):,} terms."]


def response_of(model: Any) -> Response:
    if not isinstance(model, LinearModel):
        raise no_effects(model)
    return model._response()


class LinearRegressor(LinearModel[Fit], Regressor[Fit]):
    @property
    def coef_(self) -> Vector:
        """Each term's coefficient, in the data's own units."""
        return self._model.predictor.coefficients[:, 0]

    @property
    def intercept_(self) -> float:
        """The prediction where every term is 0."""
        return float(self._model.predictor.intercept[0])


class LinearClassifier(LinearModel[Fit], Classifier[Fit]):
    def _learn_rows(self, sample: Sample) -> Fit:
        if not hasattr(self, "predict_proba"):  # a perceptron has no log loss, and counts every row it meets
            return self._learn(sample)
        return fit_around_wild_rows(sample, lambda rows, _: self._learn(rows))[0]

    @property
    def coef_(self) -> Matrix:
        """Coefficients in the data's own units: one row for two classes, else one for each class."""
        return self._model.predictor.coefficients.T

    @property
    def intercept_(self) -> Vector:
        """The score where every term is 0: one for two classes, else one for each class."""
        return self._model.predictor.intercept

    def decision_function(self, X: Any) -> Array:
        """The log odds of the last class or, with three or more classes, each class's score."""
        scores = self._model.predictor.scores(self._table(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _describe_classes(self) -> list[Part]:
        if len(self.classes_) > 2:
            return []
        return [f"Coefficients are log odds of {quote(self.classes_[1])} against {quote(self.classes_[0])}."]
