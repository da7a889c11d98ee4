import threading
import time
from functools import partial

import pytest
from dask import config
from distributed import LocalCluster

from featurelab import InputError
from featurelab.evaluation import parallel


@pytest.mark.parametrize("victim", ["scheduler", "worker"])
def test_a_dead_cluster_is_named(victim, monkeypatch):
    monkeypatch.setattr(parallel, "_NO_WORKER_SECONDS", 1)
    settings = {"processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with (
        # As they close, the workers would look for their dead scheduler for half a minute.
        config.set({"distributed.comm.timeouts.connect": "1s"}),
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, **settings) as dask,
        pytest.raises(InputError, match=r"Dask scheduler .* has stopped, or has no worker"),
        parallel.cluster(dask.scheduler_address),
    ):
        for number, _ in enumerate(parallel.run_jobs([partial(time.sleep, 0.05)] * 400)):
            if not number:
                dask.sync(dask.scheduler.close) if victim == "scheduler" else dask.scale(0)


def test_a_lone_worker_with_one_thread_gets_the_work():
    settings = {"processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None, **settings) as dask,
        parallel.cluster(dask.scheduler_address),
    ):
        ((_, thread),) = parallel.run_jobs([lambda: threading.current_thread().name])
    assert "Dask" in thread


def test_an_address_that_is_none_gives_one_line():
    with pytest.raises(InputError, match="No Dask scheduler"), parallel.cluster("nonsense://"):
        pass
