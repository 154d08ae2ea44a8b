import dataclasses

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn import kernel_ridge
from sklearn.datasets import make_friedman1
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVR

import tenfold
from support import mixed_table
from tenfold import InputError, KernelRidge, Ridge, TenfoldWarning
from tenfold.kernels import Gaussian, Laplacian, Linear, Periodic, Polynomial, Precomputed
from tenfold.models.kernel import base
from tenfold.numerics import spectrum

ALL, TARGETS = make_friedman1(100, 5, noise=0.5, random_state=0)
X, NEW, y = ALL[:60], ALL[60:], TARGETS[:60]
WEIGHTS = np.random.default_rng(0).uniform(0.3, 3, len(y))


def wave(n=150, cycles=1, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, (n, 1))
    truth = np.sin(2 * np.pi * cycles * x[:, 0])
    return x, truth + noise * rng.normal(size=n), truth


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_linear_kernel_is_ridge(fit_intercept, standardize):
    table, target = mixed_table()
    table = table.drop(columns="day")
    table.loc[0, "a"] = 40  # far enough out to be clipped, if this kernel were
    weights = np.linspace(0.5, 2, len(target))
    options = {"alpha": [30.0, 3.0, 0.3], "fit_intercept": fit_intercept, "standardize": standardize}
    ours, ridge = (
        each.fit(table, target, weights) for each in (KernelRidge(Linear(), **options), Ridge(**options))
    )
    assert_allclose(ours.predict(table), ridge.predict(table), atol=1e-9)
    assert_allclose(ours.tuning_[["error", "df"]], ridge.tuning_[["error", "df"]])
    for kind in ("mean", "prediction"):
        assert_allclose(*(each.predict_interval(table, 0.9, kind) for each in (ours, ridge)), atol=1e-8)


def test_the_polynomial_kernel_is_ridge_on_its_features():
    def features(rows):
        return np.hstack([np.sqrt(2) * rows, np.einsum("ij,ik->ijk", rows, rows).reshape(len(rows), -1)])

    ours = KernelRidge(Polynomial(2), 0.1, standardize=False).fit(X, y)
    ridge = Ridge(0.1, standardize=False).fit(features(X), y)
    assert_allclose(ours.predict(NEW), ridge.predict(features(NEW)))
    assert ours.rkhs_norm_ == pytest.approx(np.linalg.norm(ridge.coef_))
    assert ours.df_ == pytest.approx(ridge.df_)


@pytest.mark.parametrize("width", [1, 5])  # with one column, most of the Gram matrix's eigenvalues vanish
def test_without_intercept_or_scaling_it_is_scikit_learns(width):
    ours = KernelRidge(Gaussian(0.5), 0.01, fit_intercept=False, standardize=False).fit(
        X[:, :width], y, WEIGHTS
    )
    theirs = kernel_ridge.KernelRidge(0.01, kernel="rbf", gamma=2).fit(X[:, :width], y, WEIGHTS)
    assert_allclose(ours.predict(NEW[:, :width]), theirs.predict(NEW[:, :width]), rtol=1e-9)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, rtol=1e-7)


@pytest.mark.parametrize("width", [1, 5])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_equals_refitting_without_each_row(width, fit_intercept):
    model = KernelRidge(Gaussian([0.4, 1]), [1, 1e-2, 1e-4], standardize=False, fit_intercept=fit_intercept)
    shortcut = model.fit(X[:, :width], y, WEIGHTS).tuning_
    alone = [(np.delete(np.arange(len(y)), row), [row]) for row in range(len(y))]
    refitted = model.set_params(cv=alone, n_jobs=1).fit(X[:, :width], y, WEIGHTS).tuning_
    assert list(shortcut["bandwidth"]) == [1] * 3 + [0.4] * 3
    assert_allclose(shortcut["error"], refitted["error"], rtol=1e-7)


@pytest.mark.parametrize("alpha", [0, 1e-14, 1e-10])
def test_repeated_rows_with_no_penalty_interpolate_their_means(alpha):
    model = KernelRidge(Gaussian(1.0), alpha).fit(np.vstack([X, X]), np.concatenate([y - 1, y + 1]))
    assert_allclose(model.predict(X), y, atol=1e-6)
    assert_allclose(model.predict(NEW), KernelRidge(Gaussian(1.0), 0).fit(X, y).predict(NEW), atol=1e-6)
    assert np.isfinite(model.predict_interval(NEW)).all()


