from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy
from sklearn import tree as peers
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

import tenfold
from support import mixed_table, ozone, reference, saheart
from tenfold import DecisionTreeClassifier, DecisionTreeRegressor
from tenfold.data.sample import to_sample


def tree_for(classes, **settings):
    return (DecisionTreeClassifier if classes else DecisionTreeRegressor)(**settings)


def column(*values):
    return np.array(values, dtype=float)[:, None]


RPART = {"min_samples_split": 20, "min_samples_leaf": 7}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ozone", RPART),
        ("ozone_depth4", {"max_depth": 4}),
        ("ozone_numeric", RPART),
        ("saheart", {**RPART, "prune_by": "error"}),
        ("saheart_full", {"prune_by": "error"}),
    ],
)
def test_first_splits_and_the_pruning_path_are_rparts(name, settings):
    rpart, classes = reference("cart")[name], name.startswith("saheart")
    X, y = saheart() if classes else ozone()
    X = X.drop(columns="STATION") if name == "ozone_numeric" else X
    model = tree_for(classes, ccp_alpha=0, **settings).fit(X, y)
    path, expected = model.pruning_path_, rpart["exact_path"]
    assert path["leaves"].tolist() == expected["leaves"]
    assert_allclose(path[["risk", "alpha"]].T * len(y), [expected["risk"], expected["alpha"]], 1e-9, 1e-9)
    assert (model.get_n_leaves(), model.get_depth()) == (rpart["leaves"], rpart["depth"])
    nodes, ours = model.nodes_, {1: 0}
    for split in rpart["first_splits"]:
        node = nodes.loc[ours[split["node"]]]
        assert (node["column"], node["rows"]) == (split["feature"], split["n"])
        assert node["threshold"] == pytest.approx(split.get("threshold", np.nan), nan_ok=True)
        children = nodes[nodes["parent"] == node.name]
        flipped = (
            split["left_is"] != "below" if "left_is" in split else children["rows"].iloc[0] != split["n_left"]
        )
        children = children[:: -1 if flipped else 1]
        assert children["rows"].tolist() == [split["n_left"], split["n_right"]]
        ours[2 * split["node"]], ours[2 * split["node"] + 1] = children.index


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("classes", "settings"), [(0, {}), (2, {}), (3, {"criterion": "entropy"}), (3, {"prune_by": "error"})]
)
def test_the_pruning_sequence_equals_an_enumeration_of_subtrees(seed, classes, settings):
    X, y = mixed_table(seed, 40, classes)
    weights = np.random.default_rng(seed).integers(1, 4, 40)
    grown = {**settings, "prune_by": "impurity"} if classes else {}
    nodes = tree_for(classes, ccp_alpha=0, max_depth=5, **grown).fit(X, y, weights).nodes_
    loss = 1 - nodes.filter(like="p_").max(axis=1) if "prune_by" in settings else nodes["impurity"]
    risks = loss * nodes["weight"] / weights.sum()

    def subtrees(node):
        below = [subtrees(child) for child in nodes.index[nodes["parent"] == node]]
        both = (below[0][:, None] + below[1]).reshape(-1, 2) if below else np.empty((0, 2))
        return np.vstack([[1, risks[node]], both])

    leaves, risk = subtrees(0).T
    path = tree_for(classes, ccp_alpha=1.0, max_depth=5, **settings).fit(X, y, weights).pruning_path_
    assert path["alpha"].iloc[-1] == 0
    for row, upper in zip(path.itertuples(), [10, *path["alpha"]], strict=False):
        for alpha in (row.alpha, upper * (1 - 1e-6)):
            cost = risk + alpha * leaves
            assert leaves[cost <= cost.min() + 1e-12].min() == row.leaves
            assert cost.min() == pytest.approx(row.risk + alpha * row.leaves, abs=1e-12)
    for row in path[::3].itertuples():
        model = tree_for(classes, ccp_alpha=row.alpha, max_depth=5, **settings).fit(X, y, weights)
        assert model.get_n_leaves() == row.leaves


