"""A saved model applied to a table: its predictions, or its scores beside those that it promised."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tenfold.api.tables import open_table
from tenfold.data.columns import level_name
from tenfold.data.convert import column_names
from tenfold.data.names import find_columns
from tenfold.data.table import Schema
from tenfold.errors import InputError, quote_all
from tenfold.estimator.settings import check_level
from tenfold.findings import notify
from tenfold.study.model import ClassificationModel, RegressionModel, StudyModel, assessment_frame
from tenfold.study.prepare import prepare_new
from tenfold.study.scoring import assess_once, held_out_of


def predict_table(model: Any, table: Any, level: float, carry: Sequence[str] = ()) -> pd.DataFrame:
    """The output of `tenfold predict`: the carried columns, then one prediction for each row."""
    check_level(level)
    schema = schema_of(model)
    text = tuple(part for name in carry for part in (name, *name.split(",")) if part not in schema.names)
    frame, source = open_table(table, "the table", schema, text=text)
    carried = frame[find_columns(carry, column_names(frame), source)]
    predicted = prediction_frame(model, frame if schema.named else frame.drop(columns=carried.columns), level)
    if clashes := [name for name in carried.columns if name in predicted.columns]:
        raise InputError(f"--carry cannot take {quote_all(clashes)}: the output has a column of that name.")
    return pd.concat([carried.reset_index(drop=True), predicted], axis=1)


def schema_of(model: Any) -> Schema:
    schema: Schema = model._winner.schema if isinstance(model, StudyModel) else model._state.schema
    return schema


def prediction_frame(model: Any, frame: pd.DataFrame, level: float) -> pd.DataFrame:
    if isinstance(model, RegressionModel):
        predictions, limits = model._predict_all(frame, level)
    elif hasattr(model, "predict_proba"):
        chances = model.predict_proba(frame)
        predictions = (
            model._classes_from(chances) if isinstance(model, ClassificationModel) else model.predict(frame)
        )
        names = (f"p_{level_name(label)}" for label in model.classes_.tolist())
        return pd.DataFrame({"prediction": predictions, **dict(zip(names, chances.T, strict=True))})
    elif hasattr(model, "classes_"):
        return pd.DataFrame({"prediction": model.predict(frame)})
    else:
        predictions, limits = model.predict(frame), _own_limits(model, frame, level)
    return pd.DataFrame({"prediction": predictions, "lower": limits[:, 0], "upper": limits[:, 1]})


def _own_limits(estimator: Any, frame: pd.DataFrame, level: float) -> Any:
    reason = f"{type(estimator).__name__} has no prediction intervals."
    if hasattr(estimator, "predict_interval"):
        try:
            return estimator.predict_interval(frame, level=level)
        except InputError as error:
            reason = str(error)
    notify("no_intervals", f"lower and upper are left empty. {reason}")
    return np.full((len(frame), 2), np.nan)


def evaluate_table(model: Any, table: Any) -> tuple[pd.DataFrame, int, float | None]:
    """Scores on new labelled rows beside the promised ones, the number of rows, and the 90% intervals' coverage."""
    if not isinstance(model, RegressionModel | ClassificationModel):
        raise InputError(
            "This file holds a single estimator, which has no target column and promised no score. "
            "evaluate needs the model that `tenfold fit` saves."
        )
    winner = model._winner
    frame, source = open_table(table, "the table", winner.schema, winner.target)
    rows = prepare_new(frame, source, winner.schema, winner.target, winner.roles)
    predictions = model.estimator._predict_classes(model._table(rows.table, rows.rows), winner.target.classes)
    factor, coverage = 1.0, None
    if isinstance(model, RegressionModel):
        covered = np.abs(model._spread.ranks_of(rows, predictions) - 0.5) <= 0.45
        factor, coverage = model._smearing, float(np.average(covered, weights=rows.weights))
    scores = assess_once(held_out_of(rows, winner.target), predictions, winner.target, factor, seed=0)
    return assessment_frame(scores).join(model.assessment.add_prefix("promised_")), len(rows), coverage
