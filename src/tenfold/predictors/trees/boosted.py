"""Boosted trees: their sum, and the mean of several such sums."""

from functools import cached_property

import numpy as np

from tenfold.arrays import Array, Matrix, Vector, row_blocks
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.numerics.probabilities import Link, from_scores
from tenfold.predictors.base import Fit
from tenfold.predictors.explain.shares import Contributions, weighted_sum
from tenfold.predictors.inputs import Inputs
from tenfold.predictors.trees.shapley import tree_shapley
from tenfold.predictors.trees.split_lists import SplitLists
from tenfold.predictors.tuning import Tuning
from tenfold.runtime.parallel import run_tasks
from tenfold.store.records import record, require

_CELLS_A_TASK = 1 << 18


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

    def contributions(self, values: Matrix, n_jobs: int | None) -> Contributions:
        """All the inputs of one column act as one. A pair of columns has its own Shapley value, and each gets half."""
        pairs, players = np.unique(np.sort(self.inputs.sources), axis=0, return_inverse=True)
        numbers = np.full(len(self.inputs), -1)
        found = tree_shapley(
            *self.trees.as_nodes(), self.inputs.apply(values), numbers, players.ravel(), n_jobs
        )
        parts = np.zeros((values.shape[1], len(values), len(self.start)))
        for column in pairs.T:
            np.add.at(parts, column, self.unit / 2 * found.parts.swapaxes(0, 1))
        return Contributions(self.start + self.unit * found.base, parts.swapaxes(0, 1))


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

    @property
    def on_log_scale(self) -> bool:
        return self.link == "log"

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

    def typical(self, sample: Sample) -> None:
        """It needs nothing more."""

    def contributions(self, table: Table, typical: Matrix | None, n_jobs: int | None) -> Contributions:
        members = [member.contributions(table.values, n_jobs) for member in self.members]
        mean = weighted_sum(members, np.full(len(members), 1 / len(members)))
        return Contributions(mean.base + self.shift, mean.parts)

    def from_own_scale(self, scores: Matrix, n_classes: int) -> Matrix:
        return from_scores(scores, self.link).reshape(len(scores), -1)

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        return from_scores(self.scores(table, n_jobs), self.link)
