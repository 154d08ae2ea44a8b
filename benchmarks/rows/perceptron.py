"""The perceptron: one pass over the rows, in order."""

from typing import Any

import numpy as np
from sklearn.linear_model import Perceptron

import tenfold
from benchmarks import workloads
from benchmarks.contest import FASTEST, Contest, Entry, Row


def _plain_rule(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    theta, intercept = np.zeros(X.shape[1]), 0.0
    for x, sign in zip(X, (2 * y - 1).tolist(), strict=True):
        if (theta @ x + intercept >= 0) != (sign > 0):
            theta += sign * x
            intercept += sign
    return np.append(theta, intercept)


def _contest(threads: int) -> Contest:
    X, y = workloads.linear(1_000_000, 50, classes=True)

    def judge(ours: np.ndarray, peers: dict[str, Any]) -> tuple[bool, str]:
        difference = np.abs(ours - _plain_rule(X, y)).max()
        return difference == 0, f"weights differ from the plain rule's by {difference:.0g}"

    ours = Entry(
        lambda: tenfold.Perceptron().partial_fit(X, y),
        lambda model: np.append(model.coef_, model.intercept_),
    )
    peer = Entry(lambda: Perceptron(max_iter=1, tol=None, shuffle=False).fit(X, y))
    return Contest(ours, {"scikit-learn": lambda: peer}, judge)


ROWS = [Row("P1", "perceptron, one pass in order; 1,000,000 × 50", _contest, {FASTEST: 2})]
