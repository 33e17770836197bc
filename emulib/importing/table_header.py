"""Finds a parameter table's header among its titles, its units and its first rows of words."""

import itertools
import re

from emulib.data.units import is_unit
from emulib.importing.identifiers import USUAL_NAME
from emulib.importing.text import Line, TextFile, is_numeric, trimmed

_WITH_UNITS = re.compile(r"(?P<name>[^\[(]*[^\[( ])(?: *\[(?P<a>.*)\]| +\((?P<b>.*)\))")
_BRACKETED = re.compile(r"\[(.*)\]|\(([^()]*)\)")


def split_units(label: str) -> tuple[str, str]:
    """The name and the units in a label such as "mass [kg]" or "mass (kg)"."""
    match = _WITH_UNITS.fullmatch(label[:1000])
    return (match["name"], match["a"] or match["b"] or "") if match else (label, "")


def take_header(file: TextFile) -> list[str]:
    """The labels of the columns, with any units from the next line. All below that becomes rows."""
    lines = [line for line in (*file.above, *file.body[:1]) if _is_words(file, line)]
    units = {}
    for upper, line in itertools.pairwise(lines):
        if _has_names(file, upper) and _has_units(file, line):
            units[upper] = line
    header = _header([line for line in file.above if line in lines], file, [*units.values()])
    if header is None:
        return []
    below = [line for line in file.above if line.number > header.number and not line.commented]
    file.body = [line for line in (*below, *file.body) if line != units.get(header)]
    labels = _cells(file, header)
    if header in units:
        for column, text in enumerate(_cells(file, units[header])[: len(labels)]):
            labels[column] += f" [{_bare(text)}]" if _bare(text) else ""
    return labels


def _header(lines: list[Line], file: TextFile, units: list[Line]) -> Line | None:
    """The line nearest the rows that can name their columns. A comment is the last resort."""
    plain = [line for line in lines if not line.commented and line not in units]
    fitting = [line for line in plain if len(_cells(file, line)) >= file.width]
    for place, line in enumerate(fitting[:-1]):
        if _has_names(file, line) and _heads(file, line, fitting[place + 1 :]):
            return line
    comments = [line for line in lines if line.commented and line not in units]
    comments = [line for line in comments if len(_cells(file, line)) == file.width]
    return next(reversed(fitting or comments or plain), None)


def _heads(file: TextFile, line: Line, later: list[Line]) -> bool:
    """Whether the `later` lines are rows of words, and not a header below a title."""
    if not file.body or USUAL_NAME.fullmatch(_cells(file, line)[0]):
        return True
    seen = {cell for row in file.body for cell in enumerate(file.split(row)) if cell[1]}
    return any(cell in seen for cell in enumerate(file.split(later[-1])))


def _cells(file: TextFile, line: Line) -> list[str]:
    return [cell.lstrip("# ") for cell in trimmed(file.split(line))]


def _is_words(file: TextFile, line: Line) -> bool:
    return not any(map(is_numeric, _cells(file, line)))


def _has_names(file: TextFile, line: Line) -> bool:
    """Whether a line has a name for each column, but perhaps for pandas' index."""
    names = [split_units(cell)[0] for cell in _cells(file, line)]
    return len(names) == file.width and all(map(str.isidentifier, names[not names[0] :]))


def _has_units(file: TextFile, line: Line) -> bool:
    """Whether a line holds only units. Names alone may be anything: h and ns are units too."""
    cells = _cells(file, line)
    is_full = len(file.split(line)) >= file.width >= len(cells) > 0
    plainly = len(cells) < file.width or not all(map(str.isidentifier, cells))
    return is_full and plainly and all(map(is_unit, filter(None, map(_bare, cells))))


def _bare(units: str) -> str:
    """Units without their brackets. A dash stands for none."""
    bracketed = _BRACKETED.fullmatch(units)
    return ((bracketed[1] or bracketed[2] or "") if bracketed else units).strip(" -")
