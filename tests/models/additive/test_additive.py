"""Additive models: the penalty, REML, the effects and their bands."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, signal, special, stats

import tenfold
from support import mixed_table, real_table
from tenfold import AdditiveLogistic, AdditiveRegression, InputError
from tenfold.data.sample import to_sample
from tenfold.models.additive import design, reml
from tenfold.models.additive.design import roughness_root
from tenfold.predictors.linear import predictor
from tenfold.solvers.rows import Block


def made_up(seed=0, n=500):
    """X, and the true score: a wave, a line, a useless column, a few-valued one and a category."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 3)), columns=["wave", "line", "noise"])
    X = X.assign(few=rng.integers(0, 3, n), group=rng.choice(list("abcdef"), n))
    return X, (np.sin(4 * X["wave"]) + X["line"] + X["few"] / 2 + (X["group"] == "a")).to_numpy()


X, TRUTH = made_up()
Y = TRUTH + np.random.default_rng(1).normal(0, 0.3, len(X))


@pytest.fixture(scope="module")
def model():
    return AdditiveRegression().fit(X, Y)


def test_roughness_is_the_weighted_integral_of_the_squared_second_derivative():
    knots, values = np.array([0, 0.05, 0.2, 0.6, 1]), np.array([1.0, -1, 2, 0, 3])
    spline = interpolate.CubicSpline(knots, values, bc_type="natural")
    pieces = [integrate.quad(lambda x: spline(x, 2) ** 2, *knots[j : j + 2])[0] for j in range(4)]
    assert np.square(roughness_root(knots) @ values).sum() == pytest.approx(np.diff(knots) ** 2 @ pieces)


def test_the_penalties_maximise_the_restricted_likelihood_of_the_mixed_model():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], 4)
    Z = rng.normal(size=(60, 12))
    y = Z @ (rng.normal(size=12) * np.array([2, 0.5, 0])[groups]) + rng.normal(size=60)

    def criterion(rho):  # from the rows' covariance, with the intercept removed by differencing
        differences = np.diff(np.eye(60), axis=0)
        covariance = differences @ (np.eye(60) + Z * np.exp(-rho)[groups] @ Z.T) @ differences.T
        scale = np.diff(y) @ np.linalg.solve(covariance, np.diff(y)) / 59
        prior = stats.norm.logpdf(rho, np.log(10), 10).sum()
        return stats.multivariate_normal.logpdf(np.diff(y), cov=scale * covariance) + prior

    rows = Block(np.c_[Z - Z.mean(axis=0), np.ones(60)], y - y.mean(), np.ones(60))
    best = np.log(reml.smooth_regression(rows, np.cov(Z.T, y, bias=True), groups, None).alphas)
    assert all(criterion(best + step) < criterion(best) for step in np.r_[np.eye(3), -np.eye(3)] / 50)


def test_each_column_gets_its_own_smoothness(model):
    assert list(model.effects()["form"]) == ["smooth", "smooth", "smooth", "linear", "ridge"]
    # From mgcv's gam(y ~ s(wave) + s(line) + s(noise) + few + s(group, bs = "re"), method = "REML").
    assert_allclose(model.edf_, [8.357, 4.212, 1, 1, 4.972], atol=0.15)
    assert model.statistics()["sigma"] == pytest.approx(0.3, rel=0.1)
    assert np.std(model.predict(X) - TRUTH) < 0.08


def test_degrees_of_freedom_are_the_trace_of_the_smoother():
    rows, fixed = X[:25], AdditiveRegression(0.5)
    trace = sum(fixed.fit(rows, unit).predict(rows) @ unit for unit in np.eye(25))
    assert fixed.edf_.sum() + 1 == pytest.approx(trace)


def test_partial_effects_are_differences_of_predictions_and_their_bands_hold_the_truth(model):
    curve = model.partial_effects("wave")
    predicted = model.predict(X.iloc[np.zeros(len(curve), int)].assign(wave=curve["value"].to_numpy()))
    assert np.ptp(predicted - curve["effect"]) < 1e-10
    truth = np.sin(4 * curve["value"]) - np.sin(4 * X["wave"]).mean()
    assert truth.between(curve["lower"], curve["upper"]).mean() > 0.85
    assert (curve["upper"] - curve["lower"]).median() < 0.25
    levels = model.partial_effects("group").set_index("value")["effect"]
    assert X["group"].map(levels).mean() == pytest.approx(0, abs=1e-12)
    assert list(model.partial_effects()["term"].unique()) == list(X)
    with pytest.raises(InputError, match='Did you mean "wave"'):
        model.partial_effects("wav")


def test_intervals_cover(model):
    new, truth = made_up(2, 3000)
    lower, upper = model.predict_interval(new, 0.9).T
    y = truth + np.random.default_rng(3).normal(0, np.std(Y - TRUTH), len(new))
    assert ((lower < y) & (y < upper)).mean() == pytest.approx(0.9, abs=0.02)


