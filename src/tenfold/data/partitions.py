"""Training rows that stay in the partitions of a Dask frame, and are read again for each pass."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Indices, Mask
from tenfold.data.census import Census, check_additive, merged_levels
from tenfold.data.columns import convert_column
from tenfold.data.convert import match_table
from tenfold.data.dask_frames import Term, add_up, check_beside, combined, delayed_partitions
from tenfold.data.formula.design import check_reference
from tenfold.data.formula.grammar import Formula
from tenfold.data.sample import Sample, to_classes, to_numbers, to_weights
from tenfold.data.table import Kind, Schema, Table
from tenfold.errors import InputError, plural, quote_all
from tenfold.findings import Finding, collecting, notify, relay

# A partition's frame, target and, if there are any, weights.
Part = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class _Reader:
    """How a partition becomes a sample. `weight` is that of every row, if it has no column of them."""

    schema: Schema
    classify: bool
    drop: bool
    weight: float
    classes: Array | None = None

    def given(self, part: Part) -> Sample:
        """All its rows, with their own levels and classes."""
        frame, y, *column = part
        table, n_rows = match_table(frame, self.schema, "the model"), len(frame)
        if any(len(each) != n_rows for each in part):
            raise InputError(
                "X, y and sample_weight must have the same rows in each partition. Take them from one frame."
            )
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
        return replace(sample, table=sample.table.recode(self.schema))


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
    total weight and class weights, and nothing else.
    """

    census: Census
    formula: Formula | None
    reader: _Reader
    pieces: Sequence[Piece] = field(repr=False)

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

    def thinned(self, count: int) -> Sample:
        """At most `count` rows in memory, the same that `Block.thinned` would draw."""
        chosen = np.sort(np.random.default_rng(0).choice(len(self), min(count, len(self)), replace=False))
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
    reader: _Reader,
    term: Callable[[Sample], Term],
    part: Part,
    number: int,
    n_rows: int,
    folds: Any,
    rows: Indices | None,
) -> Term:
    with collecting(), _within(number):  # the survey has said all that reading finds
        sample = reader(part)
        if len(sample) != n_rows:
            raise InputError(
                "The Dask frame gave other rows when it was read again. Seed whatever is random in it, or "
                "write it to Parquet first."
            )
        sample = replace(sample, groups=folds(sample) if callable(folds) else folds)
        return term(sample if rows is None else sample.take(rows))


@contextmanager
def _within(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"In X.partitions[{number}]: {error}") from None


def _combine_each(combines: Sequence[Callable[[Any, Any], Any]], first: Any, second: Any) -> list[Any]:
    return list(map(combined, combines, first, second))


def _itself(sample: Sample) -> Sample:
    return sample


def _stacked(first: Sample, second: Sample) -> Sample:
    table = Table(np.vstack([first.table.values, second.table.values]), first.table.schema)
    y, weights = np.append(first.y, second.y), np.append(first.weights, second.weights)
    folds = None if first.groups is None or second.groups is None else np.append(first.groups, second.groups)
    return Sample(table, y, weights, np.arange(len(y)), len(y), first.classes, folds)


@dataclass(frozen=True, eq=False)
class _Survey:
    """What the first pass finds. `sizes` counts each partition's usable rows, and `gaps` is of all rows."""

    census: Census | None
    sizes: dict[int, int]
    n_given: int
    n_weighted: int
    gaps: Mask
    declared: dict[str, tuple[str, ...]]
    classes: Array | None
    findings: tuple[Finding, ...]


def _survey_one(reader: _Reader, formula: Formula | None, part: Part, number: int) -> _Survey | None:
    if not any(map(len, part)):
        return None
    with collecting() as findings, _within(number):
        given = reader.given(part)
        sample, schema = reader.usable(given), given.table.schema
        census = Census.of(sample, formula) if len(sample) else None
    declared = {name: schema.levels[schema.names.index(name)] for name in schema.declared}
    counts = {number: len(sample)}, len(given), int(np.count_nonzero(given.weights))
    return _Survey(census, *counts, given.table.has_gaps, declared, given.classes, tuple(findings))


def _join_surveys(schema: Schema, first: _Survey, second: _Survey) -> _Survey:
    census = combined(operator.add, first.census, second.census)
    if census is not None:
        census.check_size(schema)
    classes = None
    if first.classes is not None and second.classes is not None:
        classes = to_classes(np.concatenate([first.classes, second.classes]))[0]
    declared = {
        name: merged_levels(first.declared.get(name, ()), second.declared.get(name, ()))
        for name in first.declared | second.declared
    }
    return _Survey(
        census,
        first.sizes | second.sizes,
        first.n_given + second.n_given,
        first.n_weighted + second.n_weighted,
        first.gaps | second.gaps,
        declared,
        classes,
        tuple(dict.fromkeys(first.findings + second.findings)),
    )


