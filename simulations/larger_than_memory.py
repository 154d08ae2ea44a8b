"""Is a Parquet table of three times the workers' memory fitted without spilling?

Each worker gets 700 MB. The table is sized to match, written to a temporary folder, and deleted afterwards.
The peak and the bytes spilled are each worker's own counts since it started. Linux only.

It fits all the `MODELS`, or those whose keys are given as arguments. Each alpha is fixed, to save passes.
"""

import argparse
import logging
import os
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import tenfold

LIMIT, FILES_A_WORKER, ROWS = 700_000_000, 231, 57_000
SLOPES = {f"x{column}": (-1) ** column * 0.5 / (1 + column) for column in range(18)}
MODELS = {
    "linear": (tenfold.LinearRegression(), "price"),
    "ridge": (tenfold.Ridge(alpha=1.0), "price"),
    "lasso": (tenfold.Lasso(alpha=1e-4), "price"),
    "logistic": (tenfold.LogisticRegression(), "sold"),
    "logistic_ridge": (tenfold.LogisticRidge(alpha=1.0), "sold"),
}
# By default a worker returns every freed array to the system, and much of a pass goes to page faults.
REUSE_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": 30_000_000,
    "MALLOC_TRIM_THRESHOLD_": 30_000_000,
    "ARROW_DEFAULT_MEMORY_POOL": "system",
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    fits, workers = [MODELS[name] for name in arguments.models], arguments.workers
    files = workers * FILES_A_WORKER
    os.environ.update({name: str(value) for name, value in REUSE_MEMORY.items()})
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with (
        tempfile.TemporaryDirectory() as name,
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit=LIMIT, **settings) as cluster,
        Client(cluster) as client,
    ):
        folder = Path(name)
        for number in range(files):
            write_part(folder, number)
        size = sum(path.stat().st_size for path in folder.iterdir())
        ratio = size / (workers * LIMIT)
        print(f"{files * ROWS:,} rows, {size / 1e9:.2f} GB: {ratio:.2f} times the workers' total limit.\n")
        return int(not (fit_all(client, folder, fits) and ratio >= 3))


if __name__ == "__main__":
    sys.exit(main())
