"""`emulib import`."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import attrs
import typer

from emulib.cli.shell import Overwrite, pairs, prepare, say
from emulib.errors import ParameterError, SettingError
from emulib.text import assignments

if TYPE_CHECKING:
    from emulib.data.table import Table

TABLE, RESULTS, CHANGES = "The parameter table", "The results", "What to do with them"


def _option(panel: str, metavar: str | None, text: str, *flags: str) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=text, rich_help_panel=panel, show_default=False
    )


Text = str | None
Several = list[str] | None
Limit = float | None


def import_runs(
    context: typer.Context,
    table: Annotated[str, typer.Argument(help="A row for each run: FILE or FILE:ARRAY.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DATA.nc", help="The dataset to write.")
    ],
    results: Annotated[
        Text,
        typer.Argument(
            help="A table of outputs, a matrix, or a pattern such as 'runs/{sample}/Pk_z={z}.txt'."
        ),
    ] = None,
    outputs: Annotated[
        Several, typer.Option(metavar="COLUMN,...", help="The columns that are results.")
    ] = None,
    append: Annotated[bool, typer.Option("--append", help="Add to DATA.nc, on its grid.")] = False,
    overwrite: Overwrite = False,
    names: Annotated[
        Text, _option(TABLE, "A,B,...", "Names for all the columns, or :ARRAY.")
    ] = None,
    id: Annotated[Text, _option(TABLE, "COLUMN", "The column that names the runs.", "--id")] = None,
    first_row: Annotated[
        int | None, _option(TABLE, "N", "Call the runs by their rows, from N.")
    ] = None,
    rename: Annotated[Several, _option(TABLE, "OLD=NEW,...", "Rename columns.")] = None,
    drop: Annotated[
        Several, _option(TABLE, "COLUMN,...", "Columns that are not parameters.")
    ] = None,
    fix: Annotated[
        Several, _option(TABLE, "NAME=VALUE,...", "Held fixed; rows that differ are left out.")
    ] = None,
    range: Annotated[
        Several, _option(TABLE, "NAME=LOW:HIGH,...", "The design's box.", "--range")
    ] = None,
    ranges: Annotated[
        Text, _option(TABLE, "FILE", "The box, as a row of low and high for each column.")
    ] = None,
    log: Annotated[
        Several,
        _option(TABLE, "NAME,...", "Parameters and outputs to learn in their log.", "--log"),
    ] = None,
    no_log: Annotated[
        Several, _option(TABLE, "NAME,...", "Outputs to learn as they are, with no transform.")
    ] = None,
    integer: Annotated[
        Several, _option(TABLE, "NAME,...", "Parameters that take only whole numbers.")
    ] = None,
    choice: Annotated[
        Several, _option(TABLE, "NAME,...", "Parameters whose values are words, with no order.")
    ] = None,
    exclude: Annotated[Several, _option(TABLE, "RUN,...", "Runs to leave out.")] = None,
    prefix: Annotated[
        str, _option(TABLE, "TEXT", "Put before each run's name in the dataset.")
    ] = "",
    k_units: Annotated[
        Text, _option(RESULTS, "UNITS", "h/Mpc or 1/Mpc, unless the files say.")
    ] = None,
    units: Annotated[
        Text, _option(RESULTS, "UNITS", "'(Mpc/h)^3' or 'Mpc^3', unless the files say.", "--units")
    ] = None,
    scale: Annotated[
        Text, _option(RESULTS, "linear|log10|ln", "What the values are; a matrix along k needs it.")
    ] = None,
    k_scale: Annotated[
        Text, _option(RESULTS, "linear|log10|ln", "The same for k; linear by default.")
    ] = None,
    columns: Annotated[
        Text, _option(RESULTS, "z,k,power,error,-", "A run's columns; - skips one.")
    ] = None,
    skip_lines: Annotated[
        int | None, _option(RESULTS, "N", "Pass over the first N lines of each file.")
    ] = None,
    k: Annotated[
        Text, _option(RESULTS, "FILE", "The axis's nodes: FILE, FILE:1, :ARRAY, header, or 1,2,3.")
    ] = None,
    z: Annotated[
        Text, _option(RESULTS, "Z,...", "Redshifts; LABEL=Z,... for {z}; or FILE or :ARRAY.")
    ] = None,
    row_ids: Annotated[Text, _option(RESULTS, ":ARRAY", "The names of a matrix's rows.")] = None,
    name: Annotated[
        str, _option(RESULTS, "OUTPUT", "What to call the values; power by default.")
    ] = "power",
    axis: Annotated[
        Text, _option(RESULTS, "NAME", "An axis in place of k, or its column in a long table.")
    ] = None,
    signed: Annotated[
        bool, _option(RESULTS, None, "A spectrum may be zero or negative.", "--signed")
    ] = False,
    kmin: Annotated[Limit, _option(CHANGES, "K", "Cut below this k, in the files' units.")] = None,
    kmax: Annotated[Limit, _option(CHANGES, "K", "Cut above this k.")] = None,
    factor: Annotated[
        Text, _option(CHANGES, "VALUE", "Multiply by a number, a column, or a file a run.")
    ] = None,
    shot_noise: Annotated[
        Text, _option(CHANGES, "VALUE", "Then subtract this, given likewise.")
    ] = None,
    average: Annotated[
        bool, _option(CHANGES, None, "Average runs with the same parameters.", "--average")
    ] = False,
    skip_missing: Annotated[
        bool, _option(CHANGES, None, "Leave out runs that lack results.", "--skip-missing")
    ] = False,
) -> None:
    """Make a dataset from a table of runs, or from parameters and your own files of results."""
    from emulib import importing
    from emulib.importing.sources import Source
    from emulib.storage.dataset_file import save_dataset
    from emulib.storage.datasets import as_table
    from emulib.storage.locking import locked

    if append and overwrite:
        raise SettingError("--append adds to the dataset and --overwrite replaces it; give one")
    sources = [text for text in (table, results, names, ranges, k, z, row_ids) if text]
    prepare([output], [Source.parse(text).path for text in sources], None, overwrite or append)
    options = {key: context.params[key] for key in attrs.fields_dict(importing.Options)}
    if axis is None:
        del options["axis"]
    lists = ("outputs", "drop", "log", "no_log", "integer", "choice", "exclude")
    options |= {key: _items(options[key]) for key in lists} | dict(
        names=names if names is None or ":" in names else _items([names]),
        rename=pairs("--rename OLD=NEW", _items(rename), str),
        fix=pairs("--fix NAME=VALUE", _items(fix), str),
        range=pairs("--range NAME=LOW:HIGH", _items(range), lambda text: _numbers(text, ":")),
        columns=columns and _items([columns]),
        k=k and _numbers(k),
        z=pairs("--z LABEL=Z", _items([z]), float) if z and "=" in z else z and _numbers(z),
    )
    # From reading the dataset to replacing it, so that two appends can't lose each other's runs.
    with locked(output) if append else nullcontext():
        data = importing.import_runs(
            table,
            results,
            append_to=output if append else None,
            check_names=_check_spellings if axis in (None, "k") else None,
            **options,
        )
        runs = as_table(data)
        save_dataset(data, output, overwrite=overwrite or append)
    say(f"{output}: {len(runs)} runs")
    for line in (*_summary(runs), *data.attrs["import_summary"].splitlines()):
        say(f"  {line}")
    if not (range or ranges or append):
        say("  each range is the runs' span, past which a model won't predict; --range widens it")


def _summary(runs: "Table") -> Iterator[str]:
    from emulib.cosmology.parameters import NAMES

    for output in runs.outputs:
        units = "" if output.units == "1" else f" in {output.units}"
        noise = ", with its noise" if output.name in runs.noise else ""
        axes = "; ".join(f"{own} ({len(own)} nodes)" for own in output.axes)
        yield f"{output.name}{units}{noise}: {axes or 'one value a run'}"
    space = runs.space
    yield f"parameters: {space if len(space) else 'none varies'}"
    if space.fixed:
        yield f"fixed: {assignments(space.fixed, 6)}"
    if runs.units:
        yield "units: " + ", ".join(f"{name} in {units}" for name, units in runs.units.items())
    own = [name for name in (*space.names, *space.fixed) if name not in ("z", *NAMES)]
    if own and "k" in runs.outputs[0].dims:
        yield f"not among emulib's cosmological parameters, so used as they are: {', '.join(own)}"


def _items(texts: Several) -> list[str]:
    return [item.strip() for text in texts or () for item in text.split(",")]


def _numbers(text: str, separator: str = ",") -> list[float] | str:
    """A list of numbers; or else the text, which may name a file."""
    try:
        return [float(item) for item in text.split(separator)]
    except ValueError:
        return text


def _check_spellings(columns: Mapping[str, str]) -> None:
    """Refuse other codes' names for our parameters, which a model would take for unknown ones."""
    from emulib.cosmology.other_names import renaming
    from emulib.cosmology.parameters import check_names, misspelled

    wrong = misspelled(columns)
    if wrong:
        sure = [f"{columns[name]}={renaming(name)}" for name in wrong if renaming(name)]
        ways = [f"add --rename {','.join(sure)}"] if sure else []
        for name in (name for name in wrong if not renaming(name)):
            ways.append(f"for {name}, {wrong[name]} (--rename {columns[name]}=NAME)")
        raise ParameterError(
            f"emulib has its own names for {', '.join(wrong)}: {'; '.join(ways)}. If a column is "
            "another quantity, give it another name"
        )
    try:
        check_names(columns, others=columns)
    except ParameterError as error:
        raise ParameterError(f"{error}: leave the other out with --drop") from None
