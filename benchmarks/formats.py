"""The time and peak memory of reading each format: `python -m benchmarks.formats [rows ...] [format ...]`.

Each file is read once by a process of its own, after a small file of the same format, so that peaks do not mix.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tenfold

SIZES = (100_000, 1_000_000)
PACKINGS = ("csv.gz", "csv.bz2", "csv.xz", "csv.zst", "csv.zip")
FORMATS = (
    "csv",
    *PACKINGS,
    "xlsx",
    "parquet",
    "folder",
    "feather",
    "jsonl",
    "dta",
    "sav",
    "zsav",
    "por",
    "xpt",
)
PARTS = 10  # in a folder


def make_table(rows: int) -> pd.DataFrame:
    """Ten columns: six of fractions, and one each of whole numbers, levels, ids and dates."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(rows, 6)).round(4), columns=list("ABCDEF")).assign(
        COUNT=rng.integers(1000, size=rows),
        LEVEL=rng.choice(["north", "south", "east", "west"], rows),
        ID=[f"id{row}" for row in range(rows)],
        DAY=(np.datetime64("2020-01-01") + rng.integers(2000, size=rows)).astype("datetime64[us]"),
    )


def write(kind: str, rows: int, path: Path) -> None:
    import pyarrow as pa
    import pyreadstat

    frame = make_table(rows)
    if kind == "folder":
        path.mkdir()
        for part, positions in enumerate(np.array_split(np.arange(rows), PARTS)):
            frame.iloc[positions].to_parquet(path / f"part.{part}.parquet", index=False)
        return
    writers: dict[str, Callable[[], Any]] = {
        "csv.zst": lambda: path.write_bytes(pa.compress(frame.to_csv(index=False).encode(), "zstd")),
        "xlsx": lambda: _write_workbook(frame, path),
        "parquet": lambda: frame.to_parquet(path),
        "feather": lambda: frame.to_feather(path),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True, date_format="iso"),
        "dta": lambda: pyreadstat.write_dta(frame, path),
        "sav": lambda: pyreadstat.write_sav(frame, path, row_compress=True),
        "zsav": lambda: pyreadstat.write_sav(frame, path, compress=True),
        "por": lambda: pyreadstat.write_por(frame, path),
        "xpt": lambda: pyreadstat.write_xport(frame, path),
    }
    writers.get(kind, lambda: frame.to_csv(path, index=False))()  # pandas packs by the ending


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    """Row by row, since pandas would hold gigabytes of cells."""
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(list(frame))
    for row in frame.itertuples(index=False):
        sheet.append(row)
    book.save(path)


def measure(small: Path, path: Path, rows: int) -> tuple[float, float]:
    """Seconds, and the peak in GB. That of Stata, SPSS and SAS adds the peak of pyreadstat's process."""
    tenfold.read_table(small)
    start = time.perf_counter()
    frame = tenfold.read_table(path)
    seconds = time.perf_counter() - start
    assert frame.shape == (rows, 10)
    peaks = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return seconds, sum(peaks) * 1024 / 1e9


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(words: list[str]) -> None:
    sizes = [int(word) for word in words if word.isdecimal()] or SIZES
    kinds = [word for word in words if not word.isdecimal()] or FORMATS
    if unknown := set(kinds) - set(FORMATS):
        sys.exit(f"Unknown: {', '.join(sorted(unknown))}. The formats are {', '.join(FORMATS)}.")
    header = ["format", *(f"{rows:,} rows ({unit})" for rows in sizes for unit in ("s", "peak GB"))]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for kind in kinds:
        cells = [kind]
        with tempfile.TemporaryDirectory() as folder:
            write(kind, 100, small := Path(folder, f"small.{kind}"))
            for rows in sizes:
                _apart(write, kind, rows, path := Path(folder, f"{rows}.{kind}"))
                cells += [f"{figure:.2f}" for figure in _apart(measure, small, path, rows)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
