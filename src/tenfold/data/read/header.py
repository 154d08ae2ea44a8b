"""The top of a table: which rows are titles, names and units, and where the data start."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile, zip_longest

from tenfold.data.names import fold, position_name
from tenfold.data.read.cells import Grid, Row, look_of, tidy
from tenfold.data.read.settings import NO_HEADER, Request
from tenfold.errors import InputError, plural, quote, quote_all
from tenfold.findings import notify

_JUDGED_COLUMNS = 300
_YEAR = re.compile(r"(1[89]|20)\d\d")
_RECENT_YEAR = re.compile(r"19[5-9]\d|20[0-5]\d")
_UNIT = re.compile(r"[\[(].*[\])]|[^\s\d]{1,6}\d?(/\S{1,6})?")


@dataclass(frozen=True)
class Header:
    """`written` are the names as in the file, "" where there is none. The data begin on line `start`."""

    written: list[str]
    start: int
    absent: bool = False


class _Head:
    """The rows that are not empty among a file's first, and what its columns mostly hold."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = [row for row in map(Row.trimmed, rows) if any(row.cells)]
        if not self.rows:
            raise InputError("It is empty. A table needs a header and rows.")
        lengths = Counter(len(row.cells) for row in self.rows)
        self.width = max(lengths, key=lambda length: (lengths[length] * min(length, 3), length))
        regular = [row for row in self.rows if len(row.cells) == self.width]
        self.used = max(map(self.filled, regular))
        self.looks: dict[int, str] = {}
        body = regular[1:] if regular[0] is self.rows[0] else regular
        for column in range(min(self.width, _JUDGED_COLUMNS)):
            counts = Counter(look_of(row.cells[column]) for row in (body or regular)[-100:])
            look = max(("number", "date"), key=counts.__getitem__)
            if counts[look] and 2 * counts[look] >= counts["word"]:
                self.looks[column] = look

    @staticmethod
    def filled(row: Row) -> int:
        return sum(map(bool, row.cells))

    def above_values(self, row: Row) -> tuple[list[str], list[str]]:
        """A row's cells in the columns of numbers and dates: those that are out of place, and the others."""
        words: list[str] = []
        values: list[str] = []
        for column, look in self.looks.items():
            cell = row.cells[column] if column < len(row.cells) else ""
            if (own := look_of(cell)) != "gap":
                (values if own == look else words).append(cell)
        return words, values

    def is_full(self, row: Row) -> bool:
        comment = row.cells[0].startswith("#") and len(row.cells) != self.width
        return 2 * self.filled(row) > self.used and not comment

    def is_names(self, row: Row) -> bool:
        words, values = self.above_values(row)
        if words or self.is_series(row, values):
            return True
        return (not self.looks or self.is_lone_year(row, values)) and not self.recurs(row)

    def is_lone_year(self, row: Row, values: list[str]) -> bool:
        """Whether a row's one number is a year above numbers that are not, as in "country,2019"."""
        if len(values) != 1 or not _RECENT_YEAR.fullmatch(values[0]):
            return False
        below = [cell for other in self.rows if other.line > row.line for cell in self.above_values(other)[1]]
        return 10 * sum(bool(_YEAR.fullmatch(cell)) for cell in below) < len(below)

    def is_series(self, row: Row, values: list[str]) -> bool:
        """Whether numbers are names, as years and wavelengths are: in step, as the rows below are not."""
        below = [self.above_values(other)[1] for other in self.rows if other.line > row.line][:5]
        if below and self.are_positions(row, values):
            return True
        return bool(below) and _in_step(values) and not any(map(_in_step, below))

    def are_positions(self, row: Row, values: list[str]) -> bool:
        """Whether a row is the 0, 1 of pandas's unnamed columns: too short to be in step, so it needs another sign."""
        if row is not self.rows[0] or not values or values != [str(at) for at in range(len(values))]:
            return False
        if not row.cells[0]:
            return row.cells[1:2] == ["0"] and all(other.cells[0] for other in self.rows[1:])
        below = [cell for other in self.rows[1:] for cell in self.above_values(other)[1]]
        return len(values) > 1 and row.cells[0] == "0" and all("." in cell for cell in below)

    def recurs(self, row: Row) -> bool:
        """Whether each of a row's words occurs again in its column, as data do and names do not."""
        others = [other.cells for other in self.rows if other.line > row.line and other.cells != row.cells]
        return all(
            any(cells[column : column + 1] == [cell] for cells in others)
            for column, cell in enumerate(row.cells[:_JUDGED_COLUMNS])
            if column not in self.looks and look_of(cell) == "word"
        )

    def follows_gap(self, index: int) -> bool:
        return index > 0 and self.rows[index].line > _end(self.rows[index - 1])


