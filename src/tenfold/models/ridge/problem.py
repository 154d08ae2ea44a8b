"""Training rows decomposed for ridge regression, and all that follows from that at any alpha."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling
from tenfold.estimator.tuning import (
    Curve,
    curve_from_rows,
    tuning_metric,
)
from tenfold.models.linear.budget import note_unspent
from tenfold.numerics.spectrum import Spectrum, leave_one_out
from tenfold.predictors.linear.predictor import in_data_units
from tenfold.predictors.linear.ridge import RidgeSpread
from tenfold.resampling.losses import ROW_LOSSES

# A wide design's principal axes cost more than the rest of the fit, and are as large as the table.
_MOST_AXIS_CELLS = 1_000_000


@dataclass(frozen=True)
class RidgeProblem:
    """Training rows, centred, scaled, multiplied by the roots of their weights, and decomposed."""

    sample: Sample
    blueprint: Blueprint
    scaling: Scaling
    spectrum: Spectrum
    y: Vector
    mean: float
    intercept_leverage: Vector

    def path(self, alphas: Vector) -> tuple[Matrix, Vector]:
        """Coefficients (terms × alphas) and intercepts."""
        return in_data_units(self.scaling, self.spectrum.coefficients(self.y, alphas), self.mean)

    def automatic_grid(self) -> Vector:
        """From where every direction is shrunk to a hundredth, to where a typical one is untouched."""
        values = self.spectrum.values if len(self.spectrum.values) else np.ones(1)
        return np.geomspace(100 * values.max(), 1e-4 * np.median(values), 100)

    def alpha_within(self, budget: float) -> float:
        """The least alpha at which ‖β‖² = Σ λ(uᵀy)² / (λ + α)² is at most the budget."""
        values = self.spectrum.values
        pulls = np.sqrt(values) * (self.y @ self.spectrum.vectors) / np.sqrt(budget)

        def excess(alpha: float) -> float:
            return float(np.linalg.norm(pulls / (values + alpha))) - 1

        if excess(0.0) <= 0:
            note_unspent(budget)
            return 0.0
        return float(
            optimize.brentq(excess, 0, 2 * np.linalg.norm(pulls), xtol=1e-15 * values.min(), maxiter=500)
        )

    def leave_one_out_curve(self, alphas: Vector) -> Curve:
        loss, weights = ROW_LOSSES[tuning_metric(self.sample)], self.sample.weights

        def blocks() -> Iterator[tuple[Matrix, Vector]]:
            for rows, residuals, _ in leave_one_out(self.spectrum, self.y, alphas, self.intercept_leverage):
                if self.sample.weighted:
                    residuals /= np.sqrt(weights[rows])
                yield loss(residuals, np.zeros(1)), weights[rows]

        return curve_from_rows(blocks(), "exact leave-one-out")

    def complexity(self, alphas: Vector) -> dict[str, Array]:
        """Effective degrees of freedom, without the intercept, and GCV = (RSS / n) / (1 − mean leverage)²."""
        df = self.spectrum.degrees_of_freedom(alphas)
        slack = 1 - (df + self.intercept_leverage.sum()) / len(self.sample)
        mse = self.spectrum.residual_sums(self.y, alphas) / self.sample.weights.sum()
        defined = slack > self.spectrum.rounding
        return {"df": df, "gcv": np.divide(mse, slack**2, out=np.full(len(df), np.nan), where=defined)}

    def left_out_sums(self, alpha: float) -> tuple[float, float]:
        """Σ w r² and Σ w r² (1 − h), over the leave-one-out residuals r."""
        alphas, press, noise = np.array([alpha]), 0.0, 0.0
        for _, residuals, slack in leave_one_out(self.spectrum, self.y, alphas, self.intercept_leverage):
            press += float(np.square(residuals).sum())
            noise += float((np.square(residuals) * slack).sum())
        return press, noise

    def statistics(self, alpha: float) -> dict[str, float]:
        alphas = np.array([alpha])
        rss, tss = float(self.spectrum.residual_sums(self.y, alphas)[0]), float(self.y @ self.y)
        press, noise = self.left_out_sums(alpha)
        return {
            "alpha": alpha,
            **{name: float(values[0]) for name, values in self.complexity(alphas).items()},
            "loo_mse": press / float(self.sample.weights.sum()),
            "rss": rss,
            "r2": 1 - rss / tss if tss else np.nan,
            # A leave-one-out residual has variance σ² / (1 − h), with or without a penalty.
            "sigma": float(np.sqrt(noise / len(self.sample))),
        }

    def spread(self, alpha: float, sigma: float) -> RidgeSpread | None:
        values = self.spectrum.values
        too_wide = self.spectrum.axes is None and len(values) * len(self.blueprint) > _MOST_AXIS_CELLS
        if too_wide or not sigma > 0:
            return None
        return RidgeSpread(
            self.scaling,
            self.spectrum.rotate(np.eye(len(values))),
            sigma**2 / (values + alpha),
            sigma**2 / alpha if alpha else 0.0,
            sigma**2 * float(self.intercept_leverage.sum() / self.sample.weights.sum()),
        )
