"""Findings that only the fitted models can give."""

from collections.abc import Mapping
from dataclasses import replace
from textwrap import shorten

import numpy as np

from tenfold.arrays import Array
from tenfold.errors import printable, quote
from tenfold.findings import Finding, notify
from tenfold.interface.summary import format_number
from tenfold.study.assess.scoring import note_few_units
from tenfold.study.compare.stages import Selection
from tenfold.study.results import HeldOutPredictions, Results

_MOST_DOMINANT_ROWS = 5
# A dominant row holds 4% of all the loss, and 20 times a row's fair share: 4.5σ for a normal error.
_DOMINANT_SHARE, _DOMINANT_MULTIPLE = 0.04, 20


def relay_model_findings(selection: Selection) -> None:
    """Pass on what the final fits said, once each, and what went wrong in their folds."""
    owners: dict[Finding, list[str]] = {}
    winners = {each.name for each in selection.parts}
    for name, contender in selection.contenders.items():
        if name == "baseline":
            continue
        final = selection.fits[name].fitted.findings
        for finding in final:
            owners.setdefault(finding, []).append(name)
        troubles = (each for each in contender.findings if each.kind in ("convergence", "folds"))
        in_folds = [each for each in troubles if each not in final]
        if in_folds:
            first = replace(in_folds[0], message=f"In a fold: {in_folds[0].message}")
            owners.setdefault(first, []).append(name)
    for finding, names in owners.items():
        wins = not winners.isdisjoint(names)
        if wins or not finding.quiet or finding.kind == "gaps_filled":
            # A loser's details stand in its own part of the report, and in its `findings_`.
            short = shorten(finding.message, 200, placeholder=" ...")
            message = finding.message if wins else short
            step = selection.fits[names[0]].fitted.derivation
            columns = finding.columns if step is None else step.sources_of(finding.columns)
            notify(finding.kind, f"{printable(', '.join(names))}: {message}", columns, quiet=True)


def review(results: Results, predictions: Mapping[str, Array]) -> None:
    """`predictions` are every contender's, of the rows on which they were compared."""
    note_few_units(results.scored.rows, results.roles)
    # One group or time gives no interval, which is no evidence against the winner.
    lead = results.skill.estimate if np.isnan(results.skill.lower) else results.skill.lower
    if len(results.leaderboard) > 1 and (results.winner == "baseline" or not lead > 0):
        message = (
            f"By {results.metric}, no model is clearly better than the baseline, which uses no columns. To do "
            f"better on {quote(results.target.name)}, find more rows or more telling columns."
        )
        notify("no_skill", message, [results.target.name], quiet=True)
    # Rows that sink a rival may be what decided the winner, so the rivals are looked at too.
    ties = results.leaderboard.index[results.leaderboard["tie"]]
    rivals = [(name, replace(results.compared, predictions=predictions[name])) for name in ties]
    for name, scored in [(results.winner, results.scored), *rivals]:
        if dominant := _dominant_rows(results, name, scored):
            notify("dominant_rows", dominant, quiet=True)
            break


def _dominant_rows(results: Results, name: str, scored: HeldOutPredictions) -> str | None:
    """A sentence on the few rows that cause much of a model's error, if there are any."""
    held_out, metric = scored.held_out, results.metric
    if metric not in ("rmse", "r2", "mae", "log_loss", "deviance"):
        return None
    losses = held_out.row_losses(metric, scored.predictions) * held_out.weights
    shares = losses / (losses.sum() or 1)
    worst = np.argsort(-shares)[:_MOST_DOMINANT_ROWS]
    worst = worst[shares[worst] > max(_DOMINANT_SHARE, _DOMINANT_MULTIPLE / len(shares))]
    if len(worst) == 0:
        return None
    weights = held_out.weights.copy()
    weights[worst] = 0
    before = format_number(held_out.score(metric, scored.predictions))
    after = format_number(replace(held_out, weights=weights).score(metric, scored.predictions))
    rows = np.unique(scored.rows.rows[worst])  # the cases of a row with a count may lie in several folds
    numbers = ", ".join(str(row + 1) for row in rows)
    if scored is results.tested and results.test_source is not None:
        numbers += f" of {printable(results.test_source)}"
    subject, them = (f"Rows {numbers} cause", "them") if len(rows) > 1 else (f"Row {numbers} causes", "it")
    return (
        f"{subject} {shares[worst].sum():.0%} of the error of {printable(name)}, whose {metric} would be {after} "
        f"without {them}, not {before}. Nothing was removed: check {them} for mistakes."
    )
