"""The joint covariance of an ordinal fit's thresholds and slopes."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from tenfold.arrays import Indices, Matrix, row_blocks
from tenfold.models.linear.covariance import sandwich_covariance
from tenfold.numerics.orthonormal import Basis, squared_lengths
from tenfold.predictors.linear.covariance import Covariance, Kind
from tenfold.solvers import newton
from tenfold.solvers.least_squares.fit import triangle_of
from tenfold.solvers.least_squares.sandwich import (
    INFLATION,
    Meat,
    cluster_totals,
    lone_directions,
    multinomial_meat,
    slack_of,
)
from tenfold.solvers.ordinal.likelihood import OrdinalPoint


def to_data_units(basis: Basis, n_thresholds: int) -> Matrix:
    """The matrix from θ, whose slopes are those of the `basis`, to the thresholds and the kept terms' slopes."""
    matrix = linalg.block_diag(np.eye(n_thresholds), basis.root)
    matrix[:n_thresholds, n_thresholds:] = basis.center @ basis.root
    return np.asarray(matrix)


def joint_covariance(point: OrdinalPoint, basis: Basis, kind: Kind, clusters: Indices | None) -> Covariance:
    """In the data's own units. `basis` is that of the slopes, and clusters are numbered from 0."""
    count, size, n_rows = point.n_thresholds, len(point.theta), len(point.rows)
    factor = newton.cholesky(point.hessian)
    inverse: Matrix = linalg.solve_triangular(factor, np.eye(size), lower=True).T
    root = to_data_units(basis, count) @ inverse
    # The parameters are no design's columns, so this basis says only which of them are estimated.
    kept, recipes = (
        np.append(np.ones(count, dtype=bool), basis.kept),
        np.pad(basis.recipes, [(count, 0), (0, 0)]),
    )
    plain = Basis(False, kept, np.zeros(size), np.eye(size), recipes)
    if kind == "classical":
        return Covariance(kind, plain, root, 1.0, np.inf)
    unit = _unit_rows(point)
    if clusters is not None:
        covariance = Covariance(
            kind, plain, root, 1.0, int(clusters.max()), _spread(point, inverse, clusters)
        )
        lone = lone_directions(unit, clusters)
    else:
        # HC2 and HC3 cannot inflate the residual of a row of leverage 1, since it has none.
        alone = np.isnan(slack_of(squared_lengths(unit), 1.0)) & bool(INFLATION[kind])
        meat = Meat(np.zeros((size, size)), np.zeros((size, size)))
        for rows in row_blocks(n_rows, 2 * size):
            own = point.derivatives.take(rows)
            gradient = np.where(alone[rows, None], 0.0, own.gradient)
            meat += multinomial_meat(point.jacobian(rows) @ inverse, gradient, own, kind)
        covariance, lone = sandwich_covariance(kind, plain, root, meat, n_rows, np.inf), unit[alone].T
    # To raise every score by a constant is to lower every threshold.
    moves = np.vstack([*count * [-lone[:1] / np.sqrt(point.rows.weights.sum())], lone[1:]])
    return replace(covariance, blind=np.linalg.qr(factor.T @ moves)[0])


def _unit_rows(point: OrdinalPoint) -> Matrix:
    """√w [1, X] with orthonormal columns, so that a row's squared length is its leverage in least squares."""
    rows = point.rows
    constant = np.full(len(rows), rows.weights.sum() ** -0.5)
    return np.asarray(np.column_stack([constant, rows.design]) * np.sqrt(rows.weights)[:, None])


def _spread(point: OrdinalPoint, inverse: Matrix, clusters: Indices) -> Matrix:
    """A root of the sum of squares of the clusters' gradients, with `clustered_covariance`'s factor."""
    gradients, n_rows = point.threshold_gradients(), len(point.rows)
    of_thresholds = cluster_totals(gradients, np.ones((n_rows, 1)), clusters)
    of_slopes = cluster_totals(point.rows.design, -gradients.sum(axis=1, keepdims=True), clusters)
    totals = np.hstack([of_thresholds, of_slopes]) @ inverse
    factor = len(totals) / (len(totals) - 1) * (n_rows - 1) / max(n_rows - len(inverse), 1)
    return np.asarray(triangle_of(totals).T * np.sqrt(factor))
