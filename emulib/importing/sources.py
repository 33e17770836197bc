"""A file, or an array in one, named as FILE or FILE:ARRAY."""

import re
from pathlib import Path
from typing import NamedTuple, Self

from emulib.errors import DatasetError
from emulib.storage.atomic import expanded

_FORMATS = {
    **{f".{kind}": kind for kind in ("npy", "npz", "xlsx")},
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), "hdf5"),
    **dict.fromkeys((".fits", ".fit", ".fits.gz"), "fits"),
}
_HAS_PARTS = f"(?i:.*(?:{'|'.join(re.escape(end) for end in _FORMATS if end != '.npy')}))"


class Source(NamedTuple):
    """A file, and the name of an array, group or sheet; in text, a column from 1."""

    path: Path
    array: str = ""

    @classmethod
    def parse(cls, text: str, beside: "Source | None" = None) -> Self:
        """`FILE`, `FILE:ARRAY`, or `:ARRAY` for another array in the file of `beside`."""
        if text.startswith(":") and beside is not None:
            if not re.fullmatch(_HAS_PARTS, beside.path.name):
                raise DatasetError(
                    f"{text} names an array, but {beside.path} is not a .npz, HDF5, FITS or .xlsx "
                    "file"
                )
            return cls(beside.path, text[1:])
        match = re.fullmatch(rf"({_HAS_PARTS}|.*\.\w+(?=:[1-9]\d*$)):(.*)", text)
        return cls(expanded(match[1]), match[2]) if match else cls(expanded(text))

    def __str__(self) -> str:
        return f"{self.path}:{self.array}" if self.array else str(self.path)

    @property
    def format(self) -> str:
        """What the file's ending says that it is: "text", or one of the binary formats."""
        name = self.path.name.lower()
        return next((kind for end, kind in _FORMATS.items() if name.endswith(end)), "text")

    @property
    def is_text(self) -> bool:
        """Whether it has lines of cells, as text and spreadsheets do, and not arrays."""
        return self.format in ("text", "xlsx")
