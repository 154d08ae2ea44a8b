"""The bootstrap of any statistic."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from tenfold.arrays import Array
from tenfold.assess._models import indexable, rows_of, take
from tenfold.data.sample import check_same_order
from tenfold.errors import InputError
from tenfold.findings import collecting, notify
from tenfold.interface.settings import check_choice, check_count, check_level
from tenfold.runtime.parallel import root_seed, task_rng


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Each value has the statistic's own shape: a number, an array or a series."""

    estimate: Any
    lower: Any
    upper: Any
    std_error: Any
    bias: Any
    draws: Array = field(repr=False)


def bootstrap(
    statistic: Callable[..., Any],
    *data: Any,
    resamples: int = 2000,
    level: float = 0.95,
    method: str = "percentile",
    groups: Any = None,
    random_state: Any = 0,
) -> Bootstrap:
    """The uncertainty of `statistic(*data)`, from resampling the rows of all the data together.

    Parameters
    ----------
    statistic : function
        It returns a number, an array or a series.
    data : arrays or frames with the same number of rows
    method : "percentile", "basic" or "bca"
        "bca" corrects for bias and skew, at the cost of one more evaluation for each row or group.
    groups : array, optional
        Resample whole groups.

    Returns
    -------
    A record with `estimate`, `lower`, `upper`, `std_error`, `bias` and the `draws`.
    """
    if not callable(statistic) or not data:
        raise InputError("Give a function, and then the data that it takes: bootstrap(np.median, values).")
    check_same_order(**{f"data[{at}]": each for at, each in enumerate(data)}, groups=groups)
    tables = [indexable(each) for each in data]
    n_rows = tables[0].shape[0]
    if any(each.shape[0] != n_rows for each in tables):
        raise InputError("All the data must have the same number of rows.")
    codes = rows_of(n_rows, np.zeros(n_rows), False, groups=groups).groups
    members = None if codes is None else list(pd.Series(codes).groupby(codes).indices.values())
    if (n_units := n_rows if members is None else len(members)) < 2:
        raise InputError("The bootstrap needs at least two rows or groups.")
    estimate = statistic(*tables)

    def on_units(units: Array) -> Array:
        drawn = units.astype(np.int64)
        rows = drawn if members is None else np.concatenate([members[unit] for unit in drawn])
        value = statistic(*(take(each, rows) for each in tables))
        if isinstance(estimate, pd.Series) and not value.index.equals(estimate.index):
            value = value.reindex(estimate.index)  # a resample may lack a level
        return np.asarray(value, dtype=np.float64).reshape(-1)

    with warnings.catch_warnings(), collecting():
        warnings.simplefilter("ignore", stats.DegenerateDataWarning)
        result = stats.bootstrap(
            (np.arange(n_units, dtype=np.float64),),
            on_units,
            n_resamples=check_count("resamples", resamples, 2),
            batch=max(1, (1 << 22) // n_units),
            vectorized=False,
            confidence_level=check_level(level),
            method=check_choice("method", method, ("percentile", "basic", "bca")),
            rng=task_rng(root_seed(random_state)),
        )
    draws = result.bootstrap_distribution.T
    if np.isnan(result.confidence_interval).any():
        failed = int(np.isnan(draws).any(axis=1).sum())
        cause = 'its values tie; use method="percentile"'
        if failed:
            cause = f"the statistic is undefined in {failed:,} resamples"
        notify("bootstrap", f"An interval is undefined, because {cause}.")

    def shaped(values: Array) -> Any:
        if isinstance(estimate, pd.Series):
            return pd.Series(values, estimate.index)
        return np.reshape(values, np.shape(estimate)) if np.ndim(estimate) else float(values[0])

    bias = draws.mean(axis=0) - np.ravel(estimate)
    parts = (*result.confidence_interval, result.standard_error, bias)
    lower, upper, std_error, bias = map(shaped, parts)
    return Bootstrap(estimate, lower, upper, std_error, bias, draws.reshape(-1, *np.shape(estimate)))
