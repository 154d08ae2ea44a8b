"""The score test of proportional odds (Peterson and Harrell 1990).

The wider model gives each threshold slopes of its own. Its parameters are, threshold by threshold, those of
[1, X]. The test asks whether its gradient at the proportional fit is further from 0 than chance allows, so
the wider model is never fitted, and cannot fail to converge.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, special

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.numerics.thresholds import class_limits, log_chance
from tenfold.solvers import newton
from tenfold.solvers.least_squares.sandwich import cluster_totals
from tenfold.solvers.ordinal.likelihood import Derivatives, OrdinalPoint

# As for Wald tests, a variance from fewer clusters than this for each degree of freedom is too rough.
_CLUSTERS_A_DEGREE = 4


@dataclass(frozen=True, eq=False)
class ScoreTest:
    """The wider model's `gradient` and its `variance`, less what estimating the proportional model explains."""

    gradient: Vector
    variance: Matrix
    n_thresholds: int
    n_clusters: int | None

    @classmethod
    def at(cls, point: OrdinalPoint, clusters: Indices | None, *, weights_are_counts: bool) -> Self:
        """Clusters are numbered from 0. Weights that are not counts are those of a survey."""
        rows, count = point.rows, point.n_thresholds
        # The constant has length 1, like the other columns.
        columns = np.column_stack([np.full(len(rows), rows.weights.sum() ** -0.5), rows.design])
        gradients = point.threshold_gradients()
        information = _expected_information(point, columns, rows.weights)
        if clusters is not None:
            totals = cluster_totals(columns, gradients, clusters)
            variance = totals.T @ totals
        elif weights_are_counts:
            variance = information
        else:
            variance = _expected_information(point, columns, rows.weights**2)
        # The proportional model moves each threshold by itself, and each slope at all thresholds together.
        own = np.eye(columns.shape[1])
        fitted = np.hstack([np.kron(np.eye(count), own[:, :1]), np.kron(np.ones((count, 1)), own[:, 1:])])
        factor = newton.cholesky(fitted.T @ information @ fitted)
        rest = np.eye(len(fitted)) - information @ fitted @ linalg.cho_solve((factor, True), fitted.T)
        n_clusters = None if clusters is None else int(clusters.max()) + 1
        return cls(rest @ (gradients.T @ columns).ravel(), rest @ variance @ rest.T, count, n_clusters)

    def along(self, directions: Matrix) -> tuple[int, float, float]:
        """The degrees of freedom, χ² and p-value for freeing the slopes of design @ `directions`."""
        df = (self.n_thresholds - 1) * directions.shape[1]
        if not df or (self.n_clusters is not None and df > 1 and _CLUSTERS_A_DEGREE * df > self.n_clusters):
            return df, np.nan, np.nan
        slopes = np.pad(np.linalg.qr(directions)[0], [(1, 0), (0, 0)])
        freed = np.kron(linalg.null_space(np.ones((1, self.n_thresholds))), slopes)
        sizes, axes = np.linalg.eigh(freed.T @ self.variance @ freed)
        if sizes[0] <= 1e-12 * sizes[-1]:
            return df, np.nan, np.nan
        statistic = float(np.sum(np.square(self.gradient @ freed @ axes) / sizes))
        return df, statistic, float(special.chdtrc(df, statistic))


def _expected_information(point: OrdinalPoint, columns: Matrix, weights: Vector) -> Matrix:
    """The sum over classes of each one's chance, times the outer product of the gradient that it would give."""
    width, count, ones = columns.shape[1], point.n_thresholds, np.ones(len(columns))
    blocks = np.zeros((count, width, count, width))
    for rank, (upper, lower) in enumerate(zip(*class_limits(point.thresholds), strict=True)):
        chances = weights * np.exp(log_chance(upper, lower, point.scores))
        in_upper, in_lower = Derivatives.of(upper, lower, point.scores, ones).gradient.T
        if rank < count:
            blocks[rank, :, rank] += newton.weighted_gram(columns, chances * in_upper**2)
        if rank > 0:
            blocks[rank - 1, :, rank - 1] += newton.weighted_gram(columns, chances * in_lower**2)
        if 0 < rank < count:
            across = -newton.weighted_gram(columns, -chances * in_upper * in_lower)
            blocks[rank, :, rank - 1] = blocks[rank - 1, :, rank] = across
    return blocks.reshape(count * width, -1)
