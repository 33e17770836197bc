"""The picture of where a simulator fails."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.arrays import Array
from emulib.data.ranges import from_unit, is_discrete
from emulib.generation.failure_regions import FailureRegion, sampled_space
from emulib.plots import scale_parameter
from emulib.report.figures import legend_below, new_panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NODES = 100
_PROBES = 48
_MOST_PARAMETERS = 3
_MANY_RUNS = 500
_SHADE = "#ffb870"


def failure_maps(region: FailureRegion) -> Iterator["Figure"]:
    """The runs and the region, over each pair of its most telling parameters."""
    columns = dict.fromkeys(
        map(region.space.names.index, [*region.parameters, *region.space.names])
    )
    varied = [column for column in columns if np.ptp(region.runs.points[:, column])]
    shown = varied[: min(max(len(region.parameters), 2), _MOST_PARAMETERS)]
    for pair in itertools.combinations(shown, min(len(shown), 2)):
        panel = new_panel(3.6)
        (_draw_plane if len(pair) == 2 else _draw_line)(panel, region, *pair)
        panel.fill([], [], color=_SHADE, linewidth=0, label="the region")
        legend_below(panel)
        yield panel.figure


def _cells(panel: Any, side: str, region: FailureRegion, column: int) -> tuple[Array, Array]:
    """Make one parameter the panel's axis `side`; return its cells' edges and their values."""
    name = region.space.names[column]
    allowed = sampled_space(region.runs).ranges[name]
    scale_parameter(panel, side, name, allowed)
    unit = np.linspace(0, 1, _NODES + 1)
    edges = from_unit(allowed, unit)
    if is_discrete(allowed):
        edges = np.linspace(allowed[0] - 0.5, allowed[1] + 0.5, _NODES + 1)
    return edges, from_unit(allowed, (unit[1:] + unit[:-1]) / 2)


def _draw_runs(panel: Any, x: Array, y: Array, failed: Array) -> None:
    size = 4.0 if len(x) < _MANY_RUNS else 2.0
    panel.plot(x[~failed], y[~failed], "o", color="C0", ms=size, mew=0, label="succeeded")
    panel.plot(x[failed], y[failed], "x", color="darkred", ms=1.3 * size, label="failed")


def _draw_line(panel: Any, region: FailureRegion, column: int) -> None:
    runs = region.runs
    points = np.repeat(runs.points[:1], _NODES, axis=0)
    edges, points[:, column] = _cells(panel, "x", region, column)
    panel.stairs(region.contains(points).astype(float), edges, fill=True, color=_SHADE)
    _draw_runs(panel, runs.points[:, column], runs.failed.astype(float), runs.failed)
    panel.set(
        ylabel="outcome", ylim=(-0.1, 1.1), yticks=[0, 1], yticklabels=["succeeded", "failed"]
    )


def _draw_plane(panel: Any, region: FailureRegion, across: int, up: int) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    runs = region.runs
    x_edges, x = _cells(panel, "x", region, across)
    y_edges, y = _cells(panel, "y", region, up)
    # A region in more parameters is averaged over the runs' values of the others.
    averaged = len(region.parameters) > 2
    probes = np.random.default_rng(0).permutation(runs.points)[: _PROBES if averaged else 1]
    share = np.zeros((_NODES, _NODES))
    for probe in probes:
        points = np.tile(probe, (_NODES, _NODES, 1))
        points[..., across] = x
        points[..., up] = y[:, None]
        share += region.contains(points.reshape(-1, len(probe))).reshape(share.shape) / len(probes)
    shades = LinearSegmentedColormap.from_list("", ["white", _SHADE])
    shading = panel.pcolormesh(x_edges, y_edges, 100 * share, cmap=shades, vmin=0, vmax=100)
    if averaged:
        panel.figure.colorbar(shading, label="share in the region [%]")
    _draw_runs(panel, runs.points[:, across], runs.points[:, up], runs.failed)
