"""One tree that knows each of its nodes: grown in full, cross-validated, and cut back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tenfold.arrays import Array, Indices, Mask, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.estimator.tuning import Curve, curve_from_folds, fold_errors, tuning_metric
from tenfold.models.trees.grower import IMPURITY, MARGIN, SIZE, TARGET, WEIGHT
from tenfold.models.trees.growing import Grower, Problem
from tenfold.models.trees.pruning import Sequence, sum_upward, weakest_links
from tenfold.predictors.trees.ensemble import Ensemble, Tree, lists_levels
from tenfold.predictors.trees.layout import CHILD, COLUMN, SIDES
from tenfold.resampling.folds import Split
from tenfold.resampling.losses import ROW_LOSSES, over_all_classes
from tenfold.runtime.parallel import checkpoint, run_tasks
from tenfold.store.records import record, require


@record("tree_nodes")
class Nodes:
    """A tree, with what each node saw in training.

    `routes` is an ensemble of one, whose leaves hold their own numbers. `predictions` has a number or a
    row of probabilities for each node. `margins` are the distances from thresholds to the nearest rows.
    """

    routes: Ensemble
    predictions: Array
    rows: Indices
    weights: Vector
    impurities: Vector
    margins: Vector

    def __len__(self) -> int:
        return len(self.routes.values)

    def check(self) -> None:
        require(len(self.routes) == 1 and self.routes.n_classes == 0, "one tree")
        require(self.predictions.dtype == np.float64 and self.predictions.ndim in (1, 2), "predictions")
        parts = (self.predictions, self.rows, self.weights, self.impurities, self.margins)
        require(all(len(part) == len(self) for part in parts), "statistics for each node")
        require(np.isfinite(self.predictions).all(), "a finite prediction in each node")
        leaves = np.flatnonzero(~self.is_split)
        require((self.routes.values[leaves] == leaves).all(), "leaves that hold their own numbers")

    @cached_property
    def child(self) -> Indices:
        return self.routes.links[:, CHILD].astype(np.int64)

    @cached_property
    def is_split(self) -> Mask:
        return np.asarray(self.routes.links[:, COLUMN] > 0)

    @cached_property
    def parent(self) -> Indices:
        """-1 for the root."""
        parent, splits = np.full(len(self), -1), np.flatnonzero(self.is_split)
        parent[self.child[splits]] = parent[self.child[splits] + 1] = splits
        return parent

    @cached_property
    def depth(self) -> Indices:
        depth, above = (self.parent >= 0).astype(np.int64), np.maximum(self.parent, 0)
        while above.any():  # each round doubles the reach
            depth, above = depth + depth[above], above[above]
        return depth

    def leaves_of(self, table: Table, n_jobs: int | None = None) -> Indices:
        return self.routes.predict(table, n_jobs).astype(np.int64)

    def ascend(self, leaves: Indices) -> Iterator[tuple[Indices, Indices]]:
        """Positions in `leaves` and their nodes, a level at a time, until all have passed the root."""
        rows, nodes = np.arange(len(leaves)), leaves
        while len(rows):
            yield rows, nodes
            rows, nodes = rows[nodes > 0], self.parent[nodes[nodes > 0]]

    def cut(self, splits: Mask, schema: Schema) -> "Nodes":
        """The subtree that keeps `splits`, each of which has its parent among them."""
        kept = np.append(True, splits[self.parent[1:]])
        links, lists = self.routes.links[kept], self.routes.lists
        links[:, CHILD] = (kept.cumsum() - 1)[links[:, CHILD]]
        links[~splits[kept], COLUMN] = 0
        listed = np.append(False, lists_levels(schema))[links[:, COLUMN]]
        parts = [lists[at : at + 1 + int(lists[at])] for at in [0, *links[listed, SIDES]]]
        links[listed, SIDES] = np.cumsum([len(part) for part in parts])[:-1]
        routes = _routes(Tree(links, self.routes.values[kept], np.concatenate(parts)))
        known = (self.predictions, self.rows, self.weights, self.impurities, self.margins * splits)
        return Nodes(routes, *(each[kept] for each in known))


def _routes(tree: Tree) -> Ensemble:
    """The tree, with each leaf's number written into it."""
    leaves = np.flatnonzero(tree.links[:, COLUMN] == 0)
    tree.links[leaves, CHILD] = tree.values[leaves] = leaves
    tree.links[leaves, SIDES] = 0
    return Ensemble.of([tree], 0)


