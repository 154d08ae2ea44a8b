"""The area under the ROC curve, under any number of resamples at once. Importing this loads Numba."""

from collections.abc import Callable

import numpy as np

from tenfold.arrays import Array, Indices, Mask, Matrix, Vector
from tenfold.resampling.losses import ratio
from tenfold.runtime.jit import kernel


def area_under_curve(
    y: Array, probabilities: Array, weights: Vector, folds: Indices, units: Indices
) -> Callable[[Array], Array]:
    """The AUC, as a function of how often each unit of rows is drawn: counts (..., units) give areas (...).

    With three or more classes it is the mean over classes of each against the rest. Pairs count only
    within a fold, since each fold's model has its own offset.
    """
    n_classes, rankings = probabilities.shape[1], []
    for label in range(n_classes == 2, n_classes):
        order = np.lexsort((probabilities[:, label], folds))
        ends_fold = np.diff(folds[order], append=-1) != 0
        ends_tie = ends_fold | (np.diff(probabilities[order, label], append=np.inf) > 0)
        rankings.append((y[order] == label, weights[order], units[order], ends_tie, ends_fold))

    def area(counts: Array) -> Array:
        by_unit = np.array(np.atleast_2d(counts).T, dtype=np.float64, order="C")
        sums = np.zeros((len(rankings), 6, by_unit.shape[1]))
        for ranking, own in zip(rankings, sums, strict=True):
            _count_pairs(*ranking, by_unit, own)
        areas = ratio(sums[:, _IN_ORDER], sums[:, _PAIRS])
        return ratio(np.nansum(areas, axis=0), np.isfinite(areas).sum(axis=0)).reshape(counts.shape[:-1])

    return area


# The weight of (positive, negative) pairs that the scores put in order, a tie counting one half, and of all
# such pairs; then of the rows at the current score, and of the fold's rows below it.
_IN_ORDER, _PAIRS, _TIED_POSITIVE, _TIED_NEGATIVE, _LOWER_POSITIVE, _LOWER_NEGATIVE = range(6)


@kernel
def _count_pairs(
    positive: Mask,
    weights: Vector,
    units: Indices,
    ends_tie: Mask,
    ends_fold: Mask,
    counts: Matrix,
    sums: Matrix,
) -> None:
    """One pass up the scores of each fold, which advances every resample."""
    n_resamples = counts.shape[1]
    for row in range(len(positive)):
        tied, drawn = sums[_TIED_POSITIVE if positive[row] else _TIED_NEGATIVE], counts[units[row]]
        for each in range(n_resamples):
            tied[each] += weights[row] * drawn[each]
        if ends_tie[row]:
            for each in range(n_resamples):
                positives, negatives = sums[_TIED_POSITIVE, each], sums[_TIED_NEGATIVE, each]
                sums[_IN_ORDER, each] += positives * (sums[_LOWER_NEGATIVE, each] + negatives / 2)
                sums[_LOWER_POSITIVE, each] += positives
                sums[_LOWER_NEGATIVE, each] += negatives
                sums[_TIED_POSITIVE, each] = sums[_TIED_NEGATIVE, each] = 0
        if ends_fold[row]:
            for each in range(n_resamples):
                sums[_PAIRS, each] += sums[_LOWER_POSITIVE, each] * sums[_LOWER_NEGATIVE, each]
                sums[_LOWER_POSITIVE, each] = sums[_LOWER_NEGATIVE, each] = 0
