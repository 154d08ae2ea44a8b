"""Boosted trees: the numbers that they split on, their sum, and the mean of several such sums."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray

from tenfold.arrays import Array, Indices, Layout, Matrix, Vector, row_blocks
from tenfold.data.table import UNSEEN, Schema, Table
from tenfold.numerics.probabilities import probabilities
from tenfold.predictors.base import Fit
from tenfold.predictors.trees.split_lists import ABOVE_ALL, SplitLists
from tenfold.predictors.tuning import Tuning
from tenfold.runtime.parallel import run_tasks
from tenfold.store.records import record, require

Link = Literal["identity", "log", "logit"]
SUM, DIFFERENCE, PRODUCT, RATIO = range(4)
_CELLS_A_TASK = 1 << 18


@record("boosting_inputs")
class Inputs:
    """The numbers that trees split on: the table's own `numbers`, then what is looked up by level, then `pairs`.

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
        return np.hstack(
            [values[:, self.numbers], self.looked_up(values, slice(None)), self.paired(values, slice(None))]
        )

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
        return np.asarray(np.clip(made, -ABOVE_ALL, ABOVE_ALL))


@record("boosted_sum")
class BoostedSum:
    """scores = start + unit × the sum of the trees. `gains` is the fall in training loss that each input gave."""

    inputs: Inputs
    trees: SplitLists
    start: Vector
    unit: float
    gains: Vector

    def check(self) -> None:
        self.trees.check_width(len(self.inputs))
        require(len(self.start) == self.trees.n_outputs, "a start for each output")
        require(np.isfinite(self.start).all() and np.isfinite(self.unit), "a finite start and unit")
        require(len(self.gains) == len(self.inputs), "a gain for each input")

    def scores(self, values: Matrix) -> Matrix:
        return self.start + self.unit * self.trees.sums(self.inputs.apply(values))


@record("boosting_fit")
class BoostingFit(Fit):
    """The scores are the members' mean, plus `shift`. `settings` are those that the trees were grown with."""

    members: tuple[BoostedSum, ...]
    link: Link
    shift: float
    settings: dict[str, float | str]
    tuning: Tuning | None

    @property
    def fallback(self) -> str:
        return "are taken as typical"

    def check(self) -> None:
        require(len({len(member.start) for member in self.members}) == 1, "members with the same outputs")
        require(np.isfinite(self.shift), "a finite shift")
        require({"n_estimators", "learning_rate", "growth"} <= self.settings.keys(), "the fit's settings")

    def check_schema(self, schema: Schema) -> None:
        for member in self.members:
            member.inputs.check_schema(schema)

    def check_classes(self, n_classes: int) -> None:
        require((self.link == "logit") == (n_classes > 0), "a link of the model's kind")
        require(len(self.members[0].start) == (n_classes if n_classes > 2 else 1), "a score for each class")

    @cached_property
    def _width(self) -> int:
        return max(len(member.inputs) for member in self.members)

    def scores(self, table: Table, n_jobs: int | None = None) -> Matrix:
        def mean_scores(rows: slice) -> Matrix:
            total = sum(member.scores(table.values[rows]) for member in self.members)
            return np.asarray(total / len(self.members) + self.shift)

        parts = run_tasks(mean_scores, row_blocks(len(table), self._width, _CELLS_A_TASK), n_jobs)
        return np.concatenate([np.empty((0, len(self.members[0].start))), *parts])

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        return from_scores(self.scores(table, n_jobs), self.link)


def from_scores(scores: Array, link: Link) -> Array:
    """Numbers or probabilities, from scores whose last axis is the outputs."""
    if link == "logit":
        return probabilities(scores)
    return np.exp(scores[..., 0]) if link == "log" else scores[..., 0]
