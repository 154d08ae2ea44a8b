"""An additive model as a ridge regression whose columns fall into groups, each with its own penalty.

The blueprint is a formula's, with a natural spline in place of each many-valued number. Each block of
it is then recombined so that its penalty is a plain sum of squares. The design is about nine times the size
of the table, so a large one is never held: each pass over its rows builds them again, a part at a time.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import starmap
from typing import NamedTuple

import numpy as np
from scipy import linalg

from tenfold.arrays import EPSILON, Array, Combine, Indices, Matrix, Term, Vector, spread_rows
from tenfold.data.bases import NaturalSpline
from tenfold.data.formula.design import FormulaBlueprint, learn_products, term_name
from tenfold.data.formula.factors import NumericFactor, distinct, transformed
from tenfold.data.formula.grammar import Factor, Formula
from tenfold.data.sample import Sample
from tenfold.data.scaling import deviation_of, scaling_of
from tenfold.errors import InputError
from tenfold.estimator.imputation.fits import template_of
from tenfold.predictors.linear.additive import Form
from tenfold.predictors.linear.predictor import design_parts
from tenfold.solvers.lasso.moments import Moments, moments_of
from tenfold.solvers.rows import Block, Rows, add_each

# With fewer distinct values than this, a column is linear.
_LEAST_VALUES = 5
# A category needs this many levels, and rows outside its largest level, to have a penalty of its own.
_LEAST_LEVELS, _LEAST_ROWS = 5, 30
# Choosing the penalties costs the cube of the width.
_MOST_TERMS = 6_000
# A design of up to 128 MB is built once and kept.
_MOST_CELLS_HELD = 1 << 24


@dataclass(frozen=True, eq=False)
class Span:
    """Adjacent design columns of one source. Their coefficients are `mixing` times the penalised ones."""

    source: int
    form: Form
    columns: slice
    mixing: Matrix


@dataclass(frozen=True, eq=False)
class Design:
    """The penalised columns are the blueprint's, less their `center` and recombined, then the intercept's ones.

    `groups` gives the penalty of each column but the intercept. Group 0 holds every straight-line slope,
    and the categories that are too small for a penalty of their own. `covariance` is that of the same
    columns, with y in the intercept's place.
    """

    blueprint: FormulaBlueprint
    center: Vector
    spans: tuple[Span, ...]
    groups: Indices
    covariance: Matrix
    sample: Sample
    held: Matrix | None = None

    def rows(self, y: Array, weights: Vector) -> Rows:
        """The training rows' penalised columns, beside this target."""
        if self.held is not None:
            return Block(self.held, y, weights)
        return _BuiltRows(self, replace(self.sample, y=y, weights=weights))

    def build(self, sample: Sample) -> Matrix:
        values = np.empty((len(sample), len(self.blueprint) + 1), order="F")
        for rows, raw in design_parts(self.blueprint, sample.table):
            values[rows] = self.penalised(raw)
        return values

    def penalised(self, raw: Matrix) -> Matrix:
        """Rows of penalised columns, from the blueprint's."""
        values = np.empty((len(raw), raw.shape[1] + 1), order="F")
        values[:, -1] = 1
        for span in self.spans:
            own = span.columns
            np.matmul(span.mixing.T, (raw[:, own] - self.center[own]).T, out=values[:, own].T)
        return values

    def in_data_units(self, theta: Matrix) -> Matrix:
        """The blueprint's coefficients, from penalised ones along the first axis, less the intercept."""
        coefficients = np.empty((len(self.blueprint), theta.shape[1]))
        for span in self.spans:
            coefficients[span.columns] = span.mixing @ theta[span.columns]
        return coefficients


@dataclass(frozen=True, eq=False)
class _BuiltRows:
    """`Rows` that are built as a pass reaches them."""

    design: Design
    sample: Sample

    def __len__(self) -> int:
        return len(self.sample)

    def total(self, term: Callable[[Block], Term], combine: Combine[Term] = operator.add) -> Term:
        design, sample = self.design, self.sample
        parts = design_parts(design.blueprint, sample.table)
        blocks = (Block(design.penalised(raw), sample.y[rows], sample.weights[rows]) for rows, raw in parts)
        return reduce(combine, map(term, blocks))

    def thinned(self, count: int) -> Block:
        some = self.sample.take(spread_rows(len(self), count))
        return Block(self.design.build(some), some.y, some.weights)


