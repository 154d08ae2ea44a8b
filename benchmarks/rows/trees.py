"""One pruned tree, and a forest's permutation importance."""

from functools import partial

import numpy as np
from scipy.stats import spearmanr

import tenfold
from benchmarks.contest import Contest, Entry, Row, Timed
from benchmarks.r import r_entry
from benchmarks.rows.forests import diamonds, near


def _tree_contest(threads: int) -> Contest:
    """Both grow to rpart's default node sizes, and keep the subtree of least ten-fold error."""
    task = diamonds()
    (X, X_test), y = task.parts(task.X), task.parts(task.y)[0]
    tree = tenfold.DecisionTreeRegressor(min_samples_split=20, min_samples_leaf=7, n_jobs=threads)
    rpart = partial(
        r_entry,
        "rpart",
        {"X": task.X, "y": task.y},
        setup=f"train <- 1:{task.n_train}; rows <- cbind(X, target = y)[train, ]; set.seed(1)",
        call="{full <- rpart(target ~ ., rows, cp = 0, xval = 10, maxcompete = 0, maxsurrogate = 0); "
        'prune(full, full$cptable[which.min(full$cptable[, "xerror"]), "CP"])}',
        result="predict(fit, X[-train, ])",
        score=task.error,
    )
    ours = Entry(partial(tree.fit, X, y), lambda fitted: task.error(fitted.predict(X_test)))
    return Contest(ours, {"rpart": rpart}, partial(near, "rpart"))


def _importance_contest(threads: int) -> Contest:
    """ranger finds importance only while it fits, so its time is that of a fit with it, less one without.

    Both fits have every tree, because the difference of two short ones is mostly noise.
    """
    task = diamonds()
    X, y = task.parts(task.X)[0], task.parts(task.y)[0]
    forest = tenfold.RandomForestRegressor(task.n_trees, n_jobs=threads).fit(X, y)

    def fit(importance: str, result: str) -> Entry:
        call = (
            f"ranger(x = X, y = y, num.trees = {task.n_trees}, mtry = {task.max_features}, "
            f'importance = "{importance}", '
            f'respect.unordered.factors = "order", num.threads = {threads}, seed = 1000001, verbose = FALSE)'
        )
        return r_entry("ranger", {"X": X, "y": y}, call, result=result)

    def ranger() -> Entry:
        both, plain = fit("permutation", "fit$variable.importance"), fit("none", "0")

        def run() -> Timed:
            seconds, importances = both.run()
            return Timed(seconds - plain.run().seconds, importances)

        return Entry(run, np.asarray, warm_up=plain.warm_up)

    ours = Entry(partial(forest.importance, X, y), lambda frame: frame["importance"][X.columns].to_numpy())
    return Contest(ours, {"ranger": ranger}, _same_ranks)


def _same_ranks(ours: np.ndarray, peers: dict[str, np.ndarray]) -> tuple[bool | None, str]:
    if "ranger" not in peers:
        return None, ""
    agreement = spearmanr(ours, peers["ranger"]).statistic
    return agreement >= 0.9, f"rank correlation with ranger's {agreement:.2f} (at least 0.9)"


ROWS = [
    Row("FI", "out-of-bag permutation importance of F2", _importance_contest, {"ranger": 4}),
    Row("T1", "one tree, pruned by 10-fold; diamonds", _tree_contest, {"rpart": 3}),
]
