"""Parting rows into bands by the size of a value."""

import numpy as np

from tenfold.arrays import Indices, Vector


def equal_bands(values: Vector, count: int) -> Indices:
    """Each row's band, from 0 for the lowest. Equal values share one, so there may be fewer than `count`."""
    smaller = np.searchsorted(np.sort(values), values)
    return np.unique(smaller * count // len(values), return_inverse=True)[1]
