"""Contributions against the definition of Shapley values, enumerated over every set of columns."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tenfold
from support import ROOT, mixed_table
from tenfold.data.table import UNSEEN
from tenfold.estimator.base import record_of, state_of
from tenfold.predictors.explain.shares import Contributions

pytestmark = pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")

KINDS = ("RandomForest", "Kernel", "Additive", "DecisionTree", "Lasso")
RELEASED = [
    path for kind in KINDS for path in sorted((ROOT / "tests/release/models").glob(f"v1-{kind}*.tenfold"))
]


def shapley(worth, count):
    """The worth of no player, and then each player's value."""
    values = [worth(set())]
    for player in range(count):
        others = [each for each in range(count) if each != player]
        sets = (set(own) for size in range(count) for own in combinations(others, size))
        values.append(
            sum(
                (worth(own | {player}) - worth(own)) / (count * math.comb(count - 1, len(own)))
                for own in sets
            )
        )
    return values


def table(classes=0, n=150):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    X["few"], X["many"] = rng.choice(list("pqrstu"), n), rng.integers(40, size=n).astype(str)
    y = X["a"] * X["b"] + 2 * X["few"].isin(["p", "t"]) * (X["a"] > 0) + X["many"].astype(int) % 3
    X.loc[::7, "a"] = np.nan
    new = X[:4].assign(few=["p", None, "new", "q"])
    return X, pd.qcut(y, classes, labels=False) if classes else y, new


def expected_leaf(tree, levels, row, known, node=0):
    """A forest's tree, where a column that is not known follows the training rows. It gives each leaf's chance."""
    links, values, lists, weights = tree
    child, column, sides = map(int, links[node])
    if column == 0:
        return np.eye(len(links))[node]
    left, right = (expected_leaf(tree, levels, row, known, child + side) for side in (0, 1))
    if column - 1 not in known:
        return (weights[child] * left + weights[child + 1] * right) / (weights[child] + weights[child + 1])
    cell, count = row[column - 1], len(levels[column - 1])
    if not count:
        return right if cell > values[node] or (np.isnan(cell) and sides & 2) else left
    mark = count if np.isnan(cell) else count + 1 if cell == UNSEEN else int(cell)
    goes = sides >> mark & 1 if count + 2 <= 32 else mark in lists[sides + 1 : sides + 1 + int(lists[sides])]
    return right if goes else left


def test_a_forests_equal_enumeration():
    X, y, new = table()
    model = tenfold.RandomForestRegressor(3, min_samples_leaf=3).fit(X, y)
    rows, forest = state_of(model).table(new), record_of(model).members
    ends = forest.node_starts
    trees = [(*forest.tree(at)[:3], forest.weights[ends[at] : ends[at + 1]].astype(float)) for at in range(3)]
    for row, found in zip(rows.values, model.contributions(new).to_numpy(), strict=True):

        def worth(known, row=row):
            return np.mean(
                [
                    expected_leaf(tree, rows.schema.levels, row, known) @ np.nan_to_num(tree[1], posinf=0)
                    for tree in trees
                ]
            )

        assert_allclose(found, shapley(worth, 4), atol=1e-9)


def boosted_worth(member, row, known):
    """Each tree from its list of splits: a leaf's chance is the product, down its path, of each branch's."""
    trees, inputs, sources = member.trees, member.inputs.apply(row[None])[0], member.inputs.sources[:, 0]
    total = 0
    for tree in range(len(trees)):
        paths = [[]]
        for split in range(trees.columns.shape[1]):
            if trees.parted is None:
                paths = [[*path, (split, side)] for side in (0, 1) for path in paths]
            else:
                path = paths[trees.parted[tree, split]]
                paths.append([*path, (split, 1)])
                path.append((split, 0))

        def weight(start, paths=paths, tree=tree):
            return sum(
                float(w)
                for w, path in zip(trees.weights[tree], paths, strict=True)
                if path[: len(start)] == start
            )

        for leaf, path in enumerate(paths):
            chance = 1
            for depth, (split, side) in enumerate(path):
                cell = inputs[column := trees.columns[tree, split]]
                right = (
                    not trees.gaps_left[tree, split]
                    if np.isnan(cell)
                    else cell > trees.thresholds[tree, split]
                )
                above = weight(path[:depth])
                chance *= (
                    right == side
                    if sources[column] in known
                    else weight(path[: depth + 1]) / above
                    if above
                    else 0.5
                )
            total += chance * trees.values[tree, -1, leaf].astype(float)
    return member.start[-1] + member.unit * total


@pytest.mark.parametrize(("growth", "classes"), [("symmetric", 0), ("best_first", 2), ("symmetric", 3)])
def test_boostings_equal_enumeration(growth, classes):
    X, y, new = table(classes)
    kind = tenfold.GradientBoostingClassifier if classes else tenfold.GradientBoostingRegressor
    model = kind(3, growth=growth, max_depth=5, min_samples_leaf=2).fit(X, y)
    found = model.contributions(new, scale="link", label=classes - 1 if classes else None).to_numpy()
    for row, own in zip(state_of(model).table(new).values, found, strict=True):
        assert_allclose(
            own,
            shapley(lambda known, row=row: boosted_worth(record_of(model).members[0], row, known), 4),
            atol=1e-9,
        )


