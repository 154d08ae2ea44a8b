"""One unpenalised fit from the fits to several imputations, by Rubin's rules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import linalg

from tenfold.arrays import Matrix
from tenfold.errors import InputError, quote_all
from tenfold.numerics.orthonormal import Basis
from tenfold.numerics.rubin import between_root, symmetric_root
from tenfold.predictors.linear.covariance import Covariance
from tenfold.predictors.linear.predictor import LinearPredictor
from tenfold.predictors.linear.unpenalised import GeneralizedFit, InferredFit, LeastSquaresFit, LogisticFit

Fit = TypeVar("Fit", bound=InferredFit)

# These rest on one likelihood, or on one set of rows. Their mean over the imputations would mislead.
_UNPOOLED = ("log_likelihood", "log_evidence", "deviance", "aic", "bic", "cp", "press", "lr", "lr_p_value")


def pool_statistics(statistics: Sequence[dict[str, float]]) -> dict[str, float]:
    """The mean of each statistic that describes the fit, NaN for the others, and `n_imputations`."""
    pooled: dict[str, float] = {}
    for name, first in statistics[0].items():
        values = [each.get(name, np.nan) for each in statistics]
        same = all(value == first for value in values)
        pooled[name] = np.nan if name in _UNPOOLED else first if same else float(np.mean(values))
    return pooled | {"n_imputations": len(statistics)}


def pool_predictors(predictors: Sequence[LinearPredictor]) -> LinearPredictor:
    coefficients = np.mean([each.coefficients for each in predictors], axis=0)
    intercept = np.mean([each.intercept for each in predictors], axis=0)
    return replace(predictors[0], coefficients=coefficients, intercept=intercept)


def check_same_terms(bases: Sequence[Basis], predictor: LinearPredictor) -> None:
    kept = np.array([basis.kept for basis in bases])
    if len(unsteady := np.flatnonzero(kept.any(axis=0) & ~kept.all(axis=0))):
        raise InputError(
            f"Only some imputations can estimate {quote_all(predictor.blueprint.terms[at] for at in unsteady)}, so "
            "the fits cannot be pooled. Merge rare levels, or use fewer terms."
        )


def pool_covariances(
    covariances: Sequence[Covariance], predictors: Sequence[LinearPredictor], outputs: Sequence[int] = (0,)
) -> Covariance:
    """The total covariance, in the first fit's coordinates. `outputs` are the scores that were estimated."""
    check_same_terms([each.basis for each in covariances], predictors[0])
    first, basis = covariances[0], covariances[0].basis
    inverse = np.asarray(linalg.solve_triangular(first.root, np.eye(len(first.root))))
    within, estimates, blind = np.zeros_like(inverse), [], []
    for own, predictor in zip(covariances, predictors, strict=True):
        root = inverse @ _recentred(own, basis)
        deviations = root * own.sigma if own.spread is None else root @ own.spread
        within += deviations @ deviations.T / len(covariances)
        if own.blind is not None and own.blind.size:
            blind.append(np.linalg.qr(root @ own.blind)[0])
        slopes = predictor.coefficients[basis.kept][:, outputs]
        level = predictor.intercept[list(outputs)] + basis.center @ slopes
        estimates.append((np.vstack([level, slopes]) if basis.intercept else slopes).T.ravel())
    spread = np.hstack([symmetric_root(within), inverse @ between_root(np.array(estimates))])
    # What any one fit has no variance for, the pooled fit has none for.
    undefined = linalg.orth(np.hstack(blind), rcond=1e-8) if blind else None
    return replace(first, sigma=1.0, spread=spread, blind=undefined, n_imputations=len(covariances))


def _recentred(covariance: Covariance, basis: Basis) -> Matrix:
    """A fit's root, with each intercept moved from its own centre to that of `basis`."""
    parts = np.split(covariance.root.copy(), covariance.n_outputs)
    if basis.intercept:
        for part in parts:
            part[0] += (basis.center - covariance.basis.center) @ part[1:]
    return np.concatenate(parts)


def pool_inferred(fits: Sequence[Fit], outputs: Sequence[int] = (0,)) -> Fit:
    """The first record, with the pooled predictor, covariance and statistics."""
    covariances = [fit.covariance for fit in fits if fit.covariance is not None]
    if len(covariances) < len(fits):
        raise InputError(
            'The fit has too many terms for standard errors, so missing="impute" cannot pool it.'
        )
    predictors = [fit.predictor for fit in fits]
    return replace(
        fits[0],
        predictor=pool_predictors(predictors),
        covariance=pool_covariances(covariances, predictors, outputs),
        statistics=pool_statistics([fit.statistics for fit in fits]),
    )


def pool_least_squares(fits: Sequence[LeastSquaresFit]) -> LeastSquaresFit:
    fit = pool_inferred(fits)
    assert fit.covariance is not None
    basis, predictor, own = fit.covariance.basis, fit.predictor, fit.statistics
    _, f, p_value = fit.covariance.pooled_test(np.ones(len(basis.kept), dtype=bool), predictor.coefficients)
    sigmas = {"sigma": (own["rss"] / own["df_residual"]) ** 0.5, "sigma_ml": (own["rss"] / own["n"]) ** 0.5}
    level = float(predictor.intercept[0] + basis.center @ predictor.coefficients[basis.kept, 0])
    return replace(fit, statistics=own | sigmas | {"f": f, "f_p_value": p_value}, level=level)


def pool_logistic(fits: Sequence[LogisticFit]) -> LogisticFit:
    """The fit counts as penalised if any imputation's classes were separated."""
    n_scores = len(fits[0].predictor.intercept)
    outputs = [score for score in range(n_scores) if n_scores == 1 or score != fits[0].reference]
    penalty = next((fit.penalty for fit in fits if fit.penalty), None)
    ranges = np.mean([fit.ranges for fit in fits], axis=0)
    return replace(pool_inferred(fits, outputs), penalty=penalty, ranges=ranges)


def pool_generalized(fits: Sequence[GeneralizedFit]) -> GeneralizedFit:
    """θ may be infinite, so it is 1/θ that is averaged."""
    fit, inverse = pool_inferred(fits), float(np.mean([1 / each.family.theta for each in fits]))
    family = replace(fit.family, theta=1 / inverse if inverse else np.inf)
    statistics = fit.statistics | ({"theta": family.theta} if "theta" in fit.statistics else {})
    return replace(fit, family=family, statistics=statistics, separated=any(each.separated for each in fits))
