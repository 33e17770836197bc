"""The runs that a parameter table describes, once its columns are renamed, dropped and fixed."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

import attrs
import numpy as np

from emulib.arrays import Array, slack
from emulib.data.columns import Kind, extent_of, space_of, text_names_runs
from emulib.data.converting import with_parameter_units
from emulib.data.ranges import Choice, Integer, Log, Range
from emulib.data.space import as_ranges, check_name
from emulib.data.table import Table
from emulib.data.units import is_same
from emulib.errors import DatasetError, SettingError, listed
from emulib.importing.cells import holds_words, is_numeric, split_units
from emulib.importing.identifiers import identifier, identifier_column, positions
from emulib.importing.options import Options
from emulib.importing.reading import read_array
from emulib.importing.sheet import Sheet
from emulib.importing.sources import Source
from emulib.text import shown

_RANDOM = r"(random|rand|rng|ics?|i|init|initial|phases?|noise|sim|run)"
_NOT_PARAMETERS = re.compile(rf"{_RANDOM}?_?seed_?({_RANDOM}|\d+)?|reali[sz]ation|replicate", re.I)
_A_MASS = re.compile(r"^(log\w*|m)_?seed|mass|bh|halo|seed_?m$", re.IGNORECASE)


@attrs.frozen
class Design:
    """The runs to import.

    Attributes
    ----------
    rows : dict of str to int
        The `table`'s row for each identifier.
    id_column : str or None
        The column that has the identifiers, if any.
    is_by_row : bool
        Whether the identifiers only number the rows, as a pandas index does.
    ids : list of str
        The runs to import, in the table's order.
    values : dict of str to array
        Their parameters, as numbers or words, with the `ranges`, `kinds` and `units` stated.
    known : set of str
        The runs of the dataset that these will join, whose results need no row.
    spans : dict of str to (float, float)
        What the range of a parameter must hold even if these runs share one value: it varies in
        that dataset, and an option gives it a range or `log`.
    """

    table: Sheet
    rows: dict[str, int]
    id_column: str | None
    is_by_row: bool
    ids: list[str]
    values: dict[str, Array]
    ranges: dict[str, Range]
    kinds: dict[str, Kind]
    units: dict[str, str]
    known: set[str]
    spans: dict[str, Range]

    def place(self, run: str) -> str:
        """Where a run stands in the table's file."""
        return self.table.place(self.rows[run])

    def check_logs(self, outputs: Collection[str], options: Options) -> None:
        """Refuse a `log` or a `no_log` that names nothing."""
        known = [*_numeric(self.values), *outputs]
        check_known(self.table, "--log", options.log, known, "numeric parameters and outputs")
        check_known(self.table, "--no-log", options.no_log, outputs, "outputs")

    def note_unknown(self, excluded: set[str], notes: list[str]) -> None:
        """Say which of the `excluded` names are no run of the table."""
        if unknown := excluded - self.rows.keys():
            notes.append(f"--exclude names what is not in the table: {listed(sorted(unknown))}")

    def without_outputs(self, runs: list[str], labels: list[str]) -> Table:
        """Some of the runs, under new `labels`, in the space that they span."""
        position = {run: i for i, run in enumerate(self.ids)}
        taken = np.array([position[run] for run in runs])
        values = {name: column[taken] for name, column in self.values.items()}
        for name, column in _numeric(values).items():
            self._check_within(name, column, runs)
        wider = values | {n: np.append(values[n], tuple(ends)) for n, ends in self.spans.items()}
        space = space_of(
            {n: extent_of(n, c, self.kinds.get(n), self.ranges.get(n)) for n, c in wider.items()}
        )
        points = space.from_stated(values, len(runs))
        return Table(space, points, labels={"sample": np.array(labels)}, units=self.units)

    def _check_within(self, name: str, values: Array, runs: list[str]) -> None:
        ends = self.ranges.get(name, (-np.inf, np.inf))
        outside = values != np.clip(values, *slack(*ends))
        whole = self.kinds.get(name) == "integer" or isinstance(ends, Integer)
        for i in np.flatnonzero(outside | (whole & (values % 1 != 0))):
            problem = (
                f"is outside its stated range, {ends[0]:.8g} to {ends[1]:.8g}; widen the range"
                if outside[i]
                else "is not a whole number; mend it"
            )
            raise DatasetError(
                f"{self.place(runs[i])}: {name}={values[i]:.8g} {problem}, or leave the run out "
                f"with --exclude {runs[i]}"
            )


