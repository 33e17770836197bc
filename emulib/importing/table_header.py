"""Finds a text file's header among its titles, its row of units and its first rows of words."""

import itertools
import re

from emulib.data.units import is_unit
from emulib.importing.cells import as_name, is_missing, is_numeric, split_units, trimmed
from emulib.importing.identifiers import USUAL_NAME
from emulib.importing.lines import Lines


def find_header(lines: Lines, above: list[int], body: list[int]) -> tuple[list[str], int]:
    """The columns' labels, with any units from the next line; and the last line of the two, or 0.

    The header is the line of words nearest the rows, and a comment is the last resort.
    """
    words = {
        number: cells
        for number in (*above, *body[:1])
        if not any(map(is_numeric, cells := _labels(lines, number))) and not is_missing(cells)
    }
    units = {
        upper: number
        for upper, number in itertools.pairwise(words)
        if _are_names(words[upper], lines.width)
        and _are_units(words[number], words[upper], lines, number)
    }
    candidates = [n for n in words if n not in (*units.values(), *body[:1])]
    plain = [n for n in candidates if n not in lines.comments]
    fitting = [n for n in plain if len(words[n]) >= lines.width]
    comments = [n for n in candidates if n in lines.comments and len(words[n]) == lines.width]
    over_words = (n for n in fitting[:-1] if _is_over_words(words[n], lines, fitting[-1], body))
    header = next(itertools.chain(over_words, reversed(fitting or comments or plain)), 0)
    stated = map(_bare, words[units[header]] if header in units else ())
    labels = [
        f"{label} [{text}]" if text not in ("", split_units(label)[1]) else label
        for label, text in itertools.zip_longest(words.get(header, ()), stated, fillvalue="")
    ]
    return labels, units.get(header, header)


def _labels(lines: Lines, number: int) -> list[str]:
    """A line's cells. Between spaces, units in brackets belong to the name before them."""
    cells = [cell.lstrip("# ") for cell in trimmed(lines.cells(number))]
    if lines.delimiter is None and len(cells) > lines.width and '"' not in lines.texts[number]:
        return re.findall(r"\S+(?: \[[^\]]{0,200}\]| \([^)]{0,200}\))?", " ".join(cells))
    return cells


def _is_over_words(cells: list[str], lines: Lines, last: int, body: list[int]) -> bool:
    """Whether a line is a header above rows of words, and not a title above the `last` line."""
    own = {cell for cell in enumerate(lines.cells(last)) if cell[1]}
    recurs = (own.intersection(enumerate(lines.cells(number))) for number in body)
    return _are_names(cells, lines.width) and bool(
        not body or USUAL_NAME.fullmatch(cells[0]) or any(recurs)
    )


def _are_names(cells: list[str], width: int) -> bool:
    """Whether a line has a name for each column, but perhaps for pandas' index."""
    names = [as_name(split_units(cell)[0]) for cell in cells]
    return len(names) == width and all(map(str.isidentifier, names[not names[0] :]))


def _are_units(cells: list[str], above: list[str], lines: Lines, number: int) -> bool:
    """Whether a line holds units, and could not be a header: h and ns are units too.

    Beside one like kg/s, which can't be a name, a few may be unknown ones like USD.
    """
    is_full = len(lines.cells(number)) >= lines.width >= len(cells) > 0
    plainly = len(set(cells)) < lines.width or not all(map(str.isidentifier, cells))
    plainly = plainly or any(split_units(label)[1] for label in above)
    stated = [text for text in map(_bare, cells) if text]
    known = list(filter(is_unit, stated)) if is_full and plainly else []
    mostly = 2 * len(known) > len(stated) and not all(map(str.isidentifier, known))
    return is_full and plainly and (known == stated or mostly)


def _bare(units: str) -> str:
    """Units without their brackets. A dash stands for none."""
    return re.sub(r"^\[(.*)\]$|^\(([^()]*)\)$", r"\1\2", units).strip(" -")
