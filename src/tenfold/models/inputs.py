"""From a table's columns to the numbers that boosted trees and the network learn from.

A category gives an indicator for each level if it has few. If it has more, it gives each level's share of the
rows and its mean target. In a rare level, a training row's mean is of only the rows before it in a random order,
so that no row sees its own target (Prokhorenkova et al. 2018). Whole groups take their turns together, and rows
that have times come in that order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.predictors.inputs import DIFFERENCE, PRODUCT, RATIO, SUM, Inputs
from tenfold.runtime.parallel import task_rng

# With no more levels than this, a category has only its indicators.
_ONLY_INDICATORS = 4
# A level of so many rows, or groups, gets its whole mean in training too. No one target counts for much in
# it, and the noise of a running mean would invite splits that part the level's own rows.
_COMMON = 50
# More classes than this are summed with random signs into so many targets.
_MOST_TARGETS = 6
# Spreads within this factor are taken to be in the same units, so that their plain difference means something.
_SAME_UNITS = 3.0


@dataclass(frozen=True)
class Encoding:
    """`targets` are centred, and `target_of[j]` is the one that lookup j averages, or −1."""

    inputs: Inputs
    sample: Sample
    targets: Matrix
    target_of: Indices
    seed: int

    def by_name(self) -> Indices:
        """The inputs in an order that does not depend on the places of a frame's columns."""
        schema, sources = self.sample.table.schema, self.inputs.sources
        ranks = np.argsort(np.argsort(schema.names)) if schema.named else np.arange(len(schema))
        return np.lexsort((ranks[sources[:, 1]], ranks[sources[:, 0]]))

    def columns(self, values: Matrix, position: int) -> Vector:
        """One input of a table's rows, as a prediction sees it."""
        inputs, first = self.inputs, position - len(self.inputs.numbers)
        if first < 0:
            return np.array(values[:, inputs.numbers[position]])
        if first < len(inputs.categories):
            return inputs.looked_up(values, slice(first, first + 1))[:, 0]
        first -= len(inputs.categories)
        return inputs.paired(values, slice(first, first + 1))[:, 0]

    def versions(self, position: int, count: int) -> Iterator[Vector]:
        """One input of the training rows. A mean target comes in `count` versions, each from another order."""
        lookup = position - len(self.inputs.numbers)
        if not 0 <= lookup < len(self.target_of) or self.target_of[lookup] < 0:
            yield self.columns(self.sample.table.values, position)
            return
        codes = self.sample.table.codes(self.inputs.categories[lookup])
        whole, weights = self.columns(self.sample.table.values, position), _relative(self.sample.weights)
        for version in range(count if self.sample.times is None else 1):
            turns = turns_of(self.sample, task_rng(self.seed, 1, version))
            means, n_turns = _earlier_means(codes, turns, self.targets[self.target_of[lookup]], weights)
            yield np.where(n_turns[codes] < _COMMON, means, whole)
            if (n_turns[codes] >= _COMMON).all():
                return


def learn_encoding(
    sample: Sample, y: Vector, paired: tuple[int, ...], seed: int, most_indicators: int = 8
) -> Encoding:
    """`y` is the target that levels are described by, and `paired` are the columns to combine two by two."""
    table, weights = sample.table, _relative(sample.weights)
    targets = _targets(sample, y, seed)
    targets -= np.average(targets, axis=1, weights=weights)[:, None]
    found: list[tuple[int, int, Vector]] = []
    for column in table.schema.categories:
        codes, size = table.codes(column), len(table.schema.levels[column]) + 2
        totals = np.bincount(codes, weights, size)
        present = np.flatnonzero(totals)
        if len(present) <= most_indicators:
            # With two levels, one indicator says all. It is the rarer's, so that a new level joins the commoner.
            marked = present if len(present) != 2 else present[[totals[present].argmin()]]
            found += [(column, -1, (np.arange(size) == level).astype(np.float64)) for level in marked]
        if len(present) > _ONLY_INDICATORS:
            found.append((column, -1, totals / weights.sum()))
            found += [
                (column, k, np.bincount(codes, weights * each, size) / (totals + 1))
                for k, each in enumerate(targets)
            ]
    inputs = Inputs(
        np.setdiff1d(np.arange(len(table.schema)), np.array(table.schema.categories, dtype=np.int64)),
        np.array([column for column, _, _ in found], dtype=np.int64),
        np.cumsum([0, *(len(values) for _, _, values in found)]),
        np.concatenate([np.empty(0), *(values for _, _, values in found)]),
        np.empty((0, 3), dtype=np.int64),
        np.empty(0),
    )
    target_of = np.array([target for _, target, _ in found], dtype=np.int64)
    return Encoding(_with_pairs(inputs, table.values, paired), sample, targets, target_of, seed)


