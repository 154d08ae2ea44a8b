"""What a run's tasks share: the table, and scikit-learn's configuration."""

import operator
from functools import partial

import sklearn

from tenfold.runtime.cluster import _Session, connected
from tenfold.runtime.parallel import run_tasks


def test_the_table_stays_on_every_worker_of_an_idle_cluster(cluster):
    def drops_planned(dask_scheduler):
        manager = dask_scheduler.extensions["amm"]
        assert manager.running
        manager.pending = {}
        try:
            return [each.ts.key for policy in manager.policies for each in policy.run()]
        finally:
            del manager.pending

    client, table = cluster.client, (10, 20, 30)
    session = _Session(client)
    assert [value for value, _ in session.run(partial(operator.getitem, table), [0, 2])] == [10, 30]
    future = session._send(table)
    (unheld,) = client.scatter([(1, 2)], broadcast=True, hash=False)
    drops = client.run_on_scheduler(drops_planned)
    assert future.key not in drops
    assert len(client.who_has([future])[future.key]) == 2
    assert unheld.key in drops or len(client.who_has([unheld])[unheld.key]) == 1


def test_tasks_on_a_cluster_run_under_the_callers_configuration(cluster):
    def setting(name):
        return sklearn.get_config()[name]

    with sklearn.config_context(working_memory=7), connected(cluster.client, 1):
        assert run_tasks(partial(setting), ["working_memory"], 1, portable=True) == [7]
