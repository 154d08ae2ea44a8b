"""Standard errors of rows that share a group or follow in time, and categories of many levels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import tenfold
from support import real_table, reference
from tenfold import InputError, LinearRegression, LogisticRegression, RobustRegression, TenfoldWarning
from tenfold.data.sample import to_sample

MODELS = [LinearRegression, LogisticRegression, RobustRegression]


def clustered(seed, n_groups=40, size=8, width=2):
    """Columns and noise that are alike within a group. The columns have no effect."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_groups), size)
    values = rng.normal(size=(n_groups, width + 1))[groups] + rng.normal(size=(len(groups), width + 1))
    return pd.DataFrame(values[:, 1:]).add_prefix("x"), values[:, 0], groups


def firms(count, seed=0):
    """x has no effect on y, but both follow the firm's own level."""
    rng = np.random.default_rng(seed)
    firm = np.repeat(np.arange(count), 5)
    level = rng.normal(size=count)[firm]
    X = pd.DataFrame({"x": level + rng.normal(size=len(firm)), "firm": firm})
    return X, 2 * level + rng.normal(size=len(firm))


def test_cluster_errors_equal_rs():
    table, expected = real_table("ratings.csv"), reference("responses")["clustered"]
    formula = 'beauty * C(gender, "female") + minority + credits'
    found = LinearRegression(formula).fit(table, table["eval"], groups=table["prof"]).coefficients()
    order = np.argsort(found["estimate"].to_numpy())[np.argsort(np.argsort(expected["estimate"]))]
    assert_allclose(found["estimate"].iloc[order], expected["estimate"], rtol=1e-9)
    assert_allclose(found["std_error"].iloc[order], expected["std_error"], rtol=1e-9)
    assert_allclose((found["upper"] - found["estimate"]) / found["std_error"], 1.985802, rtol=1e-6)  # t on 93


def test_weighted_cluster_errors_and_limits_of_the_mean_equal_statsmodels():
    X, y, groups = clustered(0)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    oracle = sm.WLS(y, sm.add_constant(X), weights).fit("pinv", "cluster", {"groups": groups}, use_t=True)
    model = LinearRegression(covariance="cluster").fit(X, y, weights, groups)
    assert_allclose(model.covariance_, oracle.cov_params())
    assert_allclose(model.coefficients()["p_value"], oracle.pvalues)
    assert_allclose(model.anova()["p_value"], oracle.pvalues[1:])
    assert_allclose(
        model.predict_interval(X, kind="mean"), oracle.t_test(sm.add_constant(X).to_numpy()).conf_int()
    )
    smaller = LinearRegression("x0").fit(X, y, weights, groups)
    assert model.compare(smaller)["p_value"] == pytest.approx(oracle.pvalues["x1"])


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_cluster_errors_equal_the_sandwich_of_statsmodels_scores(classes):
    X, y, groups = clustered(0)
    y = pd.qcut(y, classes, labels=False)
    oracle = sm.MNLogit(y, sm.add_constant(X.to_numpy())).fit(disp=0, tol=1e-12)
    totals = pd.DataFrame(oracle.model.score_obs(oracle.params.ravel("F"))).groupby(groups).sum().to_numpy()
    bread = oracle.normalized_cov_params
    model = LogisticRegression().fit(X, y, groups=groups)
    assert_allclose(model.covariance_, bread @ totals.T @ totals @ bread * 40 / 39 * 319 / 317, rtol=1e-6)
    pd.testing.assert_frame_equal(model.anova(X, y), model.anova())
    assert np.isnan(model.statistics()["lr_p_value"])


@pytest.mark.parametrize("model", MODELS)
def test_intervals_cover_with_groups_and_not_without(model):
    covered = []
    for seed in range(150):
        X, y, groups = clustered(seed)
        y = y > 0 if model is LogisticRegression else y
        covered.append([model().fit(X, y, groups=g).coefficients()["p_value"] > 0.05 for g in (groups, None)])
    with_groups, without = np.mean(covered, axis=(0, 2))
    assert 0.92 < with_groups < 0.98
    assert without < 0.85


