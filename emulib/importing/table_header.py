"""Finds a table's header among its titles, its row of units and its first rows of words."""

import itertools
import re

import attrs

from emulib.data.units import is_unit
from emulib.importing.cells import is_missing, is_numeric, split_units, trimmed
from emulib.importing.identifiers import USUAL_NAME


@attrs.define(eq=False)
class Line:
    """A line of a text file, with its number from 1."""

    number: int
    text: str
    cells: list[str]
    is_comment: bool


def find_header(
    above: list[Line], body: list[Line], width: int, delimiter: str | None
) -> tuple[list[str], int]:
    """The columns' labels, with any units from the next line; and the last line of the two, or 0.

    The header is the line of words nearest the rows, and a comment is the last resort.
    """
    words = {line: _labels(line, width, delimiter) for line in (*above, *body[:1])}
    words = {
        n: own for n, own in words.items() if not any(map(is_numeric, own)) and not is_missing(own)
    }
    units = {
        upper: line
        for upper, line in itertools.pairwise(words)
        if _are_names(words[upper], width) and _are_units(words[line], line, width)
    }
    lines = [line for line in words if line not in (*units.values(), *body[:1])]
    plain = [line for line in lines if not line.is_comment]
    fitting = [line for line in plain if len(words[line]) >= width]
    comments = [line for line in lines if line.is_comment and len(words[line]) == width]
    over_words = (n for n in fitting[:-1] if _is_over_words(words[n], fitting[-1], body, width))
    header = next(itertools.chain(over_words, reversed(fitting or comments or plain)), None)
    if header is None:
        return [], 0
    stated = map(_bare, words[units[header]] if header in units else ())
    labels = [
        f"{label} [{text}]" if text not in ("", split_units(label)[1]) else label
        for label, text in itertools.zip_longest(words[header], stated, fillvalue="")
    ]
    return labels, units.get(header, header).number


def _labels(line: Line, width: int, delimiter: str | None) -> list[str]:
    """A line's cells. Between spaces, units in brackets belong to the name before them."""
    cells = [cell.lstrip("# ") for cell in trimmed(line.cells)]
    if delimiter is None and len(cells) > width and '"' not in line.text:
        return re.findall(r"\S+(?: \[[^\]]{0,200}\]| \([^)]{0,200}\))?", " ".join(cells))
    return cells


def _is_over_words(cells: list[str], last: Line, body: list[Line], width: int) -> bool:
    """Whether a line is a header above rows of words, and not a title above the `last` line."""
    recurs = (a and a == b for row in body for a, b in zip(row.cells, last.cells, strict=False))
    return _are_names(cells, width) and bool(
        not body or USUAL_NAME.fullmatch(cells[0]) or any(recurs)
    )


def _are_names(cells: list[str], width: int) -> bool:
    """Whether a line has a name for each column, but perhaps for pandas' index."""
    names = [split_units(cell)[0] for cell in cells]
    return len(names) == width and all(map(str.isidentifier, names[not names[0] :]))


def _are_units(cells: list[str], line: Line, width: int) -> bool:
    """Whether a line holds only units. Names alone may be anything: h and ns are units too."""
    is_full = len(line.cells) >= width >= len(cells) > 0
    plainly = len(cells) < width or not all(map(str.isidentifier, cells))
    return is_full and plainly and all(map(is_unit, filter(None, map(_bare, cells))))


def _bare(units: str) -> str:
    """Units without their brackets. A dash stands for none."""
    return re.sub(r"^\[(.*)\]$|^\(([^()]*)\)$", r"\1\2", units).strip(" -")
