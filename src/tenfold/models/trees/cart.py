"""One tree that knows each of its nodes: grown in full, cross-validated, and cut back."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.estimator.tuning import Curve, curve_from_folds, fold_errors, tuning_metric
from tenfold.models.trees.grower import IMPURITY, MARGIN, SIZE, TARGET, WEIGHT
from tenfold.models.trees.growing import Grower, TreeProblem
from tenfold.models.trees.pruning import Sequence, sum_upward, weakest_links
from tenfold.numerics.probabilities import over_all_classes
from tenfold.predictors.trees.tree import Nodes, route_ensemble
from tenfold.resampling.folds import Split
from tenfold.resampling.losses import ROW_LOSSES
from tenfold.runtime.parallel import checkpoint, run_tasks


@dataclass(frozen=True, eq=False)
class Cart:
    """Grows full trees on some of a sample's rows. They share one coding, since their splits are exact."""

    sample: Sample
    problem: TreeProblem
    seed: int
    prune_by_error: bool
    smoothing: float

    def grow(self, rows: Indices) -> tuple[Nodes, Sequence]:
        """A tree and its pruning sequence, in the problem's units: see `in_data_units`."""
        sample, problem, grower = self.sample, self.problem, Grower(self.problem)
        grower.draws[:] = np.bincount(rows, minlength=len(sample))
        routes, statistics = route_ensemble(grower.grow(self.seed, bootstrap=False)), grower.statistics()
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
