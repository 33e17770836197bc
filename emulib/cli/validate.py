"""`emulib validate`."""

from pathlib import Path
from typing import Annotated

import attrs
import typer

import emulib
from emulib.cli.shell import (
    ModelName,
    Overwrite,
    Plugins,
    check_apart,
    load_plugins,
    read_runs,
    say,
    say_table,
)
from emulib.data.table import Table
from emulib.errors import SettingError
from emulib.storage.registry import locate
from emulib.uncertainty.validation import percent

_COLUMNS = ("mean", "sigma", "rms", "mean_abs", "p68", "p95", "p99", "worst")


def validate(
    model: ModelName,
    data: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DATA.nc...", help="Other runs, or the training runs."),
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
    plot: Annotated[Path | None, typer.Option(help="Draw a .png, .svg or .pdf file.")] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="REPORT.html", help="Write a page with all that was found."),
    ] = None,
    curve: Annotated[
        bool,
        typer.Option(help="The report's learning curve, which takes about as long as training."),
    ] = True,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Measure a model's error on runs it has not seen. Given its training runs, it cross-validates."""
    from emulib import plots
    from emulib.report.page import check_report, write_page
    from emulib.report.review import Review

    if not data and (not report or high or along or plot or folds is not None):
        raise SettingError(
            "give the runs to test on: `emulib validate MODEL DATA.nc`, with the training runs "
            "or others; without them, only --report works, and `emulib info MODEL` shows the "
            "error measured in training"
        )
    if plot:
        plots.check_picture(plot, overwrite)
    if report:
        check_report(report, overwrite)
    check_apart([plot, report], [locate(model), *(data or []), *(high or []), *(plugin or [])])
    load_plugins(plugin)
    emulator = emulib.load(model)
    review = None
    if data:
        table = read_runs(data, high)
        # Cross-validation trains afresh, in whatever units the runs have.
        review = Review.of(
            emulator, _in_units_of(emulator, table) if folds is None else table, folds
        )
        if note := review.table.notes.get("conversion"):
            noted = attrs.evolve(review.validation, notes=(str(note), *review.validation.notes))
            review = attrs.evolve(review, validation=noted)
        _say_errors(review.validation, along)
        for suspect in review.suspects:
            say(str(suspect))
        if review.failures:
            say(str(review.failures))
        if plot:
            plots.save_figure(plots.plot_validation(review.validation), plot, overwrite=overwrite)
            say(f"drew {plot}")
    else:
        say(
            "No runs were given, so the report has only what the model recorded; add DATA.nc to "
            "test it"
        )
    if report:
        write_page(emulator, review, report, curve, overwrite)
        say(f"wrote {report}")


def _in_units_of(model: "emulib.Emulator", table: Table) -> Table:
    from emulib.cosmology import MatterPower
    from emulib.cosmology.power.layout import SPECTRA, has_spectra, spectrum_layout
    from emulib.cosmology.power.units import converted

    if not isinstance(model, MatterPower) or not has_spectra(table):
        return table
    spectrum = next(output for output in model.outputs if output.name in SPECTRA)
    return converted(spectrum_layout(table), spectrum.axes[1].units, spectrum.units)


def _say_errors(result: "emulib.Validation", along: str | None) -> None:
    say("\n".join([f"Relative error {result.method}", *result.notes]))
    summaries = {name: result.summary(name) for name in result.predicted}
    keys = [
        key
        for key in (*_COLUMNS, "within_1_sigma", "within_2_sigma")
        if all(key in s for s in summaries.values())
    ]
    say_table(
        ["output", *keys],
        [[name, *(percent(s[key]) for key in keys)] for name, s in summaries.items()],
    )
    say(f"The worst case of {result.output().name} is {result.worst_at()}")
    if along:
        figures = result.along(along)
        places = [
            f"{place:.5g}" if isinstance(place, float) else str(place)
            for place in figures[along].values
        ]
        rows = [
            [place, *(percent(figures[key].values[i]) for key in _COLUMNS)]
            for i, place in enumerate(places)
        ]
        say_table([along, *_COLUMNS], rows)
