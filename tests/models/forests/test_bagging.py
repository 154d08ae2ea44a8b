"""Bagging, and what bagging and forests learn from their out-of-bag rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import tenfold
from support import mixed_table, ozone, real_table, reference, saheart
from tenfold import (
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tenfold.data.table import Table
from tenfold.models.trees.growing import bootstrap_draws
from tenfold.predictors.trees.ensemble import Ensemble
from tenfold.runtime.parallel import task_rng


def forest_for(classes, *args, **settings):
    return (RandomForestClassifier if classes else RandomForestRegressor)(*args, **settings)


def draws_of(model, n_rows):
    return np.array([bootstrap_draws(seed, n_rows) for seed in model._model.out_of_bag.seeds])


def spam():
    table = real_table("spam.csv")
    return table.drop(columns="spam"), table["spam"]


@pytest.mark.parametrize("member", [LinearRegression(), tenfold.Ridge(0.0)])
def test_bagging_is_the_mean_of_fits_on_bootstrap_samples(member):
    X, y = make_friedman1(200, 5, random_state=0)
    weights = np.linspace(1, 2, 200)
    model = BaggingRegressor(member, 25).fit(X, y, weights)
    draws = draws_of(model, 200)
    assert (draws > 0).mean() == pytest.approx(0.632, abs=0.015)
    each = np.array([LinearRegression().fit(X, y, weights * own).predict(X) for own in draws])
    assert_allclose(model.predict(X), each.mean(axis=0))
    assert_allclose(model.oob_prediction_, np.average(each, axis=0, weights=draws == 0))


def test_the_default_members_are_a_forests_trees_with_every_column():
    X, y = mixed_table()
    expected = RandomForestRegressor(20, max_features=None).fit(X, y).predict(X)
    assert_array_equal(BaggingRegressor(n_estimators=20).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"min_samples_leaf": 9},
        {"estimator": KNeighborsClassifier()},
        {"estimator": DecisionTreeClassifier(ccp_alpha=0.02)},
    ],
)
def test_a_vote_counts_each_members_likeliest_class(classes, settings):
    X, y = mixed_table(classes=classes)
    mean = BaggingClassifier(n_estimators=7, **settings).fit(X, y)
    each = np.array(list(mean._model.members.each(mean._table(X), np.full((7, 15), 255, dtype=np.uint8))))
    assert_allclose(mean.predict_proba(X), each.mean(axis=0), atol=1e-12)
    vote = BaggingClassifier(n_estimators=7, aggregation="vote", **settings).fit(X, y)
    assert_allclose(vote.predict_proba(X), np.eye(classes)[each.argmax(axis=2)].mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("member", [RidgeClassifier(), tenfold.LogisticRidge(0.1)])
def test_members_may_lack_probabilities_or_classes(member):
    X, y = np.array([[0.0], [0.1], [0.2], [5], [9]]), np.array(list("bbbac"))
    model = BaggingClassifier(member, 30).fit(X, y)
    assert (draws_of(model, 5)[:, 3:] == 0).all(axis=1).any()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.predict([[0], [12]]).tolist() == ["b", "c"]


@pytest.mark.parametrize("labels", [[1, 2, 3], ["a", "b", "c"]])
def test_a_members_class_weight_goes_by_the_classes_own_names(labels):
    """The first class has one row, so some members lack it and number the others differently."""
    X, y = np.zeros((41, 1)), np.repeat(labels, [1, 20, 20])
    member = make_pipeline(LogisticRegression(class_weight={labels[1]: 100}))
    assert BaggingClassifier(member, 8).fit(X, y).predict_proba(X[:1])[0, 1] > 0.95
    with pytest.raises(tenfold.InputError, match="no class"):
        BaggingClassifier(LogisticRegression(class_weight={0: 100}), 2).fit(X, y)


def test_weights_reach_a_pipeline_that_has_no_probabilities():
    X, y = np.zeros((40, 1)), np.arange(40) % 2
    for heavy in (0, 1):
        bag = BaggingClassifier(make_pipeline(RidgeClassifier()), 3).fit(X, y, 1 + 99 * (y == heavy))
        assert bag.predict_proba(X[:1])[0, heavy] == 1


def test_a_bag_of_foreign_members_pickles_but_is_not_saved(tmp_path):
    X, y = mixed_table(classes=3)
    model = BaggingClassifier(KNeighborsClassifier(), 3).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    with pytest.raises(tenfold.ModelFileError, match="KNeighborsClassifier"):
        tenfold.save(model, tmp_path / "bag")
    model = BaggingClassifier(tenfold.LogisticRidge(1.0), 3).fit(X, y)
    tenfold.save(model, tmp_path / "bag")
    assert_array_equal(tenfold.load(tmp_path / "bag").predict_proba(X), model.predict_proba(X))
    assert tenfold.load(tmp_path / "bag").importance(X, y).equals(model.importance(X, y))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": "tree"}, "instance of a scikit-learn classifier"),
        ({"estimator": KNeighborsClassifier}, "instance of"),
        ({"estimator": KNeighborsRegressor()}, "classifier"),
        ({"estimator": KNeighborsClassifier(), "max_features": 0.5}, "default trees"),
        ({"aggregation": "median"}, "aggregation"),
        ({"min_samples_leaf": []}, "empty list"),
        ({"max_features": [1, 99]}, "max_features"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(tenfold.InputError, match=message):
        BaggingClassifier(**settings).fit(*mixed_table(classes=2))


def test_on_spam_the_error_falls_from_the_tree_to_bagging_to_the_forest():
    X, y = spam()
    folds = KFold(3, shuffle=True, random_state=0)
    models = (DecisionTreeClassifier(cv=5), BaggingClassifier(n_estimators=50), RandomForestClassifier(200))
    tree, bagging, forest = (np.mean(cross_val_predict(model, X, y, cv=folds) != y) for model in models)
    assert 0.1 > tree > bagging > forest


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_curve_is_the_out_of_bag_error_of_each_smaller_forest(classes):
    X, y = mixed_table(classes=classes)
    weights = np.arange(len(y)) % 3
    curve = forest_for(classes, 20).fit(X, y, weights).oob_curve(X, y)
    for size in (1, 4, 20):
        model = forest_for(classes, size).fit(X, y, weights)
        rows = np.isfinite(model.oob_prediction_).sum() / max(classes, 1)
        assert curve.loc[size].tolist() == pytest.approx([model.oob_error_, rows])


@pytest.mark.parametrize("classes", [0, 3])
def test_tuning_compares_the_out_of_bag_errors_of_the_settings(classes):
    X, y = mixed_table(classes=classes)
    model = forest_for(classes, 40, max_features=[1, None], min_samples_leaf=[1, 8]).fit(X, y)
    for row in model.tuning_.itertuples():
        fixed = forest_for(classes, 40, max_features=row.max_features, min_samples_leaf=row.min_samples_leaf)
        assert row.error == pytest.approx(fixed.fit(X, y).oob_error_)
    best = model.tuning_.loc[model.tuning_["error"].idxmin()]
    assert (model.max_features_, model.min_samples_leaf_) == (best["max_features"], best["min_samples_leaf"])
    assert model.oob_error_ == pytest.approx(best["error"])


def test_small_forests_foretell_the_error_of_the_large_one():
    X, y = make_friedman1(600, noise=1, random_state=0)
    model, small = (
        RandomForestRegressor(1000, max_features=[3]).fit(X, y),
        RandomForestRegressor(100).fit(X, y),
    )
    assert abs(model.tuning_["error"].item() - model.oob_error_) < abs(small.oob_error_ - model.oob_error_)


@pytest.mark.parametrize("classes", [0, 2])
def test_with_groups_tuning_uses_folds_and_is_not_fooled(classes):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(80), 5)
    X, y = rng.normal(size=(80, 3))[groups], rng.integers(0, 2, 80)[groups]
    model = forest_for(classes, 20, min_samples_leaf=[1, 100], **({"calibrate": True} if classes else {}))
    assert model.fit(X, y).tuning_["error"].min() < 0.1
    assert model.fit(X, y, groups=groups).tuning_["error"].min() > (0.6 if classes else 0.2)
    assert model.tuning_.attrs["method"] == "5-fold cross-validation"
    assert model.oob_error_ > 0.2


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_importance_equals_shuffling_and_predicting_again(classes):
    X, y = mixed_table(n=900, classes=classes)
    X["town"], weights = (np.arange(900) % 45).astype(str), np.linspace(1, 3, 900)
    model = forest_for(classes, 4, min_samples_leaf=3).fit(X, y, weights)
    sets = {**{name: [name] for name in X}, "both": ["a", "region"]}
    (results, sample), rises = model._training_rows(X, y), []
    for index, draws in enumerate(draws_of(model, 900)):
        tree, rows = Ensemble.of([model._model.members.tree(index)], classes), np.flatnonzero(draws == 0)
        donors, errors = task_rng(int(results.seeds[index])).permutation(rows), []
        for names in [[], *sets.values()]:
            values = np.where(X.columns.isin(names), sample.table.values[donors], sample.table.values[rows])
            outputs, truth = tree.predict(Table(values, sample.table.schema), 1), sample.y[rows]
            losses = outputs.argmax(axis=1) != truth if classes else (outputs - truth) ** 2
            errors.append(np.average(losses, weights=weights[rows]))
        rises.append(np.subtract(errors[1:], errors[0]))
    expected = np.column_stack([np.mean(rises, axis=0), np.std(rises, axis=0, ddof=1) / 2])
    assert_allclose(model.importance(X, y, columns=sets).loc[list(sets)], expected, atol=1e-12)


def test_importance_in_a_linear_model_is_twice_the_variance_of_each_term():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y = X @ [2, 1, 0]
    found = BaggingRegressor(LinearRegression(), 20).fit(X, y).importance(X, y, columns=[0, "x1", 2])
    assert_allclose(found["importance"], 2 * X.var(axis=0) * [4, 1, 0], rtol=0.05, atol=1e-12)


@pytest.mark.parametrize(("name", "read"), [("ozone", ozone), ("saheart", saheart), ("spam", spam)])
def test_importance_agrees_in_rank_with_rangers(name, read):
    ranger, (X, y) = reference("forests")[name], read()
    found = forest_for(name != "ozone", max_features=ranger["mtry"]).fit(X, y).importance(X, y)
    expected = pd.Series(ranger["importance"]["mean"], ranger["importance"]["feature"])
    assert spearmanr(found["importance"][expected.index], expected).statistic > 0.9
    assert set(found.index[:3]) == set(expected.index[:3])
    assert found["importance"].iloc[0] == pytest.approx(expected.iloc[0], rel=0.15)


def test_a_column_of_random_levels_fools_impurity_but_not_permutation():
    X, y = make_friedman1(1000, 5, noise=1, random_state=0)
    X = pd.DataFrame(X, columns=list("abcde")).assign(
        noise=np.random.default_rng(0).integers(0, 200, 1000).astype(str)
    )
    model = RandomForestRegressor(100).fit(X, y)
    found = model.importance(X, y)["importance"]
    assert abs(found["noise"]) < 0.02 * found.max()
    assert model.feature_importances_[-1] > 0.2
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_a_forest_of_one_tree_has_its_impurity_shares():
    X, y = make_friedman1(300, random_state=0)
    forest = RandomForestRegressor(1, max_features=None, max_depth=3, bootstrap=False, max_bins=None).fit(
        X, y
    )
    tree = DecisionTreeRegressor(ccp_alpha=0, max_depth=3, min_samples_split=6).fit(X, y)
    assert_allclose(forest.feature_importances_, tree.feature_importances_)


def test_importance_takes_lists_as_groups_and_no_mask_as_positions():
    X, y = mixed_table()
    model = RandomForestRegressor(5).fit(X, y)
    named = model.importance(X, y, columns={"a + b": ["a", "b"], "region": "region"})
    pd.testing.assert_frame_equal(model.importance(X, y, columns=[["a", "b"], "region"]), named)
    with pytest.raises(tenfold.InputError, match="no column"):
        model.importance(X, y, columns=[False, False, True, False, False])


def test_too_few_rows_out_of_bag_are_named_and_not_given_as_nan():
    X, y = mixed_table()
    with pytest.raises(tenfold.InputError, match="two or more members"):
        RandomForestRegressor(1).fit(X, y).member_variance(X, y)
    with pytest.raises(tenfold.InputError, match="left out"):
        RandomForestRegressor(2).fit([[1.0]], [1.0]).importance([[1.0]], [1.0])


def test_settings_are_compared_on_the_same_bags_without_a_fixed_seed():
    """Neither setting allows a split, so only the bags could part their errors."""
    forest = RandomForestRegressor(5, min_samples_leaf=[1000, 2000], random_state=np.random.RandomState(0))
    assert forest.fit(*mixed_table()).tuning_["error"].nunique() == 1


def test_out_of_bag_results_refuse_other_rows():
    X, y = mixed_table()
    model = RandomForestRegressor(5).fit(X, y)
    assert model.importance(X.iloc[:, ::-1], y).equals(model.importance(X, y))
    for other in [(X[:50], y[:50]), (X[::-1], y[::-1]), (X, y + 1), (X.assign(a=0.0), y)]:
        with pytest.raises(tenfold.InputError, match="fitted on"):
            model.importance(*other)
    with pytest.raises(tenfold.InputError, match='Did you mean "region"'):
        model.importance(X, y, columns=["regoin"])
    with pytest.raises(tenfold.InputError, match="bootstrap=True"):
        model.set_params(bootstrap=False).fit(X, y).oob_curve(X, y)


def test_bagged_means_have_a_correlation_of_one_half():
    """A bootstrap mean varies by σ²/n around the sample's, which varies as much around the truth."""
    X, rng = np.zeros((100, 1)), np.random.default_rng(0)
    targets = rng.normal(size=(4, 100))
    found = pd.DataFrame(
        [
            BaggingRegressor(DummyRegressor(), 60, random_state=k).fit(X, y).member_variance(X, y)
            for k, y in enumerate(targets)
        ]
    ).mean()
    assert found["correlation"] == pytest.approx(0.5, abs=0.13)
    assert found["reducible"] == pytest.approx(1 / 100 / 60, rel=0.25)


