"""Ridge regression at every penalty from one decomposition, Z = U diag(√λ) Vᵀ.

With weights w, Z is the scaled design with each row multiplied by √w, and likewise y. A kernel
model knows only the Gram matrix ZZᵀ, which has the same U and λ.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from tenfold.arrays import EPSILON, Array, Matrix, Vector, row_blocks

# A Gram matrix squares the condition number: below this share of the largest eigenvalue, an
# eigenvalue has fewer than ten correct digits.
_TRUSTED = 1e-6


@dataclass(frozen=True)
class Spectrum:
    """The non-zero eigenvalues λ of ZZᵀ, and their orthonormal eigenvectors U (rows × rank).

    `rounding` bounds the error of a leverage computed from U. V is `axes` if it came for free.
    For a wide design it would cost more than all the rest, so it is implied by `design`.
    """

    values: Vector
    vectors: Matrix
    rounding: float
    axes: Matrix | None = None
    design: Matrix | None = None

    def rotate(self, coordinates: Matrix) -> Matrix:
        """V @ coordinates: from principal axes to the design's columns."""
        if self.axes is not None:
            return self.axes @ coordinates
        assert self.design is not None
        return ((coordinates.T / np.sqrt(self.values)) @ self.vectors.T @ self.design).T

    def coefficients(self, y: Vector, alphas: Vector) -> Matrix:
        """β(α) = V diag(√λ / (λ + α)) Uᵀy, as columns × alphas. At α = 0 it is the minimum-norm fit."""
        moments = np.sqrt(self.values) * (y @ self.vectors)
        return self.rotate(moments[:, None] / (self.values[:, None] + alphas))

    def degrees_of_freedom(self, alphas: Vector) -> Vector:
        """The trace of the hat matrix, Σ λ / (λ + α), without the intercept."""
        return np.asarray((self.values[:, None] / (self.values[:, None] + alphas)).sum(axis=0))

    def residual_sums(self, y: Vector, alphas: Vector) -> Vector:
        """RSS at each alpha: what lies outside U's span, and the share α / (λ + α) of the rest."""
        projection = y @ self.vectors
        outside = y - self.vectors @ projection
        left = projection[:, None] * alphas / (self.values[:, None] + alphas)
        return np.asarray(outside @ outside + np.square(left).sum(axis=0))


def decompose(design: Matrix) -> Spectrum:
    """The spectrum of a design, which may be overwritten.

    The smaller Gram matrix is several times faster than the SVD. It serves whenever its small
    eigenvalues belong to exact dependencies, as among a full set of indicators.
    """
    wide = design.shape[1] >= design.shape[0]
    tall = design.T if wide else design
    values, vectors = linalg.eigh(tall.T @ tall, overwrite_a=True, check_finite=False, driver="evd")
    largest = values.max(initial=0.0)
    kept = values > _TRUSTED * largest
    if np.square(tall @ vectors[:, ~kept]).sum(axis=0).max(initial=0.0) > 1e-23 * largest:
        return _by_svd(design)
    values, vectors = values[kept], np.ascontiguousarray(vectors[:, kept])
    rounding = 100 * EPSILON * (largest / values.min() if len(values) else 1)
    if wide:
        return Spectrum(values, vectors, rounding, design=design)
    return Spectrum(values, _left_vectors(design, values, vectors), rounding, axes=vectors)


def _left_vectors(design: Matrix, values: Vector, axes: Matrix) -> Matrix:
    """U = ZV diag(1/√λ), written over the design."""
    rank, to_unit = len(values), axes / np.sqrt(values)
    for rows in row_blocks(len(design), design.shape[1], cells=1 << 19):
        design[rows, :rank] = design[rows] @ to_unit
    return design[:, :rank]


def decompose_gram(gram: Matrix, noise: float, without: Vector | None = None) -> Spectrum:
    """The spectrum of a Gram matrix, which is overwritten. Eigenvalues up to `noise` count as 0.

    `without` is a unit vector that the matrix sends to 0, such as the intercept's. It is moved to a
    negative eigenvalue, so that rounding cannot mix it into the eigenvectors of small ones.
    """
    factor = _thin_factor(gram, noise)
    if factor is not None:
        if without is not None:
            factor -= np.outer(without, without @ factor)
        thin = _by_svd(factor)
        rank = np.count_nonzero(thin.values > noise)
        return Spectrum(thin.values[:rank], thin.vectors[:, :rank], thin.rounding)
    if without is not None:
        shift = np.linalg.norm(gram) + noise
        for rows in row_blocks(*gram.shape):
            gram[rows] -= np.outer(shift * without[rows], without)
    values, vectors = np.linalg.eigh(gram.T)  # unlike SciPy's, it lets other threads run
    first = np.searchsorted(values, noise, side="right")
    return Spectrum(values[first:], vectors[:, first:], 1000 * EPSILON)


