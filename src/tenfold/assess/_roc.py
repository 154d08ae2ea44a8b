"""How well scores rank the rows of one class above the others."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn import metrics

from tenfold.arrays import Vector
from tenfold.assess._labels import Scored, effective_rows, normal_reach, scored_rows
from tenfold.errors import InputError
from tenfold.interface.settings import check_number
from tenfold.resampling.bootstrap import wilson


class PairedTest(NamedTuple):
    """The first curve's AUC less the second's, with its interval, its z statistic and a two-sided p-value."""

    difference: float
    lower: float
    upper: float
    statistic: float
    p_value: float


@dataclass(frozen=True, eq=False)
class Roc:
    """`curve` has `threshold`, `fpr` and `tpr`: the rates when scores at or above a threshold are called
    positive. `lower` and `upper` are DeLong's interval of `auc`, cut to lie within 0 and 1. If the
    scores separate the classes it has no width, however few the rows, and means nothing."""

    auc: float
    lower: float
    upper: float
    variance: float
    level: float
    positive: Any
    curve: pd.DataFrame = field(repr=False)
    _rows: Scored = field(repr=False)

    def partial_auc(self, max_fpr: float, *, standardize: bool = False) -> float:
        """The area up to a false-positive rate. Standardised (McClish 1989), chance is 0.5 and perfect is 1."""
        if check_number("max_fpr", max_fpr, 0, 1) == 0:
            raise InputError("max_fpr must be above 0.")
        fpr, tpr = self.curve["fpr"].to_numpy(), self.curve["tpr"].to_numpy()
        inside = np.searchsorted(fpr, max_fpr)  # the segment that ends here reaches max_fpr
        end = np.interp(max_fpr, fpr[inside - 1 : inside + 1], tpr[inside - 1 : inside + 1])
        area = float(np.trapezoid(np.append(tpr[:inside], end), np.append(fpr[:inside], max_fpr)))
        chance = max_fpr**2 / 2
        return (1 + (area - chance) / (max_fpr - chance)) / 2 if standardize else area

    def compare(self, other: "Roc") -> PairedTest:
        """DeLong's paired test against another curve of the same rows."""
        ours, theirs = self._rows, other._rows
        same_classes = np.array_equal(ours.is_positive, theirs.is_positive)
        if not (same_classes and np.array_equal(ours.weights, theirs.weights)):
            raise InputError("A paired test needs two curves of the same rows, weights and positive class.")
        difference = self.auc - other.auc
        error = np.sqrt(_delong_variance(ours, _placements(ours) - _placements(theirs)))
        with np.errstate(divide="ignore"):
            z = float(difference / error) if difference else 0.0
        half = normal_reach(self.level) * float(error)
        p_value = float(2 * special.ndtr(-abs(z)))
        return PairedTest(difference, difference - half, difference + half, z, p_value)


def roc(y: Any, scores: Any, positive: Any = None, *, level: float = 0.95, sample_weight: Any = None) -> Roc:
    """The ROC curve, and the area under it with its interval (DeLong, DeLong and Clarke-Pearson 1988).

    Parameters
    ----------
    y : array
        Each row's class.
    scores : array
        Higher means more likely positive; the direction is never flipped to suit the data. They should
        come from one model, since each fold's model has its own offset.
    positive : class, optional
        The class to detect. Of two, the last in sorted order by default.

    Returns
    -------
    A record with `auc`, `lower`, `upper`, `variance` and `curve`, and the methods
    `partial_auc(max_fpr)` and `compare(other)`.
    """
    rows = scored_rows(y, scores, positive, sample_weight)
    placements = _placements(rows)
    auc = float(np.average(placements[rows.is_positive], weights=rows.weights[rows.is_positive]))
    variance = _delong_variance(rows, placements)
    lower, upper = np.clip(auc + normal_reach(level) * np.sqrt(variance) * np.array([-1, 1]), 0, 1)
    fpr, tpr, thresholds = metrics.roc_curve(
        rows.is_positive, rows.scores, sample_weight=rows.weights, drop_intermediate=False
    )
    curve = pd.DataFrame({"threshold": thresholds, "fpr": fpr, "tpr": tpr})
    return Roc(auc, float(lower), float(upper), variance, level, rows.positive, curve, rows)


def _placements(rows: Scored) -> Vector:
    """For each row, the share of the other class that it is on the right side of. A tie counts one half."""
    rank = np.unique(rows.scores, return_inverse=True)[1]

    def share_below(side: Any) -> Vector:
        weights = np.bincount(rank, rows.weights * side)
        return np.asarray((np.cumsum(weights) - weights / 2)[rank] / weights.sum())

    return np.where(rows.is_positive, share_below(~rows.is_positive), 1 - share_below(rows.is_positive))


def _delong_variance(rows: Scored, placements: Vector) -> float:
    """The sum, over both classes, of the variance of the mean placement. A class of one row has none."""
    total = 0.0
    for side in (rows.is_positive, ~rows.is_positive):
        shares, count = rows.weights[side] / rows.weights[side].sum(), effective_rows(rows.weights[side])
        if count <= 1:
            return np.nan
        deviations = placements[side] - shares @ placements[side]
        total += np.square(shares * deviations).sum() * count / (count - 1)
    return float(total)


@dataclass(frozen=True, eq=False)
class PrecisionRecall:
    """`curve` has `threshold`, `recall` and `precision`. Guessing has the precision `prevalence`.
    `lower` and `upper` are the interval of `average_precision`."""

    average_precision: float
    lower: float
    upper: float
    prevalence: float
    positive: Any
    curve: pd.DataFrame = field(repr=False)


def precision_recall(
    y: Any, scores: Any, positive: Any = None, *, level: float = 0.95, sample_weight: Any = None
) -> PrecisionRecall:
    """Precision against recall at every threshold. The arguments are those of `roc`.

    The average precision is a mean, over the positive rows, of numbers from 0 to 1. Its interval is Wilson's
    for a share of that many rows, which is approximate: it takes no account of the number of negative rows.

    Returns
    -------
    A record with `curve`, `average_precision`, its `lower` and `upper`, and `prevalence`.
    """
    rows = scored_rows(y, scores, positive, sample_weight)
    precision, recall, thresholds = metrics.precision_recall_curve(
        rows.is_positive, rows.scores, sample_weight=rows.weights
    )
    points = {"threshold": thresholds[::-1], "recall": recall[-2::-1], "precision": precision[-2::-1]}
    curve = pd.DataFrame(points)
    average = float(np.diff(curve["recall"], prepend=0) @ curve["precision"])
    trials = effective_rows(rows.weights[rows.is_positive])
    lower, upper = wilson(min(average, 1), trials, normal_reach(level)).tolist()
    prevalence = float(np.average(rows.is_positive, weights=rows.weights))
    return PrecisionRecall(average, lower, upper, prevalence, rows.positive, curve)
