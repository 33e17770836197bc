"""Reads results that stand in a file for each run, or for each run and redshift."""

from collections.abc import Collection, Iterator

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.units import is_same
from emulib.errors import DatasetError, SettingError
from emulib.importing import headings
from emulib.importing.archives import as_words
from emulib.importing.curves import ROUNDED_Z, Curve, check_redshift_count, stated_redshifts
from emulib.importing.design import Design
from emulib.importing.matrices import read_row
from emulib.importing.options import Options, unscaled
from emulib.importing.pairing import check_pairing
from emulib.importing.parameter_table import columns_in
from emulib.importing.patterns import Found, find_files
from emulib.importing.sources import Source
from emulib.importing.text import TextFile, from_rows
from emulib.progress import track


def read_run_files(
    pattern: Source, design: Design, known: Collection[str], options: Options, notes: list[str]
) -> Iterator[Curve]:
    """The curves of those runs of `design` that have files.

    `known` are the runs of the dataset that these will join, whose files need no row.
    """
    if options.row_ids is not None:
        raise SettingError("--row-ids describes a matrix, but the pattern has {sample}")
    # With --k, an array of redshifts may lie in each run's own file.
    wanted = (
        [] if options.k is not None and isinstance(options.z, str) else stated_redshifts(options)
    )
    files = [
        found
        for found in find_files(pattern.path, options, notes, [*design.rows, *known])
        if found.z is None or not wanted or np.isclose(found.z, wanted, rtol=1e-6, atol=1e-9).any()
    ]
    check_pairing({f.sample: str(f.path) for f in files}, design, known, options, notes)

    in_table = dict(zip(design.ids, design.values.get("z", [None] * len(design.ids)), strict=True))
    for found in track([found for found in files if found.sample in in_table], "reading"):
        source = pattern._replace(path=found.path)
        if options.k is None:
            yield from _read_columns(source, found, wanted, in_table[found.sample], options)
        else:
            yield from read_row(source, found, options)


def _rows(source: Source, options: Options) -> TextFile:
    """A run's file as rows of cells, whatever its format."""
    if source.is_text:
        return source.text(options.skip_lines)
    arrays = source.read()
    labels, columns = columns_in(source, arrays)
    width = len(options.columns) if options.columns else 2
    if not labels and len(columns) != width and len(columns[0]) == width:
        columns = np.transpose(columns)  # as from numpy.save(path, [k, values])
    if len(columns) == 1:
        raise DatasetError(f"{source} holds only values; give their {options.axis} with --k")
    cells = zip(*map(as_words, columns), strict=True)
    above = [*([title] for title in arrays.titles), labels]
    return from_rows(source.path, list(cells), above).of_numbers()


def _read_columns(
    source: Source, found: Found, wanted: list[float], in_table: float | None, options: Options
) -> list[Curve]:
    """A file's curves, one for each redshift.

    The redshift is in its name, the options, the table, its title, or a column of it.
    """
    file = _rows(source, options)
    heading = headings.heading_of(file, options)
    headings.check_quantity(heading, file.width, options)
    data = dict(zip(heading.columns, file.numbers(list(heading.columns.values())).T, strict=True))
    if source.is_text and options.skip_lines is None:
        _check_first_row(file, data["k"])
    units = headings.units_of(heading, "k", options), headings.units_of(heading, "value", options)
    scale = headings.scale_of(heading, "value", options)
    if "error" in data:
        _check_error_column(heading, scale, units[1])
    curve = Curve(
        unscaled(data["k"], headings.scale_of(heading, "k", options)),
        unscaled(data["value"], scale),
        units,
        str(file.path),
        found.sample,
        found.realisation,
        lines=np.array([line.number for line in file.body], np.int32),
        errors=data.get("error"),
    )
    if "z" in data:
        return _split_by_redshift(curve, data["z"], found.z)
    if found.z is None and len(wanted) > 1:
        raise SettingError(
            "--z gives several redshifts, but the pattern has no {z} and the files no column z"
        )
    given = next((value for value in (found.z, *wanted, in_table) if value is not None), None)
    return [attrs.evolve(curve, z=headings.redshift_of(heading, given, options))]


def _check_first_row(file: TextFile, nodes: Array) -> None:
    """Refuse a first row that looks like a header of numbers, such as a count and a redshift."""
    if len(nodes) < 3:
        return
    first, second = (file.split(line) for line in file.body[:2])
    last = file.split(file.body[-1])
    counts = any(
        cell == str(len(nodes) - 1) and not (below.isdigit() or end.isdigit())
        for cell, below, end in zip(first, second, last, strict=False)
    )
    steps = np.sign(np.diff(nodes))
    out_of_order = len(nodes) > 3 and steps[0] * steps[1] < 0 and (steps[1:] == steps[1]).all()
    if counts or out_of_order:
        line = file.body[0]
        raise DatasetError(
            f"{file.place(line)} ({line.text.strip()[:40]!r}) looks like a header, such as a "
            f"count of the rows; pass over it with --skip-lines {line.number}, or if it is a row "
            "of results, give --skip-lines 0"
        )


def _check_error_column(heading: headings.Heading, scale: str | None, units: str) -> None:
    label = heading.labels["error"]
    if (
        label.scale
        or scale not in (None, "linear")
        or not all(is_same(u, units) for u in label.units)
    ):
        raise DatasetError(
            f"the errors in {heading.origin} must be one sigma in {units}, beside values that are "
            "not logarithms; convert them, or skip that column with - in --columns"
        )


def _split_by_redshift(curve: Curve, column: Array, z: float | None) -> list[Curve]:
    for row in np.flatnonzero(~np.isfinite(column)):
        raise DatasetError(f"{curve.place(row)}: z is not finite; mend the line, or remove it")
    redshifts = np.unique(column).tolist()
    if z is None:
        check_redshift_count(len(redshifts), curve.origin)
        return [attrs.evolve(curve.take(column == value), z=value) for value in redshifts]
    for value in (value for value in redshifts if abs(value - z) > ROUNDED_Z):
        raise headings.contrary_redshift(curve.origin, value, z)
    return [attrs.evolve(curve, z=z)]
