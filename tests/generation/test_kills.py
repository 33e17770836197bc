"""Real processes, ended by real signals."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import xarray as xr

import emulib
import troubled
from emulib.generation import isolation
from emulib.generation.runner import FailedRunsWarning
from emulib_backends.samplers import Sobol
from troubled import truth, wait_for

POOL = """
import concurrent.futures, multiprocessing, sys, emulib, troubled
pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
emulib.generate(sys.argv[1], path=sys.argv[2], executor=pool)
"""


@pytest.fixture
def hanging(simulator):
    """The simulator, set to hang in the last of its 4 runs."""
    a = Sobol().points(simulator.space, 4)[:, 0]
    simulator.cause("hang", above=np.sort(a)[-2])
    return simulator


def before_the_hang(simulator):
    return int(np.argmax(Sobol().points(simulator.space, 4)[:, 0]))


def start(simulator, path, *arguments):
    """A generation in a process of its own, once it hangs and the runs before that are on disk."""
    (scratch := path.with_name("scratch")).mkdir()
    process = subprocess.Popen(
        [sys.executable, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ
        | {"PYTHONPATH": troubled.__file__.removesuffix("troubled.py"), "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job ignores it
    )
    wait_for(lambda: simulator.hung() or process.poll() is not None)
    assert process.poll() is None, process.stderr.read()
    wait_for(lambda: len(list(path.parent.glob("*.runs/*.npz"))) == before_the_hang(simulator))
    return process


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_an_ended_parent_leaves_nothing_running_and_the_command_resumes(
    hanging, path, sent, status
):
    recipe = hanging.recipe_file()
    command = ["generate", recipe, "-o", path, "--workers", "1", "--plugin", troubled.__file__]
    with start(hanging, path, "-m", "emulib", *command) as process:
        process.send_signal(sent)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    wait_for(lambda: hanging.all_ended() and not any(path.with_name("scratch").iterdir()))
    hanging.mend("hang")
    data = emulib.generate(recipe, path=path, workers=1)
    assert len(hanging.started()) == 5
    xr.testing.assert_identical(data, emulib.generate(recipe, workers=1))


def test_the_forked_workers_of_a_killed_parent_do_not_hold_the_output(hanging, path):
    recipe = hanging.recipe_file()
    with start(hanging, path, "-c", POOL, recipe, path) as process:
        pool = psutil.Process(process.pid).children()
        process.kill()
    try:
        hanging.mend("hang")
        data = emulib.generate(recipe, path=path, workers=1)
    finally:
        for worker in pool:
            worker.kill()
    np.testing.assert_array_equal(data["y"], truth(data))
    wait_for(hanging.all_ended)


def test_a_run_killed_from_outside_is_done_again(hanging):
    with ThreadPoolExecutor(1) as background:
        future = background.submit(emulib.generate, hanging, Sobol(), 4, workers=1)
        [pid] = wait_for(hanging.hung)
        hanging.mend("hang")
        os.kill(pid, signal.SIGKILL)
    np.testing.assert_array_equal(future.result()["y"], truth(future.result()))


def test_a_segfault_does_not_break_a_process_pool(simulator):
    simulator.cause("segfault", above=0.75)
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pool, pytest.warns(FailedRunsWarning, match="1 of 4"):
        emulib.generate(simulator, Sobol(), 4, executor=pool)
    wait_for(simulator.all_ended)


def test_runs_lost_with_a_pool_worker_are_not_failures_and_are_resumed(hanging, path):
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pool, ThreadPoolExecutor(1) as background:
        future = background.submit(emulib.generate, hanging, Sobol(), 4, path=path, executor=pool)
        psutil.Process(*wait_for(hanging.hung)).parent().kill()
        with pytest.raises(emulib.SimulationError, match=r"the executor lost.*BrokenProcessPool"):
            future.result()
    wait_for(hanging.all_ended)
    hanging.mend("hang")
    data = emulib.generate(hanging, Sobol(), 4, path=path, workers=1)
    np.testing.assert_array_equal(data["y"], truth(data))
    assert len(hanging.started()) == 5


def test_an_idle_child_ends_when_nothing_stops_it(simulator, monkeypatch):
    monkeypatch.setattr(isolation, "_IDLE_SECONDS", 0.01)
    monkeypatch.setattr(isolation, "stop", lambda token: None)  # as in another process's executor
    emulib.generate(simulator, Sobol(), 1)
    wait_for(simulator.all_ended)
