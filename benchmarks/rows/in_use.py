"""A fitted model at work: explaining rows, and predicting one."""

from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import tenfold
from benchmarks.contest import OURS, Contest, Entry, Row
from benchmarks.rows.boosting import best_first, table
from tenfold.findings import collecting

_CALLS = 1000


def _explaining(name: str, threads: int) -> Entry:
    X, y = table(100_000, 50)
    model, rows = best_first(name, threads).fit(X[:100_000], y[:100_000]), X[-1000:]
    if name == OURS:
        return Entry(partial(model.contributions, rows, scale="link"))
    return Entry(partial(model.predict, rows, pred_contrib=True))


@cache
def customers() -> tuple[pd.DataFrame, np.ndarray]:
    """Twelve numbers and four categories."""
    X, y = (each[:5000] for each in table(5000, 16))
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(
        **{name: pd.qcut(frame[name], 6, labels=list("abcdef")) for name in frame.columns[:4]}
    ), y


def _repeated(predict: Any, row: Any) -> Entry:
    return Entry(lambda: [predict(row) for _ in range(_CALLS)])


def _one_row(of_study: bool, threads: int) -> Contest:
    X, y = customers()
    with collecting():
        model = (
            tenfold.fit(X.assign(y=y), "y", models="boosting", folds=5).model
            if of_study
            else best_first(OURS, threads).fit(X, y)
        )
    peers = {"LightGBM": lambda: _repeated(best_first("LightGBM", threads).fit(X, y).predict, X[:1])}
    return Contest(_repeated(model.predict, X[:1].to_dict("records")[0]), peers)


ROWS = [
    Row(
        "X1",
        "contributions of 1,000 rows under B1",
        lambda threads: Contest(
            _explaining(OURS, threads), {"LightGBM": partial(_explaining, "LightGBM", threads)}
        ),
        {"LightGBM": 2},
    ),
    Row(
        "U2.1",
        "1,000 single dicts; 100 boosted trees on 16 columns",
        partial(_one_row, False),
        {"LightGBM": 10},
    ),
    Row(
        "U2.2",
        "the same, by a study's mean of five self-sized boosters",
        partial(_one_row, True),
        {"LightGBM": 10},
    ),
]
