"""A table as the numbers that boosted trees and the network learn from."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from tenfold.arrays import Array, Indices, Layout, Matrix, Vector
from tenfold.data.table import UNSEEN, Schema
from tenfold.store.records import record, require

SUM, DIFFERENCE, PRODUCT, RATIO = range(4)
_LARGEST = float(np.finfo(np.float64).max)


@record("numeric_inputs")
class Inputs:
    """A model's inputs: the table's own `numbers`, then what is looked up by level, then `pairs`.

    Lookup j reads the category `categories[j]`. Its values begin at `starts[j]`: one for each level, one for a gap,
    and one for an unseen level. A pair is two of the table's columns and an operation. In a sum or a difference,
    the second is first multiplied by its `factors`.
    """

    numbers: Indices
    categories: Indices
    starts: Indices
    lookups: Vector
    pairs: Annotated[NDArray[np.int64], Layout("int64", 2)]
    factors: Vector

    def __len__(self) -> int:
        return len(self.numbers) + len(self.categories) + len(self.pairs)

    def check(self) -> None:
        require(len(self.starts) == len(self.categories) + 1, "a lookup for each category")
        require(self.starts[0] == 0 and self.starts[-1] == len(self.lookups), "lookups that lie end to end")
        require(self.pairs.shape == (len(self.factors), 3), "two columns and an operation for each pair")
        require(np.isin(self.pairs[:, 2], (SUM, DIFFERENCE, PRODUCT, RATIO)).all(), "known operations")
        require(np.isfinite(self.lookups).all() and np.isfinite(self.factors).all(), "finite inputs")

    def check_schema(self, schema: Schema) -> None:
        numeric = np.setdiff1d(np.arange(len(schema)), schema.categories)
        require(np.array_equal(self.numbers, numeric), "the table's own numbers")
        require(np.isin(self.pairs[:, :2], numeric).all(), "pairs of numbers")
        require(np.isin(self.categories, schema.categories).all(), "lookups of categories")
        sizes = [len(schema.levels[column]) + 2 for column in self.categories]
        require(np.array_equal(np.diff(self.starts), sizes), "a value for each level")

    @property
    def sources(self) -> Array:
        """Two of the table's columns for each input. They differ only for a pair."""
        single = np.concatenate([self.numbers, self.categories])
        return np.concatenate([np.column_stack([single, single]), self.pairs[:, :2]])

    def apply(self, values: Matrix) -> Matrix:
        """Every input of some rows of a table."""
        if len(self) == len(self.numbers) == values.shape[1]:
            return values
        pairs = [self.paired(values, slice(None))] if len(self.pairs) else []
        return np.concatenate([values[:, self.numbers], self.looked_up(values, slice(None)), *pairs], axis=1)

    def looked_up(self, values: Matrix, which: slice) -> Matrix:
        codes, starts, stops = (
            values[:, self.categories[which]],
            self.starts[:-1][which],
            self.starts[1:][which],
        )
        places = np.where(np.isnan(codes), stops - 2, np.where(codes == UNSEEN, stops - 1, starts + codes))
        return self.lookups[places.astype(np.int64)]

    def paired(self, values: Matrix, which: slice) -> Matrix:
        first, second, operations = self.pairs[which].T
        a, b = values[:, first], values[:, second]
        with np.errstate(all="ignore"):
            added = a + b * np.where(operations == SUM, self.factors[which], -self.factors[which])
            made = np.where(operations == PRODUCT, a * b, np.where(operations == RATIO, a / b, added))
        return np.asarray(np.clip(made, -_LARGEST, _LARGEST))
