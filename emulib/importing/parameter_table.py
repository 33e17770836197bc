"""A table's cells, by column, from any of the kinds of file that hold one."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.columns import Kind
from emulib.errors import DatasetError, reading
from emulib.importing.archives import Arrays, as_words
from emulib.importing.sources import Source
from emulib.importing.table_header import split_units, take_header
from emulib.importing.text import MISSING
from emulib.storage.atomic import PathLike
from emulib.storage.limits import check_limit

if TYPE_CHECKING:
    import pandas as pd

Tabular: TypeAlias = Union["pd.DataFrame", Source]

_MOST_COLUMNS = 2000
_MOST_CELLS = 3 * 10**7


@attrs.frozen
class Cells:
    """A table as text.

    Attributes
    ----------
    places : list of str
        Where each row stands, for messages.
    number : callable
        Reads a cell as a number, in the file's own notation.
    kinds : dict of str to str
        "integer" or "choice", for the columns of a DataFrame whose dtype says so.
    columns, units : dict
        Each column's cells, and the units of those that state them, by name.
    """

    source: Source
    places: list[str]
    number: Callable[[str], float] = float
    kinds: dict[str, Kind] = attrs.field(factory=dict)
    columns: dict[str, list[str]] = attrs.field(factory=dict)
    units: dict[str, str] = attrs.field(factory=dict)

    def numbers(
        self, name: str, rows: Iterable[int], way_out: str = "mend it", *, finite: bool = True
    ) -> Array:
        """Some rows of a column. Unless they must be `finite`, a missing cell is NaN."""
        values = []
        for row in rows:
            cell = self.columns[name][row]
            try:
                values.append(np.nan if cell in MISSING and not finite else self.number(cell))
                if finite and not math.isfinite(values[-1]):
                    raise ValueError(f"{values[-1]} is not a finite number")
            except ValueError as error:
                problem = error if cell else "the cell is empty"
                raise DatasetError(
                    f"{self.places[row]}, column {name}: {problem}; {way_out}"
                ) from None
        return np.array(values)


def as_tabular(table: "PathLike | pd.DataFrame", beside: Source | None = None) -> Tabular:
    """A DataFrame as it is, and a path as a `Source`."""
    if isinstance(table, str | os.PathLike):
        return Source.parse(os.fspath(table), beside)
    if not hasattr(table, "iloc"):
        raise DatasetError(f"a table is a path or a DataFrame, not a {type(table).__name__}")
    return table


def read_cells(table: Tabular, names: Sequence[str] | None = None) -> Cells:
    """A table by column. `names`, or the source that holds them, replace or supply its header."""
    cells, labels, columns = read_columns(table, has_header=names is None)
    names = Source.parse(names, cells.source).words() if isinstance(names, str) else names
    return named(cells, list(names or labels), columns)


def read_columns(
    table: Tabular, skip_lines: int | None = None, has_header: bool = True, runs: int = 0
) -> tuple[Cells, list[str], list[list[str]]]:
    """A table that has no names yet, the labels of its columns if it has any, and the columns.

    Empty rows count only where that makes a row for each of so many `runs`.
    """
    if not isinstance(table, Source):
        return _from_frame(table)
    if table.is_text:
        file = table.cells(skip_lines)
        labels = take_header(file) if has_header else []
        empty = [row for row in file.empty_rows if file.above and row > file.above[-1]]
        if len(file.body) + len(empty) == runs:
            file.body = sorted(file.body + empty)
        if not file.body:
            raise DatasetError(f"{table} has no rows below its header")
        _check_size(table, len(file.body), len(labels) or file.width)
        rows = [cells for _, cells in file.rows(len(labels) or file.width)]
        cells = Cells(table, [file.place(line) for line in file.body], file.number)
        return cells, labels, [list(column) for column in zip(*rows, strict=True)]
    labels, arrays = columns_in(table, table.read())
    _check_size(table, len(arrays[0]), len(arrays))
    places = [f"{table}, row {row}" for row in range(len(arrays[0]))]
    return Cells(table, places), labels, [as_words(array) for array in arrays]


def _from_frame(given: "pd.DataFrame") -> tuple[Cells, list[str], list[list[str]]]:
    """An index with names counts as columns. One without names the runs, unless it has repeats."""
    import pandas as pd

    source, frame = Source(Path("the DataFrame")), pd.DataFrame(given)
    if frame.empty:
        raise DatasetError(f"{source} has no rows")
    _check_size(source, *frame.shape)
    places = [f"{source}, row {index}" for index in frame.index]
    if set(frame.index.names) - {None, *frame.columns}:
        frame = frame.reset_index()
    elif frame.index.is_unique and frame.index.nlevels == 1:
        frame = frame.reset_index(names="", allow_duplicates=True)
    kinds: dict[str, Kind] = {}
    columns = []
    for label, column in frame.items():
        if column.dtype.kind in "biu" or column.dtype == "category":
            kinds[split_units(str(label))[0]] = "integer" if column.dtype.kind != "O" else "choice"
        cells = column.astype("Int8" if column.dtype.kind == "b" else object).astype(object)
        columns.append(as_words(cells.where(column.notna(), "").to_numpy()))
    return Cells(source, places, kinds=kinds), list(map(str, frame.columns)), columns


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


def named(
    cells: Cells, labels: list[str], columns: list[list[str]], flag: str = "--names"
) -> Cells:
    """The table with its columns by name. `flag` is the option that can supply the `labels`."""
    if len(labels) != len(columns):
        problem = f"{len(labels)} names were given" if labels else "no header that names each"
        raise DatasetError(
            f"{cells.source} has {len(columns)} columns, and {problem}; name them all, in a header "
            f"or with {flag}"
        )
    by_name: dict[str, list[str]] = {}
    units = {}
    for number, (label, column) in enumerate(zip(labels, columns, strict=True), 1):
        # This is what pandas calls its own index, once it has read it back.
        name, unit = ("", "") if label == "Unnamed: 0" else split_units(label)
        if not name and (not any(column) or (label and list(by_name) == [""])):
            continue
        if name in by_name or (not name and by_name) or "] [" in unit:
            problem = f"repeats the name {name}" if name else "has no name"
            problem = f"has two units, [{unit}]" if "] [" in unit else problem
            raise DatasetError(
                f"{cells.source}: column {number} {problem}; mend the header, or give {flag}"
            )
        by_name[name] = column
        if unit:
            units[name] = unit
    return attrs.evolve(cells, columns=by_name, units=units)
