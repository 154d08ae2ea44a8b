from dataclasses import replace

import numpy as np
import pytest

from tenfold.data.sample import to_sample
from tenfold.resampling.folds import hold_out, make_folds


@pytest.fixture
def sample():
    return to_sample(np.arange(100.0)[:, None], np.repeat([0, 1, 2], [70, 29, 1]), classify=True)


def test_folds_are_shuffled_stratified_and_hold_out_each_row_once(sample):
    folds = make_folds(sample, 10, seed=0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(100))
    assert all(
        np.sum(sample.y[test] == 0) == 7 and not np.intersect1d(train, test).size for train, test in folds
    )
    assert not np.array_equal(folds[0][1], make_folds(sample, 10, seed=1)[0][1])


def test_a_group_is_never_on_both_sides(sample):
    grouped = replace(sample, groups=np.arange(100) // 3)
    for train, test in [*make_folds(grouped, 5, 0), hold_out(grouped, 0.2, 0)]:
        assert 15 <= len(test) <= 25
        assert not np.intersect1d(grouped.groups[train], grouped.groups[test]).size


def test_training_rows_come_strictly_before_held_out_ones(sample):
    timed = replace(sample, times=np.random.default_rng(0).integers(40, size=100).astype(float))
    for train, test in [*make_folds(timed, 5, 0), hold_out(timed, 0.2, 0)]:
        assert timed.times[train].max() < timed.times[test].min()
