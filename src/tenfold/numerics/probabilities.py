"""From the scores of classes to their probabilities, and from those to a decision."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from tenfold.arrays import Array, Indices, Mask, Matrix

Link = Literal["identity", "log", "logit"]


def probabilities(scores: Array) -> Array:
    """Class probabilities from scores on the last axis: one log odds, or one score for each class."""
    if scores.shape[-1] == 1:
        return np.asarray(special.expit(np.concatenate([-scores, scores], axis=-1)))
    return np.asarray(special.softmax(scores, axis=-1))


def softplus(values: Array) -> Array:
    """log(1 + exp(x)) without overflow."""
    return np.asarray(np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values))))


def over_all_classes(probabilities: Array, present: Mask, n_rows: int) -> Matrix:
    """Probabilities of the classes `present` in training, as probabilities of every class.

    A class that none of the `n_rows` had gets the chance of half a row, so that its log loss is
    finite and the same for every model.
    """
    if present.all():
        return probabilities
    chance = 0.5 / (n_rows + len(present) / 2)
    full = np.full((*probabilities.shape[:-1], len(present)), chance)
    full[..., present] = probabilities * (1 - chance * np.count_nonzero(~present))
    return full


@dataclass(frozen=True)
class Costs:
    """The costs of a miss and of a false alarm, for the class at position `positive` of two."""

    miss: float
    false_alarm: float
    positive: int

    @property
    def threshold(self) -> float:
        """The probability above which calling a row positive has the lower expected cost."""
        return self.false_alarm / (self.miss + self.false_alarm)


def decide(probabilities: Array, costs: Costs | None) -> Indices:
    """The position of the class to predict: the most probable or, with costs, the cheapest."""
    if costs is None:
        return np.asarray(probabilities.argmax(axis=1))
    return np.where(probabilities[:, costs.positive] >= costs.threshold, costs.positive, 1 - costs.positive)


def from_scores(scores: Array, link: Link) -> Array:
    """Numbers or probabilities, from scores whose last axis is the outputs."""
    if link == "logit":
        return probabilities(scores)
    return np.exp(scores[..., 0]) if link == "log" else scores[..., 0]


def tempered(chances: Array, temperature: float) -> Array:
    """Probabilities made surer by a temperature under 1, or less sure by one above it."""
    powers = chances ** (1 / temperature)
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
