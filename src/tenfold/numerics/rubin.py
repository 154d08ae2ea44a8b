"""Rubin's rules, by which fits to m imputations become one.

The estimate is their mean. Its variance is T = W + (1 + 1/m) B, where W is the mean of their own variances and B is
the variance between their estimates.
"""

import numpy as np

from tenfold.arrays import Array, Matrix


def between_root(estimates: Matrix) -> Matrix:
    """R (parameters × m) such that RRᵀ = (1 + 1/m) B, from estimates (m × parameters)."""
    m = len(estimates)
    return np.asarray((estimates - estimates.mean(axis=0)).T * np.sqrt((1 + 1 / m) / (m - 1)))


def symmetric_root(covariance: Matrix) -> Matrix:
    """R such that RRᵀ is this covariance, which may be singular and have very unequal scales."""
    scales = np.sqrt(np.maximum(covariance.diagonal(), 0))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
    return np.asarray(scales[:, None] * vectors * np.sqrt(np.maximum(values, 0)))


def pooled_df(share: Array | float, m: int, complete: float) -> Array:
    """Barnard and Rubin's (1999) degrees of freedom. `share` is (1 + 1/m) B / T, and `complete` those without gaps."""
    with np.errstate(divide="ignore"):
        return np.asarray(1 / (np.square(share) / (m - 1) + 1 / _observed_df(share, complete)))


def joint_df(increase: float, q: int, m: int, complete: float) -> float:
    """The denominator's degrees of freedom in the D1 test of q terms, whose variances rose by `increase` on average.

    They are those of Li, Raghunathan and Rubin (1991), limited in a small sample as Barnard and Rubin's are.
    """
    share, t = increase / (1 + increase), q * (m - 1)
    if q == 1 or increase < 1e-12:
        return float(pooled_df(share, m, complete))
    large = t * (1 + 1 / q) * (1 + 1 / increase) ** 2 / 2
    if t > 4:
        large = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
    return float(1 / (1 / large + 1 / _observed_df(share, complete)))


def missing_information(share: Array, df: Array) -> Array:
    """The fraction of the information about an estimate that the gaps have cost."""
    return np.asarray(share + (1 - share) * 2 / (df + 3))


def _observed_df(share: Array | float, complete: float) -> Array:
    if complete == np.inf:
        return np.full(np.shape(share), np.inf)
    return np.asarray((complete + 1) / (complete + 3) * complete * (1 - np.asarray(share)))
