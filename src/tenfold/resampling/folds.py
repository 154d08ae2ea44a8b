"""Ways to part rows into training and held-out sets."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import model_selection

from tenfold.arrays import Indices
from tenfold.data.sample import Sample
from tenfold.errors import InputError, plural
from tenfold.runtime.parallel import task_rng
from tenfold.store.records import saveable
from tenfold.store.tags import SPLITTERS

Split = tuple[Indices, Indices]

# Groups past this many are small enough to be dealt out in turn, which is far quicker than balancing.
_MOST_BALANCED_GROUPS = 1000
_NO_OTHER_GROUPS = (
    "No later rows can be predicted from earlier rows of other groups: there are too few groups."
)

for _name in SPLITTERS:
    saveable(f"splitter.{_name}")(getattr(model_selection, _name))


def make_folds(sample: Sample, count: int, seed: int) -> list[Split]:
    """`count` folds of the kind that the rows call for, or fewer if there are too few rows or groups.

    Folds run forward in time if the rows have times, and keep groups whole if they have groups. With
    both, they hold out later rows of other groups. Otherwise they are shuffled, and stratified by class.
    """
    if sample.times is not None and sample.groups is not None:
        return _forward_folds_of_groups(sample, count, task_rng(seed))
    if sample.times is not None:
        return _forward_folds(sample, count)
    fold = _assign(sample, count, task_rng(seed))
    splits = [(np.flatnonzero(fold != index), np.flatnonzero(fold == index)) for index in np.unique(fold)]
    if len(splits) < 2:
        unit = "1 sample" if sample.groups is None else "1 group"
        raise InputError(f"Cross-validation needs at least two rows or groups, but there is only {unit}.")
    return splits


def resolve_folds(cv: Any, sample: Sample, default: int, seed: int) -> list[Split]:
    """The splits that an estimator's `cv` stands for: "auto", a count, a splitter or a list of splits."""
    if isinstance(cv, str) and cv == "auto":
        return make_folds(sample, default, seed)
    if isinstance(cv, Integral) and int(cv) >= 2:
        if int(cv) > len(sample):
            raise InputError(f"cv={cv} needs {cv} rows, but there is only {plural(len(sample), 'sample')}.")
        return make_folds(sample, int(cv), seed)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            f'cv must be "auto", a count of 2 or more, a splitter or a list of splits; got {cv!r}.'
        )
    splits = _from_splitter(cv, sample) if hasattr(cv, "split") else _from_list(cv, sample)
    splits = [(train, test) for train, test in splits if len(train) and len(test)]
    if not splits:
        raise InputError("cv gives no split that has both training and held-out rows.")
    return splits


def hold_out(sample: Sample, share: float, seed: int) -> Split:
    """One split that holds out about `share` of the rows: the latest, whole groups, or a stratified draw.

    With both times and groups, some rows are in neither part: see `_later_rows_of_other_groups`.
    """
    wanted = min(max(round(share * len(sample)), 1), len(sample) - 1)
    rng = task_rng(seed, 1)
    if sample.times is not None and sample.groups is not None:
        return _later_rows_of_other_groups(sample, share, seed)
    if sample.times is not None:
        held = sample.times >= np.sort(sample.times)[-wanted]
    elif sample.groups is not None:
        _, groups, sizes = np.unique(sample.groups, return_inverse=True, return_counts=True)
        order = rng.permutation(len(sizes))
        count = 1 + np.argmin(np.abs(np.cumsum(sizes[order]) - wanted))
        held = np.isin(groups, order[: min(count, len(sizes) - 1)])
    else:
        held = np.zeros(len(sample), dtype=bool)
        evenly = ((np.arange(wanted) + 0.5) * len(sample) / wanted).astype(np.int64)
        held[_shuffled_within_classes(len(sample), _classes_of(sample), rng)[evenly]] = True
    if held.all() or not held.any():
        raise InputError("The rows cannot be split in two: too many share one time or one group.")
    return np.flatnonzero(~held), np.flatnonzero(held)


def _later_rows_of_other_groups(sample: Sample, share: float, seed: int) -> Split:
    """Hold out the latest rows of the groups that are new by then, and of `share` of all groups.

    The training rows are the earlier ones of the other groups.
    """
    assert sample.groups is not None
    earlier, later = hold_out(replace(sample, groups=None), share, seed)
    chosen = sample.groups[hold_out(replace(sample, times=None), share, seed)[1]]
    kept = np.setdiff1d(sample.groups[earlier], chosen)
    test = later[~np.isin(sample.groups[later], kept)]
    if len(test) == 0:  # the chosen groups had all ended by then
        test = later
    train = earlier[~np.isin(sample.groups[earlier], sample.groups[test])]
    if len(train) == 0:
        raise InputError(_NO_OTHER_GROUPS)
    return train, test


