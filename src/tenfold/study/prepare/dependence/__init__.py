"""The screen for dependence between rows. It runs before any fold is made, and reads no names.

Shuffled folds test a model on rows whose copies, or whose neighbours in time, it was trained on. So
copies become groups and a date becomes the rows' times, which the folds, the tuning, the bootstrap and
the prediction limits all follow. Repeated subjects change nothing, since only the user knows whether new
rows will be of new subjects: they get a second score.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tenfold.arrays import Indices
from tenfold.data.sample import Sample
from tenfold.data.zones import Zone
from tenfold.errors import plural, quote
from tenfold.findings import collecting, notify
from tenfold.predictors.study.clock import Clock
from tenfold.predictors.study.target import Roles
from tenfold.study.prepare.dependence.copies import find_copies
from tenfold.study.prepare.dependence.serial import find_serial_date
from tenfold.study.prepare.dependence.subjects import find_subjects


@dataclass(frozen=True)
class Dependence:
    """What the screen found: how many rows are copies, the date that orders the rows, and the subjects.

    `subjects` are codes, one for each row of the table, of the values of the column `subject`. `clock` reads a
    `time` that is no column of dates, and `zone` is the time's.
    """

    copies: int = 0
    time: str | None = None
    subject: str | None = None
    subjects: Indices | None = None
    clock: Clock | None = None
    zone: Zone | None = None


def find_dependence(
    sample: Sample, columns: pd.DataFrame, roles: Roles, *, shuffled: bool, seed: int
) -> tuple[Sample, Dependence]:
    """The sample with the groups and times that its rows call for, and what was found.

    `columns` are all of the table's that have no role: to drop a date or an identifier does not make the
    rows independent. `shuffled` says that the user wants no folds in time.
    """
    # The cases that one row counts are equal by design, and are screened as that row.
    first = np.unique(sample.rows, return_index=True)[1]
    copy_of = None if roles.counts is not None else find_copies(sample)
    if copy_of is not None:
        first = np.flatnonzero(copy_of == np.arange(len(sample)))
    distinct = sample if len(first) == len(sample) else sample.take(first)
    copies = 0 if copy_of is None else len(sample) - len(distinct)

    with collecting():  # the candidates say what they fill or pool
        serial = None if shuffled or roles.time else find_serial_date(distinct, columns, seed)
        subject = None if roles.group or roles.counts else find_subjects(distinct, columns, seed)
    if serial is not None:
        offsets = None if serial.offsets is None else serial.offsets[sample.rows]
        sample = replace(sample, times=serial.times[sample.rows], time_offsets=offsets)
        message = (
            f"The rows are in the order of {quote(serial.column)}, and neighbours have similar errors "
            f"(correlation {serial.correlation:.2f}), so later rows are predicted from earlier ones, as with "
            "--time. Use --time none if new rows will fall among these dates."
        )
        notify("serial_correlation", message, [serial.column], quiet=True)
    if copy_of is not None:
        if sample.times is None:  # or else copies share a time, which keeps them together
            sample = replace(sample, groups=joined(sample.groups, copy_of))
        message = (
            f"{plural(copies, 'row repeats', 'rows repeat')} an earlier row exactly ({copies / len(sample):.1%} "
            "of all), too often for chance. Copies stay in one fold, so that no model is tested on a row that "
            "it has seen. If they are a mistake, remove them."
        )
        notify("duplicates", message, quiet=True)
    name, subjects = subject or (None, None)
    time, clock, zone = (None, None, None) if serial is None else (serial.column, serial.clock, serial.zone)
    return sample, Dependence(copies, time, name, subjects, clock, zone)


def joined(groups: Indices | None, others: Indices) -> Indices:
    """The smallest groups that keep both kinds whole."""
    if groups is None:
        return others
    start = int(groups.max()) + 1
    size = start + int(others.max()) + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, start + others)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][groups], dtype=np.int64)
