"""Decision trees, pruned by cross-validation (Breiman, Friedman, Olshen and Stone 1984)."""

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tenfold.arrays import Array, Indices, Vector
from tenfold.data.sample import Sample
from tenfold.errors import plural, printable
from tenfold.estimator.base import Classifier, Estimator, Regressor
from tenfold.estimator.tuning import choose
from tenfold.interface.settings import check_choice, check_count, check_grid, check_number, is_auto, is_list
from tenfold.interface.summary import Part, format_number
from tenfold.models.trees.cart import Cart
from tenfold.models.trees.growing import TreePlan, TreeProblem, as_shares, columns_to_try
from tenfold.models.trees.pruning import Sequence
from tenfold.models.trees.rules import Lines, Reader
from tenfold.predictors.trees.layout import COLUMN
from tenfold.predictors.trees.tree import PrunedTree
from tenfold.resampling.folds import resolve_folds
from tenfold.runtime.parallel import root_seed
from tenfold.store.records import saveable_estimator, with_parameters

# The AUC costs a sort for each subtree in each fold, so it judges no more than this many.
MOST_AUC_SUBTREES = 100
MOST_RULES_IN_SUMMARY = 20


@with_parameters
class _DecisionTree(Estimator[PrunedTree]):
    unrestrained = ("ccp_alpha", 0.0)

    _: KW_ONLY
    ccp_alpha: Any = "auto"
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: int | float | str | None = None
    cv: Any = "auto"
    rule: str = "min"
    random_state: Any = 0
    n_jobs: int | None = -1

    def _plan(self, sample: Sample) -> TreePlan:
        leaves = self.max_leaf_nodes
        return TreePlan(
            n_members=1,
            max_features=columns_to_try(self.max_features, len(sample.table.schema)),
            max_depth=None if self.max_depth is None else check_count("max_depth", self.max_depth),
            min_split=check_count("min_samples_split", self.min_samples_split, 2),
            min_leaf=check_count("min_samples_leaf", self.min_samples_leaf),
            bootstrap=False,
            max_bins=None,
            seed=root_seed(self.random_state),
            min_decrease=check_number("min_impurity_decrease", self.min_impurity_decrease),
            max_leaves=None if leaves is None else check_count("max_leaf_nodes", leaves, 2),
            lone=True,
        )

    def _cart(self, sample: Sample, plan: TreePlan) -> Cart:
        return Cart(sample, TreeProblem.of(sample, plan, self.n_jobs), plan.seed, False, 0.0)

    def _learn(self, sample: Sample) -> PrunedTree:
        grid = None if is_auto(self.ccp_alpha) else check_grid("ccp_alpha", self.ccp_alpha)
        cart = self._cart(sample, self._plan(sample))
        nodes, sequence = cart.grow(np.arange(len(sample)))
        tuning = None
        if grid is None:
            grid = cart.in_data_units(_typical_alphas(sequence, sample.metric))
        if is_list(self.ccp_alpha) or (is_auto(self.ccp_alpha) and len(sample) > 1):
            curve = cart.cross_validate(grid, resolve_folds(self.cv, sample, 10, cart.seed), self.n_jobs)
            curve = replace(curve, extras={"leaves": sequence.leaves[cart.subtrees(sequence, grid)]})
            tuning = choose({"ccp_alpha": grid}, curve, self.rule, cart.sample)
        alpha = grid[[0 if tuning is None else tuning.chosen]]
        pruned = nodes.cut(sequence.first <= cart.subtrees(sequence, alpha), sample.table.schema)
        alphas, risks = cart.in_data_units(sequence.alphas), cart.in_data_units(sequence.risks)
        return PrunedTree(pruned, float(alpha[0]), alphas, sequence.leaves, risks, tuning)

    @property
    def ccp_alpha_(self) -> float:
        """The price of a leaf at which the tree was pruned."""
        return self._model.ccp_alpha

    @property
    def pruning_path_(self) -> pd.DataFrame:
        """Every subtree of the pruning sequence, from the root alone: `alpha`, `leaves` and `risk`.

        The risk is the mean training loss. A subtree is the best from its alpha up to that of the row before.
        """
        model = self._model
        return pd.DataFrame({"alpha": model.alphas, "leaves": model.leaves, "risk": model.risks})

    @property
    def feature_importances_(self) -> Vector:
        """Each column's share of the pruned tree's fall in impurity. It flatters columns of many values."""
        nodes = self._model.nodes
        splits, totals = np.flatnonzero(nodes.is_split), nodes.impurities * (nodes.weights / nodes.weights[0])
        falls = np.maximum(totals[splits] - totals[nodes.child[splits]] - totals[nodes.child[splits] + 1], 0)
        by_column = np.bincount(nodes.routes.links[splits, COLUMN] - 1, falls, len(self._state.schema))
        return self._state.by_source(as_shares(by_column))

    @property
    def nodes_(self) -> pd.DataFrame:
        """A row for each node, from left to right with parents first, indexed by the numbers that `apply` gives.

        It has the node's `parent`, `depth` and the `condition` that leads to it; the `column` and `threshold`
        that split it, unless it `is_leaf`; and its `rows`, `weight`, `impurity`, `prediction` and any `p_<class>`.
        """
        nodes, reader = self._model.nodes, self._reader()
        conditions = {node: reader.phrase(last) if last else "" for node, last, _ in reader.walk()}
        values, names = nodes.routes.values, np.array([None, *self._state.schema.names])
        columns = {
            "parent": nodes.parent,
            "depth": nodes.depth,
            "condition": pd.Series(conditions).sort_index(),
            "is_leaf": ~nodes.is_split,
            "column": names[nodes.routes.links[:, COLUMN]],
            "threshold": np.where(nodes.is_split & np.isfinite(values), values, np.nan),
            "rows": nodes.rows,
            "weight": nodes.weights,
            "impurity": nodes.impurities,
        }
        return pd.DataFrame(columns | self._outcomes()).loc[list(conditions)].rename_axis("node")

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return int(self._model.nodes.depth.max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return (len(self._model.nodes) + 1) // 2

    def apply(self, X: Any) -> Indices:
        """The number of each row's leaf."""
        return self._model.nodes.leaves_of(self._table(X), self.n_jobs)

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """A sparse matrix of rows × nodes, with 1 where the row passes through the node."""
        nodes, leaves = self._model.nodes, self.apply(X)
        ends = np.cumsum(nodes.depth[leaves] + 1)
        visited = np.empty(ends[-1] if len(ends) else 0, dtype=np.int64)
        for height, (rows, at) in enumerate(nodes.ascend(leaves)):
            visited[ends[rows] - 1 - height] = at
        cells = np.ones_like(visited), visited, np.append(0, ends)
        return sparse.csr_matrix(cells, shape=(len(leaves), len(nodes)))

    def explain(self, X: Any) -> pd.DataFrame:
        """Each row's path in words: every `node` that it reaches, by which `condition`, and what was predicted there.

        The frame is indexed by the row's position in X, and by depth.
        """
        paths = self.decision_path(X)
        steps = self.nodes_.loc[paths.indices].reset_index()
        steps["row"] = np.repeat(np.arange(paths.shape[0]), np.diff(paths.indptr))
        return steps.set_index(["row", "depth"])[["node", "condition", "rows", *self._outcomes()]]

    def rules(self, max_depth: int | None = None) -> str:
        """One line of if-then text for each leaf, or for each node at `max_depth`, with its training rows."""
        nodes, reader, lines = self._model.nodes, self._reader(), []
        depth = None if max_depth is None else check_count("max_depth", max_depth)
        for node, _, conditions in reader.walk(depth):
            if not nodes.is_split[node] or nodes.depth[node] == depth:
                premise = f"if {reader.rule(conditions)} then" if conditions else "always"
                lines.append(f"{premise} {self._conclusion(node)}")
        return Lines("\n".join(lines))

    def _reader(self) -> Reader:
        return Reader(self._model.nodes, self._state.schema, self._state.had_gaps)

    def _outcomes(self) -> dict[str, Array]:
        return {"prediction": self._model.nodes.predictions}

    def _conclusion(self, node: int) -> str:
        nodes = self._model.nodes
        return f"{format_number(float(nodes.predictions[node]))} ({plural(nodes.rows[node], 'row')})"

    def _describe(self) -> list[Part]:
        facts = {"leaves": self.get_n_leaves(), "depth": self.get_depth(), "ccp_alpha": self.ccp_alpha_}
        if self.get_n_leaves() <= MOST_RULES_IN_SUMMARY:
            rules = self.rules().splitlines()
        else:
            rules = ["The first three levels follow; rules() has them all.", *self.rules(3).splitlines()]
        return [pd.Series(facts, dtype=object), *self._describe_tuning(), *rules]


def _typical_alphas(sequence: Sequence, metric: str | None) -> Vector:
    """For each subtree, the geometric middle of its range. The root's is so high that no fold splits."""
    roots = np.sqrt(sequence.alphas)
    alphas: Vector = np.append(2 * sequence.risks[0], roots[1:] * roots[:-1])
    if metric == "auc" and len(alphas) > MOST_AUC_SUBTREES:
        alphas = alphas[np.unique(np.geomspace(1, len(alphas), MOST_AUC_SUBTREES).round().astype(int)) - 1]
    return alphas


@saveable_estimator("decision_tree_regressor")
class DecisionTreeRegressor(_DecisionTree, Regressor[PrunedTree]):
    """A regression tree with exact splits, grown in full and pruned to the least risk + α·leaves.

    The risk is the mean squared error in training. A split parts a category into the best two sets of
    levels, and learns a side for gaps. A level or a gap that its node never saw takes the larger branch.

    Parameters
    ----------
    ccp_alpha : "auto", float or list of floats
        The price α of a leaf, on scikit-learn's scale. "auto" cross-validates every subtree of
        `pruning_path_`. 0 removes only the branches that lower the risk by nothing.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split, min_samples_leaf : int
        The least size of a node that is split, and of a leaf. A row counts as its weight, but at least as one.
    min_impurity_decrease : float
        A split must lower the whole tree's mean impurity by this much.
    max_leaf_nodes : int, optional
        Grow to at most this many leaves, always making the best split next.
    max_features : int, float, "sqrt", "log2" or None
        The columns tried at each split, as in `RandomForestRegressor`. None is all of them.
    cv : "auto", int, splitter or list of splits
        The folds that choose α. "auto" is ten.
    rule : "min" or "1se"
        Take the subtree of least error, or the smallest within one standard error of it.
    random_state : int
        Seeds the folds, and the draws of `max_features`.
    n_jobs : int
        Threads; -1 is every core.
    """


@saveable_estimator("decision_tree_classifier")
class DecisionTreeClassifier(_DecisionTree, Classifier[PrunedTree]):
    """A classification tree with exact splits, pruned by cross-validation.

    The folds score the Brier score; or the error rate, with `prune_by="error"`; or else, with `smoothing`,
    the log loss, which a leaf of one class would otherwise make infinite.

    Parameters
    ----------
    criterion : "gini" or "entropy"
        The impurity that splits lower. Entropy is in bits.
    prune_by : "impurity" or "error"
        The risk that pruning counts: the impurity, as in scikit-learn, or the share of rows that are
        misclassified, as in rpart. "misclassification" is another name for "error".
    smoothing : float
        Add this many rows, in the training shares of the classes, to each leaf, so that no probability is 0.

    The others are those of `DecisionTreeRegressor`.
    """

    _: KW_ONLY
    criterion: str = "gini"
    ccp_alpha: Any = "auto"
    prune_by: str = "impurity"
    smoothing: float = 0.0

    def _cart(self, sample: Sample, plan: TreePlan) -> Cart:
        entropy = check_choice("criterion", self.criterion, ("gini", "entropy")) == "entropy"
        risk = check_choice("prune_by", self.prune_by, ("impurity", "error", "misclassification"))
        smoothing = check_number("smoothing", self.smoothing)
        metric = "error" if risk != "impurity" else "log_loss" if smoothing else "brier"
        sample = replace(sample, metric=sample.metric or metric)
        problem = TreeProblem.of(sample, replace(plan, entropy=entropy), self.n_jobs)
        return Cart(sample, problem, plan.seed, risk != "impurity", smoothing)

    def _outcomes(self) -> dict[str, Array]:
        shares = self._model.nodes.predictions
        chances = {f"p_{name}": shares[:, k] for k, name in enumerate(self.classes_)}
        return {"prediction": self.classes_[shares.argmax(axis=1)], **chances}

    def _conclusion(self, node: int) -> str:
        nodes = self._model.nodes
        best, share = nodes.predictions[node].argmax(), nodes.predictions[node].max()
        return f"{printable(self.classes_[best])} (p = {share:.2f}, {plural(nodes.rows[node], 'row')})"
