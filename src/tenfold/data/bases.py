"""Bases for one numeric variable. Each is learnt from training values, and can be replayed on any others."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from tenfold.arrays import EPSILON, Mask, Matrix, Vector
from tenfold.data.scaling import mean_of
from tenfold.store.records import record, require


@record("orthogonal_polynomials")
class OrthogonalPolynomials:
    """The polynomials of degree 1 and up that are orthonormal on the training rows, as R's `poly` gives.

    With u = (x − center) / scale and H the `recurrence`, u pₖ = Σⱼ H[j, k] pⱼ over j ≤ k + 1.
    """

    center: float
    scale: float
    constant: float
    recurrence: Matrix

    def __len__(self) -> int:
        return int(self.recurrence.shape[1])

    def check(self) -> None:
        require(len(self.recurrence) == len(self) + 1 and self.scale > 0, "a recurrence for each degree")

    def __call__(self, x: Vector) -> Matrix:
        u, values = (x - self.center) / self.scale, np.full((len(x), len(self) + 1), self.constant, order="F")
        for k, column in enumerate(self.recurrence.T):
            values[:, k + 1] = (u * values[:, k] - values[:, : k + 1] @ column[: k + 1]) / column[k + 1]
        return values[:, 1:]


def learn_polynomials(x: Vector, weights: Vector, degree: int) -> OrthogonalPolynomials:
    """Arnoldi's process. It never forms a power of x, so a high degree loses no digits."""
    center = mean_of(x, weights)
    scale = float(np.abs(x - center).max()) or 1.0
    u, constant = (x - center) / scale, float(weights.sum() ** -0.5)
    values, recurrence = np.full((len(x), degree + 1), constant, order="F"), np.zeros((degree + 1, degree))
    for k in range(degree):
        rest = u * values[:, k]
        for _ in range(2):  # the second pass removes what rounding left of the first
            along = (weights * rest) @ values[:, : k + 1]
            rest -= values[:, : k + 1] @ along
            recurrence[: k + 1, k] += along
        recurrence[k + 1, k] = np.sqrt(weights @ rest**2)
        values[:, k + 1] = rest / recurrence[k + 1, k]
    return OrthogonalPolynomials(center, scale, constant, recurrence)


@record("powers")
class Powers:
    """x, x², ... up to `degree`."""

    degree: int

    def __len__(self) -> int:
        return self.degree

    def __call__(self, x: Vector) -> Matrix:
        return np.asarray(x[:, None] ** np.arange(1, self.degree + 1))


@record("natural_spline")
class NaturalSpline:
    """Cubic between the knots and linear beyond them.

    There is a column for each knot but the first, which is 1 at that knot and 0 at the others. A
    coefficient is therefore the curve's rise from the first knot to its own.
    """

    knots: Vector

    def __len__(self) -> int:
        return len(self.knots) - 1

    def check(self) -> None:
        require(len(self) > 0 and np.isfinite(self.knots).all(), "two or more finite knots")
        require((np.diff(self.knots) > 0).all(), "knots in order")

    def _unit(self, x: Vector) -> Vector:
        return np.asarray((x - self.knots[0]) / (self.knots[-1] - self.knots[0]))

    @cached_property
    def _pieces(self) -> Any:
        from scipy.interpolate import CubicSpline  # slow to import, and most fits have no spline

        return CubicSpline(self._unit(self.knots), np.eye(len(self.knots))[:, 1:], bc_type="natural")

    def __call__(self, x: Vector) -> Matrix:
        u = self._unit(x)
        inside = np.clip(u, 0, 1)
        values: Matrix = self._pieces(inside)
        beyond = np.flatnonzero(u != inside)
        values[beyond] += (u - inside)[beyond, None] * self._pieces(inside[beyond], 1)
        return values


@record("fourier_basis")
class Fourier:
    """sin(2πkx / period) and cos(2πkx / period), for each k from 1 to `order`."""

    order: int
    period: float

    def __len__(self) -> int:
        return 2 * self.order

    def check(self) -> None:
        require(self.order > 0 and self.period > 0, "a positive order and period")

    def __call__(self, x: Vector) -> Matrix:
        # In degrees, sin(180) is exactly 0. The 1e-16 of sin(π) would be scaled up into a column of noise.
        angles = np.outer(np.mod(x, self.period), 360 * np.arange(1, self.order + 1)) / self.period
        return np.stack([special.sindg(angles), special.cosdg(angles)], axis=2).reshape(len(x), len(self))


@record("radial_basis")
class Radial:
    """Gaussian bumps, exp(−((x − centre) / width)² / 2)."""

    centres: Vector
    widths: Vector

    def __len__(self) -> int:
        return len(self.centres)

    def check(self) -> None:
        require(self.centres.shape == self.widths.shape and (self.widths > 0).all(), "a width a centre")

    def __call__(self, x: Vector) -> Matrix:
        return np.asarray(np.exp(-np.square((x[:, None] - self.centres) / self.widths) / 2))


def learn_radial(x: Vector, weights: Vector, centres: Vector) -> Radial:
    """Each bump is as wide as the mean distance to its neighbours; a lone one, as x's standard deviation."""
    if len(centres) > 1:
        return Radial(centres, np.gradient(centres))
    variance = mean_of(np.square(x - mean_of(x, weights)), weights)
    return Radial(centres, np.array([np.sqrt(variance) or 1.0]))


Basis: TypeAlias = OrthogonalPolynomials | Powers | NaturalSpline | Fourier | Radial


def spread_points(x: Vector, weights: Vector, count: int) -> Vector:
    """`count` evenly spaced quantiles from the least value to the greatest, or else the median.

    They are R's default quantiles, of rows repeated by their weights. If ties make two of them
    equal, the quantiles of the distinct values are taken instead.
    """
    values, position = np.unique(x, return_inverse=True)
    shares = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
    repeats = np.bincount(position, weights / min(1.0, weights.min()))
    last = np.cumsum(repeats) - 1
    ranks = np.column_stack([last - repeats + 1, last]).ravel()
    points = np.interp(shares * last[-1], ranks, np.repeat(values, 2))
    if not _apart(points).all():
        points = np.quantile(values, shares)
    return np.asarray(points[_apart(points)])


def _apart(points: Vector) -> Mask:
    """Whether each of these sorted points differs from the last by more than rounding, as 0.1 + 0.2 and 0.3 do not."""
    return np.asarray(np.diff(points, prepend=-np.inf) > 16 * EPSILON * (np.abs(points) + abs(points[0])))
