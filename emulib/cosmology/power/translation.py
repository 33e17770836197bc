"""From the parameters that a caller gives, in any spelling, to the checked points of a model's space."""

import contextlib
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from emulib.cosmology.parameters import (
    RULES,
    Rule,
    check_names,
    derivations,
    spellings,
    tolerance,
    unmentioned,
)
from emulib.cosmology.power.single import NUMBERS, Single
from emulib.data.space import ParameterSpace, broadcast
from emulib.errors import DomainError, EmulibError, ParameterError
from emulib.numerics.arrays import Array, ArrayFunction, RowFunction

_DEFAULTS = {"w0": -1.0, "wa": 0.0}
_CONFUSED = {"ombh2": "Omega_b", "ommh2": "Omega_m", "h": "H0", "As": "logA"}
_CONFUSED |= {b: a for a, b in _CONFUSED.items()}


class Translation:
    """The conversions and checks for one set of given names, worked out once.

    `unused` are parameters of the space that the wanted output ignores, and so need not be given.
    """

    def __init__(
        self,
        space: ParameterSpace,
        given: Collection[str],
        owner: str,
        rules: Sequence[Rule],
        unused: Collection[str],
    ) -> None:
        self.space, self.owner, self.rules, self.unused = space, owner, rules, unused
        check_names(given, [*space.ranges, *space.fixed])
        for name in given:
            if not any(other in space for other in spellings(name)):
                if name == "logT_AGN":
                    raise ParameterError(
                        f"{owner} has no baryonic feedback; leave {name} out, or use another model"
                    )
                raise ParameterError(
                    f"{owner} has no {name}, as its dataset did not state it; leave it out, or "
                    f"state it in the dataset (emulib import --fix {name}=VALUE) and train again"
                )
        middles = {name: sum(space.ranges[name]) / 2 for name in unused if name in space.ranges}
        defaults = {name: value for name, value in _DEFAULTS.items() if name in space.ranges}
        self.defaults = unmentioned(middles | defaults | space.fixed, given)
        self.routes = derivations([*given, *self.defaults], (*RULES, *rules))
        self.held = [name for name in space.fixed if name not in self.defaults]
        self._check_enough(given)
        needed = [*space.names, *self.held, *(["h"] if "h" in self.routes else [])]
        self.steps = list(dict.fromkeys(step for name in needed for step in self.routes[name]))

        self._names = space.names
        self.single = Single(space, given, self.defaults, self.steps, self.held)

    def _check_enough(self, given: Collection[str]) -> None:
        lacking = [name for name in (*self.space.names, *self.held) if name not in self.routes]
        if absent := list(unmentioned(dict.fromkeys(lacking, 0.0), given)):
            why = " (mnu has no default: 0 and 0.06 eV are both common, and differ by several per cent)"
            wanted = "; ".join(" or ".join(self._usable(name)) for name in absent)
            raise ParameterError(
                f"{self.owner} also needs: {wanted}{why if 'mnu' in absent else ''}"
            )
        for name in lacking:
            spelling = next(other for other in spellings(name) if other in given)
            works = [other for other in self._usable(name) if other != spelling]
            raise ParameterError(
                f"{self.owner} can't convert {spelling} to {name}; give {' or '.join(works)}"
            )

    def _usable(self, name: str) -> list[str]:
        """The spellings of a parameter of the space that this model can convert."""
        others = [other for other in (*self.space.ranges, *self.space.fixed) if other != name]
        return [
            s for s in spellings(name) if name in derivations([s, *others], (*RULES, *self.rules))
        ]

    def values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given values, the defaults and the space's own parameters, unchecked."""
        values = {**self.defaults, **given}
        for target, inputs, formula in self.steps:
            values[target] = formula(*[values[name] for name in inputs])
        return values

    def points(self, given: Mapping[str, Any]) -> tuple[Array, tuple[int, ...], dict[str, Any]]:
        """Checked points, the shape that the parameters broadcast to, and `values`."""
        if floats := self.single.values(given):
            return (
                np.array([self.single.point(floats)], float),
                (),
                dict(zip(self.single.names, floats, strict=True)),
            )
        arrays = broadcast(given)
        shape = next(iter(arrays.values())).shape if arrays else ()
        flat = {name: array.ravel() for name, array in arrays.items()}
        try:
            points, values = self.checked(flat, math.prod(shape))
        except DomainError as error:
            raise DomainError(f"{error}{self._hint(flat, str(error))}", error.name) from None
        return points, shape, values

    def unchecked(self, flat: Mapping[str, Any], rows: int) -> tuple[Array, dict[str, Any]]:
        with np.errstate(all="ignore"):
            values = self.values(flat)
        points = np.empty((rows, len(self._names)))
        for column, name in enumerate(self._names):
            points[:, column] = values[name]
        return points, values

    def check_held(self, values: Mapping[str, Any]) -> None:
        for name in self.held:
            self.space.check_fixed(
                name, values[name], self.owner, tolerance(name, self.space.fixed[name])
            )

    def checked(self, flat: Mapping[str, Array], rows: int) -> tuple[Array, dict[str, Any]]:
        for name, value in flat.items():
            if not np.isfinite(value).all():
                raise DomainError(f"{name}={value[~np.isfinite(value)][0]} is not a finite number")
        points, values = self.unchecked(flat, rows)
        self.check_held(values)
        where = f"the range that {self.owner} was trained on"
        if not self.space.contains(points).all():
            # An emulated amplitude is nonsense where another parameter is out of range, so blame
            # that first.
            emulated = {step.target for step in self.steps if step in self.rules}
            others = np.where(np.isin(self._names, list(emulated)), self.space.low, points)
            kept = [c for c in self.space.constraints if not emulated & c.terms.keys()]
            ParameterSpace(self.space.ranges, kept, self.space.fixed).check(others, where)
            self.space.check(points, where)
        return points, values

    def _hint(self, flat: Mapping[str, Array], message: str) -> str:
        """Where a refused value came from, and the other spelling that the caller may have meant."""
        if message.split("=")[0] not in self.routes:
            return ""
        route = self.routes[message.split("=")[0]]
        sources = [name for name in flat if any(name in step.inputs for step in route)]
        hint = f" (it follows from {', '.join(sources)})" if sources else ""
        for name in [name for name in flat if name in _CONFUSED]:
            renamed = {
                _CONFUSED[name] if key == name else key: value for key, value in flat.items()
            }
            with contextlib.suppress(EmulibError):
                other = Translation(self.space, renamed, self.owner, self.rules, self.unused)
                other.checked(renamed, len(flat[name]))
                return f"{hint}; did you mean {_CONFUSED[name]} in place of {name}?"
        return hint


