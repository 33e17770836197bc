"""Turns the results of runs into a dataset, and a generated dataset back into them."""

import json
from typing import TYPE_CHECKING

import numpy as np

from emulib.data.ranges import Choice
from emulib.data.table import Table
from emulib.generation.journal import Result
from emulib.generation.recipe import Recipe
from emulib.numerics.arrays import Array

if TYPE_CHECKING:
    import xarray as xr

_LONGEST_REASON = 500


def assemble(recipe: Recipe, design: Array, results: dict[int, Result]) -> "xr.Dataset":
    """The dataset, with a row for each draw. `results` is emptied, so that memory holds the numbers once."""
    outputs, draws = tuple(recipe.simulator.outputs), recipe.draws
    values = {
        output.name: np.full((len(design) * draws, *output.shape), np.nan) for output in outputs
    }
    reasons = [""] * len(design)
    while results:
        run, result = results.popitem()
        if isinstance(result, str):
            reasons[run] = " ".join(result.split())[:_LONGEST_REASON]
        else:
            for name, rows in result.items():
                values[name][run * draws : (run + 1) * draws] = rows
    labels = {"group": np.repeat(np.arange(len(design)), draws)} if draws > 1 else {}
    if any(reasons):
        labels["failure"] = np.repeat(reasons, draws)
    notes = recipe.simulator.provenance() | {"recipe": json.dumps(recipe.record())}
    points = design.reshape(-1, len(recipe.space))
    return Table(recipe.space, points, outputs, values, labels, notes).to_dataset()


def take_apart(recipe: Recipe, dataset: "xr.Dataset") -> tuple[Array, dict[int, Result]]:
    """The design and the results that `assemble` made this dataset from."""

    def by_run(name: str, *dims: str) -> Array:
        values = dataset[name].transpose("sample", *dims).values
        if isinstance(allowed := recipe.space.ranges.get(name), Choice):
            values = allowed.positions(name, values)
        return values.reshape(-1, recipe.draws, *values.shape[1:])

    design = np.stack([by_run(name) for name in recipe.space.names], axis=-1)
    values = {output.name: by_run(output.name, *output.dims) for output in recipe.simulator.outputs}
    failed = failures(dataset)
    return design, {
        run: failed.get(run) or {name: rows[run] for name, rows in values.items()}
        for run in range(len(design))
    }


def failures(dataset: "xr.Dataset") -> dict[int, str]:
    """The reason for each failed run of a generated dataset, by the run's number."""
    if "failure" not in dataset.coords:
        return {}
    runs = dataset["group"].values if "group" in dataset.coords else range(dataset.sizes["sample"])
    return {
        int(run): str(reason)
        for run, reason in zip(runs, dataset["failure"].values, strict=True)
        if reason
    }
