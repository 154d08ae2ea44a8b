"""Fitting the logistic and multinomial models: maximum likelihood, or a penalty if the classes are separated."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.table import Schema
from tenfold.errors import quote_all
from tenfold.findings import notify
from tenfold.models.linear import inference
from tenfold.models.linear.covariance import clustered_covariance, sandwich_covariance
from tenfold.predictors.linear.covariance import Covariance, Kind
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.predictors.linear.unpenalised import LogisticFit, Penalty
from tenfold.solvers import newton
from tenfold.solvers.distributions import against_reference, class_contrasts
from tenfold.solvers.least_squares.fit import factorize
from tenfold.solvers.least_squares.sandwich import Meat, meat, multinomial_meat
from tenfold.solvers.likelihood import Estimate, Likelihood, first_estimate
from tenfold.solvers.logistic.firth import FirthEstimate, fit_firth
from tenfold.solvers.logistic.separation import maximize, separating_terms
from tenfold.solvers.rows import Block, Reweighted, Rows

# As a prior, it expects a term to move a class's score by about 3 for each standard deviation.
WEAK_RIDGE = 0.1
_MOST_QUARTILE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class LogisticSetup:
    """All that a fit needs beside its rows.

    `known_rank` is that of a fit to some of the rows that found no separation, if there was one.
    """

    blueprint: Blueprint
    schema: Schema
    n_classes: int
    reference: int
    intercept: bool
    kind: Kind
    groups: Indices | None = None
    known_rank: int | None = None


def fit_logistic(rows: Rows, problem: LogisticSetup) -> LogisticFit:
    """The fit and all its inference, from sums over the rows."""
    blueprint, factor = problem.blueprint, factorize(rows, intercept=problem.intercept)
    distribution = against_reference(problem.n_classes, problem.reference)
    likelihood = Likelihood.of(rows, factor, distribution)
    inference.notify_design(blueprint, problem.schema, likelihood.basis, factor.condition)
    # Further rows cannot separate classes that overlap, unless they bring a new direction.
    maximum = maximize(likelihood, exists=problem.known_rank == likelihood.basis.rank)
    estimate: Estimate | FirthEstimate = maximum.estimate
    penalty: Penalty | None = None
    iterations, converged = maximum.iterations, maximum.converged
    class_weights, unit = likelihood.totals, 1.0
    if maximum.separated:
        penalty = "firth" if problem.n_classes == 2 else "ridge"
        terms = separating_terms(maximum)
        names = quote_all(blueprint.terms[term] for term in terms)
        cause = f"The classes are {'completely' if maximum.complete else 'partly'} separated by {names}"
        notify_separation(problem, terms, penalty, cause)
        if (unit := unit_weight(rows)) != 1:
            rows = Reweighted(rows, unit)
            factor = factorize(rows, intercept=problem.intercept)
            likelihood = Likelihood.of(rows, factor, distribution)
        descent = fit_firth(likelihood) if penalty == "firth" else _fit_weak_ridge(likelihood, blueprint)
        estimate, iterations, converged = descent.point, descent.iterations, descent.converged
    if not converged:
        message = f"The fit did not converge in {iterations} steps. Remove nearly collinear terms, or use"
        notify("convergence", f"{message} LogisticRidge.")
    covariance = _covariance(estimate, problem, factor.condition)
    if penalty:
        # Separated rows have next to no residual, which a sandwich would take for certainty.
        covariance = covariance.at_least_classical()
    inference.notify_undefined_errors(blueprint, problem.schema, covariance)
    null = likelihood.null_loss()
    statistics = fit_statistics(len(rows), likelihood.shape, problem.intercept, estimate.loss, null, penalty)
    statistics["iterations"] = iterations
    fitted = _predictor(estimate, problem), covariance, statistics
    return LogisticFit(*fitted, problem.reference, penalty, interquartile_ranges(rows), class_weights, unit)


def notify_separation(problem: LogisticSetup, terms: Indices, penalty: Penalty, cause: str) -> None:
    """Say what was done about the `cause`, and file it under the columns of some `terms`."""
    remedy = (
        "The fit uses Firth's penalty instead. Wald tests and intervals for those terms are rough, and "
        "anova(X, y) gives better tests."
        if penalty == "firth"
        else f"The fit uses a weak ridge penalty (alpha={WEAK_RIDGE}) instead, and has no p-values. "
        "LogisticRidge would tune the penalty."
    )
    columns = inference.source_names(problem.blueprint, problem.schema, terms)
    notify("separation", f"{cause}, so maximum likelihood has no finite estimates. {remedy}", columns)


def fit_statistics(
    n_rows: int, shape: tuple[float, int], intercept: int, loss: float, null: float, penalty: Penalty | None
) -> dict[str, float]:
    """`shape` is the rank and the number of outputs. `intercept` counts those of one output."""
    rank, outputs = shape
    parameters, df_model = rank * outputs, (rank - intercept) * outputs
    # These assume that the likelihood was maximised.
    maximal = np.nan if penalty else 2 * loss
    gain = max(2 * null - maximal, 0.0) if df_model else np.nan
    return {
        "n": n_rows,
        "rank": rank,
        "df_residual": n_rows * outputs - parameters,
        "deviance": 2 * loss,
        "null_deviance": 2 * null,
        "log_likelihood": -loss,
        "aic": maximal + 2 * parameters,
        "bic": maximal + math.log(n_rows) * parameters,
        "pseudo_r2": 1 - loss / null,
        "lr": gain,
        "lr_p_value": float(special.chdtrc(df_model, gain)),
    }


def interquartile_ranges(rows: Rows) -> Vector:
    """Each term's, as R's `IQR` gives it. Whole weights repeat their rows; others are scaled to average 1."""
    block = rows.thinned(_MOST_QUARTILE_ROWS)
    columns, counts = np.ascontiguousarray(block.design.T), block.weights
    if (counts % 1).any():
        counts = counts / counts.mean()
    places = (counts.sum() - 1) * np.array([0.25, 0.75])
    neighbours = np.concatenate([np.floor(places), np.floor(places) + 1])
    if (counts == 1).all():
        values = np.sort(columns)[:, neighbours.astype(np.int64)]
    else:
        order = np.argsort(columns)
        ends = np.cumsum(counts[order], axis=1)[:, :-1]
        ranks = np.column_stack([(ends <= place).sum(axis=1) for place in neighbours])
        values = np.take_along_axis(columns, np.take_along_axis(order, ranks, axis=1), axis=1)
    quartiles = values[:, :2] + (values[:, 2:] - values[:, :2]) * (places % 1)
    return np.asarray(quartiles[:, 1] - quartiles[:, 0])


def _fit_weak_ridge(likelihood: Likelihood, blueprint: Blueprint) -> newton.Descent[Estimate]:
    """`LogisticRidge`'s penalty: on numeric terms at unit variance, and on indicators as they are."""
    basis, outputs = likelihood.basis, likelihood.shape[1]
    variances = np.square(basis.lengths) / likelihood.weight
    strengths = WEAK_RIDGE * np.where(blueprint.indicator[basis.kept], 1.0, variances)
    slopes = likelihood.axes[int(basis.intercept) :]
    # Centring each term's slopes across the classes makes the fit the same whichever class is the reference.
    across = np.eye(outputs) - 1 / (outputs + 1)
    penalty = np.kron(across, slopes.T @ (strengths[:, None] * slopes))
    return first_estimate(likelihood, np.asarray(penalty, dtype=np.float64)).descend()


