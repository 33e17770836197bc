"""What the page shows: one side, the reference that it is compared with, and the zoom."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from emulib.calls.questions import unhurried
from emulib.cosmology.power import questions
from emulib.data.outputs import Output
from emulib.errors import DomainError, ParameterError, UnsupportedError
from emulib.interfaces.explorer.controls import Value
from emulib.interfaces.explorer.curves import curve, with_units
from emulib.interfaces.explorer.offers import Offer
from emulib.numerics.arrays import Array
from emulib.text import assignments, shown


@attrs.frozen(eq=False)
class Side:
    """One output of one model, at values of its parameters, in the spellings that are held."""

    offer: Offer
    output: Output
    values: dict[str, Value]

    @property
    def title(self) -> str:
        return f"{self.output.name} of {self.offer.name}"

    @property
    def parameters(self) -> dict[str, Value]:
        """The values, less those of axes."""
        axes = {name for output in self.offer.outputs.values() for name in output.dims}
        return {name: value for name, value in self.values.items() if name not in axes}

    @property
    def used(self) -> dict[str, Value]:
        """The values on which the output depends."""
        inputs = (*self.parameters, *self.output.dims[:-1])
        return {name: self.values[name] for name in inputs if name not in self.output.ignores}

    @property
    def stated(self) -> dict[str, Value]:
        """Those, and the ones that the model holds fixed."""
        return self.used | dict(self.offer.model.space.fixed)

    @cached_property
    def point(self) -> dict[str, Any]:
        """The values in the model's own spellings, or `DomainError`."""
        model = self.offer.model
        points, _ = model.points(self.parameters)
        for axis in self.output.axes[:-1]:
            axis.check(np.array([self.values[axis.name]], float), model.trained_range)
        return self.values | dict(zip(model.space.names, points[0], strict=True))

    @cached_property
    def outside(self) -> str:
        """Why the model can't answer, if it can't."""
        try:
            _ = self.point
        except DomainError as error:
            return str(error)
        return ""

    @cached_property
    def derived(self) -> dict[str, Any]:
        """A cosmology in every spelling, or `DomainError`."""
        if not self.offer.is_spectrum:
            return {}
        # A pause to compile it would freeze a slider in mid-drag.
        found = self.offer.model.ask_each((unhurried, questions.derived), self.parameters)
        return {name: float(value) for name, value in found.items()}

    def checked(self) -> "Side":
        """This side, if the model can answer."""
        if self.outside:
            raise DomainError(self.outside)
        return self

    def listed(self, values: dict[str, Any]) -> str:
        """Some of its values, as "mnu = 0.06 eV, z = 0"."""
        units = {**self.offer.model.space.units}
        units |= {name: control.units for name, control in self.offer.controls.items()}
        ends = {name: f" {unit}" for name, unit in units.items() if unit not in ("", "1")}
        return ", ".join(f"{n} = {shown(v, 6)}{ends.get(n, '')}" for n, v in values.items())

    def along(self, x: Array) -> tuple[Array, Array]:
        """The output and its error at `x`, with NaN wherever the model can't answer."""
        found, nodes = np.full((2, len(x)), np.nan), self.output.axes[-1].values
        inside = (x >= nodes.min()) & (x <= nodes.max())
        if inside.any() and not self.outside:
            found[:, inside] = curve(self.offer.model, self.output, self.point, x[inside])
        return found[0], found[1]

    def with_texts(self, texts: dict[str, str]) -> "Side":
        """With values that a user wrote. They may break a constraint, as sliders can together."""
        values, controls = dict(self.values), self.offer.controls
        for name, text in texts.items():
            if name not in controls:
                known = ", ".join(controls)
                raise ParameterError(f"{self.offer.name} has no {name!r:.80}; it takes {known}")
            if len(twice := [own for own in controls[name].spellings if own in texts]) > 1:
                raise ParameterError(f"{' and '.join(twice)} set the same thing; give only one")
            values = {name if n in controls[name].spellings else n: v for n, v in values.items()}
            values[name] = controls[name].read(text)
        side = attrs.evolve(self, values=values)
        beyond = {name: values[name] for name in texts if not controls[name].reaches(values[name])}
        if beyond and side.outside:
            is_named = side.outside.partition("=")[0] in beyond
            cause = "" if is_named else f"with {assignments(beyond, 6)}, "
            raise DomainError(cause + side.outside)
        return side

    def holding(self, names: list[str]) -> "Side":
        """The same cosmology, with each of these spellings held in place of another."""
        controls = self.offer.controls
        new = [name for name in names if name not in self.values]
        return self.with_texts({n: str(controls[n].stated(self.derived[n])) for n in new})

    def moved_to(self, offer: Offer, output: Output) -> "Side":
        """The same values for another output or model, as far as that takes them."""
        if offer is self.offer:
            return attrs.evolve(self, output=output)
        known = {**self.offer.model.space.fixed, **self.derived, **self.values}
        values = {}
        for own, first in offer.start.items():
            name = next((n for n in offer.controls[own].spellings if n in self.values), own)
            values[name] = offer.controls[name].stated(known[name]) if name in known else first
        return Side(offer, output, values)


def are_alike(output: Output, other: Output) -> bool:
    """Whether two outputs can share a panel."""
    return are_comparable(output, other) and output.units == other.units


def are_comparable(output: Output, other: Output) -> bool:
    """Whether two outputs have a ratio, or a difference."""
    ours, theirs = output.axes[-1], other.axes[-1]
    same_axis = (ours.name, ours.units) == (theirs.name, theirs.units)
    return same_axis and (output.units == other.units or (output.log and other.log))


@attrs.frozen(eq=False)
class View:
    """If the reference `follows`, it takes the values of the side that is shown."""

    shown: Side
    reference: Side
    follows: bool = False
    zoom: dict[str, tuple[float, float]] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        if not are_comparable(self.shown.output, self.reference.output):
            ours, theirs = (
                f"{with_units(side.title, side.output.units)} along "
                f"{with_units(side.output.dims[-1], side.output.axes[-1].units)}"
                for side in (self.shown, self.reference)
            )
            raise UnsupportedError(f"{ours} can't be compared with {theirs}; choose another")

    @cached_property
    def compared(self) -> Side:
        """The reference as it now stands. One that follows leaves the domain with the other."""
        if not self.follows:
            return self.reference
        if self.shown.outside:
            return self.shown
        return self.shown.moved_to(self.reference.offer, self.reference.output)

    @property
    def outside(self) -> str:
        """Why a curve is missing, if one is."""
        return self.shown.outside or self.compared.outside

    def checked(self) -> "View":
        """This view, if it has both curves."""
        if self.outside:
            raise DomainError(self.outside)
        return self
