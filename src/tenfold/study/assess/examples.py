"""The saved model's contributions for a sample of rows, and a few of those rows to show one by one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tenfold.data.convert import to_frame
from tenfold.data.features.text import TextScore
from tenfold.data.table import Table
from tenfold.runtime.parallel import task_rng
from tenfold.study.results import Results

# A blend's contributions take many predictions for each cell, so a wider table gets fewer rows.
MOST_COLUMNS = 150
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2400, 20, 80
_QUANTILES = {"low": 0.1, "middling": 0.5, "high": 0.9}
_MOST_CLASSES = 3


@dataclass(frozen=True)
class Example:
    """One row's contributions and cells. `row` is its position in the user's table.

    `kind` is "low", "middling" or "high", for its prediction. Of three or more classes, it is "typical" of `label`.
    """

    kind: str
    row: int
    label: str | None
    contributions: pd.Series
    cells: pd.Series


@dataclass(frozen=True)
class Examples:
    """The sample's contributions, to the probability of `label` if there are classes. `cells` has no prose."""

    label: str | None
    contributions: pd.DataFrame
    cells: pd.DataFrame
    shown: list[Example]


def prose_columns(results: Results) -> list[str]:
    """The columns that the winner reads as text."""
    step = results.model.winner.estimator.fitted.derivation
    return [] if step is None else [part.sources[0] for part in step.parts if isinstance(part, TextScore)]


def explain_rows(results: Results) -> Examples | None:
    """None if the table has more than `MOST_COLUMNS`."""
    rows, target, width = results.scored.rows, results.target, len(results.model.winner.schema)
    if width > MOST_COLUMNS:
        return None
    count = int(np.clip(_CELLS // width, _FEWEST_ROWS, _MOST_ROWS))
    rows = rows.take(np.sort(task_rng(results.options.seed, 12).permutation(len(rows))[:count]))
    cells = to_frame(rows.table.compact()).drop(columns=prose_columns(results), errors="ignore")
    several = len(target.labels) > 2
    label = None
    if target.labels:
        label = target.labels[results.scored.rows.class_weights.argmax() if several else target.positive]
    frame = results.model.contributions(rows.table, label=label)

    shown = []
    if several:
        for name, at in _typical_rows(results, rows.table).items():
            own = results.model.contributions(rows.table.take(slice(at, at + 1)), label=name).iloc[0]
            shown.append(Example("typical", int(rows.rows[at]), name, own, cells.iloc[at]))
    else:
        order = np.argsort(frame.sum(axis=1).to_numpy(), kind="stable")
        for kind, quantile in _QUANTILES.items():
            at = int(order[int(quantile * len(order))])
            shown.append(Example(kind, int(rows.rows[at]), label, frame.iloc[at], cells.iloc[at]))
    return Examples(label, frame, cells, shown)


def _typical_rows(results: Results, table: Table) -> dict[str, int]:
    """For the first few classes that are ever predicted, a row of which the model is middlingly sure."""
    target = results.target
    chances = results.model.winner.estimator.predict_rows(table, target.classes)
    typical: dict[str, int] = {}
    for code in target.shown:
        called = np.flatnonzero(chances.argmax(axis=1) == code)
        if len(called) and len(typical) < _MOST_CLASSES:
            typical[target.labels[code]] = int(called[np.argsort(chances[called, code])[len(called) // 2]])
    return typical
