import random
import warnings

import attrs
import numpy as np
import pytest
import xarray as xr

import emulib
from emulib.generation.runner import FailedRunsWarning, RepeatedDrawsWarning
from emulib_backends.samplers import Given, Sobol

SPACE = emulib.ParameterSpace({"a": (0, 1)})


def simulator_with(function):
    @attrs.frozen
    class Random(emulib.Simulator):
        space, outputs, run = SPACE, (emulib.Output("y"),), function

    return Random()


def test_each_run_has_its_own_stream_on_any_workers_and_after_a_resume(path):
    simulator = simulator_with(lambda self, a, rng: {"y": rng.random()})
    with warnings.catch_warnings(action="error", category=RepeatedDrawsWarning):
        at_once = emulib.generate(simulator, Sobol(), 6, workers=2)
    emulib.generate(simulator, Sobol(), 2, path=path, workers=1)
    xr.testing.assert_identical(
        emulib.generate(simulator, Sobol(), 6, path=path, workers=1), at_once
    )
    emulib.generate(simulator, Given({"a": [0.5]}), path=path, workers=1)
    data = emulib.generate(simulator, Given({"a": [0.5, 0.5]}), path=path, workers=1)
    apart = emulib.generate(simulator, Given({"a": [0.1, 0.2]}), workers=1)
    assert len({*data["y"].values, *apart["y"].values}) == 10


def test_one_run_takes_a_seed_or_a_generator_and_else_draws_anew():
    simulator, rng = (
        simulator_with(lambda self, a, rng: {"y": rng.random()}),
        np.random.default_rng(3),
    )
    found = [simulator.simulate(a=0, rng=given)["y"] for given in (3, rng, rng)]
    first, second = np.random.default_rng(3).random(2)
    assert found == [first, first, second]
    assert simulator.simulate(a=0)["y"] != simulator.simulate(a=0)["y"]
    emulib.testing.check_simulator(simulator_with(lambda self, a, rng: {"y": a + rng.random()}))


@pytest.mark.parametrize("shared", [np.random.default_rng(), random.Random(1)])
def test_copies_of_a_shared_generator_are_noticed(shared):
    def run(self, a):
        assert a != 0.5  # the next run gets a new worker
        return {"y": a + shared.random()}

    with pytest.warns(FailedRunsWarning), pytest.warns(RepeatedDrawsWarning, match="1 of 3.*`rng`"):
        emulib.generate(simulator_with(run), Given({"a": [0.1, 0.5, 0.9]}), workers=1)


def test_a_shared_generator_that_starts_again_in_a_later_call_is_noticed(path):
    shared = np.random.default_rng(0)
    simulator = simulator_with(lambda self, a: {"y": a + shared.random()})
    with warnings.catch_warnings(action="error", category=RepeatedDrawsWarning):
        emulib.generate(simulator, Sobol(), 2, path=path, workers=1)
    with pytest.warns(RepeatedDrawsWarning):
        emulib.generate(simulator, Sobol(), 4, path=path, workers=1)
