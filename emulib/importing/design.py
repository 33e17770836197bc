"""The runs that a parameter table describes, once its columns are renamed, dropped and fixed."""

import itertools
import re
from collections.abc import Collection, Iterable, Mapping

import attrs
import numpy as np

from emulib.arrays import Array, slack
from emulib.data.columns import Kind, extent_of, space_of, text_names_runs
from emulib.data.ranges import Choice, Integer, Range
from emulib.data.space import ParameterSpace, as_ranges, check_name
from emulib.data.table import Table
from emulib.errors import DatasetError, SettingError, listed
from emulib.importing.identifiers import Numbering, identifier, identifier_column, positions
from emulib.importing.options import Options
from emulib.importing.parameter_table import Cells
from emulib.importing.sources import Source
from emulib.importing.table_header import split_units
from emulib.importing.text import holds_words, is_numeric
from emulib.text import shown

_RANDOM = r"(random|rand|rng|ics?|i|init|initial|phases?|noise|sim|run)"
_NOT_PARAMETERS = re.compile(rf"{_RANDOM}?_?seed_?({_RANDOM}|\d+)?|reali[sz]ation", re.IGNORECASE)
_SUMMARY = re.compile(r"totals?|sum|mean|average", re.IGNORECASE)
_A_MASS = re.compile(r"^(log\w*|m)_?seed|mass|bh|halo|seed_?m$", re.IGNORECASE)


@attrs.frozen
class Design:
    """The runs to import.

    Attributes
    ----------
    rows : dict of str to int
        The table's row for each identifier, and `places` where each row stands in the file.
    ids : list of str
        The runs to import, in the table's order.
    values : dict of str to array
        Their parameters, as numbers or words, with the `ranges`, `kinds` and `units` stated.
    extras : dict of str to array
        The columns that are corrections to their results.
    """

    source: Source
    rows: dict[str, int]
    places: list[str]
    numbering: Numbering
    ids: list[str]
    values: dict[str, Array]
    extras: dict[str, Array]
    ranges: dict[str, Range]
    kinds: dict[str, Kind]
    units: dict[str, str]

    def place(self, run: str) -> str:
        """Where a run stands in the table's file."""
        return self.places[self.rows[run]]

    def check_logs(self, outputs: Collection[str], options: Options) -> None:
        """Refuse a `log` or a `no_log` that names nothing."""
        numeric = [name for name, column in self.values.items() if column.dtype.kind != "U"]
        known, what = [*numeric, *outputs], "numeric parameters and outputs"
        check_known(self.source, "--log", options.log, known, what)
        check_known(self.source, "--no-log", options.no_log, outputs, "outputs")

    def table(self, runs: Array, labels: list[str]) -> Table:
        """Some of the runs (positions in `ids`), in the space that they span, without outputs."""
        values = {name: column[runs] for name, column in self.values.items()}
        for name in (name for name in values if values[name].dtype.kind != "U"):
            self._check_within(name, runs)
        space = space_of(
            {n: extent_of(n, c, self.kinds.get(n), self.ranges.get(n)) for n, c in values.items()}
        )
        points = space._points_of(values, len(runs))
        units = {name: text for name, text in self.units.items() if name in space}
        return Table(space, points, labels={"sample": np.array(labels)}, units=units)

    def _check_within(self, name: str, runs: Array) -> None:
        ends, values = self.ranges.get(name, (-np.inf, np.inf)), self.values[name][runs]
        lowest, highest = slack(*ends)
        outside = (values < lowest) | (values > highest)
        whole = self.kinds.get(name) == "integer" or isinstance(ends, Integer)
        for row in np.flatnonzero(outside | (whole & (values % 1 != 0))):
            run, value = self.ids[runs[row]], values[row]
            problem = (
                f"is outside its stated range, {ends[0]:.8g} to {ends[1]:.8g}; widen the range"
                if outside[row]
                else "is not a whole number; mend it"
            )
            raise DatasetError(
                f"{self.place(run)}: {name}={value:.8g} {problem}, or leave the run out with "
                f"--exclude {run}"
            )


