"""Weighted least squares, as sums over blocks of rows.

Everything comes from the triangle R with RᵀR = AᵀWA, where A = [1, X, y] is centred and scaled. The
ones stay in A, so that the rounding of a distant centre cannot pass for a direction. A well
conditioned R is the Cholesky factor of the moments. Any other comes from QR, block by block, and if
it is still ill conditioned without its aliased columns, it is refined in extended precision.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np
from scipy import linalg

from tenfold.arrays import EPSILON, Mask, Matrix, Vector
from tenfold.errors import InputError
from tenfold.numerics.orthonormal import Basis
from tenfold.solvers.least_squares.extended import Extended
from tenfold.solvers.rows import Block, Rows, add_each

# Moments square the condition number. Up to here they keep about eleven digits.
_WELL_CONDITIONED = 300.0
# A column is aliased if earlier ones reproduce it to this share of their spread. The last power in
# NIST's Filip problem, which must be kept, is some hundred times further off.
_ALIASED = 1e-12
_MANY_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Factor:
    """The triangle of [1, X, y], without the aliased columns of X.

    `center` and `scale` have an entry for each column of the triangle. The scales are powers of two,
    which cost no digits. `condition` is that of the centred design with columns of unit length.
    """

    intercept: bool
    kept: Mask
    center: Vector
    scale: Vector
    triangle: Matrix
    recipes: Matrix
    condition: float

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether moments of these columns would lose digits that matter."""
        return self.condition > _WELL_CONDITIONED

    @property
    def basis(self) -> Basis:
        root = _inverse(self.triangle[:-1, :-1]) / self.scale[:-1, None]
        return Basis(self.intercept, self.kept, self.center[int(self.intercept) : -1], root, self.recipes)

    def exact_columns(self, block: Block) -> Extended:
        """A block of A, with nothing lost to centring."""
        columns = _centered(block.design[:, self.kept], block.y, self.intercept, np.zeros_like(self.center))
        return Extended.sum(columns, -self.center) * (1 / self.scale)


@dataclass(frozen=True, eq=False)
class Solution:
    """A fit in the data's own units. An aliased column's coefficient is 0.

    `level` is the fitted value at the basis's centre. `tss` is about the mean or, without an intercept,
    about 0.
    """

    coefficients: Vector
    intercept: float
    level: float
    rss: float
    tss: float
    basis: Basis
    condition: float

    @property
    def aliased(self) -> Mask:
        return ~self.basis.kept

    @property
    def rank(self) -> int:
        """The number of parameters, with the intercept."""
        return self.basis.rank


def least_squares(
    design: Matrix, y: Vector, weights: Vector | None = None, *, intercept: bool = True
) -> Solution:
    """Minimise Σ w (y − b − xᵀβ)². A column that earlier ones reproduce is aliased, and left out."""
    return solve(Block(design, y, np.ones(len(y)) if weights is None else weights), intercept=intercept)


def solve(rows: Rows, *, intercept: bool = True) -> Solution:
    """`least_squares`, for rows that need not be in memory."""
    factor = factorize(rows, intercept=intercept)
    ill_conditioned = factor.is_ill_conditioned
    if ill_conditioned:
        factor = _reorthogonalised(factor, rows)
    inverse = _inverse(factor.triangle[:-1, :-1])
    theta = Extended.of(inverse @ factor.triangle[:-1, -1])
    # Each pass corrects θ by (RᵀR)⁻¹AᵀWr, which multiplies its error by about the condition number times ε.
    # RSS = TSS − explained loses digits to a close fit too, and a pass is skipped only if it has some to spare.
    rss, tss = factor.triangle[-1, -1] ** 2, np.square(factor.triangle[:, -1]).sum()
    settled = len(rows) > _MANY_ROWS and factor.condition**2 * tss < 1e4 * rss
    for _ in range(3 if ill_conditioned else 0 if settled else 1):
        term = _exact_residual_terms if ill_conditioned else _residual_terms
        moments, rss = rows.total(partial(term, factor, theta), add_each)
        missed = moments.high[:-1] @ inverse
        theta += Extended.of(inverse @ missed)
        rss = max(rss - missed @ missed, 0.0)
    return _in_data_units(factor, theta, float(rss))


