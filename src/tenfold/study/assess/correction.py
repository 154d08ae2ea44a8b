"""The winner's score, corrected for all that was chosen on the same held-out rows.

This is BBC-CV (Tsamardinos, Greasidou and Borboudakis 2018). Each resample repeats the choices on the rows that
it drew: the sizes of boosting and the network, the blend's weights, and the winner. Its choice is scored on the
rows that it left out. The correction is the mean amount by which those choices do worse than the real winner. So
a clear winner that chose nothing keeps its score, as does the baseline, which has nothing to be lucky with.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tenfold.arrays import Array, Vector
from tenfold.resampling.bootstrap import RESAMPLES, Resampled, resample, resample_counts
from tenfold.runtime.parallel import checkpoint
from tenfold.study.compare.ranking import Ranking

# Choosing sizes and weights again costs milliseconds, so it is done on only the first so many resamples.
_REPEATS = 120


class Corrected(NamedTuple):
    loss: float
    draws: Vector


class _Choices(NamedTuple):
    """The loss of each resample's choice on the rows that it left out, and on all rows."""

    left_out: Vector
    full: Vector


def corrected_losses(
    ranking: Ranking,
    predictions: Mapping[str, Array],
    metrics: Sequence[str],
    choose_again: Callable[[Vector], dict[str, Array]] | None,
) -> dict[str, Corrected]:
    """Under each metric, though the winner is always chosen under the ranking's own."""
    held_out = ranking.held_out
    losses = {
        metric: ranking.losses
        if metric == ranking.metric
        else resample(
            held_out, [held_out.scorer(metric, predictions[name]) for name in ranking.names], ranking.seed
        )
        for metric in metrics
    }
    if choose_again is None:
        chosen = np.argmin(np.nan_to_num(ranking.losses.drawn, nan=np.inf), axis=0)
        places = chosen, np.arange(len(chosen))
        choices = {
            metric: _Choices(each.left_out[places], each.full[chosen]) for metric, each in losses.items()
        }
    else:
        choices = _repeat_choices(ranking, losses, choose_again)
    return {metric: _correct(ranking, losses[metric], choices[metric]) for metric in metrics}


def _repeat_choices(
    ranking: Ranking, losses: dict[str, Resampled], choose_again: Callable[[Vector], dict[str, Array]]
) -> dict[str, _Choices]:
    held_out = ranking.held_out
    found = {metric: _Choices(*np.empty((2, _REPEATS))) for metric in losses}
    resamples = (counts for block in resample_counts(held_out, RESAMPLES, ranking.seed) for counts in block)
    for index, counts in zip(range(_REPEATS), resamples, strict=False):
        checkpoint()
        again, drawn = choose_again(counts), ranking.losses.drawn[:, index].copy()
        for name, own in again.items():
            drawn[ranking.names.index(name)] = held_out.scorer(ranking.metric, own)(counts)
        best = int(np.argmin(np.nan_to_num(drawn, nan=np.inf)))
        for metric, (left_out, full) in found.items():
            if (name := ranking.names[best]) in again:
                left_out[index], full[index] = held_out.scorer(metric, again[name])(
                    np.array([counts == 0, held_out.once])
                )
            else:
                left_out[index], full[index] = losses[metric].left_out[best, index], losses[metric].full[best]
    return found


def _correct(ranking: Ranking, losses: Resampled, choices: _Choices) -> Corrected:
    """A row that sinks a rival is left out of just those resamples that choose the rival, which would charge the
    winner with the rival's disaster. So a choice counts for at most three standard deviations of the winner's own
    loss, and the result stays between the winner's loss and that of the worst model ever chosen.
    """
    own, own_draws = losses.full[ranking.best], losses.left_out[ranking.best]
    paired = own_draws[: len(choices.left_out)]
    excess = choices.left_out - paired
    usable = np.isfinite(excess)
    if ranking.winner == "baseline" or not usable.any():
        return Corrected(float(own), own_draws)
    limit = 3 * paired[usable].std()
    excess = np.clip(excess, -limit, limit)
    corrected = min(own + excess[usable].mean(), choices.full.max())
    # With fewer repeats than resamples, an excess has no resample of its own to widen, and the mean stands in.
    added = excess if len(excess) == len(own_draws) else max(excess[usable].mean(), 0)
    return Corrected(float(max(own, corrected)), own_draws + added)
