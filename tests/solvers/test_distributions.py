"""Each distribution's link, loss and derivatives agree with one another, with and without an offset."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import PoissonRegressor

from tenfold.solvers.distributions import (
    Bernoulli,
    Distribution,
    Multinomial,
    ScalarCurvature,
    class_contrasts,
)
from tenfold.solvers.least_squares.fit import factorize
from tenfold.solvers.likelihood import Likelihood, first_estimate
from tenfold.solvers.newton import minimize
from tenfold.solvers.rows import Block

N_ROWS = 60
DISTRIBUTIONS = {
    "two classes": Bernoulli(),
    "orthonormal contrasts": Multinomial(class_contrasts(4)),
    "a reference class": Multinomial(class_contrasts(3, reference=1)),
    "an output for each class": Multinomial(np.eye(3)),
}


@pytest.fixture(params=DISTRIBUTIONS)
def case(request):
    """A distribution, with a target, weights, scores and an offset."""
    distribution, rng = DISTRIBUTIONS[request.param], np.random.default_rng(0)
    scores, offset = rng.normal(size=(2, N_ROWS, distribution.n_outputs))
    y = rng.integers(distribution.mean(scores).shape[1], size=N_ROWS)
    return distribution, y, rng.uniform(0.5, 2, N_ROWS), scores, offset + 2


def test_the_loss_is_minus_the_log_of_the_chance_of_the_rows_own_class(case):
    distribution, y, weights, scores, _ = case
    expected = -np.log(distribution.mean(scores)[np.arange(N_ROWS), y])
    assert_allclose(distribution.losses(y, scores), expected)
    assert_allclose(distribution.deviance(y, weights, scores), 2 * weights @ expected)


def test_derivatives_with_an_offset_equal_finite_differences(case):
    distribution, y, weights, scores, offset = case
    loss = distribution.on(y, weights, offset)
    assert_allclose(loss.value(scores), weights @ distribution.losses(y, scores + offset))
    gradient, curvature = loss.derivatives(scores)
    for output, unit in enumerate(np.eye(distribution.n_outputs)):
        above, below = scores + 1e-5 * unit, scores - 1e-5 * unit
        rise = distribution.losses(y, above + offset) - distribution.losses(y, below + offset)
        assert_allclose(gradient[:, output], weights * rise / 2e-5, atol=1e-8)
        second = (loss.derivatives(above)[0] - loss.derivatives(below)[0]) / 2e-5
        assert_allclose(curvature.times(np.tile(unit, (N_ROWS, 1))), second, atol=1e-8)
        for other in range(distribution.n_outputs):
            assert_allclose(curvature.entry(output, other), second[:, other], atol=1e-8)


@pytest.mark.parametrize("has_offset", [False, True])
def test_no_constant_is_better_than_the_start(case, has_offset):
    distribution, y, weights, _, offset = case
    offset = offset if has_offset else None
    scores = np.tile(distribution.start(y, weights, offset), (N_ROWS, 1))
    gradient, _ = distribution.on(y, weights, offset).derivatives(scores)
    assert_allclose(gradient.sum(axis=0), 0, atol=1e-8)


class Poisson(Distribution):
    """Counts with a log link, to show that the solvers need nothing but a distribution."""

    def link(self, mean):
        return np.log(mean)

    def mean(self, scores):
        return np.exp(scores)

    def losses(self, y, scores):
        return special.kl_div(y, np.exp(scores[:, 0]))

    def derivatives(self, y, weights, scores):
        mean = np.exp(scores[:, 0])
        return (weights * (mean - y))[:, None], ScalarCurvature(weights * mean)


def counts(n_rows):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, 3))
    return X, rng.poisson(np.exp(0.5 + X @ [0.3, -0.2, 0])).astype(float), rng.uniform(0.5, 2, n_rows)


def reference_fit(X, y, weights):
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, y, weights)
    return np.append(peer.intercept_, peer.coef_)


@pytest.mark.parametrize("n_rows", [200, 20_000])  # the second starts from a subsample's fit
def test_a_likelihood_fits_counts_with_no_driver_of_its_own(n_rows):
    rows = Block(*counts(n_rows))
    likelihood = Likelihood.of(rows, factorize(rows, intercept=True), Poisson())
    descent, basis = first_estimate(likelihood).descend(), likelihood.basis
    assert descent.converged
    coefficients = basis.uncentered(basis.root @ descent.point.theta)[:, 0]
    assert_allclose(coefficients, reference_fit(rows.design, rows.y, rows.weights), atol=1e-8)
    constant = np.full((n_rows, 1), Poisson().start(rows.y, rows.weights))
    assert_allclose(2 * likelihood.null_loss(), Poisson().deviance(rows.y, rows.weights, constant))


def test_an_offset_of_log_exposure_gives_the_fit_of_rates_weighted_by_exposure():
    X, y, exposure = counts(200)
    loss = Poisson().on(y, np.ones(200), np.log(exposure)[:, None])
    solution = minimize(np.column_stack([np.ones(200), X]), loss, np.zeros(4), np.zeros((4, 1)))
    assert_allclose(solution.coefficients[:, 0], reference_fit(X, y / exposure, exposure), atol=1e-8)
