"""All that the page needs to show a view, as plain data."""

import math
from typing import Any

import attrs
import numpy as np

from emulib.cosmology.parameters import SPELLINGS, spellings
from emulib.interfaces.explorer import address, drawing
from emulib.interfaces.explorer.cosmologies import NAMED
from emulib.interfaces.explorer.exports import python_lines
from emulib.interfaces.explorer.offers import Offers
from emulib.interfaces.explorer.view import Side, View, are_comparable
from emulib.numerics.arrays import Array

_DERIVED = (*(name for group in SPELLINGS if len(group) > 1 for name in group), "rdrag")


def answer(view: View, offers: Offers) -> dict[str, Any]:
    """NaN, which JSON lacks, is None."""
    shown, other = view.shown, view.reference
    frame, data = drawing.frame_of(view), drawing.columns(view)
    comparable = [n for n, o in other.offer.outputs.items() if are_comparable(shown.output, o)]
    controls = [shown.offer.controls[name] for name in shown.values]
    return {
        "address": address.written(view),
        "title": f"emulib: {shown.offer.name}",
        "menus": {
            "show-model": (offers.names, shown.offer.name),
            "show-output": (list(shown.offer.outputs), shown.output.name),
            "ref-model": (offers.names, other.offer.name),
            "ref-output": (comparable, other.output.name),
            "cosmology": (["", *NAMED] if shown.offer.is_spectrum else [], ""),
        },
        "follows": view.follows,
        "controls": [attrs.asdict(own) for own in controls if own.low < own.high],
        "values": shown.values,
        "used": [*shown.used, *(view.compared.used if view.follows else ())],
        "outside": view.outside and f"Outside the domain: {view.outside}",
        "differences": _differences(view),
        "derived": _derived(shown),
        "captions": drawing.captions(view),
        "python": "" if view.outside else python_lines(view),
        "frame": attrs.asdict(frame),
        "room": drawing.room(frame, data),
        "zoom": view.zoom,
        "columns": {name: _listed(column) for name, column in data.items()},
    }


def _listed(column: Array) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in column.tolist()]


def _derived(side: Side) -> str:
    if side.outside or not side.derived:
        return ""
    held = [name for name in side.values if len(side.offer.controls[name].spellings) > 1]
    values = {n: side.derived[n] for n in _DERIVED if n in side.derived and n not in side.values}
    unit = " Mpc" if "rdrag" in values else ""
    return f"Held as the others move: {', '.join(held)}. Derived: {side.listed(values)}{unit}"


def _differences(view: View) -> str:
    """Where the reference's values are not those shown, as when its model holds one fixed."""
    if view.outside:
        return ""
    shown, other = view.shown, view.compared
    ours = (
        shown.stated if other.stated.keys() <= shown.stated.keys() else shown.derived | shown.stated
    )
    unlike = {
        name: value
        for name, value in other.stated.items()
        if name in ours and not _is_same(value, ours[name])
    }
    taken = {*other.offer.controls, *other.offer.model.space.fixed}
    lacking = [name for name in shown.used if taken.isdisjoint(spellings(name))]
    parts = [other.listed(unlike), lacking and f"no {', '.join(lacking)}"]
    has = " and ".join(str(part) for part in parts if part)
    return f"The reference is {other.title}, " + (f"with {has}" if has else "at the same values")


def _is_same(value: Any, other: Any) -> bool:
    if isinstance(value, str) or isinstance(other, str):
        return bool(value == other)
    return bool(np.isclose(value, other, rtol=1e-8, atol=0))
