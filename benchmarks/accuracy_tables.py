"""The twelve public tables on which accuracy is compared, and the peers' fits to them."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.contest import Timed, Unavailable
from benchmarks.workloads import SHARED
from tenfold.findings import collecting

FOLDER = SHARED / "accuracy"
_LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Table:
    name: str
    X: pd.DataFrame
    y: pd.Series
    test: pd.DataFrame
    truth: pd.Series
    classify: bool

    @property
    def categories(self) -> list[str]:
        return list(self.X.select_dtypes("category"))

    def loss(self, model: Any) -> float:
        """The RMSE or the log loss on the test rows."""
        with collecting():
            if not self.classify:
                return math.sqrt(np.mean((self.truth - model.predict(self.test)) ** 2))
            own = pd.Index(model.classes_).get_indexer(self.truth)
            chances = model.predict_proba(self.test)[np.arange(len(own)), own]
        return float(-np.log(np.maximum(chances, _LEAST_PROBABILITY)).mean())


@cache
def tables() -> list[Table]:
    if not FOLDER.exists():
        raise Unavailable("needs ../shared/data/accuracy, which is not part of the repository")
    found = []
    for entry in json.loads((FOLDER / "tables.json").read_text()):
        X = pd.read_csv(next(FOLDER.glob(f"{entry['name']}.*")))
        # CatBoost refuses a gap in a category, so every library gets it as a level.
        X[entry["categorical"]] = X[entry["categorical"]].fillna("(missing)").astype(str).astype("category")
        y, n = X.pop(entry["target"]), entry["training_rows"]
        X.columns = X.columns.str.replace(r"\W", "_", regex=True)  # LightGBM refuses other characters
        found.append(Table(entry["name"], X[:n], y[:n], X[n:], y[n:], entry["task"] == "classification"))
    return found


def fit_peer(name: str, table: Table, threads: int) -> Any:
    """A library's defaults."""
    if name == "CatBoost":
        import catboost

        kind = catboost.CatBoostClassifier if table.classify else catboost.CatBoostRegressor
        model = kind(verbose=0, thread_count=threads, allow_writing_files=False)
    else:
        import chimeraboost

        kind = chimeraboost.ChimeraBoostClassifier if table.classify else chimeraboost.ChimeraBoostRegressor
        model = kind(thread_count=threads, random_state=0)
    return model.fit(table.X, table.y, cat_features=table.categories)


def timed(fit: Callable[[Table], Any], chosen: list[Table]) -> Timed:
    """The geometric mean of the fits' seconds, and each table's loss."""
    seconds, losses = [], []
    for table in chosen:
        start = time.perf_counter()
        model = fit(table)
        seconds.append(time.perf_counter() - start)
        losses.append(table.loss(model))
    return Timed(math.exp(np.log(seconds).mean()), losses)
