"""Each held-out row's loss under a metric. Predictions are numbers, or one probability for each class."""

from collections.abc import Callable

import numpy as np

from tenfold.arrays import Array

# A probability of exactly 0 would make the log loss infinite.
SMALLEST_PROBABILITY = 1e-15


def squared_error(y: Array, predicted: Array) -> Array:
    return np.asarray(np.square(y - predicted))


def absolute_error(y: Array, predicted: Array) -> Array:
    return np.asarray(np.abs(y - predicted))


def log_loss(y: Array, probabilities: Array) -> Array:
    losses: Array = -np.log(np.maximum(probabilities[..., np.arange(len(y)), y], SMALLEST_PROBABILITY))
    return losses


def brier(y: Array, probabilities: Array) -> Array:
    """(p − y)² for two classes; for more, the sum of that over the classes."""
    n_classes = probabilities.shape[-1]
    total: Array = np.square(probabilities - (y[:, None] == np.arange(n_classes))).sum(axis=-1)
    return total / 2 if n_classes == 2 else total


def misclassified(y: Array, probabilities: Array) -> Array:
    return np.asarray(probabilities.argmax(axis=-1) != y, dtype=np.float64)


# Each accepts leading axes on the predictions, such as one for the settings of a path.
ROW_LOSSES: dict[str, Callable[[Array, Array], Array]] = {
    "mse": squared_error,
    "mae": absolute_error,
    "log_loss": log_loss,
    "brier": brier,
    "error": misclassified,
}


def ratio(top: Array, bottom: Array) -> Array:
    """NaN where there is nothing to average over."""
    return np.asarray(np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0))
