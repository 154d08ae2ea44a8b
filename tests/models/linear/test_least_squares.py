import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import tenfold
from support import mixed_table, ozone, prostate, real_table, reference, shared_path
from tenfold import InputError, LinearRegression, TenfoldWarning

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]
COEFFICIENTS = {
    "estimate": "coef",
    "std_error": "se",
    "statistic": "t",
    "p_value": "p",
    "lower": "ci95_lower",
    "upper": "ci95_upper",
}
STATISTICS = {"log_likelihood": "loglik", "f_p_value": "f_p"} | {
    name: name
    for name in ("n", "rank", "df_residual", "sigma", "rss", "r2", "adj_r2", "f", "aic", "bic", "press")
}
DIAGNOSTICS = {
    "fitted": "fitted",
    "leverage": "hatvalues",
    "cooks_distance": "cooks_distance",
    "standardized": "rstandard",
    "studentized": "rstudent",
}


def made_up(n=60, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    return X, X["a"] + 0.3 * X["b"] + rng.normal(size=n) * (1 + X["c"].abs()), rng.uniform(0.5, 3, n)


def reference_case(name):
    """X, y, weights and new rows."""
    if name == "ozone":
        X, y = ozone()
        X = X.astype({"STATION": "category"})
        return X, y, None, X.iloc[reference("ols")[name]["new_rows"]]
    X, y, new, _ = prostate()
    if name == "prostate_rank_deficient":
        X, new = (rows.assign(both=rows["lcavol"] + rows["lweight"]) for rows in (X, new))
    return X, y, reference("ols")[name].get("weights"), new


@pytest.mark.filterwarnings('ignore:Left out 1 aliased term.*"both"')
@pytest.mark.parametrize("name", ["prostate", "ozone", "prostate_weighted", "prostate_rank_deficient"])
def test_inference_matches_r(name):
    expected, (X, y, weights, new) = reference("ols")[name], reference_case(name)
    model = LinearRegression().fit(X, y, weights)
    table, rows = model.coefficients().dropna(), model.diagnostics(X, y, weights)
    for ours, theirs in COEFFICIENTS.items():
        assert_allclose(table[ours], expected[theirs], rtol=1e-8)
    for ours, theirs in STATISTICS.items():
        assert_allclose(model.statistics()[ours], expected[theirs], rtol=1e-8)
    for ours, theirs in DIAGNOSTICS.items():
        assert_allclose(rows[ours][: len(expected[theirs])], expected[theirs], rtol=1e-8)
    for kind, theirs in {"mean": "confidence95", "prediction": "prediction95"}.items():
        limits = [expected["new"][f"{theirs}_{end}"] for end in ("lower", "upper")]
        assert_allclose(model.predict_interval(new, kind=kind).T, limits, rtol=1e-8)
    for kind in ("HC0", "HC1", "HC3"):
        errors = LinearRegression(covariance=kind).fit(X, y, weights).coefficients()["std_error"]
        assert_allclose(errors.dropna(), expected[f"se_{kind.lower()}"], rtol=1e-8)


def test_covariance_inflation_and_column_tests_match_r():
    expected, model = reference("ols"), LinearRegression().fit(*prostate()[:2])
    assert_allclose(model.covariance_, expected["prostate"]["vcov"], rtol=1e-8)
    assert_allclose(model.vif(), expected["prostate"]["vif"], rtol=1e-8)
    tests, dropped = LinearRegression().fit(*ozone()).anova(), expected["ozone"]["drop1"]
    assert tests.index.tolist() == dropped["term"]
    assert_allclose(
        tests[["df", "statistic", "p_value"]].T, [dropped[key] for key in ("df", "f", "p")], rtol=1e-8
    )


def test_the_books_tables():
    book, table = reference("published"), real_table("prostate.csv")
    X, y, train = table.drop(columns=["id", "train", "lpsa"]), table["lpsa"], table["train"] == "T"
    X = (X - X.mean()) / X.std()
    model = LinearRegression().fit(X[train], y[train])
    for ours, theirs in {"estimate": "coef", "std_error": "se", "statistic": "z"}.items():
        assert model.coefficients()[ours].round(2).tolist() == book["table_3_2"][theirs]["printed"]
    column, errors = book["table_3_3"]["least_squares"], (y[~train] - model.predict(X[~train])) ** 2
    assert model.coefficients()["estimate"].round(3).tolist() == column["coef"]["printed"]
    assert [round(errors.mean(), 3), round(errors.sem(), 3)] == column["test_error_and_se"]["printed"]


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(name):
    certified, data = reference("nist")[name], np.loadtxt(shared_path(f"data/nist/{name}.dat"), skiprows=60)
    X = data[:, 1:] if name == "Longley" else data[:, 1:] ** np.arange(1, certified["degree"] + 1)
    model = LinearRegression(fit_intercept=certified["intercept"]).fit(X, data[:, 0])
    table, rtol = model.coefficients(), 1e-7 if name == "Filip" else 1e-9
    zero = 0 if certified["sigma"] else 1e-14 * data[:, 0].std()
    assert model.aliased_ == []
    assert_allclose(table["estimate"], certified["coef"], rtol=rtol)
    assert_allclose(table["std_error"], certified["se"], rtol=rtol, atol=zero)
    assert_allclose(model.statistics()[["sigma", "r2"]], [certified["sigma"], certified["r2"]], rtol, zero)
    assert_allclose(model.diagnostics(X, data[:, 0])["leverage"].sum(), len(table), rtol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_each_covariance_matches_statsmodels(kind, intercept):
    X, y, weights = made_up()
    theirs = sm.WLS(y, sm.add_constant(X) if intercept else X, weights).fit(
        cov_type="nonrobust" if kind == "classical" else kind, use_t=True
    )
    model = LinearRegression(covariance=kind, fit_intercept=intercept).fit(X, y, weights)
    assert_allclose(model.covariance_, theirs.cov_params(), rtol=1e-9)
    assert_allclose(model.coefficients(0.8)[["lower", "upper"]], theirs.conf_int(0.2), rtol=1e-9)
    statistics = model.statistics()[["r2", "adj_r2", "f", "f_p_value", "log_likelihood"]]
    assert_allclose(
        statistics, [theirs.rsquared, theirs.rsquared_adj, theirs.fvalue, theirs.f_pvalue, theirs.llf]
    )
    small = LinearRegression(fit_intercept=intercept).fit(X[["a"]], y, weights)
    test = theirs.f_test("b = 0, c = 0")
    assert_allclose(small.compare(model)[1:].astype(float), [2, test.fvalue, test.pvalue], rtol=1e-9)


def test_many_blocks_of_rows_match_one_decomposition_and_copy_nothing():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(40_000, 40)) + 50, np.ones(40_000)
    X[7] += 30  # a heavy row, far from the few that suggest the centre
    y, weights[7] = X[:, 0] + rng.normal(size=40_000), 1e5
    for given in (np.ones(40_000), weights):
        tracemalloc.start()
        model = LinearRegression().fit(X, y, given)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        theirs = sm.WLS(y, sm.add_constant(X), given).fit()
        assert_allclose(
            model.coefficients()[["estimate", "std_error"]].T, [theirs.params, theirs.bse], rtol=1e-7
        )
        assert peak < X.nbytes / 2


def test_press_and_cp_follow_their_definitions():
    X, y, _ = made_up(20)
    statistics = LinearRegression().fit(X, y).statistics()
    left_out = [
        y[row] - LinearRegression().fit(X.drop(row), y.drop(row)).predict(X.loc[[row]])[0] for row in X.index
    ]
    assert statistics["press"] == pytest.approx(np.square(left_out).sum())
    assert statistics["cp"] == pytest.approx(
        statistics["sigma_ml"] ** 2 + 2 * 4 * statistics["sigma"] ** 2 / 20
    )
    assert statistics["condition_number"] == pytest.approx(np.linalg.cond((X - X.mean()) / X.std()))


def test_mixed_units():
    X = np.column_stack([np.arange(1, 7) * 1e7, [0, 1, 1, 0, 1, 0]])
    assert_allclose(LinearRegression().fit(X, X @ [1e-7, 5]).coef_, [1e-7, 5], rtol=1e-12)


def test_the_later_of_two_equivalent_columns_is_aliased():
    X = pd.DataFrame({"d": [0, 0, 0, 1, 1, 1], "rest": [1, 1, 1, 0, 0, 0]})
    with pytest.warns(TenfoldWarning, match='"rest" is determined by "d"'):
        model = LinearRegression().fit(X, [9, 10, 11, 9, 10, 11])
    assert_allclose(model.coefficients().loc["d", ["estimate", "p_value"]], [0, 1], atol=1e-12)
    assert model.coefficients().loc["rest"].isna().all()
    assert model.aliased_ == ["rest"]
    assert model.anova()["df"].tolist() == [0, 0]


@pytest.mark.filterwarnings("ignore:Left out")
def test_column_tests_equal_refits_when_terms_are_aliased():
    X, y = mixed_table()
    X = X.assign(north=X["region"] == "north", mix=1e6 * X["a"] + 1e-3 * X["flag"], same=3.0)
    model = LinearRegression(missing="fill").fit(X, y)
    tests = model.anova()
    assert tests["df"].tolist() == [0, 2, 2, 0, 1, 0, 0, 0]
    for name in ("b", "region", "day"):
        refit = model.compare(LinearRegression(missing="fill").fit(X.drop(columns=name), y))
        assert_allclose(tests.loc[name][1:].astype(float), refit[1:].astype(float), rtol=1e-6)


def test_a_row_of_leverage_one():
    X, y = pd.DataFrame({"x": np.arange(1, 7), "last": np.arange(1, 7) == 6}), [1, 3, 2, 5, 4, 9]
    with pytest.warns(TenfoldWarning, match='no standard error for "last"'):
        model = LinearRegression(covariance="HC3").fit(X, y)
    errors, rows = model.coefficients()["std_error"], model.diagnostics(X, y)
    assert errors["x"] == pytest.approx(0.41527, abs=5e-6)
    assert errors.isna().tolist() == [False, False, True]
    assert rows["cooks_distance"].isna().tolist() == [False] * 5 + [True]
    assert rows["leverage"][5] == 1
    with pytest.warns(TenfoldWarning, match="1 row are NaN"):
        assert np.isnan(model.predict_interval(X)).any(axis=1).tolist() == [False] * 5 + [True]


def test_a_constant_column_is_aliased_and_a_tiny_one_is_not():
    X = pd.DataFrame({"same": 0.1, "tiny": np.array([1, 2, 3, 5]) * 1e-20})
    with pytest.warns(TenfoldWarning, match='"same" is constant'):
        model = LinearRegression().fit(X, [2, 4, 6, 10], [0.3, 1.7, 2.9, 0.1])
    assert_allclose(model.coef_, [0, 2e20])


def test_an_offset_changes_no_inference():
    X, y, weights = made_up()
    X, y = (X * 64).round() / 64, (y * 64).round() / 64
    near, far = (LinearRegression(covariance="HC3").fit(X + shift, y + shift, weights) for shift in (0, 1e9))
    assert_allclose(far.coefficients()[1:], near.coefficients()[1:], rtol=1e-6)
    assert_allclose(far.statistics(), near.statistics(), rtol=1e-6)
    assert_allclose(
        far.diagnostics(X + 1e9, y + 1e9, weights)["leverage"], near.diagnostics(X, y, weights)["leverage"]
    )


def test_several_nearly_dependent_columns_keep_their_leverages():
    rng = np.random.default_rng(0)
    base = rng.normal(size=(80, 8))
    X, y = (
        np.hstack([base, base @ rng.normal(size=(8, 6)) + 1e-9 * rng.normal(size=(80, 6))]),
        base[:, 0] ** 2,
    )
    model = LinearRegression().fit(X, y)
    unit = np.linalg.qr(sm.add_constant(X))[0]
    assert_allclose(model.diagnostics(X, y)["leverage"], np.square(unit).sum(axis=1), rtol=1e-4)
    assert model.findings_["kind"].tolist() == ["ill_conditioned"]


@pytest.mark.parametrize("intercept", [True, False])
def test_more_columns_than_rows_give_the_minimum_norm_fit(intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8, 20)) * np.geomspace(1e-2, 1e2, 20), rng.normal(size=8)
    with pytest.warns(TenfoldWarning, match="minimum-norm"):
        model = LinearRegression(fit_intercept=intercept).fit(X, y)
    assert_allclose(model.coef_, np.linalg.pinv(X - intercept * X.mean(axis=0), 1e-10) @ y, rtol=1e-8)
    assert_allclose(model.diagnostics(X, y)["fitted"], y)
    assert model.coefficients().columns.tolist() == ["estimate"]
    assert "minimum-norm" in model.summary()
    with pytest.raises(InputError, match="no intervals"):
        model.predict_interval(X)


