"""Which rows choose the model, how they are split, and which rows only test it."""

from dataclasses import dataclass, replace

import numpy as np

from tenfold.arrays import Indices
from tenfold.data.sample import Sample
from tenfold.errors import InputError, plural
from tenfold.estimator.family import MAX_ROWS_FOR_FOLDS
from tenfold.findings import notify
from tenfold.resampling.folds import Split, hold_out, make_folds
from tenfold.study.options import Options
from tenfold.study.prepare.rows import MIN_ROWS, Prepared

VALIDATION_SHARE = 0.25
# Below this share, copies stay together in the outer splits alone. They cannot move the best setting of a
# model, and its tuning would lose leave-one-out, which is several times quicker than folds.
_FEW_COPIES = 0.01


@dataclass(frozen=True)
class SplitPlan:
    """The rows that choose and fit the model, their splits, and the rows that only test it."""

    sample: Sample
    splits: list[Split]
    by_folds: bool
    test: Sample | None

    @property
    def held_rows(self) -> Sample:
        """The held-out rows of the splits, end to end."""
        return self.sample.take(np.concatenate([held for _, held in self.splits]))

    @property
    def folds(self) -> Indices:
        """The split in which each of `held_rows` is held out."""
        return np.repeat(np.arange(len(self.splits)), [len(held) for _, held in self.splits])


def make_plan(prepared: Prepared, test: Sample | None, options: Options) -> SplitPlan:
    plan = _split(prepared.sample, test, options)
    if prepared.roles.group is None and prepared.dependence.copies < _FEW_COPIES * len(prepared.sample):
        return replace(plan, sample=replace(plan.sample, groups=None))
    return plan


def _split(sample: Sample, test: Sample | None, options: Options) -> SplitPlan:
    share = options.test_size
    large = len(sample) > MAX_ROWS_FOR_FOLDS
    if test is None and (share is not None or large):
        rest, held = hold_out(sample, share or 0.2, options.seed)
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
        return SplitPlan(sample, [hold_out(sample, VALIDATION_SHARE, options.seed + 1)], False, test)
    splits = make_folds(sample, options.folds, options.seed)
    if len(splits) < options.folds:
        unit = (
            "groups"
            if sample.groups is not None
            else "distinct times"
            if sample.times is not None
            else "rows"
        )
        notify(
            "folds",
            f"There are too few {unit} for {options.folds} folds, so the job uses {len(splits)}.",
            quiet=True,
        )
    return SplitPlan(sample, splits, True, test)
