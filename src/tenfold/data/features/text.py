"""Columns made of text: its length, and a linear score of its TF-IDF."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from tenfold.arrays import Array, Indices, Layout, Matrix, Vector
from tenfold.data.features.part import Part
from tenfold.data.features.tokens import (
    WITHOUT_SPACES,
    Counts,
    as_strings,
    count_runs,
    count_tokens,
    count_words,
)
from tenfold.data.table import Table
from tenfold.store.records import record, require

Bytes = Annotated[NDArray[np.uint8], Layout("uint8", 1)]

# The length of a text's vector of words, beside 1 for its runs, which also spell the words out.
_WEIGHT_OF_WORDS = 0.5
_CELLS_A_BLOCK = 4_000_000


@dataclass(frozen=True)
class Factored:
    """A sparse matrix as the product `left @ right`, which would be many times larger."""

    left: Any
    right: Any

    def take(self, rows: Array) -> "Factored":
        return Factored(self.left[rows], self.right)

    def times(self, coefficients: Matrix) -> Matrix:
        return np.asarray(self.left @ (self.right @ coefficients))

    def blocks(self) -> Iterator[tuple[slice, Any]]:
        """The product, a few rows at a time."""
        cells = np.cumsum(self.left @ np.diff(self.right.indptr).astype(np.float64))
        edges = [0, *(1 + np.flatnonzero(np.diff(cells // _CELLS_A_BLOCK))), len(cells)]
        return ((slice(*ends), self.left[slice(*ends)] @ self.right) for ends in pairwise(edges))


@record("vocabulary")
class Vocabulary:
    """Terms as UTF-8, a line each, with their inverse document frequencies.

    They are an array, and no tuple, so that a file holds them once however many of a blend's members use them.
    """

    lines: Bytes
    idf: Vector

    @classmethod
    def of(cls, terms: Any, idf: Vector) -> "Vocabulary":
        return cls(np.frombuffer("\n".join(terms.to_pylist()).encode(), np.uint8), idf)

    def __len__(self) -> int:
        return len(self.idf)

    def check(self) -> None:
        require(len(self.terms) == len(self.idf) and np.isfinite(self.idf).all(), "a weight for each term")

    @cached_property
    def terms(self) -> Any:
        return as_strings(
            self.lines.tobytes().decode(errors="replace").split("\n") if len(self.lines) else []
        )

    def weigh(self, tokens: Any, terms: Counts, length: float) -> Factored:
        """TF-IDF, from texts × tokens and tokens × terms. Each row has this length, unless it has no known term."""
        weighted = Factored(tokens, (terms.over(self.terms) @ sparse.diags_array(self.idf)).tocsr())
        squares = np.zeros(tokens.shape[0])
        for rows, block in weighted.blocks():
            block.data **= 2
            squares[rows] = block @ np.ones(len(self))
        scale = length / np.sqrt(np.where(squares > 0, squares, 1))
        return Factored((sparse.diags_array(scale) @ tokens).tocsr(), weighted.right)


@dataclass(frozen=True)
class Texts:
    """A column's distinct texts, split up. `codes` gives each row's text, and a gap is an empty one."""

    codes: Indices
    tokens: Any
    words: Counts
    runs: Counts

    @classmethod
    def of(cls, table: Table, name: str) -> "Texts":
        codes, distinct = distinct_texts(table, name)
        tokens = count_tokens(distinct)
        return cls(codes, tokens.matrix, count_words(tokens.terms), count_runs(tokens.terms))

    def tf_idf(self, words: Vocabulary, runs: Vocabulary) -> Factored:
        """A row for each row of the table, and a column for each word and then each run."""
        halves = (
            words.weigh(self.tokens, self.words, _WEIGHT_OF_WORDS),
            runs.weigh(self.tokens, self.runs, 1.0),
        )
        left = sparse.hstack([half.left for half in halves], format="csr")
        return Factored(left[self.codes], sparse.block_diag([half.right for half in halves], format="csr"))


def distinct_texts(table: Table, name: str) -> tuple[Indices, Any]:
    """Each row's position among the texts that these rows have, and those texts."""
    column = table.schema.names.index(name)
    levels = table.schema.levels[column]
    used, codes = np.unique(table.codes(column), return_inverse=True)
    # A frame's text may hold half of a surrogate pair, which is not UTF-8.
    texts = [
        levels[code].encode(errors="replace") if 0 <= code < len(levels) else b"" for code in used.tolist()
    ]
    return codes, pa.array(texts, pa.large_binary()).cast(pa.large_string())


@record("text_score")
class TextScore(Part):
    """What a text's words and runs add to the target or, for three or more classes, to each class's share."""

    words: Vocabulary
    runs: Vocabulary
    coefficients: Matrix
    intercepts: Vector

    def check(self) -> None:
        shape = len(self.words) + len(self.runs), len(self.names)
        require(
            self.coefficients.shape == shape and len(self.intercepts) == shape[1], "a weight for each term"
        )

    def tf_idf(self, table: Table) -> Factored:
        return Texts.of(table, self.sources[0]).tf_idf(self.words, self.runs)

    def values(self, table: Table) -> Matrix:
        return self.tf_idf(table).times(self.coefficients) + self.intercepts

    def word_weights(self) -> pd.DataFrame:
        """How much each known word moves each score over all the rows: its effect, by the root of its frequency.

        Its effect includes that of its runs. In a script without spaces, pairs of characters stand for words.
        """
        pairs = pc.match_substring_regex(self.runs.terms, f"^{WITHOUT_SPACES}{{2}}$")
        words = pa.concat_arrays([self.words.terms, self.runs.terms.filter(pairs)])
        idf = np.append(self.words.idf, self.runs.idf[pairs.to_numpy(zero_copy_only=False)])
        own = count_words(words).over(self.words.terms) @ sparse.diags_array(
            _WEIGHT_OF_WORDS * self.words.idf
        )
        spelt = count_runs(words).over(self.runs.terms) @ sparse.diags_array(self.runs.idf)
        effects = sparse.hstack([own, spelt], format="csr") @ self.coefficients
        frame = pd.DataFrame(effects * np.exp(-idf / 2)[:, None], words.to_pylist(), self.names)
        return frame[~frame.index.duplicated()]


@record("text_length")
class TextLength(Part):
    """The logarithm of one more than the number of characters, which TF-IDF scales away."""

    def check(self) -> None:
        require(len(self.names) == 1, "one column")

    def values(self, table: Table) -> Matrix:
        codes, distinct = distinct_texts(table, self.sources[0])
        return np.asarray(np.log1p(pc.utf8_length(pc.utf8_trim_whitespace(distinct)).to_numpy())[codes, None])
