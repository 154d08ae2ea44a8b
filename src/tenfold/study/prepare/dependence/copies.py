"""Rows that are copies of each other, told apart from rows that merely coincide."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from tenfold.arrays import Array, Indices, Vector
from tenfold.data.sample import Sample

# Columns that go together coincide more often than either estimate of chance allows.
_MARGIN = 10
_SIGNIFICANCE = 1e-3
_MOST_COLUMNS_LEFT_OUT = 20


def find_copies(sample: Sample) -> Indices | None:
    """For each row, the position of the first row that it is a copy of, or its own. None if none is a copy."""
    hashes = _row_hashes(sample)
    if not pd.Series(hashes).duplicated().any():
        return None
    _, first, kind, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    copied = (sizes > 1) & ~_is_default(sample.take(first), sizes)
    by_chance = _MARGIN * _coincidences(sample.take(first))
    if stats.poisson.sf(copied.sum() - 1, by_chance) > _SIGNIFICANCE:
        return None
    return np.where(copied[kind], first[kind], np.arange(len(sample)))


def shared_rows(test: Sample, training: Sample) -> int:
    """How many test rows are copies of training rows."""
    table = test.table.recode(training.table.schema)
    test, training = replace(test, table=table, times=None), replace(training, times=None)
    hashes = _row_hashes(training)
    shared = int(pd.Series(_row_hashes(test)).isin(hashes).sum())
    if shared == 0:
        return 0
    distinct = training.take(np.unique(hashes, return_index=True)[1])
    by_chance = _MARGIN * _coincidences(distinct) * 2 * len(test) / len(distinct)
    return shared if stats.poisson.sf(shared - 1, by_chance) <= _SIGNIFICANCE else 0


def _columns(sample: Sample) -> Iterator[Vector]:
    """All that a copy has in common with its original."""
    yield sample.y.astype(np.float64)
    yield from sample.table.values.T
    if sample.times is not None:
        yield sample.times


def _hashes(values: Vector, position: int) -> Array:
    # Adding 0 turns -0 into 0. Hashing again with the position makes the sum depend on the columns' order.
    return np.asarray(pd.util.hash_array(pd.util.hash_array(values + 0.0) + np.uint64(position + 1)))


def _row_hashes(sample: Sample) -> Array:
    """The sum of a hash of each cell, so that a column is taken out again by subtraction."""
    total = np.zeros(len(sample), dtype=np.uint64)
    for position, values in enumerate(_columns(sample)):
        total += _hashes(values, position)
    return total


def _is_default(distinct: Sample, sizes: Indices) -> Array:
    """Rows that many unrelated cases share, as idle accounts do: blank ones, and any that fills much of the table."""
    numbers = np.array([kind in ("number", "date") for kind in distinct.table.schema.kinds])
    blank = numbers.any() & ~np.nan_to_num(distinct.table.values[:, numbers]).any(axis=1)
    return np.asarray(blank | (sizes > max(10, 0.05 * sizes.sum())))


def _equal_pairs(values: Array) -> float:
    counts = np.bincount(pd.factorize(values, use_na_sentinel=False)[0]).astype(np.float64)
    return float(counts @ (counts - 1) / 2)


def _coincidences(distinct: Sample) -> float:
    """How many pairs of equal rows chance would give, judged from rows that all differ.

    It is the larger of two estimates. One takes the columns as independent. The other counts near misses:
    where rows coincide by chance, many more agree in every column but one.
    """
    columns, pairs = list(_columns(distinct)), max(len(distinct) * (len(distinct) - 1) / 2, 1)
    # A column in which no two rows agree is given half a pair.
    agree = np.array([max(_equal_pairs(values), 0.5) / pairs for values in columns])
    expected, hashes = pairs * float(agree.prod()), _row_hashes(distinct)
    for position in np.argsort(agree)[:_MOST_COLUMNS_LEFT_OUT]:
        if agree[position] < 1:
            near_misses = _equal_pairs(hashes - _hashes(columns[position], int(position)))
            expected = max(expected, near_misses * agree[position] / (1 - agree[position]))
    return expected
