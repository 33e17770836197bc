"""A survey's own parameters beside the cosmology. Inside, each bin's has a name, as `bias_0`."""

from collections.abc import Collection, Mapping, Sized
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.calls.validator import Values
from emulib.cosmology.parameters import NAMES
from emulib.data.arguments import in_units
from emulib.errors import DomainError, ParameterError, SettingError
from emulib.jit.guards import guard, with_nan_rows
from emulib.jit.namespace import is_traced, xp

PER_BIN = dict.fromkeys(
    ["bias", "magnification", "dz_lenses", "stretch_lenses", "point_mass"], "lenses"
)
PER_BIN |= dict.fromkeys(["m", "dz_sources", "IA_factor"], "sources")
ALIGNMENTS = ("A_IA", "eta_IA", "A2_IA", "eta2_IA", "bias_TA")
DEFAULTS = {"stretch_lenses": 1.0, "IA_factor": 1.0}
_LARGEST = 1e30
_LIMITS = {"m": (-1.0, _LARGEST), "stretch_lenses": (0.5, 2.0)}
"""The grids are chosen for a bin as it is given, and still resolve it at half its width."""


class Nuisance:
    """The parameters of a survey with these `bins`, by kind, and the amplitudes of `templates`."""

    def __init__(self, bins: Mapping[str, Sized], templates: Collection[str]) -> None:
        self.groups = {
            name: [f"{name}_{index}" for index in range(len(bins[kind]))]
            for name, kind in PER_BIN.items()
            if kind in bins
        }
        self.groups |= {name: [name] for name in ALIGNMENTS if "sources" in bins}
        taken = {*NAMES, *PER_BIN, *ALIGNMENTS}.union(*self.groups.values())
        for name in (name for product in templates for name in product.split("*")):
            if name in taken or not name.isidentifier():
                raise SettingError(f"{name!r} can't name a template's amplitude; choose another")
            self.groups[name] = [name]
        self.names = frozenset(name for group in self.groups.values() for name in group)

    def spread(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """A call's parameters, with a name for each bin, and the survey's after the cosmology."""
        cosmology, own = {}, {}
        for name, value in parameters.items():
            if name in self.names:
                own[name] = value
            elif name in self.groups:
                if not parameters.keys().isdisjoint(self.groups[name]):
                    raise ParameterError(f"give {name}, or {name}_0 and so on, but not both")
                own.update(zip(self.groups[name], self._columns(name, value), strict=True))
            else:
                cosmology[name] = value
        return cosmology | own

    def _columns(self, name: str, value: Any) -> Any:
        count, is_list = len(self.groups[name]), isinstance(value, list | tuple)
        if is_list and len(value) == count and all(type(item) is float for item in value):
            return value
        if is_list and any(map(is_traced, value)):
            value = xp.stack(list(value))
        array = value if is_traced(value) else in_units(name, value, "1")
        if not array.ndim:
            return [array] * count
        if array.shape[-1] != count:
            raise ParameterError(
                f"{name} has {array.shape[-1]} values along its last axis, and there are {count} "
                f"bins of {PER_BIN[name]}; give one for each"
            )
        if array.ndim == 1 and not is_traced(array):
            return array.tolist()
        if hasattr(value, "iloc"):  # labels stay, to be compared with the other parameters'
            return [value.iloc[:, index] for index in range(count)]
        return [(value if hasattr(value, "dims") else array)[..., index] for index in range(count)]

    def check_names(self, given: Collection[str]) -> None:
        """Refuse a missing bias, and a parameter of bins that the survey does not have."""
        for name in given if self.groups else ():
            stem = name.rstrip("0123456789").removesuffix("_")
            if name not in self.names and stem in (*PER_BIN, *ALIGNMENTS):
                kind = PER_BIN.get(stem, "sources")
                has = (
                    f"only {', '.join(self.groups[stem])}" if stem in self.groups else f"no {kind}"
                )
                raise ParameterError(f"{name} is not a parameter, as the survey has {has}")
        lacking = [name for name in self.groups.get("bias", ()) if name not in given]
        if lacking:
            wanted = "bias" if lacking == self.groups["bias"] else ", ".join(lacking)
            raise ParameterError(f"the survey also needs {wanted}, for its bins of lenses")

    def gathered(self, values: Values) -> dict[str, Array]:
        """Those that were given, checked, each (n, bins) or (n, 1), from flat arrays by name."""
        found = {}
        for name, group in self.groups.items():
            given = [values[own] for own in group if own in values]
            if given:
                default = np.full(len(given[0]), DEFAULTS.get(name, 0.0))
                found[name] = _checked(name, xp.stack([values.get(n, default) for n in group], 1))
        return found


def _checked(name: str, values: Array) -> Array:
    low, high = _LIMITS.get(name, (-_LARGEST, _LARGEST))

    def refusal(values: Array, inside: Array) -> DomainError:
        limit = f", and from {low:g} to {high:g}" if name in _LIMITS else ""
        return DomainError(f"{name}={values[~inside][0]:.6g} must be finite{limit}", name)

    return with_nan_rows(values, guard(values, low, high, refusal))
