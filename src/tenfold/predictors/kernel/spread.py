"""The uncertainty of kernel ridge, read as a Gaussian process.

The fit is the posterior mean if f has covariance (σ²/α) k, the intercept has a flat prior, and a row
of weight w has noise of variance σ²/w.
"""

from functools import cached_property

import numpy as np

from tenfold.arrays import Matrix, Vector
from tenfold.numerics.spectrum import Spectrum, centred_spectrum
from tenfold.predictors.kernel.predictor import Basis
from tenfold.store.records import record, require


@record("kernel_spread")
class Spread:
    """Var f(x) / σ² = 1/Σw + (‖φ(x) − φ̄‖² − Σ tⱼ² λⱼ / (λⱼ + α)) / α, where t are the components of x.

    `mean` and `origin` are those of the `Components`, and `at_mean` is 1/Σw. `explained` is the axes
    times √(λ / (λ + α)). An exact fit keeps its `weights` in place of that square matrix, and works
    it out again when first asked for an interval.
    """

    basis: Basis
    alpha: float
    at_mean: float
    mean: Vector
    origin: Vector
    weights: Vector | None
    explained: Matrix | None

    def check(self) -> None:
        kept = self.weights if self.explained is None else self.explained
        sizes = {len(self.basis), len(self.mean), len(self.origin), -1 if kept is None else len(kept)}
        require(len(sizes) == 1 and self.alpha > 0, "a spread for each centre")

    @cached_property
    def _axes(self) -> Matrix:
        if self.explained is not None:
            return self.explained
        assert self.weights is not None
        gram = self.basis.matrix(self.basis.centres)
        return explained_axes(centred_spectrum(gram, self.weights, self.origin)[0], self.alpha)

    def variance_of_mean(self, points: Matrix, diagonal: Vector) -> Vector:
        """In units of σ². `diagonal` is k(x, x)."""
        unexplained = diagonal + self.mean @ self.origin
        for rows, block in self.basis.blocks(points):
            explained = np.square((block - self.mean) @ self._axes).sum(axis=1)
            unexplained[rows] -= 2 * block @ self.origin + explained
        return np.asarray(self.at_mean + np.maximum(unexplained, 0) / self.alpha)


def explained_axes(spectrum: Spectrum, alpha: float) -> Matrix:
    assert spectrum.axes is not None
    return np.asarray(spectrum.axes * np.sqrt(spectrum.values / (spectrum.values + alpha)))
