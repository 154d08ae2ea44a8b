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

__all__ = [
    "bias_variance",
    "calibration",
    "coefficients",
    "complexity_curve",
    "confusion",
    "decisions",
    "importance",
    "kernel_tuning",
    "leaderboard",
    "learning_curve",
    "leverage",
    "mistakes",
    "partial_dependence",
    "partial_effect",
    "precision_recall",
    "prediction_errors",
    "qq",
    "residuals",
    "roc",
]


def __getattr__(name: str) -> object:
    import pkgutil
    from importlib import import_module

    for module in pkgutil.iter_modules(__path__):
        found = getattr(import_module(f"{__name__}.{module.name}"), name, None)
        if hasattr(found, "__wrapped__"):
            return found
    raise AttributeError(name)
