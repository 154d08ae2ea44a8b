"""The kernels that have names: of inner products, and of distances."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from tenfold.arrays import Matrix, Vector, row_blocks
from tenfold.errors import InputError
from tenfold.kernels._algebra import Kernel
from tenfold.kernels._columns import Columns
from tenfold.store.records import saveable

# Half a million pairs place the median distance far more finely than any search needs.
_MOST_ROWS_COMPARED = 1000


@saveable("linear_kernel")
class Linear(Kernel):
    """k(x, z) = x·z.

    Parameters
    ----------
    columns : name, position, list of them, or None
        The columns that the kernel sees. By default, all.
    """

    def __init__(self, *, columns: Any = None) -> None:
        self.columns = columns

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        return columns.pick(X, self.columns) @ columns.pick(Z, self.columns).T

    def diagonal_of(self, X: Matrix, columns: Columns) -> Vector:
        return _squared_norms(columns.pick(X, self.columns))


@saveable("polynomial_kernel")
class Polynomial(Kernel):
    """k(x, z) = (1 + x·z)^degree, whose features are all products of up to `degree` columns.

    Parameters
    ----------
    degree : int
        1 or more.
    columns : name, position, list of them, or None
        The columns that the kernel sees. By default, all.
    """

    def __init__(self, degree: int = 2, *, columns: Any = None) -> None:
        self.degree = degree
        self.columns = columns

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        return self._raised(Linear(columns=self.columns)._gram(X, Z, columns))

    def diagonal_of(self, X: Matrix, columns: Columns) -> Vector:
        return self._raised(Linear(columns=self.columns).diagonal_of(X, columns))

    def _raised(self, products: Matrix) -> Matrix:
        if isinstance(self.degree, bool) or not isinstance(self.degree, Integral) or self.degree < 1:
            raise InputError(f"degree must be a whole number, 1 or more; got {self.degree!r}.")
        return (1 + products) ** int(self.degree)


class Radial(Kernel):
    """A kernel that falls from 1 as a distance grows, on the scale of a bandwidth."""

    def __init__(self, bandwidth: Any = "auto", *, columns: Any = None) -> None:
        self.bandwidth = bandwidth
        self.columns = columns

    def _points(self, X: Matrix, columns: Columns) -> Matrix:
        return columns.pick(X, self.columns)

    def _lengths(self, X: Matrix, Z: Matrix) -> Matrix:
        return np.sqrt(squared_distances(X, Z))

    def _exponent(self, X: Matrix, Z: Matrix, bandwidth: float) -> Matrix:
        squares = squared_distances(X, Z)
        squares *= -0.5 / bandwidth / bandwidth
        return squares

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        bandwidth = check_positive("bandwidth", self.bandwidth)
        exponent = self._exponent(self._points(X, columns), self._points(Z, columns), bandwidth)
        return np.exp(exponent, out=exponent)

    def diagonal_of(self, X: Matrix, columns: Columns) -> Vector:
        return np.ones(len(X))

    @property
    def is_automatic(self) -> bool:
        """Internal. Whether the bandwidth is still to be chosen."""
        return isinstance(self.bandwidth, str) and self.bandwidth == "auto"

    def _settled(self, points: Matrix, columns: Columns) -> Kernel:
        if not self.is_automatic:
            return self
        return self.with_settings(bandwidth=self.typical_distances(points, np.ones(len(points)), columns)[1])

    def typical_distances(self, X: Matrix, weights: Vector, columns: Columns) -> tuple[float, float]:
        """Internal. The first percentile and the median of the distances between rows that differ."""
        rows = np.arange(len(X))
        if len(X) > _MOST_ROWS_COMPARED:  # evenly spaced rows could fall in step with a cycle in the table
            rows = np.random.default_rng(0).choice(rows, _MOST_ROWS_COMPARED, replace=False)
        points = self._points(X[rows], columns)
        lengths = self._lengths(points, points)
        differ = np.triu(lengths > 0)
        if not differ.any():
            return 1.0, 1.0
        relative = weights[rows] / weights[rows].min()
        pairs = np.outer(relative, relative)[differ] if relative.max() > 1 else None
        near, median = np.quantile(lengths[differ], [0.01, 0.5], weights=pairs, method="inverted_cdf")
        return float(near), float(median)


@saveable("gaussian_kernel")
class Gaussian(Radial):
    """k(x, z) = exp(−‖x − z‖² / 2σ²), where σ is the bandwidth. scikit-learn's gamma is 1 / 2σ².

    Parameters
    ----------
    bandwidth : "auto", number or list
        An estimator searches a list, and for "auto" it searches around the median distance between
        rows. Outside an estimator, "auto" is the median distance between the rows of Z.
    columns : name, position, list of them, or None
        The columns that the kernel sees. By default, all.
    """


@saveable("laplacian_kernel")
class Laplacian(Radial):
    """k(x, z) = exp(−Σ|xⱼ − zⱼ| / σ), where σ is the bandwidth. Its fits may have corners.

    Parameters
    ----------
    bandwidth, columns
        As for `Gaussian`.
    """

    def _lengths(self, X: Matrix, Z: Matrix) -> Matrix:
        return np.asarray(cdist(np.ascontiguousarray(X), np.ascontiguousarray(Z), "cityblock"))

    def _exponent(self, X: Matrix, Z: Matrix, bandwidth: float) -> Matrix:
        return self._lengths(X, Z) / -bandwidth


@saveable("matern_kernel")
class Matern(Radial):
    """k(x, z) = (1 + r) exp(−r), where r = √3 ‖x − z‖ / σ: Matérn's kernel of order 3/2. Its fits bend sharply.

    Parameters
    ----------
    bandwidth, columns
        As for `Gaussian`.
    """

    def _gram(self, X: Matrix, Z: Matrix, columns: Columns) -> Matrix:
        lengths = self._lengths(self._points(X, columns), self._points(Z, columns))
        lengths *= -math.sqrt(3) / check_positive("bandwidth", self.bandwidth)
        gram = np.exp(lengths)
        gram *= np.subtract(1, lengths, out=lengths)
        return gram


@saveable("periodic_kernel")
class Periodic(Radial):
    """k(x, z) = exp(−2 Σ sin²(π(xⱼ − zⱼ) / period) / σ²): a Gaussian kernel on columns wound round a circle.

    Parameters
    ----------
    period : number
        In the column's own units (days, for a date), even if the estimator standardises.
    bandwidth, columns
        As for `Gaussian`. The circle has radius 1.
    """

    def __init__(self, period: float = 1.0, bandwidth: Any = "auto", *, columns: Any = None) -> None:
        super().__init__(bandwidth, columns=columns)
        self.period = period

    def _points(self, X: Matrix, columns: Columns) -> Matrix:
        turns = columns.pick(X, self.columns, own_units=True) / check_positive("period", self.period)
        # Rounding lets rows that are whole periods apart coincide, so their distance does not count as typical.
        angles = 2 * np.pi * (np.round(turns % 1, 13) % 1)
        return np.hstack([np.cos(angles), np.sin(angles)])


def check_positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) < math.inf):
        aside = " Only an estimator can search a list of bandwidths." * isinstance(value, list | np.ndarray)
        raise InputError(f"{name} must be a number above 0; got {value!r}.{aside}")
    return float(value)


def squared_distances(X: Matrix, Z: Matrix) -> Matrix:
    """‖x − z‖², to about twelve digits however close the rows are or however far from the origin.

    With many columns, ‖x‖² − 2x·z + ‖z‖² is far faster than differences. It cancels for near
    neighbours, so those few are done again.
    """
    if X.shape[1] <= 6:
        return np.asarray(cdist(X, Z, "sqeuclidean"))
    centre = Z.mean(axis=0)
    left, right = X - centre, Z - centre
    norms = _squared_norms(left)[:, None]
    left *= -2
    squares: Matrix = left @ right.T
    squares += norms
    squares += _squared_norms(right)
    first, second = np.divmod(np.flatnonzero(squares < 1e-4 * norms), len(Z))
    for pairs in row_blocks(len(first), X.shape[1]):
        squares[first[pairs], second[pairs]] = _squared_norms(X[first[pairs]] - Z[second[pairs]])
    return squares


def _squared_norms(X: Matrix) -> Vector:
    return np.asarray(np.einsum("ij,ij->i", X, X))
