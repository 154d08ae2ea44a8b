"""Honest assessment of any scikit-learn estimator, or of plain scores."""

from tenfold.assess._bias_variance import bias_variance
from tenfold.assess._calibration import calibration
from tenfold.assess._confusion import confusion
from tenfold.assess._cross_validation import cross_validate, split
from tenfold.assess._curves import complexity_curve, learning_curve
from tenfold.assess._decisions import least_cost, threshold
from tenfold.assess._inspection import partial_dependence, permutation_importance
from tenfold.assess._mistake_bound import mistake_bound
from tenfold.assess._roc import precision_recall, roc
from tenfold.assess._statistic import bootstrap

__all__ = [
    "bias_variance",
    "bootstrap",
    "calibration",
    "complexity_curve",
    "confusion",
    "cross_validate",
    "learning_curve",
    "least_cost",
    "mistake_bound",
    "partial_dependence",
    "permutation_importance",
    "precision_recall",
    "roc",
    "split",
    "threshold",
]
