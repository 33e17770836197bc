"""Pictures of the studies' results. Each function returns a matplotlib figure."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.outputs import Axis
from emulib.errors import SettingError
from emulib.plots import new_figure, plain_text, plain_ticks, scale_axis, scale_errors
from emulib.studies.scoring import STATISTICS

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_MOST_TICKS = 12
_MOST_LINES = 8
_PARTS = {
    "held_out": ("held out", "k", "o-"),
    "in_sample": ("in sample", "k", "o--"),
    "bias_squared": ("bias²", "C0", "s-"),
    "variance": ("variance", "C1", "^-"),
    "noise": ("noise", "C2", ":"),
}


def plot_curves(
    results: "xr.Dataset | Mapping[str, xr.Dataset]",
    panel: Any = None,
    *,
    output: str | None = None,
) -> "Figure":
    """Held-out errors as lines, and in-sample errors dashed.

    Parameters
    ----------
    results : xarray.Dataset, or a mapping of names to them
        From `sweep` or `learning_curve`.
    panel : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    output : str, optional
        By default, the first.
    """
    named: Any = {"": results} if hasattr(results, "coords") else results
    curves = {name: _one_output(result, output, "held_out", 1) for name, result in named.items()}
    if any("variance" in curve for curve in curves.values()):
        raise SettingError(
            "this result holds mean squares, not relative errors; draw it with plot_bias_variance"
        )
    kinds = {(curve.held_out.dims, curve.attrs.get("statistic")) for curve in curves.values()}
    if len(kinds) != 1:
        raise SettingError(
            f"the results must share one dimension and one statistic, and have {kinds or 'none'}"
        )
    (dim,), statistic = kinds.pop()
    panel = panel or new_figure()[1].item()
    hollow = {"markersize": 4, "markerfacecolor": "none"}
    for name, curve in curves.items():
        x, curve = _places(curve, dim)
        (line,) = panel.plot(x, 100 * curve.held_out, "o-", ms=4, label=plain_text(name) or None)
        panel.plot(x, 100 * curve.in_sample, "o--", color=line.get_color(), **hollow)
    grey = "0.4" if len(curves) > 1 else line.get_color()
    panel.plot([], [], "o-", color=grey, markersize=4, label="held out")
    panel.plot([], [], "o--", color=grey, label="in sample", **hollow)
    _horizontal(panel, curve[dim], np.hstack([each[dim] for each in curves.values()]))
    scale_errors(
        panel, 100 * np.hstack([[each.held_out, each.in_sample] for each in curves.values()])
    )
    panel.set_ylabel(f"{STATISTICS.get(statistic or '', 'error')} [%]")
    panel.legend(fontsize="small")
    return panel.figure


def plot_matrix(
    result: "xr.Dataset", panel: Any = None, *, output: str | None = None, variable: str = "error"
) -> "Figure":
    """A cross-dataset matrix. A cell is framed if its sets share runs.

    Parameters
    ----------
    result : xarray.Dataset
        From `cross_matrix`.
    panel : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    output : str, optional
        By default, the first.
    variable : {"error", "held_out"}
    """
    from matplotlib.colors import LogNorm
    from matplotlib.patches import Rectangle

    result = _one_output(result, output, variable, 2).transpose("train", "test")
    values = 100 * result[variable].values
    rows, columns = values.shape
    panel = panel or new_figure(size=(3.2 + 0.36 * max(columns, 6), 2 + 0.32 * rows))[1].item()
    # An interpolator's error on its own runs is rounding, and would take up most of the colours.
    unseen = values[(result.shared < result.runs).values & (values > 0)]
    coloured = next(cells for cells in (unseen, values[values > 0], np.ones(1)) if cells.size)
    low, high = coloured.min(), max(coloured.max(), 1.2 * coloured.min())
    norm = LogNorm(low, high, clip=True)
    image = panel.imshow(np.maximum(values, low), norm=norm, cmap="viridis_r", aspect="auto")
    framed = (result.shared.values > 0) & (variable == "error")
    for (i, j), value in np.ma.ndenumerate(np.ma.masked_invalid(values)):
        digits = f"{value:.2g}" if value < 10 else f"{value:.0f}"
        text = "~0" if value < min(0.01, low / 2) else digits
        colour = "w" if norm(max(value, low)) > 0.5 else "k"
        panel.text(j, i, text, ha="center", va="center", color=colour, fontsize="x-small")
    for i, j in np.argwhere(framed):
        panel.add_patch(Rectangle((j - 0.46, i - 0.46), 0.92, 0.92, fill=False, ec="C3", lw=1.1))
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    panel.set_xticks(range(columns), map(plain_text, result.test.values), **slanted)
    panel.set_yticks(range(rows), map(plain_text, result.train.values))
    key = " (framed: it shares runs with the training set)" if framed.any() else ""
    panel.set(xlabel=f"test set{key}", ylabel="training set")
    panel.grid(False)
    label = f"{STATISTICS.get(result.attrs.get('statistic', ''), 'error')} [%]"
    bar = panel.figure.colorbar(image, ax=panel, label=label, pad=0.02)
    plain_ticks(bar.ax.yaxis, high / low)
    return panel.figure


def plot_bias_variance(
    result: "xr.Dataset", panel: Any = None, *, output: str | None = None
) -> "Figure":
    """The parts of the error: as bars, or along the result's one other dimension.

    Parameters
    ----------
    result : xarray.Dataset
        From `bias_variance`, with or without `along`; or several, joined by `xarray.concat`.
    panel : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    output : str, optional
        By default, the first.
    """
    result = _one_output(result, output, "bias_squared", 0, 1)
    panel = panel or new_figure()[1].item()
    parts = {name: style for name, style in _PARTS.items() if name != "noise" or result.noise.any()}
    dim = result.bias_squared.dims[0] if result.bias_squared.ndim else None
    if dim is None or not _is_numeric(result[dim]):
        groups = [""] if dim is None else [plain_text(value) for value in result[dim].values]
        width = 0.8 / len(parts)
        for i, (name, (label, colour, style)) in enumerate(parts.items()):
            x = np.arange(len(groups)) + (i + 0.5) * width - 0.4
            panel.bar(x, result[name], width, label=label, color="0.7" if "--" in style else colour)
        panel.set_xticks(range(len(groups)), groups)
        panel.set_xlabel(plain_text(dim or "part of the error"))
    else:
        x, result = _places(result, dim)
        size = 4 if len(x) < 30 else 0
        for name, (label, colour, style) in parts.items():
            y = result[name].broadcast_like(result.bias_squared)
            panel.plot(x, y.where(y > 0), style, color=colour, label=label, markersize=size)
        _horizontal(panel, result[dim], x)
    scale_errors(panel, np.concatenate([result[name].values.ravel() for name in parts]), decades=12)
    units = str(result.error_units.values.flat[0]).replace("^2", "²")
    panel.set_ylabel(f"mean square error [{plain_text(units)}]")
    panel.legend(fontsize="small")
    return panel.figure


def plot_sensitivity(result: "xr.Dataset", *, output: str | None = None) -> "Figure":
    """Sobol indices as bars, beside the total index along each axis. Errors are one sigma.

    Parameters
    ----------
    result : xarray.Dataset
        From `sensitivity`.
    output : str, optional
        By default, each has a row.
    """
    _one_output(result, output, "total", 1)  # refuses another kind of result
    names = [output] if output else np.atleast_1d(result.output.values).tolist()
    rows = [_one_output(result, name, "total", 1) for name in names]
    columns = 1 + max(len(indexed_axes(row)) for row in rows)
    height = max(2.8, 0.9 + 0.22 * result.sizes["parameter"])
    figure, grid = new_figure(len(rows), columns, (9.0, height * len(rows)))
    for (bars, *panels), name, row in zip(grid, names, rows, strict=True):
        _draw_indices(bars, row.sortby("total", ascending=False), name)
        dims = indexed_axes(row)
        for panel, dim in zip(panels, dims, strict=False):
            draw_indices_along(panel, row, dim)
        if dims:
            panel.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        for spare in panels[len(dims) :]:
            spare.remove()
    return figure


def indexed_axes(indices: "xr.Dataset") -> list[Any]:
    """The axes along which one output's result of `sensitivity` has indices."""
    dims = [dim for dim in indices.dims if dim != "parameter"]
    return [dim for dim in dims if indices[f"total_along_{dim}"].count()]


