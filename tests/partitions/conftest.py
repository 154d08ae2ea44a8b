"""A real scheduler and two worker processes, on loopback."""

import json
import subprocess
import sys
from dataclasses import dataclass

import pytest


@dataclass
class Cluster:
    address: str
    client: object
    workers: list

    def add_worker(self):
        words = [
            "worker",
            self.address,
            "--nthreads",
            "1",
            "--no-nanny",
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        self.workers.append(_dask(*words, "--dashboard-address", "127.0.0.1:0"))


def _dask(*words):
    return subprocess.Popen(
        [sys.executable, "-m", "dask", *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    path = tmp_path_factory.mktemp("dask") / "scheduler.json"
    words = ["--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler, workers = _dask("scheduler", *words, "--scheduler-file", str(path)), []
    try:
        with distributed.Client(scheduler_file=str(path), timeout=120, set_as_default=False) as client:
            running = Cluster(json.loads(path.read_text())["address"], client, workers)
            running.add_worker()
            running.add_worker()
            client.wait_for_workers(2, timeout=120)
            yield running
    finally:
        for process in (*workers, scheduler):
            process.kill()
            process.wait()
