"""An additive model as a ridge regression whose columns fall into groups, each with its own penalty.

The blueprint is a formula's, with a natural spline in place of each many-valued number. Each block of
it is then recombined so that its penalty is a plain sum of squares.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import linalg

from tenfold.arrays import Indices, Mask, Matrix, Vector
from tenfold.data.bases import NaturalSpline
from tenfold.data.formula.design import FormulaBlueprint, learn_products, term_name
from tenfold.data.formula.factors import NumericFactor, distinct, transformed
from tenfold.data.formula.grammar import Factor, Formula
from tenfold.data.sample import Sample
from tenfold.data.scaling import learn_scaling
from tenfold.errors import InputError

Form = Literal["smooth", "linear", "ridge"]

# With fewer distinct values than this, a column is linear.
_LEAST_VALUES = 5
# A category needs this many levels, and rows outside its largest level, to have a penalty of its own.
_LEAST_LEVELS, _LEAST_ROWS = 5, 30
# Choosing the penalties costs the cube of the width.
_MOST_TERMS = 6_000


@dataclass(frozen=True, eq=False)
class Block:
    """Adjacent design columns of one source. Their coefficients are `mixing` times the penalised ones."""

    source: int
    form: Form
    columns: slice
    mixing: Matrix


@dataclass(frozen=True, eq=False)
class Design:
    """`values` are the centred and recombined columns, then the intercept's ones.

    `groups` gives the penalty of each column but the intercept. Group 0 holds every straight-line slope,
    and the categories that are too small for a penalty of their own.
    """

    blueprint: FormulaBlueprint
    center: Vector
    blocks: tuple[Block, ...]
    values: Matrix
    groups: Indices

    def in_data_units(self, theta: Matrix) -> Matrix:
        """The blueprint's coefficients, from penalised ones along the first axis, less the intercept."""
        coefficients = np.empty((len(self.blueprint), theta.shape[1]))
        for block in self.blocks:
            coefficients[block.columns] = block.mixing @ theta[block.columns]
        return coefficients


def additive_design(formula: Formula, sample: Sample, max_df: int, max_levels: int | None) -> Design:
    _check_width(len(formula.terms))
    terms = tuple(_with_spline(term, sample, max_df) for term in formula.terms)
    blueprint = learn_products(
        replace(formula, terms=terms), sample, reference=False, intercept=True, max_levels=max_levels
    )
    blueprint = replace(blueprint, names=tuple(map(term_name, formula.terms)))
    _check_width(len(blueprint))
    raw = blueprint.apply(sample.table)
    scaling = learn_scaling(raw, sample.weights, ~blueprint.indicator)
    shares, factor = sample.weights / sample.weights.sum(), scaling.factor
    values = np.ones((len(sample), len(blueprint) + 1))
    groups, blocks = np.zeros(len(blueprint), dtype=np.int64), []
    for product, columns in blueprint.blocks():
        centred, first = raw[:, columns] - scaling.center[columns], blueprint.factors[product[0]]
        basis = first.basis if isinstance(first, NumericFactor) and len(product) == 1 else None
        form: Form = "linear" if centred.shape[1] == 1 else "ridge"
        mixing = np.diag(factor[columns])
        if isinstance(basis, NaturalSpline) and len(basis) > 1:
            form, mixing = "smooth", _spline_mixing(basis.knots, centred, shares)
        if form == "smooth" or (
            form == "ridge" and _earns_a_penalty(raw[:, columns], blueprint.indicator[columns])
        ):
            groups[columns.start + (form == "smooth") : columns.stop] = groups.max() + 1
        values[:, columns] = centred @ mixing
        blocks.append(Block(int(blueprint.sources[columns.start]), form, columns, mixing))
    return Design(blueprint, scaling.center, tuple(blocks), values, groups)


def _earns_a_penalty(block: Matrix, indicator: Mask) -> bool:
    """Whether a category has the levels and the rows to estimate a variance of its own.

    Otherwise one outlier in a rare level would free that level to fit it, and mislead every later row there.
    """
    if not indicator.all():
        return True
    counts = np.count_nonzero(block, axis=0)
    return bool(len(counts) >= _LEAST_LEVELS and counts.sum() - counts.max() >= _LEAST_ROWS)


def _check_width(width: int) -> None:
    if width > _MOST_TERMS:
        raise InputError(
            f"An additive model takes up to {_MOST_TERMS:,} terms, and this one has {width:,} or more. Lower "
            "max_df or max_levels, choose columns with formula=, or use a ridge or lasso model."
        )


def _with_spline(term: tuple[Factor, ...], sample: Sample, max_df: int) -> tuple[Factor, ...]:
    factor, schema = term[0], sample.table.schema
    column = schema.names.index(factor.column)
    if len(term) > 1 or factor.function or schema.kinds[column] == "category" or max_df == 1:
        return term
    count = len(distinct(transformed(sample.table, column, factor.steps)))
    if count < _LEAST_VALUES:
        return term
    return (replace(factor, function="spline", arguments=(min(max_df, count - 1),)),)


def _spline_mixing(knots: Vector, centred: Matrix, shares: Vector) -> Matrix:
    """A spline's straight line, then bends whose roughness is the sum of their squared coefficients.

    The bends are uncorrelated with the line on the training rows. The line has variance 1, and so
    have the bends together, which makes penalties comparable between columns.
    """
    line = (knots[1:] - knots[0]) / (knots[-1] - knots[0])
    line /= np.sqrt(shares @ np.square(centred @ line))
    bends = linalg.pinv(roughness_root(knots), rtol=0)
    bends = bends[1:] - bends[0]
    bends -= np.outer(line, (shares * (centred @ line)) @ centred @ bends)
    return np.column_stack([line, bends / np.sqrt(shares @ np.square(centred @ bends).sum(axis=1))])


def roughness_root(knots: Vector) -> Matrix:
    """B such that ‖Bv‖² = Σ hⱼ² ∫ⱼ f″², for the natural spline f with the values v at the knots.

    hⱼ is the length of the jth interval. With even knots this is the usual ∫ f″². With knots at
    quantiles it lets f bend faster where the rows are dense, which a skewed column needs.
    """
    h = np.diff(knots) / (knots[-1] - knots[0])

    def gram(lengths: Vector) -> Matrix:  # of the hat functions that interpolate f″ between inner knots
        beside = np.diag(lengths[1:-1], 1) / 6
        return np.asarray(np.diag(lengths[:-1] + lengths[1:]) / 3 + beside + beside.T)

    slope_changes = np.diff(np.diff(np.eye(len(knots)), axis=0) / h[:, None], axis=0)
    second_derivatives = np.linalg.solve(gram(h), slope_changes)  # Green and Silverman 1994, section 2.1
    return np.asarray(np.linalg.cholesky(gram(h**3)).T @ second_derivatives)
