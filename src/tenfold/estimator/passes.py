"""A sample's rows under a design, for fits that need only totals over them.

All of this serves any `Sample`. For one that is not in memory, each total is a pass over its source.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from tenfold.arrays import Combine, Mask, Term
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample
from tenfold.solvers.lasso.moments import Moments, moments_of
from tenfold.solvers.rows import Block

# Makes a block of some of a sample's rows. It may leave rows out, as a fold does.
Design = Callable[[Sample], Block]
# A term to add up over the blocks of a design.
Request = tuple[Design, Callable[[Block], Any]]


@dataclass(frozen=True, eq=False)
class MeasuredFold:
    """A fold with its own blueprint, and the moments of the rows that train it and that it holds out.

    `sample` has the size and the classes of the training rows, and `present` marks those among all classes.
    """

    sample: Sample
    blueprint: Blueprint
    present: Mask
    train_design: Design
    test_design: Design
    train: Moments
    test: Moments


def design_of(blueprint: Blueprint) -> Design:
    return lambda rows: Block(blueprint.apply(rows.table), rows.y, rows.weights)


def block_moments(block: Block) -> Moments:
    return moments_of(block.design, block.y, block.weights)


def totals(
    sample: Sample, requests: Sequence[Request], combine: Callable[[Any, Any], Any] = operator.add
) -> list[Any]:
    """The total of each request, all in one pass. Neighbours with one design build it only once."""

    def terms(rows: Sample) -> list[Any]:
        found, built, block = [], None, None
        for design, term in requests:
            if block is None or design is not built:
                built, block = design, design(rows)
            with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the total
                found.append(block.total(term, combine) if len(block) else None)
        return found

    return sample.total(terms, partial(combine_each, combine))


def combine_each(combine: Callable[[Any, Any], Any], first: list[Any], second: list[Any]) -> list[Any]:
    """Two lists of terms, combined place by place."""
    return [combined(combine, *pair) for pair in zip(first, second, strict=True)]


def combined(combine: Combine[Term], *terms: Term | None) -> Term | None:
    """The terms together. None stands for no rows."""
    present = [term for term in terms if term is not None]
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the total, and names the cause
        return reduce(combine, present) if present else None
