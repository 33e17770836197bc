"""Finds what an earlier attempt left at a dataset's path, and refuses to mix it with another recipe."""

import json
from pathlib import Path
from typing import Any

from emulib.errors import DatasetError, OverwriteError, reading
from emulib.generation.assembly import take_apart
from emulib.generation.journal import Journal, Result
from emulib.generation.recipe import Recipe
from emulib.numerics.arrays import Array


def earlier_runs(
    recipe: Recipe, path: Path, journal: Journal
) -> tuple[Array | None, dict[int, Result]]:
    """The design that was begun at `path`, if any, and the results of its finished runs."""
    begun, results = _written(recipe, path) if path.exists() else (None, {})
    if plan := journal.plan():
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
    return begun, results


def _written(recipe: Recipe, path: Path) -> tuple[Array, dict[int, Result]]:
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
    sizes = dict(blank.sizes) | {"sample": rows}
    added = dataset.attrs.keys() - {*blank.attrs, *recipe.simulator.provenance(), "recipe"}
    if (
        added
        or dict(dataset.sizes) != sizes
        or set(dataset.variables) - {"group", "failure"} != set(blank.variables)
    ):
        raise OverwriteError(f"{path} was changed after it was generated; choose another output")
    return take_apart(recipe, dataset)


def _check_same(old: dict[str, Any], recipe: Recipe, place: Path) -> None:
    changed = _differences(old | {"samples": recipe.samples}, recipe.record())
    # Dicts are equal in any order, but the order of the ranges is that of the design's columns.
    if not changed and tuple(old["space"]["ranges"]) != recipe.space.names:
        changed = ["the order of the ranges"]
    if changed:
        raise OverwriteError(
            f"{place} was begun with another recipe (it differs in: {', '.join(changed[:6])}); "
            "use that recipe, choose another output, or delete it to start again"
        )


def _differences(old: Any, new: Any, place: str = "") -> list[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [place.lstrip(".")]
    return [
        found
        for key in new | old
        for found in _differences(old.get(key), new.get(key), f"{place}.{key}")
    ]
