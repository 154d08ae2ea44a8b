"""A saved model's scores on new rows, beside those that it promised."""

from typing import Any

import numpy as np
import pandas as pd

from tenfold.api.tables import labelled_request, open_table
from tenfold.data.read.settings import Overrides
from tenfold.errors import InputError
from tenfold.predictors.study.model import ClassificationModel, RegressionModel, assessment_frame
from tenfold.resampling.bootstrap import Estimate
from tenfold.study.assess.scoring import assess_classes, assess_once, note_few_units
from tenfold.study.assess.verdict import verdict
from tenfold.study.prepare.rows import prepare_new
from tenfold.study.prepare.splits import held_out_of


def evaluate_table(model: Any, table: Any, overrides: Overrides) -> tuple[pd.DataFrame, int, float | None]:
    """Scores on new labelled rows beside the promised ones, with a verdict; the number of rows; and the
    90% intervals' coverage.
    """
    if not isinstance(model, RegressionModel | ClassificationModel):
        raise InputError(
            "This file holds a single estimator, which has no target column and promised no score. "
            "evaluate needs the model that `tenfold fit` saves."
        )
    winner = model.winner
    request = labelled_request(overrides, winner.written_schema, winner.habits, winner.target, winner.roles)
    frame, source, _ = open_table(table, "the table", request)
    rows = prepare_new(
        frame, source, winner.match, winner.target, winner.roles, winner.clock, new_classes=True
    )
    features, target, coverage = model.table(rows.table, rows.rows), winner.target, None
    note_few_units(rows, winner.roles)
    if isinstance(model, RegressionModel):
        own = model.modelled(features)
        covered = model.covers(features, rows.y, own)
        coverage = float(np.average(covered, weights=rows.weights))
        scores = assess_once(held_out_of(rows, target), own, target, model.in_units(features, own), seed=0)
    else:
        chances = winner.estimator.predict(features, target.classes)
        scores = assess_classes(rows, chances, target, winner.estimator.fitted.n_rows)
    promised = {metric: Estimate(*winner.assessment[metric]) for metric in scores}
    verdicts = [verdict(metric, score, promised[metric]) for metric, score in scores.items()]
    both = assessment_frame(scores).join(model.assessment.add_prefix("promised_"))
    return both.assign(verdict=verdicts), len(rows), coverage
