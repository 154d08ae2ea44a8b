"""Everything that a study found, for the report and the output files to read."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from tenfold.arrays import Array, Indices, Mask
from tenfold.data.sample import Sample
from tenfold.data.table import Kind
from tenfold.estimator.base import Estimator
from tenfold.findings import Finding
from tenfold.predictors.base import Predictor
from tenfold.predictors.study.model import ClassificationModel, RegressionModel
from tenfold.predictors.study.scope import Scope
from tenfold.predictors.study.target import Roles, Target
from tenfold.resampling.bootstrap import Estimate
from tenfold.resampling.scores import HeldOut
from tenfold.study.options import Options
from tenfold.study.prepare.fold_rows import Training

WinningModel = RegressionModel | ClassificationModel


@dataclass(frozen=True)
class HeldOutPredictions:
    """Rows that the winner did not see, with its fit for each fold, and its predictions as made and
    in the target's units.

    For regression, `covered` says whether each row lay within its limits at `CHECKED_LEVEL`.
    """

    rows: Sample
    held_out: HeldOut
    fits: tuple[Predictor, ...]
    predictions: Array
    in_units: Array
    covered: Mask | None = None


@dataclass(frozen=True)
class Results:
    """`compared` chose the winner, `by_folds` or on one validation part. Any test rows are `tested`,
    and gave the headline.

    `references` are the scores of the baseline and the linear model on the headline's rows, and
    `skill` is how much better than the baseline the headline is.
    """

    source: str
    test_source: str | None
    options: Options
    target: Target
    roles: Roles
    time_kind: Kind | None
    metric: str
    sample: Sample
    by_folds: bool
    leaderboard: pd.DataFrame
    blend_weights: dict[str, float] | None
    assessment: dict[str, Estimate]
    references: dict[str, dict[str, float]]
    skill: Estimate
    compared: HeldOutPredictions
    tested: HeldOutPredictions | None
    refitted_on_test: bool
    models: dict[str, Estimator[Any]]
    training: dict[str, Training]
    model: WinningModel
    subjects: Indices | None  # of each row of the table, if they repeat
    findings: tuple[Finding, ...] = ()

    @property
    def winner(self) -> str:
        return self.model.name

    @property
    def scope(self) -> Scope:
        return self.model.winner.headline_scope

    @property
    def scored(self) -> HeldOutPredictions:
        """The rows behind the headline."""
        return self.tested or self.compared
