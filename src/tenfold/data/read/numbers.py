"""Text as numbers, in the ways that people write them."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tenfold.arrays import Array, Mask
from tenfold.data.read.cells import Strings, extract, flags, map_foreign, matches, to_numpy
from tenfold.data.read.parsed import Parsed, best_readings, whole_if_exact
from tenfold.data.read.settings import DECIMALS

_PLAIN_SIGNS = str.maketrans(
    {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width forms
    | dict.fromkeys("−–‒‐‑", "-")
    | dict.fromkeys("\xa0\u2007\u2009\u202f\u3000", " ")
    | {"’": "'", "￥": "¥"}
)
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?|kr\.?) "
# Letters that touch a number are a unit only if they are a well-known one: 12B is a seat, and 1st a rank.
_TOUCHING = (
    r"(?:[kmµμ]?g|[kcmµμn]?m|m?[lL]|lbs?|oz|ft|in|mi|m?s|min|h|hrs?|yrs?|[kM]?Wh?|[kMG]?Hz|[KMGT]B|mph|cc|hp)"
)
_UNIT = rf" ?(?:[%‰℃℉㎡\p{{Sc}}]|°[CF]?|\p{{Han}}{{1,2}}|{_TOUCHING}[²³23]?(?:/\pL+)?)| \pL(?:\pL|[/²³.]){{0,11}}[23]?"
_NUMBER = (
    rf"^(?P<lead>[-+(]?)(?P<currency>{_CURRENCY}|) ?(?P<sign>[-(]?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)"
    rf"(?:[eE](?P<exponent>[-+]?\d{{1,3}}))?(?P<trail>[-)]?)(?P<unit>{_UNIT}|)(?P<close>\)?)$"
)
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
_DIGITS = {
    ".": r"^(\d*|[1-9]\d{0,2}((,\d{3})+|( \d{3})+|('\d{3})+)|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?$",
    ",": r"^(\d*|[1-9]\d{0,2}((\.\d{3})+|( \d{3})+|('\d{3})+))(,\d+)?$",
}
_COULD_BE_THOUSANDS = r"^[-+]?([1-9]\d{0,2}\.\d{3}|\d+)$"
_PROVES_COMMA = re.compile(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))")
_TRIAL = 50  # cells that are tried before a whole column is


def plain_numbers(cells: Strings, decimal: str | None = None) -> Parsed | None:
    """The quick route, for a column in which each cell is null or a number as programs write it."""
    no_strays = np.zeros(len(cells), dtype=bool)
    trial = [cell for cell in cells.slice(0, _TRIAL).to_pylist() if cell]
    no_points = not any("." in cell for cell in trial)
    integers = _cast(cells, pa.int64()) if no_points and not cells.null_count else None
    # Arrow's integers may be hexadecimal, and its floats may not.
    if integers is not None and pc.all(pc.ascii_is_decimal(cells)).as_py():
        return Parsed({None: integers}, no_strays)
    values = _cast(cells, pa.float64())
    if values is None:
        return None
    if integers is not None:
        return Parsed({None: integers}, no_strays)
    if no_points and not pc.any(pc.match_substring(cells, ".")).as_py():
        # Arrow's integers take no +.
        signed = pc.all(pc.match_substring_regex(cells, r"^[-+]?\d+$")).as_py()
        return Parsed({None: whole_if_exact(values) if signed else values}, no_strays)
    if decimal == ",":
        return None
    doubtful = decimal is None and all(re.match(_COULD_BE_THOUSANDS, cell) for cell in trial)
    if doubtful and pc.all(pc.match_substring_regex(cells, _COULD_BE_THOUSANDS)).as_py():
        grouped = np.where(flags(pc.match_substring(cells, ".")), np.round(values * 1000), values)
        return Parsed({".": values, ",": whole_if_exact(grouped)}, no_strays)
    return Parsed({".": values}, no_strays)


def comma_numbers(cells: Strings) -> Parsed | None:
    """The quick route for cells like -1,5, if the first of them prove that the comma is a decimal mark."""
    trial = filter(None, cells.slice(0, _TRIAL).to_pylist())
    if not any(map(_PROVES_COMMA.fullmatch, trial)):
        return None
    if not pc.all(pc.match_substring_regex(cells, r"^-?\d+(,\d+)?([eE][-+]?\d{1,3})?$")).as_py():
        return None
    values = _cast(pc.replace_substring(cells, ",", "."), pa.float64())
    return None if values is None else Parsed({",": values}, np.zeros(len(cells), dtype=bool))


def written_numbers(cells: Strings, counts: Array, decimal: str | None = None) -> Parsed:
    """Any spelling. `cells` are distinct and trimmed, and `counts` is how often each occurs, or 0 for a gap."""
    cells = map_foreign(cells, lambda cell: cell.translate(_PLAIN_SIGNS))
    # A spreadsheet's accounting format writes zero as a dash beside the currency sign.
    cells = pc.replace_substring_regex(cells, r"^(\p{Sc}) *-$|^- *(\p{Sc})$", r"\1\20")
    found = extract(cells, _NUMBER)
    part = {each.name: pc.struct_field(found, each.name).fill_null("") for each in found.type}
    marks = pc.binary_join_element_wise(part["lead"], part["sign"], part["trail"], part["close"], "")
    known = pc.index_in(marks, pa.array(list(_SIGNS))).fill_null(len(_SIGNS))
    signs = np.array([*_SIGNS.values(), np.nan])[to_numpy(known)]
    units = pc.utf8_trim(pc.binary_join_element_wise(part["currency"], part["unit"], ""), " ")
    labels = matches(cells, r"^\d+\. \pL") & ~matches(cells, rf" {_TOUCHING}$")  # 1. White, but not 5. kg
    usable = flags(found.is_valid()) & (counts > 0) & ~labels
    unit, fits = _common_unit(units, counts * usable, matches(part["digits"], r"^[0.,]+$"))
    exponents = to_numpy(pc.cast(pc.utf8_lpad(pc.utf8_ltrim(part["exponent"], "+"), 1, "0"), pa.int64()))
    # Moving the exponent rounds once, where dividing by 100 would round twice.
    powers = pc.cast(pa.array(exponents - 2 * (unit == "%")), pa.string())
    infinite = matches(cells, r"(?i)^[-+]?(inf|infinity|∞)$") & (counts > 0)
    readings = {}
    for mark in [decimal] if decimal else DECIMALS:
        valid = usable & fits & matches(part["digits"], _DIGITS[mark])
        ungrouped = pc.replace_substring_regex(part["digits"], rf"[^\d{mark}]", "")
        digits = pc.replace_substring(ungrouped, mark, ".")
        text = pc.if_else(valid, pc.binary_join_element_wise(digits, powers, "e"), None)
        readings[mark] = signs * to_numpy(pc.cast(text, pa.float64()))
        readings[mark][infinite] = np.where(matches(cells, "^-")[infinite], -np.inf, np.inf)
    parsed = best_readings(readings, counts)
    whole = {
        mark: values
        if (matches(cells, rf"[{mark or ''}eE%][-+\d]") & usable).any()
        else whole_if_exact(values)
        for mark, values in parsed.readings.items()
    }
    respelled = (usable & matches(marks, r"\(")).any() or (usable & matches(part["trail"], "-")).any()
    remark = "In {}, brackets or a trailing minus mark negative numbers." if respelled else ""
    return replace(parsed, readings=whole, unit=unit, remark=remark)


def _cast(cells: Strings, to: pa.DataType) -> Array | None:
    try:
        if len(cells) > 20 * _TRIAL:  # a cast that fails still visits every cell, and slowly
            cells.slice(0, _TRIAL).cast(to)
        chunks = [to_numpy(chunk) for chunk in cells.cast(to).chunks]
    except pa.ArrowInvalid:
        return None
    return np.concatenate(chunks)


def _common_unit(units: Strings, counts: Array, zero: Mask) -> tuple[str, Mask]:
    """The column's one unit, and the cells that agree with it. Zero needs none, and nor does every sum of money."""
    coded = units.dictionary_encode()
    names, codes = coded.dictionary.to_pylist(), to_numpy(coded.indices)
    if not counts.any():
        return "", zero
    totals = np.bincount(codes, counts * ~zero + counts * 1e-9, len(names))
    money = matches(coded.dictionary, r"\p{Sc}") & (totals > 0)
    best = int(np.argmax(totals * money if money.any() else totals))
    bare = flags(pc.equal(units, ""))
    return names[best], (codes == best) | (bare & (zero | money.any()))