def read_design(
    table: Sheet,
    options: Options,
    notes: list[str],
    joins: Table | None,
    outputs: Collection[str] = (),
    of_results: Collection[str] = (),
) -> Design:
    """The runs and the parameters of a table, with the `options` applied.

    Parameters
    ----------
    notes : list of str
        The import's summary, to which lines are added.
    joins : Table or None
        A dataset that the runs will be appended to. Its choices and integers stay so.
    outputs : list of str
        The table's own columns of results, which are no parameters.
    of_results : list of str
        The columns of all tables of results, which options may name too. Empty for curves.
    """
    columns = _parameter_columns(table, options, notes, outputs, of_results)
    id_column = _id_column(table, columns, not of_results, options)
    columns = {new: old for new, old in columns.items() if old not in (id_column, "")}
    if id_column is None:
        first = options.first_row or 0
        rows = {str(first + row): row for row in range(len(table.cells))}
        notes.append(f"no column names the runs, so each is called by its row, from {first}")
    else:
        rows = positions(table.columns[id_column], table)

    had = {} if joins is None else joins.space.ranges | joins.space.fixed
    kinds = {new: table.kinds[old] for new, old in columns.items() if old in table.kinds}
    kinds |= {name: "choice" for name, v in had.items() if isinstance(v, Choice | str)}
    for kind in ("log", "integer", "choice"):
        kinds |= dict.fromkeys(getattr(options, kind), kind)
    choices = {name for name, kind in kinds.items() if kind == "choice"}
    kept = _kept_runs(table, rows, columns, choices, options, notes)
    values = {
        checked_name(table, old, new): _values(table, old, new, [*kept.values()], new in choices)
        for new, old in columns.items()
    }
    settled = {*choices, *options.fix, *_numeric(values)}
    for name in [name for name in values if name not in settled and _names_runs(name, values)]:
        notes.append(
            f"the column {name} only names the runs, and was left out; --choice {name} keeps it"
        )
        del values[name], columns[name]
    for name in (name for name in values if name not in settled):
        _check_spelling(table, name, values[name])
    values |= {name: np.full(len(kept), value) for name, value in options.fix.items()}
    numeric = _numeric(values)
    check_known(table, "--choice", options.choice, values)
    for flag in ("range", "integer"):
        check_known(table, f"--{flag}", getattr(options, flag), numeric, "numeric parameters")
    whole = [n for n, c in numeric.items() if isinstance(had.get(n), Integer) and not any(c % 1)]
    ranged = {new: old for new, old in columns.items() if new in numeric}
    ranges = _ranges_in_file(table, id_column, ranged, options) | as_ranges(options.range)
    units = {new: table.units[old] for new, old in columns.items() if old in table.units}
    spanned = {} if joins is None else with_parameter_units(joins, units).space.ranges
    varied = {n: spanned[n] for n in numeric if isinstance(had.get(n), tuple | Log | Integer)}
    return Design(
        table,
        rows,
        id_column,
        is_by_row=id_column is None or (id_column == "" and options.id is None),
        ids=list(kept),
        values=values,
        ranges=ranges,
        kinds={**dict.fromkeys(whole, "integer"), **kinds},
        units=units,
        known=set() if joins is None else {identifier(str(run)) for run in joins.ids},
        spans={n: ranges.get(n, varied[n]) for n in varied if n in (*ranges, *options.log)},
    )


def check_known(
    table: Sheet, flag: str, names: Iterable[str], known: Collection[str], what: str = "columns"
) -> None:
    """Refuse an option that names something other than the `known`."""
    for name in (name for name in names if name not in known):
        raise DatasetError(
            f"{flag} names {name!r}, which {table.source} lacks; its {what} are "
            f"{listed(filter(None, known), 100)}"
        )


def checked_name(table: Sheet, column: str, name: str) -> str:
    """A column's new `name`, if a parameter or an output can have it."""
    try:
        return check_name(name)
    except SettingError as error:
        raise DatasetError(
            f"{table.source}: {error}; use --rename '{column}=NAME', or --drop '{column}'"
        ) from None


def is_random_seed(table: Sheet, column: str, name: str, options: Options) -> bool:
    """Whether a column only tells realisations apart. The seed of a black hole is a mass."""
    cells = table.columns[column]
    is_stated = column in table.units or name in options.parameters
    if is_stated or any(is_numeric(c) and not identifier(c.lstrip("-")).isdigit() for c in cells):
        return False
    is_random = bool(_NOT_PARAMETERS.fullmatch(name))
    is_clear = name in options.rename.values() or _A_MASS.search(name) or len(set(cells)) == 1
    if "seed" in name.lower() and not (is_random or is_clear):
        raise DatasetError(
            f"{table.source}: {name} may be a random seed or a quantity; leave it out with --drop "
            f"{name}, or keep it with --rename {name}={name}"
        )
    return is_random


