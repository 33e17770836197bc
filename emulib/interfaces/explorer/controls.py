"""What can be set of a model: a control for each spelling of a parameter, and for each axis."""

import math
from typing import Any

import attrs
import numpy as np

from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import UNITS, spellings
from emulib.data.outputs import Axis
from emulib.data.ranges import Choice, Integer, Log, Range
from emulib.emulator import Emulator
from emulib.errors import ParameterError
from emulib.interfaces.explorer.cosmologies import MEANINGS
from emulib.interfaces.explorer.curves import is_wide, plottable, starting_point

Value = float | int | str
_SAMPLES = 256


@attrs.frozen
class Control:
    """A menu if it has `options`, and else a slider, with a box to type in."""

    name: str
    low: float
    high: float
    units: str = ""
    meaning: str = ""
    log: bool = False
    shift: float = 0.0
    whole: bool = False
    options: tuple[str, ...] = ()
    spellings: tuple[str, ...] = ()
    """The names that can be held in its place, with its own."""

    def read(self, text: str) -> Value:
        """The value that a user wrote."""
        if self.options:
            if text not in self.options:
                listed = " or ".join(map(repr, self.options))
                raise ParameterError(f"{self.name}={text!r:.80} is not among its choices, {listed}")
            return text
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or (self.whole and not number.is_integer()):
            kind = "whole number" if self.whole else "number"
            raise ParameterError(
                f"{self.name}={text!r:.80} is not a {kind}; give one from {self.low:.6g} to "
                f"{self.high:.6g}"
            )
        return int(number) if self.whole else number

    def stated(self, value: Any) -> Value:
        """A computed value, or an option's position, as a user would write it."""
        if self.options:
            return self.read(value) if isinstance(value, str) else self.options[int(value)]
        return self.read(repr(float(value)) if self.whole else f"{value:.10g}")

    def reaches(self, value: Value) -> bool:
        """Whether the slider or the menu can give this value."""
        return isinstance(value, str) or self.low <= value <= self.high


def controls_of(model: Emulator) -> dict[str, Control]:
    """By name, with the parameters before the axes."""
    space = model.space
    found = {n: _for_parameter(n, own, space.units.get(n, "")) for n, own in space.ranges.items()}
    found |= {a.name: _for_axis(a) for output in plottable(model) for a in output.axes[:-1]}
    if not isinstance(model, MatterPower):
        return found
    found |= _other_spellings(model)
    return {
        name: attrs.evolve(
            control,
            units=UNITS.get(name, control.units),
            meaning=MEANINGS.get(name, ""),
            spellings=tuple(other for other in spellings(name) if other in found),
        )
        for name, control in found.items()
    }


def _for_parameter(name: str, allowed: Range, units: str) -> Control:
    low, high = allowed
    options = allowed.options if isinstance(allowed, Choice) else ()
    log, whole = isinstance(allowed, Log), isinstance(allowed, Integer)
    return Control(name, low, high, units, log=log, whole=whole, options=options)


def _for_axis(axis: Axis) -> Control:
    counts = not axis.log and not axis.units and np.array_equal(axis.values, np.arange(len(axis)))
    low, high = float(axis.values.min()), float(axis.values.max())
    return Control(
        axis.name, low, high, axis.units, log=is_wide(axis), shift=axis.shift, whole=bool(counts)
    )


def _other_spellings(model: MatterPower) -> dict[str, Control]:
    """Controls for such as `As`, over the values that it takes at points across the domain."""
    space = model.space
    points = space.from_unit(np.random.default_rng(0).random((_SAMPLES, len(space))))
    points = np.vstack([points[space.contains(points)], [*starting_point(model).values()]])
    derived = model.derived(**space.stated(points))
    found = {}
    for name in (other for own in space.names for other in spellings(own) if other != own):
        if name in derived:
            low, high = (float(f"{end(derived[name]):.3g}") for end in (np.min, np.max))
            found[name] = Control(name, low, high, log=0 < 5 * low < high)
    return found