@dataclass(frozen=True, eq=False)
class Cart:
    """Grows full trees on some of a sample's rows. They share one coding, since their splits are exact."""

    sample: Sample
    problem: Problem
    seed: int
    prune_by_error: bool
    smoothing: float

    def grow(self, rows: Indices) -> tuple[Nodes, Sequence]:
        """A tree and its pruning sequence, in the problem's units: see `in_data_units`."""
        sample, problem, grower = self.sample, self.problem, Grower(self.problem)
        grower.draws[:] = np.bincount(rows, minlength=len(sample))
        routes, statistics = _routes(grower.grow(self.seed, bootstrap=False)), grower.statistics()
        weights, risks = statistics[:, WEIGHT], statistics[:, IMPURITY]
        if sample.n_classes and not problem.rules.n_classes:
            risks = 2 * risks  # Gini impurity counts the indicators of both classes
        nodes = Nodes(
            routes,
            statistics[:, TARGET] * problem.rules.target_unit,
            statistics[:, SIZE].astype(np.int64),
            weights * problem.weight_unit,
            self.in_data_units(risks / weights),
            statistics[:, MARGIN],
        )
        if sample.n_classes or sample.weighted:
            counts, totals = self._tally(nodes, rows)
            nodes = replace(nodes, rows=counts)
        if sample.n_classes:
            nodes = replace(nodes, predictions=self._probabilities(totals, statistics[:, [SIZE]]))
        if self.prune_by_error:
            risks = np.sort(totals, axis=1)[:, :-1].sum(axis=1)
        return nodes, weakest_links(nodes.child, risks / weights[0])

    def in_data_units(self, risks: Vector) -> Vector:
        with np.errstate(over="ignore"):
            return risks * self.problem.rules.target_unit * self.problem.rules.target_unit

    def subtrees(self, sequence: Sequence, alphas: Vector) -> Indices:
        """The position in a sequence of each alpha, given in the data's units."""
        with np.errstate(over="ignore"):
            return sequence.at(alphas / self.problem.rules.target_unit / self.problem.rules.target_unit)

    def _tally(self, nodes: Nodes, rows: Indices) -> tuple[Indices, Matrix]:
        """Each node's number of rows, and weight of each class."""
        leaves = nodes.leaves_of(self.sample.table)[rows]
        sums = np.zeros((len(nodes), 1 + self.sample.n_classes))
        sums[:, 0] = np.bincount(leaves, minlength=len(nodes))
        if self.sample.n_classes:
            np.add.at(sums, (leaves, 1 + self.sample.y[rows]), self.problem.cases[rows, WEIGHT])
        sum_upward(nodes.child, sums)
        return sums[:, 0].astype(np.int64), sums[:, 1:]

    def _probabilities(self, totals: Matrix, sizes: Matrix) -> Matrix:
        """(n·shares + m·the root's shares) / (n + m), for a node of size n and a smoothing of m."""
        shares = totals / totals.sum(axis=1, keepdims=True)
        return np.asarray(shares + self.smoothing / (sizes + self.smoothing) * (shares[0] - shares))

    def cross_validate(self, alphas: Vector, folds: list[Split], n_jobs: int | None) -> Curve:
        errors, weights = zip(*run_tasks(partial(self._score_fold, alphas), folds, n_jobs), strict=True)
        return curve_from_folds(np.array(errors), np.array(weights))

    def _score_fold(self, alphas: Vector, split: Split) -> tuple[Vector, float]:
        """One tree scores every alpha: a subtree's loss is the sum of those that its leaves would have."""
        (nodes, sequence), test = self.grow(split[0]), self.sample.take(split[1])
        leaves, predictions = nodes.leaves_of(test.table), nodes.predictions
        subtrees, metric = self.subtrees(sequence, alphas), tuning_metric(test)
        if test.n_classes:
            present = predictions[0] > 0
            predictions = over_all_classes(predictions[:, present], present, len(split[0]))
        if metric == "auc":  # not a sum over rows
            return fold_errors(test, predictions[_stops(nodes, sequence, leaves, subtrees)])
        losses, total = np.zeros(len(nodes)), float(test.weights.sum())
        for rows, at in nodes.ascend(leaves):
            checkpoint()
            np.add.at(losses, at, ROW_LOSSES[metric](test.y[rows], predictions[at]) * test.weights[rows])
        return np.maximum(sequence.along(nodes.child, losses)[subtrees], 0) / total, total


def _stops(nodes: Nodes, sequence: Sequence, leaves: Indices, subtrees: Indices) -> Array:
    """The node at which each row stops in each subtree, as subtrees × rows."""
    stops = np.tile(leaves, (len(subtrees), 1))
    for rows, at in nodes.ascend(leaves):
        stops[:, rows] = np.where(sequence.first[at] > subtrees[:, None], at, stops[:, rows])
    return stops
