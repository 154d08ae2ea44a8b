"""A table as numbers: one float matrix, and a schema that says what its columns mean."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Literal

import numpy as np
from scipy import sparse

from tenfold.arrays import Array, Indices, Mask, Vector
from tenfold.data.zones import NAIVE, Zone, as_moments, local_days
from tenfold.store.records import record, require

Kind = Literal["number", "boolean", "date", "category"]

# The code of a level that the schema does not have.
UNSEEN = -1


@record("schema")
class Schema:
    """Each column's name, kind and, for a category, levels.

    `declared` names the categories whose order of levels the user gave; the others' are sorted.
    An array has no names (`named` is false), so its columns are matched by position. If a model
    uses only some of the columns that it was given, `given` names them all.

    `zones` has the zone of each column of dates. Files of format 1 have none, and their models take
    every time in UTC.

    `durations` names the columns of numbers that are spans of time, in days. Files of format 1 do not say: None.
    """

    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    levels: tuple[tuple[str, ...], ...]
    declared: tuple[str, ...] = ()
    named: bool = True
    given: tuple[str, ...] = ()
    zones: dict[str, Zone] = field(default_factory=dict)
    durations: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.names)

    def check(self) -> None:
        require(len(self.names) == len(self.kinds) == len(self.levels), "a kind and levels for each column")
        require(len(set(self.names)) == len(self.names), "distinct column names")
        require(all(len(set(levels)) == len(levels) for levels in self.levels), "distinct levels")
        require(not self.given or set(self.names) <= set(self.given), "columns among those given")
        dates = {name for name, kind in zip(self.names, self.kinds, strict=True) if kind == "date"}
        require(set(self.zones) <= dates, "zones only for dates")

    @cached_property
    def categories(self) -> tuple[int, ...]:
        """The positions of the category columns."""
        return tuple(column for column, kind in enumerate(self.kinds) if kind == "category")

    @cached_property
    def positions(self) -> dict[str, int]:
        """The position of each column, by its name."""
        return {name: column for column, name in enumerate(self.names)}

    @cached_property
    def level_codes(self) -> tuple[dict[str, int], ...]:
        """For each column, the code of each of its levels."""
        return tuple({level: code for code, level in enumerate(levels)} for levels in self.levels)

    def names_of(self, columns: Array) -> list[str]:
        """The names at some positions, or where a mask is true."""
        return [self.names[column] for column in np.arange(len(self))[columns]]

    def select(self, columns: Sequence[int]) -> "Schema":
        names = tuple(self.names[column] for column in columns)
        kinds = tuple(self.kinds[column] for column in columns)
        levels = tuple(self.levels[column] for column in columns)
        declared = tuple(name for name in self.declared if name in names)
        durations = self.durations and tuple(name for name in self.durations if name in names)
        zones = {name: self.zones[name] for name in names if name in self.zones}
        return Schema(names, kinds, levels, declared, self.named, zones=zones, durations=durations)

    def with_column(
        self,
        name: str,
        kind: Kind,
        levels: tuple[str, ...] = (),
        zone: Zone | None = None,
        *,
        duration: bool = False,
    ) -> "Schema":
        names, kinds = (*self.names, name), (*self.kinds, kind)
        zones = self.zones if zone is None else self.zones | {name: zone}
        durations = (*(self.durations or ()), name) if duration else self.durations
        return replace(
            self, names=names, kinds=kinds, levels=(*self.levels, levels), zones=zones, durations=durations
        )


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as float64: NaN for a gap, 0 or 1 for a boolean, days since 1970 for a date, and for a
    category the position of its level, or `UNSEEN`.

    A table has learnt nothing from its rows, so it can be sliced into folds. `values` may be the
    caller's own array, in either memory order, and must never be written to. It is a CSR array
    only for estimators that accept sparse input; such a table has numbers only, and no gaps.

    A date with a zone is held in UTC, so that order and differences are right. `offsets` has, by the
    column's name, the seconds by which each row's local clock is ahead of that.

    If the rows have an `exposure`, a model of them predicts a rate times that.
    """

    values: Any
    schema: Schema
    offsets: dict[str, Vector] = field(default_factory=dict)
    exposure: Vector | None = None

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.values))

    @cached_property
    def sums(self) -> Array:
        """Each column's sum. One pass serves both the search for gaps and the means that fill them."""
        values, width = self.values, len(self.schema)
        # BLAS reads long rows much faster than short ones, so it is given several rows as one.
        joined = 2048 // width if width and not self.is_sparse and values.flags.c_contiguous else 0
        count = len(self) // joined if joined else 0
        with np.errstate(invalid="ignore", over="ignore"):
            if not count:
                return np.asarray(np.ones(len(self)) @ values)
            parts = np.ones(count) @ values[: count * joined].reshape(count, -1)
            return np.asarray(parts.reshape(joined, width).sum(axis=0) + values[count * joined :].sum(axis=0))

    @cached_property
    def suspect(self) -> Indices:
        """The columns that may hold a gap or an infinity, found in one fast pass."""
        if self.is_sparse:
            return np.unique(self.values.indices[~np.isfinite(self.values.data)]).astype(np.int64)
        return np.flatnonzero(~np.isfinite(self.sums))

    @cached_property
    def has_gaps(self) -> Mask:
        """For each column, whether any row has a gap."""
        gaps = np.zeros(len(self.schema), dtype=bool)
        for column in self.suspect:
            gaps[column] = np.isnan(self.values[:, column]).any()
        return gaps

    def complete_rows(self) -> Mask:
        complete = np.ones(len(self), dtype=bool)
        for column in np.flatnonzero(self.has_gaps):
            complete &= ~np.isnan(self.values[:, column])
        return complete

    def take(self, rows: Array | slice) -> "Table":
        return Table(
            self.values[rows],
            self.schema,
            {name: each[rows] for name, each in self.offsets.items()},
            None if self.exposure is None else self.exposure[rows],
        )

    def select(self, columns: Sequence[int]) -> "Table":
        schema = self.schema.select(columns)
        offsets = {name: self.offsets[name] for name in schema.names if name in self.offsets}
        return Table(self.values[:, list(columns)], schema, offsets, self.exposure)

    def with_column(
        self,
        name: str,
        kind: Kind,
        values: Array,
        zone: Zone | None = None,
        offsets: Vector | None = None,
        *,
        duration: bool = False,
    ) -> "Table":
        """The same rows with one more column, which is not a category. Dates may have a zone and offsets."""
        wider = replace(self.schema.with_column(name, kind, zone=zone, duration=duration), given=())
        added = {} if offsets is None else {name: offsets}
        return Table(np.column_stack([self.values, values]), wider, self.offsets | added)

    def beside(self, other: "Table") -> "Table":
        """The same rows, followed by the other table's columns."""
        a, b = self.schema, other.schema
        columns = a.names + b.names, a.kinds + b.kinds, a.levels + b.levels, a.declared + b.declared
        schema = Schema(
            *columns, a.named, zones=a.zones | b.zones, durations=(a.durations or ()) + (b.durations or ())
        )
        return Table(
            np.hstack([self.values, other.values]), schema, self.offsets | other.offsets, self.exposure
        )

    def above(self, other: "Table") -> "Table":
        """These rows, followed by those of a table with the same schema."""
        offsets = {name: np.append(each, other.offsets[name]) for name, each in self.offsets.items()}
        return Table(np.vstack([self.values, other.values]), self.schema, offsets)

    def borrowing(self, column: int, donors: "Table") -> "Table":
        """The same rows with one column's cells from `donors`, which has as many rows and the same schema."""
        values = self.values.copy(order="K")
        values[:, column] = donors.values[:, column]
        name = self.schema.names[column]
        offsets = {other: each for other, each in self.offsets.items() if other != name}
        if name in donors.offsets:
            offsets[name] = donors.offsets[name]
        return replace(self, values=values, offsets=offsets)

    def offsets_of(self, column: int) -> Vector | None:
        """Each row's offset, if the column has a zone. Rows that were made without offsets get the zone's."""
        name = self.schema.names[column]
        if name in self.offsets:
            return self.offsets[name]
        zone = self.schema.zones.get(name, NAIVE)
        return None if zone.is_naive else zone.offsets_at(as_moments(self.values[:, column]))

    def local(self, column: int) -> Array:
        """A column of dates as days since 1970 on the clock that the user wrote."""
        days, offsets = np.asarray(self.values[:, column]), self.offsets_of(column)
        return days if offsets is None else local_days(days, offsets)

    def codes(self, column: int) -> Indices:
        """A category's codes, with a gap as one past the last level."""
        values = self.values[:, column]
        return np.where(np.isnan(values), len(self.schema.levels[column]), values).astype(np.int64)

    def at_unit_exposure(self) -> "Table":
        """The same rows, whose predictions are their rates."""
        return self if self.exposure is None else replace(self, exposure=np.ones(len(self)))

    def without_unseen(self) -> "Table":
        """The same rows with a gap for each `UNSEEN`, so that a model can learn from them."""
        is_category = np.isin(np.arange(len(self.schema)), self.schema.categories)
        return replace(self, values=np.where(is_category & (self.values == UNSEEN), np.nan, self.values))

    def compact(self) -> "Table":
        """The same rows, under a schema that has only the levels that occur in them."""
        levels = list(self.schema.levels)
        for column in self.schema.categories:
            counts = np.bincount(self.codes(column) - UNSEEN)[1:]
            levels[column] = tuple(compress(levels[column], counts))
        if tuple(levels) == self.schema.levels:
            return self
        return self.recode(replace(self.schema, levels=tuple(levels)))

    def recode(self, schema: Schema) -> "Table":
        """The same rows under a schema with the same columns and other levels."""
        if schema is self.schema:
            return self
        own = self.schema.levels
        changed = [column for column in schema.categories if schema.levels[column] != own[column]]
        if not changed:
            same = copy(self)  # it keeps what has been found out about the gaps
            object.__setattr__(same, "schema", schema)
            return same
        values = self.values.copy(order="K")
        for column in changed:
            position = {level: code for code, level in enumerate(schema.levels[column])}
            lookup = [position.get(level, UNSEEN) for level in self.schema.levels[column]]
            values[:, column] = np.array([*lookup, np.nan, UNSEEN])[self.codes(column)]
        return replace(self, values=values, schema=schema)
