"""`emulib infer`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import emulib
from emulib.cli.shell import Overwrite, Picture, Plugins, check_apart, load_plugins, say
from emulib.errors import SettingError, reading
from emulib.registry import locate
from emulib.storage.atomic import check_target, expanded

NOT_CONVERGED = 3
_KEYS = {"model": str, "recipe": str, "runs": str, "observations": list, "priors": dict}
_KEYS |= {"fixed": dict, "budget": int, "seed": int, "most_calls": int}


def read_analysis(path: Path, files: list[Path]) -> dict[str, Any]:
    """The keys of a TOML file, as `emulib.infer` takes them. What it names is added to `files`."""
    from emulib.generation.toml_file import read_toml
    from emulib.inference.analysis_file import read_observation, read_priors

    files.append(path := expanded(path))
    with reading(path, SettingError, "is not valid"):
        keys = read_toml(path)
        for key, value in keys.items():
            if key not in _KEYS:
                raise SettingError(
                    f"an analysis has no key {key!r}; its keys are {', '.join(_KEYS)}"
                )
            if not isinstance(value, _KEYS[key]):
                form = {list: f"[[{key}]]", dict: f"[{key}]", int: "a whole number", str: "text"}
                raise SettingError(
                    f"{key} must be written as {form[_KEYS[key]]}, not {value!r:.40}"
                )
        for key in keys.keys() & {"model", "recipe", "runs"}:
            if (beside := path.parent / expanded(keys[key])).is_file() or key != "model":
                keys[key] = beside
            files.append(locate(keys[key]))
        tables = keys.get("observations", [])
        keys["observations"] = [read_observation(table, path.parent, files) for table in tables]
        return keys | {"priors": read_priors(keys.get("priors", {}))}


def infer(
    analysis: Annotated[
        Path, typer.Argument(metavar="ANALYSIS.toml", help="The model, observations and priors.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="CHAIN.nc", help="Save the samples.")
    ] = None,
    plot: Picture = None,
    plot_fit: Annotated[
        Path | None, typer.Option(help="Draw the data and the predictions; --plot is the corner.")
    ] = None,
    workers: Annotated[int | None, typer.Option(help="A recipe's runs at once.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler for a recipe's runs.")
    ] = None,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Fit a model or a simulator to measurements. The exit status is 3 if chains don't converge."""
    from emulib.inference.posterior import InferenceWarning
    from emulib.plots import check_picture

    for picture in filter(None, (plot, plot_fit)):
        check_picture(picture, overwrite)
    if output:
        check_target(output, overwrite)
    load_plugins(plugin)
    keys = read_analysis(analysis, files := list(plugin or []))
    check_apart([output, plot, plot_fit], files)
    if ("model" in keys) == ("recipe" in keys):
        raise SettingError(f"{analysis} needs either a model or a recipe")
    source = (
        emulib.load(keys.pop("model"))
        if "model" in keys
        else emulib.Recipe.read(keys.pop("recipe"))
    )
    keys |= {k: v for k, v in dict(workers=workers, scheduler=scheduler).items() if v is not None}
    with warnings.catch_warnings(action="ignore", category=InferenceWarning):
        posterior = emulib.infer(source, **keys)
    say(str(posterior))
    if output:
        posterior.save(output, overwrite=overwrite)
    for path, draw in ((plot, posterior.plot_corner), (plot_fit, posterior.plot_fit)):
        if path:
            emulib.save_figure(draw(), path, overwrite=overwrite)
    if not posterior.converged:
        raise typer.Exit(NOT_CONVERGED)
