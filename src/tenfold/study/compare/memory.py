"""How many fits the machine's memory can hold at once. A job that cannot hold one is refused before any work."""

from collections.abc import Sequence

from tenfold.errors import InputError, plural
from tenfold.estimator.family import Shape
from tenfold.findings import notify
from tenfold.runtime import machine
from tenfold.runtime.cluster import local_workers
from tenfold.runtime.parallel import has_cluster, thread_count
from tenfold.study.compare.candidates import Candidate
from tenfold.study.compare.families import BASELINE

# The bytes that this process, and each local worker, takes before it has any rows.
_LIBRARIES, _A_WORKER = 400e6, 150e6


def fits_at_once(shape: Shape, candidates: Sequence[Candidate], jobs: int) -> int:
    """A job is refused by the least that it can take, and its threads are counted by the most."""
    needs = [each.family.memory(each.estimator, shape) for each in candidates if each.family is not BASELINE]
    table, available, threads = 8 * shape.rows * shape.columns, machine.memory(), thread_count(jobs)
    held = _LIBRARIES + 2 * table + shape.fits * sum(each.kept for each in needs)
    if workers := local_workers.get():
        held += workers * (_A_WORKER + table)
    elif has_cluster():
        needs = []  # their fits take other machines' memory
    needed = held + max((each.least for each in needs), default=0)
    if needed > available:
        raise InputError(
            f"With {plural(shape.rows, 'row')} of {plural(shape.terms, 'term')}, this job needs at least "
            f"{needed / 1e9:,.1f} GB of memory, and this machine has {available / 1e9:,.1f} GB. Use fewer "
            f"{'--jobs or ' * (workers > 1)}--models, --drop columns that have many levels, or fit a sample of the "
            "rows. The linear estimators also fit a Dask DataFrame of any size."
        )
    if has_cluster() or not needs:
        return threads
    # A fit may hold its own copy of the rows. A quarter of the machine is left for the rest.
    largest = table + max(each.most for each in needs)
    count = max(int(min((0.75 * available - held - table) / largest, threads)), 1)
    if count >= min(threads, len(needs) * (shape.fits - 1)):
        return threads
    message = (
        f"There is memory for only {plural(count, 'fit')} at a time, so the job is slower. Its results "
        "are the same."
    )
    notify("memory", message, quiet=True)
    return count
