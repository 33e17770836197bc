"""What the checks assert. Each takes the `contract`: the sentence that names the property."""

import pickle
import tempfile
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from numpy.testing import assert_allclose

from emulib.arrays import Array
from emulib.data.ranges import Choice, Integer
from emulib.data.space import ParameterSpace
from emulib.errors import DomainError
from emulib.jit.compiler import Program

SAME_COPIES = "saving and pickling must change no number"


def require(condition: Any, contract: str) -> None:
    """Like `assert`, which `python -O` would drop."""
    if not condition:
        raise AssertionError(contract)


def require_close(found: Array, expected: Array, contract: str, tolerance: float = 1e-8) -> None:
    """Equal within a share of the largest expected value."""
    require(np.shape(found) == np.shape(expected), contract)
    margin = tolerance * np.abs(expected).max()
    assert_allclose(found, expected, rtol=tolerance, atol=margin, err_msg=contract)


def require_least_at_runs(what: str, at_runs: Array, elsewhere: Array) -> None:
    """An uncertainty, with a row for each point, is not nearly always larger at a run."""
    larger = np.mean(at_runs[:, None] > elsewhere * (1 + 1e-6), axis=(0, 1))
    require(
        (larger < 0.9).all(),
        f"{what} must not be largest at the runs, where most is known; is it inverted?",
    )


def require_compiled_alike(
    what: str, formula: Callable[..., Any], *arrays: Array, warn: bool = True
) -> None:
    """The kernels give NumPy's numbers for a formula. One that they can't run only warns."""
    try:
        program = Program(formula, *arrays)
    except Exception as error:
        if warn:
            warnings.warn(f"{what} can't be compiled, so it runs in NumPy: {error}", stacklevel=4)
        return
    try:
        program(*arrays)
    except ArithmeticError:
        raise AssertionError(
            f"{what} is a formula, so it must be pure, and give the same numbers compiled as in "
            "NumPy"
        ) from None


def require_refusal(call: Callable[..., Any], point: Mapping[str, Any], **change: Any) -> None:
    """The call raises `DomainError` at the changed point."""
    try:
        call(**{**point, **change})
    except DomainError:
        return
    raise AssertionError(f"{change} must raise DomainError")


def require_domain(
    call: Callable[..., Any], space: ParameterSpace, point: Mapping[str, Any]
) -> None:
    """The call refuses values that each parameter can't take."""
    for name, allowed in space.ranges.items():
        low, high = allowed
        wrong: list[Any] = [np.nan, 2 * high - low]
        if isinstance(allowed, Integer):
            wrong.append(low + 0.5)
        if isinstance(allowed, Choice):
            wrong = ["".join(allowed.options)]
        for value in wrong:
            require_refusal(call, point, **{name: value})


def by_name(space: ParameterSpace, point: Array) -> dict[str, Any]:
    """One point as keyword arguments."""
    return {name: column.item() for name, column in space.stated(point[None]).items()}


def pickled_copy(value: Any) -> Any:
    """A copy, as another process would receive it."""
    return pickle.loads(cloudpickle.dumps(value))


def stored_copies(model: Any, load: Callable[[Path], Any]) -> list[Any]:
    """A model as `load` reads it back from a file, and as it is unpickled."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.nc")
        return [load(path), pickled_copy(model)]
