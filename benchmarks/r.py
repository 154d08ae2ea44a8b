"""Peers in R. Only the call itself is timed, inside R, so starting R and passing data cost it nothing."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.contest import Entry, Timed, Unavailable


def r_entry(
    package: str,
    data: dict[str, Any],
    call: str,
    *,
    result: str = "0",
    setup: str = "",
    score: Callable[[np.ndarray], Any] | None = None,
    scale: float = 1.0,
) -> Entry:
    """An entry that times `fit <- call`, and gives `score` the numbers of the expression `result`.

    Each item of `data` becomes a variable: an array as a vector or a matrix, and a frame as a data frame
    with factors for text. `setup` runs before the clock starts.
    """

    def run() -> Timed:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            lines = [f"{key} <- {_export(value, folder / key)}" for key, value in data.items()]
            timing = f'seconds <- system.time(fit <- {call})[["elapsed"]]'
            _run(package, [*lines, setup, timing, f'writeBin(as.double(c(seconds, {result})), ".out")'], name)
            numbers = np.fromfile(folder / ".out")
        return Timed(float(numbers[0]), numbers[1:])

    # Each run is a fresh process, so all that a warm-up can do is to find out whether the package loads.
    return Entry(run, score, warm_up=lambda: _run(package, [], None), scale=scale)


def _export(value: Any, path: Path) -> str:
    """Write a value to a file, and return the R expression that reads it."""
    if isinstance(value, pd.DataFrame):
        value.to_csv(path, index=False)
        return f'read.csv("{path.name}", stringsAsFactors = TRUE, na.strings = "")'
    array = np.asarray(value, dtype=np.float64)
    array.ravel(order="F").tofile(path)
    vector = f'readBin("{path.name}", "double", {array.size})'
    if array.ndim < 2:
        return vector
    return f'matrix({vector}, {len(array)}, dimnames = list(NULL, paste0("x", 1:{array.shape[1]})))'


def _run(package: str, lines: list[str], folder: str | None) -> None:
    if shutil.which("Rscript") is None:
        raise Unavailable("R is not installed.")
    script = "\n".join([f"suppressMessages(library({package}))", *lines, ""])
    done = subprocess.run(["Rscript", "-"], input=script, cwd=folder, capture_output=True, text=True)
    if done.returncode and not lines:
        raise Unavailable(f"R's package {package} is not installed.")
    if done.returncode:
        raise RuntimeError(f"{package} failed: {done.stderr}")
