"""Carries out a recipe, and goes on where an earlier attempt stopped."""

import os
import warnings
from collections.abc import Sized
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.arguments import flag
from emulib.errors import OverwriteError, SettingError, listed
from emulib.generation.assembly import failures, run_numbers
from emulib.generation.dispatch import Dispatcher
from emulib.generation.journal import Failure, Journal, Result, journal_for
from emulib.generation.merging import ExistingRuns
from emulib.generation.recipe import Recipe
from emulib.generation.records import Record, check_same, is_given
from emulib.generation.watch import CodeWatch, stamp_of
from emulib.generation.worker import IMPORTING, STATES, shared_generators, states_of
from emulib.parts.settings import setting_names
from emulib.progress import track
from emulib.sampler import Sampler
from emulib.simulator import Simulator
from emulib.storage.atomic import PathLike, check_target
from emulib.storage.dataset_file import open_dataset, save_dataset

if TYPE_CHECKING:
    import xarray as xr


class FailedRunsWarning(UserWarning):
    """Some runs of a generated dataset failed."""


class RepeatedDrawsWarning(UserWarning):
    """Different runs drew the same random numbers."""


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
        The number of runs, likewise. With `Given`, it is by default all of its points.
    path : str or path, optional
        Where to write the dataset. Each run is then on disk as soon as it ends, and the same call
        resumes, or extends to a larger `n`. `Given` points are added to any dataset there that has
        the simulator's parameters and outputs; those that it already has are not run again.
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
        With a row along `sample` for each draw of each run, the earlier runs at `path` included.

    Examples
    --------
    >>> data = emulib.generate(Oscillator(), Sobol(seed=0), 128, path="runs.nc")
    >>> data = emulib.generate(Oscillator(), Given(points), path="runs.nc")
    """
    if IMPORTING in os.environ:
        raise SettingError(
            "importing the simulator's module starts runs; put that call in another file, or "
            'under `if __name__ == "__main__":`'
        )
    recipe = _recipe(source, sampler, n, options)
    retry, trust_code = flag("retry", retry), flag("trust_code", trust_code)
    dispatcher = Dispatcher(executor, scheduler, workers, threads)
    recipe.check()
    generation = _Generation(recipe, dispatcher, CodeWatch(recipe.simulator))
    if path is None:
        dataset = generation.in_memory()
    else:
        dataset = generation.on_disk(check_target(path, overwrite=True), retry, trust_code)
    warn_of_failures(dataset, stacklevel=3)
    return dataset


def warn_of_failures(dataset: "xr.Dataset", stacklevel: int) -> None:
    """Give a `FailedRunsWarning` if any of its runs failed."""
    if failed := failures(dataset):
        first = min(failed)
        warnings.warn(
            f"{len(failed)} of {run_numbers(dataset).max() + 1} runs failed; the first is run "
            f"{first}: {failed[first].reason}",
            FailedRunsWarning,
            stacklevel=stacklevel,
        )


def _recipe(source: Any, sampler: Sampler | None, n: int | None, options: dict[str, Any]) -> Recipe:
    known = [name for name in setting_names(Recipe) if name not in ("simulator", "sampler")]
    for key in options:
        if key not in known:
            raise SettingError(f"generate has no option {key!r}; a recipe's are {', '.join(known)}")
    if n is None and isinstance(sampler, Sized):
        n = options.get("samples", len(sampler))
    stated: dict[str, Any] = {"sampler": sampler, "samples": n}
    given = options | {key: value for key, value in stated.items() if value is not None}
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
    watch: CodeWatch

    def in_memory(self) -> "xr.Dataset":
        existing, design = ExistingRuns.empty(self.recipe), self.recipe.design()
        rows = dict(enumerate(existing.rows_for(design, self._record())))
        return existing.merged(design, self._simulate(design, rows, None), self._record())

    def on_disk(self, path: Path, retry: bool, trust_code: bool) -> "xr.Dataset":
        recipe, adds = self.recipe, is_given(self._record())
        with journal_for(path) as journal:
            stamp, existing = stamp_of(path), ExistingRuns.read(recipe, path)
            record, begun, results = self._interrupted(journal)
            if not trust_code and check_code(self.watch, existing, path, record, results):
                retry = True  # the new code may well succeed where the old one failed

            is_same = adds and np.array_equal(recipe.design()[: len(begun)], begun)
            if is_given(record) and not is_same:
                # Other given points were interrupted. Keep those that ended, and drop the rest.
                self._save(existing.merged(begun, results, record), path, stamp)
                journal.clear()
                stamp, existing, results = stamp_of(path), ExistingRuns.read(recipe, path), {}
            design = recipe.design() if adds else self._extended(existing, begun, results, path)
            journal.begin(self._record(), design)

            due, failed = {}, existing.failures
            for run, row in enumerate(existing.rows_for(design, self._record())):
                is_done = row < len(existing.table) and row not in failed
                if not is_done and _is_due(results.get(run, failed.get(row)), retry):
                    due[run] = row
            results |= self._simulate(design, due, journal)
            if results:
                self._save(existing.merged(design, results, self._record()), path, stamp)
            # Reading it back proves the file before the journal goes, and gives the stored numbers.
            return open_dataset(path)

    def _record(self) -> Record:
        return self.recipe.record() | {"code": self.watch.digests}

    def _interrupted(self, journal: Journal) -> tuple[Record, Array, dict[int, Result]]:
        """The record, the design and the finished runs of an earlier call that did not end."""
        plan, recipe = journal.plan(), self.recipe
        if plan is None or not journal.files():
            return {}, np.empty(0), {}
        record, design = plan
        compared = recipe.record() | ({"sampler": record["sampler"]} if is_given(record) else {})
        check_same(record, compared, journal.folder)
        shapes = {output.name: (recipe.draws, *output.shape) for output in recipe.simulator.outputs}
        return record, design, dict(journal.results(len(design), shapes))

    def _extended(
        self, existing: ExistingRuns, begun: Array, results: dict[int, Result], path: Path
    ) -> Array:
        """The sampler's design, which starts with the runs of the dataset and of the journal."""
        samples, stored = self.recipe.samples, existing.design()
        begun = begun[: max(samples, max(results) + 1)] if results else stored
        if (count := max(len(begun), len(stored))) > samples:
            raise OverwriteError(
                f"{path} has {count} runs, and {samples} would lose some; ask for at least "
                f"{count}, or choose another output"
            )
        return self.recipe.design(begun)

    def _save(self, dataset: "xr.Dataset", path: Path, stamp: tuple[int, int]) -> None:
        if stamp_of(path) != stamp:
            raise OverwriteError(
                f"something else wrote {path} meanwhile, and it is left as it is; the finished "
                "runs are kept, and the same command goes on from there"
            )
        save_dataset(dataset, path, overwrite=any(stamp), precision=self.recipe.precision)

    def _simulate(
        self, design: Array, rows: dict[int, int], journal: Journal | None
    ) -> dict[int, Result]:
        """The results of some runs of a design. `rows` has the place of each in the dataset."""
        recipe, results, states = self.recipe, dict[int, Result](), list[bytes]()
        tasks = {
            run: (recipe.for_simulator(design[run]), recipe.seed_of(design[run, 0], int(row)))
            for run, row in rows.items()
        }
        with closing(self.dispatcher.results(recipe, tasks)) as ended:
            for run, result in track(ended, "simulating", len(tasks)):
                if self.watch.check_files() and journal:
                    journal.begin(self._record(), design)
                if not isinstance(result, Failure):
                    states.extend(result.pop(STATES))
                    result = recipe.thinned(run, result)
                results[run] = result
                if journal:
                    journal.add(run, result)
        if states and 0 not in rows.values():
            # The workers of an earlier call began from this process's generators too.
            states += states_of(shared_generators())
        if copies := len(states) - len(set(states)):
            warnings.warn(
                f"{copies} of {len(results)} runs drew the same random numbers as another, since "
                "each worker has a copy of one generator; give `run` an argument `rng`, and draw "
                "from that",
                RepeatedDrawsWarning,
                stacklevel=4,
            )
        return results


def check_code(
    watch: CodeWatch, existing: ExistingRuns, path: Path, begun: Record, results: dict[int, Result]
) -> bool:
    """Whether the code has changed. That is refused if a run of the old code has numbers.

    `begun` and `results` are the record and the finished runs of an interrupted call, or empty.
    """
    earlier = begun or existing.record
    changed = watch.changed_since(earlier["code"]) if "code" in earlier else []
    has_numbers = len(existing.table) > len(existing.failures)
    if changed and (has_numbers or not all(isinstance(r, Failure) for r in results.values())):
        raise OverwriteError(
            f"{path} was begun with other code (it differs in: {listed(changed)}); restore that "
            "code, or choose another output. If the results are as they were, as after an upgrade "
            "of emulib or Python, pass trust_code=True (--trust-code)"
        )
    return bool(changed)


def _is_due(result: Result | None, retry: bool) -> bool:
    """Whether a run is to be done, given its earlier result."""
    return result is None or (isinstance(result, Failure) and (retry or result.killed))
