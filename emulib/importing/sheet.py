"""The one form into which every source is read: cells, with what stands above them."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.columns import Kind
from emulib.errors import DatasetError, reading
from emulib.importing.cells import as_number, as_words, is_numeric, split_units
from emulib.importing.sources import Source
from emulib.storage.limits import check_limit


@attrs.frozen(eq=False)
class Sheet:
    """The content of a file, of an array or of a DataFrame.

    Attributes
    ----------
    cells : array, shape (rows, columns, ...)
        Text, or an archive's real numbers.
    lines : array, shape (rows,)
        Each row's line in a text file, or its index, for messages.
    labels : list of str
        The header's cells, if there is one.
    titles : list of str
        The lines above the rows, whose cells the `delimiter` parts (None for white space).
    unit : str
        What an archive states of its only array.
    kinds : dict of str to str
        "integer" or "choice", for the columns of a DataFrame whose dtype says so.
    commented : dict of int to str
        The lines that seem to be rows commented out; with the first cell, if "#" may start a name.
    columns, units : dict
        Once it is `named`: each column's cells, and the units of those that state them.
    """

    source: Source
    cells: Array
    lines: Array = attrs.Factory(lambda self: np.arange(len(self.cells)), takes_self=True)
    labels: Sequence[str] = ()
    titles: Sequence[str] = ()
    delimiter: str | None = "\t"
    unit: str = ""
    row_word: str = "row"
    kinds: Mapping[str, Kind] = attrs.Factory(dict)
    commented: Mapping[int, str] = attrs.Factory(dict)
    columns: Mapping[str, list[str]] = attrs.Factory(dict)
    units: Mapping[str, str] = attrs.Factory(dict)

    def place(self, row: int | np.integer) -> str:
        """Where a row stands, for a message."""
        return f"{self.source}, {self.row_word} {self.lines[row]}"

    def transposed(self) -> Self:
        """The sheet with a row for each of its columns."""
        cells, lines = self.cells.swapaxes(0, 1), 1 + np.arange(self.cells.shape[1])
        return attrs.evolve(self, cells=cells, lines=lines, row_word="column", commented={})

    def numbers(self, columns: Any = slice(None)) -> Array:
        """Some or all of the columns, with NaN for a missing cell."""
        first = int(self.source.array or 1) if self.source.format == "text" else 1
        cells, names = self.cells[:, columns], first + np.arange(self.cells.shape[1])[columns]
        return _numbers(cells, lambda row, i, *_: f"{self.place(row)}, column {names[i]}")

    def column(
        self, name: str, rows: Sequence[int], way_out: str = "mend it", finite: bool = True
    ) -> Array:
        """Some rows of a named column. Unless they must be `finite`, a missing cell is NaN."""
        cells = np.array([self.columns[name][row] for row in rows], object)
        return _numbers(cells, lambda i: f"{self.place(rows[i])}, column {name}", way_out, finite)

    def named(
        self, labels: Sequence[str], flag: str = "--names", spelling: Callable[[str], str] = str
    ) -> Self:
        """The sheet as a table, with columns by name. The option `flag` can supply the `labels`."""
        if self.cells.ndim != 2:
            raise DatasetError(f"{self.source} has the shape {self.cells.shape}, and is no table")
        check_table_size(self.source, *self.cells.shape)
        if len(labels) != self.cells.shape[1]:
            problem = f"{len(labels)} names were given" if labels else "no header that names each"
            raise DatasetError(
                f"{self.source} has {self.cells.shape[1]} columns, and {problem}; name them all, "
                f"in a header or with {flag}. A number is no name: curves under a header of nodes "
                "go in a file of their own, with --k header"
            )
        for line, name in self.commented.items():
            if name and all(cell.isdigit() or not is_numeric(cell) for cell in self.cells[:, 0]):
                raise DatasetError(
                    f"{self.source}, line {line} may be a comment, or the run {name!r:.40}; for a "
                    f"comment, put a space after the {name[0]}, and for a run, rename it or, in "
                    "CSV, put its name in double quotes"
                )
        columns, units = dict[str, list[str]](), {}
        cells = self.cells if self.cells.dtype == object else as_words(self.cells)
        for number, (label, column) in enumerate(zip(labels, cells.T.tolist(), strict=True), 1):
            # This is what pandas calls its own index, once it has read it back.
            name, unit = ("", "") if re.match(r"Unnamed: 0\b", label) else split_units(label)
            if not name and (not any(column) or (label and list(columns) == [""])):
                continue
            # An index comes first, and holds no fractions.
            is_nameless = not name and (columns or any((as_number(c) or 0) % 1 > 0 for c in column))
            if (name := spelling(name)) in columns or is_nameless or "] [" in unit:
                problem = f"repeats the name {name}" if name else "has no name"
                problem = f"has two units, [{unit}]" if "] [" in unit else problem
                raise DatasetError(
                    f"{self.source}: column {number} {problem}; mend the header, or give {flag}"
                )
            columns[name], units[name] = column, unit
        return attrs.evolve(self, columns=columns, units={n: u for n, u in units.items() if u})


def check_table_size(source: Source, rows: int, columns: int) -> None:
    """Refuse a table that is too large to be held as text."""
    with reading(source, DatasetError):
        check_limit(columns, 2000, "columns of parameters")
        check_limit(rows * columns, 3 * 10**7, "cells of parameters")


def _numbers(
    cells: Array, place: Callable[..., str], way_out: str = "mend it", finite: bool = False
) -> Array:
    """The values of cells. `place` says where the cell with some indices stands."""
    with suppress(ValueError):  # this is quick, but only for plain numbers
        if cells.dtype != object or "_" not in "".join(cells.ravel().tolist()):
            values = cells.astype(float, copy=False)
            if not finite or np.isfinite(values).all():
                return values
    read = np.array(list(map(as_number, cells.flat)), object).reshape(cells.shape)
    values = read.astype(float)
    for index in np.argwhere(~np.isfinite(values) if finite else read == np.array(None)):
        raise DatasetError(f"{place(*index)}: {_problem(cells[*index])}; {way_out}")
    return values


def _problem(cell: str) -> str:
    if not is_numeric(cell):
        return f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
    if as_number(cell) is None:
        return f"{cell[:40]!r} is not one plain number (use a decimal point, and no separators)"
    return f"{cell[:40]} is not a finite number"
