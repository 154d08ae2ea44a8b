"""Which rows choose the model, how they are split, and which rows only test it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tenfold.arrays import Indices
from tenfold.data.sample import Sample
from tenfold.errors import InputError, plural
from tenfold.estimator.family import MAX_ROWS_FOR_FOLDS
from tenfold.findings import notify
from tenfold.models.features.plan import FeaturePlan
from tenfold.predictors.study.target import Target
from tenfold.resampling.bootstrap import resampling_units
from tenfold.resampling.folds import Split, hold_out, make_folds
from tenfold.resampling.scores import HeldOut
from tenfold.study.prepare.fold_rows import FoldRows
from tenfold.study.prepare.rows import MIN_ROWS, Prepared

VALIDATION_SHARE = 0.25
_MOST_ROWS_IF_THOROUGH = (
    50_000  # for folds, which cost more than one validation part, and let every row train
)
_TEST_SHARE = 0.2  # of a large table, unless --test-size is given
# Below this share, copies stay together in the outer splits alone. They cannot move the best setting of a
# model, and its tuning would lose leave-one-out, which is several times quicker than folds.
_FEW_COPIES = 0.01


@dataclass(frozen=True)
class SplitPlan:
    """The rows that choose and fit the model, their splits, and the rows that only test it."""

    prepared: Prepared
    rows: FoldRows
    by_folds: bool
    test: Sample | None

    @property
    def sample(self) -> Sample:
        """With the user's own columns. `rows` has those that are derived from them."""
        return self.rows.sample

    @property
    def splits(self) -> list[Split]:
        return self.rows.splits

    @property
    def offers_time(self) -> bool:
        """Whether the rows' time may yet become a feature. The test rows must have it too."""
        is_spare = (
            self.prepared.offers_time and self.prepared.roles.time not in self.sample.table.schema.names
        )
        return is_spare and (self.test is None or self.test.times is not None)

    def fold_rows(self, sample: Sample, splits: list[Split]) -> FoldRows:
        """Other rows or splits, from which the same columns are derived afresh."""
        options = self.prepared.options
        return FoldRows.of(sample, splits, self.rows.plan, options.seed, options.jobs)

    def with_time(self) -> "SplitPlan":
        add = self.prepared.with_time
        test = None if self.test is None else add(self.test)
        return replace(self, rows=self.fold_rows(add(self.sample), self.splits), test=test)

    def deriving(self, features: FeaturePlan) -> "SplitPlan":
        options = self.prepared.options
        return replace(self, rows=FoldRows.of(self.sample, self.splits, features, options.seed, options.jobs))

    @property
    def held_rows(self) -> Sample:
        """The held-out rows of the splits, end to end."""
        return self.sample.take(np.concatenate([held for _, held in self.splits]))

    @cached_property
    def held_out(self) -> HeldOut:
        """The truth about `held_rows`, against which every candidate is scored."""
        folds = np.repeat(np.arange(len(self.splits)), [len(held) for _, held in self.splits])
        return held_out_of(self.held_rows, self.prepared.target, folds)


def held_out_of(rows: Sample, target: Target, folds: Indices | None = None) -> HeldOut:
    folds = np.zeros(len(rows), dtype=np.int64) if folds is None else folds
    return HeldOut(
        rows.y, rows.weights, folds, resampling_units(rows), target.costs, rows.n_classes, target.family
    )


def plan_splits(prepared: Prepared) -> SplitPlan:
    plan = _split(prepared)
    if prepared.roles.group is None and prepared.dependence.copies < _FEW_COPIES * len(prepared.sample):
        plan = replace(plan, rows=FoldRows(replace(plan.sample, groups=None), plan.splits))
    _check_metric(plan.held_out, prepared.metric)
    return plan


def _check_metric(held_out: HeldOut, metric: str) -> None:
    count, classes = len(held_out.y), held_out.n_classes
    constant = np.ones((count, classes)) if classes else np.zeros(count)
    if np.isnan(held_out.score(metric, constant)):
        raise InputError(
            f"--metric {metric} is undefined here, because the target does not vary within the held-out "
            "folds. Use fewer --folds, or another metric."
        )


def _split(prepared: Prepared) -> SplitPlan:
    sample, options = prepared.sample, prepared.options
    test = None if prepared.test is None else prepared.test.rows
    large = len(sample) > (_MOST_ROWS_IF_THOROUGH if options.effort == "thorough" else MAX_ROWS_FOR_FOLDS)
    if test is None and (options.test_size is not None or large):
        rest, held = hold_out(sample, options.test_size or _TEST_SHARE, options.seed)
        sample, test = sample.take(rest), sample.take(held)
        if len(sample) < MIN_ROWS:
            raise InputError(
                f"--test-size leaves {plural(len(sample), 'row')} to learn from, and at least {MIN_ROWS} are "
                "needed. Lower it, or leave it out."
            )
    if sample.classes is not None and np.count_nonzero(sample.class_weights) < 2:
        raise InputError(
            "The rows left after setting the test rows aside have a single class. Use fewer test rows."
        )
    if large:
        validation = hold_out(sample, VALIDATION_SHARE, options.seed + 1)
        return SplitPlan(prepared, FoldRows(sample, [validation]), False, test)
    count = options.n_folds(in_time=sample.times is not None)
    splits = make_folds(sample, count, options.seed)
    if len(splits) < count:
        ungrouped = "rows" if sample.times is None else "distinct times"
        unit = ungrouped if sample.groups is None else "groups"
        message = f"There are too few {unit} for {count} folds, so the job uses {len(splits)}."
        notify("folds", message, quiet=True)
    return SplitPlan(prepared, FoldRows(sample, splits), True, test)
