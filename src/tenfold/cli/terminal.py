"""Terminal output. Users' text is never read as markup, and its control characters are spelled out."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import pandas as pd
from rich import box
from rich.console import Console, JustifyMethod
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from tenfold.errors import printable
from tenfold.findings import Finding
from tenfold.interface.summary import format_number


def _console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:  # a file or a pipe has no width to wrap at
        console.width = 10_000
    return console


def say(text: str = "", style: str = "", *, label: str = "", label_style: str = "bold") -> None:
    lead = [(f"{label}: ", label_style)] if label else []
    _console().print(Text.assemble(*lead, (printable(text), style)))


def list_findings(findings: Sequence[Finding]) -> None:
    for finding in findings:
        say(finding.message, label=finding.kind, label_style="yellow" if finding.quiet else "bold red")
    if findings:
        say()


def show(frame: pd.DataFrame) -> None:
    """A frame as a table, with its index as the first column."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(Text(printable(frame.index.name or "")), overflow="fold")
    for name, dtype in frame.dtypes.items():
        side: JustifyMethod = "right" if dtype.kind in "if" else "left"
        table.add_column(Text(printable(name)), justify=side, overflow="fold")
    for row in frame.itertuples(name=None):
        table.add_row(*(Text(format_number(cell)) for cell in row))
    _console().print(table)


def announce_compiling() -> None:
    """Say so, once, if loops have to be compiled."""
    from tenfold.runtime import jit  # numba is slow to import, and `inspect` needs none

    pending = ["Compiling loops for this machine. This happens once, and takes up to a minute."]

    def announce() -> None:
        while pending:
            print(pending.pop(), file=sys.stderr, flush=True)

    jit.on_compile(announce)


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error or, if that is not a terminal, a line at each fifth of the work."""
    console = _console(stderr=True)
    columns = (TextColumn("Fitting"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task, reached = bar.add_task("fit", total=None), set()

    def update(done: int, total: int) -> None:
        if console.is_terminal:
            bar.start()
            bar.update(task, completed=done, total=total)
        elif (fifth := 5 * done // total) not in reached:
            reached.add(fifth)
            console.print(f"Fitting: {done} of {total} steps")

    try:
        yield update
    finally:
        if console.is_terminal:
            bar.stop()
