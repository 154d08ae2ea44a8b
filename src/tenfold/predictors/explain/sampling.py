"""Shapley values of any model, by sampling orders of the columns (Štrumbelj and Kononenko 2014).

A row is reached from a typical one by changing one column at a time, and each column is credited with the step that
it causes. Every order is also run backwards, which is exact for interactions of two columns. Typical rows are made
of each column's quantiles, shuffled apart, so they are nobody's rows. The orders are the same for every row.
"""

from collections.abc import Callable

import numpy as np

from tenfold.arrays import Matrix, Vector, row_blocks
from tenfold.data.table import Table
from tenfold.predictors.explain.shares import Contributions
from tenfold.runtime.parallel import checkpoint, task_rng

QUANTILES = 16
# A row costs twice its columns times the typical rows in predictions, so wide tables get fewer of those.
_CELLS_OF_TYPICAL_ROWS, _FEWEST_TYPICAL_ROWS = 256, 4


def column_quantiles(table: Table, weights: Vector) -> Matrix:
    """The middle of each of `QUANTILES` equal parts of every column. Gaps come last, and so keep their share."""
    order = np.argsort(table.values, axis=0)
    reached = np.cumsum(weights[order], axis=0) / weights.sum()
    places = np.array([(reached < (part + 0.5) / QUANTILES).sum(axis=0) for part in range(QUANTILES)])
    return np.take_along_axis(table.values, np.take_along_axis(order, places, axis=0), axis=0)


def sampled_shapley(scores: Callable[[Table], Matrix], table: Table, quantiles: Matrix) -> Contributions:
    width, rng = len(table.schema), task_rng(0, 11)
    count = len(quantiles)
    while count > _FEWEST_TYPICAL_ROWS and count * width > _CELLS_OF_TYPICAL_ROWS:
        count //= 2
    stride = len(quantiles) // count
    # Alternate quantiles lie below and above the middle of their wider part, so that their mean stays central.
    typical = rng.permuted(
        quantiles[np.arange(count) * stride + (stride - np.arange(count) % 2) // 2], axis=0
    )
    starts, ends = scores(Table(typical, table.schema)), scores(table)
    parts = np.zeros((len(table), width, starts.shape[1]))
    for row, start in zip(typical, starts, strict=True):
        turns = rng.permutation(width)
        for turn in (turns, width - 1 - turns):
            for rows in row_blocks(len(table), width * width, 1 << 20):
                own = table.values[rows]
                path = np.empty((len(own), width + 1, len(start)))
                path[:, 0], path[:, -1] = start, ends[rows]
                for steps in row_blocks(width - 1, len(own) * width, 1 << 21):
                    checkpoint()
                    changed = turn <= np.arange(width - 1)[steps, None]
                    mixed = np.where(changed, own[:, None, :], row).reshape(-1, width)
                    path[:, 1:-1][:, steps] = scores(Table(mixed, table.schema)).reshape(
                        len(own), -1, len(start)
                    )
                parts[rows] += np.diff(path, axis=1)[:, turn]
    return Contributions(starts.mean(axis=0), parts / (2 * count))
