import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut

from tenfold import LogisticRidge, TenfoldWarning
from tenfold.solvers.distributions import class_contrasts, class_loss


def problem(n, p, classes, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    chances = softmax(X[:, :3] @ rng.normal(size=(3, classes)), axis=1)
    return X, (rng.random(n)[:, None] > chances.cumsum(axis=1)).sum(axis=1)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n", "p", "classes"), [(80, 5, 2), (30, 60, 2), (90, 4, 3), (200, 80, 5)])
def test_matches_scikit_learn_at_the_same_penalty(n, p, classes, fit_intercept):
    X, y = problem(n, p, classes)
    weights = np.random.default_rng(1).uniform(0.5, 2, n)
    model = LogisticRidge(2.0, standardize=False, fit_intercept=fit_intercept).fit(X, y, weights)
    peer = LogisticRegression(C=0.5, solver="newton-cg", tol=1e-12, fit_intercept=fit_intercept).fit(
        X, y, weights
    )
    assert_allclose(model.coef_, peer.coef_, atol=1e-7)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-7)


def test_approximate_leave_one_out_is_close_to_refitting():
    X, y = problem(100, 8, 2)
    alphas = [100, 10, 1, 0.1]
    shortcut = LogisticRidge(alphas, standardize=False).fit(X, y)
    refitted = LogisticRidge(alphas, standardize=False, cv=LeaveOneOut()).fit(X, y)
    assert shortcut.tuning_.attrs["method"] == "approximate leave-one-out"
    assert_allclose(shortcut.tuning_["error"], refitted.tuning_["error"], rtol=0.01)


@pytest.mark.parametrize("classes", [2, 3])
def test_is_stable_at_any_score(classes):
    X = np.arange(12.0)[:, None]
    y = np.repeat(np.arange(classes), 12 // classes)
    model = LogisticRidge(1e-10).fit(X, y)
    chances = model.predict_proba([[-1e12], [1e12]])
    assert_allclose(chances, np.eye(classes)[[0, -1]])
    assert (model.predict(X) == y).all()
    assert (LogisticRidge().fit(X, y).predict(X) == y).all()


@pytest.mark.parametrize("classes", [2, 4])
def test_a_losss_derivatives_are_those_of_its_value(classes):
    rng = np.random.default_rng(0)
    loss = class_loss(rng.integers(classes, size=9), rng.random(9), class_contrasts(classes))
    scores, direction = rng.normal(size=(2, 9, classes - 1))
    gradient, curvature = loss.derivatives(scores)
    ahead, behind = scores + 1e-5 * direction, scores - 1e-5 * direction
    assert np.vdot(gradient, direction) == pytest.approx((loss.value(ahead) - loss.value(behind)) / 2e-5)
    change = (loss.derivatives(ahead)[0] - loss.derivatives(behind)[0]) / 2e-5
    assert_allclose(curvature.times(direction), change, atol=1e-8)
    first = sum(curvature.entry(0, other) * direction[:, other] for other in range(classes - 1))
    assert_allclose(first, change[:, 0], atol=1e-8)


def test_a_class_of_one_row_leaves_the_tuning_error_finite():
    X, y = np.arange(13.0)[:, None], ["a"] * 6 + ["b"] * 6 + ["c"]
    with pytest.warns(TenfoldWarning, match='rare class "c"'):
        model = LogisticRidge(cv=3).fit(X, y)
    assert np.isfinite(model.tuning_["error"]).all()
    assert model.coefficients().loc["c"].index.tolist() == ["(intercept)", "x0"]
