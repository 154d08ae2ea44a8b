"""Training rows that stay in the partitions of a Dask frame, and are read again for each pass."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Indices, Mask, spread_rows
from tenfold.data.census import Census
from tenfold.data.convert import match_table
from tenfold.data.dask_frames import Term, add_up, combined
from tenfold.data.formula.grammar import Formula
from tenfold.data.sample import Sample, check_same_order, to_classes, to_numbers, to_weights
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError
from tenfold.findings import collecting

# A partition's frame, target and, if there are any, weights.
Part = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Reader:
    """How a partition becomes a sample. `weight` is that of every row, if it has no column of them.

    `left_out` picks usable rows that are to be left out all the same.
    """

    schema: Schema
    classify: bool
    drop: bool
    weight: float
    classes: Array | None = None
    left_out: Callable[[Sample], Mask] | None = None

    def given(self, part: Part) -> Sample:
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

    def __call__(self, part: Part) -> Sample:
        """Its usable rows, under the levels and classes of the whole table."""
        sample = self.usable(self.given(part))
        if self.classes is not None:
            codes = pd.Index(self.classes, dtype=object).get_indexer(pd.Index(sample.classes, dtype=object))
            sample = replace(sample, y=codes[sample.y], classes=self.classes)
        sample = replace(sample, table=sample.table.recode(self.schema))
        return sample if self.left_out is None else sample.without(self.left_out)


@dataclass(frozen=True, eq=False)
class Piece:
    """A partition that has usable rows. `folds` gives each row's fold, or makes them from the rows."""

    number: int
    delayed: Any
    n_rows: int
    folds: Array | Callable[[Sample], Array] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Partitioned(Sample):
    """A sample whose rows are met only through `total` and `thinned`.

    Its own arrays are an outline, with one row for each class: they have the whole table's schema, gaps,
    total weight and class weights, and nothing else. `n_complete` counts the rows with no gap, and
    `has_wild_rows` says whether any partition has a value far outside its others.
    """

    census: Census
    formula: Formula | None
    reader: Reader
    pieces: Sequence[Piece] = field(repr=False)
    n_complete: int
    has_wild_rows: bool

    def __len__(self) -> int:
        return self.census.n_rows

    def total(
        self, term: Callable[[Sample], Term], combine: Callable[[Term, Term], Term] = operator.add
    ) -> Term:
        """`term` of each partition, combined in order. A row's fold, if it has one, is in `groups`."""
        return self._total(term, combine, [None] * len(self.pieces))

    def totals(
        self, terms: Callable[[Sample], Sequence[Any]], combines: Sequence[Callable[[Any, Any], Any]]
    ) -> Sequence[Any]:
        """Several totals in one pass. A term is None where a partition has no rows for it."""
        return self.total(terms, partial(_combine_each, combines))

    def without(self, marks: Callable[[Sample], Mask]) -> "Partitioned":
        """The rows that `marks` does not pick, after one pass to count them. Some row must remain."""
        sizes, census = self.total(partial(_census_without, marks, self.formula), _join_censuses)
        assert census is not None
        pieces = [replace(piece, n_rows=size) for piece, size in zip(self.pieces, sizes, strict=True) if size]
        weights = census.classes.to_numpy() if self.classes is None else census.class_weights(self.classes)
        reader = replace(self.reader, left_out=marks)
        return replace(self, weights=weights, census=census, reader=reader, pieces=pieces)

    def thinned(self, count: int) -> Sample:
        """At most `count` rows in memory, the same that `Block.thinned` would draw."""
        chosen = spread_rows(len(self), count)
        starts = np.cumsum([0, *(piece.n_rows for piece in self.pieces)])
        picks = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
        return self._total(_itself, _stacked, list(map(operator.sub, picks, starts)))

    def _total(
        self,
        term: Callable[[Sample], Term],
        combine: Callable[[Term, Term], Term],
        picks: Sequence[Indices | None],
    ) -> Term:
        items = [
            (piece.delayed, piece.number, piece.n_rows, piece.folds, rows)
            for piece, rows in zip(self.pieces, picks, strict=True)
            if rows is None or len(rows)
        ]
        total = add_up(partial(_measure, self.reader, term), items, combine)
        assert total is not None
        return total


def _measure(
    reader: Reader,
    term: Callable[[Sample], Term],
    part: Part,
    number: int,
    n_rows: int,
    folds: Any,
    rows: Indices | None,
) -> Term:
    with collecting(), within(number):  # the survey has said all that reading finds
        sample = reader(part)
        if len(sample) != n_rows:
            raise InputError(
                "The Dask frame gave other rows when it was read again. Seed whatever is random in it, or "
                "write it to Parquet first."
            )
        sample = replace(sample, groups=folds(sample) if callable(folds) else folds)
        return term(sample if rows is None else sample.take(rows))


@contextmanager
def within(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"In X.partitions[{number}]: {error}") from None


# Each partition's number of rows, and the census of them all.
Counted = tuple[list[int], Census | None]


def _census_without(marks: Callable[[Sample], Mask], formula: Formula | None, sample: Sample) -> Counted:
    rest = sample.without(marks)
    return [len(rest)], Census.of(rest, formula) if len(rest) else None


def _join_censuses(first: Counted, second: Counted) -> Counted:
    return first[0] + second[0], combined(operator.add, first[1], second[1])


def _combine_each(combines: Sequence[Callable[[Any, Any], Any]], first: Any, second: Any) -> list[Any]:
    return list(map(combined, combines, first, second))


def _itself(sample: Sample) -> Sample:
    return sample


def _stacked(first: Sample, second: Sample) -> Sample:
    table = Table(np.vstack([first.table.values, second.table.values]), first.table.schema)
    y, weights = np.append(first.y, second.y), np.append(first.weights, second.weights)
    folds = None if first.groups is None or second.groups is None else np.append(first.groups, second.groups)
    return Sample(table, y, weights, np.arange(len(y)), len(y), first.classes, folds)
