"""The main job's derived columns as a scikit-learn transformer."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from tenfold.arrays import Array
from tenfold.data.blueprint import learn_blueprint
from tenfold.data.columns import convert_column
from tenfold.data.convert import match_table, to_frame, to_table
from tenfold.data.features.kinds import text_kind
from tenfold.data.features.part import FORMS, Form
from tenfold.data.features.text import TextScore
from tenfold.data.sample import Sample, check_same_order, to_sample
from tenfold.data.table import Table
from tenfold.errors import InputError, plural, quote_all
from tenfold.estimator.base import NotFittedError
from tenfold.findings import collecting, notify
from tenfold.interface.settings import check_choice, check_flag
from tenfold.models.features.learning import learn_derivation, output_labels
from tenfold.models.features.plan import survey
from tenfold.runtime.parallel import root_seed
from tenfold.store.records import with_parameters


@with_parameters
class DerivedColumns(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Adds columns made of dates, times of day, prose and categories with many levels.

    It makes every column that the table can show, where the main job keeps only those that gain. `fit_transform`
    gives each row scores that never met its own target, so it is not the same as `fit` and then `transform`.

    Parameters
    ----------
    form : "smooth", "plain" or "linear"
        How the hour, the weekday, the day and the season come: as "plain" numbers for trees; with a sine and a
        cosine too, for kernels and networks; or as several waves and as levels, for linear models.
    sparse : bool
        Give a sparse matrix of numbers for a linear model, in which a text is its TF-IDF and not one score, a
        category is its indicators, and gaps are filled.
    task : "auto", "regression" or "classification"
        "auto" takes numbers for a regression, and anything else for classes.
    random_state : int
        The seed of the folds within which scores are fitted.
    """

    form: Form = "smooth"
    _: KW_ONLY
    sparse: bool = False
    task: str = "auto"
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None) -> Self:
        """Learn the columns. A row's scores come from other `groups`, and from rows with earlier `times`."""
        self._learn(X, y, sample_weight, groups, times)
        return self

    def fit_transform(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None
    ) -> Any:
        """`fit`, and the training rows with scores that are cross-fitted."""
        return self._output(X, *self._learn(X, y, sample_weight, groups, times))

    def transform(self, X: Any) -> Any:
        """New rows, as a frame. An array that needs nothing derived stays an array."""
        self._require_fit()
        given = match_table(X, self._step.given, type(self).__name__)
        return self._output(X, given, self._step.apply(given))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the output's columns."""
        return np.array(self.sources_.index, dtype=object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        self._require_fit()
        return len(self._step.given)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns in training, if they had names."""
        self._require_fit()
        if not self._step.given.named:
            raise AttributeError("feature_names_in_ exists only after fitting on a frame.")
        return np.array(self._step.given.names, dtype=object)

    @property
    def sources_(self) -> pd.Series:
        """For each column of the output, by name, the columns of X that it is made of."""
        self._require_fit()
        sources = {name: self._step.sources[name] for name in self._names}
        if self._blueprint is not None:
            terms = zip(self._blueprint.terms, self._blueprint.sources.tolist(), strict=True)
            sources = {term: sources[self._names[column]] for term, column in terms}
        for text in self._sparse_texts():
            for kind, vocabulary in (("word", text.words), ("run", text.runs)):
                sources |= {
                    f"{text.sources[0]}: {kind} [{term}]": text.sources
                    for term in vocabulary.terms.to_pylist()
                }
        return pd.Series(sources, name="sources", dtype=object)

    def _learn(self, X: Any, y: Any, sample_weight: Any, groups: Any, times: Any) -> tuple[Table, Table]:
        """The training rows, as given and as derived."""
        check_choice("form", self.form, FORMS)
        sample = self._sample(X, y, sample_weight, groups, times)
        table, schema = sample.table, sample.table.schema
        if names := [schema.names[at] for at in schema.categories if text_kind(table, at) == "identifier"]:
            message = f"Left out {quote_all(names)}: nearly every row has its own text, like an identifier."
            notify("identifier", message, names)
        usable = table.select([at for at, name in enumerate(schema.names) if name not in names])
        base, offers = survey(usable, output_labels(sample.classes))
        plan, used = replace(base, hidden=(*base.hidden, *names)).taking(*offers), sample.weights > 0
        learnt = learn_derivation(plan, sample.take(used), root_seed(self.random_state))
        step, made = learnt.step, learnt.made
        if not used.all():  # a row of weight 0 taught nothing, and is scored as a new one
            made = [part.values(table) for part in step.parts]
            for values, own in zip(made, learnt.made, strict=True):
                values[used] = own
        self._step, self._is_sparse = step, check_flag("sparse", self.sparse)
        scores = {name for text in self._sparse_texts() for name in text.names}
        self._names = [name for name in step.names_for(self.form) if name not in scores]
        derived = step.assemble(table, made)
        self._schema, self._blueprint = derived.schema, None
        if self._is_sparse:
            with collecting():
                self._blueprint = learn_blueprint(self._shown(derived).take(used), sample.weights[used])
        return table, derived

    def _sample(self, X: Any, y: Any, sample_weight: Any, groups: Any, times: Any) -> Sample:
        check_same_order(X=X, y=y, sample_weight=sample_weight, groups=groups, times=times)
        task = check_choice("task", self.task, ("auto", "regression", "classification"))
        are_numbers = y is None or pd.Series(np.ravel(np.asarray(y))).infer_objects().dtype.kind in "fiuc"
        classify = task == "classification" or (task == "auto" and not are_numbers)
        sample = to_sample(to_table(X), y, sample_weight, groups, classify=classify)
        if times is None:
            return sample
        found = convert_column(pd.Series(times), "times")
        if found.kind == "category" or len(found.values) != len(sample) or np.isnan(found.values).any():
            raise InputError(
                f"times must be a date or a number for each of the {plural(len(sample), 'row')}."
            )
        return replace(sample, times=found.values)

    def _sparse_texts(self) -> list[TextScore]:
        return [part for part in self._step.parts if self._is_sparse and isinstance(part, TextScore)]

    def _shown(self, derived: Table) -> Table:
        return derived.select([derived.schema.names.index(name) for name in self._names])

    def _output(self, X: Any, given: Table, derived: Table) -> Any:
        if self._blueprint is not None:
            design = sparse.csr_array(self._blueprint.apply(self._shown(derived.recode(self._schema))))
            factors = (text.tf_idf(given) for text in self._sparse_texts())
            return sparse.hstack([design, *(each.left @ each.right for each in factors)], format="csr")
        shown = self._shown(derived)
        if not self._step.given.named and set(shown.schema.kinds) == {"number"}:
            return shown.values
        frame = to_frame(shown)
        return frame.set_axis(X.index) if isinstance(X, pd.DataFrame) else frame

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_step")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.target_tags.required = True, True
        return tags
