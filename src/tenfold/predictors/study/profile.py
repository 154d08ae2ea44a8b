"""Summaries of the training rows, against which later ones are compared. They hold counts, and never a row."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.data.features.levels import places_among
from tenfold.data.features.text import TextLength
from tenfold.data.table import Table
from tenfold.store.records import record, require

# A "time" may move on, and "text" is judged by its length.
Watch = Literal["number", "time", "levels", "text"]


@dataclass(frozen=True)
class Counts:
    """Some rows of one column, in its profile's cells. Those of batches add up.

    `log_size` is the sum of log |x| over the numbers other than 0.
    """

    cells: Indices
    gaps: int
    log_size: float = 0.0
    lowest: float = np.inf
    highest: float = -np.inf

    def __add__(self, other: "Counts") -> "Counts":
        sums = self.cells + other.cells, self.gaps + other.gaps, self.log_size + other.log_size
        return Counts(*sums, min(self.lowest, other.lowest), max(self.highest, other.highest))


@record("column_profile")
class ColumnProfile:
    """How many training rows lay in each of `cells`, and had a gap.

    For numbers the cells are: below the first of `edges`, on it, between it and the next, and so on. For a category
    they are its levels, and then any other. `unfamiliar` rows had a level that would have been new without them.
    `usual` is the furthest that a stretch of time lay from the whole, and `usual_gaps` the same for the gaps' share.
    A time had `n_times` distinct values.
    """

    watch: Watch
    edges: Vector
    cells: Indices
    gaps: int
    log_size: float = 0.0
    unfamiliar: int = 0
    usual: float = 0.0
    usual_gaps: float = 0.0
    n_times: int = 0

    def check(self) -> None:
        require(self.watch == "levels" or len(self.cells) == 2 * len(self.edges) + 1, "a count for each cell")
        require(min(self.cells.min(), self.gaps, self.unfamiliar) >= 0, "counts of 0 or more")

    def count(self, table: Table, column: int, known: dict[str, int]) -> Counts:
        """`known` has the position of each training level."""
        name = table.schema.names[column]
        if self.watch == "levels":
            places = places_among(known, table, name)
            counts = np.bincount(places, minlength=len(known) + 2)
            return Counts(counts[:-1], int(counts[-1]), 0.0, *_ends(places[places <= len(known)]))
        values = watched_numbers(table, column)
        filled = values[~np.isnan(values)]
        places = np.searchsorted(self.edges, filled, "left") + np.searchsorted(self.edges, filled, "right")
        cells, log_size = (
            np.bincount(places, minlength=2 * len(self.edges) + 1),
            np.log(np.abs(filled[filled != 0])).sum(),
        )
        return Counts(cells, len(values) - len(filled), float(log_size), *_ends(filled))

    def holding(self, counts: Counts) -> "ColumnProfile":
        return replace(self, cells=counts.cells, gaps=counts.gaps, log_size=counts.log_size)

    def distance(self, cells: Indices) -> float:
        """The share of rows that would have to move: total variation for levels, and Kolmogorov's for numbers."""
        if not (cells.any() and self.cells.any()):
            return 0.0
        apart = cells / cells.sum() - self.cells / self.cells.sum()
        return float(np.abs(apart).sum() / 2 if self.watch == "levels" else np.abs(np.cumsum(apart)).max())


@record("profile")
class Profile:
    """A profile for each column, and the range within which the mean of each output lay.

    `spreads` has the least and the most that the outputs' standard deviations may be. Rows that come in groups
    tell less than independent ones: `rows_a_unit` of them count as one.
    """

    columns: tuple[ColumnProfile, ...]
    n_rows: int
    means: Matrix
    spreads: Matrix
    rows_a_unit: float = 1.0

    def check(self) -> None:
        require(self.means.shape == self.spreads.shape and len(self.means) == 2, "a range for each output")
        require(self.n_rows > 0 and self.rows_a_unit >= 1, "some rows")


def watched_numbers(table: Table, column: int) -> Vector:
    values, name = table.values[:, column], table.schema.names[column]
    if table.schema.kinds[column] != "category":
        return np.asarray(values)
    return np.where(np.isnan(values), np.nan, TextLength((name,), (name,)).values(table)[:, 0])


def _ends(values: Vector | Indices) -> tuple[float, float]:
    return (float(values.min()), float(values.max())) if len(values) else (np.inf, -np.inf)
