"""Reads outputs that are columns of the parameter table, or of tables beside it."""

import itertools
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.converting import conversion
from emulib.data.outputs import Output
from emulib.data.table import Table, check_values
from emulib.data.units import is_same
from emulib.errors import DatasetError, SettingError, listed
from emulib.importing.cells import as_number, holds_words, split_units
from emulib.importing.curves import Curve, stated_redshifts
from emulib.importing.design import Design, check_known, checked_name, is_random_seed, read_design
from emulib.importing.headings import Heading
from emulib.importing.identifiers import identifier, identifier_column, is_count
from emulib.importing.labels import Label
from emulib.importing.options import Options
from emulib.importing.pairing import check_order, paired_rows
from emulib.importing.reading import read, read_table
from emulib.importing.sheet import Sheet

_OF_CURVES = ("k_units", "scale", "k_scale", "z", "kmin", "kmax", "factor", "shot_noise")
_NOISE = "_?(err(or)?|std(ev)?|sd|sem|unc(ertainty)?)"
_OF_FILES = ("name", "skip_lines")
_SUMMARY = re.compile(
    r"totals?|sum|mean|average|avg|median|(min|max)(imum)?|s(t?d|td?[ ._]?dev)\.?", re.IGNORECASE
)


def read_output_columns(
    parameters: Sheet,
    results: Mapping[str, Any],
    joins: Table | None,
    options: Options,
    notes: list[str],
) -> Table:
    """The runs of a parameter table, with an output for each column of results.

    `results` are the sources of other tables, by the text that `{output}` stands for in their
    names. If there is none, `options.outputs` are columns of the parameter table itself.
    """
    _refuse(options, *_OF_CURVES, *(() if results else _OF_FILES))
    tables = {
        text: _table_of_results(source, text, len(parameters.cells), options)
        for text, source in results.items()
    } or {"": parameters}
    columns = {text: _chosen(table, parameters, options, notes) for text, table in tables.items()}
    names = [name for own in columns.values() for name in own.values()]
    others = [column for table in tables.values() for column in table.columns]
    # A parameter's units may stand only in a table of results that repeats its column.
    known = {c: u for table in (*tables.values(), parameters) for c, u in table.units.items()}
    labelled = attrs.evolve(parameters, units=known)
    design = read_design(labelled, options, notes, joins, () if results else columns[""], others)
    design.note_unknown(options.excluded, notes)
    if _SUMMARY.fullmatch(last := design.ids[-1]):
        raise DatasetError(
            f"{design.place(last)} is called {last}, and may sum up the runs; leave it out with "
            f"--exclude {last}, or give it another name"
        )

    values, units = {}, {}
    for text, table in tables.items():
        rows = design.rows if table is parameters else _rows(table, design, options, notes)
        present = [run in rows for run in design.ids]
        own = [rows[run] for run in design.ids if run in rows]
        for column, name in columns[text].items():
            if names.count(name) > 1:
                name = f"{name}_{text}".replace(f"_error_{text}", f"_{text}_error")
            values[name], units[name] = (
                np.full(len(present), np.nan),
                _units(table, column, columns[text][column], options),
            )
            values[name][present] = table.column(column, own, "mend it, or leave it empty", False)
    return _table(design, values, units, options, notes)


def read_long_table(
    parameters: Sheet, results: Any, joins: Table | None, options: Options, notes: list[str]
) -> tuple[Design, dict[str, list[Curve]]]:
    """The runs, and each output's curves, from a table with a row for each run and node.

    That is `results`, or else the parameter table itself. A run's rows agree in all other columns.
    """
    _refuse(options, *_OF_FILES)
    table = parameters if results is None else read_table(results)
    old_names = {new: old for old, new in options.new_names(table.columns).items()}
    axis = old_names.get(options.axis, options.axis)
    check_known(table, "--axis", [axis], table.columns, "columns (a matrix needs --k)")
    z = old_names.get("z") if options.log_axis else None
    rest = attrs.evolve(
        table, columns={c: v for c, v in table.columns.items() if c not in (axis, z)}
    )
    found = _chosen(rest, rest if results is None else parameters, options, notes)
    same = options.new_names(rest.columns.keys() - {"", *found})

    every = range(len(table.lines))
    wanted = stated_redshifts(options)
    stated = wanted[0] if len(wanted) == 1 else None
    groups: dict[tuple[str, ...], dict[float | None, list[int]]] = {}
    for row, at in enumerate(table.column(z, every).tolist() if z else [stated] * len(every)):
        key = tuple(table.columns[c][row] for c in same)
        groups.setdefault(key, {}).setdefault(at, []).append(row)
    if 3 * len(parts := list(groups.values())) > 2 * len(every):  # most have only one row
        raise DatasetError(
            f"{table.source} needs a row for each run and {axis}, but its rows differ in "
            f"{listed(sorted(same))}; give all that varies along {axis} to --outputs or --drop"
        )
    first = [min(part.values())[0] for part in parts]
    cells = {c: [own[row] for row in first] for c, own in rest.columns.items() if c}
    runs = attrs.evolve(table, cells=table.cells[first], lines=table.lines[first], columns=cells)
    labelled = attrs.evolve(parameters, units={**table.units, **parameters.units})
    design = read_design(
        runs if results is None else labelled, options, notes, joins, found, table.columns
    )
    places = design.rows if results is None else _rows(runs, design, options, notes)
    if places.keys().isdisjoint(design.ids):
        raise DatasetError(f"{table.source} has none of the runs that are kept")

    chosen = {name: column for column, name in found.items()}
    units = {name: _units(table, column, name, options) for name, column in chosen.items()}
    noise, curves = _noise(chosen, units), {name: list[Curve]() for name in chosen}
    for (name, column), run in itertools.product(
        chosen.items(), filter(places.__contains__, design.ids)
    ):
        texts = {"k": table.units.get(axis), "value": units[name]}
        texts |= {"error": ""} if name in noise else {}
        labels = {role: Label(units=(text,) if text else ()) for role, text in texts.items()}
        heading = Heading(table.source, [], labels, options.for_output(name))
        for at, rows in parts[places[run]].items():
            nodes, k_units = heading.quantity("k", table.column(axis, rows))
            values, own = heading.quantity("value", table.column(column, rows, finite=False))
            errors = table.column(noise[name], rows, finite=False) if name in noise else None
            about = (
                (k_units, own),
                f"{table.source} (run {run})",
                run,
                "",
                table.lines[rows],
                errors,
                at,
            )
            curves[name].append(Curve(nodes, values, *about))
    return design, curves


