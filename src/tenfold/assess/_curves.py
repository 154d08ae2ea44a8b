"""Training and held-out error, against a model's complexity and against the number of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from tenfold.arrays import Indices
from tenfold.assess._cross_validation import pool, splits_of
from tenfold.assess._models import check_metric, fit_and_predict, indexable, rows_of
from tenfold.data.sample import Sample, check_same_order
from tenfold.errors import InputError, quote, suggestion
from tenfold.estimator.settings import check_number
from tenfold.parallel import root_seed, run_tasks
from tenfold.resampling.bootstrap import score_with_interval
from tenfold.resampling.folds import Split, hold_out


def complexity_curve(
    estimator: Any,
    X: Any,
    y: Any,
    parameter: str,
    values: Sequence[Any],
    *,
    metric: str | None = None,
    cv: Any = 5,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """The `training` and `held_out` score, with the latter's `lower` and `upper`, at each value of a parameter.

    Every value is tried on the same folds. The other arguments are those of `cross_validate`.
    """
    if parameter not in estimator.get_params():
        hint = suggestion(parameter, estimator.get_params())
        raise InputError(f"{type(estimator).__name__} has no parameter {quote(parameter)}. {hint}")
    X, seed = indexable(X), root_seed(random_state)
    check_same_order(X=X, y=y, sample_weight=sample_weight, groups=groups, time=time)
    sample = rows_of(X.shape[0], y, is_classifier(estimator), sample_weight, groups, time)
    splits = splits_of(cv, sample, seed)
    points = [(clone(estimator).set_params(**{parameter: value}), splits) for value in values]
    # As numbers, a None such as max_depth's would become NaN.
    kind = object if any(value is None for value in values) else None
    return _curve(
        points, pd.Index(values, kind, name=parameter, tupleize_cols=False), X, sample, metric, seed, n_jobs
    )


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    shares: Sequence[float] = (0.1, 0.2, 0.4, 0.7, 1.0),
    *,
    metric: str | None = None,
    cv: Any = 5,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """The same scores when only `shares` of each fold's training rows are used, indexed by the mean `rows`.

    A share is stratified, takes whole groups, or takes the latest rows, as the folds do.
    """
    X, seed = indexable(X), root_seed(random_state)
    check_same_order(X=X, y=y, sample_weight=sample_weight, groups=groups, time=time)
    sample = rows_of(X.shape[0], y, is_classifier(estimator), sample_weight, groups, time)
    splits = splits_of(cv, sample, seed)

    def part(train: Indices, share: float) -> Indices:
        return (
            train
            if check_number("shares", share, 0, 1) == 1
            else train[hold_out(sample.take(train), share, seed)[1]]
        )

    points = [(estimator, [(part(train, share), test) for train, test in splits]) for share in shares]
    sizes = [round(np.mean([len(train) for train, _ in smaller])) for _, smaller in points]
    return _curve(points, pd.Index(sizes, name="rows"), X, sample, metric, seed, n_jobs)


def _curve(
    points: Sequence[tuple[Any, list[Split]]],
    index: pd.Index,
    X: Any,
    sample: Sample,
    metric: str | None,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    if not points:
        raise InputError("A curve needs at least one value.")
    metric = check_metric(metric, points[0][0], sample.classes is not None)

    def both(task: tuple[Any, Split]) -> Any:
        train, test = map(sample.take, task[1])
        return fit_and_predict(task[0], X, train, train, test, metrics=[metric])

    lines = []
    for estimator, splits in points:
        on_train, on_test = zip(*run_tasks(both, [(estimator, each) for each in splits], n_jobs), strict=True)
        trained, tested = (pool(sample, rows)[0] for rows in zip(*splits, strict=True))
        held_out = score_with_interval(tested, metric, np.concatenate(on_test), seed)
        lines.append((trained.score(metric, np.concatenate(on_train)), *held_out))
    frame = pd.DataFrame(lines, index, ["training", "held_out", "lower", "upper"])
    frame.attrs["metric"] = metric
    return frame
