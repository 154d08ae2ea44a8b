"""One pruned tree, and a forest's permutation importance."""

from functools import partial

import tenfold
from benchmarks.contest import Contest, Entry, Row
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


ROWS = [Row("T1", "one tree, pruned by 10-fold; diamonds", _tree_contest, {"rpart": 3})]
