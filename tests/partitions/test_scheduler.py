import socket
import threading
from types import SimpleNamespace

import pytest
from pandas.testing import assert_frame_equal
from sklearn.dummy import DummyRegressor

import tenfold
from support import command, mixed_frame
from tenfold.runtime import parallel
from tenfold.runtime.cluster import _Session
from tenfold.study.prepare.fold_rows import FoldRows

OPTIONS = {"models": "ridge,forest", "folds": 4}


@pytest.fixture(scope="module")
def at_home():
    return tenfold.fit(mixed_frame(), "y", **OPTIONS)


def assert_same_study(study, expected):
    for part in ("leaderboard", "assessment", "held_out", "findings"):
        assert_frame_equal(getattr(study, part), getattr(expected, part), check_exact=True)
    forests = [each.models["forest"].predict(mixed_frame(1)).tolist() for each in (study, expected)]
    assert forests[0] == forests[1]


def test_a_cluster_gives_the_same_results_and_gets_the_table_once(cluster, at_home, monkeypatch):
    sent, scatter = [], cluster.client.scatter
    monkeypatch.setattr(
        cluster.client, "scatter", lambda values, **options: sent.extend(values) or scatter(values, **options)
    )
    with pytest.importorskip("distributed").get_task_stream(cluster.client) as stream:
        assert_same_study(tenfold.fit(mixed_frame(), "y", scheduler=cluster.client, **OPTIONS), at_home)
    assert sum(isinstance(value, FoldRows) for value in sent) == 1
    # Three candidates on four folds, two refits, and then the final forest's trees.
    assert len(stream.data) > 3 * 4 + 2
    assert len({task["worker"] for task in stream.data}) == 2


def test_a_worker_lost_in_mid_run_costs_only_time(cluster, at_home):
    def stop_a_worker(done, total):
        if done == 1:
            lost = cluster.workers.pop()
            lost.kill()
            lost.wait()

    assert_same_study(
        tenfold.fit(mixed_frame(), "y", scheduler=cluster.address, progress=stop_a_worker, **OPTIONS), at_home
    )
    assert len(cluster.client.nthreads()) == 1
    cluster.add_worker()
    cluster.client.wait_for_workers(2, timeout=120)


def test_a_scheduler_that_cannot_be_reached_is_a_clear_error(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("tenfold.runtime.cluster.CONNECT_SECONDS", 0.5)
    mixed_frame().to_csv(tmp_path / "table.csv")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # held, and never listening
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        result = command(
            "fit", tmp_path / "table.csv", "--target", "y", "--out", tmp_path, "--scheduler", address
        )
    assert result.exit_code == 2
    assert f"Cannot reach a Dask scheduler at {address}" in result.stderr


def test_a_model_that_cannot_be_pickled_is_a_clear_error(cluster):
    class Locked(DummyRegressor):
        lock = threading.Lock()

    with pytest.raises(tenfold.InputError, match=r"cannot be pickled.*lock"):
        tenfold.fit(mixed_frame(), "y", models={"locked": Locked()}, scheduler=cluster.client)


def test_local_workers_that_do_not_start_get_the_usual_remedy(monkeypatch):
    def fail(**settings):
        raise RuntimeError("Nanny failed to start.")

    monkeypatch.setattr(pytest.importorskip("distributed"), "LocalCluster", fail)
    with pytest.raises(tenfold.InputError, match="__main__"):
        tenfold.fit(mixed_frame(), "y", scheduler="local")


def test_an_empty_address_is_refused_before_any_connection(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("distributed"), "Client", type("NoClient", (), {}))
    with pytest.raises(tenfold.InputError, match="is empty"):
        tenfold.fit(mixed_frame(), "y", scheduler=" ")


@pytest.mark.parametrize("address", ["http://127.0.0.1:1", "tcp://127.0.0.1", "127.0.0.1:port"])
def test_a_malformed_address_is_refused_before_any_connection(address, monkeypatch):
    class NoClient:
        def __init__(self, *_, **__):
            pytest.fail("A client was made.")

    monkeypatch.setattr(pytest.importorskip("distributed"), "Client", NoClient)
    with pytest.raises(tenfold.InputError, match="tcp://HOST:PORT"):
        tenfold.fit(mixed_frame(), "y", scheduler=address)


def test_a_cluster_that_fails_under_the_final_forest_stops_the_run_and_does_not_change_the_winner():
    def remote(function, items):
        if function.func.__name__ == "_grow_batch":
            _Session(SimpleNamespace(status="closed"))._wait_for_a_worker()
        return (parallel.run_on_worker(function, item) for item in items)

    with parallel.running_on(remote), pytest.raises(tenfold.TenfoldError, match="scheduler was lost"):
        tenfold.fit(mixed_frame(), "y", models="forest", folds=2)
