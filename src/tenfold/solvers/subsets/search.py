"""The subset of each size with the least residual sum of squares, or a greedy stand-in for it.

Columns enter and leave in groups, and a subset's size is its number of groups. Every search works by
rotations and projections of the columns, never on their Gram matrix.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from tenfold.arrays import EPSILON, Indices, Matrix, Vector, row_blocks
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers.least_squares.fit import factorize
from tenfold.solvers.rows import Block
from tenfold.solvers.subsets.branch_and_bound import best_subsets, projected_squares


@dataclass(frozen=True)
class SubsetProblem:
    """Least squares with no intercept, on at most one more row than columns.

    Group g has the columns from `starts[g]` to `starts[g + 1]`. What is left of a column after
    projection is only rounding if it is shorter than its `noise`.
    """

    columns: Matrix
    y: Vector
    starts: Indices
    noise: Vector

    @property
    def n_groups(self) -> int:
        return len(self.starts) - 1

    def columns_of(self, groups: Indices) -> Indices:
        spans = [np.arange(self.starts[group], self.starts[group + 1]) for group in groups]
        return np.concatenate([np.arange(0), *spans])

    @cached_property
    def triangle(self) -> Matrix:
        """The triangle of [X, y] under a ridge the size of the noise, so that every subset has full rank."""
        rows = np.vstack([np.column_stack([self.columns, self.y]), np.diag(np.append(self.noise, 0))])
        return np.ascontiguousarray(np.linalg.qr(rows, mode="r"))


def condense(columns: Matrix, y: Vector, widths: Indices, offsets: Vector) -> SubsetProblem:
    """The same problem on fewer rows, for columns of about unit length in groups of `widths`.

    `offsets` are the centres that were subtracted, in standard deviations: they say how many digits remain.
    """
    kept = np.empty((0, columns.shape[1] + 1))
    for rows in row_blocks(len(y), columns.shape[1], cells=max(1 << 16, 4 * columns.shape[1] ** 2)):
        checkpoint()
        kept = np.vstack([kept, np.column_stack([columns[rows], y[rows]])])
        if len(kept) > kept.shape[1]:
            kept = linalg.qr(kept, mode="raw", overwrite_a=True, check_finite=False)[1]
    noise = 1e-10 + 100 * EPSILON * np.abs(offsets)
    return SubsetProblem(kept[:, :-1], kept[:, -1].copy(), np.append(0, np.cumsum(widths)), noise)


def forward(problem: SubsetProblem, largest: int) -> list[Indices]:
    """Subsets of sizes 0 to `largest`, each adding the group that lowers the RSS most."""
    order = _greedy(problem.columns.T, problem.y, problem.starts, problem.noise, largest, adding=True)
    return [order[:size] for size in range(largest + 1)]


def backward(problem: SubsetProblem, largest: int) -> list[Indices]:
    """Subsets of sizes 0 to `largest`, found by dropping in turn the group that raises the RSS least.

    Dropping a column loses y's share along that row of R⁻¹, which is orthogonal to all other columns.
    So this is the forward search on those rows, taking the least share each time.
    """
    triangle = problem.triangle
    duals = linalg.solve_triangular(triangle[:-1, :-1], np.eye(len(triangle) - 1), check_finite=False)
    no_noise = np.zeros_like(problem.noise)
    order = _greedy(duals, triangle[:-1, -1], problem.starts, no_noise, problem.n_groups, adding=False)
    return [order[::-1][:size] for size in range(largest + 1)]


def _greedy(
    vectors: Matrix, y: Vector, starts: Indices, noise: Vector, steps: int, *, adding: bool
) -> Indices:
    """Groups in the order chosen. Each one's span is projected out of y and of all `vectors` (rows)."""
    vectors, y, n_groups = np.array(vectors, order="C"), np.array(y), len(starts) - 1
    units, shares = np.empty_like(vectors), np.empty(n_groups)
    order, waiting, tie = [], np.ones(n_groups, dtype=bool), 1e-24 * (y @ y)
    for _ in range(steps):
        checkpoint()
        for_choice = np.flatnonzero(waiting)
        projected_squares(vectors, y, starts, for_choice, noise, units, shares)
        merit = shares[for_choice] if adding else -shares[for_choice]
        tied = for_choice[merit >= merit.max() - 1e-10 * abs(merit.max()) - tie]
        group = tied[0 if adding else -1]  # of two equivalent columns, the earlier is kept
        span = units[starts[group] : starts[group + 1]]
        vectors -= (vectors @ span.T) @ span
        y -= (span @ y) @ span
        order.append(group)
        waiting[group] = False
    return np.array(order, dtype=np.int64)


def best(problem: SubsetProblem, largest: int) -> list[Indices]:
    """The subsets of sizes 0 to `largest` that have the least RSS."""
    return best_subsets(problem.triangle, problem.starts, largest)


class Fits(NamedTuple):
    """Least squares on each of some subsets: `slopes` (columns × subsets), and each one's `rss` and `rank`."""

    slopes: Matrix
    rss: Vector
    rank: Indices


def fit_each(problem: SubsetProblem, subsets: list[Indices]) -> Fits:
    """Fit the subsets. One triangle serves all that are leading parts of the same list."""
    count = len(subsets)
    fits = Fits(np.zeros((len(problem.noise), count)), np.zeros(count), np.zeros(count, dtype=np.int64))
    widths = np.diff(problem.starts)
    for longest, indices in _nested_runs(subsets):
        columns = problem.columns_of(longest)
        rows = Block(problem.columns[:, columns], problem.y, np.ones(len(problem.y)))
        factor = factorize(rows, intercept=False)
        along = factor.triangle[:, -1] * factor.scale[-1]
        # R⁻¹ is triangular too, so a leading part's slopes are a partial sum of its columns.
        slopes = np.cumsum(factor.basis.root * along[:-1], axis=1)
        for index in indices:
            rank = np.count_nonzero(factor.kept[: widths[subsets[index]].sum()])
            fits.rss[index], fits.rank[index] = along[rank:] @ along[rank:], rank
            if rank:
                fits.slopes[columns[factor.kept], index] = slopes[:, rank - 1]
    return fits


def _nested_runs(subsets: list[Indices]) -> Iterator[tuple[Indices, range]]:
    """Stretches of subsets in which each is a leading part of the next, with the last of each stretch."""
    start = 0
    for index, subset in enumerate(subsets):
        if index + 1 == len(subsets) or not np.array_equal(subset, subsets[index + 1][: len(subset)]):
            yield subset, range(start, index + 1)
            start = index + 1
