"""The explorer's page: its controls, its two panels, and what links them."""

from typing import Any

import numpy as np
from bokeh.document import Document
from bokeh.layouts import column, row
from bokeh.models import ColumnDataSource, PlainText, Range1d
from bokeh.models.annotations.geometry import Span
from bokeh.models.widgets.buttons import Button
from bokeh.models.widgets.inputs import Select
from bokeh.models.widgets.markups import Div
from bokeh.plotting import figure

from emulib.data.outputs import Output
from emulib.data.ranges import Choice, Integer
from emulib.emulator import Emulator
from emulib.errors import DomainError
from emulib.interfaces.explorer.controls import COLOUR, for_axis, for_parameter, with_units
from emulib.interfaces.explorer.curves import (
    columns,
    curve,
    drawn,
    limits,
    plottable,
    starting_point,
)
from emulib.numerics.arrays import Array

_REFERENCE: dict[str, Any] = {"line_color": "#777777", "line_dash": "dashed"}
_WIDE: dict[str, Any] = {"sizing_mode": "stretch_width"}
_ALARM = {"background": "#fdecea", "color": "#a01b10", "padding": "6px 10px"}
_CALM: dict[str, Any] = {"background": "none", "color": "#555555", "padding": "6px 10px"}


def _panels(output: Output, source: ColumnDataSource) -> list[Any]:
    """The prediction, above its ratio to the reference or its difference from it."""
    name, x, is_log = drawn(output.axes[-1])
    shared: dict[str, Any] = {
        "x_axis_type": "log" if is_log else "linear",
        "x_range": Range1d(start=x.min(), end=x.max()),
        "tools": "pan,box_zoom,reset,save",
        "sizing_mode": "stretch_width",
        "min_border_left": 80,
    }
    upper: Any = figure(
        height=360,
        min_border_bottom=12,
        y_range=Range1d(),
        y_axis_type="log" if output.log else "linear",
        **shared,
    )
    lower: Any = figure(height=270, y_range=Range1d(), **shared)
    upper.xaxis.visible = False
    upper.line("x", "reference", source=source, legend_label="reference", **_REFERENCE)
    lower.add_layout(Span(location=int(output.log), dimension="width", **_REFERENCE))
    _add_curve(upper, source, "", legend_label="prediction")
    _add_curve(lower, source, "relative_")
    comparison = "ratio to" if output.log else "difference from"
    upper.yaxis.axis_label = PlainText(text=with_units(output.name, output.units))
    lower.yaxis.axis_label = f"{comparison} the reference"
    lower.xaxis.axis_label = PlainText(text=with_units(name, output.axes[-1].units))
    return [upper, lower]


def _add_curve(panel: Any, source: ColumnDataSource, prefix: str, **legend: str) -> None:
    panel.varea("x", f"{prefix}low", f"{prefix}high", source=source, color=COLOUR, alpha=0.25)
    panel.line("x", f"{prefix}line", source=source, color=COLOUR, line_width=2, **legend)
    panel.toolbar.logo = None
    panel.axis.axis_label_text_font_style = "normal"


def _fit(panel: Any, values: list[Array | int], log: bool = False) -> None:
    """Make room for the values. A zoom stays, as long as they need no other room than before."""
    low, high = limits(np.hstack(values), log)
    if (low, high) != (panel.y_range.reset_start, panel.y_range.reset_end):
        panel.y_range.update(start=low, end=high, reset_start=low, reset_end=high)


