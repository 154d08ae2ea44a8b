"""The weights of a blend, from its members' held-out predictions.

They are not negative and sum to 1, and they minimise the squared error or the log loss. That is a small convex
problem, quick enough to solve again on each resample of the rows.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from tenfold.arrays import Array, Matrix, Vector

# A member with a smaller weight is not worth its size and its time, and one with so many times the best loss has none.
_LEAST_WEIGHT, _MOST_LOSS = 0.04, 3.0
# The weights are drawn toward equality, as by so many rows. Without that, few rows pick among near equals by luck.
_PRIOR_ROWS = 10.0
_LEAST_CHANCE, _MOST_STEPS = 1e-6, 12
# The inverse temperature has a normal prior about 1, of this precision. The temperature has these limits.
_TEMPERATURE_PRECISION, _TEMPERATURES = 25.0, (0.6, 2.0)


class Mixture(NamedTuple):
    weights: Vector
    temperature: float


def learn_mixture(predictions: list[Array], y: Array, row_weights: Vector) -> Mixture:
    """`predictions` are numbers, or probabilities of the classes whose positions are `y`."""
    rows = np.flatnonzero(row_weights)
    classify, shares, y = predictions[0].ndim == 2, row_weights[rows] / row_weights.sum(), y[rows]
    n_rows = 1 / (shares @ shares)  # Kish's effective number
    with np.errstate(over="ignore"):
        if classify:
            columns = np.maximum([each[rows, y] for each in predictions], _LEAST_CHANCE)
            losses = -np.log(columns) @ shares
        else:
            columns = np.array([each[rows] - y for each in predictions])
            losses = np.square(columns) @ shares
    weights, kept = np.zeros(len(predictions)), np.flatnonzero(losses < _MOST_LOSS * losses.min())
    if len(kept) < 2:
        kept = losses.argmin(keepdims=True)
    while len(kept) > 1:
        if classify:
            found = _of_least_log_loss(columns[kept], shares, _PRIOR_ROWS / n_rows * min(losses.min(), 1))
        else:
            found = _nearest_zero(columns[kept] / np.sqrt(losses.min()), shares, _PRIOR_ROWS / n_rows)
        if (enough := found >= min(_LEAST_WEIGHT, found.max())).all():
            weights[kept] = found
            mean = sum(weights[each] * predictions[each][rows] for each in kept)
            return Mixture(weights, _temperature(np.asarray(mean), y, shares * n_rows) if classify else 1.0)
        kept = kept[enough]
    weights[kept] = 1
    return Mixture(weights, 1.0)


def _nearest_zero(columns: Matrix, shares: Vector, penalty: float) -> Vector:
    """The w on the simplex with the least mean (w · column)² + penalty ‖w‖².

    It is in proportion to the u ≥ 0 with the least of that plus (Σu − 1)² (Lawson and Hanson 1974).
    """
    gram = (columns * shares) @ columns.T + 1 + (penalty + 1e-10) * np.eye(len(columns))
    lower = np.linalg.cholesky(gram)
    found: Vector = optimize.nnls(lower.T, np.linalg.solve(lower, np.ones(len(gram))))[0]
    return found / float(found.sum())


def _of_least_log_loss(chances: Matrix, shares: Vector, penalty: float) -> Vector:
    """Newton's method for a mixture, each of whose steps is a least squares on the simplex (Wang 2007)."""

    def objective(weights: Vector) -> float:
        return float(penalty / 2 * weights @ weights - np.log(weights @ chances) @ shares)

    weights = np.full(len(chances), 1 / len(chances))
    value = objective(weights)
    for _ in range(_MOST_STEPS):
        step = _nearest_zero(chances / (weights @ chances) - 2, shares, penalty) - weights
        while (lower := objective(weights + step)) > value and np.abs(step).max() > 1e-4:
            step /= 2
        weights, value = weights + step, lower
        if np.abs(step).max() < 2e-3:
            break
    return weights


def _temperature(chances: Matrix, y: Array, counts: Vector) -> float:
    """Averaging makes probabilities too shy. Newton's method finds the power that mends that."""
    logs, power = np.log(np.maximum(chances.T, _LEAST_CHANCE), order="C"), 1.0
    own = logs[y, np.arange(len(y))]
    for _ in range(3):
        raised = np.exp(power * logs)
        total = raised.sum(axis=0)
        mean, square = (raised * logs).sum(axis=0) / total, (raised * logs * logs).sum(axis=0) / total
        slope = counts @ (mean - own) + _TEMPERATURE_PRECISION * (power - 1)
        power -= slope / (counts @ (square - mean**2) + _TEMPERATURE_PRECISION)
        power = float(np.clip(power, 1 / _TEMPERATURES[1], 1 / _TEMPERATURES[0]))
    return 1 / power
