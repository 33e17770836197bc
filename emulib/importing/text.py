"""Splits a text file, as people and spreadsheets save it, into its heading and its rows."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emulib.arrays import Array
from emulib.errors import DatasetError, EmulibError, reading
from emulib.storage.limits import check_limit, file_size

_LARGEST_FILE = 10**9
_MOST_LINES = 10**7
_LONGEST_LINE = 10**7
_MOST_CELLS = 10**8
NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
MISSING = frozenset(("", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None", "missing"))
"""What R, pandas, Julia, databases and spreadsheets write for no value, beside NaN."""
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Fortran leaves out the E of an exponent with three digits.
_BARE_EXPONENT = re.compile(r"(?<=\.)(\d+)([-+]\d{3})$")
_NUMERIC = re.compile(
    r"[-+\u2212]?(?:[.,]?\d[\d.,]*(?:[ed][-+\u2212]?\d+)?|\d*\.\d+[-+]\d{3}|nan|inf(?:inity)?)",
    re.IGNORECASE,
)
# A spreadsheet's #N/A or #REF! in the first column must not hide its row.
_COMMENT = re.compile(r"\s*(?:%|#(?!N/A|[A-Z/0]+[!?]))")
_LIKE_A_NUMBER = re.compile(r"[-+\u2212~<>=$\u20ac\xa3(' ]*[.,]?\d|#|(nan|inf|n/a)$", re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_PLAIN = str.maketrans("\u2212dD", "-ee")


class Line(NamedTuple):
    """A line that holds something, with its number in the file."""

    number: int
    text: str
    commented: bool


def is_numeric(cell: str) -> bool:
    """Whether a cell is a number, in any of the ways in which people write one."""
    return bool(_NUMERIC.fullmatch(cell))


def is_missing(cells: list[str]) -> bool:
    """Whether a row has no value, but for a first cell that may name its run."""
    return bool(cells) and all(cell and cell in MISSING for cell in cells[len(cells) > 1 :])


def holds_words(column: list[str]) -> bool:
    """Whether a column is text. One of numbers with a slip, such as "0.3 eV", is not."""
    cells = [cell for cell in column if cell]
    if any(map(is_numeric, cells)) or MISSING.issuperset(cells):
        return False
    return 2 * sum(bool(_LIKE_A_NUMBER.match(cell)) for cell in cells) < len(cells)


def trimmed(cells: list[str]) -> list[str]:
    """A row without the empty cells at its end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _delimiter(lines: list[Line]) -> str | None:
    """What separates the cells of most of these lines; None for white space."""
    texts = [_QUOTED.sub("_", line.text) for line in lines]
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


def read_text(path: Path, skip_lines: int = 0) -> "TextFile":
    """A file of UTF-8 text, which may be compressed."""
    with reading(path, DatasetError):
        file_size(path, _LARGEST_FILE)
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            content = bytearray()
            while piece := file.read(1 << 20):
                content += piece
                check_limit(len(content), _LARGEST_FILE, "bytes or more")
        check_limit(max(content.count(b"\n"), content.count(b"\r")), _MOST_LINES, "lines")
    try:
        if b"\0" in content[:1000]:
            raise UnicodeError
        texts = enumerate(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), 1)
        return TextFile(path, itertools.islice(texts, skip_lines, None))
    except UnicodeError:
        raise DatasetError(f"{path} is not UTF-8 text; save it as text or CSV, in UTF-8") from None


def read_sheet(path: Path, name: str, skip_lines: int = 0) -> "TextFile":
    """The sheet `name` of an Excel workbook, or its only one that holds something."""
    import pandas as pd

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
    rows = sheets[name or filled[0]].fillna("").to_numpy().tolist()
    return from_rows(path, [[]] * skip_lines + rows[skip_lines:])


