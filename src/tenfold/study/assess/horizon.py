"""What changes when the held-out rows lie ahead in time.

Errors then persist: a stretch that is hard to predict is hard throughout. So the next stretch can differ from
the folds' average by more than any bootstrap of rows shows, and errors can grow with the distance ahead.
"""

from collections.abc import Mapping

import numpy as np
from scipy import special

from tenfold.arrays import Array, Indices, Vector
from tenfold.data.sample import Sample
from tenfold.findings import collecting
from tenfold.numerics.bands import equal_bands
from tenfold.resampling.bootstrap import Estimate
from tenfold.resampling.scores import LARGER_IS_BETTER, HeldOut
from tenfold.study.compare.fitting import Contender, predict_rows
from tenfold.study.prepare.splits import SplitPlan

_FEWEST_STRETCHES, _FEWEST_LAST_TIMES = 5, 5
_MOST_ROWS = 2000


def latest(rows: Sample) -> float:
    assert rows.times is not None
    return float(rows.times.max())


def reach_of(plan: SplitPlan) -> float:
    """How far the held-out rows of a typical split run past its training rows."""
    times = plan.sample.times
    assert times is not None
    return float(np.median([times[held].max() - times[train].max() for train, held in plan.splits]))


def error_growth(plan: SplitPlan, winner: Contender) -> float:
    """`Horizon.growth`. One series can stay near its fits by luck, so the larger of two estimates is taken."""
    rows = plan.held_rows
    return max(
        _growth_beyond_folds(plan, winner), _wandering(rows, rows.y - winner.predictions, reach_of(plan))
    )


def drift_at_end(plan: SplitPlan, residuals: Vector) -> float:
    """How many times the usual size the last held-out errors had, if larger. The next rows start from there."""
    times = plan.held_rows.times
    if times is None or not residuals.any():
        return 1.0
    last = times >= min(times.max() - reach_of(plan) / 5, np.unique(times)[-_FEWEST_LAST_TIMES:][0])
    return max(float(abs(np.median(residuals[last])) / np.sqrt(np.mean(np.square(residuals)))), 1.0)


def _wandering(rows: Sample, residuals: Vector, reach: float) -> float:
    """How fast errors move apart, from half a reach to two. Errors that return to a level have all but stopped."""
    assert rows.times is not None
    times, at = np.unique(rows.times, return_inverse=True)
    if np.ptp(times) < 4 * reach or not residuals.any():
        return 0.0
    means = np.bincount(at, residuals) / np.bincount(at)

    def apart(lag: float) -> float:
        later = np.searchsorted(times, times + lag * reach)
        return float(np.mean(np.square(means[later[later < len(times)]] - means[later < len(times)])))

    # Several lags each, so that a season does not pass for wandering.
    near, far = (np.mean([apart(lag + shift) for shift in np.linspace(-0.2, 0.2, 7)]) for lag in (0.5, 2))
    return float((far - near) / 1.5 / np.mean(np.square(residuals)))


def _growth_beyond_folds(plan: SplitPlan, winner: Contender) -> float:
    """From each fold's fit applied to the rows beyond its own. A random walk's is 2."""
    sample, target, reach = plan.sample, plan.prepared.target, reach_of(plan)
    assert sample.times is not None
    leads, squares = [], []
    for fit, (train, _) in zip(winner.fits, plan.splits, strict=True):
        later = sample.times > (end := sample.times[train].max())
        if sample.groups is not None:
            later &= ~np.isin(sample.groups, sample.groups[train])
        rows = sample.take(np.flatnonzero(later)[:: -(-int(later.sum()) // _MOST_ROWS)])
        assert rows.times is not None
        with collecting():
            squares.append(np.square(rows.y - target.bounded(predict_rows(fit, rows))))
        leads.append((rows.times - end) / reach)
    lead, square = np.concatenate(leads), np.concatenate(squares)
    far = lead > 1
    if far.all() or not far.any() or not square[~far].any():
        return 0.0
    return max(float((square[far].mean() / square[~far].mean() - 1) / (lead[far].mean() - 0.5)), 0.0)


def for_next_stretch(
    assessment: Mapping[str, Estimate], rows: Sample, held_out: HeldOut, predictions: Array
) -> dict[str, Estimate]:
    """The scores, with intervals that also allow for how much the true loss differs between stretches."""
    stretch = _stretches(rows, held_out)
    quantile = special.stdtrit(max(stretch.max(), 1), 0.975)
    widened = {}
    for metric, score in assessment.items():
        # These two are no means of rows' losses, and take the variation of the nearest one that is.
        like = {"auc": "brier", "rmse_original": "rmse"}.get(metric, metric)
        arm = quantile * _variation(held_out.row_losses(like, predictions), held_out.weights, stretch)
        widened[metric] = _widened(metric, score, arm / 2 if like == "rmse" else arm, held_out)
    return widened


def _stretches(rows: Sample, held_out: HeldOut) -> Indices:
    """Each row's fold or, where the folds are few or cross groups, one of a few equal stretches of time."""
    assert rows.times is not None
    if rows.groups is None and held_out.folds.max() + 1 >= _FEWEST_STRETCHES:
        return held_out.folds
    return equal_bands(rows.times, _FEWEST_STRETCHES)


def _variation(losses: Vector, weights: Vector, stretch: Indices) -> float:
    """The deviation, on the log scale, of the stretches' mean losses, beyond what their rows' noise explains."""
    totals = np.bincount(stretch, weights)
    means = np.bincount(stretch, weights * losses) / totals
    if len(means) < 2 or not means.any():
        return 0.0
    noise = np.bincount(stretch, np.square(weights * (losses - means[stretch]))) / np.square(totals)
    return float(np.sqrt(np.log1p(max(means.var(ddof=1) - noise.mean(), 0) / means.mean() ** 2)))


def _widened(metric: str, score: Estimate, arm: float, held_out: HeldOut) -> Estimate:
    """The two uncertainties are independent, so their arms add in squares, on the log scale of the loss."""
    flipped = metric in LARGER_IS_BETTER
    loss, *ends = (1 - each if flipped else each for each in score)
    if not (loss > 0 and np.isfinite(ends).all()):
        return score
    low, high = sorted(ends)
    low = loss * np.exp(-np.hypot(np.log(loss / low), arm)) if low > 0 else low
    most = {"error": 1, "auc": 1, "brier": 1 if held_out.n_classes == 2 else 2}.get(metric, np.inf)
    high = min(loss * np.exp(np.hypot(np.log(high / loss), arm)), most)
    return Estimate(score.estimate, *((1 - high, 1 - low) if flipped else (low, high)))
