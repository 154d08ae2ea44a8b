"""Ridge regression, tuned by leave-one-out over 100 alphas. Both sides take the columns unscaled."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV

import tenfold
from benchmarks import workloads
from benchmarks.contest import FASTEST, Contest, Entry, Row


def _same_choice(ours: tuple[float, float], peers: dict[str, Any]) -> tuple[bool | None, str]:
    if "RidgeCV" not in peers:
        return None, ""
    (alpha, error), (their_alpha, their_error) = ours, peers["RidgeCV"]
    difference = abs(error / their_error - 1)
    words = f"alpha {alpha:.4g} against {their_alpha:.4g}; errors differ by {difference:.0e}"
    return alpha == their_alpha and difference < 1e-8, words


def _contest(shape: tuple[int, int], smallest: float, mode: str, threads: int) -> Contest:
    X, y = workloads.linear(*shape)
    alphas = np.geomspace(1e5, 1e5 * smallest, 100)
    ours = Entry(
        lambda: tenfold.Ridge(alphas, standardize=False, n_jobs=threads).fit(X, y),
        lambda model: (model.alpha_, model.statistics()["loo_mse"]),
    )
    peer = Entry(
        lambda: RidgeCV(alphas, gcv_mode=mode).fit(X, y),
        lambda model: (model.alpha_, -model.best_score_),
        warm_up=lambda: RidgeCV(alphas[:2], gcv_mode=mode).fit(X[:500], y[:500]),
    )
    return Contest(ours, {"RidgeCV": lambda: peer}, _same_choice)


ROWS = [
    Row(
        "R1",
        "ridge, leave-one-out over 100 alphas; 50,000 × 200",
        partial(_contest, (50_000, 200), 1e-4, "svd"),
        {FASTEST: 10},
    ),
    Row("R2", "the same; 500 × 10,000", partial(_contest, (500, 10_000), 1e-2, "auto"), {FASTEST: 2}),
]