def _classes_of(sample: Sample) -> Indices | None:
    return None if sample.classes is None else sample.y


def _shuffled_within_classes(n_rows: int, classes: Indices | None, rng: np.random.Generator) -> Indices:
    order = rng.permutation(n_rows)
    return order if classes is None else order[np.argsort(classes[order], kind="stable")]


def deal_rows(n_rows: int, classes: Indices | None, count: int, rng: np.random.Generator) -> Indices:
    """Each row's fold, shuffled and stratified by the rows' `classes`."""
    fold = np.empty(n_rows, dtype=np.int64)
    fold[_shuffled_within_classes(n_rows, classes, rng)] = np.arange(n_rows) % count
    return fold


def _assign(sample: Sample, count: int, rng: np.random.Generator) -> Indices:
    """Each row's fold. Unlike scikit-learn's splitters, this accepts a class with fewer rows than folds."""
    if sample.groups is None:
        return deal_rows(len(sample), _classes_of(sample), count, rng)
    # Largest first, each group joins the fold that has the fewest rows of its classes, then of all.
    groups = np.unique(sample.groups, return_inverse=True)[1]
    sizes = np.zeros((groups.max() + 1, max(sample.n_classes, 1)))
    np.add.at(sizes.ravel(), groups * sizes.shape[1] + (0 if sample.classes is None else sample.y), 1)
    order = rng.permutation(len(sizes))
    loads, fold = np.zeros((count, sizes.shape[1])), np.empty(len(sizes), dtype=np.int64)
    order = order[np.argsort(-sizes[order].sum(axis=1), kind="stable")]
    for group in order[:_MOST_BALANCED_GROUPS]:
        fold[group] = np.lexsort((loads.sum(axis=1), loads @ sizes[group]))[0]
        loads[fold[group]] += sizes[group]
    rest = order[_MOST_BALANCED_GROUPS:]
    fold[rest[np.argsort(sizes[rest].argmax(axis=1), kind="stable")]] = np.arange(len(rest)) % count
    return fold[groups]


def _forward_folds(sample: Sample, count: int) -> list[Split]:
    """Hold out successive stretches of the later half, each predicted from all that came before it.

    Rows that share a time stay together. Folds with a short history would judge a model that is
    much weaker than the final one, so the first half only trains.
    """
    assert sample.times is not None
    times = np.sort(sample.times)
    starts = np.unique(times[np.linspace(len(times) // 2, len(times), count, endpoint=False).astype(int)])
    starts = starts[starts > times[0]]
    if len(starts) == 0:
        starts = np.unique(times)[1:2]
    if len(starts) == 0:
        raise InputError("Folds that run forward in time need at least two distinct times.")
    stretch = np.searchsorted(starts, sample.times, side="right") - 1
    return [(np.flatnonzero(stretch < at), np.flatnonzero(stretch == at)) for at in range(len(starts))]


def _forward_folds_of_groups(sample: Sample, count: int, rng: np.random.Generator) -> list[Split]:
    """Cross stretches of time with sets of groups, so that each row of the later half is held out once."""
    stretches = _forward_folds(sample, 2 if count >= 4 else 1)
    part = _assign(sample, count // len(stretches), rng)
    assert sample.groups is not None
    splits = []
    for earlier, later in stretches:
        for index in np.unique(part[later]):
            test = later[part[later] == index]
            train = earlier[~np.isin(sample.groups[earlier], sample.groups[test])]
            if len(train):
                splits.append((train, test))
    if not splits:
        raise InputError(_NO_OTHER_GROUPS)
    return splits


def _from_splitter(splitter: Any, sample: Sample) -> list[Split]:
    if isinstance(splitter, model_selection.PredefinedSplit):  # it counts dropped rows too
        return _from_list(splitter.split(), sample)
    try:
        return list(splitter.split(np.empty((len(sample), 1)), sample.y, sample.groups))
    except ValueError as error:
        raise InputError(f"cv cannot split these rows: {error}") from None


def _from_list(splits: Iterable[Any], sample: Sample) -> list[Split]:
    """Splits of the rows that the caller gave, as splits of those that were kept."""
    position = np.full(sample.n_given, -1)
    position[sample.rows] = np.arange(len(sample))
    try:
        pairs = [(position[np.asarray(train)], position[np.asarray(test)]) for train, test in splits]
    except (IndexError, TypeError, ValueError):
        raise InputError(
            f"Each split in cv must be a pair of arrays of row positions below {sample.n_given:,}."
        ) from None
    return [(train[train >= 0], test[test >= 0]) for train, test in pairs]
