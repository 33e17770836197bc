"""Every output of a model, as a labelled dataset."""

from typing import Any

import numpy as np
import xarray as xr

from emulib.calls import questions
from emulib.calls.predictor import Predictor
from emulib.data.arguments import check_crossed, flag, in_units
from emulib.data.outputs import shared_axes
from emulib.errors import ParameterError, UnsupportedError
from emulib.numerics.namespace import is_traced


def labelled(model: Predictor, frame: Any, given: dict[str, Any], error: bool) -> xr.Dataset:
    """What `Emulator.predict` gives."""
    if frame is not None:
        given = _with_columns(frame, given)
    if any(map(is_traced, given.values())):
        raise UnsupportedError("JAX can't trace predict, as its result has labels; use evaluate")
    asked = {"": questions.values} | ({"_error": questions.error} if flag("error", error) else {})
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
        axis.check(values, model.trained_range)
        coords[name] = ((name,) * values.ndim, values, {"units": axis.units} if axis.units else {})

    points, shape = model.points(given)
    dims = ("sample",) if len(shape) == 1 else tuple(f"sample_{i}" for i in range(len(shape)))
    columns = {name: own.reshape(shape) for name, own in model.space.stated(points).items()}
    variables = {}
    for output in model.outputs:
        own = {name: axes[name] for name in output.dims}
        all_dims = (*dims, *(name for name in own if own[name].ndim))
        for suffix, quantity in asked.items():
            values = model.ask((questions.unhurried, quantity, output.name), columns, *own.values())
            variables[output.name + suffix] = (all_dims, values, {"units": output.units})
    return xr.Dataset(variables, {name: (dims, own) for name, own in columns.items()} | coords)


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
