"""A simulator's runs, which grow in one file within a budget."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import xarray as xr

from emulib.arrays import Array, ArrayFunction
from emulib.data.arguments import flag
from emulib.data.outputs import Output
from emulib.data.table import Table
from emulib.emulator import Axes, Emulator
from emulib.errors import SettingError, SimulationError
from emulib.generation.merging import ExistingRuns
from emulib.generation.recipe import Recipe
from emulib.generation.runner import FailedRunsWarning, check_code, generate, warn_of_failures
from emulib.generation.watch import CodeWatch
from emulib.parts.lookup import lookup
from emulib.parts.settings import check_whole_number
from emulib.simulator import Simulator
from emulib.storage.atomic import check_target
from emulib.storage.dataset_file import save_dataset
from emulib.storage.datasets import as_table
from emulib.validation.cross_validation import FEWEST_RUNS

_OF_THE_RECIPE = ("space", "timeout", "precision")
_OPTIONS = ("workers", "threads", "scheduler", "executor", "retry", "trust_code", *_OF_THE_RECIPE)


@attrs.define(eq=False)
class _Untrained(Emulator):
    """Has a simulator's parameters and outputs, so that an analysis is checked before any run."""

    def learn(self, table: Table) -> None:
        self.label = "the simulator"

    def function(self, output: Output, axes: Axes) -> ArrayFunction:
        raise NotImplementedError


class Campaign:
    """The runs so far: the file's `dataset`, and a `table` of those in the recipe's space."""

    def __init__(self, recipe: Recipe, path: Path, budget: int, options: dict[str, Any]) -> None:
        for name in options.keys() - set(_OPTIONS):
            raise SettingError(
                f"there is no option {name!r}; the file is `runs`, the number of runs is `budget`, "
                f"and those for generate are {', '.join(_OPTIONS)}"
            )
        recipe = attrs.evolve(recipe, **{n: options[n] for n in _OF_THE_RECIPE if n in options})
        self.recipe, self.budget = recipe, budget
        self.options: dict[str, Any] = {**options, "path": path}
        self.table = recipe.table(np.empty((0, len(recipe.space))))
        self.dataset, self.blank = self.table.to_dataset(), _Untrained().fitted_copy(self.table)
        if path.exists():
            # These refuse the runs of another simulator, even if no more are needed.
            existing = ExistingRuns.read(self._given(recipe.space.sample(1)), path)
            if not flag("trust_code", options.get("trust_code", False)):
                check_code(CodeWatch(recipe.simulator), existing, path, {}, {})
            self._keep(existing.dataset)
        if (count := self.dataset.sizes["sample"] or recipe.samples) > budget:
            raise SettingError(
                f"the budget of {budget} counts all the runs, and there are {count} to begin with"
            )

    def _given(self, points: Array) -> Recipe:
        sampler = lookup("sampler", "given")(self.recipe.space.stated(points))
        return attrs.evolve(self.recipe, sampler=sampler, samples=len(points))

    def _keep(self, dataset: xr.Dataset) -> None:
        space, table = self.recipe.space, as_table(dataset)
        points = self.blank._points_of(table)
        table = attrs.evolve(table, space=space, points=points, units=space.units)
        self.dataset, self.table = dataset, table.take(space.contains(points))

    def _generate(self, recipe: Recipe, **more: Any) -> None:
        with warnings.catch_warnings(action="ignore", category=FailedRunsWarning):
            self._keep(generate(recipe, **self.options | more))
        if self.table.failed().all():
            reason = self.table.labels.get("failure", ["it has no values"])[0]
            raise SimulationError(f"all {len(self.table)} runs failed; the first: {reason}")

    @property
    def is_spent(self) -> bool:
        """Whether the budget allows no more runs."""
        return self.dataset.sizes["sample"] >= self.budget

    def begin(self) -> None:
        """Carry out the recipe's own design, if it has one and there are no runs yet.

        Failed runs are tried again with the option `retry`, or if none has succeeded.
        """
        failed = self.table.failed()
        if not self.dataset.sizes["sample"] and self.recipe.samples > 1:
            self._generate(self.recipe)
        elif failed.any() and (failed.all() or flag("retry", self.options.get("retry", False))):
            self._generate(self._given(self.table.points[failed]), retry=True)

    def run(self, points: Array) -> bool:
        """Add runs at some points, as far as the budget allows, and say whether any was added."""
        before = self.dataset.sizes["sample"]
        if len(points := points[: self.budget - before]):
            self._generate(self._given(points))
        return self.dataset.sizes["sample"] > before


@contextmanager
def campaign(source: Any, runs: Any, budget: int, options: dict[str, Any]) -> Iterator[Campaign]:
    """Open one. `runs` is its file; or it is a dataset or None, and a temporary file serves."""
    check_whole_number("the budget", budget, 2 * FEWEST_RUNS)
    if isinstance(source, Simulator):
        source = Recipe(source, lookup("sampler", "sobol")(), 1)
    if not isinstance(source, Recipe) or source.draws > 1 or source.subset:
        raise SettingError(
            f"give a model, a Simulator, or a Recipe with no draws or subset, not {source!r:.60}"
        )
    with tempfile.TemporaryDirectory() as folder:
        is_file = not isinstance(runs, xr.Dataset | None)
        path = check_target(runs if is_file else Path(folder, "runs.nc"), overwrite=True)
        if isinstance(runs, xr.Dataset):
            save_dataset(runs, path)
        yield (opened := Campaign(source, path, budget, options))
    warn_of_failures(opened.dataset, stacklevel=5)