def _with_pairs(inputs: Inputs, values: Matrix, columns: tuple[int, ...]) -> Inputs:
    known = {column: values[~np.isnan(values[:, column]), column] for column in columns}
    with np.errstate(over="ignore", invalid="ignore"):
        spreads = {
            column: float(each.std()) for column, each in known.items() if len(each) and np.ptp(each) > 0
        }
    pairs, factors = [], []
    for first, second in combinations(spreads, 2):
        ratio = spreads[first] / spreads[second] if spreads[second] else np.inf  # tiny squares round to 0
        pairs += [(first, second, operation) for operation in (SUM, DIFFERENCE, PRODUCT, RATIO)]
        factors += [1.0 if 1 / _SAME_UNITS < ratio < _SAME_UNITS or not np.isfinite(ratio) else ratio] * 4
    return replace(inputs, pairs=np.array(pairs, dtype=np.int64).reshape(-1, 3), factors=np.array(factors))


def _relative(weights: Vector) -> Vector:
    """With a mean of 1, so that a level's mean is shrunk by one typical row."""
    return weights / float(weights.mean())


def _targets(sample: Sample, y: Vector, seed: int) -> Matrix:
    if sample.n_classes <= 2:
        return np.array([y], dtype=np.float64)
    if sample.n_classes <= _MOST_TARGETS:
        return np.eye(sample.n_classes)[:, sample.y]
    return task_rng(seed, 2).normal(size=(_MOST_TARGETS, sample.n_classes))[:, sample.y]


def turns_of(sample: Sample, rng: np.random.Generator) -> Array:
    """A row may learn from the rows whose turn is strictly before its own."""
    if sample.groups is None:
        return rng.permutation(len(sample)) if sample.times is None else sample.times
    groups = np.unique(sample.groups, return_inverse=True)[1]
    if sample.times is None:
        return np.asarray(rng.permutation(groups.max() + 1)[groups])
    first_times = np.full(groups.max() + 1, np.inf)
    np.minimum.at(first_times, groups, sample.times)
    return np.asarray(first_times[groups])


def _earlier_means(codes: Indices, turns: Array, target: Vector, weights: Vector) -> tuple[Vector, Array]:
    """Each row's mean of the earlier rows of its level, and each level's number of turns."""
    order = np.argsort(turns, kind="stable")
    order = order[np.argsort(codes[order].astype(np.min_scalar_type(codes.max())), kind="stable")]
    new_level = np.append(True, np.diff(codes[order]) != 0)
    new_turn = new_level | np.append(True, np.diff(turns[order]) != 0)
    level_start, turn_start = (
        np.maximum.accumulate(new * np.arange(len(order))) for new in (new_level, new_turn)
    )
    sums, totals = (np.append(0, np.cumsum(each[order])) for each in (weights * target, weights))
    means = np.empty(len(order))
    means[order] = (sums[turn_start] - sums[level_start]) / (totals[turn_start] - totals[level_start] + 1)
    # Running sums leave rounding in equal means, which would give each its own bin.
    return means.astype(np.float32).astype(np.float64), np.bincount(codes[order], new_turn)
