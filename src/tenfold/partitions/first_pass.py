"""The first pass over a Dask frame, which checks its rows and finds its levels, classes and fills."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Mask
from tenfold.data.columns import convert_column
from tenfold.data.formula.grammar import Formula
from tenfold.data.row_checks import copies_target, report_copied_target
from tenfold.data.sample import Sample, report_incomplete, to_classes, to_weights
from tenfold.data.table import Kind, Schema
from tenfold.data.zones import NAIVE, Zone, joined_zone
from tenfold.errors import InputError, quote, quote_all
from tenfold.estimator.passes import combined
from tenfold.findings import Finding, collecting, relay
from tenfold.partitions.frames import add_up, delayed_partitions, series_beside
from tenfold.partitions.sample import (
    Partition,
    PartitionedSample,
    PartitionReader,
    RawPartition,
    naming_partition,
)
from tenfold.partitions.totals import ColumnTotals, check_additive, merged_levels


@dataclass(frozen=True, eq=False)
class _Summary:
    """What the first pass finds. `sizes` counts each partition's usable rows, and `gaps` is of all rows."""

    totals: ColumnTotals | None
    sizes: dict[int, int]
    n_given: int
    n_weighted: int
    n_complete: int
    gaps: Mask
    copies_target: bool
    has_wild_rows: bool
    declared: dict[str, tuple[str, ...]]
    classes: Array | None
    findings: tuple[Finding, ...]


def _summarise(
    reader: PartitionReader, formula: Formula | None, part: RawPartition, number: int
) -> _Summary | None:
    if not any(map(len, part)):
        return None
    with collecting() as findings, naming_partition(number):
        _check_text(part[0], reader.schema)
        given = reader.given(part)
        sample, schema = reader.usable(given), given.table.schema
        totals = ColumnTotals.of(sample, formula)
    levels = dict(zip(schema.names, schema.levels, strict=True))
    declared = {name: levels[name] for name in schema.declared if name in reader.schema.declared}
    counts = {number: len(sample)}, len(given), int(np.count_nonzero(given.weights)), sample.count_complete()
    wild = reader.classify and len(sample) > 0 and sample.has_wild_rows()
    marks = given.table.has_gaps, copies_target(given, part[1].name), wild
    return _Summary(totals, *counts, *marks, declared, given.classes, tuple(findings))


def _check_text(frame: pd.DataFrame, schema: Schema) -> None:
    """Dask takes a frame's types from its first rows, where a column of text may have only gaps."""
    others = {name for name, kind in zip(schema.names, schema.kinds, strict=True) if kind != "category"}
    labels = [label for label, dtype in frame.dtypes.items() if str(label) in others and dtype.kind in "OU"]
    if names := sorted(name for name, kind, _ in _kinds_in(labels, (frame,)) if kind == "category"):
        raise InputError(
            f"There is text in {quote_all(names)}, but not by the Dask frame's dtypes, which come from its "
            "first rows. Correct the cells, or give the type when you read the table."
        )


def _join_summaries(schema: Schema, first: _Summary, second: _Summary) -> _Summary:
    totals = combined(operator.add, first.totals, second.totals)
    if totals is not None:
        totals.check_size(schema)
    classes = None
    if first.classes is not None and second.classes is not None:
        classes = to_classes(np.concatenate([first.classes, second.classes]))[0]
    declared = {
        name: merged_levels(first.declared.get(name, ()), second.declared.get(name, ()))
        for name in first.declared | second.declared
    }
    return _Summary(
        totals,
        first.sizes | second.sizes,
        first.n_given + second.n_given,
        first.n_weighted + second.n_weighted,
        first.n_complete + second.n_complete,
        first.gaps | second.gaps,
        first.copies_target and second.copies_target,
        first.has_wild_rows or second.has_wild_rows,
        declared,
        classes,
        tuple(dict.fromkeys(first.findings + second.findings)),
    )


