"""What average effects need of a proportional-odds fit."""

from dataclasses import replace

import numpy as np
from scipy import special

from tenfold.arrays import Array, Matrix
from tenfold.models.linear.response import Response, Scale
from tenfold.predictors.linear.ordinal import OrdinalFit


def ordinal_response(fit: OrdinalFit, classes: Array) -> Response:
    """Each class's probability, from the lowest of `classes`, and the latent score."""
    assert fit.covariance is not None
    basis, count = fit.covariance.basis, len(fit.thresholds)

    def link(design: Matrix) -> tuple[Matrix, Array]:
        gradients = np.hstack([np.zeros((len(design), count)), design[:, basis.kept]])
        return design @ fit.predictor.coefficients, gradients[:, None]

    def mean(design: Matrix) -> tuple[Matrix, Array]:
        scores, of_scores = link(design)
        # A class's probability is the difference of two cumulative ones, F(threshold − score).
        below = special.expit(fit.thresholds - scores)
        gradients = (below * (1 - below))[:, :, None] * (np.eye(count, of_scores.shape[2]) - of_scores)
        return np.diff(below, prepend=0, append=1), np.diff(gradients, axis=1, prepend=0, append=0)

    response = Response(fit.predictor.blueprint, Scale(mean, classes), Scale(link), fit.joint.variance_of)
    return replace(response, df=fit.joint.least_df, basis=basis, gives_tests=not fit.separated)
