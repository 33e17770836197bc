"""The report's pictures."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.outputs import Output
from emulib.emulator import Emulator
from emulib.numerics.arrays import Array
from emulib.plots import colours, new_figure, plot_error_along, scale_axis
from emulib.uncertainty.validation import Validation

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_WIDTH = 9.0
_MOST_CURVES = 8
_PROBES = 256


def _panels(
    count: int, most_columns: int, height: float, **options: Any
) -> tuple["Figure", list[Any]]:
    rows = math.ceil(count / most_columns)
    figure, grid = new_figure(
        rows, math.ceil(count / rows), (_WIDTH, 0.3 + height * rows), **options
    )
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def _log_scale(panel: Any, values: Array) -> None:
    """A logarithmic y axis with plain numbers, where the values span enough to need one."""
    if 0 < 10 * np.min(values) < np.max(values):
        panel.set_yscale("log")
        panel.yaxis.set_major_formatter("{x:g}")
    else:
        panel.set_ylim(0, 1.1 * np.max(values) or 1)


def against_axes(validation: Validation, output: Output) -> "Figure":
    """The size of the error along each of an output's axes."""
    figure, panels = _panels(len(output.axes), 2, 3.0)
    for panel, axis in zip(panels, reversed(output.axes), strict=True):
        plot_error_along(panel, validation, axis, output.name)
        along = validation.along(axis.name, output.name)
        low, high = 100 * float(along.p50.min()), 100 * float(along.worst.max())
        if 0 < 15 * low < high:  # on a linear scale, the worst run would press the median flat
            panel.set(yscale="log", ylim=(low / 2, 5 * high))
            panel.yaxis.set_major_formatter("{x:g}")
    return figure


def against_parameters(
    names: Sequence[str], points: Array, sizes: Array, label: str, marked: list[int]
) -> "Figure":
    """A relative size for each point, against each of its parameters. The rows in `marked` stand out."""
    figure, panels = _panels(len(names), 4, 2.2, sharey=True)
    for panel, name, column in zip(panels, names, points.T, strict=True):
        panel.plot(
            column,
            100 * sizes,
            "o",
            markersize=3.5,
            markeredgewidth=0,
            alpha=0.7 if len(sizes) < 300 else 0.35,
        )
        panel.plot(column[marked], 100 * sizes[marked], "X", color="C3")
        panel.set_xlabel(name)
        panel.locator_params(axis="x", nbins=4)
    _log_scale(panels[0], 100 * sizes)
    figure.supylabel(label, fontsize="medium")
    return figure


def residuals(validation: Validation, output: Output, rows: Sequence[int]) -> "Figure":
    """The signed error of a few runs along the last axis, with a line for each of some nodes of the others."""
    figure, panels = _panels(len(rows), 3, 2.6)
    errors, axis = validation.errors(output.name), output.axes[-1]
    cells = list(np.ndindex(output.shape[:-1]))
    for panel, row in zip(panels, rows, strict=True):
        curves = errors[row].reshape(len(cells), -1)
        worst = np.nanargmax(np.abs(curves)) // len(axis)
        shown = np.union1d(
            np.linspace(0, len(cells) - 1, _MOST_CURVES - 1).round().astype(int), worst
        )
        for i, colour in zip(shown, colours(len(shown)), strict=True):
            text = ", ".join(
                f"{a.name} = {a.values[j]:.3g}" for a, j in zip(output.axes, cells[i], strict=False)
            )
            dots = "." if len(axis) < 20 or np.isnan(curves[i]).any() else ""
            panel.plot(
                axis.values, 100 * curves[i], color=colour, linewidth=1, marker=dots, label=text
            )
        scale_axis(panel, axis)
        panel.set_title(
            f"run {validation.truth.ids[row]}"[:32], fontsize="medium", parse_math=False
        )
        if len(cells) > 1:
            panel.legend(fontsize="xx-small", ncols=2, handlelength=1, framealpha=0.5)
    panels[0].set_ylabel("error [%]")
    return figure


def coverage(validation: Validation, output: Output) -> "Figure":
    """The share of values within so many error bars; and within one and two, along the last axis."""
    figure, panels = _panels(2 if output.axes else 1, 2, 3.0)
    pulls, steps = np.abs(validation.pulls(output.name)), np.linspace(0, 4, 81)
    ordered = np.sort(pulls[~np.isnan(pulls)])
    panels[0].plot(
        steps, 100 * np.searchsorted(ordered, steps, "right") / len(ordered), label="measured"
    )
    panels[0].plot(
        steps,
        [100 * math.erf(s / 2**0.5) for s in steps],
        "--",
        color="grey",
        label="normal distribution",
    )
    panels[0].set_xlabel("error bars")
    if output.axes:
        pulls = pulls.reshape(-1, output.shape[-1])
        counts = np.sum(~np.isnan(pulls), axis=0)
        for n, style in ((2, "C2"), (1, "C0")):
            shares = 100 * np.sum(pulls <= n, axis=0)[counts > 0] / counts[counts > 0]
            panels[1].plot(
                output.axes[-1].values[counts > 0], shares, style, marker=".", label=f"within {n}"
            )
            panels[1].axhline(100 * math.erf(n / 2**0.5), linestyle="--", color="grey")
        scale_axis(panels[1], output.axes[-1])
    for panel in panels:
        panel.set(ylabel="share of values [%]", ylim=(0, 103))
        panel.legend(fontsize="small", loc="lower right")
    return figure


def learning(curve: "xr.Dataset", own: tuple[int, float] | None) -> "Figure":
    """One output's learning curve. `own` is the model's number of runs and its error, where it was itself tested."""
    figure, (panel,) = _panels(1, 1, 3.0)
    panel.plot(curve.runs, 100 * curve.held_out, "o-", label="held-out runs")
    panel.plot(curve.runs, 100 * curve.in_sample, "s--", label="training runs")
    runs, errors = list(curve.runs.values), [*curve.held_out.values, *curve.in_sample.values]
    if own:
        panel.plot(
            own[0],
            100 * own[1],
            "*",
            color="C2",
            markersize=12,
            label="the model itself, on held-out runs",
        )
        runs, errors = [*runs, own[0]], [*errors, own[1]]
    panel.set(xscale="log", xlabel="training runs", ylabel="mean size of error [%]")
    panel.set_xticks(runs, [str(count) for count in runs])
    panel.set_xticks([], minor=True)
    _log_scale(panel, 100 * np.array(errors))
    panel.legend(fontsize="small")
    return figure


def claimed_errors(model: Emulator, output: Output) -> "Figure":
    """The rms of a model's relative error bars at points all over its domain."""
    points = model.space.from_unit(
        np.random.default_rng(0).random((64 * _PROBES, len(model.space)))
    )
    points = np.vstack([points[model.space.contains(points)], model.training_points])[:_PROBES]
    sigma = model.sigma(output, points, output.grid).reshape(len(points), -1)
    size = (
        1.0
        if output.log
        else np.sqrt(np.mean(model.function(output, output.grid)(points) ** 2)) or 1.0
    )
    sizes = np.sqrt(np.mean(sigma**2, axis=1)) / size
    return against_parameters(model.space.names, points, sizes, "rms error bar [%]", [])
