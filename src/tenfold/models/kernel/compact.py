"""The compact fit: least squares on learnt centres, under a Matérn kernel with a bandwidth for each column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from tenfold.arrays import Array, Indices, Matrix, Vector, spread_rows
from tenfold.data.blueprint import learn_blueprint
from tenfold.data.sample import Sample
from tenfold.data.scaling import learn_scaling
from tenfold.estimator.tuning import (
    Curve,
    choose,
    curve_from_folds,
    curve_from_rows,
    fold_errors,
    tuning_metric,
)
from tenfold.kernels import Matern
from tenfold.models.kernel.centres import learn_centres
from tenfold.models.kernel.components import Rows
from tenfold.models.kernel.relevance import learn_stretch
from tenfold.models.kernel.squares import Squares, targets_of
from tenfold.numerics.spectrum import leave_one_out
from tenfold.predictors.kernel.predictor import KernelPredictor, Space
from tenfold.predictors.tuning import Tuning
from tenfold.resampling.folds import Split
from tenfold.resampling.losses import ROW_LOSSES
from tenfold.runtime.parallel import checkpoint, task_rng

# Values are squashed to within this many interquartile ranges of the median.
_REACH = 3.0
# Quartiles are settled long before this many rows, and alpha and the softmax before this many held-out values.
_MOST_ROWS, _MOST_VALUES = 5000, 60_000


def count_centres(n_rows: int, n_columns: int, by_folds: bool) -> int:
    """A fit takes time in rows × centres × (centres + columns), and folds about double it."""
    most = np.clip(30_000_000 / n_rows, 200, 600) * (0.7 if by_folds else 1)
    return int(min(most, max(n_rows * 0.6, min(n_rows, 300)), max(1_000_000 / n_columns, 100)))


def embed(sample: Sample, count: int, max_levels: int | None, seed: int) -> Rows:
    """The rows in a space where every bandwidth is 1, with `count` centres."""
    blueprint = learn_blueprint(sample.table, sample.weights, max_levels=max_levels)
    design, some = blueprint.apply(sample.table), spread_rows(len(sample), _MOST_ROWS)
    usual = learn_scaling(design, sample.weights, ~blueprint.indicator)
    weights = sample.weights[some] if sample.weighted else None
    lower, median, upper = np.quantile(
        design[some], [0.25, 0.5, 0.75], axis=0, weights=weights, method="inverted_cdf"
    )
    # Where most rows tie, as at zero or at the value that fills gaps, the quartiles say nothing of the others.
    robust = ~blueprint.indicator & ~usual.constant & (upper - lower > 1e-6 * usual.scale)
    scaling = replace(
        usual,
        center=np.where(robust, median, usual.center),
        scale=np.where(robust, upper - lower, usual.scale),
    )
    space = Space(sample.table.schema, blueprint, scaling, _REACH, np.ones(len(blueprint)))
    points, rng = space.points(sample.table), task_rng(seed, 2)
    stretch = learn_stretch(points, blueprint.sources, targets_of(sample).T, sample.weights, rng)
    points *= stretch
    return Rows(
        sample, replace(space, stretch=stretch), points, None, True, learn_centres(points, count, rng)
    )


@dataclass(frozen=True)
class Compact:
    """A finished fit. `relevance` is each column's spread, in units of its bandwidth."""

    squares: Squares
    predictor: KernelPredictor
    tuning: Tuning | None
    alpha: float
    relevance: Vector


def fit(rows: Rows, alphas: Vector | None, folds: Sequence[Split] | None, rule: str) -> Compact:
    """`alphas` is None for the automatic grid, and `folds` for leave-one-out."""
    sample, squares = rows.sample, Squares.of(rows, Matern(1.0))
    alphas = sample.weights.sum() * np.logspace(1, -8, 19) if alphas is None else alphas
    parts = list(_by_row(squares, alphas) if folds is None else _by_fold(squares, alphas, folds))
    tuning = choose({"alpha": alphas}, _curve(squares, parts, folds is None), rule, sample)
    alpha, spectrum = tuning.value("alpha"), squares.components.spectrum
    theta = (squares.targets @ spectrum.vectors * np.sqrt(spectrum.values) / (spectrum.values + alpha)).T
    if sample.classes is None:
        predictor = squares.components.predictor(theta, "identity", squares.levels)
    else:
        held = sample.take(np.concatenate([part for part, _ in parts]))
        values = np.vstack([values[tuning.chosen] for _, values in parts])
        scale, levels = _fit_softmax(values, held, squares.levels)
        theta, levels = _refine(squares, scale * theta, levels, alpha)
        contrast = np.array([[-1.0], [1.0]]) if len(levels) == 2 else np.eye(len(levels))
        predictor = squares.components.predictor(theta @ contrast, "logit", levels @ contrast)
    variances = np.bincount(rows.space.blueprint.sources, rows.points.var(axis=0), len(rows.space.schema))
    return Compact(squares, predictor, tuning if len(alphas) > 1 else None, alpha, np.sqrt(variances))


# Some rows, and their held-out predictions less the targets' levels, as alphas × rows × targets.
_HeldOut = tuple[Indices, Array]


