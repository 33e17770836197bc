"""Reads the lines of a text file or of a workbook, and splits them into cells."""

import bz2
import csv
import gzip
import lzma
import re
import statistics
import zipfile
from typing import Any
from xml.etree import ElementTree

from emulib.errors import DatasetError, EmulibError, reading
from emulib.importing.cells import is_numeric, trimmed
from emulib.importing.sources import Source
from emulib.storage.limits import check_limit, file_size

_LARGEST_FILE = 10**9
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# A spreadsheet's #N/A or #REF! in the first column must not hide its row.
_COMMENT = re.compile(r"\s*(?:%|#(?!N/A|[A-Z/0]+[!?]))")
_NAME_OR_COMMENT = re.compile(r"(?=.*\d)[#%][^\s#%,;|].*[,;|\t]")

_FIRST_ROW = re.compile(r'(?:(?:"[^"]{0,200}"|[^",;\t\n]*+)(?:[,;\t]|(?=\n))){1,2000}+')


class Lines:
    """The lines of a file, which go by their numbers from 1.

    Attributes
    ----------
    texts : dict of int to str
        All those that are not blank.
    comments, marked : set of int
        The second are those that could also be a row whose first cell is like "#7". They count as
        rows if no other line has a number.
    content : list of int
        The others, unless they hold only delimiters.
    delimiter : str or None
        None is white space.
    width, numeric : int
        The usual count of cells in a row, and the most numbers in one, by a sample.
    """

    def __init__(self, source: Source, skip_lines: int) -> None:
        self.source, self._is_workbook = source, source.format == "xlsx"
        texts = (_workbook if self._is_workbook else _decoded)(source)[skip_lines:]
        self.texts = {n: text for n, text in enumerate(texts, 1 + skip_lines) if text.strip(" ")}
        self.comments = {
            n for n, t in self.texts.items() if ("#" in t or "%" in t) and _COMMENT.match(t)
        }
        self.marked = {n for n in self.comments if _NAME_OR_COMMENT.match(self.texts[n])}
        plain = (text for n, text in self.texts.items() if n not in self.comments)
        if self.marked and not any(is_numeric(word) for text in plain for word in words(text)):
            self.comments -= self.marked
        filled = (n for n, text in self.texts.items() if text.strip(' \t,;|"\xa0'))
        self.content = [n for n in filled if n not in self.comments]
        if not self.content:
            raise DatasetError(f"{source} has no rows of numbers")
        with reading(source, DatasetError):
            check_limit(max(map(len, texts)), 10**7, "characters in a line")
            sample = self.content[:: 1 + len(self.content) // 20]
            self.delimiter = (
                "," if self._is_workbook else _delimiter([self.texts[n] for n in sample])
            )
            rows = [trimmed(self.cells(number)) for number in sample]
            self.numeric = max(sum(map(is_numeric, row)) for row in rows)
            widths = (len(row) for row in rows if not self.numeric or any(map(is_numeric, row)))
            self.width = max(statistics.multimode(widths))
            check_limit(len(self.content) * self.width, 10**8, "cells")

    def cells(self, number: int) -> list[str]:
        """The cells of a line, without a comment's mark or a remark at its end."""
        text, delimiter = self.texts[number], self.delimiter
        if number in self.comments:
            text = text.lstrip().lstrip("#%")
            delimiter = delimiter if delimiter and delimiter in text else None
        if "#" in text and '"' not in text and not self._is_workbook:
            text = re.sub(r"\s#(\s.*)?$", "", text)
        if delimiter is None and '"' in text:
            return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', text)]
        if delimiter is None:
            return text.split()
        try:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise DatasetError(f"{self.source}, line {number} can't be split: {error}") from None
        return [cell.strip() for cell in cells]


def words(text: str) -> list[str]:
    """The parts of a line between any delimiters, without quotes and the marks of a comment."""
    return re.findall(r'[^\s,;|"#%]+', text)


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
    # A header with wrapped cells becomes one line, below blank ones that keep the rows' numbers.
    head = wrapped[0] if (wrapped := _FIRST_ROW.match(text)) else ""
    return [""] * head.count("\n") + text.replace("\n", " ", head.count("\n")).split("\n")


def _workbook(source: Source) -> list[str]:
    """The lines, as CSV, of the sheet that is named, or of the only one that holds something."""
    import pandas as pd

    path, name = source
    with reading(path, DatasetError, "is damaged, or is not an Excel workbook"):
        file_size(path, _LARGEST_FILE)
        with zipfile.ZipFile(path) as archive:
            check_limit(sum(part.file_size for part in archive.infolist()), _LARGEST_FILE, "bytes")
            books = (archive.read(n) for n in archive.namelist() if n.endswith("workbook.xml"))
            is_stale = any(b'fullCalcOnLoad="1"' in book for book in books)
        with pd.ExcelFile(path, engine="openpyxl") as file:
            sheets = pd.read_excel(file, None, header=None, dtype=str, na_filter=False)
            filled = [key for key, sheet in sheets.items() if sheet.size]
            if (name not in filled) if name else len(filled) != 1:
                raise EmulibError(f"it has the sheets {filled}; name one, as in {path}:NAME")
            # openpyxl shows a formula or its value, so seeing both would take a second reading.
            _check_formulas(file.book[name or filled[0]]._get_source().read(), is_stale)
    sheet = sheets[name or filled[0]].replace(r"\s+", " ", regex=True)
    return list(sheet.to_csv(header=False, index=False).splitlines())


def _check_formulas(sheet: bytes, is_stale: bool) -> None:
    """Refuse a sheet's XML if a formula has no value, or the 0 that XlsxWriter puts for one.

    A workbook `is_stale` if it asks to be calculated when it is opened.
    """
    has_formulas = re.search(rb"[<:]f[ >]", sheet)
    for cell in ElementTree.fromstring(sheet).iterfind(".//{*}c[{*}f]") if has_formulas else ():
        value = cell.findtext("{*}v")
        if (not value and cell.get("t") != "str") or (is_stale and value in (None, "", "0")):
            raise EmulibError(
                f"the formula in {cell.get('r')} has not been calculated; open the workbook in a "
                "spreadsheet program, recalculate it and save it"
            )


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
