"""Findings that only the fitted models can give."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tenfold.errors import plural, printable, quote
from tenfold.estimator.base import Estimator
from tenfold.estimator.summary import format_number
from tenfold.findings import Finding, notify, relay
from tenfold.study.compare import Contender
from tenfold.study.results import Results

_MOST_DOMINANT_ROWS = 5


def relay_model_findings(
    contenders: Sequence[Contender], models: Mapping[str, Estimator[Any]], winner: str
) -> None:
    """Pass on what the final fits said, once each, and which models failed to converge in a fold."""
    owners: dict[Finding, list[str]] = {}
    for contender in contenders:
        final = models[contender.name]._state.findings
        for finding in final:
            owners.setdefault(finding, []).append(contender.name)
        in_folds = [each for each in contender.findings if each.kind == "convergence" and each not in final]
        if in_folds:
            first = replace(in_folds[0], message=f"In a fold: {in_folds[0].message}")
            owners.setdefault(first, []).append(contender.name)
    relay(
        replace(finding, message=f"{printable(', '.join(names))}: {finding.message}", quiet=True)
        for finding, names in owners.items()
        if winner in names or not finding.quiet or finding.kind == "gaps_filled"
    )


def review(results: Results) -> None:
    if results.winner == "baseline" or not results.skill.lower > 0:
        message = (
            f"No model is clearly better than the baseline, which uses no columns. Predicting "
            f"{quote(results.target.name)} needs more rows or more telling columns."
        )
        notify("no_skill", message, [results.target.name], quiet=True)
    _dominant_rows(results)


def _dominant_rows(results: Results) -> None:
    """Rows that each hold 4% of all the loss, and 20 times a row's fair share: 4.5σ for a normal error."""
    evidence, metric = results.evidence, results.metric
    if metric not in ("rmse", "r2", "mae", "log_loss"):
        return
    held_out = evidence.held_out
    losses = held_out.row_losses(metric, evidence.predictions) * held_out.weights
    if not losses.any():
        return
    shares = losses / losses.sum()
    worst = np.argsort(-shares)[:_MOST_DOMINANT_ROWS]
    worst = worst[shares[worst] > max(0.04, 20 / len(shares))]
    if len(worst) == 0:
        return
    weights = held_out.weights.copy()
    weights[worst] = 0
    before, after = (
        each.score(metric, evidence.predictions) for each in (held_out, replace(held_out, weights=weights))
    )
    numbers = ", ".join(str(row + 1) for row in np.sort(evidence.rows.rows[worst]))
    where = "" if results.test_source is None else f" of {printable(results.test_source)}"
    message = (
        f"{plural(len(worst), 'row causes', 'rows cause')} {shares[worst].sum():.0%} of the error: "
        f"row{'s' * (len(worst) > 1)} {numbers}{where}. Without them the winner's {metric} would be "
        f"{format_number(after)}, not {format_number(before)}. They are kept; check them for mistakes."
    )
    notify("dominant_rows", message, quiet=True)
