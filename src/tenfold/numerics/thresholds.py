"""The chances of ordered classes, when logit P(y ≤ k) = threshold_k − score.

A class lies between two thresholds. With u and l for its upper and lower one, each less the score,

    P(class) = σ(u) − σ(l) = σ(u) σ(−l) (1 − exp(l − u)).

The product keeps its digits far out in the tails, where the difference would not.
"""

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.numerics.probabilities import softplus


def class_limits(thresholds: Vector) -> tuple[Vector, Vector]:
    """The upper and the lower threshold of each class. The outermost are infinite."""
    return np.append(thresholds, np.inf), np.append(-np.inf, thresholds)


def log_chance(upper: Array, lower: Array, score: Array) -> Array:
    """Of the class between two thresholds."""
    return np.asarray(np.log(-np.expm1(lower - upper)) - softplus(score - upper) - softplus(lower - score))


def log_chances(thresholds: Vector, scores: Vector) -> Matrix:
    """Rows × classes, from the lowest class."""
    return log_chance(*class_limits(thresholds), scores[:, None])
