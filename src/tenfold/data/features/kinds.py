"""Telling prose, times of day, many levels and identifiers apart, by their cells and never by a column's name."""

from typing import Literal

import numpy as np
import pyarrow.compute as pc

from tenfold.arrays import spread_rows
from tenfold.data.blueprint import MAX_LEVELS
from tenfold.data.features.calendar import hours_of
from tenfold.data.features.part import FEWEST_ROWS
from tenfold.data.features.text import distinct_texts
from tenfold.data.features.tokens import WITHOUT_SPACES, count_tokens, count_words
from tenfold.data.table import Table

TextKind = Literal["levels", "many levels", "prose", "time of day", "identifier"]

_FEW_LEVELS = 15
# With more distinct texts than this share of the cells, a column cannot serve as a category.
_NEARLY_ALL = 0.9
_ROWS_READ, _CHARACTERS_READ = 2000, 2000
# Prose shares words of letters between rows. "Customer 1041" shares only one, and a serial number none.
_FEWEST_SHARED_WORDS, _LEAST_SHARE_OF_WORDS, _WORDS_OF_A_SENTENCE = 5, 0.2, 5
_CHARACTERS_A_WORD = 2  # in a script without spaces


def text_kind(table: Table, column: int) -> TextKind:
    """What a category column holds."""
    levels, values = table.schema.levels[column], table.values[:, column]
    filled = np.flatnonzero(~np.isnan(values))
    sizes = np.bincount(values[filled].astype(np.int64), minlength=1)
    used = np.flatnonzero(sizes)
    if len(used) <= _FEW_LEVELS:
        return "levels"
    if all(not np.isnan(hours_of(tuple(levels[code] for code in part))).any() for part in (used[:5], used)):
        return "time of day"
    unique = len(used) > _NEARLY_ALL * len(filled)
    if sizes[sizes < FEWEST_ROWS].sum() > len(filled) / 2:
        rows = table.select([column]).take(filled[spread_rows(len(filled), _ROWS_READ)])
        words = _shared_words_a_text(rows)
        if words >= (1.5 if unique else _WORDS_OF_A_SENTENCE):
            return "prose"
    return "identifier" if unique else "many levels" if len(used) > MAX_LEVELS else "levels"


def _shared_words_a_text(rows: Table) -> float:
    """The mean number of words in a text, or 0 if the texts have no vocabulary in common."""
    texts = pc.utf8_slice_codeunits(distinct_texts(rows, rows.schema.names[0])[1], 0, _CHARACTERS_READ)
    unspaced = pc.mean(pc.count_substring_regex(texts, WITHOUT_SPACES)).as_py()
    if unspaced > pc.mean(pc.utf8_length(texts)).as_py() / 2:
        return float(unspaced / _CHARACTERS_A_WORD)
    tokens = count_tokens(texts)
    words = count_words(tokens.terms)
    counts = tokens.matrix @ words.matrix
    of_letters = pc.match_substring_regex(words.terms, r"^[\pL\pM]{2,}$").to_numpy(zero_copy_only=False)
    shared = of_letters & (np.bincount(counts.indices, minlength=len(words.terms)) > 1)
    totals = counts.sum(axis=0)
    length = float(totals[of_letters].sum() / len(texts))
    # A few long texts may have little in common, but no identifier runs to a sentence.
    in_common = (
        shared.sum() >= _FEWEST_SHARED_WORDS and totals[shared].sum() >= _LEAST_SHARE_OF_WORDS * totals.sum()
    )
    return length if in_common or length >= _WORDS_OF_A_SENTENCE else 0.0
