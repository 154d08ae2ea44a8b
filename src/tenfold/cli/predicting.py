"""What `predict` does. It imports only what predicting needs, so that it starts quickly."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import pandas as pd

from tenfold.api import apply
from tenfold.api.csv_output import write_csv
from tenfold.api.files import load
from tenfold.cli.terminal import announce_compiling
from tenfold.data.read.settings import Overrides
from tenfold.errors import InputError
from tenfold.store.atomic import protect_inputs, replacing_text

_OTHER_FORMATS = (
    *(".parquet", ".pq", ".feather", ".arrow", ".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".tsv"),
    *(".gz", ".zip", ".bz2", ".xz", ".zst"),
)


def predict(
    model: str, table: str, out: str | None, level: float, carry: list[str], reading: dict[str, Any]
) -> None:
    if out is not None and (suffix := Path(out).suffix.lower()) in _OTHER_FORMATS:
        raise InputError(f"predict writes CSV, which a {suffix} file would not open as. End --out in .csv.")
    announce_compiling()
    batches = apply.predict_batches(load(model), table, level, carry, Overrides.of(**reading))
    if out is None or out == "-":
        if not sys.stdout.isatty() and hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        _write_batches(batches, sys.stdout)
        return
    protect_inputs(out, (model, table))
    with replacing_text(out) as stream:
        _write_batches(batches, stream)


def _write_batches(batches: Iterable[pd.DataFrame], stream: IO[str]) -> None:
    for number, batch in enumerate(batches):
        write_csv(batch, stream, header=number == 0)
