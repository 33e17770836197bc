"""The list of commands, and the turning of any mistake into one line."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from emulib.cli import (
    distil,
    explore,
    generate,
    import_runs,
    infer,
    models,
    predict,
    sensitivity,
    suggest,
    train,
    validate,
)
from emulib.cli.shell import say
from emulib.errors import EmulibError
from emulib.progress import progress_bars
from emulib.version import __version__

app = typer.Typer(help="Fast emulators that know their error and limits.", add_completion=False)
app.command()(predict.predict)
app.command("list")(models.list_models)
app.command()(models.info)
app.command()(generate.generate)
app.command("import")(import_runs.import_runs)
app.command()(train.train)
app.command()(validate.validate)
app.command()(infer.infer)
app.command()(distil.distil)
app.command()(suggest.suggest)
app.command()(sensitivity.sensitivity)
app.command()(explore.explore)


@app.callback(invoke_without_command=True)
def _help_without_a_command(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show emulib's version.")] = False,
) -> None:
    if version:
        say(f"emulib {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        say(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. EMULIB_DEBUG=1 shows tracebacks."""
    try:
        with progress_bars():
            status = typer.main.get_command(app).main(arguments, "emulib", standalone_mode=False)
        return status if isinstance(status, int) else 0
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except Exception as error:
        if os.environ.get("EMULIB_DEBUG"):
            raise
        sys.stdout.flush()
        say("emulib: " + " ".join(_describe(error).split()), err=True)
        return getattr(error, "exit_code", 1)


def _describe(error: Exception) -> str:
    if hasattr(error, "format_message"):
        return f"{error.format_message()} (see --help)"
    if isinstance(error, EmulibError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error} (EMULIB_DEBUG=1 shows where)"
