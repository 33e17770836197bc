"""Finds what an earlier attempt left at a dataset's path, and refuses to mix it with other runs."""

import json
from pathlib import Path
from typing import Any

from emulib.errors import DatasetError, OverwriteError, listed, reading
from emulib.generation.assembly import take_apart
from emulib.generation.journal import Failure, Journal, Result
from emulib.generation.recipe import Recipe
from emulib.generation.watch import Watch
from emulib.numerics.arrays import Array
from emulib.parts.description import hidden

Record = dict[str, Any]


def earlier_runs(
    recipe: Recipe, path: Path, journal: Journal, watch: Watch, trust_code: bool
) -> tuple[Array | None, dict[int, Result]]:
    """The design that was begun at `path`, if any, and the results of its finished runs."""
    record: Record = {}
    results: dict[int, Result] = {}
    begun = None
    if path.exists():
        record, begun, results = _written(recipe, path)
    plan = journal.plan()
    if plan is not None:
        record, design = plan
        _check_same(record, recipe, journal.folder)
        shapes = {output.name: (recipe.draws, *output.shape) for output in recipe.simulator.outputs}
        results.update(journal.results(len(design), shapes))
        begun = design[: max(recipe.samples, max(results, default=0) + 1)]
    if begun is not None and len(begun) > recipe.samples:
        raise OverwriteError(
            f"{path} has {len(begun)} runs, and {recipe.samples} would lose some; ask for at least "
            f"{len(begun)}, or choose another output"
        )

    changed = watch.changed_since(record["code"]) if "code" in record else []
    if changed and not trust_code:
        failed = {run: each for run, each in results.items() if isinstance(each, Failure)}
        if len(failed) < len(results):
            raise OverwriteError(
                f"{path} was begun with other code (it differs in: {listed(changed)}); restore "
                "that code, or choose another output. If the change leaves the results as they "
                "were, pass trust_code=True (--trust-code)"
            )
        # No number can be mixed, and the new code may well succeed where the old one failed.
        results = {run: Failure(failure.reason, killed=True) for run, failure in failed.items()}
    return begun, results


def _written(recipe: Recipe, path: Path) -> tuple[Record, Array, dict[int, Result]]:
    from emulib.storage.dataset_file import open_dataset

    dataset = open_dataset(path)
    if "recipe" not in dataset.attrs:
        raise OverwriteError(
            f"{path} exists, and was not made from a recipe; choose another output"
        )
    with reading(path, DatasetError, "has an attribute `recipe` that emulib did not write"):
        record = dict(json.loads(dataset.attrs["recipe"]))
        rows = int(record["samples"]) * recipe.draws
    _check_same(record, recipe, path)

    blank = recipe.blank()
    optional = {"group", "failure", *(f"{name}_error" for name in blank.data_vars)}
    is_unchanged = (
        dataset.attrs.keys() <= {*blank.attrs, *recipe.simulator.provenance(), "recipe"}
        and dict(dataset.sizes) == dict(blank.sizes) | {"sample": rows}
        and set(blank.variables) <= set(dataset.variables) <= {*blank.variables, *optional}
    )
    if not is_unchanged:
        raise OverwriteError(f"{path} was changed after it was generated; choose another output")
    return record, *take_apart(recipe, dataset)


def _check_same(old: Record, recipe: Recipe, place: Path) -> None:
    new = recipe.record()
    compared = new.keys() - {"samples"}
    if "code" not in old and dict(old.get("simulator", {})).get("source") == "":
        compared -= {"source"}  # in format 1, a program's source repeated its command
    changed = [
        name for key in sorted(compared) for name in _differences(old.get(key), new[key], key)
    ]
    # Dicts are equal in any order, but the order of the ranges is that of the design's columns.
    if not changed and tuple(old["space"]["ranges"]) != recipe.space.names:
        changed = ["the order of the ranges"]
    if changed:
        raise OverwriteError(
            f"{place} was begun with another recipe (it differs in: {listed(changed, 6)}); "
            "use that recipe, choose another output, or delete it to start again"
        )


def _differences(old: Any, new: Any, place: str) -> list[str]:
    """The dotted names of the settings that differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if new in (old, hidden(old)) else [place]  # format 1 hid no setting
    keys = list(new | old)
    if "class" in new and "." in place:
        # A part of a simulator, such as a model, may have gained settings in a later emulib.
        keys = [key for key in keys if key in old and key in new]
    return [
        name for key in keys for name in _differences(old.get(key), new.get(key), f"{place}.{key}")
    ]
