"""Which parameters an output depends on: Sobol's shares of its variance.

SciPy computes them, by the estimators of Saltelli et al. (2010), Comput. Phys. Commun. 181, 259.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.outputs import Output, shared_axes
from emulib.data.ranges import describe_range
from emulib.data.space import ParameterSpace
from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.numerics.arrays import Array
from emulib.parts.settings import check_is_emulator, check_whole_number
from emulib.progress import track
from emulib.studies.boxes import inner_box
from emulib.uncertainty.cover import describe_share

if TYPE_CHECKING:
    import xarray as xr

INDICES = ("first_order", "total")
_REPEATS = 8
_FEWEST_SAMPLES, _MOST_SAMPLES = 64, 1 << 17
_NODES_OF_A_LAST_AXIS, _NODES_OF_ANOTHER = 32, 5
_ROUNDING = 1e-9
_PROBES = 4096
_DECADES = 1000.0
_WEIGHTING = (
    "an index of an output with axes is a mean over its nodes, each weighted by its variance over "
    "its mean square: the nodes that change by the largest fraction count most"
)


def sensitivity(
    model: Emulator,
    *,
    output: str | None = None,
    within: Mapping[str, Any] | None = None,
    samples: int = 4096,
    seed: int = 0,
) -> "xr.Dataset":
    """First-order and total Sobol indices of a model's outputs.

    The first-order index is the share of an output's variance that a parameter explains alone. The
    total index adds its interactions, and is near 0 only if the parameter can be fixed. Parameters
    vary evenly: a `Log` in its logarithm, and an `Integer` or `Choice` over its values. An output
    with `log` that varies by over three decades is taken as its logarithm.

    The indices need independent parameters, so where constraints cut the domain they are for the
    largest box inside it. The result's attribute `notes` gives that box.

    Parameters
    ----------
    model : Emulator
        A fitted model.
    output : str, optional
        One output. By default, all.
    within : mapping, optional
        Narrower ranges, as `{"h": (0.6, 0.8)}`.
    samples : int
        A power of 2. The model is called `samples` times (parameters + 2) times.
    seed : int
        Seeds the Sobol points.

    Returns
    -------
    xarray.Dataset
        `first_order` and `total`, over `output` and `parameter`. For an output with axes they are
        means over the nodes, each weighted by its variance over its mean square, and
        `first_order_along_AXIS` and `total_along_AXIS` keep that axis: up to 32 nodes of the last,
        and 5 of another. Each has `_error` after its name for its standard error, from 8
        independent samples; that leaves out the model's own error. Where an output does not vary,
        all are NaN.

    Examples
    --------
    >>> indices = emulib.sensitivity(emulib.load("coyote"))
    >>> indices.total.sel(output="power").to_pandas()
    """
    import xarray as xr

    check_is_emulator(model)
    model.check_fitted()
    check_whole_number("the seed", seed, 0)
    check_whole_number("samples", samples, _FEWEST_SAMPLES)
    if samples > _MOST_SAMPLES or int(samples).bit_count() != 1:
        raise SettingError(f"samples={samples} must be a power of 2, up to {_MOST_SAMPLES}")
    outputs = model.outputs if output is None else [model.output(output)]
    box = inner_box(model.space.narrowed(within or {}))
    designs = [_design(box, model.space, samples // _REPEATS, [seed, i]) for i in range(_REPEATS)]
    grid = _thinned_grid(model)

    results, notes = [], _describe_box(box, model.space)
    for own in track(outputs, "sensitivity"):
        function = model.function(own, {name: grid[name] for name in own.dims})
        in_logs = own.log and _spans_decades(function(designs[0][0]))
        if in_logs:
            notes.append(f"{own.name} varies by decades, so its indices are those of its logarithm")
        repeats = [_indices(list(map(function, design)), in_logs) for design in designs]
        indices, weights = (np.array(part) for part in zip(*repeats, strict=True))
        results.append(_labelled(own, grid, indices, weights).expand_dims(output=[own.name]))
    result = xr.merge(results, compat="no_conflicts", join="outer")
    result = result.sel(output=[own.name for own in outputs])
    result = result.assign_coords(parameter=list(box.names))
    notes += [_WEIGHTING] if any(own.axes for own in outputs) else []
    notes += model.card.unpredicted().values()
    method = f"from {samples} samples; ± is the standard error of the sampling"
    return result.assign_attrs(method=method, notes="\n".join(notes))


def _design(box: ParameterSpace, space: ParameterSpace, count: int, seed: list[int]) -> list[Array]:
    """Saltelli's sets of points of `space`: A, B, and for each parameter A with B's column."""
    from scipy.stats import qmc

    unit = qmc.Sobol(2 * len(box), rng=np.random.default_rng(seed)).random(count)
    a, b = (_in_space(box, space, box.from_unit(half)) for half in np.hsplit(unit, 2))
    return [a, b, *(np.where(column, b, a) for column in np.eye(len(box), dtype=bool))]


def _in_space(box: ParameterSpace, space: ParameterSpace, points: Array) -> Array:
    """A box with fewer options of a choice numbers them differently."""
    return space.stack(box.stated(points), "the model", "its domain")[0]


def work_of_a_sample(model: Emulator) -> int:
    """About how many rows the model's learners predict for each of `sensitivity`'s samples."""
    grid = _thinned_grid(model)
    rows = sum(math.prod(len(grid[dim]) for dim in output.dims[:-1]) for output in model.outputs)
    return (len(model.space) + 2) * rows


def _thinned_grid(model: Emulator) -> dict[str, Array]:
    last = {output.dims[-1] for output in model.outputs if output.axes}
    grid = {}
    for name, axis in shared_axes(model.outputs).items():
        most = _NODES_OF_A_LAST_AXIS if name in last else _NODES_OF_ANOTHER
        nodes = np.linspace(0, len(axis) - 1, min(most, len(axis))).round().astype(int)
        grid[name] = axis.values[nodes]
    return grid


def _spans_decades(values: Array) -> bool:
    """Whether a few of the points would hold all the variance, and the indices not converge."""
    return bool(np.median(values.max(axis=0) / values.min(axis=0)) > _DECADES)


def _indices(values: list[Array], in_logs: bool) -> tuple[Array, Array]:
    """From the values at a design, the indices (2, parameters, *axes) and the nodes' weights."""
    from scipy.stats import sobol_indices

    shape = values[0].shape[1:]
    stacked = np.array([part.reshape(len(part), -1).T for part in values], float)
    if in_logs:
        stacked = np.log(stacked)
    mean_square = 1.0 if in_logs else np.mean(stacked[:2] ** 2, axis=(0, 2))
    variance = np.var(stacked[:2], axis=(0, 2))
    varies = variance > _ROUNDING**2 * mean_square
    weights = np.divide(variance, mean_square, out=np.zeros_like(variance), where=varies)

    indices = np.zeros((2, len(values) - 2, len(varies)))
    if varies.any():
        # SciPy fails on a single output of a single parameter, so each output is given twice.
        a, b, *mixed = np.tile(stacked[:, varies], (1, 2, 1))
        found = sobol_indices(func={"f_A": a, "f_B": b, "f_AB": np.array(mixed)}, n=a.shape[1])
        both = np.reshape([found.first_order, found.total_order], (2, len(a), -1))
        indices[..., varies] = both[:, : varies.sum()].transpose(0, 2, 1)
    return indices.reshape(*indices.shape[:2], *shape), weights.reshape(shape)


