"""All that the page needs to show a view, as plain data."""

from typing import Any

import attrs
import numpy as np

from emulib import text
from emulib.cosmology.parameters import spellings
from emulib.interfaces.explorer import address, drawing
from emulib.interfaces.explorer.cosmologies import NAMED
from emulib.interfaces.explorer.curves import are_comparable
from emulib.interfaces.explorer.exports import python_lines
from emulib.interfaces.explorer.models import Models
from emulib.interfaces.explorer.view import Prediction, View


def contents(view: View, models: Models) -> dict[str, Any]:
    """The menus, controls, words and curves. NaN, which JSON lacks, is None."""
    shown, other = view.shown, view.reference
    frame, data = drawing.frame_of(view), drawing.columns(view)
    comparable = [n for n, o in other.model.outputs.items() if are_comparable(shown.output, o)]
    controls = [shown.model.controls[name] for name in shown.values]
    derived = {} if shown.outside else shown.derived
    return {
        "address": address.written(view),
        "title": f"emulib: {shown.model.name}",
        "menus": {
            "show-model": (models.names, shown.model.name),
            "show-output": (list(shown.model.outputs), shown.output.name),
            "ref-model": (models.names, other.model.name),
            "ref-output": (comparable, other.output.name),
            "cosmology": (["", *NAMED] if shown.model.is_spectrum else [], ""),
        },
        "follows": view.follows,
        "controls": [attrs.asdict(own) for own in controls if own.low < own.high],
        "values": shown.values,
        "used": [*shown.used, *(other.used if view.follows else ())],
        "outside": view.outside and f"Outside the domain: {view.outside}",
        "differences": "" if view.outside else _differences(shown, other, derived),
        "derived": _held_and_derived(shown, derived) if derived else "",
        "captions": drawing.captions(view),
        "python": "" if view.outside else python_lines(view),
        "frame": attrs.asdict(frame),
        "limits": drawing.limits(frame, data),
        "zoom": view.zoom,
        "columns": {
            n: np.where(np.isfinite(v), v, np.array(None)).tolist() for n, v in data.items()
        },
    }


def readout(view: View, x: float) -> dict[str, Any]:
    """Rows of a name and a value, evaluated at a place on the horizontal axis."""
    at = {name: value for name, (value,) in drawing.columns(view, np.array([x])).items()}
    rows = [
        (name, _with_error(at[value], at[error]))
        for name, _, value, error in drawing.frame_of(view).quantities
    ]
    return {"rows": [(view.shown.output.dims[-1], f"{at['nodes']:.10g}"), *rows]}


def _with_error(value: float, error: float) -> str:
    band = f" ± {error:.2g}" if np.isfinite(error) else ""
    return f"{value:.5g}{band}" if np.isfinite(value) else "\N{EM DASH}"


def _held_and_derived(shown: Prediction, derived: dict[str, Any]) -> str:
    held = [name for name in shown.values if len(shown.model.controls[name].spellings) > 1]
    others = {
        n: v
        for n, v in derived.items()
        if (len(spellings(n)) > 1 or n == "rdrag") and n not in shown.values
    }
    return f"Held as the others move: {', '.join(held)}. Derived: {shown.model.listed(others)}"


def _differences(shown: Prediction, other: Prediction, derived: dict[str, Any]) -> str:
    """Where the reference's values are not those shown, as when its model holds one fixed."""
    ours = {n: v for n, v in derived.items() if n not in shown.values} | shown.stated
    unlike = {
        name: value
        for name, value in other.stated.items()
        if text.shown(value, 7) != text.shown(ours.get(name, value), 7)
    }
    taken = {*other.model.controls, *other.model.emulator.space.fixed}
    lacking = ", ".join(name for name in shown.used if taken.isdisjoint(spellings(name)))
    has = " and ".join(filter(None, [other.model.listed(unlike), lacking and f"no {lacking}"]))
    return f"The reference is {other.title}, " + (f"with {has}" if has else "at the same values")
