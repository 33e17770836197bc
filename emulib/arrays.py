"""Array types, and the conversion of what callers pass into arrays of numbers."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from emulib.errors import ParameterError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
ArrayFunction: TypeAlias = Callable[[Array], Array]


def numbers(name: str, value: Any) -> Array:
    """`value` as a float64 array, refusing what NumPy would convert with a silent loss."""
    if type(value) is np.ndarray and value.dtype == np.float64:
        return value
    if type(value) is not float:
        _refuse_quantity(name, value)
        # Importing np.ma takes 10 ms, so first look for a mask.
        if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(float), np.nan)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise ParameterError(f"{name} is not a regular array of numbers: {error}") from None
    if array.dtype.kind not in "fiu":
        raise ParameterError(f"{name} must be a real number or an array of them, not {value!r:.60}")
    return array.astype(float, copy=False)


def _refuse_quantity(name: str, value: Any) -> None:
    """Refuse numbers that are bound to a unit, as astropy's, Pint's and unyt's are."""
    if isinstance(value, list | tuple):
        for item in value:
            if type(item) is float:
                continue
            if stated_units(item):
                raise ParameterError(f"{name} is a list of arrays with units; join them into one")
            _refuse_quantity(name, item)
        return
    held = value.data if hasattr(value, "dims") else value  # a DataArray may hold a quantity
    for attribute in () if hasattr(held, "iloc") else ("unit", "units"):
        unit = getattr(held, attribute, None)
        if not isinstance(unit, str | None) and str(unit) not in ("", "dimensionless"):
            raise ParameterError(
                f"{name} carries a unit, {unit}; pass plain numbers in the documented unit"
            )


def stated_units(value: Any) -> str:
    """The unit in the attributes of an xarray, pandas, h5py or netCDF4 object."""
    attributes = getattr(value, "attrs", {})
    stated = [attributes[key] for key in attributes if str(key).lower() in ("units", "unit")]
    stated += [value.units] if isinstance(getattr(value, "units", None), str) else []
    return stated[0].decode() if stated and isinstance(stated[0], bytes) else str(*stated[:1])


def dimensions(value: Any) -> int:
    """`np.ndim`, which here also takes a list of numbers that JAX is tracing."""
    if isinstance(value, list | tuple):
        return 1 + (dimensions(value[0]) if value else 0)
    return 0 if type(value) is float else np.ndim(value)


def show(value: float, *beside: float) -> str:
    """A short form of `value`, with enough digits to tell it from the numbers `beside` it."""
    for digits in (6, 9, 12):
        text = f"{value:.{digits}g}"
        if all(other == value or f"{other:.{digits}g}" != text for other in beside):
            return text
    return repr(float(value))


def slack(low: float, high: float) -> tuple[float, float]:
    """A range widened so that its edges stay inside after a conversion or storage as float32."""
    width = 1e-12 * (high - low) if math.isfinite(high - low) else 0.0
    return low - 1e-7 * abs(low) - width, high + 1e-7 * abs(high) + width
