"""A slider or a menu for each parameter, and for each axis that is not drawn."""

import math
import re
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from bokeh.models import CustomJSTickFormatter, PrintfTickFormatter
from bokeh.models.widgets.inputs import Select
from bokeh.models.widgets.sliders import Slider

from emulib.data.outputs import Axis
from emulib.data.ranges import Choice, Integer, Log, Range
from emulib.interfaces.explorer.curves import is_wide

COLOUR = "#1f6fb4"
_LOG_STEPS = 200


@attrs.frozen
class Control:
    """A widget, whose value is read and set as the number that an array of points holds."""

    widget: Any
    to_number: Callable[[Any], float] = float
    from_number: Callable[[float], Any] = float

    def get(self) -> float:
        return self.to_number(self.widget.value)

    def set(self, number: float) -> None:
        self.widget.value = self.from_number(number)


def for_parameter(name: str, allowed: Range, units: str) -> Control:
    """A menu for a choice, and else a slider: in the logarithm, in whole steps, or plain."""
    low, high = allowed
    if isinstance(allowed, Choice):
        words: list[Any] = list(allowed.options)
        menu = Select(title=name, options=words, value=words[0], sizing_mode="stretch_width")
        return Control(menu, words.index, lambda position: words[int(position)])
    if isinstance(allowed, Log):
        return _logarithmic(name, low, high, 0.0, units)
    if isinstance(allowed, Integer):
        return Control(_slider(name, low, high, step=1, units=units), round)
    return Control(_slider(name, low, high, units=units))


def for_axis(axis: Axis) -> Control:
    """A slider over the axis: logarithmic if it `is_wide`, in whole steps if its nodes count."""
    counts = not axis.log and not axis.units and np.array_equal(axis.values, np.arange(len(axis)))
    low, high = float(axis.values.min()), float(axis.values.max())
    if is_wide(axis):
        return _logarithmic(axis.name, low, high, axis.shift, axis.units)
    return Control(_slider(axis.name, low, high, 1 if counts else None, axis.units))


def _logarithmic(name: str, low: float, high: float, shift: float, units: str) -> Control:
    """A slider that moves evenly in the logarithm of the value plus `shift`."""
    ends = math.log10(low + shift), math.log10(high + shift)
    slider = _slider(name, *ends, step=(ends[1] - ends[0]) / _LOG_STEPS, units=units)
    slider.format = CustomJSTickFormatter(
        args={"shift": shift}, code="return `${+(10 ** tick - shift).toPrecision(4)}`"
    )
    return Control(
        slider,
        lambda power: min(max(10**power - shift, low), high),
        lambda value: math.log10(value + shift),
    )


def with_units(name: str, units: str) -> str:
    """A title such as "k [1/Mpc]"."""
    return name if units in ("", "1") else f"{name} [{units}]"


def _slider(
    name: str, low: float, high: float, step: float | None = None, units: str = ""
) -> Slider:
    # Bokeh takes a title with TeX's $$, \[ or \( in it for HTML.
    units = re.sub(r"[$\\]", "", units)
    return Slider(
        title=with_units(name, units),
        start=low,
        end=high,
        value=low,
        step=step or 10 ** math.floor(math.log10((high - low) / 100)),
        format=PrintfTickFormatter(format="%.6g"),
        bar_color=COLOUR,
        sizing_mode="stretch_width",
        name=f"slider {name}",
    )
