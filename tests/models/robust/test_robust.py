import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenfold
from support import prostate, real_table, reference
from tenfold import InputError, RobustRegression, TenfoldWarning

LOSSES = ["huber", "absolute", "quantile", "epsilon"]


def table(name):
    if name == "prostate":
        return prostate()[:2]
    frame = real_table("stackloss.csv")
    return frame[["Air.Flow", "Water.Temp", "Acid.Conc."]], frame["stack.loss"]


def line(n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n)})
    return X, 1 + 2 * X["x"].to_numpy() + rng.normal(size=n)


@pytest.mark.parametrize("name", ["stackloss", "prostate"])
def test_quantile_fits_match_quantreg(name):
    for case in reference("robust")[name]["quantile"]:
        model = RobustRegression("quantile", quantile=case["tau"]).fit(*table(name))
        assert model.statistics()["objective"] == pytest.approx(case["objective"], rel=1e-10)
        assert_allclose(model.coefficients()["estimate"], case["coef"], rtol=1e-8, atol=1e-9)
    median = reference("robust")[name]["quantile"][0]
    objective = RobustRegression("absolute").fit(*table(name)).statistics()["objective"]
    assert objective == pytest.approx(median["sum_abs_residuals"], rel=1e-10)


@pytest.mark.parametrize("name", ["stackloss", "prostate"])
def test_huber_matches_rlm(name):
    expected, model = reference("robust")[name]["huber"], RobustRegression().fit(*table(name))
    assert_allclose(model.coefficients()["estimate"], expected["coef"], rtol=1e-8)
    assert_allclose(model.coefficients()["std_error"], expected["se"], rtol=1e-8)
    assert_allclose(model.diagnostics(*table(name))["weight"], expected["weights"], rtol=1e-8)
    assert model.scale_ == pytest.approx(expected["scale"], rel=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
def test_wild_targets_barely_move_the_fit(loss):
    X, y = line()
    y[:10] = 1e12
    model = RobustRegression(loss).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], [1, 2], atol=0.25)


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_the_share_of_rows_below_the_fit_is_the_quantile(quantile):
    X, y = line()
    residuals = y - RobustRegression("quantile", quantile=quantile).fit(X, y).predict(X)
    assert np.mean(residuals < -1e-9) <= quantile <= np.mean(residuals <= 1e-9)


def test_huber_with_a_distant_threshold_is_least_squares_with_its_standard_errors():
    X, y = line()
    weights = np.linspace(1, 5, len(y))
    design = np.column_stack([np.ones(len(y)), X])
    inverse = np.linalg.inv(design.T * weights @ design)
    estimate = inverse @ (design.T @ (weights * y))
    variance = weights @ (y - design @ estimate) ** 2 / (len(y) - 2)
    frame = RobustRegression(threshold=100).fit(X, y, weights).coefficients()
    assert_allclose(frame["estimate"], estimate, rtol=1e-9)
    assert_allclose(frame["std_error"], np.sqrt(variance * np.diag(inverse)), rtol=1e-9)


def test_the_bootstrap_agrees_with_the_medians_asymptotic_error_and_survives_saving(tmp_path):
    X, y = line(400)
    model = RobustRegression("absolute", n_bootstrap=80, n_jobs=1).fit(X, y)
    frame = model.coefficients()
    assert_allclose(frame["std_error"], np.sqrt(np.pi / 2 / 400), rtol=0.35)
    assert ((frame["lower"] < [1, 2]) & (frame["upper"] > [1, 2])).all()
    at_zero = model.predict_interval(pd.DataFrame({"x": [0.0]}), kind="mean")[0]
    assert_allclose(at_zero, frame.loc["(intercept)", ["lower", "upper"]].to_numpy(float))
    tenfold.save(model, tmp_path / "model.tenfold")
    assert_array_equal(tenfold.load(tmp_path / "model.tenfold").coefficients(), frame)
    assert_allclose(model.set_params(n_jobs=2).fit(X, y).coefficients(), frame, rtol=1e-10)


def test_the_bootstrap_keeps_groups_whole():
    X, y = line(40)
    rows, model = np.repeat(np.arange(40), 10), RobustRegression(n_bootstrap=20)
    once = model.fit(X, y).coefficients()
    assert_allclose(model.fit(X.iloc[rows], y[rows], groups=rows).coefficients(), once, rtol=1e-6)


def test_a_new_rows_interval_follows_skewed_noise():
    X, y = line(6000)
    y += np.random.default_rng(1).lognormal(1, 1, len(y))
    lower, upper = RobustRegression().fit(X[:2000], y[:2000]).predict_interval(X[2000:], level=0.8).T
    assert_allclose([np.mean(y[2000:] < lower), np.mean(y[2000:] > upper)], 0.1, atol=0.02)


def test_an_aliased_term_is_named_and_has_no_standard_error():
    X, y = line()
    with pytest.warns(TenfoldWarning, match='"twice"'):
        frame = RobustRegression().fit(X.assign(twice=2 * X["x"]), y).coefficients()
    assert frame.loc["twice"].isna().all()
    assert_allclose(frame[:2], RobustRegression().fit(X, y).coefficients(), rtol=1e-7)


def test_a_target_that_is_mostly_0_gives_scale_0_and_says_so():
    X, y = line()
    with pytest.warns(TenfoldWarning, match="scale is 0"):
        model = RobustRegression().fit(X, y * (np.arange(len(y)) < 30))
    assert_allclose(model.predict(X), 0, atol=1e-10)


def test_no_intercept_and_a_formula():
    x = np.arange(1.0, 8)
    model = RobustRegression("absolute", formula="sqrt(x)", fit_intercept=False)
    model.fit(pd.DataFrame({"x": x}), 3 * np.sqrt(x) + 50 * (x == 4))
    assert (model.intercept_, model.coef_[0]) == (0, pytest.approx(3))


def test_a_setting_of_another_loss_is_not_ignored_silently():
    with pytest.warns(TenfoldWarning, match='quantile belongs to loss="quantile"'):
        RobustRegression(quantile=0.9).fit(*line())


@pytest.mark.parametrize(
    ("name", "value"),
    [("loss", "l1"), ("quantile", 1), ("epsilon", -1), ("threshold", 0), ("n_bootstrap", 3)],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=name):
        RobustRegression(**{name: value}).fit(*line())


def test_a_level_beyond_the_residuals_reach_is_said():
    X, y = line(19)
    model = RobustRegression().fit(X, y)
    widest = model.predict_interval(X, level=0.9)
    with pytest.warns(TenfoldWarning, match="19 rows support a level of about 0.9 at most"):
        assert_allclose(model.predict_interval(X, level=0.99), widest)


def test_a_saturated_fit_says_why_it_has_no_limits():
    X, y = line(2)
    with pytest.warns(TenfoldWarning, match="as many terms as rows"):
        model = RobustRegression(n_bootstrap=20).fit(X, y)
    with pytest.warns(TenfoldWarning, match="limits are NaN"):
        assert np.isnan(model.predict_interval(X)).all()
    assert "set n_bootstrap" not in str(model.summary())
