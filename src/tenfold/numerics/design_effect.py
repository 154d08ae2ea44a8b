"""How much less dependent rows tell than independent ones."""

import numpy as np

from tenfold.arrays import Indices, Vector


def design_effect(values: Vector, units: Indices) -> float:
    """How many times larger the variance of the values' mean is than independent rows would make it (Kish).

    It comes from their correlation within a unit. Each unit is worth at least one row.
    """
    centred, sizes = values - values.mean(), np.bincount(units).astype(np.float64)
    if not centred.any():
        return 1.0
    effect = np.square(np.bincount(units, centred)).sum() / (centred @ centred)
    return float(np.clip(effect, 1, len(values) / np.count_nonzero(sizes)))
