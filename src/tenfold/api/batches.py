"""The warnings of a prediction that is made in batches, each given once and for the whole file."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tenfold.data.table import Table
from tenfold.findings import Finding, relay
from tenfold.predictors.base import Fitted
from tenfold.predictors.study.model import StudyModel, report_outside

_TALLIED = ("unseen_levels", "new_gaps", "outside_range")
_MOST_LEVELS = 1000  # unseen ones that are remembered for a column


class Tally:
    """What the batches so far held that training did not."""

    def __init__(self, model: Any, fitted: Fitted) -> None:
        schema = fitted.schema
        self._model, self._fitted, self._schema = model, fitted, schema
        self._unseen: dict[int, set[str]] = {column: set() for column in schema.categories}
        self._gaps, self._outside = np.zeros((2, len(schema)), dtype=bool)
        self.rows = self._rows_outside = self._first_outside = 0
        self._others: dict[tuple[str, tuple[str, ...]], Finding] = {}

    def add(self, table: Table, findings: Iterable[Finding]) -> None:
        """`table` has its own levels, and `findings` are those of predicting it."""
        for finding in findings:
            if finding.kind not in _TALLIED:
                self._others.setdefault((finding.kind, finding.columns), finding)
        self._gaps |= table.has_gaps
        for column, unseen in self._unseen.items():
            new = set(table.schema.levels[column]).difference(self._schema.levels[column], unseen)
            unseen.update(sorted(new)[: _MOST_LEVELS - len(unseen)])
        if isinstance(self._model, StudyModel):
            outside = self._model.winner.outside(table)
            rows = np.flatnonzero(outside.any(axis=1))
            if len(rows) and not self._rows_outside:
                self._first_outside = self.rows + int(rows[0])
            self._rows_outside += len(rows)
            self._outside |= outside.any(axis=0)
        self.rows += len(table)

    def report(self) -> None:
        self._fitted.table(self._digest())
        if self._rows_outside:
            report_outside(self._schema.names_of(self._outside), self._rows_outside, self._first_outside)
        relay(self._others.values())

    def _digest(self) -> Table:
        """A few rows with every unseen level and gap, on which the estimator says what it would of the file."""
        levels = list(self._schema.levels)
        values = np.zeros((1 + max(map(len, self._unseen.values()), default=0), len(levels)))
        for column, unseen in self._unseen.items():
            values[: len(unseen), column] = len(levels[column]) + np.arange(len(unseen))
            levels[column] = (*levels[column], *sorted(unseen))
        values[-1, self._gaps] = np.nan
        return Table(values, replace(self._schema, levels=tuple(levels)))
