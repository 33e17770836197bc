"""Every output of a model, as a labelled dataset."""

from typing import Any

import numpy as np
import xarray as xr
from xarray.indexes import PandasIndex

from emulib.calls import quantities
from emulib.calls.predictor import Predictor
from emulib.data.arguments import check_crossed, flag, in_units
from emulib.data.outputs import shared_axes
from emulib.errors import ParameterError, UnsupportedError
from emulib.jit.namespace import is_traced


def labelled(model: Predictor, frame: Any, given: dict[str, Any], error: bool) -> xr.Dataset:
    """What `Emulator.predict` gives."""
    if frame is not None:
        given = _with_columns(frame, given)
    if any(map(is_traced, given.values())):
        raise UnsupportedError("JAX can't trace predict, as its result has labels; use evaluate")
    asked = {"": quantities.values} | ({"_error": quantities.error} if flag("error", error) else {})
    trained = shared_axes(model.outputs)
    axes = {name: given.pop(name, axis.values) for name, axis in trained.items()}
    check_crossed(given, axes)

    coords: dict[str, Any] = {}
    for name, axis in trained.items():
        values = axes[name] = np.array(in_units(name, axes[name], axis.units or None))
        if values.ndim > 1:
            raise ParameterError(
                f"{name} must be a number or a flat array, not shaped {values.shape}"
            )
        units = {"units": axis.units} if axis.units else {}
        coords[name] = xr.Variable((name,) * values.ndim, values, units, fastpath=True)

    points, shape = model._checked_points(given, loads_kernels=True)
    dims = ("sample",) if len(shape) == 1 else tuple(f"sample_{i}" for i in range(len(shape)))
    columns = {name: own.reshape(shape) for name, own in model.space.stated(points).items()}
    plain = columns if shape else {name: own.item() for name, own in columns.items()}
    variables = {}
    for output in model.outputs:
        own = {name: axes[name] for name in output.dims}
        all_dims = (*dims, *(name for name in own if own[name].ndim))
        for suffix, quantity in asked.items():
            values = model._call((quantity, output.name), plain, *own.values())
            units = {"units": output.units}
            variables[output.name + suffix] = xr.Variable(all_dims, values, units, fastpath=True)
    stated = {name: xr.Variable(dims, own, fastpath=True) for name, own in columns.items()}
    return _dataset(variables, stated | coords)


def _dataset(variables: dict[Any, xr.Variable], coords: dict[Any, xr.Variable]) -> xr.Dataset:
    """`xr.Dataset(variables, coords)` without its merging, which takes 20 times a prediction."""
    flat = {name: own for name, own in coords.items() if own.dims == (name,)}
    indexes: dict[Any, Any] = {name: PandasIndex(own.data, name) for name, own in flat.items()}
    for index in indexes.values():
        coords |= index.create_variables(flat)
    return xr.Dataset._construct_direct(variables | coords, set(coords), indexes=indexes)


def _with_columns(frame: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The keywords, and the columns of a DataFrame or a mapping."""
    if not hasattr(frame, "keys"):
        raise ParameterError(
            "predict takes parameters by name: as keywords, or as a DataFrame's or a dict's columns"
        )
    twice = [name for name in given if name in frame]
    if twice:
        raise ParameterError(f"{', '.join(twice)} is both a keyword and a column; give it once")
    return {str(name): column for name, column in dict(frame).items()} | given
