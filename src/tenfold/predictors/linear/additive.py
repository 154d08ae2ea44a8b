"""An additive fit, with the curve of each term."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from tenfold.arrays import Array, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.predictors.explain.shares import Contributions
from tenfold.predictors.linear.predictor import LinearFit, LinearPredictor
from tenfold.predictors.tuning import Tuning
from tenfold.store.records import record, require

Form = Literal["smooth", "linear", "ridge"]


@record("partial_curve")
class PartialCurve:
    """An effect (points × scores) at some numbers or levels. `deciles` show where the training rows lie."""

    points: Vector | tuple[str, ...]
    is_date: bool
    deciles: Vector
    effect: Matrix
    std_error: Matrix

    def check(self) -> None:
        require(self.effect.shape == self.std_error.shape, "an effect a point")
        require(len(self.effect) == len(self.points), "an effect a point")

    def in_units(self, points: Vector | tuple[str, ...]) -> list[Any]:
        if not self.is_date:
            return list(points)
        return list(pd.DatetimeIndex(np.round(np.asarray(points) * 86_400).astype("datetime64[s]")))


@record("additive_term")
class AdditiveTerm:
    """`edf`, `alpha` and `size`, the effect's standard deviation over the rows, have an entry for each score.

    An interaction has no curve.
    """

    name: str
    form: Form
    edf: Vector
    alpha: Vector
    size: Vector
    curve: PartialCurve | None

    def check(self) -> None:
        require(self.edf.shape == self.alpha.shape == self.size.shape, "statistics for each score")
        require(self.curve is None or self.curve.effect.shape[1] == len(self.edf), "a curve for each score")


@record("additive_fit")
class AdditiveFit(LinearFit):
    """With one score, `covariance` is that of the coefficients and then of the score at the design's `center`."""

    terms: tuple[AdditiveTerm, ...]
    statistics: dict[str, float]
    center: Vector
    covariance: Matrix | None
    tuning: Tuning | None

    def check(self) -> None:
        width, n_scores = self.predictor.coefficients.shape
        require(len(self.center) == width, "a centre for each term")
        require(self.covariance is None or self.covariance.shape == (width + 1, width + 1), "a covariance")
        require(all(len(term.edf) == n_scores for term in self.terms), "effects on each score")

    def typical(self, sample: Sample) -> None:
        """It needs nothing more."""

    def contributions(self, table: Table, typical: Matrix | None, n_jobs: int | None) -> Contributions:
        return LinearFit.contributions(self, table, self.center[None], n_jobs)

    def from_own_scale(self, scores: Matrix, n_classes: int) -> Matrix:
        return (
            _against_the_rest(scores) if n_classes > 2 else LinearFit.from_own_scale(self, scores, n_classes)
        )

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        return additive_predictions(self.predictor, table)


def additive_predictions(predictor: LinearPredictor, table: Table) -> Array:
    if len(predictor.intercept) == 1:
        return predictor.predict(table)
    return _against_the_rest(predictor.scores(table))


def _against_the_rest(scores: Matrix) -> Matrix:
    """Each class's chance against the rest, rescaled to sum to 1."""
    return np.asarray(special.softmax(special.log_expit(scores), axis=1))
