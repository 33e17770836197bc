"""The report's pictures. Each fits a phone's screen, and a wider page sets them side by side."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Output
from emulib.data.space import ParameterSpace
from emulib.emulator import Emulator
from emulib.plots import (
    colours,
    new_figure,
    plot_error_along,
    scale_axis,
    scale_errors,
    scale_parameter,
    slices,
)
from emulib.studies.plots import draw_indices_along, indexed_axes, plot_curves
from emulib.text import one_line
from emulib.validation.result import Validation, node_sizes
from emulib.validation.verdicts import FEWEST_RUNS, LARGEST_PULL

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

WIDTH = 4.0
"""In inches. On a window of 390 pixels, small type is then 10 pixels high."""
_MOST_CURVES = 5
_PROBES = 256
_FEW_NODES = 20
_MANY_DOTS = 300


def new_panel(height: float = 2.9) -> Any:
    """The one panel of a new figure."""
    return new_figure(size=(WIDTH, height))[1].item()


def legend_below(panel: Any, columns: int = 3) -> None:
    """Put a panel's legend under it, where it hides nothing."""
    style = {"fontsize": "small", "frameon": False, "columnspacing": 1, "handlelength": 1.2}
    panel.figure.legend(loc="outside lower center", ncols=columns, **style)


def against_axes(validation: Validation, output: Output) -> Iterator["Figure"]:
    """The size of the error along each of an output's axes."""
    for axis in reversed(output.axes):
        plot_error_along(panel := new_panel(), validation, axis, output.name)
        yield panel.figure


def against_parameters(
    space: ParameterSpace, points: Array, sizes: Array, label: str, marked: Array
) -> Iterator["Figure"]:
    """A relative size for each point, over each parameter's whole range. `marked` is a mask."""
    alpha = 0.7 if len(sizes) < _MANY_DOTS else 0.35
    for first in range(0, len(space), 2):
        names = space.names[first : first + 2]
        figure, (panels,) = new_figure(1, len(names), (WIDTH, 2.0), sharey=True)
        for panel, name, column in zip(panels, names, points.T[first:], strict=False):
            panel.plot(column, 100 * sizes, "o", markersize=3.5, markeredgewidth=0, alpha=alpha)
            panel.plot(column[marked], 100 * sizes[marked], "X", color="C3")
            scale_parameter(panel, "x", name, space.ranges[name])
        scale_errors(panels[0], 100 * sizes)
        panels[0].set_ylabel(label)
        yield figure


def residuals(validation: Validation, output: Output, rows: Sequence[int]) -> Iterator["Figure"]:
    """The signed error of a few runs along the last axis, at some nodes of the other axes."""
    axis = output.axes[-1]
    for row, errors in zip(rows, validation.errors(output.name)[rows], strict=True):
        panel, curves = new_panel(), errors.reshape(-1, len(axis))
        shown = slices(output, _MOST_CURVES, np.nanargmax(np.abs(curves)) // len(axis))
        for (i, label), colour in zip(shown.items(), colours(len(shown)), strict=True):
            dots = "." if len(axis) < _FEW_NODES or np.isnan(curves[i]).any() else ""
            panel.plot(axis.values, 100 * curves[i], label=label, color=colour, lw=1, marker=dots)
        scale_axis(panel, axis)
        title = one_line(f"run {validation.truth.ids[row]}")[:32]
        panel.set_title(title, fontsize="medium", parse_math=False)
        panel.set_ylabel("error [%]")
        if len(output.axes) > 1:
            legend_below(panel, 3 if len(output.axes) == 2 else 1)
        yield panel.figure


def coverage(validation: Validation, output: Output) -> Iterator["Figure"]:
    """The share of values beyond so many error bars; and within one and two, on the last axis."""
    from scipy.stats import ecdf, halfnorm

    pulls = np.abs(validation.pulls(output.name))
    panel, steps, outer = new_panel(), np.linspace(0, LARGEST_PULL, 201), validation.cover.outer
    parts = {"all runs": pulls}
    if len(np.unique(validation.groups[outer])) >= FEWEST_RUNS:
        parts["outer tenth of the domain"] = pulls[outer]
    for label, part in parts.items():
        panel.plot(steps, 100 * ecdf(part[~np.isnan(part)]).sf.evaluate(steps), label=label)
    panel.plot(steps, 100 * halfnorm.sf(steps), "--", color="grey", label="normal distribution")
    panel.set(xlabel="error bars", ylabel="share of values beyond [%]", yscale="log")
    panel.set(xlim=(0, LARGEST_PULL), ylim=(0.01, 130))
    panel.yaxis.set_major_formatter("{x:g}")
    panel.legend(fontsize="small", loc="upper right")
    yield panel.figure

    for axis in output.axes[-1:]:
        panel, by_node = new_panel(), np.ma.masked_invalid(pulls.reshape(-1, len(axis)))
        for n, colour in ((2, "C2"), (1, "C0")):
            shares = 100 * (by_node <= n).mean(axis=0)
            panel.plot(axis.values, shares, colour, marker=".", label=f"within {n} sigma")
            panel.axhline(100 * halfnorm.cdf(n), linestyle="--", color="grey")
        scale_axis(panel, axis)
        panel.set(ylabel="share of values [%]", ylim=(0, 103))
        panel.legend(fontsize="small", loc="lower right")
        yield panel.figure


def learning(curve: "xr.Dataset", own: tuple[int, float] | None) -> "Figure":
    """One output's learning curve. `own` is the model's runs and error, if it was itself tested."""
    plot_curves(curve, panel := new_panel())
    if own:
        panel.plot(own[0], 100 * own[1], "*", color="C2", markersize=12, label="the model itself")
        ticks = [*curve.runs.values, own[0]]
        panel.set_xticks(ticks, map(str, ticks))
        scale_errors(panel, 100 * np.hstack([curve.held_out, curve.in_sample, own[1]]))
        panel.legend(fontsize="small")
    return panel.figure


def indices_along(indices: "xr.Dataset") -> Iterator["Figure"]:
    """One output's total Sobol indices along each of its axes."""
    for dim in indexed_axes(indices):
        draw_indices_along(panel := new_panel(3.3), indices, dim)
        legend_below(panel)
        yield panel.figure


def claimed_errors(model: Emulator, output: Output) -> Iterator["Figure"]:
    """The rms of a model's relative error bars at points all over its domain."""
    points = np.vstack([model.space.sample(_PROBES), model.training_points])[:_PROBES]
    sigma = model._sigma(output, points, output.grid)
    if not output.log:
        sigma = sigma / node_sizes(model.function(output, output.grid)(points))
    sizes = np.sqrt(np.mean(sigma.reshape(len(points), -1) ** 2, axis=1))
    unmarked = np.zeros(len(points), bool)
    return against_parameters(model.space, points, sizes, "rms error bar [%]", unmarked)
