import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import tenfold
from support import mixed_table
from tenfold import BayesianRegression, InputError, Lasso, LinearRegression, Ridge, TenfoldWarning


def table(n=30, p=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X * np.linspace(0.5, 3, p) + 2, 1 + X @ rng.normal(size=p) + rng.normal(size=n)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("scales", [(0.5, 2.0), ("auto", 2.0), (0.5, "auto"), ("auto", "auto")])
def test_the_map_estimate_is_ridge(scales, standardize):
    X, y = table() if scales[0] == "auto" else mixed_table()  # an automatic scale is one for each category
    model = BayesianRegression(*scales, standardize=standardize, missing="fill").fit(X, y)
    ridge = Ridge((model.noise_scale_ / model.prior_scale_) ** 2, standardize=standardize).fit(X, y)
    assert_allclose(model.coef_, ridge.coef_, rtol=1e-7)
    assert model.intercept_ == pytest.approx(ridge.intercept_)


def test_the_map_estimate_is_shorter_than_maximum_likelihood():
    X, y = table()
    shrunk = BayesianRegression(0.5, 1.0, standardize=False).fit(X, y)
    assert np.linalg.norm(shrunk.coef_) < np.linalg.norm(LinearRegression().fit(X, y).coef_)


def test_the_laplace_prior_gives_the_lasso_and_no_intervals():
    X, y = table()
    model = BayesianRegression(0.1, 1.5, prior="laplace").fit(X, y)
    assert_allclose(model.coef_, Lasso(1.5**2 / (30 * 0.1)).fit(X, y).coef_)
    assert 0 < np.count_nonzero(model.coef_) < 4
    assert list(model.coefficients()) == ["estimate"]
    with pytest.raises(InputError, match="only the MAP"):
        model.predict_interval(X)
    tuned = BayesianRegression(prior="laplace").fit(X, y)
    assert_allclose(tuned.coef_, Lasso().fit(X, y).coef_)
    again = BayesianRegression(tuned.prior_scale_, tuned.noise_scale_, prior="laplace").fit(X, y)
    assert_allclose(again.coef_, tuned.coef_, rtol=1e-5)


@pytest.mark.parametrize("shape", [(30, 4), (8, 20)])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_general_prior_gives_the_textbooks_posterior(shape, intercept):
    (X, y), rng, p = table(*shape), np.random.default_rng(1), shape[1]
    root, mean, weights = rng.normal(size=(p, 2 * p)), rng.normal(size=p), rng.uniform(0.5, 2, len(y))
    prior = root @ root.T / p
    model = BayesianRegression(
        noise_scale=1.5, prior_mean=mean, prior_covariance=prior, fit_intercept=intercept
    )
    model.fit(X, y, weights)

    def design(rows):
        return np.column_stack([np.ones((len(rows), int(intercept))), rows])

    Z, precision = design(X), np.pad(np.linalg.inv(prior), (int(intercept), 0))
    covariance = np.linalg.inv(Z.T * weights @ Z / 1.5**2 + precision)
    center = covariance @ (Z.T * weights @ y / 1.5**2 + precision[:, -p:] @ mean)
    assert_allclose(model.posterior_mean_, center, rtol=1e-7)
    assert_allclose(model.posterior_covariance_, covariance, rtol=1e-6, atol=1e-9)
    assert_allclose(model.coefficients()["std_error"], np.sqrt(covariance.diagonal()), rtol=1e-7)
    new = rng.normal(size=(5, p))
    spread = np.sqrt(np.diag(design(new) @ covariance @ design(new).T) + 1.5**2 / 4)
    expected = np.transpose(stats.norm.interval(0.9, design(new) @ center, spread))
    assert_allclose(model.predict_interval(new, 0.9, sample_weight=4), expected, rtol=1e-7)

    vague = 1e7 * intercept  # a flat prior is the limit of a wide normal, less that normal's height
    marginal = stats.multivariate_normal(X @ mean, X @ prior @ X.T + np.diag(1.5**2 / weights) + vague)
    height = np.log(2 * np.pi * vague) / 2 if intercept else 0
    assert model.log_evidence_ == pytest.approx(marginal.logpdf(y) + height, abs=1e-4)

    units, draws = np.sqrt(covariance.diagonal()), model.sample_posterior(20_000)
    assert_allclose(draws.mean() / units, center / units, atol=0.04)
    assert_allclose(draws.cov() / np.outer(units, units), covariance / np.outer(units, units), atol=0.05)


def test_with_unknown_noise_the_posterior_agrees_with_numerical_integration():
    x, y, tau = np.array([-1.0, 0.5, 1, 2, 0.3, -2]), np.array([-2.1, 0.2, 2.5, 2.9, -0.4, -2.0]), 0.6
    model = BayesianRegression(tau, fit_intercept=False, standardize=False).fit(x[:, None], y)
    slope, sigma = np.linspace(-3, 4, 2801)[:, None], np.geomspace(0.05, 200, 200)
    jeffreys = np.sqrt(5 + (sigma**2 / (sigma**2 + tau**2 * x @ x)) ** 2)
    rss = np.square(y - slope * x).sum(axis=1)[:, None]
    mass = jeffreys * sigma**-6 * np.exp(-rss / (2 * sigma**2) - slope**2 / (2 * tau**2))
    mass /= mass.sum()
    marginal, row = mass.sum(axis=1), model.coefficients(0.9).iloc[0]
    mean = marginal @ slope[:, 0]
    assert_allclose(
        row[["estimate", "std_error"]], [mean, np.sqrt(marginal @ (slope[:, 0] - mean) ** 2)], 1e-5
    )
    assert model.posterior_covariance_.iloc[0, 0] == pytest.approx(row["std_error"] ** 2)
    limits = np.interp([0.05, 0.95], marginal.cumsum() - marginal / 2, slope[:, 0])
    assert_allclose(row[["lower", "upper"]], limits, atol=1e-4)
    assert_allclose(model.sample_posterior(40_000).iloc[:, 0].quantile([0.05, 0.95]), limits, atol=0.02)
    below = [
        (mass * special.ndtr((end - 3 * slope) / sigma)).sum()
        for end in model.predict_interval([[3]], 0.9)[0]
    ]
    assert_allclose(below, [0.05, 0.95], atol=1e-6)


@pytest.mark.parametrize("n", [6, 9, 3000])
def test_a_vague_prior_gives_the_t_intervals_of_least_squares(n):
    X, y = table(n)
    model, exact = BayesianRegression(1e10).fit(X, y), LinearRegression().fit(X, y)
    limits = ["lower", "upper"]
    assert_allclose(model.coefficients()[limits], exact.coefficients()[limits], rtol=1e-5)
    assert_allclose(model.predict_interval(X[:5]), exact.predict_interval(X[:5]), rtol=1e-5)


def test_by_default_a_strong_signal_gets_those_t_intervals_too():
    X, y = table(9)
    y = y + 1e4 * X.sum(axis=1)
    model, exact = BayesianRegression().fit(X, y), LinearRegression().fit(X, y)
    assert model.statistics()["df_residual"] == pytest.approx(4)
    assert_allclose(np.diff(model.predict_interval(X)), np.diff(exact.predict_interval(X)), rtol=1e-5)


@pytest.mark.parametrize("scales", [("auto", 2.0), (0.5, "auto"), ("auto", "auto")])
def test_automatic_scales_are_the_peak_of_evidence_times_prior(scales):
    X, y = table()
    model, free = BayesianRegression(*scales).fit(X, y), np.array(scales) == "auto"
    chosen = np.array([model.prior_scale_, model.noise_scale_])

    def fall(moves):
        tau, sigma = chosen * np.exp(moves * free)
        prior = np.log(tau) + stats.t.logpdf(tau / y.std(), 3)
        return -BayesianRegression(tau, sigma).fit(X, y).log_evidence_ - prior

    assert optimize.minimize(fall, [0.5, -0.5]).fun == pytest.approx(fall(np.zeros(2)), abs=1e-7)
    assert model.log_evidence_ == pytest.approx(BayesianRegression(*chosen).fit(X, y).log_evidence_)


@pytest.mark.parametrize("shape", [(30, 1), (30, 4), (8, 20)])
def test_an_automatic_prior_scale_gives_the_mean_and_covariance_of_the_mixture_over_it(shape):
    X, y = table(*shape)
    model, taus = BayesianRegression(noise_scale=4.0).fit(X, y), np.geomspace(1e-5, 1e5, 100)
    fits = [BayesianRegression(tau, 4.0).fit(X, y) for tau in taus]
    priors = np.log(taus) + stats.t.logpdf(taus / y.std(), 3)
    chances = special.softmax([fit.log_evidence_ for fit in fits] + priors)
    means = np.array([fit.posterior_mean_ for fit in fits])
    within = np.tensordot(chances, [fit.posterior_covariance_ for fit in fits], 1)
    assert_allclose(model.posterior_mean_, chances @ means, rtol=1e-4)
    assert_allclose(
        model.posterior_covariance_, within + np.cov(means.T, aweights=chances, bias=True), rtol=2e-3
    )


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_automatic_intervals_scale_with_y(factor):
    X, y = table()
    scaled = BayesianRegression().fit(X, y * factor).coefficients()
    assert_allclose(scaled / factor, BayesianRegression().fit(X, y).coefficients(), rtol=1e-8)


def test_neither_scale_collapses_where_the_evidence_alone_would_take_it_to_zero():
    X, y = table()
    idle = y - LinearRegression().fit(X, y).predict(X)
    errors = [
        model.fit(X, idle).coefficients()["std_error"] for model in (BayesianRegression(), LinearRegression())
    ]
    assert (errors[0] > 0.3 * errors[1]).all()
    X = table(10, 40)[0]
    y = np.linalg.svd(X - X.mean(axis=0))[0][:, 0]
    assert BayesianRegression(standardize=False).fit(X, y).noise_scale_ > 0.1 * y.std()


@pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")
@pytest.mark.parametrize("scales", [("auto", 2.0), (0.5, "auto"), ("auto", "auto")])
def test_degenerate_tables_give_finite_intervals(scales):
    X, y = table()
    for rows, target in [(X, 0 * y), (X, 0 * y + 3), (X, X[:, 0]), (0 * X, y), (X[:2], y[:2]), table(6, 50)]:
        model = BayesianRegression(*scales).fit(rows, target)
        assert np.isfinite(model.predict_interval(rows)).all()
        assert np.isfinite(model.coefficients()[["lower", "upper"]]).all(axis=None)
        assert np.isfinite(model.sample_posterior(5)).all(axis=None)


def streamed(X, y, batches, weights=None, **settings):
    model = BayesianRegression(**settings)
    for rows in batches:
        model.partial_fit(X.iloc[rows], y[rows], None if weights is None else weights[rows])
    return model


def assert_same_posterior(model, whole, X):
    pd.testing.assert_frame_equal(model.coefficients(), whole.coefficients(), rtol=1e-7)
    assert_allclose(model.statistics(), whole.statistics(), rtol=1e-7)
    assert_allclose(model.predict_interval(X), whole.predict_interval(X), rtol=1e-7)


@pytest.mark.filterwarnings("ignore:Left out|The gaps in|A batch was skipped")
@pytest.mark.parametrize(
    "settings", [{}, {"missing": "fill"}, {"prior_scale": 0.5}, {"noise_scale": 1.0, "fit_intercept": False}]
)
@pytest.mark.parametrize("size", [1, 7, 25])
def test_batches_in_any_order_give_one_fit(size, settings):
    (X, y), rng = mixed_table(n=50), np.random.default_rng(size)
    weights = rng.uniform(0.5, 2, 50)
    model = streamed(X, y, np.array_split(rng.permutation(50), 50 // size), weights, **settings)
    assert_same_posterior(model, BayesianRegression(**settings).fit(X, y, weights), X)


@pytest.mark.filterwarnings("ignore:Left out|The gaps in|A batch was skipped")
@pytest.mark.parametrize("missing", ["auto", "fill"])
@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("column", ["region", "b"])
@pytest.mark.parametrize("gaps", ["first", "last"])
def test_levels_and_gaps_may_first_appear_in_a_later_batch(column, gaps, declared, missing):
    X, y = mixed_table()
    if declared:
        X["region"] = pd.Categorical(X["region"], ["south", "north", "east"])
    order = X.sort_values(column, ascending=False, na_position=gaps).index.to_numpy()
    model = streamed(X, y, np.array_split(order, 10), missing=missing)
    assert_same_posterior(model, BayesianRegression(missing=missing).fit(X, y), X)


@pytest.mark.filterwarnings("ignore:Left out|A batch was skipped")
def test_a_saved_stream_loses_its_intervals_when_most_rows_turn_out_incomplete(tmp_path):
    X, y = table(90)
    X[40:, 0] = np.nan
    tenfold.save(streamed(pd.DataFrame(X), y, [slice(30), slice(30, 60)]), tmp_path / "model.tenfold")
    model = tenfold.load(tmp_path / "model.tenfold")
    assert_allclose(model.coefficients(), BayesianRegression().fit(X[:40], y[:40]).coefficients())
    with pytest.warns(TenfoldWarning, match="only 40 of the 90 rows"):
        model.partial_fit(pd.DataFrame(X[60:]), y[60:])
    assert list(model.coefficients()) == ["estimate"]
    assert_allclose(model.coef_, BayesianRegression(missing="fill").fit(X, y).coef_)


def test_a_stream_goes_on_from_a_saved_fit_in_constant_memory(tmp_path):
    X, y = table(3000)
    X += 1e9
    tenfold.save(BayesianRegression().fit(X[:100], y[:100]), tmp_path / "model.tenfold")
    model = tenfold.load(tmp_path / "model.tenfold").partial_fit(X[100:], y[100:])
    assert_allclose(model.coefficients()[1:], BayesianRegression().fit(X, y).coefficients()[1:], rtol=1e-9)
    assert model._model.totals.root.shape == (5, 5)


def test_one_row_predicts_but_has_no_intervals():
    model = BayesianRegression().partial_fit([[1.0, 2.0]], [3.0])
    assert model.predict([[5.0, 5.0]]) == [3.0]
    with pytest.raises(InputError, match="One row"):
        model.predict_interval([[5.0, 5.0]])


def test_a_prior_may_name_its_terms():
    X, y = table(p=2)
    X, covariance = pd.DataFrame(X, columns=["a", "b"]), np.array([[2, 0.5], [0.5, 1]])
    named = pd.DataFrame(covariance, X.columns, X.columns).iloc[::-1, ::-1]
    model = BayesianRegression(prior_mean={"b": 3}, prior_covariance=named).fit(X, y)
    assert_allclose(
        model.coef_, BayesianRegression(prior_mean=[0, 3], prior_covariance=covariance).fit(X, y).coef_
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prior_scale": 0}, "prior_scale must be"),
        ({"noise_scale": "guess"}, "noise_scale must be"),
        ({"prior": "cauchy"}, "prior must be"),
        ({"prior_mean": [1, 2, 3]}, "2 terms besides the intercept"),
        ({"prior_mean": {"z": 1}}, '"z", which is no slope'),
        ({"prior_mean": [1, np.nan]}, "finite"),
        ({"prior_covariance": [[1, 2], [2, 1]]}, "positive semi-definite"),
        ({"prior_covariance": [1, -1]}, "negative variance"),
        ({"prior_mean": 1, "prior": "laplace"}, "gaussian"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        BayesianRegression(**settings).fit(*table(p=2))


def test_a_refused_batch_changes_nothing():
    X, y = mixed_table()
    model = BayesianRegression(prior_covariance=np.ones(9), missing="fill").partial_fit(X, y)
    before = model.summary()
    with pytest.raises(InputError, match="10 terms"):
        model.partial_fit(X.assign(region="west"), y)
    assert model.summary() == before


@pytest.mark.parametrize("settings", [{"formula": "a + region"}, {"max_levels": 3}])
def test_a_formula_or_too_many_levels_fix_the_terms(settings):
    X, y = mixed_table()
    model = BayesianRegression(**settings, missing="fill").partial_fit(X, y)
    with pytest.warns(TenfoldWarning, match='"west" in "region"'):
        model.partial_fit(X.assign(region="west"), y)
    assert "region[west]" not in model.coefficients().index


def test_a_later_batch_with_no_usable_rows_is_skipped():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    model = tenfold.BayesianRegression().partial_fit(X, y)
    before = model.predict(X)
    with pytest.warns(tenfold.TenfoldWarning, match="skipped.*every weight is zero"):
        model.partial_fit(X, y, sample_weight=np.zeros(30))
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("formula", [None, "x + C(firm)"])
def test_levels_that_follow_a_term_do_not_bias_its_slope(formula):
    rng, fits = np.random.default_rng(0), []
    for _ in range(20):
        level, (noise, own) = np.repeat(rng.normal(size=200), 5), rng.normal(size=(2, 1000))
        X = pd.DataFrame({"firm": (np.arange(1000) // 5).astype(str), "x": level + own})
        fits.append(BayesianRegression(formula=formula).fit(X, 2 * level + noise).coefficients().loc["x"])
    slopes = pd.DataFrame(fits)
    assert abs(slopes["estimate"].mean()) < 0.025
    assert ((slopes["lower"] < 0) & (slopes["upper"] > 0)).sum() >= 17
