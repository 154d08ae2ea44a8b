"""Folds of rows that stay in partitions."""

from dataclasses import replace
from functools import partial, reduce
from numbers import Integral
from operator import add

import numpy as np

from tenfold.arrays import Array
from tenfold.data.census import Census
from tenfold.data.formula.grammar import Formula
from tenfold.data.partitions import Partitioned
from tenfold.data.sample import Sample
from tenfold.errors import InputError, plural
from tenfold.resampling.folds import deal_rows
from tenfold.runtime.parallel import task_rng

# Shuffling all the rows takes 25 bytes a row here, and adds one byte a row to each pass's graph.
MOST_ROWS_SHUFFLED = 5_000_000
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


def with_folds(sample: Partitioned, count: int, seed: int) -> Partitioned:
    """The sample with a fold for each row: those of `make_folds`, unless the rows are too many to shuffle.

    Past that, each partition shuffles its own rows, and deals on from where the one before stopped.
    """
    starts = np.cumsum([0, *(piece.n_rows for piece in sample.pieces)])
    if len(sample) > MOST_ROWS_SHUFFLED:
        pieces = [
            replace(piece, folds=partial(_deal_partition, count, seed, int(start)))
            for piece, start in zip(sample.pieces, starts, strict=False)
        ]
    else:
        classes = None if sample.classes is None else np.concatenate(sample.total(_class_codes))
        folds = np.split(deal_rows(len(sample), classes, count, task_rng(seed)).astype(np.int8), starts[1:-1])
        pieces = [replace(piece, folds=own) for piece, own in zip(sample.pieces, folds, strict=True)]
    return replace(sample, pieces=pieces)


def _deal_partition(count: int, seed: int, start: int, rows: Sample) -> Array:
    classes = None if rows.classes is None else rows.y
    return (deal_rows(len(rows), classes, count, task_rng(seed, 2, start)) + start) % count


def _class_codes(rows: Sample) -> list[Array]:
    return [rows.y.astype(np.min_scalar_type(rows.n_classes))]


def training_censuses(sample: Partitioned, count: int) -> list[Census]:
    """For each fold, the census of all the other folds' rows."""
    held_out = sample.totals(partial(_fold_censuses, sample.formula, count), [add] * count)
    return [reduce(add, [*held_out[:fold], *held_out[fold + 1 :]]) for fold in range(count)]


def _fold_censuses(formula: Formula | None, count: int, rows: Sample) -> list[Census | None]:
    folds = (rows.take(np.flatnonzero(rows.groups == fold)) for fold in range(count))
    return [Census.of(fold, formula) if len(fold) else None for fold in folds]
