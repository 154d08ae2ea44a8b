"""One tree that knows each of its nodes."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tenfold.arrays import Array, Indices, Mask, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.predictors.base import Fit
from tenfold.predictors.explain.shares import Contributions
from tenfold.predictors.trees.ensemble import Ensemble, Tree, lists_levels
from tenfold.predictors.trees.layout import CHILD, COLUMN, SIDES
from tenfold.predictors.tuning import Tuning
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
        routes = route_ensemble(Tree(links, self.routes.values[kept], np.concatenate(parts)))
        known = (self.predictions, self.rows, self.weights, self.impurities, self.margins * splits)
        return Nodes(routes, *(each[kept] for each in known))


def route_ensemble(tree: Tree) -> Ensemble:
    """The tree, with each leaf's number written into it."""
    leaves = np.flatnonzero(tree.links[:, COLUMN] == 0)
    tree.links[leaves, CHILD] = tree.values[leaves] = leaves
    tree.links[leaves, SIDES] = 0
    return Ensemble.of([tree._replace(weights=None)], 0)


@record("decision_tree_fit")
class PrunedTree(Fit):
    """The chosen subtree, and the whole sequence that it was chosen from."""

    nodes: Nodes
    ccp_alpha: float
    alphas: Vector
    leaves: Indices
    risks: Vector
    tuning: Tuning | None

    def check(self) -> None:
        require(len(self.alphas) == len(self.leaves) == len(self.risks), "a size and a risk for each alpha")

    @property
    def fallback(self) -> str:
        return "take the larger branch"

    def check_schema(self, schema: Schema) -> None:
        self.nodes.routes.check_schema(schema)

    def typical(self, sample: Sample) -> None:
        """It needs nothing more."""

    def contributions(self, table: Table, typical: Matrix | None, n_jobs: int | None) -> Contributions:
        nodes = self.nodes
        return nodes.routes.shapley(nodes.predictions.reshape(len(nodes), -1).T, nodes.weights, table, n_jobs)

    def from_own_scale(self, scores: Matrix, n_classes: int) -> Matrix:
        return scores

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        return self.nodes.predictions[self.nodes.leaves_of(table, n_jobs)]