def read_design(
    cells: Cells,
    options: Options,
    notes: list[str],
    joins: ParameterSpace | None = None,
    outputs: Collection[str] = (),
    of_results: Collection[str] = (),
) -> Design:
    """The design in a table. Its parameters take the kinds that they have in the space it joins.

    `outputs` are its own columns of results. `of_results` are the columns of all tables of
    results, which options may name too; there are none where the results are curves.
    """
    source = cells.source
    for flag in ("rename", "drop"):
        stated = [split_units(label)[0] for label in getattr(options, flag)]
        check_known(source, f"--{flag}", stated, dict.fromkeys([*cells.columns, *of_results]))
    corrections = [name for name in cells.columns if name in (options.factor, options.shot_noise)]
    new_names = options.new_names(c for c in cells.columns if c not in (*corrections, *outputs))
    for old in [old for old, new in new_names.items() if is_random_seed(cells, old, new, options)]:
        notes.append(f"the column {old} is not a parameter, and was left out")
        del new_names[old]
    rows, numbering = _identified(cells, new_names, not of_results, options, notes)
    old_names = _old_names(source, new_names, numbering.column)

    had = {} if joins is None else joins.ranges | joins.fixed
    kinds = {new: cells.kinds[old] for new, old in old_names.items() if old in cells.kinds}
    kinds |= {name: "choice" for name, v in had.items() if isinstance(v, Choice | str)}
    for kind in ("log", "integer", "choice"):
        kinds |= dict.fromkeys(getattr(options, kind), kind)
    choices = {name for name, kind in kinds.items() if kind == "choice"}
    worded = {
        new for new, old in old_names.items() if new in choices or holds_words(cells.columns[old])
    }
    kept = _kept_runs(cells, rows, old_names, worded, options, notes)
    if of_results and _SUMMARY.fullmatch(last := next(reversed(kept))):
        raise DatasetError(
            f"{cells.places[kept[last]]} is called {last}, and may sum up the runs; leave it out "
            f"with --exclude {last}, or give it another name"
        )
    values = _values(cells, kept.values(), old_names, worded)
    in_doubt = worded - choices - options.fix.keys()
    for name in [name for name in values if name in in_doubt and _only_names_runs(name, values)]:
        notes.append(
            f"the column {name} only names the runs, and was left out; --choice {name} keeps it"
        )
        del values[name], old_names[name]
    values |= {name: np.full(len(kept), _fixed(name, v)) for name, v in options.fix.items()}

    numeric = [name for name, column in values.items() if column.dtype.kind != "U"]
    if "z" in values and "z" not in numeric and not of_results:
        raise DatasetError(f"{source}: z must hold numbers; mend it, or rename it")
    check_known(source, "--choice", options.choice, values)
    for flag in ("range", "integer"):
        check_known(source, f"--{flag}", getattr(options, flag), numeric, "numeric parameters")
    whole = [n for n in numeric if isinstance(had.get(n), Integer) and not np.any(values[n] % 1)]

    ranged = {new: old for new, old in old_names.items() if new in numeric}
    ranges = _stated_ranges(source, cells, numbering.column, ranged, options)
    return Design(
        source,
        rows,
        cells.places,
        numbering,
        list(kept),
        values,
        extras={name: cells.numbers(name, kept.values()) for name in corrections},
        ranges=ranges | as_ranges(options.range),
        kinds={**dict.fromkeys(whole, "integer"), **kinds},
        units={new: cells.units[old] for new, old in old_names.items() if old in cells.units},
    )


def check_known(
    source: Source, flag: str, names: Iterable[str], known: Collection[str], what: str = "columns"
) -> None:
    """Refuse an option that names something other than the `known`."""
    for name in names:
        if name not in known:
            raise DatasetError(
                f"{flag} names {name!r}, which {source} lacks; its {what} are "
                f"{listed(filter(None, known), 100)}"
            )


def checked_name(source: Source, column: str, name: str) -> str:
    """A column's new `name`, if a parameter or an output can have it."""
    try:
        check_name(name)
    except SettingError as error:
        raise DatasetError(
            f"{source}: {error}; use --rename '{column}=NAME', or --drop '{column}'"
        ) from None
    return name


def _stated_parameters(options: Options) -> set[str]:
    """The names that some option shows to be parameters."""
    return {*options.fix, *options.range, *options.log, *options.integer, *options.choice}


def is_random_seed(table: Cells, column: str, name: str, options: Options) -> bool:
    """Whether a column only tells realisations apart. The seed of a black hole is a mass."""
    cells = table.columns[column]
    is_stated = column == options.id or column in table.units or name in _stated_parameters(options)
    if is_stated or any(is_numeric(c) and not identifier(c.lstrip("-")).isdigit() for c in cells):
        return False
    if _NOT_PARAMETERS.fullmatch(name):
        return True
    is_clear = name in options.rename.values() or _A_MASS.search(name) or len(set(cells)) == 1
    if "seed" in name.lower() and not is_clear:
        raise DatasetError(
            f"{table.source}: {name} may be a random seed or a quantity; leave it out with --drop "
            f"{name}, or keep it with --rename {name}={name}"
        )
    return False


