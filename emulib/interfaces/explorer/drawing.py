"""The numbers and words of a view, which the page, the figure and the CSV file share."""

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.interfaces.explorer.curves import (
    are_alike,
    horizontal_scale,
    vertical_limits,
    with_units,
)
from emulib.interfaces.explorer.view import View

COLOUR, GREY = "#1f6fb4", "#666666"


@attrs.frozen
class Frame:
    """All of the two panels but their numbers."""

    labels: tuple[str, str, str]
    """Those of the horizontal, upper and lower axes."""
    quantities: list[tuple[str, str, str, str]]
    """For the prediction, the reference and their comparison: name, units, and two `columns`."""
    log_x: bool
    log_y: bool
    is_ratio: bool
    """Whether the lower panel has a ratio, and not a difference."""
    has_reference: bool
    """Whether the upper panel draws the reference, which needs the same units."""


def frame_of(view: View) -> Frame:
    """The frame that suits a view's outputs."""
    output, other = view.shown.output, view.reference.output
    is_ratio, alike = bool(output.log and other.log), are_alike(output, other)
    name, _, log_x = horizontal_scale(output.axes[-1])
    quotient = "" if alike else f"({output.units or 1}) / ({other.units or 1})"
    lower = ("ratio", quotient) if is_ratio else ("difference", output.units)
    labels = (
        with_units(name, output.axes[-1].units),
        with_units(output.name, output.units),
        "ratio to reference" if is_ratio and alike else with_units(*lower),
    )
    quantities = [
        (output.name, output.units, "line", "error"),
        ("reference", other.units, "reference", "reference_error"),
        (*lower, "relative_line", "relative_error"),
    ]
    return Frame(labels, quantities, log_x, bool(output.log), is_ratio, alike)


def columns(view: View, x: Array | None = None) -> dict[str, Array]:
    """Both panels' data, at the shown output's nodes, or at places `x` on the horizontal axis."""
    axis = view.shown.output.axes[-1]
    _, shift, _ = horizontal_scale(axis)
    nodes = axis.values if x is None else x - shift
    line, error = view.shown.along(nodes)
    reference, reference_error = view.reference.along(nodes)
    relative, relative_error = (
        (line / reference, error / reference)
        if frame_of(view).is_ratio
        else (line - reference, np.where(np.isnan(reference), np.nan, error))
    )
    return {
        "x": nodes + shift,
        "nodes": nodes,
        "line": line,
        "error": error,
        "low": line - error,
        "high": line + error,
        "reference": reference,
        "reference_error": reference_error,
        "relative_line": relative,
        "relative_error": relative_error,
        "relative_low": relative - relative_error,
        "relative_high": relative + relative_error,
    }


def limits(frame: Frame, data: dict[str, Array]) -> dict[str, tuple[float, ...]]:
    """The limits of each axis, without a zoom."""
    upper = [data["line"], data["low"], data["high"], *[data["reference"]] * frame.has_reference]
    lower = [data["relative_line"], data["relative_low"], data["relative_high"]]
    return {
        "x": (float(data["x"].min()), float(data["x"].max())),
        "upper": vertical_limits(np.hstack(upper), frame.log_y),
        "lower": vertical_limits(
            np.hstack([[float(frame.is_ratio)] * frame.has_reference, *lower])
        ),
    }


def captions(view: View) -> list[str]:
    """What each curve is, and what the band is."""
    shown, other = view.shown, view.reference
    return [
        f"Shown: {shown.title}, at {shown.model.listed(shown.stated)}",
        f"Reference: {other.title}, at "
        + ("the same values" if other.outside else other.model.listed(other.stated)),
        f"The band is the 1-sigma error of {shown.model.name}; it leaves out the reference's."
        if shown.output.name in shown.model.emulator.error_bars
        else "There is no band: this model's error was not measured.",
    ]
