"""Intervals for held-out scores, from a bootstrap of the predictions. No model is fitted again."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from tenfold.arrays import Array, Indices, Matrix, Vector, row_blocks
from tenfold.data.sample import Sample
from tenfold.resampling.scores import HeldOut, Scorer, as_score
from tenfold.runtime.parallel import checkpoint, task_rng

RESAMPLES = 1000


class Estimate(NamedTuple):
    estimate: float
    lower: float
    upper: float


class Resampled(NamedTuple):
    """Losses (scorers × resamples) on the rows drawn and on those left out, and on all rows (scorers)."""

    drawn: Matrix
    left_out: Matrix
    full: Vector


def resampling_units(sample: Sample) -> Indices:
    """What can be taken as independent: groups, stretches of time, or else rows."""
    if sample.groups is not None:
        return np.unique(sample.groups, return_inverse=True)[1]
    if sample.times is not None:
        earlier = np.searchsorted(np.sort(sample.times), sample.times)
        return np.unique(earlier // round(np.sqrt(len(sample))), return_inverse=True)[1]
    return np.arange(len(sample))


def resample_counts(held_out: HeldOut, resamples: int, seed: int) -> Iterator[Matrix]:
    """How often each bundle of rows is drawn, for blocks of resamples. The same seed gives the same draws."""
    rng, n_bundles = task_rng(seed, 2), len(held_out.once)
    for block in row_blocks(resamples, n_bundles, cells=1 << 20):
        checkpoint()
        draws = rng.integers(n_bundles, size=(block.stop - block.start, n_bundles))
        yield np.array([np.bincount(each, minlength=n_bundles) for each in draws], dtype=np.float64)


def resample(held_out: HeldOut, scorers: Sequence[Scorer], seed: int) -> Resampled:
    drawn, left_out = [], []
    for counts in resample_counts(held_out, RESAMPLES, seed):
        absent = (counts == 0).astype(np.float64)
        drawn.append([scorer(counts) for scorer in scorers])
        left_out.append([scorer(absent) for scorer in scorers])
    full = np.array([scorer(held_out.once) for scorer in scorers])
    return Resampled(np.concatenate(drawn, axis=1), np.concatenate(left_out, axis=1), full)


def score_with_interval(
    held_out: HeldOut, metric: str, predictions: Array, seed: int, level: float = 0.95
) -> Estimate:
    """One model's score on rows that played no part in choosing it."""
    losses = resample(held_out, [held_out.scorer(metric, predictions)], seed)
    return interval(held_out, metric, losses.full[0], loss_draws(held_out, losses)[0], level)


def loss_draws(held_out: HeldOut, losses: Resampled) -> Matrix:
    """The resampled losses whose spread an interval should have.

    Cross-validation's errors are correlated, because folds share training rows, and the plain
    bootstrap is too narrow for them (Bates, Hastie and Tibshirani 2024). The rows left out of each
    resample vary about 1.3 times as much.
    """
    return losses.left_out if len(np.unique(held_out.folds)) > 1 else losses.drawn


def interval(held_out: HeldOut, metric: str, loss: float, draws: Vector, level: float = 0.95) -> Estimate:
    """A score and its interval, from its loss and bootstrap draws of that loss."""
    draws, n_units = draws[np.isfinite(draws)], int(held_out.units.max()) + 1
    if not np.isfinite(loss) or len(draws) < 2 or n_units < 2:
        return Estimate(float(as_score(metric, loss)), np.nan, np.nan)
    reach = float(special.stdtrit(n_units - 1, (1 + level) / 2))
    if metric in ("error", "auc", "brier", "cost"):
        costs = held_out.costs
        dearest = 1.0 if costs is None else max(costs.miss, costs.false_alarm)
        # The largest loss that a row can have.
        most = {"cost": dearest, "brier": 1.0 if held_out.n_classes == 2 else 2.0}.get(metric, 1.0)
        sizes = np.unique(held_out.y, return_counts=True)[1]
        trials = min(n_units, int(sizes.min())) if metric == "auc" else n_units
        if metric == "auc" and len(sizes) == 2 and 0 < loss < 1:
            # Most of the variance is the rarer class's, and only its rows estimate that.
            reach = float(special.stdtrit(max(trials - 1, 1), (1 + level) / 2))
        ends = most * _share_interval(loss / most, float(draws.std()) / most, trials, reach)
    else:
        # A sample of unbounded losses usually lacks the rare large ones, so the upper arm is longer.
        positive = draws[draws > 0]
        spread = float(np.log(positive).std()) if len(positive) else 0.0
        ends = loss * np.exp(np.minimum(reach * spread * np.array([-1, 1.5]), 50))
    # Rows without a mistake cannot rule out a few in new ones, and none costs less than this.
    if mistake := {"log_loss": np.log(2), "brier": 0.25 if held_out.n_classes == 2 else 0.5}.get(metric):
        ends[1] = max(ends[1], mistake * wilson(0, n_units, reach)[1])
    lower, upper = np.sort(as_score(metric, ends))
    return Estimate(float(as_score(metric, loss)), float(lower), float(upper))


def _share_interval(share: float, deviation: float, trials: int, reach: float) -> Vector:
    """Wilson's interval, at the number of trials that gives the bootstrap's variance.

    At a share of 0 or 1 the bootstrap sees no variance, and the plain number of trials stands in.
    """
    if not 0 < share < 1:
        return wilson(min(max(share, 0), 1), trials, reach)
    return wilson(share, share * (1 - share) / deviation**2, reach) if deviation > 0 else np.full(2, share)


def wilson(share: float, trials: float, reach: float) -> Vector:
    """Wilson's score interval for a proportion. `reach` is the normal or t quantile."""
    pull = reach**2 / trials
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    ends = (share + pull / 2 + np.array([-half, half])) / (1 + pull)
    return np.asarray(np.clip(ends, [0, share], [share, 1]))
