"""The leaderboard: each model's score, and how far it is behind the winner on the same rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from tenfold.arrays import Array, Vector
from tenfold.resampling.bootstrap import Estimate, Resampled, interval, loss_draws, resample
from tenfold.resampling.scores import LARGER_IS_BETTER, HeldOut, as_score

# In standard errors of a lead. On pure noise, the best of many sizes and weights passes one in a quarter of runs.
_HANDICAP = 1.5


@dataclass(frozen=True)
class Ranking:
    """Every contender's losses under one metric, on all held-out rows and on resamples of them."""

    held_out: HeldOut
    metric: str
    names: tuple[str, ...]
    losses: Resampled
    seed: int

    @classmethod
    def of(cls, held_out: HeldOut, metric: str, predictions: Mapping[str, Array], seed: int) -> "Ranking":
        scorers = [held_out.scorer(metric, each) for each in predictions.values()]
        return cls(held_out, metric, tuple(predictions), resample(held_out, scorers, seed), seed)

    @property
    def best(self) -> int:
        return int(np.argmin(self.losses.full))

    @property
    def winner(self) -> str:
        return self.names[self.best]

    def leaderboard(self) -> pd.DataFrame:
        """Best first. `difference` is how much worse a score is than the winner's, on the same rows."""
        rows = {}
        draws = loss_draws(self.held_out, self.losses)
        for index in np.argsort(self.losses.full, kind="stable"):
            score = interval(self.held_out, self.metric, self.losses.full[index], draws[index])
            gap = self.shortfall(self.losses.full[[index, self.best]], draws[[index, self.best]])
            rows[self.names[index]] = (*score, *gap, bool(index != self.best and not gap.lower > 0))
        columns = ["score", "lower", "upper", "difference", "difference_lower", "difference_upper", "tie"]
        board = pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("model")
        board.attrs["metric"] = self.metric
        return board

    def shortfall(self, full: Vector, draws: Array) -> Estimate:
        """How much worse the first of two losses is than the second, in the metric's units."""
        sign = -1 if self.metric in LARGER_IS_BETTER else 1
        gap, gaps = (sign * np.subtract(*as_score(self.metric, pair)) for pair in (full, draws))
        gaps = gaps[np.isfinite(gaps)]
        half = special.stdtrit(max(self.held_out.units.max(), 1), 0.975) * gaps.std() if len(gaps) else np.nan
        return Estimate(float(gap) + 0.0, float(gap - half) + 0.0, float(gap + half) + 0.0)

    def lead_over_baseline(self, loss: float, draws: Vector) -> Estimate:
        """How much better than the baseline a corrected loss is."""
        baseline = self.names.index("baseline")
        full = np.array([self.losses.full[baseline], loss])
        return self.shortfall(full, np.array([self.losses.left_out[baseline], draws]))

    def handicapped(self, names: Collection[str]) -> "Ranking":
        """Where no model is clearly better than the baseline, these are set back by `_HANDICAP`.

        They are the models that chose a size or weights on these same rows. Such a model can come as near to the
        baseline as it likes, so any lucky pattern, however faint, would make it the winner.
        """
        if self.lead(self.winner, "baseline").lower > 0:
            return self
        losses, draws = self.losses, loss_draws(self.held_out, self.losses)
        errors = np.nan_to_num(draws - draws[self.names.index("baseline")]).std(axis=1)
        added = _HANDICAP * errors * [name in names for name in self.names]
        worse = Resampled(
            losses.drawn + added[:, None], losses.left_out + added[:, None], losses.full + added
        )
        return replace(self, losses=worse)

    def lead(self, better: str, worse: str) -> Estimate:
        """How much better one model is than another, with no correction for a choice."""
        pair = [self.names.index(worse), self.names.index(better)]
        return self.shortfall(self.losses.full[pair], loss_draws(self.held_out, self.losses)[pair])
