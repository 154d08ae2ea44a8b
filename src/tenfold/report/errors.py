"""The report's view of the winner's held-out errors."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tenfold import assess, plots
from tenfold.arrays import Array
from tenfold.assess._labels import proportion
from tenfold.errors import quote
from tenfold.findings import collecting
from tenfold.interface.summary import format_number
from tenfold.numerics.bands import equal_bands
from tenfold.numerics.design_effect import design_effect
from tenfold.numerics.probabilities import decide
from tenfold.plots._errors import coverage
from tenfold.predictors.study.limits import CHECKED_LEVEL
from tenfold.report.blocks import Block, Figure, Grid, Paragraph
from tenfold.report.words import interval_table
from tenfold.study.results import HeldOutPredictions, Results

_MOST_CURVES = 10
_ROWS_A_BIN = 30  # of the calibration curve
_RATE_NAMES = {
    "sensitivity": "sensitivity: found, of the positive rows",
    "specificity": "specificity: cleared, of the negative rows",
    "precision": "precision: right, of the rows called positive",
    "miss_rate": "miss rate",
    "false_alarm_rate": "false-alarm rate",
    "accuracy": "accuracy",
}


def error_blocks(results: Results) -> list[Block]:
    n_rows = len(results.scored.rows)
    lead = f"All of this is from {n_rows:,} rows, each predicted by a fit that did not see it."
    section = _regression if results.target.classes is None else _classification
    return [Paragraph(lead), *section(results, _widening(results.scored))]


def _widening(scored: HeldOutPredictions) -> float:
    """How much longer this section's intervals must be than those of independent rows."""
    y, predictions = scored.rows.y, scored.predictions
    if scored.covered is not None:
        errors = [scored.covered.astype(np.float64)]
    else:
        errors = [(y == code) - predictions[:, code] for code in range(predictions.shape[1])]
        errors.append(predictions[np.arange(len(y)), y])
    return float(np.sqrt(max(design_effect(each, scored.held_out.units) for each in errors)))


def _wider(result: Any, estimate: str, widening: float, bounds: tuple[float, float] = (0, 1)) -> Any:
    """A record of `tenfold.assess`, with the arms of its interval lengthened."""
    centre = getattr(result, estimate)
    lower, upper = np.clip(centre + widening * (np.array([result.lower, result.upper]) - centre), *bounds)
    return replace(result, lower=lower, upper=upper)


def _wider_shares(frame: pd.DataFrame, estimate: str, widening: float) -> pd.DataFrame:
    centre = frame[estimate]
    ends = {end: (centre + widening * (frame[end] - centre)).clip(0, 1) for end in ("lower", "upper")}
    return frame.assign(**ends)


def _regression(results: Results, widening: float) -> list[Block]:
    scored = results.scored
    residuals = Figure(
        "Residuals" + " on the log scale" * results.target.log,
        "Each dot is a row: an even band around zero is good, a curve means a missed pattern, and a funnel "
        "means that some predictions are less sure than others.",
        partial(plots.prediction_errors, scored.rows.y, scored.predictions),
    )
    covered, predictions, weights = scored.covered, scored.in_units, scored.rows.weights
    assert covered is not None
    fifth = equal_bands(predictions, 5)
    parts = [fifth == each for each in np.unique(fifth)]
    ranges = [(predictions[part].min(), predictions[part].max()) for part in parts]
    labels = [f"{format_number(float(low))} to {format_number(float(high))}" for low, high in ranges]
    bands = pd.DataFrame([proportion(covered[part], weights[part], 0.95) for part in parts], labels)
    bands = _wider_shares(bands, "estimate", widening)
    caveat = "" if results.tested else " (these rows also set the widths, so new rows are a sterner test)"
    reading = (
        "Each dot is a fifth of the rows, and should lie near the dashed line if the intervals are as "
        f"wide as they need to be{caveat}."
    )
    title = "Coverage of the prediction intervals"
    return [residuals, Figure(title, reading, partial(coverage, bands, CHECKED_LEVEL))]


