"""How many fits the machine's memory can hold at once. A job that cannot hold one is refused before any work."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from tenfold.errors import InputError, plural
from tenfold.estimator.base import Estimator
from tenfold.estimator.family import Shape
from tenfold.findings import notify
from tenfold.runtime import machine
from tenfold.runtime.cluster import local_workers
from tenfold.runtime.parallel import has_cluster, thread_count
from tenfold.study.compare.candidates import Candidate

_LIBRARIES, _A_WORKER = 400e6, 150e6
_BYTES_A_NODE = 32  # with the copy that prediction walks


def fits_at_once(shape: Shape, candidates: Sequence[Candidate], jobs: int) -> int:
    """A job is refused by the least that it can take, and its threads are counted by the most."""
    models = [each.estimator for each in candidates if each.name != "baseline"]
    table, available, threads = 8 * shape.rows * shape.columns, machine.memory(), thread_count(jobs)
    held = _LIBRARIES + 2 * table + shape.fits * sum(_kept(each, shape) for each in models)
    if workers := local_workers.get():
        held += workers * (_A_WORKER + table)
    elif has_cluster():
        models = []  # their fits take other machines' memory
    needed = held + max((_working(each, shape, designs=1) for each in models), default=0)
    if needed > available:
        raise InputError(
            f"With {plural(shape.rows, 'row')} of {plural(shape.terms, 'term')}, this job needs at least "
            f"{needed / 1e9:,.1f} GB of memory, and this machine has {available / 1e9:,.1f} GB. Use fewer "
            f"{'--jobs or ' * (workers > 1)}--models, --drop columns that have many levels, or fit a sample of the "
            "rows. The linear estimators also fit a Dask DataFrame of any size."
        )
    if has_cluster() or not models:
        return threads
    # A fit may hold its own rows, and two copies of its design. A quarter of the machine is left for the rest.
    largest = table + max(_working(each, shape, designs=3) for each in models)
    count = max(int(min((0.75 * available - held - table) / largest, threads)), 1)
    if count >= min(threads, len(models) * (shape.fits - 1)):
        return threads
    message = (
        f"There is memory for only {plural(count, 'fit')} at a time, so the job is slower. Its results "
        "are the same."
    )
    notify("memory", message, quiet=True)
    return count


def _working(model: Estimator[Any], shape: Shape, designs: int) -> float:
    """The bytes of one fit in progress: a tree's codes of the rows, or else some copies of a design."""
    if _grows_trees(model):
        return 4 * shape.rows * shape.columns
    return 8 * shape.rows * (designs * shape.terms + _count(model, "n_components", 0))


def _kept(model: Estimator[Any], shape: Shape) -> float:
    """The bytes of a fitted forest. Full trees have about a node for every four rows, or fewer with larger leaves."""
    if not _grows_trees(model):
        return 0
    nodes = shape.rows / (4 * max(_count(model, "min_samples_leaf", 1), 1))
    deepest = min(_count(model, "max_depth", 64), 64)
    return _BYTES_A_NODE * _count(model, "n_estimators", 0) * min(nodes, 2.0 ** (deepest + 1))


def _grows_trees(model: Estimator[Any]) -> bool:
    return hasattr(model, "min_samples_leaf") and getattr(model, "estimator", None) is None


def _count(model: Estimator[Any], setting: str, otherwise: int) -> int:
    value = getattr(model, setting, None)
    return int(value) if isinstance(value, Integral) else otherwise
