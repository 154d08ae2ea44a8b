import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

from support import mixed_table
from tenfold import KernelLogistic, KernelRidge, LogisticRidge
from tenfold.kernels import Gaussian, Linear
from tenfold.models.kernel import base


def rings(n, count, seed=0, blur=0.0):
    """A disc, and `count` − 1 rings around it."""
    rng = np.random.default_rng(seed)
    y, angle = rng.integers(count, size=n), rng.uniform(0, 2 * np.pi, n)
    radius = 1.1 * y + np.sqrt(rng.random(n)) + blur * rng.normal(size=n)
    return radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]), y


@pytest.mark.parametrize("count", [2, 3])
def test_a_disc_is_told_from_the_rings_around_it(count):
    assert KernelLogistic().fit(*rings(150 * count, count)).score(*rings(2000, count, seed=1)) >= 0.98


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_linear_kernel_is_logistic_ridge(classes, fit_intercept):
    X, y = mixed_table(classes=classes)
    X = X.drop(columns="day")
    ours = KernelLogistic(Linear(), 2.0, fit_intercept=fit_intercept).fit(X, y)
    ridge = LogisticRidge(2.0, fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(ours.decision_function(X), ridge.decision_function(X), atol=1e-7)
    assert ours.rkhs_norm_ == pytest.approx(
        np.linalg.norm(ridge.coef_ * ours._model.predictor.basis.space.scaling.scale)
    )


def test_the_dual_coefficients_are_the_residuals_over_alpha():
    X, y = rings(200, 4, blur=0.3)
    model = KernelLogistic(Gaussian(0.2), 0.1).fit(X, y)
    assert_allclose(0.1 * model.dual_coef_.T, np.eye(4)[y] - model.predict_proba(X), atol=1e-6)


def test_the_bandwidth_is_that_of_kernel_ridge_on_the_indicators():
    X, y = rings(120, 3, blur=0.3)
    kernel = Gaussian([0.1, 0.5, 3])
    model = KernelLogistic(kernel, 0.1).fit(X, y)
    total = sum(KernelRidge(kernel).fit(X, y == each).tuning_["error"] for each in range(3))
    assert_allclose(model.bandwidth_tuning_["error"], total, rtol=1e-5)
    assert model.bandwidth_ == model.bandwidth_tuning_["bandwidth"][total.idxmin()]


def test_approximate_leave_one_out_is_one_newton_step_without_each_row():
    X, y = rings(60, 2, blur=0.4)
    model = KernelLogistic(Gaussian(0.5), [0.1], standardize=False).fit(X, y)
    design = np.column_stack([np.linalg.cholesky(Gaussian(0.5)(X)), np.ones(60)])
    scores, chances = model.decision_function(X), model.predict_proba(X)[:, 1]
    for row in range(60):
        curvature = chances * (1 - chances) * (np.arange(60) != row)
        hessian = design.T * curvature @ design + np.diag([0.1] * 60 + [0])
        scores[row] += design[row] @ np.linalg.solve(hessian, design[row]) * (chances[row] - y[row])
    assert model.tuning_["error"][0] == pytest.approx(np.logaddexp(0, (1 - 2 * y) * scores).mean())


def test_landmarks_come_close_to_the_exact_fit():
    X, y = rings(300, 3, blur=0.2)
    exact, approximate = (KernelLogistic(Gaussian(1.0), 0.1, n_components=m).fit(X, y) for m in (None, 100))
    assert approximate.dual_coef_.shape[1] <= 100
    assert_allclose(approximate.predict_proba(X), exact.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("alpha", [1.0, [10.0, 1.0]])
def test_an_approximate_fit_holds_its_features_only_once(alpha):
    X = np.random.default_rng(0).normal(size=(30_000, 8))
    model = KernelLogistic(Gaussian(3.0), alpha, n_components=100)
    tracemalloc.start()
    try:
        model.fit(X, X[:, 0] * X[:, 1] > X[:, 2])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.9 * 8 * 30_000 * 100


def test_a_rare_class_is_in_the_part_that_chooses_the_bandwidth(monkeypatch):
    monkeypatch.setattr(base, "_MOST_ROWS_SEARCHED", 100)
    X = np.random.default_rng(0).normal(size=(2000, 1))
    y = X[:, 0] >= np.sort(X[:, 0])[-4]
    model = KernelLogistic(n_components=20).fit(X, y)
    assert model.bandwidth_tuning_["error"].min() > 0
    assert model.predict_proba(X[y])[:, 1].mean() > 0.5


def test_splits_from_a_generator_serve_both_searches():
    X = np.random.default_rng(0).normal(size=(40, 2))
    once, listed = (
        KernelLogistic(Gaussian([1, 2]), [1, 0.1], cv=given(KFold(2).split(X))).fit(X, X[:, 0] > 0)
        for given in (iter, list)
    )
    assert once.tuning_.equals(listed.tuning_)


def test_separated_classes_get_no_surer_probabilities_than_the_rows_can_show():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X[:, 0] > 0
    X[:, 0] += 4 * y
    model = KernelLogistic().fit(X, y)
    assert model.score(X, y) == 1
    assert 0.1 <= model.statistics()["deviance"] / 2 < 5
    assert "grid_edge" in set(model.findings_["kind"])
