"""Blocks of a file's columns as typed frames."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tenfold.arrays import Array
from tenfold.data.names import find_columns, fold
from tenfold.data.read.arrow_values import as_strings, has_long_numbers, stored_values
from tenfold.data.read.cells import Cells, matches, trim_all
from tenfold.data.read.column import Column
from tenfold.data.read.conventions import Conventions
from tenfold.data.read.notes import Notes
from tenfold.data.read.parsed import Parsed
from tenfold.data.read.settings import Request, numeric_markers
from tenfold.data.stamps import Stamps
from tenfold.errors import InputError, plural, quote, quote_all
from tenfold.findings import notify
from tenfold.runtime.parallel import run_tasks

_ROWS_FOR_THREADS = 20_000
_YEAR_OR_DATE = r"^(1[6-9]|2[01])\d\d((0[1-9]|1[0-2])([0-3]\d)?)?$"  # 2024, 202401 or 20240131
_ROUND_MARKER = re.compile(r"-(9{2,}|[1-9]0{2,})(\.9+)?")


class Batch(NamedTuple):
    """Some rows of a file: the typed columns, and those that were asked for as written."""

    frame: pd.DataFrame
    carried: pd.DataFrame


class FrameBuilder:
    """Types the columns of one file. Without a model's schema, the whole file must come as one block.

    In a `typed` file, such as Parquet, text is never taken for numbers or dates unless a model needs it so,
    or its column is named in `untyped`.
    """

    def __init__(
        self,
        names: Sequence[str],
        request: Request,
        separator: str | None,
        *,
        typed: bool = False,
        untyped: Sequence[str] = (),
    ) -> None:
        self.conventions = Conventions(request, separator, len(names))
        self.units: dict[str, str] = {}
        self.notes = Notes(names)
        self._request, self._typed, self._untyped = request, typed, set(untyped)
        self._positions = {name: position for position, name in enumerate(names)}
        self._carry = find_columns(request.carry, names, "The table")
        self._text = set(find_columns(request.overrides.text, names, "The table"))
        lenient = (*request.lenient, *request.optional)
        self._lenient = {fold(part) for name in lenient for part in (name, *name.split(","))}
        self._codes = {fold(part) for name in request.codes for part in (name, *name.split(","))}
        self._kinds = self._wanted(names)
        self._markers = numeric_markers(request.gaps)

    def _wanted(self, names: Sequence[str]) -> dict[str, tuple[str, tuple[str, ...]] | None]:
        """The columns to type, each with its kind and levels if a model has them."""
        schema = self._request.schema
        if schema is None:
            return dict.fromkeys(names)
        durations = set(schema.durations or ())
        kinds = [
            ("duration" if name in durations else str(kind), levels)
            for name, kind, levels in zip(schema.names, schema.kinds, schema.levels, strict=True)
        ]
        if not schema.named:
            rest = [name for name in names if name not in self._carry or len(names) == len(schema)]
            return dict(zip(rest, kinds, strict=True)) if len(rest) == len(kinds) else dict.fromkeys(rest)
        known = dict.fromkeys(self._request.optional) | dict(zip(schema.names, kinds, strict=True))
        lacking = not set(schema.names) <= set(names)
        if lacking:  # keep the others, so that the error can suggest one
            self._text.update(names)
        if lacking or self._request.every:
            self._lenient.update(map(fold, names))
            return {name: known.get(name) for name in names}
        return {name: known[name] for name in names if name in known}

    def batch(self, block: Cells, unit: str) -> Batch:
        """`unit` is what the file's users call a line."""
        table = block.table

        def column(name: str) -> Column:
            cells = self._as_text(name, table.column(self._positions[name]))
            stored = block.stored_at(self._positions[name])
            return Column(
                name, cells, lambda row: f"{unit} {block.lines[row]}", self._request, self.notes, stored
            )

        def parse(name: str) -> Any:
            if columns[name].cells is None:
                return stored_values(table.column(self._positions[name]))
            return self._parse(replace(columns[name]))  # a copy, so that what it caches is freed at once

        columns = {name: column(name) for name in self._kinds}
        found = run_tasks(parse, columns, self._request.threads if len(table) > _ROWS_FOR_THREADS else 1)
        for each in found:
            if isinstance(each, Parsed):
                self.conventions.observe(each)
        values = {name: self._finish(columns[name], each) for name, each in zip(columns, found, strict=True)}
        carried = {name: as_strings(table.column(self._positions[name])).to_pandas() for name in self._carry}
        index = pd.RangeIndex(len(table))
        # Copying joins the columns into one block, which pandas needs once there are many.
        return Batch(pd.DataFrame(values, index, copy=len(values) > 50), pd.DataFrame(carried, index))

    def _as_text(self, name: str, cells: Any) -> Any:
        """The cells as text, or None for those that a file stores in the type that is wanted."""
        if cells.type in (pa.string(), pa.large_string()) and not cells.null_count:
            return cells
        kind, dictionary = self._kinds[name], pa.types.is_dictionary(cells.type)
        inner = cells.type.value_type if dictionary else cells.type
        is_ordered = dictionary and cells.type.ordered
        text = str(inner) in ("string", "large_string", "string_view") and not is_ordered
        if text or (name in self._text and kind is None):
            return as_strings(cells).fill_null("")
        if pa.types.is_duration(inner) and name == self._request.target and kind == ("number", ()):
            return as_strings(cells).fill_null("")  # to be refused, as the same cells in a text file are
        numbered = pa.types.is_integer(inner) or pa.types.is_floating(inner) or pa.types.is_null(inner)
        if kind is not None and (dictionary or (numbered and kind[0] != "number")):
            return as_strings(cells).fill_null("")
        return None

    def _parse(self, column: Column) -> Any:
        kind, key = self._kinds[column.name], fold(column.name)
        if kind is not None or key not in self._lenient or key in self._codes:
            _refuse_unsaved(column)
        if kind is not None:
            return column.as_kind(*kind)
        if (self._typed and column.name not in self._untyped) or column.name in self._text:
            return column.levels()
        found, target = column.guess(lenient=key in self._lenient), self._request.target
        if isinstance(found, Parsed) and (key in self._codes or (target is not None and key == fold(target))):
            return column.as_codes(found, sure=key in self._codes)
        return found

    def _finish(self, column: Column, values: Any) -> Any:
        if isinstance(values, Parsed) and self._kinds[column.name] is None:
            values = column.levels() if self.conventions.are_lists(column, values) else values
        if isinstance(values, Parsed):
            if values.remark:
                self.notes.add("spelling", values.remark, column.name)
            if values.warning:
                self.notes.add("date_order", values.warning, column.name, quiet=False)
            parsed, values = values, self.conventions.settle(column, values)
            self._check_unit(column, parsed.unit, values)
            if parsed.offsets is not None:
                return Stamps(values, parsed.offsets).to_series()
        if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
            values = self._checked_numbers(column, values)
        elif column.cells is None and isinstance(values, pd.Series) and self._request.gaps:
            values = self._without_markers(column.name, values)
        return values.copy() if isinstance(values, np.ndarray) and not values.flags.writeable else values

    def _without_markers(self, name: str, values: pd.Series) -> pd.Series:
        """Stored ordered levels, or long ids that have gaps already, with the --gaps markers as gaps."""
        are_levels = isinstance(values.dtype, pd.CategoricalDtype)
        if not (are_levels or values.dtype.kind in "iu"):
            return values
        markers = {*self._request.gaps, *self._markers}
        distinct = values.cat.categories if are_levels else values.dropna().unique()
        found = [each for each in distinct.tolist() if each in markers]
        self.notes.gaps(map(str, found), name)
        return values.cat.remove_categories(found) if are_levels else values.mask(values.isin(found))

    def _checked_numbers(self, column: Column, values: Array) -> Any:
        if self._markers and (marked := np.isin(values, self._markers)).any():
            self.notes.gaps((f"{marker:.15g}" for marker in np.unique(values[marked])), column.name)
            if values.dtype.kind in "iu" and has_long_numbers(pa.array(values[~marked])):
                return pd.arrays.IntegerArray(values.copy(), marked)  # floats would merge long ids
            values = np.where(marked, np.nan, values)
        if self._request.schema is None:
            self._suspect_marker(column.name, values)
        elif self._kinds[column.name] is not None and np.isinf(values).any():
            place = column.place(int(np.argmax(np.isinf(values))))
            raise InputError(
                f"Column {quote(column.name)} has an infinite value on {place}. "
                "Replace infinity with a number, or leave the cell empty."
            )
        return values

    def _check_unit(self, column: Column, unit: str, values: Array) -> None:
        name = column.name
        before = self.units.get(name) or self._request.habits.units.get(name, "")
        if unit and before and unit != before:
            raise InputError(
                f"Column {quote(name)} was in {quote(before)}, but from {column.place(0)} on it is in "
                f"{quote(unit)}. Convert it to the one unit."
            )
        if unit:
            self.units[name] = unit
            done = "Read the percentages in {} as shares: 12% is 0.12." if unit == "%" else ""
            expected = self._request.schema is None or name in self._request.habits.units
            message = done or f"In {{}}, left out the {quote(unit)} beside each number."
            self.notes.add("units", message, name, quiet=expected)
        elif before == "%" and (np.abs(values) > 1).any():
            message = "Training had percentages in {}, so 12 is read as 1200%. For 12%, write that or 0.12."
            self.notes.add("units", message, name, quiet=False)

    def _suspect_marker(self, name: str, values: Array) -> None:
        """A round negative number that is repeated, and far below all the others, usually stands for a gap."""
        lowest = np.fmin.reduce(values) if len(values) else 0
        if lowest < 0 and _ROUND_MARKER.fullmatch(marker := f"{lowest:g}"):
            others = values[values > lowest]
            if len(others) > 2 and others.min() > lowest / 4 and (values == lowest).sum() > 1:
                message = f"In {{}}, {marker} lies far below the other values. If it marks a gap, give --gaps {marker}."
                self.notes.add("gap_marker", message, name, quiet=False)


