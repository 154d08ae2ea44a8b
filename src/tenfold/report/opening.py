"""The report's first sentences, for someone who must decide and is no statistician."""

from collections.abc import Callable

import numpy as np

from tenfold.errors import plural, quote, quote_all
from tenfold.findings import Finding
from tenfold.numerics.probabilities import Costs, decide
from tenfold.report.blocks import Block, Paragraph
from tenfold.report.words import family_name, rounded
from tenfold.study.assess.explain import Explanation
from tenfold.study.results import Results

_MOST_DRIVERS = 3
# Findings that can make the score wrong, the gravest first, and those that call for care.
_ALARMS = ("leak", "no_skill", "repeated_subjects")
_CAUTIONS = (
    "dominant_rows",
    "few_units",
    "duplicates",
    "serial_correlation",
    "nines",
    "rare_class",
    "model_failed",
    "convergence",
    "smearing",
)
# For findings whose own messages speak of metrics and models.
_IN_PLAIN_WORDS = {
    "no_skill": "The model is not clearly better than ignoring the columns. Do not rely on it.",
    "dominant_rows": "A few rows, listed below, cause far more than their share of the error. Look for mistakes.",
    "convergence": "A model's fit did not settle, so its results may be off. The details are below.",
}


def graded(findings: tuple[Finding, ...]) -> list[tuple[int, Finding]]:
    """Each finding after its level, the gravest first: 0 for an alarm, 1 for a caution, and 2 for a mere record."""
    order = {kind: place for place, kind in enumerate((*_ALARMS, *_CAUTIONS))}
    levels = [
        (0 if each.kind in _ALARMS else 1 if each.kind in _CAUTIONS or not each.quiet else 2, each)
        for each in findings
    ]
    return sorted(levels, key=lambda pair: (pair[0], order.get(pair[1].kind, len(order))))


def opening_blocks(results: Results, explanation: Explanation | None) -> list[Block]:
    if (costs := results.target.costs) is not None:
        paragraphs = [f"{_subject(results)} {_cost(results, costs)}", _decisions(results, costs)]
    else:
        paragraphs = [f"{_subject(results)} {_accuracy(results)}"]
    paragraphs.append(f"Expect this on {results.scope.words()}. {_drivers(results, explanation)}".strip())
    if results.metric == "deviance":
        paragraphs.append(_deviance(results))
    return [*(Paragraph(text) for text in paragraphs), _first_check(results)]


def _subject(results: Results) -> str:
    target = results.target
    name, labels = quote(target.name), target.labels
    if target.exposure is not None:
        return f"The model predicts {name}, as a rate times each row's {quote(target.exposure)}."
    if target.classes is None:
        return f"The model predicts {name}{', in days' * bool(target.duration)}."
    if len(labels) == 2:
        return f"The model predicts whether {name} is {quote(labels[target.positive])}."
    if len(labels) > 5:
        return f"The model predicts which of {len(labels):,} values {name} has."
    *others, last = (quote(labels[code]) for code in target.shown)
    ordered = ", in that order" * (target.order is not None)
    return f"The model predicts whether {name} is {', '.join(others)} or {last}{ordered}."


def _deviance(results: Results) -> str:
    return (
        f"Models are ranked by the {family_name(results.target.family)} deviance. It is like a squared error, but "
        "forgives a larger miss where a larger value is expected. 0 is perfect, and it compares only models of "
        "this table and family."
    )


def _guess(results: Results) -> str:
    return "the same guess for every row" if results.target.exposure is None else "every row's rate the same"


def _percent(share: float) -> str:
    """Whole percents, except near the ends, where they would hide a rare class."""
    if 0 < share < 0.1:
        return f"{rounded(100 * share, 2)}%"
    return f"{share:.1%}" if 0.99 < share < 1 else f"{share:.0%}"


def _accuracy(results: Results) -> str:
    target = results.target
    show: Callable[[float], str]
    if target.classes is None:
        metric = "rmse_original" if target.log else "mae" if results.metric == "mae" else "rmse"
        show, claim, rule = rounded, "Its typical error is about {}", f"making {_guess(results)}"
    else:
        metric, show = "error", _percent
        claim, rule = "It is wrong for about {} of rows", "always giving the commonest answer"
    estimate, lower, upper = results.assessment[metric]
    text = claim.format(show(estimate))
    if not np.isnan(lower):
        text += f" (likely {show(lower)} to {show(upper)})"
    if results.winner == "baseline":
        return f"{text}."
    text += f", against {show(results.references['baseline'][metric])} for {rule}."
    # A model of a rare class may seldom predict it, and still be good at finding the likeliest rows.
    if len(target.labels) == 2 and not np.isnan(auc := results.assessment["auc"].estimate):
        text += f" Given one row of each kind, it tells which is which {_percent(auc)} of the time; a coin gets 50%."
    return text


def _cost(results: Results, costs: Costs) -> str:
    rows = results.scored.rows
    share = float(np.average(rows.y == costs.positive, weights=rows.weights))
    rules = {"flagging every row": (1 - share) * costs.false_alarm, "flagging none": share * costs.miss}
    rule, (estimate, lower, upper) = min(rules, key=rules.__getitem__), results.assessment["cost"]
    text = (
        f"With a miss costing {costs.miss:,g} and a false alarm {costs.false_alarm:,g}, its decisions cost about "
        f"{rounded(estimate)} a row, against {rounded(rules[rule])} for {rule}, "
        "the best that can be done without a model."
    )
    if estimate >= rules[rule]:
        return f"{text} So it saves nothing."
    if upper >= rules[rule]:
        return (
            f"{text} The saving is not certain: the cost could be from {rounded(lower)} to {rounded(upper)}."
        )
    return text


def _decisions(results: Results, costs: Costs) -> str:
    scored, by_cases = results.scored, results.roles.counts is not None
    actual = scored.rows.y == costs.positive
    flagged = decide(scored.predictions, costs) == costs.positive
    sizes = scored.rows.weights if by_cases else np.ones(len(actual))
    caught, missed, false_alarms = (
        round(sizes[part].sum()) for part in (flagged & actual, ~flagged & actual, flagged & ~actual)
    )
    total = plural(round(sizes.sum()), "case" if by_cases else "row")
    return (
        f"It flags a row whose chance is {_percent(costs.threshold)} or more. Tried on {total} that it had "
        f"not seen, it flagged {caught + false_alarms:,}: it caught {caught:,} of the {caught + missed:,} real ones, "
        f"missed {missed:,}, and raised {plural(false_alarms, 'false alarm')}."
    )


def _drivers(results: Results, explanation: Explanation | None) -> str:
    if results.winner == "baseline":
        return f"It makes {_guess(results)}, since no model that uses the columns did better."
    if explanation is None:
        return ""
    if explanation.dominant is not None:
        return dominance(explanation.dominant)
    if not (leading := explanation.clear[:_MOST_DRIVERS]):
        return "No single column clearly drives it."
    return f"The model relies most on {quote_all(leading)}."


def dominance(column: str) -> str:
    return (
        f"One column, {quote(column)}, carries nearly everything. Make sure that it is known before the "
        "outcome is."
    )


def _first_check(results: Results) -> Paragraph:
    level, finding = next(iter(graded(results.findings)), (2, None))
    if finding is None or level == 2:
        return Paragraph("The automatic checks found nothing that needs your attention first.")
    message = _IN_PLAIN_WORDS.get(finding.kind, finding.message)
    return Paragraph(f"Check first: {message}", "alarm" if level == 0 else "caution")
