"""Rows with a value so far out that it decides its column's mean and standard deviation."""

from dataclasses import dataclass

import numpy as np

from tenfold.arrays import Mask, Matrix, Vector
from tenfold.data.table import Table

# In typical distances from the median. Skewed columns, such as incomes, seldom reach this far.
_WILD = 1e4
# The median needs no more rows than this.
ROWS_FOR_FENCES = 1000


@dataclass(frozen=True, eq=False)
class Fences:
    """For each column, the values beyond which a row is wild."""

    lower: Vector
    upper: Vector

    @classmethod
    def of(cls, table: Table) -> "Fences":
        """From a few rows. The typical distance leaves out ties, since a column may be mostly zeros."""
        middle = _lower_medians(table.values)
        distances = np.abs(table.values - middle)
        distances[distances == 0] = np.nan
        reach = _WILD * _lower_medians(distances)
        reach[list(table.schema.categories)] = np.nan  # no value compares as beyond NaN
        return cls(middle - reach, middle + reach)

    def crossed(self, values: Matrix) -> Mask:
        """For each cell, whether it is wild."""
        return np.asarray((values < self.lower) | (values > self.upper))


def _lower_medians(values: Matrix) -> Vector:
    """Of each column without its gaps, or NaN if it has nothing else. Of two middle values, one may be wild."""
    middle = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0) // 2
    return np.asarray(np.sort(values, axis=0)[middle, np.arange(values.shape[1])])
