"""Kernel principal components, exact or by Nyström's approximation.

By the representer theorem, the best function under any loss lies in the span of the training rows'
features. The components are an orthonormal basis of that span, so ‖f‖ is the length of f's
coefficients on them, and every kernel model is a ridge model of the components.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from tenfold.arrays import Indices, Matrix, Vector, row_blocks
from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.kernels import Kernel
from tenfold.kernels._given import GramRows, check_gram, is_given
from tenfold.numerics.spectrum import Spectrum, centred_spectrum, decompose_features, rounding_noise
from tenfold.predictors.kernel.predictor import Basis, KernelPredictor, Space
from tenfold.runtime import machine


@dataclass(frozen=True)
class Rows:
    """Training rows as points. An approximate fit is spanned by the rows `landmarks`, or by learnt `centres`."""

    sample: Sample
    space: Space
    points: Matrix
    landmarks: Indices | None
    intercept: bool
    centres: Matrix | None = None

    @property
    def shares(self) -> Vector:
        """Each row's weight in the mean, which is also its leverage through the intercept. 0 without one."""
        return np.asarray(self.sample.weights / self.sample.weights.sum() * self.intercept)

    def basis(self, kernel: Kernel) -> Basis:
        if self.centres is not None:
            return Basis(self.space, kernel, self.centres, np.zeros(0, dtype=np.int64))
        centres = self.sample.rows[:, None].astype(float) if isinstance(kernel, GramRows) else self.points
        basis = Basis(self.space, kernel, centres, self.sample.rows.astype(np.int64))
        return basis if self.landmarks is None else basis.take(self.landmarks)

    def trace(self, kernel: Kernel) -> float:
        """Σ w k(x, x), the sum of the eigenvalues, and so the scale on which alpha acts."""
        if isinstance(kernel, GramRows):
            diagonal = self.points[np.arange(len(self.points)), self.sample.rows]
        else:
            with np.errstate(over="ignore"):
                diagonal = kernel.diagonal_of(self.points, self.space.columns)
        total = float(self.sample.weights @ diagonal)
        return total if 0 < total < np.inf else 1.0


@dataclass(frozen=True)
class Components:
    """A point's components are (k(x, centres) − `mean`) @ `spectrum.axes`.

    `origin` holds the mean feature vector as coefficients on the centres. `noise` is the size below
    which an eigenvalue is only rounding. `room`, if there is one, is a matrix whose first columns are
    `spectrum.vectors`, with at least one to spare.
    """

    basis: Basis
    spectrum: Spectrum
    mean: Vector
    origin: Vector
    noise: float
    room: Matrix | None = None

    def into_scores(self, weights: Vector, intercept: bool) -> Matrix:
        """The training rows' components, then a column of ones if there is an intercept.

        They may be written over `spectrum.vectors`, so only `predictor` can be used afterwards.
        """
        rank, roots = len(self.spectrum.values), np.sqrt(self.spectrum.values)
        width = rank + intercept
        design = np.empty((len(weights), width)) if self.room is None else self.room[:, :width]
        for rows in row_blocks(*design.shape):
            design[rows, :rank] = self.spectrum.vectors[rows] * roots / np.sqrt(weights[rows, None])
        design[:, rank:] = 1
        return design

    def predictor(
        self, theta: Matrix, link: Literal["identity", "logit"], level: float | Vector = 0
    ) -> KernelPredictor:
        """The function whose coefficients on the columns of `into_scores` are θ, plus `level`."""
        rank = len(self.spectrum.values)
        coefficients = self.spectrum.rotate(theta[:rank])
        intercept = level + theta[rank:].sum(axis=0) - self.mean @ coefficients
        return KernelPredictor(self.basis, coefficients, intercept, link)


def find_components(rows: Rows, kernel: Kernel) -> Components:
    basis = rows.basis(kernel)
    if rows.centres is not None:
        return _nystrom_components(rows, basis, basis.matrix(rows.centres))
    gram = basis.matrix(rows.points if rows.landmarks is None else rows.points[rows.landmarks])
    if is_given(kernel):
        _require_kernel(gram)
    if rows.landmarks is None:
        spectrum, mean, noise = centred_spectrum(gram, rows.sample.weights, rows.shares)
        return Components(basis, spectrum, mean, rows.shares, noise)
    return _nystrom_components(rows, basis, gram)


def _nystrom_components(rows: Rows, basis: Basis, gram: Matrix) -> Components:
    """From the features k(x, landmarks) L⁻ᵀ, where LLᵀ is the landmarks' own Gram matrix.

    Pivoting leaves out each landmark that the others span, such as a repeated row.
    """
    factor, pivots, rank, _ = lapack.dpstrf(gram, tol=1e-12 * gram.diagonal().max(), lower=True)
    whiten = np.triu(lapack.dtrtri(factor[:rank, :rank], lower=True)[0].T) if rank else np.zeros((1, 1))
    basis = basis.take(pivots[: len(whiten)] - 1)
    weights, shares = rows.sample.weights, rows.shares
    room = np.empty((len(weights), len(whiten) + 1))
    features, mean, trace = room[:, :-1], np.zeros(len(whiten)), 0.0
    for block, values in basis.blocks(rows.points):
        mean += shares[block] @ values
        np.matmul(values, whiten, out=features[block])
        trace += weights[block] @ np.einsum("ij,ij->i", features[block], features[block])
    centre = shares @ features
    features -= centre
    if rows.sample.weighted:
        features *= np.sqrt(weights)[:, None]
    noise = rounding_noise(trace)
    spectrum = decompose_features(features, noise)
    assert spectrum.axes is not None
    spectrum = replace(spectrum, axes=whiten @ spectrum.axes)
    return Components(basis, spectrum, mean, whiten @ centre, noise, room)


def _require_kernel(gram: Matrix) -> None:
    check = check_gram(gram)
    if not check.symmetric:
        raise InputError(
            "The kernel is not symmetric on these rows: k(x, z) differs from k(z, x). Use the mean of the two."
        )
    if not check.positive_semidefinite:
        raise InputError(
            "The kernel is not positive semi-definite on these rows: its Gram matrix has the eigenvalue "
            f"{check.smallest_eigenvalue:.3g}, so the fit has no minimum. A kernel measures likeness, not "
            "distance; see tenfold.kernels.check_kernel."
        )


def require_memory(n_rows: int, n_components: int | None, copies: int) -> None:
    """Refuse a fit whose matrices cannot be held. `copies` counts those with a row for each training row."""
    width = n_components or n_rows
    # LAPACK's eigensolver works in four square matrices, and the best bandwidth's are kept meanwhile.
    needed, available = 8 * width * (copies * n_rows + 6 * width), machine.memory()
    if needed > available:
        what = "An exact kernel fit" if n_components is None else f"A fit with {width:,} components"
        raise InputError(
            f"{what} of {n_rows:,} rows needs about {needed / 1e9:,.1f} GB of memory, and this machine has "
            f'{available / 1e9:,.1f} GB. Set n_components to "auto", or to a smaller number.'
        )
