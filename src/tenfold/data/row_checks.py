"""What `fit` says of its rows, in the same words whether they are in memory or in partitions."""

import numpy as np
import pandas as pd

from tenfold.data.sample import Sample
from tenfold.errors import quote
from tenfold.findings import notify


def weighted_rows(sample: Sample) -> Sample:
    """The rows of positive weight."""
    keep = sample.weights > 0
    return sample if keep.all() else sample.take(np.flatnonzero(keep))


def copies_target(sample: Sample, name: object) -> bool:
    """R's `y ~ .` leaves the target out by itself, so it is an easy mistake to pass the whole frame as X."""
    if not isinstance(name, str) or name not in sample.table.schema.names:
        return False
    column = sample.table.values[:, sample.table.schema.names.index(name)]
    if sample.classes is None:
        return np.array_equal(column, sample.y)
    # Levels and classes may be numbered differently.
    return np.array_equal(pd.factorize(column)[0], pd.factorize(sample.y)[0])


def report_copied_target(name: str) -> None:
    notify("leak", f"X holds the target, {quote(name)}, so the model only copies it. Drop it from X.", [name])