def test_trying_fewer_columns_makes_trees_less_alike():
    X, y = make_friedman1(500, noise=1, random_state=0)
    few, every = (RandomForestRegressor(50, max_features=k).fit(X, y).member_variance(X, y) for k in (1, 10))
    assert 0 < 2 * few["correlation"] < every["correlation"] < 0.4
    variance, rho = every["variance"], every["correlation"]
    assert every["ensemble_variance"] == pytest.approx(variance * (rho + (1 - rho) / 50))


def test_intervals_cover_and_widen_with_the_noise():
    rng = np.random.default_rng(0)
    X = rng.random((8000, 3))
    noisy = X[:, 0] > 0.5
    y = 4 * X[:, 1] + np.where(noisy, 2, 0.5) * rng.normal(size=8000)
    model = RandomForestRegressor(200).fit(X[:2000], y[:2000])
    lower, upper = model.predict_interval(X[2000:], level=0.9).T
    covered, noisy = (lower <= y[2000:]) & (y[2000:] <= upper), noisy[2000:]
    assert covered.mean() == pytest.approx(0.9, abs=0.025)
    assert min(covered[noisy].mean(), covered[~noisy].mean()) > 0.82
    assert (upper - lower)[noisy].mean() > 1.8 * (upper - lower)[~noisy].mean()
    moved = RandomForestRegressor(200).fit(X[:2000], 1e9 + y[:2000]).predict_interval(X[2000:2100], level=0.9)
    assert_allclose(moved - 1e9, np.column_stack([lower, upper])[:100], atol=1e-3)


def test_a_level_beyond_what_the_rows_can_rank_is_still_held():
    covered = []
    for rng in map(np.random.default_rng, range(60)):
        X, y = rng.normal(size=(520, 2)), rng.normal(size=520)
        lower, upper = RandomForestRegressor(50).fit(X[:20], y[:20]).predict_interval(X[20:], level=0.99).T
        covered.append((lower <= y[20:]) & (y[20:] <= upper))
    assert np.mean(covered) > 0.98


def test_intervals_say_what_they_cannot_do():
    X, y = mixed_table(n=20)
    model = RandomForestRegressor(50).fit(X, y)
    with pytest.raises(tenfold.InputError, match="no interval for the mean"):
        model.predict_interval(X, kind="mean")
    with pytest.raises(tenfold.InputError, match="Raise n_estimators"):
        RandomForestRegressor(1).fit(X, y).predict_interval(X)
    assert_array_equal(model.fit(X, np.full(20, 3.0)).predict_interval(X, level=0.5), 3)
