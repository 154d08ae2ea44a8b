"""Centres for a kernel that lie among the training rows, and give none of them away."""

import numpy as np
from scipy import sparse

from tenfold.arrays import Indices, Matrix, Vector, row_blocks

LEAST_ROWS = 3
_ROUNDS = 3
# More rows than this for each centre would barely move it.
_MOST_ROWS = 8
# Of a column's spread. It keeps apart the copies of a mean, even if its rows agree.
_LEAST_SCATTER = 0.05
# Two rows of a small cluster lie about this many times further from each other than from their mean.
_APART = 2.0


def learn_centres(points: Matrix, count: int, rng: np.random.Generator) -> Matrix:
    """The means of clusters of `LEAST_ROWS` distinct rows or more, then random points around those means.

    A small or discrete table has too few clusters to span its function. The random points make up the
    `count`, and know only how far rows lie from their means on the whole.
    """
    drawn = points[rng.permutation(len(points))[: _MOST_ROWS * count]]
    # Rows that differ only by rounding are copies, too.
    keys = np.round(drawn @ rng.normal(size=drawn.shape[1]), 7)
    distinct = drawn[np.sort(np.unique(keys, return_index=True)[1])]
    means = distinct[: np.clip(len(distinct) // LEAST_ROWS, 1, count)]
    for _ in range(_ROUNDS):
        labels = _nearest(distinct, means)[0]
        sizes = np.bincount(labels)
        kept = sizes >= min(LEAST_ROWS, len(distinct))
        members = sparse.csr_array((1 / sizes[labels], (labels, np.arange(len(labels)))))
        means = members @ distinct
        scatter = np.sqrt(np.square(distinct - means[labels]).mean(axis=0))
        means = means[kept]
    scatter = _APART * np.maximum(scatter, _LEAST_SCATTER * distinct.std(axis=0))
    centres = means[np.arange(count) % len(means)]
    moved = np.arange(count) >= len(means)
    # On a grid, a mean can fall on a row.
    moved[: len(means)] = _nearest(means, points)[1] <= 1e-4 * (scatter @ scatter)
    centres[moved] += rng.normal(size=centres[moved].shape) * (scatter if scatter.any() else 1)
    return np.asarray(centres)


def _nearest(points: Matrix, others: Matrix) -> tuple[Indices, Vector]:
    """For each point, the nearest of the others, and the squared distance to it."""
    labels, halves = np.empty(len(points), dtype=np.int64), np.square(others).sum(axis=1) / 2
    for rows in row_blocks(len(points), len(others), 1 << 20):
        labels[rows] = (points[rows] @ others.T - halves).argmax(axis=1)
    return labels, np.square(points - others[labels]).sum(axis=1)
