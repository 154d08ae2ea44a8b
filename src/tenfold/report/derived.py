"""What the report shows of times and of text."""

from functools import partial

import numpy as np
import pandas as pd

from tenfold import plots
from tenfold.arrays import Vector
from tenfold.data.features.calendar import WEEKDAYS, Cycle, local_days, place_in_cycle
from tenfold.data.features.text import TextScore
from tenfold.errors import quote
from tenfold.plots._time import pattern
from tenfold.report.blocks import Block, Figure, Grid
from tenfold.study.results import Results

_WORDS_SHOWN, _MOST_CLASSES, _MOST_COLUMNS = 12, 12, 3
_SATURDAY = 5


def time_blocks(results: Results) -> list[Block]:
    """Actual against predicted along time, for a run in time order."""
    times = results.scored.rows.times
    if times is None:
        return []
    outcome, actual, predicted = _outcome(results)
    table = results.scored.rows.table
    if dict(zip(table.schema.names, table.schema.kinds, strict=True)).get(str(results.roles.time)) == "date":
        times = local_days(table, str(results.roles.time))
    at = np.round(times * 86_400).astype("datetime64[s]") if results.time_kind == "date" else times
    reading = (
        f"This is {outcome}, with each stretch predicted from the rows before it; a lasting gap between the lines "
        "means that the model lagged behind a change."
    )
    draw = partial(plots.along_time, pd.Series(at, name=results.roles.time), actual, predicted)
    return [Figure("Actual and predicted along time", reading, draw, width=9.6)]


def derived_blocks(results: Results) -> list[Block]:
    """The daily and weekly pattern of each date that the winner reads so, and the words of each text."""
    step = results.model.winner.estimator.fitted.derivation
    parts = () if step is None else step.parts
    cycles = [part for part in parts if isinstance(part, Cycle) and part.unit in ("hour", "weekday")]
    weekly = {each.sources[0] for each in cycles if each.unit == "weekday"}
    blocks: list[Block] = [
        _pattern(results, each, each.sources[0] in weekly) for each in cycles[: 2 * _MOST_COLUMNS]
    ]
    texts = [part for part in parts if isinstance(part, TextScore)]
    return blocks + [grid for each in texts[:_MOST_COLUMNS] if (grid := _words(results, each)).rows]


def _outcome(results: Results) -> tuple[str, Vector, Vector]:
    """What to draw of the target, with its held-out values and predictions. Of many classes, it is the commonest."""
    scored, target = results.scored, results.target
    if target.classes is None:
        return quote(target.name), np.exp(scored.rows.y) if target.log else scored.rows.y, scored.in_units
    code = target.positive if len(target.classes) == 2 else int(scored.rows.class_weights.argmax())
    return (
        f"the share of {quote(target.labels[code])}",
        1.0 * (scored.rows.y == code),
        scored.predictions[:, code],
    )


def _pattern(results: Results, cycle: Cycle, has_weekdays: bool) -> Figure:
    rows, name = results.scored.rows, cycle.sources[0]
    outcome, actual, predicted = _outcome(results)
    days, weights = local_days(rows.table, name), rows.weights
    weekday, place = place_in_cycle(days, "weekday")[0], np.floor(place_in_cycle(days, cycle.unit)[0])
    sums = pd.DataFrame({"actual": weights * actual, "predicted": weights * predicted, "weight": weights})
    kinds = {"": ~np.isnan(days)}
    if cycle.unit == "hour" and has_weekdays:
        kinds = {"Mon to Fri": weekday < _SATURDAY, "Sat and Sun": weekday >= _SATURDAY}
    means = {}
    for kind, inside in kinds.items():
        totals = sums[inside].groupby(place[inside]).sum()
        frame = totals.div(totals["weight"], axis=0)
        by_hour = cycle.unit == "hour"
        means[kind] = (
            frame.rename_axis("hour") if by_hour else frame.rename(lambda day: WEEKDAYS[int(day)][:3])
        )
    span, by = ("Daily", "hour") if cycle.unit == "hour" else ("Weekly", "weekday")
    reading = (
        f"Dots are the mean of {outcome} on held-out rows by the local {by}, and lines the model's mean prediction "
        "for the same rows."
    )
    return Figure(
        f"{span} pattern of {quote(name)}", reading, partial(pattern, means, outcome.replace('"', ""))
    )


def _words(results: Results, text: TextScore) -> Grid:
    target, weights = results.target, text.word_weights()

    def leading(column: Vector) -> str:
        order = np.argsort(-column, kind="stable")[:_WORDS_SHOWN]
        return ", ".join(weights.index[order[column[order] > 0]])

    if len(target.labels) > 2:
        rows = {
            f"toward {quote(target.labels[code])}": leading(weights.iloc[:, code].to_numpy())
            for code in target.shown[:_MOST_CLASSES]
        }
    else:
        sides = [f"toward {quote(label)}" for label in target.labels] or [
            f"{way} {quote(target.name)}" for way in ("lower", "raise")
        ]
        rows = {
            sides[1]: leading(weights.iloc[:, 0].to_numpy()),
            sides[0]: leading(-weights.iloc[:, 0].to_numpy()),
        }
    caption = (
        f"The words of {quote(text.sources[0])} that weigh most, the heaviest first: by their own score, and by how "
        "many rows have them."
    )
    frame = pd.Series(
        {side: words for side, words in rows.items() if words}, name="words", dtype=object
    ).to_frame()
    return Grid.of(frame, caption, wraps=True)
