"""What can be derived from a table. It is judged without the target, so that every fold can share it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np

from tenfold.data.blueprint import MAX_LEVELS
from tenfold.data.features.calendar import Between, Cycle, Unit, local_days, place_in_cycle
from tenfold.data.features.kinds import text_kind
from tenfold.data.features.part import Part
from tenfold.data.features.text import TextLength
from tenfold.data.table import Table
from tenfold.errors import quote, quote_all

# The days that the rows must span before a cycle can be told from a trend, and the most waves to describe it.
_CYCLES: dict[Unit, tuple[float, int]] = {
    "hour": (2, 6),
    "weekday": (14, 1),
    "day": (60, 2),
    "month": (365, 3),
}
_IN_WORDS = {"hour": "hour", "weekday": "weekday", "day": "day of the month", "month": "season"}
_ROWS_A_WAVE = 50
_MOST_DATES_PAIRED = 6


@dataclass(frozen=True, eq=False)
class Wanted(Part):
    """A part that training rows have yet to teach."""

    kind: Literal["text", "levels"]


@dataclass(frozen=True)
class Offer:
    """Parts that are taken or left together, `words` for them, and the columns that they would stand in for."""

    words: str
    parts: tuple[Part, ...]
    replaces: tuple[str, ...] = ()

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.sources))


@dataclass(frozen=True)
class FeaturePlan:
    """The `parts` to make. Models never meet the `hidden` columns, nor the rare levels of the `pooled` ones."""

    hidden: tuple[str, ...] = ()
    pooled: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()
    exposure: str | None = None

    def taking(self, *offers: Offer) -> "FeaturePlan":
        hidden = dict.fromkeys([*self.hidden, *(name for each in offers for name in each.replaces)])
        parts = (*self.parts, *(part for each in offers for part in each.parts))
        return replace(self, hidden=tuple(hidden), parts=parts)

    @property
    def is_empty(self) -> bool:
        return not (self.hidden or self.pooled or self.parts or self.exposure)


def survey(table: Table, outputs: list[str]) -> tuple[FeaturePlan, list[Offer]]:
    """What must be done to the table, and what may be added. `outputs` label the scores of one text."""
    names, schema = _Names(table), table.schema
    hidden, pooled, offers = [], [], []
    dates = [name for name, kind in zip(schema.names, schema.kinds, strict=True) if kind == "date"]
    for column in schema.categories:
        name, kind = schema.names[column], text_kind(table, column)
        if kind == "prose":
            hidden.append(name)
            score = Wanted((name,), names.of(name, [f"words{each}" for each in outputs]), "text")
            length = TextLength((name,), names.of(name, ["length"]))
            offers.append(
                Offer(f"the words, runs of characters and length of {quote(name)}", (score, length))
            )
        elif kind == "time of day":
            pooled += [name] * (len(schema.levels[column]) > MAX_LEVELS)
            offers.append(
                Offer(f"the hour of {quote(name)}", (*_cycles(table, name, ["hour"], names),), (name,))
            )
        elif kind != "levels":
            pooled.append(name)
            spelling = Wanted((name,), names.of(name, [f"spelling{each}" for each in outputs]), "text")
            levels = Wanted(
                (name,), names.of(name, ["count", *(f"mean{each}" for each in outputs)]), "levels"
            )
            offers.append(Offer(f"the spelling, count and mean target of {quote(name)}", (spelling, levels)))
    pairs = list(combinations(dates[:_MOST_DATES_PAIRED], 2))
    if spans := [Between(pair, names.of(pair[1], [f"days since {pair[0]}"])) for pair in pairs]:
        offers.append(Offer(f"the days between {quote_all(dates[:_MOST_DATES_PAIRED])}", tuple(spans)))
    # Short cycles repeat often enough to be sure of, so the long ones are judged apart from them.
    together: list[list[Unit]] = [["hour", "weekday"], ["month"], ["day"]]
    for units in together:
        for name in dates:
            if cycles := tuple(_cycles(table, name, units, names)):
                described = " and ".join(_IN_WORDS[each.unit] for each in cycles)
                offers.append(Offer(f"the {described} of {quote(name)}", cycles))
    return FeaturePlan(tuple(hidden), tuple(pooled)), [offer for offer in offers if offer.parts]


def _cycles(table: Table, name: str, units: list[Unit], names: "_Names") -> Iterator[Cycle]:
    """Those that these rows can show."""
    days, is_date = local_days(table, name), table.schema.kinds[table.schema.names.index(name)] == "date"
    days = days[~np.isnan(days)]
    if len(days) == 0:
        return
    # Dates that only name their month, by its first or last day, have no weekday or day to speak of.
    monthly = any((place_in_cycle(days + ahead, "day")[0] == 1).all() for ahead in (0, 1))
    for unit in units:
        span, most = _CYCLES[unit]
        count = len(np.unique(np.floor(place_in_cycle(days, unit)[0])))
        if (
            count > 1
            and not (is_date and np.ptp(days) < span)
            and not (monthly and unit in ("weekday", "day"))
        ):
            waves = max(min(most, (count - 1) // 2, len(days) // _ROWS_A_WAVE), 1)
            yield Cycle((name,), names.of(name, Cycle.labels(unit, waves)), unit, waves)


class _Names:
    """Names for derived columns that no other column has."""

    def __init__(self, table: Table) -> None:
        self._taken = set(table.schema.names)

    def of(self, source: str, labels: list[str]) -> tuple[str, ...]:
        return tuple(self._free(f"{source}: {label}") for label in labels)

    def _free(self, name: str) -> str:
        while name in self._taken:
            name += "'"
        self._taken.add(name)
        return name
