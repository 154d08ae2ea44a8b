"""The rows below the header, without those that are not data: empty ones, notes and totals."""

import re
from collections.abc import Iterator

import numpy as np

from tenfold.arrays import Indices
from tenfold.data.read.cells import Cells, Grid, Row, look_of, trim
from tenfold.data.read.header import Header
from tenfold.data.read.subtotals import subtotal_rows
from tenfold.errors import InputError, plural, quote
from tenfold.findings import notify

_TAIL = 100  # rows held back until the end shows whether they are notes
_JUDGED_COLUMNS = 100
_NOTE = re.compile(
    r"[#*†©]\W|[#*†©]$|```|~~~|-{3}|\(\d+ rows?|\d\) \w|(notes?|sources?|quelle|注|来源|出典|источник)\b",
    re.IGNORECASE,
)
_TOTAL = re.compile(
    r"((grand |sub)?totals?|totale|totaal|sum|summe|gesamt(summe|ergebnis)?|insgesamt|[合总總][计計]|итого|всего"
    r"|(?P<mean>mean|average|mittelwert))( ?\(.*\))?:?",
    re.IGNORECASE,
)


def data_rows(grid: Grid, header: Header, *, row_for_row: bool = False) -> Iterator[Cells]:
    """The rows, in blocks. With `row_for_row`, one of gaps alone stays if data follow, to get its prediction."""
    width = len(header.written)
    keep_empty = width == 1 or (row_for_row and grid.sheet is None)
    held, empty, repeats = Cells.of([], width), 0, 0
    subtotals: dict[int, str] = {}
    for block in grid.blocks(header.start, width):
        subtotals |= dict(sorted(subtotal_rows(block).items())[: _TAIL - len(subtotals)])
        filled = np.delete(np.arange(len(held)), _empty_rows(held) if keep_empty else [])
        if len(filled) > _TAIL:
            yield _regular(held.between(0, filled[-_TAIL]), header, grid)
            held = held.between(filled[-_TAIL], len(held))
        blank = np.arange(0) if keep_empty else _empty_rows(block)
        repeated = np.arange(0) if header.absent or width == 1 else block.rows_equal_to(header.written)
        empty, repeats = empty + len(blank), repeats + len(repeated)
        held = Cells.join([held, block.without(np.union1d(blank, repeated))])
    last_line = _last_line_of_data(held.without(_empty_rows(held)) if keep_empty else held, header, grid)
    yield _regular(held.between(0, int(np.searchsorted(held.lines, last_line, "right"))), header, grid)
    if keep_empty and width > 1:
        empty += int((held.lines[_empty_rows(held)] > last_line).sum())
    if among := [line for line in subtotals if line < last_line]:
        others = ", and others like it" if among[1:] else ""
        notify(
            "totals_kept",
            f"Kept {grid.unit} {among[0]}, labelled {quote(subtotals[among[0]])}{others}. "
            "A row that adds up other rows misleads a model, so remove any such.",
        )
    if empty:
        notify("empty_rows", f"Left out {plural(empty, f'empty {grid.unit}')}.", quiet=True)
    if repeats:
        notify("rows_skipped", f"Left out {plural(repeats, 'repeat')} of the header among the rows.")


def _empty_rows(block: Cells) -> Indices:
    rows = block.rows_equal_to([""] * block.table.num_columns)
    return rows[~np.isin(block.lines[rows], list(block.ragged))]


def _regular(block: Cells, header: Header, grid: Grid) -> Cells:
    """Refuse a row with too many or too few fields, since its cells may be under the wrong names."""
    width = len(header.written)
    needed = max((position + 1 for position, name in enumerate(header.written) if name), default=width)
    comments = []
    for line, cells in block.ragged.items():
        if len(cells) >= needed and not any(map(trim, cells[width:])):
            continue
        if cells[0].startswith("# "):
            comments.append(line)
            continue
        remedy = (
            "Put quotes around a cell that holds the separator"
            if len(cells) > width
            else "Complete or remove it, and check that the file is not cut short"
        )
        raise InputError(
            f"There {'is' if len(cells) == 1 else 'are'} {plural(len(cells), 'field')} on {grid.unit} {line}, but "
            f"the table has {plural(width, 'column')}. {remedy}; or give --separator or --header."
        )
    if comments:
        notify("rows_skipped", f"Left out {plural(len(comments), 'comment')}, from line {comments[0]}.")
    return block.without(np.searchsorted(block.lines, comments))


def _last_line_of_data(block: Cells, header: Header, grid: Grid) -> int:
    tail = block.between(max(len(block) - _TAIL, 0), len(block))
    judged = Cells(tail.table.select(range(min(tail.table.num_columns, _JUDGED_COLUMNS))), tail.lines)
    rows = [row.trimmed() for row in judged.rows()]
    stop = _start_of_notes(rows[: _start_of_scattered(rows, header.written)], block.ragged)
    if stop < len(rows):
        first = quote(" ".join(filter(None, rows[stop].cells)))
        message = f"Left out {plural(len(rows) - stop, grid.unit)} of notes below the table, from {first}"
        notify("rows_skipped", f"{message} on {grid.unit} {rows[stop].line}.")
    while stop > 2 and _is_total(rows[stop - 1], rows[: stop - 1]):
        stop -= 1
        label = quote(next(filter(None, rows[stop].cells)))
        notify("rows_skipped", f"Left out {grid.unit} {rows[stop].line}, which holds totals: {label}.")
    if stop > 2 and (match := _new_label(rows[stop - 1], rows[: stop - 1])) and not match["mean"]:
        line = rows[stop - 1].line
        message = f"Kept {grid.unit} {line}, labelled {quote(match[0])}, since it does not add up"
        notify("totals_kept", f"{message} the rows above. If it is not data, remove it.")
    return rows[stop - 1].line if stop else 0


