"""From the grower's splits on bins to the records that predict. `positions` and `thresholds` are a `Binning`'s."""

import numpy as np

from tenfold.arrays import Indices, Matrix
from tenfold.predictors.trees import layout
from tenfold.predictors.trees.boosted import BestFirstTrees
from tenfold.predictors.trees.ensemble import Ensemble
from tenfold.predictors.trees.symmetric import ABOVE_ALL, SymmetricTrees
from tenfold.solvers.boosting.state import BIN, COLUMN, GAP_LEFT, LEAF, Grown

# The bit of a node's SIDES that sends a number's gap to the right.
_GAP_GOES_RIGHT = 2


def pack_symmetric(grown: Grown, positions: Indices, thresholds: Matrix) -> SymmetricTrees:
    depth = max(int(grown.n_splits.max()), 1)
    splits, unused = grown.splits[:, :depth], np.arange(depth) >= grown.n_splits[:, None]
    return SymmetricTrees(
        positions[splits[:, :, COLUMN]].astype(np.int32),
        np.where(unused, ABOVE_ALL, thresholds[splits[:, :, COLUMN], splits[:, :, BIN]]),
        unused | (splits[:, :, GAP_LEFT] > 0),
        np.ascontiguousarray(grown.values[:, : 1 << depth].swapaxes(1, 2)),
        grown.weights[:, : 1 << depth].astype(np.float32),
    )


def pack_best_first(grown: Grown, positions: Indices, thresholds: Matrix) -> BestFirstTrees:
    """Split s makes the nodes 2s + 1 and 2s + 2. All trees are laid out together, a split at a time."""
    n_trees, n_leaves, n_outputs = grown.values.shape
    sizes = 2 * grown.n_splits + 1
    starts = np.append(0, np.cumsum(sizes))
    links, values, weights = (
        np.zeros((starts[-1], 3), dtype=np.uint32),
        np.zeros(starts[-1]),
        np.zeros(starts[-1]),
    )
    node_of, parents = np.zeros((n_trees, n_leaves), dtype=np.int64), []
    for split in range(int(grown.n_splits.max())):
        trees = np.flatnonzero(grown.n_splits > split)
        leaf, column, cut, gap_left = grown.splits[trees, split][:, [LEAF, COLUMN, BIN, GAP_LEFT]].T
        nodes = starts[trees] + node_of[trees, leaf]
        links[nodes, layout.CHILD], links[nodes, layout.COLUMN] = 2 * split + 1, positions[column] + 1
        links[nodes, layout.SIDES], values[nodes] = _GAP_GOES_RIGHT * (1 - gap_left), thresholds[column, cut]
        node_of[trees, leaf], node_of[trees, split + 1] = 2 * split + 1, 2 * split + 2
        parents.append((nodes, starts[trees] + 2 * split + 1))
    trees, leaves = np.nonzero(np.arange(n_leaves) <= grown.n_splits[:, None])
    nodes = starts[trees] + node_of[trees, leaves]
    links[nodes, layout.CHILD], weights[nodes] = node_of[trees, leaves], grown.weights[trees, leaves]
    for above, left in reversed(parents):
        weights[above] = weights[left] + weights[left + 1]
    scores, length = grown.values[trees, leaves].astype(np.float64), (1 + 2 * n_outputs) * (n_outputs > 1)
    list_starts = np.append(0, np.cumsum(1 + length * (grown.n_splits + 1)))
    lists = np.zeros(list_starts[-1])
    if n_outputs == 1:
        values[nodes] = scores[:, 0]
    else:  # each leaf has a list of its length, and then of each class with its score
        links[nodes, layout.SIDES] = 1 + length * leaves
        firsts = (list_starts[trees] + 1 + length * leaves)[:, None]
        lists[firsts], classes = 2 * n_outputs, np.arange(n_outputs)
        lists[firsts + 1 + 2 * classes], lists[firsts + 2 + 2 * classes] = (
            classes,
            scores - scores.min(axis=1)[:, None],
        )
    ensemble = Ensemble(links, values, lists, starts, list_starts, n_outputs * (n_outputs > 1))
    return BestFirstTrees(ensemble, weights.astype(np.float32))
