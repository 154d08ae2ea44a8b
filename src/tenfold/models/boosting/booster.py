"""One sequence of trees on some training rows, which can be continued, and follows its held-out rows as it grows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, aligned_zeros
from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.models.boosting.binning import bin_inputs
from tenfold.models.inputs import learn_encoding
from tenfold.models.objective import Objective
from tenfold.predictors.trees.boosted import BoostedSum
from tenfold.predictors.trees.split_lists import ABOVE_ALL, SplitLists
from tenfold.runtime import machine
from tenfold.runtime.intrinsics import PAIRS_AT_ONCE
from tenfold.runtime.parallel import checkpoint, task_rng, thread_count
from tenfold.runtime.team import Member, run_team
from tenfold.solvers.boosting.rounds import boost, make_monotonic
from tenfold.solvers.boosting.state import (
    BIN,
    CODES_PER_WORD,
    COLUMN,
    GAP_LEFT,
    GIVEN,
    LEAF,
    MOST_CODES,
    ROWS_PER_CHUNK,
    SQUARED,
    Binned,
    Grown,
    Room,
    Rows,
    Rules,
)
from tenfold.solvers.boosting.symmetric import ABREAST
from tenfold.solvers.responses import Quantile

# With more classes than this, splits are found on so many random sums of their gradients. Leaves use them all.
MOST_PLANES = 3
# The blocks of a large table, which is a number that many counts of threads divide.
_BLOCKS, _ROWS_WORTH_A_THREAD, _MOST_THREADS = 48, 4000, 16
# Python has its turn after about so many cells, which take a few tenths of a second.
_CELLS_A_BATCH = 1e8
# Lines that are used side by side get this much padding, or they would compete for the same places in the cache.
_STAGGER = 72
_NORMALS = np.random.default_rng(0).normal(size=4096).astype(np.float32)


@dataclass(frozen=True)
class Growth:
    """How each tree is grown. `max_features` is a share of the inputs, and `paired` are columns to combine.

    A `rate` of 0 is still to be chosen.
    """

    symmetric: bool
    rate: float
    max_depth: int
    max_leaves: int
    min_leaf: int
    subsample: float = 1.0
    max_features: float = 1.0
    l2: float = 0.0
    noise: float = 0.0
    max_bins: int = 255
    paired: tuple[int, ...] = ()

    @property
    def kind(self) -> str:
        return "symmetric" if self.symmetric else "best_first"

    @property
    def label(self) -> str:
        size = (
            f"symmetric, depth {self.max_depth}"
            if self.symmetric
            else f"best first, {self.max_leaves} leaves"
        )
        return size + ", derived" * bool(self.paired)

    @property
    def pace(self) -> float:
        """Its rate, over that of deep symmetric trees. A shallow tree learns less in a step, a best-first one more."""
        return 0.6 if not self.symmetric else 1.3 if self.max_depth < 5 else 1.0


class Booster:
    """`signs` has 1 or −1 for each of the table's columns in which predictions must rise or fall."""

    def __init__(
        self,
        train: Sample,
        held: Matrix,
        objective: Objective,
        growth: Growth,
        signs: Indices,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.growth, self.n_trees, self._objective = growth, 0, objective
        self._threads = min(thread_count(n_jobs), max(len(train) // _ROWS_WORTH_A_THREAD, 1), _MOST_THREADS)
        y, self._start, self._unit = objective.standardise(train)
        encoding = learn_encoding(train, objective.describing_levels(y), growth.paired, seed)
        self._inputs = encoding.inputs
        self._binned, self._positions, self._thresholds = bin_inputs(
            encoding, held, growth.max_bins, signs, symmetric=growth.symmetric, threads=self._threads
        )
        # Weights count rows, unless they are too small to mean that.
        weights = train.weights / min(float(train.weights.mean()), 1.0)
        self._rules = _rules(growth, objective, weights, len(self._positions), seed, by_hand=signs.any())
        self._rows = _rows(y, weights, len(held), len(self._start), self._rules)
        if objective.link == "logit":  # classes cannot be rescaled, so their trees begin at the start itself
            self._rows.scores[:] = self._start[:, None]
        self._batches: list[Grown] = []

    def held_out_scores(self) -> Matrix:
        scores = self._rows.scores[:, len(self._rows.y) :].T
        return scores.copy() if self._objective.link == "logit" else self._start + self._unit * scores

    def grow(self, sizes: list[int]) -> list[Matrix]:
        """Grow to each of these numbers of trees in turn, and return the held-out rows' scores there."""
        rooms, found = _rooms(self._binned, self._rows, self._rules, self._threads), []
        per_tree = self._rows.leaf.size * (
            len(self._positions) * len(self._rows.cells) + 10 * len(self._start)
        )
        most = 1 if self._by_hand else max(1, int(_CELLS_A_BATCH / (per_tree + rooms[0].running.size)))
        for size in sizes:
            while self.n_trees < size:
                checkpoint()
                self._grow_batch(rooms, min(size - self.n_trees, most))
            found.append(self.held_out_scores())
        return found

    @property
    def _by_hand(self) -> bool:
        """Whether NumPy has work to do for each tree."""
        return self._rules.loss == GIVEN or not self._rules.moves_scores

    def _grow_batch(self, rooms: list[Room], count: int) -> None:
        rows, rules, n_train = self._rows, self._rules, len(self._rows.y)
        n_splits = rules.max_depth if rules.symmetric else rules.max_leaves - 1
        grown = Grown(
            np.zeros(count, dtype=np.int64),
            np.zeros((count, n_splits, 4), dtype=np.int32),
            np.zeros((count, n_splits)),
            np.zeros((count, rules.max_leaves, len(self._start)), dtype=np.float32),
            np.zeros((count, rules.max_leaves)),
        )
        if rules.loss == GIVEN:
            gradient, curvature = self._objective.distribution.derivatives(
                rows.y, rows.weights, rows.scores[:, :n_train].T
            )
            rows.gradient[0], rows.curvature[0] = gradient[:, 0], curvature.entry(0, 0)
        run_team(partial(self._work, rooms, grown), self._threads)
        if not rules.moves_scores:
            rows.scores[0] += self._revise_leaves(grown)[rows.leaf]
        self._batches.append(grown)
        self.n_trees += count

    def _work(self, rooms: list[Room], grown: Grown, member: Member) -> None:
        growth = (True, None) if self._rules.symmetric else (None, True)
        boost(self._binned, self._rows, self._rules, rooms[member.rank], member, grown, self.n_trees, *growth)

    def _revise_leaves(self, grown: Grown) -> Array:
        """Give the batch's one tree the leaves of a robust loss, and make it monotonic."""
        rows, rules, distribution = self._rows, self._rules, self._objective.distribution
        values, splits = grown.values[0, :, 0].astype(np.float64), grown.splits[0, : grown.n_splits[0]]
        if isinstance(distribution, Quantile):
            drawn = np.flatnonzero(rows.cells[0, 1::2])
            weights, leaves = rows.weights[drawn], rows.leaf[drawn]
            values = distribution.best_constants(
                (rows.y[drawn] - rows.scores[0, drawn]), weights, leaves, len(values)
            )
            totals, counts = (
                np.bincount(leaves, each, len(values)) for each in (weights, _counts(weights, rules.min_leaf))
            )
            values *= (
                rules.rate * (counts >= rules.min_leaf) * totals / (totals + rules.l2 + np.finfo(float).tiny)
            )
        signs, parted = self._binned.signs[splits[:, COLUMN]], splits[:, LEAF].astype(np.int64)
        if signs.any():
            if rules.symmetric:  # a level parts each of the leaves before it
                widths = 1 << np.arange(len(splits))
                signs, parted = (
                    np.repeat(signs, widths),
                    np.concatenate([np.arange(width) for width in widths]),
                )
            used = values[: len(parted) + 1]
            make_monotonic(parted, signs, grown.weights[0], used, np.empty((5, len(used))))
        grown.values[0, :, 0] = values
        return grown.values[0, :, 0]

    def finish(self) -> None:
        """Let go of the rows. The trees so far can still be had."""
        del self._binned, self._rows

    def first(self, count: int) -> BoostedSum:
        """The sum of the first `count` trees."""
        grown = Grown(*(np.concatenate(parts)[:count] for parts in zip(*self._batches, strict=True)))
        n_splits, symmetric = max(int(grown.n_splits.max()), 1), self.growth.symmetric
        n_leaves, unused = (
            1 << n_splits if symmetric else n_splits + 1,
            np.arange(n_splits) >= grown.n_splits[:, None],
        )
        leaves, columns, bins, gaps_left = (
            grown.splits[:, :n_splits, field] for field in (LEAF, COLUMN, BIN, GAP_LEFT)
        )
        trees = SplitLists(
            self._positions[columns].astype(np.int32),
            np.where(unused, ABOVE_ALL, self._thresholds[columns, bins]),
            unused | (gaps_left > 0),
            None if symmetric else leaves.astype(np.uint16),
            np.ascontiguousarray(grown.values[:, :n_leaves].swapaxes(1, 2)),
            (grown.weights[:, :n_leaves] / grown.weights[0].sum()).astype(np.float32),
        )
        gains = np.bincount(
            self._positions[grown.splits[:, :, COLUMN]].ravel(), grown.gains.ravel(), len(self._inputs)
        )
        return BoostedSum(self._inputs, trees, self._start, self._unit, gains.astype(np.float64))


def _counts(weights: Array, min_leaf: int) -> Array:
    """The rows that each row counts as, in a cell."""
    return np.asarray(np.clip(np.floor(weights), 1, min_leaf))


def _rules(
    growth: Growth, objective: Objective, weights: Array, n_columns: int, seed: int, *, by_hand: object
) -> Rules:
    count = int(_counts(weights, growth.min_leaf).sum())
    most = max(2, min(count // growth.min_leaf, len(weights)))
    growth = growth if growth.symmetric else replace(growth, max_leaves=min(growth.max_leaves, most))
    return Rules(
        symmetric=growth.symmetric,
        max_depth=growth.max_depth,
        max_leaves=1 << growth.max_depth if growth.symmetric else growth.max_leaves,
        min_leaf=min(growth.min_leaf, count),
        count_bits=count.bit_length(),
        n_drawn=min(max(1, round(growth.max_features * n_columns)), n_columns),
        subsample=float(growth.subsample),
        l2=float(growth.l2),
        noise=float(growth.noise),
        rate=float(growth.rate),
        max_step=objective.max_step,
        loss=objective.compiled,
        seed=int(task_rng(seed).integers(2**63)),
        moves_scores=not (by_hand or isinstance(objective.distribution, Quantile)),
    )


def _rows(y: Array, weights: Array, n_held: int, n_outputs: int, rules: Rules) -> Rows:
    n_train, n_planes = len(y), min(n_outputs, MOST_PLANES)
    n_blocks = _BLOCKS if n_train >= 2 * _ROWS_WORTH_A_THREAD else 1
    gradient = np.empty((n_outputs, n_train))
    curvature = weights[None] if rules.loss == SQUARED else np.empty_like(gradient)
    sketched = n_planes < n_outputs
    return Rows(
        y,
        weights,
        np.zeros((n_outputs, n_train + n_held)),
        gradient,
        curvature,
        np.empty((n_planes, n_train)) if sketched else gradient,
        np.empty((n_planes, n_train)) if sketched else curvature,
        np.full((n_planes * sketched, n_outputs), n_outputs**-0.5),
        np.empty((n_planes, 2 * n_train), dtype=np.int64),
        np.zeros(n_train + n_held, dtype=np.uint16),
        np.arange(n_blocks + 1) * n_train // n_blocks,
        np.empty((n_blocks, 3)),
        np.empty((n_blocks, rules.max_leaves, 2 * n_outputs + 2)),
    )


def _rooms(binned: Binned, rows: Rows, rules: Rules, threads: int) -> list[Room]:
    n_columns, n_planes, n_words = len(binned.n_bins), len(rows.cells), binned.by_row.shape[1]
    if rules.symmetric:
        tallies = (
            threads,
            ABREAST,
            rules.max_leaves * ((int(binned.n_bins.max()) | (PAIRS_AT_ONCE - 1)) + 1) + _STAGGER,
        )
        running, n_listed = (threads, 1, 1, 2 * MOST_CODES), 0
    else:
        tallies = (threads, n_planes, 2 * n_words * CODES_PER_WORD * MOST_CODES)
        running, n_listed = (rules.max_leaves // 2 + 2, n_columns, n_planes, 2 * MOST_CODES), len(rows.leaf)
    if (needed := 8 * float(np.prod(running))) > machine.memory() / 2:
        raise InputError(
            f"{rules.max_leaves:,} leaves of {n_columns:,} columns need {needed / 1e9:.3g} GB for their histograms. "
            'Lower max_leaf_nodes, or set growth="symmetric".'
        )
    shared = (
        aligned_zeros(tallies, np.int64),
        aligned_zeros(running, np.int64),
        np.zeros((threads, 2, 8)),
        np.empty(n_listed, dtype=np.uint32),
    )
    return [
        Room(
            *shared,
            spare=np.empty(n_listed + 1, dtype=np.uint32),
            words=np.empty((n_words, ROWS_PER_CHUNK + _STAGGER), dtype=np.uint64),
            pairs=np.empty(2 * ROWS_PER_CHUNK, dtype=np.int64),
            gains=aligned_zeros((ABREAST + 1, 2 * MOST_CODES), np.float32),
            normals=_NORMALS,
            columns=np.empty(n_columns * (2 - rules.symmetric), dtype=np.int64),
            leaves=np.zeros((rules.max_leaves + 2, 8), dtype=np.int64),
            best=np.zeros((rules.max_leaves, 5)),
            values=np.empty((len(rows.scores) + 1, rules.max_leaves)),
        )
        for _ in range(threads)
    ]
