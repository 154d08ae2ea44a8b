"""Gaussian kernel ridge, tuned over 5 bandwidths and 20 alphas. All sides take the columns unscaled."""

from typing import Any

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold

import tenfold
from benchmarks.contest import FASTEST, Contest, Entry, Row
from tenfold.kernels import Gaussian

BANDWIDTHS = np.geomspace(0.5, 8, 5)
GAMMAS = 1 / (2 * BANDWIDTHS**2)
ALPHAS = np.geomspace(1e-7, 1, 20)


def _as_accurate(ours: float, peers: dict[str, Any]) -> tuple[bool | None, str]:
    if not peers:
        return None, ""
    return ours <= 1.01 * min(peers.values()), f"test RMSE {ours:.4f} against {min(peers.values()):.4f}"


def _contest(threads: int) -> Contest:
    X, y = make_friedman1(3000, 10, noise=1.0, random_state=0)
    new, truth = make_friedman1(5000, 10, noise=1.0, random_state=1)
    centred = y - y.mean()  # the peers have no intercept

    def rmse(predictions: np.ndarray) -> float:
        return float(np.sqrt(np.mean((predictions - truth) ** 2)))

    def ours(rows: slice = slice(None)) -> Any:
        model = tenfold.KernelRidge(Gaussian(BANDWIDTHS), ALPHAS, standardize=False, n_jobs=threads)
        return model.fit(X[rows], y[rows])

    def search(gammas: np.ndarray, alphas: np.ndarray, rows: slice = slice(None)) -> Any:
        grid = {"gamma": gammas, "alpha": alphas}
        return GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=5, refit=False).fit(X[rows], centred[rows])

    def best_of_grid(_: Any) -> float:
        """The least test error anywhere on the grid, which no choice of the peer's could beat."""
        errors = []
        for kernel in map(Gaussian, BANDWIDTHS):
            values, vectors = np.linalg.eigh(kernel(X))
            duals = vectors @ ((centred @ vectors)[:, None] / (values[:, None] + ALPHAS))
            errors += [rmse(each + y.mean()) for each in (kernel(new, X) @ duals).T]
        return min(errors)

    def himalaya() -> Entry:
        from himalaya.kernel_ridge import KernelRidgeCV

        def fit(rows: slice = slice(None), **options: Any) -> Any:
            model = KernelRidgeCV(ALPHAS, "rbf", {"gamma": GAMMAS[2]}, warn=False, **options)
            return model.fit(X[rows], centred[rows])

        return Entry(lambda: fit(cv=KFold(5)), warm_up=lambda: fit(slice(200)), scale=len(GAMMAS))

    # Every setting costs a peer the same, so each runs a part of the grid.
    grid_search = Entry(
        lambda: search(GAMMAS[2:3], ALPHAS[8::4]),
        best_of_grid,
        warm_up=lambda: search(GAMMAS[:1], ALPHAS[-1:], slice(200)),
        scale=len(GAMMAS) * len(ALPHAS) / 3,
    )
    return Contest(
        Entry(ours, lambda model: rmse(model.predict(new)), warm_up=lambda: ours(slice(200))),
        {"GridSearchCV": lambda: grid_search, "himalaya": himalaya},
        _as_accurate,
    )


ROWS = [Row("K1", "Gaussian kernel ridge, 5 bandwidths × 20 alphas; 3,000 × 10", _contest, {FASTEST: 6})]
