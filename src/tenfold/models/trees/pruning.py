"""Weakest-link pruning (Breiman, Friedman, Olshen and Stone 1984), exactly and in O(n log n).

The subtree of least risk + α·leaves keeps a split while α is below the split's *price*: the fall in
risk for each leaf that the split, with those that it keeps beneath it, adds to the tree.
"""

from dataclasses import dataclass

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.runtime.loops import Signed, entry, routine

# Prices that agree to this share are one step of the sequence, so that rounding parts no tie.
TIE = 1e-10


@dataclass(frozen=True, eq=False)
class Sequence:
    """Nested subtrees, from the root alone. Subtree k is the best from `alphas[k]` up to `alphas[k - 1]`.

    `first` has, for each node, the first subtree that splits it, or the number of subtrees if none does.
    """

    alphas: Vector
    leaves: Indices
    risks: Vector
    first: Indices

    def at(self, alphas: Vector) -> Indices:
        """The smallest of the best subtrees at each alpha."""
        return np.searchsorted(-self.alphas * (1 - TIE), -alphas)

    def along(self, child: Indices, losses: Vector) -> Vector:
        """Each subtree's sum over its leaves, from a value for every node."""
        splits = np.flatnonzero(self.first < len(self.alphas))
        changes = losses[child[splits]] + losses[child[splits] + 1] - losses[splits]
        return np.asarray(losses[0] + np.bincount(self.first[splits], changes, len(self.alphas)).cumsum())


def weakest_links(child: Indices, risks: Vector) -> Sequence:
    """The pruning sequence of a tree whose nodes would have `risks` as leaves. A leaf is its own child."""
    size = len(child)
    splits = np.flatnonzero(child > np.arange(size))
    falls, prices = np.zeros(size), np.zeros(size)
    falls[splits] = risks[splits] - risks[child[splits]] - risks[child[splits] + 1]
    falls[falls < TIE / 10 * risks] = 0
    _price_splits(child, falls, prices, np.ones(size), np.full((size, 3), -1))
    kept = np.flatnonzero(prices > 0)
    kept = kept[np.argsort(-prices[kept])]
    opens = np.append(True, prices[kept[1:]] < prices[kept[:-1]] * (1 - TIE))[: len(kept)]
    alphas = np.append(prices[kept[opens]], 0.0)
    first = np.full(size, len(alphas))
    first[kept] = opens.cumsum()
    leaves = 1 + np.bincount(first[kept], minlength=len(alphas)).cumsum()
    # Summing from the largest subtree adds only positive terms, so small risks keep their digits.
    rises = np.append(np.bincount(first[kept], falls[kept], len(alphas))[1:], 0.0)
    least = risks[child == np.arange(size)].sum()
    return Sequence(alphas, leaves, least + rises[::-1].cumsum()[::-1], first)


@routine
def _merge(heaps: Array, prices: Vector, a: int, b: int) -> int:
    """Join two skew heaps that have their dearest split on top, and return the new top."""
    top = last = Signed(-1)
    while a >= 0 or b >= 0:
        if a < 0 or (b >= 0 and prices[b] > prices[a]):
            a, b = b, a
        if last < 0:
            top = a
        else:
            heaps[last, 0] = a
        if b < 0:
            break
        last, a = a, heaps[a, 1]
        heaps[last, 1] = heaps[last, 0]
    return int(top)


@entry
def _price_splits(child: Indices, falls: Vector, prices: Vector, counts: Vector, heaps: Array) -> None:
    """From the leaves up, a split absorbs each dearer one beneath it, since those can only go with it.

    `heaps` has each split's two branches within its heap, then the top of the heap of its subtree.
    """
    for node in range(len(child) - 1, -1, -1):
        if child[node] == node:
            continue
        top = _merge(heaps, prices, heaps[child[node], 2], heaps[child[node] + 1, 2])
        fall = falls[node]
        while top >= 0 and prices[top] * counts[node] > fall:
            fall += prices[top] * counts[top]
            counts[node] += counts[top]
            top = _merge(heaps, prices, heaps[top, 0], heaps[top, 1])
        prices[node] = fall / counts[node]
        heaps[node, 2] = _merge(heaps, prices, top, node)
    for node in range(len(child)):
        for below in range(child[node], child[node] + 2 * (child[node] > node)):
            prices[below] = min(prices[below], prices[node])


@entry
def sum_upward(child: Indices, sums: Matrix) -> None:
    """Give each split the sum of its leaves' rows of `sums`."""
    for node in range(len(child) - 1, -1, -1):
        for k in range(sums.shape[1] * (child[node] > node)):
            sums[node, k] = sums[child[node], k] + sums[child[node] + 1, k]
