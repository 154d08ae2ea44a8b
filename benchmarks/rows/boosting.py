"""Fitting boosted trees, and predicting with them. Every model is scored on rows that it did not see."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import tenfold
from benchmarks import accuracy_tables
from benchmarks.contest import FASTEST, OURS, Contest, Entry, Row
from tenfold.findings import collecting

_TEST_ROWS = 50_000


@cache
def table(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    informative = min(20, n_columns // 2 + 5)
    return make_classification(
        n_rows + _TEST_ROWS, n_columns, n_informative=informative, flip_y=0.05, random_state=0
    )


def best_first(name: str, threads: int, n_trees: int = 100) -> Any:
    """31 leaves, a rate of 0.1 and 255 bins, with each library's own limits on a leaf."""
    if name == "LightGBM":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(n_estimators=n_trees, num_leaves=31, max_bin=255, n_jobs=threads, verbose=-1)
    if name == "XGBoost":
        from xgboost import XGBClassifier

        shape = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0, "max_bin": 255}
        return XGBClassifier(n_estimators=n_trees, learning_rate=0.1, n_jobs=threads, **shape)
    return tenfold.GradientBoostingClassifier(n_trees, learning_rate=0.1, growth="best_first", n_jobs=threads)


def symmetric(name: str, threads: int) -> Any:
    if name == "CatBoost":
        from catboost import CatBoostClassifier

        return CatBoostClassifier(1000, 0.1, 6, thread_count=threads, verbose=0, allow_writing_files=False)
    return tenfold.GradientBoostingClassifier(1000, learning_rate=0.1, growth="symmetric", n_jobs=threads)


def _fitting(name: str, n_rows: int, n_columns: int, threads: int) -> Entry:
    X, y = table(n_rows, n_columns)
    return Entry(
        lambda: best_first(name, threads).fit(X[:n_rows], y[:n_rows]),
        lambda model: log_loss(y[n_rows:], model.predict_proba(X[n_rows:])),
        warm_up=lambda: best_first(name, threads, 2).fit(X[:2000], y[:2000]),
    )


def _within(factor: float, only: str | None, ours: float, peers: dict[str, float]) -> tuple[bool | None, str]:
    peers = {name: loss for name, loss in peers.items() if only in (None, name)}
    if not peers:
        return None, f"loss {ours:.4g}"
    best = min(peers, key=peers.__getitem__)
    return ours <= factor * peers[best], f"loss {ours / peers[best]:.3f}× {best}'s (at most {factor})"


def _fit_contest(n_rows: int, n_columns: int, judge: Any, threads: int) -> Contest:
    peers = {name: partial(_fitting, name, n_rows, n_columns, threads) for name in ("LightGBM", "XGBoost")}
    return Contest(_fitting(OURS, n_rows, n_columns, threads), peers, judge)


def _predicting(make: Callable[[str, int], Any], n_rows: int, name: str, threads: int) -> Entry:
    X, y = table(100_000, 50)
    model = make(name, threads).fit(X[:n_rows], y[:n_rows])
    return Entry(partial(model.predict_proba, X, **({"thread_count": threads} if name == "CatBoost" else {})))


def _predict_contest(make: Callable[[str, int], Any], n_rows: int, names: list[str], threads: int) -> Contest:
    peers = {name: partial(_predicting, make, n_rows, name, threads) for name in names}
    return Contest(_predicting(make, n_rows, OURS, threads), peers)


def _default(name: str, threads: int) -> Entry:
    """Each library's defaults on every table. Its time and loss are geometric means."""

    def fit(table: accuracy_tables.Table) -> Any:
        if name != OURS:
            return accuracy_tables.fit_peer(name, table, threads)
        kind = tenfold.GradientBoostingClassifier if table.classify else tenfold.GradientBoostingRegressor
        with collecting():
            return kind(n_jobs=threads).fit(table.X, table.y)

    tables = accuracy_tables.tables()
    return Entry(
        partial(accuracy_tables.timed, fit, tables),
        lambda losses: math.exp(np.log(losses).mean()),
        warm_up=lambda: fit(tables[0]),
    )


def _default_contest(threads: int) -> Contest:
    peers = {name: partial(_default, name, threads) for name in ("CatBoost", "ChimeraBoost")}
    return Contest(_default(OURS, threads), peers, partial(_within, 0.99, "CatBoost"))


ROWS = [
    Row(
        "B1",
        "boosting, 100 trees of 31 leaves; 100,000 × 50",
        partial(_fit_contest, 100_000, 50, partial(_within, 1.01, None)),
        {FASTEST: 2.5},
    ),
    Row(
        "B2",
        "the same; 1,000,000 × 28",
        partial(_fit_contest, 1_000_000, 28, partial(_within, 1.01, None)),
        {FASTEST: 2},
    ),
    Row(
        "B3",
        "the same; 2,000 × 20",
        partial(_fit_contest, 2000, 20, partial(_within, 1.02, "LightGBM")),
        {FASTEST: 4},
    ),
    Row("B4", "default boosting on twelve tables, as a geometric mean", _default_contest, {"CatBoost": 3}),
    Row(
        "BP.1",
        "predicting 150,000 rows with B1",
        partial(_predict_contest, best_first, 100_000, ["LightGBM", "XGBoost"]),
        {FASTEST: 2},
    ),
    Row(
        "BP.2",
        "the same with 1,000 symmetric trees",
        partial(_predict_contest, symmetric, 10_000, ["CatBoost"]),
        {"CatBoost": 1},
    ),
]
