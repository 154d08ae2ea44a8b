"""The network: its gradients, its weights, and a length of training that it chooses itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1, make_moons
from sklearn.metrics import log_loss

import tenfold
from support import mixed_table
from tenfold import InputError, NeuralNetworkClassifier, NeuralNetworkRegressor
from tenfold.estimator.base import record_of
from tenfold.predictors.network import forward, parts_of
from tenfold.solvers.distributions import Bernoulli, Multinomial
from tenfold.solvers.network import Trainer
from tenfold.solvers.responses import Normal, Poisson
from tenfold.store.records import validate


@pytest.mark.parametrize("distribution", [Normal(), Poisson(), Bernoulli(), Multinomial(np.eye(3))], ids=type)
def test_the_gradient_equals_differences_of_the_predictors_loss(distribution):
    rng, hidden, outputs = np.random.default_rng(0), (6, 5), distribution.n_outputs
    values, weights = rng.normal(size=(20, 4)).astype(np.float32), rng.uniform(0.5, 2, 20)
    y, offset = rng.integers(max(outputs, 2), size=20), np.full(outputs, 0.2)
    settings = {"rate": 0.1, "decay": 0, "batch": 20, "total": 10, "rng": rng}
    trainer = Trainer(values, y, weights, distribution, offset, 3, hidden, **settings)
    trainer.parameters += rng.normal(0, 0.3, len(trainer.parameters))
    trainer.find_gradient(np.arange(20), 0.0)

    def loss(parameters):
        scores = forward(parts_of(parameters, 3, (4, *hidden, outputs)), values.astype(float))
        return np.average(distribution.losses(y, scores + offset), weights=weights)

    at = trainer.parameters.astype(float)
    differences = [(loss(at + step) - loss(at - step)) / 2e-6 for step in 1e-6 * np.eye(len(at))]
    assert np.count_nonzero(differences) == len(at)
    assert_allclose(trainer.gradient, differences, rtol=1e-3, atol=1e-5)  # training is in single precision


def test_with_no_arguments_it_learns_a_smooth_function_better_than_trees():
    (X, y), (new, truth) = (
        make_friedman1(600, 6, noise=0.5, random_state=0),
        make_friedman1(3000, 6, random_state=1),
    )
    model = NeuralNetworkRegressor().fit(X * 1e6, y)
    assert model.score(new * 1e6, truth) > max(
        0.97, tenfold.GradientBoostingRegressor().fit(X, y).score(new, truth)
    )
    assert "mean of 5 fits" in model.summary()
    tenfold.plots.tuning_curve(model, ax=Figure().subplots()).figure.draw_without_rendering()


def test_it_trains_long_on_a_signal_and_stops_early_on_noise():
    X, y = make_moons(2400, noise=0.2, random_state=0)
    noise, model = np.random.default_rng(0).permutation(y), NeuralNetworkClassifier((32, 32))
    assert model.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95
    passes = model.n_iter_
    assert log_loss(noise[400:], model.fit(X[:400], noise[:400]).predict_proba(X[400:])) < 0.71
    assert model.n_iter_ < passes / 2


def test_weights_set_the_odds():
    X, y = np.random.default_rng(0).normal(size=(1000, 1)), np.arange(1000) % 2
    chances = NeuralNetworkClassifier((8,), max_iter=20).fit(X, y, 1 + 8 * y).predict_proba(X)
    assert chances[:, 1].mean() == pytest.approx(0.9, abs=0.02)


def test_gaps_levels_and_wild_values_need_no_preparation():
    rng = np.random.default_rng(0)
    town, gap, x = rng.integers(60, size=3000), rng.random(3000) < 0.3, rng.normal(size=3000)
    rows = pd.DataFrame({"town": town.astype(str), "x": np.where(gap, np.nan, x)})
    y = rng.normal(size=60)[town] + np.where(gap, 2, x)
    rows.loc[[0, 2999], "x"] = 1e300
    assert (
        NeuralNetworkRegressor((32,), max_iter=30).fit(rows[:2000], y[:2000]).score(rows[2000:], y[2000:])
        > 0.9
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden_layer_sizes": ()},
        {"hidden_layer_sizes": (0,)},
        {"max_iter": 0},
        {"alpha": -1},
        {"batch_size": 0},
    ],
)
def test_a_setting_that_makes_no_sense_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        NeuralNetworkRegressor(**settings).fit(*mixed_table())


def test_a_record_whose_parts_do_not_fit_is_refused():
    network = record_of(NeuralNetworkRegressor((4,), max_iter=1).fit(*mixed_table())).members[0]
    for damaged in (
        replace(network, hidden=(10**9,)),
        replace(network, parameters=network.parameters * np.nan),
        replace(network.inputs, order=network.inputs.order + 1),
    ):
        with pytest.raises(tenfold.ModelFileError):
            validate(damaged)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_column_whose_range_overflows_is_still_learnt():
    y = np.tile([-1.0, 1.0], 30)
    rows = y[:, None] * 1e308
    assert NeuralNetworkRegressor((8,), max_iter=200).fit(rows, y).score(rows, y) > 0.9
