"""The one tuning routine.

A family supplies a grid, ordered from the simplest model to the most flexible, and either a path of
fits along it (`cross_validate_path`) or a shortcut that gives the same `Curve`. This module owns the
folds, the scores, the rules and the extension of a grid.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.findings import collecting, notify, relay
from tenfold.interface.settings import check_choice
from tenfold.numerics.probabilities import over_all_classes
from tenfold.predictors.tuning import Tuning
from tenfold.resampling.folds import Split
from tenfold.resampling.losses import ROW_LOSSES
from tenfold.resampling.scores import HeldOut
from tenfold.runtime.parallel import run_tasks

RULES = ("min", "1se")

# Fits the training rows at every setting, and predicts the held-out table with each. The result
# has the shape (settings, rows) or, for a classifier's probabilities, (settings, rows, classes).
Path = Callable[[Sample, Table], Array]


@dataclass(frozen=True)
class Curve:
    """The estimated error at each setting of a grid. `extras` become further columns of `tuning_`."""

    error: Vector
    std_error: Vector
    method: str
    extras: dict[str, Array] = field(default_factory=dict)


def tuning_metric(sample: Sample) -> str:
    """The loss to tune by: a key of `ROW_LOSSES`, or "auc", whose loss is 1 − AUC + log loss / 20."""
    return sample.metric or ("mse" if sample.classes is None else "log_loss")


def can_leave_rows_out(cv: object, sample: Sample) -> bool:
    """Whether `cv` may mean leave-one-out or out-of-bag.

    Those scores flatter a model when rows share groups or follow in time, and have no folds in
    which to count the AUC's pairs.
    """
    independent = sample.groups is None and sample.times is None
    return isinstance(cv, str) and cv == "auto" and independent and sample.metric != "auc"


def cross_validate_path(
    path: Path, size: int, sample: Sample, folds: Sequence[Split], n_jobs: int | None
) -> Curve:
    """The curve of a path of `size` settings, fitted afresh on each fold's training rows."""
    errors, weights = zip(*run_tasks(partial(_score_fold, path, size, sample), folds, n_jobs), strict=True)
    return curve_from_folds(np.array(errors), np.array(weights))


def fold_curves(
    path: Callable[[Array, Sample, Table], Array], sample: Sample, folds: Sequence[Split], n_jobs: int | None
) -> Callable[[Array], Curve]:
    """From a grid to its curve on these folds. `path` takes the grid, and then the arguments of a `Path`."""
    return lambda grid: cross_validate_path(partial(path, grid), len(grid), sample, folds, n_jobs)


def _score_fold(path: Path, size: int, sample: Sample, split: Split) -> tuple[Vector, float]:
    train, test = sample.take(split[0]), sample.take(split[1])
    compact = train.compact()
    with collecting() as findings:
        if compact.n_classes == 1:
            predictions = np.ones((size, len(test), 1))
        else:
            predictions = path(compact, test.table.recode(compact.table.schema))
    # The final fit says what it fills and pools; only a failure in a fold would otherwise go unheard.
    relay(finding for finding in findings if finding.kind == "convergence")
    if sample.classes is not None:
        predictions = over_all_classes(predictions, train.class_weights > 0, len(train))
    return fold_errors(test, predictions)


def fold_errors(test: Sample, predictions: Array) -> tuple[Vector, float]:
    """One fold's mean loss at each setting, and the weight that the fold has in the curve."""
    metric, total = tuning_metric(test), float(test.weights.sum())
    if metric != "auc":
        return ROW_LOSSES[metric](test.y, predictions) @ test.weights / total, total
    together = np.zeros(len(test), dtype=np.int64)
    held_out = HeldOut(test.y, test.weights, folds=together, units=together)
    areas = np.array([held_out.score("auc", each) for each in predictions])
    # The AUC cannot see shrinkage, and alone would accept probabilities that all equal the classes' shares.
    log_loss = ROW_LOSSES["log_loss"](test.y, predictions) @ test.weights / total
    return 1 - np.nan_to_num(areas, nan=0.5) + log_loss / 20, total


def curve_from_folds(errors: Matrix, weights: Vector) -> Curve:
    """The weighted mean of the folds' errors (folds × settings), and its standard error, as in glmnet."""
    shares = weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))
    mean = shares @ errors
    variance = shares @ np.square(errors - mean) / max(len(errors) - 1, 1)
    return Curve(mean, np.sqrt(variance), f"{len(errors)}-fold cross-validation")


def curve_from_rows(blocks: Iterable[tuple[Matrix, Vector]], method: str) -> Curve:
    """The same from single rows, given in blocks of (losses as settings × rows, the rows' weights)."""
    sums = [row_sums(losses, weights) for losses, weights in blocks]
    return curve_from_sums([np.sum(part, axis=0) for part in zip(*sums, strict=True)], method)


def row_sums(losses: Matrix, weights: Vector) -> tuple[Array, ...]:
    """All that a curve needs of a block. Blocks add up."""
    return losses @ weights, np.square(losses) @ weights, np.asarray(weights.sum()), np.asarray(len(weights))


