"""The penalised models with no intercept, separated classes, or no penalty left."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedShuffleSplit

from tenfold import Lasso, LinearRegression, LogisticLasso, LogisticRidge, Ridge

STEPS = np.arange(1, 31)
X = np.c_[np.sin(STEPS), np.cos(2 * STEPS) + 1, STEPS / 10]
Y = 5 + X @ [1, -2, 0.5] + np.sin(7 * STEPS)


@pytest.mark.parametrize("kind", [LogisticLasso, LogisticRidge])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_null_model_without_an_intercept_gives_equal_chances(kind, classes):
    statistics = kind(1e9, fit_intercept=False).fit(X, np.minimum(STEPS % 7, classes - 1)).statistics()
    assert_allclose(statistics[["deviance", "null_deviance"]], 2 * len(X) * np.log(classes), rtol=1e-6)


def test_the_documented_conversion_gives_glmnets_elastic_net_without_an_intercept():
    share = Y.std() / np.sqrt(np.mean(Y**2))
    alpha = 0.3 * 0.5 + 0.3 * 0.5 * share
    model = Lasso(alpha, l1_ratio=0.3 * 0.5 / alpha, fit_intercept=False).fit(X, Y)
    # From glmnet(X, y, alpha = 0.5, lambda = 0.3, intercept = FALSE, thresh = 1e-20).
    assert_allclose(model.coef_, [1.0615071867, -0.1107745645, 2.0547455978], atol=1e-8)
    ridge = Ridge(0.3 * len(X) * share / Y.std(), fit_intercept=False).fit(X, Y)
    assert_allclose(ridge.coef_, Lasso(0.3 * share, l1_ratio=0, fit_intercept=False).fit(X, Y).coef_)


def test_an_elastic_net_path_ends_at_least_squares():
    close = np.c_[X, X[:, 0] + 1e-3 * np.cos(5 * STEPS)]
    model = Lasso([1.0, 0.0], l1_ratio=0.5, cv=3).fit(close, Y)
    assert_allclose(model.path_.iloc[-1, 1:], LinearRegression().fit(close, Y).coef_, rtol=1e-6)


def test_separated_classes_do_not_tune_to_certainty():
    rows, y = load_iris(return_X_y=True)
    rows, y = rows[50:], y[50:]
    easy = np.abs(LogisticRidge(1.0).fit(rows, y).decision_function(rows)) > 2
    model = LogisticRidge().fit(rows[easy], y[easy])
    assert 2 <= model.statistics()["deviance"] < 4
    assert model.alpha_ == model.tuning_["alpha"].min()
    assert "separated" in model.findings_["message"].item()
    assert LogisticRidge(np.geomspace(10, 1e-3, 5)).fit(rows[easy], y[easy]).alpha_ < model.alpha_


def test_ending_the_grid_lowers_the_loss_on_new_rows():
    rows, y = load_breast_cancer(return_X_y=True)
    losses = [
        log_loss(y[test], LogisticRidge(alpha).fit(rows[train], y[train]).predict_proba(rows[test]))
        for train, test in StratifiedShuffleSplit(8, train_size=0.2, random_state=0).split(rows, y)
        for alpha in ("auto", np.geomspace(100, 1e-6, 17))
    ]
    assert np.mean(losses[::2]) < 0.8 * np.mean(losses[1::2])
