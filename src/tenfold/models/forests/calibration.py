"""Honest probabilities from a forest's votes, which can be exactly 0 and are often too sure or too shy."""

import numpy as np
from scipy.optimize import minimize_scalar

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.predictors.trees.bagged import TEMPERATURES, Calibration

SMOOTHINGS = (0.003, 0.03, 0.3)
# Two numbers are settled long before this many rows.
MOST_ROWS = 20_000


def fit_calibration(votes: Matrix, y: Indices, weights: Vector, class_weights: Vector) -> Calibration:
    """The calibration of least log loss on held-out votes. Rows of NaN have none."""
    shares = np.maximum(class_weights / class_weights.sum(), 1e-100)
    rows = np.flatnonzero(~np.isnan(votes[:, 0]))
    if len(rows) == 0:
        return Calibration(shares, SMOOTHINGS[-1], 1.0)
    if len(rows) > MOST_ROWS:
        rows = np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False)
    votes, y, weights = votes[rows], y[rows], weights[rows] / weights[rows].sum()
    # One more row's worth of doubt keeps the temperature up when every held-out vote is right.
    doubt = 1 / (len(rows) + 1)
    targets = weights[:, None] * ((1 - doubt) * (y[:, None] == np.arange(len(shares))) + doubt * shares)

    def loss(log_temperature: float, smoothing: float) -> float:
        calibration = Calibration(shares, smoothing, np.exp(log_temperature))
        return -float(np.vdot(targets, calibration.log_probabilities(votes)))

    searches = [
        minimize_scalar(loss, args=(smoothing,), bounds=np.log(TEMPERATURES), options={"xatol": 0.01})
        for smoothing in SMOOTHINGS
    ]
    best = int(np.argmin([search.fun for search in searches]))
    return Calibration(shares, SMOOTHINGS[best], float(np.exp(searches[best].x)))
