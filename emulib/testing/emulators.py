"""The contract of an emulator."""

import copy
import tempfile
from pathlib import Path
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
    by_name,
    require,
    require_close,
    require_compiled_alike,
    require_domain,
    require_least_at_runs,
    require_refusal,
    sent,
)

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

    runs = model.prepare(table).trimmed()
    runs = runs.take(runs.highest_fidelity() & ~runs.failed())
    runs = runs.take(np.arange(min(len(runs), _MOST_RUNS)))
    points = model._points_of(runs)
    points = points[model.space.contains(points)][:4]
    axes = {name: _some_values(axis) for name, axis in shared_axes(model.outputs).items()}
    _check_batch(model, points, axes)
    for output in model.outputs:
        _check_compiled(model, output, points, axes)
    if learns:
        _check_learning(model, runs, "", most=1.0 if data is not None else 0.7)
    if learns and data is None:
        between = _example(1, (_T[1:] + _T[:-1]) / 2, np.sqrt(_R[1:] * _R[:-1]))
        _check_learning(model, between, ", at new points and between the nodes,", most=0.7)
        for output in model.outputs:
            spreads: Any = [model.spread(output, own.points) for own in (table, between)]
            if spreads[0] is not None:
                require_least_at_runs(f"the spread, or std, of {output.name}", *spreads)

    one = by_name(model.space, points[0])
    require_domain(model.predict, model.space, one)
    for name, values in axes.items():
        require_refusal(model.predict, one, **{name: 2 * np.abs(values).max() + 1})
    _check_copies(model, model.space.stated(points) | axes)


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


def _check_batch(model: Emulator, points: Array, axes: dict[str, Array]) -> None:
    shuffle = [3, 0, 4, 0]
    for output in model.outputs:
        own = {name: axes[name] for name in output.dims}
        values = model.function(output, own)(points)
        shape = (len(points), *map(len, own.values()))
        require(
            np.shape(values) == shape,
            f"function must give {output.name} the shape {shape}, not {np.shape(values)}",
        )
        require(
            not output.log or (values > 0).all(),
            f"{output.name} has `log`, so it must be positive; is an exp missing?",
        )
    named: dict[str, Any] = model.space.stated(points) | axes
    batch = model.predict(**named).copy(deep=True)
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


def _check_compiled(model: Emulator, output: Output, points: Array, axes: dict[str, Array]) -> None:
    def target(points: Array) -> Array:
        return model._target_at(output, points, {name: axes[name] for name in output.dims})

    what = f"the function of {output.name}"
    require_compiled_alike(what, target, points, warn=is_formula(model.function))


def _check_learning(model: Emulator, runs: Table, where: str, most: float) -> None:
    for name, axis in shared_axes(model.outputs).items():
        nodes = shared_axes(runs.outputs)[name].values
        inside = (nodes >= axis.values.min()) & (nodes <= axis.values.max())
        runs = runs.keep_nodes(name, np.flatnonzero(inside))
    points = model._points_of(runs)
    for output in runs.outputs:
        if output.name not in {own.name for own in model.outputs}:
            continue
        function = model.function(model.output(output.name), output.grid)
        truth = runs.values[output.name]
        require_learning(
            output.name + where, function, points, truth, output.dims, most, bool(output.log)
        )


def _check_copies(model: Emulator, arguments: dict[str, Any]) -> None:
    expected = model.predict(**arguments)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.nc"
        model.save(path)
        for twin in (load(path), sent(model)):
            found = twin.predict(**arguments)
            for output in model.outputs:
                contract = "saving and pickling must change no number"
                require_close(found[output.name].values, expected[output.name].values, contract)
