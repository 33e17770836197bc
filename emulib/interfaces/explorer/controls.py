"""What can be set of a model: a control for each spelling of a parameter, and for each axis."""

import math
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import UNITS, spellings
from emulib.data.outputs import Axis
from emulib.data.ranges import Choice, Integer, Log
from emulib.emulator import Emulator
from emulib.errors import ParameterError
from emulib.interfaces.explorer.cosmologies import FIDUCIAL, MEANINGS
from emulib.interfaces.explorer.curves import is_wide

Value = float | int | str


def to_number(text: str) -> float:
    """The number that a user wrote, or NaN."""
    try:
        return float(text)
    except ValueError:
        return math.nan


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

    def parse(self, value: Any) -> Value:
        """The value of a user's text, or a computed one to ten digits."""
        text = f"{value:.10g}" if isinstance(value, float) and not self.whole else str(value)
        if text in self.options:
            return text
        if self.options:
            listed = " or ".join(map(repr, self.options))
            raise ParameterError(f"{self.name}={text!r:.80} is not among its choices, {listed}")
        number = to_number(text)
        if not math.isfinite(number) or (self.whole and not number.is_integer()):
            raise ParameterError(
                f"{self.name}={text!r:.80} is not a {'whole number' if self.whole else 'number'}; "
                f"give one from {self.low:.6g} to {self.high:.6g}"
            )
        return int(number) if self.whole else number


def starting_point(model: Emulator) -> Array:
    """A fiducial cosmology for a spectrum, and else the middle of the box, as (1, parameters).

    If a constraint cuts that point off, it is the nearest run. A choice starts at its first option.
    """
    space = model.space
    point = space.from_unit(np.full((1, len(space)), 0.5))
    for column, (name, allowed) in enumerate(space.ranges.items()):
        if isinstance(allowed, Choice):
            point[0, column] = 0
        elif isinstance(model, MatterPower) and not isinstance(allowed, Integer):
            point[0, column] = np.clip(FIDUCIAL.get(name, point[0, column]), *allowed)
    if space.contains(point)[0]:
        return point
    runs = model.training_points[space.contains(model.training_points)]
    return runs[[np.linalg.norm(space.to_unit(runs) - space.to_unit(point), axis=1).argmin()]]


def controls_of(model: Emulator, axes: list[Axis]) -> dict[str, Control]:
    """The controls of a model's parameters, and then of some axes, by name."""
    found = {
        name: Control(
            name,
            allowed[0],
            allowed[1],
            units=model.space.units.get(name, ""),
            log=isinstance(allowed, Log),
            whole=isinstance(allowed, Integer),
            options=model.space.options(name),
        )
        for name, allowed in model.space.ranges.items()
    }
    found |= {axis.name: _for_axis(axis) for axis in axes}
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


def _for_axis(axis: Axis) -> Control:
    counts = not axis.log and not axis.units and np.array_equal(axis.values, np.arange(len(axis)))
    low, high = float(axis.values.min()), float(axis.values.max())
    return Control(
        axis.name, low, high, axis.units, log=is_wide(axis), shift=axis.shift, whole=bool(counts)
    )


def _other_spellings(model: MatterPower) -> dict[str, Control]:
    """Controls for such as `As`, over the values that it takes at points across the domain."""
    space = model.space
    points = space.from_unit(np.random.default_rng(0).random((256, len(space))))
    points = np.vstack([points[space.contains(points)], starting_point(model)])
    spans = {
        name: (float(f"{values.min():.3g}"), float(f"{values.max():.3g}"))
        for name, values in model.derived(**space.stated(points)).items()
        if name not in space and any(other in space for other in spellings(name))
    }
    return {n: Control(n, low, high, log=0 < 5 * low < high) for n, (low, high) in spans.items()}