def _parameter_columns(
    table: Sheet,
    options: Options,
    notes: list[str],
    outputs: Collection[str],
    of_results: Collection[str],
) -> dict[str, str]:
    """The columns that are not dropped, results, corrections or seeds, by their new names."""
    for flag in ("rename", "drop"):
        labels = {label: split_units(label) for label in getattr(options, flag)}
        stated = [
            name if not units or is_same(units, table.units.get(name, units)) else label
            for label, (name, units) in labels.items()
        ]
        check_known(table, f"--{flag}", stated, dict.fromkeys([*table.columns, *of_results]))
    columns: dict[str, str] = {}
    others = {options.factor, options.shot_noise, options.id, *outputs}
    for old, new in options.new_names(c for c in table.columns if c not in others).items():
        if is_random_seed(table, old, new, options):
            notes.append(f"the column {old} is not a parameter, and was left out")
        elif columns.setdefault(new, old) != old:
            raise DatasetError(
                f"{table.source}: both {columns[new]} and {old} would be called {new}"
            )
    return columns


def _id_column(
    table: Sheet, columns: dict[str, str], names_files: bool, options: Options
) -> str | None:
    """The column of identifiers: the one that `--id` names, or else the obvious one, if any."""
    if options.id is not None or options.first_row is not None:
        check_known(table, "--id", [] if options.id is None else [options.id], table.columns)
        return options.id
    cells = {
        new: table.columns[old] for new, old in columns.items() if new not in options.parameters
    }
    found = identifier_column(cells, str(table.source), names_files)
    return None if found is None else columns[found]


def _kept_runs(
    table: Sheet,
    rows: dict[str, int],
    columns: dict[str, str],
    choices: set[str],
    options: Options,
    notes: list[str],
) -> dict[str, int]:
    """The rows that are not excluded, and that have the values at which columns are fixed."""
    kept = {run: row for run, row in rows.items() if run not in options.excluded}
    if len(kept) < len(rows):
        notes.append(f"excluded: {listed(run for run in rows if run not in kept)}")
    for name in (name for name in options.fix if name in columns):
        value = options.fix[name]
        is_word = name in choices or isinstance(value, str)
        own = _values(table, columns[name], name, [*kept.values()], is_word)
        same = own == value if own.dtype.kind == "U" else np.isclose(own, float(value), 1e-6, 0)
        if others := [run for run, matches in zip(kept, same, strict=True) if not matches]:
            notes.append(f"left out, because {name} is not {shown(value, 6)}: {listed(others)}")
        kept = dict(itertools.compress(kept.items(), same))
    if not kept:
        raise DatasetError(
            "--fix and --exclude leave no run; --fix keeps the rows that have its value"
        )
    return kept


def _values(table: Sheet, column: str, name: str, rows: list[int], is_word: bool) -> Array:
    """Some rows of the column of the parameter `name`, as words or as finite numbers."""
    if is_word or holds_words(table.columns[column]):
        return np.array([table.columns[column][row] for row in rows], str)
    way_out = f"mend it, or use --drop '{column}', --exclude RUN, or for words --choice {name}"
    return table.column(column, rows, way_out)


def _numeric(values: Mapping[str, Array]) -> dict[str, Array]:
    return {name: column for name, column in values.items() if column.dtype.kind != "U"}


def _names_runs(name: str, values: Mapping[str, Array]) -> bool:
    """Whether a column of text only names the runs."""
    cases = np.column_stack([np.zeros(len(values[name])), *_numeric(values).values()])
    try:
        return text_names_runs(name, values[name], cases)
    except DatasetError as error:
        raise DatasetError(f"{error} with --drop {name}, or keep it with --choice") from None


def _check_spelling(table: Sheet, name: str, words: Array) -> None:
    """Refuse options of a choice that may be one word, typed in two ways."""
    seen: dict[str, str] = {}
    for word in np.unique(words).tolist():
        if (other := seen.setdefault(unicodedata.normalize("NFKC", word).casefold(), word)) != word:
            raise DatasetError(
                f"{table.source}: {name} has both {other!r:.40} and {word!r:.40}; spell them "
                f"alike, or if they are two things, give --choice {name}"
            )


def _ranges_in_file(
    table: Sheet, id_column: str | None, columns: dict[str, str], options: Options
) -> dict[str, Range]:
    """A file's rows of low and high: one for each column, or for each parameter that is kept."""
    if options.ranges is None:
        return {}
    file = Source.parse(str(options.ranges), table.source)
    ends = read_array(file).numbers()
    for names in ([*columns.values()], [c for c in table.columns if c not in (id_column, "")]):
        if ends.shape == (len(names), 2):
            return as_ranges({new: ends[names.index(old)] for new, old in columns.items()})
    raise DatasetError(
        f"{file} has the shape {ends.shape}, but --ranges needs a row of low and high for each of "
        f"{', '.join(columns)}, in that order"
    )
