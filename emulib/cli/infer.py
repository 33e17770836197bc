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
KEYS: dict[str, Any] = {"model": str, "recipe": str, "runs": str, "observations": list}
_SAMPLING = {"seed": int, "most_calls": int}
KEYS |= {"priors": dict, "fixed": dict, "budget": int} | _SAMPLING
_CORNER = ("Omega_m", "sigma8", "S8", "w0", "wa", "omk", "logT_AGN", "A_IA", "A2_IA")
"""What a survey's corner plot shows, if it varies."""


def resolved(keys: dict[str, Any], path: Path, files: list[Path]) -> dict[str, Any]:
    """The keys of a TOML file, as `emulib.infer` takes them. What it names is added to `files`."""
    from emulib.inference.analysis_file import read_observation, read_priors

    with reading(path, SettingError, "is not valid"):
        if "recipe" in keys:  # its runs are dear, and are never thrown away
            keys.setdefault("runs", f"{path.stem}-runs.nc")
        for key in keys.keys() & {"model", "recipe", "runs"}:
            if (beside := path.parent / expanded(keys[key])).is_file() or key != "model":
                keys[key] = beside
            files.append(locate(keys[key]))
        tables = keys.get("observations", [])
        keys["observations"] = [read_observation(table, path.parent, files) for table in tables]
        return keys | {"priors": read_priors(keys.get("priors", {}))}


def infer(
    analysis: Annotated[
        str,
        typer.Argument(
            metavar="ANALYSIS", help="A TOML file, or a shipped analysis such as kids-1000-xi."
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="CHAIN.nc", help="Save the samples.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="A survey's FITS or SACC file, so that none is fetched.")
    ] = None,
    plot: Picture = None,
    plot_fit: Annotated[
        Path | None, typer.Option(help="Draw the data and the predictions; --plot is the corner.")
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Only print the file, to copy it.")] = False,
    workers: Annotated[int | None, typer.Option(help="A recipe's runs at once.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler for a recipe's runs.")
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Try the failed runs again.")] = False,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Go on after an edit that changes no result.")
    ] = False,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Fit a model or a simulator to measurements. The exit status is 3 if chains don't converge."""
    from emulib.cosmology.analyses.survey_file import find, read_keys, read_survey
    from emulib.inference.posterior import InferenceWarning
    from emulib.plots import check_picture

    keys = read_keys(path := find(analysis), KEYS)
    if show:
        return say(path.read_text("utf-8-sig").rstrip())
    is_survey, files = "survey" in keys, [path, *(plugin or [])]
    options: dict[str, Any] = dict(workers=workers, scheduler=scheduler)
    running = {name: value for name, value in options.items() if value is not None}
    running |= {name: True for name, on in dict(retry=retry, trust_code=trust_code).items() if on}
    for name in [*running, *["plot-fit"] * bool(plot_fit)] if is_survey else ["data"] * bool(data):
        raise SettingError(
            f"--{name.replace('_', '-')} is {'not' if is_survey else 'only'} for a survey"
        )
    if output:
        check_target(output, overwrite)
        plot = plot or (output.with_suffix(".png") if is_survey else None)
    for picture in filter(None, (plot, plot_fit)):
        check_picture(picture, overwrite)
    load_plugins(plugin)

    if is_survey:
        survey = read_survey(path, data, files=files)
        check_apart([output, plot], files)
        posterior = survey.posterior(**{key: keys[key] for key in keys.keys() & _SAMPLING})
        say(f"{posterior}\n\n{_result(posterior, keys)}")
    else:
        keys = resolved(keys, path, files)
        check_apart([output, plot, plot_fit], files)
        if ("model" in keys) == ("recipe" in keys):
            raise SettingError(f"{analysis} needs either a model or a recipe")
        source = (
            emulib.load(keys.pop("model"))
            if "model" in keys
            else emulib.Recipe.read(keys.pop("recipe"))
        )
        with warnings.catch_warnings(action="ignore", category=InferenceWarning):
            posterior = emulib.infer(source, **keys | running)
        say(str(posterior))

    if output:
        posterior.save(output, overwrite=overwrite)
    names = [name for name in _CORNER if is_survey and name in posterior.samples]
    if plot:
        emulib.save_figure(posterior.plot_corner(names), plot, overwrite=overwrite)
    if plot_fit:
        emulib.save_figure(posterior.plot_fit(), plot_fit, overwrite=overwrite)
    if not posterior.converged:
        raise typer.Exit(NOT_CONVERGED)
    return None


def _result(posterior: Any, keys: dict[str, Any]) -> str:
    """A survey's S8, beside the published one."""
    from arviz_stats.base import array_stats

    grid, density, _ = array_stats.kde(posterior.samples.S8.values.ravel(), bw_fct=2)
    mean, low, high, best = posterior.summary().loc["S8", ["mean", "16.0%", "84.0%", "best"]]
    lines = [
        keys.get("citation"),
        f"emulib:    S8 = {mean:.3f} {high - mean:+.3f} {low - mean:+.3f} (the mean, with the "
        f"central 68%; the peak is at {grid[density.argmax()]:.3f}, the best fit at {best:.3f})",
        f"published: {keys['published']}" if "published" in keys else None,
    ]
    return "\n".join(filter(None, lines))
