"""A file, or an array in one, named as FILE or FILE:ARRAY, whatever its format."""

import re
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from emulib.arrays import Array
from emulib.errors import DatasetError, reading
from emulib.importing.archives import Arrays, as_words, read_fits, read_hdf5, read_numpy
from emulib.importing.text import TextFile, read_sheet, read_text
from emulib.storage.atomic import expanded

_READERS = {
    **dict.fromkeys((".npy", ".npz"), read_numpy),
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), read_hdf5),
    **dict.fromkeys((".fits", ".fit", ".fits.gz"), read_fits),
}
_WORKBOOK = ".xlsx"
_ARCHIVES = (*(ending for ending in _READERS if ending != ".npy"), _WORKBOOK)


class Quantity(NamedTuple):
    """An array of real numbers, the units that its file states, and the lines above it."""

    values: Array
    units: str
    titles: list[str]


class Source(NamedTuple):
    """A file, and the name of an array, group or sheet; in text, a column from 1."""

    path: Path
    array: str = ""

    @classmethod
    def parse(cls, text: str, beside: "Source | None" = None) -> Self:
        """`FILE`, `FILE:ARRAY`, or `:ARRAY` for another array in the file of `beside`."""
        if text.startswith(":") and beside is not None:
            if not beside.path.name.lower().endswith(_ARCHIVES):
                raise DatasetError(
                    f"{text} names an array, but {beside.path} is not a .npz, HDF5, FITS or .xlsx "
                    "file"
                )
            return cls(beside.path, text[1:])
        endings = "|".join(map(re.escape, _ARCHIVES))
        match = re.fullmatch(rf"(.*(?:{endings})|.*\.\w+(?=:[1-9]\d*$)):(.*)", text, re.IGNORECASE)
        return cls(expanded(match[1]), match[2]) if match else cls(expanded(text))

    def __str__(self) -> str:
        return f"{self.path}:{self.array}" if self.array else str(self.path)

    @property
    def is_text(self) -> bool:
        """Whether it has rows of cells, as text and spreadsheets do, and not arrays."""
        return not self.path.name.lower().endswith(tuple(_READERS))

    def text(self, skip_lines: int | None = None) -> TextFile:
        """The rows of a source that `is_text`, and has numbers."""
        return self.cells(skip_lines).of_numbers()

    def cells(self, skip_lines: int | None = None) -> TextFile:
        """The rows of a source that `is_text`, which may all be words."""
        if self.path.suffix.lower() == _WORKBOOK:
            return read_sheet(self.path, self.array, skip_lines or 0)
        if self.array:
            raise DatasetError(f"{self} is one column, and a whole file is needed here")
        return read_text(self.path, skip_lines or 0)

    def read(self, skip_lines: int | None = None) -> Arrays:
        """The source's arrays. A structured array is one for each of its fields."""
        if self.is_text:
            column = int(self.array) if self.array and self.path.suffix.lower() != _WORKBOOK else 0
            file = (Source(self.path) if column else self).text(skip_lines)
            if column > file.width:
                raise DatasetError(f"{self.path} has only {file.width} columns")
            values = file.numbers([column - 1] if column else None)
            return Arrays({"": values}, {}, [line.text for line in file.above])
        read = next(r for ending, r in _READERS.items() if self.path.name.lower().endswith(ending))
        suspicion = "can't be read: it is damaged, or is not what its name says"
        with reading(self.path, DatasetError, suspicion):
            arrays = read(self.path, self.array)
        lone = arrays.named.get("", np.empty(0))
        if lone.dtype.names:
            return arrays._replace(named={name: lone[name] for name in lone.dtype.names})
        return arrays

    def quantity(self, skip_lines: int | None = None) -> Quantity:
        """The source's one array of real numbers, the units that it states, and its titles."""
        arrays = self.read(skip_lines)
        name = self._only(arrays)
        if arrays.named[name].dtype.kind not in "fiu":
            raise DatasetError(
                f"{self} holds values of type {arrays.named[name].dtype}, not real numbers"
            )
        values = arrays.named[name].astype(float, copy=False)
        return Quantity(values, arrays.units.get(name, ""), arrays.titles)

    def numbers(self) -> Array:
        """The source's one array of real numbers."""
        return self.quantity().values

    def words(self) -> list[str]:
        """The source's one array, as text."""
        arrays = self.read()
        return as_words(arrays.named[self._only(arrays)])

    def _only(self, arrays: Arrays) -> str:
        if len(arrays.named) != 1:
            raise DatasetError(
                f"{self} holds {', '.join(arrays.named)}; say which, as in {self.path}:NAME"
            )
        return next(iter(arrays.named))
