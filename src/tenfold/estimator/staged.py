"""Models that pass through every size as they are fitted, as boosting and a network do.

Each is fitted once on every fold. The size is the best point of the folds' pooled curve, so no inner folds
are needed, and the model is the mean of the fold fits. The main job hands such a family its own folds.
"""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace

import numpy as np

from tenfold.arrays import Array, Mask
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.estimator.base import Estimator, Model, floor_of
from tenfold.estimator.family import MAX_ROWS_FOR_FOLDS
from tenfold.estimator.tuning import Curve
from tenfold.findings import collecting, relay
from tenfold.interface.settings import is_auto
from tenfold.numerics.probabilities import over_all_classes
from tenfold.predictors.base import Fit, Fitted, Predictor
from tenfold.predictors.tuning import Tuning
from tenfold.resampling.folds import Split, hold_out, resolve_folds
from tenfold.runtime.parallel import blas_threads

_FOLDS, _HELD_OUT_SHARE, _MOST_HELD_OUT = 5, 0.15, 50_000
# Over the root of the held-out rows, this is several standard errors of a loss, as a share of it.
_NEAR_BEST = 6.0


def _ignore(share: float) -> None:
    """Nobody follows the progress."""


_progress: ContextVar[Callable[[float], None]] = ContextVar("progress", default=_ignore)


@dataclass(frozen=True)
class FoldSearch:
    """A finished search. `options` are the rows of `tuning` that are near enough to the best to matter.

    `predictions(option)` are those of the folds' held-out rows, end to end. `fold_fit` is the chosen option on
    one fold, and `final_fit` on all the rows.
    """

    tuning: Tuning
    options: list[int]
    predictions: Callable[[int], Array]
    fold_fit: Callable[[int], Fit]
    final_fit: Callable[[], Fit]


@dataclass(frozen=True)
class FoldFits:
    """A search as its user needs it: as predictors, whose predictions are of all the sample's classes.

    `rivals` gives the held-out predictions of each option that other rows might have chosen.
    """

    fits: tuple[Predictor, ...]
    predictions: Array
    rivals: Callable[[], list[Array]]
    final: Callable[[], Predictor]


@dataclass(frozen=True)
class Folds:
    """Splits of a sample. If each has columns of its own, `tables` gives those of its training and held-out rows."""

    sample: Sample
    splits: Sequence[Split]
    tables: Callable[[int], tuple[Table, Table]] | None = None

    def __len__(self) -> int:
        return len(self.splits)

    def rows(self, fold: int) -> tuple[Sample, Sample]:
        train, held = map(self.sample.take, self.splits[fold])
        if self.tables is None:
            return train, held
        # A fold may pool levels as rare that all the rows together do not.
        first, second = (
            table.recode(self.sample.table.schema).without_unseen() for table in self.tables(fold)
        )
        return replace(train, table=first), replace(held, table=second)


class Staged(Estimator[Model]):
    n_jobs: int | None

    def _searches(self) -> bool:
        """Whether its settings leave its size to held-out rows."""
        raise NotImplementedError

    def _search(self, folds: Folds) -> FoldSearch:
        raise NotImplementedError


def shares_folds(estimator: object) -> bool:
    return isinstance(estimator, Staged) and estimator._searches()


def is_partition(folds: Sequence[Split], sample: Sample) -> bool:
    """Whether each row is held out once and trains otherwise, so that the fold fits together have met every row."""
    held = np.sort(np.concatenate([test for _, test in folds]))
    whole = all(len(train) + len(test) == len(sample) for train, test in folds)
    return whole and len(folds) > 1 and np.array_equal(held, np.arange(len(sample)))


def own_folds(cv: object, sample: Sample, seed: int) -> list[Split]:
    """The folds of an estimator that is fitted by itself."""
    if is_auto(cv) and len(sample) > MAX_ROWS_FOR_FOLDS:  # a second fit then costs less than folds
        return [hold_out(sample, min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(sample)), seed)]
    return resolve_folds(cv, sample, _FOLDS, seed)


def is_near_best(curve: Curve, n_held: int) -> Mask:
    """The points of a curve that resampled rows, or the one-standard-error rule, might choose."""
    best = int(np.argmin(curve.error))
    margin = max(_NEAR_BEST * curve.error[best] / math.sqrt(n_held), 2 * np.nan_to_num(curve.std_error[best]))
    return np.asarray(curve.error <= curve.error[best] + margin)


def report_progress(share: float) -> None:
    """Say, from the thread that called the search, how much of it is done."""
    _progress.get()(share)


def fit_on_folds(
    estimator: Staged[Model],
    sample: Sample,
    folds: Sequence[Split],
    progress: Callable[[float], None] = _ignore,
    tables: Callable[[int], tuple[Table, Table]] | None = None,
) -> FoldFits:
    own, token = sample.compact().as_rates(), _progress.set(progress)
    try:
        with collecting() as findings, blas_threads(estimator.n_jobs):
            search = estimator._search(Folds(own, folds, tables))
    finally:
        _progress.reset(token)
    relay(findings)

    def as_predictor(fit: Fit, n_rows: int) -> Predictor:
        fitted = Fitted(
            own.table.schema,
            own.table.has_gaps,
            own.classes,
            n_rows,
            tuple(findings),
            fit,
            typical=fit.typical(own),
            floor=floor_of(fit, own),
        )
        return Predictor(type(estimator), estimator.get_params(deep=False), fitted)

    def predictions(option: int) -> Array:
        found, exposure = search.predictions(option), sample.table.exposure
        if (floor := floor_of(search.fold_fit(0), own)) is not None:
            found = np.maximum(found, floor)
        if exposure is not None:
            found = found * np.concatenate([exposure[held] for _, held in folds])
        return over_all_classes(found, sample.class_weights > 0, len(sample)) if sample.n_classes else found

    return FoldFits(
        tuple(as_predictor(search.fold_fit(fold), len(train)) for fold, (train, _) in enumerate(folds)),
        predictions(search.tuning.chosen),
        lambda: [predictions(option) for option in search.options],
        lambda: as_predictor(search.final_fit(), len(sample)),
    )