def find_header(grid: Grid, request: Request) -> Header:
    given = request.overrides.header
    comments = 0 if given else _count_comments(grid)
    _report_titles(grid.head[:comments], grid)
    head = _Head(grid.head[comments:])
    if given:
        if head.rows[0].line > given + 1:
            raise InputError(f"--header {given} names an empty {grid.unit}. The first is {grid.unit} 1.")
        return _names_at(head, 0, grid, request, sure=True)
    index = None if given == NO_HEADER else _known_names(head, request.names)
    if index is not None:
        return _names_at(head, index, grid, request, sure=True)
    index = _first_table_row(head)
    if given != NO_HEADER and not request.habits.headerless:
        if head.is_names(head.rows[index]):
            return _names_at(head, index, grid, request)
        if index and _is_sparse_header(head, index - 1):
            return _names_at(head, index - 1, grid, request)
    while index and len(head.rows[index - 1].cells) == head.width and _is_sparse_data(head, index - 1):
        index -= 1
    _report_titles(head.rows[:index], grid)
    if given is None and request.schema is None:
        first = head.rows[index]
        notify(
            "no_header",
            f"The first {grid.unit} looks like data, so the columns are named {position_name(0)} to "
            f"{position_name(head.width - 1)}. If it holds names, give --header {first.line}.",
            quiet=head.recurs(first),
        )
    return Header([""] * head.width, head.rows[index].line, absent=True)


def unique_names(written: Sequence[str]) -> list[str]:
    """A name for each column: an empty one is named for its position, and a repeat gets a number."""
    reserved, names, repeats = set(written), dict[str, None](), Counter[str]()
    for position, own in enumerate(written):
        name = stem = own or position_name(position)
        while name in names or (name != own and name in reserved):
            repeats[stem] += 1
            name = f"{stem}_{repeats[stem] + 1}"
        names[name] = None
    return list(names)


def _count_comments(grid: Grid) -> int:
    """How many rows at the top start with # and are no part of the table. The last may hold the names."""
    marked = len(list(takewhile(lambda row: row.cells[0].lstrip().startswith("#"), grid.head)))
    widths = Counter(len(row.cells) for row in grid.head[marked:] if any(row.cells))
    if not marked or not widths or max(widths) == 1 or grid.sheet is not None:
        return 0
    width, last = widths.most_common(1)[0][0], grid.head[marked - 1].cells
    if grid.separator == " ":  # where the # is a field of its own
        may_be_names = len(last) - (last[0] == "#") == width or (marked == 1 and len(last) == width)
        return marked - may_be_names
    return max((index + 1 for index in range(marked) if len(grid.head[index].cells) == 1), default=0)


def _end(row: Row) -> int:
    """The line after a row. A workbook's row is one line whatever it holds, so this is an upper bound."""
    return row.line + 1 + sum(cell.count("\n") for cell in row.cells)


def _in_step(cells: Sequence[str]) -> bool:
    try:
        steps = {round(float(b) - float(a), 6) for a, b in pairwise(cells)}
    except ValueError:
        return False
    if len(cells) > 1 and all(map(_YEAR.fullmatch, cells)):
        return min(steps) > 0 or max(steps) < 0 or len(cells) > 3
    return len(steps) == 1 and min(steps) > 0 and (len(cells) > 3 or list(cells) == ["0", "1", "2"])


def _known_names(head: _Head, names: Collection[str]) -> int | None:
    """The row that has the most of a model's names, if it has half of them."""
    wanted = set(map(fold, names))
    counts = [len(wanted.intersection(map(fold, row.cells))) for row in head.rows[:50]] if wanted else [0]
    return counts.index(max(counts)) if 2 * max(counts) >= max(len(wanted), 1) else None


def _first_table_row(head: _Head) -> int:
    """The row after the titles. They are short, or are pairs such as "Exported,today" above the real names."""
    first = next((index for index, row in enumerate(head.rows) if head.is_full(row)), 0)
    for index, row in enumerate(head.rows[first:50], first):
        regular = len(row.cells) == head.width and head.is_full(row)
        words, values = head.above_values(row)
        named = len(words) > len(values) or head.is_series(row, values) or not head.looks
        if index > first and regular and named:
            top = head.rows[first]
            narrower = head.filled(top) < head.filled(row) or len(top.cells) > head.width
            if head.looks and (head.follows_gap(index) or narrower):
                return index
            if not head.looks and head.follows_gap(index) and narrower:
                return index
        if regular and head.filled(row) > 2:
            break
    return first


def _is_sparse_header(head: _Head, index: int) -> bool:
    """Names for only some columns, or for too few. One cell on the left is a title."""
    row = head.rows[index]
    words, values = head.above_values(row)
    named = len(words) > len(values) or head.are_positions(row, values)
    return named and (head.filled(row) > 1 or not row.cells[0])


def _is_sparse_data(head: _Head, index: int) -> bool:
    row = head.rows[index]
    words, values = head.above_values(row)
    return not words and (bool(values) or head.filled(row) > 1 or head.recurs(row))


