"""A pass over rows, apart from the algebra.

Least squares and logistic regression meet their rows only through `Rows.total`, as small summaries
of blocks. Rows that do not fit in memory need another `total`, and nothing else.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

from tenfold.arrays import Array, Combine, Matrix, Term, Vector, row_blocks, spread_rows
from tenfold.runtime.parallel import checkpoint


class Rows(Protocol):
    """Rows of a design, each with a target and a positive weight."""

    def __len__(self) -> int: ...

    def total(self, term: Callable[["Block"], Term], combine: Combine[Term] = operator.add) -> Term:
        """`term` of each block, combined in order. No block is empty."""

    def thinned(self, count: int) -> "Block":
        """At most `count` rows from all over the table, in memory, and the same ones each time."""


@dataclass(frozen=True, eq=False)
class Block:
    """Rows in memory. The arrays may be the caller's own: never write to them."""

    design: Matrix
    y: Array
    weights: Vector
    offset: Vector | None = None  # a known part of each row's score

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Block":
        return Block(
            self.design[rows],
            self.y[rows],
            self.weights[rows],
            None if self.offset is None else self.offset[rows],
        )

    def reweighted(self, unit: float) -> "Block":
        return Block(self.design, self.y, self.weights / unit, self.offset)

    def blocks(self) -> Iterator["Block"]:
        """Parts that stay in cache, yet are tall enough for a square summary to be worth making."""
        width = self.design.shape[1] + 2
        for rows in row_blocks(len(self), width, cells=max(1 << 17, 8 * width**2)):
            checkpoint()
            yield self.take(rows)

    def total(self, term: Callable[["Block"], Term], combine: Combine[Term] = operator.add) -> Term:
        return reduce(combine, map(term, self.blocks()))

    def thinned(self, count: int) -> "Block":
        return self if len(self) <= count else self.take(spread_rows(len(self), count))


@dataclass(frozen=True, eq=False)
class Reweighted:
    """The same `Rows`, with every weight divided by `unit`."""

    rows: Rows
    unit: float

    def __len__(self) -> int:
        return len(self.rows)

    def total(self, term: Callable[[Block], Term], combine: Combine[Term] = operator.add) -> Term:
        unit = self.unit
        return self.rows.total(lambda block: term(block.reweighted(unit)), combine)

    def thinned(self, count: int) -> Block:
        return self.rows.thinned(count).reweighted(self.unit)


def add_each(first: Any, second: Any) -> Any:
    """Combine terms that are tuples."""
    return tuple(map(operator.add, first, second))
