"""A survey's own parameters beside the cosmology. Inside, each bin's has a name, as `bias_0`."""

from collections.abc import Collection, Mapping, Sized
from typing import Any

import numpy as np

from emulib.calls.intake import Intake, Values
from emulib.cosmology.observables.limber import ALIGNMENTS, PER_BIN
from emulib.data.arguments import in_units
from emulib.errors import DomainError, ParameterError
from emulib.numerics.arrays import Array
from emulib.numerics.guards import guard, spoiled_rows
from emulib.numerics.namespace import is_traced, xp

_LARGEST = 1e30


class Nuisance:
    """The parameters of a survey with these `bins`, by kind. With no bins, there are none."""

    def __init__(self, bins: Mapping[str, Sized]) -> None:
        self.groups = {
            name: [f"{name}_{index}" for index in range(len(bins[kind]))]
            for name, kind in PER_BIN.items()
            if kind in bins
        }
        self.groups |= {name: [name] for name in ALIGNMENTS if "sources" in bins}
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
                columns = [values.get(own, np.zeros(len(given[0]))) for own in group]
                found[name] = _checked(name, xp.stack(columns, axis=1))
        return found


def _checked(name: str, values: Array) -> Array:
    def refusal(values: Array, inside: Array) -> DomainError:
        limit = ", and at least -1" if name == "m" else ""
        return DomainError(f"{name}={values[~inside][0]:.6g} must be finite{limit}", name)

    checked = guard(values, -1.0 if name == "m" else -_LARGEST, _LARGEST, refusal)
    return spoiled_rows(values, checked)


class SurveyIntake(Intake):
    """A model's intake for the first names, and then the survey's `own`, which pass through."""

    def __init__(self, model: Intake, own: Collection[str]) -> None:
        self.model, self.own = model, tuple(own)
        self.space, self.given = model.space, (*model.given, *own)
        self.owner, self.position = model.owner, model.position  # type: ignore[method-assign]
        self.units = {**model.units, **dict.fromkeys(own, "1")}

    @property
    def free(self) -> list[str]:
        return [*self.model.free, *self.own]

    def checked(self, table: Array) -> tuple[Array, Values]:
        count = len(self.model.given)
        points, values = self.model.checked(table[:, :count])
        return points, values | dict(zip(self.own, table[:, count:].T, strict=True))
