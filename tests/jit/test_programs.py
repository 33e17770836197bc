"""The switch from NumPy to the kernels, in processes of their own."""

import os
import struct
import subprocess
import sys

import numpy as np
import pytest

from emulib.jit.compiler import KERNELS, Program, compile
from emulib.jit.guards import unless_none

START = """
import sys, numpy as np, emulib
from emulib.jit.compiler import KERNELS
model, k = emulib.load("hmcode"), np.geomspace(0.01, 5, 50)
def power(sigma8=0.8):
    return model.power(k, 0.5, ommh2=0.14, ombh2=0.022, h=0.7, ns=0.96, sigma8=sigma8, mnu=0.06)
def steadily():
    while not KERNELS.wanted and KERNELS.seconds_in_numpy < 0.5:
        power()
    return power()
first = power()
"""


def run(script, **environment):
    command = [sys.executable, "-W", "error::UserWarning", "-c", START + script]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_first_spectrum_loads_nothing_heavy_and_steady_use_switches_unseen():
    run("""
assert not {"numba", "jax", "scipy", "sklearn", "xarray", "pandas", "pint"} & sys.modules.keys()
np.testing.assert_allclose(steadily(), first, rtol=1e-12)
assert KERNELS.run is not None and "jax" not in sys.modules
import multiprocessing
with multiprocessing.get_context("fork").Pool(2) as pool:
    np.testing.assert_allclose(pool.map(power, [0.8, 0.8]), [first, first], rtol=1e-12)
""")


def test_damaged_or_unwritable_machine_code_in_the_cache_only_costs_time(tmp_path, monkeypatch):
    import numba

    from emulib.jit.kernels import _ChecksummedCache

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def hits():
        function = numba.njit(lambda x: x * x + 1)
        function._cache = _ChecksummedCache(function.py_func)
        assert function(3.0) == 10
        return function.stats.cache_hits.total()

    assert [hits(), hits()] == [0, 1]
    for pattern in ("*.nbc", "*.nbi"):
        [path] = tmp_path.rglob(pattern)
        data = bytearray(path.read_bytes())
        data[len(data) // 3 : len(data) // 3 + 64] = bytes(64)
        path.write_bytes(data)
        assert [hits(), hits()] == [0, 1]
    path.unlink()
    path.mkdir()
    assert hits() == 0


def test_numba_can_be_switched_off():
    run(
        "assert np.array_equal(steadily(), first) and 'numba' not in sys.modules",
        NUMBA_DISABLE_JIT="1",
    )


@pytest.mark.parametrize(
    "fault",
    [
        'sys.modules["numba"] = None',
        "import numba; numba.config.DISABLE_JIT = 1",  # as .numba_config.yaml may set it
        """
class Interrupt:
    def find_spec(self, name, *_):
        if name == "numba.core.dispatcher":
            sys.meta_path.remove(self)
            raise KeyboardInterrupt
sys.meta_path.insert(0, Interrupt())""",
    ],
    ids=["absent", "disabled", "interrupted"],
)
def test_a_numba_that_cannot_be_loaded_costs_a_warning_and_no_chain(fault):
    run(f"""
import contextlib, warnings
{fault}
KERNELS.seconds_in_numpy = 1
with warnings.catch_warnings(record=True, action="always") as caught:
    with contextlib.suppress(KeyboardInterrupt):
        assert np.array_equal(power(), first)
    assert np.array_equal([power(), power()], [first, first])
assert ["without Numba" in str(each.message) for each in caught] == [True]
""")


def test_a_child_that_is_forked_while_a_thread_is_in_a_call_can_call_too():
    run("""
import os, signal, threading
from emulib.cosmology.power.wide import inputs
growth, inside, forked = inputs.growth, threading.Event(), threading.Event()
def held(*arguments):
    inputs.growth = growth
    inside.set()
    forked.wait()
    return growth(*arguments)
inputs.growth = held
threading.Thread(target=power).start()
inside.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(not np.allclose(power(), first))
forked.set()
assert os.wait()[1] == 0
""")


def short_of_memory(x):
    if not isinstance(x, np.ndarray):
        raise MemoryError
    return 2 * x


def otherwise_when_recorded(x):
    return x * (2 if isinstance(x, np.ndarray) else 2.001)


@pytest.mark.parametrize("formula", [short_of_memory, otherwise_when_recorded])
def test_a_recording_that_fails_or_disagrees_gives_way_to_numpy(formula, engine):
    compiled, x = compile(formula), np.arange(6.0).reshape(3, 2)
    for rows in (x, x, x[:1], x[:1]):
        assert np.array_equal(compiled(rows, [], rows.size), 2 * rows)


def test_the_rounding_of_terms_that_cancel_is_no_disagreement():
    x = np.array([[0.3, 2.0]])
    program = Program(lambda x: (np.exp(x[:, :1] * 1e-9) - 1) - x[:, :1] * 1e-9, x)
    assert abs(program(x)) < 1e-15


def test_a_rare_term_is_recorded_only_when_a_call_needs_it_and_then_only_once(monkeypatch):
    monkeypatch.setattr(KERNELS, "seconds_in_numpy", 1)
    kinds = []

    def formula(x, t):
        def term():
            kinds.append(type(x).__name__)
            return np.maximum(x - 1, 0) * t

        return x * t + unless_none(x > 1, term, rare=True)

    compiled, t = compile(formula), np.array([2.0])
    assert compiled(np.array([[0.5]]), [t], 1) == 1
    one_row = compiled.for_one_row(struct.Struct("d").pack, [1], (1,))
    assert [one_row([0.25], t.tobytes()) for _ in range(300)] == [0.5] * 300
    assert (one_row([3.0], t.tobytes()), kinds) == (None, [])
    assert compiled(np.array([[3.0], [0.5], [2]]), [t], 3).tolist() == [[10], [1], [6]]
    assert one_row([4.0], t.tobytes()) == 14
    assert kinds == ["Recorded", "ndarray"]  # the second checks the first result
    always = compile(formula)
    assert always(np.array([[3.0]]), [t], 1) == 10
    assert always.for_one_row(struct.Struct("d").pack, [1], (1,))([0.5], t.tobytes()) == 1
