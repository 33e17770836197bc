"""What the page shows: a prediction, the reference that it is compared with, and the zoom."""

from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.calls.quantities import without_kernels
from emulib.cosmology.parameters import unmentioned
from emulib.cosmology.power import quantities
from emulib.data.outputs import Output
from emulib.errors import DomainError, ParameterError, UnsupportedError
from emulib.interfaces.explorer.controls import Value
from emulib.interfaces.explorer.curves import are_comparable, curve, with_units
from emulib.interfaces.explorer.models import Model
from emulib.jit.caches import cached_property
from emulib.text import assignments


@attrs.define(eq=False, slots=False)
class Prediction:
    """One output of one model, at a value of each parameter and of each axis that is not drawn.

    `values` are in the spellings that are held. `kept` has what was chosen for an earlier model and
    has no place in this one, such as `mnu`, `As` or another output in `coyote`.
    """

    model: Model
    output: Output
    values: dict[str, Value]
    kept: dict[str, Any] = attrs.field(factory=dict)

    @cached_property
    def point(self) -> dict[str, Any]:
        """The values in the model's own spellings, or `DomainError`."""
        emulator = self.model.emulator
        points, _ = emulator._checked_points(self.parameters)
        for axis in self.output.axes[:-1]:
            axis.check(np.array([self.values[axis.name]], float), emulator._trained_range)
        return self.values | dict(zip(emulator.space.names, points[0], strict=True))

    @cached_property
    def outside(self) -> str:
        """Why the values lie outside the domain, if they do."""
        try:
            _ = self.point
        except DomainError as error:
            return str(error)
        return ""

    @property
    def title(self) -> str:
        return f"{self.output.name} of {self.model.name}"

    @property
    def parameters(self) -> dict[str, Value]:
        """The values, less those of axes."""
        return {name: value for name, value in self.values.items() if name not in self.model.axes}

    @property
    def used(self) -> dict[str, Value]:
        """The values on which the output depends."""
        inputs = (*self.parameters, *self.output.dims[:-1])
        return {name: self.values[name] for name in inputs if name not in self.output.ignores}

    @property
    def stated(self) -> dict[str, Value]:
        """The values on which the output depends, and those that the model holds fixed."""
        return self.used | dict(self.model.emulator.space.fixed)

    @cached_property
    def derived(self) -> dict[str, Any]:
        """A cosmology in every spelling, or `DomainError`."""
        if not self.model.is_spectrum:
            return {}
        # A pause to compile it would freeze a slider in mid-drag.
        found = self.model.emulator._call_each(
            (without_kernels, quantities.derived), self.parameters
        )
        return {name: float(value) for name, value in found.items()}

    def checked(self) -> "Prediction":
        """This prediction, or `DomainError` if it lies outside the domain."""
        if self.outside:
            raise DomainError(self.outside)
        return self

    def along(self, x: Array) -> Array:
        """The output and its error at `x`, as two rows, with NaN outside the domain."""
        found, axis = np.full((2, len(x)), np.nan), self.output.axes[-1]
        inside = (x >= axis.values.min()) & (x <= axis.values.max())
        if inside.any() and not self.outside:
            point = self.point | {axis.name: x[inside]}
            found[:, inside] = curve(self.model.emulator, self.output, point)
        return found

    def with_values(self, given: dict[str, Any]) -> "Prediction":
        """With some values replaced, each in the spelling that it is given in.

        Those that the sliders can reach may together break a constraint. Others may not.
        """
        values, controls = dict(self.values), self.model.controls
        for name, value in given.items():
            if name not in controls:
                raise ParameterError(
                    f"{self.model.name} has no {name!r:.80}; it takes {', '.join(controls)}"
                )
            if len(twice := [own for own in controls[name].spellings if own in given]) > 1:
                raise ParameterError(f"{' and '.join(twice)} set the same thing; give only one")
            values = {name if n in controls[name].spellings else n: v for n, v in values.items()}
            values[name] = controls[name].parse(value)
        changed = attrs.evolve(self, values=values)
        beyond = {
            n: v
            for n, v in values.items()
            if n in given and not (isinstance(v, str) or controls[n].low <= v <= controls[n].high)
        }
        if beyond and (reason := changed.outside):
            is_named = reason.partition("=")[0] in beyond
            raise DomainError(reason if is_named else f"with {assignments(beyond, 6)}, {reason}")
        return changed

    def holding(self, names: Iterable[str]) -> "Prediction":
        """The same cosmology, with each of these spellings held in place of another."""
        new = [name for name in names if name in self.model.controls and name not in self.values]
        released = attrs.evolve(self, kept=unmentioned(self.kept, new))
        return released.with_values({name: self.derived[name] for name in new})

    def moved_to(self, model: Model, output: Output, restore: bool = False) -> "Prediction":
        """The same point for another output or model, as far as that takes it.

        With `restore`, a kept value comes before the one that this model holds fixed.
        """
        if model is self.model:
            return attrs.evolve(self, output=output)
        implied = {**self.model.emulator.space.fixed, **self.derived}
        known = (implied | self.kept if restore else self.kept | implied) | self.values
        values = {}
        for own, first in model.start.items():
            name = next((n for n in model.controls[own].spellings if n in self.values), own)
            values[name] = model.controls[name].parse(known[name]) if name in known else first
        kept = {name: v for name, v in (self.kept | self.values).items() if name not in values}
        return Prediction(model, output, values, kept)


@attrs.define(eq=False, slots=False)
class View:
    """A prediction, and a reference that is `pinned`, or else `follows` the values shown."""

    shown: Prediction
    pinned: Prediction
    follows: bool = False
    zoom: dict[str, tuple[float, ...]] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        if not are_comparable(self.shown.output, self.pinned.output):
            ours, theirs = (
                f"{with_units(side.title, side.output.units)} along "
                f"{with_units(side.output.dims[-1], side.output.axes[-1].units)}"
                for side in (self.shown, self.pinned)
            )
            raise UnsupportedError(f"{ours} can't be compared with {theirs}; choose another")

    @cached_property
    def reference(self) -> Prediction:
        """The reference as it now stands. One that follows leaves the domain with what is shown."""
        if not self.follows:
            return self.pinned
        if not self.shown.outside:
            return self.shown.moved_to(self.pinned.model, self.pinned.output)
        blank = attrs.evolve(self.pinned)
        blank.outside = self.shown.outside
        return blank

    @property
    def menus(self) -> dict[str, str]:
        """The names of the models and outputs, by the menu that chooses each."""
        return {
            "show-model": self.shown.model.name,
            "show-output": self.shown.output.name,
            "ref-model": self.pinned.model.name,
            "ref-output": self.pinned.output.name,
        }

    @property
    def outside(self) -> str:
        """Why a curve is missing, if one is."""
        return self.shown.outside or self.reference.outside
