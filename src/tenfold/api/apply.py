"""A saved model's predictions for a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tenfold.api.batches import Tally
from tenfold.api.files import predictor_in
from tenfold.api.tables import request_for
from tenfold.data.columns import level_name
from tenfold.data.convert import match_table
from tenfold.data.read.settings import Overrides
from tenfold.data.read.stages import read_batches
from tenfold.data.table import Table
from tenfold.errors import InputError, quote_all
from tenfold.findings import collecting, notify
from tenfold.interface.settings import check_level
from tenfold.predictors.study.model import ClassificationModel, RegressionModel, StudyModel


def predict_batches(
    model: Any, source: str, level: float, carry: Sequence[str], overrides: Overrides
) -> Iterator[pd.DataFrame]:
    """The output of `tenfold predict`, a batch at a time: the carried columns, then each row's prediction."""
    check_level(level)
    request, predictor = replace(request_for(model, overrides), carry=tuple(carry)), predictor_in(model)
    assert predictor is not None
    schema, tally = predictor.fitted.schema, Tally(model, predictor.fitted)

    match: Callable[[Any], Table] = partial(match_table, schema=schema, owner="the model")
    if isinstance(model, StudyModel):
        match = model.winner.match
    for frame, carried in read_batches(source, request):
        try:
            with collecting() as findings:
                table = match(frame)
                predicted = prediction_frame(model, table, level)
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
