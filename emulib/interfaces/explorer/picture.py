"""A view as one figure for a talk or a paper, which says what it shows."""

import io
import textwrap

import numpy as np

from emulib.interfaces.explorer.drawing import COLOUR, GREY, captions, columns, frame_of, limits
from emulib.interfaces.explorer.view import View
from emulib.plots import plain_text


def picture(view: View, kind: str) -> bytes:
    """The file, of a kind such as "png"."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    frame, data = frame_of(view), columns(view)
    ends = limits(frame, data) | view.zoom
    # A space that does not break keeps each name with its value.
    caption = "\n".join(
        plain_text(line)
        for text in captions(view)
        for line in textwrap.wrap(text.replace(" = ", "\xa0=\xa0"), 118, subsequent_indent="    ")
    )
    figure = Figure(figsize=(8, 5.6 + 0.16 * caption.count("\n")), layout="constrained")
    figure.supxlabel(caption, x=0.02, ha="left", size=8)
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    for panel, prefix in ((upper, ""), (lower, "relative_")):
        low, high = data[f"{prefix}low"], data[f"{prefix}high"]
        panel.fill_between(data["x"], low, high, color=COLOUR, alpha=0.25, linewidth=0)
        panel.plot(data["x"], data[f"{prefix}line"], COLOUR, label=plain_text(view.shown.title))
    if frame.has_reference:
        name = plain_text(f"reference: {view.reference.title}")
        upper.plot(data["x"], data["reference"], "--", color=GREY, label=name)
        lower.axhline(float(frame.is_ratio), linestyle="--", color=GREY)
    upper.legend(frameon=False)
    x, y, relative = map(plain_text, frame.labels)
    upper.set(ylabel=y, yscale="log" if frame.log_y else "linear", ylim=ends["upper"])
    lower.set(xlabel=x, ylabel=relative, xscale="log" if frame.log_x else "linear")
    lower.set(xlim=ends["x"], ylim=ends["lower"])
    for axis in [lower.xaxis] * frame.log_x + [upper.yaxis] * frame.log_y:
        if np.ptp(np.log10(axis.get_view_interval())) < 3:  # too few decades to label it by
            multiples = LogLocator(subs=(1, 2, 5), numticks=15)
            axis.set(
                major_locator=multiples, major_formatter="{x:g}", minor_formatter=NullFormatter()
            )
    figure.savefig(file := io.BytesIO(), format=kind, dpi=200)
    return file.getvalue()