def from_rows(
    path: Path, rows: Sequence[Sequence[str]], above: Sequence[Sequence[str]] = ()
) -> "TextFile":
    """A file whose cells are already apart. Its `rows` are numbered from 1, below those `above`."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([" ".join(c.split()) for c in row] for row in (*above, *rows))
    return TextFile(path, enumerate(buffer.getvalue().splitlines(), 1 - len(above)), ",")


class TextFile:
    """Titles, comments and a header `above` a `body` of rows, most of which have `width` cells.

    The `empty_rows`, which have only delimiters, are in neither.
    """

    def __init__(
        self, path: Path, texts: Iterable[tuple[int, str]], delimiter: str | None = None
    ) -> None:
        self.path, self._has_remarks = path, delimiter is None
        self._decimal_comma: bool | None = None
        lines, self.empty_rows = list[Line](), list[Line]()
        for number, text in texts:
            if len(text) > _LONGEST_LINE:
                raise DatasetError(
                    f"{path}, line {number} is longer than the limit, {_LONGEST_LINE:,} characters"
                )
            if text.strip(" \n"):
                is_empty = text.isspace() or not text.strip(' \t\n,;|"\xa0')
                line = Line(number, text.rstrip("\n"), bool(_COMMENT.match(text)))
                (self.empty_rows if is_empty else lines).append(line)
        content = [line for line in lines if not line.commented]
        if not content:
            raise DatasetError(f"{path} has no rows of numbers")
        sample = content[:: 1 + len(content) // 20]
        self.delimiter = delimiter or _delimiter(sample)
        rows = [trimmed(self.split(line)) for line in sample]
        numeric = max(sum(map(is_numeric, row)) for row in rows)
        self._words = None if numeric else content[-1]
        widths = Counter(len(row) for row in rows if not numeric or any(map(is_numeric, row)))
        self.width = max(widths, key=lambda width: (widths[width], width))
        with reading(path, DatasetError):
            check_limit(len(content) * self.width, _MOST_CELLS, "cells")
        start = self._start(lines, numeric)
        self.body = [line for line in lines[start:] if not line.commented]
        self.above = lines[: lines.index(self.body[0])] if self.body else lines

    def of_numbers(self) -> "TextFile":
        """This file, unless it holds only words."""
        if self._words:
            raise DatasetError(
                f"{self.path} has no rows of numbers (line {self._words.number} is "
                f"{self._words.text[:60]!r})"
            )
        return self

    def _start(self, lines: list[Line], numeric: int) -> int:
        """Where the rows begin. All below a header are rows, so that no damaged one is missed."""
        after_header = None
        for index, line in enumerate(lines):
            cells = [cell for cell in self.split(line) if cell]
            count = sum(map(is_numeric, cells))
            has_numbers = count and (is_numeric(cells[0]) or 2 * count > numeric)
            if not line.commented and (
                has_numbers or (is_missing(cells) and len(cells) >= self.width)
            ):
                return index if after_header is None else after_header
            if not count and len(cells) >= max(self.width - 1, min(self.width, 2)):
                after_header = index + 1
        return after_header or 0

    def split(self, line: Line) -> list[str]:
        """The cells of a line, without a remark at its end."""
        text = line.text.lstrip().lstrip("#%") if line.commented else line.text
        if self._has_remarks and "#" in text and '"' not in text:
            text = re.sub(r"\s#(\s.*)?$", "", text)
        if self.delimiter is None or (self.delimiter not in text and line.commented):
            if '"' not in text:
                return text.split()
            return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', text)]
        try:
            cells = next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True), [])
        except csv.Error as error:
            raise DatasetError(f"{self.place(line)} can't be split into cells: {error}") from None
        return [cell.strip() for cell in cells]

    def place(self, line: Line) -> str:
        """Where a line stands, for a message."""
        return f"{self.path}, line {line.number}"

    def rows(self, width: int) -> Iterator[tuple[Line, list[str]]]:
        """Each line of the body with its cells, of which it must have `width`."""
        for line in self.body:
            cells = self.split(line)
            if len(cells) < width or any(cells[width:]):
                count = len(trimmed(cells))
                skip = f" (--skip-lines {line.number} passes over it in files of results)"
                raise DatasetError(
                    f"{self.place(line)}: the row is too {'short' if count < width else 'long'}, "
                    f"with {count} values for {width} columns ({line.text.strip()[:40]!r}); mend "
                    f"the line, or remove it{skip if line is self.body[0] else ''}"
                )
            yield line, cells[:width]

    def _has_decimal_commas(self) -> bool:
        """Whether some comma can't be a thousands separator, and no point can be one."""
        if self.delimiter == ",":
            return False
        cells = [cell for line in self.body for cell in self.split(line) if is_numeric(cell)]
        grouped = {
            cell for cell in cells if re.fullmatch(r"[-+\u2212]?[1-9]\d{0,2}([.,]\d{3})+", cell)
        }
        plain = any("," in cell and "." not in cell and cell not in grouped for cell in cells)
        return plain and not any("." in cell for cell in grouped)

    def number(self, cell: str) -> float:
        """The value of a cell, or a `ValueError` that says what is wrong with it."""
        if not is_numeric(cell):
            raise ValueError(f"{cell[:40]!r} is not a number" if cell else "the cell is empty")
        if "," in cell and self._decimal_comma is None:
            self._decimal_comma = self._has_decimal_commas()
        text = cell.replace(",", ".") if self._decimal_comma else cell
        try:
            return float(_BARE_EXPONENT.sub(r"\1e\2", text).translate(_PLAIN))
        except ValueError:
            raise ValueError(
                f"{cell[:40]!r} is not one plain number (use a decimal point, and no thousands "
                "separator)"
            ) from None

    def numbers(self, columns: list[int] | None = None) -> Array:
        """Some or all of the columns, as (rows, columns)."""
        chosen = list(range(self.width)) if columns is None else columns
        with suppress(ValueError):  # NumPy is quick, but reads only plain numbers in whole rows
            result = np.loadtxt(
                [line.text for line in self.body],
                comments=None,
                delimiter=self.delimiter,
                converters=dict.fromkeys(set(range(self.width)).difference(chosen), len),
                ndmin=2,
                quotechar='"',
            )
            if result.shape == (len(self.body), self.width):
                return result[:, chosen]
        result = np.empty((len(self.body), len(chosen)))
        for values, (line, cells) in zip(result, self.rows(self.width), strict=True):
            for i, column in enumerate(chosen):
                try:
                    values[i] = np.nan if cells[column] in MISSING else self.number(cells[column])
                except ValueError as error:
                    raise DatasetError(
                        f"{self.place(line)}, column {column + 1}: {error}; mend the line, or "
                        "remove it"
                    ) from None
        return result
