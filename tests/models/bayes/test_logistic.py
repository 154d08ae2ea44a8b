import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, signal, special, stats
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

import tenfold
from support import mixed_table
from tenfold import (
    BayesianLogistic,
    InputError,
    LogisticLasso,
    LogisticRegression,
    LogisticRidge,
    TenfoldWarning,
)
from tenfold.numerics.chains import effective_sample_size, split_r_hat

X8, Y8 = np.arange(8.0)[:, None] - 2, np.array([0, 0, 1, 0, 1, 1, 1, 1])


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_map_estimate_is_logistic_ridge(classes, standardize):
    X, y = mixed_table(classes=classes)
    model = BayesianLogistic(0.5, predictive="map", standardize=standardize, missing="fill").fit(X, y)
    ridge = LogisticRidge(4.0, standardize=standardize).fit(X, y)
    assert_allclose(model.coefficients()["map"], ridge.coefficients()["estimate"], rtol=1e-7)
    assert_allclose(model.predict_proba(X), ridge.predict_proba(X), rtol=1e-7)


def test_the_map_estimate_is_shorter_than_maximum_likelihood():
    assert 0 < BayesianLogistic(1.0).fit(X8, Y8).coef_ < LogisticRegression().fit(X8, Y8).coef_


@pytest.mark.parametrize("classes", [2, 3])
def test_the_laplace_prior_gives_the_lasso(classes):
    X, y = mixed_table(classes=classes)
    model, lasso = BayesianLogistic(0.2, prior="laplace").fit(X, y), LogisticLasso(1 / (120 * 0.2)).fit(X, y)
    assert_allclose(model.coef_, lasso.coef_)
    assert_allclose(model.predict_proba(X), lasso.predict_proba(X))
    with pytest.raises(InputError, match="only the MAP"):
        model.sample_posterior(5)


@pytest.mark.parametrize("shape", [(40, 3), (9, 15)])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_normal_has_the_true_posteriors_moments_and_predictions_average_over_it(classes, shape):
    rng, (n, p), k = np.random.default_rng(0), shape, 1 if classes == 2 else classes
    X = rng.normal(size=shape) + 1
    y = np.argsort(np.argsort(X[:, 0] + rng.normal(size=n))) * classes // n
    model = BayesianLogistic(0.8, standardize=False).fit(X, y)
    table = model.coefficients()
    exact = (
        BayesianLogistic(0.8, standardize=False, inference="sample", n_draws=8000).fit(X, y).coefficients()
    )
    misses = (
        table[["estimate", "map"]].sub(exact["estimate"], axis=0).div(exact["std_error"], axis=0).abs().max()
    )
    assert misses["estimate"] < 0.06 < misses["map"]
    assert_allclose(table["std_error"], exact["std_error"], rtol=0.06)
    assert_allclose(table["std_error"], np.sqrt(np.diag(model.posterior_covariance_)), rtol=1e-7)

    new, draws = rng.normal(size=(4, p)), model.sample_posterior(50_000).to_numpy().reshape(-1, k, p + 1)
    scores = np.pad(draws @ np.column_stack([np.ones(4), new]).T, [(0, 0), (classes - k, 0), (0, 0)])
    assert_allclose(model.predict_proba(new), special.softmax(scores, axis=1).mean(axis=0).T, atol=0.006)


@pytest.mark.parametrize("x", [-30.0, -1.0, 0.5, 1.5, 4.0, 300.0])
def test_the_average_over_a_normal_score_is_exact(x):
    model, z = BayesianLogistic(1.5).fit(X8, Y8), np.array([1, x])
    score = stats.norm(z @ model.posterior_mean_, np.sqrt(z @ model.posterior_covariance_ @ z))
    grid = np.linspace(*score.interval(1 - 1e-14), 100_001)
    expected = integrate.trapezoid(special.expit(grid) * score.pdf(grid), grid)
    assert model.predict_proba([[x]])[0, 1] == pytest.approx(expected, abs=1e-9)


def posterior_grid(X, y, tau):
    level, slope = np.meshgrid(np.linspace(-25, 15, 401), np.linspace(-3, 15, 361), indexing="ij")
    scores = (level[..., None] + slope[..., None] * X[:, 0]) * (2 * y - 1)
    return (
        level,
        slope,
        np.exp(special.log_expit(scores).sum(axis=2)) * stats.norm.pdf(slope, 0, tau) * 0.1 * 0.05,
    )


@pytest.mark.parametrize("y", [Y8, np.sort(Y8)], ids=["overlapping", "separated"])
def test_draws_agree_with_numerical_integration(y):
    model = BayesianLogistic(2.5, inference="sample", standardize=False).fit(X8, y)
    level, slope, mass = posterior_grid(X8, y, 2.5)
    mass /= mass.sum()
    table = model.coefficients(0.9)
    for (_, row), values in zip(table.iterrows(), (level, slope), strict=True):
        mean = (mass * values).sum()
        deviation = np.sqrt((mass * (values - mean) ** 2).sum())
        assert row["estimate"] == pytest.approx(mean, abs=4 * deviation / np.sqrt(row["ess"]))
        assert row["std_error"] == pytest.approx(deviation, rel=0.08)
        assert mass[(row["lower"] < values) & (values < row["upper"])].sum() == pytest.approx(0.9, abs=0.025)
    assert table["estimate"].iloc[1] > 1.2 * table["map"].iloc[1]  # the skew that Laplace misses
    expected = [(mass * special.expit(level + slope * x)).sum() for x in X8[:, 0]]
    assert_allclose(model.predict_proba(X8)[:, 1], expected, atol=0.015)
    assert model.statistics()["ess"] > 1000


