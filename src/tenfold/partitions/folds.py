"""Folds of rows that stay in partitions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from numbers import Integral
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.arrays import Array, Mask
from tenfold.data.blueprint import Blueprint
from tenfold.data.formula.grammar import Formula
from tenfold.data.sample import Sample
from tenfold.errors import InputError, plural
from tenfold.estimator.passes import MeasuredFold, block_moments, combine_each, design_of, totals
from tenfold.findings import collecting
from tenfold.partitions.totals import ColumnTotals
from tenfold.resampling.folds import deal_rows
from tenfold.runtime.parallel import task_rng
from tenfold.solvers.lasso.moments import complements
from tenfold.solvers.rows import Block

if TYPE_CHECKING:
    from tenfold.partitions.sample import PartitionedSample

# Shuffling all the rows takes 25 bytes a row here, and adds one byte a row to each pass's graph.
MOST_ROWS_SHUFFLED = 5_000_000
# Each task returns a matrix of moments for every fold, and a fold's number must fit in one byte.
_MOST_FOLDS = 100


def fold_count(cv: object, default: int, n_rows: int) -> int:
    if isinstance(cv, str) and cv == "auto":
        count = max(min(default, n_rows), 2)
    elif isinstance(cv, Integral) and 2 <= int(cv) <= _MOST_FOLDS:
        count = int(cv)
    else:
        raise InputError(
            f'With a Dask frame, cv must be "auto" or a count from 2 to {_MOST_FOLDS}: a splitter or a list '
            "of splits needs all the rows at once. Give a count, or compute the frame."
        )
    if count > n_rows:
        raise InputError(f"cv={count} needs {count} rows, but there is only {plural(n_rows, 'sample')}.")
    return count


def with_folds(sample: "PartitionedSample", count: int, seed: int) -> "PartitionedSample":
    """The sample with a fold for each row: those of `make_folds`, unless the rows are too many to shuffle.

    Past that, each partition shuffles its own rows, and deals on from where the one before stopped.
    """
    folds: Sequence[Any]
    if len(sample) > MOST_ROWS_SHUFFLED:
        folds = [partial(_deal_partition, count, seed, int(start)) for start in sample.starts]
    else:
        classes = None if sample.classes is None else np.concatenate(sample.total(_class_codes))
        dealt = deal_rows(len(sample), classes, count, task_rng(seed))
        folds = np.split(dealt.astype(np.int8), sample.starts[1:])
    partitions = [replace(each, folds=own) for each, own in zip(sample.partitions, folds, strict=True)]
    return replace(sample, partitions=partitions)


def _deal_partition(count: int, seed: int, start: int, rows: Sample) -> Array:
    classes = None if rows.classes is None else rows.y
    return (deal_rows(len(rows), classes, count, task_rng(seed, 2, start)) + start) % count


def _class_codes(rows: Sample) -> list[Array]:
    return [rows.y.astype(np.min_scalar_type(rows.n_classes))]


def measure_folds(
    sample: "PartitionedSample", count: int, seed: int, learn: Callable[[Sample], Blueprint]
) -> list[MeasuredFold]:
    """Deal the rows into folds, and measure them. That takes two passes, whatever their number."""
    sample = with_folds(sample, count, seed)
    held_out = sample.total(partial(_totals_by_fold, sample.formula, count), partial(combine_each, add))
    trained = [reduce(add, held_out[:fold] + held_out[fold + 1 :]) for fold in range(count)]
    present = [columns.class_weights(sample.classes) > 0 for columns in trained]
    outlines = [_outline(sample, columns) for columns in trained]
    with collecting():  # the final fit says what it fills and pools
        blueprints = [learn(outline) for outline in outlines]
    train_designs = [partial(_train_block, fold, blueprints[fold], present[fold]) for fold in range(count)]
    test_designs = [partial(_test_block, fold, blueprints[fold]) for fold in range(count)]

    one_design = all(each.terms == blueprints[0].terms for each in blueprints)
    if one_design and all(_codes_every_row(columns, sample) for columns in trained):
        tests = totals(sample, [(design, block_moments) for design in test_designs])
        trains = list(complements(tests))
    else:
        both = totals(sample, [(design, block_moments) for design in test_designs + train_designs])
        tests, trains = both[:count], both[count:]
    return list(map(MeasuredFold, outlines, blueprints, present, train_designs, test_designs, trains, tests))


def _totals_by_fold(formula: Formula | None, count: int, rows: Sample) -> list[Any]:
    return [ColumnTotals.of(rows.take(np.flatnonzero(rows.groups == fold)), formula) for fold in range(count)]


def _outline(sample: "PartitionedSample", columns: ColumnTotals) -> Sample:
    """The sample with the totals and the classes of one fold's training rows. Its passes still read every row."""
    weights = columns.class_weights(sample.classes)
    present = np.flatnonzero(weights)
    classes = None if sample.classes is None else sample.classes[present]
    y = np.arange(len(present))
    return replace(sample, y=y, weights=weights[present], classes=classes, columns=columns)


def _train_block(fold: int, blueprint: Blueprint, present: Mask, rows: Sample) -> Block:
    """The rows that train a fold. They number their classes among those `present` in it."""
    rows = rows.take(np.flatnonzero(rows.groups != fold))
    y = rows.y if rows.classes is None else (np.cumsum(present) - 1)[rows.y]
    return Block(blueprint.apply(rows.table), y, rows.weights)


def _test_block(fold: int, blueprint: Blueprint, rows: Sample) -> Block:
    return design_of(blueprint)(rows.take(np.flatnonzero(rows.groups == fold)))


def _codes_every_row(fold: ColumnTotals, sample: "PartitionedSample") -> bool:
    """Whether no row would get a fold's own average, for a gap in a number or for a level that it lacks."""
    whole, categories = sample.columns, sample.table.schema.categories
    levels = all(len(tally) == len(whole.tallies[column]) for column, tally in fold.tallies.items())
    gaps = all(column in categories and fold.has_gaps[column] for column in np.flatnonzero(whole.empty))
    return levels and gaps
