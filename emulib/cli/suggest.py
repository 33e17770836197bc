"""`emulib suggest`."""

from pathlib import Path
from typing import Annotated

import typer

import emulib
from emulib.cli.infer import KEYS, resolved
from emulib.cli.shell import (
    ModelName,
    Overwrite,
    Plugins,
    check_apart,
    load_plugins,
    read_runs,
    say,
    say_table,
    write_csv,
)
from emulib.errors import SettingError
from emulib.registry import locate
from emulib.storage.atomic import check_target
from emulib.text import shown


def suggest(
    model: ModelName,
    data: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DATA.nc...", help="Runs that show where the simulator fails."),
    ] = None,
    runs: Annotated[int, typer.Option("--runs", "-n", help="How many runs to suggest.")] = 10,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="POINTS.csv", help="Write them to this file."),
    ] = None,
    observations: Annotated[
        Path | None,
        typer.Option(metavar="ANALYSIS.toml", help="Aim at the posterior of this analysis."),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(help="Another gives other good points; by default the analysis's, or 0."),
    ] = None,
    avoid_failures: Annotated[
        bool, typer.Option(help="Keep out of the region where runs have failed.")
    ] = True,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Say where to simulate next: spread out, inside the domain, the most useful first."""
    if output is not None:
        if output.suffix.lower() != ".csv":
            raise SettingError(f"the table {output} must end in .csv")
        check_target(output, overwrite)
    files = [locate(model), *(data or []), *(plugin or [])]
    keys = {}
    if observations:
        from emulib.cosmology.analyses.survey_file import find, read_keys

        files.append(path := find(str(observations)))
        keys = resolved(read_keys(path, KEYS), path, files)
    check_apart([output], files)
    load_plugins(plugin)
    emulator = emulib.load(model)
    known = read_runs(data) if data else None
    aim = {key: keys.get(key) for key in ("observations", "priors", "fixed")}
    seed = keys.get("seed", 0) if seed is None else seed
    design = emulib.suggest(
        emulator, runs, seed=seed, data=known, avoid_failures=avoid_failures, **aim
    )
    header = ["sample", *emulator.space.names]
    rows = list(zip(*(design[name].values.tolist() for name in header), strict=True))
    if output is None:
        say_table(header, [list(map(str, row)) for row in rows])
    else:
        write_csv(output, header, rows, overwrite)
        say(f"wrote {runs} runs to {output}")
    # On stderr, so that stdout is a table that a script can read.
    if "failures" in design.attrs:
        say(design.attrs["failures"], err=True)
    fixed = [f"{name} = {shown(value, 6)}" for name, value in emulator.space.fixed.items()]
    if fixed:
        say(f"hold fixed, as in the training runs: {', '.join(fixed)}", err=True)
