"""Reading a clean CSV file: 14 columns of floats, 3 of integers and 3 of text. pandas has its defaults."""

import atexit
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import tenfold
from benchmarks.contest import Contest, Entry, Row


def write_table(path: Path, n_rows: int) -> None:
    rng = np.random.default_rng(0)
    levels = pa.array(["north", "south", "east", "west", "centre"])
    columns = {f"x{column}": np.round(100 * rng.normal(size=n_rows), 4) for column in range(14)}
    columns |= {f"n{column}": rng.integers(0, 10_000, n_rows) for column in range(3)}
    columns |= {f"c{column}": levels.take(rng.integers(0, 5, n_rows)) for column in range(3)}
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def _same_frame(ours: pd.DataFrame, peers: dict[str, Any]) -> tuple[bool | None, str]:
    if "pandas" not in peers:
        return None, ""
    same = ours.equals(peers["pandas"])
    return same, "the frames are equal" if same else "the frames differ"


def _contest(threads: int) -> Contest:
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    large, small = folder / "large.csv", folder / "small.csv"
    write_table(large, 1_000_000)
    write_table(small, 1_000)

    def entry(read: Any) -> Entry:
        return Entry(lambda: read(large), lambda frame: frame, warm_up=lambda: read(small))

    pa.set_cpu_count(threads)
    with suppress(KeyError):  # older pandas reads on one thread
        pd.set_option("mode.max_threads", threads)
    return Contest(entry(tenfold.read_table), {"pandas": lambda: entry(pd.read_csv)}, _same_frame)


ROWS = [Row("RD", "read a clean CSV file; 1,000,000 × 20", _contest, {"pandas": 1 / 2})]
