"""The contract of an emulator."""

import copy
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.data.arguments import flag
from emulib.data.outputs import Axis, Output, shared_axes
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.jit.formulas import is_formula
from emulib.parts.part import fresh
from emulib.registry import load
from emulib.storage.datasets import Data, as_table
from emulib.testing.accuracy import require_learning
from emulib.testing.assertions import (
    SAME_COPIES,
    by_name,
    require,
    require_close,
    require_compiled_alike,
    require_domain,
    require_least_at_runs,
    require_refusal,
    stored_copies,
)
from emulib.validation.test_sets import comparable, usable

_SPACE = ParameterSpace({"a": (1, 2), "b": (0, 1)})
_T = np.linspace(0, 2, 12)
_R = np.geomspace(1, 10, 5)
_MOST_RUNS = 200


def check_emulator(emulator: Emulator, data: Data | None = None, *, learns: bool = True) -> None:
    """Check that an emulator learns a dataset, and that its answers are consistent.

    A batch must equal its single calls within 1e-8, in any order along an axis. Bad input must be
    refused, and saving and pickling must change no number. The predictions must depend on the
    parameters and beat a constant, and no simple slip, such as a mirrored or shifted axis, a
    missing exp or a wrong factor, may explain their error. An `emulib.formula` must give the same
    numbers compiled as in NumPy, and a warning says why if it can't be compiled.

    Parameters
    ----------
    emulator : Emulator
        What to check; a copy of it is fitted.
    data : xarray.Dataset or path, optional
        By default, smooth outputs with no axis, one (`t`) and two (`t`, `r`). With those, it is
        also tried at new points and between the nodes, and its `spread` must not be largest at the
        runs.
    learns : bool
        False for a baseline that is not meant to follow the data. Only consistency is checked.

    Examples
    --------
    >>> emulib.testing.check_emulator(emulib.ReducedBasis(Linear()))
    """
    learns = flag("learns", learns)
    table = _example(0, _T, _R) if data is None else as_table(data)
    given, model = copy.deepcopy(table), fresh(emulator)
    require(model.fit(given, folds=0) is model, "fit must return the emulator")
    require(
        np.array_equal(given.points, table.points)
        and all(
            np.array_equal(given.values[n], v, equal_nan=True) for n, v in table.values.items()
        ),
        "learn must not change the table",
    )

    runs = _testable(model, usable(model, table)[0])
    points = model._points_of(runs)[:4]
    axes = {name: _some_values(axis) for name, axis in shared_axes(model.outputs).items()}
    for output in model.outputs:
        own = {name: axes[name] for name in output.dims}
        _check_function(model, output, points, own)
    _check_batch(model, points, axes)
    if learns:
        _check_learning(model, runs, "", most=1.0 if data is not None else 0.7)
    if learns and data is None:
        between = _example(1, (_T[1:] + _T[:-1]) / 2, np.sqrt(_R[1:] * _R[:-1]))
        _check_learning(
            model, _testable(model, between), ", at new points and between the nodes,", most=0.7
        )
        for output in model.outputs:
            spreads: Any = [model.spread(output, own.points) for own in (table, between)]
            if spreads[0] is not None:
                require_least_at_runs(f"the spread, or std, of {output.name}", *spreads)

    one = by_name(model.space, points[0])
    require_domain(model.predict, model.space, one)
    for name, values in axes.items():
        require_refusal(model.predict, one, **{name: 2 * np.abs(values).max() + 1})
    named: dict[str, Any] = model.space.stated(points) | axes
    expected = model.predict(**named)
    for twin in stored_copies(model, load):
        for name, found in twin.predict(**named).items():
            require_close(found.values, expected[name].values, SAME_COPIES)


def _testable(model: Emulator, table: Table) -> Table:
    """Some runs of a table, on the outputs and nodes that the model has."""
    runs = comparable(model, table, in_sample=True)[0]
    return runs.take(np.arange(min(len(runs), _MOST_RUNS)))


def _example(seed: int, times: Array, radii: Array) -> Table:
    t, r = Axis("t", times, "s"), Axis("r", radii, "m", log=True)
    points = _SPACE.from_unit(np.random.default_rng(seed).random((40, 2)))
    a, b = points.T
    curve = (2 + b[:, None]) * np.cos(0.5 * np.outer(a, times))
    field = np.multiply.outer(np.exp(curve / 3), 30 / radii)
    outputs = (Output("total"), Output("curve", [t], "m"), Output("field", [t, r], "K", log=True))
    return Table(_SPACE, points, outputs, {"total": a + 3 * b, "curve": curve, "field": field})


def _some_values(axis: Axis) -> Array:
    """Five values along an axis, of which one may lie between its nodes."""
    nodes = axis.values
    middle = np.clip(nodes.mean(), nodes.min(), nodes.max())
    return np.array([*np.resize(nodes, 3), middle, nodes[-1]])


def _check_function(model: Emulator, output: Output, points: Array, axes: dict[str, Array]) -> None:
    values, shape = model.function(output, axes)(points), (len(points), *map(len, axes.values()))
    require(
        np.shape(values) == shape,
        f"function must give {output.name} the shape {shape}, not {np.shape(values)}",
    )
    require(
        not output.log or (values > 0).all(),
        f"{output.name} has `log`, so it must be positive; is an exp missing?",
    )
    require_compiled_alike(
        f"the function of {output.name}",
        lambda points: model._target_at(output, points, axes),
        points,
        warn=is_formula(model.function),
    )


def _check_batch(model: Emulator, points: Array, axes: dict[str, Array]) -> None:
    named: dict[str, Any] = model.space.stated(points) | axes
    batch, shuffle = model.predict(**named).copy(deep=True), [3, 0, 4, 0]
    shuffled: dict[str, Any] = {name: values[shuffle] for name, values in axes.items()}
    singles = [model.predict(**by_name(model.space, point) | shuffled) for point in points]
    for output in model.outputs:
        found = batch[output.name]
        require(found.dtype == float and np.isfinite(found).all(), "values must be finite float64")
        require_close(
            np.array([single[output.name].values for single in singles]),
            found.isel(dict.fromkeys(output.dims, shuffle)).values,
            "a batch must equal its single calls, in any order of an axis",
        )


def _check_learning(model: Emulator, runs: Table, where: str, most: float) -> None:
    points = model._points_of(runs)
    for output in runs.outputs:
        function = model.function(model.output(output.name), output.grid)
        truth = runs.values[output.name]
        require_learning(
            output.name + where, function, points, truth, output.dims, most, bool(output.log)
        )
