"""Threads that run one compiled loop together, and wait for each other inside it.

A boosted tree needs its threads to meet dozens of times in a few milliseconds. Returning to Python for
each meeting would cost more than a second thread gains.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tenfold.arrays import Indices
from tenfold.runtime.intrinsics import atomic_increment, atomic_load, yield_core
from tenfold.runtime.loops import routine
from tenfold.runtime.parallel import run_tasks

_ARRIVALS, _ABANDONED = 0, 1
# A few microseconds. After that the awaited thread may have lost its core, and is offered this one.
_SPINS_BEFORE_YIELDING = 4000


class Member(NamedTuple):
    """Thread `rank` of `size`. All share the `signals`."""

    rank: int
    size: int
    signals: Indices


def run_team(work: Callable[[Member], None], size: int) -> None:
    """Run `work` on `size` threads at once. `size` must not exceed what `thread_count` allows here."""
    signals = np.zeros(2, dtype=np.int64)

    def join(rank: int) -> None:
        try:
            work(Member(rank, size, signals))
        except BaseException:
            signals[_ABANDONED] = 1
            raise

    try:
        run_tasks(join, range(size), size)
    finally:
        signals[_ABANDONED] = 1  # after Ctrl-C, no thread may wait for one that will never come


@routine
def meet(member: Member) -> bool:
    """Wait until every member has come here. If it returns false, the work is abandoned, and the caller must return."""
    if member.size == 1:
        return True
    complete = (atomic_increment(member.signals, _ARRIVALS) // member.size + 1) * member.size
    spins = 0
    while atomic_load(member.signals, _ARRIVALS) < complete:
        if atomic_load(member.signals, _ABANDONED):
            return False
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            yield_core()
    return True