def _labelled(
    output: Output, grid: dict[str, Array], indices: Array, weights: Array
) -> "xr.Dataset":
    """One output's result, from indices (repeats, 2, parameters, *axes) and their weights."""
    import xarray as xr

    result = xr.Dataset()
    weights = weights[:, None, None]
    for kept in (None, *output.axes):
        others = tuple(3 + i for i, axis in enumerate(output.axes) if axis is not kept)
        total_weight = weights.sum(others)
        means = (indices * weights).sum(others) / np.where(total_weight > 0, total_weight, np.nan)
        dims, suffix = ["parameter"], ""
        if kept is not None:
            dim = f"{kept.name}_" if kept.name in (*INDICES, "output", "parameter") else kept.name
            dims, suffix = ["parameter", dim], f"_along_{dim}"
            about = {"units": kept.units, "log": int(kept.log), "shift": kept.shift}
            result.coords[dim] = (dim, grid[kept.name], about)
        for i, name in enumerate(INDICES):
            error = means[:, i].std(axis=0, ddof=1) / np.sqrt(_REPEATS)
            result[name + suffix] = (dims, means[:, i].mean(axis=0))
            result[f"{name}{suffix}_error"] = (dims, error)
    return result


def _describe_box(box: ParameterSpace, space: ParameterSpace) -> list[str]:
    cut = [name for name in space.names if box.ranges[name] != space.ranges[name]]
    if not cut:
        return []
    ranges = ", ".join(f"{name} {describe_range(box.ranges[name])}" for name in cut)
    stated = space.stated(space.sample(_PROBES))
    inside = np.all([_holds(box.ranges[name], stated[name]) for name in cut], axis=0)
    reason = ""
    if space.constraints:
        reason = "; the indices need independent parameters, which the constraints would tie"
    return [
        f"the parameters vary only in a box that is {describe_share(inside.mean())} of the "
        f"domain, with {ranges}{reason}"
    ]


def _holds(allowed: Any, values: Array) -> Array:
    if values.dtype.kind == "U":
        return np.isin(values, allowed.options)
    return (values >= allowed[0]) & (values <= allowed[1])


def index_rows(result: "xr.Dataset") -> list[list[str]]:
    """One output's parameters, the most telling first, each with its two indices as text."""
    rows = []
    for name in result.parameter.values[np.argsort(-result.total.values, kind="stable")]:
        own = result.sel(parameter=name)
        cells = [describe_index(float(own[key]), float(own[f"{key}_error"])) for key in INDICES]
        rows.append([str(name), *cells])
    return rows


def describe_index(value: float, error: float) -> str:
    """An index with its standard error."""
    return "does not vary" if np.isnan(value) else f"{value:z.3f} ± {error:.3f}"