class Page:
    """Fills one browser tab's document. Text from the model is only ever shown as text."""

    def __init__(self, model: Emulator, document: Document) -> None:
        self.model = model
        self.document = document
        self.pending = False
        outputs = plottable(model)
        self._add_controls(outputs)

        names: list[Any] = [output.name for output in outputs]
        menu = Select(title="output", options=names, value=names[0], **_WIDE)
        menu.visible = len(names) > 1
        menu.on_change("value", lambda attr, old, new: self.choose(new))
        self.pin = Button(label="Pin as reference", button_type="primary")
        self.pin.on_click(self.pin_reference)
        back = Button(label="Back to reference")
        back.on_click(self.back_to_reference)

        self.status = Div(render_as_text=True, min_height=34, name="status", **_WIDE)
        self.caption = Div(render_as_text=True, styles=_CALM, name="caption", **_WIDE)
        self.panels = column(**_WIDE)
        self.source = ColumnDataSource(name="curves")
        self.choose(names[0])

        document.title = f"emulib: {model.label}"
        large: Any = {"font-size": "18px"}
        heading = Div(text=document.title, render_as_text=True, styles=large, **_WIDE)
        widgets = [control.widget for control in self.controls.values()]
        left = column(heading, menu, *widgets, row(self.pin, back), width=290, margin=10)
        right = column(self.status, self.panels, self.caption, margin=10, **_WIDE)
        document.add_root(row(left, right, **_WIDE))

    def _add_controls(self, outputs: list[Output]) -> None:
        axes = {axis.name: axis for output in outputs for axis in output.axes[:-1]}
        self.pinned = starting_point(self.model)
        self.pinned |= {name: float(axis.values.min()) for name, axis in axes.items()}
        space = self.model.space
        self.controls = {
            name: for_parameter(name, allowed, space.units.get(name, ""))
            for name, allowed in space.ranges.items()
        }
        self.controls |= {name: for_axis(axis) for name, axis in axes.items() if len(axis) > 1}
        self.back_to_reference()
        for control in self.controls.values():
            control.widget.on_change("value", lambda attr, old, new: self.moved())

    @property
    def values(self) -> dict[str, float]:
        """Each parameter and axis, as the controls now stand."""
        return self.pinned | {name: control.get() for name, control in self.controls.items()}

    def choose(self, name: str) -> None:
        """Show another output."""
        self.output = self.model.output(name)
        inputs = (*self.model.space.names, *self.output.dims[:-1])
        self.used = [other for other in inputs if other not in self.output.ignores]
        for other, control in self.controls.items():
            control.widget.disabled = other not in self.used
        self.figures = _panels(self.output, self.source)
        self.use_reference()
        self.panels.children = self.figures

    def use_reference(self) -> None:
        """Compare with the pinned values from now on."""
        self.reference, _ = curve(self.model, self.output, self.pinned)
        listed = ", ".join(f"{name} = {self._pinned_text(name)}" for name in self.used)
        self.caption.text = f"Reference: {listed}"
        self.draw()

    def _pinned_text(self, name: str) -> str:
        allowed, value = self.model.space.ranges.get(name), self.pinned[name]
        if isinstance(allowed, Choice):
            return allowed.options[int(value)]
        return f"{value:.0f}" if isinstance(allowed, Integer) else f"{value:.4g}"

    def pin_reference(self) -> None:
        self.draw()  # a click may overtake the drawing that would have disabled the button
        if not self.pin.disabled:
            self.pinned = self.values
            self.use_reference()

    def back_to_reference(self) -> None:
        for name, control in self.controls.items():
            control.set(self.pinned[name])

    def moved(self) -> None:
        """Draw once for all the moves that arrive together, so that a slow model has no queue."""
        if not self.pending:
            self.pending = True
            self.document.add_timeout_callback(self.draw, 1)

    def draw(self) -> None:
        self.pending = False
        try:
            line, error = curve(self.model, self.output, self.values)
        except DomainError as outside:
            line = error = np.full(len(self.reference), np.nan)
            self.status.update(text=f"Outside the domain: {outside}", styles=_ALARM)
        else:
            band = "The band is the emulator's own 1-sigma error."
            unmeasured = "There is no band: this model's error was not measured."
            self.status.update(text=unmeasured if np.isnan(error).all() else band, styles=_CALM)
        self.pin.disabled = bool(np.isnan(line).any())

        data: dict[str, Any] = columns(self.output, line, error, self.reference)
        self.source.data = data
        upper, lower = self.figures
        parts = ("line", "low", "high")
        _fit(upper, [self.reference, *(data[part] for part in parts)], self.output.log)
        _fit(lower, [int(self.output.log), *(data[f"relative_{part}"] for part in parts)])
