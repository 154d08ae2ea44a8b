"""Trees from a sample: the grower's input and memory, and the threads that share the work."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.models.trees import grower
from tenfold.models.trees.coding import Coded, code_table
from tenfold.models.trees.grower import Grown, Ranks, Rules, Source, Sums, Work
from tenfold.predictors.trees.ensemble import Ensemble, Tree
from tenfold.runtime.parallel import checkpoint, stream_tasks, task_rng, thread_count

# A task grows trees until it has covered about this many cells, so that small trees share its set-up.
CELLS_PER_TASK = 1 << 20
MOST_TREES_PER_TASK = 25
# With many classes, a lone tree tries all 511 splits of a category with ten levels in the node.
MOST_ENUMERATED = 10
# A subtree whose rows take no more than this grows on a copy of them, which stays in cache.
BYTES_PER_COPY = 1 << 21


@dataclass(frozen=True)
class TreePlan:
    """Checked settings for a set of trees. A `lone` tree searches harder, and breaks no tie at random."""

    n_members: int
    max_features: int
    max_depth: int | None
    min_split: int
    min_leaf: int
    bootstrap: bool
    max_bins: int | None
    seed: int
    entropy: bool = False
    min_decrease: float = 0.0
    max_leaves: int | None = None
    lone: bool = False
    vote: bool = False

    def grow(self, sample: Sample, n_jobs: int | None) -> tuple[Ensemble, Array, Vector]:
        """The trees, the rows that each `left_out`, and each column's mean share of the fall in impurity."""
        problem = TreeProblem.of(sample, self, n_jobs)
        seeds = member_seeds(self.seed, self.n_members).tolist()
        size = min(1 + CELLS_PER_TASK // (len(sample) * self.max_features), MOST_TREES_PER_TASK)
        size = min(size, 1 + len(seeds) // (8 * thread_count(n_jobs)))  # so that the threads end together
        batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
        task = partial(_grow_batch, problem, self.bootstrap, group_codes(sample))
        grown = stream_tasks(task, batches, n_jobs, portable=True)
        out_of_bag, shares = [], []

        def trees() -> Iterator[Tree]:
            for batch, bits, batch_shares in grown:
                out_of_bag.append(bits)
                shares.append(batch_shares)
                yield from batch

        # Closing stops the threads, should Ctrl-C come between two trees.
        with closing(grown):  # type: ignore[type-var]
            ensemble = Ensemble.of(trees(), sample.n_classes, self.n_members)
        ensemble = ensemble.voting() if self.vote else ensemble
        return ensemble, np.concatenate(out_of_bag), as_shares(np.concatenate(shares).sum(axis=0))


def columns_to_try(setting: object, n_columns: int) -> int:
    """The count that a `max_features` stands for."""
    if setting is None:
        return n_columns
    if isinstance(setting, str) and setting in ("sqrt", "log2"):
        return max(1, math.isqrt(n_columns) if setting == "sqrt" else int(math.log2(n_columns)))
    if isinstance(setting, Integral):
        if not isinstance(setting, bool) and 1 <= int(setting) <= n_columns:
            return int(setting)
    elif isinstance(setting, Real) and 0 < float(setting) <= 1:
        return max(1, int(float(setting) * n_columns * (1 + 1e-12)))  # 0.29 × 100 is just under 29
    raise InputError(
        f"max_features must be a count from 1 to {n_columns} (the number of columns), a share above 0 and "
        f'up to 1.0, "sqrt", "log2" or None; got {setting!r}.'
    )


@dataclass(frozen=True, eq=False)
class TreeProblem:
    """What every tree of a sample shares.

    `cases` has each row's target, weight and size. The first two are in units that are powers of two,
    which is exact, and keeps their squares within the range of a float.
    """

    coded: Coded
    cases: Matrix
    weight_unit: float
    rules: Rules

    @classmethod
    def of(cls, sample: Sample, plan: TreePlan, n_jobs: int | None) -> "TreeProblem":
        target_unit = 1.0 if sample.n_classes else unit_of(sample.y)
        weight_unit = unit_of(sample.weights)
        weights = np.maximum(sample.weights / weight_unit, 1e-100)  # the grower takes 0 for "no rows"
        # A row counts as at least one towards a node's size, so weights that sum to 1 still grow a tree.
        cases = np.column_stack([sample.y / target_unit, weights, np.maximum(sample.weights, 1)])
        # Whole weights are the sizes too, and their sums are exact.
        whole = weight_unit < 2**20 and bool((sample.weights % 1 == 0).all())
        # The variance of one class's indicator is half of the Gini impurity of two classes.
        by_indicator = sample.n_classes == 2 and not plan.entropy
        rules = Rules(
            0 if by_indicator else sample.n_classes,
            plan.max_features,
            min(plan.max_depth or len(sample), len(sample)),
            float(plan.min_split),
            float(plan.min_leaf),
            weight_unit if whole else 0.0,
            target_unit,
            plan.entropy,
            plan.min_decrease / target_unit / target_unit / (2 if by_indicator else 1),
            min(plan.max_leaves or 0, len(sample)),
            not plan.lone or plan.max_features < len(sample.table.schema),
            MOST_ENUMERATED if plan.lone else 0,
        )
        return cls(code_table(sample, plan.max_bins, n_jobs), cases, weight_unit, rules)


def unit_of(values: Vector) -> float:
    """The power of two at or below the largest value."""
    return math.ldexp(1.0, math.frexp(np.abs(values).max())[1] - 1)


class Grower:
    """Grows one tree after another in the same memory. Each thread needs its own.

    After each, `draws` says how often it drew each row, and `decreases` how much impurity each column removed.
    """

    def __init__(self, problem: TreeProblem) -> None:
        self._problem = problem
        self._work, self._sums, self._ranks, self._grown = _allocate(problem)
        self._whole = Source(np.empty_like(problem.cases), problem.coded.codes, problem.coded.starts)
        self._copy = _room_for_subtree(problem)
        self._lists = np.empty(4 * len(problem.cases) + 2)
        self._waiting = np.empty((problem.rules.max_leaves + 1, 5), dtype=np.int64)
        self._falls = np.empty(len(self._waiting))
        self._n_nodes = 0
        self.draws = np.ones(len(problem.cases), dtype=np.uint32)
        self.decreases = np.empty(len(problem.coded.starts))

    def grow(self, seed: int, bootstrap: bool, groups: Indices | None = None) -> Tree:
        """The tree of a seed, on a bootstrap sample of rows or `groups`, or else on the rows in `draws`."""
        problem, work = self._problem, self._work
        work.random[0] = seed
        if bootstrap:
            _draw(work.random, self.draws, groups)
        n_rows = grower.fill_bag(problem.cases, self.draws, self._whole.cases, work.rows)
        given = problem.coded, self._whole, self._copy, problem.rules
        memory = work, self._sums, self._ranks, self._grown
        scratch = self._lists, self._waiting, self._falls
        self._n_nodes, used = grower.grow(*given, *memory, n_rows, *scratch, self.decreases)
        if self._n_nodes == 0:
            self._lists = np.empty(4 * len(self._lists))
            return self.grow(seed, bootstrap, groups)
        links, values = self._grown.links[: self._n_nodes].copy(), self._grown.values[: self._n_nodes].copy()
        weights = self._grown.statistics[: self._n_nodes, grower.WEIGHT].astype(np.float32)
        return Tree(links, values, self._lists[:used].copy(), weights)

    def statistics(self) -> Matrix:
        """`Grown.statistics` of the last tree, in the problem's units."""
        return self._grown.statistics[: self._n_nodes].copy()


def _room_for_subtree(problem: TreeProblem) -> Source:
    """It has no rows if the tree grows best first, the table is small, or a subtree reads few of its columns."""
    widths = 1 << problem.coded.shifts
    rows = BYTES_PER_COPY // int(widths.sum() + problem.cases[0].nbytes)
    tries_few_columns = len(widths) > 16 * problem.rules.max_features
    if problem.rules.max_leaves or len(problem.cases) < 4 * rows or tries_few_columns:
        rows = 0
    codes = np.empty(rows * widths.sum() + 3, dtype=np.uint8)
    return Source(np.empty((rows, 3)), codes, (np.cumsum(widths) - widths) * rows)


def _allocate(problem: TreeProblem) -> tuple[Work, Sums, Ranks, Grown]:
    n_columns, n_rows = len(problem.coded.starts), len(problem.cases)
    n_codes, terms = int(problem.coded.n_codes.max()), max(problem.rules.n_classes, 1) + 1
    work = Work(
        random=np.empty(1, dtype=np.uint64),
        rows=np.empty(n_rows, dtype=np.uint32),
        pending=np.empty((n_rows + 1, 4), dtype=np.int64),
        columns=np.empty(n_columns, dtype=np.int64),
        constant=np.zeros((n_columns, 2), dtype=np.int64),
        label_of=np.zeros(terms, dtype=np.uint32),
        class_of=np.empty(terms, dtype=np.uint32),
        class_left=np.empty(terms),
        keys=np.empty(n_codes, dtype=np.int64),
        best_order=np.empty(n_codes, dtype=np.uint32),
        goes_right=np.zeros(n_codes, dtype=np.uint8),
    )
    sums = Sums(
        terms=np.empty(2 * n_rows),
        labels=np.empty(n_rows, dtype=np.uint32),
        spare=np.empty(n_rows, dtype=np.uint32),
        totals=np.empty(terms),
        tally=np.zeros(n_codes * terms),
        size_tally=np.zeros(n_codes),
        touched=np.zeros(n_codes // 64 + 1, dtype=np.uint64),
        order=np.empty(n_codes + 4, dtype=np.uint32),
    )
    ranks = Ranks(
        touched_words=np.zeros(n_codes // 64**2 + 1, dtype=np.uint64),
        touched_groups=np.zeros(n_codes // 64**3 + 1, dtype=np.uint64),
        before=np.empty(n_codes // 64 + 1, dtype=np.uint32),
        code_of=np.empty(n_codes + 4, dtype=np.uint32),
    )
    grown = Grown(
        links=np.empty((2 * n_rows, 3), dtype=np.uint32),
        values=np.empty(2 * n_rows),
        statistics=np.empty((2 * n_rows, 5)),
    )
    return work, sums, ranks, grown


def member_seeds(seed: int, count: int) -> Indices:
    """A larger ensemble of the same seed begins with the members of a smaller one."""
    return task_rng(seed).integers(2**63, size=count)


def group_codes(sample: Sample) -> Indices | None:
    """Each row's group, numbered from 0 with no number unused. A lone group cannot be resampled."""
    if sample.groups is None:
        return None
    codes = np.unique(sample.groups, return_inverse=True)[1].astype(np.int64)
    return codes if codes.any() else None


def bootstrap_draws(seed: int, n_rows: int, groups: Indices | None = None) -> Array:
    """How often the member of a seed draws each row. `groups` are `group_codes`."""
    draws = np.empty(n_rows, dtype=np.uint32)
    _draw(np.array([seed], dtype=np.uint64), draws, groups)
    return draws


def _draw(state: Array, draws: Array, groups: Indices | None) -> None:
    """Fill `draws`. Groups are drawn whole, so a row that is out of bag has no relative in the bag."""
    if groups is None:
        grower.draw_bootstrap(state, draws)
    else:
        of_groups = np.empty(groups.max() + 1, dtype=np.uint32)
        grower.draw_bootstrap(state, of_groups)
        draws[:] = of_groups[groups]


def left_out(draws: Array) -> Array:
    """A packed bit for every row that was not drawn."""
    return np.packbits(draws == 0, axis=-1, bitorder="little")


def _grow_batch(
    problem: TreeProblem, bootstrap: bool, groups: Indices | None, seeds: list[int]
) -> tuple[list[Tree], Array, Matrix]:
    """The trees, their `left_out` and their shares. Those are found together, to hold the GIL less often."""
    worker, trees = Grower(problem), []
    draws = np.ones((len(seeds), len(worker.draws)), dtype=np.uint32)
    decreases = np.empty((len(seeds), len(worker.decreases)))
    for index, seed in enumerate(seeds):
        checkpoint()
        worker.draws, worker.decreases = draws[index], decreases[index]
        trees.append(worker.grow(seed, bootstrap, groups))
    return trees, left_out(draws), as_shares(decreases)


def as_shares(values: Array) -> Array:
    """Values over their sum along the last axis, or zeros."""
    totals = values.sum(axis=-1, keepdims=True)
    return np.asarray(values / np.where(totals == 0, 1.0, totals))