def _start_of_notes(rows: list[Row], ragged: dict[int, list[str]]) -> int:
    """Notes are a run of short rows at the end, led by one that cannot be a row of data with gaps."""
    start = len(rows)
    while start > 1 and _is_short(rows[start - 1], ragged):
        start -= 1
    for index in range(start, len(rows)):
        row = rows[index]
        column, text = next((column, cell) for column, cell in enumerate(row.cells) if cell)
        above = [other.cells[column] for other in rows[:start]]
        prose = _is_prose(text) and not any(map(_is_prose, above))
        apart = row.line > rows[index - 1].line + 1 and text not in above
        alone = row.line in ragged or sum(map(bool, row.cells)) == 1
        marked = _NOTE.match(text) and not any(map(_NOTE.match, above))
        if marked or (prose and apart) or (alone and (prose or apart) and len(row.cells) > 1):
            return index
    return len(rows)


def _start_of_scattered(rows: list[Row], names: list[str]) -> int:
    """Where a note begins whose words are spread over the sheet, such as "Prepared by", a gap, and a name.

    It has no number under the table's numbers. It also reaches beside the table, or follows an empty
    row and has a word under the numbers.
    """
    body = [row.cells for row in rows[: max(len(rows) // 2, 2)]]
    looks = [set(map(look_of, cells)) - {"gap"} for cells in zip(*body, strict=True)]
    numeric = [column for column, found in enumerate(looks) if found == {"number"}]
    beside = [column for column, found in enumerate(looks) if not found and not names[column]]
    start = len(rows)
    for index in range(len(rows) - 1, len(body) - 1, -1):
        cells = rows[index].cells
        under = {look_of(cells[column]) for column in numeric}
        if not numeric or "number" in under or all(cells):
            break
        apart = rows[index].line > rows[index - 1].line + 1
        if (apart and "word" in under) or any(cells[column] for column in beside):
            start = index
    return start


def _is_short(row: Row, ragged: dict[int, list[str]]) -> bool:
    filled = [cell for cell in row.cells if cell]
    if not filled or (look_of(filled[0]) != "word" and filled[0] != "---") or _TOTAL.fullmatch(filled[0]):
        return False
    labelled = len(filled) == 2 and (filled[0].endswith(":") or bool(_NOTE.match(filled[0])))
    return row.line in ragged or labelled or len(filled) <= (2 if len(row.cells) > 4 else 1)


def _is_prose(text: str) -> bool:
    return len(text.split()) > 3 or bool(re.search(r"[:：](\s|$)", text))


def _new_label(row: Row, above: list[Row]) -> re.Match[str] | None:
    """A row's first cell, if it is a label such as "Total" that no row above has."""
    column, label = next(((column, cell) for column, cell in enumerate(row.cells) if cell), (0, ""))
    known = len(row.cells) == 1 or any(other.cells[column] == label for other in above)
    return None if known else _TOTAL.fullmatch(label)


def _is_total(row: Row, above: list[Row]) -> bool:
    """A label such as "Total" may also be a level, so the row must differ from the others in some further way."""
    if (match := _new_label(row, above)) is None:
        return False
    labels = [other.cells[row.cells.index(match[0])] for other in above]
    if all(look_of(cell) != "word" or _TOTAL.fullmatch(cell) for cell in labels):
        return True
    for cell, *others in zip(row.cells, *(other.cells for other in above), strict=True):
        if not cell and all(others):
            return True
        sizes = [size for size in map(_size, others) if size]
        if len(sizes) > 1 and (_is_sum(cell, sizes) or (match["mean"] and _is_mean(cell, sizes))):
            return True
    return False


def _is_sum(cell: str, sizes: list[float]) -> bool:
    """`sizes` may be only the last rows'. Their sum bounds the total only if none is negative."""
    share = _size(cell) / sum(sizes) if sum(sizes) else 0.0
    return share >= 0.99 and (share <= 1.01 or min(sizes) > 0)


def _is_mean(cell: str, sizes: list[float]) -> bool:
    return abs(_size(cell) / float(np.mean(sizes)) - 1) < 0.005


def _size(cell: str) -> float:
    """Roughly the number in a cell, or 0. A mark before three digits is taken to group them, unless it is alone."""
    if look_of(cell) != "number":
        return 0.0
    digits = re.sub(r"[^\d.,-]", "", cell)
    digits = re.sub(r",(?=\d{3}\b)|\.(?=\d{3}[.,])", "", digits).replace(",", ".")
    try:
        return float(digits)
    except ValueError:
        return 0.0
