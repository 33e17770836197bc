import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import emulib
from emulib.jit.blocks import in_blocks, on_threads

ROWS = np.arange(40_000.0)


def blas_threads():
    return min(
        (library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"),
        default=1,
    )


@pytest.mark.parametrize("allowed", [1, 2])
def test_tasks_use_as_many_threads_as_blas_may_and_leave_that_as_it_was(allowed):
    with threadpool_limits(allowed):
        before, seen = blas_threads(), set()
        together = threading.Barrier(before)

        def double(task):
            if threading.get_ident() not in seen:
                seen.add(threading.get_ident())
                together.wait(60)
            return 2 * task

        assert on_threads(double, range(9)) == list(range(0, 18, 2))
        assert (len(seen), blas_threads()) == (before, before)


def test_blocks_leave_no_seam():
    assert np.array_equal(in_blocks(np.add, 1000, ROWS, ROWS), 2 * ROWS)


def batch(n):
    return dict(Omega_m=np.linspace(0.28, 0.3, n), ombh2=0.022, h=0.7, ns=0.96, sigma8=0.8, mnu=0)


@pytest.mark.parametrize(
    "options", [{}, {"h_units": True}, {"extrapolate": True, "h_units": True}], ids=str
)
def test_two_threads_give_the_numbers_of_one(options, engine):
    model, results = emulib.load("hmcode@1"), []
    for allowed in (1, 2):
        with threadpool_limits(allowed):
            results.append(model.power(np.geomspace(0.1, 1, 400), 0.5, **options, **batch(8000)))
    assert np.array_equal(*results)


def test_a_point_outside_is_counted_in_the_whole_batch(engine):
    cosmology = batch(9000) | {"ns": np.where(np.arange(9000) == 8765, 2.0, 0.96)}
    with threadpool_limits(2), pytest.raises(emulib.DomainError, match="point 8765 of 9000"):
        emulib.load("hmcode@1").power(np.geomspace(0.1, 1, 400), 0.5, **cosmology)