def partition(
    X: Any,
    y: Any,
    sample_weight: Any,
    schema: Schema,
    formula_of: Callable[[Schema], Formula | None],
    *,
    classify: bool,
    drop: bool,
) -> Partitioned:
    """Check the arguments of `fit`, and survey their rows. `schema` is that of the frame's types alone."""
    if not len(schema.given or schema):
        raise InputError("X has no columns.")
    check_beside(X, y, "y")
    columns, weight = [y], 1.0
    if sample_weight is None or np.isscalar(sample_weight):
        weight = float(to_weights(sample_weight, 1)[0])
    else:
        check_beside(X, sample_weight, "sample_weight")
        columns.append(sample_weight)
    if schema.given:
        X = X[[name for name in X.columns if str(name) in schema.names]]
    parts = delayed_partitions(X, *columns)
    schema = _with_kinds_of_objects(schema, X.dtypes, parts)
    if (formula := formula_of(schema)) is not None:
        check_additive(formula, schema)
    reader = _Reader(schema, classify, drop, weight)
    items = [(part, number) for number, part in enumerate(parts)]
    survey = add_up(partial(_survey_one, reader, formula), items, partial(_join_surveys, schema))
    if survey is None:
        raise InputError("X has no rows.")
    sample = _surveyed(survey, reader, formula, parts)
    for name in () if formula is None else formula.references:
        if formula is not None and name in schema.names:
            levels = sample.census.levels(sample.table.schema, schema.names.index(name))[1]
            check_reference(formula, name, levels)
    return sample


def _surveyed(survey: _Survey, reader: _Reader, formula: Formula | None, parts: list[Any]) -> Partitioned:
    census, schema = _report(survey, reader.schema), reader.schema
    levels = list(schema.levels)
    for column in schema.categories:
        found = set(census.tallies[column].index)
        order = dict.fromkeys([*survey.declared.get(schema.names[column], ()), *sorted(found)])
        levels[column] = tuple(level for level in order if level in found)
    declared = tuple(name for name in schema.names if name in survey.declared)
    schema = replace(schema, levels=tuple(levels), declared=declared)
    classes, weights = survey.classes, census.classes.to_numpy()
    if classes is not None:
        weights = census.class_weights(classes)
        classes, weights = classes[weights > 0], weights[weights > 0]
    rows = np.arange(len(weights))
    return Partitioned(
        census.outline(schema, len(rows)),
        rows,
        weights,
        rows,
        survey.n_given,
        classes,
        census=census,
        formula=formula,
        reader=replace(reader, schema=schema, classes=classes),
        pieces=[Piece(number, parts[number], size) for number, size in survey.sizes.items() if size],
    )


def _report(survey: _Survey, schema: Schema) -> Census:
    relay(survey.findings)
    if not survey.n_weighted:
        raise InputError("Every weight is zero. At least one row needs a positive weight.")
    n_rows = sum(survey.sizes.values())
    report_incomplete(survey.n_weighted - n_rows, n_rows, schema.names_of(survey.gaps))
    assert survey.census is not None
    survey.census.check_size(schema)
    return survey.census


def report_incomplete(n_dropped: int, n_kept: int, names: list[str]) -> None:
    """Say what missing="drop" left out, for gaps in the columns named."""
    if not n_kept:
        raise InputError(f'Every row has a gap (in {quote_all(names)}). Use missing="fill".')
    if n_dropped:
        notify("rows_dropped", f"Left out {plural(n_dropped, 'row')} with gaps in {quote_all(names)}.", names)


def _with_kinds_of_objects(schema: Schema, dtypes: pd.Series, parts: list[Any]) -> Schema:
    """Only its cells tell what a column of Python objects holds, so such columns cost a pass."""
    labels = [label for label, dtype in dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    if not labels:
        return schema
    found = add_up(partial(_kinds_in, labels), [(part,) for part in parts], operator.or_) or set()
    kinds = list(schema.kinds)
    for name in map(str, labels):
        own = [kind for column, kind in found if column == name] or ["number"]
        kinds[schema.names.index(name)] = own[0] if len(own) == 1 else "category"
    return replace(schema, kinds=tuple(kinds))


def _kinds_in(labels: list[Any], part: Part) -> set[tuple[str, Kind]]:
    cells = {str(label): part[0][label].dropna() for label in labels}
    with collecting():
        return {(name, convert_column(each, name).kind) for name, each in cells.items() if len(each)}
