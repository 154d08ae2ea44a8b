"""A row far out on its own class's side has no say, and neither has the scale of the weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from tenfold import (
    AdditiveLogistic,
    BayesianLogistic,
    LogisticLasso,
    LogisticRegression,
    LogisticRidge,
    TenfoldWarning,
)


def table(classes=2):
    """Higher x and z favour later classes. The first row is of the last class, and the second of the first."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["x", "z"])
    scores = np.outer(0.8 * X["x"] + 0.5 * X["z"], np.arange(classes))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:2] = classes - 1, 0
    return X, y


@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRidge(), LogisticLasso(0.01)], ids=repr)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("far", [1e5, 1e12, 1e200])
def test_rows_far_out_on_their_own_side_have_no_say(model, classes, far):
    X, y = table(classes)
    expected = model.fit(X[2:], y[2:]).coefficients()
    X.loc[0, ["x", "z"]], X.loc[1, "x"] = far, -far
    assert_allclose(model.fit(X, y).coefficients(), expected, rtol=1e-7)
    assert model.predict(X[:2]).tolist() == y[:2].tolist()


@pytest.mark.parametrize("model", [BayesianLogistic, AdditiveLogistic])
def test_other_logistic_models_give_a_wild_row_no_say(model):
    X, y = table()
    expected = model().fit(X[1:], y[1:]).predict_proba(X[1:])
    X.loc[0, "x"] = 1e12
    assert_allclose(model().fit(X, y).predict_proba(X[1:]), expected, rtol=1e-7)


def test_a_wild_row_still_counts_in_statistics_and_tests():
    X, y = table()
    X.loc[0, "x"] = 1e3  # as certain, but near enough for the plain fit
    near = LogisticRegression().fit(X, y)
    X.loc[0, "x"] = 1e12
    far = LogisticRegression().fit(X, y)
    assert_allclose(far.statistics().drop("iterations"), near.statistics().drop("iterations"), rtol=1e-6)
    smaller = LogisticRegression("x").fit(X, y)
    assert far.anova(X, y).loc["z", "statistic"] == pytest.approx(far.compare(smaller)["statistic"])
    assert far.diagnostics(X, y)["cooks_distance"][0] == 0


@pytest.mark.parametrize("far", [1e6, 1e9, 1e12])
def test_a_wild_row_on_the_wrong_side_is_named_and_is_not_taken_for_separation(far):
    X, y = table()
    without_x = LogisticRegression("z").fit(X.drop(1), np.delete(y, 1))
    X.loc[1, "x"] = far
    with pytest.warns(TenfoldWarning, match='bent by 1 row far out in "x"'):
        model = LogisticRegression().fit(X, y)
    assert model.penalty_ is None
    assert_allclose(model.coef_[0], [0, without_x.coef_[0, 0]], atol=1e-4)


def test_a_wild_value_that_the_formula_tames_is_fitted():
    X, y = table()
    X.loc[1, "x"] = 25.0
    logged = LogisticRegression("log(x)").fit(np.exp(X), y)
    assert_allclose(logged.coef_, LogisticRegression("x").fit(X, y).coef_)


@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRidge(1.0)], ids=repr)
def test_a_wild_row_in_a_dask_frame_has_no_say(model):
    dd = pytest.importorskip("dask.dataframe")
    X, y = table()
    expected = model.fit(X[1:], y[1:]).coefficients()
    X.loc[0, "x"] = 1e12
    frame = dd.from_pandas(X.assign(y=y), npartitions=3)
    assert_allclose(model.fit(frame[["x", "z"]], frame["y"]).coefficients(), expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The classes are")
@pytest.mark.parametrize(("classes", "n_rows", "width"), [(2, 60, 2), (3, 60, 2), (2, 10, 15)])
def test_the_scale_of_fractional_weights_does_not_set_a_penalty(classes, n_rows, width):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(n_rows, width)), rng.uniform(0.5, 1.5, n_rows)
    y = pd.qcut(X[:, 0], classes, labels=False)
    equal = LogisticRegression().fit(X, y, np.full(n_rows, 1 / n_rows))
    assert_allclose(equal.coefficients(), LogisticRegression().fit(X, y).coefficients(), rtol=1e-6)
    small, large = (LogisticRegression().fit(X, y, weights * scale) for scale in (1e-3, 1e3))
    assert_allclose(small.coefficients(), large.coefficients(), rtol=1e-6)
    if small.penalty_ == "firth":
        assert_allclose(
            small.anova(X, y, weights * 1e-3)["p_value"], large.anova(X, y, weights * 1e3)["p_value"]
        )


def test_a_wide_separable_table_does_not_tune_ridge_to_certainty():
    losses = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = rng.integers(0, 2, 1040)
        X = rng.normal(size=(1040, 100)) + (rng.normal(size=1040) + 4 * y)[:, None]
        model = LogisticRidge().fit(X[:40], y[:40])
        assert model.statistics()["deviance"] >= 0.2
        losses.append(log_loss(y[40:], model.predict_proba(X[40:])))
    assert np.mean(losses) < 0.12  # the best possible is 0.06
