"""One proportional-odds fit from the fits to several imputations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tenfold.models.linear.pooling import check_same_terms, pool_covariances, pool_statistics
from tenfold.predictors.linear.ordinal import OrdinalFit


def pool_ordinal(fits: Sequence[OrdinalFit]) -> OrdinalFit:
    """Thresholds and slopes are pooled as one vector of coefficients. Score tests have no such rule, and go."""
    first = fits[0]
    check_same_terms([fit.covariance.basis for fit in fits if fit.covariance is not None], first.predictor)
    as_slopes = [replace(fit.predictor, coefficients=fit.parameters[:, None]) for fit in fits]
    joint = pool_covariances([fit.joint for fit in fits], as_slopes)
    return replace(
        first.with_parameters(np.mean([fit.parameters for fit in fits], axis=0), joint),
        statistics=pool_statistics([fit.statistics for fit in fits]),
        proportionality=None,
        separated=any(fit.separated for fit in fits),
        ranges=np.mean([fit.ranges for fit in fits], axis=0),
    )