@pytest.mark.parametrize(
    "model",
    [
        tenfold.RandomForestClassifier(5, min_samples_leaf=4, calibrate=False),
        tenfold.DecisionTreeClassifier(ccp_alpha=0.01),
    ],
)
@pytest.mark.parametrize("classes", [2, 4])
def test_trees_of_classes_add_up_on_their_own_scale(model, classes):
    X, y, new = table(classes)
    model.fit(X, y)
    totals = [model.contributions(new, scale="link", label=label).sum(axis=1) for label in range(classes)]
    assert_allclose(np.transpose(totals), model.predict_proba(new), atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        tenfold.Ridge(),
        tenfold.LinearRegression("spline(b, 4) + a + few", missing="fill"),
        tenfold.AdditiveRegression(missing="fill"),
    ],
)
def test_additive_models_equal_enumeration_over_the_training_rows(model):
    X, y, _ = table()
    X = X.drop(columns="many")
    found = model.fit(X, y).contributions(X[:2]).to_numpy()
    for row in range(2):
        expected = shapley(
            lambda known, row=row: model.predict(
                X.assign(**{X.columns[at]: X.iloc[row, at] for at in known})
            ).mean(),
            3,
        )
        assert_allclose(found[row], expected, atol=1e-8)


def test_a_term_of_two_columns_is_shared_and_an_unused_column_gets_nothing():
    X, y, _ = table()
    X = X.fillna(0)
    model = tenfold.LinearRegression("a:b").fit(X, y)
    found, product = model.contributions(X), X["a"] * X["b"]
    assert_allclose(found["a"], model.coefficients().loc["a:b", "estimate"] * (product - product.mean()) / 2)
    assert found["a"].equals(found["b"])
    assert not found[["few", "many"]].any(axis=None)


@pytest.mark.parametrize(
    "model",
    [
        tenfold.KernelRidge(method="compact"),
        tenfold.NeuralNetworkRegressor(max_iter=60),
        tenfold.GradientBoostingRegressor(cv=3),
    ],
)
def test_they_find_the_true_effects_and_an_idle_column_gets_about_nothing(model):
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (800, 3)), columns=["a", "b", "idle"])
    found = model.fit(X, 3 * X["a"] + 3 * X["b"] ** 2).contributions(X[:100])
    assert found["idle"].abs().mean() < 0.03
    assert (found["a"] - 3 * X["a"][:100]).abs().mean() < 0.1
    assert (found["b"] - 3 * X["b"][:100] ** 2 + 1).abs().mean() < 0.1


def test_the_rule_keeps_proportions_even_where_the_parts_cancel():
    parts = np.array([[2.0, -0.5], [1.0, -1.0], [0.0, 0.0]])
    found = Contributions(np.array([1.0]), parts[:, :, None]).through(np.exp)
    assert_allclose(found.parts[:, :, 0], parts * [[(np.exp(2.5) - np.e) / 1.5], [np.e], [1]], rtol=1e-6)


def test_a_blends_are_the_blend_of_its_members():
    X, y, new = table()
    members = {"ridge": tenfold.Ridge(formula="b + many"), "trees": tenfold.RandomForestRegressor(20)}
    model = tenfold.BlendRegressor(members, cv=3).fit(X, y)
    assert model.weights_.all()
    parts = (model.weights_[name] * each.contributions(new) for name, each in model.estimators_.items())
    assert_allclose(model.contributions(new), sum(parts), atol=1e-9)


@pytest.mark.parametrize(
    ("classes", "options"), [(0, {"log_target": True}), (0, {}), (2, {"positive": "p"}), (3, {})]
)
def test_a_studys_add_up_to_its_predictions(classes, options):
    X, y = mixed_table(n=200, classes=classes)
    model = tenfold.fit(
        X.assign(y=y if classes else np.exp(y / y.std())),
        "y",
        models="ridge,forest,kernel,blend",
        folds=3,
        **options,
    ).model
    found = model.contributions(X[:20])
    assert list(found) == ["(base)", *model.feature_names_in_]
    if not classes:
        assert_allclose(found.sum(axis=1), model.predict(X[:20]), atol=1e-12)
        return
    chances = model.predict_proba(X[:20])
    assert_allclose(found.sum(axis=1), chances[:, 0] if classes == 2 else chances.max(axis=1))
    assert_allclose(model.contributions(X[:20], label="q").sum(axis=1), chances[:, 1])
    with pytest.raises(tenfold.InputError, match='no class "z"'):
        model.contributions(X, label="z")


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_file_of_format_1_is_explained_or_says_to_fit_again(path):
    model = tenfold.load(path)
    rows = tenfold.read_table(ROOT / "examples/penguins.csv")[:3]
    if any(name in path.stem for name in ("Forest", "Kernel")):
        with pytest.raises(tenfold.InputError, match=r"An earlier tenfold saved this model.*Fit it again"):
            model.contributions(rows)
    else:
        expected = model.predict_proba(rows)[:, -1] if hasattr(model, "classes_") else model.predict(rows)
        label = model.classes_[-1] if hasattr(model, "classes_") else None
        assert_allclose(model.contributions(rows, label=label).sum(axis=1), expected)