def test_laplaces_evidence_is_close_to_the_integral_and_auto_is_near_its_peak():
    X, y = np.tile(X8, (5, 1)), np.tile(Y8, 5)
    model = BayesianLogistic(standardize=False).fit(X, y)
    assert model.log_evidence_ == pytest.approx(
        np.log(posterior_grid(X, y, model.prior_scale_)[2].sum()), abs=0.06
    )
    taus = model.prior_scale_ * np.array([0.9, 1, 1.1])
    heights = [tau * stats.t.pdf(tau * X.std() / 2.5, 3) * posterior_grid(X, y, tau)[2].sum() for tau in taus]
    assert np.argmax(heights) == 1


@pytest.mark.parametrize("inference", ["laplace", "sample"])
@pytest.mark.parametrize("y", [Y8, np.array([0, 1, 1, 0, 0, 1, 0, 1])], ids=["clear", "weak"])
def test_an_automatic_scale_is_integrated_out(y, inference):
    X, y, taus = np.tile(X8, (4, 1)), np.tile(y, 4), np.geomspace(1e-4, 1e3, 200)
    level, slope = np.meshgrid(np.linspace(-6, 4, 101), np.arange(-2, 7, 0.004) + 0.002, indexing="ij")
    scores = (level[..., None] + slope[..., None] * X8[:, 0]) * (2 * y[:8] - 1)
    prior = stats.norm.pdf(slope[0, :, None], 0, taus) @ (taus * stats.t.pdf(taus * X.std() / 2.5, 3))
    mass = special.softmax(4 * special.log_expit(scores).sum(axis=2) + np.log(prior))
    mean = (mass * slope).sum()
    deviation = np.sqrt((mass * (slope - mean) ** 2).sum())
    row = BayesianLogistic(standardize=False, inference=inference).fit(X, y).coefficients().iloc[1]
    assert row["estimate"] == pytest.approx(mean, abs=0.08 * deviation)
    assert row["std_error"] == pytest.approx(deviation, rel=0.1)


def test_draws_of_three_classes_agree_with_importance_sampling(tmp_path):
    X, y = np.arange(9.0)[:, None] - 4, np.array([0, 0, 1, 0, 1, 2, 1, 2, 2])
    model = BayesianLogistic(1.0, inference="sample", standardize=False, fit_intercept=False).fit(X, y)
    slopes = np.random.default_rng(0).normal(size=(40_000, 1, 3))
    chances = special.softmax(X * slopes, axis=2)
    weights = chances[:, np.arange(9), y].prod(axis=1)
    assert_allclose(model.predict_proba(X), np.average(chances, 0, weights), atol=0.015)
    assert_allclose(model.posterior_covariance_, model.sample_posterior(4000).cov(), atol=1e-10)
    tenfold.save(model, tmp_path / "model.tenfold")
    assert_array_equal(tenfold.load(tmp_path / "model.tenfold").predict_proba(X), model.predict_proba(X))


def test_short_chains_warn_and_follow_the_seed():
    with pytest.warns(TenfoldWarning, match="effective sample size"):
        first, second = (BayesianLogistic(1.0, inference="sample", n_draws=40).fit(X8, Y8) for _ in range(2))
    assert_array_equal(first.predict_proba(X8), second.predict_proba(X8))


def test_the_diagnostics_know_an_autoregression_and_chains_that_disagree():
    noise = np.random.default_rng(0).normal(size=(4, 10_000, 1))
    chains = signal.lfilter([1], [1, -0.8], noise, axis=1)
    assert effective_sample_size(chains) == pytest.approx(40_000 * 0.2 / 1.8, rel=0.15)
    assert split_r_hat(chains) < 1.005
    one = np.array([1, 0, 0, 0])[:, None, None]
    for bad in (noise + one, noise * (1 + 2 * one), noise + np.linspace(0, 2, 10_000)[:, None]):
        assert split_r_hat(bad) > 1.05


def test_columns_that_say_nothing_keep_a_wide_interval():
    row = BayesianLogistic().fit([[0], [0], [1], [1]], [0, 1, 0, 1]).coefficients().iloc[1]
    assert row["lower"] < -1 < 1 < row["upper"]


@pytest.mark.parametrize(
    "settings",
    [
        {"prior_scale": -1},
        {"inference": "x"},
        {"predictive": "x"},
        {"n_draws": 3},
        {"prior": "laplace", "inference": "sample"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        BayesianLogistic(**settings).fit(X8, Y8)


def test_separated_classes_get_a_moderate_prior_scale_and_confident_probabilities():
    X = np.linspace(-2, 2, 20)[:, None]
    model = BayesianLogistic().fit(X, X[:, 0] > 0)
    assert 1 < model.prior_scale_ < 30
    assert model.predict_proba([[1.0]])[0, 1] > 0.95


def test_rare_flags_among_many_classes_keep_moderate_slopes():
    X, y = (each[np.random.default_rng(0).permutation(1797)] for each in load_digits(return_X_y=True))
    X = X[:, [16, 20, 21, 26, 28, 31, 36, 40, 42, 43, 47, 48, 61]]
    model = BayesianLogistic().fit(X[:300], y[:300])
    assert np.abs(model.coefficients().drop("(intercept)", level="term")["estimate"]).max() < 10
    assert log_loss(y[300:], model.predict_proba(X[300:])) < 1


def test_the_summary_does_not_pass_the_approximation_off_as_the_posterior():
    summary = " ".join(str(BayesianLogistic(1.0).fit(X8, Y8).summary()).split())
    assert "intervals from a normal approximation" in summary


def test_many_rows_of_overlapping_classes_are_not_called_separated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 1))
    model = BayesianLogistic().fit(X, rng.random(5000) < special.expit(3 * X[:, 0]))
    assert not len(model.findings_)
    assert model.prior_scale_ == pytest.approx(3, rel=0.1)
