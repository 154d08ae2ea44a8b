"""The formulas of an .xlsx sheet that were never calculated. calamine gives them as empty cells, or as zeros."""

import re
import zipfile
from xml.etree import ElementTree

# A cell with a formula: its attributes, and then its value if it has one.
_FORMULA = re.compile(
    rb"<(?:\w+:)?c ([^<>]*)>\s*<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</(?:\w+:)?f>)\s*(?:<(?:\w+:)?(v|is)\b[^<>]*>([^<]*))?"
)
_PLACE = re.compile(rb'\br="([A-Z]{1,3})(\d{1,9})"')


def unsaved_formulas(archive: zipfile.ZipFile, sheet: str) -> list[tuple[str, int]]:
    """The column's letters and the row's number of each."""
    if "xl/workbook.xml" not in archive.namelist():  # another format that calamine reads, such as .ods
        return []
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    formulas = _FORMULA.findall(_sheet_xml(archive, book, sheet))
    # XlsxWriter saves 0 for every formula, and asks the spreadsheet to calculate them on opening.
    recalculates = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    placeholders = recalculates and all(value == b"0" for _, _, value in formulas)
    places = (
        _PLACE.search(attributes)
        for attributes, tag, value in formulas
        if placeholders or not (value.strip() or _is_empty_text(attributes, tag))
    )
    return [(place[1].decode(), int(place[2])) for place in places if place]


def _is_empty_text(attributes: bytes, tag: bytes) -> bool:
    """A formula such as =IF(A2>0, A2, "") may well have given nothing."""
    return tag == b"is" or (tag == b"v" and b't="str"' in attributes)


def _sheet_xml(archive: zipfile.ZipFile, book: ElementTree.Element, sheet: str) -> bytes:
    """The workbook gives each sheet an id, and its list of relations gives each id a file."""
    entries = (entry for entry in book.iterfind("{*}sheets/{*}sheet") if entry.get("name") == sheet)
    ids = {value for entry in entries for key, value in entry.items() if key.endswith("}id")}
    for relation in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels")):
        path = "xl/" + relation.get("Target", "").removeprefix("/").removeprefix("xl/")
        if relation.get("Id") in ids and path in archive.namelist():
            return archive.read(path)
    return b""
