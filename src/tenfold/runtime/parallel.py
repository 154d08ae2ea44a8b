"""Independent tasks on threads.

Tasks return their results, and take their seeds from their index, so the outcome does not depend on
the number of threads. Only the outermost call is parallel, and each task holds BLAS and OpenMP to one thread.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from numbers import Integral
from typing import Any, Generic, TypeVar, cast

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

from tenfold.errors import InputError
from tenfold.findings import Finding, collecting, relay

Item = TypeVar("Item")
Result = TypeVar("Result")

# Set inside a task: the flag that tells it to stop.
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)
# Set while a cluster is connected: runs tasks there, and yields each one's result and findings in order.
Remote = Callable[[Any, list[Any]], Iterator[tuple[Any, list[Finding]]]]
_cluster: ContextVar[Remote | None] = ContextVar("cluster", default=None)
_cores = cache(joblib.cpu_count)


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for: -1 is every core, -2 all but one. Inside a task, 1."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of threads, or -1 for every core; got {n_jobs!r}.")
    if n_jobs is None or _stop.get() is not None:
        return 1
    return int(n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs))


def run_tasks(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None,
    on_result: Callable[[Result], None] | None = None,
    *,
    portable: bool = False,
) -> list[Result]:
    """`function(item)` for each item, in order. Findings reach the caller in the same order.

    `portable` tasks go to the cluster, if there is one. Their function must be a `functools.partial` of a
    module's function, whose positional arguments are what all the tasks share.
    """
    results = []
    for result in stream_tasks(function, items, n_jobs, portable=portable):
        results.append(result)
        if on_result is not None:
            on_result(result)
    return results


def stream_tasks(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None, *, portable: bool = False
) -> Iterator[Result]:
    """`run_tasks`, yielding each result in turn so that the caller need not hold them all."""
    items = list(items)
    if portable and (remote := _cluster.get()) is not None and _stop.get() is None:
        for result, findings in remote(function, items):
            relay(findings)
            yield result
        return
    threads = min(thread_count(n_jobs), len(items))
    if threads <= 1:
        for item in items:
            checkpoint()
            yield function(item)
        return
    stop, function = threading.Event(), with_callers_settings(function)
    pool = ThreadPoolExecutor(threads, thread_name_prefix="tenfold")
    try:
        with _limited(1, "blas", "openmp"):
            pending = deque(pool.submit(_run_task, function, item, stop) for item in items)
            while pending:
                result, findings = pending.popleft().result()
                relay(findings)
                yield result
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _run_task(
    function: Callable[[Item], Result], item: Item, stop: threading.Event
) -> tuple[Result, list[Finding]]:
    token = _stop.set(stop)
    try:
        # The caller has set the limits that are process-wide. Those of MKL and OpenMP are each thread's own.
        with _limited(1, "blas", "openmp"), collecting() as findings:
            return function(item), findings
    finally:
        _stop.reset(token)


def with_callers_settings(function: Callable[..., Result]) -> Callable[..., Result]:
    """`function` under this thread's configuration of scikit-learn, which no other thread inherits."""
    sklearn = sys.modules.get("sklearn")  # reading a file runs tasks too, and must not wait for this import
    return function if sklearn is None else partial(_configured, sklearn.get_config(), function)


def _configured(settings: dict[str, Any], function: Callable[..., Result], *arguments: object) -> Result:
    from sklearn import config_context

    with config_context(**settings):
        return function(*arguments)


@contextmanager
def running_on(remote: Remote | None) -> Iterator[None]:
    """Send the block's portable tasks to a cluster or, with None, keep them here."""
    token = _cluster.set(remote)
    try:
        yield
    finally:
        _cluster.reset(token)


def has_cluster() -> bool:
    return _cluster.get() is not None


def run_on_worker(
    function: Callable[..., Result], item: object, *shared: object
) -> tuple[Result, list[Finding]]:
    """One task on a cluster's worker, held to one thread as it would be here."""
    return _run_task(partial(function, *shared), item, threading.Event())


def checkpoint() -> None:
    """End this task if its caller has given up, as after Ctrl-C. Long loops call it once a step."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise CancelledError


@contextmanager
def blas_threads(n_jobs: int | None) -> Iterator[None]:
    """Hold BLAS to at most `n_jobs` threads."""
    with _limited(thread_count(n_jobs), "blas"):
        yield


def _limited(threads: int, *kinds: str) -> AbstractContextManager[Any]:
    """Limit only the libraries that are above `threads`, so that no task restores a limit that another has set."""
    libraries = _libraries("sklearn" in sys.modules)
    wanted = (each for each in libraries.lib_controllers if each.user_api in kinds)
    above = [each.filepath for each in wanted if (each.num_threads or 1) > threads]
    return libraries.select(filepath=above).limit(limits=threads) if above else nullcontext()


@cache
def _libraries(with_sklearn: bool) -> Any:
    """The loaded libraries that start threads. The search is slow, so it is repeated only for scikit-learn's OpenMP."""
    return ThreadpoolController()


def root_seed(random_state: object) -> int:
    """One integer from any `random_state` that scikit-learn accepts. None draws a fresh one."""
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state) % 2**63  # compiled loops take it in one word
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    raise InputError(f"The seed (random_state) must be a whole number, 0 or more; got {random_state!r}.")


def task_rng(seed: int, *index: int) -> np.random.Generator:
    """The random stream of the task at `index`: independent of every other task's and seed's."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=index))


class cached_without_lock(Generic[Result]):
    """`functools.cached_property` without the lock that, before Python 3.12, all instances share."""

    def __init__(self, method: Callable[[Any], Result]) -> None:
        self.method = method

    def __get__(self, instance: Any, owner: type) -> Result:
        if instance is None:
            return cast(Result, self)
        value = vars(instance)[self.method.__name__] = self.method(instance)
        return value
