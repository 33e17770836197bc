"""Finds a table's header among its titles, its row of units and its first rows of words."""

import itertools
import re

from emulib.data.units import is_unit
from emulib.importing.identifiers import USUAL_NAME
from emulib.importing.text import Line, TextFile, is_missing, is_numeric, trimmed

_WITH_UNITS = re.compile(r"(?P<name>[^\[(]*[^\[( ])(?: *\[(?P<a>.*)\]| +\((?P<b>.*)\))")
_BRACKETED = re.compile(r"^\[(.*)\]$|^\(([^()]*)\)$")
_SPACED_LABEL = re.compile(r"\S+(?: \[[^\]]{0,200}\]| \([^)]{0,200}\))?")


def split_units(label: str) -> tuple[str, str]:
    """The name and the units in a label such as "mass [kg]" or "mass (kg)"."""
    match = _WITH_UNITS.fullmatch(label[:1000])
    return (match["name"], match["a"] or match["b"] or "") if match else (label, "")


def take_header(file: TextFile) -> list[str]:
    """The labels of the columns, with any units from the next line. All below that becomes rows.

    The header is the line of words nearest the rows, and a comment is the last resort.
    """
    cells = {line: _cells(file, line) for line in (*file.above, *file.body[:1])}
    words = [n for n, own in cells.items() if not (any(map(is_numeric, own)) or is_missing(own))]
    units = {
        upper: line
        for upper, line in itertools.pairwise(words)
        if _are_names(cells[upper], file) and _are_units(cells[line], line, file)
    }
    words = [line for line in words if line not in (*units.values(), *file.body[:1])]
    plain = [line for line in words if not line.commented]
    fitting = [line for line in plain if len(cells[line]) >= file.width]
    comments = [line for line in words if line.commented and len(cells[line]) == file.width]
    over_words = (line for line in fitting[:-1] if _is_over_words(cells[line], fitting[-1], file))
    header = next(itertools.chain(over_words, reversed(fitting or comments or plain)), None)
    if header is None:
        return []
    file.above, below = (
        [line for line in file.above if line.number <= header.number],
        [line for line in file.above if line.number > header.number and not line.commented],
    )
    file.body = [line for line in (*below, *file.body) if line != units.get(header)]
    stated = map(_bare, cells[units[header]] if header in units else ())
    pairs = itertools.zip_longest(cells[header], stated, fillvalue="")
    return [
        f"{label} [{text}]" if text not in ("", split_units(label)[1]) else label
        for label, text in pairs
    ]


def _is_over_words(cells: list[str], last: Line, file: TextFile) -> bool:
    """Whether a line is a header above rows of words, and not a title above the `last` line."""
    if not _are_names(cells, file):
        return False
    seen = {cell for row in file.body for cell in enumerate(file.split(row)) if cell[1]}
    recurs = not seen.isdisjoint(enumerate(file.split(last)))
    return recurs or not file.body or bool(USUAL_NAME.fullmatch(cells[0]))


def _cells(file: TextFile, line: Line) -> list[str]:
    cells = [cell.lstrip("# ") for cell in trimmed(file.split(line))]
    is_spread = file.delimiter is None and len(cells) > file.width and '"' not in line.text
    return _SPACED_LABEL.findall(" ".join(cells)) if is_spread else cells


def _are_names(cells: list[str], file: TextFile) -> bool:
    """Whether a line has a name for each column, but perhaps for pandas' index."""
    names = [split_units(cell)[0] for cell in cells]
    return len(names) == file.width and all(map(str.isidentifier, names[not names[0] :]))


def _are_units(cells: list[str], line: Line, file: TextFile) -> bool:
    """Whether a line holds only units. Names alone may be anything: h and ns are units too."""
    is_full = len(file.split(line)) >= file.width >= len(cells) > 0
    plainly = len(cells) < file.width or not all(map(str.isidentifier, cells))
    return is_full and plainly and all(map(is_unit, filter(None, map(_bare, cells))))


def _bare(units: str) -> str:
    """Units without their brackets. A dash stands for none."""
    return _BRACKETED.sub(r"\1\2", units).strip(" -")
