"""Choosing the rate, the growth and the number of trees.

Every fold grows in step, until their pooled held-out loss stops falling.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from tenfold.arrays import Array, Indices, Matrix
from tenfold.data.sample import Sample
from tenfold.estimator.staged import Folds, FoldSearch, is_near_best, is_partition, report_progress
from tenfold.estimator.tuning import Curve, choose, curve_from_folds, join_curves
from tenfold.models.boosting.booster import Booster, Growth
from tenfold.models.objective import Objective
from tenfold.numerics.probabilities import from_scores
from tenfold.predictors.trees.boosted import BoostedSum, BoostingFit
from tenfold.predictors.tuning import Tuning
from tenfold.runtime.parallel import run_tasks
from tenfold.solvers.responses import Huber, Quantile

MOST_TREES = 3000
# The numbers of trees at which held-out rows are scored. Each is about a ninth more than the last.
SIZES = np.unique(np.geomspace(3, MOST_TREES, 66).round().astype(int)).tolist()
# The search ends when so many more trees, as a factor and as a count, lowered the loss by under this share.
_PATIENCE, _LEAST_PATIENCE, _NEGLIGIBLE = 1.35, 20, 0.002
_SIZES_AT_A_TIME = 2
# A quick search at the highest rate shows how far the table can be followed. The rate is then set so that this
# takes about so many trees: small steps where they are cheap, and larger ones where they are many.
_TREES_AIMED_AT = 250
HIGHEST_RATE, _LOWEST_RATE = 0.3, 0.02
_PILOT_ROWS = 1000  # held out
_COLUMNS_PAIRED, _ROWS_COMPARED = 6, 2000


class Trial:
    """One fold's booster, and the scores and mean loss of its held-out rows at each size so far."""

    def __init__(self, booster: Booster, held: Sample, objective: Objective) -> None:
        self.booster, self.held, self._objective = (
            booster,
            replace(held, table=held.table.take(slice(0))),
            objective,
        )
        self.scores: dict[int, Matrix] = {}
        self.errors: list[float] = []

    def reach(self, sizes: Sequence[int]) -> None:
        shares = self.held.weights / self.held.weights.sum()
        for scores in self.booster.grow(list(sizes[len(self.errors) :])):
            self.scores[len(self.errors)] = scores.astype(np.float32) if scores.shape[1] > 1 else scores
            self.errors.append(float(shares @ self._objective.losses(self.held.y, scores)))


def pooled_curve(trials: Sequence[Trial]) -> Curve:
    count = min(len(trial.errors) for trial in trials)
    errors = np.array([trial.errors[:count] for trial in trials])
    return curve_from_folds(errors, np.array([trial.held.weights.sum() for trial in trials]))


def grow_while_improving(trials: Sequence[Trial], n_jobs: int | None) -> Curve:
    count = int(np.searchsorted(SIZES, _LEAST_PATIENCE))
    while True:
        curve = grow_to(trials, SIZES[:count], n_jobs)
        if count >= len(SIZES) or _has_settled(curve):
            return curve
        count += _SIZES_AT_A_TIME


def grow_to(trials: Sequence[Trial], sizes: Sequence[int], n_jobs: int | None) -> Curve:
    run_tasks(lambda trial: trial.reach(sizes), trials, n_jobs)
    curve = pooled_curve(trials)
    near = is_near_best(curve, sum(len(trial.held) for trial in trials))
    for trial in trials:  # the scores at every size would take many times the memory of the table
        trial.scores = {at: scores for at, scores in trial.scores.items() if near[at]}
    return curve


def _has_settled(curve: Curve) -> bool:
    size = SIZES[len(curve.error) - 1]
    earlier = int(np.searchsorted(SIZES, min(size / _PATIENCE, size - _LEAST_PATIENCE), side="right"))
    return earlier > 0 and not curve.error[earlier:].min() < curve.error[:earlier].min() * (1 - _NEGLIGIBLE)


