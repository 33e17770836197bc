"""The report's pictures."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.outputs import Output
from emulib.data.space import ParameterSpace
from emulib.emulator import Emulator
from emulib.numerics.arrays import Array
from emulib.plots import (
    colours,
    new_figure,
    plain_ticks,
    plot_error_along,
    scale_axis,
    scale_parameter,
)
from emulib.text import assignments, one_line
from emulib.uncertainty.cover import domain_points
from emulib.uncertainty.validation import Validation, node_sizes
from emulib.uncertainty.verdicts import FEWEST_RUNS

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_WIDTH = 9.0
_MOST_CURVES = 8
_PROBES = 256
_FEW_NODES = 20
_MANY_DOTS = 300
_MOST_SIGMAS = 10


def _panels(
    count: int, most_columns: int, height: float, **options: Any
) -> tuple["Figure", list[Any]]:
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    figure, grid = new_figure(rows, columns, (_WIDTH, 0.3 + height * rows), **options)
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def _log_scale(panel: Any, values: Array) -> None:
    """A logarithmic y axis with plain numbers, where the values span enough to need one."""
    if 0 < 10 * np.min(values) < np.max(values):
        panel.set_yscale("log")
        plain_ticks(panel.yaxis, np.max(values) / np.min(values))
    else:
        panel.set_ylim(0, 1.1 * np.max(values) or 1)


def against_axes(validation: Validation, output: Output) -> "Figure":
    """The size of the error along each of an output's axes."""
    figure, panels = _panels(len(output.axes), 2, 3.0)
    for panel, axis in zip(panels, reversed(output.axes), strict=True):
        plot_error_along(panel, validation, axis, output.name)
    return figure


def against_parameters(
    space: ParameterSpace, points: Array, sizes: Array, label: str, marked: Array
) -> "Figure":
    """A relative size for each point, over each parameter's whole range. `marked` is a mask."""
    figure, panels = _panels(len(space), 4, 2.2, sharey=True)
    alpha = 0.7 if len(sizes) < _MANY_DOTS else 0.35
    for panel, (name, allowed), column in zip(panels, space.ranges.items(), points.T, strict=True):
        panel.plot(column, 100 * sizes, "o", markersize=3.5, markeredgewidth=0, alpha=alpha)
        panel.plot(column[marked], 100 * sizes[marked], "X", color="C3")
        scale_parameter(panel, "x", name, allowed)
    _log_scale(panels[0], 100 * sizes)
    figure.supylabel(label, fontsize="medium")
    return figure


def residuals(validation: Validation, output: Output, rows: Sequence[int]) -> "Figure":
    """The signed error of a few runs along the last axis, at some nodes of the other axes."""
    figure, panels = _panels(len(rows), 3, 2.6)
    errors = validation.errors(output.name)
    *others, axis = output.axes
    cells = list(np.ndindex(output.shape[:-1]))
    spread_out = np.linspace(0, len(cells) - 1, _MOST_CURVES - 1).round().astype(int)
    for panel, row in zip(panels, rows, strict=True):
        curves = errors[row].reshape(len(cells), -1)
        worst = np.nanargmax(np.abs(curves)) // len(axis)
        shown = np.union1d(spread_out, worst)
        for i, colour in zip(shown, colours(len(shown)), strict=True):
            nodes = {a.name: a.values[j] for a, j in zip(others, cells[i], strict=True)}
            dots = "." if len(axis) < _FEW_NODES or np.isnan(curves[i]).any() else ""
            style = {"color": colour, "linewidth": 1, "marker": dots}
            panel.plot(axis.values, 100 * curves[i], label=assignments(nodes, 3), **style)
        scale_axis(panel, axis)
        title = one_line(f"run {validation.truth.ids[row]}")[:32]
        panel.set_title(title, fontsize="medium", parse_math=False)
        if len(cells) > 1:
            panel.legend(fontsize="xx-small", ncols=2, handlelength=1, framealpha=0.5)
    panels[0].set_ylabel("error [%]")
    return figure


