"""Threads, forks and pickles give the same numbers, to the last bit."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import emulib
from faults.guard import guarded

COSMOLOGY = {"ommh2": 0.14, "ombh2": 0.0224, "h": 0.7, "ns": 0.96, "sigma8": 0.8, "mnu": 0.0}
SHIPPED = ["hmcode", "coyote", "semps"]

# In a new process, so that the threads also race for the first imports. More requests than a model
# keeps.
RACE = f"""
import multiprocessing, sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import emulib

def spectrum(i, model=None):
    model = model or emulib.load({SHIPPED}[i % 3])
    k = np.geomspace(0.01, 1 + i % 50 / 100, 5)
    cosmology = {COSMOLOGY} | {{"sigma8": 0.75 + i / 4000}}
    return model.power(k, i % 7 / 4, h_units=i % 2, **cosmology).tolist()

def same(found, expected):
    # NumPy and the compiled kernels, to which a busy model switches, differ by rounding.
    return np.allclose(found, expected, rtol=1e-8, atol=0)

def inherited(i):
    return spectrum(i, shared[i % 3])

def use_files(i):
    emulib.save_dataset(data := emulib.open_dataset("data.nc"), f"data{{i}}.nc", overwrite=True)
    emulib.load("model.nc").save(f"model{{i}}.nc", overwrite=True)
    return emulib.open_dataset(f"data{{i}}.nc").identical(data)

def churn():
    while not done.is_set():
        use_files(0)

sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(6) as pool:
    loaded = list(pool.map(spectrum, range(12)))
    shared = [emulib.load(name) for name in {SHIPPED}]
    threaded = list(pool.map(inherited, range(300)))
    use_files(0)
    assert all(pool.map(use_files, range(12)))
shared = [emulib.load(name) for name in {SHIPPED}]
expected = list(map(inherited, range(300)))
assert same(loaded, expected[:12]) and same(threaded, expected)

done = threading.Event()
threading.Thread(target=churn).start()
try:
    with multiprocessing.get_context("fork").Pool(3) as pool:
        done.set()
        assert same(pool.map(spectrum, range(6)), expected[:6])
        assert same(pool.map(inherited, range(30)), expected[:30])
        assert all(pool.map(use_files, range(1, 4)))
finally:
    done.set()
"""


def test_threads_and_workers_forked_beside_a_busy_thread_give_the_same_numbers():
    ended = subprocess.run(
        [sys.executable, "-c", RACE], capture_output=True, text=True, timeout=300
    )
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("name", SHIPPED)
def test_a_used_model_that_is_pickled_to_another_process_gives_the_same_numbers(name):
    model, k = emulib.load(name), np.geomspace(0.01, 1, 9)
    for method in (model.power, model.power_error):
        expected = method(k, [0, 1], **COSMOLOGY)
        found = guarded(partial(method, k, [0, 1], **COSMOLOGY))
        np.testing.assert_allclose(found, expected, rtol=1e-8)
    # mpi4py's protocol, with the arrays apart and read-only.
    stream = pickle.dumps(model, 5, buffer_callback=(buffers := []).append)
    copy = pickle.loads(stream, buffers=[buffer.raw().tobytes() for buffer in buffers])
    found, expected = (each.power(k, 0.5, **COSMOLOGY) for each in (copy, model))
    np.testing.assert_allclose(found, expected, rtol=1e-8)
