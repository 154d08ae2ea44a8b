"""Refusing, before any work, a job that cannot fit in memory."""

from collections.abc import Sequence

from tenfold import machine
from tenfold.errors import InputError, plural
from tenfold.models.baseline import BaselineClassifier, BaselineRegressor
from tenfold.parallel import thread_count
from tenfold.study.candidates import Candidate
from tenfold.study.shape import Shape

_LIBRARIES = 400e6
_BYTES_A_NODE = 20


def check_memory(shape: Shape, candidates: Sequence[Candidate], jobs: int, *, remote: bool) -> None:
    """The estimate counts the large arrays only, so it errs on the side of letting a job run."""
    models = [
        each.estimator
        for each in candidates
        if not isinstance(each.estimator, BaselineRegressor | BaselineClassifier)
    ]
    table, threads = 8 * shape.rows * shape.columns, min(thread_count(jobs), max(len(models), 1) * shape.fits)
    # Each fit in progress has its own rows and, unless it is of trees, a design and a scaled copy of it.
    designs = any(not hasattr(model, "min_samples_leaf") for model in models)
    working = 0 if remote else threads * (table + 2 * 8 * shape.rows * shape.terms * designs)
    # Every fold's forest is kept. Full trees have about a node for every four rows, or fewer with larger leaves.
    nodes = sum(getattr(model, "n_estimators", 0) * shape.rows / (4 * _leaf(model)) for model in models)
    needed, available = (
        _LIBRARIES + 3 * table + working + shape.fits * nodes * _BYTES_A_NODE,
        machine.memory(),
    )
    if needed > available:
        raise InputError(
            f"With {plural(shape.rows, 'row')} of {plural(shape.terms, 'term')}, this job needs at least "
            f"{needed / 1e9:,.1f} GB of memory, and this machine has {available / 1e9:,.1f} GB. Use fewer --jobs or "
            "--models, --drop columns that have many levels, or fit a sample of the rows. The linear estimators "
            "also fit a Dask DataFrame of any size."
        )


def _leaf(model: object) -> int:
    size = getattr(model, "min_samples_leaf", 1)
    return size if isinstance(size, int) else 1
