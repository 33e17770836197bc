"""The runs that a dataset already has, and how new ones join them."""

import collections
import itertools
import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from emulib.data.joining import join_tables
from emulib.data.outputs import shared_axes
from emulib.data.ranges import Choice
from emulib.data.table import Table, check_values
from emulib.errors import DatasetError, OverwriteError, listed, reading
from emulib.generation.assembly import assemble, failed_rows, run_numbers
from emulib.generation.journal import Failure, Result
from emulib.generation.recipe import Recipe
from emulib.generation.records import Record, check_same, is_given, of_simulator
from emulib.numerics.arrays import Array
from emulib.sampler import moved
from emulib.storage.dataset_file import open_dataset
from emulib.storage.datasets import as_table

if TYPE_CHECKING:
    import xarray as xr


@attrs.frozen
class Existing:
    """A dataset to which the runs of `recipe` are to be added. It may have no runs yet.

    Its `record` is the attribute `recipe`, or is empty for runs that came from elsewhere. There,
    `added` lists the rows that were given later, and are no part of the sampler's design.
    """

    recipe: Recipe
    dataset: "xr.Dataset"
    table: Table
    record: Record

    @classmethod
    def empty(cls, recipe: Recipe) -> Self:
        """No runs. This also refuses a name that a dataset can't have."""
        table = recipe.table(np.empty((0, len(recipe.space))))
        return cls(recipe, table.to_dataset(), table, {})

    @classmethod
    def read(cls, recipe: Recipe, path: Path) -> Self:
        """What is at `path`. It is refused if the recipe's runs don't belong with it."""
        if not path.exists():
            return cls.empty(recipe)
        dataset, new = open_dataset(path), recipe.record()
        with reading(path, DatasetError, "has an attribute `recipe` that emulib did not write"):
            old = dict(json.loads(dataset.attrs.get("recipe", "{}")))
            rows = int(old.get("samples", 0)) * recipe.draws + len(old.get("added", ()))
        if not is_given(new) and "sampler" not in old:
            raise OverwriteError(
                f"{path} exists, and was not made from a recipe; choose another output, or add "
                "points to it with the sampler Given"
            )
        if old:
            check_same(old, of_simulator(new) if is_given(new) else new, path)
        try:
            if not is_given(new) and dataset.sizes.get("sample") != rows:
                raise DatasetError("it was changed after it was generated")
            for key, text in recipe.simulator.provenance().items():
                if key not in ("source", "citations") and dataset.attrs.get(key, text) != text:
                    raise DatasetError(f"its {key} is {dataset.attrs[key]}, and theirs {text}")
            existing = cls(recipe, dataset, as_table(dataset), old)
            corner = recipe.space.from_unit(np.zeros((1, len(recipe.space))))
            joined = existing._joined(recipe.table(corner))
            check_values(joined)
            after = joined.to_dataset().isel(sample=slice(-1)).variables
            # A parameter that varies by less than single precision would come back as fixed.
            lost = [
                n for n in existing.table.space.fixed if (after[n] != dataset.variables[n]).any()
            ]
            if lost := lost + [str(name) for name in dataset.variables if name not in after]:
                raise DatasetError(f"it would lose its {listed(lost)}")
        except DatasetError as error:
            raise OverwriteError(
                f"the simulator's runs can't be added to {path}, so choose another output: {error}"
            ) from None
        return existing

    @property
    def failures(self) -> dict[int, Failure]:
        """The failures, by row."""
        return failed_rows(self.dataset)

    @property
    def _own_rows(self) -> Array:
        return np.delete(np.arange(len(self.table)), np.array(self.record.get("added", []), int))

    def design(self) -> Array:
        """The sampler's runs so far, (runs, draws, parameters)."""
        space = self.recipe.space
        points = moved(self.table.points[self._own_rows], self.table.space, space)
        return points.reshape(-1, self.recipe.draws, len(space))

    def rows_for(self, design: Array, record: Record) -> list[int]:
        """The first row of each run of a design: where it is, or else a new one past the end.

        Given points are found by their values, and each row answers for one of them.
        """
        count, draws = len(self.table), self.recipe.draws
        free = itertools.count(count, draws)
        if not is_given(record):
            return [*itertools.islice(itertools.chain(self._own_rows[::draws], free), len(design))]
        points = list(map(tuple, self._joined(self.recipe.table(design[:, 0])).points.tolist()))
        _, firsts, sizes = np.unique(run_numbers(self.dataset), True, return_counts=True)
        rows = collections.defaultdict(list)
        for row in reversed(range(count) if draws == 1 else firsts[sizes == draws]):
            rows[points[row]].append(row)
        return [rows[point].pop() if rows[point] else next(free) for point in points[count:]]

    def merged(self, design: Array, results: dict[int, Result], record: Record) -> "xr.Dataset":
        """The dataset with these results of a design. Only the rows of a failure are replaced.

        `results` is emptied, to save memory.
        """
        count, draws, failures = len(self.table), self.recipe.draws, self.failures
        targets = np.add.outer(self.rows_for(design, record), range(draws)).tolist()
        for run in [r for r in results if any(t < count and t not in failures for t in targets[r])]:
            del results[run]
        runs = sorted(results)
        for i, result in enumerate(results[run] for run in runs for _ in range(draws)):
            if isinstance(result, Failure):
                failures[count + i] = result
        # For each row of the new dataset, its place among the old rows and then the new.
        places = dict(zip((row for run in runs for row in targets[run]), itertools.count(count)))
        order = [places.get(row, row) for row in sorted({*range(count), *places})]
        failures = {row: failures[place] for row, place in enumerate(order) if place in failures}

        table = self._joined(assemble(self.recipe, design[runs], results))
        table = table if order == list(range(len(table))) else table.take(np.array(order))
        labels = self._labels(len(order) - count, failures)
        dataset = attrs.evolve(table, labels=labels).to_dataset()
        for name in dataset.variables.keys() & self.dataset.variables.keys():
            dataset[name].attrs = self.dataset[name].attrs | dataset[name].attrs

        added = self.record.get("added", [])
        if count and is_given(record):
            record = self.record | of_simulator(record)
            added = [*added, *range(count, len(order))] if "sampler" in record else []
        numbers = run_numbers(dataset)
        killed = sorted({int(numbers[row]) for row in failures if failures[row].killed})
        record = {key: item for key, item in record.items() if key not in ("added", "killed")}
        record |= {key: rows for key, rows in {"added": added, "killed": killed}.items() if rows}
        return dataset.assign_attrs(recipe=json.dumps(record))

    def _labels(self, more: int, failures: dict[int, Failure]) -> dict[str, Array]:
        """The labels of the old rows and of so many `more`."""
        old, draws, labels = self.table.labels, self.recipe.draws, {}
        if "sample" in old:
            labels["sample"] = np.append(old["sample"], _unused(old["sample"], more))
        if "group" in old or draws > 1:
            groups = old.get("group", np.arange(len(self.table)))
            labels["group"] = np.append(groups, _unused(groups, more // draws).repeat(draws))
        if failures:
            rows = range(len(self.table) + more)
            labels["failure"] = np.array(
                [failures[r].reason if r in failures else "" for r in rows]
            )
        return labels

    def _joined(self, new: Table) -> Table:
        """The old rows and then the new, in the old units and order of nodes."""
        old = self.table
        if not len(old):
            return new
        for name in new.noise.keys() - old.noise.keys() if not old.failed().all() else ():
            warnings.warn(f"the earlier runs have no {name}_error, so it is left out", stacklevel=2)
            del new.noise[name]
        # A failure says nothing of which outputs have a known noise.
        old, new = (
            attrs.evolve(one, noise={n: one.values[n] for n in other.noise if n in one.values})
            if not one.noise and one.failed().all()
            else one
            for one, other in ((old, new), (new, old))
        )
        notes = {k: text for k, text in new.notes.items() if text not in str(old.notes.get(k, ""))}
        table = join_tables([old, attrs.evolve(new, notes=notes)])
        for name, axis in shared_axes(old.outputs).items():
            if (np.diff(axis.values) < 0).any():
                table = table.keep_nodes(name, axis.values.argsort().argsort())

        # The simulator's own ranges would claim a domain that the runs don't cover.
        columns, ranges = table.space.stated(table.points), dict[str, Any]()
        for name, allowed in old.space.ranges.items():
            if isinstance(allowed, Choice):
                ranges[name] = Choice(dict.fromkeys([*allowed.options, *columns[name].tolist()]))
            else:
                ends = [*allowed, columns[name].min(), columns[name].max()]
                ranges[name] = (min(ends), max(ends))
        space = table.space.narrowed(ranges)
        points = moved(table.points, table.space, space)
        return attrs.evolve(
            table, space=space, points=points, notes=notes | old.notes | table.notes
        )


def _unused(labels: Array, count: int) -> Array:
    """So many labels like these, and different from them."""
    if labels.dtype.kind in "fiu":
        return (labels.max() + 1 if len(labels) else 0) + np.arange(count)
    taken, names = set(labels.astype(str)), map("run{}".format, itertools.count(len(labels)))
    return np.array([*itertools.islice((name for name in names if name not in taken), count)], str)
