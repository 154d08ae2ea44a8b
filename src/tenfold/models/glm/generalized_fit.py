"""From a log-linear solution to its record: coefficients, covariance and statistics."""

import math
from dataclasses import replace

import numpy as np
from scipy import linalg, special

from tenfold.arrays import Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.families import ResponseFamily
from tenfold.data.sample import Sample
from tenfold.errors import quote_all
from tenfold.findings import notify
from tenfold.models.linear import inference
from tenfold.models.linear.covariance import clustered_covariance, sandwich_covariance
from tenfold.predictors.linear.covariance import Covariance, Kind
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.predictors.linear.unpenalised import GeneralizedFit
from tenfold.solvers import newton
from tenfold.solvers.least_squares.fit import factorize
from tenfold.solvers.least_squares.sandwich import Meat, meat
from tenfold.solvers.log_linear import LogLinearSolution, deviance_within, fit_log_linear
from tenfold.solvers.rows import Block

# Pearson's dispersion must pass this, and a test at this level, before Poisson's errors are called too small.
_OVERDISPERSED, _SIGNIFICANCE = 1.2, 0.01


def log_linear_rows(design: Matrix, sample: Sample) -> Block:
    exposure = sample.table.exposure
    return Block(design, sample.y, sample.weights, None if exposure is None else np.log(exposure))


def fit_generalized(
    sample: Sample, blueprint: Blueprint, family: ResponseFamily, intercept: bool, kind: Kind
) -> GeneralizedFit:
    rows, schema = log_linear_rows(blueprint.apply(sample.table), sample), sample.table.schema
    factor = factorize(rows, intercept=intercept)
    inference.notify_design(blueprint, schema, basis := factor.basis, factor.condition)
    solution = fit_log_linear(rows, factor, family)
    statistics = _statistics(solution)
    covariance = _covariance(solution, kind, statistics["dispersion"], sample, factor.condition)
    if separated := bool(solution.unbounded.size):
        # Rows of zeros have next to no residual, which a sandwich would take for certainty.
        covariance = covariance.at_least_classical()
        _notify_separation(solution, blueprint, sample)
    _notify_fit(solution, statistics, kind)
    inference.notify_undefined_errors(blueprint, schema, covariance)
    values, coefficients = (
        basis.uncentered(basis.root @ solution.estimate.theta),
        np.zeros((len(blueprint), 1)),
    )
    coefficients[basis.kept] = values[int(intercept) :]
    predictor = LinearPredictor(blueprint, coefficients, values[: int(intercept)].sum(axis=0), "log")
    target = np.array(
        [
            rows.weights.sum(),
            rows.weights @ rows.y,
            rows.weights @ np.square(rows.y),
            0 if rows.offset is None else rows.weights @ rows.offset,
        ]
    )
    return GeneralizedFit(predictor, covariance, statistics, solution.family, separated, target)


def _statistics(solution: LogLinearSolution) -> dict[str, float]:
    rows, family, means, basis = (
        solution.rows,
        solution.family,
        solution.means,
        solution.estimate.likelihood.basis,
    )
    df = len(rows) - basis.rank
    deviance = float(rows.weights @ family.deviances(rows.y, means))
    null = _null_deviance(solution)
    pearson = float(solution.working_weights @ np.square(rows.y / means - 1)) / df if df else np.nan
    log_likelihood = float(
        rows.weights @ _log_densities(family, rows.y, means, deviance / rows.weights.sum())
    )
    parameters = basis.rank + (family.name in ("negative_binomial", "gamma"))
    maximal = np.nan if solution.unbounded.size else -2 * log_likelihood
    return {
        "n": len(rows),
        "rank": basis.rank,
        "df_residual": df,
        "deviance": deviance,
        "null_deviance": null,
        "log_likelihood": log_likelihood,
        "aic": maximal + 2 * parameters,
        "bic": maximal + math.log(len(rows)) * parameters,
        "pseudo_r2": 1 - deviance / null if null else np.nan,
        "dispersion": pearson if family.name in ("quasi_poisson", "gamma") else 1.0,
        "pearson_dispersion": pearson,
        **({"theta": family.theta} if family.name == "negative_binomial" else {}),
        "iterations": solution.iterations,
    }


