"""The tables of P(k, z) that frameworks interpolate."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import check_flat
from emulib.cosmology.power.layout import WEYL
from emulib.cosmology.theory.linear_theory import has_linear_theory
from emulib.data.arguments import in_units
from emulib.data.outputs import Axis
from emulib.errors import ParameterError, UnsupportedError
from emulib.registry import is_shipped, load
from emulib.storage.atomic import PathLike

MATTER, COLD = ("delta_tot", "delta_tot"), ("delta_nonu", "delta_nonu")
"""CAMB's names for all matter, and for baryons and cold dark matter."""
LATE_TIMES = 5.0
"""The redshift up to which tables reach unasked, and are dense."""

_LINEAR = {"delta_tot": "power_linear", "delta_nonu": "power_linear_cold", "Weyl": WEYL}
_TAIL_STEP, _EARLY_STEP = 0.05, 0.1
"""In ln k, and in ln(1 + z)."""
_LATE_REDSHIFTS = 48
_CAMB_KMIN = 5e-5
"""In 1/Mpc, where CAMB's tables start."""

_shipped = functools.cache(load)


class Kind(NamedTuple):
    """Which spectrum: of a sorted pair of CAMB's fields, linear or not."""

    nonlinear: bool
    fields: tuple[str, ...]

    @property
    def outputs(self) -> list[str]:
        """The outputs that a model needs for it. The first has its nodes."""
        linear = [_LINEAR.get(field, field) for field in self.fields]
        if not self.nonlinear:
            return linear
        return ["power"] if self.fields == MATTER else ["power", "power_linear", *linear]

    @property
    def sign(self) -> int:
        """The Weyl potential is negative where matter is dense."""
        return (-1) ** self.fields.count("Weyl")


@attrs.define
class Needs:
    """What a run takes from the model, beside the background."""

    kinds: set[Kind] = attrs.field(factory=set)
    spectra: bool = True
    """Whether it takes anything that needs perturbations, such as sigma8."""
    rdrag: bool = False
    zmax: float = np.inf
    kmax: float = np.inf
    """In 1/Mpc, where the user's own CAMB would stop."""

    @property
    def nonlinear(self) -> bool:
        """Whether it takes a non-linear spectrum."""
        return any(kind.nonlinear for kind in self.kinds)


