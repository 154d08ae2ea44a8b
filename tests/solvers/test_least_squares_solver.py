from fractions import Fraction

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tenfold import InputError
from tenfold.solvers.least_squares.extended import Extended
from tenfold.solvers.least_squares.fit import least_squares, solve
from tenfold.solvers.rows import Block


class SmallBlocks(Block):
    """Blocks with fewer rows than columns, as the last partition of a table may have."""

    def blocks(self):
        return (self.take(slice(start, start + 3)) for start in range(0, len(self), 3))


def powers(degree, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(3, 9, 40)
    return x[:, None] ** np.arange(1, degree + 1), 1e3 * rng.normal(size=40), rng.integers(1, 3, 40) * 1.0


@pytest.mark.parametrize("degree", [2, 5, 9])
@pytest.mark.parametrize("kind", [Block, SmallBlocks])
def test_coefficients_and_variances_match_sixty_digit_arithmetic(degree, kind):
    X, y, weights = powers(degree)
    with mpmath.workdps(60):
        design = mpmath.matrix(np.column_stack([np.ones(40), X]).tolist())
        weighted = design.T * mpmath.diag(weights.tolist())
        inverse = (weighted * design) ** -1
        exact = [float(each) for each in inverse * weighted * mpmath.matrix(y.tolist())]
        variances = [float(inverse[term, term]) for term in range(degree + 1)]
    fit = solve(kind(X, y, weights))
    assert_allclose([fit.intercept, *fit.coefficients], exact, rtol=1e-11)
    # Refinement adds six digits to the 16 − log₁₀(condition) that QR gives.
    errors = np.linalg.norm(fit.basis.uncentered(fit.basis.root), axis=1)
    assert_allclose(errors[1:], np.sqrt(variances[1:]), rtol=1e-12 + 1e-21 * fit.condition)
    # The intercept's is carried from the centre to the origin in plain doubles.
    assert_allclose(errors[0], np.sqrt(variances[0]), rtol=1e-10)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_later_columns_are_the_aliased_ones(offset):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 5000)) + offset
    X = np.column_stack([a, np.full(5000, 0.1), 1e-20 * b, a + b, 0 * a, c, a - b])
    y, weights = b - offset + rng.normal(size=5000), rng.uniform(0.1, 3, 5000)
    fit, plain = least_squares(X, y, weights), least_squares(X[:, [0, 2, 5]], y, weights)
    assert fit.aliased.tolist() == [False, True, False, True, True, False, True]
    assert (fit.basis.recipes != 0).T.tolist() == [[0, 0, 0], [1, 1, 0], [0, 0, 0], [1, 1, 0]]
    assert_allclose(fit.basis.recipes[:2, 3], [1, -1e20], rtol=1e-6)
    assert_allclose(fit.coefficients[~fit.aliased], plain.coefficients, rtol=1e-9)
    assert_allclose([fit.rss, fit.tss], [plain.rss, plain.tss], rtol=1e-10)


def test_no_columns_leave_the_mean_or_nothing():
    y = np.array([1.0, 2, 6])
    mean, nothing = (least_squares(np.empty((3, 0)), y, intercept=flag) for flag in (True, False))
    assert_allclose([mean.intercept, mean.rss, nothing.intercept, nothing.rss], [3, 14, 0, 41])


def test_values_too_large_to_square_are_refused():
    with pytest.raises(InputError, match="Rescale"):
        least_squares(np.array([[1e200], [0], [-1e200]]), np.arange(3.0))


def test_an_extended_product_keeps_digits_that_cancel():
    left, right = np.random.default_rng(0).normal(size=(2, 500))
    right -= left * (left @ right) / (left @ left) * (1 - 1e-9)
    exact = float(sum(Fraction(one) * Fraction(other) for one, other in zip(left, right, strict=True)))
    assert (Extended.of(left) @ Extended.of(right)).high == pytest.approx(exact, rel=1e-11, abs=0)
