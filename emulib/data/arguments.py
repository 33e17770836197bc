"""What callers pass, as plain arrays. A unit or a label that they carry is used or refused."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from emulib.arrays import Array, numbers, stated_units
from emulib.errors import ParameterError, UnitError

_UNNAMED = re.compile(r"dim_\d+")
"""What xarray calls a dimension that the user did not name."""


def flag(name: str, value: Any) -> bool:
    """A yes or a no. Text is refused, since "False" would count as true."""
    if isinstance(value, bool | np.bool_ | int | np.integer) and value in (0, 1):
        return bool(value)
    raise ParameterError(f"{name} must be True or False, not {value!r:.40}")


def check_flag(_: Any, field: Any, value: Any) -> None:
    """An attrs validator for True or False."""
    flag(field.name, value)


def in_units(name: str, value: Any, units: str | None, way_out: str = "") -> Array:
    """`value` as a float array in `units`, converted from the unit that labels it, if any.

    With `units=None`, no unit is known to compare a label with. `way_out` is added to a refusal.
    """
    if isinstance(value, list | tuple) and any(
        hasattr(item, "attrs") or isinstance(item, list | tuple) for item in value
    ):
        value = [in_units(name, item, units, way_out) for item in value]
    array = numbers(name, value)
    stated = stated_units(value)
    if not stated or units is None:
        return array
    from emulib.data.units import factor

    try:
        scale = factor(stated, units or "1")
    except UnitError as error:
        raise ParameterError(f"the unit of {name}: {error}") from None
    if scale is None:
        wanted = f"in {units}" if units not in ("", "1") else "as a pure number"
        raise ParameterError(
            f"{name} is labelled {stated!r}, and is needed {wanted}; {way_out or 'convert it'}"
        )
    return array * scale


def broadcast(
    values: Mapping[str, Any], units: Mapping[str, str] | None = None
) -> dict[str, Array]:
    """The values as float arrays of one shape, each in its `units` where those are known."""
    check_paired(values)
    arrays = {name: in_units(name, v, (units or {}).get(name)) for name, v in values.items()}
    shape = common_shape(arrays)
    return {name: np.broadcast_to(array, shape) for name, array in arrays.items()}


def common_shape(arrays: Mapping[str, Any]) -> tuple[int, ...]:
    """The shape that parameters broadcast to."""
    try:
        return np.broadcast_shapes(*{array.shape for array in arrays.values()})
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items() if array.ndim)
        raise ParameterError(f"the parameters' shapes don't broadcast together: {shapes}") from None


def _dimensions(value: Any) -> list[tuple[str | None, Any]]:
    """For each dimension of a labelled array, last first: its name and its index, or None."""
    if hasattr(value, "dims") and hasattr(value, "attrs"):
        indexes = getattr(value, "indexes", {})
        return [(str(dim), indexes.get(dim)) for dim in reversed(value.dims)]
    if hasattr(value, "iloc"):
        return [(None, index) for index in reversed(value.axes)]
    return []


def check_paired(values: Mapping[str, Any]) -> None:
    """Refuse labelled arrays whose labels would pair them otherwise than their positions do."""
    named: dict[int, tuple[str, str]] = {}
    indexed: dict[int, tuple[str, Any]] = {}
    for name, value in values.items():
        for place, (dim, index) in enumerate(_dimensions(value)):
            other, other_dim = named.setdefault(place, (name, dim)) if dim else (name, dim)
            if dim != other_dim:
                raise ParameterError(
                    f"{other} runs along {other_dim} where {name} runs along {dim}; give them the "
                    "same dimensions in the same order, as xarray.broadcast does"
                )
            if index is not None:
                other, other_index = indexed.setdefault(place, (name, index))
                if not index.equals(other_index):
                    raise ParameterError(
                        f"{other} and {name} have different labels, or the same in another order; "
                        "align them first, or pass their .values to pair them by position"
                    )


def check_crossed(parameters: Mapping[str, Any], axes: Mapping[str, Any]) -> None:
    """Refuse an axis that shares a dimension with another argument: it is crossed, not paired."""
    owners = {dim: name for name, value in parameters.items() for dim, _ in _dimensions(value)}
    for name, value in axes.items():
        for dim, _ in _dimensions(value):
            if dim and not _UNNAMED.fullmatch(dim) and owners.setdefault(dim, name) != name:
                raise ParameterError(
                    f"{name} and {owners[dim]} both run along {dim}, but the result has every "
                    f"{name} for every {owners[dim]}; pass {name}.values to get that"
                )