@pytest.mark.parametrize(
    "limit", [{"max_leaf_nodes": 9}, {"min_impurity_decrease": 0.011}, {"ccp_alpha": 0.012}, {"max_depth": 3}]
)
@pytest.mark.parametrize(
    ("classes", "criterion"), [(0, None), (2, "gini"), (2, "entropy"), (4, "gini"), (4, "entropy")]
)
def test_each_limit_gives_scikit_learns_tree(limit, classes, criterion):
    if classes:
        X, y = make_classification(500, 6, n_informative=4, n_redundant=0, n_classes=classes, random_state=0)
    else:
        X, y = make_friedman1(500, 6, random_state=0)
    X, weights = X.astype(np.float32), np.random.default_rng(0).uniform(1, 2, 500)
    y = y if classes else y / 5
    settings = {"ccp_alpha": 0, **limit, **({"criterion": criterion} if classes else {})}
    ours = tree_for(classes, **settings).fit(X, y, weights)
    peer = getattr(peers, type(ours).__name__)(random_state=0, **settings).fit(X, y, weights)
    assert ours.get_n_leaves() == peer.get_n_leaves() > 2
    method = "predict_proba" if classes else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(peer, method)(X), atol=1e-12)
    assert_allclose(ours.feature_importances_, peer.feature_importances_, atol=0.05)


def test_the_worked_example_of_information_gain():
    X, y = column(*[0] * 10, *[1] * 10), ["yes"] * 6 + ["no"] * 4 + ["yes"] * 10
    model = DecisionTreeClassifier(criterion="entropy", ccp_alpha=0).fit(X, y)
    gain = entropy([0.8, 0.2], base=2) - 0.5 * entropy([0.6, 0.4], base=2)
    assert model.pruning_path_["alpha"].tolist() == pytest.approx([gain, 0])
    assert (
        model.rules() == "if x0 <= 0.5 then yes (p = 0.60, 10 rows)\nif x0 > 0.5 then yes (p = 1.00, 10 rows)"
    )
    assert_allclose(model.set_params(smoothing=5).fit(X, y).predict_proba([[1]]), [[1 / 15, 14 / 15]])


@pytest.mark.parametrize("metric", ["brier", "error", "auc"])
def test_the_automatic_curve_equals_refitting_at_each_alpha(metric):
    X, y = mixed_table(n=90, classes=2)
    splits, sample = list(KFold(3).split(X)), to_sample(X, y, classify=True)
    model = DecisionTreeClassifier(cv=splits)._fit_sample(replace(sample, metric=metric))
    assert model.tuning_["leaves"].tolist() == model.pruning_path_["leaves"].tolist()
    for row in model.tuning_.itertuples():
        errors = []
        for train, test in splits:
            refit = DecisionTreeClassifier(ccp_alpha=row.ccp_alpha).fit(X.iloc[train], y[train])
            p, truth = refit.predict_proba(X.iloc[test])[:, 1], sample.y[test]
            losses = {
                "brier": (p - truth) ** 2,
                "error": (p > 0.5) != truth,
                "auc": 1 - roc_auc_score(truth, p) - np.log(np.where(truth, p, 1 - p).clip(1e-15)) / 20,
            }
            errors.append(np.mean(losses[metric]))
        assert row.error == pytest.approx(np.mean(errors))
    assert model.get_n_leaves() == model.tuning_.query("chosen")["leaves"].item()


def test_cross_validation_finds_the_true_tree_and_no_tree_in_noise():
    rng = np.random.default_rng(0)
    X, noise = rng.random((600, 4)), rng.normal(size=600)
    signal = 3.0 * (X[:, 0] > 0.5) + 3 * ((X[:, 0] > 0.5) & (X[:, 1] > 0.5))
    assert DecisionTreeRegressor(rule="1se").fit(X, signal + noise).get_n_leaves() == 3
    assert DecisionTreeRegressor(rule="1se").fit(X, noise).rules().startswith("always ")


def test_rules_use_the_tables_names_levels_and_dates():
    X = pd.DataFrame({"size": [1, 2, 3, 4, np.nan, np.nan]})
    assert DecisionTreeRegressor(ccp_alpha=0).fit(X, [0, 0, 10, 4, 0, 0]).rules().splitlines() == [
        "if size <= 2.5 or missing then 0 (4 rows)",
        "if 2.5 < size <= 3.5 then 10 (1 row)",
        "if size > 3.5 then 4 (1 row)",
    ]
    cases = [
        (["a", "b", "c"], ["x in {a, b}", "x is c"]),
        (["a", "b", None], ["x in {a, b}", "x is missing"]),
        ([1, 2, np.nan], ["x is not missing", "x is missing"]),
        ([False, False, True], ["x is false", "x is true"]),
        ([-1, -1, 1], ["x <= 0", "x > 0"]),
        ([0, 20240103, 20240104], ["x <= 20240103.5", "x > 20240103.5"]),
        (pd.to_datetime(["2024-01-01", "2024-03-04", "2024-03-05"]), ["x <= 2024-03-04", "x > 2024-03-04"]),
    ]
    for values, conditions in cases:
        model = DecisionTreeRegressor(ccp_alpha=0).fit(pd.DataFrame({"x": values}), [0, 0, 1])
        assert model.nodes_["condition"].tolist() == ["", *conditions]


