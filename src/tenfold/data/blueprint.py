"""What training rows teach about turning a table into a numeric design."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from tenfold.arrays import Array, Indices, Mask, Matrix, Vector
from tenfold.data.scaling import mean_of
from tenfold.data.table import Schema, Table
from tenfold.errors import quote, quote_all
from tenfold.findings import notify
from tenfold.store.records import record, require

MAX_LEVELS = 100
GAP_LEVEL, POOLED_LEVEL = "(missing)", "(other)"

# Slots that are not positions among a category's indicators.
_REFERENCE, _AVERAGE = -1, -2


@record("category_coding")
class CategoryCoding:
    """A category as indicators, one for each of `labels`.

    `slots` gives the indicator of each level, then of a gap, then of an unseen level. Whatever the
    training rows did not have gets `shares`, the indicators' training means.
    """

    column: int
    labels: tuple[str, ...]
    slots: Indices
    shares: Vector
    reference: str | None

    def check(self) -> None:
        require(len(self.labels) == len(self.shares), "a share for each level")
        require(((self.slots >= _AVERAGE) & (self.slots < len(self.labels))).all(), "levels in range")

    @property
    def n_levels(self) -> int:
        return len(self.labels) + (self.reference is not None)

    @property
    def reference_code(self) -> int:
        """The position of the reference among the levels, if there is one."""
        return int(np.argmax(self.slots == _REFERENCE))

    def write(self, table: Table, out: Matrix) -> None:
        """Set the indicators in `out`, which starts as zeros."""
        slots = self.slots[table.codes(self.column)]
        rows = np.flatnonzero(slots >= 0)
        out[rows, slots[rows]] = 1
        out[slots == _AVERAGE] = self.shares


@dataclass(frozen=True, eq=False)
class Blueprint(ABC):
    """The design of a table. Fitting and predicting both go through `apply`.

    The design's columns are `terms`. `sources` gives each one's table column or formula term, and
    `indicator` marks those that hold only 0 and 1.
    """

    terms: tuple[str, ...]
    sources: Indices
    indicator: Mask

    def __len__(self) -> int:
        return len(self.terms)

    @abstractmethod
    def apply(self, table: Table) -> Any:
        """The design, in the data's own units. Complete numbers may pass through: never write to it."""

    @abstractmethod
    def source_names(self, schema: Schema) -> tuple[str, ...]:
        """The names that `sources` index. Terms of one source are tested and selected together."""

    @abstractmethod
    def references(self, schema: Schema) -> dict[str, str]:
        """The level that each category leaves out, by column name."""

    @abstractmethod
    def uses(self, n_columns: int) -> Mask:
        """For each term and each of the table's columns, whether the term depends on the column."""

    def shares(self, n_columns: int) -> Any:
        """Terms × columns, sparse: how each term is shared among the columns that it is made of."""
        uses = self.uses(n_columns)
        return sparse.csr_array(uses / np.maximum(uses.sum(axis=1, keepdims=True), 1))

    @abstractmethod
    def level_counts(self) -> dict[int, int]:
        """How many levels each category keeps, with its reference, by the position of its column."""

    @abstractmethod
    def check_schema(self, schema: Schema) -> None:
        """Refuse a schema that the blueprint was not learnt for."""


