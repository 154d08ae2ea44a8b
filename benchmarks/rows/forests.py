"""Fitting forests, and predicting with them.

Every forest is fitted on the same rows and scored on others. tenfold's time includes its out-of-bag
predictions, which the peers are spared. scikit-learn and intelex take no categories, and get their codes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

import tenfold
from benchmarks import workloads
from benchmarks.contest import FASTEST, OURS, Contest, Entry, Row
from benchmarks.r import r_entry


@dataclass(frozen=True, eq=False)
class Task:
    """A table whose first `n_train` rows are for training. `shortened` peers grow fewer trees."""

    X: Any
    y: np.ndarray
    n_train: int
    n_trees: int
    classify: bool
    shortened: dict[str, int]

    def parts(self, values: Any) -> tuple[Any, Any]:
        return values[: self.n_train], values[self.n_train :]

    def numeric(self) -> np.ndarray:
        if isinstance(self.X, np.ndarray):
            return self.X
        text = self.X.select_dtypes(exclude="number")
        codes = {name: pd.factorize(text[name], sort=True)[0] for name in text}
        return np.ascontiguousarray(self.X.assign(**codes), dtype=np.float64)

    @property
    def max_features(self) -> int:
        return math.isqrt(self.X.shape[1]) if self.classify else self.X.shape[1] // 3

    @property
    def min_split(self) -> int:
        return 2 if self.classify else 6

    def trees(self, name: str) -> int:
        return self.shortened.get(name, self.n_trees)

    def error(self, predicted: np.ndarray) -> float:
        """The test rows' error rate in percent, or their RMSE."""
        y = self.parts(self.y)[1]
        return float(
            100 * np.mean(predicted != y) if self.classify else np.sqrt(np.mean((predicted - y) ** 2))
        )


