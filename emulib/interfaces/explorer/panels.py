"""The page's two panels, without their curves, for Bokeh to draw in the browser."""

from typing import Any

from bokeh.embed import json_item
from bokeh.layouts import column
from bokeh.models import ColumnDataSource, HoverTool, PlainText, Range1d
from bokeh.models.annotations.geometry import Span
from bokeh.plotting import figure

from emulib.interfaces.explorer.drawing import COLOUR, GREY, columns, frame_of, room
from emulib.interfaces.explorer.view import View

_REFERENCE: dict[str, Any] = {"line_color": GREY, "line_dash": "dashed"}


def panels(view: View) -> dict[str, Any]:
    """The prediction, above its ratio to the reference or its difference from it."""
    frame = frame_of(view)
    data: Any = columns(view)
    source = ColumnDataSource({name: [] for name in data}, name="curves")
    ranges = {n: Range1d(start=a, end=b, name=n) for n, (a, b) in room(frame, data).items()}
    shared: dict[str, Any] = {
        "x_axis_type": "log" if frame.log_x else "linear",
        "x_range": ranges["x"],
        "tools": "box_zoom,pan",
        "active_drag": "box_zoom",
        "sizing_mode": "stretch_both",
        "min_border_left": 70,
    }
    scale: Any = {"y_axis_type": "log" if frame.log_y else "linear"}
    upper: Any = figure(y_range=ranges["upper"], min_border_bottom=10, **scale, **shared)
    lower: Any = figure(y_range=ranges["lower"], **shared)
    upper.xaxis.visible = False
    if frame.has_reference:
        upper.line("x", "reference", source=source, legend_label="reference", **_REFERENCE)
        upper.legend.update(padding=2, margin=4, border_line_color=None)
        lower.add_layout(Span(location=frame.level, dimension="width", **_REFERENCE))
    readout = [
        (frame.axis, "@nodes{%.5g}"),
        (frame.output, "@line{%.5g} ± @error{%.2g}"),
        ("reference", "@reference{%.5g} ± @reference_error{%.2g}"),
        (frame.lower, "@relative_line{%.5g} ± @relative_error{%.2g}"),
    ]
    formats: Any = {f"@{name}": "printf" for name in data}
    for panel, prefix in ((upper, ""), (lower, "relative_")):
        panel.varea("x", f"{prefix}low", f"{prefix}high", source=source, color=COLOUR, alpha=0.25)
        line = panel.line("x", f"{prefix}line", source=source, color=COLOUR, line_width=2)
        hover = HoverTool(tooltips=readout, formatters=formats, renderers=[line], visible=False)
        hover.update(mode="vline", line_policy="nearest", limit=1)
        panel.add_tools(hover)
        panel.toolbar.logo = None
        panel.axis.axis_label_text_font_style = "normal"
    for axis, text in zip((lower.xaxis, upper.yaxis, lower.yaxis), frame.labels, strict=True):
        axis.axis_label = PlainText(text=text)
    return dict(json_item(column(upper, lower, sizing_mode="stretch_both")))
