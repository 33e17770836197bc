"""Reads results that hold only values: a matrix with a row for each run, or one such row."""

from collections.abc import Collection, Iterator

import numpy as np

from emulib.arrays import Array, numbers
from emulib.errors import DatasetError, SettingError
from emulib.importing import headings
from emulib.importing.curves import Curve, stated_redshifts
from emulib.importing.design import Design
from emulib.importing.identifiers import identifier
from emulib.importing.labels import Label
from emulib.importing.options import Options, unscaled
from emulib.importing.pairing import paired_rows
from emulib.importing.patterns import Found, find_files
from emulib.importing.sources import Quantity, Source
from emulib.importing.text import is_numeric

_Matrix = tuple[Quantity, Quantity, list[str], list[str] | None]
"""The nodes; the values, a row for each run; where each row stands; and any identifiers."""


def read_matrices(
    pattern: Source, design: Design, known: Collection[str], options: Options, notes: list[str]
) -> Iterator[Curve]:
    """The curves of the runs of `design`, from one matrix or one for each `{z}`."""
    for found in find_files(pattern.path, options, notes):
        source = pattern._replace(path=found.path)
        ids = Source.parse(str(options.row_ids), source).words() if options.row_ids else None
        read = _read_text if source.is_text else _read_array
        nodes, results, places, own_ids = read(source, len(ids or design.rows), design, options)
        if not (ids or own_ids) and results.values.shape == (len(places),) * 2:
            notes.append(f"{source} is square, and was read with a row for each run")
        rows = paired_rows(source, ids or own_ids, places, design, known, options, notes)
        runs = [(rows[run], places[rows[run]], run) for run in design.ids if run in rows]
        yield from _curves(source, nodes, results, runs, found, options)


def read_row(source: Source, found: Found, options: Options) -> Iterator[Curve]:
    """One run's curves, from a file that holds only its values."""
    results = source.quantity(options.skip_lines)
    results = results._replace(values=np.atleast_1d(results.values.squeeze())[None])
    runs = [(0, str(source), found.sample)]
    return _curves(source, _nodes(source, options), results, runs, found, options)


def _nodes(matrix: Source, options: Options) -> Quantity:
    if isinstance(options.k, str):
        nodes = Source.parse(options.k, matrix).quantity()
    else:
        units = getattr(options.k, "attrs", {}).get("units", "")
        nodes = Quantity(numbers("k", options.k), str(units), [])
    shape = nodes.values.shape
    if not 0 < nodes.values.size == max(shape, default=1):
        raise DatasetError(
            f"--k must be one row or one column of numbers, not of shape {shape}; FILE:1 is the "
            "first column of a text file"
        )
    return nodes._replace(values=nodes.values.ravel())


def _read_array(source: Source, runs: int, design: Design, options: Options) -> _Matrix:
    results, nodes = source.quantity(), _nodes(source, options)
    values = np.atleast_2d(results.values)
    values = values.T if values.shape == (len(nodes.values), runs) != (runs, runs) else values
    places = [f"{source}, row {row}" for row in range(len(values))]
    return nodes, results._replace(values=values), places, None


def _read_text(source: Source, runs: int, design: Design, options: Options) -> _Matrix:
    """A first column that has no node holds the runs' identifiers, as may a header of columns."""
    file = source.text(options.skip_lines)
    above = file.split(file.above[-1]) if file.above else []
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
    ids = [identifier(cells[0]) for _, cells in file.rows(file.width)]
    if by_column:
        values, places = values.T, [f"{source}, column {i + 1}" for i in range(file.width)]
        ids = list(map(identifier, above)) if len(above) == file.width else []
        labelled = not design.rows.keys().isdisjoint(ids)
    if in_header and by_column and labelled and ids[0] in design.rows:
        raise DatasetError(f"the first column of {source} must be {options.axis}, not run {ids[0]}")
    if in_header:
        nodes, values, places, ids = Quantity(values[0], "", []), values[1:], places[1:], ids[1:]
    if not labelled and len(set(ids) & design.rows.keys()) == len(ids) > 1:
        raise DatasetError(
            f"the first column of {source} holds the runs' identifiers, which leaves "
            f"{file.width - 1} values a row, but --k has {file.width}; mend one"
        )
    results = Quantity(values, "", [line.text for line in file.above])
    return nodes, results, places, ids if labelled else None


def _curves(
    source: Source,
    nodes: Quantity,
    results: Quantity,
    runs: list[tuple[int, str, str]],
    found: Found,
    options: Options,
) -> Iterator[Curve]:
    """The curves of some `runs`, each given by its row, where that stands, and its name."""
    if options.scale is None and options.log_axis:
        raise SettingError(
            "values alone don't say whether they are logarithms; give --scale linear, log10 or ln"
        )
    stated = {"k": nodes.units, "value": results.units}
    labels = {role: Label(units=(text,)) for role, text in stated.items() if text}
    heading = headings.titled(source, results.titles, options, labels)
    of_nodes = headings.titled(source, nodes.titles + results.titles, options, labels)
    headings.check_quantity(heading, 1, options)
    units = headings.units_of(of_nodes, "k", options), headings.units_of(heading, "value", options)

    redshifts: list[float | None] = (
        [*stated_redshifts(options, source)] if found.z is None else [found.z]
    )
    if len(redshifts) < 2:
        redshifts = [headings.redshift_of(heading, next(iter(redshifts), None), options)]
    k = unscaled(nodes.values, headings.scale_of(of_nodes, "k", options))
    values = _shaped(source, results.values, len(redshifts), len(k), options)
    values = unscaled(values, headings.scale_of(heading, "value", options))
    for row, place, run in runs:
        for z, own in zip(redshifts, values[row], strict=True):
            yield Curve(k, own, units, place, run, found.realisation if found.sample else "", z)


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
