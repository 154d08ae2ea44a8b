"""Training rows decomposed for ridge regression, and all that follows from that at any alpha."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import optimize

from tenfold.arrays import Array, Mask, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling, learn_scaling, mean_of
from tenfold.estimator.passes import MeasuredFold, design_of
from tenfold.estimator.tuning import Curve, curve_from_folds, curve_from_sums, row_sums, tuning_metric
from tenfold.models.linear.budget import note_unspent
from tenfold.models.ridge.reduced import ReducedRows
from tenfold.numerics.spectrum import Spectrum, decompose, leave_one_out
from tenfold.predictors.linear.predictor import in_data_units
from tenfold.predictors.linear.ridge import RidgeSpread
from tenfold.resampling.losses import ROW_LOSSES
from tenfold.solvers.rows import Block, Rows, add_each

# A wide design's principal axes cost more than the rest of the fit, and are as large as the table.
_MOST_AXIS_CELLS = 1_000_000
# In standard deviations. A centre further out than this is rounded enough to pass for a direction.
_DISTANT_CENTRE = 100

# Sums over some rows, from √w r and 1 − h (alphas × rows) and w, where r is a leave-one-out residual.
LeftOutTerm = Callable[[Matrix, Matrix, Vector], tuple[Any, ...]]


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
        largest = 2 * np.linalg.norm(pulls)
        return float(optimize.brentq(excess, 0, largest, xtol=1e-15 * values.min(), maxiter=500))

    def leave_one_out_curve(self, alphas: Vector) -> Curve:
        term = partial(_left_out_losses, tuning_metric(self.sample))
        return curve_from_sums(self.left_out_total(alphas, term), "exact leave-one-out")

    def left_out_total(self, alphas: Vector, term: LeftOutTerm) -> Any:
        """A term of the rows' leave-one-out residuals, added up over them all."""
        blocks = leave_one_out(self.spectrum, self.y, alphas, self.intercept_leverage)
        return _add_blocks(term, blocks, self.sample.weights)

    def complexity(self, alphas: Vector) -> dict[str, Array]:
        """Effective degrees of freedom, without the intercept, and GCV = (RSS / n) / (1 − mean leverage)²."""
        df = self.spectrum.degrees_of_freedom(alphas)
        slack = 1 - (df + self.intercept_leverage.sum()) / len(self.sample)
        mse = self.spectrum.residual_sums(self.y, alphas) / self.sample.weights.sum()
        defined = slack > self.spectrum.rounding
        return {"df": df, "gcv": np.divide(mse, slack**2, out=np.full(len(df), np.nan), where=defined)}

    def statistics(self, alpha: float) -> dict[str, float]:
        alphas = np.array([alpha])
        rss, tss = float(self.spectrum.residual_sums(self.y, alphas)[0]), float(self.y @ self.y)
        press, noise = self.left_out_total(alphas, _left_out_squares)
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


@dataclass(frozen=True)
class ReducedRidgeProblem(RidgeProblem):
    """The spectrum and y are those of `ReducedRows`. Only leaving rows out needs the real `rows` again."""

    rows: Rows
    drift: Vector

    def left_out_total(self, alphas: Vector, term: LeftOutTerm) -> Any:
        spectrum, scaling, drift, mean = self.spectrum, self.scaling, self.drift, self.mean
        to_unit, projection = spectrum.rotate(np.diag(spectrum.values**-0.5)), self.y @ spectrum.vectors
        share = self.intercept_leverage[0] / self.sample.weights.sum()

        def measure(block: Block) -> Any:
            roots = np.sqrt(block.weights)
            scaled = (scaling.apply(block.design) - drift[:-1]) * roots[:, None]
            own, y = replace(spectrum, vectors=scaled @ to_unit), (block.y - mean - drift[-1]) * roots
            blocks = leave_one_out(own, y, alphas, share * block.weights, projection)
            return _add_blocks(term, blocks, block.weights)

        return self.rows.total(measure, add_each)


def pose_ridge(sample: Sample, blueprint: Blueprint, scaled: Mask, center: bool) -> RidgeProblem:
    """A design in memory is decomposed whole, which is faster than reducing it and allows a wide one."""
    rows, weights = sample.as_rows(design_of(blueprint)), sample.weights
    leverage = weights / weights.sum() * center
    if not sample.in_memory:
        reduced = ReducedRows.of_rows(rows, scaled, center)
        parts = reduced.scaling, reduced.spectrum, reduced.y, reduced.level
        return ReducedRidgeProblem(sample, blueprint, *parts, leverage, rows, reduced.drift)
    scaling = learn_scaling(rows.design, weights, scaled, center=center)
    mean = mean_of(sample.y, weights) if center else 0.0
    design, y = scaling.apply(rows.design), sample.y - mean
    if np.abs(scaling.center * scaling.factor).max(initial=0) > _DISTANT_CENTRE:
        design -= leverage @ design
    y -= leverage @ y
    if sample.weighted:
        design *= np.sqrt(weights)[:, None]
        y *= np.sqrt(weights)
    return RidgeProblem(sample, blueprint, scaling, decompose(design), y, mean, leverage)


def curve_from_moments(folds: list[MeasuredFold], trains: list[ReducedRows], alphas: Vector) -> Curve:
    """The cross-validated error at any alphas, with no pass over the rows."""
    errors = []
    for fold, train in zip(folds, trains, strict=True):
        slopes = train.spectrum.coefficients(train.y, alphas)
        coefficients, intercepts = in_data_units(train.scaling, slopes, train.level)
        errors.append(fold.test.mean_squared_errors(np.arange(len(slopes)), coefficients, intercepts))
    return curve_from_folds(np.array(errors), np.array([fold.test.weight for fold in folds]))


def _add_blocks(term: LeftOutTerm, blocks: Iterable[tuple[slice, Array, Matrix]], weights: Vector) -> Any:
    return reduce(add_each, (term(residuals, slack, weights[rows]) for rows, residuals, slack in blocks))


def _left_out_losses(metric: str, residuals: Matrix, slack: Matrix, weights: Vector) -> tuple[Array, ...]:
    if (weights != 1).any():
        residuals /= np.sqrt(weights)
    return row_sums(ROW_LOSSES[metric](residuals, np.zeros(1)), weights)


def _left_out_squares(residuals: Matrix, slack: Matrix, weights: Vector) -> tuple[float, float]:
    """Σ w r² and Σ w r² (1 − h)."""
    return float(np.square(residuals).sum()), float((np.square(residuals) * slack).sum())
