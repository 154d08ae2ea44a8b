"""What `fit` says of its rows, in the same words whether they are in memory or in partitions."""

import numpy as np
import pandas as pd

from tenfold.data.sample import Sample
from tenfold.errors import InputError, plural, quote, quote_all
from tenfold.findings import notify


def weighted_rows(sample: Sample) -> Sample:
    """The rows of positive weight."""
    keep = sample.weights > 0
    return sample if keep.all() else sample.take(np.flatnonzero(keep))


def complete_rows(sample: Sample) -> Sample:
    """The rows with no gap. The others are reported."""
    table = sample.table
    keep = np.flatnonzero(table.complete_rows())
    report_incomplete(len(sample) - len(keep), len(keep), table.schema.names_of(table.has_gaps))
    return sample if len(keep) == len(sample) else sample.take(keep)


def report_incomplete(n_dropped: int, n_kept: int, names: list[str]) -> None:
    """Say how many rows were left out for gaps in the columns named."""
    if not n_kept:
        raise InputError(f'Every row has a gap (in {quote_all(names)}). Use missing="fill".')
    if n_dropped:
        notify("rows_dropped", f"Left out {plural(n_dropped, 'row')} with gaps in {quote_all(names)}.", names)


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
