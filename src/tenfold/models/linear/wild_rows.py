"""Fitting a linear classifier when a few rows lie very far out in some column.

Such a row, if it is on its own class's side, is predicted with certainty, and adds nothing to the log loss
or to its derivatives. Yet it would set the column's scale, by which penalties act and ranks are judged,
and Newton's method would stall on it. So the fit is made without the wild rows, and those that it does
not predict with certainty are then put back.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from tenfold.arrays import Mask, Matrix, Vector
from tenfold.data.sample import Sample
from tenfold.data.table import Table
from tenfold.data.wild import ROWS_FOR_FENCES, Fences
from tenfold.errors import InputError, plural, quote_all
from tenfold.findings import collecting, notify, relay

# A lead in log odds that leaves the other classes a chance of 1e-22, which is lost in rounding.
_CERTAIN = 50.0
_MOST_FITS = 3


class Scorer(Protocol):
    def scores(self, table: Table) -> Matrix:
        """The log odds of the second of two classes, or a score for each class."""


class HasPredictor(Protocol):
    @property
    def predictor(self) -> Scorer: ...


Fit = TypeVar("Fit", bound=HasPredictor)


def fit_around_wild_rows(sample: Sample, learn: Callable[[Sample, Fit | None], Fit]) -> tuple[Fit, bool]:
    """The fit, and whether it set rows aside. `learn` takes rows, and the fit to the tame rows once there is one."""
    if not sample.has_wild_rows():
        return learn(sample, None), False
    fences = Fences.of(sample.thinned(ROWS_FOR_FENCES).table)
    fits: list[Fit] = []
    rows = sample.without(partial(_set_aside, fences, []))
    while len(rows) < len(sample) and rows.class_weights.all() and len(fits) < _MOST_FITS:
        try:
            with collecting() as findings:
                fits.append(learn(rows, fits[0] if fits else None))
        except InputError:  # the tame rows cannot support this model alone
            break
        more = sample.without(partial(_set_aside, fences, [fit.predictor for fit in fits]))
        if len(more) == len(rows):
            relay(findings)
            _report(sample, fences, fits[0].predictor, len(sample) - len(rows))
            return fits[-1], True
        rows = more
    if fits:
        _report(sample, fences, fits[0].predictor, 0)
    return learn(sample, fits[0] if fits else None), False


def without_certain_rows(sample: Sample, predictor: Scorer) -> Sample:
    """The training rows, less the wild ones that a finished fit predicts with certainty."""
    fences = Fences.of(sample.thinned(ROWS_FOR_FENCES).table)
    return sample.without(partial(_set_aside, fences, [predictor]))


def _set_aside(fences: Fences, predictors: Sequence[Scorer], rows: Sample) -> Mask:
    """The wild rows that every fit so far predicts with certainty."""
    aside = np.asarray(fences.crossed(rows.table.values).any(axis=1))
    for predictor in predictors:
        if aside.any():
            aside[aside] = _leads(predictor, rows.take(aside)) > _CERTAIN
    return aside


def _leads(predictor: Scorer, rows: Sample) -> Vector:
    """By how much each row's own class outscores the best of the others."""
    with collecting():
        scores = predictor.scores(rows.table)
    if scores.shape[1] == 1:
        return np.asarray(np.where(rows.y == 1, 1, -1) * scores[:, 0])
    own = rows.y[:, None] == np.arange(scores.shape[1])
    return np.asarray(scores[own] - np.where(own, -np.inf, scores).max(axis=1))


def _counts(fences: Fences, tame: Scorer, rows: Sample) -> Vector:
    """The wild cells of each column, and then the rows that the `tame` fit puts far on the wrong side."""
    cells = fences.crossed(rows.table.values)
    wild = rows.take(np.flatnonzero(cells.any(axis=1)))
    return np.append(cells.sum(axis=0), np.sum(_leads(tame, wild) < -_CERTAIN) if len(wild) else 0)


def _report(sample: Sample, fences: Fences, tame: Scorer, n_aside: int) -> None:
    counts = sample.total(partial(_counts, fences, tame))
    names = sample.table.schema.names_of(counts[:-1] > 0)
    if counts[-1]:
        message = (
            f"The fit is bent by {plural(int(counts[-1]), 'row')} far out in {quote_all(names)}, of a class that "
            "the other rows rule out there. Check those values, or transform the column."
        )
        notify("wild_rows", message, names)
    elif n_aside:
        message = (
            f"The fit predicts {plural(n_aside, 'row')} far out in {quote_all(names)} with certainty, and the "
            "other rows alone decide it."
        )
        notify("wild_rows", message, names, quiet=True)
