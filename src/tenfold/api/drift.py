"""A file's rows against a saved model's training rows, in batches."""

from dataclasses import replace
from typing import Any

import pandas as pd

from tenfold.api.tables import request_for
from tenfold.data.read.settings import Overrides
from tenfold.data.read.stages import read_batches
from tenfold.errors import InputError
from tenfold.predictors.study.model import StudyModel


def drift_of_file(model: Any, source: str, overrides: Overrides) -> tuple[pd.DataFrame, int]:
    """The frame of `model.drift`, and the number of rows."""
    if not isinstance(model, StudyModel):
        raise InputError(
            "This file holds a single estimator, which keeps no summary of its rows. drift needs the model that "
            "`tenfold fit` saves."
        )
    counts = model.winner.roles.counts
    request = replace(request_for(model, overrides), optional=() if counts is None else (counts,))
    tally = model.winner.tally(batch.frame for batch in read_batches(source, request))
    return tally.verdicts(), tally.n_rows
