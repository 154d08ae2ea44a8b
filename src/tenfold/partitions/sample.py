"""Training rows that stay in the partitions of a Dask frame, and are read again for each pass."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Combine, Indices, Mask, Term, spread_rows
from tenfold.data.blueprint import Blueprint
from tenfold.data.convert import match_table
from tenfold.data.formula.design import check_reference, referenced
from tenfold.data.formula.grammar import Formula
from tenfold.data.sample import Sample, check_same_order, to_classes, to_numbers, to_weights
from tenfold.data.table import Schema
from tenfold.errors import InputError
from tenfold.estimator.passes import Design, MeasuredFold, combine_each, totals
from tenfold.findings import collecting
from tenfold.partitions.folds import fold_count, measure_folds
from tenfold.partitions.frames import add_up
from tenfold.partitions.totals import ColumnTotals
from tenfold.runtime.parallel import root_seed
from tenfold.solvers.rows import Block, Rows

# A matrix of moments this wide takes 200 MB, and a worker holds several.
_MOST_TERMS = 5000

# A partition's frame, target and, if there are any, weights.
RawPartition = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class PartitionReader:
    """How a partition becomes a sample. `weight` is that of every row, if it has no column of them.

    `left_out` picks usable rows that are to be left out all the same.
    """

    schema: Schema
    classify: bool
    drop: bool
    weight: float
    classes: Array | None = None
    left_out: Callable[[Sample], Mask] | None = None

    def given(self, part: RawPartition) -> Sample:
        """All its rows, with their own levels and classes."""
        frame, y, *column = part
        table, n_rows = match_table(frame, self.schema, "the model"), len(frame)
        if any(len(each) != n_rows for each in part):
            raise InputError(
                "X, y and sample_weight must have the same rows in each partition. Take them from one frame."
            )
        check_same_order(X=frame, y=y, sample_weight=column[0] if column else None)
        classes, target = to_classes(y, n_rows) if self.classify else (None, to_numbers(y, "y", n_rows))
        weights = to_numbers(column[0], "sample_weight") if column else np.full(n_rows, self.weight)
        weights = to_weights(weights, n_rows) if weights.any() else weights
        return Sample(table, target, weights, np.arange(n_rows), n_rows, classes)

    def usable(self, sample: Sample) -> Sample:
        keep = (sample.weights > 0) & (sample.table.complete_rows() if self.drop else True)
        return sample if keep.all() else sample.take(np.flatnonzero(keep))

    def __call__(self, part: RawPartition) -> Sample:
        """Its usable rows, under the levels and classes of the whole table."""
        sample = self.usable(self.given(part))
        if self.classes is not None:
            codes = pd.Index(self.classes, dtype=object).get_indexer(pd.Index(sample.classes, dtype=object))
            sample = replace(sample, y=codes[sample.y], classes=self.classes)
        sample = replace(sample, table=sample.table.recode(self.schema))
        return sample if self.left_out is None else sample.without(self.left_out)


@dataclass(frozen=True, eq=False)
class Partition:
    """A partition that has usable rows. `folds` gives each row's fold, or makes them from the rows."""

    number: int
    delayed: Any
    n_rows: int
    folds: Array | Callable[[Sample], Array] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedSample(Sample):
    """A sample that reads its rows again for each `total` and `thinned`.

    Its own arrays are an outline, with one row for each class: they have the whole table's schema, gaps,
    total weight and class weights, and nothing else. `read_complete` makes the first pass again, without
    the rows that have gaps. `any_wild` says whether a partition has a value far outside its others.
    """

    in_memory: ClassVar[bool] = False

    columns: ColumnTotals
    formula: Formula | None
    reader: PartitionReader
    partitions: Sequence[Partition] = field(repr=False)
    read_complete: Callable[[], Sample] = field(repr=False)
    n_complete: int
    any_wild: bool

    def __len__(self) -> int:
        return self.columns.n_rows

    def __reduce__(self) -> tuple[Any, ...]:
        """A term may belong to an object that holds the sample. A worker must not be sent its whole graph."""
        return type(None), ()

    @property
    def starts(self) -> Indices:
        """The position of each partition's first row among all the rows."""
        return np.cumsum([0, *(each.n_rows for each in self.partitions[:-1])])

    def count_complete(self) -> int:
        return self.n_complete

    def has_wild_rows(self) -> bool:
        return self.any_wild

    def complete(self) -> Sample:
        return self if self.n_complete == len(self) else self.read_complete()

    def compact(self) -> Sample:
        return self  # the first pass keeps only the levels and classes that occur

    def total(self, term: Callable[[Sample], Term], combine: Combine[Term] = operator.add) -> Term:
        """A row's fold, if it has one, is in the `groups` of its partition."""
        return self._total(term, combine, [None] * len(self.partitions))

    def as_rows(self, design: Design) -> Rows:
        return PartitionRows(self, design)

    def blueprint(self, formula: Formula | None, **settings: Any) -> Blueprint:
        blueprint = self.columns.blueprint(self.table.schema, formula, **settings)
        if len(blueprint) > _MOST_TERMS:
            raise InputError(
                f"The design has {len(blueprint):,} terms, and a Dask frame allows {_MOST_TERMS:,}. Use fewer "
                "columns, or pool levels with max_levels."
            )
        # Only a model with no penalty leaves out reference levels, and its fit to so few rows needs them all.
        if settings["reference"] and len(blueprint) + settings["intercept"] > len(self):
            raise InputError(
                f"The Dask frame has fewer rows ({len(self):,}) than the model has parameters. Compute the "
                "frame, and fit it in memory."
            )
        return blueprint

    def check_formula(self, formula: Formula) -> None:
        """Only the reference levels are left to check, since the first pass has evaluated every factor."""
        schema = self.table.schema
        for name, (column, part) in referenced(formula, schema).items():
            check_reference(formula, name, self.columns.levels(schema, column, part)[1])

    def measured_folds(
        self, cv: object, default: int, random_state: Any, learn: Callable[[Sample], Blueprint]
    ) -> list[MeasuredFold]:
        return measure_folds(self, fold_count(cv, default, len(self)), root_seed(random_state), learn)

    def without(self, marks: Callable[[Sample], Mask]) -> Sample:
        """It takes one pass to count the rows that remain, and there must be some."""
        formula = self.formula

        def count(rows: Sample) -> list[Any]:
            rest = rows.without(marks)
            return [[len(rest)], ColumnTotals.of(rest, formula)]

        sizes, columns = self.total(count, partial(combine_each, operator.add))
        left = [replace(each, n_rows=size) for each, size in zip(self.partitions, sizes, strict=True) if size]
        weights, reader = columns.class_weights(self.classes), replace(self.reader, left_out=marks)
        return replace(self, weights=weights, columns=columns, reader=reader, partitions=left)

    def thinned(self, count: int) -> Sample:
        chosen, starts = spread_rows(sum(each.n_rows for each in self.partitions), count), self.starts
        picks = np.split(chosen, np.searchsorted(chosen, starts[1:]))
        return self._total(lambda rows: rows, _stacked, list(map(operator.sub, picks, starts)))

    def _total(
        self, term: Callable[[Sample], Term], combine: Combine[Term], picks: Sequence[Indices | None]
    ) -> Term:
        """`picks` has the rows to take from each partition, or None for all of them."""
        items = [
            (each.delayed, each.number, each.n_rows, each.folds, rows)
            for each, rows in zip(self.partitions, picks, strict=True)
            if rows is None or len(rows)
        ]
        return cast(Term, add_up(partial(_measure, self.reader, term), items, combine))


