"""Kernel fits, of numbers and of classes."""

from dataclasses import dataclass, field

from tenfold.arrays import Array, Vector
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, quote
from tenfold.kernels import Kernel, Precomputed
from tenfold.kernels._columns import Columns
from tenfold.predictors.base import Fit
from tenfold.predictors.kernel.predictor import KernelPredictor
from tenfold.predictors.kernel.spread import Spread
from tenfold.predictors.tuning import Tuning
from tenfold.store.records import record, require


@dataclass(frozen=True, eq=False)
class KernelFit(Fit):
    """The start of every kernel model's record. `surface` is the search that chose the bandwidth.

    Only a compact fit has a `relevance` for each column.
    """

    predictor: KernelPredictor
    tuning: Tuning | None
    surface: Tuning | None
    statistics: dict[str, float]
    relevance: Vector | None = field(default=None, kw_only=True)

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        return self.predictor.predict(table)

    @property
    def holds_rows(self) -> bool:
        return len(self.predictor.basis.rows) > 0 and not self.predictor.basis.takes_gram

    def check_input(self, table: Table) -> None:
        basis = self.predictor.basis
        if basis.takes_gram:
            check_gram_input(table, len(table.schema))
        position_columns(basis.kernel, table, basis.space.columns)

    def check_schema(self, schema: Schema) -> None:
        space = self.predictor.basis.space
        require(space.schema.names == schema.names, "a kernel on the model's columns")
        require(self.relevance is None or len(self.relevance) == len(schema), "a relevance for each column")
        space.blueprint.check_schema(schema)


def position_columns(kernel: Kernel, table: Table, columns: Columns) -> list[int]:
    """The columns that hold positions in a precomputed matrix. A gap in one cannot be filled."""
    parts = [leaf for _, leaf in kernel.leaves() if isinstance(leaf, Precomputed) and leaf.gram is not None]
    found = [column for part in parts for column in columns.sources_of(part.columns).tolist()]
    for column in found:
        if table.has_gaps[column] or column in table.schema.categories:
            raise InputError(
                f"Column {quote(table.schema.names[column])} must give each row's position in the precomputed "
                "matrix, but it has text or gaps. If another column does, name it with columns=."
            )
    return found


def check_gram_input(table: Table, width: int) -> None:
    if len(table.schema) != width:
        raise InputError(
            f"With a precomputed kernel, X must be the square Gram matrix of the training rows; it has {width:,} "
            f"rows and {len(table.schema):,} columns."
        )
    if table.schema.categories or table.has_gaps.any():
        raise InputError(
            "With a precomputed kernel, X is a Gram matrix, so it cannot have text or gaps (NaN)."
        )


@record("kernel_ridge_fit")
class KernelRidgeFit(KernelFit):
    spread: Spread | None


@record("kernel_logistic_fit")
class KernelLogisticFit(KernelFit):
    """A classifier needs no more than every kernel model has."""