def _predictor(estimate: Estimate | FirthEstimate, problem: LogisticSetup) -> LinearPredictor:
    basis = estimate.likelihood.basis
    contrasts = class_contrasts(problem.n_classes, reference=problem.reference)
    values = basis.uncentered(basis.root @ estimate.theta) @ contrasts.T
    coefficients = np.zeros((len(problem.blueprint), values.shape[1]))
    coefficients[basis.kept] = values[int(basis.intercept) :]
    intercept = values[: int(basis.intercept)].sum(axis=0)
    return LinearPredictor(problem.blueprint, coefficients, intercept, "logit")


def _covariance(estimate: Estimate | FirthEstimate, problem: LogisticSetup, condition: float) -> Covariance:
    likelihood, basis, kind = estimate.likelihood, estimate.likelihood.basis, problem.kind
    (rank, outputs), size = likelihood.shape, estimate.theta.size
    inverse: Matrix = linalg.solve_triangular(newton.cholesky(estimate.hessian), np.eye(size), lower=True).T
    roots, coefficients = basis.root @ inverse.reshape(outputs, rank, size), basis.root @ estimate.theta
    root = roots.reshape(size, size)
    if kind == "classical":
        return Covariance(kind, basis, root, 1.0, np.inf)
    if problem.groups is not None:
        rows = likelihood.rows.thinned(len(likelihood.rows))  # all of them, as one block
        gradient = likelihood.loss(rows).derivatives(basis.centered(rows.design) @ coefficients)[0]
        return clustered_covariance(basis, root, rows, gradient, problem.groups)

    def term(block: Block) -> Meat:
        centered = basis.centered(block.design)
        gradient, curvature = likelihood.loss(block).derivatives(centered @ coefficients)
        if outputs == 1:
            return meat(centered @ root, gradient[:, 0], curvature.entry(0, 0), kind, condition)
        return multinomial_meat((centered @ roots).swapaxes(0, 1), gradient, curvature, kind)

    return sandwich_covariance(kind, basis, root, likelihood.rows.total(term), len(likelihood.rows), np.inf)


def unit_weight(rows: Rows) -> float:
    """The weight that counts as one row against a penalty.

    Whole weights repeat their rows. The scale of any others is arbitrary, and must not set the penalty's strength.
    """
    total, fractions = rows.total(lambda block: np.array([block.weights.sum(), (block.weights % 1).sum()]))
    return float(total / len(rows)) if fractions else 1.0
