"""The errors of one quick linear fit, in which the screen looks for dependence."""

from dataclasses import replace

import numpy as np

from tenfold.arrays import Vector
from tenfold.data.sample import Sample
from tenfold.estimator.base import fit_sample
from tenfold.models.ridge.regression import Ridge

# The screen reads no more cells than this, so that its cost stays a small part of any run's.
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 20_000, 1_000_000, 1000


def rows_to_read(sample: Sample) -> int:
    width = sum(max(min(len(levels), 100), 1) for levels in sample.table.schema.levels)
    return int(np.clip(_MOST_CELLS // width, _FEWEST_ROWS, _MOST_ROWS))


def residuals(sample: Sample) -> Vector:
    """Ridge regression's residuals. Of classes, the target is whether a row has the commonest."""
    if sample.classes is None:
        y = np.clip(sample.y, *np.quantile(sample.y, [0.01, 0.99]))  # one wild value would bend the fit
    else:
        y = (sample.y == np.bincount(sample.y).argmax()).astype(np.float64)
    if len(sample.table.schema) == 0 or np.ptp(y) == 0:
        return np.asarray(y - y.mean())
    plain = replace(
        sample, y=y, weights=np.ones(len(y)), classes=None, groups=None, times=None, metric=None, family=None
    )
    errors = y - fit_sample(Ridge(n_jobs=1), plain.renumbered()).predict(sample.table)
    # What is left of an exact fit is the penalty's trace, which is smooth and means nothing.
    return np.asarray(errors * (errors.std() > 1e-3 * y.std()))
