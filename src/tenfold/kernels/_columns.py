"""What the columns of a matrix of points mean, so that a kernel can be confined to some of them."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from tenfold.arrays import Indices, Matrix
from tenfold.data.convert import match_table, to_table
from tenfold.data.scaling import Scaling
from tenfold.data.table import Schema
from tenfold.errors import InputError, plural, quote, quote_all, suggestion


@dataclass(frozen=True, eq=False)
class Columns:
    """`sources` gives each matrix column's place in `schema`; a category has several. `scaling` made them."""

    schema: Schema
    sources: Indices
    scaling: Scaling | None = None

    def pick(self, points: Matrix, wanted: Any, *, own_units: bool = False) -> Matrix:
        """The part of `points` that comes from the `wanted` table columns, or from all if that is None."""
        places = slice(None) if wanted is None else self._places(wanted)
        picked = points[:, places]
        if own_units and self.scaling is not None:
            picked = picked * self.scaling.scale[places] + self.scaling.center[places]
        if self.scaling is None and np.isnan(picked).any():
            names = self.schema.names_of(self.sources[places][np.isnan(picked).any(axis=0)])
            raise InputError(
                f"A kernel needs complete numbers, but there is text or a gap in {quote_all(names)}. "
                "Choose other columns with columns=, or use KernelRidge or KernelLogistic, which encode them."
            )
        return picked

    def sources_of(self, wanted: Any) -> Indices:
        """The table columns that `wanted` stands for."""
        return self.sources if wanted is None else self.sources[self._places(wanted)]

    def _places(self, wanted: Any) -> Indices:
        listed = [wanted] if isinstance(wanted, str) or not np.iterable(wanted) else list(wanted)
        if not listed:
            raise InputError("A kernel's columns is an empty list. Give at least one, or None for all.")
        return np.concatenate([np.flatnonzero(self.sources == self._position(each)) for each in listed])

    def _position(self, column: object) -> int:
        names = self.schema.names
        if isinstance(column, str):
            if column not in names:
                remedy = suggestion(column, names) if self.schema.named else "An array's go by position."
                raise InputError(f"The kernel wants a column {quote(column)}, but X has none. {remedy}")
            return names.index(column)
        if isinstance(column, bool) or not isinstance(column, Integral):
            raise InputError(f"A kernel's columns must be names or positions; got {column!r}.")
        if not -len(names) <= int(column) < len(names):
            raise InputError(
                f"The kernel wants column {column}, but X has {plural(len(names), 'column')}, counted from 0."
            )
        return int(column) % len(names)


def to_points(X: Any, Z: Any = None) -> tuple[Matrix, Matrix, Columns]:
    """Arrays or frames as matrices with the same columns. Text becomes NaN, which `pick` refuses."""
    first = to_table(X)
    schema = first.schema
    tables = [first] if Z is None else [first, match_table(Z, schema, "The kernel")]
    text = np.isin(np.arange(len(schema)), schema.categories)
    matrices = [np.where(text, np.nan, table.values) if text.any() else table.values for table in tables]
    return matrices[0], matrices[-1], Columns(schema, np.arange(len(schema)))
