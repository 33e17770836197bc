"""A view's numbers, to take away: as a CSV file, and as the Python lines that give them."""

import re

from emulib.interfaces.explorer.curves import with_units
from emulib.interfaces.explorer.drawing import columns, frame_of
from emulib.interfaces.explorer.view import Side, View
from emulib.text import one_line


def csv_file(view: View) -> str:
    """Comments that give the models and their values, then a row for each node."""
    lines = []
    for role, side in (("shown", view.shown), ("reference", view.compared)):
        lines.append(f"# {role}: {side.title}")
        lines += [f"#   {_stated(side, name)}" for name in side.stated]
    lines.append("# Each error is one sigma. That of the last column leaves out the reference's.")
    output, frame = view.shown.output, frame_of(view)
    headings = {"nodes": with_units(frame.axis, output.axes[-1].units)}
    for keys, name, units in (
        (("line", "error"), output.name, output.units),
        (("reference", "reference_error"), "reference", view.reference.output.units),
        (("relative_line", "relative_error"), frame.lower, frame.lower_units),
    ):
        headings |= {keys[0]: with_units(name, units), keys[1]: with_units(f"{name}_error", units)}
    data = columns(view)
    rows = zip(*(data[key].tolist() for key in headings), strict=True)
    lines = [*map(_cell, lines), ",".join(map(_cell, headings.values()))]
    return "\n".join([*lines, *(",".join(map(repr, row)) for row in rows), ""])


def _stated(side: Side, name: str) -> str:
    control = side.offer.controls.get(name)
    units = control.units if control else side.offer.model.space.units.get(name, "")
    return f"{with_units(name, units)}: {side.stated[name]}"


def _cell(text: str) -> str:
    """Text in which no spreadsheet finds a second cell, and so none that starts a formula."""
    return re.sub('[,;|"=]', lambda mark: f"\\x{ord(mark[0]):02x}", one_line(text))


def python_lines(view: View) -> str:
    """A script that leaves the numbers in `x`, `y`, `error`, `reference` and the comparison."""
    shown, other, frame = view.shown, view.compared, frame_of(view)
    model, name, axis = shown.offer.model, shown.output.name, frame.axis
    lines = [
        "import numpy as np",
        "import emulib",
        "",
        f"model = {_loading(shown)}",
        f"values = {shown.parameters | shown.used!r}",
        f"x = model.output({name!r}).grid[{axis!r}]",
        f"y = model.evaluate({name!r}, **values)",
    ]
    if all(output.name in model.error_bars for output in model.outputs):
        lines.append(f"error = model.predict(error=True, **values)[{name + '_error'!r}].values")
    nodes = other.output.axes[-1].values
    lines += [
        "",
        f"other = {'model' if other.offer is shown.offer else _loading(other)}",
        f"inside = (x >= {float(nodes.min())!r}) & (x <= {float(nodes.max())!r})",
        f"theirs = {other.parameters | other.used!r} | {{{axis!r}: x[inside]}}",
        "reference = np.full(len(x), np.nan)",
        f"reference[inside] = other.evaluate({other.output.name!r}, **theirs)",
        f"{frame.lower} = y {'/' if frame.level else '-'} reference",
    ]
    return "\n".join(lines)


def _loading(side: Side) -> str:
    if side.offer.source is None:
        return "emulib.load('explored.nc')  # save the model under this name first"
    return f"emulib.load({side.offer.source!r})"
