"""Reads results that hold only values: a matrix with a row for each run, or one such row."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from emulib.data.units import is_same
from emulib.errors import DatasetError, SettingError
from emulib.importing import headings
from emulib.importing.curves import Curve, Run, stated_redshifts
from emulib.importing.design import Design
from emulib.importing.identifiers import identifier
from emulib.importing.labels import Label
from emulib.importing.options import Options, unscaled
from emulib.importing.pairing import paired_rows
from emulib.importing.patterns import find_files
from emulib.importing.sources import Source
from emulib.importing.text import is_numeric
from emulib.numerics.arrays import Array, numbers


class _Quantity(NamedTuple):
    values: Array
    units: str
    titles: list[str]


class _Matrix(NamedTuple):
    nodes: _Quantity
    results: _Quantity
    places: list[str]
    ids: list[str] | None


def read_matrices(
    pattern: Source, design: Design, known: Collection[str], options: Options, notes: list[str]
) -> tuple[list[Run], tuple[str, str]]:
    """The runs of `design`, from one matrix or one for each `{z}`; and the units, axis first."""
    _check_options(options)
    runs = {name: Run(name) for name in design.ids}
    units = {}
    for found in find_files(pattern.path, options, notes):
        source = pattern._replace(path=found.path)
        matrix = (_read_text if source.is_text else _read)(source, design, options)
        if matrix.ids is None and matrix.results.values.shape == (len(matrix.places),) * 2:
            notes.append(f"{source} is square, and was read with a row for each run")
        curves, own_units = _curves(source, matrix, found.z, options)
        units[own_units] = source
        rows = paired_rows(source, matrix.ids, matrix.places, design, known, options, notes)
        for name in (name for name in runs if name in rows):
            for z, curve in curves[rows[name]].items():
                runs[name].add(z, curve)
    return [run for run in runs.values() if run.curves], one_pair(units)


def read_row(
    source: Source, z: float | None, options: Options
) -> tuple[dict[float | None, Curve], tuple[str, str]]:
    """One run's curves by redshift, from a file that holds only its values; and the units."""
    _check_options(options)
    results = _Quantity(*source.quantity(options.skip_lines))
    row = results._replace(values=np.atleast_1d(results.values.squeeze())[None])
    matrix = _Matrix(_nodes(source, options), row, [str(source)], None)
    [curves], units = _curves(source, matrix, z, options)
    return curves, units


def one_pair(units: Mapping[tuple[str, str], Source]) -> tuple[str, str]:
    """The units of the axis and of the values that all the files share."""
    first = next(iter(units), ("", ""))
    for pair, source in units.items():
        if not all(map(is_same, pair, first)):
            raise DatasetError(
                f"the files differ in their units: {units[first]} is in {', '.join(first)} and "
                f"{source} is in {', '.join(pair)}; convert one"
            )
    return first


def _check_options(options: Options) -> None:
    if options.scale is None and options.log_axis:
        raise SettingError(
            "values alone don't say whether they are logarithms; give --scale linear, log10 or ln"
        )
    if options.columns is not None:
        raise SettingError(
            f"--columns describes files with a column of {options.axis}, and --k files without; "
            "give one"
        )


def _nodes(matrix: Source, options: Options) -> _Quantity:
    if isinstance(options.k, str):
        nodes = _Quantity(*Source.parse(options.k, matrix).quantity())
    else:
        units = getattr(options.k, "attrs", {}).get("units", "")
        nodes = _Quantity(numbers("k", options.k), str(units), [])
    shape = nodes.values.shape
    if nodes.values.size != max(shape, default=1):
        raise DatasetError(
            f"--k must be one row or one column of numbers, not of shape {shape}; FILE:1 is the "
            "first column of a text file"
        )
    return nodes._replace(values=nodes.values.ravel())


def _stated_ids(matrix: Source, options: Options) -> list[str] | None:
    return None if options.row_ids is None else Source.parse(str(options.row_ids), matrix).words()


def _read(source: Source, design: Design, options: Options) -> _Matrix:
    values, units, titles = source.quantity()
    values, nodes, ids = (
        np.atleast_2d(values),
        _nodes(source, options),
        _stated_ids(source, options),
    )
    if len(values) != len(ids or design.rows) and values.shape == (
        len(nodes.values),
        len(ids or design.rows),
    ):
        values = values.T
    places = [f"{source}, row {row}" for row in range(len(values))]
    return _Matrix(nodes, _Quantity(values, units, titles), places, ids)


def _read_text(source: Source, design: Design, options: Options) -> _Matrix:
    """A first column that has no node holds the rows' identifiers."""
    file, ids = source.text(options.skip_lines), _stated_ids(source, options)
    runs, above = len(design.rows), file.split(file.above[-1]) if file.above else []
    in_header = isinstance(options.k, str) and options.k == "header"
    if in_header:
        if sum(map(is_numeric, above)) >= file.width - 1:
            file.body.insert(0, file.above.pop())  # NumPy writes a header as a comment
        labelled = not is_numeric(file.split(file.body[0])[0])
        by_column = not labelled and file.width - 1 == runs != len(file.body) - 1
    else:
        nodes = _nodes(source, options)
        by_column = len(file.body) == len(nodes.values) != runs == file.width
        labelled = file.width == len(nodes.values) + 1 and not by_column
    values = file.numbers(list(range(labelled, file.width)))
    places = [file.place(line) for line in file.body]
    first = [identifier(cells[0]) for _, cells in file.rows(file.width)]
    if by_column:
        values, places = values.T, [f"{source}, column {i + 1}" for i in range(file.width)]
        first = list(map(identifier, above))
        labelled = len(first) == file.width and not design.rows.keys().isdisjoint(first)
    if in_header:
        nodes, values, places, first = (
            _Quantity(values[0], "", []),
            values[1:],
            places[1:],
            first[1:],
        )

    if labelled and ids is None:
        ids = first
    elif not labelled and len(set(first) & design.rows.keys()) == len(first) > 1:
        raise DatasetError(
            f"the first column of {source} holds the runs' identifiers, which leaves "
            f"{file.width - 1} values a row, but --k has {file.width}; mend one"
        )
    return _Matrix(nodes, _Quantity(values, "", [line.text for line in file.above]), places, ids)


def _curves(
    source: Source, matrix: _Matrix, z: float | None, options: Options
) -> tuple[list[dict[float | None, Curve]], tuple[str, str]]:
    """Each row's curves by redshift, and the units."""
    stated = {"k": matrix.nodes.units, "value": matrix.results.units}
    labels = {role: Label(units=(text,)) for role, text in stated.items() if text}
    heading = headings.titled(source, matrix.results.titles, options)._replace(labels=labels)
    of_nodes = headings.titled(source, matrix.nodes.titles + matrix.results.titles, options)
    of_nodes = of_nodes._replace(labels=labels)
    headings.check_quantity(heading, 1, options)
    units = headings.units_of(of_nodes, "k", options), headings.units_of(heading, "value", options)

    redshifts: list[float | None] = [*stated_redshifts(options, source)] if z is None else [z]
    if len(redshifts) < 2:
        redshifts = [headings.redshift_of(heading, next(iter(redshifts), None), options)]
    k = unscaled(matrix.nodes.values, headings.scale_of(of_nodes, "k", options))
    scale = headings.scale_of(heading, "value", options)
    values = _shaped(source, matrix.results.values, len(redshifts), len(k), options)
    curves = [
        {z: Curve(k, row, place) for z, row in zip(redshifts, rows, strict=True)}
        for rows, place in zip(unscaled(values, scale), matrix.places, strict=True)
    ]
    return curves, units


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