def _by_row(squares: Squares, alphas: Vector) -> Iterator[_HeldOut]:
    spectrum, targets, rows = squares.components.spectrum, squares.targets, squares.rows
    some = spread_rows(len(rows.sample), _MOST_VALUES // max(len(targets), 6))
    part = replace(spectrum, vectors=spectrum.vectors[some])
    blocks = leave_one_out(part, targets[:, some], alphas, rows.shares[some], targets @ spectrum.vectors)
    for block, residuals, _ in blocks:
        values = (targets[:, None, some[block]] - residuals) / np.sqrt(rows.sample.weights[some[block]])
        yield some[block], np.moveaxis(values, 0, -1)


def _by_fold(squares: Squares, alphas: Vector, folds: Sequence[Split]) -> Iterator[_HeldOut]:
    """Ridge on the components, which all folds share."""
    spectrum, roots = squares.components.spectrum, np.sqrt(squares.rows.sample.weights)
    sizes = np.sqrt(spectrum.values)
    for train, test in folds:
        checkpoint()
        some = test[spread_rows(len(test), max(_MOST_VALUES // len(squares.targets) // len(folds), 1))]
        design, targets = spectrum.vectors[train] * sizes, squares.targets[:, train]
        total = roots[train] @ roots[train]
        mean, levels = roots[train] @ design / total, targets @ roots[train] / total
        values, axes = np.linalg.eigh(design.T @ design - total * np.outer(mean, mean))
        moments = (targets @ design - total * np.outer(levels, mean)) @ axes
        held = (spectrum.vectors[some] * sizes / roots[some, None] - mean) @ axes
        shrunk = moments.T / (np.maximum(values, squares.components.noise) + alphas[:, None])[..., None]
        yield some, held @ shrunk + levels


def _curve(squares: Squares, parts: list[_HeldOut], by_row: bool) -> Curve:
    sample = squares.rows.sample
    target = 0 if sample.classes is None else slice(None)
    scored = ((sample.take(part), (values + squares.levels)[..., target]) for part, values in parts)
    if by_row:
        loss = ROW_LOSSES[tuning_metric(sample)]
        return curve_from_rows(
            ((loss(part.y, fitted), part.weights) for part, fitted in scored), "leave-one-out"
        )
    errors, weights = zip(*(fold_errors(*each) for each in scored), strict=True)
    return curve_from_folds(np.array(errors), np.array(weights))


def _fit_softmax(values: Matrix, held: Sample, shares: Vector) -> tuple[float, Vector]:
    """The scale and intercepts of least log loss on held-out values. At scale 0 they give the classes' shares."""
    weights, start = held.weights / held.weights.sum(), np.log(shares)
    # One more row's worth of doubt keeps the scale finite when every held-out row is right.
    doubt = 1 / (len(held) + 1)
    wanted = weights[:, None] * ((1 - doubt) * np.eye(len(shares))[held.y] + doubt * shares)

    def loss(theta: Vector) -> tuple[float, Vector]:
        logs = special.log_softmax(theta[0] * values + start + theta[1:], axis=1)
        excess = weights[:, None] * np.exp(logs) - wanted
        # A weak prior holds the intercept of a class that has few held-out rows, or none.
        slopes = np.append(np.vdot(excess, values), excess.sum(axis=0) + doubt * theta[1:])
        return doubt * theta[1:] @ theta[1:] / 2 - np.vdot(wanted, logs), slopes

    bounds = [(0, None)] + [(None, None)] * len(shares)
    first = np.append(4.0, np.zeros(len(shares)))
    theta = optimize.minimize(loss, first, jac=True, bounds=bounds, options={"maxiter": 50}).x
    return float(theta[0]), start + theta[1:]


def _refine(squares: Squares, theta: Matrix, levels: Vector, alpha: float) -> tuple[Matrix, Vector]:
    """A few steps toward the least penalised log loss, since least squares lets some classes mask others.

    A step takes time in rows × classes, so large problems get fewer.
    """
    sample, spectrum = squares.rows.sample, squares.components.spectrum
    steps = int(min(25, 300 / len(levels)) * min(1, 12_000 / len(sample)))
    if steps < 3:
        return theta, levels
    # The log loss has at most a quarter of the curvature of least squares, so it takes that much of its penalty.
    # Least squares may need next to none, as when rows repeat, but separated classes would then run away.
    alpha = max(alpha / 4, 1e-3 * float(sample.weights.mean()))
    penalty, weights = np.append(np.full(len(theta), alpha), 0)[:, None], sample.weights[:, None]
    # The components are orthogonal, so these units even out the curvature, given a typical p(1 − p) of 0.05.
    units = 1 / np.sqrt(np.append(spectrum.values, weights.sum())[:, None] * 0.05 + penalty)
    design = np.ones((len(sample), len(units)), dtype=np.float32)
    np.multiply(spectrum.vectors, np.sqrt(spectrum.values), out=design[:, :-1], casting="same_kind")
    design[:, :-1] /= np.sqrt(weights).astype(np.float32)
    wanted = weights * targets_of(sample).T

    def loss(flat: Vector) -> tuple[float, Vector]:
        checkpoint()
        at = flat.reshape(len(units), -1) * units
        logs = special.log_softmax((design @ at.astype(np.float32)).astype(float), axis=1)
        slopes = design.T @ (weights * np.exp(logs) - wanted).astype(np.float32) + penalty * at
        return float(np.vdot(penalty * at, at) / 2 - np.vdot(wanted, logs)), (slopes * units).ravel()

    start = np.vstack([theta, levels])
    found = optimize.minimize(
        loss, (start / units).ravel(), jac=True, method="L-BFGS-B", options={"maxfun": steps}
    )
    end = found.x.reshape(start.shape) * units
    return end[:-1], end[-1]