@dataclass(frozen=True)
class Job:
    """What all the fits of one estimator share. `sizes` are the numbers of trees to try, or None to go on as needed."""

    sample: Sample
    objective: Objective
    signs: Indices
    sizes: list[int] | None
    derives: bool
    seed: int
    n_jobs: int | None

    def fit(self, growth: Growth, n_trees: int) -> BoostedSum:
        """On all rows."""
        booster = self._booster(self.sample, self.sample.table.values[:0], growth, 0)
        booster.grow([n_trees])
        return booster.first(n_trees)

    def record(
        self, members: Sequence[BoostedSum], growth: Growth, tuning: Tuning | None = None, shift: float = 0.0
    ) -> BoostingFit:
        size = {"max_depth": growth.max_depth} if growth.symmetric else {"max_leaf_nodes": growth.max_leaves}
        settings = {
            "n_estimators": len(members[0].trees),
            "learning_rate": growth.rate,
            "growth": growth.kind,
            **size,
        }
        return BoostingFit(tuple(members), self.objective.link, shift, settings, tuning)  # type: ignore[arg-type]

    def search(self, growths: Sequence[Growth], folds: Folds, rule: str) -> FoldSearch:
        """Try each growth on every fold."""
        if not growths[0].rate:
            rate = self._choose_rate(growths[0], folds)
            growths = [replace(each, rate=min(rate * each.pace, HIGHEST_RATE)) for each in growths]
        runs = []
        for each in growths:
            runs.append(self._run(each, folds))
            report_progress(len(runs) / (len(growths) + 2 * self.derives))
        if self.derives and (paired := self._leading_numbers(*min(runs, key=lambda run: run[1].error.min()))):
            runs.append(self._run(replace(growths[0], paired=paired), folds))
        sizes = self.sizes or SIZES
        options = [(trials, at) for trials, curve in runs for at in range(len(curve.error))]
        columns = {"n_estimators": np.array([sizes[at] for _, at in options])}
        if len(runs) > 1:
            columns = {
                "trees": np.array([trials[0].booster.growth.label for trials, _ in options]),
                **columns,
            }
        curve = join_curves([curve for _, curve in runs])
        tuning = choose(columns, curve, rule, self.sample)
        tuning = replace(tuning, metric=self.objective.metric)
        trials, at = options[tuning.chosen]
        growth, members = trials[0].booster.growth, [trial.booster.first(sizes[at]) for trial in trials]
        near = is_near_best(curve, sum(len(held) for _, held in folds.splits))
        scores = {
            option: np.concatenate([trial.scores[at] for trial in trials])
            for option, (trials, at) in enumerate(options)
            if near[option] and at in trials[0].scores
        }
        # A curve whose best point moved may have let go of the scores that the rule now wants.
        if tuning.chosen not in scores:
            parts = (folds.rows(fold)[1].table.values for fold in range(len(folds)))
            scores[tuning.chosen] = np.concatenate(list(map(BoostedSum.scores, members, parts)))

        def final_fit() -> BoostingFit:
            averaged = self.sizes is None and is_partition(folds.splits, self.sample)
            kept = members if averaged else [self.fit(growth, sizes[at])]
            return self.record(kept, growth, tuning, self._shift(folds, scores[tuning.chosen], kept))

        def predictions(option: int) -> Array:
            return from_scores(scores[option].astype(np.float64), self.objective.link)

        return FoldSearch(
            tuning, list(scores), predictions, lambda fold: self.record([members[fold]], growth), final_fit
        )

    def _booster(self, train: Sample, held: Matrix, growth: Growth, index: int) -> Booster:
        return Booster(train, held, self.objective, growth, self.signs, self.seed + index, self.n_jobs)

    def _run(self, growth: Growth, folds: Folds) -> tuple[list[Trial], Curve]:
        def start(index: int) -> Trial:
            train, held = folds.rows(index)
            return Trial(self._booster(train, held.table.values, growth, index), held, self.objective)

        trials = run_tasks(start, range(len(folds)), self.n_jobs)
        curve = (
            grow_to(trials, self.sizes, self.n_jobs)
            if self.sizes
            else grow_while_improving(trials, self.n_jobs)
        )
        for trial in trials:
            trial.booster.finish()
        return trials, curve

    def _choose_rate(self, growth: Growth, folds: Folds) -> float:
        count = 1 + int(np.searchsorted(np.cumsum([len(held) for _, held in folds.splits]), _PILOT_ROWS))
        curve = self._run(replace(growth, rate=HIGHEST_RATE), replace(folds, splits=folds.splits[:count]))[1]
        return max(HIGHEST_RATE * SIZES[int(curve.error.argmin())] / _TREES_AIMED_AT, _LOWEST_RATE)

    def _leading_numbers(self, trials: list[Trial], curve: Curve) -> tuple[int, ...]:
        """The columns of numbers that gained most, if there are two. A constrained column is never combined."""
        fits = [trial.booster.first(trial.booster.n_trees) for trial in trials]
        numbers, kinds = fits[0].inputs.numbers, self.sample.table.schema.kinds
        gains = np.sum([fit.gains[: len(numbers)] for fit in fits], axis=0)
        leading = [int(numbers[at]) for at in np.argsort(-gains, kind="stable") if gains[at] > 0]
        usable = [column for column in leading if kinds[column] == "number" and not self.signs[column]]
        return tuple(usable[:_COLUMNS_PAIRED]) if len(usable) > 1 else ()

    def _shift(self, folds: Folds, scores: Matrix, members: Sequence[BoostedSum]) -> float:
        """Trees draw a quantile toward the training rows' middle. This puts its share of held-out rows below it."""
        distribution = self.objective.distribution
        if not isinstance(distribution, Quantile) or isinstance(distribution, Huber):
            return 0.0
        held = np.concatenate([rows for _, rows in folds.splits])
        residuals, weights = self.sample.y[held] - scores[:, 0], self.sample.weights[held]
        if len(members) > 1:  # their mean lacks the part of each one's error in which they differ
            rows = self.sample.thinned(_ROWS_COMPARED).table.values
            apart = np.median(np.var([each.scores(rows) for each in members], axis=0, ddof=1))
            middle, spread = np.median(residuals), stats.median_abs_deviation(residuals, scale="normal")
            residuals = middle + (residuals - middle) * np.sqrt(max(1 - apart / (spread**2 or np.inf), 0.5))
        return float(distribution.start(residuals, weights)[0])
