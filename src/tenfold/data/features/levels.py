"""Columns made of a category with many levels."""

from functools import cached_property

import numpy as np

from tenfold.arrays import Indices, Matrix
from tenfold.data.features.part import Part
from tenfold.data.table import Table
from tenfold.store.records import record, require

RARE_LEVEL = "(rare)"


@record("level_statistics")
class LevelStatistics(Part):
    """`lookup` has a row for each of `levels`, then one for any other level, then one for a gap.

    Its first column is the logarithm of the level's share of the rows. The others are its effects on the target.
    """

    levels: tuple[str, ...]
    lookup: Matrix

    def check(self) -> None:
        require(self.lookup.shape == (len(self.levels) + 2, len(self.names)), "a value for each level")

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {level: position for position, level in enumerate(self.levels)}

    def values(self, table: Table) -> Matrix:
        return self.lookup[places_among(self._positions, table, self.sources[0])]


def places_among(positions: dict[str, int], table: Table, name: str) -> Indices:
    """Each row's position among some levels. Any other level comes next, and a gap last."""
    column, other = table.schema.names.index(name), len(positions)
    places = [positions.get(level, other) for level in table.schema.levels[column]]
    return np.array([*places, other + 1, other])[table.codes(column)]