def _draw_indices(panel: Any, result: "xr.Dataset", name: str) -> None:
    y = np.arange(result.sizes["parameter"])
    for key, shift, colour in (("first_order", -0.2, "0.7"), ("total", 0.2, "0.3")):
        values, errors = np.nan_to_num([result[key], result[f"{key}_error"]])
        panel.barh(y + shift, values, 0.4, xerr=errors, color=colour, label=key.replace("_", " "))
    panel.set_yticks(y, result.parameter.values)
    panel.set(xlabel=f"share of the variance of {name}", xlim=(0, None), ylim=(len(y) - 0.5, -0.5))
    panel.legend(fontsize="small", loc="lower right")


def draw_indices_along(panel: Any, indices: "xr.Dataset", dim: Any) -> None:
    """Draw along the axis `dim` the total indices of an output's 8 most telling parameters."""
    x = indices[dim].values
    for name in indices.sortby("total", ascending=False).parameter.values[:_MOST_LINES]:
        own = indices.sel(parameter=name)
        total, error = own[f"total_along_{dim}"], own[f"total_along_{dim}_error"]
        (line,) = panel.plot(x, total, ".-", markersize=3, label=name)
        panel.fill_between(x, total - error, total + error, color=line.get_color(), alpha=0.2, lw=0)
    _horizontal(panel, indices[dim], x)
    panel.set(ylabel="total index", ylim=(0, 1.05))


