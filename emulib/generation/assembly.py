"""Turns the results of runs into a table, and finds the failures in a dataset."""

import json
import warnings
from collections import Counter
from typing import TYPE_CHECKING

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.table import Table
from emulib.generation.journal import Failure, Result
from emulib.generation.recipe import Recipe

if TYPE_CHECKING:
    import xarray as xr


def assemble(recipe: Recipe, design: Array, results: dict[int, Result]) -> Table:
    """A row for each draw, with NaN for a failure. `results` is emptied, to save memory.

    `design` has the points of the results, in the order of their numbers.
    """
    table = recipe.table(design.reshape(-1, len(recipe.space)))
    values = {name: blank.copy() for name, blank in table.values.items()}
    noise = {name: values[name].copy() for name in _noisy(list(values), results)}
    arrays = values | {f"{name}_error": array for name, array in noise.items()}
    for i, run in enumerate(sorted(results)):
        result = results.pop(run)
        if not isinstance(result, Failure):
            for name, array in arrays.items():
                array[i * recipe.draws : (i + 1) * recipe.draws] = result[name]
    return attrs.evolve(table, values=values, noise=noise, notes=recipe.simulator.provenance())


def _noisy(names: list[str], results: dict[int, Result]) -> list[str]:
    """The outputs whose noise every successful run states."""
    counts = Counter(key for each in results.values() if isinstance(each, dict) for key in each)
    stated = {name: counts[f"{name}_error"] for name in names if f"{name}_error" not in names}
    for name, count in stated.items():
        if 0 < count < counts[name]:
            warnings.warn(
                f"only {count} of {counts[name]} runs gave {name}_error, so it is left out",
                stacklevel=2,
            )
    return [name for name, count in stated.items() if 0 < count == counts[name]]


def run_numbers(dataset: "xr.Dataset") -> Array:
    """The number of the run that each row belongs to."""
    import pandas as pd

    return pd.factorize(np.asarray(dataset.get("group", range(dataset.sizes["sample"]))))[0]


def failed_rows(dataset: "xr.Dataset") -> dict[int, Failure]:
    """The failures in a dataset, by row."""
    reasons = dataset["failure"].values if "failure" in dataset.variables else ()
    killed = set(json.loads(dataset.attrs.get("recipe", "{}")).get("killed", ()))
    runs = run_numbers(dataset)
    return {
        row: Failure(str(text), runs[row] in killed) for row, text in enumerate(reasons) if text
    }


def failures(dataset: "xr.Dataset") -> dict[int, Failure]:
    """The failures in a dataset, by run."""
    runs = run_numbers(dataset)
    return {int(runs[row]): failure for row, failure in failed_rows(dataset).items()}
