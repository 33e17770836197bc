"""Carries out a recipe, and goes on where an earlier attempt stopped."""

import os
import warnings
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from emulib.errors import SettingError
from emulib.generation.assembly import assemble, failures
from emulib.generation.dispatch import Dispatcher
from emulib.generation.journal import Journal, Result, journal_for
from emulib.generation.limits import check_size
from emulib.generation.recipe import Recipe
from emulib.generation.recipe_file import read_recipe
from emulib.generation.resume import earlier_runs
from emulib.numerics.arrays import Array
from emulib.parts.settings import setting_names
from emulib.progress import track
from emulib.sampler import Sampler
from emulib.simulator import Simulator
from emulib.storage.atomic import PathLike, check_target

if TYPE_CHECKING:
    import xarray as xr


class FailedRunsWarning(UserWarning):
    """Some runs of a generated dataset failed."""


def generate(
    source: Simulator | Recipe | PathLike,
    sampler: Sampler | None = None,
    n: int | None = None,
    *,
    path: PathLike | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    threads: int = 1,
    retry: bool = False,
    **options: Any,
) -> "xr.Dataset":
    """Run a simulator at `n` points from `sampler`, or carry out a `Recipe` or a recipe file.

    With `path`, each run is on disk as soon as it ends and the dataset is written there; the same
    call then resumes, or extends to a larger `n`. Runs go to `executor`, to the Dask `scheduler` at
    an address, or to `workers` local processes (by default, as many as fill the cores), each with
    `threads` threads. A failed run has NaN for its outputs and its reason in the coordinate
    `failure`, and causes a warning; `retry` tries those again. `options` are the other fields of
    `Recipe`.
    """
    recipe = _recipe(source, sampler, n, options)
    check_size(recipe)
    dispatcher = Dispatcher(executor, scheduler, workers, threads)
    # A missing code or a clash of names is reported now, before any run.
    recipe.record()
    recipe.blank()
    if path is None:
        design = recipe.design()
        dataset = assemble(recipe, design, _simulate(recipe, dict(enumerate(design)), dispatcher))
    else:
        dataset = _generate_file(recipe, check_target(path, overwrite=True), dispatcher, retry)
    if failed := failures(dataset):
        run, reason = min(failed.items())
        message = f"{len(failed)} of {recipe.samples} runs failed; the first is run {run}: {reason}"
        warnings.warn(message, FailedRunsWarning, stacklevel=2)
    return dataset


def _recipe(source: Any, sampler: Sampler | None, n: int | None, options: dict[str, Any]) -> Recipe:
    known = [name for name in setting_names(Recipe) if name not in ("simulator", "sampler")]
    if unknown := [key for key in options if key not in known]:
        raise SettingError(
            f"generate has no option {unknown[0]!r}; a recipe's are {', '.join(known)}"
        )
    given: dict[str, Any] = options | {
        key: value for key, value in (("sampler", sampler), ("samples", n)) if value is not None
    }
    if isinstance(source, Simulator):
        if not {"sampler", "samples"} <= given.keys():
            raise SettingError(
                "generate needs a sampler and a number of runs: generate(simulator, Sobol(), 64)"
            )
        return Recipe(source, **given)
    if isinstance(source, str | os.PathLike):
        source = read_recipe(source)
    if not isinstance(source, Recipe):
        raise SettingError(
            f"generate takes an instance of a Simulator, a Recipe or a path, not {source!r:.80}"
        )
    return attrs.evolve(source, **given)


def _generate_file(recipe: Recipe, path: Path, dispatcher: Dispatcher, retry: bool) -> "xr.Dataset":
    from emulib.storage.dataset_file import open_dataset, save_dataset

    with journal_for(path) as journal:
        begun, results = earlier_runs(recipe, path, journal)
        design = recipe.design(begun)
        journal.begin(recipe.record(), design)
        done = {run for run, result in results.items() if not (retry and isinstance(result, str))}
        missing = {run: rows for run, rows in enumerate(design) if run not in done}
        results |= _simulate(recipe, missing, dispatcher, journal)
        if journal.files():
            save_dataset(
                assemble(recipe, design, results), path, overwrite=True, precision=recipe.precision
            )
        # Reading it back proves the file before the journal goes, and returns the numbers as they
        # are stored.
        return open_dataset(path)


def _simulate(
    recipe: Recipe, runs: dict[int, Array], dispatcher: Dispatcher, journal: Journal | None = None
) -> dict[int, Result]:
    results = {}
    with dispatcher.results(recipe, runs) as ended:
        for run, result in track(ended, "simulating", len(runs)):
            results[run] = result if isinstance(result, str) else recipe.thinned(run, result)
            if journal:
                journal.add(run, results[run])
    return results
