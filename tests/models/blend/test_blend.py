"""The blend's weights and temperature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.neighbors import KNeighborsRegressor

import tenfold
from support import mixed_table
from tenfold import BlendClassifier, BlendRegressor, InputError
from tenfold.solvers.blend import learn_mixture

RNG = np.random.default_rng(0)


def test_independent_errors_get_weights_in_inverse_proportion_to_their_variance():
    y = RNG.normal(size=50_000)
    members = [y + RNG.normal(0, spread, len(y)) for spread in (1, 1.5, 100)]
    assert_allclose(learn_mixture(members, y, np.ones(len(y))).weights, [9 / 13, 4 / 13, 0], atol=0.01)


def test_the_weights_of_a_true_mixture_are_found_and_rows_count_as_their_weight():
    members = list(special.softmax(2 * RNG.normal(size=(3, 40_000, 4)), axis=2))
    y = (RNG.random((40_000, 1)) > np.cumsum(0.7 * members[0] + 0.3 * members[1], axis=1)).sum(axis=1)
    mixture = learn_mixture(members, y, np.ones(len(y)))
    assert_allclose([*mixture.weights, mixture.temperature], [0.7, 0.3, 0, 1], atol=0.03)
    counts = RNG.integers(3, size=len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    repeated = learn_mixture([each[rows] for each in members], y[rows], np.ones(len(rows)))
    assert_allclose(learn_mixture(members, y, counts.astype(float)).weights, repeated.weights, atol=1e-3)


def test_members_that_each_know_a_part_are_sharpened():
    parts = RNG.normal(size=(2, 20_000))
    y = (RNG.random(20_000) < special.expit(parts.sum(axis=0))).astype(int)
    members = [special.expit(np.column_stack([-each, each])) for each in parts]
    assert learn_mixture(members, y, np.ones(len(y))).temperature < 0.7


def test_a_blend_is_the_weighted_mean_of_any_estimators_and_beats_each():
    X = RNG.uniform(-1, 1, (2400, 4))
    y = X.sum(axis=1) + (X[:, 0] > 0) * np.sign(X[:, 1]) + RNG.normal(0, 0.3, 2400)
    members = {
        "line": tenfold.Ridge(),
        "tree": tenfold.DecisionTreeRegressor(),
        "near": KNeighborsRegressor(),
    }
    blend, new = BlendRegressor(members).fit(X[:400], y[:400]), (X[400:], y[400:])
    assert blend.weights_.sum() == pytest.approx(1)
    mean = sum(blend.weights_[name] * each.predict(new[0]) for name, each in blend.estimators_.items())
    assert_allclose(blend.predict(new[0]), mean)
    assert blend.score(*new) > max(each.score(*new) for each in blend.estimators_.values())


def test_the_default_blend_opens_from_a_file(tmp_path):
    X, y = mixed_table(classes=3)
    blend = BlendClassifier(cv=2).fit(X, y)
    assert list(blend.weights_.index) == ["ridge", "boosting", "neural"]
    tenfold.save(blend, tmp_path / "blend.tenfold")
    assert_allclose(tenfold.load(tmp_path / "blend.tenfold").predict_proba(X), blend.predict_proba(X))


@pytest.mark.parametrize(
    "estimators", [{}, [tenfold.Ridge()], {"a": tenfold.Ridge}, {"a": tenfold.LogisticRidge()}]
)
def test_members_that_make_no_sense_are_refused(estimators):
    with pytest.raises(InputError, match="estimators"):
        BlendRegressor(estimators).fit(*mixed_table())
