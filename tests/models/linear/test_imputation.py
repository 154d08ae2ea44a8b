"""missing="impute": Rubin's rules, the bias that it removes, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tenfold
from tenfold.estimator.base import record_of
from tenfold.models.linear.pooling import pool_least_squares

IMPUTE = {"missing": "impute", "n_imputations": 3}


def rows(n=120, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "dose": rng.normal(size=n),
            "size": rng.lognormal(0, 0.5, n),
            "kind": pd.Categorical(rng.choice(["a", "b", "c"], n), ordered=True),
            "flag": pd.array(rng.random(n) < 0.5, dtype="boolean"),
            "day": pd.Timestamp("2024-01-01", tz="Europe/Paris")
            + pd.to_timedelta(rng.integers(300, size=n), "D"),
        }
    )
    y = (X["dose"] + np.log(X["size"]) + (X["kind"] == "b") + rng.normal(size=n)).to_numpy()
    gaps = rng.random(X.shape) < [0, 0.15, 0.15, 0.1, 0.1]
    return X, X.mask(gaps), y


@pytest.mark.parametrize("covariance", ["classical", "HC3"])
def test_pooling_follows_rubins_rules(covariance):
    X, _, y = rows()
    m, noises = 5, np.random.default_rng(1).normal(size=(5, len(X))) / 3
    tables = [X[["dose", "size"]].assign(size=X["size"] + noise) for noise in noises]
    fits = [tenfold.LinearRegression(covariance=covariance).fit(table, y) for table in tables]
    model = tenfold.LinearRegression(covariance=covariance, **IMPUTE)
    model._pool = lambda _: pool_least_squares([record_of(fit) for fit in fits])
    model.fit(tables[0].mask(np.eye(len(X), 2, dtype=bool)), y)

    estimates = np.array([fit.coefficients()["estimate"] for fit in fits])
    within = np.mean([fit.covariance_ for fit in fits], axis=0)
    between = (1 + 1 / m) * np.cov(estimates.T)
    share, complete = np.diag(between) / np.diag(within + between), len(X) - 3
    df = 1 / (share**2 / (m - 1) + (complete + 3) / ((complete + 1) * complete * (1 - share)))
    table, mean = model.coefficients(), estimates.mean(axis=0)
    np.testing.assert_allclose(model.covariance_, within + between)
    np.testing.assert_allclose(table["df"], df)
    np.testing.assert_allclose(
        table["upper"], mean + stats.t.ppf(0.975, df) * np.sqrt(np.diag(within + between))
    )
    np.testing.assert_allclose(model.anova()["p_value"], table["p_value"][1:])
    inverse = np.linalg.inv(within[1:, 1:])
    d1 = mean[1:] @ inverse @ mean[1:] / (2 + np.trace(between[1:, 1:] @ inverse))
    assert model.statistics()["f"] == pytest.approx(d1)
    assert np.isnan(model.statistics()["aic"])


def test_imputation_removes_the_bias_of_complete_rows_from_a_curve_and_an_interaction():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 2000))
    y = x + z + x * z + 0.5 * x**2 + 1.5 * noise
    X = pd.DataFrame({"x": np.where(rng.random(2000) < np.where(y > 1, 0.7, 0.1), np.nan, x), "z": z})
    formula, truth = "poly(x, 2, raw=TRUE) + z + x:z", [0, 1, 0.5, 1, 1]
    pooled = tenfold.LinearRegression(formula, missing="impute", n_imputations=8).fit(X, y).coefficients()
    complete = tenfold.LinearRegression(formula).fit(X.dropna(), y[X["x"].notna()]).coefficients()
    assert (abs(pooled["estimate"] - truth) < 3 * pooled["std_error"]).all()
    assert (abs(complete["estimate"] - truth) > 5 * complete["std_error"]).any()


CASES = {
    "formula": (tenfold.LinearRegression("log(size) * kind + spline(dose, 3) + flag + weekday(day)"), None),
    "logistic": (tenfold.LogisticRegression(), lambda y: y > 0),
    "multinomial": (tenfold.LogisticRegression(reference=1), lambda y: np.digitize(y, [-0.5, 1])),
    "counts": (tenfold.GeneralizedRegression(family="negative_binomial"), lambda y: np.floor(np.exp(y / 2))),
    "gamma": (tenfold.GeneralizedRegression(family="gamma"), lambda y: np.exp(y / 2)),
    "huber": (tenfold.RobustRegression(), None),
    "bootstrap": (tenfold.RobustRegression("absolute", n_bootstrap=20), None),
    "additive": (tenfold.AdditiveRegression(), None),
    "additive classes": (tenfold.AdditiveLogistic(), lambda y: y > 0),
    "bayes": (tenfold.BayesianRegression(), None),
    "bayes classes": (tenfold.BayesianLogistic(1.0), lambda y: np.digitize(y, [-0.5, 1])),
}


def uncertain(model):
    table = model.partial_effects("dose") if hasattr(model, "partial_effects") else model.coefficients()
    return (table["lower"] + table["upper"]).to_numpy() / 2, table["std_error"].to_numpy()


@pytest.mark.parametrize("case", CASES)
def test_each_family_pools_to_near_its_fit_without_gaps_and_is_saved(case, tmp_path):
    (model, target), (whole, X, y) = CASES[case], rows()
    y = y if target is None else target(y)
    estimates, errors = uncertain(model.set_params(**IMPUTE).fit(whole, y))
    tenfold.save(model.fit(X, y), tmp_path / "model.tenfold")
    model = tenfold.load(tmp_path / "model.tenfold")
    pooled, pooled_errors = uncertain(model)
    assert (abs(pooled - estimates) < 2 * pooled_errors).all()
    assert 0.9 < np.median(pooled_errors / errors) < 1.5
    assert "imputed 3 times" in model.summary()
    assert np.isfinite(model.contributions(X).to_numpy()).all()
    if hasattr(model, "predict_interval") and case != "multinomial":  # a risk has limits with two classes
        assert np.isfinite(model.predict_interval(X)).all()
    if hasattr(model, "anova"):
        assert model.anova()["p_value"].between(0, 1).all()


def test_the_seed_alone_decides_the_fit_and_without_gaps_it_is_the_plain_one():
    whole, X, y = rows()

    def fit(table, **settings):
        return tenfold.LinearRegression(**settings).fit(table, y).coefficients()

    assert fit(X, n_jobs=1, **IMPUTE).equals(fit(X, n_jobs=2, **IMPUTE))
    assert not fit(X, **IMPUTE).equals(fit(X, random_state=1, **IMPUTE))
    assert fit(whole, **IMPUTE).equals(fit(whole))


def test_an_exposure_is_carried_through():
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=600), rng.lognormal(size=600)
    X = pd.DataFrame({"x": np.where(rng.random(600) < 0.4, np.nan, x), "years": years})
    model = tenfold.GeneralizedRegression(exposure="years", **IMPUTE).fit(
        X, rng.poisson(years * np.exp(x / 2))
    )
    np.testing.assert_allclose(model.coefficients()["estimate"], [0, 0.5], atol=0.1)


def test_a_column_that_describes_the_group_takes_the_groups_value():
    rng = np.random.default_rng(0)
    groups = np.arange(120) // 4
    whole = pd.DataFrame({"age": rng.normal(size=30)[groups], "dose": rng.normal(size=120)})
    X, y = whole.assign(age=whole["age"].mask(np.arange(120) % 4 == 1)), rng.normal(size=120)
    pooled = tenfold.LinearRegression(**IMPUTE).fit(X, y, groups=groups)
    plain = tenfold.LinearRegression().fit(whole, y, groups=groups)
    np.testing.assert_allclose(pooled.covariance_, plain.covariance_)


def test_what_cannot_be_imputed_or_pooled_is_refused():
    _, X, y = rows()
    with pytest.raises(tenfold.InputError, match='no value in "size"'):
        tenfold.LinearRegression(**IMPUTE).fit(X.assign(size=np.nan), y)
    with pytest.raises(tenfold.InputError, match='Ridge has no missing="impute"'):
        tenfold.Ridge(missing="impute").fit(X, y)
    with pytest.raises(tenfold.InputError, match="not partial_fit"):
        tenfold.BayesianRegression(**IMPUTE).partial_fit(X, y)
    with pytest.raises(tenfold.InputError, match="n_imputations must be"):
        tenfold.LinearRegression(missing="impute", n_imputations=1).fit(X, y)
    model = tenfold.LogisticRegression(**IMPUTE).fit(X, y > 0)
    for method in (model.anova, model.diagnostics):
        with pytest.raises(tenfold.InputError, match="pools several imputations"):
            method(X, y > 0)
    assert model.compare(tenfold.LogisticRegression("dose").fit(X, y > 0))["test"] == "pooled F"
