"""Is a Parquet table of three times the workers' memory fitted without spilling?

Two workers get 600 MB each. The table is written to a temporary folder, and deleted afterwards. The peak
and the bytes spilled are each worker's own counts since it started. Linux only.

It fits `LinearRegression`, or the models named as arguments, from the keys of `MODELS`.
"""

import logging
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import tenfold

WORKERS, LIMIT = 2, 600_000_000
FILES, ROWS = 365, 25_000
SLOPES = {f"x{column}": (-1) ** column * 0.5 / (1 + column) for column in range(48)}
MODELS = {
    "linear": (tenfold.LinearRegression(), "price"),
    "ridge": (tenfold.Ridge(), "price"),
    "lasso": (tenfold.Lasso(cv=5), "price"),
    "logistic": (tenfold.LogisticRegression(), "sold"),
    "logistic_ridge": (tenfold.LogisticRidge(alpha=1.0), "sold"),
}


def write_part(folder: Path, number: int) -> None:
    rng = np.random.default_rng(number)
    table = pd.DataFrame(rng.normal(size=(ROWS, len(SLOPES))), columns=list(SLOPES))
    table["town"] = rng.choice(["north", "south", "west"], ROWS)
    signal = table[list(SLOPES)] @ pd.Series(SLOPES) + (table["town"] == "west")
    table["age"] = np.where(rng.random(ROWS) < 0.1, np.nan, rng.uniform(20, 80, ROWS))
    table["price"] = signal + rng.normal(size=ROWS)
    table["sold"] = signal + rng.logistic(size=ROWS) > 0
    table.to_parquet(folder / f"{number:03}.parquet", compression=None, use_dictionary=["town"])


def worker_metrics(dask_worker: Any) -> tuple[int, float]:
    """The process's peak resident memory, and all that it has ever written to its spill folder, in bytes."""
    spilled = dask_worker.data.cumulative_metrics.get(("disk-write", "bytes"), 0)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, spilled


def fit_all(client: Client, folder: Path, fits: list[tuple[Any, str]]) -> bool:
    """Whether every fit found the true slopes, on the first workers, within their limit and with no spill."""
    table, workers, passed = dd.read_parquet(folder), set(client.nthreads()), True
    print("| model | largest error of a slope | peak of a worker | spilled |\n|---|---|---|---|")
    for model, target in fits:
        model.fit(table.drop(columns=["price", "sold"]), table[target])
        error = (model.coefficients()["estimate"][list(SLOPES)] - pd.Series(SLOPES)).abs().max()
        metrics = client.run(worker_metrics)
        peak, spilled = np.max(list(metrics.values()), axis=0)
        print(f"| `{model}` | {error:.4f} | {peak / 1e6:.0f} MB | {spilled:.0f} bytes |", flush=True)
        passed &= error < 0.005 and peak < LIMIT and not spilled and set(metrics) == workers
    return passed


def main(*names: str) -> int:
    fits = [MODELS[name] for name in names or ["linear"]]
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, memory_limit=LIMIT, **settings) as cluster,
        Client(cluster) as client,
    ):
        folder = Path(name)
        for number in range(FILES):
            write_part(folder, number)
        size = sum(path.stat().st_size for path in folder.iterdir())
        ratio = size / (WORKERS * LIMIT)
        print(f"{FILES * ROWS:,} rows, {size / 1e9:.2f} GB: {ratio:.2f} times the workers' total limit.\n")
        return int(not (fit_all(client, folder, fits) and ratio >= 3))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
