"""A parameter table's cells, by column, from any of the kinds of file that hold one."""

import os
from collections.abc import Callable, Iterable, Sequence

import attrs
import numpy as np

from emulib.errors import DatasetError, reading
from emulib.importing.sources import Source, as_words
from emulib.importing.text import TextFile, is_numeric, trimmed
from emulib.numerics.arrays import Array
from emulib.storage.atomic import PathLike
from emulib.storage.limits import check_limit

_MOST_COLUMNS = 2000
_MOST_CELLS = 3 * 10**7


@attrs.frozen
class Cells:
    """Columns of text by name; where each row stands in the file; and how to read a cell as a number."""

    columns: dict[str, list[str]]
    places: list[str]
    number: Callable[[str], float] = float

    def numbers(self, name: str, rows: Iterable[int], way_out: str = "mend it") -> Array:
        values = []
        for row in rows:
            try:
                values.append(value := self.number(self.columns[name][row]))
                if not np.isfinite(value):
                    raise ValueError(f"{value} is not a finite number")
            except ValueError as error:
                raise DatasetError(
                    f"{self.places[row]}, column {name}: {error}; {way_out}"
                ) from None
        return np.array(values)


def read_cells(source: Source, names: Sequence[str] | None = None) -> Cells:
    """The table in `source`. `names` replace its header, or supply one."""
    if source.is_text:
        file = TextFile(source.path)
        header = _header(file) if names is None else list(names)
        width = len(header) if header and names is None else file.width
        _check_size(source, len(file.body), width)
        columns = [
            list(column) for column in zip(*(cells for _, cells in file.rows(width)), strict=True)
        ]
        return Cells(
            _named(source, header, columns), [file.place(line) for line in file.body], file.number
        )
    arrays: Sequence[Array] | Array
    found = source.read()
    if not isinstance(found, dict) and found.dtype.names:
        found = {name: found[name] for name in found.dtype.names}
    if isinstance(found, dict):
        shapes = {array.shape for array in found.values()}
        if len(shapes) != 1 or len(shapes.pop()) != 1:
            held = ", ".join(f"{name} {array.shape}" for name, array in found.items())
            raise DatasetError(
                f"{source} is not one array for each parameter ({held}); name the table, as in "
                f"{source.path}:NAME"
            )
        header, arrays = list(found), list(found.values())
    elif found.ndim in (1, 2):
        header, arrays = [], np.atleast_2d(found.T)
    else:
        raise DatasetError(
            f"{source} has the shape {found.shape}, but a table has a row for each run"
        )
    if not len(arrays) or not len(arrays[0]):
        raise DatasetError(f"{source} has no rows")
    _check_size(source, len(arrays[0]), len(arrays))
    named = _named(source, list(names or header), [as_words(array) for array in arrays])
    return Cells(named, [f"{source}, row {row}" for row in range(len(arrays[0]))])


def _check_size(source: Source, rows: int, columns: int) -> None:
    with reading(source, DatasetError):
        check_limit(columns, _MOST_COLUMNS, "columns of parameters")
        check_limit(rows * columns, _MOST_CELLS, "cells of parameters")


def _header(file: TextFile) -> list[str]:
    """The line nearest the rows that can name their columns. A plain line comes before a comment."""
    lines = [(line.commented, trimmed(file.split(line))) for line in reversed(file.above)]
    lines = [(commented, cells) for commented, cells in lines if not any(map(is_numeric, cells))]
    plain = [cells for commented, cells in lines if not commented]
    fitting = [cells for cells in plain if len(cells) >= file.width]
    fitting += [cells for commented, cells in lines if commented and len(cells) == file.width]
    return [cell.lstrip("# ") for cell in next(iter(fitting + plain), [])]


def _named(source: Source, names: list[str], columns: list[list[str]]) -> dict[str, list[str]]:
    if len(names) != len(columns):
        problem = f"{len(names)} names were given" if names else "no header that names each"
        raise DatasetError(
            f"{source} has {len(columns)} columns, and {problem}; name them all, in a header or "
            "with --names"
        )
    named: dict[str, list[str]] = {}
    for number, (name, cells) in enumerate(zip(names, columns, strict=True), 1):
        if not name and not any(cells):
            continue
        if name in named or (not name and named):
            problem = f"repeats the name {name}" if name else "has no name"
            raise DatasetError(
                f"{source}: column {number} {problem}; mend the header, or give --names"
            )
        named[name] = cells
    return named


def read_points(path: PathLike) -> dict[str, Array]:
    """The columns of a parameter table with a header, as numbers, without its identifiers (`sample`)."""
    cells = read_cells(Source.parse(os.fspath(path)))
    rows = range(len(cells.places))
    return {name: cells.numbers(name, rows) for name in cells.columns if name not in ("sample", "")}
