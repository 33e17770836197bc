"""Reads the labelled layout of docs/formats.md into a checked `Table`."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.columns import Kind, range_of, text_names_runs
from emulib.data.outputs import Axis, Output
from emulib.data.ranges import Choice, Range
from emulib.data.space import Constraint, ParameterSpace
from emulib.data.table import Table, check_values
from emulib.data.units import is_same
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
    labels = _labels(dataset)
    ids = labels.get("sample", np.arange(dataset.sizes["sample"]))

    results = [
        str(name)
        for name, variable in dataset.data_vars.items()
        if "sample" in variable.dims and name not in _LABELS and variable.dtype.kind in "fiu"
    ]
    errors = {f"{name}_error" for name in results}
    outputs = tuple(_output(dataset, name) for name in results if name not in errors)
    values = {output.name: _rows(dataset[output.name], output) for output in outputs}
    noise = {
        output.name: _noise(dataset, output)
        for output in outputs
        if f"{output.name}_error" in dataset.variables
    }

    columns = {
        str(name): variable
        for name, variable in dataset.variables.items()
        if name not in (*_LABELS, *results, *errors) and _may_be_a_parameter(dataset, name)
    }
    tags = [name for name in columns if name in dataset.data_vars and columns[name].dtype == bool]
    columns = {name: variable for name, variable in columns.items() if name not in tags}
    space, points, assumptions = _parameters(columns, _constraints(dataset), ids, labels)
    assumptions += tuple(
        f"{tag} only tags the runs; as a coordinate it would count" for tag in tags
    )
    units = {name: _units(columns[name]) for name in columns if name in space}
    units = {name: text for name, text in units.items() if text}
    notes = {key: value for key, value in dataset.attrs.items() if key != "constraints"}
    table = Table(space, points, outputs, values, labels, notes, assumptions, noise, units)
    check_values(table)
    return table


def _labels(dataset: "xr.Dataset") -> dict[str, Array]:
    labels = {}
    for name in _LABELS:
        if name not in dataset.variables or not dataset[name].ndim:
            continue
        if dataset[name].dims != ("sample",):
            raise DatasetError(f"{name} must run along `sample` alone, not {dataset[name].dims}")
        labels[name] = dataset[name].values
    fidelity = labels.get("fidelity", np.zeros(1))
    if fidelity.dtype.kind not in "iuf" or np.isnan(fidelity).any():
        raise DatasetError("fidelity must hold numbers, the highest for the best runs")
    return labels


def _may_be_a_parameter(dataset: "xr.Dataset", name: Any) -> bool:
    variable = dataset.variables[name]
    if variable.ndim:
        return variable.dims == ("sample",)
    return str(name).isidentifier() or (name in dataset.coords and _is_numeric(variable))


def _is_numeric(variable: "xr.Variable") -> bool:
    return variable.dtype.kind in "fiub"


def _parameters(
    columns: dict[str, "xr.Variable"],
    constraints: list[Constraint],
    ids: Array,
    labels: dict[str, Array],
) -> tuple[ParameterSpace, Array, tuple[str, ...]]:
    """The space, the runs' points in it, and what the model card should say of them."""
    numeric = [_numbers(name, v, ids) for name, v in columns.items() if v.ndim and _is_numeric(v)]
    cases = labels.get("group", np.column_stack([np.zeros(len(ids)), *numeric]))
    ranges: dict[str, Range] = {}
    fixed: dict[str, Any] = {}
    points, assumptions = [], []
    for name, variable in columns.items():
        if _is_numeric(variable):
            column = _numbers(name, variable, ids)
            low, high = column.min(), column.max()
            if high > slack(low, low)[1]:
                ends = variable.attrs.get("range", (low, high))
                ranges[name] = range_of(name, ends, _kind(name, variable))
                points.append(column)
                continue
            fixed[name] = low
            held = f"{low:.6g}"
        else:
            words = np.char.strip(np.ravel(variable.values).astype(str))
            if len(set(words)) > 1:
                if "choices" not in variable.attrs and text_names_runs(name, words, cases):
                    assumptions.append(f"{name} only names the runs, so it is not a parameter")
                    continue
                ranges[name] = choice = _choice(name, variable, words)
                points.append(choice.positions(name, words))
                continue
            if not words[0] or not name.isidentifier():
                continue
            fixed[name] = held = str(words[0])
        if variable.ndim:
            assumptions.append(f"{name} never varies in the dataset, so it is held fixed at {held}")

    space = ParameterSpace(ranges, constraints, fixed)
    rows = np.column_stack(points) if points else np.empty((len(ids), 0))
    try:
        space.check(rows, "the range that the dataset declares")
    except DomainError as error:
        raise DatasetError(f"{error}; widen the range, or drop the run") from None
    return space, rows, tuple(assumptions)


