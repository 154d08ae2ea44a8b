"""Training and held-out error, against a model's complexity and against the number of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from tenfold.arrays import Indices
from tenfold.assess._cross_validation import pool, splits_of
from tenfold.assess._models import check_metric, fit_and_predict, fit_rows, indexable, rows_of
from tenfold.data.sample import Sample, check_same_order
from tenfold.errors import InputError, quote, suggestion
from tenfold.estimator.base import Estimator
from tenfold.findings import collecting
from tenfold.interface.settings import check_number, is_auto
from tenfold.resampling.bootstrap import score_with_interval
from tenfold.resampling.folds import Split, hold_out
from tenfold.runtime.parallel import root_seed, run_tasks

# The measures of complexity that estimators tune. A kernel stands for its bandwidths.
_TUNED = ("alpha", "ccp_alpha", "kernel", "max_features", "min_samples_leaf", "prior_scale", "size")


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

    Every value is tried on the same folds. Automatic tuning of another measure of complexity would hide the
    curve, so it is turned off: a tree is not pruned, an additive model is not smoothed, and any other
    automatic setting keeps the value that the estimator as given picks on the fold's training rows.
    The other arguments are those of `cross_validate`.
    """
    if parameter not in estimator.get_params():
        hint = suggestion(parameter, estimator.get_params())
        raise InputError(f"{type(estimator).__name__} has no parameter {quote(parameter)}. {hint}")
    X, seed = indexable(X), root_seed(random_state)
    check_same_order(X=X, y=y, sample_weight=sample_weight, groups=groups, time=time)
    sample = rows_of(X.shape[0], y, is_classifier(estimator), sample_weight, groups, time)
    splits = splits_of(cv, sample, seed)
    untuned = run_tasks(lambda each: _untuned(estimator, parameter, X, sample.take(each[0])), splits, n_jobs)
    models = [[clone(model).set_params(**{parameter: value}) for model in untuned] for value in values]
    points = [list(zip(each, splits, strict=True)) for each in models]
    # As numbers, a None such as max_depth's would become NaN.
    kind = object if any(value is None for value in values) else None
    index = pd.Index(values, kind, name=parameter, tupleize_cols=False)
    return _curve(points, index, X, sample, metric, seed, n_jobs)


def _untuned(estimator: Any, parameter: str, X: Any, train: Sample) -> Any:
    """A copy in which the step that owns `parameter` tunes nothing else."""
    settings, path = {"": estimator, **estimator.get_params()}, parameter.split("__")
    prefixes = ["__".join(path[:length]) for length in range(len(path))]
    prefix = next((each for each in reversed(prefixes) if isinstance(settings[each], Estimator)), None)
    copy = clone(estimator)
    if prefix is None:
        return copy
    owner = {"": copy, **copy.get_params()}[prefix]
    automatic = [
        name
        for name in _TUNED
        if name in owner.get_params()
        and (name == "kernel" or is_auto(getattr(owner, name)))
        and f"{prefix}__{name}".removeprefix("__") != parameter
    ]
    fixed: dict[str, Any] = {}
    if owner.unrestrained is not None and owner.unrestrained[0] in automatic:
        fixed.update([owner.unrestrained])
    if learnt := [name for name in automatic if name not in fixed]:
        with collecting():
            whole = fit_rows(estimator, X, train)
        fitted = {"": whole, **whole.get_params()}[prefix]
        fixed |= {name: getattr(fitted, f"{name}_") for name in learnt if hasattr(fitted, f"{name}_")}
    owner.set_params(**fixed)
    return copy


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
        if check_number("shares", share, 0, 1) == 1:
            return train
        return train[hold_out(sample.take(train), share, seed)[1]]

    points = [[(estimator, (part(train, share), test)) for train, test in splits] for share in shares]
    sizes = [round(np.mean([len(train) for _, (train, _) in fits])) for fits in points]
    return _curve(points, pd.Index(sizes, name="rows"), X, sample, metric, seed, n_jobs)


def _curve(
    points: Sequence[Sequence[tuple[Any, Split]]],
    index: pd.Index,
    X: Any,
    sample: Sample,
    metric: str | None,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    if not points:
        raise InputError("A curve needs at least one value.")
    metric = check_metric(metric, points[0][0][0], sample.classes is not None)

    def both(task: tuple[Any, Split]) -> Any:
        train, test = map(sample.take, task[1])
        return fit_and_predict(task[0], X, train, train, test, metrics=[metric])

    lines = []
    for fits in points:
        on_train, on_test = zip(*run_tasks(both, fits, n_jobs), strict=True)
        splits = [split for _, split in fits]
        trained, tested = (pool(sample, rows)[0] for rows in zip(*splits, strict=True))
        held_out = score_with_interval(tested, metric, np.concatenate(on_test), seed)
        lines.append((trained.score(metric, np.concatenate(on_train)), *held_out))
    frame = pd.DataFrame(lines, index, ["training", "held_out", "lower", "upper"])
    frame.attrs["metric"] = metric
    return frame
