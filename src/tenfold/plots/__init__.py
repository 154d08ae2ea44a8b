"""Figures. Each function draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from tenfold.plots._additive import partial_effect
from tenfold.plots._assessment import (
    bias_variance,
    calibration,
    complexity_curve,
    confusion,
    decisions,
    learning_curve,
    precision_recall,
    roc,
)
from tenfold.plots._comparison import leaderboard
from tenfold.plots._effects import importance, partial_dependence
from tenfold.plots._errors import prediction_errors
from tenfold.plots._kernel import kernel_tuning
from tenfold.plots._linear import coefficients, leverage, qq, residuals
from tenfold.plots._online import mistakes
from tenfold.plots._paths import coefficient_path, tuning_curve
from tenfold.plots._trees import decision_regions, oob_curve, tree

__all__ = [
    "bias_variance",
    "calibration",
    "coefficient_path",
    "coefficients",
    "complexity_curve",
    "confusion",
    "decision_regions",
    "decisions",
    "importance",
    "kernel_tuning",
    "leaderboard",
    "learning_curve",
    "leverage",
    "mistakes",
    "oob_curve",
    "partial_dependence",
    "partial_effect",
    "precision_recall",
    "prediction_errors",
    "qq",
    "residuals",
    "roc",
    "tree",
    "tuning_curve",
]