def test_a_thin_factor_gives_the_fit_of_the_full_decomposition(monkeypatch):
    x, noisy, _ = wave(450)
    weights, model = np.linspace(0.5, 2, 450), KernelRidge(Gaussian(0.3), [1, 1e-3, 1e-6])
    with monkeypatch.context() as patch:
        patch.delattr(np.linalg, "eigh")
        thin = model.fit(x, noisy, weights).tuning_["error"], model.predict_interval(x), model.dual_coef_
    monkeypatch.setattr(spectrum, "_thin_factor", lambda gram, noise: None)
    full = model.fit(x, noisy, weights).tuning_["error"], model.predict_interval(x), model.dual_coef_
    for ours, expected in zip(thin, full, strict=True):
        assert_allclose(ours, expected, rtol=1e-6, atol=1e-8)


def test_a_constant_target_is_predicted_near_and_far():
    model = KernelRidge(clip=None).fit(np.arange(4.0)[:, None], np.full(4, 100.0))
    assert_array_equal(model.predict([[1.5], [1e6]]), 100)


def test_the_search_finds_a_pattern_far_finer_than_the_median_distance():
    x, noisy, truth = wave(300, cycles=15)
    assert np.std(KernelRidge().fit(x, noisy).predict(x) - truth) < 0.1


def test_the_chosen_settings_give_the_same_fit_and_the_given_kernel_is_untouched():
    part = Gaussian()
    tuned = KernelRidge(part * part + Laplacian([1, 5], columns=0)).fit(X, y)
    assert part.bandwidth == "auto"
    assert list(tuned.tuning_.columns[:4]) == [
        "k1__k1__bandwidth",
        "k1__k2__bandwidth",
        "k2__bandwidth",
        "alpha",
    ]
    assert_allclose(KernelRidge(tuned.kernel_, tuned.alpha_).fit(X, y).predict(NEW), tuned.predict(NEW))


def test_values_past_four_deviations_are_clipped():
    model = KernelRidge(Gaussian(3.0), 0.1).fit(X, y)
    edge, beyond = (X.mean(axis=0) + np.eye(5)[:1] * X.std(axis=0) * steps for steps in (4, 40))
    assert model.predict(beyond) == pytest.approx(model.predict(edge))
    assert model.set_params(clip=None).fit(X, y).predict(beyond) == pytest.approx(model.intercept_)


def test_a_period_is_in_the_columns_own_units_and_a_category_brings_all_its_levels():
    hours = np.arange(96.0)
    table = pd.DataFrame({"site": np.tile(["a", "b", "c"], 32), "hour": hours})
    target = np.sin(2 * np.pi * hours / 16) + (table["site"] == "c")
    model = KernelRidge(Periodic(16, columns="hour") + Linear(columns="site")).fit(table, target)
    assert_allclose(model.predict(table.assign(hour=hours + 1600)), target, atol=1e-4)


@pytest.mark.parametrize("n_components", [None, 20])
def test_intervals_are_the_gaussian_process_posterior(n_components):
    kernel, alpha = Gaussian(0.8), 0.05
    model = KernelRidge(kernel, alpha, standardize=False, n_components=n_components).fit(X, y, WEIGHTS)
    support = X[model.support_]
    # The prior that the landmarks span, plus a constant so large that it stands for a flat intercept.
    prior = kernel(ALL, support) @ np.linalg.solve(kernel(support), kernel(support, ALL)) + 1e6
    solved = np.linalg.solve(prior[:60, :60] + np.diag(alpha / WEIGHTS), prior[:60, 60:])
    variance = (1 + 1e6 - (prior[:60, 60:] * solved).sum(axis=0)) * model.statistics()["sigma"] ** 2 / alpha
    half = stats.t.ppf(0.95, max(59 - model.df_, 30)) * np.sqrt(variance)
    expected = (y @ solved)[:, None] + np.outer(half, [-1, 1])
    assert_allclose(model.predict_interval(NEW, 0.9, "mean"), expected, atol=1e-4)


def test_prediction_intervals_cover():
    x, noisy, _ = wave(2300)
    lower, upper = KernelRidge().fit(x[:300], noisy[:300]).predict_interval(x[300:], 0.9).T
    assert 0.86 < np.mean((lower < noisy[300:]) & (noisy[300:] < upper)) < 0.94


