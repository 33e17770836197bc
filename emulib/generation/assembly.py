"""Turns the results of runs into a dataset, and a generated dataset back into them."""

import json
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.ranges import Choice
from emulib.data.table import Table
from emulib.generation.journal import Failure, Result
from emulib.generation.recipe import Recipe
from emulib.numerics.arrays import Array

if TYPE_CHECKING:
    import xarray as xr

_LONGEST_REASON = 500


def assemble(
    recipe: Recipe, record: dict[str, Any], design: Array, results: dict[int, Result]
) -> "xr.Dataset":
    """The dataset, with a row for each draw. `results` is emptied, to save memory."""
    outputs, draws = tuple(recipe.simulator.outputs), recipe.draws
    failed = {run: result for run, result in results.items() if isinstance(result, Failure)}
    shapes = {output.name: output.shape for output in outputs}
    noisy = _noisy(list(shapes), results)
    shapes |= {f"{name}_error": shapes[name] for name in noisy}

    values = {name: np.full((len(design), draws, *shapes[name]), np.nan) for name in shapes}
    while results:
        run, result = results.popitem()
        if not isinstance(result, Failure):
            for name, array in values.items():
                array[run] = result[name]
    values = {name: array.reshape(-1, *shapes[name]) for name, array in values.items()}
    noise = {name: values.pop(f"{name}_error") for name in noisy}

    labels = {"group": np.repeat(np.arange(len(design)), draws)} if draws > 1 else {}
    if failed:
        reasons = [""] * len(design)
        for run, failure in failed.items():
            reasons[run] = " ".join(failure.reason.split())[:_LONGEST_REASON]
        labels["failure"] = np.repeat(reasons, draws)
    killed = sorted(run for run, failure in failed.items() if failure.killed)
    record = record | ({"killed": killed} if killed else {})
    notes = recipe.simulator.provenance() | {"recipe": json.dumps(record)}
    space = recipe.space
    points = design.reshape(-1, len(space))
    table = Table(space, points, outputs, values, labels, notes, noise=noise, units=space.units)
    return table.to_dataset()


def _noisy(names: list[str], results: dict[int, Result]) -> list[str]:
    """The outputs whose noise every successful run states."""
    successes = [result for result in results.values() if not isinstance(result, Failure)]
    noisy = []
    for name in names:
        stated = sum(f"{name}_error" in result for result in successes)
        if not stated or f"{name}_error" in names:
            continue
        if stated == len(successes):
            noisy.append(name)
        else:
            warnings.warn(
                f"only {stated} of {len(successes)} runs gave {name}_error, so it is left out",
                stacklevel=2,
            )
    return noisy


def take_apart(recipe: Recipe, dataset: "xr.Dataset") -> tuple[Array, dict[int, Result]]:
    """The design and the results that `assemble` made this dataset from."""

    def by_run(name: str, *dims: str) -> Array:
        values = dataset[name].transpose("sample", *dims).values
        allowed = recipe.space.ranges.get(name)
        if isinstance(allowed, Choice):
            values = allowed.positions(name, values)
        return values.reshape(-1, recipe.draws, *values.shape[1:])

    design = np.stack([by_run(name) for name in recipe.space.names], axis=-1).astype(float)
    values = {
        name: by_run(name, *output.dims)
        for output in recipe.simulator.outputs
        for name in (output.name, f"{output.name}_error")
        if name in dataset.data_vars
    }
    results: dict[int, Result] = {
        run: {name: rows[run] for name, rows in values.items()} for run in range(len(design))
    }
    return design, results | failures(dataset)


def failures(dataset: "xr.Dataset") -> dict[int, Failure]:
    """The failed runs of a generated dataset, by their numbers."""
    if "failure" not in dataset.coords:
        return {}
    killed = set(json.loads(dataset.attrs["recipe"]).get("killed", ()))
    runs = dataset["group"].values if "group" in dataset.coords else range(dataset.sizes["sample"])
    return {
        int(run): Failure(str(reason), run in killed)
        for run, reason in zip(runs, dataset["failure"].values, strict=True)
        if reason
    }