def _thin_factor(gram: Matrix, noise: float) -> Matrix | None:
    """F with FFᵀ equal to a large Gram matrix but for rounding, if F can have few columns.

    A smooth kernel on a few columns has one, and it spares nearly all of the eigensolver's work. Every
    fourth row is tried first, which costs next to nothing when there is none.
    """
    if len(gram) < 400:
        return None
    for part in (gram[::4, ::4], gram):
        lower, pivots, rank, _ = linalg.lapack.dpstrf(part, tol=noise / len(gram), lower=True)
        if not 0 < rank < min(0.9 * len(part), len(gram) / 3):
            return None
    factor: Matrix = np.tril(lower[:, :rank])[np.argsort(pivots)]
    # The matrix's own rounding leaves about `noise` over. Far more means that a pivot was only rounding.
    left_over = np.diagonal(gram) - np.square(factor).sum(axis=1)
    return factor if np.abs(left_over).sum() <= 10 * noise else None


def decompose_features(features: Matrix, noise: float) -> Spectrum:
    """The spectrum of a tall factor of a Gram matrix, which is overwritten.

    Small eigenvalues have only the digits that the Gram matrix gave them, so the SVD would gain nothing.
    """
    square = decompose_gram(features.T @ features, noise)
    vectors = _left_vectors(features, square.values, square.vectors)
    # U is less than orthonormal where λ is small, so no row may be taken to lie in its span.
    return Spectrum(square.values, vectors, -np.inf, axes=square.vectors)


def _by_svd(design: Matrix) -> Spectrum:
    try:
        left, singular, right = linalg.svd(design, full_matrices=False, check_finite=False)
    except linalg.LinAlgError:  # divide and conquer fails to converge on a few matrices
        left, singular, right = linalg.svd(design, full_matrices=False, lapack_driver="gesvd")
    rank = np.count_nonzero(singular > 10 * EPSILON * np.sqrt(max(design.shape)) * singular[0])
    return Spectrum(singular[:rank] ** 2, left[:, :rank], 1000 * EPSILON, axes=right[:rank].T)


def leave_one_out(
    spectrum: Spectrum, y: Array, alphas: Vector, intercept_leverage: Vector, projection: Array | None = None
) -> Iterator[tuple[slice, Array, Matrix]]:
    """For blocks of rows, the leave-one-out residuals and the values of 1 − h, each as alphas × rows.

    Leaving out row i divides its residual by 1 − hᵢᵢ, so no refit is needed. Both are written as a
    part outside U's span plus α times a part inside, which avoids subtracting near-equal numbers.
    For a row with nothing outside, α cancels, and the ratio stays exact down to α = 0.

    Several targets (y as targets × rows) share the leverages, and give the residuals a leading axis.
    If U and y hold only some of the rows, `projection` is Uᵀy over them all.
    """
    projection = y @ spectrum.vectors if projection is None else projection
    rank, inverse = len(spectrum.values), 1 / (alphas[:, None] + spectrum.values)
    weighted_projection = inverse * projection[..., None, :]
    for rows in row_blocks(y.shape[-1], rank + len(alphas), cells=max(1 << 17, 128 * rank)):
        vectors = spectrum.vectors[rows]
        squares = np.square(vectors)
        outside = 1 - intercept_leverage[rows] - squares.sum(axis=1)
        spanned = outside <= spectrum.rounding
        residuals, slack = weighted_projection @ vectors.T, inverse @ squares.T
        with np.errstate(invalid="ignore", divide="ignore"):  # a lone row cannot be left out
            exact = residuals[..., spanned] / slack[:, spanned]
            residuals *= alphas[:, None]
            residuals += (y[..., rows] - projection @ vectors.T)[..., None, :]
            slack *= alphas[:, None]
            slack += np.where(spanned, 0, outside)
            residuals /= slack
        residuals[..., spanned] = exact
        yield rows, residuals, slack


def centred_spectrum(gram: Matrix, weights: Vector, shares: Vector) -> tuple[Spectrum, Vector, float]:
    """The spectrum of a Gram matrix, which is centred and weighted in place; its mean row; and its rounding noise."""
    roots, mean = np.sqrt(weights), shares @ gram
    noise = rounding_noise(float(weights @ np.diagonal(gram)))
    for block in row_blocks(*gram.shape):
        gram[block] -= mean
        gram[block] -= (mean[block] - mean @ shares)[:, None]
        gram[block] *= np.outer(roots[block], roots)
    spectrum = decompose_gram(gram, noise, np.sqrt(shares) if shares.any() else None)
    axes = spectrum.vectors / np.sqrt(spectrum.values)
    axes *= roots[:, None]
    return replace(spectrum, axes=axes), mean, noise


def rounding_noise(trace: float) -> float:
    """The trace bounds the matrix's norm before centring, which is the size that rounding is relative to."""
    return 10 * EPSILON * (trace or 1.0)