def read_sample(
    X: Any,
    y: Any,
    sample_weight: Any,
    schema: Schema,
    formula_of: Callable[[Schema], Formula | None],
    *,
    classify: bool,
    drop: bool,
) -> PartitionedSample:
    """Check the arguments of `fit`, and make the first pass. `schema` comes from the frame's types alone."""
    if not len(schema.given or schema):
        raise InputError("X has no columns.")
    columns, weight = [series_beside(X, y, "y")], 1.0
    if sample_weight is None or np.isscalar(sample_weight):
        weight = float(to_weights(sample_weight, 1)[0])
    else:
        columns.append(series_beside(X, sample_weight, "sample_weight"))
    again = partial(read_sample, X, y, sample_weight, schema, formula_of, classify=classify, drop=True)
    if schema.given:
        X = X[[name for name in X.columns if str(name) in schema.names]]
    parts = delayed_partitions(X, *columns)
    schema = _with_kinds_of_objects(schema, X.dtypes, parts)
    if (formula := formula_of(schema)) is not None:
        check_additive(formula, schema)
    reader = PartitionReader(schema, classify, drop, weight)
    items = [(part, number) for number, part in enumerate(parts)]
    summary = add_up(partial(_summarise, reader, formula), items, partial(_join_summaries, schema))
    if summary is None:
        raise InputError("X has no rows.")
    relay(summary.findings)
    if summary.copies_target:
        report_copied_target(columns[0].name)
    return _sample_from(summary, reader, formula, parts, again)


def _sample_from(
    summary: _Summary,
    reader: PartitionReader,
    formula: Formula | None,
    parts: list[Any],
    read_complete: Callable[[], Sample],
) -> PartitionedSample:
    """The sample, with the levels and classes that its usable rows have. Rows left out are reported."""
    if not summary.n_weighted:
        raise InputError("Every weight is zero. At least one row needs a positive weight.")
    totals, schema, n_rows = summary.totals, reader.schema, sum(summary.sizes.values())
    report_incomplete(summary.n_weighted - n_rows, n_rows, schema.names_of(summary.gaps))
    assert totals is not None
    totals.check_size(schema)
    levels = list(schema.levels)
    for column in schema.categories:
        found = set(totals.tallies[column].index)
        order = dict.fromkeys([*summary.declared.get(schema.names[column], ()), *sorted(found)])
        levels[column] = tuple(level for level in order if level in found)
    declared = tuple(name for name in schema.names if name in summary.declared)
    schema = replace(schema, levels=tuple(levels), declared=declared)
    classes, weights = summary.classes, totals.class_weights(summary.classes)
    if classes is not None:
        classes, weights = classes[weights > 0], weights[weights > 0]
    rows = np.arange(len(weights))
    return PartitionedSample(
        totals.outline(schema, len(rows)),
        rows,
        weights,
        rows,
        summary.n_given,
        classes,
        columns=totals,
        formula=formula,
        reader=replace(reader, schema=schema, classes=classes),
        partitions=[Partition(number, parts[number], size) for number, size in summary.sizes.items() if size],
        n_complete=summary.n_complete,
        any_wild=summary.has_wild_rows,
        read_complete=read_complete,
    )


def _with_kinds_of_objects(schema: Schema, dtypes: pd.Series, parts: list[Any]) -> Schema:
    """Only its cells tell what a column of Python objects holds, so such columns cost a pass."""
    labels = [label for label, dtype in dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    if not labels:
        return schema
    found = add_up(partial(_kinds_in, labels), [(part,) for part in parts], operator.or_) or set()
    kinds, zones = list(schema.kinds), dict(schema.zones)
    for name in map(str, labels):
        own = {kind for column, kind, _ in found if column == name} or {"number"}
        kind = kinds[schema.names.index(name)] = own.pop() if len(own) == 1 else "category"
        zones.pop(name, None)
        if kind == "date":
            zones[name] = _zone_of(name, {zone for column, _, zone in found if column == name})
    return replace(schema, kinds=tuple(kinds), zones=zones)


def _zone_of(name: str, zones: set[Zone]) -> Zone:
    if (zone := joined_zone(zones)) is None:
        raise InputError(
            f"The partitions have {quote(name)} in different time zones ({quote_all(sorted(map(str, zones)))}). "
            "Convert them to one, or give each time a fixed offset."
        )
    return zone


def _kinds_in(labels: list[Any], part: RawPartition) -> set[tuple[str, Kind, Zone]]:
    cells = {str(label): part[0][label].dropna() for label in labels}
    with collecting():
        columns = {name: convert_column(each, name) for name, each in cells.items() if len(each)}
    return {(name, column.kind, column.zone or NAIVE) for name, column in columns.items()}
