"""The runs that a parameter table describes, once its columns are renamed, dropped and fixed."""

import re
from collections.abc import Iterable

import attrs
import numpy as np

from emulib.data.space import ParameterSpace, as_ranges, check_name
from emulib.errors import DatasetError, SettingError, listed
from emulib.importing.identifiers import identifier, identifier_column, positions
from emulib.importing.options import Options
from emulib.importing.parameter_table import Cells, read_cells
from emulib.importing.sources import Source
from emulib.numerics.arrays import Array, slack

_NOT_PARAMETERS = re.compile(r"(\w+_)?seed|reali[sz]ation|", re.IGNORECASE)


@attrs.frozen
class Design:
    """`rows` gives the table's row for each identifier; the runs to import are `ids`, in the table's order.

    `values` holds the parameters of `ids`, and `extras` the columns that are corrections to their
    results.
    """

    source: Source
    rows: dict[str, int]
    places: list[str]
    numbered: bool
    ids: list[str]
    values: dict[str, Array]
    extras: dict[str, Array]
    ranges: dict[str, tuple[float, float]]

    def place(self, run: str) -> str:
        return self.places[self.rows[run]]

    def space(self, runs: Array) -> tuple[ParameterSpace, Array]:
        """The space of some of the runs (positions in `ids`), and their points in it."""
        ranges, fixed = {}, {}
        for name, column in self.values.items():
            values = column[runs]
            low, high = self.ranges.get(name, (values.min(), values.max()))
            lowest, highest = slack(low, high)
            if (outside := runs[(values < lowest) | (values > highest)]).size:
                run = self.ids[outside[0]]
                raise DatasetError(
                    f"{self.place(run)}: {name}={column[outside[0]]:.8g} is outside its stated "
                    f"range, {low:.8g} to {high:.8g}; widen the range, or leave the run out with "
                    f"--exclude {run}"
                )
            if values.max() > slack(values.min(), values.min())[1]:
                ranges[name] = (low, high)
            else:
                fixed[name] = values[0]
        points = np.array([self.values[name][runs] for name in ranges]).reshape(
            len(ranges), len(runs)
        )
        return ParameterSpace(ranges, fixed=fixed), points.T


def read_design(source: Source, options: Options, notes: list[str]) -> Design:
    given = options.names
    cells = read_cells(
        source, Source.parse(given, source).words() if isinstance(given, str) else given
    )
    corrections = [name for name in cells.columns if name in (options.factor, options.shot_noise)]
    _check_known(source, "--rename", options.rename, cells.columns)
    _check_known(source, "--drop", options.drop, cells.columns)
    new_names = {
        old: options.rename.get(old, old)
        for old in cells.columns
        if old not in (*options.drop, *corrections)
    }
    for old, new in list(new_names.items()):
        if old and _NOT_PARAMETERS.fullmatch(new) and old != options.id:
            notes.append(f"the column {old} is not a parameter, and was left out")
            del new_names[old]
    id_column = _id_column(source, cells, new_names, options)
    if id_column is None:
        first = options.first_row or 0
        rows = {str(first + row): row for row in range(len(cells.places))}
        notes.append(
            f"no column names the runs, so each is called by the number of its row, from {first}"
        )
    else:
        rows = positions(map(identifier, cells.columns[id_column]), cells.places.__getitem__)

    old_names: dict[str, str] = {}
    for old, new in new_names.items():
        if old not in (id_column, ""):
            try:
                check_name(new)
            except SettingError as error:
                raise DatasetError(
                    f"{source}: {error}; use --rename '{old}=NAME', or --drop '{old}'"
                ) from None
            if old_names.setdefault(new, old) != old:
                raise DatasetError(
                    f"{source}: both {old_names[new]} and {old} would be called {new}"
                )

    kept = _kept_runs(cells, rows, old_names, options, notes)
    values = {
        new: cells.numbers(old, kept.values(), f"mend it, or use --drop '{old}' or --exclude RUN")
        for new, old in old_names.items()
    }
    values |= {name: np.full(len(kept), float(value)) for name, value in options.fix.items()}
    extras = {name: cells.numbers(name, kept.values()) for name in corrections}
    _check_known(source, "--range", options.range, values)
    ranges = _stated_ranges(source, cells, id_column, old_names, options) | as_ranges(options.range)
    return Design(source, rows, cells.places, id_column is None, list(kept), values, extras, ranges)


def _check_known(source: Source, flag: str, names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise DatasetError(
            f"{flag} names {unknown[0]!r}, which {source} lacks; it has {', '.join(known)}"
        )


def _id_column(
    source: Source, cells: Cells, new_names: dict[str, str], options: Options
) -> str | None:
    if options.id is not None:
        if options.first_row is not None:
            raise SettingError("--id and --first-row both say what the runs are called; give one")
        _check_known(source, "--id", [options.id], cells.columns)
        return options.id
    if options.first_row is not None:
        return None
    found = identifier_column(
        {new: cells.columns[old] for old, new in new_names.items()}, str(source)
    )
    return next((old for old, new in new_names.items() if new == found), None)


def _kept_runs(
    cells: Cells,
    rows: dict[str, int],
    old_names: dict[str, str],
    options: Options,
    notes: list[str],
) -> dict[str, int]:
    """The rows that are not excluded, and that have the values at which columns are fixed."""
    excluded = set(map(identifier, options.exclude))
    kept = {run: row for run, row in rows.items() if run not in excluded}
    if len(kept) < len(rows):
        notes.append(f"excluded: {listed(run for run in rows if run in excluded)}")
    for name in (name for name in options.fix if name in old_names):
        value = options.fix[name]
        same = np.isclose(cells.numbers(old_names[name], kept.values()), value, rtol=1e-6, atol=0)
        if others := [run for run, matches in zip(kept, same, strict=True) if not matches]:
            notes.append(f"left out, because {name} is not {value:g}: {listed(others)}")
            kept = {
                run: row for (run, row), matches in zip(kept.items(), same, strict=True) if matches
            }
    if not kept:
        raise DatasetError(
            "--fix and --exclude leave no run; --fix keeps the rows that have its value"
        )
    return kept


def _stated_ranges(
    source: Source, cells: Cells, id_column: str | None, old_names: dict[str, str], options: Options
) -> dict[str, tuple[float, float]]:
    """A file's (low, high) rows: one for each column of the table, or one for each parameter that is kept."""
    if options.ranges is None:
        return {}
    file = Source.parse(str(options.ranges), source)
    ends = file.numbers()
    for names in (
        list(old_names.values()),
        [name for name in cells.columns if name not in (id_column, "")],
    ):
        if ends.shape == (len(names), 2):
            return as_ranges({new: ends[names.index(old)] for new, old in old_names.items()})
    raise DatasetError(
        f"{file} has the shape {ends.shape}, but --ranges needs a row of low and high for each of "
        f"{', '.join(old_names)}, in that order"
    )
