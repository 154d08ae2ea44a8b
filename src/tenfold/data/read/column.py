"""One column of text as numbers, dates, durations, booleans or levels, judged from all of its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tenfold.arrays import Array, Mask
from tenfold.data.read.cells import GAPS, TEXT_GAPS, Strings, flags, matches, to_numpy, trim_all
from tenfold.data.read.codes import are_lots, are_versions, end_in_zeros, spellings_differ, would_lose_digits
from tenfold.data.read.dates import iso_dates, written_dates
from tenfold.data.read.durations import shows_durations, written_durations
from tenfold.data.read.levels import known_levels, new_levels
from tenfold.data.read.notes import Notes
from tenfold.data.read.numbers import comma_numbers, plain_numbers, written_numbers
from tenfold.data.read.parsed import Parsed
from tenfold.data.read.settings import Overrides, Request
from tenfold.data.read.stored import Stored
from tenfold.errors import InputError, plural, quote
from tenfold.runtime.parallel import cached_without_lock

_TRUE, _FALSE = ("true", "wahr", "vrai", "истина"), ("false", "falsch", "faux", "ложь")
_BAND = r"(?i)^([<>≤≥]|(less than|more than|under|over) \d|\d+ ?(\+|[-–] ?\d|to \d|or ))"
_SAMPLE = 1000


@dataclass(frozen=True)
class Column:
    """`place` words a row's position in the file, such as "line 7". `stored` has a sheet's typed cells."""

    name: str
    cells: Strings
    place: Callable[[int], str]
    request: Request
    notes: Notes
    stored: Stored | None = None

    def guess(self, *, lenient: bool = False) -> Any:
        """A `Parsed` for numbers and dates, whose convention the other columns may have to settle; else the values."""
        parsed = self._quick("number") or self._quick("date")
        parsed = parsed or self._durations() or self._mostly("number") or self._mostly("date")
        if parsed is None:
            return self.levels() if (booleans := self._booleans(sure=False)) is None else booleans
        values = next(iter(parsed.readings.values()))
        if self._are_codes(parsed, values):
            return self.levels()
        if self._may_be_addresses(parsed):
            unit = quote(parsed.unit)
            message = f"Read {quote(self.name)} as text, since {unit} may be a name and not a unit."
            self.notes.say("units", f"{message} If these are numbers, leave the word out.", self.name)
            return self.levels()
        if not parsed.strays.any():
            return self._noting_gaps(parsed)
        what = {"M": "dates", "m": "durations"}.get(values.dtype.kind, "numbers")
        if not lenient and self._are_faults(parsed.strays):
            remedy = f", or read the column as text with --text {quote(self.name)}"
            raise self._stray(parsed, f"holds {what}", remedy)
        if not lenient:
            example = self.cell(int(np.argmax(parsed.strays)))
            message = f"Most of {quote(self.name)} is {what}, but it is read as text because of cells like {example}."
            self.notes.say("mixed_types", message, self.name)
        return self.levels()

    def as_kind(self, kind: str, levels: Sequence[str]) -> Any:
        """The same, as the kind that the column had in training: one of a schema's, or "duration"."""
        if kind == "category":
            known = known_levels(self._distinct[0], levels, self.request.gaps, self.name, self.notes)
            return self._spread(known)
        if kind == "boolean" or (self._quick(kind) is None and kind == "number"):
            booleans = self._booleans(sure=kind == "boolean")
            if booleans is not None:
                return booleans
        parsed = self._quick(kind) or self._written(kind, sure=True)
        if parsed.strays.any() and kind == "number" and self._may_have_been_durations:
            parsed = self._durations() or parsed
        if parsed.strays.any():
            hint = ". A duration is written as 1:30:00 or 2 days 01:30:00, since a plain number has no unit"
            raise self._stray(parsed, f"held {kind}s in training", hint if kind == "duration" else "")
        return self._noting_gaps(parsed)

    def as_codes(self, parsed: Parsed, *, sure: bool) -> Any:
        """Numbers that will name categories, groups or classes: as text, if their spelling matters.

        A target whose task is open is not `sure` to be classes. It will be if it has two values, and is
        then taken for codes unless they are whole, like 0 and 1.
        """
        values = next(iter(parsed.readings.values()))
        if values.dtype.kind not in ("if" if sure else "f"):
            return parsed
        if not sure:
            distinct = np.unique(values[~np.isnan(values)])
            if len(distinct) > 2 or (distinct == np.floor(distinct)).all():
                return parsed
        if spellings_differ(self._trimmed, values):
            message = "In {}, codes that are equal as numbers, as 1.1 and 1.10 are, are kept apart."
            self.notes.add(
                "codes", f"{message} If they are the same, spell them alike.", self.name, quiet=False
            )
            return self.levels()
        return self.levels() if sure and end_in_zeros(self._trimmed) else parsed

    def levels(self) -> Any:
        cells, _, counts = self._distinct
        return self._spread(new_levels(cells, counts, self.request.gaps, self.name, self.notes))

    def cell(self, row: int) -> str:
        return f"{quote(self.cells[row].as_py().strip())} on {self.place(row)}"

    def _spread(self, levels: Strings) -> Any:
        if levels.cast(self.cells.type).equals(self._coded.dictionary):
            return self.cells.to_pandas()
        return levels.cast(pa.large_string()).take(self._distinct[1]).to_pandas()

    @cached_without_lock
    def _plain(self) -> Parsed | None:
        return plain_numbers(self.cells, self.request.overrides.decimal)

    @cached_without_lock
    def _trimmed(self) -> Strings:
        """The cells without surrounding space, and null for the commonest spellings of a gap."""
        if self._plain is not None:
            return self.cells
        cells = trim_all(self.cells)
        return pc.if_else(pc.is_in(cells, pa.array([*TEXT_GAPS, *self.request.gaps])), None, cells)

    @cached_without_lock
    def _coded(self) -> Any:
        return pc.dictionary_encode(self.cells).combine_chunks()

    @cached_without_lock
    def _distinct(self) -> tuple[Strings, Array, Array]:
        """The distinct cells, trimmed; each row's position among them; and how often each occurs."""
        codes = to_numpy(self._coded.indices)
        return trim_all(self._coded.dictionary).cast(pa.string()), codes, np.bincount(codes)

    @cached_without_lock
    def _gaps(self) -> Mask:
        """Which distinct cells are gaps, if this is not a column of text."""
        spellings = pa.array([*GAPS, *(marker.lower() for marker in self.request.gaps)])
        cells = self._distinct[0]
        return flags(pc.is_in(pc.utf8_lower(cells), spellings)) | matches(cells, "^#{3,}$")

    @cached_without_lock
    def _has_digits(self) -> bool:
        """Whether enough cells, from all over the column, could be values for a closer look to be worth its cost."""
        step = max(len(self.cells) // _SAMPLE, 1)
        sample = pa.concat_arrays([chunk.slice(0, 1 + len(chunk) // step) for chunk in self.cells.chunks])
        words = ~flags(pc.is_in(pc.utf8_lower(trim_all(sample)), pa.array([*GAPS, *self.request.gaps])))
        ids = matches(sample, r"^[A-Za-z]+_?\d+$")  # no number, date or duration is written like C1042
        return bool(4 * (matches(sample, r"\pN") & ~ids).sum() >= words.sum())

    @property
    def _may_have_been_durations(self) -> bool:
        """A model of format 1 does not say which columns were."""
        schema = self.request.schema
        return schema is None or schema.durations is None

    def _quick(self, kind: str) -> Parsed | None:
        if self.stored is not None and self.stored.values:
            whole = self._written(kind) if list(self.stored.values) == [kind] else None
            return None if whole is None or whole.strays.any() else whole
        if kind == "duration":
            return None
        if kind == "number" and self._plain is not None:
            return self._plain
        if not self._has_digits:
            return None
        if kind == "date":
            return iso_dates(self._trimmed)
        decimal = self.request.overrides.decimal
        plain = plain_numbers(self._trimmed, decimal)
        return plain if plain or decimal == "." else comma_numbers(self._trimmed)

    def _written(self, kind: str, *, sure: bool = False) -> Parsed:
        if self.stored is not None and self.stored.values:
            return self._beside_stored(self.stored, kind, sure=sure)
        (cells, codes, counts), given = self._distinct, self.request.overrides
        if kind == "duration":
            return written_durations(cells, counts * ~self._gaps).take(codes)
        if kind == "date":
            return written_dates(cells, counts * ~self._gaps, given.day_first, sure=sure).take(codes)
        return written_numbers(cells, counts * ~self._gaps, given.decimal).take(codes)

    def _beside_stored(self, stored: Stored, kind: str, *, sure: bool) -> Parsed:
        """Parse only a sheet's cells of text, and put its stored values among them."""
        # Where a model needs dates, a number is a count of days or is like 20240131. Its digits say which.
        rows = stored.rows("date", "duration") if sure and kind == "date" else stored.rows()
        text = replace(self, cells=pc.if_else(rows, "", self.cells), stored=None)
        if self.request.gaps:
            rows &= ~self._gaps[self._distinct[1]]
        return stored.among(text._quick(kind) or text._written(kind, sure=sure), kind, rows)

    def _durations(self) -> Parsed | None:
        """The column as durations, if some cell is plainly one. Alone, 14:30 is a time of day."""
        is_stored = self.stored is not None and "duration" in self.stored.values
        if is_stored or (self._has_digits and shows_durations(self._distinct[0])):
            return self._mostly("duration")
        return None

    def _are_codes(self, parsed: Parsed, values: Array) -> bool:
        """Whether cells that parse are better left as text. If so, this says why."""
        stored = self.stored.values if self.stored is not None else {}
        if values.dtype.kind == "m" or parsed.unit:
            return False
        if values.dtype.kind == "M":
            if stored or self.request.overrides.day_first is not None or not are_versions(self._trimmed):
                return False
            message = "Read {} as text, since cells like 2.1.10 may be versions. For dates, give --day-first."
            self.notes.add("codes", message, self.name, quiet=False)
            return True
        if would_lose_digits(self._trimmed, values):
            message = (
                "Read {} as text, since leading zeros or the last of many digits would be lost in a number."
            )
            self.notes.add("codes", message, self.name)
            return True
        if are_lots(self._trimmed, values):
            message = "Read {} as text, since cells like 12E10 may be codes. Write such a number as 12E+10."
            self.notes.add("codes", message, self.name, quiet=False)
            return True
        return False

    def _mostly(self, kind: str) -> Parsed | None:
        """The column as a kind, if at least half of the cells that are not gaps are of it."""
        if not self._has_digits:
            return None
        parsed, filled = self._written(kind), self._distinct[2][~self._gaps].sum()
        if filled and 2 * parsed.strays.sum() <= filled:
            return parsed
        # An override that fits none of the cells must not turn the column into text.
        free = replace(self.request.overrides, decimal=None, day_first=None)
        if filled and free != self.request.overrides:
            unforced = replace(self, request=replace(self.request, overrides=free))._written(kind)
            if not unforced.strays.any():
                raise self._stray(parsed, f"holds {kind}s")
        return None

    def _booleans(self, *, sure: bool) -> Any:
        cells, codes, _ = self._distinct
        true, false = (
            flags(pc.is_in(pc.utf8_lower(cells), pa.array([*words, *(others if sure else ())])))
            for words, others in ((_TRUE, ("1", "1.0", "t", "yes")), (_FALSE, ("0", "0.0", "f", "no")))
        )
        strays = ~(true | false | self._gaps)
        if strays.any() and sure:
            raise self._stray(Parsed({}, strays[codes]), "held booleans in training")
        if strays.any() or not (sure or true.any() or false.any()):
            return None
        self.notes.gaps(cells.filter(self._gaps).to_pylist(), self.name)
        return pd.arrays.BooleanArray(true[codes], self._gaps[codes]) if self._gaps.any() else true[codes]

    def _noting_gaps(self, parsed: Parsed) -> Parsed:
        gaps = np.isnan(next(iter(parsed.readings.values())))
        if gaps.any():
            self.notes.gaps(trim_all(pc.unique(self.cells.filter(gaps))).to_pylist(), self.name)
        return parsed

    def _may_be_addresses(self, parsed: Parsed) -> bool:
        """A word with a capital is a unit, as in "12 Stück", only if several cells have it and none has another."""
        if not (len(parsed.unit) > 2 and parsed.unit.isalpha() and parsed.unit.istitle()):
            return False
        others = matches(self._trimmed.filter(parsed.strays), r"^\d+ \p{Lu}")
        return bool(others.any() or (~self._gaps).sum() < 3)

    def _are_faults(self, strays: Mask) -> bool:
        """Whether cells that do not parse are slips among values, and not a sign that the column is one of codes."""
        cells, codes, counts = self._distinct
        odd = np.bincount(codes[strays], minlength=len(cells)) > 0
        values, n_strays = ~odd & ~self._gaps, int(strays.sum())
        if n_strays == 1:
            return True
        if values.sum() <= 25 and matches(cells.filter(values), r"^\d\d?$").all():
            return bool(counts[odd].max() == 1 and counts[values].sum() > 10 * n_strays)  # not 1, 2, 3+, 3+
        if values.sum() <= 25 and matches(cells.filter(values), r"^\d\d? \pL+$").all():
            bands, singular = (matches(cells.filter(odd), form) for form in (_BAND, r"^1 \pL+$"))
            if bands.any() and (bands | singular).all():
                return False  # 1 year, 2 years, 10+ years
        mixed_marks = matches(cells.filter(odd), r"^-?\d+[.,]\d+$").all()
        return bool(mixed_marks or odd.sum() <= 3 or 10 * n_strays <= counts[values].sum())

    def _stray(self, parsed: Parsed, holds: str, other_remedy: str = "") -> InputError:
        row, more, given = int(np.argmax(parsed.strays)), int(parsed.strays.sum()) - 1, self.request.overrides
        unit = f" with the unit {quote(parsed.unit)}" if parsed.unit else ""
        others = f" and {plural(more, 'other such cell')}" if more else ""
        forced = " ".join(Overrides(decimal=given.decimal, day_first=given.day_first).flags())
        return InputError(
            f"Column {quote(self.name)} {holds}{unit}, but has {self.cell(row)}{others}. Correct the cell, or "
            f"name it as a gap with --gaps{other_remedy}." + (f" Or check {forced}." if forced else "")
        )