@record("blueprint")
class ColumnBlueprint(Blueprint):
    """Every column of the table, in order.

    A gap in a numeric column is filled with the training mean, and marked by a further indicator if
    the column is `gapped`.
    """

    fills: Vector
    gapped: Mask
    categories: tuple[CategoryCoding, ...]

    def check(self) -> None:
        require(self.fills.shape == self.gapped.shape, "a fill for each column")
        require(all(0 <= coding.column < len(self.fills) for coding in self.categories), "columns in range")
        sources = np.repeat(np.arange(len(self.fills)), self._widths)
        require(np.array_equal(sources, self.sources), "terms in column order")
        require(len(self.terms) == len(self.indicator) == len(sources), "a name for each term")

    def check_schema(self, schema: Schema) -> None:
        slots = {coding.column: len(coding.slots) - 2 for coding in self.categories}
        levels = {column: len(schema.levels[column]) for column in schema.categories}
        require(len(self.fills) == len(schema) and slots == levels, "a coding for each column and level")

    def source_names(self, schema: Schema) -> tuple[str, ...]:
        return schema.names

    def references(self, schema: Schema) -> dict[str, str]:
        codings = (coding for coding in self.categories if coding.reference is not None)
        return {schema.names[coding.column]: str(coding.reference) for coding in codings}

    def uses(self, n_columns: int) -> Mask:
        return np.asarray(self.sources[:, None] == np.arange(n_columns))

    def level_counts(self) -> dict[int, int]:
        return {coding.column: coding.n_levels for coding in self.categories}

    def shares(self, n_columns: int) -> Any:
        return sparse.eye_array(n_columns, format="csr")[self.sources]

    def means(self) -> Vector:
        """Each term's training mean, except that the marks of gaps in numbers get 0."""
        means, starts = np.zeros(len(self)), np.cumsum(self._widths) - self._widths
        means[starts[self._widths > 0]] = self.fills[self._widths > 0]
        for coding in self.categories:
            means[self.sources == coding.column] = coding.shares
        return means

    @cached_property
    def _widths(self) -> Indices:
        widths = 1 + self.gapped.astype(np.int64)
        for coding in self.categories:
            widths[coding.column] = len(coding.labels)
        return widths

    def apply(self, table: Table) -> Any:
        if not self.categories and not self.gapped.any() and not table.has_gaps.any():
            return table.values
        values = table.values.toarray() if table.is_sparse else table.values
        design = np.zeros((len(table), len(self)), order="F")
        starts = np.cumsum(self._widths) - self._widths
        codings = {coding.column: coding for coding in self.categories}
        for column, start in enumerate(starts):
            if column in codings:
                codings[column].write(table, design[:, start : start + self._widths[column]])
                continue
            design[:, start] = values[:, column]
            if table.has_gaps[column]:
                gaps = np.isnan(values[:, column])
                design[gaps, start] = self.fills[column]
                if self.gapped[column]:
                    design[:, start + 1] = gaps
        return design


def learn_blueprint(
    table: Table,
    weights: Vector,
    *,
    reference: bool = False,
    intercept: bool = True,
    max_levels: int | None = MAX_LEVELS,
) -> ColumnBlueprint:
    """Learn levels and fills. With `reference`, one level of each category is left out.

    Without an `intercept`, the first category stands in for it and keeps all its levels, as in R.
    """
    totals = {column: _level_weights(table, column, weights) for column in table.schema.categories}
    learnt = totals, column_means(table, weights), table.has_gaps, float(weights.min())
    return blueprint_of(
        table.schema, *learnt, reference=reference, intercept=intercept, max_levels=max_levels
    )


def column_means(table: Table, weights: Vector) -> Vector:
    """Each column's weighted mean without its gaps, or 0 if it has nothing else."""
    means: Array = (table.sums if (weights == 1).all() else weights @ table.values) / weights.sum()
    for column in np.flatnonzero(table.has_gaps).tolist():
        seen = ~np.isnan(table.values[:, column])
        means[column] = mean_of(table.values[seen, column], weights[seen]) if seen.any() else 0.0
    return means


def _level_weights(table: Table, column: int, weights: Vector) -> Array:
    return np.bincount(table.codes(column), weights, minlength=len(table.schema.levels[column]) + 1)


