"""A `MatterPower` in the role of a base: in any spelling of the cosmology, and in h units."""

from collections.abc import Collection
from typing import Any

import attrs

from emulib.arrays import Array
from emulib.cosmology.parameters import (
    DEFAULTS,
    NAMES,
    RULES,
    STANDARD,
    derivations,
    spellings,
    unmentioned,
)
from emulib.cosmology.power.equivalent import STRETCH, equivalent, remainder
from emulib.cosmology.power.features import PhysicalFeatures
from emulib.cosmology.power.translation import amplitude_rules
from emulib.cosmology.theory.linear_theory import cosmologies, has_linear_theory
from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.emulator import Axes
from emulib.emulators.base_model import BaseModel
from emulib.emulators.continuation import continued
from emulib.errors import DatasetError

_LENGTHS = {"1/Mpc": (-1, 0), "h/Mpc": (-1, 1), "Mpc^3": (3, 0), "(Mpc/h)^3": (3, 1)}
"""Each unit's power of length, and whether that length is Mpc/h."""
_ANY_VALUE = (-1e100, 1e100)


@attrs.frozen(eq=False, repr=False)
class SpectrumBase(BaseModel):
    """Converts the dataset's cosmology to the model's, and its k and P to the model's units."""

    name = "spectrum_base"
    positive = ("sigma8", "S8", "As", "ommh2", "omch2", "Omega_m", "h", "H0")

    def source(self, space: ParameterSpace, output: Output) -> Output | None:
        own = {own.name: own for own in self.model.outputs}
        with_feedback = "logT_AGN" in space and "logT_AGN" not in output.ignores
        if output.name == "power_feedback" or (output.name == "power" and with_feedback):
            return own.get("power_feedback", own.get("power"))
        return own.get(output.name)

    def needed(self, space: ParameterSpace, outputs: Collection[Output]) -> set[str]:
        return super().needed(space, outputs) | {self._other_amplitude(space)} - {""}

    def lacking(self, space: ParameterSpace) -> dict[str, Any]:
        lacking = super().lacking(space)
        usual = DEFAULTS | {"nrun": STANDARD["nrun"]}
        if usual["mass_split"] not in self.model.space.options("mass_split"):
            del usual["mass_split"]
        lacking |= {name: value for name, value in usual.items() if name in lacking}
        return unmentioned(lacking, [*space.ranges, *space.fixed])

    def unknown(self, space: ParameterSpace) -> list[str]:
        return list(unmentioned(dict.fromkeys(space.names, 0.0), self.model.space.names))

    def factor(self, stated: Axis | Output, own: Axis | Output, values: dict[str, Any]) -> Any:
        if stated.units not in _LENGTHS or own.units not in _LENGTHS:
            return super().factor(stated, own, values)
        (power, stated_with_h), (_, own_with_h) = _LENGTHS[stated.units], _LENGTHS[own.units]
        ratio = 1.0 if stated_with_h else values.get(STRETCH, 1.0)
        if stated_with_h != own_with_h:
            if "h" not in values:
                raise DatasetError(
                    f"{stated.name} is in {stated.units}, and in the base {self!r} in {own.units}; "
                    "state h in the dataset (emulib import --fix h=VALUE)"
                )
            ratio = ratio * values["h"] ** (own_with_h - stated_with_h)
        return ratio if isinstance(ratio, float) else ratio[:, None] ** power

    def target_for(
        self, values: dict[str, Any], output: Output, source: Output, rows: int, axes: Axes
    ) -> Array:
        target = super().target_for(values, output, source, rows, axes)
        return target + remainder(values, output, axes) if source.log else target

    def values(self, space: ParameterSpace, output: Output, points: Array) -> dict[str, Any]:
        values = cosmologies(self._completed(space), points) | super().values(space, output, points)
        values = equivalent(values, space, self.model.space)
        other = self._other_amplitude(space)
        rules = self._amplitude_rules(other) if other else []
        routes = derivations(values, (*RULES, *rules))
        for name in self.model.space.names:
            if name not in routes:
                raise DatasetError(
                    f"the base {self!r} needs {name}, which does not follow from the dataset's "
                    f"{', '.join(space.names)}; use a base in the same parameters"
                )
            for rule in (rule for rule in routes[name] if rule.target not in values):
                values[rule.target] = rule.formula(*(values[given] for given in rule.inputs))
        return values

    def _completed(self, space: ParameterSpace) -> ParameterSpace:
        """The dataset's space, with the model's value of each parameter that it does not state."""
        held = unmentioned(self.model.space.fixed, [*space.ranges, *space.fixed])
        held = {name: v for name, v in (held | self.lacking(space)).items() if name in NAMES}
        held.pop("mass_split", None)  # it would change what the dataset's densities mean
        return attrs.evolve(space, fixed=space.fixed | held)

    def _other_amplitude(self, space: ParameterSpace) -> str:
        """As or sigma8, if the dataset sets that one and the model varies the other; else ''."""
        stated = derivations([*space.ranges, *space.fixed, "Omega_m"])
        varied = [name for name in spellings("As") if name in self.model.space.ranges]
        if not varied or varied[0] in stated:
            return ""
        return next((name for name in ("As", "sigma8") if name in stated), "")

    def _amplitude_rules(self, other: str) -> list[Any]:
        """Rules from `other` to the model's amplitude: by its own output, or by linear theory."""
        own, output = self.model.space, Output(other, log=True)
        emulated = [each for each in self.model.outputs if each.name == other and not each.axes]
        if not emulated and not has_linear_theory(own):
            return []

        def log_other(points: Array) -> Any:
            if emulated:
                return continued(self.model, emulated[0], points, {}, positive=self.positive)
            return PhysicalFeatures().baseline(own, output, points, {})

        # The rules would clip the points to the space, where they are to be continued.
        amplitude = {name: own.ranges[name] for name in spellings("As") if name in own.ranges}
        unbounded = ParameterSpace(dict.fromkeys(own.names, _ANY_VALUE) | amplitude)
        return amplitude_rules(unbounded, other, log_other)
