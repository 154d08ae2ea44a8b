"""A saved model's predictions for a table, made in batches, with each warning given once for the whole file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tenfold.api.files import predictor_in
from tenfold.api.tables import request_for
from tenfold.data.columns import level_name
from tenfold.data.convert import match_table
from tenfold.data.read.settings import Overrides
from tenfold.data.read.stages import read_batches
from tenfold.data.table import Table
from tenfold.errors import InputError, quote_all
from tenfold.findings import Finding, collecting, notify, relay
from tenfold.interface.settings import check_count, check_level
from tenfold.predictors.base import Fitted
from tenfold.predictors.explain.frame import reason_frame
from tenfold.predictors.study.model import ClassificationModel, RegressionModel, StudyModel, report_outside

_TALLIED = ("unseen_levels", "new_gaps", "outside_range")
_MOST_REASONS = 1000
_MOST_LEVELS = 1000  # unseen ones that are remembered for a column


def predict_batches(
    model: Any, source: str, level: float, carry: Sequence[str], overrides: Overrides, explain: int = 0
) -> Iterator[pd.DataFrame]:
    """The output of `tenfold predict`, a batch at a time: the carried columns, the predictions and any reasons."""
    check_level(level)
    if check_count("--explain", explain, 0) > _MOST_REASONS:
        raise InputError(f"--explain takes at most {_MOST_REASONS:,} reasons; got {explain:,}.")
    request, predictor = replace(request_for(model, overrides), carry=tuple(carry)), predictor_in(model)
    assert predictor is not None
    schema, tally = predictor.fitted.source, Tally(model, predictor.fitted)

    match: Callable[[Any], Table] = partial(match_table, schema=schema, owner="the model")
    if isinstance(model, StudyModel):
        match = model.winner.match
    for frame, carried in read_batches(source, request):
        try:
            with collecting() as findings:
                table = match(frame)
                predicted = prediction_frame(model, table, level)
                if explain:
                    predicted = predicted.join(reason_frame(model.contributions(table), explain))
        except InputError as error:
            if tally.rows == 0:
                raise
            first = f"row {tally.rows + 1:,} of the table"
            raise InputError(f"{error} (Rows are counted here from {first}.)") from None
        if clashes := [name for name in carried.columns if name in predicted.columns]:
            raise InputError(
                f"--carry cannot take {quote_all(clashes)}: the output has a column of that name."
            )
        tally.add(table, findings)
        yield pd.concat([carried, predicted], axis=1)
    tally.report()


def prediction_frame(model: Any, table: Table, level: float) -> pd.DataFrame:
    if isinstance(model, RegressionModel):
        predictions, limits = model.predict_with_limits(table, level)
    elif hasattr(model, "predict_proba"):
        chances = model.predict_proba(table)
        of_study = isinstance(model, ClassificationModel)
        predictions = model.classes_from(chances) if of_study else model.predict(table)
        names = (f"p_{level_name(label)}" for label in model.classes_.tolist())
        return pd.DataFrame({"prediction": predictions, **dict(zip(names, chances.T, strict=True))})
    elif hasattr(model, "classes_"):
        return pd.DataFrame({"prediction": model.predict(table)})
    else:
        predictions, limits = model.predict(table), _own_limits(model, table, level)
    return pd.DataFrame({"prediction": predictions, "lower": limits[:, 0], "upper": limits[:, 1]})


def _own_limits(estimator: Any, table: Table, level: float) -> Any:
    reason = f"{type(estimator).__name__} has no prediction intervals."
    if hasattr(estimator, "predict_interval"):
        try:
            return estimator.predict_interval(table, level=level)
        except InputError as error:
            reason = str(error)
    notify("no_intervals", f"lower and upper are left empty. {reason}")
    return np.full((len(table), 2), np.nan)


class Tally:
    """What the batches so far held that training did not."""

    def __init__(self, model: Any, fitted: Fitted) -> None:
        schema = fitted.source
        self._model, self._fitted, self._schema = model, fitted, schema
        # Any text is as good as another to a column that is pooled, or only read for what it says.
        step = fitted.derivation
        free = () if step is None else (*step.hidden, *step.pooled)
        closed = (column for column in schema.categories if schema.names[column] not in free)
        self._unseen: dict[int, set[str]] = {column: set() for column in closed}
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
        for column in set(self._schema.categories) - set(self._unseen):
            # It may list no level, and then its 0 would be a gap. Prose, titles and times of day can all hold this.
            levels[column] = ("00:00",)
        for column, unseen in self._unseen.items():
            values[: len(unseen), column] = len(levels[column]) + np.arange(len(unseen))
            levels[column] = (*levels[column], *sorted(unseen))
        if (step := self._fitted.derivation) is not None and step.exposure is not None:
            values[:, self._schema.names.index(step.exposure)] = 1  # since an exposure of 0 is refused
        values[-1, self._gaps] = np.nan
        return Table(values, replace(self._schema, levels=tuple(levels)))
