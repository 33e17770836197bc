"""`emulib generate`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from emulib.cli.shell import Plugins, load_plugins, say

SOME_RUNS_FAILED = 3
_MOST_LISTED = 20


def generate(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE.toml", help="What to simulate.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DATA.nc", help="The dataset to write.")
    ],
    samples: Annotated[
        int | None, typer.Option("--samples", "-n", help="Runs, in place of the recipe's.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Runs at once; by default, one for each core.")
    ] = None,
    threads: Annotated[int, typer.Option(help="Threads for each run.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Try the failed runs again.")] = False,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Go on after an edit that changes no result.")
    ] = False,
    plugin: Plugins = None,
) -> None:
    """Run a recipe's simulations. The same command resumes; the exit status is 3 if some failed."""
    from emulib.generation import assembly, runner

    load_plugins(plugin)
    try:
        with warnings.catch_warnings(action="ignore", category=runner.FailedRunsWarning):
            data = runner.generate(
                recipe,
                n=samples,
                path=output,
                scheduler=scheduler,
                workers=workers,
                threads=threads,
                retry=retry,
                trust_code=trust_code,
            )
    except KeyboardInterrupt:
        say(
            "emulib: stopped; the finished runs are kept, and the same command goes on from there",
            err=True,
        )
        raise
    failures = assembly.failures(data)
    for run, failure in list(failures.items())[:_MOST_LISTED]:
        say(f"run {run} failed: {failure.reason}", err=True)
    others = len(failures) - _MOST_LISTED
    if others > 0:
        say(f"and {others} more, whose reasons are in the dataset's coordinate `failure`", err=True)

    rows = data.sizes["sample"]
    runs = assembly.run_numbers(data).max() + 1
    summary = f"{output}: {runs} runs, {len(failures)} failed"
    if rows != runs:
        summary += f", {rows} rows"
    if any(failure.killed for failure in failures.values()):
        summary += "; the same command tries again those that were killed"
    if not all(failure.killed for failure in failures.values()):
        summary += "; --retry tries the failed runs again"
    say(summary)
    if failures:
        raise typer.Exit(SOME_RUNS_FAILED)
