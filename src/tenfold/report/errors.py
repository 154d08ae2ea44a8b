"""The report's view of the winner's held-out errors."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tenfold import assess, plots
from tenfold.arrays import Array
from tenfold.assess._labels import proportion
from tenfold.errors import quote
from tenfold.findings import collecting
from tenfold.interface.summary import format_number
from tenfold.numerics.design_effect import design_effect
from tenfold.numerics.probabilities import decide
from tenfold.plots._errors import coverage
from tenfold.predictors.study.limits import CHECKED_LEVEL
from tenfold.report.blocks import Block, Figure, Grid, Paragraph
from tenfold.report.words import interval_table
from tenfold.study.results import Results

_MOST_CURVES = 10
_RATE_NAMES = {
    "sensitivity": "sensitivity: found, of the positive rows",
    "specificity": "specificity: cleared, of the negative rows",
    "precision": "precision: right, of the rows called positive",
    "miss_rate": "miss rate",
    "false_alarm_rate": "false-alarm rate",
    "accuracy": "accuracy",
}


def error_blocks(results: Results) -> list[Block]:
    lead = Paragraph(
        f"All of this is from {len(results.scored.rows):,} rows, each predicted by a fit that did not see it."
    )
    return [lead, *(_regression if results.target.classes is None else _classification)(results)]


def _widening(results: Results) -> float:
    """How much longer this section's intervals must be than those of independent rows."""
    scored = results.scored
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
    return frame.assign(
        **{end: (centre + widening * (frame[end] - centre)).clip(0, 1) for end in ("lower", "upper")}
    )


def _regression(results: Results) -> list[Block]:
    scored = results.scored
    blocks: list[Block] = [
        Figure(
            "Residuals" + " on the log scale" * results.target.log,
            "Each dot is a row: an even band around zero is good, a curve means a missed pattern, and a funnel "
            "means that some predictions are less sure than others.",
            lambda ax: plots.prediction_errors(scored.rows.y, scored.predictions, ax=ax),
        )
    ]
    covered, predictions, weights = scored.covered, scored.in_units, scored.rows.weights
    assert covered is not None
    fifth = np.searchsorted(np.sort(predictions), predictions) * 5 // len(predictions)
    parts = [fifth == each for each in np.unique(fifth)]
    labels = [
        " to ".join(format_number(float(end(predictions[part]))) for end in (np.min, np.max))
        for part in parts
    ]
    bands = pd.DataFrame([proportion(covered[part], weights[part], 0.95) for part in parts], labels)
    bands = _wider_shares(bands, "estimate", _widening(results))
    reading = (
        "Each dot is a fifth of the rows, and should lie near the dashed line if the intervals are as "
        "wide as they need to be."
    )
    if results.tested is None:
        reading = (
            reading.removesuffix(".") + " (these rows also set the widths, so new rows are a sterner test)."
        )
    return [
        *blocks,
        Figure(
            "Coverage of the prediction intervals", reading, lambda ax: coverage(bands, CHECKED_LEVEL, ax=ax)
        ),
    ]


def _classification(results: Results) -> list[Block]:
    scored, target = results.scored, results.target
    y, chances, weights = scored.rows.y, scored.predictions, scored.rows.weights
    labels, counts = np.array(target.labels, dtype=object), np.bincount(y, minlength=len(target.labels))
    two, decided = len(labels) == 2, decide(chances, target.costs)
    sample_weight = weights if scored.rows.weighted else None
    confusion = assess.confusion(y, decided, sample_weight=sample_weight)
    confusion = replace(confusion, matrix=confusion.matrix.rename(index=labels.item, columns=labels.item))
    at = (
        ""
        if target.costs is None
        else f", at the threshold {target.costs.threshold:.3g} that the costs imply"
    )
    blocks: list[Block] = [
        Figure(
            "Confusion matrix",
            f"Each row is an actual class and each column a prediction{at}, so mistakes lie off the diagonal.",
            lambda ax: plots.confusion(confusion, ax=ax),
        )
    ]
    if np.count_nonzero(counts) < 2:
        return blocks
    commonest = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_CURVES, np.count_nonzero(counts))])
    if two:
        return [*_two_class_figures(results), *blocks, _two_class_rates(results, decided)]
    curves = {
        labels[code]: _wider(
            assess.roc(y == code, chances[:, code], sample_weight=weights), "auc", _widening(results)
        )
        for code in commonest
    }
    top = chances.argmax(axis=1)
    rates = (
        confusion.rates["estimate"].unstack()[["sensitivity", "specificity", "precision"]]
        if confusion.positive is None
        else None
    )
    return [
        *_calibration(top == y, chances.max(axis=1), weights, "the most probable class", _widening(results)),
        Figure(
            "ROC curves, each class against the rest",
            "The nearer a curve bends to the top left corner, the better that class is told from the others.",
            lambda ax: plots.roc(curves, ax=ax),
        ),
        *blocks,
        *(
            []
            if rates is None
            else [
                Grid.of(
                    rates.assign(rows=counts[rates.index]).rename(index=labels.item),
                    "Each class against the rest.",
                )
            ]
        ),
    ]


def _two_class_figures(results: Results) -> list[Block]:
    scored, target = results.scored, results.target
    name, weights = quote(target.labels[target.positive]), scored.rows.weights
    actual, chances = scored.rows.y == target.positive, scored.predictions[:, target.positive]
    widening = _widening(results)
    pooled = (
        " (this curve pools the folds, so its area can differ from the AUC above)"
        if len(scored.fits) > 1
        else ""
    )
    return [
        *_calibration(actual, chances, weights, name, widening),
        Figure(
            "ROC curve",
            f"The nearer the curve bends to the top left corner, the better rows of {name} are ranked "
            f"above the others{pooled}.",
            lambda ax: plots.roc(
                _wider(assess.roc(actual, chances, sample_weight=weights), "auc", widening), ax=ax
            ),
        ),
        Figure(
            "Precision and recall",
            f"Moving right finds more rows of {name}, and the height is the share of those called so that really are.",
            lambda ax: plots.precision_recall(
                _wider(
                    assess.precision_recall(actual, chances, sample_weight=weights),
                    "average_precision",
                    widening,
                ),
                ax=ax,
            ),
        ),
    ]


def _calibration(happened: Array, chances: Array, weights: Any, what: str, widening: float) -> list[Block]:
    if happened.all() or not happened.any():
        return [
            Paragraph(
                "Calibration is not shown, since the most probable class was right for every row or for none."
            )
        ]
    with collecting():  # the legend says when the slope is undefined
        result = assess.calibration(
            happened,
            np.clip(chances, 0, 1),
            bins=int(np.clip(len(chances) // 30, 3, 10)),
            sample_weight=weights,
        )
    result = _wider(result, "slope", widening, (-np.inf, np.inf))
    result = replace(result, curve=_wider_shares(result.curve, "observed", widening))
    reading = (
        f"Dots on the diagonal mean that the probabilities of {what} can be taken at face value; a slope "
        "below 1 means overconfidence."
    )
    return [Figure("Calibration", reading, lambda ax: plots.calibration(result, ax=ax))]


def _two_class_rates(results: Results, decided: Array) -> Grid:
    rows, target = results.scored.rows, results.target
    rates = assess.confusion(rows.y, decided, target.positive, sample_weight=rows.weights).rates
    caption = f"The positive class is {quote(target.labels[target.positive])}."
    rates = _wider_shares(rates, "estimate", _widening(results))
    return Grid.of(interval_table(rates).rename(index=_RATE_NAMES), caption)
