"""Fitting the proportional-odds model: maximum likelihood, or a weak ridge if the classes are separated."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from tenfold.arrays import Indices, Matrix
from tenfold.data.blueprint import Blueprint
from tenfold.data.sample import Sample
from tenfold.data.table import Schema, Table
from tenfold.errors import quote_all
from tenfold.findings import notify
from tenfold.models.glm.logistic_fit import WEAK_RIDGE, fit_statistics, interquartile_ranges, unit_weight
from tenfold.models.linear import inference
from tenfold.models.ordinal.covariance import joint_covariance, to_data_units
from tenfold.models.ordinal.proportionality import MOST_PARAMETERS, proportionality_tests
from tenfold.numerics.orthonormal import Basis
from tenfold.predictors.linear.covariance import Kind
from tenfold.predictors.linear.ordinal import OrdinalFit, covariance_of_slopes
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.solvers import newton
from tenfold.solvers.distributions import null_loss
from tenfold.solvers.least_squares.fit import factorize
from tenfold.solvers.ordinal.likelihood import OrdinalPoint
from tenfold.solvers.ordinal.score_test import ScoreTest
from tenfold.solvers.ordinal.separation import maximize_ordinal, may_be_separated, separating_columns
from tenfold.solvers.rows import Block


@dataclass(frozen=True)
class ClassScores:
    """A fit as `wild_rows` reads one: its predictor has a score for each class."""

    fit: OrdinalFit

    @property
    def predictor(self) -> "ClassScores":
        return self

    def scores(self, table: Table) -> Matrix:
        return self.fit.log_chances(self.fit.predictor.scores(table)[:, 0])


def ranked_rows(sample: Sample, blueprint: Blueprint, order: Indices) -> Block:
    """The design, with the classes numbered from the lowest."""
    return Block(blueprint.apply(sample.table), np.argsort(order)[sample.y], sample.weights)


def on_basis(rows: Block, basis: Basis) -> Block:
    return replace(rows, design=basis.apply(rows.design))


def fit_ordinal(sample: Sample, blueprint: Blueprint, order: Indices, kind: Kind) -> OrdinalFit:
    """The fit and all its inference."""
    schema, rows = sample.table.schema, ranked_rows(sample, blueprint, order)
    factor = factorize(rows)
    inference.notify_design(blueprint, schema, factor.basis, factor.condition)
    # The thresholds take the place of the intercept.
    basis = replace(factor.basis, intercept=False, root=factor.basis.root[1:, 1:].copy())
    descent = maximize_ordinal(on_basis(rows, basis))
    separating = separating_columns(rows) if may_be_separated(descent) else np.empty(0, dtype=np.int64)
    if separated := bool(len(separating)):
        _notify_separation(blueprint, schema, separating)
        unit = unit_weight(rows)
        basis = replace(basis, root=basis.root * np.sqrt(unit))
        descent = _fit_weak_ridge(on_basis(rows.reweighted(unit), basis), basis, blueprint)
    if not descent.converged:
        message = f"The fit did not converge in {descent.iterations} steps. Remove nearly collinear terms."
        notify("convergence", message)

    point, count = descent.point, len(order) - 1
    clusters = None if sample.groups is None else np.unique(sample.groups, return_inverse=True)[1]
    joint = joint_covariance(point, basis, kind, clusters)
    if separated:  # such rows have next to no residual, which a sandwich would take for certainty
        joint = joint.at_least_classical()
    covariance = covariance_of_slopes(joint, basis)
    inference.notify_undefined_errors(blueprint, schema, covariance)
    tests = None
    if count > 1 and basis.rank and not separated and count * (basis.rank + 1) <= MOST_PARAMETERS:
        test = ScoreTest.at(point, clusters, weights_are_counts=kind == "classical" or not sample.weighted)
        tests = proportionality_tests(test, basis, blueprint.sources, len(blueprint.source_names(schema)))

    thresholds, slopes = np.split(to_data_units(basis, count) @ point.theta, [count])
    coefficients = np.zeros((len(blueprint), 1))
    coefficients[basis.kept] = slopes
    statistics = ordinal_statistics(sample, len(point.theta), point.loss, separated=separated)
    return OrdinalFit(
        LinearPredictor(blueprint, coefficients, np.zeros(1), "identity"),
        covariance,
        {**statistics, "iterations": descent.iterations},
        thresholds[:, 0],
        order,
        joint,
        tests,
        separated,
        interquartile_ranges(rows),
        sample.class_weights,
    )


def ordinal_statistics(sample: Sample, rank: int, loss: float, *, separated: bool) -> dict[str, float]:
    """`rank` counts the thresholds and the slopes."""
    unit = unit_weight(Block(np.empty((len(sample), 0)), sample.y, sample.weights)) if separated else 1.0
    null = null_loss(sample.class_weights / unit, True)
    return fit_statistics(
        len(sample), (rank, 1), sample.n_classes - 1, loss, null, "ridge" if separated else None
    )


def _fit_weak_ridge(rows: Block, basis: Basis, blueprint: Blueprint) -> newton.Descent[OrdinalPoint]:
    """`LogisticRidge`'s penalty: on numeric terms at unit variance, on indicators as they are, and on no threshold."""
    variances = np.square(basis.lengths) / rows.weights.sum()
    strengths = WEAK_RIDGE * np.where(blueprint.indicator[basis.kept], 1.0, variances)
    free = np.zeros(2 * [int(rows.y.max())])
    penalty = linalg.block_diag(free, basis.root.T @ (strengths[:, None] * basis.root))
    return OrdinalPoint.null(rows, penalty).descend()


def _notify_separation(blueprint: Blueprint, schema: Schema, terms: Indices) -> None:
    message = (
        f"The classes are separated by {quote_all(blueprint.terms[term] for term in terms)}, so maximum "
        f"likelihood has no finite estimates. The fit uses a weak ridge penalty (alpha={WEAK_RIDGE}) instead, "
        "and has no p-values. Pool rare levels, or leave out the terms named."
    )
    notify("separation", message, inference.source_names(blueprint, schema, terms))
