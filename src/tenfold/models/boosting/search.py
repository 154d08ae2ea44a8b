"""Choosing the number of trees: every fold grows in step, until their pooled held-out loss stops falling."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tenfold.arrays import Matrix
from tenfold.data.sample import Sample
from tenfold.estimator.tuning import Curve, curve_from_folds
from tenfold.models.boosting.booster import Booster
from tenfold.models.boosting.objective import Objective
from tenfold.runtime.parallel import run_tasks

MOST_TREES = 3000
# The numbers of trees at which held-out rows are scored. Each is about a ninth more than the last.
SIZES = np.unique(np.geomspace(3, MOST_TREES, 66).round().astype(int)).tolist()
# The search ends when so many more trees, as a factor and as a count, lowered the loss by under this share.
_PATIENCE, _LEAST_PATIENCE, _NEGLIGIBLE = 1.35, 20, 0.002
_SIZES_AT_A_TIME = 2


class Trial:
    """One fold's booster, and the scores and mean loss of its held-out rows at each size so far."""

    def __init__(self, booster: Booster, held: Sample, objective: Objective) -> None:
        self.booster, self.held, self._objective = booster, replace(held, table=held.table.take(slice(0))), objective
        self.scores: list[Matrix] = []
        self.errors: list[float] = []

    def reach(self, sizes: Sequence[int]) -> None:
        shares = self.held.weights / self.held.weights.sum()
        for scores in self.booster.grow(list(sizes[len(self.errors) :])):
            self.errors.append(float(shares @ self._objective.losses(self.held.y, scores)))
            self.scores.append(scores.astype(np.float32) if scores.shape[1] > 1 else scores)


def pooled_curve(trials: Sequence[Trial]) -> Curve:
    count = min(len(trial.errors) for trial in trials)
    errors = np.array([trial.errors[:count] for trial in trials])
    return curve_from_folds(errors, np.array([trial.held.weights.sum() for trial in trials]))


def grow_while_improving(
    trials: Sequence[Trial], n_jobs: int | None, is_hopeless: Callable[[Curve], bool] = lambda curve: False
) -> Curve:
    count = max(len(trial.errors) for trial in trials) or int(np.searchsorted(SIZES, _LEAST_PATIENCE))
    while True:
        curve = grow_to(trials, SIZES[:count], n_jobs)
        if count >= len(SIZES) or _has_settled(curve) or is_hopeless(curve):
            return curve
        count += _SIZES_AT_A_TIME


def grow_to(trials: Sequence[Trial], sizes: Sequence[int], n_jobs: int | None) -> Curve:
    run_tasks(lambda trial: trial.reach(sizes), trials, n_jobs)
    return pooled_curve(trials)


def _has_settled(curve: Curve) -> bool:
    size = SIZES[len(curve.error) - 1]
    earlier = int(np.searchsorted(SIZES, min(size / _PATIENCE, size - _LEAST_PATIENCE), side="right"))
    return earlier > 0 and not curve.error[earlier:].min() < curve.error[:earlier].min() * (1 - _NEGLIGIBLE)
