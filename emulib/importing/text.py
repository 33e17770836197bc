"""Parts a text file, as people and spreadsheets save it, into its titles, header and rows."""

import re
from typing import Literal

import numpy as np

from emulib.arrays import Array
from emulib.errors import DatasetError
from emulib.importing.cells import is_missing, is_numeric, trimmed
from emulib.importing.identifiers import is_count
from emulib.importing.lines import Lines, words
from emulib.importing.sheet import Sheet
from emulib.importing.sources import Source
from emulib.importing.table_header import find_header

Header = Literal["names", "nodes"] | None
"""What a file's header must hold: a table's names, the nodes of a matrix, or anything."""


def read_text(source: Source, skip_lines: int, header: Header, runs: int) -> Sheet:
    """The cells, the header and the titles of a text file, or of a sheet of a workbook.

    Rows of empty cells are dropped, unless a table has exactly `runs` rows with them. They are
    then failed runs.
    """
    lines = Lines(source, skip_lines)
    start, width = _start(lines), lines.width
    body = [n for n in lines.content if n >= start]
    above = sorted(n for n in (*lines.comments, *lines.content) if not body or n < body[0])
    labels, end = find_header(lines, above, body)
    last = trimmed(lines.cells(above[-1])) if above else []
    if header != "names" and sum(map(is_numeric, last)) >= max(width - 1, 1):
        labels = last  # nodes or numbered runs, which NumPy writes as a comment
        body = [above.pop(), *body] if header == "nodes" else body
    if header == "names":
        start, width = end + 1 if end else start, len(labels) or width
        with_empty = [n for n in lines.texts if n >= start and n not in lines.comments]
        body = with_empty if len(with_empty) == runs else [n for n in lines.content if n >= start]
    elif len(labels) == width - 1:  # R gives the first column no label
        labels = ["", *labels]
    elif len(labels) != width:  # between delimiters, a label too many is over an empty column
        labels = labels[:width] if lines.delimiter and len(labels) > width else []
    if not body or not (lines.numeric or header == "names"):
        end = lines.content[-1]
        raise DatasetError(
            f"{source} has no rows of numbers (line {end} is {lines.texts[end][:60]!r})"
        )
    cells = _rectangle(lines, body, width)
    text = "".join(map(lines.texts.__getitem__, body))
    # Between commas, a decimal comma is quoted; beside points, "64,32" is more likely a list.
    if "," in text and (lines.delimiter != "," or ('"' in text and "." not in text)):
        cells = _without_decimal_commas(cells)
    titles = [lines.texts[n] for n in above]
    about, commented = (labels, titles, lines.delimiter), _commented_rows(lines, end, body)
    return Sheet(source, cells, np.array(body), *about, row_word="line", commented=commented)


def _commented_rows(lines: Lines, end: int, body: list[int]) -> dict[int, str]:
    """Comments past the header's `end` that look like rows, with any first cell like a name."""
    rows, delimiter = {}, lines.delimiter
    for number in sorted(n for n in lines.comments if end < n != body[0]):
        cells = words(text := lines.texts[number])[: lines.width]
        if number in lines.marked and delimiter and text.count(delimiter) >= lines.width - 1:
            rows[number] = text.split(delimiter)[0]
        elif sum(map(is_numeric, cells)) >= lines.numeric > 0 and not (
            number < body[0] and is_count(cells)  # a header may number the columns
        ):
            rows[number] = ""
    return rows


def _start(lines: Lines) -> int:
    """The line after the header, so that a damaged first row is refused; or else the first row."""
    after_header, width = 0, lines.width
    for number in lines.texts:
        cells = [cell for cell in lines.cells(number) if cell]
        count = sum(map(is_numeric, cells))
        has_numbers = count and (is_numeric(cells[0]) or 2 * count > lines.numeric)
        is_row = has_numbers or (is_missing(cells) and len(cells) >= width)
        if is_row and number not in lines.comments:
            return after_header or number
        if not count and len(cells) >= max(width - 1, min(width, 2)):
            after_header = number + 1
    return after_header


def _rectangle(lines: Lines, body: list[int], width: int) -> Array:
    """The cells of lines that must each have `width`."""
    cells = []
    for number in body:
        row = lines.cells(number)
        if len(row) != width and (len(row) < width or any(row[width:])):
            count = len(trimmed(row))
            skip = f" (--skip-lines {number} passes over it in files of results)"
            raise DatasetError(
                f"{lines.source}, line {number}: the row is too "
                f"{'short' if count < width else 'long'}, with {count} values for {width} columns "
                f"({lines.texts[number].strip()[:40]!r}); mend the line, or remove it"
                + (skip if number == body[0] else "")
            )
        cells += row[:width]
    return np.array(cells, object).reshape(len(body), width)


def _without_decimal_commas(cells: Array) -> Array:
    """Commas become points if some comma can't separate thousands, and no point can."""
    numeric = np.vectorize(is_numeric, [bool])(cells)
    grouped = {c for c in cells[numeric] if re.fullmatch(r"[-+\u2212]?[1-9]\d{0,2}([.,]\d{3})+", c)}
    plain = any("," in cell and "." not in cell and cell not in grouped for cell in cells[numeric])
    if plain and not any("." in cell for cell in grouped):
        cells[numeric] = [cell.replace(",", ".") for cell in cells[numeric]]
    return cells
