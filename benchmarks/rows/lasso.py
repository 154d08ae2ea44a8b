"""Lasso paths of 100 alphas, tuned on ten folds. Every entry gets the same alphas and folds."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit

import tenfold
from benchmarks import workloads
from benchmarks.contest import FASTEST, Contest, Entry, Row
from benchmarks.r import r_entry


def _worst_violation(X: np.ndarray, y: np.ndarray, classes: bool, model: Any) -> float:
    """The KKT violation along the path as a share of alpha, computed here from the coefficients alone."""
    path = model.path_
    alphas, intercepts, slopes = path.index.to_numpy(), path.to_numpy()[:, 0], path.to_numpy()[:, 1:].T
    scores = X @ slopes + intercepts
    residuals = y[:, None] - (special.expit(scores) if classes else scores)
    pull = X.T @ residuals / len(y) / alphas
    misses = np.where(slopes == 0, np.abs(pull) - 1, np.abs(pull - np.sign(slopes)))
    return float(max(misses.max(), np.abs(residuals.mean(axis=0) / alphas).max()))


def _judge(limit: float, ours: tuple[float, float], peers: dict[str, Any]) -> tuple[bool, str]:
    violation, error = ours
    against = f" against glmnet's {peers['cv.glmnet']:.5g}" if "cv.glmnet" in peers else ""
    return violation <= limit, f"KKT violation {violation:.0e} α; least error {error:.5g}{against}"


def _adelie(X: np.ndarray, y: np.ndarray, classes: bool, smallest: float, threads: int) -> Entry:
    """adelie draws its own folds, and builds the same grid itself."""
    import adelie

    columns, family = np.asfortranarray(X), adelie.glm.binomial if classes else adelie.glm.gaussian
    options = {"n_folds": 10, "seed": 0, "n_threads": threads, "progress_bar": False}

    def run(size: int, ratio: float) -> Any:
        return adelie.cv_grpnet(
            columns, family(y.astype(float)), min_ratio=ratio, lmda_path_size=size, **options
        )

    return Entry(partial(run, 100, smallest), warm_up=partial(run, 2, 0.9))


def _contest(shape: tuple[int, int], classes: bool, threads: int) -> Contest:
    X, y = workloads.linear(*shape, classes=classes)
    X = (X - X.mean(axis=0)) / X.std(axis=0)  # some peers do not scale
    tall, fold = shape[0] > shape[1], np.arange(len(y)) % 10
    smallest, folds = 1e-4 if tall else 0.01, PredefinedSplit(fold)
    alphas = np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, smallest, 100)
    estimator = tenfold.LogisticLasso if classes else tenfold.Lasso
    ours = Entry(
        lambda: estimator(alphas, cv=folds, n_jobs=threads).fit(X, y),
        lambda model: (_worst_violation(X, y, classes, model), model.tuning_["error"].min()),
    )
    family = "binomial" if classes else "gaussian"
    peers = {
        "cv.glmnet": lambda: r_entry(
            "glmnet",
            {"x": X, "y": y, "alphas": alphas, "fold": fold + 1},
            f'cv.glmnet(x, y, family = "{family}", lambda = alphas, foldid = fold)',
            result="min(fit$cvm)",
            score=lambda numbers: numbers[0] / (2 if classes else 1),  # its deviance is twice the log loss
        )
    }
    if tall and not classes:
        peers["LassoCV"] = lambda: Entry(
            lambda: LassoCV(alphas=alphas, cv=folds, n_jobs=threads).fit(X, y),
            warm_up=lambda: LassoCV(alphas=alphas[:2], cv=2).fit(X[:500], y[:500]),
        )
    else:
        peers["adelie"] = partial(_adelie, X, y, classes, smallest, threads)
    return Contest(ours, peers, partial(_judge, 1e-4 if classes else 1e-6))


ROWS = [
    Row(
        "L1",
        "lasso, 100 alphas, 10-fold; 50,000 × 200",
        partial(_contest, (50_000, 200), False),
        {FASTEST: 8},
    ),
    Row(
        "L2", "the same; 500 × 10,000", partial(_contest, (500, 10_000), False), {"adelie": 2, "cv.glmnet": 3}
    ),
    Row(
        "L3",
        "L1 logistic, 100 alphas, 10-fold; 10,000 × 200",
        partial(_contest, (10_000, 200), True),
        {FASTEST: 2},
    ),
    Row("L4", "the same; 200 × 5,000", partial(_contest, (200, 5_000), True), {FASTEST: 1.5}),
]
