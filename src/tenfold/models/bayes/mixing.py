"""One posterior from those of several imputations.

The true posterior is their mixture. It is kept as a normal or a Student's t with the mixture's mean and covariance.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tenfold.arrays import Matrix, Vector
from tenfold.errors import InputError
from tenfold.models.linear.pooling import pool_predictors, pool_statistics
from tenfold.numerics.rubin import between_root, symmetric_root
from tenfold.predictors.bayes.axes import Axes, Prior
from tenfold.predictors.bayes.classes import LaplacePosterior
from tenfold.predictors.bayes.fits import LogisticFit, Posterior, RegressionFit
from tenfold.predictors.bayes.normal import NormalPosterior


def mix_regressions(fits: Sequence[RegressionFit]) -> RegressionFit:
    posteriors = [fit.posterior for fit in fits if fit.posterior is not None]
    axes, mean, root = _moments(posteriors, np.ones((1, 1)))
    df = min(each.df for each in posteriors)
    noise = np.mean([each.chances @ each.noise for each in posteriors], keepdims=True)
    squared_scales = np.full((1, len(mean)), 1 - 2 / df)  # these give Student's t a variance of 1
    posterior = NormalPosterior(axes, noise, np.ones(1), mean[None], squared_scales, 0.0, df, root)
    predictor = pool_predictors([fit.predictor for fit in fits])
    statistics = pool_statistics([fit.statistics for fit in fits])
    return replace(fits[0], predictor=predictor, statistics=statistics, posterior=posterior)


def mix_logistics(fits: Sequence[LogisticFit]) -> LogisticFit:
    posteriors = [fit.posterior for fit in fits if fit.posterior is not None]
    contrasts = posteriors[0].contrasts
    axes, mean, root = _moments(posteriors, contrasts)
    df = min(getattr(each, "df", np.inf) for each in posteriors)
    posterior = LaplacePosterior(axes, contrasts, 1.0, mean, root.T.copy(), True, df)
    statistics = pool_statistics([fit.statistics for fit in fits])
    for name, worst in (("ess", min), ("r_hat", max), ("divergences", max)):
        if name in statistics:
            statistics[name] = worst(fit.statistics[name] for fit in fits)
    predictor = pool_predictors([fit.predictor for fit in fits])
    return replace(fits[0], predictor=predictor, statistics=statistics, posterior=posterior)


def _moments(posteriors: Sequence[Posterior], contrasts: Matrix) -> tuple[Axes, Vector, Matrix]:
    """Axes whose coordinates are the slopes and then the intercept; their mean; and a root of their covariance."""
    means = np.array([each.describe(each.axes.of_terms(), 0.95)["estimate"] for each in posteriors])
    between = between_root(means)
    total = sum(each.covariance() for each in posteriors) / len(posteriors) + between @ between.T
    if not np.isfinite(total).all():
        raise InputError(
            'The rows are too few for a posterior variance, so missing="impute" cannot pool the fits.'
        )
    width, intercept = len(posteriors[0].axes.center), posteriors[0].axes.intercept
    axes = Axes(Prior(np.zeros(width), np.ones(width)), np.zeros(width), np.eye(width), intercept)
    reorder = np.roll(np.eye(width + intercept), -int(intercept), axis=0)
    change = np.kron(np.linalg.pinv(contrasts), reorder)
    return axes, change @ means.mean(axis=0), symmetric_root(change @ total @ change.T)