def matter_power(model: MatterPower | PathLike) -> MatterPower:
    """The model itself, or the one that `emulib.load` finds. A shipped one is read only once."""
    read: Any = _shipped if isinstance(model, str) and is_shipped(model.split("@")[0]) else load
    found = read(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(found, MatterPower):
        raise UnsupportedError(
            f"{model!r:.60} is not a model of the matter power spectrum, such as 'hmcode'"
        )
    found.check_fitted()
    if "omk" not in found.space:  # under that name alone, curvature comes from the framework
        check_flat(found.space, found.label)
    return found


def optional_number(name: str, value: Any, units: str) -> float | None:
    """A setting that is one positive number in `units`, or None."""
    if value is None:
        return None
    number = in_units(name, value, units)
    if number.ndim or not 0 <= number < np.inf:
        raise ParameterError(f"{name} must be one finite, positive number, not {value!r:.40}")
    return float(number)


def kind_of(model: MatterPower, nonlinear: bool, fields: Sequence[str] = MATTER) -> Kind:
    """The spectrum of a pair of CAMB's fields, if the model has it."""

    def is_held(kind: Kind) -> bool:
        return set(kind.fields) <= _LINEAR.keys() and all(map(model.has, kind.outputs))

    kind = Kind(nonlinear, tuple(sorted(map(str, fields))))
    if len(kind.fields) != 2 or not is_held(kind):
        words = {True: "non-linear", False: "linear"}
        held = [(n, field) for n in words for field in _LINEAR if is_held(Kind(n, (field, field)))]
        raise UnsupportedError(
            f"{model.label} has no {words[nonlinear]} spectrum of {' with '.join(kind.fields)}; "
            f"it has {', '.join(f'{words[n]} {field}' for n, field in held)}"
        )
    return kind


def axes(model: MatterPower, kind: Kind) -> tuple[Axis, ...]:
    """The z and k that a spectrum was trained on."""
    return model.output(kind.outputs[0]).axes


def spectrum(
    model: MatterPower, kind: Kind, k: Array, z: Array, cosmology: Mapping[str, Any], **how: bool
) -> Array:
    """The spectrum, (z, k); `how` holds `h_units` and `extrapolate`."""
    keywords: dict[str, Any] = {**how, **cosmology}

    def of(field: str) -> Array:
        if field == "Weyl":
            return model.weyl_power(k, z, nonlinear=kind.nonlinear, **keywords)
        method = model.power if kind.nonlinear else model.linear_power
        return method(k, z, cold=field == "delta_nonu", **keywords)

    first, second = kind.fields
    # One adiabatic mode makes every field, so any two are fully correlated.
    return of(first) if first == second else kind.sign * np.sqrt(of(first) * of(second))


def redshifts(model: MatterPower, kind: Kind, reach: float = np.inf) -> Array:
    """Ascending from the first trained z, and dense enough for a cubic spline to add no error.

    They cover `LATE_TIMES` and `reach`, as far as the model does.
    """
    axis = axes(model, kind)[0]
    if len(axis) == 1:
        raise UnsupportedError(
            f"{model.label} has only z={axis.values[0]:g}, so it can't be interpolated in redshift"
        )
    first, last = axis.values[[0, -1]]
    return _redshifts(float(first), float(min(last, max(reach, LATE_TIMES, 2 * first)))).copy()


@functools.lru_cache(maxsize=16)
def _redshifts(first: float, last: float) -> Array:
    late = last if first >= LATE_TIMES or last < 1.2 * LATE_TIMES else LATE_TIMES
    count = int(np.ceil(np.log((1 + last) / (1 + late)) / _EARLY_STEP))
    early = np.geomspace(1 + late, 1 + last, count + 1)[1:]
    z = np.append(np.geomspace(1 + first, 1 + late, _LATE_REDSHIFTS), early) - 1
    z[[0, -1]] = first, last
    return z


def k_limits(model: MatterPower, kind: Kind, h: float) -> Array:
    """The ends of the trained range, in 1/Mpc."""
    axis = axes(model, kind)[1]
    return axis.values[[0, -1]] * (h if axis.units == "h/Mpc" else 1.0)


def lowest_k(model: MatterPower, kind: Kind, h: float) -> float:
    """In 1/Mpc, where an interpolator starts unasked: as CAMB's does, if the model has the tail."""
    start = k_limits(model, kind, h)[0]
    return min(start, _CAMB_KMIN) if has_linear_theory(model.space) else start


def table(
    model: MatterPower,
    kind: Kind,
    z: Array,
    cosmology: Mapping[str, Any],
    kmin: float | None = None,
    kmax: float | None = None,
) -> tuple[Array, Array]:
    """k in 1/Mpc and P(z, k) in Mpc^3, for a cosmology that has `H0`.

    The k are the model's own nodes, with tails where `kmin` or `kmax` lies beyond them.
    """
    axis = axes(model, kind)[1]
    h_units = axis.units == "h/Mpc"
    unit = cosmology["H0"] / 100 if h_units else 1.0
    low, high = axis.values[[0, -1]]
    below = low / _factors_up_to(low * unit / kmin)[::-1] if kmin else []
    above = high * _factors_up_to(kmax / (high * unit)) if kmax else []
    k = np.concatenate([below, axis.values, above])
    has_tails = len(k) > len(axis)
    power = spectrum(model, kind, k, z, cosmology, h_units=h_units, extrapolate=has_tails)
    return k * unit, power / unit**3 if h_units else power


def _factors_up_to(ratio: float) -> Array:
    """Factors above 1, evenly spaced in their logarithm, of which the last reaches `ratio`."""
    count = np.ceil(np.log(ratio) / _TAIL_STEP)
    return np.exp(_TAIL_STEP * np.arange(1, count + 1))
