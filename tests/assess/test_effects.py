"""Average effects, contrasts and the interval of a risk."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import tenfold
from simulations.effects import simulate
from support import command, mixed_table, reference, saheart
from tenfold import GeneralizedRegression, InputError, LinearRegression, LogisticRegression, TenfoldWarning
from tenfold.assess import contrast, marginal_effects

rng = np.random.default_rng(0)
N = 200
T = pd.DataFrame({"x": rng.normal(size=N), "z": rng.uniform(1, 3, N), "on": rng.integers(0, 2, N)})
T = T.assign(g=rng.choice(["a", "b", "c"], N, p=[0.5, 0.3, 0.2]), k=np.arange(N) % 3)
Y = (T["x"] + T["on"] + rng.normal(size=N)).rename("y")
COUNTS = rng.poisson(T["z"] * np.exp(T["x"] / 3))


def test_effects_and_risks_are_those_of_r():
    (X, y), expected = saheart(), reference("responses")["effects"]
    model = LogisticRegression("spline(age, 3) + famhist + ldl").fit(X, y)
    effects = marginal_effects(model, X)
    found = {
        "risk_difference_present_absent": effects.loc["famhist[Present]"],
        "average_slope_ldl": effects.loc["ldl"],
        "log_odds_ratio_age_55_against_31": contrast(model, X, "age", (31, 55), "link").iloc[0],
    }
    for name, row in found.items():
        assert row[["estimate", "std_error"]].to_dict() == pytest.approx(expected[name], rel=1e-5)
    limits = np.array(expected["risk_of_first_rows_95"])[:, 1:]
    np.testing.assert_allclose(model.predict_interval(X[:3]), limits, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "peer", "y", "kind"),
    [
        (LogisticRegression(), sm.Logit, Y > 0, "nonrobust"),
        (LogisticRegression(covariance="HC0"), sm.Logit, Y > 0, "HC0"),
        (LogisticRegression(), sm.MNLogit, np.digitize(Y, [0, 1]), "nonrobust"),
        (GeneralizedRegression(covariance="classical"), sm.Poisson, COUNTS, "nonrobust"),
    ],
)
def test_effects_are_those_of_statsmodels(model, peer, y, kind):
    X = T[["x", "z"] if peer is sm.MNLogit else ["x", "z", "on"]]
    expected = peer(y, sm.add_constant(X)).fit(disp=0, cov_type=kind).get_margeff(dummy=True)
    found = marginal_effects(model.fit(X, y), X)
    np.testing.assert_allclose(found["estimate"], expected.margeff.T.ravel(), rtol=1e-6)
    np.testing.assert_allclose(found["std_error"], expected.margeff_se.T.ravel(), rtol=1e-5)


def test_a_risks_limits_are_those_of_statsmodels():
    X = T[["x", "z"]]
    expected = sm.GLM(1.0 * (Y > 0), sm.add_constant(X), sm.families.Binomial()).fit().get_prediction()
    found = LogisticRegression().fit(X, Y > 0).predict_interval(X, 0.9)
    np.testing.assert_allclose(found, expected.conf_int(alpha=0.1), rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "groups"),
    [
        (LinearRegression(), None),
        (LinearRegression("x + C(k) + g", covariance="HC3"), None),
        (LinearRegression(), np.arange(N) // 20),
        (tenfold.RobustRegression(), None),
        (tenfold.BayesianRegression(formula="x + on"), None),
    ],
)
def test_a_straight_lines_effects_are_its_coefficients(model, groups):
    X = T.assign(flag=T["z"] > 2, day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N), "D"))
    expected = model.fit(X, Y, groups=groups).coefficients()[1:].drop(columns="map", errors="ignore")
    pd.testing.assert_frame_equal(
        marginal_effects(model, X), expected, rtol=2e-3 if "prior" in vars(model) else 1e-5
    )


def test_a_model_that_keeps_every_level_is_given_a_reference():
    for model, y in [(tenfold.AdditiveRegression(), Y), (tenfold.BayesianLogistic(), Y > 0)]:
        found = marginal_effects(model.fit(T[["x", "g"]], y), T)
        assert list(found.index) == ["x", "g[b]", "g[c]"]
        assert 0 < found.loc["x", "lower"] < found.loc["x", "upper"] < 1.3


def test_slopes_follow_transforms_even_beside_a_pole():
    X = T.assign(z=np.geomspace(1e-12, 10, N))
    model = LinearRegression("log(z) + I(x / z^0.1) + I(k^2)").fit(X, Y)
    log, ratio, square = model.coef_
    slopes = {"z": log / X.z - 0.1 * ratio * X.x / X.z**1.1, "x": ratio / X.z**0.1, "k": 2 * square * X.k}
    found = marginal_effects(model, X, sample_weight=T["z"])["estimate"]
    expected = {name: np.average(each, weights=T["z"]) for name, each in slopes.items()}
    assert found.to_dict() == pytest.approx(expected, rel=1e-5)
    with pytest.warns(TenfoldWarning, match="very edge"):
        assert marginal_effects(LinearRegression("sqrt(k)").fit(T, Y), T).isna().all(axis=None)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_dates_slope_is_its_trend_with_the_calendar_held(zone):
    X = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=N, tz=zone)})
    model = LinearRegression("t + weekday(t)").fit(X, Y)
    assert marginal_effects(model, X).loc["t", "estimate"] == pytest.approx(model.coef_[0])
    found = contrast(model, X, "t", X["t"][:2])["estimate"].item()
    assert found == pytest.approx(np.diff(model.predict(X[:2])).item())
    with pytest.warns(TenfoldWarning, match="no row for"):
        assert marginal_effects(LinearRegression("weekday(t)").fit(X, Y), X).empty


def test_an_exposure_multiplies_counts_and_leaves_log_rates_alone(tmp_path):
    tenfold.save(GeneralizedRegression("x", exposure="z").fit(T, COUNTS), tmp_path / "m.tenfold")
    model = tenfold.load(tmp_path / "m.tenfold")
    expected = {"x": model.coef_[0] * COUNTS.mean()}
    assert marginal_effects(model, T)["estimate"].to_dict() == pytest.approx(expected)
    found = contrast(model, T, "x", (0, 1), "link")
    np.testing.assert_allclose(found.loc["x[1 vs 0]"], model.coefficients().loc["x"], rtol=1e-9)


@pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")
def test_what_the_rows_cannot_tell_has_no_estimate():
    X = T.assign(on=T["on"] * (T["g"] != "c"))
    found = marginal_effects(LinearRegression("g * on + x + poly(x, 2)").fit(X, Y), X)["estimate"]
    assert list(found.index[found.isna()]) == ["g[c]", "on"]
    withheld = LinearRegression().fit(T, Y, groups=np.zeros(N))
    assert list(marginal_effects(withheld, T)) == ["estimate"]
    assert marginal_effects(LinearRegression("1").fit(T, Y), T).empty


@pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")
def test_a_studys_linear_model_is_averaged_over_the_rows_that_it_used():
    X, y = mixed_table()
    model = tenfold.fit(X.assign(y=y), target="y", models=["linear"]).models["linear"]
    found = marginal_effects(model, X)
    assert found.loc["a", "estimate"] == pytest.approx(model.coefficients().loc["a", "estimate"])
    with pytest.warns(TenfoldWarning, match="leaves out"):
        found = marginal_effects(LinearRegression("a * b").fit(X, y), X)
    pd.testing.assert_frame_equal(
        found, marginal_effects(LinearRegression("a * b").fit(X, y), X[X.b.notna()])
    )


def test_a_question_that_has_no_answer_is_refused():
    model = LinearRegression("x + g + C(k)").fit(T, Y)
    for column, values, words in [
        ("g", ("a", "d"), 'no level "d"'),
        ("k", (0, 7), 'no level "7"'),
        ("z", (0, 1), 'no column "z"'),
        ("x", (1, 2, 3), "two values"),
        ("x", (1, None), "two values"),
        ("x", ("low", "high"), "low"),
    ]:
        with pytest.raises(InputError, match=words):
            contrast(model, T, column, values)
    with pytest.raises(InputError, match="Ridge does not have"):
        marginal_effects(tenfold.Ridge(1.0).fit(T, Y), T)


def test_the_command_gives_a_saved_logistic_model_no_limits(tmp_path):
    tenfold.save(LogisticRegression().fit(T, Y > 0), tmp_path / "m.tenfold")
    T.to_csv(tmp_path / "rows.csv", index=False)
    heading = command("predict", tmp_path / "m.tenfold", tmp_path / "rows.csv").stdout.splitlines()[0]
    assert heading.endswith("prediction,p_False,p_True")


def test_the_simulation_runs():
    assert simulate(2).between(0, 1).all()


def test_an_additive_logistic_model_with_no_penalty_has_the_effects_of_logistic_regression():
    found = marginal_effects(tenfold.AdditiveLogistic(1e-8, formula="poly(x, 1) + on").fit(T, Y > 0), T)
    expected = marginal_effects(LogisticRegression("x + on").fit(T, Y > 0), T)
    pd.testing.assert_frame_equal(found, expected[list(found)], rtol=1e-3)
    assert "lower" in found
    with pytest.raises(InputError, match="two classes"):
        marginal_effects(tenfold.AdditiveLogistic(1.0, formula="x").fit(T, T["g"]), T)


def test_after_imputation_the_average_says_that_it_is_of_the_complete_rows():
    X = T[["x", "z"]].assign(x=T["x"].where(T["k"] > 0))
    model = LinearRegression(missing="impute", n_imputations=3).fit(X, Y)
    with pytest.warns(TenfoldWarning, match="come from all the rows, but the average leaves out 67 rows"):
        assert marginal_effects(model, X).attrs["n"] == N - 67


def test_an_additive_models_effects_have_the_degrees_of_freedom_of_its_imputations():
    X = T[["x"]].where(T["k"] > 0)
    model = tenfold.AdditiveRegression(missing="impute", n_imputations=3).fit(X, Y)
    effect, band = marginal_effects(model, X.dropna()).iloc[0], model.partial_effects("x").iloc[0]
    assert (effect["upper"] - effect["estimate"]) / effect["std_error"] == pytest.approx(
        (band["upper"] - band["effect"]) / band["std_error"]
    )