def curve_from_sums(sums: Sequence[Array], method: str) -> Curve:
    first, second, total, count = sums
    mean = first / total
    return Curve(mean, np.sqrt(np.maximum(second / total - mean**2, 0) / max(int(count) - 1, 1)), method)


def join_curves(curves: Sequence[Curve]) -> Curve:
    """The curve of several grids, end to end."""
    return Curve(
        np.concatenate([curve.error for curve in curves]),
        np.concatenate([curve.std_error for curve in curves]),
        curves[0].method,
        {name: np.concatenate([curve.extras[name] for curve in curves]) for name in curves[0].extras},
    )


def choose(settings: dict[str, Array], curve: Curve, rule: str, sample: Sample) -> Tuning:
    """Apply a rule to a curve. `settings` has one column for each setting, and the path's comes last.

    "min" takes the least error, and the simplest model among ties. "1se" takes the simplest model on
    the best one's path whose error is within one standard error of it.
    """
    best = _least(curve.error)
    close = curve.error <= curve.error[best] + np.nan_to_num(curve.std_error[best])
    for values in list(settings.values())[:-1]:
        close &= values == values[best]
    close[best] = True
    one_se = int(np.argmax(close))
    chosen = best if check_choice("rule", rule, RULES) == "min" else one_se
    metric = tuning_metric(sample)
    positions = best, one_se, chosen
    return Tuning(settings, curve.error, curve.std_error, curve.extras, curve.method, metric, *positions)


def _least(error: Vector) -> int:
    """The first position of the least error. Differences of rounding must not decide it."""
    error = np.where(np.isnan(error), np.inf, error)
    return int(np.argmax(error <= error.min() + 1e-12 * abs(error.min())))


def extend_search(
    evaluate: Callable[[Vector], Curve],
    grid: Vector,
    *,
    decades: float = 2.0,
    rounds: int = 3,
    flat: float = 1e-7,
) -> tuple[Vector, Curve]:
    """Evaluate a geometric grid, and continue it by `decades` while its best point is at an edge.

    It stops after `rounds`, or when the last step gained no more than the share `flat` of the error:
    the edge then stands for the limit, such as no penalty or no features. An extension's values keep
    the grid's order.
    """
    curve = evaluate(grid)
    ratio = grid[1] / grid[0]
    steps = np.arange(1, 1 + max(1, round(decades / abs(np.log10(ratio)))))
    for _ in range(rounds):
        best = _least(curve.error)
        if 0 < best < len(grid) - 1:
            break
        neighbour = 1 if best == 0 else best - 1
        if curve.error[neighbour] - curve.error[best] <= flat * abs(curve.error[best]):
            break
        more = grid[0] / ratio ** steps[::-1] if best == 0 else grid[-1] * ratio**steps
        parts = [(grid, curve), (more, evaluate(more))][:: -1 if best == 0 else 1]
        grid, curve = np.concatenate([part[0] for part in parts]), join_curves([part[1] for part in parts])
    return grid, curve


def tune(
    name: str, grid: Vector, evaluate: Callable[[Vector], Curve], rule: str, sample: Sample, *, extend: bool
) -> Tuning:
    """Search one setting. An automatic grid is searched with `extend`."""
    grid, curve = extend_search(evaluate, grid) if extend else (grid, evaluate(grid))
    return choose({name: grid}, curve, rule, sample)


def is_too_sure(deviance: float, sample: Sample, rank: int) -> bool:
    """Whether the rows' log losses sum to less than 1, so that the fit expects under one mistake in them all.

    No validation on so many rows can support that. From half as many terms as rows, a fit is surer of its
    own rows than of new ones, so the bound falls, to a tenth.
    """
    mean_loss = deviance / (2 * sample.class_weights.sum())
    return bool(len(sample) * mean_loss < np.clip(2 * (1 - rank / len(sample)), 0.1, 1))


def tune_above_certainty(
    tuning: Tuning, deviances: Callable[[Vector], Iterable[float]], rank: int, rule: str, sample: Sample
) -> Tuning:
    """The same search, on only the alphas before the first whose training deviance is too sure.

    On separated classes the folds may hold no mistake. They then reward ever smaller penalties, and the first
    new row on the wrong side costs dearly.
    """
    alphas = tuning.settings["alpha"][: tuning.chosen + 1]
    sure = (at for at, deviance in enumerate(deviances(alphas)) if is_too_sure(deviance, sample, rank))
    kept = slice(max(1, next(sure, tuning.chosen)))
    message = (
        f"The classes are separated, so the search for alpha ends at {alphas[kept][-1]:.3g}. Below that, "
        "the probabilities would be surer than these rows can show."
    )
    notify("grid_edge", message, quiet=True)
    curve = Curve(tuning.error[kept], tuning.std_error[kept], tuning.method)
    return choose({"alpha": alphas[kept]}, curve, rule, sample)
