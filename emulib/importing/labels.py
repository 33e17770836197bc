"""Reads a line of a header as the labels of columns, each with its units and its logarithm."""

import re
from typing import NamedTuple

from emulib.importing.options import Options
from emulib.importing.text import is_numeric, trimmed

LOGARITHM = r"(?i:\b(?P<base>log_?\(?10\)?|log|ln|lg)(?:[ _]?\( ?|[ _])?)"
_BASES = {"log": "log", "ln": "ln"}
_IN_BRACKETS = r"\[[^\[\]]{0,200}\](?:\^\(?-?\d+\)?)?"
_MARK = re.compile("\0(\\d+)\0")


class Label(NamedTuple):
    """`scale` is "log10", "ln", "log" for a logarithm of no stated base, or empty."""

    text: str = ""
    name: str = ""
    scale: str = ""
    units: tuple[str, ...] = ()


def labels_of(line: str, delimiter: str | None, options: Options) -> list[Label]:
    """The labels in a line of plain text. Those in a line of units alone have no name."""
    line, units = _marked(line.replace('"', ""), options)
    if not re.search(r"\w", _MARK.sub("", line)):
        return [Label(units=(text,)) for text in units]
    line = re.sub(r"\b\d+:", "", line)  # CLASS numbers its columns
    if delimiter and delimiter in line:
        cells = trimmed([cell.strip() for cell in line.split(delimiter)])
    else:
        line = re.sub(r" ?([/*^]) ?", r"\1", line)
        line = re.sub(LOGARITHM, lambda match: match[0].replace(" ", "_"), line)
        cells = re.sub(r"\([^()]*\)", lambda match: match[0].replace(" ", ""), line).split()
    if any(is_numeric(cell) for cell in cells):
        return []
    return [_label(cell, units, options) for cell in cells]


def _marked(line: str, options: Options) -> tuple[str, list[str]]:
    """The line with a mark, joined to the word before it, in place of each unit; and the units."""
    units: list[str] = []

    def mark(match: re.Match[str]) -> str:
        units.append(re.sub(r"^\[([^\[\]]*)\]$|^\(([^()]*)\)$", r"\1\2", match["unit"]).strip())
        return f"\0{len(units) - 1}\0"

    known, axis = options.conventions.unit_in_text, re.escape(options.axis)
    forms = [_IN_BRACKETS, known, rf"(?<= )\([^()]{{0,40}}(?:{known})[^()]*\)"]
    if not options.conventions.units:
        # The t of x(t) is an argument; the s of t(s), and the m of x (m), are units.
        forms.append(rf"(?:(?<= )|(?<=\b{axis}))\((?!{axis}\b|z\b)[^()=]*\)")
    unit = rf"(?: (?:is |are )?in | ?/| )?(?P<unit>{'|'.join(forms)})"
    return re.sub(unit, mark, line.replace("\0", "")), units


def _label(cell: str, units: list[str], options: Options) -> Label:
    own = tuple(units[int(index)] for index in _MARK.findall(cell))
    text = _MARK.sub("", cell).strip(" ,;\\")
    name, scale = text, ""
    logarithm = re.match(rf"{LOGARITHM}_?(?=[A-Za-z])", text)
    # In "longitude" or "logistic", no logarithm is meant.
    if logarithm and text not in (options.name, options.axis):
        rest = text[logarithm.end() :]
        if not re.match(r"[a-z]{4}", rest) or not text[logarithm.end() - 1].isalpha():
            name, scale = rest, _BASES.get(logarithm["base"].lower(), "log10")
    name = re.sub(r"(?<=\w) ?\([\w ,=.]*\)", "", name).strip(" ()")
    return Label(text, name, scale, own)
