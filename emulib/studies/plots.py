"""Pictures of the studies' results. Each draws on a matplotlib `panel`, or on a new figure, and returns the figure."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.errors import SettingError
from emulib.plots import new_figure
from emulib.studies.scoring import STATISTICS

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_MOST_TICKS = 12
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
    """A sweep or a learning curve, or several by name: held-out errors as lines, and in-sample errors dashed."""
    named: Any = {"": results} if hasattr(results, "coords") else results
    curves = {name: _one_output(result, output, "held_out", 1) for name, result in named.items()}
    if any("variance" in curve for curve in curves.values()):
        raise SettingError(
            "this result holds mean squares, not relative errors; draw it with plot_bias_variance"
        )
    if (
        len(
            kinds := {
                (curve.held_out.dims, curve.attrs.get("statistic")) for curve in curves.values()
            }
        )
        != 1
    ):
        raise SettingError(
            f"the results must share one dimension and one statistic, and have {kinds or 'none'}"
        )
    ((dim,), statistic), panel = kinds.pop(), panel or new_figure()[1][0, 0]
    for name, curve in curves.items():
        x, curve = _places(curve, dim)
        (line,) = panel.plot(x, 100 * curve.held_out, "o-", markersize=4, label=_text(name) or None)
        panel.plot(
            x,
            100 * curve.in_sample,
            "o--",
            markersize=4,
            color=line.get_color(),
            markerfacecolor="none",
        )
    grey = "0.4" if len(curves) > 1 else line.get_color()
    panel.plot([], [], "o-", color=grey, markersize=4, label="held out")
    panel.plot([], [], "o--", color=grey, markersize=4, markerfacecolor="none", label="in sample")
    _horizontal(panel, curve[dim], np.concatenate([curve[dim].values for curve in curves.values()]))
    _vertical(
        panel,
        100
        * np.concatenate([c[v].values for c in curves.values() for v in ("held_out", "in_sample")]),
    )
    panel.set_ylabel(f"{STATISTICS.get(statistic or '', 'error')} [%]")
    panel.legend(fontsize="small")
    return panel.figure


def plot_matrix(
    result: "xr.Dataset", panel: Any = None, *, output: str | None = None, variable: str = "error"
) -> "Figure":
    """The `error` or `held_out` of a cross-dataset matrix. A cell is framed if its sets share runs."""
    from matplotlib.colors import LogNorm
    from matplotlib.patches import Rectangle

    result = _one_output(result, output, variable, 2).transpose("train", "test")
    values, (rows, columns) = 100 * result[variable].values, result[variable].shape
    panel = panel or new_figure(size=(3.2 + 0.36 * max(columns, 6), 2 + 0.32 * rows))[1][0, 0]
    # An interpolator's error on its own runs is rounding, and would take up most of the colours.
    unseen = values[(result.shared.values < result.runs.values) & (values > 0)]
    scale = unseen if unseen.size else values[values > 0] if (values > 0).any() else np.ones(1)
    low, high = scale.min(), max(scale.max(), 1.2 * scale.min())
    norm = LogNorm(low, high, clip=True)
    image = panel.imshow(np.maximum(values, low), norm=norm, cmap="viridis_r", aspect="auto")
    for (i, j), value in np.ndenumerate(values):
        if not np.isnan(value):
            text = (
                f"{value:.0f}"
                if value >= 9.95
                else f"{value:.1f}"
                if value >= 0.995
                else f"{value:.2g}"
            )
            text = "~0" if value < min(0.01, low / 2) else text
            colour = "w" if value > 0 and norm(value) > 0.5 else "k"
            panel.text(j, i, text, ha="center", va="center", color=colour, fontsize="x-small")
            if variable == "error" and result.shared.values[i, j]:
                panel.add_patch(
                    Rectangle(
                        (j - 0.46, i - 0.46), 0.92, 0.92, fill=False, edgecolor="C3", linewidth=1.1
                    )
                )
    panel.set_xticks(
        range(columns),
        map(_text, result.test.values),
        rotation=45,
        ha="right",
        rotation_mode="anchor",
    )
    panel.set_yticks(range(rows), map(_text, result.train.values))
    framed = variable == "error" and result.shared.any()
    panel.set(
        xlabel="test set" + " (framed: it shares runs with the training set)" * bool(framed),
        ylabel="training set",
    )
    panel.grid(False)
    label = f"{STATISTICS.get(result.attrs.get('statistic', ''), 'error')} [%]"
    _plain_ticks(panel.figure.colorbar(image, ax=panel, label=label, pad=0.02).ax.yaxis, high / low)
    return panel.figure


def plot_bias_variance(
    result: "xr.Dataset", panel: Any = None, *, output: str | None = None
) -> "Figure":
    """The parts of the error: bars for one result, or along its one other dimension.

    That is the `along` of `bias_variance`, or one along which results were joined with
    `xarray.concat`.
    """
    result = _one_output(result, output, "bias_squared", 0, 1)
    panel = panel or new_figure()[1][0, 0]
    parts = {name: style for name, style in _PARTS.items() if name != "noise" or result.noise.any()}
    dim = result.bias_squared.dims[0] if result.bias_squared.ndim else None
    if dim is None or result[dim].dtype.kind not in "fiu":
        groups, width = (
            [""] if dim is None else list(map(_text, result[dim].values)),
            0.8 / len(parts),
        )
        for i, (name, (label, colour, style)) in enumerate(parts.items()):
            x = np.arange(len(groups)) + (i + 0.5) * width - 0.4
            panel.bar(x, result[name], width, label=label, color="0.7" if "--" in style else colour)
        panel.set_xticks(range(len(groups)), groups)
        panel.set_xlabel(_text(dim or "part of the error"))
    else:
        x, result = _places(result, dim)
        for name, (label, colour, style) in parts.items():
            y, size = result[name].broadcast_like(result.bias_squared), 4 if len(x) < 30 else 0
            panel.plot(x, y.where(y > 0), style, color=colour, label=label, markersize=size)
        _horizontal(panel, result[dim], x)
    _vertical(panel, np.concatenate([result[name].values.ravel() for name in parts]), decades=12)
    units = str(result.error_units.values.flat[0]).replace("^2", "²")
    panel.set_ylabel(f"mean square error [{_text(units)}]")
    panel.legend(fontsize="small")
    return panel.figure


def _text(value: Any) -> str:
    return str(value).replace("$", r"\$")


def _one_output(
    result: "xr.Dataset", output: str | None, variable: str, *dimensions: int
) -> "xr.Dataset":
    if variable not in result.data_vars:
        raise SettingError(
            f"this plot needs a result with {variable}; this one has {', '.join(map(str, result))}"
        )
    if "output" in result.dims:
        if output not in (None, *(names := result.output.values.tolist())):
            raise SettingError(f"output={output!r} is not among the result's, {', '.join(names)}")
        result = result.sel(output=output or names[0])
    if result[variable].ndim not in dimensions:
        raise SettingError(
            f"{variable} runs over {result[variable].dims}, and this plot shows {max(dimensions)}"
        )
    return result


def _places(result: "xr.Dataset", dim: Any) -> tuple[Any, "xr.Dataset"]:
    """Where to draw each entry: numbers in order, and anything else as text."""
    if result[dim].dtype.kind not in "fiu":
        return [_text(value) for value in result[dim].values], result
    result = result.sortby(dim)
    return result[dim].values, result


def _horizontal(panel: Any, coordinate: "xr.DataArray", values: Any) -> None:
    name, units = (
        coordinate.attrs.get("long_name", coordinate.name),
        coordinate.attrs.get("units", ""),
    )
    panel.set_xlabel(_text(f"{name} [{units}]" if units else name))
    if coordinate.dtype.kind in "fiu":
        values = np.unique(values)
        uneven = (
            values[0] > 0
            and values[-1] >= 8 * values[0]
            and np.ptp(np.diff(values)) > 1e-6 * values[-1]
        )
        panel.set_xscale("log" if coordinate.attrs.get("log", uneven) else "linear")
        if len(values) <= _MOST_TICKS:
            panel.set_xticks(values, [f"{value:.4g}" for value in values])
            panel.set_xticks([], minor=True)


def _vertical(panel: Any, values: Any, decades: int = 5) -> None:
    """A log scale that does not reach down to rounding errors, which run off its foot."""
    if (shown := values[np.isfinite(values) & (values > 0)]).size:
        shown = shown[shown > shown.max() / 10**decades]
        panel.set(yscale="log", ylim=(shown.min() / 1.5, shown.max() * 1.5))
        _plain_ticks(panel.yaxis, 2.25 * shown.max() / shown.min())


def _plain_ticks(axis: Any, ratio: float) -> None:
    """Ticks that read 2, 5, 10 on a log axis that spans only a small `ratio`."""
    from matplotlib.ticker import LogLocator, NullFormatter

    if ratio < 1000:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio > 6 else (1, 1.5, 2, 3, 4, 5, 7)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