def test_a_test_of_many_terms_allows_for_a_rough_covariance_or_is_withheld():
    tables = (clustered(seed, 40, 8, 8) for seed in range(300))
    found = pd.DataFrame([LinearRegression().fit(X, y, groups=g).statistics() for X, y, g in tables])
    assert (found["f_p_value"] < 0.05).mean() < 0.7 * (stats.f.sf(found["f"], 8, 39) < 0.05).mean()
    X, y, groups = clustered(0, 20, 8, 8)
    assert np.isnan(LinearRegression().fit(X, y, groups=groups).statistics()["f_p_value"])


def test_groups_of_one_row_give_hc1_and_copies_add_no_certainty():
    X, y, _ = clustered(0)
    rows = np.arange(len(y))
    alone = LinearRegression().fit(X, y, groups=rows).covariance_
    assert_allclose(alone, LinearRegression(covariance="HC1").fit(X, y).covariance_)
    twice = np.tile(rows, 2)
    assert_allclose(
        LinearRegression().fit(X.iloc[twice], y[twice], groups=twice).covariance_, alone, rtol=0.01
    )


@pytest.mark.parametrize("model", [LinearRegression, RobustRegression])
def test_a_term_that_one_group_decides_has_no_standard_error(model, tmp_path):
    X, y = firms(30)
    tenfold.save(model(formula="x + C(firm)").fit(X, y, groups=X["firm"]), tmp_path / "model")
    fit = tenfold.load(tmp_path / "model")
    assert fit.coefficients()["std_error"].dropna().index.tolist() == ["x"]
    assert np.isfinite(fit.predict_interval(X)).all()
    assert "30 groups" in str(fit.summary())


def test_separated_rows_do_not_shrink_a_sandwich():
    X, y, groups = clustered(0)
    X["treated"] = np.arange(len(y)) % 8 == 0
    with pytest.warns(TenfoldWarning, match="separated"):
        fits = [LogisticRegression().fit(X, (y > 0) | X["treated"], groups=g) for g in (groups, None)]
    assert (fits[0].coefficients()["std_error"] >= 0.9999 * fits[1].coefficients()["std_error"]).all()


@pytest.mark.parametrize("model", MODELS)
def test_rows_in_time_or_of_one_group_give_no_tests(model):
    X, y, groups = clustered(0)
    y = y > 0 if model is LogisticRegression else y
    for given in (None, groups):
        sample = to_sample(X, y, groups=given, classify=model is LogisticRegression)
        fit = model()._fit_sample(replace(sample, times=np.arange(len(y), dtype=float)))
        assert list(fit.coefficients()) == ["estimate"]
    with pytest.warns(TenfoldWarning, match="one group"):
        assert list(model().fit(X, y, groups=0 * groups).coefficients()) == ["estimate"]
    with pytest.raises(InputError, match="needs two groups"):
        model(covariance="cluster").fit(X, y)


@pytest.mark.parametrize("model", [LinearRegression, RobustRegression])
def test_every_level_adjusts_unless_max_levels_is_given(model):
    X, y = firms(200)
    assert abs(model(formula="x + C(firm)").fit(X, y).coef_[0]) < 0.1
    assert abs(model().fit(X.astype({"firm": str}), y).coef_[0]) < 0.1
    with pytest.warns(TenfoldWarning, match="pooled"):
        assert model(formula="x + C(firm)", max_levels=100).fit(X, y).coef_[0] > 0.5


@pytest.mark.parametrize("model", MODELS)
def test_too_many_levels_are_refused(model):
    X, y = firms(3001)
    with pytest.raises(InputError, match=r'3,001 levels in "firm".* 3,000 at most'):
        model(formula="x + C(firm)").fit(X, y > 0)
