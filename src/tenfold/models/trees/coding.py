"""Each column as small whole numbers, so that a tree finds its splits by counting and not by sorting."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tenfold.arrays import Array, Indices, Mask, Vector
from tenfold.data.sample import Sample
from tenfold.numerics.bins import find_bins
from tenfold.runtime.parallel import run_tasks, thread_count

# A threshold is this far past the midpoint, so that rounding does not route a value that lies on it.
PAST_MIDPOINT = 1 + 2.0**-33

USUAL_SHARE = 0.65
# With fewer, NumPy's calls are so short that threads spend their time passing the GIL to and fro.
ROWS_WORTH_THREADS = 20_000


class Coded(NamedTuple):
    """A table's codes, column after column: a number's bin, or a category's level.

    `codes` holds bytes. Column j begins at `starts[j]`, and each of its codes takes 2 ** `shifts[j]`.
    The last of a column's `n_codes` is its gap. Bin b of column j holds the values from
    `lowest[first[j] + b]` to `highest[first[j] + b]`. `usual` is the code that most of a column's rows
    have, or -1. `by_name` lists the columns in an order that does not depend on their places in a frame.
    """

    codes: Array
    starts: Indices
    shifts: Indices
    n_codes: Indices
    usual: Indices
    is_category: Mask
    first: Indices
    lowest: Vector
    highest: Vector
    by_name: Indices


def code_table(sample: Sample, max_bins: int | None, n_jobs: int | None) -> Coded:
    """Code numbers by at most `max_bins` quantile bins or, with None, by their distinct values."""
    schema = sample.table.schema
    threads = min(thread_count(n_jobs), 1 if len(sample) < ROWS_WORTH_THREADS else len(schema))
    columns = run_tasks(partial(_code_column, sample, max_bins), range(len(schema)), threads)
    codes, usual, lowest, highest = zip(*columns, strict=True)
    bins = np.array([len(each) for each in lowest], dtype=np.int64)
    widths = np.array([each.itemsize for each in codes], dtype=np.int64)
    spare = np.zeros(3, dtype=np.uint8)  # the grower reads four bytes for every code
    all_lowest = np.concatenate(lowest)
    return Coded(
        codes=np.concatenate([*(each.view(np.uint8) for each in codes), spare]),
        starts=(np.cumsum(widths) - widths) * len(sample),
        shifts=widths // 2,
        n_codes=bins + np.array([len(levels) + 1 for levels in schema.levels]),
        usual=np.array(usual, dtype=np.int64),
        is_category=np.array([kind == "category" for kind in schema.kinds]),
        first=np.cumsum(bins) - bins,
        lowest=all_lowest,
        highest=all_lowest if max_bins is None else np.concatenate(highest),
        by_name=np.argsort(schema.names) if schema.named else np.arange(len(schema)),
    )


def _code_column(sample: Sample, max_bins: int | None, column: int) -> tuple[Array, int, Vector, Vector]:
    table = sample.table
    if table.schema.kinds[column] == "category":
        codes, lowest, highest = table.codes(column), np.empty(0), np.empty(0)
    else:
        codes, lowest, highest = _bin_column(sample, max_bins, column)
    counts = np.bincount(codes[:: 1 + len(codes) // 4096])
    usual = int(counts.argmax()) if counts.max() > USUAL_SHARE * counts.sum() else -1
    width = np.min_scalar_type(len(lowest) + len(table.schema.levels[column]))
    return codes.astype(width), usual, lowest, highest


def _bin_column(sample: Sample, max_bins: int | None, column: int) -> tuple[Indices, Vector, Vector]:
    values = np.array(sample.table.values[:, column])
    lowest, highest = learn_bins(values, sample.weights if sample.weighted else None, max_bins)
    return find_bins(values, lowest), lowest, highest


def learn_bins(values: Vector, weights: Vector | None, max_bins: int | None) -> tuple[Vector, Vector]:
    """The lowest and the highest value of each bin. Gaps are in none."""
    gaps = np.isnan(values)
    known = ~gaps if gaps.any() else slice(None)
    if weights is not None:
        distinct, positions = np.unique(values[known], return_inverse=True)
        mass = np.bincount(positions, weights[known])
    else:
        distinct, mass = np.unique(values[known], return_counts=True)
    if max_bins is None or len(distinct) <= max_bins:
        return distinct, distinct
    starts = _bin_starts(mass, max_bins)
    return distinct[starts], distinct[np.append(starts[1:], len(distinct)) - 1]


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
    return np.concatenate([[0], 1 + (bins[1:] != bins[:-1]).nonzero()[0]])
