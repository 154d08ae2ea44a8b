"""The predictor that every linear model ends in."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tenfold.arrays import Array, Matrix, Vector, row_blocks
from tenfold.data.blueprint import Blueprint, ColumnBlueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError
from tenfold.findings import collecting, relay
from tenfold.numerics.probabilities import Link, from_scores
from tenfold.predictors.base import Fit
from tenfold.predictors.explain.shares import Contributions, too_old
from tenfold.runtime.parallel import checkpoint
from tenfold.store.records import record, require

# Parts of 16 MB are long enough to hide the cost of a call for each of a blueprint's columns.
_PART_CELLS = 1 << 21
_ROWS_FOR_MEANS = 20_000


@record("linear_predictor")
class LinearPredictor:
    """scores = design @ coefficients + intercept, in the data's own units.

    There is one score for regression or for two classes, and otherwise one for each class.
    """

    blueprint: Blueprint
    coefficients: Matrix
    intercept: Vector
    link: Link

    def check(self) -> None:
        require(self.coefficients.shape == (len(self.blueprint), len(self.intercept)), "a coefficient a term")
        require(np.isfinite(self.coefficients).all() and np.isfinite(self.intercept).all(), "finite values")

    def scores(self, table: Table) -> Matrix:
        with collecting() as findings:
            parts = [design @ self.coefficients for _, design in design_parts(self.blueprint, table)]
        relay(findings)
        return np.asarray(np.concatenate(parts) + self.intercept)

    def predict(self, table: Table) -> Array:
        with np.errstate(
            over="ignore"
        ):  # under the log link, a row far outside the training range may overflow
            return from_scores(self.scores(table), self.link)


def design_parts(blueprint: Blueprint, table: Table) -> Iterator[tuple[slice, Matrix]]:
    """Some rows at a time, with their design, which may be many times the size of the table."""
    if len(blueprint) <= len(table.schema) or len(table) * len(blueprint) <= _PART_CELLS:
        yield slice(None), blueprint.apply(table)
        return
    for rows in row_blocks(len(table), len(blueprint), cells=_PART_CELLS):
        checkpoint()
        try:
            design = blueprint.apply(table.take(rows))
        except InputError:
            blueprint.apply(table)  # the same error, with its rows counted in the whole table
            raise
        yield rows, design


def in_data_units(scaling: Scaling, slopes: Array, level: Array | float) -> tuple[Array, Array]:
    """Coefficients and intercepts, from slopes on scaled columns (the first axis) and the score at their centre."""
    coefficients = (slopes.T * scaling.factor).T
    return coefficients, level - np.tensordot(scaling.center, coefficients, axes=1)


@dataclass(frozen=True, eq=False)
class LinearFit(Fit):
    """The start of every linear model's record."""

    predictor: LinearPredictor

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        return self.predictor.predict(table)

    @property
    def on_log_scale(self) -> bool:
        return self.predictor.link == "log"

    def from_own_scale(self, scores: Matrix, n_classes: int) -> Matrix:
        return from_scores(scores, self.predictor.link).reshape(len(scores), -1)

    def typical(self, sample: Sample) -> Matrix | None:
        """The mean of each term, as one row. A plain design without gaps has it in its fills."""
        blueprint = self.predictor.blueprint
        if isinstance(blueprint, ColumnBlueprint) and not blueprint.gapped.any():
            return None
        few = sample.thinned(_ROWS_FOR_MEANS)
        with collecting():
            sums = sum(few.weights[rows] @ design for rows, design in design_parts(blueprint, few.table))
        return np.asarray(sums / few.weights.sum())[None]

    def typical_shape(self, schema: Schema) -> tuple[int, int]:
        return 1, len(self.predictor.blueprint)

    def contributions(self, table: Table, typical: Matrix | None, n_jobs: int | None) -> Contributions:
        """A term gives its coefficient times its distance from its mean, shared among its columns."""
        blueprint, coefficients = self.predictor.blueprint, self.predictor.coefficients
        if typical is not None:
            means = typical.ravel()
        elif isinstance(blueprint, ColumnBlueprint):
            means = blueprint.means()
        else:
            raise too_old("the means of its formula's terms, which contributions need")
        shares, apart = blueprint.shares(len(table.schema)), blueprint.apply(table) - means
        parts = np.stack([(apart * each) @ shares for each in coefficients.T], axis=2)
        return Contributions(means @ coefficients + self.predictor.intercept, parts)

    def check_schema(self, schema: Schema) -> None:
        self.predictor.blueprint.check_schema(schema)
