"""Exact Shapley values of trees, where a column that is left out follows the training rows (Lundberg et al. 2020).

On the path to a leaf, let z be the share of training rows that a column's splits let through, and o be 1 if they
let this row through, or else 0. Shapley's weights are integrals of powers of t, so the leaf's value v gives column i

    v ∫₀¹ (oᵢ − zᵢ) ∏_{j≠i} (zⱼ + (oⱼ − zⱼ) t) dt.

That is a polynomial, which a few Gauss-Legendre points integrate exactly. One walk carries the product down and
the sum of the leaves up, so a node costs a few operations a point (compare Yu et al. 2022). Rows go abreast.
"""

from typing import NamedTuple

import numpy as np

from tenfold.arrays import Array, Indices, Mask, Matrix, Vector
from tenfold.data.table import UNSEEN
from tenfold.predictors.explain.shares import Contributions
from tenfold.predictors.trees.layout import CHILD, COLUMN, MASK_BITS, SIDES
from tenfold.runtime.intrinsics import prefer_wide_vectors
from tenfold.runtime.loops import entry, step
from tenfold.runtime.parallel import run_tasks

_ABREAST = 64


class Trees(NamedTuple):
    """Trees end to end as in `layout`, with the training weight of each leaf. A split's own is not read."""

    links: Array
    thresholds: Vector
    lists: Vector
    node_starts: Indices
    list_starts: Indices
    weights: Vector


class _Path(NamedTuple):
    """By depth: the node, its next branch, its split's player, and the depth of that player's last earlier split."""

    nodes: Indices
    branches: Indices
    players: Indices
    earlier: Indices
    shares: Vector  # z
    follows: Matrix  # o, for each row
    right: Matrix
    products: Array  # depths × points × rows
    sums: Array


