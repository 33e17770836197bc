"""`emulib validate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import emulib
from emulib.cli.shell import (
    ModelName,
    Overwrite,
    Picture,
    Plugins,
    prepare,
    read_runs,
    say,
    say_table,
)
from emulib.data.outputs import shared_axes
from emulib.errors import SettingError
from emulib.registry import locate
from emulib.text import shown
from emulib.validation.result import Validation, percent

if TYPE_CHECKING:
    from emulib.report.review import Review
    from emulib.storage.datasets import Data

_COLUMNS = ("mean", "sigma", "rms", "mean_abs", "p68", "p95", "p99", "worst")
_SHARES = ("within_1_sigma", "within_2_sigma")


def validate(
    model: ModelName,
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DATA.nc...", help="Other runs, or the training runs; or a CSV table."
        ),
    ] = None,
    high: Annotated[
        list[Path] | None, typer.Option(metavar="HIGH.nc", help="As for train.")
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(help="Cross-validate the model's settings on the data, with so many folds."),
    ] = None,
    along: Annotated[
        str | None, typer.Option(metavar="AXIS", help="Add a table along an axis, or `sample`.")
    ] = None,
    plot: Picture = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="REPORT.html", help="Write a page with all that was found."),
    ] = None,
    curve: Annotated[
        bool | None,
        typer.Option(
            "--curve/--no-curve",
            help="The report's learning curve, which trains the model many times. By default, "
            "only after a cross-validation that was quick.",
        ),
    ] = None,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Measure a model's error on runs it has not seen, or cross-validate on its training runs."""
    from emulib import plots
    from emulib.report.page import check_report, write_page
    from emulib.report.review import Review

    if not data and (not report or high or along or plot or curve or folds is not None):
        raise SettingError(
            "give the runs to test on: `emulib validate MODEL DATA.nc`, with the training runs "
            "or others; without them, only --report works, and `emulib info MODEL` shows the "
            "error measured in training"
        )
    if curve and not report:
        raise SettingError("--curve adds a learning curve to the report; add --report REPORT.html")
    files = [*(data or []), *(high or [])]
    if report:
        check_report(report, overwrite)
    prepare([report], [locate(model), *files], plugin, overwrite, plot)
    emulator = emulib.load(model)
    review = None
    if data:
        review = Review.of(
            emulator, read_runs([_imported(path, emulator) for path in data], high), folds, files
        )
        _say_review(review)
        if along:
            _say_along(review.validation, along)
        if plot:
            plots.save_figure(plots.plot_validation(review.validation), plot, overwrite=overwrite)
            say(f"drew {plot}")
    else:
        say(
            "No runs were given, so the report has only what the model recorded; add DATA.nc to "
            "test it"
        )
    if report:
        arguments = [model, *map(str, data or []), *(f"--plugin={each}" for each in plugin or [])]
        write_page(emulator, review, report, curve, overwrite, arguments)
        say(f"wrote {report}")


def _imported(path: Path, model: "emulib.Emulator") -> "Data":
    """The runs in a table that has a column for each of the model's outputs; or else the path."""
    axes = shared_axes(model.outputs)
    if path.suffix.lower() not in (".csv", ".tsv", ".xlsx") or len(axes) > 1:
        return path
    from emulib.importing import import_runs

    choices = [name for name in model.space.names if model.space.options(name)]
    long: dict[str, Any] = dict(zip(["axis"], axes, strict=False))
    return import_runs(path, outputs=[o.name for o in model.outputs], choice=choices, **long)


def _say_review(review: "Review") -> None:
    from emulib.report.outliers import ADVICE

    result = review.validation
    say("\n".join([result.headline, result.independence, *result.remarks]))
    figures = result.figures
    keys = [key for key in (*_COLUMNS, *_SHARES) if all(key in own for own in figures.values())]
    rows = [[name, *(percent(own[key]) for key in keys)] for name, own in figures.items()]
    say_table(["output", *keys], rows)
    for name, own in figures.items():
        if "worst_part" in own:
            place = own["worst_part_at"]
            say(f"The worst part of {name} is at {place}: rms {percent(own['worst_part'])}")
    name = max(figures, key=lambda name: figures[name]["worst"])
    say(f"The worst case of {name} is {figures[name]['worst_at']}")
    for finding in (*result.findings(), *review.outliers):
        say(str(finding))
    if review.outliers:
        say(ADVICE)
    if review.failures:
        say(str(review.failures))


def _say_along(result: Validation, dim: str) -> None:
    # The first output that has the axis; if none has, `along` says which there are.
    names = [output.name for output in result.truth.outputs if dim in output.dims]
    figures = result.along(dim, *names[:1])
    rows = [
        [shown(place, 5), *(percent(figures[key].values[i]) for key in _COLUMNS)]
        for i, place in enumerate(figures[dim].values)
    ]
    say_table([dim, *_COLUMNS], rows)
