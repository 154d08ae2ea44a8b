"""Each column as small whole numbers, so that a tree finds its splits by counting and not by sorting."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tenfold.arrays import Array, Indices, Mask, Vector
from tenfold.data.sample import Sample
from tenfold.jit import kernel
from tenfold.parallel import run_tasks


class Coded(NamedTuple):
    """A table's codes, as columns × rows: a number's bin, or a category's level.

    The last of a column's `n_codes` is its gap. Bin b of column j holds the values from
    `lowest[first[j] + b]` to `highest[first[j] + b]`. `by_name` lists the columns in an order that does
    not depend on their places in a frame.
    """

    codes: Array
    n_codes: Indices
    is_category: Mask
    first: Indices
    lowest: Vector
    highest: Vector
    by_name: Indices


def code_table(sample: Sample, max_bins: int | None, n_jobs: int | None) -> Coded:
    """Code numbers by at most `max_bins` quantile bins or, with None, by their distinct values."""
    schema = sample.table.schema
    columns = run_tasks(partial(_code_column, sample, max_bins), range(len(schema)), n_jobs)
    codes, lowest, highest = zip(*columns, strict=True)
    bins = np.array([len(each) for each in lowest], dtype=np.int64)
    return Coded(
        codes=np.stack(codes),
        n_codes=bins + np.array([len(levels) + 1 for levels in schema.levels]),
        is_category=np.array([kind == "category" for kind in schema.kinds]),
        first=np.cumsum(bins) - bins,
        lowest=np.concatenate(lowest),
        highest=np.concatenate(highest),
        by_name=np.argsort(schema.names) if schema.named else np.arange(len(schema)),
    )


def _code_column(sample: Sample, max_bins: int | None, column: int) -> tuple[Array, Vector, Vector]:
    table = sample.table
    if table.schema.kinds[column] == "category":
        return _narrow(table.codes(column), len(table.schema.levels[column])), np.empty(0), np.empty(0)
    values = np.array(table.values[:, column])
    known = ~np.isnan(values) if table.has_gaps[column] else slice(None)
    if sample.weighted:
        distinct, positions = np.unique(values[known], return_inverse=True)
        mass = np.bincount(positions, sample.weights[known])
    else:
        distinct, mass = np.unique(values[known], return_counts=True)
    lowest = highest = distinct
    if max_bins is not None and len(distinct) > max_bins:
        starts = _bin_starts(mass, max_bins)
        lowest, highest = distinct[starts], distinct[np.append(starts[1:], len(distinct)) - 1]
    codes = np.empty(len(values), dtype=np.uint32)
    _find_bins(values, lowest, codes)
    return _narrow(codes, len(lowest)), lowest, highest


def _narrow(codes: Array, largest: int) -> Array:
    """Only two widths are used, because the grower compiles once for each."""
    return codes.astype(np.uint8 if largest < 256 else np.uint32, copy=False)


def _bin_starts(mass: Array, max_bins: int) -> Indices:
    """The first distinct value of each bin, for bins of about equal mass.

    No value counts for more than one bin's mass, so a column that is mostly zeros still gets
    nearly all of its bins.
    """
    if mass.max() * max_bins > mass.sum():
        ascending = np.sort(mass)
        capped = np.arange(max_bins)
        caps = np.cumsum(ascending)[::-1][:max_bins] / (max_bins - capped)
        mass = np.minimum(mass, caps[np.argmax(ascending[::-1][:max_bins] <= caps)])
    running = np.cumsum(mass)
    bins = np.minimum((running - mass / 2) / running[-1] * max_bins, max_bins - 1).astype(np.int64)
    return np.flatnonzero(np.diff(bins, prepend=-1))


@kernel
def _find_bins(values: Vector, lowest: Vector, codes: Array) -> None:
    """A binary search without branches, which is several times faster than `np.searchsorted`."""
    for row in range(len(values)):
        found, width = np.uint64(0), np.uint64(len(lowest))
        while width > 1:
            half = width >> np.uint64(1)
            found += half * np.uint64(lowest[found + half] <= values[row])
            width -= half
        codes[row] = len(lowest) if np.isnan(values[row]) else np.int64(found)