def test_with_no_penalty_a_linear_term_has_the_least_squares_interval():
    limits = AdditiveRegression(1e-9, formula="poly(line, 1)").fit(X, Y).predict_interval(X, kind="mean")
    fit, x = stats.linregress(X["line"], Y), X["line"].to_numpy()
    half = stats.t.ppf(0.975, len(x) - 2) * fit.stderr * np.sqrt(x.var() + (x - x.mean()) ** 2)
    assert_allclose(limits[:, 1], fit.intercept + fit.slope * x + half, atol=1e-8)


def test_curves_go_on_straight(model):
    assert np.diff(model.predict(X.iloc[[0, 0, 0]].assign(wave=[2, 12, 22])), 2) == pytest.approx(0, abs=1e-9)


def test_tiny_weights_do_not_mean_little_evidence(model):
    assert_allclose(
        AdditiveRegression().fit(X, Y, np.full(len(X), 1e-4)).predict(X), model.predict(X), atol=1e-8
    )


def test_a_formula_chooses_the_terms():
    effects = AdditiveRegression(formula="spline(wave, 3) + log(line + 2) + few:group").fit(X, Y).effects()
    assert effects["form"].to_dict() == {
        "spline(wave, 3)": "smooth",
        "log(line + 2)": "smooth",
        "few:group": "ridge",
    }
    assert effects["edf"].iloc[0] <= 3


@pytest.mark.parametrize("kind", ["skewed", "outlier", "rounding"])
def test_awkward_columns_are_still_fitted(kind):
    rng = np.random.default_rng(0)
    z = rng.normal(size=400)
    x = {
        "skewed": np.exp(2 * z),
        "outlier": np.r_[z[:-1], 1e9],
        "rounding": np.sign(z) + rng.integers(0, 3, 400) * 3e-16,
    }
    truth = np.sign(z) if kind == "rounding" else np.tanh(z)
    fitted = (
        AdditiveRegression().fit(x[kind][:, None], truth + rng.normal(0, 0.2, 400)).predict(x[kind][:, None])
    )
    assert np.std(fitted - truth) < 0.07


def test_exact_and_wide_tables():
    assert_allclose(AdditiveRegression().fit(X, 2 * X["line"]).predict(X), 2 * X["line"], atol=1e-6)
    assert_allclose(AdditiveRegression().fit(X, np.full(len(X), 0.1)).predict(X), 0.1)
    wide = np.random.default_rng(0).normal(size=(240, 25))
    assert (
        AdditiveRegression().fit(wide[:40], wide[:40, 0] + Y[:40] / 9).score(wide[40:], wide[40:, 0]) > 0.85
    )
    with pytest.raises(InputError, match="up to 6,000 terms"):
        AdditiveRegression().fit(np.zeros((3, 7000)), [1, 2, 3])


def test_a_category_with_few_levels_or_rows_shares_the_slopes_penalty():
    rare = X.assign(pool=[*"abcde", *["none"] * (len(X) - 5)], side=np.where(X["noise"] > 0, "u", "v"))
    alpha = AdditiveRegression().fit(rare, Y).effects()["alpha"]
    assert alpha["pool"] == alpha["side"] == alpha["few"] != alpha["group"]


def test_logistic_recovers_the_probabilities():
    rows, truth = made_up(n=2000)
    chance = special.expit(2 * truth - 1)
    fitted = AdditiveLogistic().fit(rows, np.random.default_rng(4).random(2000) < chance)
    assert np.abs(fitted.predict_proba(rows)[:, 1] - chance).mean() < 0.04
    assert fitted.edf_["wave"] > 5 > fitted.edf_["noise"]


def test_separable_classes_converge_to_a_finite_fit():
    fitted = AdditiveLogistic().fit(X, X["line"] > 0)
    assert fitted.score(X, X["line"] > 0) > 0.99
    assert np.isfinite(fitted.partial_effects()["std_error"]).all()