def factorize(rows: Rows, *, intercept: bool = True) -> Factor:
    """Find the aliased columns, and the triangle of the others."""
    with np.errstate(over="ignore", invalid="ignore"):
        center, moments = _centered_moments(rows, intercept)
    if not np.isfinite(moments).all():
        raise InputError("A column holds values too large to square (above about 1e150). Rescale it.")
    lengths = np.sqrt(np.diag(moments))
    scale = np.ldexp(1.0, np.frexp(lengths)[1])
    # Each value is uncertain in its last digits, and those are digits of the value before centring.
    noise = (_ALIASED * lengths + 2 * EPSILON * lengths[0] * np.abs(center)) / scale

    triangle, condition = _by_cholesky(moments / np.outer(scale, scale))
    if triangle is None:
        triangle = rows.total(partial(_block_triangle, intercept, center, scale), stacked_triangles)
    used, triangle, recipes = _without_aliased(triangle, noise)
    terms = slice(int(intercept), -1)
    recipes = (recipes * scale[~used] / scale[used, None])[terms]
    if condition is None or not used.all():
        condition = _condition(triangle[:-1, :-1])
    return Factor(intercept, used[terms], center[used], scale[used], triangle, recipes, condition)


def _centered(design: Matrix, y: Vector, intercept: bool, center: Vector) -> Matrix:
    """[1, X, y] − center."""
    columns, first = np.empty((len(design), len(center))), int(intercept)
    columns[:, :first], columns[:, -1] = 1, y - center[-1]
    np.subtract(design, center[first:-1], out=columns[:, first:-1])
    return columns


def _centered_moments(rows: Rows, intercept: bool) -> tuple[Vector, Matrix]:
    """The mean of [X, y] (or 0, without an intercept), and the moments of [1, X, y] about it.

    One pass about a few rows' mean serves, unless that is more than a standard deviation out.
    """
    few = rows.thinned(1000)
    center = np.zeros(intercept + few.design.shape[1] + 1)
    if not intercept:
        return center, rows.total(partial(_moments, False, center))
    center[1:] = [*few.design[0], few.y[0]]
    center[1:] += few.weights @ _centered(few.design, few.y, True, center)[:, 1:] / few.weights.sum()
    moments = rows.total(partial(_moments, True, center))
    mean = np.append(0, center[1:] + moments[0, 1:] / moments[0, 0])
    shift = mean - center
    if (2 * moments[0, 0] * shift**2 > np.diag(moments)).any():
        return mean, rows.total(partial(_moments, True, mean))
    moments -= np.outer(shift, moments[0])
    return mean, moments - np.outer(moments[:, 0], shift)


def _weighted(intercept: bool, center: Vector, block: Block) -> Matrix:
    columns = _centered(block.design, block.y, intercept, center)
    if (block.weights != 1).any():
        columns *= np.sqrt(block.weights)[:, None]
    return columns


def _moments(intercept: bool, center: Vector, block: Block) -> Matrix:
    columns = _weighted(intercept, center, block)
    return columns.T @ columns


def _block_triangle(intercept: bool, center: Vector, scale: Vector, block: Block) -> Matrix:
    return triangle_of(_weighted(intercept, center, block) / scale)


def stacked_triangles(first: Matrix, second: Matrix) -> Matrix:
    """The triangle of two blocks is the triangle of their triangles."""
    return triangle_of(np.vstack([first, second]))


def triangle_of(columns: Matrix) -> Matrix:
    triangle: Matrix = linalg.qr(columns, mode="raw", overwrite_a=True, check_finite=False)[1]
    return triangle


def _by_cholesky(moments: Matrix) -> tuple[Matrix, float] | tuple[None, None]:
    """The triangle and the design's condition number, if the moments can be trusted. y may lie in the design's span."""
    try:
        upper: Matrix = linalg.cholesky(moments[:-1, :-1], check_finite=False)
    except np.linalg.LinAlgError:
        return None, None
    if (condition := _condition(upper)) > _WELL_CONDITIONED:
        return None, None
    triangle = np.zeros_like(moments)
    triangle[:-1, :-1], triangle[:-1, -1] = upper, moments[-1, :-1] @ _inverse(upper)
    triangle[-1, -1] = math.sqrt(max(moments[-1, -1] - triangle[:, -1] @ triangle[:, -1], 0.0))
    return triangle, condition


