"""The inputs of training and held-out rows as bytes, and the thresholds between the bins."""

from typing import NamedTuple

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector, aligned_zeros, row_blocks
from tenfold.models.inputs import Encoding
from tenfold.models.trees.coding import PAST_MIDPOINT, ROWS_WORTH_THREADS, learn_bins
from tenfold.numerics.bins import find_bins
from tenfold.predictors.trees.split_lists import ABOVE_ALL
from tenfold.runtime.parallel import run_tasks
from tenfold.solvers.boosting.state import CODES_PER_WORD, MOST_CODES, Binned

# Orders of the rows for mean targets. Trees take them in turn, so that no row is always among the first.
_VERSIONS = 4


class Binning(NamedTuple):
    """The grower's column j is the input `positions[j]`, and its bin b ends at `thresholds[j, b]`."""

    binned: Binned
    positions: Indices
    thresholds: Matrix


class _Column(NamedTuple):
    codes: list[Array]
    thresholds: Vector
    has_gaps: bool
    median: int


def bin_inputs(
    encoding: Encoding, held: Matrix, max_bins: int, signs: Indices, *, symmetric: bool, threads: int
) -> Binning:
    """`signs` are those of the table's columns."""
    sample, sources = encoding.sample, encoding.inputs.sources
    order = encoding.by_name()
    coded = run_tasks(
        lambda position: _code(encoding, held, position, max_bins, _VERSIONS if symmetric else 1),
        order.tolist(),
        threads if len(sample) >= ROWS_WORTH_THREADS else 1,
    )
    varies = [at for at, each in enumerate(coded) if len(each.thresholds) > 1 or each.has_gaps] or [0]
    positions, columns = order[varies], [coded[at] for at in varies]
    counts = np.array([len(each.codes) for each in columns])
    by_column = np.empty((counts.sum(), len(sample) + len(held)), dtype=np.uint8)
    thresholds, firsts = np.full((len(columns), MOST_CODES), ABOVE_ALL), np.cumsum(counts) - counts
    for at, each in enumerate(columns):
        thresholds[at, : len(each.thresholds)] = each.thresholds
        by_column[firsts[at] : firsts[at] + counts[at]] = each.codes
        each.codes.clear()
    binned = Binned(
        by_column,
        _by_row(by_column[:, : 0 if symmetric else len(sample)]),
        firsts + np.arange(counts.max())[:, None] % counts,
        np.array([len(each.thresholds) for each in columns]),
        np.array([each.has_gaps for each in columns]),
        np.array([each.median for each in columns]),
        signs[sources[positions, 0]],
    )
    return Binning(binned, positions, thresholds)


def _code(encoding: Encoding, held: Matrix, position: int, max_bins: int, n_versions: int) -> _Column:
    sample, versions = encoding.sample, list(encoding.versions(position, n_versions))
    weights = sample.weights if sample.weighted else None
    lowest, highest = learn_bins(versions[0], weights, max_bins)
    with np.errstate(over="ignore"):
        middles = highest[:-1] + (lowest[1:] / 2 - highest[:-1] / 2) * PAST_MIDPOINT
    middles = np.where(middles < lowest[1:], middles, highest[:-1])
    starts = np.append(-np.inf, np.nextafter(middles, np.inf))
    held_codes = find_bins(encoding.columns(held, position), starts).astype(np.uint8)
    codes = [find_bins(each, starts) for each in versions]
    masses = np.bincount(codes[0], weights, len(starts) + 1)
    below = np.cumsum(masses[:-1])
    return _Column(
        [np.concatenate([each.astype(np.uint8), held_codes]) for each in codes],
        np.append(middles, ABOVE_ALL),
        bool(masses[-1] > 0 and below[-1] > 0),
        int(np.searchsorted(below, below[-1] / 2)),
    )


def _by_row(by_column: Array) -> Array:
    n_columns, n_rows = by_column.shape
    by_row = aligned_zeros((n_rows, -(-n_columns // CODES_PER_WORD) * CODES_PER_WORD), np.uint8)
    for rows in row_blocks(n_rows, n_columns):  # a transpose is much quicker within the cache
        by_row[rows, :n_columns] = by_column[:, rows].T
    return by_row.view("<u8")