def _refuse(options: Options, *names: str) -> None:
    """Refuse these options, and those that only describe matrices or a file for each run."""
    for name in filter(options.states, (*names, "columns", "row_ids")):
        raise SettingError(
            f"--{name.replace('_', '-')} doesn't apply to a table of named outputs. For a matrix "
            f"with a row for each run, give its columns' {options.axis} with --k FILE or --k "
            "header; for a file for each run, put {sample} in the pattern; for a row for each "
            "run and node, name the nodes' column with --axis"
        )


def _table_of_results(source: Any, text: str, runs: int, options: Options) -> Sheet:
    """A table of results. One without a header may have a column for each run."""
    table = read(source, options.skip_lines, "names", runs)
    if table.labels and options.states("name"):
        raise SettingError(
            f"{table.source} names its own columns, so --name can't; use --rename, or for a curve "
            f"give their {options.axis} with --k"
        )
    if table.labels:
        return table.named(table.labels)
    table = table.transposed() if table.cells.shape[1] == runs != len(table.cells) else table
    name, (rows, width) = options.for_output(text).name, table.cells.shape[:2]
    if rows == runs + 1 or not (options.outputs or name.split("_")[0] != "power"):
        raise SettingError(
            f"{table.source} has {rows} rows for {runs} runs, and no header of names. If its "
            f"columns are a curve, give their {options.axis} with --k FILE, or with --k header if "
            "that is its first row; if they are outputs, name them with --outputs A,B; if each "
            "run has a file, put {sample} in the pattern"
        )
    numbered = [f"{name}_{i + 1}" for i in range(width)] if width > 1 else [name]
    return table.named(options.outputs or numbered, "--outputs")


def _chosen(table: Sheet, parameters: Sheet, options: Options, notes: list[str]) -> dict[str, str]:
    """The new name of each column that holds an output or its noise."""
    names = options.new_names(table.columns)
    if options.outputs:
        chosen = []
        for stated, _ in map(split_units, options.outputs):
            own = [c for c in names if c and _is_meant(stated, c, names[c])]
            check_known(table, "--outputs", () if own else [stated], names)
            chosen += own
        chosen += [c for c in names if names[c] in [f"{names[own]}_error" for own in chosen]]
        unclear = names.keys() - {*chosen, *options.parameters, *options.rename.values()}
        for c, output in itertools.product(sorted(unclear) if table is parameters else (), chosen):
            if re.fullmatch(rf"(?i){re.escape(names[output])}{_NOISE}", names[c]):
                raise DatasetError(
                    f"{table.source}: {c} may be the noise of {output}, and no parameter; if it is "
                    f"one sigma, give --rename '{c}={names[output]}_error', or else --drop '{c}', "
                    f"or keep it with --rename '{c}={names[c]}'"
                )
    elif table is parameters:
        raise SettingError(
            f"say which columns of {table.source} are results, as in --outputs A,B, or give the "
            f"files of results; its columns are {listed(names, 50)}"
        )
    else:
        taken = ("", options.id, _id_column(table), *parameters.columns)
        others = [
            c
            for c in names
            if c not in taken
            and (holds_words(table.columns[c]) or is_random_seed(table, c, names[c], options))
        ]
        chosen = [c for c in names if c not in (*taken, *others)]
        if others:
            notes.append(f"left out of {table.source}, as they are not results: {listed(others)}")
    if not chosen or len({names[column] for column in chosen}) < len(set(chosen)):
        raise DatasetError(f"{table.source} needs columns of results, each with a name of its own")
    return {column: checked_name(table, column, names[column]) for column in chosen}