def test_three_classes_are_each_against_the_rest():
    y = np.digitize(Y, [0.2, 1.2])
    fitted = AdditiveLogistic().fit(X, y)
    apart = np.column_stack([AdditiveLogistic().fit(X, y == k).predict_proba(X)[:, 1] for k in range(3)])
    assert_allclose(fitted.predict_proba(X), apart / apart.sum(axis=1, keepdims=True), atol=1e-10)
    assert fitted.statistics()["deviance"] == pytest.approx(
        -2 * np.log(fitted.predict_proba(X)[np.arange(len(y)), y]).sum()
    )
    assert fitted.edf_.index.names == ["class", "term"]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_design_built_in_parts_gives_the_fit_of_one_held_whole(monkeypatch, classes):
    rows, y = mixed_table(classes=classes)
    weights, kind = np.linspace(0.2, 1, len(y)), AdditiveLogistic if classes else AdditiveRegression
    whole = kind(max_df=4, missing="fill").fit(rows, y, weights)
    predict = "predict_proba" if classes else "predict_interval"
    expected = getattr(whole, predict)(rows)
    monkeypatch.setattr(design, "_MOST_CELLS_HELD", 0)
    monkeypatch.setattr(predictor, "_PART_CELLS", 1000)
    in_parts = kind(max_df=4, missing="fill").fit(rows, y, weights)
    assert_allclose(getattr(in_parts, predict)(rows), expected, atol=1e-8)
    assert_allclose(in_parts.statistics(), whole.statistics(), rtol=1e-8)
    pd.testing.assert_frame_equal(in_parts.effects(), whole.effects(), rtol=1e-6)


def test_an_error_in_a_later_part_counts_its_row_in_the_whole_table(monkeypatch):
    fitted = AdditiveRegression(formula="log(line + 2)").fit(X, Y)
    monkeypatch.setattr(predictor, "_PART_CELLS", 1000)
    with pytest.raises(InputError, match="in row 401 "):
        fitted.predict(X.assign(line=X["line"].mask(X.index == 400, -3)))


def test_a_subsamples_start_leads_to_the_same_fit(monkeypatch):
    rows, truth = made_up(n=41_000)
    y = truth + np.random.default_rng(2).logistic(size=len(truth)) > 1
    started = AdditiveLogistic(formula="wave + group").fit(rows, y)
    monkeypatch.setattr(reml, "_MOST_PILOT_CELLS", 0)
    plain = AdditiveLogistic(formula="wave + group").fit(rows, y)
    assert_allclose(started.predict_proba(rows), plain.predict_proba(rows), atol=1e-4)


def test_size_is_the_standard_deviation_of_an_effect_and_rss_keeps_its_digits():
    y = 3 * X["line"] + 1e-7 * np.cos(np.arange(len(X)))
    fitted = AdditiveRegression(formula="line").fit(X, y)
    assert fitted.effects()["size"].item() == pytest.approx(fitted.predict(X).std())
    assert fitted.statistics()["rss"] == pytest.approx(
        np.square(y - fitted.predict(X)).sum(), rel=1e-5, abs=0
    )


def test_stopping_short_is_reported(monkeypatch):
    monkeypatch.setattr(reml, "_MOST_STEPS", 1)
    with pytest.warns(tenfold.TenfoldWarning, match="did not converge"):
        AdditiveRegression().fit(X, Y)


def test_ames_is_predicted_better_than_by_ridge():
    table = real_table("ames.csv")
    rows, y = table.drop(columns=["Id", "SalePrice"]), np.log(table["SalePrice"])
    with pytest.warns(tenfold.TenfoldWarning):
        scores = [
            each.fit(rows[::2], y[::2]).score(rows[1::2], y[1::2])
            for each in (AdditiveRegression(), tenfold.Ridge())
        ]
    assert scores[0] > scores[1]


def test_the_plot_draws_the_largest_effect_or_the_column_named(model):
    ax = tenfold.plots.partial_effect(model, ax=Figure().subplots())
    assert ax.get_xlabel().startswith("wave")
    assert_allclose(ax.lines[1].get_ydata(), model.partial_effects("wave")["effect"])
    classifier = AdditiveLogistic(missing="fill").fit(*mixed_table(classes=3))
    for column in ("region", "day", "flag"):
        ax = tenfold.plots.partial_effect(classifier, column, ax=Figure().subplots())
        assert [text.get_text() for text in ax.get_legend().get_texts()] == list("pqr")


def test_settings_of_a_search_are_reported_if_there_is_none():
    for setting in ({"cv": 3}, {"rule": "1se"}):
        with pytest.warns(tenfold.TenfoldWarning, match="cv and rule .* no effect"):
            AdditiveRegression(max_df=3, **setting).fit(X, Y)
    groups = np.arange(len(X)) // 10
    assert AdditiveRegression([1, 10], max_df=3, cv=3).fit(X, Y, groups=groups).findings_.empty


both_families = pytest.mark.parametrize("family", [AdditiveRegression, AdditiveLogistic])


def target(family, scores, rng):
    if family is AdditiveLogistic:
        return rng.random(len(scores)) < special.expit(2 * scores)
    return scores + rng.normal(0, 0.5, len(scores))


def share_holding_zero(curve):
    return ((curve["lower"] < 0) & (curve["upper"] > 0)).mean()


