"""One additive fit from the fits to several imputations. Rubin's rules pool each point of each curve."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tenfold.arrays import Matrix, Vector
from tenfold.models.linear.pooling import pool_predictors, pool_statistics
from tenfold.numerics.rubin import between_root, pooled_df
from tenfold.predictors.linear.additive import AdditiveFit, AdditiveTerm


def pool_additive(fits: Sequence[AdditiveFit]) -> AdditiveFit:
    """The bands get the degrees of freedom of the curve that the gaps have cost most."""
    pooled = [_pool_term(terms) for terms in zip(*(fit.terms for fit in fits), strict=True)]
    statistics = pool_statistics([fit.statistics for fit in fits])
    share = max((share for _, share in pooled), default=0.0)
    statistics["df_imputations"] = float(pooled_df(share, len(fits), np.inf))
    center = np.mean([fit.center for fit in fits], axis=0)
    predictor, terms = pool_predictors([fit.predictor for fit in fits]), tuple(term for term, _ in pooled)
    return AdditiveFit(predictor, terms, statistics, center, _pool_covariance(fits, center), None)


def _pool_term(terms: Sequence[AdditiveTerm]) -> tuple[AdditiveTerm, float]:
    """The term, and the share of its curve's variance that lies between the imputations."""
    term = replace(
        terms[0],
        edf=np.mean([each.edf for each in terms], axis=0),
        alpha=np.median([each.alpha for each in terms], axis=0),
        size=np.mean([each.size for each in terms], axis=0),
    )
    curves = [each.curve for each in terms if each.curve is not None]
    if not curves:
        return term, 0.0
    effects = np.array([curve.effect for curve in curves])
    between = (1 + 1 / len(curves)) * effects.var(axis=0, ddof=1)
    total = np.mean([np.square(curve.std_error) for curve in curves], axis=0) + between
    deciles = np.mean([curve.deciles for curve in curves], axis=0)
    curve = replace(curves[0], deciles=deciles, effect=effects.mean(axis=0), std_error=np.sqrt(total))
    return replace(term, curve=curve), float(between.sum() / total.sum()) if total.sum() > 0 else 0.0


def _pool_covariance(fits: Sequence[AdditiveFit], center: Vector) -> Matrix | None:
    """Of the coefficients, and then of the score at `center`."""
    within, estimates = np.zeros((len(center) + 1,) * 2), []
    for fit in fits:
        if fit.covariance is None:
            return None
        moved, slopes, shift = fit.covariance.copy(), fit.predictor.coefficients[:, 0], center - fit.center
        moved[-1] += shift @ moved[:-1]
        moved[:, -1] += moved[:, :-1] @ shift
        within += moved / len(fits)
        estimates.append(np.append(slopes, fit.predictor.intercept[0] + center @ slopes))
    between = between_root(np.array(estimates))
    return np.asarray(within + between @ between.T)
