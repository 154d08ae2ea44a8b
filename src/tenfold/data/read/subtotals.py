"""Rows among the data that are labelled as sums of other rows."""

import re

import numpy as np

from tenfold.data.read.cells import Cells, matches, trim

_LABEL_COLUMNS = 3  # a label stands on the left
_WORD = (
    r"sub[- ]?total|sous-total|zwischensumme|teilergebnis|[小合][计計]|totals?|summe|gesamt|ergebnis|итого?"
)
_LABEL = re.compile(rf"(?i)(?:{_WORD})(?: for)?[:\s]*(?P<after>.*)|(?P<before>.*?)\s(?:{_WORD}):?")


def subtotal_rows(block: Cells) -> dict[int, str]:
    """The labels, by line. "North Total" counts only in a column that has "North": "Total Recall" is a film."""
    found = {}
    for column in block.table.columns[:_LABEL_COLUMNS]:
        rows = np.flatnonzero(matches(column, rf"(?i)^ *({_WORD})| ({_WORD}):? *$"))
        if not 0 < 2 * len(rows) <= len(block):
            continue
        groups = {"", *(trim(cell) for cell in column.unique().to_pylist())}
        for line, cell in zip(block.lines[rows].tolist(), column.take(rows).to_pylist(), strict=True):
            label = _LABEL.fullmatch(trim(cell))
            if label and (label["after"] or label["before"] or "") in groups:
                found[line] = label[0]
    return found
