"""One robust fit from the fits to several imputations, by Rubin's rules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tenfold.models.linear.pooling import check_same_terms, pool_covariances, pool_predictors, pool_statistics
from tenfold.predictors.linear.covariance import Covariance
from tenfold.predictors.linear.robust import RobustFit


def pool_robust(fits: Sequence[RobustFit]) -> RobustFit:
    predictors = [fit.predictor for fit in fits]
    check_same_terms([fit.basis for fit in fits], predictors[0])
    covariance = None
    if all(fit.has_spread for fit in fits):
        covariance = pool_covariances([_covariance(fit) for fit in fits], predictors)
    statistics = pool_statistics([fit.statistics for fit in fits])
    noise = np.mean([fit.noise for fit in fits], axis=0)
    first = replace(fits[0], predictor=pool_predictors(predictors), statistics=statistics, noise=noise)
    return replace(first, deviation=np.nan, draws=None, covariance=covariance)


def _covariance(fit: RobustFit) -> Covariance:
    """From the bootstrap, the clusters or Huber's formula, whichever the fit has."""
    if fit.covariance is not None:
        return fit.covariance
    if fit.draws is None:
        return Covariance("classical", fit.basis, fit.basis.root, fit.deviation, fit.df)
    spread = (fit.draws - fit.draws.mean(axis=0)).T / np.sqrt(len(fit.draws) - 1)
    return Covariance("classical", fit.basis, fit.basis.root, 1.0, fit.df, spread)
