"""A saved model applied to a table: its predictions, or its scores beside those that it promised."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tenfold.api.batches import Tally
from tenfold.api.tables import labelled_request, open_table, request_for
from tenfold.data.columns import level_name
from tenfold.data.convert import match_table
from tenfold.data.read.settings import Overrides
from tenfold.data.read.stages import read_batches
from tenfold.data.table import Schema, Table
from tenfold.errors import InputError, quote_all
from tenfold.findings import collecting, notify
from tenfold.interface.settings import check_level
from tenfold.predictors.study.model import ClassificationModel, RegressionModel, StudyModel, assessment_frame
from tenfold.resampling.bootstrap import Estimate
from tenfold.study.prepare import prepare_new
from tenfold.study.scoring import assess_classes, assess_once, held_out_of, note_few_units
from tenfold.study.verdict import verdict


def predict_batches(
    model: Any, source: str, level: float, carry: Sequence[str], overrides: Overrides
) -> Iterator[pd.DataFrame]:
    """The output of `tenfold predict`, a batch at a time: the carried columns, then each row's prediction."""
    check_level(level)
    schema, request = schema_of(model), replace(request_for(model, overrides), carry=tuple(carry))
    tally = Tally(model, schema)
    for frame, carried in read_batches(source, request):
        try:
            with collecting() as findings:
                table = (
                    model._winner.match(frame)
                    if isinstance(model, StudyModel)
                    else match_table(frame, schema, "the model")
                )
                predicted = prediction_frame(model, table, level)
        except InputError as error:
            if tally.rows == 0:
                raise
            raise InputError(
                f"{error} (Rows are counted here from row {tally.rows + 1:,} of the table.)"
            ) from None
        if clashes := [name for name in carried.columns if name in predicted.columns]:
            raise InputError(
                f"--carry cannot take {quote_all(clashes)}: the output has a column of that name."
            )
        tally.add(table, findings)
        yield pd.concat([carried, predicted], axis=1)
    tally.report()


def schema_of(model: Any) -> Schema:
    schema: Schema = model._winner.schema if isinstance(model, StudyModel) else model._state.schema
    return schema


def prediction_frame(model: Any, table: Table, level: float) -> pd.DataFrame:
    if isinstance(model, RegressionModel):
        predictions, limits = model._predict_all(table, level)
    elif hasattr(model, "predict_proba"):
        chances = model.predict_proba(table)
        predictions = (
            model._classes_from(chances) if isinstance(model, ClassificationModel) else model.predict(table)
        )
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


def evaluate_table(model: Any, table: Any, overrides: Overrides) -> tuple[pd.DataFrame, int, float | None]:
    """Scores on new labelled rows beside the promised ones, with a verdict; the number of rows; and the
    90% intervals' coverage.
    """
    if not isinstance(model, RegressionModel | ClassificationModel):
        raise InputError(
            "This file holds a single estimator, which has no target column and promised no score. "
            "evaluate needs the model that `tenfold fit` saves."
        )
    winner = model._winner
    request = labelled_request(overrides, winner.schema, winner.habits, winner.target, winner.roles)
    frame, source, _ = open_table(table, "the table", request)
    rows = prepare_new(frame, source, winner.match, winner.target, winner.roles, new_classes=True)
    features, target, coverage = model._table(rows.table, rows.rows), winner.target, None
    note_few_units(rows, winner.roles)
    if isinstance(model, RegressionModel):
        own = model._modelled(features)
        covered = model._spread.covers(rows.y - own, model._sizes(features, own))
        coverage = float(np.average(covered, weights=rows.weights))
        scores = assess_once(held_out_of(rows, target), own, target, model._in_units(features, own), seed=0)
    else:
        chances = model.estimator._predict_classes(features, target.classes)
        scores = assess_classes(rows, chances, target, model.estimator._state.n_rows)
    verdicts = [
        verdict(metric, score, Estimate(*winner.assessment[metric])) for metric, score in scores.items()
    ]
    both = assessment_frame(scores).join(model.assessment.add_prefix("promised_"))
    return both.assign(verdict=verdicts), len(rows), coverage
