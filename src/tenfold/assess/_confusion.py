"""Counts of right and wrong decisions, and the rates made from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Mask, Vector
from tenfold.assess._labels import position_of, proportion
from tenfold.data.sample import check_same_order, to_classes, to_weights
from tenfold.errors import InputError


@dataclass(frozen=True, eq=False)
class Confusion:
    """`matrix` has a row for each actual class, and a column for each predicted one."""

    matrix: pd.DataFrame
    rates: pd.DataFrame
    positive: Any

    def __repr__(self) -> str:
        return f"{self.matrix}\n\n{self.rates}"


def confusion(
    y: Any, predicted: Any, positive: Any = None, *, level: float = 0.95, sample_weight: Any = None
) -> Confusion:
    """The confusion matrix, and its rates with Wilson's intervals.

    Returns
    -------
    A record with `matrix` and `rates`. `rates` has `estimate`, `lower` and `upper` for `sensitivity`,
    `specificity`, `precision`, `miss_rate`, `false_alarm_rate` and `accuracy`. With three or more classes
    and no `positive`, it has them for each class against the rest.
    """
    check_same_order(y=y, predicted=predicted, sample_weight=sample_weight)
    found = [to_classes(y), to_classes(predicted)]
    kinds = {classes.dtype.kind for classes, _ in found}
    numeric = kinds <= set("biuf")  # so that `scores > 0.5` can predict classes of 0 and 1
    if not numeric and kinds & set("biuf"):
        raise InputError(
            "One of y and predicted holds text, and the other numbers. Give both as the classes."
        )
    given = [(classes if numeric else classes.astype(object))[codes] for classes, codes in found]
    if len(given[0]) != len(given[1]):
        raise InputError(f"y has {len(given[0]):,} rows, but there are {len(given[1]):,} predictions.")
    classes, codes = to_classes(np.concatenate(given))
    (actual, decided), weights = codes.reshape(2, -1), to_weights(sample_weight, len(given[0]))
    size = len(classes)
    counts = np.bincount(actual * size + decided, None if sample_weight is None else weights, size * size)
    labels = pd.Index(classes, name="actual")
    matrix = pd.DataFrame(counts.reshape(size, size), labels, labels.rename("predicted"))
    if positive is None and size > 2:
        each = [_rates(actual == code, decided == code, weights, level) for code in range(size)]
        return Confusion(matrix, pd.concat(each, keys=list(classes), names=["class"]), None)
    position = position_of(positive, classes)
    rates = _rates(actual == position, decided == position, weights, level)
    return Confusion(matrix, rates, classes.tolist()[position])


def _rates(actual: Mask, called: Mask, weights: Vector, level: float) -> pd.DataFrame:
    hits_among = {
        "sensitivity": (called, actual),
        "specificity": (~called, ~actual),
        "precision": (actual, called),
        "miss_rate": (~called, actual),
        "false_alarm_rate": (called, ~actual),
        "accuracy": (called == actual, np.ones_like(actual)),
    }
    rates = [proportion(hits[among], weights[among], level) for hits, among in hits_among.values()]
    return pd.DataFrame(rates, pd.Index(hits_among, name="rate"))
