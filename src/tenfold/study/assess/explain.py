"""What drives the winner's predictions. It only predicts, with fits that the study already has."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Indices
from tenfold.assess._inspection import importance_frame, partial_dependence
from tenfold.data.convert import to_frame
from tenfold.data.features.calendar import Cycle
from tenfold.runtime.parallel import task_rng
from tenfold.study.prepare.splits import held_out_of
from tenfold.study.results import Results

# Shuffling each column in turn predicts rows × columns rows, each as wide as the table.
MOST_COLUMNS = 1000
_CELLS = 10_000_000
_FEWEST_ROWS, _MOST_ROWS = 150, 5000
_COLUMNS_DRAWN = 3
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Explanation:
    """Permutation importance on `n_rows` held-out rows, and the partial dependence of the leading columns."""

    importance: pd.DataFrame
    n_rows: int
    dependences: list[pd.DataFrame]
    exposure: str | None = None

    @property
    def clear(self) -> list[str]:
        """The columns whose importance is beyond its noise, the largest first.

        The exposure is left out here and in `dominant`, since the prediction is in proportion to it by design.
        """
        return [name for name in _clear(self.importance) if name != self.exposure]

    @property
    def dominant(self) -> str | None:
        """The column that has nearly all the importance, if there is one and the model has others."""
        sizes = self.importance["importance"].clip(lower=0)
        sizes = sizes[sizes.index != self.exposure]
        if len(sizes) > 1 and self.clear and sizes[self.clear[0]] >= _NEARLY_ALL * sizes.sum():
            return self.clear[0]
        return None


def _clear(importance: pd.DataFrame) -> list[str]:
    return list(importance.index[importance["importance"] > 2 * importance["std_error"]])


def explain(results: Results) -> Explanation | None:
    """None if the table has more than `MOST_COLUMNS`."""
    scored, options = results.scored, results.options
    schema = scored.fits[0].fitted.source
    if len(schema) > MOST_COLUMNS:
        return None
    budget = int(np.clip(_CELLS // len(schema) ** 2, _FEWEST_ROWS, _MOST_ROWS))
    used = np.sort(task_rng(options.seed, 6).permutation(len(scored.rows))[:budget])
    rows, folds = scored.rows.take(used), scored.held_out.folds[used]
    # Each row is predicted by the fit that did not see it, and may take its shuffled value from any fold.
    parts = [(scored.fits[fold], folds == fold) for fold in np.unique(folds)]
    table = rows.table.compact()

    def shuffled(column: int, order: Indices) -> Array:
        predictions = np.empty_like(scored.predictions[used])
        changed = table.borrowing(column, table.take(order))
        for fit, inside in parts:
            predictions[inside] = fit.predict_rows(changed.take(inside), rows.classes)
        return results.target.bounded(predictions)

    repeats = int(np.clip(20_000 // (len(rows) * len(schema)), 1, 5))
    held_out, intact = held_out_of(rows, results.target, folds), scored.predictions[used]
    metric, seed, jobs = results.metric, options.seed, options.jobs
    importance = importance_frame(held_out, metric, intact, shuffled, schema.names, repeats, seed, jobs)
    frame = to_frame(rows.table)
    # A column whose importance is within its noise would draw a flat line that says nothing.
    clear = _clear(importance)
    # A few texts or dates would show nothing of prose or a calendar, which have figures of their own.
    step = results.model.winner.estimator.fitted.derivation
    read = (
        ()
        if step is None
        else (*step.hidden, *(each.sources[0] for each in step.parts if isinstance(each, Cycle)))
    )
    leading = [name for name in clear if name not in read and frame[name].nunique() > 1]
    drawn = leading[:_COLUMNS_DRAWN]
    dependences = [partial_dependence(results.model, frame, name, points=12, max_rows=200) for name in drawn]
    if results.target.positive == 0:  # of two classes, the figure shows the last
        dependences = [each.iloc[:, ::-1] for each in dependences]
    elif len(results.target.labels) > 2:
        dependences = [each.iloc[:, results.target.shown] for each in dependences]
    return Explanation(importance, len(rows), dependences, results.target.exposure)
