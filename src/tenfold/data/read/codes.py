"""Signs that cells which parse as numbers or dates are really codes. The cells are trimmed, and null for a gap."""

import numpy as np
import pyarrow.compute as pc

from tenfold.arrays import Array
from tenfold.data.read.cells import Strings, matches

_TRIAL = 50  # values that are looked at before a whole column is
_MOST_VERSIONS = 20  # major versions. A column of dates soon has more days of the month than this
_OPTION = r"([1-9]|1[0-2])"


def would_lose_digits(cells: Strings, values: Array) -> bool:
    """Whether whole numbers would lose something as numbers: a postcode its zero, or a long key its last digits."""
    if _start_with_fractions(values):
        return False
    if values.dtype.kind == "f" and (values >= 2**53).any() and pc.all(pc.ascii_is_decimal(cells)).as_py():
        return True
    padded = cells.filter(pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1)))
    return len(padded) > 0 and bool(pc.all(pc.ascii_is_decimal(padded)).as_py())


def are_lots(cells: Strings, values: Array) -> bool:
    """Whether the E in cells such as 12E10 is a letter. Programs write that number as 1.2E+11 or 1.2e11."""
    if values.dtype.kind != "f" or _start_with_fractions(values) or not (values >= 100).any():
        return False
    return bool(
        matches(cells, r"^\d{2,}(E\d|e\d\d)\d*$").any() and not matches(cells, r"\d[.,]\d|[eE][-+]").any()
    )


def are_versions(cells: Strings) -> bool:
    """Whether cells are like 2.1.10, and none has the leading zero or the long year that would show a date."""
    if not matches(cells.slice(0, _TRIAL), r"^\d\d?\.\d\d?\.\d\d$").any():
        return False
    cells = pc.unique(cells)
    if matches(cells, r"^0\d|^\d+\.0\d|\d{4}|:").any() or not matches(cells, r"^(\d+\.)?\d\.").any():
        return False
    return len(pc.unique(pc.replace_substring_regex(cells, r"\..*", ""))) <= _MOST_VERSIONS


def are_options(cells: Strings) -> bool:
    """Whether cells such as 1,3 and 2 could list the ticked options of a question. None is ticked twice."""
    cells = pc.unique(cells).drop_null()
    if not matches(cells, rf"^(0|{_OPTION}(,{_OPTION})*|\D*)$").all():
        return False
    return all(len(set(cell.split(","))) > cell.count(",") for cell in cells.to_pylist())


def spellings_differ(cells: Strings, values: Array) -> bool:
    """Whether two spellings have one value, as 345.1 and 345.10 do.

    Among whole numbers, 1 and 1.0 are one spelling: pandas adds the .0 to any column that has a gap.
    """
    known = ~np.isnan(values)
    spellings, distinct = pc.unique(cells.filter(known)), np.unique(values[known])
    if (distinct == np.floor(distinct)).all():
        spellings = pc.unique(pc.replace_substring_regex(spellings, r"[.,]0$", ""))
    return len(spellings) > len(distinct)


def end_in_zeros(cells: Strings) -> bool:
    """Whether a cell is like 345.10, which as a number would be named 345.1."""
    return bool(matches(cells, r"^\d+\.\d*[1-9]0+$").any())


def _start_with_fractions(values: Array) -> bool:
    return values.dtype.kind == "f" and bool((values[:_TRIAL] > np.floor(values[:_TRIAL])).any())
