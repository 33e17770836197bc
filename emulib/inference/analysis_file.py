"""Reads an analysis from TOML. docs/inference.md describes the format."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from emulib.errors import SettingError
from emulib.importing.cells import split_units
from emulib.importing.reading import read_array
from emulib.importing.sources import Source
from emulib.inference.observation import Observation

_FAMILIES = (stats.rv_continuous, stats.rv_discrete, type(stats.multivariate_normal))


def read_priors(table: dict[str, Any]) -> dict[Any, Any]:
    """`Prior`'s argument, from a table such as `{"a": {"norm": [0, 1]}, "b": [0, 1]}`.

    A SciPy distribution takes a list or a table of its arguments. Commas join a key's names.
    """
    priors = {}
    for key, given in table.items():
        if isinstance(given, dict) and len(given) == 1:
            [(kind, arguments)] = given.items()
            if kind == "uniform" and isinstance(arguments, list):
                raise SettingError(
                    f"write the prior of {key} as [low, high]: SciPy's uniform would take the "
                    "second number for a width"
                )
            if isinstance(family := getattr(stats, kind, None), _FAMILIES):
                try:
                    given = (
                        family(**arguments) if isinstance(arguments, dict) else family(*arguments)
                    )
                    given.rvs(random_state=0)  # SciPy checks the arguments only now
                except (TypeError, ValueError) as error:
                    raise SettingError(f"the prior of {key}, {kind}: {error}") from None
            elif kind not in ("log", "integer") and not np.isscalar(arguments):
                raise SettingError(f"the prior of {key} is {kind!r}, which scipy.stats lacks")
        names = tuple(name.strip() for name in key.split(","))
        priors[names if len(names) > 1 else key] = given
    return priors


def read_observation(table: dict[str, Any], folder: Path, files: list[Path]) -> Observation:
    """From `Observation`'s arguments. Text names an array in a file, which is added to `files`."""
    if not isinstance(table, dict) or not {"output", "values"} <= table.keys():
        raise SettingError("each of [[observations]] needs an output and values")
    arguments = dict(table)
    for key, given in table.items():
        if key != "output" and isinstance(given, str):
            source = Source.parse(given)
            files.append(folder / source.path)
            arguments[key] = _labelled(source._replace(path=files[-1]), key == "covariance")
    return Observation(**arguments)


def _labelled(source: Source, is_matrix: bool) -> xr.DataArray:
    """An array with the units that its archive, or its column's header, states."""
    sheet = read_array(source, header=None if is_matrix else "names")
    labels = [] if is_matrix else list(sheet.labels)
    units = {split_units(label)[1] for label in labels} - {""} or {sheet.unit}
    if len(units) > 1:
        raise SettingError(f"the columns of {source} have different units; name one of them")
    values = sheet.numbers()
    return xr.DataArray(values if is_matrix else values.squeeze(), attrs={"units": units.pop()})
