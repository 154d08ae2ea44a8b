"""How many fits the machine's memory can hold at once. A job that cannot hold one is refused before any work."""

from collections.abc import Sequence
from typing import Any

from tenfold import machine
from tenfold.errors import InputError, plural
from tenfold.estimator.base import Estimator
from tenfold.findings import notify
from tenfold.parallel import has_cluster, thread_count
from tenfold.study.candidates import Candidate
from tenfold.study.shape import Shape

_LIBRARIES = 400e6
_BYTES_A_NODE = 32  # with the copy that prediction walks


def fits_at_once(shape: Shape, candidates: Sequence[Candidate], jobs: int) -> int:
    """The estimate counts the large arrays only, so it errs on the side of letting a job run."""
    models = [each.estimator for each in candidates if each.name != "baseline"]
    held = (
        _LIBRARIES
        + 3 * 8 * shape.rows * shape.columns
        + shape.fits * sum(_kept(each, shape) for each in models)
    )
    largest = 0 if has_cluster() else max((_working(each, shape) for each in models), default=0)
    available, threads = machine.memory(), thread_count(jobs)
    if held + largest > available:
        raise InputError(
            f"With {plural(shape.rows, 'row')} of {plural(shape.terms, 'term')}, this job needs at least "
            f"{(held + largest) / 1e9:,.1f} GB of memory, and this machine has {available / 1e9:,.1f} GB. Use fewer "
            "--models, --drop columns that have many levels, or fit a sample of the rows. The linear estimators "
            "also fit a Dask DataFrame of any size."
        )
    # Beyond the one fit that must run, leave a quarter of the machine to what the estimate misses.
    spare = 0.75 * available - held
    if largest * min(threads, len(models) * (shape.fits - 1)) <= spare or threads == 1:
        return threads
    count = max(int(spare // largest), 1) if largest else threads
    if count < threads:
        message = (
            f"There is memory for only {plural(count, 'fit')} at a time, so the job is slower. Its "
            "results are the same."
        )
        notify("memory", message, quiet=True)
    return count


def _working(model: Estimator[Any], shape: Shape) -> float:
    """The bytes of one fit in progress: its own rows, and either their codes or a design and two copies of it."""
    if hasattr(model, "min_samples_leaf"):
        return 12 * shape.rows * shape.columns
    components = getattr(model, "n_components", None)
    width = 3 * shape.terms + (components if isinstance(components, int) else 0)
    return 8 * shape.rows * (shape.columns + width)


def _kept(model: Estimator[Any], shape: Shape) -> float:
    """The bytes of a fitted forest. Full trees have about a node for every four rows, or fewer with larger leaves."""
    leaf, trees = getattr(model, "min_samples_leaf", 1), getattr(model, "n_estimators", 0)
    return _BYTES_A_NODE * trees * shape.rows / (4 * (leaf if isinstance(leaf, int) else 1))
