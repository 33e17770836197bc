"""A table's cells, by column, from any of the kinds of file that hold one."""

import os
import re
from collections.abc import Callable, Iterable, Sequence

import attrs
import numpy as np

from emulib.errors import DatasetError, reading
from emulib.importing.archives import Arrays, as_words
from emulib.importing.sources import Source
from emulib.importing.table_header import split_units, take_header
from emulib.importing.text import is_numeric
from emulib.numerics.arrays import Array
from emulib.storage.atomic import PathLike
from emulib.storage.limits import check_limit

_MOST_COLUMNS = 2000
_MOST_CELLS = 3 * 10**7
_LIKE_A_NUMBER = re.compile(r"[-+\u2212~<>=$\u20ac\xa3(' ]*[.,]?\d|#|(nan|inf|n/a)$", re.IGNORECASE)


@attrs.frozen
class Cells:
    """Columns of text, and their units, by name; where each row stands; how a number is read."""

    columns: dict[str, list[str]]
    units: dict[str, str]
    places: list[str]
    number: Callable[[str], float] = float

    def holds_words(self, name: str) -> bool:
        """Whether a column is text. One of numbers with a slip, such as "0.3 eV", is not."""
        cells = [cell for cell in self.columns[name] if cell]
        numeric = sum(bool(_LIKE_A_NUMBER.match(cell)) for cell in cells)
        return 2 * numeric < len(cells) and not any(map(is_numeric, cells))

    def numbers(self, name: str, rows: Iterable[int], way_out: str = "mend it") -> Array:
        """Some rows of a column, as finite numbers."""
        values = []
        for row in rows:
            try:
                value = self.number(self.columns[name][row])
                if not np.isfinite(value):
                    raise ValueError(f"{value} is not a finite number")
            except ValueError as error:
                raise DatasetError(
                    f"{self.places[row]}, column {name}: {error}; {way_out}"
                ) from None
            values.append(value)
        return np.array(values)


def read_cells(source: Source, names: Sequence[str] | None = None) -> Cells:
    """The table in `source`. `names` replace its header, or supply one."""
    if source.is_text:
        file = source.cells()
        header = take_header(file) if names is None else list(names)
        if not file.body:
            raise DatasetError(f"{source} has no rows below its header")
        width = len(header) if header and names is None else file.width
        _check_size(source, len(file.body), width)
        rows = [cells for _, cells in file.rows(width)]
        columns = [list(column) for column in zip(*rows, strict=True)]
        places = [file.place(line) for line in file.body]
        return Cells(*_named(source, header, columns), places, file.number)
    header, arrays = columns_in(source, source.read())
    _check_size(source, len(arrays[0]), len(arrays))
    columns = [as_words(array) for array in arrays]
    places = [f"{source}, row {row}" for row in range(len(arrays[0]))]
    return Cells(*_named(source, list(names or header), columns), places)


def columns_in(source: Source, arrays: Arrays) -> tuple[list[str], Sequence[Array] | Array]:
    """The labels, if there are any, and the columns of a table that is stored as arrays."""
    columns: Sequence[Array] | Array
    if "" in arrays.named:
        matrix = arrays.named[""]
        if matrix.ndim not in (1, 2):
            raise DatasetError(f"{source} has the shape {matrix.shape}, and is not a table")
        labels, columns = [], np.atleast_2d(matrix.T)
    else:
        shapes = {array.shape for array in arrays.named.values()}
        if len(shapes) != 1 or len(shapes.pop()) != 1:
            held = ", ".join(f"{name} {array.shape}" for name, array in arrays.named.items())
            raise DatasetError(
                f"{source} is not one array for each column ({held}); name the table, as in "
                f"{source.path}:NAME"
            )
        units = arrays.units
        labels = [f"{name} [{units[name]}]" if units.get(name) else name for name in arrays.named]
        columns = list(arrays.named.values())
    if not len(columns) or not len(columns[0]):
        raise DatasetError(f"{source} has no rows")
    return labels, columns


def _check_size(source: Source, rows: int, columns: int) -> None:
    with reading(source, DatasetError):
        check_limit(columns, _MOST_COLUMNS, "columns of parameters")
        check_limit(rows * columns, _MOST_CELLS, "cells of parameters")


def _named(
    source: Source, labels: list[str], columns: list[list[str]]
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The columns by name, and the units of those that state them."""
    if len(labels) != len(columns):
        problem = f"{len(labels)} names were given" if labels else "no header that names each"
        raise DatasetError(
            f"{source} has {len(columns)} columns, and {problem}; name them all, in a header or "
            "with --names"
        )
    named: dict[str, list[str]] = {}
    units = {}
    for number, (label, cells) in enumerate(zip(labels, columns, strict=True), 1):
        # This is what pandas calls its own index, once it has read it back.
        name, unit = ("", "") if label == "Unnamed: 0" and not named else split_units(label)
        if not name and not any(cells):
            continue
        if name in named or (not name and named):
            problem = f"repeats the name {name}" if name else "has no name"
            raise DatasetError(
                f"{source}: column {number} {problem}; mend the header, or give --names"
            )
        named[name] = cells
        if unit:
            units[name] = unit
    return named, units


def read_points(path: PathLike) -> dict[str, Array]:
    """The columns of a parameter table with a header, without its identifiers (`sample`).

    Parameters
    ----------
    path : path
        A table in any format that `import_runs` reads. Its header may state no units, since the
        plain numbers could not keep them.

    Returns
    -------
    dict of str to array, shape (rows,)
        Numbers, or the words of a choice.

    Examples
    --------
    >>> read_points("next.csv")
    {'h': array([0.7, 0.6]), 'wind': array(['on', 'off'], dtype='<U3')}
    """
    cells = read_cells(Source.parse(os.fspath(path)))
    for name, units in cells.units.items():
        raise DatasetError(
            f"{path} has {name} in {units}; give plain numbers in the parameter's own units, "
            "under its bare name"
        )
    rows = range(len(cells.places))
    return {
        name: np.array(column) if cells.holds_words(name) else cells.numbers(name, rows)
        for name, column in cells.columns.items()
        if name not in ("sample", "")
    }
