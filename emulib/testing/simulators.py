"""The contract of a simulator."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Output
from emulib.data.space import ParameterSpace
from emulib.errors import DomainError
from emulib.parts.lookup import lookup
from emulib.simulator import Simulator
from emulib.testing.assertions import by_name, pickled_copy, require, require_close, require_domain

Results = Mapping[str, Array]


def check_simulator(simulator: Simulator, point: dict[str, Any] | None = None) -> None:
    """Check that a simulator's runs are as it declares, repeat, and depend on the parameters.

    Cheap draws must equal full runs, an output must not depend on what it `ignores`, and bad input
    must be refused. Whether the numbers are right, only a comparison with another code can tell.
    A `run` that names `rng` gets the same stream each time, so it must repeat too.
    It costs three runs, two more with cheap parameters, and one for each kind of `ignores`.

    Parameters
    ----------
    simulator : Simulator
        What to check.
    point : dict, optional
        Where to run it; by default, near the middle of the space.

    Examples
    --------
    >>> emulib.testing.check_simulator(Oscillator())
    """
    space, outputs = simulator.space, simulator.outputs
    require(isinstance(space, ParameterSpace), "space must be a ParameterSpace")
    require(outputs and all(isinstance(o, Output) for o in outputs), "outputs must be Outputs")
    require(set(simulator.cheap) <= set(space.names), "each cheap parameter must have a range")
    nearby = lookup("sampler", "normal")().points(space, 64)
    if point is None:
        point = by_name(space, nearby[0])
    here = space.stack(point, "the space", "the space")[0]
    twin = pickled_copy(simulator)

    first = simulator.compute(here)
    other = _run_moved(simulator, here, nearby, space.names)
    if other is not None:
        require(
            any(not np.array_equal(other[o.name], first[o.name]) for o in outputs),
            "the outputs must depend on the parameters, and are constant",
        )
    # A simulator that keeps something from one run to the next shows it now.
    contract = (
        "a point must always give one result; if it is random, draw from run's argument `rng`"
    )
    _require_same(outputs, simulator.compute(here), first, contract)
    _check_ignores(twin, here, nearby, first)
    _check_draws(twin, here, nearby, first)
    require_domain(simulator.simulate, space, point)


def _moved(space: ParameterSpace, here: Array, nearby: Array, names: Collection[str]) -> Array:
    """Up to one point of the space that differs from `here` in `names`: in all, if it can."""
    points = np.where(np.isin(space.names, list(names)), nearby, here)
    changes = np.where(space.contains(points), (points != here).sum(axis=1), 0)
    return points[[changes.argmax()]] if changes.any() else points[:0]


def _run_moved(
    simulator: Simulator, here: Array, nearby: Array, names: Collection[str]
) -> Results | None:
    there = _moved(simulator.space, here, nearby, names)
    try:
        return simulator.compute(there) if len(there) else None
    except DomainError:  # as from a table of stored runs
        return None


def _check_ignores(simulator: Simulator, here: Array, nearby: Array, first: Results) -> None:
    for ignored in dict.fromkeys(tuple(output.ignores) for output in simulator.outputs):
        found = _run_moved(simulator, here, nearby, ignored)
        if found is not None:
            outputs = [output for output in simulator.outputs if tuple(output.ignores) == ignored]
            contract = f"an output must not depend on what it ignores, {', '.join(ignored)}"
            _require_same(outputs, found, first, contract)


def _check_draws(simulator: Simulator, here: Array, nearby: Array, first: Results) -> None:
    there = _moved(simulator.space, here, nearby, simulator.cheap)
    if len(there):
        draws = simulator.compute(np.vstack([there, here]))
        for row, full in enumerate([simulator.compute(there), first]):
            draw = {name: values[[row]] for name, values in draws.items()}
            _require_same(simulator.outputs, draw, full, "each cheap draw must equal its full run")


def _require_same(outputs: Any, found: Results, expected: Results, contract: str) -> None:
    for output in outputs:
        name = output.name
        if f"{name}_error" in expected:
            margin = 8 * expected[f"{name}_error"] + 1e-5 * np.abs(expected[name]).max()
            is_near = np.abs(found[name] - expected[name]) <= margin
            require(is_near.all(), f"{contract}, within its stated noise ({name})")
        else:
            require_close(found[name], expected[name], f"{contract} ({name})", 1e-5)
