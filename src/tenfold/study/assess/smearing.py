"""From a predicted logarithm to a mean in the original units.

exp(prediction) is a median. The mean is larger by the mean of exp(residual) (Duan 1983), which grows with
the residuals' spread. So rows are parted into bands by their predicted spread, each with its own factor.
"""

import numpy as np
from scipy import stats

from tenfold.arrays import Indices, Vector
from tenfold.findings import notify
from tenfold.predictors.study.limits import Bands
from tenfold.resampling.scores import HeldOut

_FEWEST_ROWS_A_BAND = 30
# The best of many cuts must pass this many standard errors, so that an even spread keeps one factor.
_LEAST_Z = 3.5


def learn_smearing(held_out: HeldOut, predictions: Vector, sizes: Vector) -> tuple[float, Bands | None]:
    """The factor of all rows and, if their spread clearly differs, its bands."""
    residuals, weights = held_out.y - predictions, held_out.weights
    order = np.argsort(sizes, kind="stable")
    edges = np.array(_cuts(sizes[order], stats.rankdata(np.abs(residuals - np.median(residuals)))[order]))
    band = np.searchsorted(edges, sizes)
    ratios = _ratios(residuals, band)
    factor = float(np.average(ratios, weights=weights))
    if (plain := float(np.average(bounded_exp(residuals), weights=weights))) > 1.02 * factor:
        message = (
            "A few rows are predicted far too low. They would raise the factor that turns logarithms into means "
            f"from {factor:.3g} to {plain:.3g}, so they are capped in it. Check those rows in held_out.csv."
        )
        notify("smearing", message, quiet=True)
    relative = np.bincount(band, weights * ratios) / np.bincount(band, weights) / factor
    return factor, Bands(edges, relative) if len(edges) else None


def smeared(held_out: HeldOut, predictions: Vector, band: Indices | None = None) -> Vector:
    """Held-out predictions in the original units. A row's factor comes from its band's rows in other folds, if any."""
    band = np.zeros(len(predictions), dtype=np.int64) if band is None else band
    cell = np.unique(band * (held_out.folds.max() + 1) + held_out.folds, return_inverse=True)[1]
    weights = held_out.weights
    weighted = weights * _ratios(held_out.y - predictions, band)
    alone = np.bincount(cell)[cell] == np.bincount(band)[band]
    sums, totals = (
        np.bincount(band, each)[band] - ~alone * np.bincount(cell, each)[cell] for each in (weighted, weights)
    )
    return np.asarray(bounded_exp(predictions) * sums / totals)


def _cuts(sizes: Vector, spreads: Vector) -> list[float]:
    """Where, along the sorted `sizes`, the rows above have a clearly larger spread than those below."""
    below = np.flatnonzero(np.diff(sizes) > 0) + 1
    below = below[np.minimum(below, len(sizes) - below) >= _FEWEST_ROWS_A_BAND]
    if len(below) == 0 or np.ptp(spreads) == 0:
        return []
    z = -np.cumsum(stats.zscore(spreads))[below - 1] / np.sqrt(below * (1 - below / len(sizes)))
    if z.max() < _LEAST_Z:
        return []
    cut = below[z.argmax()]
    edge = float(sizes[cut - 1])
    return [*_cuts(sizes[:cut], spreads[:cut]), edge, *_cuts(sizes[cut:], spreads[cut:])]


def _ratios(residuals: Vector, band: Indices) -> Vector:
    """exp(residual), capped so that one wild row cannot inflate every prediction of its band.

    A residual is capped only if it is both five robust deviations out and among the largest 1%, or two.
    """
    capped = residuals.copy()
    for rows in (band == each for each in np.unique(band)):
        own = residuals[rows]
        far = np.median(own) + 5 * stats.median_abs_deviation(own, scale="normal")
        rare = np.sort(own)[-min(max(3, len(own) // 100), len(own))]
        capped[rows] = np.minimum(own, max(far, rare))
    return bounded_exp(capped)


def bounded_exp(values: Vector) -> Vector:
    """A wild prediction must make its model lose, and not overflow when it is squared."""
    return np.exp(np.minimum(values, 150))