def tree_shapley(
    trees: Trees, leaves: Matrix, values: Matrix, n_levels: Indices, players: Indices, n_jobs: int | None
) -> Contributions:
    """Contributions to the sum of the trees, of each player. `leaves` are outputs × nodes.

    `n_levels` is −1 for a column of numbers. Columns of `values` that have one of `players` act as one.
    """
    trees = trees._replace(weights=trees.weights.astype(np.float64))
    depths, reach = np.zeros(len(trees.links), dtype=np.int64), np.ones(len(trees.links))
    _branch_shares(trees.links, trees.node_starts, trees.weights, reach, depths)
    n_players, deepest = int(players.max(initial=0)) + 1, int(depths.max())
    points, weights = np.polynomial.legendre.leggauss(max((min(deepest, n_players) + 1) // 2, 1))
    points, weights = (points + 1) / 2, weights / 2

    def block(start: int) -> Array:
        columns = np.array(values[start : start + _ABREAST].T, order="C")
        count, levels = columns.shape[1], deepest + 1
        nodes, branches, own_players, earlier = np.zeros((4, levels), dtype=np.int64)
        follows, right = np.ones((2, levels, count))
        products, sums = np.ones((2, levels, len(points), count))
        path = _Path(nodes, branches, own_players, earlier, np.ones(levels), follows, right, products, sums)
        parts = np.zeros((len(leaves), n_players, count))
        for own, out in zip(leaves, parts, strict=True):
            _walk(trees, np.ascontiguousarray(own), columns, n_levels, players, points, weights, path, out)
        return parts.T

    blocks = run_tasks(block, range(0, len(values), _ABREAST), n_jobs)
    is_leaf: Mask = trees.links[:, COLUMN] == 0
    return Contributions(
        leaves[:, is_leaf] @ reach[is_leaf], np.concatenate([np.empty((0, n_players, len(leaves))), *blocks])
    )


@entry
def _branch_shares(links: Array, starts: Indices, weights: Vector, reach: Vector, depths: Indices) -> None:
    """Turn `weights` into each node's share of its parent's. `reach` is its share of the root's."""
    for tree in range(len(starts) - 1):
        root = starts[tree]
        for node in range(starts[tree + 1] - 1, root - 1, -1):
            if links[node, COLUMN]:
                left = root + links[node, CHILD]
                total = weights[node] = weights[left] + weights[left + 1]
                for child in (left, left + 1):
                    weights[child] = weights[child] / total if total > 0 else 0.5
        for node in range(root, starts[tree + 1]):
            if links[node, COLUMN]:
                left = root + links[node, CHILD]
                for child in (left, left + 1):
                    reach[child], depths[child] = reach[node] * weights[child], depths[node] + 1


@step
def _route(trees: Trees, tree: int, node: int, cells: Vector, n_levels: int, right: Vector) -> None:
    sides, threshold = np.int64(trees.links[node, SIDES]), trees.thresholds[node]
    if n_levels < 0:
        gap_goes_right = sides & 2 != 0
        for row in range(len(cells)):
            right[row] = (cells[row] > threshold) | (gap_goes_right & np.isnan(cells[row]))
        return
    for row in range(len(cells)):
        mark = (
            n_levels
            if np.isnan(cells[row])
            else n_levels + 1
            if cells[row] == UNSEEN
            else np.int64(cells[row])
        )
        if n_levels + 2 <= MASK_BITS:
            right[row] = sides >> mark & 1
            continue
        start, right[row] = trees.list_starts[tree] + sides, 0
        for at in range(start + 1, start + 1 + np.int64(trees.lists[start])):
            right[row] += trees.lists[at] == mark


@step
def _descend(path: _Path, depth: int, branch: int, share: float, points: Vector) -> None:
    """Put the factor of this split's player into the product, in place of any that it had."""
    earlier, count = path.earlier[depth], path.follows.shape[1]
    before, now, right = path.follows[earlier], path.follows[depth + 1], path.right[depth]
    old = path.shares[earlier]
    new = path.shares[depth + 1] = old * share
    for row in range(count):
        now[row] = before[row] * (right[row] == branch)
    for k in range(len(points)):
        t, above, below, sums = (
            points[k],
            path.products[depth, k],
            path.products[depth + 1, k],
            path.sums[depth + 1, k],
        )
        inside = old + (1 - old) * t
        stays, leaves = (new + (1 - new) * t) / inside, new * (1 - t) / inside
        for row in range(count):
            below[row] = above[row] * (stays if now[row] else leaves if before[row] else share)
            sums[row] = 0


@step
def _ascend(path: _Path, depth: int, points: Vector, weights: Vector, out: Vector) -> None:
    """Credit the player with the leaves below. Its earlier split will credit them too, so that is taken off."""
    earlier = path.earlier[depth]
    before, now, old, new = (
        path.follows[earlier],
        path.follows[depth + 1],
        path.shares[earlier],
        path.shares[depth + 1],
    )
    for k in range(len(points)):
        t, below, above = points[k], path.sums[depth + 1, k], path.sums[depth, k]
        had = (1 - old) / (old + (1 - old) * t)
        stays, leaves = (
            weights[k] * ((1 - new) / (new + (1 - new) * t) - had),
            weights[k] * (-1 / (1 - t) - had),
        )
        for row in range(len(out)):
            out[row] += below[row] * (stays if now[row] else leaves if before[row] else 0.0)
            above[row] += below[row]


@entry
def _walk(
    trees: Trees, leaves: Vector, columns: Matrix, n_levels: Indices, players: Indices, points: Vector,
    weights: Vector, path: _Path, out: Matrix,
) -> None:  # fmt: skip
    prefer_wide_vectors()
    for tree in range(len(trees.node_starts) - 1):
        root, depth = trees.node_starts[tree], 0
        path.nodes[0], path.branches[0] = root, 0
        while depth >= 0:
            node, branch = path.nodes[depth], path.branches[depth]
            column = np.int64(trees.links[node, COLUMN]) - 1
            if column < 0:
                for k in range(len(points)):
                    sums, products, value = path.sums[depth, k], path.products[depth, k], leaves[node]
                    for row in range(len(sums)):
                        sums[row] = value * products[row]
            elif branch == 0:
                _route(trees, tree, node, columns[column], n_levels[column], path.right[depth])
                path.players[depth], path.earlier[depth] = players[column], 0  # depth 0 has z = o = 1
                for above in range(depth):
                    if path.players[above] == players[column]:
                        path.earlier[depth] = above + 1
            if column >= 0 and branch < 2:
                child = root + trees.links[node, CHILD] + branch
                _descend(path, depth, branch, trees.weights[child], points)
                path.branches[depth] += 1
                depth += 1
                path.nodes[depth], path.branches[depth] = child, 0
            else:
                depth -= 1
                if depth >= 0:
                    _ascend(path, depth, points, weights, out[path.players[depth]])