@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"n_components": 25}])
def test_a_precomputed_matrix_in_either_form_equals_its_kernel(options, tmp_path):
    kernel, weights = Gaussian(0.8), WEIGHTS * (np.arange(60) % 7 > 0)
    gram, positions = kernel(ALL), np.arange(100)[:, None]
    direct = KernelRidge(kernel, standardize=False, **options).fit(X, y, weights)
    expected = direct.predict_interval(NEW)
    for model, train, new, more in (
        (KernelRidge("precomputed", **options), gram[:60, :60], gram[60:, :60], {"diagonal": np.ones(40)}),
        (KernelRidge(Precomputed(gram), **options), positions[:60], positions[60:], {}),
    ):
        with tenfold.findings.collecting():
            tenfold.save(model.fit(train, y, weights), tmp_path / "model")
        assert_allclose(tenfold.load(tmp_path / "model").predict_interval(new, **more), expected, rtol=1e-7)


def test_a_gap_is_no_position_in_a_precomputed_matrix():
    with pytest.raises(InputError, match=r'"x0" must give each row.s position'):
        KernelRidge(Precomputed(np.eye(3)), 1.0).fit([[0], [np.nan], [2]], [1, 2, 3])


def test_scikit_learn_slices_a_gram_matrix_both_ways():
    direct = cross_val_predict(KernelRidge(Linear(), 1.0, standardize=False), X, y)
    assert_allclose(cross_val_predict(KernelRidge("precomputed", 1.0), X @ X.T, y), direct)


def test_a_function_fits_but_is_not_saved(tmp_path):
    model = KernelRidge(lambda A, B: A @ B.T, 1.0).fit(X, y)
    assert_allclose(model.predict(NEW), Ridge(1.0).fit(X, y).predict(NEW))
    with pytest.raises(tenfold.ModelFileError, match=r"a Python function.*never runs code"):
        tenfold.save(model, tmp_path / "model")


def test_saving_keeps_a_composite_kernel_and_says_that_the_file_holds_rows(tmp_path):
    model = KernelRidge(2 * Gaussian(columns=[0, 1]) + Polynomial(2) * Periodic(3, 1.0, columns=4)).fit(X, y)
    with pytest.warns(TenfoldWarning, match="contains training rows"):
        tenfold.save(model, tmp_path / "model")
    assert_array_equal(tenfold.load(tmp_path / "model").predict_interval(NEW), model.predict_interval(NEW))


def test_a_record_whose_parts_disagree_is_refused():
    predictor = KernelRidge(Linear(), 1.0).fit(X, y)._model.predictor
    with pytest.raises(tenfold.ModelFileError, match="a coefficient a centre"):
        dataclasses.replace(predictor, coefficients=predictor.coefficients[1:]).check()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": cdist}, "not positive semi-definite"),
        ({"kernel": lambda A, B: A @ B.T + A[:, :1]}, "not symmetric"),
        ({"kernel": "gausian"}, 'Did you mean "gaussian"'),
        ({"kernel": 0.5}, "kernel must be"),
        ({"kernel": "precomputed"}, "square Gram matrix"),
        ({"kernel": Gaussian(-1.0)}, "bandwidth must be"),
        ({"alpha": -1}, "alpha must be"),
        ({"loss": "hinge"}, "loss must be"),
        ({"n_components": 0}, "n_components must be"),
        ({"clip": 3, "standardize": False}, "needs standardised"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InputError, match=message):
        KernelRidge(**options).fit(X, y)


def test_landmarks_that_span_the_features_give_the_exact_fit():
    exact, spanned = (
        KernelRidge(Polynomial(2), [1, 0.01], n_components=m).fit(X, y, WEIGHTS) for m in (None, 40)
    )
    assert spanned.n_components_ == 21  # the monomials of five columns, up to degree 2
    assert_allclose(spanned.predict(NEW), exact.predict(NEW))
    assert_allclose(spanned.tuning_["error"], exact.tuning_["error"])


def test_many_rows_are_approximated_and_that_is_announced():
    x, noisy, truth = wave(3001)
    with pytest.warns(TenfoldWarning, match="approximated from 1,000"):
        model = KernelRidge(Gaussian(1.0)).fit(x, noisy)
    assert np.std(model.predict(x) - truth) < 0.02