def blueprint_of(
    schema: Schema,
    totals: dict[int, Vector],
    fills: Vector,
    has_gaps: Mask,
    least_weight: float,
    *,
    reference: bool,
    intercept: bool,
    max_levels: int | None,
) -> ColumnBlueprint:
    """`learn_blueprint`, from the weights of each category's levels and gaps, and each column's mean."""
    whole = () if intercept else schema.categories[:1]
    code = partial(coding_of, schema, least_weight=least_weight, max_levels=max_levels)
    codings = {
        column: code(column, totals[column], reference=reference and column not in whole)
        for column in schema.categories
    }
    gapped = has_gaps.copy()
    gapped[list(codings)] = False
    notify_filled(schema.names_of(gapped))

    # Most columns are one term under their own name, and a table may have tens of thousands.
    terms, widths = list(schema.names), np.ones(len(schema), dtype=np.int64)
    for column in sorted([*codings, *np.flatnonzero(gapped).tolist()], reverse=True):
        name, coding = schema.names[column], codings.get(column)
        own = [name, f"{name}[{GAP_LEVEL}]"]
        if coding is not None:
            own = [f"{name}[{label}]" for label in coding.labels]
        terms[column : column + 1], widths[column] = own, len(own)
    sources = np.repeat(np.arange(len(schema)), widths)
    measured = np.array([kind in ("number", "date") for kind in schema.kinds], dtype=bool)
    indicator = ~measured[sources] | (np.diff(sources, prepend=-1) == 0)
    return ColumnBlueprint(tuple(terms), sources, indicator, fills, gapped, tuple(codings.values()))


def notify_filled(names: list[str]) -> None:
    if names:
        message = f"Gaps in {quote_all(names)} are filled with the training mean, and marked by an indicator."
        notify("gaps_filled", message, names, quiet=True)


def learn_coding(
    table: Table, column: int, weights: Vector, *, reference: bool | str, max_levels: int | None
) -> CategoryCoding:
    """Indicators for one category. `reference` is a level to leave out, or whether to choose one."""
    totals, least = _level_weights(table, column, weights), float(weights.min())
    return coding_of(table.schema, column, totals, least, reference=reference, max_levels=max_levels)


def coding_of(
    schema: Schema,
    column: int,
    totals: Vector,
    least_weight: float,
    *,
    reference: bool | str,
    max_levels: int | None,
) -> CategoryCoding:
    """`learn_coding`, from the weight of each level and then of the gaps."""
    name, labels = schema.names[column], [*schema.levels[column], GAP_LEVEL, POOLED_LEVEL]
    totals = np.append(totals, 0.0)
    pooled = _rare_levels(totals[:-2], max_levels, least=min(1.0, least_weight))
    if isinstance(reference, str):
        pooled = pooled[pooled != labels.index(reference)]
    if len(pooled):
        n_levels = np.count_nonzero(totals[:-2])
        message = (
            f"Column {quote(name)} has {n_levels:,} levels, so the {len(pooled):,} rarest are pooled as "
            f"{quote(POOLED_LEVEL)}."
        )
        notify("levels_pooled", message, [name])
        totals[-1], totals[pooled] = totals[pooled].sum(), 0

    kept, slots = np.flatnonzero(totals), np.full(len(labels), _AVERAGE, dtype=np.int64)
    left_out = None
    if reference is not False:
        real = kept[kept < len(labels) - 2]
        choices = real if len(real) else kept
        if isinstance(reference, str):
            left_out = labels.index(reference)
        else:
            left_out = choices[0 if name in schema.declared else np.argmax(totals[choices])]
        kept, slots[left_out] = kept[kept != left_out], _REFERENCE
    slots[kept] = np.arange(len(kept))
    # The last slot has served the pool; from here on it is the slot of an unseen level.
    slots[pooled], slots[-1] = slots[-1], _AVERAGE
    shown, shares = tuple(labels[level] for level in kept), totals[kept] / totals.sum()
    return CategoryCoding(column, shown, slots, shares, None if left_out is None else labels[left_out])


def _rare_levels(totals: Vector, max_levels: int | None, least: float) -> Indices:
    """The levels to pool: none up to `max_levels`, else all but the most frequent that recur."""
    seen = np.flatnonzero(totals)
    if max_levels is None or len(seen) <= max_levels:
        return seen[:0]
    by_frequency = seen[np.argsort(-totals[seen], kind="stable")]
    return by_frequency[min(max_levels - 1, int(np.count_nonzero(totals > least))) :]
