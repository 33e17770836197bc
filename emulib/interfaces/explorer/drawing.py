"""The numbers and words of a view, which the page, the figure and the CSV file share."""

import attrs
import numpy as np

from emulib.interfaces.explorer.curves import drawn, limits, with_units
from emulib.interfaces.explorer.view import View, are_alike
from emulib.numerics.arrays import Array

COLOUR, GREY = "#1f6fb4", "#666666"


@attrs.frozen
class Frame:
    """All of the two panels but their numbers. `lower` is a "ratio" or a "difference"."""

    axis: str
    output: str
    lower: str
    lower_units: str
    labels: tuple[str, str, str]
    log_x: bool
    log_y: bool
    has_reference: bool
    """Whether the upper panel does, which takes the same units."""

    @property
    def level(self) -> int:
        """The lower panel's value where the two agree."""
        return int(self.lower == "ratio")


def frame_of(view: View) -> Frame:
    """The frame that suits a view's outputs."""
    output, other = view.shown.output, view.reference.output
    axis, alike = output.axes[-1], are_alike(output, other)
    name, _, log_x = drawn(axis)
    if output.log and other.log:
        lower = "ratio"
        units = "" if alike else f"({output.units or 1}) / ({other.units or 1})"
    else:
        lower, units = "difference", output.units
    labels = (
        with_units(name, axis.units),
        with_units(output.name, output.units),
        "ratio to reference" if lower == "ratio" and alike else with_units(lower, units),
    )
    return Frame(axis.name, output.name, lower, units, labels, log_x, output.log, alike)


def columns(view: View) -> dict[str, Array]:
    """Both panels' data, at the nodes of the output that is shown. The bands are its error."""
    axis = view.shown.output.axes[-1]
    line, error = view.shown.along(axis.values)
    reference, reference_error = view.compared.along(axis.values)
    is_ratio = frame_of(view).level
    data = {"x": drawn(axis)[1], "nodes": axis.values, "line": line, "error": error}
    data |= {"reference": reference, "reference_error": reference_error}
    data["relative_line"] = line / reference if is_ratio else line - reference
    data["relative_error"] = error / reference if is_ratio else error
    for panel in ("", "relative_"):
        data[f"{panel}low"] = data[f"{panel}line"] - data[f"{panel}error"]
        data[f"{panel}high"] = data[f"{panel}line"] + data[f"{panel}error"]
    return data


def room(frame: Frame, data: dict[str, Array]) -> dict[str, tuple[float, float]]:
    """The ends of each axis, without a zoom."""
    parts = ("line", "low", "high")
    upper = [data[part] for part in (*parts, *["reference"] * frame.has_reference)]
    lower = [data[f"relative_{part}"] for part in parts]
    level = [frame.level] * frame.has_reference
    return {
        "x": (float(data["x"].min()), float(data["x"].max())),
        "upper": limits(np.hstack(upper), frame.log_y),
        "lower": limits(np.hstack([level, *lower])),
    }


def captions(view: View) -> list[str]:
    """What each curve is, and what the band is."""
    shown, other = view.shown, view.compared
    measured = shown.output.name in shown.offer.model.error_bars
    return [
        f"Shown: {shown.title}, at {shown.listed(shown.stated)}",
        f"Reference: {view.reference.title}, at {other.listed(other.stated)}",
        f"The band is the 1-sigma error of {shown.offer.name}; it leaves out the reference's."
        if measured
        else "There is no band: this model's error was not measured.",
    ]
