"""What `inspect` does. It imports no estimator, so that it answers quickly."""

from typing import Any

from tenfold.api.files import load
from tenfold.api.tables import open_table
from tenfold.cli.terminal import list_findings, say, show
from tenfold.data.describe import describe_columns
from tenfold.data.read.settings import Overrides, Request
from tenfold.errors import plural
from tenfold.findings import collecting
from tenfold.store.archive import looks_like_model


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