def _null_deviance(solution: LogLinearSolution) -> float:
    rows, family, basis = solution.rows, solution.family, solution.estimate.likelihood.basis
    exposure = np.ones(len(rows)) if rows.offset is None else np.exp(rows.offset)
    if not basis.intercept:
        return float(rows.weights @ family.deviances(rows.y, exposure))
    if rows.offset is not None and np.isfinite(family.theta):  # the only case with no closed form
        return deviance_within(solution, np.eye(basis.rank)[:, :1])[0]
    rate = np.average(rows.y / exposure, weights=rows.weights * (1 if family.name == "gamma" else exposure))
    return float(rows.weights @ family.deviances(rows.y, rate * exposure))


def _log_densities(family: ResponseFamily, y: Vector, means: Vector, mean_deviance: float) -> Vector:
    """A gamma's shape is taken from the mean deviance, as in R. A quasi-likelihood has no density."""
    if family.name == "quasi_poisson":
        return np.full(len(y), np.nan)
    if family.name == "gamma":
        shape = 1 / max(mean_deviance, 1e-300)
        return np.asarray(
            shape * (np.log(shape * y / means) - y / means) - np.log(y) - special.gammaln(shape)
        )
    theta, counted = family.theta, special.xlogy(y, means) - special.gammaln(y + 1)
    if np.isinf(theta):
        return np.asarray(counted - means)
    shapes = special.gammaln(y + theta) - special.gammaln(theta) - y * np.log(theta)
    return np.asarray(counted + shapes - (y + theta) * np.log1p(means / theta))


def _covariance(
    solution: LogLinearSolution, kind: Kind, dispersion: float, sample: Sample, condition: float
) -> Covariance:
    rows, basis = solution.rows, solution.estimate.likelihood.basis
    root = linalg.solve_triangular(
        newton.cholesky(solution.expected_information()), basis.root.T, lower=True
    ).T
    df, information = len(rows) - basis.rank, solution.working_weights
    if kind == "classical":
        estimated = solution.family.name in ("quasi_poisson", "gamma")
        return Covariance(kind, basis, root, math.sqrt(dispersion), df if estimated else np.inf)
    gradient = information * (1 - rows.y / solution.means)
    if sample.groups is not None:
        return clustered_covariance(basis, root, rows, gradient[:, None], sample.groups)

    def term(block: Block) -> Meat:
        return meat(basis.centered(block.design) @ root, block.y, block.weights, kind, condition)

    total = replace(rows, y=gradient, weights=information).total(term)
    return sandwich_covariance(kind, basis, root, total, len(rows), df)


def _notify_separation(solution: LogLinearSolution, blueprint: Blueprint, sample: Sample) -> None:
    basis = solution.estimate.likelihood.basis
    slopes = basis.root[int(basis.intercept) :]
    moving = np.linalg.norm(slopes @ solution.unbounded, axis=1) > 1e-5 * np.linalg.norm(slopes, axis=1)
    terms = np.flatnonzero(basis.kept)[moving]
    names = quote_all(blueprint.terms[at] for at in terms)
    message = (
        f"Rows whose counts are all 0 are separated from the others by {names}, "
        "so maximum likelihood has no finite estimates. The fit uses Firth's penalty instead, and tests and intervals "
        "for those terms are rough."
    )
    notify("separation", message, inference.source_names(blueprint, sample.table.schema, terms))


def _notify_fit(solution: LogLinearSolution, statistics: dict[str, float], kind: Kind) -> None:
    family, df, dispersion = solution.family, statistics["df_residual"], statistics["pearson_dispersion"]
    if not df:
        notify("saturated", "There are as many parameters as rows, so the fit is exact. Use fewer terms.")
    if not solution.converged:
        notify(
            "convergence",
            f"The fit did not converge in {solution.iterations} steps. Remove nearly collinear terms.",
        )
    if family.name == "negative_binomial" and np.isinf(family.theta):
        notify(
            "overdispersion",
            "The counts vary no more than Poisson's, so theta is infinite and the fit is Poisson's.",
            quiet=True,
        )
    if (
        family.name == "poisson"
        and dispersion > _OVERDISPERSED
        and special.chdtrc(df, df * dispersion) < _SIGNIFICANCE
    ):
        effect = (
            'so the classical intervals are too narrow. Leave covariance at "auto"'
            if kind == "classical"
            else "which the standard errors allow for"
        )
        message = f"The counts vary {dispersion:.3g} times as much as Poisson's, {effect}."
        notify("overdispersion", f"{message} A negative binomial may fit better.", quiet=kind != "classical")
