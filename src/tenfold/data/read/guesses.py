"""A frame that was read without a model, checked against what the model knows of its training file.

Reading loses things, such as a unit or the spelling of a gap. `read_table` leaves a note of them in
the frame's `attrs`, as one string, since pandas copies `attrs` deeply at every step.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tenfold.data.convert import match_table
from tenfold.data.read.frame_text import text_as_trained
from tenfold.data.read.levels import level_key
from tenfold.data.read.settings import DECIMALS, Habits, numeric_markers
from tenfold.data.table import Schema, Table
from tenfold.errors import quote, quote_all
from tenfold.findings import notify

_KEY = "tenfold"


def note_guesses(
    frame: pd.DataFrame,
    *,
    units: dict[str, str],
    gaps: dict[str, list[str]],
    marks: dict[str, str],
    separator: str | None,
) -> None:
    """By column: the unit left out, the spellings taken for gaps, and a decimal mark that no cell proved.

    `separator` is None for a single column.
    """
    if units or gaps or marks:
        guessed = {"units": units, "gaps": gaps, "marks": marks, "separator": separator}
        frame.attrs[_KEY] = json.dumps(guessed, sort_keys=True)


def as_trained(X: Any, schema: Schema, habits: Habits | None, owner: str) -> Any:
    """New rows with the training file's markers as gaps, and a warning for whatever was read otherwise."""
    if isinstance(X, Table) or sparse.issparse(X):  # a table comes from a file that was read for the model
        return X
    habits = habits or Habits()
    if isinstance(X, pd.DataFrame) and _KEY in X.attrs:
        for name, clash in _clashes(json.loads(X.attrs[_KEY]), schema, habits):
            message = f"In {quote(name)}, {clash}, so the predictions may be wrong."
            notify("read_otherwise", f"{message} Read the file with read_table(path, model=model).", [name])
    if isinstance(X, pd.DataFrame):
        X = text_as_trained(X, schema, habits)
    return _without_markers(match_table(X, schema, owner), habits.gaps) if habits.gaps else X


def _clashes(guesses: dict[str, Any], schema: Schema, habits: Habits) -> Iterator[tuple[str, str]]:
    # Under another separator, the training file's decimal mark says nothing.
    marks = guesses["marks"] if guesses["separator"] in (None, habits.separator) else {}
    for name, levels in zip(schema.names, schema.levels, strict=True):
        unit, trained = guesses["units"].get(name), habits.units.get(name)
        if unit and trained and unit != trained:
            yield name, f"the file had {quote(unit)} where training had {quote(trained)}"
        if lost := [spelling for spelling in guesses["gaps"].get(name, ()) if spelling in levels]:
            yield name, f"{quote_all(lost)} was read as a gap, but was a level in training"
        mark = marks.get(name)
        if mark and habits.decimal and mark != habits.decimal:
            assumed, usual = DECIMALS[mark], DECIMALS[habits.decimal]
            yield name, f"a decimal {assumed} was assumed, but training had a {usual}"


def _without_markers(table: Table, markers: tuple[str, ...]) -> Table:
    marked, keys = np.zeros(table.values.shape, dtype=bool), set(map(level_key, markers))
    for column, (kind, levels) in enumerate(zip(table.schema.kinds, table.schema.levels, strict=True)):
        codes = [code for code, level in enumerate(levels) if level_key(level) in keys]
        wanted = numeric_markers(markers) if kind == "number" else codes
        marked[:, column] = np.isin(table.values[:, column], wanted)
    return replace(table, values=np.where(marked, np.nan, table.values)) if marked.any() else table
