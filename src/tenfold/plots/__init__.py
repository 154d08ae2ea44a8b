"""Figures. Each function draws on the matplotlib axes `ax`, or on new ones, and returns them."""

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

__all__ = [
    "bias_variance",
    "calibration",
    "complexity_curve",
    "confusion",
    "decisions",
    "importance",
    "leaderboard",
    "learning_curve",
    "partial_dependence",
    "precision_recall",
    "prediction_errors",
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
