"""Reads results that stand in a matrix with a row for each run."""

from typing import NamedTuple

import numpy as np

from emulib.errors import DatasetError, SettingError, listed
from emulib.importing.curves import Curve, Run, stated_redshifts
from emulib.importing.design import Design
from emulib.importing.headings import units_of
from emulib.importing.identifiers import identifier, positions
from emulib.importing.options import Options, unscaled
from emulib.importing.patterns import find_files
from emulib.importing.sources import Source
from emulib.importing.text import TextFile, is_numeric
from emulib.numerics.arrays import Array, numbers


class _Matrix(NamedTuple):
    k: Array
    values: Array
    places: list[str]
    ids: list[str] | None


def read_matrices(
    pattern: Source, design: Design, options: Options, notes: list[str]
) -> tuple[list[Run], tuple[str, str]]:
    """The runs of `design`, from one matrix or one for each `{z}`; and the units of k and of the values."""
    if options.k is None:
        raise SettingError(
            f"{pattern} has no {{sample}}, so it is read as a matrix with a row for each run; "
            f"give its columns' {options.axis} with --k FILE or --k header, or put {{sample}} in the pattern"
        )
    if options.scale is None:
        raise SettingError(
            "a matrix does not say whether it holds logarithms; give --scale linear, log10 or ln"
        )
    if options.columns is not None:
        raise SettingError(
            "--columns describes a file for each run, but the pattern has no {sample}"
        )
    units = units_of(None, "--k-units", options), units_of(None, "--units", options)
    runs = {name: Run(name) for name in design.ids}
    for found in find_files(pattern.path, options, notes):
        source = pattern._replace(path=found.path)
        stated = stated_redshifts(options, source) if found.z is None else [found.z]
        redshifts: list[float | None] = [*stated] or [None]
        matrix = (
            _read_text(source, design, options) if source.is_text else _read_binary(source, options)
        )
        k = unscaled(matrix.k, options.k_scale)
        values = unscaled(
            _shaped(source, matrix.values, len(redshifts), len(k), options), options.scale
        )
        rows = _rows(source, matrix.places, matrix.ids, design, notes)
        for name in (name for name in runs if name in rows):
            for z, row in zip(redshifts, values[rows[name]], strict=True):
                runs[name].add(z, Curve(k, row, matrix.places[rows[name]]))
    return [run for run in runs.values() if run.curves], units


def _nodes(matrix: Source, options: Options) -> Array:
    given = options.k
    k = Source.parse(given, matrix).numbers() if isinstance(given, str) else numbers("k", given)
    if k.size != max(k.shape, default=1):
        raise DatasetError(
            f"--k must be one row or one column of numbers, but has the shape {k.shape}"
        )
    return k.ravel()


def _stated_ids(matrix: Source, options: Options) -> list[str] | None:
    return None if options.row_ids is None else Source.parse(str(options.row_ids), matrix).words()


def _read_binary(source: Source, options: Options) -> _Matrix:
    values = np.atleast_2d(source.numbers())
    places = [f"{source}, row {row}" for row in range(len(values))]
    return _Matrix(_nodes(source, options), values, places, _stated_ids(source, options))


def _read_text(source: Source, design: Design, options: Options) -> _Matrix:
    """A first column that has no k holds the rows' identifiers."""
    file, ids = TextFile(source.path), _stated_ids(source, options)
    k = None if isinstance(options.k, str) and options.k == "header" else _nodes(source, options)
    if (
        k is None
        and file.above
        and sum(map(is_numeric, file.split(file.above[-1]))) >= file.width - 1
    ):
        file.body.insert(0, file.above[-1])  # NumPy writes a header as a comment
    labelled = (
        not is_numeric(file.split(file.body[0])[0]) if k is None else file.width == len(k) + 1
    )
    values = file.numbers(list(range(labelled, file.width)))
    start = int(k is None)
    first = [identifier(cells[0]) for _, cells in file.rows(file.width)][start:]
    if labelled and ids is None:
        ids = first
    elif not labelled and len(set(first) & design.rows.keys()) == len(first) > 1:
        raise DatasetError(
            f"the first column of {source} holds the runs' identifiers, which leaves "
            f"{file.width - 1} values a row, but --k has {file.width}; mend one"
        )
    places = [file.place(line) for line in file.body[start:]]
    return _Matrix(values[0] if k is None else k, values[start:], places, ids)


def _shaped(source: Source, matrix: Array, redshifts: int, nodes: int, options: Options) -> Array:
    """The matrix as (run, z, k)."""
    if not nodes:
        raise DatasetError(f"{source} has no values of {options.axis}; check --k")
    if matrix.shape[1:] == (redshifts, nodes) or (matrix.shape[1:] == (nodes,) and redshifts == 1):
        return matrix.reshape(-1, redshifts, nodes)
    if matrix.shape[1:] == (nodes, redshifts):
        return matrix.swapaxes(1, 2)
    needed = f"{redshifts}, {nodes}" if redshifts > 1 else nodes
    raise DatasetError(
        f"{source} has the shape {matrix.shape}, but --k and --z describe (runs, {needed}); "
        f"it needs a row for each run, and --k a value for each {options.axis}"
    )


def _rows(
    source: Source, places: list[str], ids: list[str] | None, design: Design, notes: list[str]
) -> dict[str, int]:
    """The matrix's row for each run: by identifier where it has them, or else row for row with the table."""
    count = len(design.rows if ids is None else ids)
    if count != len(places):
        raise DatasetError(
            f"{source} has {len(places)} rows, but "
            f"{design.source if ids is None else '--row-ids'} has {count}, so they can't be "
            "paired; give each run a row in both, or give the matrix's rows identifiers (a first "
            "column, or --row-ids)"
        )
    if ids is None:
        if not design.numbered:
            notes.append(
                "the matrix's rows have no identifiers, so they were taken in the table's order"
            )
        return design.rows
    rows = positions(map(identifier, ids), places.__getitem__)
    if rows.keys().isdisjoint(design.rows):
        raise DatasetError(
            f"the rows of {source} were taken to be called {listed(rows, 3)}, but {design.source} "
            "has none of those runs; check the identifiers, and that --k has a value for each "
            "column"
        )
    if rowless := [name for name in rows if name not in design.rows]:
        if design.numbered:
            raise DatasetError(
                f"{places[rows[rowless[0]]]} is run {rowless[0]}, which is not the number of a "
                f"row of {design.source}; give the table a column `sample`, or use --first-row"
            )
        notes.append(
            f"left out, because they are in {source} but not in the table: {listed(rowless)}"
        )
    return rows
