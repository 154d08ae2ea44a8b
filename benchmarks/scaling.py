"""How time and memory grow: `python -m benchmarks.scaling [families] [threads] [startup] [real] [million]`.

Each measurement is one run in a process of its own, after a small warm-up, so that peaks do not mix.
"""

import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.base import is_classifier

import tenfold
from benchmarks import workloads
from benchmarks.contest import OURS
from benchmarks.rows import boosting
from tenfold.findings import collecting
from tenfold.study.compare.families import FAMILIES as MODELS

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
REAL_TABLES: dict[str, tuple[str | Path, ...]] = {
    "Ames house prices": (workloads.SHARED / "ames.csv", "--target", "SalePrice", "--log-target"),
    "spam": (workloads.SHARED / "spam.csv", "--target", "spam"),
    "MNIST digits": (workloads.SHARED / "mnist5k.csv.gz", "--target", "column_785"),
}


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
        results.append(_measure(partial(model.fit, X, y)))
    return results[1:]


def families() -> None:
    print("| estimator | " + " | ".join(f"{rows:,} rows" for rows in SIZES) + " |\n|---|---|---|---|")
    for name, settings in FAMILIES.items():
        call = f"{name}({', '.join(f'{key}={value}' for key, value in settings.items())})"
        cells = (f"{seconds:.2f} s, {peak:.2f} GB" for seconds, peak in _apart(_family, name))
        print(f"| `{call}` | {' | '.join(cells)} |", flush=True)


def _command(*words: str | Path, **environment: str) -> tuple[float, float]:
    """Seconds from the start of `tenfold` to its end, and its peak in GB."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "tenfold", *words], env=os.environ | environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def _compile(folder: str) -> None:
    for target in ("body_mass_g", "sex"):
        _command("fit", PENGUINS, "--target", target, "--folds", "2", "--out", folder)


def _boost(n_rows: int, n_columns: int, jobs: int, rows: slice) -> Any:
    X, y = boosting.table(n_rows, n_columns)
    return boosting.best_first(OURS, jobs).fit(X[:n_rows][rows], y[:n_rows][rows])


def _library_threads() -> dict[str, list[float]]:
    X, y = workloads.linear(100_000, 50, classes=True)
    ames = workloads.shared_table("ames.csv")
    work: dict[str, Callable[[int, slice], Any]] = {
        "a forest of 60 trees; 100,000 × 50": lambda jobs, rows: tenfold.RandomForestClassifier(
            60, n_jobs=jobs
        ).fit(X[rows], y[rows]),
        "boosting, row B1": partial(_boost, 100_000, 50),
        "boosting, row B2": partial(_boost, 1_000_000, 28),
        "`tenfold.fit` on Ames": lambda jobs, rows: tenfold.fit(
            ames[rows], "SalePrice", log_target=True, folds=2 if rows.stop else None, jobs=jobs
        ),
    }
    seconds = {}
    for name, run in work.items():
        _measure(partial(run, 2, slice(200)))
        seconds[name] = [_measure(partial(run, jobs, slice(None)))[0] for jobs in (1, 2)]
    return seconds


def threads() -> None:
    seconds = _apart(_library_threads)
    with tempfile.TemporaryDirectory() as folder:
        fit = ("fit", *REAL_TABLES["Ames house prices"], "--out", folder, "--jobs")
        seconds["`tenfold fit` on Ames, with start-up and the report"] = [
            _command(*fit, jobs)[0] for jobs in "12"
        ]
    print("| work | one thread | two threads | gain |\n|---|---|---|---|")
    for name, (one, two) in seconds.items():
        print(f"| {name} | {one:.1f} s | {two:.1f} s | {one / two:.2f}× |")


def startup() -> None:
    print("| command | first run | second run |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        fit = ("fit", PENGUINS, "--out", folder, "--target")
        commands = {
            "`tenfold --help`": ("--help",),
            "`tenfold fit` of the penguins' species": (*fit, "species"),
            "`tenfold fit` of the penguins' mass": (*fit, "body_mass_g"),
            "`tenfold predict` with that model": ("predict", Path(folder, "model.tenfold"), PENGUINS),
        }
        for number, (name, words) in enumerate(commands.items()):
            cold, warm = (_command(*words, NUMBA_CACHE_DIR=f"{folder}/cache{number}")[0] for _ in range(2))
            print(f"| {name} | {cold:.1f} s | {warm:.1f} s |", flush=True)


def _jobs(tables: dict[str, tuple[str | Path, ...]]) -> None:
    print("| table | rows × columns | time | peak memory | left out |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        _compile(folder)
        for name, words in tables.items():
            seconds, peak = _command("fit", *words, "--out", folder)
            results = json.loads(Path(folder, "results.json").read_text())
            ran = {each["model"] for each in results["leaderboard"]}
            absent = [
                model for model, family in MODELS.items() if "normal" in family.efforts and model not in ran
            ]
            size = f"{results['rows']:,} × {len(results['features'])}"
            print(f"| {name} | {size} | {seconds:.0f} s | {peak:.1f} GB | {', '.join(absent)} |", flush=True)


def real() -> None:
    _jobs(REAL_TABLES)


def _write_million(folder: str) -> None:
    X, y = workloads.linear(1_000_000, 50)
    y += 3 * np.sin(2 * X[:, 0])
    columns = {f"x{number}": column for number, column in enumerate(X.T)}
    pyarrow.csv.write_csv(pa.table({**columns, "y": y}), f"{folder}/numbers.csv")
    classes = np.where(y > 0, "yes", "no")
    pyarrow.parquet.write_table(pa.table({**columns, "y": classes}), f"{folder}/classes.parquet")


def million() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _apart(_write_million, folder)
        _jobs(
            {
                "made-up, a numeric target, CSV": (f"{folder}/numbers.csv", "--target", "y"),
                "made-up, two classes, Parquet": (f"{folder}/classes.parquet", "--target", "y"),
            }
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (families, threads, startup, real, million)}
    for wanted in sys.argv[1:] or parts:
        parts[wanted]()
        print()
