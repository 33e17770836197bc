"""The page's two panels, without their curves, for Bokeh to draw in the browser."""

from typing import Any

from bokeh.embed import json_item
from bokeh.layouts import column
from bokeh.models import ColumnDataSource, CustomJSTicker, PlainText, Range1d
from bokeh.models.annotations.geometry import Span
from bokeh.plotting import figure

from emulib.interfaces.explorer.drawing import COLOUR, GREY, columns, frame_of, limits
from emulib.interfaces.explorer.view import View


def panels(view: View) -> dict[str, Any]:
    """The prediction, above its ratio to the reference or its difference from it."""
    frame, data = frame_of(view), columns(view)
    source = ColumnDataSource({name: [] for name in data}, name="curves")
    ranges = {n: Range1d(start=a, end=b, name=n) for n, (a, b) in limits(frame, data).items()}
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
        dashed: dict[str, Any] = {"line_color": GREY, "line_dash": "dashed"}
        upper.line("x", "reference", source=source, legend_label="reference", **dashed)
        upper.legend.update(padding=2, margin=4, border_line_color=None)
        lower.add_layout(Span(location=float(frame.is_ratio), dimension="width", **dashed))
    for panel, prefix in ((upper, ""), (lower, "relative_")):
        panel.varea("x", f"{prefix}low", f"{prefix}high", source=source, color=COLOUR, alpha=0.25)
        panel.line("x", f"{prefix}line", source=source, color=COLOUR, line_width=2)
        panel.toolbar.logo = None
    for axis, text in zip((lower.xaxis, upper.yaxis, lower.yaxis), frame.labels, strict=True):
        axis.update(axis_label=PlainText(text=text), axis_label_text_font_style="normal")
    # Below two decades, Bokeh's own ticks are evenly spaced numbers, which crowd at one end.
    for axis in [*upper.xaxis, *lower.xaxis] * frame.log_x + [*upper.yaxis] * frame.log_y:
        axis.ticker = CustomJSTicker(
            major_code="return logTicks(cb_data).major", minor_code="return logTicks(cb_data).minor"
        )
    return dict(json_item(column(upper, lower, sizing_mode="stretch_both")))
