import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.datasets import load_breast_cancer

import tenfold
from tenfold import InputError, Perceptron, TenfoldWarning
from tenfold.assess import mistake_bound

streams = given(
    seed=st.integers(0, 10_000),
    n=st.integers(2, 150),
    width=st.integers(1, 25),
    n_classes=st.integers(2, 4),
    intercept=st.booleans(),
)


def separable(seed, n, width, n_classes=2, intercept=True):
    """Half of the seeds give whole numbers, and so many scores of exactly 0."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width)) * 2
    X = np.round(X) if seed % 2 else X
    X[~X.any(axis=1), 0] = 1
    return X, np.argmax(
        X @ rng.normal(size=(width, n_classes)) + intercept * rng.normal(size=n_classes), axis=1
    )


def plain_rule(X, y, n_classes, intercept):
    """θ, its mean over the stream, and the rows (from 1) that were mistakes."""
    theta, total, wrong = np.zeros((1 if n_classes == 2 else n_classes, X.shape[1] + 1)), 0, []
    for row, (x, target) in enumerate(zip(np.column_stack([X, np.full(len(y), intercept)]), y, strict=True)):
        scores = theta @ x
        guess = int(scores[0] >= 0) if n_classes == 2 else np.flatnonzero(scores == scores.max())[-1]
        if guess != target:
            wrong.append(row + 1)
            if n_classes == 2:
                theta[0] += (2 * target - 1) * x
            else:
                theta[target] += x
                theta[guess] -= x
        total = total + theta
    return theta, total / len(y), wrong


def weights_of(model):
    return np.column_stack([model.coef_, model.intercept_])


@settings(max_examples=60)
@streams
def test_a_stream_in_any_batches_follows_the_plain_rule(seed, n, width, n_classes, intercept):
    X, y = separable(seed, n, width, n_classes, intercept)
    theta, mean, wrong = plain_rule(X, y, n_classes, intercept)
    last, averaged = (Perceptron(fit_intercept=intercept, average=average) for average in (False, True))
    for index, rows in enumerate(np.array_split(np.arange(n), min(n, 1 + seed % 5))):
        form = (np.array, sparse.csc_matrix, np.asfortranarray)[(seed + index) % 3]
        for model in (last, averaged):
            model.partial_fit(form(X[rows]), y[rows], classes=range(n_classes))
    assert_array_equal(weights_of(last), theta)
    assert_allclose(weights_of(averaged), mean, atol=1e-11)
    assert last.mistakes_ == len(wrong)
    assert last.mistake_curve_["rows"][1 : len(wrong) + 1].tolist() == wrong


@settings(max_examples=100)
@streams
def test_mistakes_never_exceed_the_bound(seed, n, width, n_classes, intercept):
    X, y = separable(seed, n, width, n_classes, intercept)
    if len(set(y)) > 1:
        found = mistake_bound(X, y, fit_intercept=intercept)
        passes = int(min(found.bound, 1e6)) + 1
        model = Perceptron(fit_intercept=intercept, shuffle=True, random_state=seed, max_iter=passes).fit(
            X, y
        )
        assert model.mistakes_ <= found.bound
        assert found.margin <= found.margin_ceiling <= found.margin * (1 + 1e-8)
        assert_array_equal(model.predict(X), y)


def test_the_bound_is_attained_by_orthogonal_rows():
    X, y = np.vstack([np.eye(7), -np.ones(7)[None] / 7**0.5]), [0] * 7 + [1]
    found = mistake_bound(X, y, fit_intercept=False)
    assert Perceptron(fit_intercept=False).fit(X, y).mistakes_ == 7 <= found.bound < 7 + 1e-10


@pytest.mark.parametrize("seed", range(4))
def test_the_margin_is_the_distance_to_the_convex_hull(seed):
    X, y = separable(seed, 1500, 6)
    rows = np.column_stack([X, np.ones(len(y))]) * (2 * y - 1)[:, None]
    # SciPy 1.15's nnls stops short of the optimum on these wide problems.
    system, target = np.vstack([rows.T, np.ones(len(y))]), np.append(np.zeros(7), 1)
    shares = optimize.lsq_linear(system, target, (0, np.inf), method="bvls", tol=1e-14).x
    for found in (mistake_bound(X, y), mistake_bound(sparse.csr_array(X), y)):
        assert found.margin == pytest.approx(np.linalg.norm(shares @ rows) / shares.sum(), rel=1e-8)
        assert found.radius == pytest.approx(np.linalg.norm(rows, axis=1).max())
        assert found.bound == pytest.approx((found.radius / found.margin) ** 2)


def test_a_margin_of_a_hundred_millionth_of_the_radius_is_certified():
    found = mistake_bound(*load_breast_cancer(return_X_y=True))
    assert found.margin < 1e-8 * found.radius
    assert found.margin == pytest.approx(found.margin_ceiling, rel=1e-5)


def test_an_offset_does_not_hide_that_rows_are_separable():
    with pytest.warns(TenfoldWarning, match="too thin"):
        found = mistake_bound(1e9 + np.arange(4.0)[:, None], [0, 0, 1, 1])
    assert found.margin == pytest.approx(0.5e-9, rel=1e-6)


@pytest.mark.parametrize(
    ("X", "y", "intercept"),
    [
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], True),
        ([[1], [1], [2]], [0, 1, 1], True),
        ([[1], [2]], [0, 1], False),
        ([[0], [0]], [0, 1], False),
        (np.random.default_rng(0).normal(size=(900, 8)), np.arange(900) % 3, True),
    ],
)
def test_rows_that_cannot_be_separated_have_no_bound(X, y, intercept):
    with pytest.warns(TenfoldWarning, match="cannot be separated"):
        found = mistake_bound(X, y, fit_intercept=intercept)
    assert (found.separable, found.margin, found.bound) == (False, 0, np.inf)


def test_fit_ends_with_no_mistakes_or_says_that_it_has_not():
    X, y = np.arange(10.0, 14)[:, None], [0, 0, 1, 1]
    with pytest.warns(TenfoldWarning, match="not converged"):
        assert not Perceptron(max_iter=5).fit(X, y).converged_
    for model in (Perceptron(max_iter=10_000), Perceptron(standardize=True)):
        assert model.fit(X, y).predict(X).tolist() == y
        assert model.converged_


def test_a_score_of_0_predicts_the_last_class():
    model = Perceptron().partial_fit([[1.0]], ["yes"], classes=["no", "yes"])
    assert (model.mistakes_, model.predict([[-5.0]])[0]) == (0, "yes")
    assert not hasattr(model, "predict_proba")


def test_a_long_stream_needs_no_more_memory_and_survives_saving(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6000, 3)), rng.integers(0, 2, 6000)
    whole, parted, sizes = Perceptron(average=True).partial_fit(X, y), Perceptron(average=True), []
    for rows in np.split(np.arange(6000), 4):
        tenfold.save(parted.partial_fit(X[rows], y[rows]), tmp_path / "model.tenfold")
        parted = tenfold.load(tmp_path / "model.tenfold")
        sizes.append(len(pickle.dumps(parted)))
    assert max(sizes) - min(sizes) < 16
    assert_array_equal(weights_of(parted), weights_of(whole))
    pd.testing.assert_frame_equal(parted.mistake_curve_, whole.mistake_curve_)
    curve, wrong = whole.mistake_curve_[1:-1], np.array(plain_rule(X, y, 2, True)[2])
    assert_array_equal(curve["rows"], wrong[curve["mistakes"] - 1])


def test_a_fraction_of_weight_makes_that_fraction_of_a_step():
    assert weights_of(Perceptron().partial_fit([[2.0]], [0], [0, 1], [0.25])).tolist() == [[-0.5, -0.25]]


def test_overflow_is_an_error():
    with pytest.raises(InputError, match="overflowed"):
        Perceptron().fit([[1e200], [-1e200]], [0, 1])


def test_the_plot_shows_the_count_and_the_bound():
    X, y = separable(0, 100, 3)
    model, found = Perceptron().fit(X, y), mistake_bound(X, y)
    count, bound = tenfold.plots.mistakes(model, found, ax=Figure().subplots()).lines
    assert (count.get_ydata()[-1], bound.get_ydata()[0]) == (model.mistakes_, found.bound)


def test_an_average_that_lags_behind_a_perfect_pass_is_said():
    X, y = np.arange(10.0, 14.0)[:, None], np.array([0, 0, 1, 1])
    with pytest.warns(TenfoldWarning, match="averaged weights .* misclassify 2 training rows"):
        model = Perceptron(average=True).fit(X, y)
    assert np.count_nonzero(model.predict(X) != y) == 2
    assert Perceptron(average=True).fit(X - 11.5, y).findings_.empty
