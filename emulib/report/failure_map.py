"""The picture of where a simulator fails."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.space import logarithmic
from emulib.numerics.arrays import Array
from emulib.planning.failures import FailureRegion
from emulib.plots import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NODES = 100
_PROBES = 48
_MOST_PARAMETERS = 3


def failure_map(region: FailureRegion) -> "Figure":
    """The runs and the region, over each pair of its most telling parameters."""
    names = list(dict.fromkeys([*region.parameters, *region.space.names]))
    varied = [i for i in map(region.space.names.index, names) if np.ptp(region.runs.points[:, i])]
    pairs = list(
        itertools.combinations(varied[: min(max(len(region.parameters), 2), _MOST_PARAMETERS)], 2)
    )
    figure, (panels,) = new_figure(1, max(len(pairs), 1), (9.0, 3.6))
    if not pairs:
        _draw_line(panels[0], region, varied[0])
    for panel, pair in zip(panels, pairs, strict=False):
        shading = _draw_plane(panel, region, *pair)
    if len(region.parameters) > 2:
        figure.colorbar(shading, ax=panels, label="share in the region [%]")
    else:
        panels[0].fill([], [], color="C1", alpha=0.35, linewidth=0, label="the region")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    return figure


def _nodes(panel: Any, side: str, region: FailureRegion, column: int) -> Array:
    """Values across the runs of one parameter, which becomes the panel's axis `side`."""
    values, log = region.runs.points[:, column], logarithmic(region.runs.points)[column]
    panel.set(
        **{f"{side}label": region.space.names[column], f"{side}scale": "log" if log else "linear"}
    )
    if not log:
        panel.locator_params(axis=side, nbins=5)
    return (np.geomspace if log else np.linspace)(values.min(), values.max(), _NODES)


def _draw_runs(panel: Any, x: Array, y: Array, failed: Array) -> None:
    size = 4.0 if len(x) < 500 else 2.0
    panel.plot(
        x[~failed],
        y[~failed],
        "o",
        color="C0",
        markersize=size,
        markeredgewidth=0,
        label="succeeded",
    )
    panel.plot(x[failed], y[failed], "x", color="darkred", markersize=1.3 * size, label="failed")


def _draw_line(panel: Any, region: FailureRegion, column: int) -> None:
    runs, points = region.runs, np.repeat(region.runs.points[:1], _NODES, axis=0)
    points[:, column] = nodes = _nodes(panel, "x", region, column)
    panel.fill_between(nodes, 0, 1, region.contains(points), color="C1", alpha=0.35, linewidth=0)
    _draw_runs(panel, runs.points[:, column], runs.failed.astype(float), runs.failed)
    panel.set(ylabel="outcome", yticks=[0, 1], yticklabels=["succeeded", "failed"])


def _draw_plane(panel: Any, region: FailureRegion, across: int, up: int) -> Any:
    from matplotlib.colors import LinearSegmentedColormap

    runs = region.runs
    x, y = _nodes(panel, "x", region, across), _nodes(panel, "y", region, up)
    probes = np.random.default_rng(0).permutation(runs.points)[
        : _PROBES if len(region.parameters) > 2 else 1
    ]
    share = np.zeros((_NODES, _NODES))
    for probe in probes:
        points = np.tile(probe, (_NODES, _NODES, 1))
        points[..., across], points[..., up] = x, y[:, None]
        share += region.contains(points.reshape(-1, len(probe))).reshape(share.shape) / len(probes)
    shades = LinearSegmentedColormap.from_list(
        "", ["white", "#ffa44f" if len(probes) > 1 else "#ffd2ab"]
    )
    shading = panel.pcolormesh(x, y, 100 * share, cmap=shades, vmin=0, vmax=100)
    _draw_runs(panel, runs.points[:, across], runs.points[:, up], runs.failed)
    panel.use_sticky_edges = False
    panel.margins(0.02)
    return shading
