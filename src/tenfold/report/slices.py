"""The slices of the table where the winner does worst, in words."""

import numpy as np
import pandas as pd

from tenfold.data.convert import to_frame
from tenfold.data.table import Table
from tenfold.errors import plural, quote
from tenfold.plots._contributions import cell_text
from tenfold.report.blocks import Block, Grid, Heading, Paragraph
from tenfold.report.words import rounded
from tenfold.study.assess.examples import prose_columns
from tenfold.study.assess.explain import MOST_COLUMNS
from tenfold.study.assess.slices import LEAST_ROWS, LEAST_UNITS, Slice, search_slices
from tenfold.study.results import Results

_MOST_SHOWN = 5


def slice_blocks(results: Results) -> list[Block]:
    scored, heading = results.scored, Heading("Where it does worst")
    table, held_out = scored.rows.table, scored.held_out
    if len(table.schema) > MOST_COLUMNS:
        return [heading, Paragraph(f"With more than {MOST_COLUMNS:,} columns, no slices are searched.")]
    measure, metric = _measure(results)
    losses = held_out.row_losses(metric, scored.predictions)
    search = search_slices(
        table, losses, held_out.weights, held_out.units, results.options.seed, prose_columns(results)
    )
    if not search.n_tried:
        text = (
            f"No slice of the table could be judged. That takes {LEAST_ROWS} rows inside it and as many outside, "
            f"and at least {LEAST_UNITS} groups or stretches of time, if the rows come in those."
        )
        return [heading, Paragraph(text)]
    tried = f"{plural(search.n_tried, 'slice')} tried (a level, a band of a number, or a column's gaps)"
    if not search.found:
        text = (
            f"No slice stands out. Of {tried}, none is much worse than the other rows, beyond what such a search "
            "finds by chance. A small or mild weak spot could still be missed."
        )
        return [heading, Paragraph(text)]
    text = (
        f"Of {tried}, these have a higher {measure} than the other rows, beyond what such a search finds by "
        "chance. Trust the predictions for such rows less."
    )
    caption = "Slices can overlap. Their rows may be harder for any model to predict."
    if len(search.found) > _MOST_SHOWN:
        caption = f"The {_MOST_SHOWN} clearest of {len(search.found):,} columns with such a slice. {caption}"
    rows = []
    for each in search.found[:_MOST_SHOWN]:
        inside = each.holds(table.values[:, each.column])
        means = (np.average(losses[part], weights=held_out.weights[part]) for part in (inside, ~inside))
        rows.append([describe(each, table), f"{inside.sum():,}", *(rounded(float(mean)) for mean in means)])
    header = ["rows where", "rows", measure, "in other rows"]
    return [heading, Paragraph(text), Grid(header, rows, caption)]


def _measure(results: Results) -> tuple[str, str]:
    """The loss that is searched, in words and as a metric. It is the one that a decision feels."""
    target = results.target
    if target.family is not None:  # a larger count has a larger error, however good the model
        return "mean deviance", "deviance"
    if target.classes is None:
        return "mean error" + " on the log scale" * target.log, "mae"
    return ("error rate", "error") if target.cost is None else ("cost a row", "cost")


def describe(part: Slice, table: Table) -> str:
    """Such as `"age" is 60 or more`."""
    column = table.select([part.column])
    name, kind, values = quote(column.schema.names[0]), column.schema.kinds[0], column.values[:, 0]
    if np.isnan(part.low):
        return f"{name} is missing"
    if kind == "category":
        return f"{name} is {quote(column.schema.levels[0][int(part.low)])}"
    ends = np.array([np.argmax(values == end) for end in (part.low, part.high)])
    cells: pd.Series = to_frame(column.take(ends)).iloc[:, 0]
    low, high = (cell_text(cell) for cell in cells)
    less, more = ("earlier", "later") if kind == "date" else ("less", "more")
    if part.low == part.high:
        return f"{name} is {low}"
    if part.low == np.nanmin(values):
        return f"{name} is {high} or {less}"
    return f"{name} is {low} or {more}" if part.high == np.nanmax(values) else f"{name} is {low} to {high}"