def _is_numeric(coordinate: "xr.DataArray") -> bool:
    return coordinate.dtype.kind in "fiu"


def _one_output(
    result: "xr.Dataset", output: str | None, variable: str, *dimensions: int
) -> "xr.Dataset":
    """A result's part for one output, in which `variable` has one of so many `dimensions`."""
    if variable not in result.data_vars:
        raise SettingError(
            f"this plot needs a result with {variable}; this one has {', '.join(map(str, result))}"
        )
    if "output" in result.dims:
        names = result.output.values.tolist()
        if output not in (None, *names):
            raise SettingError(f"output={output!r} is not among the result's, {', '.join(names)}")
        result = result.sel(output=output or names[0])
    if result[variable].ndim not in dimensions:
        raise SettingError(
            f"{variable} runs over {result[variable].dims}, and this plot shows {max(dimensions)}"
        )
    return result


def _places(result: "xr.Dataset", dim: Any) -> tuple[Any, "xr.Dataset"]:
    """Where to draw each entry: numbers in order, and anything else as text."""
    if not _is_numeric(result[dim]):
        return [plain_text(value) for value in result[dim].values], result
    result = result.sortby(dim)
    return result[dim].values, result


def _horizontal(panel: Any, coordinate: "xr.DataArray", values: Any) -> None:
    """Scale and label the x axis. A setting, unlike an output's axis, has a tick at each value."""
    about = coordinate.attrs
    if _is_numeric(coordinate):
        values = np.unique(values[np.isfinite(values)])
        wide = values[0] > 0 and values[-1] >= 8 * values[0]
        log = about.get("log", wide and np.ptp(np.diff(values)) > 1e-6 * values[-1])
        scale_axis(panel, Axis("x", values, "", bool(log), about.get("shift", 0.0)))
        if len(values) <= _MOST_TICKS and "units" not in about:
            panel.set_xticks(values, [f"{value:.4g}" for value in values])
            panel.set_xticks([], minor=True)
    name, units = about.get("long_name", coordinate.name), about.get("units")
    panel.set_xlabel(plain_text(f"{name} [{units}]" if units else name))
