import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import emulib
from emulib.numerics.blocks import in_blocks

ROWS = np.arange(40_000.0)


def blas_threads():
    return min(
        (library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"),
        default=1,
    )


@pytest.mark.parametrize(("allowed", "threads"), [(1, True), (2, True), (2, False)])
def test_a_batch_uses_as_many_threads_as_blas_may_and_leaves_that_as_it_was(allowed, threads):
    with threadpool_limits(allowed):
        before, seen = blas_threads(), set()
        together = threading.Barrier(before if threads else 1)

        def double(rows):
            if threading.get_ident() not in seen:
                seen.add(threading.get_ident())
                together.wait(60)
            return 2 * rows

        assert np.array_equal(in_blocks(double, (), threads=threads)(ROWS), 2 * ROWS)
        assert (len(seen), blas_threads()) == (together.parties, before)


def test_an_error_in_a_thread_reaches_the_caller():
    def refuse(rows):
        raise emulib.DomainError("no")

    with threadpool_limits(2), pytest.raises(emulib.DomainError):
        in_blocks(refuse, (), threads=True)(ROWS)


def batch(n):
    return dict(Omega_m=np.linspace(0.28, 0.3, n), ombh2=0.022, h=0.7, ns=0.96, sigma8=0.8, mnu=0)


@pytest.mark.parametrize(
    "options", [{}, {"h_units": True}, {"extrapolate": True, "h_units": True}], ids=str
)
def test_two_threads_give_the_numbers_of_one(options):
    model, results = emulib.load("hmcode"), []
    for allowed in (1, 2):
        with threadpool_limits(allowed):
            results.append(model.power([0.1, 1], 0.5, **options, **batch(9000)))
    assert np.array_equal(*results)