def _without_aliased(triangle: Matrix, noise: Vector) -> tuple[Mask, Matrix, Matrix]:
    """Walk the columns in order, and drop each that earlier ones reproduce to within their `noise`.

    Pivoting by size would let rounding decide which of two equivalent columns stays. Returns the
    columns that are used, their triangle, and the others' coefficients on them.
    """
    width = triangle.shape[1]
    work, inverse, recipes = np.zeros((3, width, width))
    work[: len(triangle)] = triangle
    used, rank = np.ones(width, dtype=bool), 0
    for column in range(width):
        recipe = inverse[:rank, :rank] @ work[:rank, column]
        rest = work[rank : column + 1, column:]
        length = math.sqrt(rest[:, 0] @ rest[:, 0])
        allowance = noise[column] + np.abs(recipe) @ noise[used][:rank]
        if column < width - 1 and length <= allowance:
            used[column] = False
            matters = np.abs(recipe) > allowance * np.linalg.norm(inverse[:rank, :rank], axis=1)
            recipes[:rank, column] = recipe * matters
            continue
        if len(rest) > 1 and length:  # a reflection closes the gap that the dropped columns left
            normal = rest[:, 0].copy()
            normal[0] += math.copysign(length, normal[0])
            rest -= np.outer(normal, normal @ rest * (2 / (normal @ normal)))
        if column < width - 1:
            inverse[:rank, rank], inverse[rank, rank] = -recipe / rest[0, 0], 1 / rest[0, 0]
        rank += 1
    return used, np.triu(work[:rank, used]), recipes[:rank, ~used]


def _reorthogonalised(factor: Factor, rows: Rows) -> Factor:
    """Correct R by the moments of AR⁻¹, which should be the identity. Standard errors gain the digits."""
    inverse = np.zeros((len(factor.triangle), len(factor.triangle) - 1))
    inverse[:-1] = _inverse(factor.triangle[:-1, :-1])

    def moments(block: Block) -> Matrix:
        unit = (factor.exact_columns(block) @ Extended.of(inverse)).high * np.sqrt(block.weights)[:, None]
        return np.asarray(unit.T @ unit)

    triangle = factor.triangle.copy()
    triangle[:-1] = np.linalg.cholesky(rows.total(moments)).T @ triangle[:-1]
    return replace(factor, triangle=triangle)


def _residual_terms(factor: Factor, theta: Extended, block: Block) -> tuple[Extended, float]:
    """AᵀWr and rᵀWr."""
    design = block.design if factor.kept.all() else block.design[:, factor.kept]
    columns = _centered(design, block.y, factor.intercept, factor.center)
    residuals = columns @ (np.append(-theta.high, 1) / factor.scale)
    weighted = block.weights * residuals
    return Extended.of(weighted @ columns / factor.scale), weighted @ residuals


def _exact_residual_terms(factor: Factor, theta: Extended, block: Block) -> tuple[Extended, float]:
    columns = factor.exact_columns(block)
    residuals = columns @ Extended(np.append(-theta.high, 1), np.append(-theta.low, 0))
    weighted = residuals * block.weights
    return columns.transposed() @ weighted, float(weighted.high @ residuals.high)


def _in_data_units(factor: Factor, theta: Extended, rss: float) -> Solution:
    first, unit = int(factor.intercept), factor.scale[-1]
    theta = theta * (unit / factor.scale[:-1])
    coefficients = np.zeros(len(factor.kept))
    coefficients[factor.kept] = theta.high[first:]
    level = intercept = 0.0
    if factor.intercept:
        level = factor.center[-1] + theta.high[0]
        # The intercept may be a tiny difference of large terms, so they are added as exact fractions.
        origin = [1.0, *-factor.center[1:-1]]
        terms = zip(origin, theta.high, theta.low, strict=True)
        exact = sum(Fraction(at) * (Fraction(high) + Fraction(low)) for at, high, low in terms)
        intercept = float(exact + Fraction(factor.center[-1]))
    explained = factor.triangle[first:-1, -1]
    rss, tss = float(rss * unit**2), float((rss + explained @ explained) * unit**2)
    return Solution(coefficients, intercept, float(level), rss, tss, factor.basis, factor.condition)


def _inverse(upper: Matrix) -> Matrix:
    """Solved column by column, so that R times it is close to I. LAPACK's own inverse promises only the reverse."""
    return np.asarray(linalg.solve_triangular(upper, np.eye(len(upper)), check_finite=False))


def _condition(upper: Matrix) -> float:
    if not len(upper):
        return 1.0
    singular = np.linalg.svd(upper / np.linalg.norm(upper, axis=0), compute_uv=False)
    return float(singular[0] / singular[-1]) if singular[-1] else math.inf
