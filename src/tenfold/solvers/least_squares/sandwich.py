"""Leverage, and the middle of the sandwich covariance, for a block of rows.

Both work in coordinates in which the Hessian is the identity, so the bread of the sandwich drops out.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tenfold.arrays import EPSILON, Array, Indices, Matrix, Vector
from tenfold.numerics.orthonormal import squared_lengths
from tenfold.solvers.newton import Curvature

# Each kind divides a row's residual by this power of 1 − leverage.
INFLATION = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}


@dataclass(frozen=True, eq=False)
class Meat:
    """Σ ssᵀ over the rows' inflated scores s, and the projector on directions that one row alone decides."""

    moments: Matrix
    blind: Matrix

    def __add__(self, other: "Meat") -> "Meat":
        return Meat(self.moments + other.moments, self.blind + other.blind)


def slack_of(leverage: Array, condition: float) -> Array:
    """1 − h, and NaN where h is 1 to within rounding: such a row is fitted exactly whatever its target."""
    slack = 1 - leverage
    return np.where(slack > max(1e-10, 10 * EPSILON * condition), slack, np.nan)


def meat(unit: Matrix, gradient: Vector, curvature: Vector, kind: str, condition: float) -> Meat:
    """For one output. A row's score is its `gradient` times its row of `unit`."""
    inflation = slack_of(curvature * squared_lengths(unit), condition) ** -INFLATION[kind]
    alone = np.isnan(inflation)
    scores = unit * np.where(alone, 0.0, gradient * inflation)[:, None]
    return Meat(scores.T @ scores, unit[alone].T @ (curvature[alone, None] * unit[alone]))


def cluster_totals(columns: Matrix, gradient: Matrix, clusters: Indices) -> Matrix:
    """Each cluster's sum of its rows' scores, output by output. Clusters are numbered from 0."""
    places = clusters, np.arange(len(clusters))
    return np.hstack([sparse.csr_array((each, places)) @ columns for each in gradient.T])


def lone_directions(unit: Matrix, clusters: Indices) -> Matrix:
    """The combinations of orthonormal columns that are 0 outside one cluster, such as its own indicator.

    A fit leaves that cluster no residual along them, as it leaves none to a row of leverage 1.
    """
    whole = 1 - 1e-9
    members = np.split(np.argsort(clusters, kind="stable"), np.cumsum(np.bincount(clusters))[:-1])
    found = [np.empty((0, unit.shape[1]))]
    # Only a cluster whose leverages sum to 1 can hold a direction, and there are no more of those than columns.
    for cluster in np.flatnonzero(np.bincount(clusters, squared_lengths(unit)) > whole):
        _, sizes, directions = np.linalg.svd(unit[members[cluster]], full_matrices=False)
        found.append(directions[sizes**2 > whole])
    return np.vstack(found).T


def multinomial_meat(unit: Array, gradient: Matrix, curvature: Curvature, kind: str) -> Meat:
    """For several outputs, with `unit` as rows × outputs × parameters.

    A row's leverage is the matrix CS, for its curvature C and S = UUᵀ = LLᵀ. Its gradient becomes
    (I − CS)⁻ᵏg = g + CL φ(LᵀCL) Lᵀg, with φ(μ) = ((1 − μ)⁻ᵏ − 1) / μ, which inverts neither C nor S.
    """
    if power := INFLATION[kind]:
        sizes, axes = np.linalg.eigh(unit @ unit.mT)
        root = axes * np.sqrt(np.maximum(sizes, 0))[:, None]
        bent = np.stack([curvature.times(root[:, :, column]) for column in range(root.shape[2])], axis=2)
        leverages, modes = np.linalg.eigh(root.mT @ bent)
        leverages = np.clip(leverages, EPSILON, 1 - EPSILON)
        phi = np.expm1(-power * np.log1p(-leverages)) / leverages
        along = phi[:, :, None] * ((root @ modes).mT @ gradient[:, :, None])
        gradient = gradient + (bent @ modes @ along)[:, :, 0]
    scores = np.einsum("ik,ikj->ij", gradient, unit)
    return Meat(scores.T @ scores, np.zeros(2 * scores.shape[1:]))