def _classification(results: Results, widening: float) -> list[Block]:
    scored, target, costs = results.scored, results.target, results.target.costs
    y, chances, weights = scored.rows.y, scored.predictions, scored.rows.weights
    labels, counts = np.array(target.labels, dtype=object), np.bincount(y, minlength=len(target.labels))
    decided = decide(chances, costs)
    confusion = assess.confusion(y, decided, sample_weight=weights if scored.rows.weighted else None)
    shown = [code for code in target.shown if code in confusion.matrix.index]
    named = confusion.matrix.loc[shown, shown].rename(index=labels.item, columns=labels.item)
    confusion = replace(confusion, matrix=named)
    at = "" if costs is None else f", at the threshold {costs.threshold:.3g} that the costs imply"
    reading = (
        f"Each row is an actual class and each column a prediction{at}, so mistakes lie off the diagonal."
    )
    matrix = Figure("Confusion matrix", reading, partial(plots.confusion, confusion))
    if np.count_nonzero(counts) < 2:
        return [matrix]
    if len(labels) == 2:
        return [*_two_class_figures(results, widening), matrix, _two_class_rates(results, decided, widening)]

    commonest = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_CURVES, np.count_nonzero(counts))])
    curves = {labels[code]: _roc(scored, code, widening) for code in target.shown if code in commonest}
    reading = (
        "The nearer a curve bends to the top left corner, the better that class is told from the others."
    )
    roc = Figure("ROC curves, each class against the rest", reading, partial(plots.roc, curves))
    right = chances.argmax(axis=1) == y
    calibration = _calibration(right, chances.max(axis=1), weights, "the most probable class", widening)
    blocks = [calibration, roc, matrix]
    if confusion.positive is None:
        rates = confusion.rates["estimate"].unstack().loc[shown, ["sensitivity", "specificity", "precision"]]
        rates = rates.assign(rows=counts[rates.index]).rename(index=labels.item)
        blocks.append(Grid.of(rates, "Each class against the rest."))
    return blocks


def _roc(scored: HeldOutPredictions, code: int, widening: float) -> Any:
    """The curve of one class against the rest."""
    curve = assess.roc(scored.rows.y == code, scored.predictions[:, code], sample_weight=scored.rows.weights)
    return _wider(curve, "auc", widening)


def _two_class_figures(results: Results, widening: float) -> list[Block]:
    scored, positive = results.scored, results.target.positive
    name, weights = quote(results.target.labels[positive]), scored.rows.weights
    actual, chances = scored.rows.y == positive, scored.predictions[:, positive]
    precision = assess.precision_recall(actual, chances, sample_weight=weights)
    pooled = " (this curve pools the folds, so its area can differ from the AUC above)"
    return [
        _calibration(actual, chances, weights, name, widening),
        Figure(
            "ROC curve",
            f"The nearer the curve bends to the top left corner, the better rows of {name} are ranked "
            f"above the others{pooled if len(scored.fits) > 1 else ''}.",
            partial(plots.roc, _roc(scored, positive, widening)),
        ),
        Figure(
            "Precision and recall",
            f"Moving right finds more rows of {name}, and the height is the share of those called so that really are.",
            partial(plots.precision_recall, _wider(precision, "average_precision", widening)),
        ),
    ]


def _calibration(happened: Array, chances: Array, weights: Any, what: str, widening: float) -> Block:
    if happened.all() or not happened.any():
        text = "Calibration is not shown, since the most probable class was right for every row or for none."
        return Paragraph(text)
    bins = int(np.clip(len(chances) // _ROWS_A_BIN, 3, 10))
    with collecting():  # the legend says when the slope is undefined
        result = assess.calibration(happened, np.clip(chances, 0, 1), bins=bins, sample_weight=weights)
    result = _wider(result, "slope", widening, (-np.inf, np.inf))
    result = replace(result, curve=_wider_shares(result.curve, "observed", widening))
    reading = (
        f"Dots on the diagonal mean that the probabilities of {what} can be taken at face value; a slope "
        "below 1 means overconfidence."
    )
    return Figure("Calibration", reading, partial(plots.calibration, result))


def _two_class_rates(results: Results, decided: Array, widening: float) -> Grid:
    rows, target = results.scored.rows, results.target
    rates = assess.confusion(rows.y, decided, target.positive, sample_weight=rows.weights).rates
    caption = f"The positive class is {quote(target.labels[target.positive])}."
    rates = _wider_shares(rates, "estimate", widening)
    return Grid.of(interval_table(rates).rename(index=_RATE_NAMES), caption)
