"""What `evaluate` and `inspect` do: call the library, and print."""

from typing import Any

import pandas as pd

from tenfold.api.evaluate import evaluate_table
from tenfold.api.files import load
from tenfold.api.tables import open_table
from tenfold.cli.terminal import announce_compiling, list_findings, say, show
from tenfold.data.describe import describe_columns
from tenfold.data.read.settings import Overrides, Request
from tenfold.errors import plural
from tenfold.findings import collecting
from tenfold.interface.summary import format_number
from tenfold.report import words
from tenfold.store.archive import looks_like_model


def evaluate(model: str, table: str, reading: dict[str, Any]) -> None:
    announce_compiling()
    loaded = load(model)
    scores, n_rows, coverage = evaluate_table(loaded, table, Overrides.of(**reading))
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
    say(words.promise(loaded.winner))
    if coverage is not None:
        say(f"The 90% prediction intervals hold {coverage:.1%} of these rows.")


def inspect(path: str, reading: dict[str, Any]) -> None:
    if looks_like_model(path):
        print(load(path).summary())
        return
    with collecting() as findings:
        frame, source, habits = open_table(path, "the table", Request(Overrides.of(**reading)))
        columns = describe_columns(frame, habits.labels if habits else {})
    say(f"{source}: {plural(len(frame), 'row')}, {plural(frame.shape[1], 'column')}", "bold")
    say()
    list_findings(findings)
    show(columns)
