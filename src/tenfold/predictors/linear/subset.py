"""The chosen subset, and the best of each size."""

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.table import Schema
from tenfold.predictors.linear.predictor import LinearFit
from tenfold.predictors.tuning import Tuning
from tenfold.store.records import record, require


@record("subset_fit")
class SubsetFit(LinearFit):
    """`members` (sizes × sources), `path` ((intercept and terms) × sizes) and `table` cover sizes from 0 up.

    A new row's error has the `variance`, on `freedom` degrees. It is NaN if nothing can estimate it.
    """

    method: str
    size: int
    tuning: Tuning | None
    members: Array
    path: Matrix
    table: dict[str, Vector]
    variance: float
    freedom: float

    def check(self) -> None:
        require(self.members.dtype == bool and self.members.ndim == 2, "a mark for each size and column")
        count = len(self.members)
        require(0 <= self.size < count, "a size that was searched")
        require(self.path.shape == (len(self.predictor.blueprint) + 1, count), "coefficients for each size")
        require(all(len(column) == count for column in self.table.values()), "statistics for each size")
        require(np.isnan(self.variance) or (self.variance >= 0 and self.freedom > 0), "an error's variance")

    def check_schema(self, schema: Schema) -> None:
        super().check_schema(schema)
        names = self.predictor.blueprint.source_names(schema)
        require(self.members.shape[1] == len(names), "a mark for each column")