def coverage(validation: Validation, output: Output) -> "Figure":
    """The share of values beyond so many error bars; and within one and two, on the last axis."""
    figure, panels = _panels(2 if output.axes else 1, 2, 3.0)
    pulls = np.abs(validation.pulls(output.name))
    _draw_tails(panels[0], validation, pulls)
    if output.axes:
        axis = output.axes[-1]
        pulls = pulls.reshape(-1, len(axis))
        counts = np.sum(~np.isnan(pulls), axis=0)
        known = counts > 0
        for sigmas, colour in ((2, "C2"), (1, "C0")):
            shares = 100 * np.sum(pulls <= sigmas, axis=0)[known] / counts[known]
            panels[1].plot(axis.values[known], shares, colour, marker=".", label=f"within {sigmas}")
            panels[1].axhline(100 * math.erf(sigmas / math.sqrt(2)), linestyle="--", color="grey")
        scale_axis(panels[1], axis)
        panels[1].set(ylabel="share of values [%]", ylim=(0, 103))
        panels[1].legend(fontsize="small", loc="lower right")
    return figure


def _draw_tails(panel: Any, validation: Validation, pulls: Array) -> None:
    steps = np.linspace(0, _MOST_SIGMAS, 201)
    parts = {"all runs": pulls}
    outer = validation.cover.outer
    if len(np.unique(validation.groups[outer])) >= FEWEST_RUNS:
        parts["outer tenth of the domain"] = pulls[outer]
    for label, part in parts.items():
        ordered = np.sort(part[~np.isnan(part)])
        beyond = 1 - np.searchsorted(ordered, steps, "left") / len(ordered)
        panel.plot(steps, 100 * beyond, label=label)
    normal = [100 * math.erfc(step / math.sqrt(2)) for step in steps]
    panel.plot(steps, normal, "--", color="grey", label="normal distribution")
    panel.set(xlabel="error bars", ylabel="share of values beyond [%]", yscale="log")
    panel.set(xlim=(0, _MOST_SIGMAS), ylim=(0.01, 130))
    panel.yaxis.set_major_formatter("{x:g}")
    panel.legend(fontsize="small", loc="upper right")


def learning(curve: "xr.Dataset", own: tuple[int, float] | None) -> "Figure":
    """One output's learning curve. `own` is the model's runs and error, if it was itself tested."""
    figure, (panel,) = _panels(1, 1, 3.0)
    panel.plot(curve.runs, 100 * curve.held_out, "o-", label="held-out runs")
    panel.plot(curve.runs, 100 * curve.in_sample, "s--", label="training runs")
    runs = list(curve.runs.values)
    errors = [*curve.held_out.values, *curve.in_sample.values]
    if own:
        label = "the model itself, on held-out runs"
        panel.plot(own[0], 100 * own[1], "*", color="C2", markersize=12, label=label)
        runs.append(own[0])
        errors.append(own[1])
    panel.set(xscale="log", xlabel="training runs", ylabel="mean size of error [%]")
    panel.set_xticks(runs, [str(count) for count in runs])
    panel.set_xticks([], minor=True)
    _log_scale(panel, 100 * np.array(errors))
    panel.legend(fontsize="small")
    return figure


def claimed_errors(model: Emulator, output: Output) -> "Figure":
    """The rms of a model's relative error bars at points all over its domain."""
    points = np.vstack([domain_points(model.space, _PROBES), model.training_points])[:_PROBES]
    sigma = model.sigma(output, points, output.grid)
    if not output.log:
        sigma = sigma / node_sizes(model.function(output, output.grid)(points))
    sizes = np.sqrt(np.mean(sigma.reshape(len(points), -1) ** 2, axis=1))
    unmarked = np.zeros(len(points), bool)
    return against_parameters(model.space, points, sizes, "rms error bar [%]", unmarked)
