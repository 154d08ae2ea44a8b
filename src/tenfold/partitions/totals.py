"""All that a blueprint learns from rows, as totals that add up from one partition to the next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Mask, Vector
from tenfold.data.blueprint import Blueprint, blueprint_of, coding_of, column_means
from tenfold.data.formula import design
from tenfold.data.formula.calendar import Part
from tenfold.data.formula.factors import (
    CategoryFactor,
    NumericFactor,
    column_of,
    gaps_in,
    learn_numeric,
    levels_schema,
)
from tenfold.data.formula.grammar import Factor, Formula
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, quote

# Every task is sent every level's name, so this bounds the size of a pass's graph.
MOST_LEVELS = 200_000


@dataclass(frozen=True, eq=False)
class ColumnTotals:
    """Some rows, column by column.

    `filled` and `empty` are the weights of each column's values and of its gaps. `tallies` has the weight
    of each level, by name, or of each number that a formula takes for a level. `factors` are the formula's
    numeric ones, and `classes` has the weight of each class. `parts` tallies the parts of dates that
    the formula takes for categories. `known` is the weight of the rows in which each of the `factors` has no gap.
    """

    n_rows: int
    least_weight: float
    filled: Vector
    empty: Vector
    means: Vector
    tallies: dict[int, pd.Series]
    factors: dict[Factor, NumericFactor]
    classes: pd.Series
    parts: dict[tuple[int, Part], pd.Series]
    known: dict[Factor, float]

    @classmethod
    def of(cls, sample: Sample, formula: Formula | None) -> "ColumnTotals | None":
        """None if there are no rows."""
        if not len(sample):
            return None
        table, weights, schema = sample.table, sample.weights, sample.table.schema
        filled, empty = np.full(len(schema), weights.sum()), np.zeros(len(schema))
        for column in np.flatnonzero(table.has_gaps).tolist():
            gaps = np.isnan(table.values[:, column])
            filled[column], empty[column] = weights @ ~gaps, weights @ gaps
        counted, factors, parts = set(schema.categories), {}, {}
        for factor in () if formula is None else formula.factors:
            column = schema.names.index(factor.column)
            if factor.function == "C" and factor.part:
                numbers = column_of(table, column, factor.part)
                parts[column, factor.part] = pd.Series(weights).groupby(numbers).sum()
            elif factor.function == "C" or schema.kinds[column] == "boolean":
                counted.add(column)
            if factor.function != "C" and column not in schema.categories:
                with np.errstate(over="ignore", invalid="ignore"):  # applying the blueprint names the term
                    factors[factor] = learn_numeric(factor, table, column, weights)
        tallies = {column: _tally(table, column, weights) for column in counted}
        if sample.classes is None:
            classes = pd.Series([weights.sum()])
        else:
            classes = pd.Series(sample.class_weights, pd.Index(sample.classes, dtype=object))
        means, least = column_means(table, weights), float(weights.min())
        known = {factor: float(weights @ ~gaps_in(table, each.columns)) for factor, each in factors.items()}
        return cls(
            len(sample), least, filled, empty, means, tallies, factors, classes[classes > 0], parts, known
        )

    def __add__(self, other: "ColumnTotals") -> "ColumnTotals":
        filled = self.filled + other.filled
        share = np.divide(other.filled, filled, out=np.zeros(len(filled)), where=filled > 0)
        known = {factor: weight + other.known[factor] for factor, weight in self.known.items()}
        return ColumnTotals(
            self.n_rows + other.n_rows,
            min(self.least_weight, other.least_weight),
            filled,
            self.empty + other.empty,
            self.means + share * (other.means - self.means),
            {column: _added(tally, other.tallies[column]) for column, tally in self.tallies.items()},
            {
                factor: _pooled(learnt, other.factors[factor], other.known[factor] / (known[factor] or 1))
                for factor, learnt in self.factors.items()
            },
            _added(self.classes, other.classes),
            {key: _added(tally, other.parts[key]) for key, tally in self.parts.items()},
            known,
        )

    @property
    def has_gaps(self) -> Mask:
        return self.empty > 0

    def class_weights(self, classes: Array | None) -> Vector:
        """The weight of each of these classes or, for a regression, the one total weight."""
        if classes is None:
            return np.asarray(self.classes)
        return np.asarray(self.classes.reindex(pd.Index(classes, dtype=object), fill_value=0.0))

    def check_size(self, schema: Schema) -> None:
        for column, tally in self.tallies.items():
            if len(tally) > MOST_LEVELS:
                raise InputError(
                    f"Column {quote(schema.names[column])} has more than {MOST_LEVELS:,} levels, which is "
                    "too many for a Dask frame. Leave it out, or group its levels."
                )

    def outline(self, schema: Schema, n_rows: int = 1) -> Table:
        """Rows that have a gap wherever these do, and say nothing else."""
        return Table(np.tile(np.where(self.has_gaps, np.nan, 0.0), (n_rows, 1)), schema)

    def levels(self, schema: Schema, column: int, part: Part | None = None) -> tuple[Vector | None, Table]:
        """As `design.category_of`, with one row for each level."""
        if part is not None:
            values = np.sort(self.parts[column, part].index.to_numpy(dtype=np.float64))
            codes = np.arange(len(values), dtype=np.float64)
            return values, Table(codes[:, None], levels_schema(schema, column, values, part))
        tally, alone = self.tallies[column], schema.select([column])
        cells = np.arange(len(alone.levels[0])) if column in schema.categories else tally.index
        return design.category_of(Table(np.array(cells, dtype=np.float64)[:, None], alone), 0)

    def level_weights(self, schema: Schema, column: int, part: Part | None = None) -> Vector:
        """The weight of each level, and then of the gaps."""
        tally = self.tallies[column] if part is None else self.parts[column, part]
        if column in schema.categories:
            return np.append(tally.reindex(list(schema.levels[column]), fill_value=0.0), self.empty[column])
        return np.append(tally.sort_index(), self.empty[column])

    def blueprint(self, schema: Schema, formula: Formula | None, **settings: Any) -> Blueprint:
        """What `Sample.blueprint` would make of the rows, with the same `settings`."""
        if formula is None or design.is_plain(formula, schema):
            totals = {column: self.level_weights(schema, column) for column in schema.categories}
            return blueprint_of(schema, totals, self.means, self.has_gaps, self.least_weight, **settings)
        learner = _Learner(self, formula, schema, settings.pop("max_levels"))
        return learner.learn(**settings)


class _Learner(design.Learner):
    """Learns a formula's factors from the totals, in place of the rows."""

    def __init__(
        self, totals: ColumnTotals, formula: Formula, schema: Schema, max_levels: int | None
    ) -> None:
        super().__init__(formula, totals.outline(schema), np.ones(1), max_levels)
        self.totals = totals

    def _numeric(self, factor: Factor, column: int) -> NumericFactor:
        return self.totals.factors[factor]

    def _category(self, column: int, part: Part | None, contrasted: bool) -> CategoryFactor:
        totals, schema = self.totals, self.table.schema
        values, alone = totals.levels(schema, column, part)
        weights, least = totals.level_weights(schema, column, part), totals.least_weight
        reference = self._reference(alone, contrasted)
        coding = coding_of(alone.schema, 0, weights, least, reference=reference, max_levels=self.max_levels)
        return CategoryFactor(column, values, coding, part)