@dataclass(frozen=True, eq=False)
class PartitionRows:
    """The solvers' `Rows`, with a pass over the partitions for each total."""

    sample: Sample
    design: Design

    def __len__(self) -> int:
        return len(self.sample)

    def total(self, term: Callable[[Block], Term], combine: Combine[Term] = operator.add) -> Term:
        return cast(Term, totals(self.sample, [(self.design, term)], combine)[0])

    def thinned(self, count: int) -> Block:
        return self.design(self.sample.thinned(count))


def _measure(
    reader: PartitionReader,
    term: Callable[[Sample], Term],
    part: RawPartition,
    number: int,
    n_rows: int,
    folds: Any,
    rows: Indices | None,
) -> Term:
    with collecting(), naming_partition(number):  # the first pass has reported these findings
        sample = reader(part)
        if len(sample) != n_rows:
            raise InputError(
                "The Dask frame gave other rows when it was read again. Seed whatever is random in it, or "
                "write it to Parquet first."
            )
        sample = replace(sample, groups=folds(sample) if callable(folds) else folds)
        return term(sample if rows is None else sample.take(rows))


@contextmanager
def naming_partition(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"In X.partitions[{number}]: {error}") from None


def _stacked(first: Sample, second: Sample) -> Sample:
    table = first.table.above(second.table)
    y, weights = np.append(first.y, second.y), np.append(first.weights, second.weights)
    folds = None if first.groups is None or second.groups is None else np.append(first.groups, second.groups)
    return Sample(table, y, weights, np.arange(len(y)), len(y), first.classes, folds)
