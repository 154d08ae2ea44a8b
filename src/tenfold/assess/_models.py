"""Fitting and predicting with any scikit-learn estimator, on rows of any kind of table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from tenfold.arrays import Array, Indices
from tenfold.data.columns import convert_column
from tenfold.data.convert import as_frame
from tenfold.data.sample import Sample, to_numbers, to_sample
from tenfold.errors import InputError, quote_all
from tenfold.estimator.base import Estimator, fit_sample
from tenfold.findings import collecting, relay
from tenfold.interface.settings import check_choice
from tenfold.models.foreign.weights import fit_weighted
from tenfold.numerics.probabilities import over_all_classes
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


def fit_and_predict(
    estimator: Any, X: Any, train: Sample, *parts: Sample, metrics: Sequence[str | None] = (None,)
) -> list[Array]:
    """A fresh fit on some rows, and its `outputs` for each of the parts and, within a part, each metric."""
    if train.classes is not None and np.count_nonzero(present := train.class_weights > 0) == 1:
        # Few classifiers accept a single class, and it teaches nothing but itself.
        certain = (np.ones((len(part), 1)) for part in parts for _ in metrics)
        return [over_all_classes(chances, present, len(train)) for chances in certain]
    with collecting() as findings:
        model = fit_rows(estimator, X, train)
        results = [
            outputs(model, _rows(model, X, part, train), train.classes, len(train), metric)
            for part in parts
            for metric in metrics
        ]
    # Folds are expected to lack a level or a gap now and then.
    relay(each for each in findings if each.kind not in ("unseen_levels", "new_gaps"))
    return results


def fit_rows(estimator: Any, X: Any, train: Sample) -> Any:
    """A copy of the estimator, fitted to some rows of X."""
    model = clone(estimator)
    rows, labels = _rows(model, X, train, train), labels_of(train)
    if isinstance(model, Estimator) and train.declared_order is not None:  # which an ordinal model needs
        labels = pd.Categorical(labels, train.declared_order, ordered=True)
    if isinstance(model, Estimator) and (train.groups is not None or train.times is not None):
        # Its own tuning then uses folds of the same kind.
        takes_sparse = get_tags(model).input_tags.sparse
        own = to_sample(rows, labels, train.weights, classify=is_classifier(model), allow_sparse=takes_sparse)
        return fit_sample(model, replace(own, groups=train.groups, times=train.times))
    options = {"groups": train.groups} if train.groups is not None and _searches_by_group(model) else {}
    fit_weighted(model, rows, labels, train.weights if train.weighted else None, **options)
    return model


def _rows(model: Any, X: Any, part: Sample, train: Sample) -> Any:
    """A part's rows of X. Of a matrix of similarities, only the training rows' columns."""
    chosen = take(X, part.rows)
    return take(chosen.T, train.rows).T if get_tags(model).input_tags.pairwise else chosen


def _searches_by_group(model: Any) -> bool:
    """Whether it is a search, such as `GridSearchCV`, whose own splitter needs the groups."""
    routing = getattr(getattr(model, "cv", None), "get_metadata_routing", None)
    return hasattr(model, "refit") and routing is not None and bool(routing().consumes("split", ["groups"]))


def outputs(model: Any, X: Any, classes: Array | None, n_trained: int, metric: str | None = None) -> Array:
    """Numbers, or a probability of each of `classes`. A model without any gives 0 or 1 or, for the AUC, scores."""
    if classes is None:
        return np.asarray(model.predict(X), dtype=np.float64).reshape(-1)
    if not hasattr(model, "predict_proba"):
        if metric == "auc":
            return _margins(model, X, classes)
        return np.asarray(np.asarray(model.predict(X))[:, None] == classes, dtype=np.float64)
    chances = np.asarray(model.predict_proba(X))[:, np.argsort(model.classes_)]
    return over_all_classes(chances, np.isin(classes, model.classes_), n_trained)


def _margins(model: Any, X: Any, classes: Array) -> Array:
    """`decision_function`, with a column for each class. For a class that training lacked, all rows tie."""
    scores = np.asarray(model.decision_function(X), dtype=np.float64)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    margins = np.zeros((len(scores), len(classes)))
    margins[:, np.isin(classes, model.classes_)] = scores[:, np.argsort(model.classes_)]
    return margins


def metrics_of(model: Any, classify: bool) -> tuple[str, ...]:
    """The metrics that a model's outputs support, the default first."""
    if not classify:
        return REGRESSION_METRICS
    if hasattr(model, "predict_proba"):
        return CLASSIFICATION_METRICS
    settings = model.get_params() if hasattr(model, "get_params") else {}
    shapes = (value for name, value in settings.items() if name.endswith("decision_function_shape"))
    of_pairs = "ovo" in shapes
    return ("error", "auc") if hasattr(model, "decision_function") and not of_pairs else ("error",)


def check_metric(metric: str | None, model: Any, classify: bool) -> str:
    supported = metrics_of(model, classify)
    if metric in CLASSIFICATION_METRICS and classify and metric not in supported:
        raise InputError(
            f"{type(model).__name__} gives no probabilities, so it supports only {quote_all(supported)}."
        )
    return supported[0] if metric is None else check_choice("metric", metric, supported)