def test_each_rule_selects_the_rows_of_its_leaf():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=400), "town": rng.integers(0, 40, 400).astype(str)})
    y = X["a"] + X["town"].astype(int) % 3
    model = DecisionTreeRegressor(ccp_alpha=0.002).fit(X, y)
    leaves, numbers = model.apply(X), X.astype({"town": int})
    for leaf, rule in zip(model.nodes_.query("is_leaf").index, model.rules().splitlines(), strict=True):
        query = rule[3 : rule.index(" then")].translate(str.maketrans("{}", "[]")).replace(" is ", " == ")
        assert_array_equal(numbers.eval(query), leaves == leaf)
        assert model.predict(X[leaves == leaf]) == pytest.approx(y[leaves == leaf].mean())


def test_paths_run_from_the_root_to_the_leaf():
    X, y = mixed_table(classes=3)
    model = DecisionTreeClassifier(ccp_alpha=0.01).fit(X, y, np.arange(len(y)) + 1)
    assert_array_equal(model.decision_path(X).toarray().sum(axis=0), model.nodes_["rows"].sort_index())
    steps = model.explain(X[:5])
    assert_array_equal(steps.groupby("row")["node"].last(), model.apply(X[:5]))
    assert_array_equal(steps.groupby("row")["prediction"].last(), model.predict(X[:5]))
    assert_array_equal(model.nodes_.loc[steps.loc[2, "node"][1:], "parent"], steps.loc[2, "node"][:-1])
    assert model.explain(X[:0]).empty


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (1.7e9 + np.array([0, 10, 20, 30]), [0, 1, 2, 3]),
        ([20240103, 20240104], [0, 1]),
        (range(6), 1e9 + np.array([0, 0, 0, 1, 1, 1])),
        ([1, 2, 3, 4, np.nan, np.nan], [0, 0, 10, 10, 0, 0]),
        (1e-20 * np.arange(3), [0, 1e-200, 2e-200]),
        ([-1.7e308, 1.7e308], [0, 1e200]),
        ([1], [5]),
    ],
)
def test_the_hard_cases_are_fitted_exactly(x, y):
    model = DecisionTreeRegressor(ccp_alpha=0).fit(column(*x), y)
    assert_array_equal(model.predict(column(*x)), y)
    assert len(model.rules().splitlines()) == model.get_n_leaves()


def test_weights_count_towards_a_leafs_size():
    X, y = column(0, 1, 2, 3), [0, 10, 10, 10]
    assert_array_equal(
        DecisionTreeRegressor(ccp_alpha=0, min_samples_leaf=2).fit(X, y, [3, 1, 1, 1]).predict(X), y
    )


def test_a_tree_thousands_of_levels_deep_fits_prunes_saves_and_prints(tmp_path):
    X, y = column(*range(3000)), np.arange(3000) % 2
    tenfold.save(DecisionTreeClassifier(ccp_alpha=0).fit(X, y), tmp_path / "deep")
    model = tenfold.load(tmp_path / "deep")
    assert_array_equal(model.predict(X), y)
    assert model.get_depth() == 2999
    assert len(model.rules().splitlines()) == 3000
    assert "3000" in model.summary()
    assert model.decision_path(X).sum(axis=1).max() == 3000
    assert DecisionTreeClassifier(cv=2).fit(X, y).get_n_leaves() < 100


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("criterion", "variance"),
        ("prune_by", "depth"),
        ("ccp_alpha", -1),
        ("ccp_alpha", "best"),
        ("smoothing", -1),
        ("max_leaf_nodes", 1),
        ("min_impurity_decrease", -0.1),
        ("cv", 1),
        ("rule", "max"),
        ("n_jobs", 0),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(tenfold.InputError, match=name):
        DecisionTreeClassifier(**{name: value}).fit(*mixed_table(classes=2))
