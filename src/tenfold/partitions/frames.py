"""What tenfold asks of Dask's frames. Dask is imported only once one has been passed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tenfold.arrays import Combine, Term
from tenfold.errors import InputError, plural
from tenfold.estimator.passes import combined
from tenfold.interface.lazy import is_dask

# Terms are added up in a tree, and one task holds this many of them in memory.
_TERMS_AT_ONCE = 8


def series_beside(X: Any, column: Any, name: str) -> Any:
    """A Dask series, or a frame's only column, whose partitions can be paired with those of X."""
    remedy = f'Take both from one Dask frame, as in table.drop(columns="{name}") and table["{name}"].'
    if is_dask(column) and len(column.columns) == 1:
        column = column[column.columns[0]]
    if not is_dask(column, "Series"):
        raise InputError(f"X is a Dask frame, so {name} must be a Dask series. {remedy}")
    if column.npartitions != X.npartitions:
        count = plural(X.npartitions, "partition")
        raise InputError(f"X has {count}, but {name} has {column.npartitions:,}. {remedy}")
    return column


def map_beside(function: Callable[..., Any], X: Any, columns: Sequence[Any], meta: Any) -> Any:
    """`function` of each partition and its columns. Rows are paired by position, as they are in memory."""
    return X.map_partitions(function, *columns, meta=meta, enforce_metadata=False, align_dataframes=False)


def delayed_partitions(X: Any, *columns: Any) -> list[Any]:
    """Each partition as a delayed tuple of the frame and its columns.

    They come from one graph, so a shuffle behind them runs once and leaves them in one order. It is
    simplified, so that only the columns in use are read. Full optimising would also join small files, and
    not the same ones for the frame as for a column. The steps that make one partition are fused, so that a
    cluster neither measures nor keeps the frames between them.
    """
    frame = map_beside(_together, X, columns, X._meta).simplify()
    if hasattr(frame.expr, "fuse"):  # Dask 2025.1 lacks it
        frame = type(frame)(frame.expr.lower_completely().fuse())
    return list(frame.to_delayed(optimize_graph=False))


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def add_up(
    term: Callable[..., Term | None], items: Sequence[tuple[Any, ...]], combine: Combine[Term]
) -> Term | None:
    """`term(*item)` of each item, combined in order on the current scheduler. None stands for no rows.

    An item starts with one of `delayed_partitions`.
    """
    import dask

    measure = dask.delayed(partial(term), name="tenfold-term", pure=False)
    join = dask.delayed(partial(combined, combine), name="tenfold-total", pure=False)
    terms = [measure(*item) for item in items]
    while len(terms) > 1:
        terms = [join(*terms[at : at + _TERMS_AT_ONCE]) for at in range(0, len(terms), _TERMS_AT_ONCE)]
    if not terms:
        return None
    # A partition that is read and measured in one task is never stored, and so never spilled or moved.
    # Dask's fusion loses tasks of some longer graphs, such as those of `from_delayed`.
    read_in_one_task = not any(getattr(task, "dependencies", True) for task in items[0][0].dask.values())
    with dask.config.set({"optimization.fuse.delayed": read_in_one_task}):
        total: Term | None = terms[0].compute()
    return total
