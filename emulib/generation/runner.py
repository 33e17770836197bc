"""Carries out a recipe, and goes on where an earlier attempt stopped."""

import os
import warnings
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from emulib.data.arguments import flag
from emulib.errors import SettingError
from emulib.generation.assembly import assemble, failures
from emulib.generation.dispatch import Dispatcher
from emulib.generation.journal import Failure, Journal, Result, journal_for
from emulib.generation.recipe import Recipe
from emulib.generation.resume import earlier_runs
from emulib.generation.watch import Watch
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
    trust_code: bool = False,
    **options: Any,
) -> "xr.Dataset":
    """Run a simulator at many points, and return the dataset.

    A run that fails has NaN for its outputs and its reason in the coordinate `failure`, and causes
    a warning.

    Parameters
    ----------
    source : Simulator, Recipe or path
        What to simulate. A path is that of a recipe's TOML file.
    sampler : Sampler, optional
        What picks the points. Needed with a simulator; otherwise it replaces the recipe's.
    n : int, optional
        The number of runs, likewise.
    path : str or path, optional
        Where to write the dataset. Each run is then on disk as soon as it ends, and the same call
        resumes, or extends to a larger `n`.
    executor : concurrent.futures.Executor, optional
        Where the runs go, in place of local processes.
    scheduler : str, optional
        The address of a Dask scheduler, likewise.
    workers : int, optional
        Local processes; by default, as many as fill the cores.
    threads : int
        OpenMP and BLAS threads for each run.
    retry : bool
        Try again the runs that failed at `path`.
    trust_code : bool
        Go on at `path` although the simulator's code has changed, as its results have not.
    **options
        The other fields of `Recipe`: `draws`, `space`, `subset`, `timeout` and `precision`.

    Returns
    -------
    xarray.Dataset
        With a row along `sample` for each draw of each run.

    Examples
    --------
    >>> data = emulib.generate(Oscillator(), Sobol(seed=0), 128, path="runs.nc")
    """
    recipe = _recipe(source, sampler, n, options)
    retry, trust_code = flag("retry", retry), flag("trust_code", trust_code)
    dispatcher = Dispatcher(executor, scheduler, workers, threads)
    recipe.check()
    generation = _Generation(recipe, dispatcher, Watch(recipe.simulator))
    if path is None:
        dataset = generation.in_memory()
    else:
        dataset = generation.on_disk(check_target(path, overwrite=True), retry, trust_code)
    failed = failures(dataset)
    if failed:
        first = min(failed)
        warnings.warn(
            f"{len(failed)} of {recipe.samples} runs failed; the first is run {first}: "
            f"{failed[first].reason}",
            FailedRunsWarning,
            stacklevel=2,
        )
    return dataset


def _recipe(source: Any, sampler: Sampler | None, n: int | None, options: dict[str, Any]) -> Recipe:
    known = [name for name in setting_names(Recipe) if name not in ("simulator", "sampler")]
    for key in options:
        if key not in known:
            raise SettingError(f"generate has no option {key!r}; a recipe's are {', '.join(known)}")
    given = dict(options)
    if sampler is not None:
        given["sampler"] = sampler
    if n is not None:
        given["samples"] = n
    if isinstance(source, Simulator):
        if not {"sampler", "samples"} <= given.keys():
            raise SettingError(
                "generate needs a sampler and a number of runs: generate(simulator, Sobol(), 64)"
            )
        return Recipe(source, **given)
    if isinstance(source, str | os.PathLike):
        source = Recipe.read(source)
    if not isinstance(source, Recipe):
        raise SettingError(
            f"generate takes an instance of a Simulator, a Recipe or a path, not {source!r:.80}"
        )
    return attrs.evolve(source, **given)


@attrs.frozen
class _Generation:
    recipe: Recipe
    dispatcher: Dispatcher
    watch: Watch

    def in_memory(self) -> "xr.Dataset":
        design = self.recipe.design()
        results = self._simulate(design, list(range(len(design))), None)
        return assemble(self.recipe, self._record(), design, results)

    def on_disk(self, path: Path, retry: bool, trust_code: bool) -> "xr.Dataset":
        from emulib.storage.dataset_file import open_dataset, save_dataset

        with journal_for(path) as journal:
            begun, results = earlier_runs(self.recipe, path, journal, self.watch, trust_code)
            design = self.recipe.design(begun)
            journal.begin(self._record(), design)
            missing = [run for run in range(len(design)) if _is_due(results.get(run), retry)]
            results |= self._simulate(design, missing, journal)
            if journal.files():
                dataset = assemble(self.recipe, self._record(), design, results)
                save_dataset(dataset, path, overwrite=True, precision=self.recipe.precision)
            # Reading it back proves the file before the journal goes, and gives the stored numbers.
            return open_dataset(path)

    def _record(self) -> dict[str, Any]:
        return self.recipe.record() | {"code": self.watch.digests}

    def _simulate(
        self, design: Array, runs: list[int], journal: Journal | None
    ) -> dict[int, Result]:
        results: dict[int, Result] = {}
        with self.dispatcher.results(self.recipe, {run: design[run] for run in runs}) as ended:
            for run, result in track(ended, "simulating", len(runs)):
                if self.watch.look() and journal:
                    journal.begin(self._record(), design)
                if not isinstance(result, Failure):
                    result = self.recipe.thinned(run, result)
                results[run] = result
                if journal:
                    journal.add(run, result)
        return results


def _is_due(result: Result | None, retry: bool) -> bool:
    """Whether a run is to be done, given its earlier result."""
    return result is None or (isinstance(result, Failure) and (retry or result.killed))
