"""The switch from NumPy to the kernels, in processes of their own."""

import os
import subprocess
import sys

import pytest

START = """
import sys, numpy as np, emulib
from emulib.numerics.programs import KERNELS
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


@pytest.mark.parametrize("fault", ["RuntimeError", "OSError"])
def test_a_cache_that_cannot_be_used_only_costs_time(fault, monkeypatch):
    import numba

    from emulib.numerics import kernels

    def njit(function, cache=False, **options):
        if cache:
            raise {"RuntimeError": RuntimeError, "OSError": OSError}[fault]
        return type("Uncached", (), {"compile": staticmethod(lambda signature: "compiled anew")})

    monkeypatch.setattr(numba, "njit", njit)
    assert kernels.compile_run() == "compiled anew"


def test_numba_can_be_switched_off():
    run(
        "assert np.array_equal(steadily(), first) and 'numba' not in sys.modules",
        NUMBA_DISABLE_JIT="1",
    )


def test_a_numba_that_cannot_be_imported_costs_a_warning_and_no_chain():
    run("""
import warnings
sys.modules["numba"] = None
KERNELS.seconds_in_numpy = 1
with warnings.catch_warnings(record=True, action="always") as caught:
    assert np.array_equal([power(), power()], [first, first])
assert ["without Numba" in str(each.message) for each in caught] == [True]
""")
