"""Measurements of an output, and an emulator's predictions for them."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import xarray as xr

from emulib.arrays import Array, stated_units
from emulib.data.arguments import check_paired, in_units
from emulib.data.outputs import Output
from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.inference.whitening import symmetric, whitening

_MOST_CELLS = 1024
"""Of the grid through scattered points, whose covariance has the square of this size."""


@attrs.frozen(init=False, eq=False)
class Observation:
    """Measured values of one output, with normal errors.

    Parameters
    ----------
    output : str
        The output's name.
    values : array_like
        In the output's units, or labelled with others. Its shape is that of the axes' grid; or it
        is flat, with each axis giving one place for each value.
    error : array_like, optional
        One standard deviation, for all the values or for each.
    covariance : array_like, shape (values.size, values.size), optional
        In place of `error`.
    **axes
        Where the values lie. An axis that is left out is the values' coordinate of that name, or
        else the output's own nodes.

    Examples
    --------
    >>> seen = emulib.Observation("x", [0.66, 0.06], error=0.02, t=[0.5, 1.0])
    """

    output: str
    values: Any
    error: Any
    covariance: Any
    axes: dict[str, Any]

    def __init__(
        self, output: str, values: Any, error: Any = None, covariance: Any = None, **axes: Any
    ) -> None:
        if (error is None) == (covariance is None):
            raise SettingError(f"the observation of {output} needs either error or covariance")
        self.__attrs_init__(output, values, error, covariance, axes)

    def resolve(self, output: Output) -> "Measured":
        """The checked numbers, flat and in the output's units."""
        name = f"the observation of {output.name}"
        for key in self.axes.keys() - set(output.dims):
            raise SettingError(f"{name} has {key}, which is not among its axes, {output.dims}")
        check_paired({"values": self.values, "error": self.error})
        given = _as_xarray(self.values)
        labels = getattr(given, "coords", {})
        order = [given.dims.index(d) for d in output.dims if d in getattr(given, "dims", ())]
        unplaced = set(output.dims) - {*self.axes, *labels}
        for dim, index in getattr(given, "indexes", {}).items() if order or unplaced else ():
            if dim not in output.dims and list(index) != list(range(len(index))):
                raise SettingError(
                    f"{name} is labelled with {dim}, and its axes are {output.dims}; rename the "
                    "labels, or pass its .values"
                )
        # Errors without a unit are in that of the values.
        first = given[0] if isinstance(given, list | tuple) and given else given
        units = stated_units(first) or output.units or None
        values = in_units(name, given, units)
        scale = in_units(name, xr.DataArray(1, attrs={"units": units or ""}), output.units or None)
        axes = {}
        for axis in output.axes:
            places = self.axes.get(axis.name, labels.get(axis.name, axis.values))
            places = in_units(axis.name, places, axis.units or None)
            axes[axis.name] = axis.check(places.ravel(), f"the range of {output.name}")
            if axis.name in labels and not np.allclose(
                in_units(axis.name, labels[axis.name], axis.units or None), places, 1e-6, 0
            ):
                raise SettingError(f"{name} is labelled with other {axis.name} than those given")
        shape = tuple(map(len, axes.values()))
        if len(order) == values.ndim == len(shape):
            grid = [
                own.transpose(np.argsort(order))
                for own in np.meshgrid(*axes.values(), indexing="ij")
            ]
        elif np.squeeze(values).shape == tuple(n for n in shape if n > 1):
            grid = list(np.meshgrid(*axes.values(), indexing="ij"))
        elif values.ndim == 1 and set(shape) <= {1, len(values)}:
            grid = [np.broadcast_to(own, values.shape) for own in axes.values()]
        else:
            raise SettingError(
                f"{name} has the shape {values.shape}, and its axes {output.dims} have {shape}; "
                "give the places of the values, by the axes' names"
            )
        if not values.size or not np.isfinite(values).all():
            raise SettingError(f"{name} must hold finite numbers; leave out those that are missing")
        places = {axis: own.ravel() for axis, own in zip(axes, grid, strict=True)}
        orders = [*places.values(), *getattr(given, "indexes", {}).values()]
        for index in getattr(_as_xarray(self.covariance), "indexes", {}).values():
            if any(set(index) == set(own) and list(index) != list(own) for own in orders):
                raise SettingError(
                    f"the covariance of {name} has its labels in another order; align it, or pass "
                    "its .values to pair them by position"
                )
        noise = self._noise(name, values, units)
        return Measured(output.name, scale * values.ravel(), scale**2 * noise, places)

    def _noise(self, name: str, values: Array, units: str | None) -> Array:
        """The covariance, in the values' `units`."""
        if self.covariance is None:
            if stated_units(self.error) in {"%", "percent"} and units not in {"%", "percent"}:
                raise SettingError(
                    f"the error of {name} is in per cent; give it in the values' unit"
                )
            error = in_units(f"the error of {name}", self.error, units)
            if error.shape not in ((), (1,), values.shape) or not np.all(
                (error > 0) & (error < np.inf)
            ):
                raise SettingError(
                    f"the error of {name} must be positive: one number, or {values.shape} of them"
                )
            return np.diag(np.broadcast_to(error, values.shape or 1).ravel() ** 2)
        matrix = in_units(f"the covariance of {name}", self.covariance, units and f"({units})**2")
        if matrix.shape not in ((values.size,) * 2, values.shape * 2):
            raise SettingError(
                f"{name} has {values.size} values, and a covariance of {matrix.shape}"
            )
        whitening(
            matrix := matrix.reshape(values.size, -1), values.size, f"the covariance of {name}"
        )
        return symmetric(matrix)


