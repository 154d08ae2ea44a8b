"""The model that uses no columns."""

import numpy as np

from tenfold.arrays import Array, Matrix
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.predictors.base import Fit
from tenfold.predictors.explain.shares import Contributions
from tenfold.store.records import record


@record("constant")
class Constant(Fit):
    """One prediction for every row: a number (no dimensions), or a probability for each class."""

    value: Array

    def typical(self, sample: Sample) -> None:
        """It needs nothing more."""

    def contributions(self, table: Table, typical: Matrix | None, n_jobs: int | None) -> Contributions:
        return Contributions(
            np.ravel(self.value).astype(np.float64),
            np.zeros((len(table), len(table.schema), self.value.size)),
        )

    def from_own_scale(self, scores: Matrix, n_classes: int) -> Matrix:
        return scores

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        return np.full((len(table), *self.value.shape), self.value, dtype=np.float64)
