"""What each column contributes to the predictions: over a sample of the table, and for a few rows."""

from functools import partial

from tenfold import plots
from tenfold.errors import printable, quote
from tenfold.report.blocks import Block, Figure, Paragraph
from tenfold.study.assess.examples import MOST_COLUMNS, Example, explain_rows
from tenfold.study.results import Results

_MOST_COLUMNS_DRAWN, _MOST_STEPS = 8, 6


def example_blocks(results: Results) -> list[Block]:
    if results.winner == "baseline":
        return []
    try:
        examples = explain_rows(results)
    except Exception as error:  # a foreign winner may refuse the mixed rows that explain it
        return [Paragraph(f"The rows could not be explained: {printable(error)}")]
    if examples is None:
        remedy = "Use tenfold predict --explain."
        return [Paragraph(f"With more than {MOST_COLUMNS} columns, no rows are explained here. {remedy}")]
    lead = (
        "Each prediction starts from the same base, and each column moves it up or down. These are the saved "
        "model's reasons, and not causes. For your own rows, use tenfold predict --explain."
    )
    privacy = (
        "This section shows values from a few rows of your table. Bear that in mind before you share it."
    )
    frame = examples.contributions
    overall = Figure(
        "Across the table",
        f"Each dot is one of {len(frame):,} rows drawn at random: the further right, the more that column raises "
        f"the {_outcome(results, examples.label)}.",
        partial(plots.contributions, frame, examples.cells, most=_MOST_COLUMNS_DRAWN),
    )
    rows = [_row(results, each) for each in examples.shown]
    return [Paragraph(lead), Paragraph(privacy, "note"), overall, *rows]


def _outcome(results: Results, label: str | None) -> str:
    name = quote(results.target.name)
    return f"predicted {name}" if label is None else f"probability that {name} is {quote(label)}"


def _row(results: Results, example: Example) -> Figure:
    kind = (
        f"a typical {quote(example.label)}" if example.kind == "typical" else f"a {example.kind} prediction"
    )
    of_test = " of the test table" if results.tested and results.test_source is not None else ""
    reading = f"From the dashed base, the bars add up to this row's {_outcome(results, example.label)}."
    draw = partial(plots.waterfall, example.contributions, example.cells, most=_MOST_STEPS)
    return Figure(f"Row {example.row + 1}{of_test}: {kind}", reading, draw)