def amplitude_rules(
    space: ParameterSpace, output: str, emulated: ArrayFunction, at_point: RowFunction
) -> list[Rule]:
    """Rules between the amplitude that a space has and the other, `output`, which `emulated` and `at_point` predict.

    sigma8^2 is exactly proportional to As, so the emulator is asked at one reference amplitude
    alone, and the two directions are exact inverses.
    """
    native = next((name for name in spellings("As") if name in space.ranges), None)
    if native is None or (native in ("As", "logA")) == (output == "As"):
        return []
    others = tuple(name for name in space.names if name != native)
    place, (low, high) = space.names.index(native), space.ranges[native]
    reference, exponent = (low + high) / 2, 2.0 if output == "As" else 0.5
    middle, reach = (space.low + space.high) / 2, 0.51 * (space.high - space.low)

    def at_reference(rest: tuple[Any, ...]) -> Any:
        columns = (*rest[:place], reference, *rest[place:])
        if NUMBERS.issuperset(map(type, rest)):
            return at_point(columns).item()
        # A parameter that is well out of range is refused next, and must not upset the learner
        # first.
        points = np.column_stack(np.broadcast_arrays(*columns))
        return emulated(np.where(np.abs(points - middle) < reach, points, middle))

    def forward(value: Any, *rest: Any) -> Any:
        ratio = np.exp(value - reference) if native == "logA" else value / reference
        return at_reference(rest) * ratio**exponent

    def backward(value: Any, *rest: Any) -> Any:
        with np.errstate(all="ignore"):
            ratio = value / at_reference(rest)
            functions: Any = math if type(ratio) is float else np  # quicker for one cosmology
            log_ratio = functions.log(ratio) / exponent
            found = (
                reference + log_ratio if native == "logA" else reference * functions.exp(log_ratio)
            )
        if functions is math:
            return found
        # An edge stays inside the domain, though the emulator may round in float32.
        nearest = np.clip(found, low, high)
        return np.where(np.abs(found - nearest) < 3e-6 * np.abs(nearest), nearest, found)

    return [Rule(output, (native, *others), forward), Rule(native, (output, *others), backward)]
