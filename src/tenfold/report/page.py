"""The report's sections, in the order in which a reader needs them."""

import re
from functools import partial
from itertools import count, groupby

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from tenfold import plots
from tenfold.errors import printable, quote
from tenfold.findings import collecting
from tenfold.interface.summary import format_number
from tenfold.predictors.study.model import assessment_frame
from tenfold.report import words
from tenfold.report.blocks import Block, Figure, Grid, Paragraph
from tenfold.report.derived import derived_blocks, time_blocks
from tenfold.report.errors import error_blocks
from tenfold.report.examples import example_blocks
from tenfold.report.opening import dominance, graded, opening_blocks
from tenfold.report.slices import slice_blocks
from tenfold.report.views import family_blocks
from tenfold.runtime.parallel import blas_threads
from tenfold.study.assess.explain import MOST_COLUMNS, Explanation, explain
from tenfold.study.compare.families import REFERENCES
from tenfold.study.results import Results

_MOST_BARS = 12


def render(results: Results) -> str:
    environment = Environment(
        loader=PackageLoader("tenfold.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with collecting(), blas_threads(1):
        explanation = None if results.winner == "baseline" else explain(results)
        sections: dict[str, list[Block]] = {
            "How well does it predict?": _score(results),
            "Which model is best?": _leaderboard(results),
            "Where does it go wrong?": [
                *error_blocks(results),
                *time_blocks(results),
                *slice_blocks(results),
            ],
            "What drives the predictions?": _drivers(results, explanation),
            "Why these predictions?": example_blocks(results),
            "Each model's own view": family_blocks(results),
            "What the columns are": _labels(results),
            "Methods": [Paragraph(words.methods(results)), Paragraph(words.command(results), "command")],
        }
        return environment.get_template("page.html").render(
            target=printable(results.target.name),
            source=printable(results.source),
            opening=opening_blocks(results, explanation),
            setup=[words.rows_used(results), words.split(results)],
            findings=graded(results.findings),
            sections={title: _runs(blocks) for title, blocks in sections.items() if blocks},
            numbers=count().__next__,
            anchor=_anchor,
        )


def _anchor(title: str) -> str:
    return "-".join(re.findall(r"\w+", title.lower().replace("'", "")))


def _runs(blocks: list[Block]) -> list[tuple[str, list[Block]]]:
    """Neighbouring blocks of one kind, so that figures can sit side by side."""
    return [(kind, list(run)) for kind, run in groupby(blocks, key=lambda block: block.kind)]


def _score(results: Results) -> list[Block]:
    metric, target = results.metric, results.target
    lead = "rmse_original" if target.log and metric == "rmse" else metric
    name = words.METRIC_NAMES["rmse"] if lead != metric else words.metric_phrase(results, lead)
    if target.cost is not None:
        lead, name = "cost", words.METRIC_NAMES["cost"]
    in_units = lead == "rmse_original" or (lead in ("rmse", "mae") and not target.log)
    units = f", in the units of {quote(target.name)}," if in_units else ""
    estimate, lower, upper = (format_number(value) for value in results.assessment[lead])
    table = words.interval_table(assessment_frame(results.assessment))
    table = table.rename(columns={"estimate": results.winner})
    beside = {name: scores for name, scores in results.references.items() if name != results.winner}
    table = table.assign(**{name: pd.Series(scores) for name, scores in beside.items()})
    shown = {name: format_number(scores[lead]) for name, scores in beside.items()}
    others = "; ".join(f"{REFERENCES[name]} has {score}" for name, score in shown.items())
    meaning = (
        f"is the {name}{units} to expect of the winner, {results.winner}, on {results.scope.words()}; "
        f"{words.direction(lead)} is better."
    )
    if lower:
        meaning += f" Its 95% interval is {lower} to {upper}."
    second: list[Block] = []
    if (subjects := results.scope.subjects) is not None:
        second = [Paragraph(words.for_new_subject(results.scope, lead).strip(), "caution")]
        estimates = assessment_frame(subjects.assessment)["estimate"]
        table.insert(2, f"for a new {quote(subjects.column)}", estimates)
    return [
        Paragraph(estimate or "undefined", "score"),
        Paragraph(meaning + (f" On the same rows, {others}." if others else ""), "meaning"),
        *second,
        Grid.of(table.rename(index=lambda each: words.metric_phrase(results, each))),
    ]


def _leaderboard(results: Results) -> list[Block]:
    board: pd.DataFrame = results.leaderboard
    caption = (
        "A tie is a difference from the winner, on the same rows, that lies within its own 95% interval."
    )
    if results.tested is None:
        caption += " The winner's score here is before the correction for having been picked."
    reading = (
        f"{words.direction(results.metric).capitalize()} is better; the winner is dark blue, and models "
        "that tie with it are light blue."
    )
    figure = Figure("Held-out scores", reading, partial(plots.leaderboard, board), 0.9 + 0.3 * len(board))
    blocks: list[Block] = [Grid.of(words.leaderboard_table(results), caption), figure]
    if sentences := words.alternatives(results):
        blocks.insert(0, Paragraph(" ".join(sentences)))
    return blocks


def _drivers(results: Results, explanation: Explanation | None) -> list[Block]:
    if results.winner == "baseline":
        return [Paragraph("The winner is the baseline, which uses no columns.")]
    if explanation is None:
        remedy = "Use tenfold.assess.permutation_importance."
        return [Paragraph(f"With more than {MOST_COLUMNS:,} columns this is not computed. {remedy}")]
    importance = explanation.importance
    blocks: list[Block] = [
        Paragraph(
            "This is not causal. It shows what the model relies on, and not what would happen if a value were "
            "changed in the world. Correlated columns share their importance, and can hide each other.",
            "caution",
        ),
        Figure(
            "Importance of the columns",
            f"A longer bar means that the score on {explanation.n_rows:,} held-out rows suffers more "
            "when that column is shuffled; the lines reach two standard errors.",
            partial(plots.importance, importance, most=_MOST_BARS),
            height=max(2.0, 0.7 + 0.22 * min(len(importance), _MOST_BARS)),
        ),
    ]
    if explanation.dominant is not None:
        blocks.insert(0, Paragraph(dominance(explanation.dominant)))
    return blocks + [_dependence(frame) for frame in explanation.dependences] + derived_blocks(results)


def _labels(results: Results) -> list[Block]:
    """The variable labels of a file from Stata, SPSS or SAS."""
    habits, names = results.model.winner.habits, [results.target.name, *results.sample.table.schema.names]
    labels = {name: habits.labels[name] for name in names if habits is not None and name in habits.labels}
    frame = pd.Series(labels, name="label", dtype=object).rename_axis("column").to_frame()
    return [Grid.of(frame, wraps=True)] if labels else []


def _dependence(frame: pd.DataFrame) -> Figure:
    name = quote(frame.index.name)
    reading = (
        f"This is the model's average prediction if every row had the given value of {name}, and kept its "
        "other values."
    )
    return Figure(f"Partial dependence on {name}", reading, partial(plots.partial_dependence, frame))
