"""What each term adds to the score: its size, its degrees of freedom, and its curve with standard errors."""

from collections.abc import Iterator, Sequence

import numpy as np

from tenfold.arrays import Vector
from tenfold.data.formula.factors import CategoryFactor, NumericFactor, distinct, on_its_own
from tenfold.data.table import Table
from tenfold.models.additive.design import Design, Span
from tenfold.models.additive.reml import Smoothed
from tenfold.predictors.linear.additive import AdditiveTerm, PartialCurve

_GRID_POINTS = 50


def describe_terms(design: Design, fits: Sequence[Smoothed], scale: float) -> Iterator[AdditiveTerm]:
    """`scale` is the noise variance, by which H⁻¹ becomes the posterior covariance."""
    blueprint, theta = design.blueprint, np.column_stack([fit.theta for fit in fits])
    for source, name in enumerate(blueprint.names):
        at = [index for index, span in enumerate(design.spans) if span.source == source]
        main, product = design.spans[at[0]], blueprint.products[at[0]]  # the rest mark gaps
        columns = slice(main.columns.start, design.spans[at[-1]].columns.stop)
        factor, curve = blueprint.factors[product[0]], None
        if len(product) == 1 and isinstance(factor, NumericFactor | CategoryFactor):
            curve = _curve(design, main, factor, fits, scale)
        variances = (theta[columns] * (design.covariance[columns, columns] @ theta[columns])).sum(axis=0)
        yield AdditiveTerm(
            name,
            main.form,
            np.array([fit.edf[columns].sum() for fit in fits]),
            np.array([fit.alphas[design.groups[main.columns.stop - 1]] for fit in fits]),
            np.sqrt(np.maximum(variances, 0)),
            curve,
        )


def _curve(
    design: Design, span: Span, factor: NumericFactor | CategoryFactor, fits: Sequence[Smoothed], scale: float
) -> PartialCurve:
    points: Vector | tuple[str, ...]
    if isinstance(factor, CategoryFactor):
        points, deciles, is_date, raw = factor.coding.labels, np.empty(0), False, np.eye(len(factor))
    else:
        factor, alone = on_its_own(factor, design.sample.table)
        x = alone.values[~np.isnan(alone.values)]
        points, is_date = _grid(distinct(x)), alone.schema.kinds[0] == "date"
        deciles = np.quantile(x, np.linspace(0, 1, 11)) if len(x) else x
        raw = factor.apply(Table(points[:, None], alone.schema))
    own = span.columns
    rows = (raw - design.center[own]) @ span.mixing
    effect = np.column_stack([rows @ fit.theta[own] for fit in fits])
    covariances = [
        scale * fit.inverse[own, own] if fit.robust is None else fit.robust[own, own] for fit in fits
    ]
    variance = np.column_stack([((rows @ each) * rows).sum(axis=1) for each in covariances])
    return PartialCurve(points, is_date, deciles, effect, np.sqrt(np.maximum(variance, 0)))


def _grid(values: Vector) -> Vector:
    """Even steps, and more points where the values crowd. A few-valued column keeps its own values."""
    if len(values) <= 12:
        return values
    quantiles = np.quantile(values, np.linspace(0, 1, _GRID_POINTS), method="nearest")
    return np.union1d(np.linspace(values[0], values[-1], _GRID_POINTS), quantiles)
