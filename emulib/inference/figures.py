"""Pictures of a posterior."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.errors import UnsupportedError
from emulib.plots import label, new_figure, scale_axis

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def corner_plot(samples: "xr.Dataset") -> "Figure":
    """Histograms of the parameters that vary, and the 68% and 95% regions of each pair."""
    import corner
    from matplotlib.figure import Figure

    varied = {n: own for n, own in samples.items() if own.dtype.kind in "fi" and np.ptp(own.values)}
    if not varied:
        raise UnsupportedError("no parameter with numbers for values varies, so there is no corner")
    logs = [
        own.attrs.get("scale") == "log" and own.max() > 10 * own.min() for own in varied.values()
    ]
    side = 1.5 + 1.5 * len(varied)
    return corner.corner(
        np.column_stack([own.values.ravel() for own in varied.values()]),
        labels=list(varied),
        fig=Figure(figsize=(side, side), dpi=130),
        axes_scale=["log" if log else "linear" for log in logs],
        bins=30,
        color="C0",
        levels=(0.68, 0.95),
        smooth=1.0,
        max_n_ticks=4,
        plot_datapoints=False,
        plot_density=False,
        fill_contours=True,
    )


def fit_plot(fits: Sequence["xr.Dataset"], model: Any) -> "Figure":
    """A panel for each observation: along its axis if just one varies, and else in its order."""
    if not fits:
        raise UnsupportedError("this posterior holds no predictions to draw")
    columns = min(len(fits), 3 if len(fits) < 10 else 5)
    rows = math.ceil(len(fits) / columns)
    figure, panels = new_figure(rows, columns, (2 + 3 * columns, 1 + 2.4 * rows))
    for panel, fit in zip(panels.flat, fits, strict=False):
        output = model.output(fit.attrs["output"])
        varied = [axis for axis in output.axes if np.ptp(fit[axis.name].values)]
        x = np.arange(fit.measured.size)
        if len(varied) == 1:
            x = fit[varied[0].name].values
            scale_axis(panel, varied[0])
        else:
            panel.set(xlabel="value, in order" * (len(x) > 1), xticks=x[:: 1 + len(x) // 6])
        for ends, width, words in (([0, 3], 5, "predicted, 95%"), ([1, 2], 9, "predicted, 68%")):
            panel.vlines(x, *fit.predicted.values[ends], lw=width, alpha=width / 14, label=words)
        panel.errorbar(x, fit.measured, fit.error, fmt="k.", lw=1, label="measured")
        panel.set_xlabel(textwrap.fill(panel.get_xlabel(), 32))
        panel.set(ylabel=textwrap.fill(label(output), 24), yscale="log" if output.log else "linear")
    for panel in panels.flat[len(fits) :]:
        panel.remove()
    panels[0, 0].legend(fontsize="small")
    return figure
