from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from support import prostate, reference
from tenfold import InputError, LinearRegression, SubsetRegression, TenfoldWarning
from tenfold.solvers.subsets import branch_and_bound

METHODS = ["best", "forward", "backward"]


def tangled(seed, n=50):
    """Correlated numbers, on which greedy searches go wrong, and two categories."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)) @ rng.normal(size=(3, 6)) + 0.3 * rng.normal(size=(n, 6)))
    y = X.to_numpy() @ rng.normal(size=6) + rng.normal(size=n)
    X = X.add_prefix("x").assign(kind=rng.choice(list("abcd"), n), side=rng.choice(list("lmr"), n))
    return X, y + (X["kind"] == "b").to_numpy(), rng.uniform(0.5, 2, n)


def rss(X, y, weights, names):
    parts = [pd.get_dummies(X[name]) if name in ("kind", "side") else X[name] for name in names]
    design = np.column_stack([np.ones(len(y)), *parts]) * np.sqrt(weights)[:, None]
    target = y * np.sqrt(weights)
    return np.sum((target - design @ np.linalg.lstsq(design, target, rcond=1e-10)[0]) ** 2)


@pytest.mark.parametrize("method", METHODS)
def test_each_size_matches_leaps(method):
    X, y, X_test, y_test = prostate()
    model = SubsetRegression(method, criterion="bic").fit(X, y)
    for case in reference("subsets")["exhaustive" if method == "best" else method]:
        row, names = model.subsets_.loc[case["size"]], ["rss", "r2", "adj_r2", "cp", "aic", "bic"]
        assert row["features"] == case["features"]
        assert_allclose(row[names].to_numpy(float), [case[name] for name in names], rtol=1e-10)
        assert_allclose(
            model.path_.loc[case["size"], ["(intercept)", *case["features"]]], case["coef"], rtol=1e-9
        )
        fixed = SubsetRegression(method, size=case["size"]).fit(X, y)
        assert np.mean((y_test - fixed.predict(X_test)) ** 2) == pytest.approx(case["test_mse"], rel=1e-10)


def test_the_best_subset_column_of_the_books_table_3_3():
    X, y, X_test, y_test = prostate()
    both, printed = pd.concat([X, X_test]), reference("published")["table_3_3"]["best_subset"]
    model = SubsetRegression(size=2).fit((X - both.mean()) / both.std(), y)
    errors = (y_test - model.predict((X_test - both.mean()) / both.std())) ** 2
    assert model.selected_ == ["lcavol", "lweight"]
    assert np.round([model.intercept_, *model.coef_[:2]], 3).tolist() == printed["coef"]["printed"]
    assert np.round([errors.mean(), errors.sem()], 3).tolist() == printed["test_error_and_se"]["printed"]


@pytest.mark.parametrize("seed", range(4))
def test_branch_and_bound_equals_trying_every_subset(seed):
    X, y, weights = tangled(seed)
    if seed % 2:
        X["x5"] = X["x0"] - X["x1"]
    found = SubsetRegression(criterion="bic").fit(X, y, weights).subsets_
    for size, row in found.iterrows():
        least = min(rss(X, y, weights, names) for names in combinations(X, size))
        assert (row["rss"], rss(X, y, weights, row["features"])) == pytest.approx((least, least), rel=1e-9)


@pytest.mark.parametrize(("shared", "signal"), [(1, 0), (0, 1), (1, 1)])
def test_branch_and_bound_is_exact_when_all_columns_matter_equally(shared, signal):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 13)) + shared * rng.normal(size=(40, 1))
    y = signal * X.sum(axis=1) + rng.normal(size=40)
    found = SubsetRegression(fit_intercept=False, criterion="bic").fit(X, y).subsets_["rss"]
    for size in range(1, 13):
        bases = np.linalg.qr(X.T[np.array(list(combinations(range(13), size)))].transpose(0, 2, 1))[0]
        assert found[size] == pytest.approx(y @ y - np.square(y @ bases).sum(axis=1).max(), rel=1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["forward", "backward"])
def test_each_greedy_step_is_the_best_single_step(method, seed):
    X, y, weights = tangled(seed)
    if seed == 2:
        X["x5"] = X["x0"] - X["x1"]
    found = SubsetRegression(method, criterion="bic").fit(X, y, weights).subsets_
    for size in range(1, 8):
        before = set(found["features"][size + (1 if method == "backward" else -1)])
        steps = [before ^ {name} for name in X if len(before ^ {name}) == size]
        assert found["rss"][size] == pytest.approx(
            min(rss(X, y, weights, names) for names in steps), rel=1e-9
        )


@pytest.mark.parametrize("criterion", ["cp", "aic", "bic"])
def test_a_criterion_takes_its_least_value_and_counts_a_categorys_terms(criterion):
    model = SubsetRegression(criterion=criterion).fit(*tangled(0)[:2])
    assert model.size_ == model.subsets_[criterion].idxmin()
    assert model.subsets_["df"].iloc[-1] == 1 + 6 + 3 + 2
    assert list(model.coefficients()) == ["estimate"]


def test_selection_inside_the_folds_finds_no_skill_in_500_noise_columns():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 500)), rng.normal(size=50)
    model = SubsetRegression("forward", size=[0, 5]).fit(X, y)
    baseline, five = model.tuning_["error"]
    assert model.subsets_["r2"][5] > 0.5
    assert five > baseline
    assert model.size_ == 0


@pytest.mark.parametrize("method", METHODS)
def test_an_exact_fit_gets_no_further_columns(method):
    X = tangled(0)[0]
    assert SubsetRegression(method).fit(X, X["x2"] * 3).selected_ == ["x2"]


def test_a_formulas_parts_are_the_candidates():
    X = tangled(0)[0]
    model = SubsetRegression(size=1, formula="x0 + poly(x1, 2) + kind").fit(X, X["x1"] ** 2)
    assert model.selected_ == ["poly(x1, 2)"]
    assert "poly(x1, 2)" in model.summary()


def test_stopping_at_max_size_is_said():
    with pytest.warns(TenfoldWarning, match="larger max_size"):
        SubsetRegression(max_size=1).fit(*tangled(0))


def test_a_search_that_cannot_end_is_refused(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(branch_and_bound, "MOST_NODES", 4000)
    with pytest.raises(InputError, match="did not end"):
        SubsetRegression().fit(rng.normal(size=(20, 40)), rng.normal(size=20))


@pytest.mark.parametrize(
    ("settings", "shape", "words"),
    [
        ({}, (100, 41), "limit of 40 columns"),
        ({"method": "backward"}, (10, 12), "more rows"),
        ({"method": "forward", "criterion": "cp"}, (10, 12), "Cp needs"),
        ({"size": 4}, (10, 3), "only 3 columns"),
        ({"size": 1.5}, (10, 3), "whole number"),
        ({"method": "all"}, (10, 3), "method must be"),
    ],
)
def test_what_cannot_be_done_is_refused(settings, shape, words):
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match=words):
        SubsetRegression(**settings).fit(rng.normal(size=shape), rng.normal(size=shape[0]))


@pytest.mark.parametrize("settings", [{"size": [5], "cv": 5}, {"size": 5}, {"criterion": "aic"}])
def test_intervals_cover_though_the_search_has_fitted_noise(settings):
    rng, covered = np.random.default_rng(0), []
    for _ in range(25):
        X = rng.normal(size=(450, 20))
        y = 2 * X[:, 0] + rng.normal(size=450)
        model = SubsetRegression("forward", n_jobs=1, **settings).fit(X[:50], y[:50])
        lower, upper = model.predict_interval(X[50:], level=0.9).T
        covered.append(np.mean((lower < y[50:]) & (y[50:] < upper)))
    assert 0.87 < np.mean(covered) < 0.96


@pytest.mark.parametrize("size", [1, [1]])
def test_with_nothing_to_select_the_interval_is_about_that_of_least_squares(size):
    X, y, weights = tangled(0, n=400)
    model, plain = SubsetRegression("forward", size=size), LinearRegression()
    own, other = (each.fit(X[["x0"]], y, 9 * weights).predict_interval(X) for each in (model, plain))
    assert_allclose(np.diff(own), np.diff(other).mean(), rtol=0.02)


def test_an_interval_that_cannot_be_honest_is_refused():
    X = np.random.default_rng(0).normal(size=(10, 20))
    model = SubsetRegression("forward", size=2).fit(X[:, 1:], X[:, 0])
    with pytest.raises(InputError, match=r"size=\[2\]"):
        model.predict_interval(X[:, 1:])
    assert np.isfinite(model.set_params(size=[2]).fit(X[:, 1:], X[:, 0]).predict_interval(X[:, 1:])).all()
    with pytest.raises(InputError, match="no valid interval"):
        model.predict_interval(X[:, 1:], kind="mean")


def test_without_an_intercept_any_category_can_stand_in_for_it():
    X = tangled(0)[0][["kind", "side"]]
    y = X["side"].map({"l": 1.0, "m": 2.0, "r": 4.0})
    assert_allclose(SubsetRegression("forward", size=1, fit_intercept=False).fit(X, y).predict(X), y)


def test_folds_that_a_criterion_does_not_use_are_said():
    with pytest.warns(TenfoldWarning, match="cv belongs to"):
        SubsetRegression("forward", criterion="bic", cv=5).fit(*tangled(0)[:2])