def additive_design(formula: Formula, sample: Sample, max_df: int, max_levels: int | None) -> Design:
    _check_width(len(formula.terms))
    template = template_of(sample)
    terms = tuple(_with_spline(term, template, max_df) for term in formula.terms)
    with_splines = replace(formula, terms=terms)
    blueprint = learn_products(with_splines, template, reference=False, intercept=True, max_levels=max_levels)
    blueprint = replace(blueprint, names=tuple(map(term_name, formula.terms)))
    _check_width(len(blueprint))
    curves = _curves(blueprint)
    moments, counts = _survey(blueprint, curves, sample)
    center, scatter = moments.mean[:-1], moments.scatter
    deviation = deviation_of(center, scatter.diagonal()[:-1] / moments.weight)
    factor = scaling_of(center, deviation, ~blueprint.indicator, center=True).factor
    groups, spans = np.zeros(len(blueprint), dtype=np.int64), []
    for _, own in blueprint.blocks():
        form: Form = "linear" if own.stop - own.start == 1 else "ridge"
        mixing = rescaling = np.diag(factor[own])
        if (curve := curves.get(own.start)) is not None:
            form, rescaling = "smooth", _unit_line_and_bends(scatter[own, own] / moments.weight)
            center[own], mixing = curve.means, curve.shapes @ rescaling
        is_category = form == "ridge" and blueprint.indicator[own].all()
        if form != "linear" and (not is_category or _earns_a_penalty(counts[own])):
            groups[own.start + (form == "smooth") : own.stop] = groups.max() + 1
        scatter[:, own] = scatter[:, own] @ rescaling
        scatter[own] = rescaling.T @ scatter[own]
        spans.append(Span(int(blueprint.sources[own.start]), form, own, mixing))
    design = Design(blueprint, center, tuple(spans), groups, scatter / moments.weight, sample)
    small = len(sample) * len(blueprint) <= _MOST_CELLS_HELD
    return replace(design, held=design.build(sample)) if small else design


class _Curve(NamedTuple):
    """A spline's design `columns`, their training `means`, and their combinations into a line and bends."""

    columns: slice
    means: Vector
    shapes: Matrix


def _curves(blueprint: FormulaBlueprint) -> dict[int, _Curve]:
    """The splines that stand alone in a term, by their first column."""
    curves = {}
    for product, columns in blueprint.blocks():
        first = blueprint.factors[product[0]]
        if not isinstance(first, NumericFactor) or len(product) > 1:
            continue
        if isinstance(first.basis, NaturalSpline) and len(first) > 1:
            curves[columns.start] = _Curve(columns, first.fills, _line_and_bends(first.basis.knots))
    return curves


def _survey(
    blueprint: FormulaBlueprint, curves: dict[int, _Curve], sample: Sample
) -> tuple[Moments, Indices]:
    """The moments of the design and y, and the number of rows in which each column is not 0.

    Splines are recombined first. On a skewed column their own basis is nearly collinear, and its moments
    would lose the digits that tell the bends apart.
    """

    def measure(rows: slice, raw: Matrix) -> tuple[Moments, Indices]:
        for columns, _, shapes in curves.values():
            raw[:, columns] = (shapes.T @ raw[:, columns].T).T
        return moments_of(raw, sample.y[rows], sample.weights[rows]), np.count_nonzero(raw, axis=0)

    return reduce(add_each, starmap(measure, design_parts(blueprint, sample.table)))


def _earns_a_penalty(counts: Indices) -> bool:
    """Whether a category has the levels and the rows to estimate a variance of its own.

    Otherwise one outlier in a rare level would free that level to fit it, and mislead every later row there.
    """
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
    count = len(distinct(transformed(sample.table, factor)))
    if count < _LEAST_VALUES:
        return term
    return (replace(factor, function="spline", arguments=(min(max_df, count - 1),)),)


def _line_and_bends(knots: Vector) -> Matrix:
    """A spline's straight line, then bends whose roughness is the sum of their squared coefficients."""
    bends = linalg.pinv(roughness_root(knots), rtol=0)
    return np.column_stack([(knots[1:] - knots[0]) / (knots[-1] - knots[0]), bends[1:] - bends[0]])


def _unit_line_and_bends(covariance: Matrix) -> Matrix:
    """The mixing that leaves the bends uncorrelated with the line on the training rows.

    The line then has variance 1, and so have the bends together, which makes penalties comparable
    between columns.
    """
    mixing = np.eye(len(covariance))
    mixing[0, 1:] = -covariance[0, 1:] / covariance[0, 0]
    variances = np.diag(mixing.T @ covariance @ mixing)
    mixing[:, 0] /= np.sqrt(variances[0])
    mixing[:, 1:] /= np.sqrt(max(variances[1:].sum(), EPSILON * np.trace(covariance[1:, 1:])))
    return mixing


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
