"""From scores to decisions."""

from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array
from tenfold.assess._labels import scored_rows
from tenfold.assess._roc import roc
from tenfold.errors import InputError
from tenfold.interface.settings import check_costs, check_number
from tenfold.numerics.probabilities import Costs


def threshold(
    y: Any = None,
    scores: Any = None,
    positive: Any = None,
    *,
    cost: Any = None,
    sensitivity: float | None = None,
    sample_weight: Any = None,
) -> float:
    """The score at or above which a row should be called positive.

    Parameters
    ----------
    y, scores, positive
        Held-out rows, as for `roc`. The threshold is fitted to them, so judge it on others.
    cost : (miss, false alarm), "FN:FP", or their ratio
        With rows, the threshold of least total cost on them. Without, FP / (FN + FP), which is best
        for calibrated probabilities.
    sensitivity : float
        The highest threshold that finds at least this share of the positive rows.
    """
    if (cost is None) == (sensitivity is None):
        raise InputError("Give either cost= or sensitivity=.")
    if cost is not None and y is None and scores is None:
        return Costs(*check_costs("cost", cost), positive=1).threshold
    if y is None or scores is None:
        raise InputError("This threshold needs both y and scores.")
    curve = roc(y, scores, positive, sample_weight=sample_weight).curve
    if cost is None:
        # Sums of weights round, so the share may fall short by a trace.
        enough = curve["tpr"] >= check_number("sensitivity", sensitivity, 0, 1) - 1e-12
        return float(curve["threshold"][enough.idxmax()])
    miss, false_alarm = check_costs("cost", cost)
    rows = scored_rows(y, scores, positive, sample_weight)
    share = np.average(rows.is_positive, weights=rows.weights)
    total = miss * share * (1 - curve["tpr"]) + false_alarm * (1 - share) * curve["fpr"]
    return float(curve["threshold"][total.idxmin()])


def least_cost(probabilities: Any, costs: Any, classes: Any = None) -> Array:
    """For each row, the decision with the least expected cost.

    Parameters
    ----------
    probabilities : array
        The output of `predict_proba`, or a frame whose columns are the row labels of `costs`.
    costs : array or frame
        The cost of each decision (column) when each class (row) is true. There may be more decisions
        than classes, such as one to refer a row to a person.
    classes : array, optional
        The model's `classes_`, to which a frame's rows are matched by label.

    Returns
    -------
    A frame's column labels; for an array, `classes`, or else positions.
    """
    labels = None if classes is None else np.asarray(classes)
    if isinstance(costs, pd.DataFrame):
        order = sorted(costs.index) if labels is None else labels.tolist()
        if sorted(costs.index) != sorted(order):
            raise InputError("The rows of costs must be labelled with the classes, once each.")
        if isinstance(probabilities, pd.DataFrame) and set(probabilities.columns) == set(order):
            probabilities = probabilities[order]
        costs, labels = costs.loc[order], costs.columns.to_numpy()
    chances, matrix = np.asarray(probabilities, dtype=np.float64), np.asarray(costs, dtype=np.float64)
    if chances.ndim != 2 or matrix.ndim != 2 or chances.shape[1] != len(matrix):
        raise InputError(
            f"costs needs a row for each column of probabilities; their shapes are {matrix.shape} and {chances.shape}."
        )
    if not (np.isfinite(chances).all() and np.isfinite(matrix).all()):
        raise InputError("probabilities and costs must be finite.")
    if (chances < 0).any():
        raise InputError("probabilities cannot be negative. Pass the output of predict_proba.")
    if labels is not None and len(labels) != matrix.shape[1]:
        raise InputError("With more decisions than classes, give costs as a frame whose columns name them.")
    best: Array = (chances @ matrix).argmin(axis=1)
    return best if labels is None else labels[best]