def _names_at(head: _Head, index: int, grid: Grid, request: Request, *, sure: bool = False) -> Header:
    rows = head.rows
    names, titles, last = rows[index].cells, rows[:index], index
    if index and not head.follows_gap(index) and _is_group_row(rows[index - 1], head):
        names, titles = _merge(rows[index - 1], rows[index], grid), titles[:-1]
    elif index + 1 < len(rows) and request.overrides.header is None and _is_lower_header(head, index):
        names, last = _merge(rows[index], rows[index + 1], grid), index + 1
    _report_titles(titles, grid)
    words, values = head.above_values(rows[last])
    if not sure and len(values) > len(words) and not (_in_step(values) or head.is_series(rows[last], values)):
        notify(
            "header",
            f"Took {grid.unit} {rows[last].line} for the names, though it has numbers such as {quote(values[0])}. "
            "If it is data, give --header none.",
        )
    while last + 2 < len(rows) and last < index + 3 and _is_units(head, rows[last + 1], rows[index]):
        last += 1
        units = quote_all(filter(None, rows[last].cells), most=3)
        message = f"Left out {grid.unit} {rows[last].line}, which holds units or labels: {units}."
        notify("rows_skipped", message)
    names = [" ".join(tidy(name).split()) for name in _to_width(names, rows[last + 1 :], head.width, grid)]
    after = [row.line for row in grid.head if row.line > rows[last].line]
    return Header(names, after[0] if after else _end(rows[last]))


def _is_group_row(row: Row, head: _Head) -> bool:
    pair = head.filled(row) == 2 and all(row.cells[:2])  # such as "Exported,today"
    return len(row.cells) == head.width and any(row.cells[1:]) and not pair


def _is_lower_header(head: _Head, index: int) -> bool:
    """Whether a second row of names completes a first that has gaps or repeats."""
    upper, lower = head.rows[index].cells, head.rows[index + 1]
    words, values = head.above_values(lower)
    named = (len(words) > 1 and not values) or head.is_series(lower, values)
    groups = [name for name, below in zip(upper[1:], lower.cells[1:], strict=False) if below]
    incomplete = "" in groups or len({upper[0], *groups}) <= len(groups)
    return named and incomplete and lower.cells != upper


def _is_units(head: _Head, row: Row, names: Row) -> bool:
    words, values = head.above_values(row)
    if values or not words or row.cells == names.cells:
        return False
    # One word among numbers may be a faulty cell. It is a unit only in a row that holds no data.
    others = [cell for cell in row.cells if cell not in words and look_of(cell) != "gap"]
    if len(words) == 1:
        return bool(_UNIT.fullmatch(words[0])) and head.width > 1 and all(cell[0] in "[(" for cell in others)
    return not any(re.search(r"^[<>≤≥](?!.*>$)|(^|[\s<>~=])\d+([.,]\d+)?$", word) for word in words)


def _merge(upper: Row, lower: Row, grid: Grid) -> list[str]:
    """The lower names, with the group's name above where they are empty or repeated."""
    counts, pairs = Counter(lower.cells), list(zip_longest(upper.cells, lower.cells, fillvalue=""))
    # A merged cell has its text on the left, and is empty further on.
    groups: Iterable[str] = accumulate((above for above, _ in pairs), lambda left, own: own or left)
    notify(
        "header",
        f"The names are on {grid.unit} {lower.line}. Those on {grid.unit} {upper.line} complete any that are "
        "empty or repeated.",
        quiet=True,
    )
    return [
        above if not name else f"{group} {name}" if counts[name] > 1 else name
        for (above, name), group in zip(pairs, groups, strict=True)
    ]


def _to_width(names: list[str], rows: Sequence[Row], width: int, grid: Grid) -> list[str]:
    """R leaves out the name above its row names. Any other difference from the rows' width is for them to answer."""
    if len(names) == width + 1 and names[0] == "#" and grid.separator == " ":  # as numpy.savetxt has them
        return names[1:]
    if len(names) == width - 1 and len(rows) > 1 and all(len(row.cells) == width for row in rows):
        labels = [row.cells[0] for row in rows]
        counted = labels == [str(number + 1) for number in range(len(rows))]
        worded = all(look_of(label) == "word" for label in labels)
        # A subset keeps its rows' numbers. Between commas, they may be the whole parts of decimals.
        numbered = grid.separator in (" ", "\t") and all(map(str.isdecimal, labels))
        distinct = len(set(labels)) == len(labels)
        if any(row.cells[-1] for row in rows) and distinct and (counted or worded or numbered):
            message = (
                "The header is one name short, so the first column is taken for row names, as R writes them."
            )
            notify("header", message, quiet=counted)
            return ["", *names]
    if len(names) < width and not any(any(row.cells[len(names) :]) for row in rows):
        return names + [""] * (width - len(names))
    return names


def _report_titles(rows: Sequence[Row], grid: Grid) -> None:
    if rows:
        first = quote(" ".join(filter(None, rows[0].cells)))
        notify(
            "rows_skipped",
            f"Left out {plural(len(rows), grid.unit)} above the table, from {first}. If the names are there, "
            f"give their {grid.unit} with --header.",
        )
