"""The first pass over a Dask frame, which checks its rows and finds its levels, classes and fills."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Mask
from tenfold.data.census import Census, check_additive, merged_levels
from tenfold.data.columns import convert_column
from tenfold.data.dask_frames import add_up, combined, delayed_partitions, series_beside
from tenfold.data.formula.design import check_reference
from tenfold.data.formula.grammar import Formula
from tenfold.data.partitions import Part, Partitioned, Piece, Reader, within
from tenfold.data.row_checks import copies_target, report_copied_target, report_incomplete
from tenfold.data.sample import to_classes, to_weights
from tenfold.data.table import Kind, Schema
from tenfold.data.wild import has_wild_rows
from tenfold.errors import InputError, quote_all
from tenfold.findings import Finding, collecting, relay


@dataclass(frozen=True, eq=False)
class _Survey:
    """What the first pass finds. `sizes` counts each partition's usable rows, and `gaps` is of all rows."""

    census: Census | None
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


def _survey_one(reader: Reader, formula: Formula | None, part: Part, number: int) -> _Survey | None:
    if not any(map(len, part)):
        return None
    with collecting() as findings, within(number):
        _check_text(part[0], reader.schema)
        given = reader.given(part)
        sample, schema = reader.usable(given), given.table.schema
        census = Census.of(sample, formula) if len(sample) else None
    levels = dict(zip(schema.names, schema.levels, strict=True))
    declared = {name: levels[name] for name in schema.declared if name in reader.schema.declared}
    n_complete = int(sample.table.complete_rows().sum())
    counts = {number: len(sample)}, len(given), int(np.count_nonzero(given.weights)), n_complete
    wild = reader.classify and len(sample) > 0 and has_wild_rows(sample)
    marks = given.table.has_gaps, copies_target(given, part[1].name), wild
    return _Survey(census, *counts, *marks, declared, given.classes, tuple(findings))


def _check_text(frame: pd.DataFrame, schema: Schema) -> None:
    """Dask takes a frame's types from its first rows, where a column of text may have only gaps."""
    others = {name for name, kind in zip(schema.names, schema.kinds, strict=True) if kind != "category"}
    labels = [label for label, dtype in frame.dtypes.items() if str(label) in others and dtype.kind in "OU"]
    if names := sorted(name for name, kind in _kinds_in(labels, (frame,)) if kind == "category"):
        raise InputError(
            f"There is text in {quote_all(names)}, but not by the Dask frame's dtypes, which come from its "
            "first rows. Correct the cells, or give the type when you read the table."
        )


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
        first.n_complete + second.n_complete,
        first.gaps | second.gaps,
        first.copies_target and second.copies_target,
        first.has_wild_rows or second.has_wild_rows,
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
    columns, weight = [series_beside(X, y, "y")], 1.0
    if sample_weight is None or np.isscalar(sample_weight):
        weight = float(to_weights(sample_weight, 1)[0])
    else:
        columns.append(series_beside(X, sample_weight, "sample_weight"))
    if schema.given:
        X = X[[name for name in X.columns if str(name) in schema.names]]
    parts = delayed_partitions(X, *columns)
    schema = _with_kinds_of_objects(schema, X.dtypes, parts)
    if (formula := formula_of(schema)) is not None:
        check_additive(formula, schema)
    reader = Reader(schema, classify, drop, weight)
    items = [(part, number) for number, part in enumerate(parts)]
    survey = add_up(partial(_survey_one, reader, formula), items, partial(_join_surveys, schema))
    if survey is None:
        raise InputError("X has no rows.")
    relay(survey.findings)
    if survey.copies_target:
        report_copied_target(columns[0].name)
    sample = _surveyed(survey, reader, formula, parts)
    if formula is not None:
        for name in (name for name in formula.references if name in schema.names):
            levels = sample.census.levels(sample.table.schema, schema.names.index(name))[1]
            check_reference(formula, name, levels)
    return sample


def _surveyed(survey: _Survey, reader: Reader, formula: Formula | None, parts: list[Any]) -> Partitioned:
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
        n_complete=survey.n_complete,
        has_wild_rows=survey.has_wild_rows,
    )


def _report(survey: _Survey, schema: Schema) -> Census:
    if not survey.n_weighted:
        raise InputError("Every weight is zero. At least one row needs a positive weight.")
    n_rows = sum(survey.sizes.values())
    report_incomplete(survey.n_weighted - n_rows, n_rows, schema.names_of(survey.gaps))
    assert survey.census is not None
    survey.census.check_size(schema)
    return survey.census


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
