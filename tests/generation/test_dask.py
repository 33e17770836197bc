import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask
import distributed
import numpy as np
import psutil
import pytest
import xarray as xr

import emulib
from emulib.generation import dispatch
from emulib.generation.runner import FailedRunsWarning
from emulib.progress import listening
from emulib_backends.samplers import Sobol
from troubled import truth, wait_for


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


def test_the_command_makes_the_same_dataset_on_a_cluster(cluster, simulator, path, cli):
    recipe = simulator.recipe_file(6, top="draws = 2")
    assert cli("generate", recipe, "-o", path, "--scheduler", cluster.scheduler_address)[0] == 0
    assert simulator.all_ended()
    xr.testing.assert_identical(emulib.open_dataset(path), emulib.generate(recipe, workers=1))


def test_a_segfault_costs_no_worker(cluster, simulator):
    simulator.cause("segfault", above=0.75)
    with distributed.Client(cluster, set_as_default=False) as client:
        workers = set(client.nthreads())
        with pytest.warns(FailedRunsWarning, match="1 of 4 runs failed.*signal 11"):
            emulib.generate(simulator, Sobol(), 4, executor=client.get_executor(pure=False))
        assert set(client.nthreads()) == workers


def test_an_interruption_ends_the_runs_on_the_workers(cluster, simulator):
    simulator.cause("hang", above=0.75)

    def listener(_, done, total):
        if done == 1:
            wait_for(simulator.hung)
            raise KeyboardInterrupt

    with listening(listener), pytest.raises(KeyboardInterrupt):
        emulib.generate(simulator, Sobol(), 4, scheduler=cluster.scheduler_address)
    wait_for(simulator.all_ended)


def test_the_runs_of_a_killed_worker_are_done_by_another(cluster, simulator):
    simulator.cause("hang", above=0.75)
    with ThreadPoolExecutor(1) as background:
        future = background.submit(
            emulib.generate, simulator, Sobol(), 4, scheduler=cluster.scheduler_address
        )
        [pid] = wait_for(simulator.hung)
        simulator.mend("hang")
        psutil.Process(pid).parent().kill()
    np.testing.assert_array_equal(future.result()["y"], truth(future.result()))
    wait_for(simulator.all_ended)


def test_a_scheduler_that_does_not_answer_is_named(simulator, path, cli):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        status, _, err = cli(
            "generate", simulator.recipe_file(), "-o", path, "--scheduler", address
        )
    assert status == 1
    assert f"no Dask scheduler answers at {address}" in err


def test_a_missing_dask_says_how_to_install_it(simulator, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(emulib.BackendError, match=r"\[dask\] extra"):
        emulib.generate(simulator, Sobol(), 2, scheduler="unused")


def test_a_cluster_without_workers_says_so_and_goes_on_when_one_comes(simulator, monkeypatch):
    monkeypatch.setattr(dispatch, "_PATIENCE", 0.05)
    empty = distributed.LocalCluster(
        n_workers=0,
        processes=False,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    messages = []

    def start_a_worker(message, *_, **__):
        messages.append(message)
        empty.scale(1)

    monkeypatch.setattr(dispatch, "warnings", SimpleNamespace(warn=start_a_worker))
    with empty:
        data = emulib.generate(simulator, Sobol(), 2, scheduler=empty.scheduler_address)
    assert "no workers, and 2 runs wait" in messages[0]
    np.testing.assert_array_equal(data["y"], truth(data))
