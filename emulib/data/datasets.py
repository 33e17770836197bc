"""Reads the labelled layout of docs/formats.md into a checked `Table`."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.outputs import Axis, Output
from emulib.data.space import Constraint, ParameterSpace
from emulib.data.table import Table, check_values
from emulib.errors import DatasetError, DomainError
from emulib.numerics.arrays import Array, slack

if TYPE_CHECKING:
    import xarray as xr

_LABELS = ("sample", "group", "fidelity", "failure")


def table_of(dataset: "xr.Dataset") -> Table:
    """The runs of a dataset, checked."""
    if "sample" not in dataset.dims:
        raise DatasetError(
            "a dataset needs a dimension `sample`, with one sample for each run; this one has "
            f"{list(dataset.dims)}"
        )
    if not dataset.sizes["sample"]:
        raise DatasetError("the dataset has no samples")
    labels = {
        name: dataset[name].values
        for name in _LABELS
        if name in dataset.variables and dataset[name].ndim
    }
    if astray := [name for name in labels if dataset[name].dims != ("sample",)]:
        raise DatasetError(
            f"{astray[0]} must run along `sample` alone, not {dataset[astray[0]].dims}"
        )
    if "fidelity" in labels and (
        labels["fidelity"].dtype.kind not in "iuf" or np.isnan(labels["fidelity"]).any()
    ):
        raise DatasetError("fidelity must hold numbers, the highest for the best runs")
    ids = labels.get("sample", np.arange(dataset.sizes["sample"]))
    scalars = [
        name
        for name, variable in dataset.data_vars.items()
        if not variable.ndim and str(name).isidentifier()
    ]
    space, points, assumptions = _parameters(dataset.set_coords(scalars), ids)

    outputs, values = [], {}
    for name, variable in dataset.data_vars.items():
        if "sample" in variable.dims and name not in _LABELS and variable.dtype.kind in "fiu":
            outputs.append(output := _output(dataset, str(name)))
            array = variable.transpose("sample", *output.dims).values
            values[output.name] = array if array.dtype.kind == "f" else array.astype(float)
    notes = {key: value for key, value in dataset.attrs.items() if key != "constraints"}
    table = Table(space, points, tuple(outputs), values, labels, notes, assumptions)
    check_values(table)
    return table


def _parameters(dataset: "xr.Dataset", ids: Array) -> tuple[ParameterSpace, Array, tuple[str, ...]]:
    columns, ranges, fixed, assumptions = {}, {}, {}, []
    for key, coordinate in dataset.coords.items():
        name = str(key)
        if (
            name in _LABELS
            or coordinate.dtype.kind not in "fiu"
            or coordinate.dims not in ((), ("sample",))
        ):
            continue
        column = coordinate.values.astype(float)
        if (wrong := ~np.isfinite(column)).any():
            place = f" in run {ids[np.argmax(wrong)]}" if column.ndim else ""
            raise DatasetError(
                f"the parameter {name} is {column[wrong][0]}{place}; mend it or drop the run"
            )
        low, high = column.min(), column.max()
        if high > slack(low, low)[1]:
            columns[name], ranges[name] = column, coordinate.attrs.get("range", (low, high))
        else:
            fixed[name] = low
            if column.ndim:
                assumptions.append(
                    f"{name} never varies in the dataset, so it is held fixed at {low:.6g}"
                )
    try:
        constraints = [
            Constraint(**item) for item in json.loads(dataset.attrs.get("constraints", "[]"))
        ]
    except (OverflowError, RecursionError, TypeError, ValueError) as error:
        raise DatasetError(
            f"the attribute `constraints` is not a JSON list of constraints: {error}"
        ) from None
    space = ParameterSpace(ranges, constraints, fixed)
    points = np.column_stack(list(columns.values())) if columns else np.empty((len(ids), 0))
    try:
        space.check(points, "the range that the dataset declares")
    except DomainError as error:
        raise DatasetError(f"{error}; widen the range, or drop the run") from None
    return space, points, tuple(assumptions)


def _is_log(name: Any, about: dict[Any, Any]) -> bool:
    if np.ndim(flag := about.get("log", 0)) or flag not in (0, 1):
        raise DatasetError(f"the attribute `log` of {name} must be 0 or 1, not {flag!r}")
    return bool(flag)


def _output(dataset: "xr.Dataset", name: str) -> Output:
    variable, axes = dataset[name], []
    for dim in variable.dims:
        if dim == "sample":
            continue
        if dim not in dataset.coords or dataset[dim].dims != (dim,):
            raise DatasetError(f"{name} runs along {dim}, which has no coordinate; give its values")
        about = dataset[dim].attrs
        units, shift = str(about.get("units", "")), float(about.get("shift", 0))
        axes.append(Axis(str(dim), dataset[dim].values, units, _is_log(dim, about), shift))
    about = variable.attrs
    if axes and "units" not in about:
        raise DatasetError(
            f'{name} has no attribute `units`; set it, to "1" if it is a pure number'
        )
    ignores = str(about.get("ignores", "")).split()
    return Output(name, axes, str(about.get("units", "1")), _is_log(name, about), ignores)
