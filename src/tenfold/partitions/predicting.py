"""Predictions for a Dask frame, made a partition at a time when they are asked for."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array
from tenfold.data.table import Table
from tenfold.estimator.base import Estimator, state_of
from tenfold.findings import collecting
from tenfold.partitions.frames import map_beside, series_beside


def predict_lazily(estimator: Any, method: str, X: Any, settings: dict[str, Any]) -> Any:
    """`estimator.method(X, **settings)`, as a Dask series or frame with the index of X."""
    weights, columns = settings.get("sample_weight"), {}
    if weights is not None and not np.isscalar(weights):
        columns["sample_weight"] = series_beside(X, settings.pop("sample_weight"), "sample_weight")
    # A trial finds a missing column or a bad setting now, and shows the shape of the answer.
    with collecting(), np.errstate(all="ignore"):
        if isinstance(estimator, Estimator):
            schema = state_of(estimator).table(X._meta, type(estimator).__name__).schema
        else:  # a study's model
            schema = estimator.table(X._meta).schema
        trial = getattr(estimator, method)(Table(np.full((1, len(schema)), np.nan), schema), **settings)
    # The copy keeps this fit, whatever the estimator is fitted to next.
    task = _Prediction(copy.copy(estimator), method, settings, tuple(columns), trial[:0])
    return map_beside(task, X, list(columns.values()), task(X._meta))


@dataclass(frozen=True, eq=False)
class _Prediction:
    estimator: Any
    method: str
    settings: dict[str, Any]
    column_names: tuple[str, ...]
    nothing: Array

    def __call__(self, frame: pd.DataFrame, *columns: pd.Series) -> pd.Series | pd.DataFrame:
        values = self.nothing
        if len(frame):
            beside = dict(zip(self.column_names, columns, strict=True))
            values = getattr(self.estimator, self.method)(frame, **self.settings, **beside)
        if values.ndim == 1:
            name = "prediction" if self.method == "predict" else "score"
            return pd.Series(values, frame.index, dtype=str if values.dtype == object else None, name=name)
        names = ["lower", "upper"] if self.method == "predict_interval" else self.estimator.classes_
        return pd.DataFrame(values, frame.index, names)
