"""Additive models: a penalised spline for each numeric column, with its smoothness chosen by REML."""

from tenfold.models.additive.estimators import AdditiveLogistic, AdditiveRegression

__all__ = ["AdditiveLogistic", "AdditiveRegression"]
