"""Texts as counts of their words and of their runs of characters. Arrow does the splitting.

A token is what stands between spaces. Words and runs are found once for each distinct token, so a matrix of
texts × terms is kept as its two factors, texts × tokens and tokens × terms. For English prose they hold a
fifteenth of the product's cells. A script without spaces has long tokens, and its runs do the work of words.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tenfold.arrays import Array

LONGEST_RUN = 4
# A character of a script that puts no space between words.
WITHOUT_SPACES = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_BETWEEN_WORDS = r"[^\pL\pM\pN]+"
_SPACE = ord(" ")


@dataclass(frozen=True)
class Counts:
    """How often each of `terms` occurs in each row of the sparse `matrix`."""

    matrix: Any
    terms: Any

    def over(self, vocabulary: Any) -> Any:
        """The matrix with a column for each term of another vocabulary. Other terms are left out."""
        places = pc.index_in(self.terms, value_set=vocabulary).fill_null(-1).to_numpy()
        known = np.flatnonzero(places >= 0)
        shape = len(self.terms), len(vocabulary)
        return self.matrix @ sparse.csr_array((np.ones(len(known)), (known, places[known])), shape=shape)


def as_strings(texts: Any) -> Any:
    return pa.array(texts, pa.large_string())


def count_tokens(texts: Any) -> Counts:
    """Case, and the ways in which Unicode can spell one character, make no difference."""
    plain = pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))
    return _count_pieces(pc.utf8_split_whitespace(plain))


def count_words(tokens: Any) -> Counts:
    return _count_pieces(pc.split_pattern_regex(tokens, _BETWEEN_WORDS))


def count_runs(tokens: Any) -> Counts:
    """A token has a space at each end, so that a run can tell where a word starts or stops."""
    space, nothing = (pa.scalar(text, pa.large_string()) for text in (" ", ""))
    padded = pc.binary_join_element_wise(space, tokens, space, nothing)
    owners = np.repeat(np.arange(len(tokens), dtype=np.int32), pc.utf8_length(padded).to_numpy())
    if len(owners) == 0:
        return _count(as_strings([]), owners, len(tokens))
    data = padded.buffers()[2]
    octets = np.frombuffer(data, np.uint8, pc.sum(pc.binary_length(padded)).as_py())
    # In UTF-8, every byte but those of the form 10xxxxxx starts a character.
    starts = np.append(np.flatnonzero(octets & 0xC0 != 0x80), len(octets))
    runs, rows = [], []
    for length in range(1, LONGEST_RUN + 1):
        # The runs that start at every `length`-th character lie end to end, so they are a view of the same bytes.
        for first in range(min(length, len(owners) - length + 1)):
            edges = np.ascontiguousarray(starts[first::length])
            pieces = pa.LargeStringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), data)
            own = owners[first::length][: len(pieces)]
            within = (
                own == owners[first + length - 1 :: length] if length > 1 else octets[edges[:-1]] != _SPACE
            )
            runs.append(pieces.filter(within))
            rows.append(own[within])
    return _count(pa.concat_arrays(runs), np.concatenate(rows), len(tokens))


def _count_pieces(lists: Any) -> Counts:
    pieces, rows = pc.list_flatten(lists), pc.list_parent_indices(lists)
    filled = pc.greater(pc.binary_length(pieces), 0)
    return _count(pieces.filter(filled), rows.filter(filled).to_numpy(), len(lists))


def _count(pieces: Any, rows: Array, n_rows: int) -> Counts:
    coded = pieces.dictionary_encode()
    places = rows.astype(np.int32, copy=False), coded.indices.to_numpy()
    matrix = sparse.csr_array((np.ones(len(rows)), places), shape=(n_rows, len(coded.dictionary)))
    return Counts(matrix, coded.dictionary)
