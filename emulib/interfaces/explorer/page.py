"""The explorer's page: its controls, its two panels, and what links them."""

import math
import re
from typing import Any

import numpy as np
from bokeh.document import Document
from bokeh.layouts import column, row
from bokeh.models import ColumnDataSource, PlainText, PrintfTickFormatter, Range1d
from bokeh.models.annotations.geometry import Span
from bokeh.models.widgets.buttons import Button
from bokeh.models.widgets.inputs import Select
from bokeh.models.widgets.markups import Div
from bokeh.models.widgets.sliders import Slider
from bokeh.plotting import figure

from emulib.data.outputs import Axis, Output
from emulib.emulator import Emulator
from emulib.errors import DomainError
from emulib.interfaces.explorer.curves import columns, curve, limits, plottable, starting_point

_COLOUR, _GREY = "#1f6fb4", "#777777"
_ALARM = {"background": "#fdecea", "color": "#a01b10", "padding": "6px 10px"}
_CALM: dict[str, str | None] = {"color": "#555555", "padding": "6px 10px"}


def _slider(
    name: str, low: float, high: float, value: float, step: float | None = None, units: str = ""
) -> Slider:
    step = step or 10 ** math.floor(math.log10((high - low) / 100))
    # Bokeh takes a title with TeX's $$, \[ or \( in it for HTML.
    units = re.sub(r"[$\\]", "", units)
    return Slider(
        title=name if units in ("", "1") else f"{name} [{units}]",
        start=low,
        end=high,
        value=value,
        step=step,
        format=PrintfTickFormatter(format="%.6g"),
        bar_color=_COLOUR,
        sizing_mode="stretch_width",
        name=f"slider {name}",
    )


def _axis_slider(axis: Axis) -> Slider:
    low, high = float(axis.values.min()), float(axis.values.max())
    counts = not axis.log and not axis.units and np.array_equal(axis.values, np.arange(len(axis)))
    return _slider(axis.name, low, high, low, 1 if counts else None, axis.units)


def _label(quantity: Axis | Output) -> PlainText:
    return PlainText(
        text=quantity.name if quantity.units in ("", "1") else f"{quantity.name} [{quantity.units}]"
    )


def _panels(output: Output, source: ColumnDataSource) -> list[Any]:
    axis = output.axes[-1]
    shared: dict[str, Any] = {
        "x_axis_type": "log" if axis.log and not axis.shift else "linear",
        "x_range": Range1d(start=axis.values.min(), end=axis.values.max()),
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
    upper.line(
        "x", "reference", source=source, color=_GREY, line_dash="dashed", legend_label="reference"
    )
    lower.add_layout(
        Span(location=int(output.log), dimension="width", line_color=_GREY, line_dash="dashed")
    )
    for panel, prefix, legend in (
        (upper, "", {"legend_label": "prediction"}),
        (lower, "relative_", {}),
    ):
        panel.varea("x", f"{prefix}low", f"{prefix}high", source=source, color=_COLOUR, alpha=0.25)
        panel.line("x", f"{prefix}line", source=source, color=_COLOUR, line_width=2, **legend)
        panel.toolbar.logo = None
        panel.axis.axis_label_text_font_style = "normal"
    upper.yaxis.axis_label, lower.xaxis.axis_label = _label(output), _label(axis)
    lower.yaxis.axis_label = (
        "ratio to the reference" if output.log else "difference from the reference"
    )
    return [upper, lower]


class Page:
    """Fills one browser tab's document. Text that comes from the model is only ever shown as text."""

    def __init__(self, model: Emulator, document: Document) -> None:
        self.model, self.document, self.pending = model, document, False
        outputs = plottable(model)
        axes = {axis.name: axis for output in outputs for axis in output.axes[:-1]}
        self.pinned = starting_point(model) | {
            name: float(axis.values.min()) for name, axis in axes.items()
        }
        self.sliders = {
            name: _slider(name, *ends, self.pinned[name])
            for name, ends in model.space.ranges.items()
        }
        self.sliders |= {name: _axis_slider(axis) for name, axis in axes.items() if len(axis) > 1}
        for slider in self.sliders.values():
            slider.on_change("value", lambda attr, old, new: self.moved())

        wide: dict[str, Any] = {"sizing_mode": "stretch_width"}
        names: list[Any] = [output.name for output in outputs]
        choice = Select(
            title="output", options=names, value=names[0], visible=len(names) > 1, **wide
        )
        choice.on_change("value", lambda attr, old, new: self.choose(new))
        self.pin, back = (
            Button(label="Pin as reference", button_type="primary"),
            Button(label="Back to reference"),
        )
        self.pin.on_click(self.pin_reference)
        back.on_click(self.back_to_reference)
        self.status = Div(render_as_text=True, min_height=34, name="status", **wide)
        self.caption = Div(render_as_text=True, styles=_CALM, name="caption", **wide)
        self.panels, self.source = column(**wide), ColumnDataSource(name="curves")
        self.choose(names[0])

        document.title = f"emulib: {model.label}"
        heading = Div(
            text=document.title, render_as_text=True, styles={"font-size": "18px"}, **wide
        )
        controls = column(
            heading, choice, *self.sliders.values(), row(self.pin, back), width=290, margin=10
        )
        document.add_root(
            row(controls, column(self.status, self.panels, self.caption, margin=10, **wide), **wide)
        )

    @property
    def values(self) -> dict[str, float]:
        return self.pinned | {name: slider.value for name, slider in self.sliders.items()}

    def choose(self, name: str) -> None:
        self.output = self.model.output(name)
        self.used = [
            n
            for n in (*self.model.space.names, *self.output.dims[:-1])
            if n not in self.output.ignores
        ]
        for slider_name, slider in self.sliders.items():
            slider.disabled = slider_name not in self.used
        self.figures = _panels(self.output, self.source)
        self.use_reference()
        self.panels.children = self.figures

    def use_reference(self) -> None:
        self.reference = curve(self.model, self.output, self.pinned)[0]
        self.caption.text = "Reference: " + ", ".join(
            f"{name} = {self.pinned[name]:.4g}" for name in self.used
        )
        self.draw()

    def pin_reference(self) -> None:
        self.draw()  # a click may overtake the drawing that would have disabled the button
        if not self.pin.disabled:
            self.pinned = self.values
            self.use_reference()

    def back_to_reference(self) -> None:
        for name, slider in self.sliders.items():
            slider.value = self.pinned[name]

    def moved(self) -> None:
        """Draw once for all the moves that arrive together, so that a slow model builds up no queue."""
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
        upper = np.hstack([self.reference, line, data["low"], data["high"]])
        lower = np.hstack(
            [int(self.output.log), *(data[f"relative_{name}"] for name in ("line", "low", "high"))]
        )
        for panel, (low, high) in zip(
            self.figures, (limits(upper, self.output.log), limits(lower)), strict=True
        ):
            if (low, high) != (
                panel.y_range.reset_start,
                panel.y_range.reset_end,
            ):  # or a zoom would be undone
                panel.y_range.update(start=low, end=high, reset_start=low, reset_end=high)