def _numbers(name: str, variable: "xr.Variable", ids: Array) -> Array:
    column = variable.values.astype(float)
    wrong = ~np.isfinite(column)
    if wrong.any():
        place = f" in run {ids[np.argmax(wrong)]}" if column.ndim else ""
        raise DatasetError(
            f"the parameter {name} is {column[wrong][0]}{place}; mend it or drop the run"
        )
    return column


def _kind(name: str, variable: "xr.Variable") -> Kind:
    if _is_log(name, variable.attrs):
        return "log"
    whole_ends = not np.any(np.mod(variable.attrs.get("range", 0), 1))
    return "integer" if variable.dtype.kind != "f" and whole_ends else "plain"


def _choice(name: str, variable: "xr.Variable", words: Array) -> Choice:
    if "choices" not in variable.attrs:
        return Choice(sorted(set(words)))
    stated = variable.attrs["choices"]
    try:
        return Choice(json.loads(stated) if isinstance(stated, str) else stated)
    except (RecursionError, TypeError, ValueError) as error:
        raise DatasetError(
            f"the attribute `choices` of {name} is not a JSON list of words: {error}"
        ) from None


def _constraints(dataset: "xr.Dataset") -> list[Constraint]:
    try:
        return [Constraint(**item) for item in json.loads(dataset.attrs.get("constraints", "[]"))]
    except (OverflowError, RecursionError, TypeError, ValueError) as error:
        raise DatasetError(
            f"the attribute `constraints` is not a JSON list of constraints: {error}"
        ) from None


def _is_log(name: Any, about: dict[Any, Any]) -> bool:
    """Whether `log = 1` or `scale = "log"` asks for the logarithm of a quantity to be learned."""
    flag, scale = about.get("log", 0), about.get("scale", "linear")
    if np.ndim(flag) or flag not in (0, 1):
        raise DatasetError(f"the attribute `log` of {name} must be 0 or 1, not {flag!r}")
    if np.ndim(scale) or scale not in ("linear", "log"):
        raise DatasetError(
            f"the attribute `scale` of {name} must be 'linear' or 'log', not {scale!r}; a dataset "
            "holds the values themselves, never their logarithms"
        )
    return bool(flag) or scale == "log"


def _units(variable: "xr.Variable") -> str:
    """The units in an attribute, or else those of a wrapped Pint or astropy quantity."""
    for key in ("units", "unit"):
        stated = variable.attrs.get(key, getattr(variable.data, key, None))
        if stated is not None:
            return str(stated)
    return ""


def _output(dataset: "xr.Dataset", name: str) -> Output:
    variable = dataset.variables[name]
    axes = [_axis(dataset, str(dim), name) for dim in variable.dims if dim != "sample"]
    units = _units(variable)
    if axes and not units and "units" not in variable.attrs:
        raise DatasetError(
            f'{name} has no attribute `units`; set it, to "1" if it is a pure number'
        )
    ignores = str(variable.attrs.get("ignores", "")).split()
    log = _is_log(name, variable.attrs) if variable.attrs.keys() & {"log", "scale"} else None
    return Output(name, axes, units or "1", log, ignores)


def _axis(dataset: "xr.Dataset", name: str, output: str) -> Axis:
    if name not in dataset.coords or dataset[name].dims != (name,):
        raise DatasetError(f"{output} runs along {name}, which has no coordinate; give its values")
    nodes = dataset.variables[name]
    shift = float(nodes.attrs.get("shift", 0))
    return Axis(name, nodes.values, _units(nodes), _is_log(name, nodes.attrs), shift)


def _rows(variable: "xr.DataArray", output: Output) -> Array:
    array = variable.transpose("sample", *output.dims).values
    return array if array.dtype.kind == "f" else array.astype(float)


def _noise(dataset: "xr.Dataset", output: Output) -> Array:
    """`NAME_error`, repeated along the output's dimensions that it lacks."""
    name, dims = f"{output.name}_error", ("sample", *output.dims)
    error = dataset[name]
    if not set(error.dims) <= set(dims) or error.dtype.kind not in "fiu":
        raise DatasetError(
            f"{name} is the noise of {output.name}, so it must hold numbers along {dims}, or "
            "along some of them; mend it, or rename it"
        )
    units = _units(error.variable) or output.units
    if not is_same(units, output.units):
        raise DatasetError(
            f"{name} is in {units}, and {output.name} in {output.units}; give the noise as one "
            "sigma in the output's units"
        )
    return np.array(_rows(error.broadcast_like(dataset[output.name]), output))
