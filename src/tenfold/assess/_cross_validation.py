"""Held-out predictions of any estimator, and their pooled scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from tenfold.arrays import Array, Indices
from tenfold.assess._models import fit_and_predict, indexable, labels_of, metrics_of, rows_of
from tenfold.data.columns import level_name
from tenfold.data.sample import Sample, check_same_order
from tenfold.errors import InputError, quote_all
from tenfold.findings import notify
from tenfold.interface.settings import check_count, check_level, check_number
from tenfold.resampling.bootstrap import resampling_units, score_with_interval
from tenfold.resampling.folds import Split, hold_out, resolve_folds
from tenfold.resampling.scores import HeldOut
from tenfold.runtime.parallel import root_seed, run_tasks


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """`scores` has each metric's estimate and interval, and `predictions` has a line for each held-out row."""

    scores: pd.DataFrame
    predictions: pd.DataFrame = field(repr=False)

    def __repr__(self) -> str:
        return repr(self.scores)


class Parts(NamedTuple):
    """The positions of each part's rows."""

    train: Indices
    validation: Indices
    test: Indices


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    repeats: int = 1,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    level: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> CrossValidation:
    """Fit a copy of the estimator on each fold's training rows, and score all held-out predictions together.

    Parameters
    ----------
    cv : count, "loo", splitter or list of splits
        A count gives shuffled folds, stratified for a classifier. "loo" leaves out one row, or one group.
    repeats : int
        How many times a count of folds is drawn. It steadies the estimate, and barely narrows its interval.
    groups, time : array, optional
        Keep each group in one fold; or predict later rows from earlier ones.

    Returns
    -------
    A record with `scores` (`estimate`, `lower` and `upper`, by metric) and `predictions` (`repeat`, `fold`,
    `actual`, `prediction` and `p_<class>`, indexed by the row's position). The AUC counts pairs within a fold
    only, so leave-one-out has none. A classifier without probabilities gets its `error` and, if it has a
    `decision_function`, its `auc`.
    """
    X, seed, classify = indexable(X), root_seed(random_state), is_classifier(estimator)
    check_same_order(X=X, y=y, sample_weight=sample_weight, groups=groups, time=time)
    sample = rows_of(X.shape[0], y, classify, sample_weight, groups, time)
    check_level(level)
    if check_count("repeats", repeats) > 1 and (not isinstance(cv, Integral) or time is not None):
        raise InputError("Only shuffled folds can be repeated: give cv as a count, and no time.")
    rounds = [splits_of(cv, sample, seed + repeat) for repeat in range(repeats)]
    splits = [each for splits in rounds for each in splits]
    metrics = metrics_of(estimator, classify)
    # Without probabilities, each metric reads an output of its own.
    read = metrics if classify and "log_loss" not in metrics else metrics[:1]
    parts = run_tasks(
        lambda each: fit_and_predict(estimator, X, *map(sample.take, each), metrics=read), splits, n_jobs
    )
    held_out, rows = pool(sample, [test for _, test in splits])
    by_metric = dict(zip(read, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    predicted = by_metric[metrics[0]]
    scores = [
        score_with_interval(held_out, metric, by_metric.get(metric, predicted), seed, level)
        for metric in metrics
    ]
    numbering = np.array(
        [(repeat, fold) for repeat, splits in enumerate(rounds, 1) for fold in range(1, len(splits) + 1)]
    )
    frame = _prediction_frame(rows, numbering[held_out.folds], predicted, "log_loss" in metrics)
    return CrossValidation(pd.DataFrame(scores, pd.Index(metrics, name="metric")), frame)


def splits_of(cv: Any, sample: Sample, seed: int) -> list[Split]:
    if isinstance(cv, str) and cv in ("loo", "leave-one-out"):
        if sample.times is not None:
            raise InputError("Leave-one-out would train on the future. With time, give cv as a count.")
        cv = len(sample) if sample.groups is None else len(np.unique(sample.groups))
    splits = resolve_folds(cv, sample, 10, seed)
    _report_leaks(sample, splits)
    if sample.classes is not None:
        counts = np.array([np.bincount(sample.y[train], minlength=sample.n_classes) for train, _ in splits])
        if (absent := (counts == 0).any(axis=0)).any():
            rare = quote_all(sample.classes[absent])
            message = f"The rare class {rare} is absent from some training folds, which cannot predict it."
            notify("rare_class", message)
    return splits


def _report_leaks(sample: Sample, splits: Sequence[Split]) -> None:
    """A splitter or a list of splits may ignore the groups or times that were given with it."""
    groups, times = sample.groups, sample.times
    if groups is not None and any(np.isin(groups[test], groups[train]).any() for train, test in splits):
        fault = "puts rows of one group on both sides of a split"
    elif times is not None and any(times[train].max() > times[test].min() for train, test in splits):
        fault = "trains on rows that are later than those it predicts"
    else:
        return
    notify("leak", f"cv {fault}, so the scores may be too good. Give cv as a count.")


def pool(sample: Sample, held: Sequence[Indices]) -> tuple[HeldOut, Sample]:
    """The folds' held-out rows, end to end. A row that is held out again is resampled with its other copies."""
    positions = np.concatenate(held)
    rows, folds = sample.take(positions), np.repeat(np.arange(len(held)), [len(each) for each in held])
    units = np.unique(resampling_units(sample)[positions], return_inverse=True)[1]
    return HeldOut(rows.y, rows.weights, folds, units, n_classes=rows.n_classes), rows


def _prediction_frame(rows: Sample, numbering: Array, predicted: Array, with_chances: bool) -> pd.DataFrame:
    columns = {"repeat": numbering[:, 0], "fold": numbering[:, 1], "actual": labels_of(rows)}
    columns["prediction"] = predicted if rows.classes is None else rows.classes[predicted.argmax(axis=1)]
    if rows.classes is not None and with_chances:
        columns |= {f"p_{level_name(label)}": predicted[:, code] for code, label in enumerate(rows.classes)}
    return pd.DataFrame(columns, pd.Index(rows.rows, name="row")).sort_values(["repeat", "row"])


def split(
    X: Any,
    y: Any = None,
    *,
    validation: float = 0.2,
    test: float = 0.2,
    groups: Any = None,
    time: Any = None,
    random_state: Any = 0,
) -> Parts:
    """The positions of `train`, `validation` and `test` rows, the last two being shares of all.

    The parts are stratified if y holds classes. With `groups` they take whole groups, and with `time`
    they follow one another.
    """
    n_rows, seed = indexable(X).shape[0], root_seed(random_state)
    check_number("validation", validation, 0, 1, strict=True)
    check_number("test", test, 0, 1, strict=True)
    if validation + test >= 1 or n_rows < 3:
        raise InputError("validation and test leave no rows for training.")
    classify = y is not None and _holds_classes(y)
    check_same_order(X=X, y=y, groups=groups, time=time)
    sample = rows_of(n_rows, y if classify else np.zeros(n_rows), classify, None, groups, time)
    rest, tested = hold_out(sample, test, seed)
    train, validated = hold_out(sample.take(rest), validation / (1 - test), seed + 1)
    return Parts(rest[train], rest[validated], tested)


def _holds_classes(y: Any) -> bool:
    """Text, flags or whole numbers. Whole amounts, such as prices, are then spread evenly over the parts."""
    values = np.asarray(y)
    return values.ndim == 1 and (values.dtype.kind != "f" or not (np.nan_to_num(values) % 1).any())
