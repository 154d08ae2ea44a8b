"""What the main job takes for the size of memory, and which jobs it refuses."""

import tracemalloc
from contextlib import ExitStack, nullcontext
from functools import partial

import numpy as np
import pandas as pd
import pytest

import tenfold
from tenfold.estimator.family import Shape
from tenfold.runtime import cluster, machine, parallel
from tenfold.study.compare.candidates import Candidate
from tenfold.study.compare.memory import _LIBRARIES, fits_at_once

LARGE = Shape(rows=1_000_000, columns=5, numeric=5, terms=5, classes=0, fits=2, dependent=False)


@pytest.mark.parametrize(
    ("membership", "limited"),
    [
        ("0::/jobs/mine/step", "jobs/mine/memory.max"),
        ("4:memory:/jobs/mine\n1:cpu:/\n0::/", "memory/jobs/mine/memory.limit_in_bytes"),
        ("4:memory:/known/only/to/the/host", "memory/memory.limit_in_bytes"),
        ("nonsense", "memory.max"),
    ],
)
def test_the_limit_of_any_cgroup_that_holds_the_process_counts(membership, limited, tmp_path, monkeypatch):
    files = {
        "own": membership,
        "jobs/mine/step/memory.max": "max",
        "jobs/other/memory.max": "1",
        limited: "5000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "own")
    assert machine.memory() == 5000


def test_a_job_is_not_refused_the_memory_that_it_was_seen_to_take(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: pd.Categorical(rng.integers(50, size=21_000)) for name in "abcd"})
    frame["y"] = rng.normal(size=len(frame))
    run = partial(tenfold.fit, target="y", models="linear", jobs=1)
    run(frame[:300])  # so that imports are not counted
    tracemalloc.start()
    try:
        run(frame)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    monkeypatch.setattr(machine, "memory", lambda: _LIBRARIES + peak / 4)
    with pytest.raises(tenfold.InputError, match="needs at least"):
        run(frame)
    monkeypatch.setattr(machine, "memory", lambda: _LIBRARIES + peak)
    with pytest.raises(ZeroDivisionError):  # it has started, and need not finish
        run(frame, progress=lambda done, total: total / done)


@pytest.mark.parametrize(
    "small",
    [
        tenfold.RandomForestRegressor(max_depth=6),
        tenfold.RandomForestRegressor(min_samples_leaf=np.int64(100)),
        tenfold.BaggingRegressor(tenfold.Ridge(), 500),
    ],
)
def test_only_an_ensemble_of_full_trees_is_charged_for_them(small, monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: 2e9)
    assert fits_at_once(LARGE, [Candidate("mine", small)], 1) == 1
    with pytest.raises(tenfold.InputError, match="needs at least"):
        fits_at_once(LARGE, [Candidate("mine", tenfold.RandomForestRegressor())], 1)


def test_local_workers_take_this_machines_memory_and_others_do_not(monkeypatch):
    class NoClient(nullcontext):
        def __init__(self, scheduler, **settings):
            super().__init__()

    monkeypatch.setattr(pytest.importorskip("distributed"), "Client", NoClient)
    monkeypatch.setattr(cluster, "_local_cluster", nullcontext)
    monkeypatch.setattr(machine, "memory", lambda: 0.6e9)
    ridge = [Candidate("ridge", tenfold.Ridge())]
    with parallel.running_on(lambda function, items: iter(())):
        with ExitStack() as stack:
            cluster._client("local", 2, stack)
            with pytest.raises(tenfold.InputError, match="fewer --jobs"):
                fits_at_once(LARGE, ridge, 2)
        assert fits_at_once(LARGE, ridge, 2) == 2
