"""How time and memory grow: `python -m benchmarks.scaling [families] [threads] [startup] [job]`.

Each measurement is one run in a process of its own, after a small warm-up, so that peaks do not mix.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import tenfold
from benchmarks import workloads
from tenfold.findings import collecting

SIZES = (10_000, 100_000, 1_000_000)
FAMILIES: dict[str, dict[str, Any]] = {
    "LinearRegression": {},
    "LogisticRegression": {},
    "RobustRegression": {},
    "SubsetRegression": {},
    "Ridge": {},
    "LogisticRidge": {},
    "Lasso": {},
    "LogisticLasso": {},
    "AdditiveRegression": {},
    "KernelRidge": {"n_components": 300},
    "DecisionTreeRegressor": {"min_samples_leaf": 20, "cv": 3},
    "RandomForestClassifier": {"n_estimators": 20},
    "BayesianRegression": {},
    "BayesianLogistic": {},
    "Perceptron": {"max_iter": 5},
}
PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


def _measure(run: Callable[[], Any]) -> tuple[float, float]:
    """Seconds, and the process's peak in GB."""
    start = time.perf_counter()
    with collecting():
        run()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _family(name: str) -> list[tuple[float, float]]:
    """The sizes rise, so each peak is that size's own."""
    model, results = getattr(tenfold, name)(**FAMILIES[name]), []
    for rows in (1000, *SIZES):
        X, y = workloads.linear(rows, 20, classes=is_classifier(model))
        results.append(_measure(lambda: model.fit(X, y)))  # noqa: B023
    return results[1:]


def families() -> None:
    print("| estimator | " + " | ".join(f"{rows:,} rows" for rows in SIZES) + " |\n|---|---|---|---|")
    for name, settings in FAMILIES.items():
        call = f"{name}({', '.join(f'{key}={value}' for key, value in settings.items())})"
        cells = (f"{seconds:.2f} s, {peak:.2f} GB" for seconds, peak in _apart(_family, name))
        print(f"| `{call}` | {' | '.join(cells)} |", flush=True)


def threads() -> None:
    X, y = workloads.linear(100_000, 50, classes=True)
    table = pd.DataFrame(X[:800, :30]).assign(y=X[:800, 0] * X[:800, 1] + y[:800])
    work: dict[str, Callable[[int], Any]] = {
        "forest, 60 trees; 100,000 × 50": lambda jobs: tenfold.RandomForestClassifier(60, n_jobs=jobs).fit(
            X, y
        ),
        "the main job; 800 × 30": lambda jobs: tenfold.fit(table, "y", jobs=jobs),
    }
    _measure(
        lambda: (
            tenfold.fit(table[:300], "y", folds=2),
            tenfold.RandomForestClassifier(2).fit(X[:999], y[:999]),
        )
    )
    print("| work | one thread | two threads | gain |\n|---|---|---|---|")
    for name, run in work.items():
        one, two = (_measure(lambda: run(jobs))[0] for jobs in (1, 2))  # noqa: B023
        print(f"| {name} | {one:.1f} s | {two:.1f} s | {one / two:.2f}× |", flush=True)


def startup() -> None:
    print("| command | seconds |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        fit = ["fit", PENGUINS, "--target", "body_mass_g", "--out", folder]
        for name, words in {
            "`tenfold --help`": ["--help"],
            "`tenfold fit` on the penguins' mass, first run (compiles)": fit,
            "the same, second run": fit,
            "`tenfold predict` with that model": ["predict", Path(folder, "model.tenfold"), PENGUINS],
        }.items():
            environment, start = {**os.environ, "NUMBA_CACHE_DIR": f"{folder}/cache"}, time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "tenfold", *words], env=environment, capture_output=True, check=True
            )
            print(f"| {name} | {time.perf_counter() - start:.1f} |", flush=True)


def _job() -> str:
    with tempfile.TemporaryDirectory() as folder:
        X, y = workloads.linear(1_000_000, 50)
        table = pd.DataFrame(X).rename(columns="x{}".format).assign(y=y + 3 * np.sin(2 * X[:, 0]))
        table.to_parquet(f"{folder}/table.parquet")
        del X, table
        studies = []
        seconds, peak = _measure(
            lambda: studies.append(tenfold.fit(f"{folder}/table.parquet", "y", out=folder))
        )
    return (
        f"`tenfold fit` on 1,000,000 × 50 ({', '.join(studies[0].models)}): {seconds:.0f} s, {peak:.1f} GB."
    )


def job() -> None:
    print(_apart(_job), flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (families, threads, startup, job)}
    for wanted in sys.argv[1:] or parts:
        parts[wanted]()
        print()