def _identified(
    cells: Cells, new_names: dict[str, str], pairs: bool, options: Options, notes: list[str]
) -> tuple[dict[str, int], Numbering]:
    """The row of each run, by its name, and where those names come from."""
    column, is_stated = options.id, options.states("id") or options.states("first_row")
    if column is not None and options.first_row is not None:
        raise SettingError("--id and --first-row both say what the runs are called; give one")
    check_known(cells.source, "--id", [] if column is None else [column], cells.columns)
    if not is_stated:
        parameters = _stated_parameters(options)
        candidates = {new: old for old, new in new_names.items() if new not in parameters}
        columns = {new: cells.columns[old] for new, old in candidates.items()}
        found = identifier_column(columns, str(cells.source), pairs)
        column = None if found is None else candidates[found]
    if column is not None:
        rows = positions(map(identifier, cells.columns[column]), cells.places.__getitem__)
        return rows, Numbering(column, is_stated)
    first = options.first_row or 0
    notes.append(
        f"no column names the runs, so each is called by the number of its row, from {first}"
    )
    return {str(first + row): row for row in range(len(cells.places))}, Numbering(None, is_stated)


def _old_names(source: Source, new_names: dict[str, str], id_column: str | None) -> dict[str, str]:
    """The column of each parameter."""
    old_names: dict[str, str] = {}
    for old, new in new_names.items():
        if old in (id_column, ""):
            continue
        if old_names.setdefault(checked_name(source, old, new), old) != old:
            raise DatasetError(f"{source}: both {old_names[new]} and {old} would be called {new}")
    return old_names


def _fixed(name: str, value: float | str) -> float | str:
    """A value of `fix`: a number, or a word that can't be a slip for one."""
    try:
        return float(value)
    except (TypeError, ValueError):
        if isinstance(value, str) and value[:1].isalpha():
            return value
        raise SettingError(f"--fix {name} is one number or a word, not {value!r}") from None


def _kept_runs(
    cells: Cells,
    rows: dict[str, int],
    old_names: dict[str, str],
    worded: set[str],
    options: Options,
    notes: list[str],
) -> dict[str, int]:
    """The rows that are not excluded, and that have the values at which columns are fixed."""
    excluded = set(map(identifier, options.exclude))
    kept = {run: row for run, row in rows.items() if run not in excluded}
    if len(kept) < len(rows):
        notes.append(f"excluded: {listed(run for run in rows if run in excluded)}")
    for name in (name for name in options.fix if name in old_names):
        value = _fixed(name, options.fix[name])
        if name in worded or isinstance(value, str):
            same = np.array([cells.columns[old_names[name]][row] == value for row in kept.values()])
        else:
            column = cells.numbers(old_names[name], kept.values())
            same = np.isclose(column, value, rtol=1e-6, atol=0)
        others = [run for run, matches in zip(kept, same, strict=True) if not matches]
        if others:
            notes.append(f"left out, because {name} is not {shown(value, 6)}: {listed(others)}")
        kept = dict(itertools.compress(kept.items(), same))
    if not kept:
        raise DatasetError(
            "--fix and --exclude leave no run; --fix keeps the rows that have its value"
        )
    return kept


def _values(
    cells: Cells, rows: Collection[int], old_names: dict[str, str], worded: set[str]
) -> dict[str, Array]:
    way_out = "mend it, or use --drop '{}', --exclude RUN, or for words --choice {}"
    return {
        new: np.array([cells.columns[old][row] for row in rows])
        if new in worded
        else cells.numbers(old, rows, way_out.format(old, new))
        for new, old in old_names.items()
    }


def _only_names_runs(name: str, values: Mapping[str, Array]) -> bool:
    numeric = [column for column in values.values() if column.dtype.kind != "U"]
    cases = np.column_stack([np.zeros(len(values[name])), *numeric])
    try:
        return text_names_runs(name, values[name], cases)
    except DatasetError as error:
        raise DatasetError(f"{error} with --drop {name}, or keep it with --choice") from None


def _stated_ranges(
    source: Source, cells: Cells, id_column: str | None, old_names: dict[str, str], options: Options
) -> dict[str, Range]:
    """A file's rows of low and high: one for each column, or for each parameter that is kept."""
    if options.ranges is None:
        return {}
    file = Source.parse(str(options.ranges), source)
    ends = file.numbers()
    all_columns = [name for name in cells.columns if name not in (id_column, "")]
    for names in (list(old_names.values()), all_columns):
        if ends.shape == (len(names), 2):
            return as_ranges({new: ends[names.index(old)] for new, old in old_names.items()})
    raise DatasetError(
        f"{file} has the shape {ends.shape}, but --ranges needs a row of low and high for each of "
        f"{', '.join(old_names)}, in that order"
    )
