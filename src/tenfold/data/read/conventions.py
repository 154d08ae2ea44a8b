"""Settling what a column leaves open: whether 1,234 is over a thousand, and whether 03/04 is in April."""

from collections import Counter
from collections.abc import Collection, Sequence

from tenfold.arrays import Array
from tenfold.data.read.cells import trim_all
from tenfold.data.read.codes import are_options
from tenfold.data.read.column import Column
from tenfold.data.read.parsed import Convention, Parsed
from tenfold.data.read.settings import Request
from tenfold.errors import InputError, quote

_SENTENCES = {
    ",": "In {}, a comma is the decimal mark, and a point groups thousands. If not, give --decimal point.",
    ".": "In {}, a point is the decimal mark, and a comma groups thousands. If not, give --decimal comma.",
    True: "In {}, the day comes before the month. If not, give --month-first.",
    False: "In {}, the month comes before the day. If not, give --day-first.",
}


class Conventions:
    """The decimal mark and the order of dates in one file. A column keeps its own from batch to batch.

    In order, a column is settled by an override, its own cells, the file's other columns, the file that
    the model learnt from, and the separator.
    """

    def __init__(self, request: Request, separator: str | None, width: int) -> None:
        self._habits, self._given = request.habits, request.overrides
        self._separator, self._width = separator, width
        self._shown: Counter[Convention] = Counter()  # how many columns prove each
        self._chosen: dict[str, Convention] = {}
        self.assumed: dict[str, str] = {}  # the decimal marks for which no cell of the file gave a reason

    @property
    def decimal(self) -> Convention:
        return self._given.decimal or _only(set(self._chosen.values()), (".", ","))

    @property
    def day_first(self) -> Convention:
        given = self._given.day_first
        return _only(set(self._chosen.values()), (True, False)) if given is None else given

    def observe(self, parsed: Parsed) -> None:
        if len(parsed.readings) == 1:
            self._shown.update(list(parsed.readings))

    def are_lists(self, column: Column, parsed: Parsed) -> bool:
        """Whether the commas in cells such as 1,3 part a question's ticked options, and are no decimal marks."""
        if list(parsed.readings) != [","] or self._given.decimal or parsed.unit:
            return False
        has_points = "." in self._shown
        is_alone = self._shown[","] == 1 and self._separator in (",", None)
        if not (has_points or is_alone):
            return False
        options = are_options(trim_all(column.cells))
        if options and has_points:
            message = (
                "Read {} as text, since cells like 1,3 may be lists, and other columns have decimal points. "
                "If these are numbers, write them with points too."
            )
            column.notes.add("codes", message, column.name, quiet=False)
        elif options or has_points:
            message = (
                "In {}, a comma is taken for a decimal mark. If it parts a list, name the column in --text."
            )
            column.notes.add("decimal", message, column.name, quiet=False)
        return options and has_points

    def settle(self, column: Column, parsed: Parsed) -> Array:
        earlier, doubtful = self._chosen.get(column.name), len(parsed.readings) > 1
        if None in parsed.readings:
            return parsed.readings[None]
        if earlier is not None and earlier not in parsed.readings:
            flag = "--decimal" if isinstance(earlier, str) else "--day-first or --month-first"
            raise InputError(
                f"The rows of {quote(column.name)} from {column.place(0)} on are not written as those before "
                f"were taken to be. Give {flag}, and correct the cells that do not fit."
            )
        if earlier is not None:
            return parsed.readings[earlier]
        sure = True
        if not doubtful:
            chosen = next(iter(parsed.readings))
        elif "." in parsed.readings:
            chosen, sure = self._choose_decimal(column, parsed.first_doubt)
            if self._separator is not None and chosen not in self._shown:
                self.assumed[column.name] = chosen
        else:
            chosen = self._choose_order(column, parsed.first_doubt)
        given = self._given.decimal if isinstance(chosen, str) else self._given.day_first
        plain_point = chosen == "." and sure
        routine = plain_point and not (doubtful and "," in column.cells[parsed.first_doubt].as_py())
        if given is None and not routine:
            kind = "decimal" if isinstance(chosen, str) else "date_order"
            column.notes.add(kind, _SENTENCES[chosen], column.name, quiet=sure)
        self._chosen[column.name] = chosen
        return parsed.readings[chosen]

    def _choose_decimal(self, column: Column, row: int) -> tuple[str, bool]:
        """The mark, and whether it is beyond reasonable doubt."""
        has_point, separator = "." in column.cells[row].as_py(), self._separator
        if shown := _only(self._shown, (".", ",")):
            return shown, not (shown == "," and has_point and separator == ",")
        if self._habits.decimal and (separator == self._habits.separator or self._width == 1):
            return self._habits.decimal, True
        if separator == "," and self._width > 1:
            return ".", True
        if separator == ";" and not has_point:
            return ",", True
        if has_point and separator != ";" and self._habits.decimal == ".":
            return ".", True
        if has_point and (separator in (" ", None) or self._width == 1):
            return ".", False
        raise InputError(
            f"In column {quote(column.name)}, the mark in {column.cell(row)} may be a decimal mark or may group "
            "thousands. Give the decimal mark with --decimal point or --decimal comma."
        )

    def _choose_order(self, column: Column, row: int) -> bool:
        for order in (_only(self._shown, (True, False)), self._habits.day_first):
            if order is not None:
                return bool(order)
        raise InputError(
            f"In column {quote(column.name)}, no date shows whether the day or the month comes first, as in "
            f"{column.cell(row)}. Give --day-first or --month-first (in Python, day_first=True or False)."
        )


def _only(found: Collection[Convention], options: Sequence[Convention]) -> Convention:
    present = [option for option in options if option in found]
    return present[0] if len(present) == 1 else None