def check_additive(formula: Formula, schema: Schema) -> None:
    """Refuse a formula whose bases are placed by all the rows at once."""
    design.check_kinds(formula, schema)
    for factor in formula.factors:
        if factor.function in ("spline", "rbf") or (factor.function == "poly" and not factor.arguments[1]):
            raise formula.mistake(
                factor,
                f"{quote(factor.name)} learns its basis from all the rows at once, which a Dask frame does "
                "not allow. Use poly(x, degree, raw=True), fourier(), I(), log() or sqrt(), or compute the frame.",
            )


def merged_levels(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    """One order for two partitions' declared levels. Lists that were each sorted stay sorted together."""
    both = tuple(dict.fromkeys((*first, *second)))
    for whole in (first, second):
        if len(whole) == len(both):
            return whole
    keys: tuple[Callable[[str], Any], ...] = (float, str)
    for key in keys:
        try:
            if all(list(levels) == sorted(levels, key=key) for levels in (first, second)):
                return tuple(sorted(both, key=key))
        except ValueError:
            continue
    return both


def _tally(table: Table, column: int, weights: Vector) -> pd.Series:
    if column not in table.schema.categories:
        return pd.Series(weights).groupby(table.values[:, column]).sum()
    levels = table.schema.levels[column]
    totals = np.bincount(table.codes(column), weights, len(levels) + 1)[:-1]
    return pd.Series(totals, pd.Index(levels, dtype=object))[totals > 0]


def _added(first: pd.Series, second: pd.Series) -> pd.Series:
    return pd.concat([first, second]).groupby(level=0, sort=False).sum()


def _pooled(first: NumericFactor, second: NumericFactor, share: float) -> NumericFactor:
    """`share` is the second's. Rows that have only gaps learn no basis."""
    if share in (0, 1):
        return second if share else first
    return replace(first, fills=first.fills + share * (second.fills - first.fills))