def test_a_saturated_fit_says_that_it_has_no_errors():
    with pytest.warns(TenfoldWarning, match="as many parameters as rows"):
        model = LinearRegression(covariance="HC1").fit([[1.0], [3.0]], [2.0, 8.0])
    assert_allclose(model.coefficients()[["estimate", "std_error"]], [[-1, np.nan], [3, np.nan]])


def test_left_out_rows_count_for_nothing_and_keep_their_place():
    X, y, weights = made_up()
    X.index = X.index + 100
    X.loc[103, "b"], weights[5] = np.nan, 0
    with pytest.warns(TenfoldWarning, match="1 row"):
        model = LinearRegression(missing="drop").fit(X, y, weights)
    keep = ~X.index.isin([103, 105])
    assert_allclose(model.statistics(), LinearRegression().fit(X[keep], y[keep], weights[keep]).statistics())
    rows = model.diagnostics(X, y, weights)
    assert rows.index[rows["leverage"].isna()].tolist() == [103, 105]


def test_a_loaded_model_gives_its_inference_and_holds_no_rows(tmp_path):
    X, y = mixed_table(n=5000)
    model = LinearRegression("a * region + poly(day, 2)", covariance="HC3", missing="fill").fit(X, y)
    tenfold.save(model, tmp_path / "model")
    loaded = tenfold.load(tmp_path / "model")
    assert_allclose(loaded.predict_interval(X), model.predict_interval(X), rtol=1e-14)
    pd.testing.assert_frame_equal(loaded.anova(), model.anova())
    assert sorted(loaded.anova()["df"]) == [1, 2, 3, 3]
    assert '"east" in "region"' in loaded.summary()
    assert (tmp_path / "model").stat().st_size < 20_000


def test_mistakes_are_named():
    X, y, weights = made_up()
    model = LinearRegression().fit(X, y, weights)
    for arguments in [(X, y), (X[:30], y[:30], weights[:30]), (X, -y, weights)]:
        with pytest.raises(InputError, match="not the rows"):
            model.diagnostics(*arguments)
    with pytest.raises(InputError, match="covariance must be one of"):
        LinearRegression(covariance="HC4").fit(X, y)
    with pytest.raises(InputError, match="same rows"):
        model.compare(LinearRegression().fit(X[["a"]], y))
    with pytest.raises(InputError, match="equally many"):
        model.compare(model)
    one, other = (LinearRegression(formula).fit(X, y + 5 * X["a"]) for formula in ("a", "b + c"))
    with pytest.raises(InputError, match="not nested"):
        one.compare(other)
    with pytest.warns(TenfoldWarning, match='no term named "c"'):
        LinearRegression("c").fit(X, y).compare(LinearRegression("a + b").fit(X, y))
