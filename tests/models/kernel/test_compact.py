"""The compact fit: a bandwidth for each column, on learnt centres."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as reference
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, LeaveOneOut

import tenfold
from tenfold import KernelLogistic, KernelRidge
from tenfold.findings import collecting
from tenfold.kernels import Gaussian, Matern
from tenfold.models.kernel.centres import learn_centres
from tenfold.models.kernel.relevance import slopes

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 400, 8))


def truth(rows):
    return np.sin(2 * rows[:, 0]) * rows[:, 1]


y = truth(X) + 0.1 * RNG.normal(size=400)


def test_matern_is_that_of_scikit_learn():
    assert_allclose(Matern(2.0)(X, NEW), reference.Matern(2.0, nu=1.5)(X, NEW))


def test_slopes_are_those_of_the_marginal_likelihood():
    points, targets = X[:30, :3], NEW[:30, :2] - NEW[:30, :2].mean(axis=0)

    def loss(theta):
        gram = Matern(1.0)(points * np.exp(theta[:3])) + np.diag(theta[3:])
        return (
            30 * np.log(np.vdot(targets, np.linalg.solve(gram, targets))) + np.linalg.slogdet(gram)[1]
        ) / 2

    noise = np.linspace(0.1, 1, 30)
    expected = approx_fprime(np.append(np.zeros(3), noise), loss, 1e-7)
    assert_allclose(np.concatenate(slopes(points, targets, noise)), expected, atol=1e-4)


def test_it_finds_the_columns_that_matter_and_beats_one_bandwidth():
    model = KernelRidge(method="compact").fit(X, y)
    assert model.relevance_.iloc[:2].min() > 5 * model.relevance_.iloc[2:].max()
    assert model.score(NEW, truth(NEW)) > max(0.85, KernelRidge().fit(X, y).score(NEW, truth(NEW)))
    assert len(tenfold.plots.relevance(model, most=3).patches) == 3
    assert "learnt centres" in str(model.summary())


@pytest.mark.parametrize("cv", ["auto", KFold(4)])
def test_the_curve_is_that_of_refitting_on_the_same_centres(cv):
    rows, target, weights = X[:40], y[:40], np.linspace(0.5, 2, 40)
    model = KernelRidge(alpha=[1.0, 0.01], method="compact", n_components=12, cv=cv)
    basis = model.fit(rows, target, sample_weight=weights)._model.predictor.basis
    whiten = np.linalg.inv(np.linalg.cholesky(basis.matrix(basis.centres))).T
    features = basis.matrix(basis.space.points(model._table(rows))) @ whiten
    for alpha, error in zip(model.tuning_["alpha"], model.tuning_["error"], strict=True):
        ridge, held = tenfold.Ridge(alpha, standardize=False), np.empty(40)
        for train, test in (LeaveOneOut() if cv == "auto" else cv).split(rows):
            held[test] = ridge.fit(features[train], target[train], weights[train]).predict(features[test])
        assert_allclose(error, np.average((held - target) ** 2, weights=weights), rtol=1e-6)
    ridge = tenfold.Ridge(model.alpha_, standardize=False).fit(features, target, weights)
    assert_allclose(model.predict(rows), ridge.predict(features), atol=1e-7)


@pytest.mark.parametrize("cuts", [[0], [-0.5, 0, 0.5]])
@pytest.mark.parametrize("groups", [None, np.arange(400) // 8])
def test_probabilities_are_sharp_for_a_signal_and_shy_for_noise(cuts, groups):
    labels, model = np.digitize(y, cuts), KernelLogistic(method="compact")
    chance = np.log(len(cuts) + 1)
    sharp = model.fit(X, labels, groups=groups).predict_proba(NEW)
    assert log_loss(np.digitize(truth(NEW), cuts), sharp) < 0.6 * chance
    assert log_loss(labels, model.fit(X, labels[::-1], groups=groups).predict_proba(NEW)) < 1.1 * chance


@pytest.mark.parametrize("columns", [1, 2, 4])
def test_a_table_of_few_distinct_rows_is_still_fitted(columns):
    rows = np.random.default_rng(1).integers(0, 2, (300, columns))
    parity = rows.sum(axis=1) % 2
    assert KernelRidge(method="compact").fit(rows, parity).score(rows, parity) > 0.99


@pytest.mark.parametrize(
    "points",
    [X, np.repeat(X[:20], 10, axis=0), np.arange(90.0)[:, None], np.sign(X[:, :3]), X[:2], np.ones((9, 2))],
)
def test_no_centre_is_a_row(points):
    assert cdist(learn_centres(points, 100, np.random.default_rng(0)), points).min() > 1e-6


def test_a_lone_row_gets_no_centre_of_its_own():
    points = np.vstack([np.full((1, 8), 100.0), X[:59]])
    for seed in range(10):
        assert learn_centres(points, 20, np.random.default_rng(seed)).mean(axis=1).max() < 60


@pytest.mark.parametrize("estimator", [KernelRidge, KernelLogistic])
@pytest.mark.parametrize("n_rows", [2, 5, 60])
def test_awkward_columns_fit_and_save_without_a_warning_about_rows(estimator, n_rows, tmp_path):
    frame = pd.DataFrame(
        {"x": X[:60, 0], "same": 1.0, "gaps": [1, np.nan, 3] * 20, "level": list("abc") * 20}
    )
    with collecting() as findings:
        model = estimator(method="compact").fit(frame[:n_rows], np.arange(n_rows) % 2)
        tenfold.save(model, tmp_path / "model")
        assert_array_equal(tenfold.load(tmp_path / "model").predict(frame), model.predict(frame))
    assert "holds_rows" not in [each.kind for each in findings]
    assert model.relevance_["same"] == 0


@pytest.mark.parametrize(
    "options",
    [{"kernel": Gaussian()}, {"loss": "huber"}, {"clip": 2}, {"n_components": None}, {"method": "x"}],
)
def test_settings_that_it_cannot_honour_are_refused(options):
    with pytest.raises(tenfold.InputError, match=next(iter(options))):
        KernelRidge(**{"method": "compact", **options}).fit(X, y)
