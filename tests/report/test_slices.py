import numpy as np
import pandas as pd
import pytest

from tenfold.data.convert import to_table
from tenfold.report.slices import describe
from tenfold.study.assess.slices import Slice, search_slices

ROWS = 400
# Forty groups of unequal sizes.
GROUPS = np.sort(np.random.default_rng(0).integers(40, size=ROWS))
LOSSES = {
    "normal": lambda rng: np.abs(rng.normal(size=ROWS)),
    "skewed": lambda rng: rng.lognormal(0, 2, ROWS),
    "few mistakes": lambda rng: 1.0 * (rng.random(ROWS) < 0.1),
    "mostly mistakes": lambda rng: 1.0 * (rng.random(ROWS) < 0.8),
    "grouped": lambda rng: np.exp(rng.normal(size=40)[GROUPS] + rng.normal(size=ROWS) / 2),
}


def frame_of(seed=1):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "size": rng.normal(size=ROWS),
            "of group": rng.normal(size=40)[GROUPS],
            "kind": rng.choice(list("abcd"), ROWS),
            "member": rng.random(ROWS) < 0.1,
            "gappy": np.where(rng.random(ROWS) < 0.2, np.nan, rng.random(ROWS)),
        }
    )


def search(table, losses, units=None, seed=0):
    return search_slices(table, losses, np.ones(ROWS), np.arange(ROWS) if units is None else units, seed)


@pytest.mark.parametrize("kind", LOSSES)
def test_errors_that_are_alike_throughout_seldom_give_a_slice(kind):
    table, rng = to_table(frame_of()), np.random.default_rng(2)
    units = GROUPS if kind == "grouped" else None
    alarms = sum(bool(search(table, LOSSES[kind](rng), units, seed).found) for seed in range(100))
    assert alarms <= 9  # a rate of 5% gives more once in 35 times


@pytest.mark.parametrize(
    ("where", "words"),
    [("kind == 'c'", '"kind" is "c"'), ("gappy != gappy", '"gappy" is missing'), ("size > 0.85", "or more")],
)
def test_a_planted_slice_is_found_first(where, words):
    frame = frame_of()
    losses = LOSSES["normal"](np.random.default_rng(3)) * np.where(frame.eval(where), 3, 1)
    table = to_table(frame)
    assert words in describe(search(table, losses).found[0], table)


def test_a_slice_with_more_mistakes_is_found():
    frame = frame_of()
    wrong = np.random.default_rng(4).random(ROWS) < np.where(frame["kind"] == "a", 0.4, 0.1)
    assert search(to_table(frame), 1.0 * wrong).found[0] == Slice(2, 0, 0)


def test_few_units_are_not_searched_and_equal_losses_give_nothing():
    table = to_table(frame_of())
    assert search(table, np.arange(ROWS) + 0.0, GROUPS // 10).n_tried == 0
    assert search(table, np.zeros(ROWS)).found == []


def test_bands_of_dates_and_booleans_are_written_as_such():
    table = to_table(
        pd.DataFrame({"day": pd.date_range("2024-01-01", periods=3), "new": [True, False, True]})
    )
    assert describe(Slice(0, *table.values[:2, 0]), table) == '"day" is 2024-01-02 or earlier'
    assert describe(Slice(1, 1, 1), table).lower() == '"new" is true'


def test_many_small_losses_are_no_worse_than_a_few_large_ones_of_much_the_same_mean():
    row = np.arange(ROWS)
    inside = row < 80
    costs = np.where(inside, 1.0 * (row % 4 > 0), 6.0 * (row % 10 == 0))  # means of 0.75 and 0.6
    assert not search(to_table(pd.DataFrame({"member": inside})), costs).found
