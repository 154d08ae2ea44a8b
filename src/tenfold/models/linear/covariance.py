"""The covariance of an unpenalised fit, and the tests that need nothing else."""

from typing import cast, get_args

import numpy as np
from scipy import linalg

from tenfold.arrays import Indices, Matrix
from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.findings import notify
from tenfold.interface.settings import check_choice
from tenfold.numerics.orthonormal import Basis
from tenfold.predictors.linear.covariance import Covariance, Kind
from tenfold.solvers.least_squares.fit import triangle_of
from tenfold.solvers.least_squares.sandwich import Meat, cluster_totals, lone_directions
from tenfold.solvers.rows import Block


def choose_kind(setting: object, sample: Sample, choices: tuple[str, ...] = get_args(Kind)) -> Kind:
    """The covariance for these rows. Every kind but "cluster" would take the rows of a group as independent."""
    kind = cast(Kind, check_choice("covariance", setting, choices))
    if sample.groups is not None:
        if kind not in ("classical", "cluster"):
            notify("unused_setting", f'With groups, the covariance is "cluster", and not "{kind}".')
        return "cluster"
    if kind == "cluster":
        raise InputError('covariance="cluster" needs two groups or more: fit(X, y, groups=...).')
    return kind


def sandwich_covariance(
    kind: Kind, basis: Basis, root: Matrix, meat: Meat, n_rows: int, df: float
) -> Covariance:
    values, vectors = np.linalg.eigh(meat.moments)
    if kind == "HC1":
        values = values * n_rows / max(n_rows - basis.rank, 1)
    shares, directions = np.linalg.eigh(meat.blind)
    spread = vectors * np.sqrt(np.maximum(values, 0))
    return Covariance(kind, basis, root, 1.0, df, spread, directions[:, shares > 0.5])


def clustered_covariance(
    basis: Basis, root: Matrix, rows: Block, gradient: Matrix, groups: Indices
) -> Covariance:
    """The sandwich of the G clusters' summed scores, on G − 1 degrees of freedom.

    `gradient` (rows × outputs) is that of each row's loss in its scores. The factor for small samples is
    G / (G − 1) × (n − 1) / (n − d), as in R's `vcovCL(type = "HC1")`.
    """
    clusters, centered = np.unique(groups, return_inverse=True)[1], basis.centered(rows.design)
    scores = cluster_totals(centered, gradient, clusters) @ root
    n_rows, n_clusters = len(rows), len(scores)
    factor = n_clusters / (n_clusters - 1) * (n_rows - 1) / max(n_rows - basis.rank, 1)
    spread = triangle_of(scores).T * np.sqrt(factor)

    unit = basis.orthonormal(centered)
    unit *= np.sqrt(rows.weights)[:, None]
    lone = np.kron(np.eye(gradient.shape[1]), basis.root @ lone_directions(unit, clusters))
    blind = np.asarray(np.linalg.qr(linalg.solve_triangular(root, lone))[0] if lone.size else lone)
    return Covariance("cluster", basis, root, 1.0, n_clusters - 1, spread, blind)
