"""What every `partial_fit` shares: the first batch fixes the schema and classes, and later ones are matched.

A family implements `_learn_batch`, which makes a new record from the last one and a clean `Sample`. A
batch that is refused therefore changes nothing, and a stream can be saved between any two batches.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tenfold.arrays import Array
from tenfold.data.sample import Sample, check_same_order, to_classes, to_numbers, to_sample
from tenfold.data.table import Table
from tenfold.errors import InputError, quote_all
from tenfold.estimator.base import Classifier, Estimator, Model
from tenfold.findings import Finding, collecting, relay
from tenfold.predictors.base import Fitted
from tenfold.runtime.parallel import blas_threads


class Streaming(Estimator[Model]):
    """An estimator that can also learn from one batch at a time."""

    def _learn_batch(self, model: Model | None, sample: Sample) -> Model:
        """The record after one more batch. `model` is None at first, or may come from `fit`. Never modify it.

        Every weight is positive, but a batch may lack some of the schema's levels and of the classes.
        Learn the blueprint from `with_every_level(sample)`.
        """
        raise NotImplementedError

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        check_same_order(X=X, y=y, sample_weight=sample_weight)
        y = self._target(X, y)
        before = self._fitted if self.__sklearn_is_fitted__() else None
        with collecting() as read:
            rows = self._used_columns(X) if before is None else self._table(X)
        if before is not None and self._skips(rows, y, sample_weight):
            return self
        with collecting() as findings, blas_threads(getattr(self, "n_jobs", -1)):
            relay(read)
            sample = to_sample(
                rows, y, sample_weight, classify=self._classifies, allow_sparse=self._accepts_sparse
            )
            # Only the first batch teaches the design, so only it must support a family's formula.
            sample = self._usable_rows(sample) if before is None else self._later_rows(sample)
            if self._classifies:
                sample = _among(sample, _stream_classes(sample, classes, before))
            if before is None:
                sample = replace(sample, table=_with_known_levels(sample.table))
            model = self._learn_batch(None if before is None else self._model, sample)
        if before is None:
            before = Fitted(
                sample.table.schema,
                sample.table.has_gaps,
                sample.classes,
                0,
                (),
                model,
                typical=model.typical(sample),
            )
        merged = _merged(before.findings, findings)
        self._fitted = replace(before, n_rows=before.n_rows + len(sample), findings=merged, model=model)
        relay(findings)
        return self

    def _skips(self, batch: Table, y: Any, sample_weight: Any) -> bool:
        """Whether a later batch has no usable row. If so, that is recorded. Bad input is never skipped."""
        n_rows, given = len(batch), 1.0 if sample_weight is None else sample_weight
        weights = to_numbers(np.full(n_rows, given) if np.isscalar(given) else given, "sample_weight", n_rows)
        complete = batch.complete_rows() if self._drops_rows() else True
        if ((weights > 0) & complete).any() or (weights < 0).any() or np.shape(y)[:1] != (n_rows,):
            return False
        names = batch.schema.names_of(batch.has_gaps) if weights.any() else []
        if names:
            cause = f"every row of positive weight has a gap (in {quote_all(names)})"
        else:
            cause = "every weight is zero" if n_rows else "it has no rows"
        skipped = [Finding("batch_skipped", tuple(names), f"A batch was skipped, because {cause}.")]
        self._fitted = replace(self._fitted, findings=_merged(self._fitted.findings, skipped))
        relay(skipped)
        return True


class StreamingClassifier(Streaming[Model], Classifier[Model]):
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows, going on from `fit` or from the batches before.

        The first batch fixes the columns, their levels and their fills. To name levels that it lacks, pass
        that column as a pandas `Categorical`.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array, optional
            Every class that the stream will have. By default, those of the first batch.
        """
        return self._partial_fit(X, y, sample_weight, classes)


def with_every_level(sample: Sample) -> Sample:
    """The sample, and rows of no real weight that hold the levels it lacks, so that each gets a term."""
    table = sample.table
    absent = {
        column: np.setdiff1d(np.arange(len(table.schema.levels[column])), table.codes(column))
        for column in table.schema.categories
    }
    extra = max(map(len, absent.values()), default=0)
    if not extra:
        return sample
    padded = sample.take(np.append(np.arange(len(sample)), np.zeros(extra, dtype=np.int64)))
    for column, codes in absent.items():
        padded.table.values[len(sample) : len(sample) + len(codes), column] = codes
    padded.weights[len(sample) :] = 1e-30 * sample.weights.min()
    return padded


def _with_known_levels(table: Table) -> Table:
    """The table with the levels that occur in it, and with all that the user declared."""
    schema = table.schema
    seen = table.compact().schema.levels
    levels = tuple(
        schema.levels[at] if name in schema.declared else seen[at] for at, name in enumerate(schema.names)
    )
    return table if levels == schema.levels else table.recode(replace(schema, levels=levels))


def _stream_classes(sample: Sample, given: Any, before: Fitted | None) -> Array:
    classes = None if given is None else to_classes(list(given) if isinstance(given, set) else given)[0]
    if before is not None:
        assert before.classes is not None
        if classes is not None and classes.tolist() != before.classes.tolist():
            raise InputError(
                f"classes is {quote_all(classes)}, but this model has {quote_all(before.classes)}. "
                "To change them, start a new model."
            )
        return before.classes
    classes = sample.classes if classes is None else classes
    if classes is None or len(classes) < 2:
        raise InputError(
            "There is only one class. Name all of the stream's: partial_fit(X, y, classes=[...])."
        )
    return classes


def _among(sample: Sample, classes: Array) -> Sample:
    """The sample with its targets as positions in the stream's classes."""
    assert sample.classes is not None
    if sample.classes.tolist() == classes.tolist():
        return replace(sample, classes=classes)
    positions = pd.Index(classes, dtype=object).get_indexer(pd.Index(sample.classes, dtype=object))
    if (unknown := (positions < 0) & (sample.class_weights > 0)).any():
        raise InputError(
            f"y has {quote_all(sample.classes[unknown])}, but the stream's classes are {quote_all(classes)}. "
            "Name them all in the first call: partial_fit(X, y, classes=[...])."
        )
    return replace(sample, y=positions[sample.y].astype(np.int64), classes=classes)


def _merged(kept: tuple[Finding, ...], new: Sequence[Finding]) -> tuple[Finding, ...]:
    """Keep only the first finding of a kind about a column, so that an endless stream needs no more memory."""
    known = {(finding.kind, column) for finding in kept for column in finding.columns or [""]}
    fresh = (each for each in new if {(each.kind, column) for column in each.columns or [""]} - known)
    return (*kept, *fresh)
