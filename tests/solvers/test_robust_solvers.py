import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.svm import SVR

from tenfold.solvers.robust import fit_absolute, fit_epsilon, fit_huber, fit_quantile, weighted_median


def problem(seed, n=80, p=4):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(n), rng.normal(size=(n, p))])
    y = design @ rng.normal(size=p + 1) + rng.standard_t(2, n)
    if seed % 2:  # ties make the linear program degenerate
        design, y = np.round(design), np.round(y)
    return design, y, rng.uniform(0.2, 3, n)


def linear_program(design, y, weights, up, down, epsilon=0.0):
    n, p = design.shape
    cost = np.concatenate([np.zeros(p), up * weights, down * weights, np.zeros(n)])
    bounds = [(None, None)] * p + [(0, None)] * (2 * n) + [(-epsilon, epsilon)] * n
    equations = np.hstack([design, np.eye(n), -np.eye(n), np.eye(n)])
    return optimize.linprog(cost, A_eq=equations, b_eq=y, bounds=bounds).fun


@pytest.mark.parametrize("seed", range(6))
def test_kinked_losses_reach_the_minimum_of_the_linear_program(seed):
    rows = problem(seed)
    for solution, slopes in [
        (fit_absolute(*rows), (1, 1)),
        (fit_quantile(*rows, quantile=0.3), (0.3, 0.7)),
        (fit_quantile(*rows, quantile=0.999), (0.999, 0.001)),
        (fit_epsilon(*rows, epsilon=0.7), (1, 1, 0.7)),
        (fit_epsilon(*rows, epsilon=1e4), (1, 1, 1e4)),
    ]:
        assert solution.converged
        assert solution.objective == pytest.approx(linear_program(*rows, *slopes), rel=1e-10)


@pytest.mark.parametrize(("alpha", "p"), [(0.5, 4), (300.0, 4), (2.0, 120)])
def test_a_penalised_epsilon_fit_is_support_vector_regression(alpha, p):
    design, y, weights = problem(0, p=p)
    solution = fit_epsilon(design, y, weights, np.append(0, np.full(p, alpha)), epsilon=0.4)
    peer = SVR(kernel="linear", C=1 / alpha, epsilon=0.4, tol=1e-9).fit(design[:, 1:], y, weights)
    assert solution.converged
    assert_allclose(solution.coefficients[1:], peer.coef_[0], atol=1e-5)


@pytest.mark.parametrize(("alpha", "p"), [(0.0, 4), (30.0, 4), (30.0, 120)])
@pytest.mark.parametrize("seed", range(4))
def test_huber_solves_its_estimating_equations_at_its_own_scale(seed, alpha, p):
    design, y, weights = problem(seed, p=p)
    penalty = np.append(0, np.full(p, alpha))
    solution = fit_huber(design, y, weights, penalty)
    residuals, delta = y - design @ solution.coefficients, 1.345 * solution.scale
    assert solution.converged
    assert solution.scale == pytest.approx(weighted_median(np.abs(residuals), weights) / 0.6745, rel=1e-8)
    pull = weights * np.clip(residuals, -delta, delta)
    assert_allclose(pull @ design, penalty * solution.coefficients, atol=1e-7)


@pytest.mark.parametrize("fit", [fit_huber, fit_absolute, lambda *rows: fit_epsilon(*rows, epsilon=0.5)])
def test_how_far_out_an_outlier_lies_changes_nothing(fit):
    design, y, weights = problem(0)
    near, far = (fit(design, np.append(size, y[1:]), weights) for size in (1e3, 1e15))
    assert far.converged
    assert_allclose(far.coefficients, near.coefficients, atol=1e-8)


def test_huber_has_scale_0_when_most_rows_fit_exactly():
    design, _, weights = problem(0)
    y = design @ np.arange(5.0) + 9 * (np.arange(80) < 8)
    solution = fit_huber(design, y, weights)
    assert solution.scale == 0
    assert_allclose(solution.coefficients, np.arange(5.0), atol=1e-10)


def test_the_weighted_median_is_that_of_repeated_values():
    rng = np.random.default_rng(0)
    for _ in range(30):
        values, counts = rng.normal(size=6), rng.integers(1, 4, 6)
        assert weighted_median(values, counts / 10) == np.median(np.repeat(values, counts))
