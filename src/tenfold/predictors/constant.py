"""The model that uses no columns."""

import numpy as np

from tenfold.arrays import Array
from tenfold.data.table import Table
from tenfold.predictors.base import Fit
from tenfold.store.records import record


@record("constant")
class Constant(Fit):
    """One prediction for every row: a number (no dimensions), or a probability for each class."""

    value: Array

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        return np.full((len(table), *self.value.shape), self.value, dtype=np.float64)
