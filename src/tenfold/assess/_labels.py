"""Labels and scores as arrays."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tenfold.arrays import Array, Mask, Vector
from tenfold.data.sample import check_same_order, to_classes, to_numbers, to_weights
from tenfold.errors import InputError, quote, quote_all, suggestion
from tenfold.interface.settings import check_level
from tenfold.resampling.bootstrap import Estimate, wilson


class Scored(NamedTuple):
    """Rows of weight above 0: whether each is of the `positive` class, and its score."""

    is_positive: Mask
    scores: Vector
    weights: Vector
    positive: Any


def scored_rows(y: Any, scores: Any, positive: Any, sample_weight: Any = None) -> Scored:
    """`scores` has a number for each row, or is the output of `predict_proba`."""
    check_same_order(y=y, scores=scores, sample_weight=sample_weight)
    classes, codes = to_classes(y)
    position = position_of(positive, classes)
    if np.ndim(scores) == 2 and np.shape(scores)[1] == len(classes):
        scores = np.asarray(scores)[:, position]
    values, weights = to_numbers(scores, "scores"), to_weights(sample_weight, len(codes))
    if len(values) != len(codes):
        raise InputError(f"y has {len(codes):,} rows, but there are {len(values):,} scores.")
    kept = weights > 0
    is_positive = codes[kept] == position
    if is_positive.all() or not is_positive.any():
        raise InputError("y has only one class, so scores cannot be compared between classes.")
    return Scored(is_positive, values[kept], weights[kept], classes.tolist()[position])


def position_of(positive: Any, classes: Array) -> int:
    """Where the positive class is among the sorted classes. Of two, it is the last by default."""
    labels = classes.tolist()
    if positive is None:
        if len(labels) > 2:
            raise InputError(f"y has the classes {quote_all(labels)}. Name the one to detect with positive=.")
        return len(labels) - 1
    if positive not in labels:
        raise InputError(f"y has no class {quote(positive)}. {suggestion(positive, labels)}")
    return int(labels.index(positive))


def normal_reach(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return float(special.ndtri((1 + check_level(level)) / 2))


def effective_rows(weights: Vector) -> float:
    """Kish's count: as many equally weighted rows would give a mean the same variance."""
    return float(weights.sum() ** 2 / (weights @ weights))


def proportion(hits: Mask, weights: Vector, level: float) -> Estimate:
    """The weighted share of hits, with Wilson's interval. It is undefined without rows."""
    if not weights.any():
        return Estimate(np.nan, np.nan, np.nan)
    share = float(np.average(hits, weights=weights))
    return Estimate(share, *wilson(share, effective_rows(weights), normal_reach(level)).tolist())
