"""Whether later rows have shifted from the training rows.

A shift must be both significant and large: a small file differs by chance, and a huge one always differs a little.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from tenfold.arrays import Array, Indices, Vector
from tenfold.data.table import Kind, Schema, Table
from tenfold.errors import quote
from tenfold.predictors.study.profile import ColumnProfile, Counts, Profile

PREDICTIONS = "(prediction)"
SHIFTED = "shifted"

# The chance of any false alarm in a file, shared among its columns and then among each one's checks.
_FALSE_ALARMS, _SHARE_FOR_PREDICTIONS = 0.04, 0.2
# The least shifts that matter: of a distribution, of the share of gaps or new levels, and of the mean prediction in
# its standard deviations.
_LEAST_DISTANCE, _LEAST_SHARE, _LEAST_DEVIATIONS = 0.1, 0.03, 0.25
_FEWEST_ROWS, _LEVELS_TESTED, _OTHER_UNIT = 20, 20, 3.0
_CHECKS = 4
# A file may well be of one month or year. So a single time is frozen only if training had many times, and the
# file has many times the rows that one of those had.
_FEWEST_TIMES, _CROWDED = 50, 10
# A count of time that starts at this many times its last training value has changed its unit.
_LEAP = 5


class Check(NamedTuple):
    """One way in which a column may have shifted. `large` says whether by enough to matter."""

    size: float
    large: bool
    p_value: float
    reason: str


@dataclass
class Tally:
    """Later rows, as counts that grow a batch at a time.

    `stand_in` is the time that the model fills its last column with, if a file may lack that column.
    """

    profile: Profile
    schema: Schema
    stand_in: float | None = None
    n_rows: int = 0

    def __post_init__(self) -> None:
        self._counts = [Counts(np.zeros_like(each.cells), 0) for each in self.profile.columns]
        # Of the outputs that were computed: their number, and their sums and squares about the training mean.
        self._moments = np.zeros((3, self.profile.means.shape[1]))

    def add(self, table: Table, outputs: Array) -> None:
        """`table` has the model's columns with its own levels, and `outputs` are of any of its rows."""
        for column, (own, known) in enumerate(
            zip(self.profile.columns, self.schema.level_codes, strict=True)
        ):
            self._counts[column] += own.count(table, column, known)
        apart = outputs.reshape(len(outputs), -1) - self.profile.means[0]
        self._moments += [np.sum(apart**power, axis=0) for power in range(3)]
        self.n_rows += len(table)

    def verdicts(self) -> pd.DataFrame:
        profile, schema, rows = self.profile, self.schema, []
        level = _FALSE_ALARMS * (1 - _SHARE_FOR_PREDICTIONS) / (_CHECKS * len(profile.columns))
        for at, (own, new) in enumerate(zip(profile.columns, self._counts, strict=True)):
            comparison = _Comparison(own, new, schema.kinds[at], schema.levels[at], profile.rows_a_unit)
            is_filled_in = at == len(schema) - 1 and new.lowest == new.highest == self.stand_in
            checks = [] if is_filled_in else list(comparison.checks())
            calm = "" if own.watch != "time" or not new.cells[-1] else "its times have moved on, as expected"
            rows.append(self._verdict(checks, level, calm))
        rows.append(self._verdict([self._predictions()], _FALSE_ALARMS * _SHARE_FOR_PREDICTIONS, ""))
        index = pd.Index([*schema.names, PREDICTIONS], name="column")
        return pd.DataFrame(rows, index, ["shift", "verdict", "reason"])

    def _verdict(self, checks: list[Check], level: float, calm: str) -> tuple[float, str, str]:
        if alarms := [each for each in checks if each.large and each.p_value < level]:
            return max(each.size for each in alarms), SHIFTED, alarms[0].reason
        size = max((each.size for each in checks), default=0.0)
        return size, "stable" if self.n_rows >= _FEWEST_ROWS else "too few rows", calm

    def _predictions(self) -> Check:
        profile, count = self.profile, self._moments[0, 0]
        mean = self._moments[1] / count
        spread = np.maximum(np.sqrt(np.maximum(self._moments[2] / count - mean**2, 0)), profile.spreads[1])
        mean += profile.means[0]
        excess = mean - np.clip(mean, *profile.means)
        excess[np.abs(excess) <= 1e-9 * np.abs(mean)] = 0
        error = spread * np.sqrt(profile.rows_a_unit * (1 / count + 1 / profile.n_rows))
        with np.errstate(invalid="ignore", divide="ignore"):
            sizes, scores = np.abs(excess) / profile.spreads[0], np.abs(excess) / error
        sizes, scores = np.where(excess == 0, 0, sizes), np.where(excess == 0, 0, scores)
        at = int(np.argmax(scores * (sizes > _LEAST_DEVIATIONS) + np.minimum(sizes, _LEAST_DEVIATIONS)))
        reason = (
            f"their mean has {'risen' if excess[at] > 0 else 'fallen'} by {sizes[at]:.2g} standard deviations"
        )
        if len(sizes) > 1:
            reason = f"a class's mean probability has moved by {sizes[at]:.2g} standard deviations"
        p_value = 2 * len(sizes) * stats.norm.sf(scores[at])
        return Check(float(sizes[at]), bool(sizes[at] > _LEAST_DEVIATIONS), float(p_value), reason)


