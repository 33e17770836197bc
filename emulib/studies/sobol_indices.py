"""Which parameters an output depends on: Sobol's shares of its variance.

SciPy computes them, by the estimators of Saltelli et al. (2010), Comput. Phys. Commun. 181, 259.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis, Output, shared_axes
from emulib.data.ranges import describe_range
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.jit.compiler import compile
from emulib.parts.settings import check_is_emulator, check_whole_number
from emulib.progress import track
from emulib.sampler import moved
from emulib.studies.boxes import inner_box
from emulib.studies.scoring import coordinate
from emulib.validation.domain_coverage import describe_share
from emulib.validation.options import within_options
from emulib.validation.result import node_sizes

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
    grid = _thinned_grid(model)

    results, notes = [], _describe_box(box, model.space)
    for own in track(outputs, "sensitivity"):
        thinned = attrs.evolve(own, axes=[grid[dim] for dim in own.dims])
        indices, weights, in_logs = _node_indices(model, thinned, box, samples, seed)
        if in_logs:
            notes.append(f"{own.name} varies by decades, so its indices are those of its logarithm")
        results.append(_averaged(indices, weights, thinned.axes).expand_dims(output=[own.name]))
    result = xr.merge(results, compat="no_conflicts", join="outer")
    result = result.sel(output=[own.name for own in outputs]).assign_coords(
        parameter=list(box.names)
    )
    notes += [_WEIGHTING] if any(own.axes for own in outputs) else []
    notes += model.card.unpredicted().values()
    method = f"from {samples} samples; ± is the standard error of the sampling"
    return result.assign_attrs(method=method, notes="\n".join(notes))


def work_of_a_sample(model: Emulator) -> int:
    """About how many rows the model's learners predict for each of `sensitivity`'s samples."""
    grid = _thinned_grid(model)
    rows = sum(math.prod(len(grid[dim]) for dim in output.dims[:-1]) for output in model.outputs)
    return (len(model.space) + 2) * rows


def _thinned_grid(model: Emulator) -> dict[str, Axis]:
    last = {output.dims[-1] for output in model.outputs if output.axes}
    grid = shared_axes(model.outputs)
    for name, axis in grid.items():
        most = _NODES_OF_A_LAST_AXIS if name in last else _NODES_OF_ANOTHER
        nodes = np.linspace(0, len(axis) - 1, min(most, len(axis))).round().astype(int)
        grid[name] = attrs.evolve(axis, values=axis.values[nodes])
    return grid


def _node_indices(
    model: Emulator, output: Output, box: ParameterSpace, samples: int, seed: int
) -> tuple[Array, Array, bool]:
    """The Sobol indices at each node of an output, as (repeats, 2, parameters, *nodes).

    Also each node's weight, and whether the indices are those of the logarithm.
    """
    from scipy.stats import qmc, sobol_indices, uniform

    own = model.output(output.name)
    function = compile(lambda points: own.from_target(model._target_at(own, points, output.grid)))

    def predicted(unit: Array) -> Array:
        points = moved(box.from_unit(unit), box, model.space)
        return function(points, [], len(points) * math.prod(output.shape)).astype(float)

    pilot = predicted(qmc.Sobol(len(box), rng=seed).random(samples // 4))
    # Over decades, a few of the points would hold all the variance, and the indices not converge.
    in_logs = bool(output.log and np.median(pilot.max(axis=0) / pilot.min(axis=0)) > _DECADES)
    weights = np.var(np.log(pilot) if in_logs else pilot / node_sizes(pilot), axis=0)

    def by_node(unit: Array) -> Array:
        values = predicted(unit.T).reshape(unit.shape[1], -1).T
        # SciPy fails on a single output of a single parameter, so one node is given twice.
        values = np.vstack([values, values[:1]])
        return np.log(values) if in_logs else values

    repeats = (
        sobol_indices(
            func=by_node, n=samples // _REPEATS, dists=[uniform] * len(box), rng=[seed, i]
        )
        for i in range(_REPEATS)
    )
    indices = np.array([(each.first_order[:-1].T, each.total_order[:-1].T) for each in repeats])
    indices = indices.reshape(_REPEATS, 2, len(box), *output.shape)
    return indices, np.where(weights > _ROUNDING**2, weights, 0), in_logs


def _averaged(indices: Array, weights: Array, axes: Sequence[Axis]) -> "xr.Dataset":
    """One output's result: `_node_indices` averaged over all its axes, and over all but each."""
    import xarray as xr

    dims = [f"{a.name}_" if a.name in (*INDICES, "output", "parameter") else a.name for a in axes]
    coords = {dim: coordinate(dim, axis) for dim, axis in zip(dims, axes, strict=True)}
    repeats = {
        name: (("a repeat", "parameter", *dims), indices[:, i]) for i, name in enumerate(INDICES)
    }
    weighted = xr.Dataset(repeats).weighted(xr.DataArray(weights, dims=dims))
    result = xr.Dataset(coords=coords)
    for kept in (None, *dims):
        for name, means in weighted.mean([dim for dim in dims if dim != kept]).items():
            key = f"{name}_along_{kept}" if kept else name
            result[key] = means.mean("a repeat", skipna=False)
            result[f"{key}_error"] = means.std("a repeat", skipna=False, ddof=1) / math.sqrt(
                _REPEATS
            )
    return result


def _describe_box(box: ParameterSpace, space: ParameterSpace) -> list[str]:
    cut = [name for name in space.names if box.ranges[name] != space.ranges[name]]
    if not cut:
        return []
    ranges = ", ".join(f"{name} {describe_range(box.ranges[name])}" for name in cut)
    probes = Table(space, space.sample(_PROBES))
    share = box.contains(within_options(probes, box).points).sum() / max(len(probes), 1)
    reason = "; the indices need independent parameters, which the constraints would tie"
    return [
        f"the parameters vary only in a box that is {describe_share(share)} of the "
        f"domain, with {ranges}{reason if space.constraints else ''}"
    ]


def index_rows(result: "xr.Dataset") -> list[list[str]]:
    """One output's parameters, the most telling first, each with its two indices as text."""
    table = result[[*INDICES, *(f"{key}_error" for key in INDICES)]].to_dataframe()
    return [
        [str(name), *(describe_index(row[key], row[f"{key}_error"]) for key in INDICES)]
        for name, row in table.sort_values("total", ascending=False, kind="stable").iterrows()
    ]


def describe_index(value: float, error: float) -> str:
    """An index with its standard error."""
    return "does not vary" if np.isnan(value) else f"{value:z.3f} ± {error:.3f}"