def _shuffled(X: Any, y: np.ndarray, n_trees: int, *, classify: bool) -> Task:
    """A real table, with a fifth of its rows held out."""
    order = np.random.default_rng(0).permutation(len(y))
    return Task(X.take(order, axis=0), y[order], len(y) * 4 // 5, n_trees, classify, {})


@cache
def synthetic() -> Task:
    X, y = make_classification(150_000, 50, n_informative=20, flip_y=0.05, random_state=0)
    return Task(X, y, 100_000, 100, True, {"scikit-learn": 15, "ydf": 10, "ranger": 5})


@cache
def diamonds() -> Task:
    return _shuffled(*workloads.diamonds(), 100, classify=False)


@cache
def digits() -> Task:
    cells = workloads.shared_table("mnist5k.csv.gz", header=None).to_numpy()
    return _shuffled(cells[:, :-1].astype(np.float64), cells[:, -1], 100, classify=True)


@cache
def ames() -> Task:
    table = workloads.r_table("modeldata", "ames")
    text = table.select_dtypes(exclude="number").fillna("None")  # a level, which the package reads as a gap
    X = table.drop(columns="Sale_Price").assign(**text)
    return _shuffled(X, np.log(table["Sale_Price"].to_numpy()), 500, classify=False)


def _forest(task: Task, name: str, threads: int, n_trees: int) -> Any:
    """An unfitted forest from one of the libraries that share scikit-learn's interface."""
    if name == "intelex":
        from sklearnex import ensemble as library
    elif name == "scikit-learn":
        from sklearn import ensemble as library
    else:
        library = tenfold
    kind = library.RandomForestClassifier if task.classify else library.RandomForestRegressor
    settings = {"max_features": task.max_features, "min_samples_split": task.min_split}
    return kind(n_estimators=n_trees, n_jobs=threads, random_state=0, **settings)


# The last forest that each library fitted to each task, so that timing predictions needs no second fit.
_fitted: dict[tuple[Task, str], Any] = {}


def _fitting(task: Task, name: str, threads: int) -> Entry:
    X, X_test = task.parts(task.X if name == OURS else task.numeric())
    y, n_trees = task.parts(task.y)[0], task.trees(name)

    def fit() -> Any:
        _fitted[task, name] = _forest(task, name, threads, n_trees).fit(X, y)
        return _fitted[task, name]

    return Entry(
        fit,
        (lambda forest: task.error(forest.predict(X_test))) if n_trees == task.n_trees else None,
        warm_up=lambda: _forest(task, name, threads, 2).fit(X[:2000], y[:2000]),
        scale=task.n_trees / n_trees,
    )


def _ydf(task: Task, threads: int) -> Entry:
    import ydf

    train, test = task.parts(pd.DataFrame(task.X).rename(columns=str).assign(target=task.y))
    n_trees = task.trees("ydf")

    def fit(n_trees: int, rows: pd.DataFrame) -> Any:
        learner = ydf.RandomForestLearner(
            label="target",
            task=ydf.Task.CLASSIFICATION if task.classify else ydf.Task.REGRESSION,
            num_trees=n_trees,
            num_candidate_attributes=task.max_features,
            max_depth=-1,
            min_examples=task.min_split // 2,  # ydf limits the leaves, and not the nodes that are split
            compute_oob_performances=False,
            num_threads=threads,
        )
        return learner.train(rows, verbose=0)

    def score(forest: Any) -> float:
        return task.error(forest.predict_class(test).astype(int) if task.classify else forest.predict(test))

    return Entry(
        partial(fit, n_trees, train),
        score if n_trees == task.n_trees else None,
        warm_up=partial(fit, 2, train[:2000]),
        scale=task.n_trees / n_trees,
    )


def _ranger(task: Task, threads: int) -> Entry:
    n_trees = task.trees("ranger")
    factors = "ignore" if isinstance(task.X, np.ndarray) else "order"  # "order" fails if there are none
    return r_entry(
        "ranger",
        {"X": task.X, "y": task.y},
        setup=f"train <- 1:{task.n_train}; x <- X[train, ]; y <- {'factor' * task.classify}(y[train])",
        # ranger splits a node that is larger than min.node.size.
        call=f"ranger(x = x, y = y, num.trees = {n_trees}, mtry = {task.max_features}, "
        f'min.node.size = {task.min_split - 1}, respect.unordered.factors = "{factors}", oob.error = FALSE, '
        f"num.threads = {threads}, seed = 1000001, verbose = FALSE)",
        result=f"as.numeric(as.character(predict(fit, X[-train, ], num.threads = {threads})$predictions))",
        score=task.error if n_trees == task.n_trees else None,
        scale=task.n_trees / n_trees,
    )


def _within_points(points: float, ours: float, peers: dict[str, float]) -> tuple[bool | None, str]:
    if not peers:
        return None, f"error {ours:.2f}%"
    best = min(peers, key=peers.__getitem__)
    return ours <= peers[best] + points, f"error {ours:.2f}%, {best} {peers[best]:.2f}% (within {points})"


def near(peer: str, ours: float, peers: dict[str, float]) -> tuple[bool | None, str]:
    if peer not in peers:
        return None, f"RMSE {ours:.4g}"
    ratio = ours / peers[peer]
    return ratio <= 1.02, f"RMSE {ours:.4g}, {ratio:.3f}× {peer}'s (at most 1.02)"


def _fit_contest(make: Callable[[], Task], names: list[str], judge: Any, threads: int) -> Contest:
    task = make()
    peers = {name: partial(_fitting, task, name, threads) for name in ("intelex", "scikit-learn")}
    others = {"ydf": _ydf, "ranger": _ranger}
    peers |= {name: partial(others[name], task, threads) for name in names}
    return Contest(_fitting(task, OURS, threads), peers, judge)


def _predicting(task: Task, name: str, threads: int) -> Entry:
    forest = _fitted[task, name] if (task, name) in _fitted else _fitting(task, name, threads).run()
    X = task.X if name == OURS else task.numeric()
    return Entry(partial(forest.predict, X), scale=task.n_trees / task.trees(name))


def _predict_contest(make: Callable[[], Task], threads: int) -> Contest:
    peers = {name: partial(_predicting, make(), name, threads) for name in ("intelex", "scikit-learn")}
    return Contest(_predicting(make(), OURS, threads), peers)


ROWS = [
    Row(
        "F1",
        "forest, 100 trees; two classes, 100,000 × 50",
        partial(_fit_contest, synthetic, ["ydf", "ranger"], partial(_within_points, 0.2)),
        {FASTEST: 2.5, "scikit-learn": 10},
    ),
    Row(
        "F2",
        "forest, 100 trees; diamonds, price",
        partial(_fit_contest, diamonds, ["ydf", "ranger"], partial(near, "ranger")),
        {FASTEST: 2, "scikit-learn": 4},
    ),
    Row(
        "F3",
        "forest, 100 trees; MNIST digits",
        partial(_fit_contest, digits, [], partial(_within_points, 0.5)),
        {FASTEST: 2},
    ),
    Row(
        "F4",
        "forest, 500 trees; Ames, log price",
        partial(_fit_contest, ames, ["ranger"], partial(near, "ranger")),
        {FASTEST: 1.5, "scikit-learn": 4},
    ),
    Row(
        "FP.1",
        "predicting 150,000 rows with F1",
        partial(_predict_contest, synthetic),
        {FASTEST: 1.5, "scikit-learn": 3},
    ),
    Row(
        "FP.2",
        "predicting 53,940 rows with F2",
        partial(_predict_contest, diamonds),
        {FASTEST: 1.5, "scikit-learn": 3},
    ),
]
