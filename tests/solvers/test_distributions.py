"""Each distribution's link, loss and derivatives agree with one another, with and without an offset."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tenfold.solvers.distributions import Bernoulli, Multinomial, class_contrasts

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
