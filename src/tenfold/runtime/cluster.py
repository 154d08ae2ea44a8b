"""Running portable tasks on a Dask cluster. Only this module talks to the scheduler."""

import logging
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4

from tenfold import __version__
from tenfold.errors import InputError, TenfoldError, printable
from tenfold.findings import Finding
from tenfold.runtime import parallel

CONNECT_SECONDS = 4
# How long a cluster may have no workers, at the start or after losing them, before the run gives up.
WORKER_SECONDS = 30
_RESENDS = 3
# How many workers "local" has started. They share this machine's memory.
local_workers: ContextVar[int] = ContextVar("local_workers", default=0)


class ClusterError(TenfoldError):
    """The cluster has failed, which is no fault of the model that was being fitted."""


@contextmanager
def connected(scheduler: Any, jobs: int) -> Iterator[None]:
    """Send portable tasks to a scheduler's address, a client, or "local" workers. None changes nothing."""
    if scheduler is None:
        yield
        return
    with ExitStack() as stack:
        session = _Session(_client(scheduler, jobs, stack))
        stack.callback(session.sent.clear)
        session.check_workers()
        stack.enter_context(parallel.running_on(session.run))
        yield


def _client(scheduler: Any, jobs: int, stack: ExitStack) -> Any:
    try:
        from distributed import Client
        from distributed.comm import get_address_host
    except ImportError:
        raise InputError('--scheduler needs Dask. Install the extra, as in pip install ".[dask]".') from None
    if isinstance(scheduler, Client):
        return scheduler
    if scheduler == "local":
        workers = parallel.thread_count(jobs)
        scheduler = stack.enter_context(_local_cluster(workers))
        stack.callback(local_workers.reset, local_workers.set(workers))
    elif isinstance(scheduler, str) and not scheduler.strip():
        raise InputError("--scheduler is empty. Give an address as tcp://HOST:PORT, or local.")
    try:
        if isinstance(scheduler, str):
            get_address_host(scheduler)  # a client with a malformed address hangs, and prints a traceback
        return stack.enter_context(Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {printable(scheduler)} ({printable(error)}). Start one with "
            "`dask scheduler`, give its address as tcp://HOST:PORT, or use --scheduler local."
        ) from None


def _local_cluster(workers: int) -> Any:
    from distributed import LocalCluster

    try:
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=None,
            host="127.0.0.1",
            silence_logs=logging.ERROR,
            dashboard_address=None,
            # Even with no dashboard, the scheduler would take port 8787, and warn if another cluster had it.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        )
    except RuntimeError as error:
        raise InputError(
            f"The local workers did not start ({printable(error)}). Each imports the main script, so a script "
            'must call tenfold.fit under `if __name__ == "__main__":`.'
        ) from None


def _installed_version() -> str:
    return __version__


def _never_run(*_: object) -> None:
    """The function of the tasks that only wait."""


@dataclass
class _Sent:
    """A value on the workers, and the tasks that keep it on each of them."""

    value: object  # kept, so that its id stays its own
    future: Any
    gate: Any
    holders: list[Any] = field(default_factory=list)


class _Session:
    """One run's tasks. What they share is sent to each worker once, and stays there for the whole run."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.sent: dict[int, _Sent] = {}

    def check_workers(self) -> None:
        self._wait_for_a_worker()
        try:
            versions = set(self.client.run(_installed_version).values())
        except Exception as error:  # what a failed import becomes depends on Dask's version
            raise InputError(
                f"A worker cannot run tenfold ({printable(error)}). Install it on every machine."
            ) from None
        if versions - {__version__}:
            raise InputError(
                f"Workers have tenfold {', '.join(sorted(versions))}. Install {__version__} on every machine."
            )

    def run(self, function: "partial[Any]", items: list[Any]) -> Iterator[tuple[Any, list[Finding]]]:
        from distributed import KilledWorker

        done, bare = 0, parallel.with_callers_settings(partial(function.func, **function.keywords))
        for _ in range(_RESENDS):
            try:
                shared = [self._send(value) for value in function.args]
                futures = deque(self._submit(bare, item, shared) for item in items[done:])
                while futures:
                    yield self._result(futures.popleft())
                    done += 1
                return
            except (CancelledError, KilledWorker, OSError):
                # The scheduler runs a lost task again by itself. This is for when every copy of the table is lost.
                self.sent.clear()
                self._wait_for_a_worker()
        raise ClusterError(
            "The cluster keeps losing its workers, perhaps for lack of memory. See their logs."
        )

    def _submit(self, function: Any, item: object, shared: list[Any]) -> Any:
        # Dask would take a tuple or a list for a part of its graph, so the item travels in a partial.
        task = partial(parallel.run_on_worker, function, item)
        try:
            return self.client.submit(task, *shared, key=f"tenfold-{uuid4().hex}")
        except TypeError as error:
            raise InputError(
                f"A model cannot be pickled, so it cannot be sent to a worker ({printable(error.__cause__)}). "
                "Leave it out, or run with no scheduler."
            ) from None

    def _send(self, value: object) -> Any:
        """The future of a value that is on every worker.

        Dask's memory manager keeps only as many copies as there are tasks that wait for the value. So one task
        for each worker waits for it, and for a gate that needs a resource which no worker has. Unlike a change
        to the manager's settings, this ends with the client, and leaves the cluster's other users alone.
        """
        client, new = self.client, id(value) not in self.sent
        if new:
            gate = client.submit(_never_run, resources={"tenfold-never": 1}, pure=False)
            self.sent[id(value)] = _Sent(value, client.scatter([value], hash=False)[0], gate)
        sent = self.sent[id(value)]
        for _ in range(len(client.nthreads()) - len(sent.holders)):
            sent.holders.append(client.submit(_never_run, sent.future, sent.gate, pure=False))
        if new:
            client.replicate([sent.future])
        return sent.future

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:
                if future.status == "error":
                    raise
                self._wait_for_a_worker()

    def _wait_for_a_worker(self) -> None:
        try:
            if self.client.status == "running":
                self.client.wait_for_workers(1, timeout=WORKER_SECONDS)
                return
        except TimeoutError:
            raise ClusterError(
                f"The Dask scheduler has had no workers for {WORKER_SECONDS} seconds. Start some with "
                "`dask worker ADDRESS`."
            ) from None
        except (OSError, CancelledError):
            pass
        raise ClusterError(
            "The connection to the Dask scheduler was lost. Start it again, and repeat the run."
        )
