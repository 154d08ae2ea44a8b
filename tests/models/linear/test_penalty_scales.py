"""The conversions between penalties that docs/penalised.md lists."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import linear_model as peers

from tenfold import Lasso, LogisticLasso, LogisticRidge, Ridge

N, ALPHA = 60, 0.04
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 4)) * [1, 2, 0.5, 1]
Y = 7 + X @ [3, -1, 2, 0] + 2 * _rng.normal(size=N)
S = Y.std()


def classes(count):
    return np.argsort(np.argsort(Y)) * count // N


def slopes(family, alpha, y=Y, **settings):
    return family(alpha, standardize=False, **settings).fit(X, y).coef_


def test_ridge_is_scikit_learns_and_the_lasso_with_no_l1_part():
    """`Lasso` has glmnet's scale, which the reference tests check."""
    ours = slopes(Ridge, 20)
    assert_allclose(ours, peers.Ridge(alpha=20).fit(X, Y).coef_)
    assert_allclose(ours, slopes(Lasso, 20 * S / N, l1_ratio=0), rtol=1e-6)


@pytest.mark.parametrize("ratio", [1.0, 0.3])
def test_the_elastic_net_is_scikit_learns_and_the_textbooks(ratio):
    alpha = 0.5
    ours, a = slopes(Lasso, alpha, l1_ratio=ratio), alpha * ratio + alpha * (1 - ratio) / S
    peer = peers.ElasticNet(alpha=a, l1_ratio=alpha * ratio / a, tol=1e-12).fit(X, Y)
    assert_allclose(ours, peer.coef_, atol=1e-6)
    first, second = 2 * N * alpha * ratio, N * alpha * (1 - ratio) / S
    pull = 2 * (X - X.mean(axis=0)).T @ (Y - X @ ours) - 2 * second * ours
    assert_allclose(pull[ours != 0], first * np.sign(ours[ours != 0]), rtol=1e-5)


@pytest.mark.parametrize("count", [2, 3])
def test_logistic_ridge_is_scikit_learns_and_the_logistic_lasso_with_no_l1_part(count):
    y = classes(count)
    ours = slopes(LogisticRidge, 3, y)
    assert_allclose(ours, peers.LogisticRegression(C=1 / 3, tol=1e-10).fit(X, y).coef_, atol=1e-5)
    assert_allclose(ours, slopes(LogisticLasso, 3 / N, y, l1_ratio=0), atol=1e-5)


@pytest.mark.parametrize("ratio", [1.0, 0.3])
def test_the_logistic_lasso_minimises_scikit_learns_objective(ratio):
    """That is C Σ log loss + ρ‖β‖₁ + (1 − ρ)‖β‖²/2, here with C = 1/(nα)."""
    y = classes(2)
    model = LogisticLasso(ALPHA, l1_ratio=ratio, standardize=False).fit(X, y)
    beta = model.coef_.ravel()
    pull = X.T @ (y - expit(X @ beta + model.intercept_)) / (N * ALPHA) - (1 - ratio) * beta
    assert np.count_nonzero(beta) >= 2
    assert_allclose(pull[beta != 0], ratio * np.sign(beta[beta != 0]), rtol=1e-5)
    assert (np.abs(pull[beta == 0]) <= ratio).all()
