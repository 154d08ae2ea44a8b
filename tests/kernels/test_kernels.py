import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.gaussian_process.kernels import ExpSineSquared
from sklearn.metrics import pairwise

from tenfold import InputError
from tenfold.kernels import (
    Function,
    Gaussian,
    Laplacian,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    Precomputed,
    check_kernel,
)

X, Z = np.split(np.random.default_rng(0).normal(size=(50, 9)), [30])
KERNELS = [
    Linear(),
    Polynomial(3),
    Gaussian(),
    Laplacian(4.0),
    Matern(2.0),
    Periodic(2.5, 3.0),
    Function(lambda A, B: (A @ B.T) ** 2),
    2 * Gaussian(columns=[0, 1]) * (Linear(columns=2) + Laplacian()),
]


def test_the_formulas_are_scikit_learns():
    assert_allclose(Linear()(X, Z), X @ Z.T)
    assert_allclose(Polynomial(3)(X, Z), pairwise.polynomial_kernel(X, Z, 3, gamma=1))
    assert_allclose(Gaussian(2.0)(X, Z), pairwise.rbf_kernel(X, Z, gamma=1 / 8))
    assert_allclose(Laplacian(2.0)(X, Z), pairwise.laplacian_kernel(X, Z, gamma=1 / 2))
    assert_allclose(Periodic(1.7, 0.8, columns=0)(X, Z), ExpSineSquared(0.8, 1.7)(X[:, :1], Z[:, :1]))


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: type(kernel).__name__)
def test_each_is_a_kernel_with_its_own_diagonal(kernel):
    assert check_kernel(kernel, X)
    assert_allclose(kernel.diag(X), np.diag(kernel(X)))
    assert_array_equal(clone(kernel)(X, Z), kernel(X, Z))


def test_sums_products_and_multiples():
    one, other = Gaussian(2.0), Polynomial(2)
    combined = np.float64(3) * one + one * other * 0.5
    assert_allclose(combined(X, Z), 3 * one(X, Z) + one(X, Z) * other(X, Z) / 2)
    assert repr(2 * (Linear() + one)) == "2.0 * (Linear() + Gaussian(bandwidth=2.0))"


def test_a_negative_multiple_is_refused_however_it_is_made():
    with pytest.raises(InputError, match="negative multiple"):
        -1 * Linear()
    with pytest.raises(InputError, match="negative multiple"):
        (2 * Linear()).set_params(factor=-1)(X)


def test_parts_are_reached_through_set_params():
    kernel = (Gaussian(1.0) + Linear()).set_params(k1__bandwidth=3.0)
    assert kernel.get_params()["k1__bandwidth"] == 3
    assert_allclose(kernel(X), Gaussian(3.0)(X) + X @ X.T)


def test_blocks_make_up_the_matrix_and_share_one_automatic_bandwidth():
    tall, points = np.split(np.random.default_rng(1).normal(size=(2400, 2)), [1998])
    blocks = list(Gaussian().blocks(tall, points))
    assert len(blocks) > 1
    expected = Gaussian(np.median(pdist(points)))(tall, points)
    for rows, block in blocks:
        assert_allclose(block, expected[rows])


def test_distances_are_those_of_the_features():
    assert_allclose(Linear().distances(X, Z), cdist(X, Z))
    assert_allclose(Gaussian(2.0).distances(X, Z) ** 2, 2 - 2 * Gaussian(2.0)(X, Z))
    assert not np.diag(Polynomial(3).distances(X)).any()


def test_near_rows_far_from_the_rest_keep_their_distance():
    apart = np.vstack([X, X + 1e8])
    assert_allclose(Gaussian(3.0)(apart), np.exp(-cdist(apart, apart, "sqeuclidean") / 18), atol=1e-12)


def test_columns_by_name_or_position():
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"]).assign(word="text")
    expected = Gaussian(1.0)(X[:, [0, 2]])
    assert_allclose(Gaussian(1.0, columns=["a", "c"])(frame, frame.iloc[:, ::-1]), expected)
    assert_allclose(Gaussian(1.0, columns=[0, -2])(frame), expected)
    with pytest.raises(InputError, match='text or a gap in "word"'):
        Linear()(frame)
    with pytest.raises(InputError, match='Did you mean "word"'):
        Linear(columns="wort")(frame)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Gaussian(0), "bandwidth must be a number above 0"),
        (Gaussian([1, 2]), "Only an estimator"),
        (Polynomial(1.5), "degree must be a whole number"),
        (Polynomial(900), "infinite"),
        (Periodic(-1), "period must be"),
        (Linear(columns=9), "X has 9 columns"),
        (Linear(columns=[]), "empty list"),
        (Function(lambda A, B: A), "must take two matrices"),
        (Precomputed(np.eye(3), columns=0), "whole numbers from 0 to 2"),
        (Precomputed() + Linear(), "without a matrix"),
    ],
)
def test_bad_settings_are_named(kernel, message):
    with pytest.raises(InputError, match=message):
        kernel(X)


def test_a_function_may_take_two_rows():
    by_row = Function(lambda x, z: np.exp(-np.sum((x - z) ** 2) / 8))
    assert_allclose(by_row(X, Z), Gaussian(2.0)(X, Z))
    assert_allclose(by_row.diag(X), 1)


def test_the_check_tells_the_two_faults_apart():
    distance, lopsided = check_kernel(cdist, X), check_kernel("precomputed", np.tril(np.ones((4, 4))))
    assert (distance.symmetric, distance.positive_semidefinite, bool(distance)) == (True, False, False)
    assert distance.smallest_eigenvalue == pytest.approx(np.linalg.eigvalsh(cdist(X, X))[0])
    assert (lopsided.symmetric, lopsided.positive_semidefinite, bool(lopsided)) == (False, True, False)
    assert check_kernel("precomputed", (X @ X.T).astype(np.float32))


def test_a_list_of_kernels_can_be_summed_but_a_constant_cannot_be_added():
    assert repr(sum([Gaussian(1.0), Linear()])) == repr(Gaussian(1.0) + Linear())
    with pytest.raises(InputError, match="intercept"):
        1 + Linear()
