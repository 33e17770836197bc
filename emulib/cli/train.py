"""`emulib train`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import emulib
from emulib.cli.shell import (
    Overwrite,
    Plugins,
    check_apart,
    load_plugins,
    read_runs,
    say,
    say_table,
)
from emulib.errors import SettingError
from emulib.parts.lookup import lookup
from emulib.parts.settings import build
from emulib.storage import registry
from emulib.storage.atomic import check_target
from emulib.uncertainty.validation import percent


def train(
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA.nc...", help="The runs; several datasets are joined."),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL.nc", help="The file to write.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Register the model under this name.")] = None,
    learner: Annotated[
        str | None,
        typer.Option(
            help="gp (the default), gbm, rf, knn, polynomial, mlp, a plug-in's, or auto to compare."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting of the learner, as trees=200."),
    ] = None,
    pointwise: Annotated[
        bool, typer.Option("--pointwise", help="Learn each value apart, as the paper does.")
    ] = False,
    physics: Annotated[
        bool, typer.Option(help="Physical features for spectra: more accurate, slower to call.")
    ] = True,
    high: Annotated[
        list[Path] | None, typer.Option(metavar="HIGH.nc", help="A few runs of higher fidelity.")
    ] = None,
    test: Annotated[
        list[Path] | None,
        typer.Option(metavar="TEST.nc", help="Measure the error on these runs, in place of folds."),
    ] = None,
    folds: Annotated[
        int | None, typer.Option(help="Folds of cross-validation; 0 skips it, and the error bars.")
    ] = None,
    empty_corners: Annotated[
        bool, typer.Option("--empty-corners", help="Keep corners that have no runs in the domain.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the result on the first --test dataset.")
    ] = None,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Train an emulator, measure its error on held-out runs, and save or register it."""
    from emulib import plots
    from emulib.cosmology.power.defaults import default_emulator
    from emulib.emulators import defaults

    if output is None and name is None:
        raise SettingError("say where the model goes: -o MODEL.nc, or --name NAME to register it")
    if output is not None:
        check_target(output, overwrite)
    check_apart([output, plot], [*data, *(high or []), *(test or []), *(plugin or [])])
    if name is not None:
        registry.check_name(name)
    if plot:
        plots.check_picture(plot, overwrite)
        if not test:
            raise SettingError(
                "--plot needs --test; or draw it afterwards, with `emulib validate --plot`"
            )
    if settings and learner in (None, "auto"):
        raise SettingError("--set needs --learner, with the name of one learner")
    load_plugins(plugin)

    table = read_runs(data, high)
    if learner == "auto":
        candidates = {
            key: default_emulator(table, candidate, pointwise=pointwise, physical=physics)
            for key, candidate in defaults.candidate_learners(table).items()
        }
        ranking = defaults.compare(candidates, table, folds or None).to_dataframe()
        say("Relative error by cross-validation:")
        rows = [
            [key, *map(percent, figures)]
            for key, figures in zip(ranking.index, ranking.values, strict=True)
        ]
        say_table(["learner", "mean", "rms", "99%", "worst"], rows)
        say(f"chosen: {ranking.index[0]}\n")
        model = candidates[ranking.index[0]]
    else:
        chosen = (
            None
            if learner is None
            else build(lookup("learner", learner), dict(map(_setting, settings or [])))
        )
        model = default_emulator(table, chosen, pointwise=pointwise, physical=physics)
    model.fit(table, folds=folds, test=test, empty_corners=empty_corners)

    # Saved first, so that a closed pipe can't cost the model.
    done = []
    if output is not None:
        model.save(output, overwrite=overwrite)
        done.append(f"saved {output}")
    if name is not None:
        done.append(f"registered {emulib.register(model, name)}")
    say("\n".join([str(model), *done]))
    if plot and test:
        plots.save_figure(
            plots.plot_validation(emulib.validate(model, test[0])), plot, overwrite=overwrite
        )
        say(f"drew {plot}")


def _setting(item: str) -> tuple[str, Any]:
    name, _, text = item.partition("=")
    try:
        return name, json.loads(text)
    except ValueError:
        return name, text
