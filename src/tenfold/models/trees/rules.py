"""A tree's splits in words, with the table's own names and levels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import numpy as np

from tenfold.arrays import Mask
from tenfold.data.table import Schema
from tenfold.errors import printable
from tenfold.interface.summary import Summary
from tenfold.models.trees.coding import PAST_MIDPOINT
from tenfold.predictors.trees.ensemble import lists_levels
from tenfold.predictors.trees.layout import COLUMN, SIDES
from tenfold.predictors.trees.tree import Nodes

_MILLISECONDS_A_DAY = 86_400_000


class Lines(Summary):
    """Text that keeps its lines in a terminal and in a notebook."""

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self)}</pre>"


class Condition(NamedTuple):
    """What is known of one column: bounds (already as text) or levels, and whether a gap passes."""

    column: int
    gap: bool
    above: str = ""
    up_to: str = ""
    levels: frozenset[int] | None = None

    def narrowed(self, later: "Condition") -> "Condition":
        """Both conditions. A later threshold always lies within the earlier ones."""
        levels = later.levels if self.levels is None else self.levels
        if self.levels is not None and later.levels is not None:
            levels = self.levels & later.levels
        above, up_to = later.above or self.above, later.up_to or self.up_to
        return Condition(self.column, self.gap and later.gap, above, up_to, levels)


@dataclass(frozen=True, eq=False)
class Reader:
    """Puts a tree into words. Gaps are mentioned only for the columns that had some in training."""

    nodes: Nodes
    schema: Schema
    had_gaps: Mask

    def branch(self, node: int) -> Condition:
        """The condition that leads to a node from its parent."""
        routes, split = self.nodes.routes, self.nodes.parent[node]
        column, sides = int(routes.links[split, COLUMN]) - 1, int(routes.links[split, SIDES])
        kind, right = self.schema.kinds[column], bool(node > self.nodes.child[split])
        if kind == "category":
            gap = len(self.schema.levels[column])
            marks = self._marks(column, sides)
            marks = marks if right else frozenset(range(gap + 1)) - marks
            return Condition(column, gap in marks, levels=marks & frozenset(range(gap)))
        passes, threshold = bool(sides & 2) == right, float(routes.values[split])
        if not math.isfinite(threshold):  # gaps against the rest
            return Condition(column, passes, levels=frozenset() if right else None)
        if kind == "boolean":
            return Condition(column, passes, levels=frozenset([int(right)]))
        text = (_date if kind == "date" else _number)(threshold, float(self.nodes.margins[split]))
        return Condition(column, passes, above=text) if right else Condition(column, passes, up_to=text)

    def _marks(self, column: int, sides: int) -> frozenset[int]:
        if not lists_levels(self.schema.select([column]))[0]:
            return frozenset(mark for mark in range(sides.bit_length()) if sides >> mark & 1)
        lists = self.nodes.routes.lists
        return frozenset(lists[sides + 1 : sides + 1 + int(lists[sides])].astype(np.int64).tolist())

    def walk(self, max_depth: int | None = None) -> Iterator[tuple[int, Condition | None, list[Condition]]]:
        """Each node from left to right, parents first: its last condition, and all, one for each column."""
        pending: list[tuple[int, dict[int, Condition]]] = [(0, {})]
        while pending:
            node, known = pending.pop()
            last = self.branch(node) if node else None
            if last is not None:
                both = known[last.column].narrowed(last) if last.column in known else last
                known, last = {**known, last.column: both}, last._replace(gap=both.gap, levels=both.levels)
            yield node, last, list(known.values())
            if self.nodes.is_split[node] and self.nodes.depth[node] != max_depth:
                pending += [(int(self.nodes.child[node]) + side, known) for side in (1, 0)]

    def name(self, condition: Condition) -> str:
        return printable(self.schema.names[condition.column])

    def predicate(self, condition: Condition) -> str:
        """What a condition with at most one bound says of its column, such as "<= 3 or missing"."""
        column, levels = condition.column, condition.levels
        if levels is not None and not levels:
            return "is missing"
        if levels is not None:
            names = self.schema.levels[column] or ("false", "true")
            listed = ", ".join(printable(names[level]) for level in sorted(levels))
            text = f"is {listed}" if len(levels) == 1 else f"in {{{listed}}}"
        elif condition.above or condition.up_to:
            text = f"<= {condition.up_to}" if condition.up_to else f"> {condition.above}"
        else:
            return "is not missing"
        return text + " or missing" * bool(condition.gap and self.had_gaps[column])

    def phrase(self, condition: Condition) -> str:
        between = condition.above and condition.up_to and condition.levels is None
        lower = f"{condition.above} < " if between else ""
        return f"{lower}{self.name(condition)} {self.predicate(condition)}"

    def rule(self, conditions: list[Condition]) -> str:
        phrases = [self.phrase(condition) for condition in conditions]
        if len(phrases) > 1:
            phrases = [f"({each})" if each.endswith(" or missing") else each for each in phrases]
        return " and ".join(phrases)


def _number(threshold: float, margin: float) -> str:
    """Six digits, or as many more as it takes to part the training rows as the threshold does."""
    middle = threshold - margin * (PAST_MIDPOINT - 1)
    middle = 0.0 if abs(middle) < 1e-14 * margin else middle
    whole = len(f"{abs(middle):.0f}")
    for digits in range(max(6, whole if whole < 16 else 0), 17):
        if abs(float(text := f"{middle:.{digits}g}") - middle) < margin / 2:
            return text
    return repr(threshold)


def _date(threshold: float, margin: float) -> str:
    """The day, if it parts the training rows as the threshold does, and otherwise the time too."""
    if threshold - math.floor(threshold) <= margin * (1 + 1e-6):
        return str(np.datetime64(math.floor(threshold), "D"))
    time = str(np.datetime64(round(threshold * _MILLISECONDS_A_DAY), "ms"))
    return time.removesuffix(".000").replace("T", " ")
