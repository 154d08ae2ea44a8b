"""Trees from a sample: the grower's input and memory, and the threads that share the work."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.models.trees import grower
from tenfold.models.trees.coding import Coded, code_table
from tenfold.models.trees.ensemble import Ensemble, Tree
from tenfold.models.trees.grower import IMPURITY, TARGET, WEIGHT, Rules, Work
from tenfold.parallel import checkpoint, run_tasks, task_rng

# A task grows trees until it has covered about this many cells, so that small trees share its set-up.
CELLS_PER_TASK = 1 << 20
MOST_TREES_PER_TASK = 25


@dataclass(frozen=True)
class Plan:
    """Checked settings for a set of trees."""

    n_trees: int
    max_features: int
    max_depth: int | None
    min_split: int
    min_leaf: int
    bootstrap: bool
    max_bins: int | None
    seed: int


@dataclass(frozen=True, eq=False)
class Problem:
    """What every tree of a sample shares.

    `cases` has each row's target, weight and size. The first two are in units that are powers of two,
    which is exact, and keeps their squares within the range of a float.
    """

    coded: Coded
    cases: Matrix
    weight_unit: float
    rules: Rules

    @classmethod
    def of(cls, sample: Sample, plan: Plan, n_jobs: int | None) -> "Problem":
        target_unit = 1.0 if sample.n_classes else _unit(sample.y)
        weight_unit = _unit(sample.weights)
        weights = np.maximum(sample.weights / weight_unit, 1e-100)  # the grower takes 0 for "no rows"
        # A row counts as at least one towards a node's size, so weights that sum to 1 still grow a tree.
        cases = np.column_stack([sample.y / target_unit, weights, np.maximum(sample.weights, 1)])
        rules = Rules(
            sample.n_classes if sample.n_classes > 2 else 0,
            plan.max_features,
            min(plan.max_depth or len(sample), len(sample)),
            float(plan.min_split),
            float(plan.min_leaf),
            target_unit,
        )
        return cls(code_table(sample, plan.max_bins, n_jobs), cases, weight_unit, rules)


def _unit(values: Vector) -> float:
    return math.ldexp(1.0, math.frexp(np.abs(values).max())[1] - 1)


class Grower:
    """Grows one tree after another in the same memory. Each thread needs its own."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._work = _allocate(problem)
        self._lists = np.empty(4 * len(problem.cases) + 2)
        self._n_nodes = 0
        self.draws = np.ones(len(problem.cases), dtype=np.uint32)

    def grow(self, seed: int, bootstrap: bool) -> Tree:
        """The tree of a seed. `draws` then says how often it drew each row."""
        problem, work = self._problem, self._work
        work.random[0] = seed
        if bootstrap:
            grower.draw_bootstrap(work.random, self.draws)
        else:
            self.draws.fill(1)
        n_rows = grower.fill_bag(problem.cases, self.draws, work.cases, work.rows)
        self._n_nodes, used = grower.grow(problem.coded, problem.rules, work, n_rows, self._lists)
        if self._n_nodes == 0:
            self._lists = np.empty(4 * len(self._lists))
            return self.grow(seed, bootstrap)
        links, values = work.links[: self._n_nodes].copy(), work.values[: self._n_nodes].copy()
        return Tree(links, values, self._lists[:used].copy())

    def statistics(self) -> Matrix:
        """For each node of the last tree: its mean (unless of many classes), weight, size and impurity."""
        problem, statistics = self._problem, self._work.statistics[: self._n_nodes].copy()
        statistics[:, TARGET] *= problem.rules.target_unit
        statistics[:, WEIGHT] *= problem.weight_unit
        statistics[:, IMPURITY] *= problem.weight_unit * problem.rules.target_unit**2
        return statistics


def _allocate(problem: Problem) -> Work:
    n_columns, n_rows = problem.coded.codes.shape
    n_codes, terms = int(problem.coded.n_codes.max()), max(problem.rules.n_classes, 1) + 1
    return Work(
        random=np.empty(1, dtype=np.uint64),
        cases=np.empty((n_rows, 3)),
        rows=np.empty(n_rows, dtype=np.uint32),
        spare=np.empty(n_rows, dtype=np.uint32),
        pending=np.empty((n_rows + 1, 4), dtype=np.int64),
        columns=np.empty(n_columns, dtype=np.int64),
        constant=np.zeros((n_columns, 2), dtype=np.int64),
        terms=np.empty(2 * n_rows),
        totals=np.empty(terms),
        labels=np.empty(n_rows, dtype=np.uint32),
        label_of=np.zeros(terms, dtype=np.uint32),
        class_of=np.empty(terms, dtype=np.uint32),
        class_left=np.empty(terms),
        tally=np.zeros(n_codes * terms),
        size_tally=np.zeros(n_codes),
        touched=np.zeros(n_codes // 64 + 1, dtype=np.uint64),
        order=np.empty(n_codes + 4, dtype=np.uint32),
        keys=np.empty(n_codes, dtype=np.int64),
        best_order=np.empty(n_codes, dtype=np.uint32),
        goes_right=np.zeros(n_codes, dtype=np.uint8),
        links=np.empty((2 * n_rows, 3), dtype=np.uint32),
        values=np.empty(2 * n_rows),
        statistics=np.empty((2 * n_rows, 4)),
    )


def grow_ensemble(sample: Sample, plan: Plan, n_jobs: int | None) -> tuple[Ensemble, Array]:
    """The trees, and for each a packed bit for every row that was out of its bag."""
    problem = Problem.of(sample, plan, n_jobs)
    seeds = task_rng(plan.seed).integers(2**63, size=plan.n_trees).tolist()
    size = min(1 + CELLS_PER_TASK // (len(sample) * plan.max_features), MOST_TREES_PER_TASK)
    batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    grown = run_tasks(partial(_grow_batch, problem, plan.bootstrap), batches, n_jobs)
    trees, out_of_bag = zip(*(each for batch in grown for each in batch), strict=True)
    return Ensemble.of(trees, sample.n_classes), np.stack(out_of_bag)


def _grow_batch(problem: Problem, bootstrap: bool, seeds: list[int]) -> list[tuple[Tree, Array]]:
    worker, grown = Grower(problem), []
    for seed in seeds:
        checkpoint()
        tree = worker.grow(seed, bootstrap)
        grown.append((tree, np.packbits(worker.draws == 0, bitorder="little")))
    return grown
