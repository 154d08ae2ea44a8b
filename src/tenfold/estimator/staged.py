"""Models that pass through every size as they are fitted, as boosting and a network do.

Each is fitted once on every fold. The size is the best point of the folds' pooled curve, so no inner folds
are needed, and the model is the mean of the fold fits. The main job hands such a family its own folds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfold.arrays import Array
from tenfold.data.sample import Sample
from tenfold.estimator.base import Estimator, Model
from tenfold.estimator.family import MAX_ROWS_FOR_FOLDS
from tenfold.findings import collecting, relay
from tenfold.interface.settings import is_auto
from tenfold.predictors.base import Fit, Fitted, Predictor
from tenfold.predictors.tuning import Tuning
from tenfold.resampling.folds import Split, hold_out, resolve_folds
from tenfold.runtime.parallel import blas_threads

_FOLDS, _HELD_OUT_SHARE, _MOST_HELD_OUT = 5, 0.15, 50_000


@dataclass(frozen=True)
class FoldSearch:
    """A finished search. Its options are the rows of `tuning`.

    `predictions(option)` are those of the folds' held-out rows, end to end. `fold_fit` is the chosen option on
    one fold, and `final_fit` on all the rows of a sample.
    """

    tuning: Tuning
    predictions: Callable[[int], Array]
    fold_fit: Callable[[int], Fit]
    final_fit: Callable[[], Fit]


class Staged(Estimator[Model]):
    n_jobs: int | None

    def _searches(self) -> bool:
        """Whether its settings leave its size to held-out rows."""
        raise NotImplementedError

    def _search(self, sample: Sample, folds: Sequence[Split]) -> FoldSearch:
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


def search_on_folds(
    estimator: Staged[Model], sample: Sample, folds: Sequence[Split]
) -> tuple[FoldSearch, Callable[[Fit, int], Predictor]]:
    """The search, and what makes a predictor of one of its fits, given the number of rows that it met."""
    sample = sample.compact()
    with collecting() as findings, blas_threads(estimator.n_jobs):
        search = estimator._search(sample, folds)
    relay(findings)
    fitted = Fitted(sample.table.schema, sample.table.has_gaps, sample.classes, 0, tuple(findings), Fit())

    def as_predictor(fit: Fit, n_rows: int) -> Predictor:
        return Predictor(
            type(estimator), estimator.get_params(deep=False), replace(fitted, n_rows=n_rows, model=fit)
        )

    return search, as_predictor
