"""What `predict`, `evaluate` and `inspect` do: call the library, and print."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import pandas as pd

from tenfold.api import apply
from tenfold.api.csv_output import write_csv
from tenfold.api.files import load
from tenfold.api.tables import open_table
from tenfold.cli.terminal import announce_compiling, list_findings, say, show
from tenfold.data.describe import describe_columns
from tenfold.data.read.settings import Overrides, Request
from tenfold.errors import InputError, plural
from tenfold.findings import collecting
from tenfold.interface.summary import format_number
from tenfold.report import words
from tenfold.store.archive import looks_like_model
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


def evaluate(model: str, table: str, reading: dict[str, Any]) -> None:
    announce_compiling()
    loaded = load(model)
    scores, n_rows, coverage = apply.evaluate_table(loaded, table, Overrides.of(**reading))
    text = scores.drop(columns="verdict").map(format_number)
    say(f"{loaded.name} on {plural(n_rows, 'new row')}, with 95% intervals", "bold")
    say()
    columns = {
        "new rows": text["estimate"],
        "interval": words.interval_text(scores["lower"], scores["upper"]),
        "promised": text["promised_estimate"],
        "promised interval": words.interval_text(scores["promised_lower"], scores["promised_upper"]),
        "verdict": scores["verdict"],
    }
    show(pd.DataFrame(columns))
    say()
    say(words.promise(loaded._winner))
    if coverage is not None:
        say(f"The 90% prediction intervals hold {coverage:.1%} of these rows.")


def inspect(path: str, reading: dict[str, Any]) -> None:
    if looks_like_model(path):
        print(load(path).summary())
        return
    with collecting() as findings:
        frame, source, _ = open_table(path, "the table", Request(Overrides.of(**reading)))
        columns = describe_columns(frame)
    say(f"{source}: {plural(len(frame), 'row')}, {plural(frame.shape[1], 'column')}", "bold")
    say()
    list_findings(findings)
    show(columns)
