"""A view's numbers, to take away: as a CSV file, and as the Python lines that give them."""

import re

from emulib.interfaces.explorer.curves import with_units
from emulib.interfaces.explorer.drawing import columns, frame_of
from emulib.interfaces.explorer.models import Model
from emulib.interfaces.explorer.view import View
from emulib.text import one_line


def csv_file(view: View) -> str:
    """Comments that give the models and their values, then a row for each node."""
    lines = []
    for role, side in (("shown", view.shown), ("reference", view.reference)):
        lines.append(f"# {role}: {side.title}")
        lines += [
            f"#   {with_units(name, side.model.units.get(name, ''))}: {value}"
            for name, value in side.stated.items()
        ]
    lines.append("# Each error is one sigma. That of the last column leaves out the reference's.")
    axis, data = view.shown.output.axes[-1], columns(view)
    headings = {"nodes": with_units(axis.name, axis.units)}
    for name, units, value, error in frame_of(view).quantities:
        headings |= {value: with_units(name, units), error: with_units(f"{name}_error", units)}
    rows = zip(*(data[key].tolist() for key in headings), strict=True)
    lines = [*map(_cell, lines), ",".join(map(_cell, headings.values()))]
    return "\n".join([*lines, *(",".join(map(repr, row)) for row in rows), ""])


def _cell(text: str) -> str:
    """Text in which no spreadsheet finds a second cell, and so none that starts a formula."""
    return re.sub('[,;|"=]', lambda mark: f"\\x{ord(mark[0]):02x}", one_line(text))


def python_lines(view: View) -> str:
    """A script that leaves the numbers in `x`, `y`, `error`, `reference` and the comparison."""
    shown, other = view.shown, view.reference
    emulator, name, axis = shown.model.emulator, shown.output.name, other.output.axes[-1]
    has_errors = all(output.name in emulator.error_bars for output in emulator.outputs)
    lines = [
        "import numpy as np",
        "import emulib",
        "",
        f"model = {_loading(shown.model)}",
        f"values = {shown.parameters | shown.used!r}",
        f"x = model.output({name!r}).grid[{axis.name!r}]",
        f"y = model.evaluate({name!r}, **values)",
        *[f"error = model.predict(error=True, **values)[{name + '_error'!r}].values"] * has_errors,
        "",
        f"other = {'model' if other.model is shown.model else _loading(other.model)}",
        f"inside = (x >= {float(axis.values.min())!r}) & (x <= {float(axis.values.max())!r})",
        f"theirs = {other.parameters | other.used!r} | {{{axis.name!r}: x[inside]}}",
        "reference = np.full(len(x), np.nan)",
        f"reference[inside] = other.evaluate({other.output.name!r}, **theirs)",
        "ratio = y / reference" if frame_of(view).is_ratio else "difference = y - reference",
    ]
    return "\n".join(lines)


def _loading(model: Model) -> str:
    if model.source is None:
        return "emulib.load('explored.nc')  # save the model under this name first"
    return f"emulib.load({model.source!r})"
