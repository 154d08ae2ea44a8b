"""A user's prior mean and covariance, checked against the terms."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Vector
from tenfold.errors import InputError, plural, quote, quote_all, suggestion
from tenfold.predictors.bayes.axes import Prior


def read_prior(mean: Any, covariance: Any, terms: Sequence[str], scale: Vector) -> Prior:
    """Without a covariance, the slopes of the columns divided by `scale` are independent."""
    means = np.zeros(len(terms)) if mean is None else _numbers("prior_mean", mean, terms, 0.0, most_axes=1)
    if covariance is None:
        return Prior(means, 1 / scale)
    return Prior(means, _root(_numbers("prior_covariance", covariance, terms, None, most_axes=2)))


def _root(covariance: Array) -> Array:
    variances = covariance if covariance.ndim == 1 else covariance.diagonal()
    if (variances < 0).any():
        raise InputError("prior_covariance has a negative variance. Give each term one of 0 or more.")
    if covariance.ndim == 1:
        return np.asarray(np.sqrt(variances))
    units = np.sqrt(np.where(variances > 0, variances, 1.0))
    correlation = covariance / np.outer(units, units)
    values, vectors = np.linalg.eigh(correlation)
    if np.abs(correlation - correlation.T).max() > 1e-8 or values[0] < -1e-8:
        raise InputError("prior_covariance must be symmetric and positive semi-definite, as a covariance is.")
    return np.asarray(np.sqrt(variances)[:, None] * vectors * np.sqrt(np.maximum(values, 0)))


def _numbers(name: str, given: Any, terms: Sequence[str], default: float | None, most_axes: int) -> Array:
    if isinstance(given, pd.Series | pd.DataFrame) and not pd.api.types.is_integer_dtype(given.index):
        given = given.to_dict()
    if isinstance(given, Mapping):
        given = _in_order(name, given, terms, default)
    try:
        values = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if not np.isfinite(values).all():
        raise InputError(f"{name} must hold finite numbers.")
    if values.ndim > most_axes or set(values.shape) - {len(terms)}:
        raise InputError(
            f"{name} has shape {values.shape}, but the model has {plural(len(terms), 'term')} besides the "
            f"intercept, whose prior is flat: {quote_all(terms)}."
        )
    return values if values.ndim else np.full(len(terms), values)


def _in_order(name: str, given: Mapping[Any, Any], terms: Sequence[str], default: float | None) -> list[Any]:
    named = {str(term): value for term, value in given.items()}
    for term in sorted(named.keys() - set(terms)):
        raise InputError(f"{name} names {quote(term)}, which is no slope. {suggestion(term, terms)}")
    if default is None and (absent := [term for term in terms if term not in named]):
        raise InputError(f"{name} lacks {quote_all(absent)}. Give it every term.")
    values = [named.get(term, default) for term in terms]
    return [_in_order(name, each, terms, default) if isinstance(each, Mapping) else each for each in values]