@both_families
def test_what_a_group_shares_is_not_taken_for_a_curve(family):
    groups, runs = np.repeat(np.arange(30), 20), []
    for rng in map(np.random.default_rng, range(20)):
        rows = pd.DataFrame({"age": rng.uniform(-1, 1, 30)[groups], "wave": rng.uniform(-1, 1, 600)})
        y = target(family, np.sin(4 * rows["wave"].to_numpy()) + rng.normal(size=30)[groups], rng)
        fits = family().fit(rows, y, groups=groups), family().fit(rows, y)
        runs.append([[*fit.edf_, share_holding_zero(fit.partial_effects("age"))] for fit in fits])
    (age, wave, covered), (plain_age, _, plain_covered) = np.mean(runs, axis=0)
    assert age < 2.5 < 5 < plain_age
    assert wave > 4
    assert plain_covered < 0.7 < 0.9 < covered


def test_a_slow_drift_is_not_taken_for_a_curve_and_rows_in_time_get_no_bands():
    sizes = []
    for rng in map(np.random.default_rng, range(10)):
        slow, drift = signal.lfilter([0.3], [1, -0.97], rng.normal(size=(2, 400)))
        rows = pd.DataFrame({"slow": slow, "wave": rng.uniform(-1, 1, 400)})
        sample = to_sample(rows, np.sin(4 * rows["wave"]) + drift, classify=False)
        timed = AdditiveRegression()._fit_sample(replace(sample, times=np.arange(400.0)))
        sizes.append([fit.effects()["size"] for fit in (timed, AdditiveRegression()._fit_sample(sample))])
    (slow, wave), (plain_slow, _) = np.mean(sizes, axis=0)
    assert slow < 0.75 * plain_slow
    assert wave == pytest.approx(np.sqrt(0.5), abs=0.1)
    assert timed.partial_effects()["lower"].isna().all()


@both_families
def test_a_confounder_with_gaps_still_adjusts(family):
    rng = np.random.default_rng(0)
    z, e = rng.normal(size=(2, 3000))
    rows, y = pd.DataFrame({"t": z + e > 0, "z": z}), target(family, z, rng)
    rows.loc[::5, "z"] = np.nan
    with pytest.warns(tenfold.TenfoldWarning, match='600 rows with gaps in "z"'):
        fitted = family().fit(rows, y)
    assert share_holding_zero(fitted.partial_effects("t")) == 1
    assert share_holding_zero(family(missing="fill").fit(rows, y).partial_effects("t")) == 0
    assert len(fitted.predict(rows)) == 3000


@both_families
def test_gaps_that_had_to_be_filled_leave_effects_without_bands(family):
    rows = X.assign(line=X["line"].where(X.index % 3 == 0))
    with pytest.warns(tenfold.TenfoldWarning, match="under half"):
        fitted = family().fit(rows, target(family, TRUTH, np.random.default_rng(0)))
    effects = fitted.partial_effects()
    assert effects[["std_error", "lower", "upper"]].isna().all(axis=None)
    assert effects["effect"].notna().all()
    for column in ("wave", "group"):
        tenfold.plots.partial_effect(fitted, column, ax=Figure().subplots()).figure.draw_without_rendering()
    if family is AdditiveRegression:
        assert np.isfinite(fitted.predict_interval(rows)).all()
        with pytest.raises(InputError, match="no intervals for the mean"):
            fitted.predict_interval(rows, kind="mean")


@pytest.mark.parametrize("family", [AdditiveRegression, tenfold.BayesianRegression])
def test_limits_cover_a_row_with_a_gap_after_a_fit_to_complete_rows(family):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["x", "z"])
    y = rows["x"] + 2 * rows["z"] + rng.normal(size=3000)
    rows.loc[::3, "z"] = np.nan
    with pytest.warns(tenfold.TenfoldWarning, match="Left out"):
        lower, upper = family().fit(rows, y).predict_interval(rows, 0.9).T
    assert_allclose(y.between(lower, upper).groupby(rows["z"].isna()).mean(), 0.9, atol=0.03)


def test_every_level_is_kept():
    rng, firm = np.random.default_rng(0), np.repeat(np.arange(200), 5)
    level = rng.normal(size=200)[firm]
    rows = pd.DataFrame({"x": level + rng.normal(size=1000), "firm": pd.Categorical(firm)})
    y = 2 * level + rng.normal(size=1000)
    kept, pooled = AdditiveRegression().fit(rows, y), AdditiveRegression(max_levels=100)
    with pytest.warns(tenfold.TenfoldWarning):
        pooled.fit(rows, y)
    assert len(kept.partial_effects("firm")) == 200
    assert kept.effects()["size"]["x"] < 0.25 < 0.75 < pooled.effects()["size"]["x"]


@pytest.mark.parametrize("formula", ["wave - 1", "0 + wave"])
def test_a_formula_cannot_leave_out_the_intercept(formula):
    with pytest.raises(InputError, match="needs its intercept") as caught:
        AdditiveRegression(formula=formula).fit(X, Y)
    assert "fit_intercept" not in str(caught.value)
