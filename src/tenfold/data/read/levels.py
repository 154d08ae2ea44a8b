"""Text as the levels of a category."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tenfold.arrays import Array
from tenfold.data.blueprint import MAX_LEVELS
from tenfold.data.read.cells import GAPS, TEXT_GAPS, Strings, flags, map_foreign, matches, tidy
from tenfold.data.read.notes import Notes
from tenfold.errors import quote, quote_all

_NUMBER = re.compile(r"[-+]?\d{1,30}([.,]\d{1,30})?([eE][-+]?\d{1,2})?")


def new_levels(cells: Strings, counts: Array, markers: Collection[str], name: str, notes: Notes) -> Strings:
    """The level of each distinct trimmed cell, or null for a gap."""
    cells = map_foreign(cells, tidy)
    gaps = flags(pc.is_in(cells, pa.array([*TEXT_GAPS, *markers])))
    is_na = flags(pc.equal(cells, "NA"))
    if is_na.any() and "NA" not in markers and _are_codes(cells.filter(~gaps)):
        gaps &= ~is_na
        message = 'In {}, "NA" is a level like the other codes. If it is a gap, give --gaps NA.'
        notes.add("gaps", message, name)
    notes.gaps(cells.filter(gaps).to_pylist(), name)
    cells = pc.if_else(gaps, None, cells)
    loose = pc.utf8_rtrim(pc.utf8_lower(map_foreign(cells, _compatible)), ".")
    if pc.count_distinct(loose) == pc.count_distinct(cells):
        return cells
    return _merge_forms(cells.to_pylist(), loose.to_pylist(), counts, name, notes)


def known_levels(
    cells: Strings, levels: Sequence[str], markers: Collection[str], name: str, notes: Notes
) -> Strings:
    """The same under a model: a cell is the level that it was in training, however it is now written."""
    exact, alike = set(levels), defaultdict(list)
    written: list[str] = cells.to_pylist()
    if exact.issuperset(written) and not markers:
        return cells
    for level in levels:
        alike[level_key(level)].append(level)
    marked = set(map(level_key, markers))

    def level_of(cell: str) -> str | None:
        key = level_key(cell)
        if key in marked:
            return None
        if cell in exact:
            return cell
        if cell in TEXT_GAPS:
            return None
        if len(alike.get(key, ())) != 1:
            return None if cell.lower() in GAPS else cell
        if alike[key][0] not in ("True", "False"):
            notes.add("level_spelling", "In {}, some levels are written otherwise than in training.", name)
        return str(alike[key][0])

    return pa.array([level_of(tidy(cell)) for cell in written], pa.string())


def _compatible(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell)


def level_key(cell: str) -> str | Decimal:
    """What stays the same when a spreadsheet saves a level again: 01 becomes 1, and true becomes TRUE."""
    text = _compatible(tidy(cell)).casefold().removesuffix(" 00:00:00")
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text


def _are_codes(others: Strings) -> bool:
    """Whether "NA" stands among codes like itself, as Namibia and North America do."""
    capitals = matches(others, "^[A-Z]{2,5}$")
    has_regions = matches(others, "^([A-Z]{2}|EMEA|APAC)$").any()
    return bool(capitals.all() and has_regions and "YES" not in others.to_pylist())


def _merge_forms(cells: list[str | None], keys: list[str], counts: Array, name: str, notes: Notes) -> Strings:
    """Unicode forms of one text become the commonest. Letter case may carry meaning, so it is only reported."""
    commonest: dict[str, str] = {}
    groups: dict[str, dict[str, None]] = defaultdict(dict)
    for index in np.argsort(-counts, kind="stable").tolist():
        if (cell := cells[index]) is not None:
            cells[index] = level = commonest.setdefault(_compatible(cell), cell)
            groups[keys[index]][level] = None
            if level != cell:
                message = "In {}, levels that differ only in Unicode form are one level."
                notes.add("levels_merged", message, name)
    # Among many levels, or in prose, such pairs are the rule, and the main job reads their spelling.
    if len(groups) <= MAX_LEVELS and (alike := [group for group in groups.values() if len(group) > 1]):
        more = f", as do {len(alike) - 1:,} more sets" if alike[1:] else ""
        notes.say(
            "similar_levels",
            f"In {quote(name)}, the levels {quote_all(alike[0])} differ only in letter case or a final point{more}. "
            "They are kept apart; if they are the same, spell them alike.",
            name,
        )
    return pa.array(cells, pa.string())
