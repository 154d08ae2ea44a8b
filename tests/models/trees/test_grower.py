"""Every node of a tree against a search of all splits, and the inputs on which trees tend to go wrong."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy
from sklearn.tree import DecisionTreeRegressor

import tenfold
from tenfold import RandomForestClassifier, RandomForestRegressor
from tenfold.data.sample import to_sample
from tenfold.models.trees.coding import code_table
from tenfold.models.trees.grower import IMPURITY, SIZE, TARGET, WEIGHT
from tenfold.models.trees.growing import Grower, TreePlan, TreeProblem
from tenfold.predictors.trees.layout import CHILD, COLUMN, SIDES

ONE_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None, "max_bins": None}


def tree(kind=RandomForestRegressor, **settings):
    return kind(**{**ONE_TREE, "min_samples_split": 2, **settings})


def column(*values):
    return np.array(values, dtype=float)[:, None]


def impurity(targets, weights):
    return weights @ np.square(targets - weights @ targets / weights.sum()).sum(axis=1)


def every_split(values, is_category):
    """Masks of the rows that go left."""
    gap, distinct = np.isnan(values), np.unique(values[~np.isnan(values)])
    if is_category:
        sets = (each for size in range(len(distinct)) for each in combinations(distinct, size + 1))
        return [np.isin(values, each) for each in sets]
    return [(values <= cut) | (gap & side) for cut in distinct for side in (False, True)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("classes", "min_leaf", "categories", "entropy"),
    [
        *[(classes, 1, True, False) for classes in (0, 2, 4)],
        *[(classes, 4, False, False) for classes in (0, 3)],
        *[(classes, 1, True, True) for classes in (2, 3)],
        (4, 3, False, True),
    ],
)
def test_every_split_is_the_best_of_all_splits(seed, classes, min_leaf, categories, entropy):
    rng = np.random.default_rng(seed)
    n = 70
    X = pd.DataFrame(
        {
            "fine": rng.normal(size=n),
            "coarse": rng.integers(0, 4, n),
            "mostly_zero": rng.normal(size=n) * (rng.random(n) < 0.25),
            "gappy": np.where(rng.random(n) < 0.3, np.nan, rng.integers(0, 9, n)),
        }
    )
    if categories:
        X["level"] = rng.choice(np.array([*"abcde", None]), n)
        X["mostly_a"] = rng.choice(list("abcd"), n, p=[0.76, 0.08, 0.08, 0.08])
    y = rng.integers(0, classes, n) if classes else 100 * rng.normal(size=n)
    sample = to_sample(X, y, rng.uniform(0.2, 3, n) if seed else rng.integers(1, 4, n), classify=classes > 0)
    plan = TreePlan(1, X.shape[1], None, 2, min_leaf, True, None, 0, entropy=entropy, lone=categories)
    problem = TreeProblem.of(sample, plan, 1)
    grower, unit = Grower(problem), problem.rules.target_unit
    grown = grower.grow(seed, bootstrap=True)
    statistics = grower.statistics()[:, :4] * [unit, problem.weight_unit, 1, problem.weight_unit * unit**2]
    targets = np.eye(classes)[y] if classes > 2 or entropy else y[:, None]
    weights, sizes = sample.weights * grower.draws, np.maximum(sample.weights, 1) * grower.draws
    table, schema = sample.table, sample.table.schema

    def cost(rows):
        if entropy:
            totals = weights[rows] @ targets[rows]
            return -xlogy(totals, totals / totals.sum()).sum() / np.log(2)
        return impurity(targets[rows], weights[rows])

    pending = [(0, np.flatnonzero(grower.draws))]
    while pending:
        node, rows = pending.pop()
        expected = [weights[rows].sum(), sizes[rows].sum(), cost(rows)]
        assert_allclose(statistics[node, [WEIGHT, SIZE, IMPURITY]], expected, atol=1e-9)
        if classes < 3 and not entropy:
            assert statistics[node, TARGET] == pytest.approx(np.average(y[rows], weights=weights[rows]))
        costs = [
            cost(rows[left]) + cost(rows[~left])
            for j in range(len(schema))
            for left in every_split(table.values[rows, j], j in schema.categories)
            if min(sizes[rows[left]].sum(), sizes[rows[~left]].sum()) >= min_leaf
        ]
        child, j, sides = grown.links[node, [CHILD, COLUMN, SIDES]].astype(int) - [0, 1, 0]
        if j < 0:
            assert not costs or len(set(y[rows])) == 1
            continue
        marks = table.codes(j)[rows] if j in schema.categories else np.isnan(table.values[rows, j])
        right = (table.values[rows, j] > grown.values[node]) | ((sides >> marks) & 1 == 1)
        assert cost(rows[right]) + cost(rows[~right]) == pytest.approx(min(costs), abs=1e-9)
        pending += [(child, rows[~right]), (child + 1, rows[right])]


def test_a_column_of_many_distinct_values_gives_scikit_learns_tree():
    rng = np.random.default_rng(0)
    X, y = column(*rng.permutation(20_000)), rng.normal(size=20_000)
    expected = DecisionTreeRegressor(min_samples_leaf=3).fit(X, y).predict(X + 0.25)
    assert_allclose(tree(min_samples_leaf=3).fit(X, y).predict(X + 0.25), expected, atol=1e-12)


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize(("min_leaf", "whole"), [(1, True), (5, True), (5, False)])
def test_a_few_rows_of_a_large_table_grow_the_tree_that_they_would_alone(classes, min_leaf, whole):
    """Among many codes they are tallied by rank, and alone by code."""
    rng, n = np.random.default_rng(0), 6000
    X = pd.DataFrame({"x": rng.normal(size=n), "level": rng.integers(0, 3000, n).astype(str)})
    X = X.mask(rng.random(X.shape) < 0.2)
    y = rng.integers(0, classes, n) if classes else rng.normal(size=n)
    sample = to_sample(X, y, rng.integers(1, 9, n) / (1 if whole else 4), classify=classes > 0)
    few, plan = sample.take(np.arange(200)), TreePlan(1, 2, None, 2, min_leaf, False, None, 0)
    among, alone = (Grower(TreeProblem.of(each, plan, 1)) for each in (sample, few.compact()))
    among.draws[len(few) :] = 0
    found, expected = among.grow(0, bootstrap=False), alone.grow(0, bootstrap=False)
    assert_array_equal(found.values, expected.values)
    assert_array_equal(found.links[:, [CHILD, COLUMN]], expected.links[:, [CHILD, COLUMN]])
    assert_array_equal(among.statistics()[:, SIZE], alone.statistics()[:, SIZE])


@pytest.mark.parametrize("n_levels", [6, 30, 31, 300, 3000])
@pytest.mark.parametrize("classes", [2, 12])
def test_a_full_tree_learns_each_levels_class(n_levels, classes):
    rng = np.random.default_rng(0)
    codes = np.tile(np.arange(n_levels + 1), 2)
    X = pd.DataFrame({"level": np.array([*(f"l{code}" for code in range(n_levels)), None])[codes]})
    y = (rng.permutation(n_levels + 1) % classes)[codes]
    model = tree(RandomForestClassifier).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert len(model._model.members.lists) < 5 * n_levels


def test_a_tree_whose_lists_outgrow_their_first_room_is_whole():
    X = pd.DataFrame({"level": [f"l{code}" for code in range(2000)]})
    y = np.random.default_rng(0).random(2000)
    model = tree().fit(X, y)
    assert len(model._model.members.lists) > 4 * len(y)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("n_levels", [4, 100])
@pytest.mark.parametrize("sign", [1, -1])
def test_unseen_levels_and_new_gaps_take_the_larger_branch(n_levels, sign):
    codes = np.arange(n_levels)
    y = sign * (codes % 4 > 0)
    model = tree().fit(pd.DataFrame({"level": [f"l{code}" for code in codes]}), y)
    with pytest.warns(tenfold.TenfoldWarning, match="take the larger branch"):
        assert_array_equal(model.predict(pd.DataFrame({"level": ["new", None, "l0"]})), [sign, sign, 0])


@pytest.mark.parametrize("y", [[0, 5, 5, 5], [5, 5, 5, 0]])
def test_a_gap_in_a_number_that_had_none_takes_the_larger_branch(y):
    model = tree().fit(column(1, 2, 3, 4), y)
    with pytest.warns(tenfold.TenfoldWarning, match="take the larger branch"):
        assert model.predict(column(np.nan)) == 5


@pytest.mark.parametrize("max_bins", [None, 255])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (1.7e9 + np.array([0, 10, 20, 30]), [0, 1, 2, 3]),
        ([20240103, 20240104], [0, 1]),
        (1 + np.finfo(float).eps * np.arange(4), [0, 1, 2, 3]),
        ([-1.7e308, 1.7e308], [0, 1]),
        (1e-20 * np.arange(3), [0, 1e-200, 2e-200]),
        ([1, 2, 3, 4, np.nan, np.nan], [0, 0, 10, 10, 0, 0]),
        ([1, 1, np.nan], [0, 0, 1e200]),
    ],
)
def test_close_values_extreme_values_and_meaningful_gaps_are_fitted_exactly(x, y, max_bins):
    assert_array_equal(tree(max_bins=max_bins).fit(column(*x), y).predict(column(*x)), y)


@pytest.mark.parametrize("beside", [None, 5, 50])
def test_rows_on_and_next_to_a_threshold_go_where_its_exact_value_sends_them(beside):
    """The walk compares float32 first. A category `beside` the number, of few or many levels, changes its loop."""
    ends = np.array([1e-300, 1e-46, 1e-40, 1, 1 + 1e-12, 1 + 1e-7, 3e38, 4e38, 1e39, 1e300])
    x = np.concatenate([-ends[::-1], ends])

    def frame(values):
        levels = {"level": [f"l{row % beside}" for row in range(len(values))]} if beside else {}
        return pd.DataFrame({"x": values, **levels})

    model = tree().fit(frame(np.repeat(x, 50)), np.repeat(np.arange(len(x)), 50))
    grown = model._model.members
    thresholds = np.sort(grown.values[grown.links[:, COLUMN] > 0])
    new = np.concatenate([thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf), x])
    new = np.append(new, [0.0, -0.0])
    assert_array_equal(model.predict(frame(new)), np.searchsorted(thresholds, new))


def test_an_ordered_category_is_parted_into_its_best_two_sets_like_any_other():
    X = pd.DataFrame({"dose": pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], ordered=True)})
    assert_array_equal(tree(max_depth=1).fit(X, [0, 1, 0]).predict(X), [0, 1, 0])


def test_an_offset_in_y_does_not_move_the_split():
    model = tree(max_depth=1).fit(column(*range(6)), 1e9 + np.array([0, 0, 0, 1, 1, 1]))
    assert_array_equal(model.predict(column(2, 2.49, 2.51, 3)) - 1e9, [0, 0, 1, 1])


def test_weights_count_towards_a_leafs_size():
    X = column(0, 1, 2, 3)
    model = tree(min_samples_leaf=2).fit(X, [0, 10, 10, 10], [3, 1, 1, 1])
    assert_array_equal(model.predict(X), [0, 10, 10, 10])


def test_a_split_that_gains_nothing_is_made_for_the_sake_of_the_next():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert_array_equal(tree().fit(X, [0, 1, 1, 0]).predict(X), [0, 1, 1, 0])


def test_a_tree_thousands_of_levels_deep_fits_and_predicts():
    X, y = column(*range(3000)), np.arange(3000) % 2
    assert_array_equal(tree().fit(X, y).predict(X), y)


def test_a_leaf_holds_the_weighted_shares_of_its_classes():
    model = tree(RandomForestClassifier).fit(column(0, 0, 0, 1, 1, 2), list("acdbca"), [1, 2, 5, 1, 3, 1])
    expected = [[1 / 8, 0, 2 / 8, 5 / 8], [0, 1 / 4, 3 / 4, 0], [1, 0, 0, 0]]
    assert_allclose(model.predict_proba(column(0, 1, 2)), expected)


def test_a_column_of_mostly_zeros_still_gets_its_bins():
    x = np.append(np.zeros(9000), np.random.default_rng(0).normal(size=1000))
    coded = code_table(to_sample(x[:, None], x, classify=False), 255, 1)
    assert 250 <= len(coded.lowest) <= 255
    assert ((coded.lowest[coded.codes[: len(x)]] <= x) & (x <= coded.highest[coded.codes[: len(x)]])).all()


@pytest.mark.parametrize("classes", [0, 3])
def test_subtrees_grown_on_copies_of_their_rows_are_the_same(monkeypatch, classes):
    rng, n = np.random.default_rng(0), 70_000  # enough distinct values for codes of four bytes
    X = pd.DataFrame(
        {
            "fine": rng.normal(size=n),
            "level": rng.choice(list("abcdef"), n),
            "middling": np.where(rng.random(n) < 0.1, np.nan, rng.integers(0, 3000, n)),
            "rare": rng.integers(0, 9, n) * (rng.random(n) < 0.2),
        }
    )
    y = X["fine"] + X["rare"] + rng.normal(size=n)
    y = np.digitize(y, [0, 1]) if classes else y
    sample = to_sample(X, y, rng.uniform(0.5, 2, n), classify=bool(classes))
    problem, trees = TreeProblem.of(sample, TreePlan(1, 2, None, 10, 3, True, None, 0), 1), []
    for size in (0, 20_000):
        monkeypatch.setattr("tenfold.models.trees.growing.BYTES_PER_COPY", size)
        grower = Grower(problem)
        trees.append(grower.grow(1, bootstrap=True))
    assert len(grower._copy.cases) > 500
    for plain, copied in zip(*trees, strict=True):
        assert_array_equal(plain, copied)


def test_a_seed_may_be_larger_than_a_machine_word():
    X, y = column(*range(40)), np.arange(40.0)
    model = tenfold.DecisionTreeRegressor(ccp_alpha=0.0, random_state=10**23).fit(X, y)
    assert model.score(X, y) > 0.9
