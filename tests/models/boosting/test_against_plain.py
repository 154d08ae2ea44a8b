"""Each growth and loss against a plain, slow implementation, which tries every threshold on exact sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from tenfold import GradientBoostingClassifier, GradientBoostingRegressor

RATE, L2, TREES = 0.3, 2.0, 6
# Leaves are saved in single precision.
TOLERANCE = 1e-5


def cuts(X):
    """Every way to part the rows by one column, with gaps on either side."""
    for x in X.T:
        for value in np.unique(x[~np.isnan(x)]):
            yield x > value
            if np.isnan(x).any():
                yield ~(x <= value)


def score(g, h, rows):
    return (g[rows].sum(axis=0) ** 2 / (h[rows].sum(axis=0) + L2)).sum()


def best_first_leaves(X, g, h, n_leaves=5, min_leaf=8):
    leaves = [np.ones(len(X), dtype=bool)]
    while len(leaves) < n_leaves:
        options = [
            (score(g, h, rows & right) + score(g, h, rows & ~right) - score(g, h, rows), at, right)
            for at, rows in enumerate(leaves)
            for right in cuts(X)
            if min((rows & right).sum(), (rows & ~right).sum()) >= min_leaf
        ]
        gain, at, right = max(options, key=lambda option: option[0], default=(0, 0, 0))
        if gain <= 0:
            break
        rows = leaves.pop(at)
        leaves += [rows & right, rows & ~right]
    return leaves


def symmetric_leaves(X, g, h, depth=2):
    def gain(right):
        parted = [rows for rows in leaves if (rows & right).any() and (rows & ~right).any()]
        whole = sum((g[rows].sum(axis=0) ** 2 / (h[rows].sum(axis=0) + 2 * L2)).sum() for rows in parted)
        return sum(score(g, h, rows & right) + score(g, h, rows & ~right) for rows in parted) - whole

    leaves = [np.ones(len(X), dtype=bool)]
    for _ in range(depth):
        right = max(cuts(X), key=gain)
        leaves = [rows & side for rows in leaves for side in (right, ~right) if (rows & side).any()]
    return leaves


def quantile(values, weights, level):
    return np.quantile(values, level, weights=weights, method="inverted_cdf")


def huber_threshold(residuals, weights):
    return 1.345 * 1.4826 * quantile(np.abs(residuals[residuals != 0]), weights[residuals != 0], 0.5)


def plain_scores(X, y, w, loss, grow):
    if loss == "classes":
        indicators = np.eye(y.max() + 1)[y]
        logs = np.log(w @ indicators)
        start, y = (np.diff(logs), indicators[:, 1:]) if len(logs) == 2 else (logs - logs.mean(), indicators)
    else:
        level, mean = 0.8 if loss == "quantile" else 0.5, np.average(y, weights=w)
        start = {"squared": mean, "poisson": np.log(mean), "gamma": np.log(mean)}.get(
            loss, quantile(y, w, level)
        )
        y = y[:, None]
    scores = np.zeros(y.shape) + start
    for _ in range(TREES):
        r, h = y - scores, np.ones(y.shape)
        if loss == "classes":
            p = special.expit(scores) if y.shape[1] == 1 else special.softmax(scores, axis=1)
            g, h = p - y, p * (1 - p)
        elif loss == "poisson":
            g, h = (np.exp(scores) - y) / mean, np.exp(scores) / mean
        elif loss == "huber":
            threshold = huber_threshold(r[:, 0], w)
            g = -np.clip(r, -threshold, threshold)
        else:
            pinball = np.where(r == 0, 0, (r < 0) - level)
            g = -r if loss == "squared" else 1 - y / np.exp(scores) if loss == "gamma" else pinball
        g, h = g * w[:, None], h * w[:, None]
        for rows in grow(X, g, h):
            step = -g[rows].sum(axis=0) / (h[rows].sum(axis=0) + L2)
            if loss in ("absolute", "quantile", "huber"):
                step = quantile(r[rows, 0], w[rows], level)
                if loss == "huber":
                    step += np.average(np.clip(r[rows, 0] - step, -threshold, threshold), weights=w[rows])
                step *= w[rows].sum() / (w[rows].sum() + L2)
            scores[rows] += RATE * step
    return scores


GROWTHS = {
    "best_first": (best_first_leaves, {"max_leaf_nodes": 5, "min_samples_leaf": 8}),
    "symmetric": (symmetric_leaves, {"max_depth": 2}),
}


def table():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 20, (150, 5)) / 10
    signal = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + rng.normal(0, 0.3, 150)
    X[rng.random(150) < 0.2, 1] = np.nan
    return X, signal, rng.uniform(1, 1.9, 150)


@pytest.mark.parametrize("growth", GROWTHS)
@pytest.mark.parametrize("loss", ["squared", "absolute", "huber", "quantile", "poisson", "gamma"])
def test_a_regressor_equals_the_plain_one(growth, loss):
    (X, signal, weights), (grow, size) = table(), GROWTHS[growth]
    logged = loss in ("poisson", "gamma")
    y, level = np.exp(signal / 2) if logged else signal, 0.8 if loss == "quantile" else 0.5
    model = GradientBoostingRegressor(
        TREES, learning_rate=RATE, l2_regularization=L2, growth=growth, loss=loss, quantile=level, **size
    )
    predictions = model.fit(X, y, weights).predict(X)
    expected = plain_scores(X, y, weights, loss, grow)[:, 0]
    assert_allclose(np.log(predictions) if logged else predictions, expected, atol=TOLERANCE)


@pytest.mark.parametrize("growth", GROWTHS)
@pytest.mark.parametrize("edges", [[0.5], [0, 1]])
def test_a_classifier_equals_the_plain_one(growth, edges):
    (X, signal, weights), (grow, size) = table(), GROWTHS[growth]
    y = np.digitize(signal, edges)
    model = GradientBoostingClassifier(TREES, learning_rate=RATE, l2_regularization=L2, growth=growth, **size)
    expected = plain_scores(X, y, weights, "classes", grow)
    expected = expected[:, 0] if len(edges) == 1 else expected - expected.mean(axis=1, keepdims=True)
    assert_allclose(model.fit(X, y, weights).decision_function(X), expected, atol=TOLERANCE)