@dataclass(frozen=True)
class _Comparison:
    """One column then and now. The checks come with the most specific first, since that one names the cause."""

    old: ColumnProfile
    new: Counts
    kind: Kind
    levels: tuple[str, ...]
    rows_a_unit: float

    def checks(self) -> Iterator[Check]:
        yield self._gaps()
        if not (self.new.cells.any() and self.old.cells.any()):
            return
        if self.old.watch == "time":
            yield self._earlier()
            yield from self._stopped_or_leapt()
            return
        if self.old.watch == "levels":
            yield self._new_levels()
        if self.new.lowest == self.new.highest:
            yield self._frozen()
        yield from [self._mix()] if self.old.watch == "levels" else self._distribution()

    def _gaps(self) -> Check:
        old, new = (
            (self.old.gaps, self.old.gaps + self.old.cells.sum()),
            (self.new.gaps, self.new.gaps + self.new.cells.sum()),
        )
        before, now = old[0] / old[1], new[0] / new[1]
        # Fewer gaps harm no prediction unless the change is wholesale.
        least = self.old.usual_gaps + (_LEAST_SHARE if now > before else _LEAST_DISTANCE)
        reason = f"{'new' if now > before else 'fewer'} gaps: {now:.0%} of the rows, against {before:.0%} in training"
        # If no training group had a gap, gaps are no trait of groups, and every row is evidence.
        judge = self if self.old.gaps else replace(self, rows_a_unit=1.0)
        return Check(abs(now - before), abs(now - before) > least, judge._two_shares(old, new), reason)

    def _new_levels(self) -> Check:
        old, new = (self.old.unfamiliar, self.old.cells.sum()), (self.new.cells[-1], self.new.cells.sum())
        before, now = old[0] / old[1], new[0] / new[1]
        reason = f"new levels in {now:.0%} of the rows" + f", where {before:.0%} is usual" * bool(
            before >= 0.005
        )
        return Check(max(now - before, 0), now - before > _LEAST_SHARE, self._two_shares(old, new), reason)

    def _frozen(self) -> Check:
        cell, count = int(self.new.cells.argmax()), self.new.cells.sum()
        old = self.old.cells[cell], self.old.cells.sum()
        is_one_value = self.old.watch != "levels" or cell < len(
            self.levels
        )  # the last cell holds many levels
        size = 1 - old[0] / old[1]
        value = str(bool(self.new.lowest)) if self.kind == "boolean" else f"{self.new.lowest:g}"
        if self.old.watch == "levels" and is_one_value:
            value = quote(self.levels[cell])
        reason = (
            "frozen: every text has the same length"
            if self.old.watch == "text"
            else f"frozen: every row has {value}"
        )
        return Check(
            size, is_one_value and size > self.old.usual, self._two_shares(old, (count, count)), reason
        )

    def _earlier(self) -> Check:
        share = self.new.cells[0] / self.new.cells.sum()
        p_value = self._two_shares((1, self.old.cells.sum()), (self.new.cells[0], self.new.cells.sum()))
        return Check(
            share,
            share > _LEAST_DISTANCE,
            p_value,
            f"{share:.0%} of the rows are from before the training rows",
        )

    def _stopped_or_leapt(self) -> Iterator[Check]:
        """Times are not drawn at random, so these two are rules, and have no chance to speak of."""
        old, new, count = self.old, self.new, self.new.cells.sum()
        if new.lowest == new.highest and old.n_times >= _FEWEST_TIMES:
            crowded = count >= max(_FEWEST_ROWS, _CROWDED * old.cells.sum() / old.n_times)
            if crowded:
                yield Check(1 - 1 / old.n_times, True, 0.0, "frozen: every row has the same time")
        if self.kind == "number" and new.lowest > _LEAP * old.edges[-1] > 0:
            reason = (
                f"its times start at {new.lowest:g}, and training ended at {old.edges[-1]:g}: check the unit"
            )
            yield Check(1.0, True, 0.0, reason)

    def _mix(self) -> Check:
        old, new = self.old.cells, self.new.cells
        tested = np.argsort(-(old + new)[:-1], kind="stable")[:_LEVELS_TESTED]
        if len(tested) == 0:
            return Check(0.0, False, 1.0, "")
        p_values = [self._two_shares((old[at], old.sum()), (new[at], new.sum())) for at in tested]
        at, size = tested[np.argmin(p_values)], self.old.distance(new)
        # Among many rare levels, chance alone makes the distance large, so only the commonest count.
        apart = new[tested] / new.sum() - old[tested] / old.sum()
        size = min(size, float(np.abs(apart).sum() + abs(apart.sum())) / 2)
        now, before = new[at] / new.sum(), old[at] / old.sum()
        reason = f"{quote(self.levels[at])} has {now:.0%} of the rows, against {before:.0%} in training"
        return Check(size, size > _LEAST_DISTANCE + self.old.usual, len(tested) * min(p_values), reason)

    def _distribution(self) -> Iterator[Check]:
        """Without the zeros, and with them. Where most values are 0, only the others can show a change of unit."""
        others = np.arange(len(self.old.cells)) != 2 * np.searchsorted(self.old.edges, 0) + 1
        for kept in (others, np.ones_like(others)):
            old, new = self.old.cells * kept, self.new.cells * kept
            if not (old.any() and new.any()):
                continue
            apart = np.cumsum(new / new.sum() - old / old.sum())
            size, higher = float(np.abs(apart).max()), apart[np.abs(apart).argmax()] < 0
            # The bound of Dvoretzky, Kiefer and Wolfowitz, for two samples.
            p_value = 2 * np.exp(-2 * size**2 / (self.rows_a_unit * (1 / old.sum() + 1 / new.sum())))
            yield Check(size, size > _LEAST_DISTANCE + self.old.usual, p_value, self._cause(others, higher))

    def _cause(self, others: Array, higher: bool) -> str:
        if self.kind == "boolean":
            now, before = (cells[others].sum() / cells.sum() for cells in (self.new.cells, self.old.cells))
            return f"True has {now:.0%} of the rows, against {before:.0%} in training"
        if self.old.watch == "text":
            return f"its texts are {'longer' if higher else 'shorter'} than in training"
        counts: Indices = np.array([self.old.cells[others].sum(), self.new.cells[others].sum()])
        sizes: Vector = np.array([self.old.log_size, self.new.log_size]) / np.maximum(counts, 1)
        if counts.all() and abs(sizes[1] - sizes[0]) > np.log(_OTHER_UNIT):
            ratio = float(f"{np.exp(sizes[1] - sizes[0]):.2g}")
            return f"its values are about {ratio:g} times their size in training: check the unit"
        return f"its values are {'higher' if higher else 'lower'} than in training, or spread otherwise"

    def _two_shares(self, old: tuple[int, int], new: tuple[int, int]) -> float:
        """Fisher's exact test of two counts, each with its total."""
        (hits, total), (new_hits, new_total) = (
            (round(k / self.rows_a_unit), max(round(n / self.rows_a_unit), 1)) for k, n in (old, new)
        )
        chances = stats.hypergeom(total + new_total, hits + new_hits, new_total)
        return float(2 * min(chances.cdf(new_hits), chances.sf(new_hits - 1)))
