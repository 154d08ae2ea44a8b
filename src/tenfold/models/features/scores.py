"""A sparse ridge regression of the target, whose score for each training row comes from other rows.

It is fitted together with the table's plain columns, which are not penalised, so the score holds only what they
cannot tell. For classes it regresses their indicators, and the model that takes the score turns it into odds.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tenfold.arrays import Array, Matrix, Vector, row_blocks
from tenfold.data.blueprint import learn_blueprint
from tenfold.data.features.text import Factored
from tenfold.data.sample import Sample
from tenfold.findings import collecting
from tenfold.models.inputs import turns_of
from tenfold.numerics.bands import equal_bands
from tenfold.resampling.folds import Split
from tenfold.runtime.parallel import task_rng
from tenfold.solvers.shifted import solve_shifted

# Rows have a length of about 1, and weights a mean of 1, so one grid suits every table.
_ALPHAS = np.geomspace(0.3, 100, 6)
_FOLDS, _STRETCHES = 5, 8
# A score needs few digits, and stopping early only acts as a little more penalty.
_TOLERANCE, _MOST_STEPS = 1e-3, 100
_CLASSES_AT_ONCE = 4
_MOST_PLAIN_TERMS, _MOST_PLAIN_CELLS, _ROWS_A_PLAIN_TERM, _ROWS_TO_CHOOSE_BY = 200, 20_000_000, 10, 5000


class Scores(NamedTuple):
    """The fit to all rows, and the training rows' `cross_fitted` scores."""

    coefficients: Matrix
    intercepts: Vector
    cross_fitted: Matrix


@dataclass(frozen=True)
class Scorer:
    """What all the scores of one sample share. `plain` are the positions of the columns to adjust for."""

    sample: Sample
    plain: list[int]
    seed: int

    def fit(self, design: Factored) -> Scores:
        """The penalty is the one whose cross-fitted scores, once rescaled, leave the least error."""
        n_outputs, everything = self._targets.shape[1], np.arange(len(self.sample))
        held_out = np.zeros((len(_ALPHAS), len(self.sample), n_outputs), dtype=np.float32)
        for train, held in self._folds:
            rows = design.take(held)
            for at, (coefficients, intercepts) in enumerate(
                zip(*self._solve(design, train, _ALPHAS), strict=True)
            ):
                held_out[at, held] = rows.times(coefficients) + intercepts
        adjust, roots = _Adjustment(self._terms), self._roots
        truth, slopes, gains = adjust(roots * self._targets), [], []
        for scores in held_out:
            adjusted = adjust(roots * scores)
            agreement, size = float(np.vdot(adjusted, truth)), float(np.vdot(adjusted, adjusted))
            slopes.append(agreement / size if agreement > 0 else 0.0)
            gains.append(slopes[-1] * agreement)
        best = int(np.argmax(gains))
        coefficients, intercepts = self._solve(design, everything, _ALPHAS[[best]])
        # Rescaled, a score means the same in every fold, whichever penalty that fold chose.
        scale = slopes[best] * self._unit
        return Scores(
            scale * coefficients[0], scale * intercepts[0], scale * held_out[best].astype(np.float64)
        )

    def _solve(self, design: Factored, rows: Array, alphas: Vector) -> tuple[Array, Array]:
        """Coefficients for each α, and intercepts that give these rows a mean score of 0."""
        part, roots, adjust = design.take(rows), self._roots[rows], _Adjustment(self._terms[rows])
        left, right = part.left.T, part.right.T

        def against(values: Matrix) -> Matrix:
            return np.asarray(right @ (left @ (roots * adjust(roots * values))))

        targets = self._targets[rows]
        sides = (
            targets[:, at : at + _CLASSES_AT_ONCE] for at in range(0, targets.shape[1], _CLASSES_AT_ONCE)
        )
        solved = [
            solve_shifted(
                lambda each: against(part.times(each)), against(side), alphas, _TOLERANCE, _MOST_STEPS
            )
            for side in sides
        ]
        coefficients, means = np.concatenate(solved, axis=2), right @ (left @ np.square(roots[:, 0]))
        return coefficients, -(means / np.square(roots).sum()) @ coefficients

    @cached_property
    def _roots(self) -> Matrix:
        return np.asarray(np.sqrt(self.sample.weights / self.sample.weights.mean())[:, None])

    @cached_property
    def _unit(self) -> float:
        return 1.0 if self.sample.n_classes else float(np.ptp(self.sample.y)) or 1.0

    @cached_property
    def _targets(self) -> Matrix:
        y, n_classes = self.sample.y, self.sample.n_classes
        return np.eye(n_classes)[y] if n_classes > 2 else ((y - y.min()) / self._unit)[:, None]

    @cached_property
    def _folds(self) -> list[Split]:
        """A row's score comes from other groups and, if rows have times, from earlier rows. The first get 0."""
        turns = turns_of(self.sample, task_rng(self.seed, 9))
        in_time = self.sample.times is not None
        fold = equal_bands(turns.astype(np.float64), _STRETCHES if in_time else _FOLDS)
        masks = ((fold < at if in_time else fold != at, fold == at) for at in np.unique(fold))
        return [(np.flatnonzero(train), np.flatnonzero(held)) for train, held in masks if train.any()]

    @cached_property
    def _terms(self) -> Matrix:
        """A constant and the plain columns' design, weighted. Of too many terms, those nearest the target stay."""
        if not self.plain:
            return self._roots
        table, n_rows = self.sample.table.select(self.plain), len(self.sample)
        with collecting():  # the models say what they fill or pool
            blueprint = learn_blueprint(table, self.sample.weights)
        few = task_rng(self.seed, 10).permutation(n_rows)[:_ROWS_TO_CHOOSE_BY]
        seen = blueprint.apply(table.take(few))
        centres, sizes = np.median(seen, axis=0), np.ptp(seen, axis=0)
        sizes[sizes == 0] = np.inf
        seen = (seen - centres) / sizes
        seen -= seen.mean(axis=0)
        nearness = np.square(seen.T @ self._targets[few]).sum(axis=1) / (np.square(seen).sum(axis=0) + 1e-12)
        most = min(_MOST_PLAIN_TERMS, _MOST_PLAIN_CELLS // n_rows, n_rows // _ROWS_A_PLAIN_TERM)
        kept = np.argsort(-nearness, kind="stable")[:most]
        terms = np.ones((n_rows, 1 + len(kept)))
        for rows in row_blocks(n_rows, len(blueprint)):
            terms[rows, 1:] = np.clip(
                (blueprint.apply(table.take(rows))[:, kept] - centres[kept]) / sizes[kept], -2, 2
            )
        return terms * self._roots


class _Adjustment:
    """Takes out of any columns what some terms explain. Ridge on the rest is the joint fit (Frisch and Waugh)."""

    def __init__(self, terms: Matrix) -> None:
        self._terms, self._inverse = terms, np.linalg.pinv(terms.T @ terms, rtol=1e-10, hermitian=True)

    def __call__(self, values: Matrix) -> Matrix:
        return np.asarray(values - self._terms @ (self._inverse @ (self._terms.T @ values)))