def _is_meant(stated: str, column: str, name: str) -> bool:
    """Whether an item of `outputs` stands for a column, which is to have this `name`."""
    return stated == name or fnmatchcase(column, stated)


def _id_column(table: Sheet) -> str | None:
    return identifier_column(table.columns, str(table.source), only_by_name=True)


def _rows(table: Sheet, design: Design, options: Options, notes: list[str]) -> dict[str, int]:
    """The row of each run in a table of results: by identifier, or else in the runs' order."""
    column, parameters = design.id_column, design.table.columns
    column = column if column and column in table.columns else _id_column(table)
    ids = None if column is None else list(map(identifier, table.columns[column]))
    if ids and column == "" and "" in parameters:  # two indices of pandas or R
        runs = dict(zip(map(identifier, parameters[""]), design.rows, strict=True))
        ids = [runs.get(index, index) for index in ids]
    elif ids and column == "" and is_count(ids):
        ids = None
    rows = paired_rows(table, ids, design, options, notes)
    missing = [run for run in design.ids if run not in rows]
    if missing and not options.skip_missing:
        raise DatasetError(
            f"{table.source} has no row for the runs {listed(missing)}; supply them, or use "
            f"--exclude {missing[0]} or --skip-missing"
        )
    shared = table.columns.keys() & parameters.keys() - {"", column, *options.drop}
    scales = dict.fromkeys(shared, 1.0) | {
        name: conversion(name, table.units[name], design.table.units[name])
        for name in shared & table.units.keys()
    }
    for name, run in itertools.product(shared, filter(rows.__contains__, design.ids)):
        cell, other = table.columns[name][rows[run]], parameters[name][design.rows[run]]
        if (cell != other or scales[name] != 1) and not _agree(cell, other, scales[name]):
            cell, other = (
                f"{c} {s.units.get(name, '')}".strip()
                for c, s in ((cell, table), (other, design.table))
            )
            raise DatasetError(
                f"{table.place(rows[run])} has {name}={cell}, but {design.place(run)} has {other}; "
                f"if that column names the runs, give --id {name}, and if it is another quantity, "
                "rename it in one file"
            )
    others = table.columns.keys() - {*options.outputs, *options.drop, *shared}
    for name in sorted(
        others if ids is None else (), key=lambda n: not holds_words(table.columns[n])
    ):
        check_order(f"the column {name} of {table.source}", table.columns[name], design)
    return rows


def _agree(cell: str, other: str, scale: float) -> bool:
    """Whether a cell times `scale` is the other, to the four digits that tables often have."""
    a, b = np.array([as_number(cell), as_number(other)], float)
    return bool(np.isclose(a * scale, b, rtol=1e-3 if a % 1 or b % 1 or scale != 1 else 0, atol=0))


def _noise(outputs: dict[str, Any], units: dict[str, str]) -> dict[str, Any]:
    """Take each `NAME_error` out of the `outputs`, and return them by `NAME`."""
    noise = {n: outputs.pop(f"{n}_error") for n in list(outputs) if f"{n}_error" in outputs}
    for name in (n for n in noise if not is_same(units[f"{n}_error"] or units[n], units[n])):
        raise DatasetError(f"{name}_error must be one sigma in the units of {name}; convert it")
    return noise


def _units(table: Sheet, column: str, name: str, options: Options) -> str:
    stated = map(split_units, options.outputs)
    given = [options.units, *(units for c, units in stated if _is_meant(c, column, name))]
    first, *others = [units for units in (table.units.get(column), *given) if units] or [""]
    for other in (other for other in others if not is_same(first, other)):
        raise DatasetError(
            f"{table.source} has {column} in {first}, but it was given as {other}; mend one"
        )
    return first


def _table(
    design: Design,
    values: dict[str, Array],
    units: dict[str, str],
    options: Options,
    notes: list[str],
) -> Table:
    """The runs, with `NAME_error` as the noise of `NAME`."""
    noise = _noise(values, units)
    design.check_logs(values, options)
    for name in (name for name in values if np.isnan(values[name]).all()):
        raise DatasetError(f"no run has a value of {name}")
    missing, ids = np.isnan(list(values.values())), np.array(design.ids)
    if (failed := missing.all(axis=0)).any():
        what = "were left out" if options.skip_missing else "count as failed"
        notes.append(
            f"these {failed.sum()} runs have no results, and {what}: {listed(ids[failed])}"
        )
    if (partial := missing.any(axis=0) & ~failed).any():
        notes.append(f"these runs lack some outputs, and have NaN there: {listed(ids[partial])}")
    kept = ~(failed & options.skip_missing)
    runs = ids[kept].tolist()
    table = design.without_outputs(runs, [options.prefix + run for run in runs]).with_outputs(
        [Output(name, (), units[name], options.log_of(name)) for name in values],
        {name: column[kept] for name, column in values.items()},
        {name: column[kept] for name, column in noise.items()},
    )
    check_values(table)
    return table
