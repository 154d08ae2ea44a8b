"""Fitting and predicting with any scikit-learn estimator, on rows of any kind of table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from tenfold.arrays import Array, Indices
from tenfold.data.columns import convert_column
from tenfold.data.convert import as_frame
from tenfold.data.sample import Sample, to_numbers, to_sample
from tenfold.errors import InputError, quote_all
from tenfold.estimator.base import Estimator
from tenfold.estimator.settings import check_choice
from tenfold.findings import collecting, relay
from tenfold.models.foreign import weight_keyword
from tenfold.resampling.losses import over_all_classes
from tenfold.resampling.scores import CLASSIFICATION_METRICS, REGRESSION_METRICS


def indexable(X: Any) -> Any:
    """X as a pandas frame or series, a CSR matrix or an array, so that `take` can slice it."""
    if isinstance(X, pd.Series):
        return X
    frame = as_frame(X)
    return frame if frame is not None else X.tocsr() if sparse.issparse(X) else np.asarray(X)


def take(X: Any, rows: Indices) -> Any:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def rows_of(
    n_rows: int, y: Any, classify: bool, sample_weight: Any = None, groups: Any = None, time: Any = None
) -> Sample:
    """All that folds and scores need to know of the rows. Its table is a placeholder: X stays as it was given."""
    if groups is not None and time is not None:
        raise InputError("groups and time ask for different folds. Give one of them.")
    sample = to_sample(np.zeros((n_rows, 1)), y, sample_weight, groups, classify=classify)
    if time is not None:
        column = convert_column(pd.Series(time), "time")
        if column.kind == "category":
            raise InputError("time must hold numbers or dates.")
        sample = replace(sample, times=to_numbers(column.values, "time", n_rows))
    return sample.take(np.flatnonzero(sample.weights > 0))


def labels_of(sample: Sample) -> Array:
    return sample.y if sample.classes is None else sample.classes[sample.y]


def fit_and_predict(estimator: Any, X: Any, train: Sample, *parts: Sample) -> list[Array]:
    """A fresh fit on some rows, and its `outputs` for each of the parts."""
    model, options = clone(estimator), {}
    if train.weighted:
        options[weight_keyword(model)] = train.weights
    pairwise = get_tags(model).input_tags.pairwise

    def rows(part: Sample) -> Any:
        chosen = take(X, part.rows)
        return take(chosen.T, train.rows).T if pairwise else chosen

    with collecting() as findings:
        if isinstance(model, Estimator) and (train.groups is not None or train.times is not None):
            # Its own tuning then uses folds of the same kind.
            own = to_sample(
                rows(train),
                labels_of(train),
                train.weights,
                classify=model._classifies,
                allow_sparse=model._accepts_sparse,
            )
            model._fit_sample(replace(own, groups=train.groups, times=train.times))
        else:
            model.fit(rows(train), labels_of(train), **options)
        results = [outputs(model, rows(part), train.classes, len(train)) for part in parts]
    # Folds are expected to lack a level or a gap now and then.
    relay(each for each in findings if each.kind not in ("unseen_levels", "new_gaps"))
    return results


def outputs(model: Any, X: Any, classes: Array | None, n_trained: int) -> Array:
    """Numbers, or a probability of each of `classes`: 0 or 1 for a model that only decides."""
    if classes is None:
        return np.asarray(model.predict(X), dtype=np.float64).reshape(-1)
    if not hasattr(model, "predict_proba"):
        return np.asarray(np.asarray(model.predict(X))[:, None] == classes, dtype=np.float64)
    chances = np.asarray(model.predict_proba(X))[:, np.argsort(model.classes_)]
    return over_all_classes(chances, np.isin(classes, model.classes_), n_trained)


def metrics_of(model: Any, classify: bool) -> tuple[str, ...]:
    """The metrics that a model's outputs support, the default first."""
    if not classify:
        return REGRESSION_METRICS
    return CLASSIFICATION_METRICS if hasattr(model, "predict_proba") else ("error",)


def check_metric(metric: str | None, model: Any, classify: bool) -> str:
    supported = metrics_of(model, classify)
    if metric in CLASSIFICATION_METRICS and classify and metric not in supported:
        raise InputError(
            f"{type(model).__name__} gives no probabilities, so the only metric is {quote_all(supported)}."
        )
    return supported[0] if metric is None else check_choice("metric", metric, supported)