def test_with_very_many_rows_a_part_chooses_the_bandwidth_and_all_choose_alpha(monkeypatch):
    monkeypatch.setattr(base, "_MOST_ROWS_SEARCHED", 100)
    x, noisy, truth = wave(400)
    model = KernelRidge(n_components=30).fit(x, noisy)
    assert "on 100 of the rows" in model.summary()
    assert "bandwidth" not in model.tuning_
    assert model.tuning_["error"].min() == pytest.approx(model.statistics()["loo_mse"])
    assert np.std(model.predict(x) - truth) < 0.05


def test_an_exact_fit_too_large_for_memory_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"1,000,000 rows needs about 56,000\.0 GB"):
        KernelRidge(n_components=None).fit(np.zeros((1_000_000, 1)), np.zeros(1_000_000))


def test_groups_turn_leave_one_out_off():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 4)
    rows, target = rng.normal(size=(30, 3))[groups], rng.normal(size=30)[groups]
    assert KernelRidge().fit(rows, target).tuning_["error"].min() < 0.01
    assert KernelRidge().fit(rows, target, groups=groups).tuning_["error"].min() > 0.5 * target.var()


def test_the_epsilon_loss_is_support_vector_regression():
    ours = KernelRidge(Gaussian(0.5), 0.1, loss="epsilon", epsilon=0.3, standardize=False).fit(X, y, WEIGHTS)
    theirs = SVR(gamma=2, C=10, epsilon=0.3, tol=1e-9).fit(X, y, WEIGHTS)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), atol=1e-4)


def test_the_automatic_epsilon_is_that_of_robust_regression():
    ours = KernelRidge(Linear(), 1e-7, loss="epsilon").fit(X, y, WEIGHTS)
    linear = tenfold.RobustRegression("epsilon").fit(X, y, WEIGHTS)
    assert ours.statistics()["epsilon"] == pytest.approx(linear.statistics()["epsilon"], rel=1e-4)
    assert_allclose(ours.predict(NEW), linear.predict(NEW), atol=1e-4)


def test_a_median_fit_through_every_row_leaves_no_tube():
    model = KernelRidge(Gaussian(0.5), 1e-4, loss="epsilon").fit(X, y)
    assert model.statistics()["epsilon"] < 1e-6
    assert_allclose(model.predict(X), y, atol=1e-6)


@pytest.mark.parametrize("settings", [{"epsilon": 1.35, "loss": "huber"}, {"threshold": 2.0}])
def test_a_setting_of_another_loss_is_said_to_have_no_effect(settings):
    with pytest.warns(TenfoldWarning, match=f"{next(iter(settings))} belongs to"):
        KernelRidge(Gaussian(2.0), 1.0, **settings).fit(X, y)


def test_hubers_fit_meets_its_optimality_condition():
    model = KernelRidge(Gaussian(2.0), 0.3, loss="huber").fit(X, y)
    residuals, delta = y - model.predict(X), 1.345 * model.statistics()["scale"]
    assert (np.abs(residuals) > delta).any()
    assert_allclose(0.3 * model.dual_coef_, np.clip(residuals, -delta, delta), atol=1e-6)


@pytest.mark.parametrize("loss", ["huber", "epsilon"])
def test_robust_losses_tune_themselves_through_outliers(loss):
    x, noisy, truth = wave(cycles=2)
    noisy[::12] += 1000
    model = KernelRidge(loss=loss).fit(x, noisy)
    assert np.sqrt(np.mean((model.predict(x) - truth) ** 2)) < 0.12
    assert_allclose(KernelRidge(loss=loss).fit(x, 1e6 * noisy).predict(x) / 1e6, model.predict(x), atol=1e-5)
    with pytest.raises(InputError, match='only for loss="squared"'):
        model.predict_interval(x)


def test_the_plot_has_a_cell_for_each_setting_and_marks_the_choice():
    model = KernelRidge(Gaussian([1, 2, 4]), [1, 0.1]).fit(X, y)
    ax = tenfold.plots.kernel_tuning(model, ax=Figure().subplots())
    assert_allclose(np.sort(ax.collections[0].get_array(), axis=None), np.sort(model.tuning_["error"]))
    assert_allclose(ax.lines[-1].get_xydata(), [[model.alpha_, model.bandwidth_]])
    with pytest.raises(InputError, match="searched its bandwidth"):
        tenfold.plots.kernel_tuning(KernelRidge(Linear()).fit(X, y))
