"""The main job on the Ames prices, against the same nested protocol written with scikit-learn.

The peer runs the first outer fold, and its time is multiplied by eleven: ten folds and the refit. It
searches the grids that tenfold searched in that fold. Where that takes a refit for each setting (kernel
ridge and the pruned tree), it runs a share of the settings, and that part's time is scaled up. Accuracy is
each side's best RMSE, pooled over the same ten folds.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import tenfold
from benchmarks import workloads
from benchmarks.contest import FASTEST, Contest, Entry, Row, Timed

MODELS = "ridge,lasso,kernel,tree,forest"


def _encoder() -> Any:
    clip = FunctionTransformer(lambda values: np.clip(values, -4, 4))
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), clip)
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (levels, make_column_selector(dtype_exclude="number")),
    )


def _one_fold(table: pd.DataFrame, study: Any, threads: int) -> Timed:
    held = (study.held_out["fold"] == 1).to_numpy()
    X, y = table.drop(columns=["Id", "SalePrice"]), np.log(table["SalePrice"].to_numpy())
    grids = {name: model.tuning_ for name, model in study.models.items() if hasattr(model, "tuning_")}
    seconds = 0.0

    def timed(step: Callable[[], Any], scale: float = 1.0) -> Any:
        nonlocal seconds
        start = time.perf_counter()
        result = step()
        seconds += scale * (time.perf_counter() - start)
        return result

    def searched(model: Any, settings: pd.DataFrame, folds: int, count: int) -> Any:
        """`count` settings around the best of the full grid stand for all of it."""
        part = settings.iloc[np.argsort(np.abs(np.arange(len(settings)) - settings.attrs["best"]))[:count]]
        search = GridSearchCV(
            model,
            [{name: [value] for name, value in row.items()} for row in part.to_dict("records")],
            cv=folds,
            refit=False,
            n_jobs=threads,
        )
        timed(lambda: search.fit(train, target), len(settings) / len(part))
        return timed(lambda: clone(model).set_params(**search.best_params_).fit(train, target))

    def grid(name: str, **columns: Any) -> pd.DataFrame:
        settings = pd.DataFrame(columns)
        settings.attrs["best"] = int(grids[name]["error"].idxmin())
        return settings

    encoder, centre = _encoder(), y[~held].mean()
    train, target = timed(lambda: encoder.fit_transform(X[~held])), y[~held] - centre
    kernel, leaf = grids["kernel"], study.models["tree"].min_samples_leaf
    forest = RandomForestRegressor(
        500, max_features=1 / 3, min_samples_split=6, random_state=0, n_jobs=threads
    )
    fits = [
        timed(lambda: RidgeCV(grids["ridge"]["alpha"].to_numpy()).fit(train, target)),
        timed(
            lambda: LassoCV(alphas=grids["lasso"]["alpha"].to_numpy(), cv=10, n_jobs=threads).fit(
                train, target
            )
        ),
        searched(
            KernelRidge(kernel="rbf"),
            grid("kernel", gamma=0.5 / kernel["bandwidth"] ** 2, alpha=kernel["alpha"]),
            5,
            9,
        ),
        searched(
            DecisionTreeRegressor(min_samples_leaf=leaf),
            grid("tree", ccp_alpha=grids["tree"]["ccp_alpha"]),
            10,
            5,
        ),
        timed(lambda: forest.fit(train, target)),
    ]
    timed(lambda: [each.predict(encoder.transform(X[held])) for each in fits])
    return Timed(seconds, (X, y, study.held_out["fold"].to_numpy(), fits, kernel))


def _best_pooled(result: tuple[pd.DataFrame, np.ndarray, np.ndarray, list[Any], pd.DataFrame]) -> float:
    """The least RMSE over all ten folds among the peer's models, each tuned again in every fold.

    Kernel ridge chooses among the bandwidths of the grid, each with its three best alphas. The tree, which is
    far from winning, keeps its setting.
    """
    X, y, folds, (ridge, lasso, kernel, tree, forest), grid = result
    shortlist = [
        {"gamma": [0.5 / bandwidth**2], "alpha": rows.nsmallest(3, "error")["alpha"].tolist()}
        for bandwidth, rows in grid.groupby("bandwidth")
    ]
    search = GridSearchCV(kernel, shortlist, scoring="neg_mean_squared_error", n_jobs=-1)
    models = [ridge, lasso.set_params(n_jobs=-1), search, tree, forest.set_params(n_jobs=-1)]
    errors = np.empty((len(models), len(y)))
    for held in (folds == fold for fold in np.unique(folds)):
        encoder, centre = _encoder(), y[~held].mean()
        train, test = encoder.fit_transform(X[~held]), encoder.transform(X[held])
        for position, model in enumerate(models):
            errors[position, held] = (
                clone(model).fit(train, y[~held] - centre).predict(test) + centre - y[held]
            )
    scores = np.sqrt(np.mean(np.square(errors), axis=1))
    print(f"S1, the peer's RMSE for {MODELS}: {scores.round(4)}", file=sys.stderr)
    return float(scores.min())


def _no_worse(ours: float, peers: dict[str, Any]) -> tuple[bool | None, str]:
    if not peers:
        return None, ""
    return ours <= peers["scikit-learn"], f"the winner's RMSE {ours:.4f} against {peers['scikit-learn']:.4f}"


def _contest(threads: int) -> Contest:
    table, studies = workloads.shared_table("ames.csv"), []

    # The settings that the peer can copy, and not the candidates' own.
    classes = (
        tenfold.Ridge,
        tenfold.Lasso,
        tenfold.KernelRidge,
        tenfold.DecisionTreeRegressor,
        tenfold.RandomForestRegressor,
    )
    models = {name: cls() for name, cls in zip(MODELS.split(","), classes, strict=True)}

    models["tree"].set_params(min_samples_leaf=5)

    def ours(rows: int | None = None, folds: int = 10) -> Any:
        studies.append(
            tenfold.fit(table[:rows], "SalePrice", log_target=True, models=models, folds=folds, jobs=threads)
        )
        return studies[-1]

    def winner(study: Any) -> float:
        return float(study.leaderboard["score"].iloc[0])

    peer = Entry(lambda: _one_fold(table, studies[-1], threads), _best_pooled, warm_up=lambda: None, scale=11)
    return Contest(
        Entry(ours, winner, warm_up=lambda: ours(400, 2)), {"scikit-learn": lambda: peer}, _no_worse
    )


ROWS = [Row("S1", "the main job on Ames: ridge, lasso, kernel, tree, forest", _contest, {FASTEST: 10})]
