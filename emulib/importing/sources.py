"""Arrays from text, .npy, .npz and HDF5 files, named as FILE or FILE:ARRAY."""

import re
from pathlib import Path
from typing import NamedTuple, Self

from emulib.errors import DatasetError, reading
from emulib.importing.text import TextFile
from emulib.numerics.arrays import Array
from emulib.storage import hdf5, numpy_file
from emulib.storage.atomic import expanded
from emulib.storage.limits import Allowance, file_size

_ARCHIVES = (".npz", ".h5", ".hdf5", ".hdf", ".he5")


class Source(NamedTuple):
    path: Path
    array: str = ""

    @classmethod
    def parse(cls, text: str, beside: "Source | None" = None) -> Self:
        """`FILE`, `FILE:ARRAY`, or `:ARRAY` for another array in the file of `beside`."""
        if text.startswith(":") and beside is not None:
            if not beside.is_archive:
                raise DatasetError(
                    f"{text} names an array, but {beside.path} is not a .npz or HDF5 file"
                )
            return cls(beside.path, text[1:])
        if match := re.fullmatch(
            rf"(.*(?:{'|'.join(map(re.escape, _ARCHIVES))})):(.*)", text, re.IGNORECASE
        ):
            return cls(expanded(match[1]), match[2])
        return cls(expanded(text))

    def __str__(self) -> str:
        return f"{self.path}:{self.array}" if self.array else str(self.path)

    @property
    def is_archive(self) -> bool:
        return self.path.suffix.lower() in _ARCHIVES

    @property
    def is_text(self) -> bool:
        return not self.is_archive and self.path.suffix.lower() != ".npy"

    def read(self) -> Array | dict[str, Array]:
        """The array; or, where the source is a whole archive or a group, its arrays by name."""
        if self.is_text:
            return TextFile(self.path).numbers()
        with reading(
            self.path, DatasetError, "can't be read: it is damaged, or is not what its name says"
        ):
            allowance, suffix = Allowance(file_size(self.path)), self.path.suffix.lower()
            if suffix not in (".npy", ".npz"):
                return hdf5.read_arrays(self.path, self.array, allowance)
            with self.path.open("rb") as file:
                if suffix == ".npy":
                    return numpy_file.read_array(file, allowance)
                arrays = numpy_file.read_archive(file, allowance, self.array)
                return arrays[self.array] if self.array else arrays

    def one_array(self) -> Array:
        if not isinstance(found := self.read(), dict):
            return found
        if len(found) != 1:
            raise DatasetError(
                f"{self} holds {', '.join(found)}; say which, as in {self.path}:NAME"
            )
        return next(iter(found.values()))

    def numbers(self) -> Array:
        if (array := self.one_array()).dtype.kind not in "fiu":
            raise DatasetError(f"{self} holds values of type {array.dtype}, not real numbers")
        return array.astype(float, copy=False)

    def words(self) -> list[str]:
        return as_words(self.one_array())


def as_words(array: Array) -> list[str]:
    return [
        v.decode(errors="replace") if isinstance(v, bytes) else str(v)
        for v in array.ravel().tolist()
    ]
