"""What a fitted model's predictions depend on. This describes the model, not causes in the world."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tenfold.arrays import Array, Indices
from tenfold.assess._models import check_metric, indexable, labels_of, outputs, rows_of, take
from tenfold.data.columns import convert_column, level_name
from tenfold.data.names import find_column
from tenfold.data.sample import check_same_order
from tenfold.errors import InputError, quote, quote_all
from tenfold.findings import collecting
from tenfold.interface.settings import as_list, check_count
from tenfold.resampling.bootstrap import resample_counts, resampling_units
from tenfold.resampling.scores import LARGER_IS_BETTER, HeldOut, as_score
from tenfold.runtime.parallel import root_seed, run_tasks, task_rng

# Predicts every row after the column (or group) at a position has taken its values from other rows.
Shuffled = Callable[[int, Indices], Array]


def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: str | None = None,
    columns: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    repeats: int = 5,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """How much worse a fitted model scores when a column is shuffled. Use rows that it was not fitted on.

    Parameters
    ----------
    metric : str, optional
        By default "rmse" or "log_loss".
    columns : names, or a dict of a label to the names to shuffle together
        By default, each column of X. Correlated columns hide each other unless they are shuffled together.

    Returns
    -------
    `importance` and `std_error` by source column, largest first. The error covers the choice of rows.
    """
    X, names = _dense(X)
    classify = hasattr(model, "classes_")
    metric = check_metric(metric, model, classify)
    check_same_order(X=X, y=y, sample_weight=sample_weight)
    sample = rows_of(len(X), y, classify, sample_weight)
    X, truth, classes = take(X, sample.rows), sample.y, None
    if classify:
        classes = np.sort(np.asarray(model.classes_))
        truth = pd.Index(classes).get_indexer(labels_of(sample))
        if (truth < 0).any():
            unknown = np.unique(labels_of(sample)[truth < 0])
            raise InputError(f"y has {quote_all(unknown)}, which the model cannot predict.")
    if columns is None:
        used = map(str, getattr(model, "feature_names_in_", names))
        columns = [name for name in used if name in names] or names
    if not isinstance(columns, Mapping):
        columns = {names[_position(name, names)]: [name] for name in as_list(columns)}
    positions = [[_position(name, names) for name in as_list(group)] for group in columns.values()]

    def shuffled(group: int, order: Indices) -> Array:
        with collecting():
            return outputs(model, _with_values(X, positions[group], order), classes, len(X), metric)

    held_out = HeldOut(truth, sample.weights, np.zeros(len(X), dtype=np.int64), resampling_units(sample))
    intact, repeats = outputs(model, X, classes, len(X), metric), check_count("repeats", repeats)
    seed = root_seed(random_state)
    return importance_frame(held_out, metric, intact, shuffled, list(columns), repeats, seed, n_jobs)


def importance_frame(
    held_out: HeldOut,
    metric: str,
    intact: Array,
    shuffled: Shuffled,
    names: Sequence[str],
    repeats: int,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    """The fall in a score for each name, with a standard error from a paired bootstrap of the rows."""
    n_rows = len(held_out.y)
    counts = np.vstack([held_out.once, *resample_counts(held_out, 200, seed)])
    before = as_score(metric, held_out.scorer(metric, intact)(counts))
    orders = [task_rng(seed, 5, repeat).permutation(n_rows) for repeat in range(repeats)]

    def fall(position: int) -> tuple[float, float]:
        scorers = (held_out.scorer(metric, shuffled(position, order)) for order in orders)
        losses = np.mean([scorer(counts) for scorer in scorers], axis=0)
        change = (as_score(metric, losses) - before) * (-1 if metric in LARGER_IS_BETTER else 1)
        return float(change[0]), float(pd.Series(change[1:]).std())

    falls = run_tasks(fall, range(len(names)), n_jobs)
    frame = pd.DataFrame(falls, pd.Index(names, name="column"), ["importance", "std_error"])
    frame.attrs["metric"] = metric
    return frame.sort_values("importance", ascending=False, kind="stable")


def partial_dependence(
    model: Any, X: Any, column: Any, *, points: int = 20, max_rows: int = 1000, random_state: Any = 0
) -> pd.DataFrame:
    """The mean prediction when every row is given the same value of one column.

    The values are the column's quantiles from 2.5% to 97.5%, or its commonest levels, up to `points`. The
    mean is over at most `max_rows` rows, drawn at random.

    Returns
    -------
    A frame indexed by value, with `prediction` or, for a classifier, `p_<class>`.
    """
    X, names = _dense(X)
    position = _position(column, names)
    series = X.iloc[:, position] if isinstance(X, pd.DataFrame) else pd.Series(X[:, position])
    found = convert_column(series, names[position])
    donors = _donor_rows(found.values, found.kind == "category", check_count("points", points, 2))
    if len(donors) == 0:
        raise InputError(f"Column {quote(names[position])} is empty.")
    rows = task_rng(root_seed(random_state)).permutation(len(X))[: check_count("max_rows", max_rows)]
    classes = np.sort(np.asarray(model.classes_)) if hasattr(model, "classes_") else None
    part = take(X, rows)
    with collecting():
        variants = (_with_values(part, [position], np.full(len(rows), donor), X) for donor in donors)
        means = [outputs(model, each, classes, len(X)).mean(axis=0) for each in variants]
    labels = ["prediction"] if classes is None else [f"p_{level_name(label)}" for label in classes.tolist()]
    values = series.iloc[donors].astype(object if found.kind in ("category", "boolean") else series.dtype)
    index = pd.Index(values.tolist(), name=names[position])
    frame = pd.DataFrame(np.reshape(means, (len(donors), -1)), index, labels)
    frame.attrs["levels"] = found.kind in ("category", "boolean")
    return frame


def _donor_rows(values: Array, is_category: bool, points: int) -> Indices:
    """Rows that hold the values to try, so that each value keeps the column's own type."""
    rows = np.flatnonzero(~np.isnan(values))
    _, first, counts = np.unique(values[rows], return_index=True, return_counts=True)
    if len(first) <= points:
        return rows[first]
    if is_category:
        return rows[first[np.sort(np.argsort(-counts, kind="stable")[:points])]]
    ranks = np.linspace(0.025, 0.975, points) * len(rows)
    if len(chosen := np.unique(np.searchsorted(np.cumsum(counts), ranks))) < points / 2:
        # The column is mostly one value, so steps through its distinct values are added.
        chosen = np.union1d(chosen, np.linspace(0, 0.95 * (len(first) - 1), points // 2).astype(int))
    return rows[first[chosen]]


def _dense(X: Any) -> tuple[Any, list[str]]:
    X = indexable(X)
    if sparse.issparse(X) or X.ndim != 2:
        raise InputError("X must be a frame, or a dense array of rows and columns.")
    names = X.columns if isinstance(X, pd.DataFrame) else [f"x{at}" for at in range(X.shape[1])]
    return X, [str(name) for name in names]


def _position(column: Any, names: list[str]) -> int:
    if isinstance(column, int | np.integer) and str(column) not in names and 0 <= column < len(names):
        return int(column)
    return names.index(find_column(column, names, "X"))


def _with_values(X: Any, columns: Sequence[int], rows: Indices, source: Any = None) -> Any:
    """A copy of X whose `columns` hold the values at some `rows` of `source`, by default X itself."""
    source = X if source is None else source
    changed = X.copy(deep=False) if isinstance(X, pd.DataFrame) else X.copy()
    for column in columns:
        if isinstance(X, pd.DataFrame):
            changed.isetitem(column, source.iloc[rows, column].array)
        else:
            changed[:, column] = source[rows, column]
    return changed
