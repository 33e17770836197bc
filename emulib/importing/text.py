"""Splits a text file, as people and spreadsheets save it, into its titles, header and rows."""

import bz2
import csv
import gzip
import lzma
import re
import statistics
import zipfile
from typing import Any, Literal

import numpy as np

from emulib.arrays import Array
from emulib.errors import DatasetError, EmulibError, reading
from emulib.importing.cells import is_missing, is_numeric, trimmed
from emulib.importing.sheet import Sheet
from emulib.importing.sources import Source
from emulib.importing.table_header import Line, find_header
from emulib.storage.limits import check_limit, file_size

Header = Literal["names", "nodes"] | None
"""What a file's header must hold: a table's names, the nodes of a matrix, or anything."""

_LARGEST_FILE = 10**9
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# A spreadsheet's #N/A or #REF! in the first column must not hide its row.
_COMMENT = re.compile(r"\s*(?:%|#(?!N/A|[A-Z/0]+[!?]))")


def read_text(source: Source, skip_lines: int, header: Header, runs: int) -> Sheet:
    """A text file or a sheet of a workbook.

    Rows with only delimiters count only where that makes a row for each of so many `runs`.
    """
    texts = _workbook(source) if source.format == "xlsx" else _decoded(source)
    lines, delimiter, width, numeric = _split_lines(source, texts, skip_lines)
    filled = [line for line in lines if line.is_comment or any(line.cells)]
    start = _start(filled, width, numeric)
    body = [line for line in filled if line.number >= start and not line.is_comment]
    above = filled[: filled.index(body[0])] if body else filled
    labels = above[-1].cells if above else []
    if header == "nodes" and sum(map(is_numeric, labels)) >= max(width - 1, 1):
        body.insert(0, above.pop())  # NumPy writes a header as a comment
    if header == "names":
        labels, end = find_header(above, body, width, delimiter)
        below = [line for line in lines if line.number > (end or start - 1) and not line.is_comment]
        body = below if len(below) == runs else [line for line in below if any(line.cells)]
        width = len(labels) or width
    if not body or not (numeric or header == "names"):
        last = lines[-1]
        raise DatasetError(
            f"{source} has no rows of numbers (line {last.number} is {last.text[:60]!r})"
        )
    cells = _rectangle(source, body, width)
    if delimiter != "," and any("," in line.text for line in body):
        cells = _without_decimal_commas(cells)
    numbers, titles = np.array([line.number for line in body]), [line.text for line in above]
    return Sheet(source, cells, numbers, labels, titles, delimiter, row_word="line")


def _decoded(source: Source) -> list[str]:
    """The lines of a file of UTF-8 text, which may be compressed."""
    path, text = source.path, ""
    with reading(path, DatasetError, "is damaged, or is not UTF-8 text; save it as CSV in UTF-8"):
        file_size(path, _LARGEST_FILE)
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            while piece := file.read(1 << 20):
                text += piece
                check_limit(len(text), _LARGEST_FILE, "bytes or more")
        if "\0" in text[:1000]:
            raise UnicodeError("it has null characters")
        check_limit(text.count("\n"), 10**7, "lines")
    return text.split("\n")


def _workbook(source: Source) -> list[str]:
    """The lines, as CSV, of the sheet that is named, or of the only one that holds something."""
    import pandas as pd

    path, name = source
    with reading(path, DatasetError, "is damaged, or is not an Excel workbook"):
        file_size(path, _LARGEST_FILE)
        with zipfile.ZipFile(path) as archive:
            check_limit(sum(part.file_size for part in archive.infolist()), _LARGEST_FILE, "bytes")
        sheets = pd.read_excel(
            path, None, header=None, dtype=str, na_filter=False, engine="openpyxl"
        )
        filled = [key for key, sheet in sheets.items() if sheet.size]
        if (name not in filled) if name else len(filled) != 1:
            raise EmulibError(f"it has the sheets {filled}; name one, as in {path}:NAME")
    sheet = sheets[name or filled[0]].replace(r"\s+", " ", regex=True)
    return list(sheet.to_csv(header=False, index=False).splitlines())