def _as_xarray(given: Any) -> Any:
    """A Series or a DataFrame with its indexes as coordinates; anything else as it is."""
    return xr.DataArray(given, attrs=given.attrs) if hasattr(given, "iloc") else given


class Measured:
    """An observation's flat `values`, their covariance `noise`, and their `places` on each axis."""

    def __init__(self, output: str, values: Array, noise: Array, places: dict[str, Array]) -> None:
        self.output, self.values, self.noise, self.places = output, values, noise, places
        self._axes, self._cells = self._grid(np.arange(len(values)))

    def _grid(self, rows: Array) -> tuple[dict[str, Array], Array]:
        """The least grid through some of the values, and the flat index of each in it."""
        axes, cells = {}, 0 * rows
        for name, places in self.places.items():
            axes[name], index = np.unique(places[rows], return_inverse=True)
            cells = cells * len(axes[name]) + index
        return axes, cells

    def predict(self, model: Emulator, parameters: Mapping[str, Any]) -> Array:
        """The model's values, (n, values), for parameters of the shape (n,)."""
        found = model.evaluate(self.output, **parameters, **self._axes)
        return found.reshape(len(found), -1)[:, self._cells]

    @functools.cached_property
    def _blocks(self) -> list[Array]:
        """Sets of values with small grids, such that each two values are together in some set."""
        parts = 2
        while True:
            pairs = itertools.combinations(np.array_split(np.arange(len(self.values)), parts), 2)
            blocks = [np.concatenate(pair) for pair in pairs]
            if all(
                math.prod(map(len, self._grid(rows)[0].values())) <= max(_MOST_CELLS, 2 * len(rows))
                for rows in blocks
            ):
                return blocks
            parts += parts // 2

    def emulator_covariance(self, model: Emulator, point: Mapping[str, Any]) -> Array:
        """That of the model's error at one point, (values, values)."""
        total = 0 * self.noise
        for rows in self._blocks:
            axes, cells = self._grid(rows)
            matrix = model.covariance(self.output, **point, **axes)
            matrix = matrix.reshape(math.isqrt(matrix.size), -1)
            total[np.ix_(rows, rows)] = matrix[np.ix_(cells, cells)]
        return total
