import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import tenfold
from support import mixed_table, real_table
from tenfold import InputError, LogisticRidge, Perceptron, TenfoldWarning

learners = pytest.mark.parametrize(
    "learner", [Perceptron(), LogisticRidge(1.0)], ids=["perceptron", "logistic"]
)


def streamed(model, X, y, passes, batch=200, weights=None):
    rng = np.random.default_rng(0)
    for _ in range(passes):
        for rows in np.array_split(rng.permutation(len(y)), len(y) // batch):
            model.partial_fit(X[rows], y[rows], np.unique(y), None if weights is None else weights[rows])
    return model


def objective(model, X, y, weights=1.0):
    chances = model.predict_proba(X)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    slopes = model.coef_ * (X.std(axis=0) if model.standardize else 1)
    return -np.sum(weights * np.log(chances)) + model.alpha_ * np.sum(slopes**2) / 2


def noisy(n, n_classes):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, 4))
    y = np.argmax(X @ rng.normal(size=(4, n_classes)) + rng.gumbel(size=(n, n_classes)), axis=1)
    return X * [1e-3, 1, 1, 1e4] + [0, 0, 3, 1e5], y


def test_descent_comes_within_a_hundredth_of_newtons_objective_on_spam():
    table = real_table("spam.csv")
    X, y = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy()
    least = LogisticRidge(1.0).fit(X, y).statistics()["objective"]
    assert (
        least <= objective(streamed(LogisticRidge(1.0, stream_size=len(y)), X, y, 20), X, y) <= 1.01 * least
    )


@pytest.mark.parametrize(
    "settings", [{}, {"standardize": False}, {"alpha": 1e4}, {"fit_intercept": False, "alpha": 100.0}]
)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_one_pass_over_a_long_stream_approaches_the_fit_of_all_its_rows(n_classes, settings):
    X, y = noisy(20_000, n_classes)
    if not settings.get("fit_intercept", True):
        X -= X.mean(axis=0)  # uncentred, two columns would be nearly parallel, which takes many passes
    model = LogisticRidge(**{"alpha": 3.0, **settings})
    least = clone(model).fit(X, y).statistics()["objective"]
    assert least <= objective(streamed(model, X, y, 1, batch=1000), X, y) <= 1.01 * least


def test_weights_count_in_the_loss():
    X, y = noisy(10_000, 2)
    weights = np.where(y == 1, 5.0, 1.0)
    model = streamed(LogisticRidge(1.0), X, y, 1, batch=1000, weights=weights)
    assert_allclose(model.predict_proba(X), LogisticRidge(1.0).fit(X, y, weights).predict_proba(X), atol=0.05)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_stream_goes_on_from_fit_with_its_alpha(n_classes):
    X, y = noisy(1020, n_classes)
    model = LogisticRidge().fit(X[:1000], y[:1000])
    alpha, before = model.alpha_, model.predict_proba(X)
    change = np.abs(model.partial_fit(X[1000:], y[1000:]).predict_proba(X) - before).max()
    assert 0 < change < 0.03
    assert model.alpha_ == alpha


def test_a_stream_says_that_it_cannot_tune():
    with pytest.warns(TenfoldWarning, match="cannot tune alpha"):
        assert LogisticRidge().partial_fit(*noisy(50, 2)).alpha_ == 1
    with pytest.raises(InputError, match="cannot search"):
        LogisticRidge([1, 2]).partial_fit(*noisy(50, 2))


@learners
def test_saving_in_mid_stream_changes_nothing(learner, tmp_path):
    X, y = mixed_table(classes=3)
    model = clone(learner).partial_fit(X[:60], y[:60])
    tenfold.save(model, tmp_path / "model.tenfold")
    copy = tenfold.load(tmp_path / "model.tenfold").partial_fit(X[60:].iloc[:, ::-1], y[60:])
    assert_array_equal(copy.decision_function(X), model.partial_fit(X[60:], y[60:]).decision_function(X))
    assert "120 rows" in copy.summary()


@learners
@pytest.mark.parametrize("formula", [None, "shop"])
def test_a_declared_level_is_learnt_though_the_first_batch_lacks_it(learner, formula):
    X = pd.DataFrame({"shop": pd.Categorical(["a"] + ["a", "b", "c"] * 200), "other": 1.0})
    y = (X["shop"] == "b").to_numpy()
    model = clone(learner).set_params(formula=formula).partial_fit(X[:1], y[:1], classes=[False, True])
    assert_array_equal(model.partial_fit(X[1:], y[1:]).predict(X), y)


@learners
def test_new_levels_are_named_but_kept_only_once(learner):
    model = clone(learner).partial_fit(pd.DataFrame({"shop": ["a", "b"]}), [0, 1])
    for level in "xyz":
        with pytest.warns(TenfoldWarning, match=f'"{level}" in "shop"'):
            model.partial_fit(pd.DataFrame({"shop": [level]}), [1])
    assert model.findings_["kind"].tolist() == ["unseen_levels"]


@learners
def test_a_later_batch_with_no_usable_rows_is_skipped(learner):
    X, y = noisy(40, 2)
    with pytest.raises(InputError, match="0 sample"):
        clone(learner).partial_fit(X[:0], y[:0], classes=[0, 1])
    model = clone(learner).set_params(missing="drop").partial_fit(X, y)
    before = model.decision_function(X)
    for arguments, words in [
        ((X[:0], y[:0]), "no rows"),
        ((X, y, None, np.zeros(40)), "every weight is zero"),
        ((X * np.nan, y), "has a gap"),
    ]:
        with pytest.warns(TenfoldWarning, match=f"skipped.*{words}"):
            assert model.partial_fit(*arguments) is model
    for arguments, words in [((X[:0], y), "0 sample"), ((X, y, None, -np.ones(40)), "negative")]:
        with pytest.raises(InputError, match=words):
            model.partial_fit(*arguments)
    assert_array_equal(model.decision_function(X), before)
    assert set(model.findings_["kind"]) == {"batch_skipped"}
    assert "40 rows" in model.summary()


@learners
def test_a_refused_batch_changes_nothing(learner):
    X, y = noisy(40, 2)
    with pytest.raises(InputError, match="classes="):
        clone(learner).partial_fit(X[:1], y[:1])
    model = clone(learner).partial_fit(X, y)
    before = model.decision_function(X)
    for arguments, words in [
        ((X, y + 1), 'y has "2"'),
        ((X, y, [0, 1, 2]), "classes is"),
        ((X[:, :2], y), "features"),
    ]:
        with pytest.raises(InputError, match=words):
            model.partial_fit(*arguments)
    assert_array_equal(model.decision_function(X), before)


@learners
@pytest.mark.parametrize("formula", ["spline(x, 4)", "poly(x, 2)", "rbf(x, 3)", 'x + C(g, "b")'])
def test_a_later_batch_need_not_support_the_formula_on_its_own(learner, formula):
    X, y = pd.DataFrame({"x": np.arange(20.0), "g": list("ab") * 10}), np.arange(20) >= 10
    model = clone(learner).set_params(formula=formula).partial_fit(X, y)
    before, wrong = model.decision_function(X[:1])[0], ~model.predict(X[:1])
    after = model.partial_fit(X[:1], wrong).decision_function(X[:1])[0]
    assert np.sign(after - before) == (1 if wrong[0] else -1)