def _split_lines(
    source: Source, texts: list[str], skip_lines: int
) -> tuple[list[Line], str | None, int, int]:
    """The lines in cells; their delimiter; the usual count of cells; and the most numbers in one.

    The last three come from a sample, so that a file past the limit is refused quickly.
    """
    is_workbook = source.format == "xlsx"
    numbered = [(n, text) for n, text in enumerate(texts, 1) if n > skip_lines and text.strip(" ")]
    content = [(n, t) for n, t in numbered if t.strip(' \t,;|"\xa0') and not _COMMENT.match(t)]
    if not content:
        raise DatasetError(f"{source} has no rows of numbers")
    sample = content[:: 1 + len(content) // 20]

    def split(number: int, text: str) -> Line:
        is_comment = bool(_COMMENT.match(text))
        own = text.lstrip().lstrip("#%") if is_comment else text
        if "#" in own and '"' not in own and not is_workbook:
            own = re.sub(r"\s#(\s.*)?$", "", own)  # a remark
        try:
            cells = _cells(own, None if is_comment and str(delimiter) not in own else delimiter)
        except csv.Error as error:
            raise DatasetError(f"{source}, line {number} can't be split: {error}") from None
        return Line(number, text, cells, is_comment)

    with reading(source, DatasetError):
        check_limit(max(map(len, texts)), 10**7, "characters in a line")
    delimiter = "," if is_workbook else _delimiter([text for _, text in sample])
    rows = [trimmed(split(*line).cells) for line in sample]
    numeric = max(sum(map(is_numeric, row)) for row in rows)
    widths = (len(row) for row in rows if not numeric or any(map(is_numeric, row)))
    width = max(statistics.multimode(widths))
    with reading(source, DatasetError):
        check_limit(len(content) * width, 10**8, "cells")
    return [split(*line) for line in numbered], delimiter, width, numeric


def _cells(text: str, delimiter: str | None) -> list[str]:
    if delimiter:
        return [*map(str.strip, *csv.reader([text], delimiter=delimiter, skipinitialspace=True))]
    if '"' in text:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', text)]
    return text.split()


def _delimiter(lines: list[str]) -> str | None:
    """What separates the cells of most of these lines; None for white space."""
    texts = [re.sub(r'"[^"]*"', "_", line) for line in lines]
    texts = [text for text in texts if re.search(r"\d", text)] or texts
    tabs = {text.count("\t") for text in texts} - {0}
    # Tabs that only align columns, or mix with spaces between numbers, are white space.
    aligning = len(tabs) > 1 or any(
        re.search(r"(^|\s)[-+.\de]*\d +[-+]?\.?\d|,\t", text) for text in texts
    )
    for mark in ";|," if aligning else ";\t|,":
        if 2 * sum(mark in text.split(" #")[0] for text in texts) > len(texts):
            return mark
    return None


def _start(lines: list[Line], width: int, numeric: int) -> int:
    """The line at which the rows begin. All below a header are rows, so none damaged is missed."""
    after_header = 0
    for line in lines:
        cells = [cell for cell in line.cells if cell]
        count = sum(map(is_numeric, cells))
        has_numbers = count and (is_numeric(cells[0]) or 2 * count > numeric)
        if not line.is_comment and (has_numbers or (is_missing(cells) and len(cells) >= width)):
            return after_header or line.number
        if not count and len(cells) >= max(width - 1, min(width, 2)):
            after_header = line.number + 1
    return after_header


def _rectangle(source: Source, body: list[Line], width: int) -> Array:
    """The cells of lines that must each have `width`."""
    for line in (line for line in body if len(line.cells) < width or any(line.cells[width:])):
        count = len(trimmed(line.cells))
        skip = f" (--skip-lines {line.number} passes over it in files of results)"
        raise DatasetError(
            f"{source}, line {line.number}: the row is too {'short' if count < width else 'long'}, "
            f"with {count} values for {width} columns ({line.text.strip()[:40]!r}); mend the line, "
            f"or remove it{skip if line is body[0] else ''}"
        )
    return np.array([line.cells[:width] for line in body], object)


def _without_decimal_commas(cells: Array) -> Array:
    """Commas become points if some comma can't separate thousands, and no point can."""
    numeric = np.vectorize(is_numeric, [bool])(cells)
    grouped = {c for c in cells[numeric] if re.fullmatch(r"[-+\u2212]?[1-9]\d{0,2}([.,]\d{3})+", c)}
    plain = any("," in cell and "." not in cell and cell not in grouped for cell in cells[numeric])
    if plain and not any("." in cell for cell in grouped):
        cells[numeric] = [cell.replace(",", ".") for cell in cells[numeric]]
    return cells
