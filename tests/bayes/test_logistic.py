import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, signal, special, stats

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
from tenfold.solvers.hamiltonian import effective_sample_size, split_r_hat

X8, Y8 = np.arange(8.0)[:, None] - 2, np.array([0, 0, 1, 0, 1, 1, 1, 1])


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_map_estimate_is_logistic_ridge(classes, standardize):
    X, y = mixed_table(classes=classes)
    model = BayesianLogistic(0.5, predictive="map", standardize=standardize).fit(X, y)
    ridge = LogisticRidge(4.0, standardize=standardize).fit(X, y)
    assert_allclose(model.coefficients()["estimate"], ridge.coefficients()["estimate"], rtol=1e-7)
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
def test_laplaces_covariance_inverts_the_hessian_and_predictions_average_over_it(classes, shape):
    rng, (n, p) = np.random.default_rng(0), shape
    X, y = rng.normal(size=shape) + 1, np.arange(n) % classes
    model = BayesianLogistic(0.8, standardize=False).fit(X, y)
    Z = np.column_stack([np.ones(n), X])
    chances = LogisticRidge(0.8**-2, standardize=False).fit(X, y).predict_proba(X)[:, int(classes == 2) :]
    k = chances.shape[1]
    hessian = sum(
        np.kron(np.diag(c) - np.outer(c, c), np.outer(z, z)) for c, z in zip(chances, Z, strict=True)
    )
    hessian += np.kron(np.eye(k), np.diag([0] + [0.8**-2] * p))
    centring = np.kron(np.eye(k) - (k > 1) / k, np.eye(p + 1))
    covariance = centring @ np.linalg.pinv(hessian, hermitian=True, rcond=1e-12) @ centring
    assert_allclose(model.posterior_covariance_, covariance, atol=1e-8)
    assert_allclose(model.coefficients()["std_error"], np.sqrt(covariance.diagonal()), rtol=1e-7)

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


def test_laplaces_evidence_is_close_to_the_integral_and_auto_maximises_it():
    X, y = np.tile(X8, (5, 1)), np.tile(Y8, 5)
    model = BayesianLogistic(standardize=False).fit(X, y)
    assert model.log_evidence_ == pytest.approx(
        np.log(posterior_grid(X, y, model.prior_scale_)[2].sum()), abs=0.06
    )
    for factor in (0.99, 1.01):
        near = BayesianLogistic(factor * model.prior_scale_, standardize=False).fit(X, y)
        assert near.log_evidence_ < model.log_evidence_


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


def test_columns_that_say_nothing_are_reported():
    with pytest.warns(TenfoldWarning, match="prior_scale goes to 0"):
        BayesianLogistic().fit([[0], [0], [1], [1]], [0, 1, 0, 1])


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


def test_separated_classes_get_a_moderate_prior_scale_and_a_warning():
    with pytest.warns(TenfoldWarning, match="separate the classes"):
        model = BayesianLogistic().fit(X8, np.sort(Y8))
    assert 1 < model.prior_scale_ < 30


def test_the_summary_does_not_pass_laplaces_approximation_off_as_the_posterior():
    summary = " ".join(str(BayesianLogistic(1.0).fit(X8, Y8).summary()).split())
    assert "mode, with 95% intervals by Laplace's approximation" in summary


def test_many_rows_of_overlapping_classes_are_not_called_separated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 1))
    model = BayesianLogistic().fit(X, rng.random(5000) < special.expit(3 * X[:, 0]))
    assert not len(model.findings_)
    assert model.prior_scale_ == pytest.approx(3, rel=0.1)