def _refuse_unsaved(column: Column) -> None:
    if column.stored is not None and column.stored.unsaved.any():
        raise InputError(
            f"Column {quote(column.name)} has a formula with no saved value on "
            f"{column.place(int(np.argmax(column.stored.unsaved)))}, as a script writes them. Open the workbook "
            "in a spreadsheet and save it again, or leave the column out with --drop."
        )


def spare_columns(table: Any, written: Sequence[str], names: Sequence[str], *, headerless: bool) -> list[int]:
    """The positions of unnamed columns that hold nothing, or only the row numbers that R and pandas write."""
    unnamed = [position for position, name in enumerate(written) if name in ("", "Unnamed: 0")]
    empty = [position for position in unnamed if _is_empty(table.column(position))]
    if empty:
        notify("empty_columns", f"Left out {plural(len(empty), 'empty column')} with no name.", quiet=True)
    others = sorted(set(unnamed) - set(empty))
    if headerless or not others:
        return empty
    first = others[0]
    leading = first == min(set(range(len(names))) - set(empty)) and len(names) - len(empty) > 1
    cells = trim_all(table.column(first))
    numbered = leading and pc.all(pc.match_substring_regex(cells, r"^\d{1,15}$")).as_py()
    if numbered and not matches(cells, _YEAR_OR_DATE).all() and len(pc.unique(cells)) == len(cells):
        numbers = pc.cast(cells, pa.int64()).to_numpy()
        message = (
            "Left out the first column, which has no name and holds row numbers. To keep it, give it a name."
        )
        notify("index_column", message, quiet=bool(numbers[0] <= 1 and (np.diff(numbers) == 1).all()))
        empty, others = [*empty, first], others[1:]
    if named := [names[position] for position in others if not written[position]]:
        message = f"Columns with no name are named for their position: {quote_all(named)}."
        notify("names", message, named, quiet=True)
    return empty


def _is_empty(cells: Any) -> bool:
    return not pc.max(pc.binary_length(trim_all(cells))).as_py()
