"""The learnt step from a user's table to the table that a model meets."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tenfold.arrays import Matrix
from tenfold.data.families import check_exposure
from tenfold.data.features.levels import RARE_LEVEL, places_among
from tenfold.data.features.part import Form, Part
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.store.records import record, require


@record("derivation")
class Derivation:
    """The `given` columns, and then those of each part.

    `hidden` columns, such as prose, only serve the parts. In `pooled` ones, every level that `given` does not
    list becomes `RARE_LEVEL`. `given` lists no rare level of either kind, so the step holds none. The column
    `exposure` becomes the rows' own, and had the mean `typical_exposure` in training.
    """

    given: Schema
    hidden: tuple[str, ...]
    pooled: tuple[str, ...]
    parts: tuple[Part, ...]
    exposure: str | None = None
    typical_exposure: float = 1.0

    def check(self) -> None:
        kinds = dict(zip(self.given.names, self.given.kinds, strict=True))
        require(set(self.hidden) <= set(kinds), "hidden columns among those given")
        require(all(kinds.get(name) == "category" for name in self.pooled), "pooled categories")
        require(len(set(self.pooled)) == len(self.pooled), "each column pooled once")
        require(self.exposure is None or kinds.get(self.exposure) == "number", "an exposure of numbers")
        require(self.typical_exposure > 0, "a positive exposure")
        for part in self.parts:
            part.check_sources(tuple(kinds.get(name, "") for name in part.sources))
        require(
            len(self.sources) == len(kinds) + sum(len(part.names) for part in self.parts), "distinct names"
        )

    @cached_property
    def sources(self) -> dict[str, tuple[str, ...]]:
        """The given columns behind each column, whether it is given or derived."""
        derived = {name: part.sources for part in self.parts for name in part.names}
        return {name: (name,) for name in self.given.names} | derived

    def sources_of(self, names: Collection[str]) -> list[str]:
        return list(dict.fromkeys(source for name in names for source in self.sources.get(name, (name,))))

    def names_for(self, form: Form) -> list[str]:
        """The columns that a model of this form learns from."""
        shown = [name for name in self.given.names if name not in self.hidden]
        return shown + [name for part in self.parts for name in part.names_for(form)]

    def with_exposure(self, name: str, sample: Sample) -> "Derivation":
        values = sample.table.values[:, sample.table.schema.names.index(name)]
        check_exposure(values, name, sample.rows)
        return replace(
            self, exposure=name, typical_exposure=float(np.average(values, weights=sample.weights))
        )

    def makes(self, name: str) -> bool:
        return name in self.sources and name not in self.hidden

    def has_made(self, X: Any) -> bool:
        """Whether X has been through the step already, as a blend's rows have when they reach its members."""
        derived = (name for part in self.parts for name in part.names)
        return isinstance(X, Table) and (
            X.exposure is not None or not set(X.schema.names).isdisjoint(derived)
        )

    def apply(self, table: Table) -> Table:
        """`table` has the given columns, with its own levels."""
        return self.assemble(table, [part.values(table) for part in self.parts])

    def assemble(self, table: Table, made: list[Matrix]) -> Table:
        """The result, from the values of each part."""
        shown = table.select([at for at, name in enumerate(table.schema.names) if name not in self.hidden])
        levels = list(shown.schema.levels)
        for name in self.pooled:
            column, common = shown.schema.names.index(name), self.given.levels[self.given.names.index(name)]
            places = places_among({level: at for at, level in enumerate(common)}, shown, name)
            shown.values[:, column] = np.where(places > len(common), np.nan, places)  # `select` made a copy
            levels[column] = (*common, RARE_LEVEL)
        result = replace(shown, schema=replace(shown.schema, levels=tuple(levels), named=True))
        for part, values in zip(self.parts, made, strict=True):
            result = result.beside(Table(values, part.schema))
        if self.exposure is None:
            return result
        check_exposure(exposure := table.values[:, table.schema.names.index(self.exposure)], self.exposure)
        return replace(result, exposure=np.array(exposure))

    def only(self, names: Collection[str]) -> "Derivation":
        """The least step that gives these columns."""
        wanted, needed = set(names), {*self.sources_of(names), self.exposure}
        given = self.given.select([at for at, name in enumerate(self.given.names) if name in needed])
        return Derivation(
            given,
            tuple(name for name in given.names if name not in wanted),
            tuple(name for name in self.pooled if name in wanted),
            tuple(part for part in self.parts if not wanted.isdisjoint(part.names)),
            self.exposure,
            self.typical_exposure,
        )
