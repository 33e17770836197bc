"""A view as one figure for a talk or a paper, which says what it shows."""

import io
import textwrap

from emulib.interfaces.explorer.drawing import COLOUR, GREY, captions, columns, frame_of, room
from emulib.interfaces.explorer.view import View
from emulib.plots import plain_text

_PANELS, _LINE = 5.4, 0.16
"""Heights in inches."""


def picture(view: View, kind: str) -> bytes:
    """The file, of a kind such as "png"."""
    from matplotlib.figure import Figure

    frame, data = frame_of(view), columns(view)
    ends = room(frame, data) | view.zoom
    lines = [line for text in captions(view) for line in _wrapped(text)]
    below = _LINE * (len(lines) + 1)
    figure = Figure(figsize=(8, _PANELS + below), layout="constrained")
    places = figure.add_gridspec(2, height_ratios=[_PANELS, below])
    panels, caption = figure.add_subfigure(places[0]), figure.add_subfigure(places[1])
    upper, lower = panels.subplots(2, sharex=True, height_ratios=[3, 2])
    for panel, prefix in ((upper, ""), (lower, "relative_")):
        low, high = data[f"{prefix}low"], data[f"{prefix}high"]
        panel.fill_between(data["x"], low, high, color=COLOUR, alpha=0.25, linewidth=0)
        panel.plot(data["x"], data[f"{prefix}line"], COLOUR, label=plain_text(view.shown.title))
    if frame.has_reference:
        name = plain_text(f"reference: {view.reference.title}")
        upper.plot(data["x"], data["reference"], "--", color=GREY, label=name)
        lower.axhline(frame.level, linestyle="--", color=GREY)
    upper.legend(frameon=False)
    x, y, relative = map(plain_text, frame.labels)
    upper.set(ylabel=y, yscale="log" if frame.log_y else "linear", ylim=ends["upper"])
    lower.set(xlabel=x, xscale="log" if frame.log_x else "linear", xlim=ends["x"])
    lower.set(ylabel=relative, ylim=ends["lower"])
    caption.text(0.02, 0.95, "\n".join(map(plain_text, lines)), size=8, va="top")
    figure.savefig(file := io.BytesIO(), format=kind, dpi=200)
    return file.getvalue()


def _wrapped(text: str) -> list[str]:
    """Lines that keep each name with its value."""
    return textwrap.wrap(text.replace(" = ", "\xa0=\xa0"), 118, subsequent_indent="    ")
