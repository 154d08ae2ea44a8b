"""What `predict` does. It imports only what predicting needs, so that it starts quickly."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import pandas as pd

from tenfold.api import apply
from tenfold.api.csv_output import write_csv
from tenfold.api.files import load
from tenfold.api.typed_output import write_parquet, write_workbook
from tenfold.cli.terminal import announce_compiling
from tenfold.data.read.settings import Overrides
from tenfold.errors import InputError
from tenfold.store.atomic import protect_inputs, replacing, replacing_text

_TYPED_FORMATS = {".parquet": write_parquet, ".pq": write_parquet, ".xlsx": write_workbook}
_OTHER_FORMATS = (
    *(
        ".feather",
        ".arrow",
        ".xlsm",
        ".xls",
        ".ods",
        ".json",
        ".jsonl",
        ".tsv",
        ".dta",
        ".sav",
        ".sas7bdat",
        ".xpt",
    ),
    *(".gz", ".zip", ".bz2", ".xz", ".zst"),
)


def predict(
    model: str,
    table: str,
    out: str | None,
    level: float,
    carry: list[str],
    explain: int,
    reading: dict[str, Any],
) -> None:
    if (suffix := Path(out or "").suffix.lower()) in _OTHER_FORMATS:
        raise InputError(f"predict does not write {suffix} files. End --out in .csv, .parquet or .xlsx.")
    announce_compiling()
    batches = apply.predict_batches(load(model), table, level, carry, Overrides.of(**reading), explain)
    if out is None or out == "-":
        if not sys.stdout.isatty() and hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        _write_batches(batches, sys.stdout)
        return
    protect_inputs(out, (model, table))
    if suffix in _TYPED_FORMATS:
        with replacing(out) as binary:
            _TYPED_FORMATS[suffix](batches, binary)
        return
    with replacing_text(out) as stream:
        _write_batches(batches, stream)


def _write_batches(batches: Iterable[pd.DataFrame], stream: IO[str]) -> None:
    for number, batch in enumerate(batches):
        write_csv(batch, stream, header=number == 0)
